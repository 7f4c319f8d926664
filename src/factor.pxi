# A triangular factor of the scaled curvature.

cdef enum:
    POWER_ITERATIONS = 4


cpdef cnp.ndarray probe_vector(int64_t size):
    """Fixed pseudo-random values in (-1, 1), from Knuth's 64-bit congruential generator."""
    cdef cnp.ndarray vector = new_vector(size)
    cdef uint64_t state = 1
    cdef int64_t j
    for j in range(size):
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        start_of(vector)[j] = <double>(state >> 11) / 2.0 ** 52 - 1
    return vector


cdef class Factor:
    """R with R'R = H / outer(scale, scale). A column of scale zero is left out.

    Given `ridge`, H is the leading square of `matrix` plus that penalty. Otherwise the leading
    square is already a triangular factor of H.
    """

    cdef readonly cnp.ndarray triangle, reciprocals
    cdef int d
    # An estimate of the 2-norm of the scaled H's inverse; infinite if H did not factor.
    cdef readonly double inverse_norm

    def __cinit__(self, cnp.ndarray matrix not None, cnp.ndarray scale not None, ridge=None):
        cdef int d = matrix.shape[0], info = 0
        cdef int64_t pitch = matrix.shape[1], i, j
        cdef bint is_factored = ridge is None
        cdef cnp.ndarray penalty = per_column(0 if is_factored else ridge, d)
        self.d, self.triangle, self.reciprocals = d, new_matrix(d, d), new_vector(d)
        matrix, scale = checked(matrix, d * max(pitch, d)), checked(scale, d)
        cdef const double *h = start_of(matrix)
        cdef const double *s = start_of(scale)
        cdef double *r = start_of(self.triangle)
        cdef double *inverse = start_of(self.reciprocals)

        for j in range(d):
            inverse[j] = 1 / s[j] if s[j] else 0
        for i in range(d):
            for j in range(i, d):
                r[i * d + j] = h[i * pitch + j] * inverse[j] * (1 if is_factored else inverse[i])
            r[i * d + i] += start_of(penalty)[i] * inverse[i] * inverse[i] if s[i] else 1
        if d and not is_factored:
            with nogil:  # to Fortran, our upper triangle is the lower
                if d < limits.threaded_columns:
                    lapack.dpotf2("L", &d, r, &d, &info)
                else:
                    lapack.dpotrf("L", &d, r, &d, &info)
        self.inverse_norm = INFINITY if info else self.estimate_norm(True)

    cdef void solve_scaled(self, double *rows, int count) noexcept nogil:
        cdef int unit = 1, t
        cdef double one = 1
        cdef double *r = <double *>cnp.PyArray_DATA(self.triangle)
        if self.d == 0:
            return
        if count > limits.few_right_sides:
            blas.dtrsm("L", "L", "N", "N", &self.d, &count, &one, r, &self.d, rows, &self.d)
            blas.dtrsm("L", "L", "T", "N", &self.d, &count, &one, r, &self.d, rows, &self.d)
            return
        for t in range(count):
            blas.dtrsv("L", "N", "N", &self.d, r, &self.d, rows + t * self.d, &unit)
            blas.dtrsv("L", "T", "N", &self.d, r, &self.d, rows + t * self.d, &unit)

    cdef void multiply_scaled(self, double *v) noexcept nogil:
        """v = R'R v, a row at a time, since BLAS's triangular product would wake its threads."""
        cdef int unit = 1, i, length
        cdef double *row
        cdef double along
        cdef double *r = <double *>cnp.PyArray_DATA(self.triangle)
        for i in range(self.d):
            row, length = r + <int64_t>i * self.d + i, self.d - i
            v[i] = blas.ddot(&length, row, &unit, v + i, &unit)
        for i in reversed(range(self.d)):
            row, length, along, v[i] = r + <int64_t>i * self.d + i, self.d - i, v[i], 0
            blas.daxpy(&length, &along, row, &unit, v + i, &unit)

    cdef double estimate_norm(self, bint of_inverse) except? -1:
        """By power iteration. A unit diagonal puts both norms at one or more."""
        cdef cnp.ndarray vector = probe_vector(self.d)
        cdef double *v = start_of(vector)
        cdef double norm = 1, total
        cdef int j, _
        for _ in range(POWER_ITERATIONS):
            if of_inverse:
                self.solve_scaled(v, 1)
            else:
                self.multiply_scaled(v)
            total = 0
            for j in range(self.d):
                total += v[j] * v[j]
            norm = sqrt(total)
            for j in range(self.d):
                v[j] /= norm
        return max(norm, 1) if isfinite(norm) else INFINITY

    def condition(self):
        """An estimate of R's greatest singular value over its least."""
        return sqrt(self.estimate_norm(False) * self.inverse_norm)

    def solve(self, cnp.ndarray rows not None):
        """Each row times the inverse of H."""
        cdef int count = rows.shape[0]
        rows = checked(rows, <int64_t>count * self.d)
        cdef const double *given = start_of(rows)
        cdef const double *inverse = start_of(self.reciprocals)
        cdef cnp.ndarray solution = new_matrix(count, self.d)
        cdef double *x = start_of(solution)
        cdef int64_t t, j
        with nogil:
            for t in range(count):
                for j in range(self.d):
                    x[t * self.d + j] = given[t * self.d + j] * inverse[j]
            self.solve_scaled(x, count)
            for t in range(count):
                for j in range(self.d):
                    x[t * self.d + j] *= inverse[j]
        return solution

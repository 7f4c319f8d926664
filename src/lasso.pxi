# The solver of lasso.h.

TIGHT = GD_TIGHT


cdef class Columns:
    """Centred, weighted columns. `noise` is that of their scaled products."""

    cdef gd_columns c
    cdef object owners

    @staticmethod
    def of_products(cnp.ndarray products not None, double noise):
        """From their Gram matrix."""
        if products.shape[0] != products.shape[1]:
            raise ValueError("expected a square")
        cdef Columns columns = Columns.of_values(products, noise)
        columns.c.kind = GD_PRODUCTS
        return columns

    @staticmethod
    def of_values(cnp.ndarray rows not None, double noise):
        """From an array with a row for each."""
        cdef Columns columns = Columns.__new__(Columns)
        if not (rows.ndim == 2 and code_of(rows) == GDCORE_FLOAT64 and rows.strides[1] == 8):
            rows = np.array(rows, np.float64, order="C", ndmin=2)
        columns.owners = rows
        columns.c = gd_columns(GD_DENSE, rows.shape[0], rows.shape[1], rows.strides[0] // 8,
                               start_of(rows), NULL, NULL, NULL, noise)
        return columns

    @staticmethod
    def of_sparse(matrix, cnp.ndarray means not None, double noise):
        """From a canonical CSC matrix that is not centred, and its means times the weight's root."""
        cdef Columns columns = Columns.__new__(Columns)
        cdef cnp.ndarray values = checked(matrix.data, len(matrix.indices))
        cdef cnp.ndarray starts = as_indices(matrix.indptr)
        cdef cnp.ndarray rows = np.require(matrix.indices, np.int32, ["C", "A"])
        means = checked(means, matrix.shape[1])
        columns.owners = values, starts, rows, means
        columns.c = gd_columns(GD_SPARSE, matrix.shape[1], matrix.shape[0], 0, start_of(values),
                               <int64_t *>cnp.PyArray_DATA(starts), <int32_t *>cnp.PyArray_DATA(rows),
                               start_of(means), noise)
        return columns


cdef class Lasso:
    """It keeps its factor from one solve to the next, and from one set of columns to the next."""

    cdef gd_lasso c
    cdef object owners
    cdef cnp.ndarray l1, ridge

    def __init__(self, double chance, int64_t most_members, int64_t most_steps):
        self.c.chance, self.c.most_members, self.c.most_steps = chance, most_members, most_steps

    def __dealloc__(self):
        gd_free_lasso(&self.c)

    def bind(self, Columns columns not None, labels, *per_column):
        """Take columns, with their norms, tolerance, lower, upper, l1 and ridge. There must be no
        fewer than before, and a column that stays must keep its place and its label."""
        cdef int64_t d = columns.c.size
        cdef cnp.ndarray own = as_indices(labels).copy()
        if d < self.c.columns.size or len(own) != d:
            raise ValueError("expected no fewer columns, and a label for each")
        norms, tolerance, lower, upper, self.l1, self.ridge = [checked(a, d) for a in per_column]
        self.owners = columns, own, norms, tolerance, lower, upper
        self.c.columns, self.c.labels = columns.c, <int64_t *>cnp.PyArray_DATA(own)
        self.c.norms, self.c.tolerance = start_of(norms), start_of(tolerance)
        self.c.lower, self.c.upper = start_of(lower), start_of(upper)
        check(gd_prepare_lasso(&self.c))

    def solve(self, cnp.ndarray origin not None, double squares, double noise, cnp.ndarray start not None,
              cnp.ndarray factors not None, double goal):
        """Follow a path from `start`. Each row of `factors` multiplies the L1 penalty and the ridge.

        `origin` has three rows: coefficients, and the high and low parts of the gradient there.
        Returns three such rows for each solve, which are its coefficients, gradient and direction
        along the ties; and five figures: squares, noise, travel, size and the inverse's norm. Also
        returns the steps of each, negative if they ran out. None if only dense columns can tell.
        """
        cdef int64_t d = self.c.columns.size, count = factors.shape[0], k, j
        if self.owners is None:
            raise ValueError("expected columns")
        origin, start, factors = checked(origin, 3 * d), checked(start, d), checked(factors, 2 * count)
        cdef cnp.ndarray vectors = np.empty((3, count, d)), figures = new_matrix(5, count)
        cdef cnp.ndarray steps = np.empty(count, np.int64)
        cdef int64_t *n_steps = <int64_t *>cnp.PyArray_DATA(steps)
        cdef const double *given = start_of(origin)
        cdef const double *multiples = start_of(factors)
        cdef const double *l1 = start_of(self.l1)
        cdef const double *ridge = start_of(self.ridge)
        cdef double *out = start_of(vectors)
        cdef double *figure = start_of(figures)
        cdef gd_lasso *p = &self.c
        cdef gd_status status = GDCORE_OK
        gd_start_lasso(p, gd_origin(given, given + d, given + 2 * d, squares, noise), start_of(start))
        with nogil:
            for k in range(count):
                status = gd_solve_lasso(p, l1, multiples[2 * k], ridge, multiples[2 * k + 1], goal)
                if status < 0 or status == GD_UNSUITED:
                    break
                for j in range(d):
                    out[k * d + j] = p.coef[j]
                    out[(count + k) * d + j] = given[d + j] + p.gradient[j]
                    out[(2 * count + k) * d + j] = p.null[j]
                figure[k], figure[count + k], figure[2 * count + k] = p.squares, p.noise, p.travel
                figure[3 * count + k], figure[4 * count + k] = p.size, p.inverse_norm
                n_steps[k] = p.n_steps if status == GDCORE_OK else -p.n_steps
        check(status)
        return None if status == GD_UNSUITED else (vectors, figures, steps)

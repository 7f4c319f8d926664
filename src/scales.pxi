# The size of each column, and how much of it may be rounding.

# Default floors on the singular values of centred, scaled columns. A change of origin or a scaler
# keeps the stored values' rounding and hides its size. Hidden rounding has been seen at up to
# 7e-12, and 5e-7 in float32, while NIST's Filip has a real direction at 3e-10.
cdef double FLOAT64_RCOND = 1e-11, FLOAT32_RCOND = 1e-5

# What a pass or a QR factorisation may add to a shifted column, with room for the drift of its shift.
cdef double COMPUTED_ROUNDING = 64 * DBL_EPSILON


cdef class Scaling:
    """The columns' sizes, which free every rule from their units.

    A direction v is dependent if |X v| <= |tolerance * v|. `storage_eps` is zero for a column of
    whole numbers, and an `rcond` of None asks for each column's default.
    """

    cdef readonly cnp.ndarray scale      # root of the penalised curvature; zero if constant
    cdef readonly cnp.ndarray tolerance
    cdef readonly cnp.ndarray least_tolerance  # what it would be for whole numbers
    cdef readonly cnp.ndarray floor      # the rcond of each column
    cdef readonly double resolution      # the least scale / tolerance
    cdef readonly int64_t n_varying
    cdef readonly bint has_doubtful_constant  # a column varies, but by no more than its rounding
    cdef readonly double least_share     # of floor * the largest scale, that any column's size has

    def __cinit__(self, spread, int64_t d, storage_eps, ridge, rcond):
        cdef int64_t width = len(spread.shift), j
        cdef cnp.ndarray shift = checked(spread.shift, width), offset = checked(spread.offset, width)
        cdef cnp.ndarray squares = checked(spread.squares, width)
        cdef cnp.ndarray spacings = per_column(storage_eps, d), penalty = per_column(ridge, d)
        cdef double weight = spread.weight, given = -1 if rcond is None else rcond
        cdef double eps, centred, norm, mean, size, computed, rounding, floor
        cdef double largest = 0, least_size = INFINITY
        self.scale, self.tolerance = new_vector(d), new_vector(d)
        self.least_tolerance, self.floor = new_vector(d), new_vector(d)
        self.resolution = INFINITY
        for j in range(d):
            eps, centred = start_of(spacings)[j], max(start_of(squares)[j], 0)
            norm, mean = sqrt(centred), start_of(shift)[j] + start_of(offset)[j]
            size = sqrt(centred + weight * mean * mean)
            computed = COMPUTED_ROUNDING * norm
            # Four roundings of the stored type, and room for a QR factorisation's own.
            rounding = (2 * eps + 4 * DBL_EPSILON) * size if eps else 0
            floor = (given if given >= 0 else 0 if eps == 0 else
                     FLOAT32_RCOND if eps > DBL_EPSILON else FLOAT64_RCOND)
            start_of(self.floor)[j] = floor
            start_of(self.tolerance)[j] = max(rounding if eps else computed, floor * norm)
            start_of(self.least_tolerance)[j] = min(computed, start_of(self.tolerance)[j])
            if norm > rounding:
                start_of(self.scale)[j] = sqrt(centred + start_of(penalty)[j])
                self.resolution = min(self.resolution,
                                      start_of(self.scale)[j] / start_of(self.tolerance)[j])
                self.n_varying += 1
                largest, least_size = max(largest, norm), min(least_size, size / floor)
            elif norm > 0:
                self.has_doubtful_constant = True
        self.least_share = least_size / largest

    def resolves(self, double inverse_norm):
        """Whether every direction stands clear of the tolerance."""
        return 4 * inverse_norm < self.resolution * self.resolution

# The summaries of solve.h. Their arrays are views, so they can be changed in place.

cdef class Spread:
    """Each column's mean, and its sum of squares about the mean. Columns are X's, then y's."""

    cdef gd_summary *c
    cdef public Spread centred  # the summary that `uncentred` started from

    def __dealloc__(self):
        free(self.c)

    def __reduce__(self):
        cdef gd_summary *s = self.c
        counts = s.n_rows, s.n_weighted, s.weight, s.log_weights, s.drift, s.precision
        return restore_summary, (s.kind, s.n_columns, s.n_targets, s.height, counts, self.values())

    cdef inline int64_t width(self) noexcept:
        return self.c.n_columns + self.c.n_targets

    cdef cnp.ndarray values(self):
        return vector_view(self.c.shift, gd_summary_values(self.c), self)

    @property
    def n_rows(self):
        return self.c.n_rows

    @n_rows.setter
    def n_rows(self, value):
        self.c.n_rows = value

    @property
    def n_weighted(self):
        return self.c.n_weighted

    @property
    def weight(self):
        return self.c.weight

    @weight.setter
    def weight(self, value):
        self.c.weight = value

    @property
    def log_weights(self):
        return self.c.log_weights

    @log_weights.setter
    def log_weights(self, value):
        self.c.log_weights = value

    @property
    def drift(self):
        return self.c.drift

    @drift.setter
    def drift(self, value):
        self.c.drift = value

    @property
    def shift(self):
        return vector_view(self.c.shift, self.width(), self)

    @property
    def offset(self):
        return vector_view(self.c.offset, self.width(), self)

    @property
    def squares(self):
        return vector_view(self.c.squares, self.width(), self)

    @property
    def storage_eps(self):
        return vector_view(self.c.storage_eps, self.c.n_columns, self)

    @property
    def coarsest_eps(self):
        cdef double coarsest = 0
        cdef int64_t j
        for j in range(self.c.n_columns):
            coarsest = max(coarsest, self.c.storage_eps[j])
        return coarsest

    @property
    def mean(self):
        return self.shift + self.offset

    @property
    def pass_noise(self):
        return gd_pass_noise(self.c)

    def copy(self):
        return adopt(gd_copy_summary(self.c, self.c.kind))

    def merge(self, Spread other not None):
        """The summary of both sets of rows."""
        if (type(self) is not type(other) or self.c.height != other.c.height
                or self.c.n_columns != other.c.n_columns or self.width() != other.width()):
            raise ValueError("expected summaries of one kind and shape")
        cdef gd_summary *merged
        with nogil:
            merged = gd_merge(self.c, other.c)
        return adopt(merged)

    def uncentred(self):
        """The same sums about zero, for a fit without an intercept."""
        if self.c.kind == GD_QR and self.c.height != self.c.n_columns:
            raise ValueError("expected a triangle")
        cdef Spread summary = adopt(gd_uncentre(self.c))
        summary.centred = self
        return summary

    def survey(self):
        """Work out the drift again."""
        cdef double least
        gd_survey(self.c, &least)

    def recentred(self):
        """The same summary, with the shift as near to the mean as a double can be."""
        cdef Spread summary = self.copy()
        cdef int64_t j
        for j in range(self.width()):
            summary.c.offset[j] = 0
            gd_accumulate(summary.c.shift + j, summary.c.offset + j, gd_twofold(self.c.offset[j], 0))
        summary.centred = self.centred
        return summary

    def is_in_range(self):
        return gd_is_in_range(self.c)


cdef class Moments(Spread):
    """Also the Gram matrix X'[X, y]."""

    @property
    def products(self):
        return matrix_view(self.c.matrix, self.c.height, self.width(), self)

    @property
    def noise(self):
        return gd_gram_noise(self.c)


cdef class Triangle(Spread):
    """Also [R, Q'y] of a QR factorisation, and the norm of what it leaves of each target."""

    @staticmethod
    def blank(Spread like not None, int64_t height, columns=None, targets=None):
        """A matrix of zeros, with the counts and means of `like`, or of some of its columns."""
        cdef int64_t d = like.c.n_columns if columns is None else len(columns)
        cdef int64_t n_targets = like.c.n_targets if columns is None else len(targets)
        cdef Spread blank = adopt(gd_new_summary(GD_QR, d, n_targets, height))
        blank.c.n_rows, blank.c.n_weighted = like.c.n_rows, like.c.n_weighted
        blank.c.weight, blank.c.drift = like.c.weight, like.c.drift
        blank.c.log_weights = like.c.log_weights
        kept = slice(None) if columns is None else np.append(columns, np.add(targets, like.c.n_columns))
        blank.shift[:], blank.offset[:] = like.shift[kept], like.offset[kept]
        blank.storage_eps[:] = like.storage_eps[kept if columns is None else columns]
        return blank

    @property
    def rows(self):
        """A few rows with the same least-squares problem as the data."""
        return matrix_view(self.c.matrix, self.c.height, self.width(), self)

    @property
    def parts(self):
        """Those rows, and then their low parts."""
        return matrix_view(self.c.matrix, 2 * self.c.height, self.width(), self)

    @property
    def leftover(self):
        return vector_view(self.c.leftover, self.c.n_targets, self)

    def inexact_inverse_norm(self):
        cdef double norm
        check(gd_inexact_inverse_norm(self.c, &norm))
        return norm

    def update_squares(self):
        gd_square_triangle(self.c)

    def add_rows(self, cnp.ndarray rows not None):
        """Reflect more centred rows in."""
        if self.c.height != self.c.n_columns:
            raise ValueError("expected a triangle")
        cdef int64_t count = rows.shape[0]
        rows = checked(rows, count * self.width())
        cdef const double *values = start_of(rows)
        cdef gd_status status
        with nogil:
            status = gd_add_rows(self.c, values, count)
        check(status)


cdef Spread adopt(gd_summary *summary):
    if not summary:
        if "error" in vars(raised):
            check(GDCORE_INTERRUPTED)
        check(GDCORE_NO_MEMORY)
    cdef Spread owner = (Spread.__new__(Spread) if summary.kind == GD_SPREAD else
                         Triangle.__new__(Triangle) if summary.kind == GD_QR else
                         Moments.__new__(Moments))
    owner.c = summary
    return owner


def restore_summary(kind, n_columns, n_targets, height, counts, values):
    cdef Spread summary = adopt(gd_new_summary(kind, n_columns, n_targets, height))
    cdef gd_summary *s = summary.c
    s.n_rows, s.n_weighted, s.weight, s.log_weights, s.drift, s.precision = counts
    summary.values()[:] = values
    return summary


def triangulate(cnp.ndarray rows not None, int64_t n_pivots):
    """The first `n_pivots` rows of R in rows = QR, and the squares left of each later column."""
    cdef Triangle triangle = adopt(gd_new_summary(GD_QR, n_pivots, rows.shape[1] - n_pivots, n_pivots))
    triangle.add_rows(rows)
    return triangle.rows, triangle.leftover ** 2

# The objective and the columns' sizes, as solve.h takes them.

cdef class Objective:
    """What is minimised, beyond the squares of the residuals. It never changes.

    `ridge` is a number or one for each column. Ties go to the least |lengths * coef|; a
    negative length marks a column without a penalty, which only decides the ties that remain.
    `kinks` has any L1 penalty and bounds, which stay in the data's units.
    """

    cdef readonly object ridge, rcond, cost, kinks
    cdef readonly cnp.ndarray lengths
    cdef readonly bint fit_intercept, is_penalised

    def __init__(self, ridge=0.0, bint fit_intercept=True, rcond=None, cost="mse",
                 cnp.ndarray lengths=None, kinks=None):
        self.ridge, self.fit_intercept, self.rcond = ridge, fit_intercept, rcond
        self.cost, self.lengths, self.kinks = cost, lengths, kinks
        self.is_penalised = ridge.any() if isinstance(ridge, cnp.ndarray) else ridge != 0
        self.is_penalised |= kinks is not None

    def replace(self, **changes):
        """A copy with other values for some fields."""
        names = "ridge", "fit_intercept", "rcond", "cost", "lengths", "kinks"
        return Objective(**{name: getattr(self, name) for name in names} | changes)

    cdef int describe(self, int64_t d, gd_workspace *work, gd_objective *out) except -1:
        out.fit_intercept = self.fit_intercept
        out.rcond = -1 if self.rcond is None else self.rcond
        out.ridge = per_column(self.ridge, d, work) if self.is_penalised else NULL
        out.lengths = NULL if self.lengths is None else per_column(self.lengths, d, work)
        return 0


cdef class Scaling:
    """The columns' sizes. A direction v is dependent if |X v| <= |tolerance * v|."""

    cdef gd_scaling c
    cdef gd_objective objective
    cdef gd_workspace work
    cdef Spread spread

    def __init__(self, Spread spread not None, Objective objective not None):
        self.spread = spread
        objective.describe(spread.c.n_columns, &self.work, &self.objective)
        check(gd_scale(spread.c, &self.objective, &self.work, &self.c))

    def __dealloc__(self):
        gd_release(&self.work)

    @property
    def scale(self):
        """The root of each column's penalised curvature; zero if it is constant."""
        return vector_view(self.c.scale, self.c.n_columns, self)

    @property
    def tolerance(self):
        return vector_view(self.c.tolerance, self.c.n_columns, self)

    @property
    def rcond(self):
        """The floor that applies to each column."""
        cdef cnp.ndarray floors = new_vector(self.c.n_columns)
        cdef int64_t j
        for j in range(self.c.n_columns):
            start_of(floors)[j] = gd_rcond(&self.objective, self.spread.c.storage_eps[j])
        return floors

    @property
    def n_varying(self):
        return self.c.n_varying

    @property
    def has_doubtful_constant(self):
        return self.c.has_doubtful_constant

    @property
    def least_share(self):
        return self.c.least_share

    def resolves(self, double inverse_norm):
        return gd_resolves(&self.c, inverse_norm)


computed_rounding = GD_COMPUTED_ROUNDING


def probe_vector(int64_t size):
    """Fixed pseudo-random values in (-1, 1)."""
    cdef cnp.ndarray vector = new_vector(size)
    gd_probe_vector(start_of(vector), size)
    return vector

# The iterate and the refinement loop of solve.h, for the corrections that Python makes.

cdef class Iterate:
    """For each target, `level + (x - shift) . coef` predicts `y - shift`. It starts at coef = 0."""

    cdef gd_iterate c
    cdef gd_workspace work
    cdef Spread spread
    cdef Scaling scaling
    cdef int64_t d, n_targets

    def __init__(self, Spread spread not None, Scaling scaling not None):
        self.d, self.n_targets = spread.c.n_columns, spread.c.n_targets
        if scaling.c.n_columns != self.d:
            raise ValueError(f"expected {self.d} columns")
        self.spread, self.scaling = spread, scaling
        check(gd_new_iterate(spread.c, &scaling.objective, scaling.c.scale, &self.work, &self.c))

    def __dealloc__(self):
        gd_release(&self.work)

    @property
    def parameters(self):
        return matrix_view(self.c.high, self.n_targets, 1 + self.d, self)

    @property
    def gradient(self):
        return matrix_view(self.c.gradient, self.n_targets, self.d, self)

    @property
    def residual_squares(self):
        return vector_view(self.c.residual_squares, self.n_targets, self)

    @property
    def loss_at_stake(self):
        return self.c.loss_at_stake

    @property
    def last_step(self):
        """Its size and its energy, each beside the solution."""
        return self.c.step_size, self.c.step_energy

    def plain_pass_error(self, double inverse_norm):
        return gd_plain_pass_error(&self.c, inverse_norm)

    def observe(self, cnp.ndarray sums not None):
        """Take a plain pass at `parameters`, or a compensated one at `unshifted()`."""
        cdef bint compensated = sums.shape[0] == 2 * self.n_targets
        sums = checked(sums, (1 + compensated) * self.n_targets * gd_sums_per_target(self.d))
        gd_observe(&self.c, start_of(sums), compensated)

    def subtract(self, cnp.ndarray steps not None, bint keeps_residuals=False):
        """Take steps that minimise the objective along their lines, or else keep the residuals."""
        steps = checked(steps, self.n_targets * self.d)
        gd_move(&self.c, start_of(steps), self.c.residual_squares if keeps_residuals else NULL)

    def unshifted(self):
        """Intercept and coefficients for the stored values, as high and low parts."""
        return unshifted(&self.c)


cdef tuple unshifted(const gd_iterate *iterate):
    cdef int64_t n_targets = iterate.summary.n_targets, width = 1 + iterate.summary.n_columns
    cdef cnp.ndarray high = new_matrix(n_targets, width), low = new_matrix(n_targets, width)
    gd_unshift(iterate, start_of(high), start_of(low))
    return high, low


cdef gd_status call_correct(void *context, c_bool compensated, gd_correction *after) noexcept with gil:
    try:
        after.error, after.plain_error, after.loss_error, after.size = (<object>context)(compensated)
    except BaseException as error:
        return keep(error)
    return GDCORE_OK


def refine(correct, double tol):
    """Call `correct(compensated)`, which returns the fields of a gd_correction, until the error
    meets `tol` or stalls. Returns whether it met it."""
    cdef gd_refinement refinement
    memset(&refinement, 0, sizeof(refinement))
    refinement.correct, refinement.context, refinement.tol = call_correct, <void *>correct, tol
    refinement.last = gd_correction(INFINITY, 0, 0, INFINITY)
    cdef gd_status status = gd_refine(&refinement)
    check(status)
    return status == GDCORE_OK


def add_twofold(cnp.ndarray a not None, cnp.ndarray b not None):
    """Add double-double arrays whose first halves hold the high parts."""
    cdef cnp.ndarray total = cnp.PyArray_Copy(a)
    cdef int64_t half = cnp.PyArray_SIZE(a) // 2, k
    cdef double *into = writable(total, 2 * half)
    b = checked(b, 2 * half)
    cdef const double *other = start_of(b)
    for k in range(half):
        gd_accumulate(into + k, into + half + k, gd_twofold(other[k], other[half + k]))
    return total

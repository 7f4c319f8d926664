# A solver's answer, and the figures that describe it.

cdef class Solution:
    """A solver's answer, in the source's units."""

    cdef public cnp.ndarray parameters  # a row for each target, intercept first
    cdef public cnp.ndarray residual_squares
    cdef public Spread spread
    cdef public str method, stop_reason
    cdef public bint converged
    cdef public int64_t n_iter
    cdef public object rank, condition
    cdef public object solver  # the closed form's, with its summary and inverse
    cdef public object loss_history, path
    cdef public object parameters_low  # what rounding to doubles dropped

    def __init__(self, parameters, residual_squares, Spread spread not None, method, stop_reason,
                 converged, n_iter, rank=None, condition=None, solver=None, parameters_low=None):
        self.parameters, self.residual_squares, self.spread = parameters, residual_squares, spread
        self.method, self.stop_reason, self.converged = method, stop_reason, converged
        self.n_iter, self.rank, self.condition = n_iter, rank, condition
        self.solver, self.parameters_low = solver, parameters_low

    def report(self, Objective objective not None, bint has_constant, bint is_flat):
        """The fields of `Result` that have no default. If `is_flat`, the only target has no axis."""
        cdef const gd_summary *summary = self.spread.c
        cdef const gd_summary *centred = summary
        if self.spread.centred is not None:
            centred = self.spread.centred.c
        cdef int64_t d = summary.n_columns, n_targets = summary.n_targets, t, j
        cdef cnp.ndarray parameters = checked(self.parameters, n_targets * (1 + d))
        cdef cnp.ndarray squares = checked(self.residual_squares, n_targets)
        cdef cnp.ndarray r_squared = None if is_flat else new_vector(n_targets), ridges = None
        cdef double total = 0, penalty = 0, ridge = 0, explained = 1, coef
        if isinstance(objective.ridge, cnp.ndarray):
            ridges = checked(objective.ridge, d)
        else:
            ridge = objective.ridge
        for t in range(n_targets):
            total += start_of(squares)[t]
            explained = gd_r_squared(start_of(squares)[t], centred.squares[d + t],
                                     summary.squares[d + t], has_constant)
            if not is_flat:
                start_of(r_squared)[t] = explained
            for j in range(d if objective.is_penalised else 0):
                coef = start_of(parameters)[t * (1 + d) + 1 + j]
                penalty += (ridge if ridges is None else start_of(ridges)[j]) * coef * coef
        if is_flat:
            coefs, intercept = copied(start_of(parameters) + 1, d), start_of(parameters)[0]
        else:
            coefs, intercept = parameters[:, 1:].copy(), parameters[:, 0].copy()
        return (coefs, intercept, cost_factor(objective.cost, summary.weight) * (total + penalty),
                sqrt(total / summary.weight / n_targets), <object>explained if is_flat else r_squared,
                self.method, self.converged, self.stop_reason, self.n_iter, self.rank,
                summary.n_rows, objective.fit_intercept, objective.ridge, objective.cost)

    def log_likelihood(self, bint is_flat, log_weights=None):
        """Of normal noise, for each target. None if the rows have weights, unless the sum of their
        logarithms is given."""
        cdef const gd_summary *s = self.spread.c
        if log_weights is None and (s.log_weights != 0 or s.n_weighted != s.n_rows):
            return None
        cdef cnp.ndarray squares = checked(self.residual_squares, s.n_targets)
        cdef cnp.ndarray found = None if is_flat else new_vector(s.n_targets)
        cdef double n = s.n_weighted, offset = log_weights or 0, value = 0
        cdef int64_t t
        for t in range(s.n_targets):
            value = (offset - n * (1 + log(2 * M_PI * max(start_of(squares)[t], 0) / n))) / 2
            if not is_flat:
                start_of(found)[t] = value
        return <object>value if is_flat else found

    def has_centred_residuals(self, double tol):
        """Without an intercept: whether each target's residuals sum to zero, beside their terms."""
        cdef const gd_summary *summary = self.spread.c
        cdef const gd_summary *centred = (<Spread?>self.spread.centred).c
        cdef int64_t d = summary.n_columns, t, j
        cdef cnp.ndarray parameters = checked(self.parameters, summary.n_targets * (1 + d))
        cdef double mean, terms, coef
        for t in range(summary.n_targets):
            mean, terms = -centred.shift[d + t] - centred.offset[d + t], sqrt(summary.squares[d + t])
            for j in range(d):
                coef = start_of(parameters)[t * (1 + d) + 1 + j]
                mean += coef * (centred.shift[j] + centred.offset[j])
                terms += abs(coef) * sqrt(summary.squares[j])
            if sqrt(summary.weight) * abs(mean) > tol * terms:
                return False
        return True


cpdef double cost_factor(str cost, double weight) except? -1:
    """What the penalised sum of squares is multiplied by."""
    return 0.5 / weight if cost == "mse" else 1.0 if cost == "sse" else 0.5

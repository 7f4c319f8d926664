# Parameters in double-double, for solvers that correct them again and again.

cdef class Iterate:
    """For each target, `level + (x - shift) . coef` predicts `y - shift`. It starts at coef = 0.

    The level follows the coefficients, so solvers see only the centred, penalised gradient.
    """

    cdef int64_t d, n_targets
    cdef bint fit_intercept
    cdef double weight
    cdef cnp.ndarray shift, offset, squares, scale, penalty, low, unmeasured
    cdef readonly cnp.ndarray parameters, gradient, residual_sums, residual_squares

    # Each is the largest over the targets of a norm divided by |coef * scale|.
    cdef readonly double step_size       # the last step, scaled
    cdef readonly double step_energy     # what that step did to the fitted values
    cdef readonly double target_size     # the centred y
    cdef readonly double residual_size
    # Predicted change in residual_squares since they were observed, in units of what the
    # reported loss may be off by.
    cdef readonly double loss_at_stake

    def __cinit__(self, summary, cnp.ndarray scale not None, ridge, bint fit_intercept):
        cdef int64_t d = scale.shape[0], width = len(summary.shift), t
        self.shift, self.offset = checked(summary.shift, width), checked(summary.offset, width)
        self.squares = checked(summary.squares, width)
        self.d = d
        self.n_targets = width - d
        self.weight = summary.weight
        self.fit_intercept = fit_intercept
        self.scale, self.penalty = checked(scale, d), per_column(ridge, d)
        self.parameters = new_matrix(self.n_targets, 1 + d)
        self.low = new_matrix(self.n_targets, 1 + d)
        self.gradient = new_matrix(self.n_targets, d)
        self.residual_squares = new_vector(self.n_targets)
        self.residual_sums, self.unmeasured = new_vector(self.n_targets), new_vector(self.n_targets)
        for t in range(self.n_targets):
            start_of(self.parameters)[t * (1 + d)] = start_of(self.offset)[d + t]
            start_of(self.residual_squares)[t] = start_of(self.squares)[d + t]

    def observe_moments(self, cnp.ndarray products not None):
        """Take the gradient at the start from the moments."""
        cdef int64_t d = self.d, width = d + self.n_targets, t, j
        products = checked(products, d * width)
        cdef const double *p = start_of(products)
        for t in range(self.n_targets):
            for j in range(d):
                start_of(self.gradient)[t * d + j] = -p[j * width + d + t]

    def observe(self, cnp.ndarray sums not None):
        """Take a plain pass at `parameters`, or a compensated one at `unshifted()`."""
        cdef int64_t d = self.d, size = gd_sums_per_target(d), t, j
        cdef bint compensated = sums.shape[0] == 2 * self.n_targets
        sums = checked(sums, (1 + compensated) * self.n_targets * size)
        cdef const double *high = start_of(sums)
        cdef const double *low = high + compensated * self.n_targets * size
        cdef gd_twofold total, g
        for t in range(self.n_targets):
            total = gd_twofold(high[<int>GDCORE_GRADIENT],
                               low[<int>GDCORE_GRADIENT] if compensated else 0)
            for j in range(d):
                g = gd_twofold(high[GDCORE_GRADIENT + 1 + j], 0)
                if compensated:
                    g.low = low[GDCORE_GRADIENT + 1 + j]
                    g = gd_add_product(g, -start_of(self.shift)[j], total)
                    g = gd_add_product(g, start_of(self.penalty)[j], self.parameter(t, 1 + j))
                    g = gd_add_product(g, -start_of(self.offset)[j], total)
                else:
                    g.high += start_of(self.penalty)[j] * self.parameter(t, 1 + j).high
                    g.high -= start_of(self.offset)[j] * total.high
                if start_of(self.scale)[j] == 0:
                    g = gd_twofold(0, 0)
                start_of(self.gradient)[t * d + j] = g.high + g.low
            start_of(self.residual_sums)[t] = total.high + total.low if self.fit_intercept else 0
            start_of(self.residual_squares)[t] = high[<int>GDCORE_SQUARES]
            start_of(self.unmeasured)[t] = 0
            high += size
            low += size

    cdef inline gd_twofold parameter(self, int64_t t, int64_t j) noexcept:
        cdef int64_t at = t * (1 + self.d) + j
        return gd_twofold(start_of(self.parameters)[at], start_of(self.low)[at])

    def jump(self, cnp.ndarray coef not None, cnp.ndarray residual_squares not None):
        """Go from the start to coefficients whose squared residuals are known."""
        residual_squares = checked(residual_squares, self.n_targets)
        self.move(-coef, start_of(residual_squares))

    def subtract(self, cnp.ndarray steps not None):
        """Subtract from the coefficients a step that minimises the objective along its line."""
        self.move(steps, NULL)

    cdef int move(self, cnp.ndarray steps, const double *known_squares) except -1:
        cdef int64_t d = self.d, t, j
        steps = checked(steps, self.n_targets * d)
        cdef const double *step = start_of(steps)
        cdef const double *gradient = start_of(self.gradient)
        cdef const double *scale = start_of(self.scale)
        cdef const double *offset = start_of(self.offset)
        cdef const double *penalty = start_of(self.penalty)
        cdef double *high = start_of(self.parameters)
        cdef double *low = start_of(self.low)
        cdef double bias, level_step, fall, penalty_fall, moved, size, spread, left
        cdef double most_moved = 0, most_fall = 0, most_spread = 0, most_left = 0
        self.loss_at_stake = 0
        for t in range(self.n_targets):
            bias = start_of(self.residual_sums)[t] / self.weight
            level_step = -bias
            fall, penalty_fall, moved, size = bias * bias * self.weight, 0, 0, 0
            for j in range(d):
                level_step += offset[j] * step[j]
                fall += gradient[j] * step[j]
                penalty_fall += penalty[j] * step[j] * (2 * high[1 + j] - step[j])
                moved += (step[j] * scale[j]) ** 2
                size += ((high[1 + j] - step[j]) * scale[j]) ** 2
            for j in range(d):  # apart from the sums, so that it vectorises
                gd_accumulate(high + 1 + j, low + 1 + j, gd_twofold(-step[j], 0))
            gd_accumulate(high, low, gd_twofold(level_step, 0))

            if known_squares:
                left = known_squares[t]
            else:
                left = max(start_of(self.residual_squares)[t] - fall + penalty_fall, 0)
                start_of(self.unmeasured)[t] += fabs(fall) + fabs(penalty_fall)
            start_of(self.residual_squares)[t] = left
            start_of(self.residual_sums)[t] = 0

            # A solution of exactly zero has no relative error: measure it against y's rounding.
            spread = start_of(self.squares)[d + t]
            size = max(size, DBL_EPSILON ** 2 * spread)
            if size != 0:
                most_moved = worse(most_moved, moved / size)
                most_fall = worse(most_fall, fabs(fall) / size)
                most_spread = worse(most_spread, spread / size)
                most_left = worse(most_left, left / size)
                self.loss_at_stake = worse(self.loss_at_stake, start_of(self.unmeasured)[t] / (
                    1e-9 * left + DBL_EPSILON ** 2 * (spread + size)))
            step, gradient, high, low = step + d, gradient + d, high + 1 + d, low + 1 + d
        self.step_size, self.step_energy = sqrt(most_moved), sqrt(most_fall)
        self.target_size, self.residual_size = sqrt(most_spread), sqrt(most_left)
        return 0

    def unshifted(self):
        """Intercept and coefficients for the stored values, as high and low parts."""
        cdef int64_t d = self.d, t, j
        cdef cnp.ndarray highs = cnp.PyArray_Copy(self.parameters)
        cdef cnp.ndarray lows = cnp.PyArray_Copy(self.low)
        cdef const double *shift = start_of(self.shift)
        cdef double *high = start_of(highs)
        cdef double *low = start_of(lows)
        cdef gd_twofold intercept
        for t in range(self.n_targets):
            intercept = gd_add(gd_twofold(high[0], low[0]), shift[d + t])
            for j in range(d):
                intercept = gd_add_product(intercept, -shift[j], self.parameter(t, 1 + j))
            intercept = gd_normalise(intercept)
            high[0], low[0] = intercept.high, intercept.low
            high, low = high + 1 + d, low + 1 + d
        return highs, lows


cdef inline double worse(double a, double b) noexcept:
    """The larger, where NaN is largest."""
    return b if b > a or b != b else a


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

"""The oracle: least squares in rational arithmetic, on the numbers as they are stored."""

from fractions import Fraction

import numpy as np


def rational(values):
    return np.vectorize(lambda v: Fraction(float(v)), otypes=[object])(values)


def solve_consistent(A, b):
    """One solution of A x = b, by Gauss-Jordan elimination, and the rank of A."""
    M = np.column_stack([A, b])
    pivots = []
    for j in range(A.shape[1]):
        k = len(pivots)
        below = [i for i in range(k, len(M)) if M[i, j]]
        if not below:
            continue
        M[[k, below[0]]] = M[[below[0], k]]
        M[k] = M[k] / M[k, j]
        for i in range(len(M)):
            if i != k and M[i, j]:
                M[i] = M[i] - M[i, j] * M[k]
        pivots.append(j)
    x = np.full(A.shape[1], Fraction(0))
    x[pivots] = M[: len(pivots), -1]
    return x, len(pivots)


class Exact:
    """The shortest minimiser of the objective, for one target."""

    def __init__(self, X, y, sample_weight=None, ridge=0.0, fit_intercept=True):
        X, y = rational(np.reshape(X, (len(y), -1))), rational(y)
        w = rational(np.ones(len(y)) if sample_weight is None else sample_weight)
        self.weight, d = w.sum(), X.shape[1]
        x_mean, y_mean = (int(fit_intercept) * (w @ v) / self.weight for v in (X, y))
        X, y, ridge = X - x_mean, y - y_mean, rational(np.broadcast_to(ridge, d))
        self.squares, self.y_squares = w @ X**2, w @ y**2

        H = (X.T * w) @ X + np.diag(ridge)
        coef, self.rank = solve_consistent(H, (X.T * w) @ y)
        if self.rank < d:  # project onto the row space
            coef = H @ solve_consistent(H @ H, H @ coef)[0]

        self.exact_coef, self.exact_intercept = coef, y_mean - x_mean @ coef
        self.coef, self.intercept = coef.astype(float), float(self.exact_intercept)
        self.residual_squares = w @ (X @ coef - y) ** 2
        self.objective = self.residual_squares + ridge @ coef**2
        self.x_mean, self.y_mean = x_mean, y_mean

    def error(self, result):
        """The relative error of the scaled coefficients."""
        size = max(self.squares @ self.exact_coef**2, self.y_squares / 10**32)
        error = self.squares @ (rational(result.coef) - self.exact_coef) ** 2
        return float(error / size) ** 0.5 if size else float(abs(result.coef).max())

    def check(self, result, tol=1e-12):
        assert result.converged
        assert self.error(result) <= tol
        # The intercept is a difference of these terms, each known to `tol`.
        fitted = self.squares @ self.exact_coef**2
        leverage = sum(m**2 / q for m, q in zip(self.x_mean, self.squares, strict=True) if q)
        allowance = (
            self.y_mean**2 + fitted * (leverage + 1 / self.weight) + self.y_squares / self.weight
        )
        assert (Fraction(result.intercept) - self.exact_intercept) ** 2 <= Fraction(
            4 * tol
        ) ** 2 * allowance


def assert_alike(found, expected, **tolerances):
    """Close, and of the same shape."""
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, **tolerances)


def digits(values, truth):
    """The fewest correct significant digits, up to 16."""
    values, truth = np.atleast_1d(values), np.atleast_1d(truth)
    worst = (abs(values - truth) / np.where(truth == 0, 1, abs(truth))).max()
    return -np.log10(max(worst, 1e-16))

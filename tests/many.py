"""Data as users make it, and the comparison of many fits with single ones."""

import numpy as np
from numpy.testing import assert_allclose
from routes import conditioned, regression

import gdcore


def _with(column):
    def make(n, rng):
        X, y = regression(n, 2, seed=3)
        return np.column_stack([X, column(X, n, rng)]), y

    return make


def lags(n, rng):
    level = 280 + np.cumsum(rng.normal(size=n + 5))
    series = np.lib.stride_tricks.sliding_window_view(level.round(2), 6)
    return series[:, :5], series[:, 5]


def lags_and_one_hot(n, rng):
    X, y = lags(n, rng)
    return np.c_[X, X[:, 0] + 1e-3 * rng.normal(size=n), np.eye(3)[np.arange(n) % 3]], y


def outliers(n, rng):
    X, y = regression(n, 3)
    X[n // 9, 0], X[n // 2, 1], X[n // 2 + 3, 1], y[n // 3] = 1e8, -1e30, 1e12, 1e8
    return X, y


def exact_fit(n, rng):
    X = rng.integers(-50, 50, (n, 3))
    return X, X @ [0.5, 0, -3] + 7


def no_relation(n, rng):
    X = rng.normal(size=(n, 1))
    return X, 1e9 + np.arange(n) % 2 + 1e-5 * X[:, 0]


DESIGNS = {
    "plain": lambda n, rng: regression(n, 4),
    "one column": no_relation,
    "no columns": lambda n, rng: (np.empty((n, 0)), rng.normal(size=n)),
    "many columns": lambda n, rng: regression(n, 13, correlation=0.9),
    "float32": lambda n, rng: [a.astype("f4") for a in regression(n, 3)],
    "counts": lambda n, rng: (rng.poisson([0.05, 1, 30], (n, 3)), rng.poisson(2, n)),
    "lags": lags,
    "outliers": outliers,
    "exact fit": exact_fit,
    "constant target": lambda n, rng: (rng.normal(size=(n, 2)), np.full(n, 0.1)),
    "ill-conditioned": lambda n, rng: conditioned(n, 4, 1e5, 0.1),
    "nearly dependent": _with(lambda X, n, rng: X[:, 0] + 1e-8 * rng.normal(size=n)),
    "seconds": _with(lambda X, n, rng: 1.7e9 + 60 * np.arange(n)),
    "milliseconds": _with(lambda X, n, rng: 1.7e12 + np.cumsum(rng.integers(1, 4, n))),
    "constant": _with(lambda X, n, rng: np.full(n, 0.3)),
    "steps": _with(lambda X, n, rng: 0.1 * (np.arange(n) // 37 % 3)),
    "one-hot": _with(lambda X, n, rng: np.eye(3)[rng.integers(3, size=n)]),
    "lags and one-hot": lags_and_one_hot,
    "feet and inches": _with(lambda X, n, rng: X[:, 0] / 12),
    "tiny units": _with(lambda X, n, rng: 1e-170 * X[:, 0] ** 2),
    "huge units": _with(lambda X, n, rng: 1e160 * X[:, 0] ** 2),
}


def design(name, n):
    return DESIGNS[name](n, np.random.default_rng(0))


def uneven_weights(n):
    """Counts, with a stretch of zeros and one that is huge."""
    weights = np.random.default_rng(1).integers(0, 4, n) * 0.7
    weights[n // 4 : n // 4 + 30], weights[2 * n // 3] = 0, 1e9
    return weights


def assert_member(found, X, y, sample_weight=None, **options):
    """It equals `fit` on its rows, or is NaN where that would refuse."""
    assert found.n_rows == len(y)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    if not weights.any():
        assert np.isnan([*found.coef, found.intercept, found.rmse, found.r_squared]).all()
        assert not found.converged
        return
    try:
        expected = gdcore.fit(X, y, sample_weight=sample_weight, **options)
    except ValueError as error:
        assert "leverage 1" in str(error)
        expected = gdcore.fit(X, y, sample_weight=sample_weight, **options | {"cov_type": "HC0"})
        expected.std_errors[:] = expected.intercept_std_error = np.nan

    table, shares = np.c_[X, y].astype(float)[weights > 0], weights[weights > 0] / weights.sum()
    mean = (table[0] + shares @ (table - table[0])) * options.get("fit_intercept", True)
    units = np.maximum(abs(table - mean).max(0), 1e-300)
    spreads = units * np.sqrt(shares @ ((table - mean) / units) ** 2)
    size = np.linalg.norm(expected.coef * spreads[:-1]) + 1e-12 * spreads[-1]
    assert np.linalg.norm((found.coef - expected.coef) * spreads[:-1]) <= 1e-12 * size
    levers = abs(mean[:-1]) / np.where(spreads[:-1] > 0, spreads[:-1], np.inf)
    terms = size * (1 + levers.sum()) + abs(mean[-1])
    assert abs(found.intercept - expected.intercept) <= 1e-12 * terms

    floor = 1e-13 * (size + spreads[-1])
    assert_allclose(found.rmse, expected.rmse, rtol=2e-9, atol=floor)
    assert_allclose(found.loss**0.5, expected.loss**0.5, rtol=2e-9, atol=floor)
    assert_allclose(found.r_squared, expected.r_squared, rtol=1e-8, atol=1e-8)
    assert (found.converged, found.has_constant) == (True, expected.has_constant)
    assert found.rank == expected.rank or (options.get("ridge") is not None)
    assert found.df_resid == expected.df_resid
    if options.get("cov_type"):
        errors = [np.append(r.std_errors, r.intercept_std_error) for r in (found, expected)]
        assert (np.isnan(errors[0]) == np.isnan(errors[1])).all()
        if expected.rmse > 1e6 * floor:
            assert_allclose(*errors, rtol=1e-7, atol=1e-7 * np.nanmin([*errors[1], np.inf]))

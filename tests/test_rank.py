"""The rank rule, through every method and source: what is rounding, and what is real."""

import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from exact import Exact
from numpy.testing import assert_allclose
from routes import ROUTES, conditioned, regression

import gdcore

RNG = np.random.default_rng(0)
KELVIN = 285 + RNG.normal(size=1203).cumsum() / 20


def lags_and_average(series):
    lags = [series[2:-1], series[1:-2], series[:-3]]
    return np.column_stack([*lags, sum(lags) / 3])


HIDINGS = {
    "celsius": lambda X: X - X.dtype.type(273.15),
    "standardised": lambda X: (X - X.mean(0)) / X.std(0),
    "min-max": lambda X: (X - X.min(0)) / np.ptp(X, axis=0),
}


@pytest.mark.parametrize("hide", HIDINGS)
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_rounding_that_a_scaler_hides(route, dtype, hide):
    series = (273.15 + 12 * (KELVIN - KELVIN.mean())).astype(dtype)
    X, y = HIDINGS[hide](lags_and_average(series)), series[3:]
    result, without = route[0](X, y), gdcore.fit(X[:, :3], y)
    assert (result.rank, result.converged) == (3, True)
    assert np.linalg.norm(result.coef) <= np.linalg.norm(without.coef)
    assert result.rmse == pytest.approx(without.rmse, rel=1e-5)


def test_waves_that_share_a_frequency(route):
    hour = 40_000 + np.arange(3000)
    angles = np.column_stack([2 * np.pi * hour / 24, 2 * np.pi * 7 * hour / 168, hour / 9])
    X = np.hstack([np.sin(angles), np.cos(angles)])
    result = route[0](X, X[:, 0] + RNG.normal(size=3000))
    assert result.rank == 4
    assert_allclose(result.coef[[0, 3]], result.coef[[1, 4]], rtol=1e-8)


@pytest.mark.parametrize(("dtype", "floor"), [("f8", 1e-11), ("f4", 1e-5)])
@pytest.mark.parametrize(("gap", "rank"), [(0.5, 2), (3, 3)])
def test_either_side_of_the_default_floor(route, dtype, floor, gap, rank):
    a, b, z, y = np.random.default_rng(1).normal(size=(4, 200))
    X = np.column_stack([a, a + gap * floor * z, b]).astype(dtype)
    assert route[0](X, y).rank == rank
    assert route[0](X, y, rcond=0).rank == 3


@pytest.mark.parametrize(("rcond", "rank"), [(1e-2, 3), (1e-5, 4)])
def test_a_given_rcond_holds_for_whole_numbers_too(route, rcond, rank):
    X = np.round(1e4 * regression(300, 3)[0])
    X = np.column_stack([X, X[:, 0] + RNG.integers(-20, 21, 300)])
    y = RNG.normal(size=300)
    result = route[0](X, y, rcond=rcond)
    assert (result.rank, result.converged) == (rank, True)
    expected = gdcore.fit(X[:, :rank], y).predict(X[:, :rank])
    assert_allclose(result.predict(X), expected, atol=1e-2 if rank == 3 else 1e-8)


@pytest.mark.parametrize("bad", [-1, 1, np.nan, "small"])
def test_a_bad_rcond_is_named(bad):
    with pytest.raises((ValueError, TypeError), match="rcond"):
        gdcore.fit([1, 2], [1, 2], rcond=bad)


YEAR = np.tile(np.arange(2020.0, 2025), 12)
COUNT = RNG.integers(4, size=60)
MICROSECONDS = 1.7e15 + RNG.integers(3e12, size=60)
WHOLE = {
    "year and its square": np.column_stack([YEAR, YEAR**2]).astype("f4"),
    "an offset near the type's limit": np.column_stack([16e6 + COUNT, YEAR]).astype("f4"),
    "an offset near 2^53": np.column_stack([8e15 + COUNT, YEAR]),
    "start and end": np.column_stack([MICROSECONDS, MICROSECONDS + 10 * COUNT]),
    "a total with a small part": np.float32([3 * YEAR**2, COUNT, 3 * YEAR**2 + COUNT]).T,
}


@pytest.mark.parametrize("case", WHOLE)
def test_whole_numbers_carry_no_rounding(route, case):
    X, y = WHOLE[case], (YEAR - 2022) ** 2 + COUNT
    exact, result = Exact(X, y), route[0](X, y)
    assert result.rank == exact.rank
    exact.check(result, route[1] or 1e-3)


def test_whole_numbers_in_half_precision_and_beside_weightless_fractions():
    assert_allclose(gdcore.fit(YEAR.astype("f2"), YEAR).coef, [1])
    X, weights = WHOLE["year and its square"].copy(), np.arange(60) > 0
    X[0] = 0.5
    for fit, _ in ROUTES.values():
        assert fit(X, COUNT, sample_weight=weights).rank == 2


def test_large_floats_are_whole_but_not_exact(route):
    feet = (1e8 * (6 + RNG.normal(size=100))).astype("f4")
    assert route[0](np.column_stack([feet, np.float32(12.1) * feet]), feet).rank == 1


def prices(n, where):
    """A price with cents, what was paid, which differs in three rows, and the price in euros."""
    price = np.random.default_rng(2).uniform(10_000, 90_000, n).astype("f4")
    paid = price.copy()
    paid[where] -= 20
    return np.column_stack([price, paid, np.float32(0.9) * price]), price - paid


@pytest.mark.parametrize("where", [[0, 1, 2], [70_000, 70_001, 199_999]])
def test_more_rows_do_not_turn_a_difference_into_rounding(route, where):
    X, y = prices(200_000, where)
    assert_allclose(route[0](X[:, :2], y).coef, [1, -1], rtol=1e-7)
    result = route[0](X, y)
    assert result.rank == 2
    assert_allclose(result.coef, [1 / 1.81, -1, 0.9 / 1.81], atol=0.05)
    assert route[0](X[:, :2], y, fit_intercept=False).rank == 2
    assert route[0](X, y, rcond=1e-5).rank == 1


def test_an_accumulator_remembers_the_rows_that_differ():
    X, y = prices(300_000, [0, 1, 2])
    first, second = gdcore.Accumulator(), gdcore.Accumulator()
    for start, stop in pairwise([0, 1, 2, 3, 10, *range(1000, 300_001, 1000)]):
        (first if stop < 5000 else second).update(X[start:stop], y[start:stop])
    assert_allclose(second.merge(first).solve(columns=[1, 0]).coef, [-1, 1], rtol=1e-7)


def test_heavy_rows_do_not_turn_the_others_into_rounding(route):
    X, y = regression(60, 3)
    X, weights = X.astype("f4"), np.where(np.arange(60) < 2, 1e14, 1)
    Exact(X, y, weights).check(route[0](X, y, sample_weight=weights), route[1] or 1e-6)


@pytest.mark.parametrize(("dtype", "code"), [("f4", 9_999_999), ("f8", 1e13)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_wild_row_does_not_turn_the_others_into_rounding(route, fit_intercept, dtype, code):
    X, y = regression(200, 3)
    X = X.astype(dtype)
    X[100] = code
    result = route[0](X, y, fit_intercept=fit_intercept)
    Exact(X, y, fit_intercept=fit_intercept).check(result, route[1] or 1e-3)


def test_each_type_in_a_frame_has_its_own_floor():
    a, b, z = RNG.normal(size=(3, 500))
    frame = pd.DataFrame({"a": a, "near a": a + 1e-8 * z, "b": b, "near b": b + 3e-6 * z[::-1]})
    assert gdcore.fit(frame, z).rank == 4
    assert gdcore.fit(frame.astype({"b": "f4", "near b": "f4"}), z).rank == 3


@pytest.mark.parametrize("condition", [1, 30, 1e5, 1e9])
def test_the_condition_number_is_reported(route, condition):
    X, y = conditioned(300, 12, condition, 1)
    truth = np.linalg.cond((X - X.mean(0)) / X.std(0))
    assert truth / 1.5 < route[0](X, y).condition < 1.01 * truth


@pytest.mark.parametrize("seed", range(6))
def test_wide_float32_with_uneven_columns(seed):
    rng = np.random.default_rng(seed)
    X = (rng.random((5, 14)) + 1e4 * rng.normal(size=14)) * rng.lognormal(sigma=3, size=14)
    X, y = X.astype("f4"), rng.normal(size=5)
    exact = Exact(X, y, fit_intercept=False)
    for name in ("auto", "cg", "sparse", "pandas", "chunks", "dask"):
        exact.check(ROUTES[name][0](X, y, fit_intercept=False))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_column_of_rounding_dust_is_named(route, dtype):
    X = lags_and_average(KELVIN - 285).astype(dtype)
    X -= X.mean(0)
    components = X @ np.linalg.svd(X, full_matrices=False)[2].T
    with pytest.warns(UserWarning, match=r"[Cc]olumn '?(column_)?3'? .*rounding"):
        route[0](components, KELVIN[3:])


def test_small_units_are_not_taken_for_dust():
    a, b, noise = RNG.normal(size=(3, 500))
    with warnings.catch_warnings(action="error"):
        gdcore.fit(np.column_stack([a, 1e-15 * b]), a + b + noise)  # it explains y
        gdcore.fit(np.column_stack([a, 1e-15 * b]), a + noise, ridge=1.0)
        gdcore.fit(np.column_stack([np.round(1e14 * a), b]), a + noise)
        gdcore.fit(np.float32([1e6 * a, b / 10]).T, a + noise)  # ordinary units


ONE_HOT, SHARES = np.eye(3)[np.arange(60) % 3], RNG.dirichlet([1, 2, 3], 60)
CONSTANTS = {
    "ones": np.ones((60, 1)),
    "tenths": np.full((60, 1), 0.1),
    "one-hot": ONE_HOT,
    "percentages": 100 * SHARES,
    "an age and a year of birth": np.column_stack([COUNT, 1990 - COUNT]),
}


@pytest.mark.parametrize("case", CONSTANTS)
def test_r_squared_is_centred_when_the_columns_hold_a_constant(route, case):
    x, y = regression(60, 2)
    X, weights = np.column_stack([x, CONSTANTS[case]]), 1 + COUNT
    expected = gdcore.fit(X, y + 100, sample_weight=weights).r_squared
    result = route[0](X, y + 100, sample_weight=weights, fit_intercept=False)
    assert result.r_squared == pytest.approx(expected, rel=1e-7)


def test_r_squared_is_about_zero_without_a_constant(route):
    x, y = regression(60, 2)
    for column in (np.zeros(60), 1.7e9 + np.arange(60)):
        result = route[0](np.column_stack([x, column]), y, fit_intercept=False)
        assert 1 - result.r_squared == pytest.approx(result.rmse**2 / np.mean(y**2))


@pytest.mark.parametrize("case", ["ones", "one-hot"])
def test_adjusted_r_squared_with_a_constant_is_that_of_statsmodels(case):
    import statsmodels.api as sm

    x, y = regression(60, 2)
    X = np.column_stack([x, CONSTANTS[case]])
    result = gdcore.fit(X, y, fit_intercept=False, cov_type="nonrobust")
    assert f"adjusted R² {sm.OLS(y, X).fit().rsquared_adj:.6g}" in result.summary()


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_rows_that_depend_on_each_other(fit_intercept):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 5, (6, 3)) @ rng.integers(0, 5, (3, 20)), rng.normal(size=6)
    result = gdcore.fit(X, y, fit_intercept=fit_intercept)
    A, b = X - fit_intercept * X.mean(0), y - fit_intercept * y.mean()
    assert result.rank == 3
    assert_allclose(result.coef, np.linalg.pinv(A, 1e-10) @ b, atol=1e-13)


@pytest.mark.parametrize("route", ["auto", "chunks", "sparse"])
@pytest.mark.parametrize("size", [1e2, 1e4, 1e6, 1e9])
@pytest.mark.parametrize(("n", "origin"), [(3, 0), (40, 0), (1000, 0), (40, 2.0**30)])
def test_a_tie_that_a_small_part_of_a_large_total_decides(n, origin, size, route):
    rng = np.random.default_rng(n)
    large, small = (size * rng.normal(size=n)).round(), rng.integers(-30, 30, n) / 16
    X, y = np.column_stack([origin + small, large, 3 * large + small / 4]), rng.normal(size=n)
    Exact(X, y).check(ROUTES[route][0](X, y))

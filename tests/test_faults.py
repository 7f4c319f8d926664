"""Data on which least-squares tools go wrong, through every method and source."""

from fractions import Fraction

import numpy as np
import pytest
from exact import Exact
from routes import regression

import gdcore

N = 60
RNG = np.random.default_rng(1)
X0, Y0 = regression(N, 3)
A, B, C = np.round(X0.T * 64) / 64  # sums of these are exact
NOISE = RNG.standard_normal(N)
ONE_HOT = np.eye(4)[np.arange(N) % 4]
YEAR = np.linspace(1960, 2020, N)
WEIGHTS = RNG.uniform(0.1, 5, N)


def columns(*parts):
    return np.column_stack(parts)


def with_rows(values, rows, value):
    values = values.copy()
    values[rows] = value
    return values


# Name: (X, y, options, the error of a QR solver).
CASES = {
    "ordinary": (X0, Y0, {}, 1e-13),
    "no intercept": (X0, Y0, {"fit_intercept": False}, 1e-12),
    "ridge": (X0, Y0, {"ridge": 7.5}, 1e-13),
    "weights and ridge": (X0, Y0, {"ridge": 0.3, "sample_weight": WEIGHTS}, 1e-13),
    "perfect fit": (columns(A, B), 3 * A - B + 2, {}, 1e-13),
    "mixed units": (X0 * [1e6, 0.1, 1e-7], Y0, {}, 1e-13),
    "mixed units, ridge": (X0 * [1e6, 0.1, 1e-7], Y0, {"ridge": 2.0}, 1e-12),
    "cubic in the year": (columns(YEAR, YEAR**2, YEAR**3), Y0, {}, 1e-8),
    "epoch milliseconds": (columns(1.7e12 + 1000 * np.arange(N), A), Y0, {}, 1e-13),
    "y near 1e9": (X0, Y0 + 1e9, {}, 1e-13),
    "wild first row": (with_rows(X0, 0, 1e9), Y0, {}, 1e-5),
    "huge X": (X0 * 1e160, Y0, {}, 1e-13),
    "tiny X": (X0 * 1e-170, Y0, {}, 1e-13),
    "tiny X that sums to zero": (np.tile([0, 1e-170, 0, -1e-170, 0], 12)[:, None], Y0, {}, 1e-13),
    "huge and tiny X": (X0 * [1e140, 1, 1e-140], Y0, {}, 1e-13),
    "huge X and y": (X0 * 1e160, Y0 * 1e170, {}, 1e-13),
    "tiny y": (X0, Y0 * 1e-200, {}, 1e-13),
    "huge X, ridge": (X0 * 1e100, Y0, {"ridge": 1e201}, 1e-13),
    "tiny X, ridge": (X0 * 1e-170, Y0, {"ridge": 1.0}, 1e-13),
    "float32": (X0.astype(np.float32), Y0 + 1e6, {}, 1e-13),
    "one-hot": (columns(ONE_HOT, A), Y0, {}, 1e-13),
    "one-hot, weak ridge": (columns(ONE_HOT, A), Y0, {"ridge": 1e-9}, 1e-13),
    "total beside its parts": (columns(A, B, A + B, C), Y0, {}, 1e-13),
    "dependent, mixed units": (
        columns(A * 2**20, B * 2**20, (A + B) * 2**20, C / 2**10),
        Y0,
        {},
        1e-12,
    ),
    "dependent across units": (columns(A, A * 2**30, B), Y0, {}, 1e-13),
    "dependent and huge": (columns(A, 3 * A, B) * 2.0**540, Y0, {}, 1e-13),
    "dependent through the intercept": (columns(A, 2**20 - A, B), Y0, {}, 1e-13),
    "twenty copies": (columns(*[A] * 20, B), Y0, {}, 1e-13),
    "nearly dependent": (columns(A, A + 1e-8 * NOISE, B), Y0, {}, 1e-6),
    "dependent and nearly so": (columns(A, A + 1e-7 * NOISE, B, B), Y0, {}, 1e-6),
    "constant column": (columns(A, np.full(N, 0.1), B), Y0, {}, 1e-13),
    "column of zeros": (columns(A, np.zeros(N), B), Y0, {"fit_intercept": False}, 1e-13),
    "only constants": (np.full((N, 2), 0.7), Y0, {}, 1e-13),
    "constant y": (X0, np.full(N, 0.3), {}, 0),
    "ones without intercept": (columns(np.ones(N), A), Y0, {"fit_intercept": False}, 1e-13),
    "one row": (X0[:1], Y0[:1], {}, 0),
    "one row, no intercept": (X0[:1], Y0[:1], {"fit_intercept": False}, 1e-13),
    "wide": (*regression(6, 11), {}, 1e-12),
    "wide, no intercept": (*regression(6, 11), {"fit_intercept": False}, 1e-12),
    "wide, weights and ridge": (
        *regression(6, 11),
        {"ridge": 0.5, "sample_weight": WEIGHTS[:6]},
        1e-12,
    ),
    "wide, repeated rows": (regression(4, 11)[0][[0, 1, 2, 3, 1, 0]], Y0[:6], {}, 1e-12),
    "counts": (X0, Y0, {"sample_weight": RNG.integers(0, 4, N)}, 1e-13),
    "two weights of 1e14": (X0, Y0, {"sample_weight": with_rows(np.ones(N), [7, 31], 1e14)}, 1e-7),
    "tiny weights": (X0, Y0, {"sample_weight": WEIGHTS * 1e-250, "ridge": 1e-250}, 1e-13),
    **{
        f"zero weight on rows of {size}": (
            with_rows(X0, slice(0, 45), size),
            with_rows(Y0, slice(0, 45), -size),
            {"sample_weight": with_rows(WEIGHTS, slice(0, 45), 0)},
            1e-13,
        )
        for size in (1e30, 1e308)
    },
}


@pytest.mark.filterwarnings("ignore:.*nothing but rounding")
@pytest.mark.parametrize("case", CASES)
def test_answer_is_exact(case, route):
    X, y, options, qr_error = CASES[case]
    fit, error = route
    exact, result = Exact(X, y, **options), fit(X, y, **options)

    exact.check(result, qr_error if error is None else error)
    if "ridge" not in options:
        assert result.rank == exact.rank
    assert (result.coef[exact.squares == 0] == 0).all()

    y_size = abs(y[np.asarray(options.get("sample_weight", np.ones(len(y)))) > 0]).max()
    scaled_rmse = float(exact.residual_squares / exact.weight / Fraction(y_size) ** 2) ** 0.5
    assert result.rmse / y_size == pytest.approx(scaled_rmse, rel=max(1e-8, qr_error), abs=1e-9)
    if 1e-100 < y_size < 1e100:
        loss = float(exact.objective / exact.weight / 2)
        assert result.loss == pytest.approx(loss, rel=max(1e-8, qr_error), abs=1e-18 * y_size**2)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_dependence_within_rounding_counts(route, dtype):
    feet = (X0[:, 0] + 6).astype(dtype)
    rate = (X0[:, 1] / 1e4).astype(dtype)
    result = route[0](columns(feet, dtype(12) * feet, rate), Y0)

    alone = Exact(columns(feet, rate), Y0).coef
    assert result.rank == 2
    shortest = [alone[0] / 145, alone[0] * 12 / 145, alone[1]]
    np.testing.assert_allclose(result.coef, shortest, rtol=1000 * np.finfo(dtype).eps)


def test_column_constant_to_rounding_gets_zero(route):
    almost = np.where(NOISE > 0, 0.1 + 0.2, 0.3)
    result = route[0](columns(A, almost), Y0)
    assert (result.coef[1], result.rank) == (0, 1)


def test_many_targets_match_one_at_a_time(route):
    fit = route[0]
    Y = columns(Y0, 1e6 * NOISE, np.ones(N), A - B, Y0 + 1e8)
    X = columns(A, B, A + B, C)
    result = fit(X, Y, sample_weight=WEIGHTS)
    assert (result.coef.shape, result.intercept.shape) == ((5, 4), (5,))
    for t, y in enumerate(Y.T):
        exact = Exact(X, y, WEIGHTS)
        np.testing.assert_allclose(result.coef[t], exact.coef, atol=1e-11 * abs(exact.coef).max())
        assert result.intercept[t] == pytest.approx(exact.intercept, rel=1e-10, abs=1e-12)


@pytest.mark.parametrize(("bad", "shown"), [(np.nan, "NaN"), (-np.inf, "-inf")])
def test_missing_values_are_located(route, bad, shown):
    fit = route[0]
    column = "('column_2'|2)"
    with pytest.raises(ValueError, match=f"X has {shown} at row (0|21), column {column}"):
        fit(with_rows(X0, (21, 2), bad), Y0)
    with pytest.raises(ValueError, match=f"y has {shown} at row (0|21)"):
        fit(X0, with_rows(Y0, 21, bad))
    with pytest.raises(ValueError, match=f"sample_weight has {shown} at row (0|21)"):
        fit(X0, Y0, sample_weight=with_rows(WEIGHTS, 21, bad))
    with pytest.raises(ValueError, match=f"X has {shown}"):
        fit(with_rows(X0, (21, 2), bad), Y0, sample_weight=with_rows(WEIGHTS, 21, 0))


def test_bad_weights_are_refused(route):
    with pytest.raises(ValueError, match=r"sample_weight has -1.0 at row .* cannot be negative"):
        route[0](X0, Y0, sample_weight=with_rows(WEIGHTS, 30, -1))
    with pytest.raises(ValueError, match="zero in every row"):
        route[0](X0, Y0, sample_weight=np.zeros(N))


@pytest.mark.parametrize("n_rows", [1000, 3_000_000])
def test_rank_does_not_depend_on_the_number_of_rows(n_rows):
    rng = np.random.default_rng(2)
    a, b, z = rng.uniform(1, 2, (3, n_rows))
    X = columns(a, b, a + b, a + 1e-10 * z)
    assert gdcore.fit(X, z).rank == 3
    assert (
        gdcore.fit_chunks((X[k : k + 5000], z[k : k + 5000]) for k in range(0, n_rows, 5000)).rank
        == 3
    )

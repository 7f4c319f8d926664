"""Each window equals a single fit of its rows, whatever has passed through it."""

import numpy as np
import pandas as pd
import pytest
from exact import Exact
from many import DESIGNS, assert_member, design, uneven_weights
from numpy.testing import assert_allclose, assert_array_equal
from routes import regression

import _gdcore
from gdcore import fit_rolling
from gdcore._many import members

pytestmark = pytest.mark.filterwarnings("ignore:Column")

N = 150
GROUPS = np.random.default_rng(0).zipf(2, N) % 5

CASES = {
    "fixed": {"window": 20},
    "short": {"window": 3, "min_rows": 1},
    "expanding": {},
    "decaying": {"half_life": 6.3},
    "decaying in a window": {"window": 25, "half_life": 11, "sample_weight": np.arange(N) % 3},
    "weighted": {"window": 24, "sample_weight": uneven_weights(N)},
    "grouped": {"window": 12, "min_rows": 4, "groups": GROUPS},
    "ridge": {"window": 17, "ridge": 0.3, "half_life": 9},
    "through the origin": {"window": 20, "fit_intercept": False},
    "classical": {"window": 30, "cov_type": "nonrobust"},
    "robust": {"window": 30, "cov_type": "HC1", "half_life": 20, "groups": np.arange(N) // 90},
}


def windows(n, window=None, half_life=None, groups=None, sample_weight=None, at=None):
    """Each fit's rows and their weights."""
    for i in range(n) if at is None else at:
        rows = np.arange(i + 1) if groups is None else np.flatnonzero(groups[: i + 1] == groups[i])
        rows = rows[-(window or n) :]
        weights = None if sample_weight is None else sample_weight[rows]
        if half_life:
            decay = 0.5 ** (np.arange(len(rows))[::-1] / half_life)
            weights = decay if weights is None else weights * decay
        yield i, rows, weights


def check(X, y, at=None, min_rows=None, **options):
    fits = fit_rolling(X, y, min_rows=min_rows, **options)
    layout = {k: options.pop(k, None) for k in ("window", "half_life", "groups", "sample_weight")}
    options.pop("n_threads", None)
    least = min_rows or layout["window"] or X.shape[1] + options.get("fit_intercept", True)
    for i, rows, weights in windows(len(y), at=at, **layout):
        weights = np.zeros(len(rows)) if len(rows) < least else weights
        assert_member(fits[i], X[rows], y[rows], weights, **options)
    return fits


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", DESIGNS)
def test_each_window_equals_fit(kernel, name, case):
    X, y = design(name, N)
    if X.shape[1] or case != "through the origin":
        check(X, y, range(len(kernel) % 3, N, 3), **CASES[case])


@pytest.mark.parametrize("name", ["outliers", "milliseconds", "one-hot", "one column", "steps"])
def test_against_rational_arithmetic(kernel, name):
    X, y = design(name, N)
    fits = fit_rolling(X, y, 14)
    for i, rows, _ in windows(N, 14, at=range(13, N, 2)):
        Exact(X[rows], y[rows]).check(fits[i], 1e-13)


@pytest.mark.parametrize(
    "name", ["lags", "outliers", "seconds", "one-hot", "steps", "counts", "lags and one-hot"]
)
@pytest.mark.parametrize(
    "options",
    [
        {"window": 50},
        {"window": 9000},
        {},
        {"half_life": 700},
        {"window": 900, "cov_type": "nonrobust"},
    ],
    ids=str,
)
def test_long_series_do_not_drift_or_reread_their_rows(monkeypatch, name, options):
    X, y = design(name, n := 40_000)
    asked, fit_one = [], members.Recipe.fit_one
    monkeypatch.setattr(_gdcore.thresholds, "member_values", 0)  # so all rereading is the host's
    monkeypatch.setattr(members.Recipe, "fit_one", lambda *a: asked.append(1) or fit_one(*a))
    check(X, y, [*range(8999, n, 2999), n // 2 + 60, n - 1], n_threads=2, **options)
    assert len(asked) < 40


@pytest.mark.parametrize("half_life", [1e-9, 0.05, 0.7, 1e300])
def test_extreme_half_lives(kernel, half_life):
    X, y = regression(N, 1)
    check(X, y, half_life=half_life, ridge=1e-3)


def test_rows_whose_weight_has_decayed_to_nothing():
    X, y = regression(3000, 2)
    check(X, y, [2100, 2148, 2151, 2999], half_life=2, cov_type="nonrobust")


@pytest.mark.parametrize("cov_type", ["HC0", "HC2", "HC3"])
def test_robust_errors(cov_type):
    check(*design("counts", N), window=16, min_rows=2, cov_type=cov_type, groups=GROUPS)


def test_a_window_longer_than_the_series():
    X, y = regression(9, 2)
    assert np.isnan(fit_rolling(X, y, 10**30).coef).all()
    assert_array_equal(fit_rolling(X, y, 10, min_rows=3).coef, fit_rolling(X, y).coef)


def test_frames_and_predictions():
    X, y = regression(N, 2)
    frame = pd.DataFrame(
        {"a": X[:, 0], "g": GROUPS, "b": X[:, 1]}, pd.date_range("2024", periods=N)
    )
    fits = fit_rolling(frame, y, 10, groups="g")
    assert_array_equal(fits.keys, np.arange(N))
    table = fits.to_frame()
    assert table.index.equals(frame.index)
    expected = table.intercept + table.a * frame.a + table.b * frame.b
    assert_allclose(fits.predict(frame), expected)
    assert_allclose(fits.predict(X, GROUPS), expected)
    assert_array_equal(fits[-1].coef, fits.coef[-1])
    with pytest.raises(ValueError, match="row i by fit i"):
        fits.predict(X, np.arange(N))
    with pytest.raises(ValueError, match="3 rows for 150 fits"):
        fits.predict(X[:3])


@pytest.mark.parametrize("options", [{}, {"groups": GROUPS}, {"cov_type": "HC1"}, {"window": 500}])
@pytest.mark.parametrize("row", [0, 77, N - 1])
def test_bad_values_are_named_by_their_own_row(kernel, row, options):
    X, y = regression(N, 2)
    X[row, 1] = np.nan
    with pytest.raises(ValueError, match=f"X has NaN at row {row}, column 1"):
        fit_rolling(X, y, **{"window": 10} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "window must be at least 1"),
        ({"window": "30D"}, "window must be an integer"),
        ({"window": 5, "min_rows": 6}, "min_rows is 6"),
        ({"half_life": 0}, "half_life must be finite and above 0"),
        ({"sample_weight": np.zeros(N)}, "zero in every row"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_rolling(*regression(N, 2), **options)


@pytest.mark.parametrize("spread", [1, 1e-2, 1e-4])
def test_a_faint_target_beside_a_column_of_ones(kernel, spread):
    X, noise = regression(60, 1)
    y = 1e9 + spread * noise
    fits = fit_rolling(np.c_[X, np.ones(60)], y, 20, fit_intercept=False)
    expected = fit_rolling(X, y, 20)
    assert_allclose(fits.r_squared, expected.r_squared, rtol=1e-7)
    assert_allclose(fits.rmse, expected.rmse, rtol=1e-7)


def test_a_long_gap_in_decaying_weights(kernel, monkeypatch):
    (X, y), weights = regression(1500, 2), np.ones(1500)
    weights[100:1300] = 0
    check(X, y, [99, 700, 1299, 1310, 1499], half_life=2.5, sample_weight=weights)
    check(X, y, [99, 110, 700, 1310], half_life=2.5, sample_weight=weights, ridge=1e-3)
    monkeypatch.setattr(members.Recipe, "fit_one", None)
    assert fit_rolling(X[:1300], y[:1300], half_life=2.5, sample_weight=weights[:1300]).converged[
        -1
    ]

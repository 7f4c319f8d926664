"""Digits: across condition numbers, on NIST's problems, and at sizes where the fast routes run."""

import re

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
from exact import Exact, digits
from routes import conditioned, regression

import _gdcore
import gdcore
from gdcore import reference

NIST = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Filip": 10, "Longley": None}
NIST |= {f"Wampler{k}": 5 for k in range(1, 6)}


def read_nist(folder, name):
    """X, y, whether there is an intercept, and the certified estimates and standard errors."""
    path = folder / "nist" / f"{name}.dat"
    table = np.loadtxt(path, skiprows=60)
    X = table[:, 1:]
    if NIST[name]:  # in some NumPy versions, powers are inexact, even of whole numbers
        X = np.array([[x**k for k in range(1, NIST[name] + 1)] for x in X[:, 0].tolist()])
    certified = np.array(re.findall(r"^ +B\d+ +(\S+) +(\S+)", path.read_text(), re.M), float)
    return X, table[:, 0], not name.startswith("NoInt"), *certified.T


def scaled_error(coef, truth, X):
    scale = X.std(0, dtype=np.float64)
    return np.linalg.norm((coef - truth) * scale) / np.linalg.norm(truth * scale)


def polished(X, y, ridge=0.0):
    """An oracle for large X: QR, corrected with residuals in extended precision."""
    X, y = X.astype(np.longdouble), y.astype(np.longdouble)
    X, y = X - X.mean(0), y - y.mean()
    R = np.linalg.qr(np.vstack([X.astype(float), ridge**0.5 * np.eye(X.shape[1])]), "r")
    coef = np.zeros(X.shape[1], np.longdouble)
    for _ in range(4):
        gradient = np.einsum("ij,i", X, np.einsum("ij,j", X, coef) - y) + ridge * coef
        coef -= scipy.linalg.cho_solve((R, False), gradient.astype(float))
    return coef.astype(float)


@pytest.mark.parametrize("noise", [0, 1e-8, 1, 1e4])
@pytest.mark.parametrize("condition", 10.0 ** np.arange(11))
def test_any_condition_number(kernel, condition, noise):
    X, y = conditioned(50, 6, condition, noise)
    exact = Exact(X, y)
    for method in ("auto", "cg"):
        exact.check(gdcore.fit(X, y, method=method))
    # Repeating the rows keeps the answer, and makes every pass worth skipping.
    exact.check(gdcore.fit(np.tile(X, (400, 1)), np.tile(y, 400)))


@pytest.mark.parametrize("condition", [1e2, 1e6, 1e10])
@pytest.mark.parametrize("ridge", [0.0, 1e-12, 1.0])
def test_any_condition_number_when_wide(condition, ridge):
    X, y = conditioned(7, 15, condition, 1e-3)
    Exact(X, y, ridge=ridge).check(gdcore.fit(X, y, ridge=ridge))


@pytest.mark.parametrize("name", NIST)
def test_nist(data, kernel, name):
    X, y, fit_intercept, estimates, std_errors = read_nist(data, name)
    exact = Exact(X, y, fit_intercept=fit_intercept)
    result = gdcore.fit(X, y, fit_intercept=fit_intercept)
    assert digits([result.intercept, *result.coef], [exact.intercept, *exact.coef]) >= 14
    assert digits([result.intercept, *result.coef][-len(estimates) :], estimates) >= 7

    result = gdcore.fit(X, y, fit_intercept=fit_intercept, cov_type="nonrobust")
    found = [result.intercept_std_error, *result.std_errors][-len(std_errors) :]
    assert digits(found, std_errors) >= (7 if name == "Filip" else 10)


@pytest.mark.parametrize(
    ("name", "norm"),
    [
        ("illc1033", 10302.3152),
        ("illc1850", 16200.64368),
        ("well1033", 10278.82228),
        ("well1850", 16184.10251),
    ],
)
def test_harwell_boeing(data, name, norm):
    X, y = (scipy.io.mmread(data / "sparse" / f"{name}{end}.mtx.gz") for end in ("", "_rhs1"))
    dense = gdcore.fit(X.toarray(), y[:, 0], fit_intercept=False).coef
    assert np.linalg.norm(dense) == pytest.approx(norm, rel=1e-9)
    for method in ("auto", "cg"):
        coef = gdcore.fit(X, y[:, 0], fit_intercept=False, method=method).coef
        assert np.linalg.norm(coef - dense) <= 1e-12 * norm


@pytest.mark.parametrize("correlation", [0, 0.95, 0.99999])
@pytest.mark.parametrize(
    ("n", "d", "dtype"), [(20_000, 90, "f8"), (20_000, 70, "f4"), (2600, 1290, "f8")]
)
def test_large(n, d, dtype, correlation):
    X, y = regression(n, d, correlation=correlation)
    X = X.astype(dtype)
    truth = polished(X, y)
    for method in ("auto", "cg"):
        result = gdcore.fit(X, y, method=method)
        assert (result.converged, result.rank) == (True, d)
        assert scaled_error(result.coef, truth, X) < 1e-12


def test_a_million_float32_rows_equal_their_float64_values():
    X, y = regression(1_000_000, 3)
    X = X.astype(np.float32)
    assert scaled_error(gdcore.fit(X, y).coef, polished(X, y), X) < 1e-13


@pytest.fixture(scope="module")
def many_columns():
    return regression(40_000, 800)


@pytest.fixture
def iterative(many_columns, monkeypatch):
    """Data on which `auto` takes conjugate directions, at AVX2's prices whatever the CPU."""
    monkeypatch.setattr(_gdcore.thresholds, "read", 8.0)
    assert gdcore.fit(*many_columns).method == "cg"
    return many_columns


@pytest.mark.parametrize("method", ["auto", "cg", "gd"])
def test_a_duplicate_column_does_not_hide(iterative, method):
    X, y = iterative
    result = gdcore.fit(np.column_stack([X, 3 * X[:, 5]]), y, method=method)
    assert (result.method, result.converged, result.rank) == ("closed_form", True, 800)
    whole = gdcore.fit(X, y).coef[5]
    np.testing.assert_allclose(result.coef[[5, -1]], [0.1 * whole, 0.3 * whole], rtol=1e-10)


@pytest.mark.parametrize("method", ["auto", "cg", "gd"])
def test_a_nearly_duplicate_column_does_not_hide(iterative, method):
    X, y = iterative[0][:, : 800 if method == "auto" else 200], iterative[1]
    twin = X[:, 5] + 1e-10 * np.random.default_rng(3).standard_normal(len(y))
    result = gdcore.fit(np.column_stack([X, twin]), y, method=method)
    # The twins' difference is exact, and as a column it makes the same problem well conditioned.
    truth = gdcore.fit(np.column_stack([X, twin - X[:, 5]]), y).coef[-1]
    assert result.converged
    assert result.coef[-1] == pytest.approx(truth, rel=1e-8)


@pytest.mark.parametrize("gap", [0, 1e-10, 1e-6])
@pytest.mark.parametrize("method", ["cg", "gd"])
def test_without_fallback_hidden_directions_are_reported(method, gap):
    X, y = regression(3000, 40)
    X[:, 1] = X[:, 0] + gap * np.random.default_rng(4).standard_normal(len(y))
    with pytest.warns(gdcore.ConvergenceWarning):
        result = gdcore.fit(X, y, method=method, fallback=False)
    assert (result.method, result.converged) == (method, False)


@pytest.mark.parametrize("ridge", [0.0, 3.0])
def test_wide_needs_no_square_of_columns(ridge):
    X, y = regression(30, 200_000)  # its square would take 320 GB
    X[:, ::2] = X[:, ::2] / X[:, ::2].std(0)
    centred = X - X.mean(0)
    kernel = centred @ centred.T + ridge * np.eye(30) + 1e6
    truth = centred.T @ np.linalg.solve(kernel, y - y.mean())
    np.testing.assert_allclose(
        gdcore.fit(X, y, ridge=ridge).coef, truth, atol=1e-11 * abs(truth).max()
    )
    assert gdcore.fit(X[[0, 1, 2, 2]], y[:4]).rank == 2


def test_auto_changes_course_when_steps_prove_slow(iterative):
    X, y = iterative
    X = X.copy()
    X[:, :300:2] += 30 * X[:, 1:300:2] * (X[:, :300:2].std(0) / X[:, 1:300:2].std(0))
    steps = []
    result = gdcore.fit(X, y, callback=lambda r: steps.append(r.method))
    assert (result.method, result.converged) == ("closed_form", True)
    assert steps.count("cg") < 12


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
def test_wide_with_timestamps(wrap):
    rng = np.random.default_rng(0)
    X, y = (rng.normal(size=(6, 12)) + 1e4).astype(np.float32), rng.normal(size=6)
    X[:, 0] = 1.7e9 + rng.integers(3e7, size=6)
    Exact(X, y).check(gdcore.fit(wrap(X), y))
    X = np.array([[1.7e12, 1.7e12 + 5, 40.7], [1.7e12 + 1000, 1.7e12 + 1030, 40.8]])
    Exact(X, y[:2], fit_intercept=False).check(gdcore.fit(wrap(X), y[:2], fit_intercept=False))


@pytest.mark.parametrize(("constant", "ridge"), [(0, 0), (0, 1), (5e7, 1)])
def test_wide_with_large_means(constant, ridge):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(4, 4500)) + 300 * rng.normal(size=4500), rng.normal(size=4) + 7e5
        X[:, 0] = constant
        Z, b = X - X[0], y - y[0]  # exact, or nearly
        Z, b = Z - Z.mean(0), b - b.mean()
        truth = Z.T @ np.linalg.solve(Z @ Z.T + ridge * np.eye(4) + 1000, b)
        error = gdcore.fit(X, y, ridge=ridge).coef - truth
        assert np.linalg.norm(error) < 1e-12 * np.linalg.norm(truth)


def test_a_callback_sees_and_stops_a_wide_fit():
    X, y = regression(5, 12)
    seen = []
    assert gdcore.fit(X, y, callback=seen.append).n_iter == len(seen)
    stopped = gdcore.fit(X, y, callback=lambda _: True)
    assert (stopped.n_iter, stopped.stop_reason, stopped.converged) == (1, "callback", False)


def test_float32_products_cost_the_loss_no_digits():
    X, y = regression(2500, 300)
    result = gdcore.fit(X, y, sample_weight=np.full(2500, 0.1))
    squares = np.mean((result.predict(X) - y) ** 2)
    assert result.loss == pytest.approx(squares / 2, rel=1e-11)
    assert 1 - result.r_squared == pytest.approx(squares / y.var(), rel=1e-10)


def test_a_hundred_thousand_targets():
    X, _ = regression(40, 3)
    Y = np.random.default_rng(5).standard_normal((40, 100_000))
    result, expected = gdcore.fit(X, Y), reference.closed_form(X, Y)
    np.testing.assert_allclose(result.coef, expected.coef, atol=1e-12)
    np.testing.assert_allclose(result.intercept, expected.intercept, atol=1e-12)


@pytest.mark.parametrize("method", ["cg", "gd"])
def test_a_warm_start_saves_steps(method):
    X, y = regression(3000, 30)
    cold = gdcore.fit(X, y, method=method)
    warm = gdcore.fit(X, y, method=method, coef_init=cold.coef)
    assert warm.converged
    assert warm.n_iter < cold.n_iter
    np.testing.assert_allclose(warm.coef, cold.coef, rtol=1e-8)
    first = gdcore.fit(X, y, method=method, coef_init=cold.coef + 1e-7, callback=lambda _: True)
    np.testing.assert_allclose(first.coef, cold.coef, atol=1e-5)


@pytest.mark.parametrize("method", ["closed_form", "cg", "gd"])
def test_a_callback_sees_each_step_and_can_stop(method):
    X, y = conditioned(200, 8, 1e12 if method == "closed_form" else 5, 1)
    seen = []
    result = gdcore.fit(X, y, method=method, callback=lambda r: seen.append(r) or len(seen) == 2)
    assert [r.n_iter for r in seen] == [1, 2]
    assert (result.stop_reason, result.converged) == ("callback", False)
    np.testing.assert_array_equal(result.coef, seen[-1].coef)

"""Without an intercept, R² is about the mean exactly if the columns add up to a constant."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from routes import ROUTES

import gdcore
from gdcore._solvers import constant

RNG = np.random.default_rng(0)
N = 240
ONE_HOT = np.eye(4)[RNG.integers(4, size=N)]
NUMBERS = RNG.normal(3, 2, (N, 2))
DESIGNS = {
    "one-hot": (np.c_[ONE_HOT, NUMBERS], True),
    "scaled one-hot": (np.c_[ONE_HOT / ONE_HOT.std(0), NUMBERS], True),
    "two factors": (np.c_[ONE_HOT, np.eye(3)[RNG.integers(3, size=N)]], True),
    "shares": (RNG.dirichlet(np.ones(5), N), True),
    "complement": (np.c_[NUMBERS, 1 - NUMBERS[:, 0]], True),
    "constant": (np.c_[NUMBERS, np.full(N, 7.0)], True),
    "baseline dropped": (np.c_[ONE_HOT[:, 1:], NUMBERS], False),
    "duplicates": (np.c_[NUMBERS, NUMBERS], False),
    "nearly shares": (RNG.dirichlet(np.ones(5), N).round(2), False),
}
Y = 50 + NUMBERS @ [1, 2] + RNG.normal(size=N)


def check(result, X, y, has_constant):
    assert result.has_constant == has_constant
    residuals, about = y - X @ result.coef, y.mean() * has_constant
    assert_allclose(result.r_squared, 1 - residuals @ residuals / ((y - about) ** 2).sum(), 1e-6)


@pytest.mark.parametrize("ridge", [0.0, 1e-3, 300.0])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("route", ROUTES)
def test_no_route_or_penalty_changes_it(route, design, ridge):
    X, has_constant = DESIGNS[design]
    check(ROUTES[route][0](X, Y, ridge=ridge, fit_intercept=False), X, Y, has_constant)


@pytest.mark.parametrize("precompute", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_it_holds_at_every_step_of_descent(design, precompute):
    (X, has_constant), steps = DESIGNS[design], []
    options = {"fit_intercept": False, "n_steps": 3, "precompute": precompute}
    steps.append(gdcore.gradient_descent(X, Y, **options))
    gdcore.gradient_descent(X, Y, callback=steps.append, **options)
    assert len(steps) == 4
    for step in steps:
        check(step, X, Y, has_constant)


@pytest.mark.parametrize("route", ["auto", "cg", "chunks", "read once"])
def test_a_callback_sees_it(route):
    X, steps = DESIGNS["one-hot"][0], []
    result = ROUTES[route][0](X, Y, ridge=1.0, fit_intercept=False, callback=steps.append)
    assert all(step.has_constant for step in [*steps, result])


def test_it_holds_on_a_grid():
    X = np.eye(2)[RNG.integers(2, size=N)]
    check(gdcore.grid_search(X, Y, [[55, 60], [55, 60]], fit_intercept=False), X, Y, True)


@pytest.mark.parametrize("n_dropped", [0, 1])
@pytest.mark.parametrize("n_levels", [300, 6000])
def test_it_holds_among_many_sparse_columns(n_levels, n_dropped):
    n = 4 * n_levels
    levels = scipy.sparse.eye_array(n_levels, format="csr")[np.arange(n) % n_levels]
    counts = scipy.sparse.csr_array(RNG.poisson(0.1, (n, 30)).astype(float))
    X, y = scipy.sparse.hstack([levels[:, n_dropped:], counts], "csr"), RNG.normal(5, size=n)
    check(gdcore.fit(X, y, ridge=1.0, fit_intercept=False), X, y, not n_dropped)


@pytest.mark.parametrize("ridge", [0.0, 5.0])
def test_wide_rows_need_not_hold_one(ridge):
    X, y = RNG.normal(size=(8, 20)), RNG.normal(5, size=8)
    for no_constant in (X - X.mean(0), X * (np.arange(8) > 0)[:, None]):
        check(gdcore.fit(no_constant, y, ridge=ridge, fit_intercept=False), no_constant, y, False)
    X[:, 3:6] = np.eye(3)[np.arange(8) % 3]
    check(gdcore.fit(X, y, ridge=ridge, fit_intercept=False), X, y, True)


@pytest.mark.parametrize("ridge", [0.0, 1.0])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("route", ["auto", "cg", "sparse", "chunks", "read once"])
def test_it_holds_among_many_columns(route, design, ridge):
    X, has_constant = DESIGNS[design]
    X = np.c_[RNG.random((N, 40)) < 0.2, X, 1e9 * RNG.random((N, 40))]
    has_constant &= not (design == "complement" and ridge)  # its columns are not side by side
    check(ROUTES[route][0](X, Y, ridge=ridge, fit_intercept=False), X, Y, has_constant)


def test_the_search_makes_no_square_of_many_columns(monkeypatch):
    monkeypatch.setattr(constant, "factorise", None)
    X = scipy.sparse.csr_array((RNG.random((N, 100)) < 0.05).astype(float))
    check(gdcore.fit(X, Y, ridge=10.0, fit_intercept=False, method="cg"), X, Y, False)


def test_it_holds_under_any_rcond_and_in_a_divergence():
    X = DESIGNS["one-hot"][0]
    assert gdcore.fit(X, Y, rcond=0.3, fit_intercept=False).has_constant
    with pytest.raises(gdcore.DivergenceError) as error:
        gdcore.gradient_descent(X, Y, learning_rate=50.0, fit_intercept=False)
    assert error.value.result.has_constant

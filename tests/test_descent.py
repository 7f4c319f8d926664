"""Each meaning of `gradient_descent`'s options, against the NumPy reference."""

import re

import numpy as np
import pytest
import scipy.sparse
from exact import Exact, assert_alike
from numpy.testing import assert_allclose
from routes import conditioned, regression

import gdcore
from gdcore import ConvergenceWarning, DivergenceError, gradient_descent, reference

X, Y = regression(101, 3)
precomputed_or_not = pytest.mark.parametrize("precompute", [False, True])


def test_worked_example_without_intercept():
    for w in (0.0, 1.0, 2.5):
        assert (
            gdcore.loss_and_gradient([1, 2], [2, 3], [w], cost="sse")[0] == 5 * w**2 - 16 * w + 13
        )
    assert gradient_descent([1, 2], [2, 3], fit_intercept=False).coef == pytest.approx([1.6])


@precomputed_or_not
def test_worked_example_moves_both_parameters_at_once(precompute):
    _, slope, level = gdcore.loss_and_gradient([1, 2], [2, 3], [-1], 0, cost="half_sse")
    assert (level, *slope) == (-8, -13)
    options = {"learning_rate": 0.1, "cost": "half_sse", "n_steps": 1, "precompute": precompute}
    step = gradient_descent([1, 2], [2, 3], coef_init=[-1], **options)
    assert (step.intercept, *step.coef) == pytest.approx((0.8, 0.3))


def test_course_figures(data):
    x, y = np.loadtxt(data / "files/ex1data1.txt", delimiter=",").T
    result = gradient_descent(x, y, learning_rate=0.01, n_steps=1500)
    assert (result.intercept, *result.coef) == pytest.approx((-3.6303, 1.1664), abs=5e-5)
    result = gradient_descent(x, y)
    assert (result.intercept, *result.coef) == pytest.approx((-3.895780878, 1.193033644), abs=1e-9)


@pytest.mark.parametrize("n_threads", [1, 2, 3])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("n", "d"), [(1, 1), (1, 13), (7, 1), (67, 2), (131, 9), (9973, 17), (40_009, 5), (389, 211)]
)
def test_iterates_equal_the_reference(kernel, n, d, dtype, order, n_threads):
    rng = np.random.default_rng(n)
    X = np.asarray(rng.standard_normal((n, d)) + 0.5, dtype, order=order)
    for y, w in [
        (rng.standard_normal(n), None),
        (rng.standard_normal((n, 3)), rng.uniform(size=n)),
    ]:
        options = {"learning_rate": 0.2 / d, "n_steps": 5, "sample_weight": w, "ridge": 0.1}
        expected = reference.gradient_descent(X.astype(float), y, **options)
        for precompute in (False, True):
            result = gradient_descent(X, y, precompute=precompute, n_threads=n_threads, **options)
            assert_allclose(result.coef, expected.coef, atol=1e-14)
            assert_allclose(result.intercept, expected.intercept, atol=1e-14)
            assert_allclose(result.loss_history, expected.loss_history, rtol=1e-12)


@precomputed_or_not
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_automatic_iterates_equal_the_reference(kernel, precompute, fit_intercept):
    options = {"n_steps": 7, "ridge": 0.5, "fit_intercept": fit_intercept}
    result = gradient_descent(X, Y, precompute=precompute, **options)
    expected = reference.gradient_descent(X, Y, **options)
    assert_allclose(
        [result.intercept, *result.coef], [expected.intercept, *expected.coef], rtol=1e-10
    )


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("cost", ["mse", "sse", "half_sse"])
@pytest.mark.parametrize("n_targets", [(), (3,)])
def test_loss_and_gradient(kernel, wrap, cost, n_targets):
    rng = np.random.default_rng(0)
    y, coef, intercept = (
        rng.normal(size=s) for s in [(101, *n_targets), (*n_targets, 3), n_targets]
    )
    options = {"cost": cost, "ridge": 2.0, "sample_weight": rng.uniform(size=101)}
    found = gdcore.loss_and_gradient(wrap(X), y, coef, intercept, **options)
    for part, expected in zip(
        found, reference.loss_and_gradient(X, y, coef, intercept, **options), strict=True
    ):
        assert_alike(part, expected, rtol=1e-12)


def test_the_reference_gradient_is_the_slope_of_its_loss():
    coef, h = np.array([0.3, -1, 2]), 1e-3
    slopes = [
        reference.loss_and_gradient(X, Y, coef + step, ridge=3.0)[0]
        - reference.loss_and_gradient(X, Y, coef - step, ridge=3.0)[0]
        for step in h * np.eye(3)
    ]
    assert_allclose(reference.loss_and_gradient(X, Y, coef, ridge=3.0)[1], np.divide(slopes, 2 * h))
    assert_allclose(reference.gradient_descent(X, Y).coef, Exact(X, Y).coef, rtol=1e-9)
    assert_allclose(reference.closed_form(X, Y, ridge=2.0).coef, Exact(X, Y, ridge=2.0).coef)


@precomputed_or_not
def test_defaults_converge_by_descent_in_any_units(precompute):
    results = [
        gradient_descent(X * s, Y * t, precompute=precompute)
        for s, t in [(1, 1), (2.0**-600, 2.0**-40)]
    ]
    assert {(r.method, r.stop_reason, r.n_iter) for r in results} == {
        ("gd", "tolerance", results[0].n_iter)
    }
    Exact(X, Y).check(results[0], 1e-10)


@precomputed_or_not
def test_hopeless_descent_hands_over_at_once(precompute):
    X, y = conditioned(100, 5, 1e3, 1)
    result = gradient_descent(X, y, precompute=precompute)
    assert (result.method, result.stop_reason) == ("closed_form", "too_slow")
    assert result.n_iter < 5
    with pytest.warns(ConvergenceWarning, match="ran out of steps"):
        result = gradient_descent(X, y, precompute=precompute, fallback=False, max_iter=50)
    assert (result.method, result.converged, result.n_iter) == ("gd", False, 50)


@precomputed_or_not
def test_a_given_rate_converges_or_warns_but_never_falls_back(precompute):
    Z = (X - X.mean(0)) / X.std(0) + 0.5
    result = gradient_descent(Z, Y, learning_rate=0.3, precompute=precompute)
    Exact(Z, Y).check(result, 1e-10)
    assert abs(result.n_iter - reference.gradient_descent(Z, Y, learning_rate=0.3).n_iter) <= 1
    with pytest.warns(ConvergenceWarning, match="ran out of steps") as caught:
        result = gradient_descent(Z, Y, learning_rate=1e-9, precompute=precompute)
    assert (result.method, result.converged, result.n_iter) == ("gd", False, 10_000)
    assert caught[0].filename == __file__


@precomputed_or_not
def test_a_given_rate_leaves_ties_unbroken(precompute):
    x = (X[:, 0] - X[:, 0].mean()) / X[:, 0].std()
    result = gradient_descent(
        np.c_[x, x], Y, learning_rate=0.3, coef_init=[1, 0], precompute=precompute
    )
    assert (result.converged, result.rank) == (True, 1)
    assert result.coef @ [1, -1] == pytest.approx(1)


@precomputed_or_not
def test_delta_stops_at_the_textbook_step(precompute):
    options = {"learning_rate": 0.01, "delta": 1e-4}
    with pytest.warns(ConvergenceWarning, match="met delta"):
        result = gradient_descent(X, Y, precompute=precompute, **options)
    assert result.n_iter == reference.gradient_descent(X, Y, **options).n_iter
    assert (result.stop_reason, result.converged) == ("delta", False)
    assert gradient_descent(X, Y, delta=1e-26, precompute=precompute).converged


@pytest.mark.parametrize("n_levels", [3, 20])
def test_dependent_columns_do_not_upset_the_rate(n_levels):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = np.column_stack(
            [rng.normal(size=500), np.eye(n_levels)[rng.integers(n_levels, size=500)]]
        )
        y = X @ np.arange(1 + n_levels) + rng.normal(size=500)
        assert gradient_descent(X, y, n_steps=300).rmse == pytest.approx(gdcore.fit(X, y).rmse)
        with pytest.raises(DivergenceError) as caught:
            gradient_descent(X, y, learning_rate=10.0)
        stable = 1000 / np.linalg.norm(np.c_[np.ones(500), X], 2) ** 2
        assert float(re.search(r"stable rate is (\S+)\.", str(caught.value))[1]) == pytest.approx(
            stable, 1e-2
        )


def test_n_steps_is_exact_and_reports_the_test():
    for n_steps, converged in [(0, False), (3, False), (40_000, True)]:
        result = gradient_descent(X, Y, n_steps=n_steps)
        assert (result.n_iter, len(result.loss_history)) == (n_steps, n_steps + 1)
        assert (result.stop_reason, result.converged) == ("n_steps", converged)


@precomputed_or_not
def test_divergence_names_the_largest_stable_rate(precompute):
    design = np.c_[np.ones(len(X)), X]
    stable = 2 / np.linalg.eigvalsh(design.T @ design / len(X))[-1]
    with pytest.raises(DivergenceError) as caught:
        gradient_descent(X, Y, learning_rate=1.01 * stable, precompute=precompute)
    assert float(re.search(r"stable rate is (\S+)\.", str(caught.value))[1]) == pytest.approx(
        stable, 1e-3
    )
    history = caught.value.result.loss_history
    assert history[-1] > history[-2]

    with pytest.warns(ConvergenceWarning, match="largest stable rate"):
        assert (
            gradient_descent(
                X, Y, learning_rate=2 * stable, n_steps=9, precompute=precompute
            ).n_iter
            == 9
        )
    with pytest.raises(DivergenceError, match="largest stable rate"):
        gradient_descent(X, Y, learning_rate=1e6, n_steps=1000, precompute=precompute)
    gradient_descent(X, Y, learning_rate=0.99 * stable, n_steps=100, precompute=precompute)


@pytest.mark.parametrize("learning_rate", ["auto", 0.01])
def test_path_and_history_describe_the_same_points(learning_rate):
    options = {"coef_init": "random", "intercept_init": "random", "rng": 7, "cost": "half_sse"}
    rate = learning_rate if learning_rate == "auto" else learning_rate / len(X)
    result = gradient_descent(X, Y, learning_rate=rate, n_steps=4, record_path=True, **options)
    assert_allclose(result.path[0, [1, 2, 3, 0]], np.random.default_rng(7).standard_normal(4))
    assert_allclose(result.path[-1], [result.intercept, *result.coef])
    losses = [
        reference.loss_and_gradient(X, Y, p[1:], p[0], cost="half_sse")[0] for p in result.path
    ]
    assert_allclose(result.loss_history, losses)
    assert result.loss == pytest.approx(losses[-1])


def test_a_given_rate_on_extreme_data_is_the_same_recurrence():
    plain = gradient_descent(X, Y, learning_rate=0.01, n_steps=20)
    tiny = gradient_descent(X, Y * 2.0**-400, learning_rate=0.01, n_steps=20)
    assert_allclose(tiny.coef * 2.0**400, plain.coef, rtol=1e-13)
    assert_allclose(tiny.loss_history * 2.0**800, plain.loss_history, rtol=1e-12)

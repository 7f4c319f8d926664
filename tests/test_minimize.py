import numpy as np
import pytest
from exact import assert_alike
from numpy.testing import assert_allclose
from routes import regression
from scipy.optimize import rosen, rosen_der
from scipy.special import expit

import gdcore
from gdcore import ConvergenceWarning, DivergenceError, minimize


def quadratic(curvatures, centre):
    curvatures = np.asarray(curvatures, float)
    return (lambda x: (curvatures * (x - centre) ** 2).sum()), (
        lambda x: 2 * curvatures * (x - centre)
    )


@pytest.mark.parametrize("start", [[-1.2, 1], [0, 0], [3, -4, 0.5]])
def test_rosenbrock(start):
    result = minimize(rosen, start, rosen_der)
    assert result.converged
    assert_allclose(result.x, 1, atol=1e-9)


@pytest.mark.parametrize("centre", [[3, -2], [0, 0], [1e9, 2e9]])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e100, 1e-200])
def test_the_automatic_step_has_no_units(scale, centre):
    f, gradient = quadratic([scale, 30 * scale], centre)
    result = minimize(f, [1.0, 1.0], gradient)
    assert result.converged
    assert_allclose(result.x, centre, rtol=1e-9, atol=1e-9)


def test_a_gentle_slope_is_not_taken_for_the_minimum():
    f, gradient = quadratic([1, 1e-14], [0, 5])
    assert_allclose(minimize(f, [1.0, 1.0], gradient).x, [0, 5], atol=1e-8)


def test_steps_stay_inside_the_domain():
    result = minimize(
        lambda x: np.sum(x - 1e-3 * np.log(x)), np.full((2, 2), 5.0), lambda x: 1 - 1e-3 / x
    )
    assert_alike(result.x, np.full((2, 2), 1e-3), atol=1e-8)


def test_a_given_rate_takes_the_steps_of_gradient_descent():
    X, y = regression(50, 2)
    options = {"learning_rate": 0.01, "delta": 1e-3, "record_path": True}
    with pytest.warns(ConvergenceWarning, match="met delta"):
        expected = gdcore.gradient_descent(X, y, fit_intercept=False, **options)
    with pytest.warns(ConvergenceWarning, match="met delta"):
        result = minimize(
            lambda w: np.mean((X @ w - y) ** 2) / 2,
            [0, 0],
            lambda w: (X @ w - y) @ X / 50,
            **options,
        )
    assert_allclose(result.path, expected.path[:, 1:])
    assert_allclose(result.loss_history, expected.loss_history)


def with_slope(f):
    """f, and its exact gradient by complex steps."""
    return f, lambda x: np.array([f(x + 1e-30j * e).imag / 1e-30 for e in np.eye(len(x))])


NO_MINIMUM = {
    "a logistic tail": (lambda x: np.logaddexp(0, -x), lambda x: -expit(-x), [0.0]),
    "an exponential tail": (lambda x: 5 + np.exp(-x).sum(), lambda x: -np.exp(-x), [0.0, 3.0]),
    "a bell": (lambda x: np.exp(-x * x), lambda x: -2 * x * np.exp(-x * x), [0.5]),
    "a tail that cancels": (lambda x: -np.tanh(x), lambda x: np.tanh(x) ** 2 - 1, [0.0]),
    "a tail in one of two": (
        lambda x: (x[0] - 1) ** 2 + np.exp(-x[1]),
        lambda x: np.array([2 * (x[0] - 1), -np.exp(-x[1])]),
        [0.0, 0.0],
    ),
    "an inflection": (*with_slope(lambda x: 7 + (x[0] - 2) ** 3), [3.0]),
    "a start on an inflection": (*with_slope(lambda x: x[0] ** 2 + x[1] ** 3), [1.0, 0.0]),
    "a saddle": (*with_slope(lambda x: x[0] * x[1]), [1.0, 1.0]),
    "a start on a tail": (lambda x: -np.tanh(x), lambda x: np.tanh(x) ** 2 - 1, [25.0]),
    "a flat maximum": (*with_slope(lambda x: -(x[0] ** 4)), [0.0]),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options", [{}, {"n_steps": 2000}, {"learning_rate": 0.2}, {"tol": 1e-4}], ids=str
)
@pytest.mark.parametrize("case", NO_MINIMUM)
def test_a_zero_slope_is_not_a_minimum(case, options):
    f, gradient, start = NO_MINIMUM[case]
    try:
        result = minimize(f, start, gradient, **options)
    except DivergenceError as error:
        result = error.result
    assert not result.converged


@pytest.mark.parametrize(
    ("f", "start", "least"),
    [
        (lambda x: 1e3 + np.cos(x[0]), [0.0], 999),
        (lambda x: np.cos(x[0]), [0.0], -1),
        (lambda x: (x[:9] ** 2).sum() + (x[9] ** 2 - 1) ** 2, [1.0] * 9 + [0], 0),
        (lambda x: x[0] ** 4 / 4 - x[0] ** 3 / 3, [-1.0], -1 / 12),
    ],
)
def test_descent_goes_on_from_a_maximum_a_saddle_or_an_inflection(f, start, least):
    result = minimize(f, start, with_slope(f)[1])
    assert result.converged
    assert result.loss == pytest.approx(least, abs=1e-12)
    assert abs(result.x).max() < 4


@pytest.mark.parametrize(
    ("f", "gradient", "start"),
    [
        (lambda x: np.cos(x / 1e9), lambda x: -np.sin(x / 1e9) / 1e9, 0.0),
        (lambda x: np.cos(x - 1e7), lambda x: -np.sin(x - 1e7), 1e7),
        (lambda x: -np.exp(-x * x), lambda x: 2 * x * np.exp(-x * x), 30.0),
    ],
)
def test_a_zero_slope_at_the_start_in_any_units(f, gradient, start):
    assert minimize(f, [start], gradient).loss == pytest.approx(-1)


def test_a_given_rate_reports_a_maximum():
    with pytest.warns(ConvergenceWarning, match="no minimum"):
        result = minimize(np.cos, [0.0], lambda x: -np.sin(x), learning_rate=0.1)
    assert (result.x, result.stop_reason) == (0, "not_a_minimum")


@pytest.mark.parametrize(
    ("f", "gradient", "start"),
    [
        (lambda x: x**4, lambda x: 4 * x**3, [1.0]),
        (lambda x: x**2, lambda x: 2 * x, [0.0]),
        (lambda x: 3 + (x.sum() - 0.1) ** 2, lambda x: 2 * (x.sum() - 0.1) + 0 * x, [1.0, 5, 2]),
        (lambda x: np.maximum(1 - x, 0) ** 3, lambda x: -3 * np.maximum(1 - x, 0) ** 2, [-4.0]),
        (lambda x: np.maximum(1 - x, 0), lambda x: -1.0 * (x < 1), [-4.0]),
    ],
)
def test_flat_minima_are_minima(f, gradient, start):
    assert minimize(f, start, gradient).converged


def test_stops():
    f, gradient = quadratic([1, 2], 1)
    assert minimize(f, [0, 0], gradient, n_steps=500).n_iter == 500
    assert minimize(f, [0, 0], gradient, learning_rate=0.1).converged
    assert minimize(f, [0, 0], gradient, callback=lambda r: r.n_iter == 2).stop_reason == "callback"
    with pytest.warns(ConvergenceWarning, match="ran out of steps"):
        assert not minimize(f, [0, 0], gradient, learning_rate=1e-13, max_iter=50).converged
    with pytest.warns(ConvergenceWarning, match="slope of `f`"):
        assert not minimize(f, [0, 0], lambda x: -gradient(x), max_iter=200).converged


def test_divergence():
    f, gradient = quadratic([1], 1)
    with pytest.raises(DivergenceError, match="rates above 1 are unstable") as caught:
        minimize(f, [0], gradient, learning_rate=1.1)
    assert caught.value.result.n_iter > 0
    with pytest.warns(ConvergenceWarning, match="diverges"):
        minimize(f, [0], gradient, learning_rate=1.1, n_steps=20)
    with pytest.raises(DivergenceError, match="no minimum"):
        minimize(np.sum, [0, 0], np.ones_like)


@pytest.mark.parametrize(
    ("f", "gradient", "message"),
    [
        (lambda x: np.nan, np.ones_like, "f returned nan at x0"),
        (lambda x: x, np.ones_like, "f must return one real number"),
        (np.sum, lambda x: x * np.nan, "gradient returned NaN"),
        (np.sum, lambda x: x[:, None], r"shape of x0, \(2,\); got \(2, 1\)"),
        (lambda x: 1.0 if (x == 1).all() else np.nan, np.ones_like, "f returned NaN"),
    ],
)
def test_bad_functions(f, gradient, message):
    with pytest.raises(ValueError, match=message):
        minimize(f, [1, 1], gradient)

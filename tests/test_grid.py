import itertools

import numpy as np
import pytest
from exact import rational
from numpy.testing import assert_allclose
from routes import regression

from gdcore import grid_search, reference

X, Y = regression(50, 2)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cost", ["mse", "sse"])
def test_every_point_has_the_cost_of_the_reference(cost, fit_intercept):
    axes = [np.linspace(-5, 5, 4), [2, -1, 0.5], np.linspace(-2, 2, 5)][not fit_intercept :]
    options = {"cost": cost, "ridge": 2.0, "sample_weight": np.arange(50.0)}
    result = grid_search(X, Y, axes, fit_intercept=fit_intercept, **options)
    points = np.array([(0, *point)[-3:] for point in itertools.product(*axes)])
    costs = [reference.loss_and_gradient(X, Y, p[1:], p[0], **options)[0] for p in points]
    assert_allclose(result.grid_losses, np.reshape(costs, [len(axis) for axis in axes]))
    assert_allclose([result.intercept, *result.coef], points[np.argmin(costs)])
    assert result.loss == pytest.approx(min(costs))


@pytest.mark.parametrize("size", [1, 2.0**-600])
def test_an_exact_fit_on_the_grid(size):
    x = 1e9 + np.arange(9.0)
    result = grid_search(x * size, 2 * x + 1, [[0, 1, 2], np.array([1, 2, 3]) / size])
    assert (result.intercept, *result.coef * size, result.loss) == (1, 2, 0)


STEPS = np.arange(10.0)
WIDE_AXIS = np.r_[-(10.0 ** np.arange(19)), 2, 3, 10.0 ** np.arange(19), 1e300]


@pytest.mark.parametrize(
    ("X", "y", "axes"),
    [
        (STEPS, 2 * STEPS + 1, [WIDE_AXIS, WIDE_AXIS]),
        (1.7e9 + STEPS, 3 + 2 * STEPS, [3 - 3.4e9 + np.arange(-5, 6), [1, 2, 3, 4]]),
        (1.7e15 + STEPS, np.sin(STEPS), [-1.7e14 + np.arange(-9, 9) / 32, [0, 0.1, 0.2]]),
        (np.c_[STEPS, STEPS, STEPS**2], 5 * STEPS, [[0, 1], WIDE_AXIS[::-1], WIDE_AXIS, [0]]),
        (X, Y + 1e9, [1e9 + np.arange(-3.0, 9), [5e-9], np.linspace(-3, 3, 7)]),
    ],
)
def test_the_best_point_is_that_of_rational_arithmetic(X, y, axes):
    design = rational(np.column_stack([np.ones(len(y)), X]))

    def squares(point):
        return ((design @ rational(point) - rational(y)) ** 2).sum()

    result = grid_search(X, y, axes, cost="sse")
    costs = [squares(point) for point in itertools.product(*axes)]
    assert squares([result.intercept, *result.coef]) == min(costs)
    assert result.loss == pytest.approx(float(min(costs)), rel=1e-12, abs=0)
    assert result.grid_losses.min() == result.loss


def test_a_huge_grid_is_refused_with_its_count():
    with pytest.raises(ValueError, match=r"100\^576"):
        grid_search(np.zeros((1, 576)), [0], [range(100)] * 576, fit_intercept=False)
    with pytest.raises(ValueError, match="the intercept and 2 coefficients; got 2 axes"):
        grid_search(X, Y, [[0], [0]])

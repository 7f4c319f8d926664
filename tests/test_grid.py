import itertools

import numpy as np
import pytest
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


def test_a_huge_grid_is_refused_with_its_count():
    with pytest.raises(ValueError, match=r"100\^576"):
        grid_search(np.zeros((1, 576)), [0], [range(100)] * 576, fit_intercept=False)
    with pytest.raises(ValueError, match="the intercept and 2 coefficients; got 2 axes"):
        grid_search(X, Y, [[0], [0]])

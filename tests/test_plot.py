import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from PIL import Image
from routes import regression

import gdcore
from gdcore import plot

X, Y = regression(40, 2)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def descend(X, y, **options):
    return gdcore.gradient_descent(X, y, learning_rate=0.01, n_steps=3, record_path=True, **options)


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata()


def test_cost_curve_shows_the_worked_example():
    ax = pyplot.subplots()[1]
    result = descend([1, 2], [2, 3], fit_intercept=False, cost="sse")
    assert plot.cost_curve([1, 2], [2, 3], result, ax=ax) is ax
    w, cost = ax.lines[0].get_data()
    assert_allclose(cost, 5 * w**2 - 16 * w + 13)
    run, rise = np.diff(line(ax, "slope at a step"), axis=0)[0]
    assert rise / run == pytest.approx(-16)
    assert_allclose(line(ax, "minimum"), [[1.6, 0.2]])


def test_contours_and_line_show_the_path():
    result = descend(X[:, 0], Y)
    assert_allclose(line(plot.cost_contours(X[:, 0], Y, result), "steps"), result.path)
    left, right = plot.line_and_point(X[:, 0], Y, result)
    x, fitted = left.lines[-1].get_data()
    assert_allclose(fitted, result.predict(x))
    assert (right.get_xlabel(), right.get_ylabel()) == ("intercept", "slope")
    with pytest.raises(ValueError, match="the fit has 3"):
        plot.cost_contours(X, Y, descend(X, Y))


def test_loss_curves():
    result = descend(X, Y)
    ax = plot.loss_curves({"slow": result})
    assert ax.get_yscale() == "log"
    assert_allclose(line(ax, "slow")[:, 1], result.loss_history)


@pytest.mark.parametrize("draw", [plot.predicted_vs_actual, plot.residuals])
def test_many_rows_become_a_density_that_loses_none(draw):
    assert len(draw(Y, Y / 2).collections[0].get_offsets()) == 40
    actual, noise = np.random.default_rng(0).standard_normal((2, 200_001))
    ax = draw(actual, actual + noise, name="$a_$")
    assert ax.images[0].get_array().sum() == 200_001
    ax.figure.canvas.draw()


@pytest.mark.parametrize(("n_columns", "fit_intercept"), [(1, False), (1, True), (2, False)])
def test_animations(tmp_path, n_columns, fit_intercept):
    result = descend(X[:, :n_columns], Y, fit_intercept=fit_intercept)
    plot.animate(X[:, :n_columns], Y, result, tmp_path / "descent.gif")
    with Image.open(tmp_path / "descent.gif") as image:
        assert image.n_frames == 4


def test_coefficients_along_windows():
    rng, groups = np.random.default_rng(0), np.array(["_a", "$b$"])[np.arange(60) % 2]
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    fits = gdcore.fit_rolling(X, y, 10, groups=groups, cov_type="HC1")
    top, bottom = plot.coefficients(fits, [1, "intercept"])
    np.testing.assert_array_equal(top.lines[0].get_ydata(), fits.coef[1::2, 1])
    np.testing.assert_array_equal(bottom.lines[1].get_ydata(), fits.intercept[::2])
    assert (len(top.collections), len(top.get_legend().texts), top.get_ylabel()) == (2, 2, "x1")
    top.figure.canvas.draw()
    with pytest.raises(ValueError, match="must be among"):
        plot.coefficients(fits, ["x7"])
    with pytest.raises(ValueError, match="from fit_rolling"):
        plot.coefficients(gdcore.fit_groups(X, y, groups))


def test_coefficients_with_their_intervals():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30, 2)), columns=["$a$", "b"])
    result = gdcore.fit(frame, rng.normal(size=30), cov_type="HC1")
    ax = plot.coefficients(result, level=0.9)
    bars = np.array(ax.collections[0].get_segments())
    np.testing.assert_allclose(bars[..., 0], result.conf_int(0.9)[1:])
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"\$a\$", "b"]
    ax.figure.canvas.draw()


def test_lasso_path():
    X, y = regression(60, 14)
    fits = gdcore.lasso_path(pd.DataFrame(X).add_prefix("_$"), y)
    ax, first = plot.lasso_path(fits[::-1]), np.flatnonzero(fits[1].coef)[0]
    assert ax.get_legend().texts[0].get_text() == rf"_\${first}"
    assert_allclose(ax.lines[-10].get_xydata(), [(fit.l1, fit.coef[first]) for fit in fits])
    assert len(ax.lines) == 1 + np.count_nonzero(np.any([fit.coef for fit in fits], 0))
    assert plot.lasso_path(gdcore.lasso_path(X, y, [1, 0])).get_xscale() == "symlog"
    with pytest.raises(ValueError, match="list of fits"):
        plot.lasso_path(fits[0])

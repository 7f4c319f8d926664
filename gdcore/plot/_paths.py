"""The path of a descent across its cost."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from gdcore._atomic import replacing
from gdcore._descent import loss_and_gradient
from gdcore._fit import fit
from gdcore._grid import grid_search
from gdcore._result import Result
from gdcore._sources.frames import Frame, is_frame
from gdcore._sources.labels import require_rows_in_step
from gdcore._typing import Array
from gdcore.plot._drawing import DATA, GUIDE, STEPS, axes_for, draw_points, literal, paired

MOST_FRAMES = 60

Reveal = Callable[[int], None]  # shows the path up to a step


def cost_curve(X: Any, y: Any, result: Result, *, sample_weight: Any = None, ax: Any = None) -> Any:
    """Draw the cost of a single weight, with the steps and the slope at each.

    Parameters
    ----------
    X, y, sample_weight
        The data of the fit: one column, with ``fit_intercept=False``.
    result : Result
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = axes_for(ax)
    _draw_curve(_Landscape(X, y, result, sample_weight, 1), ax)
    return ax


def cost_contours(
    X: Any, y: Any, result: Result, *, sample_weight: Any = None, ax: Any = None
) -> Any:
    """Draw contours of the cost of two parameters, with the path across them.

    Parameters
    ----------
    X, y, sample_weight
        The data of the fit: one column with an intercept, or two without.
    result : Result
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = axes_for(ax)
    _draw_contours(_Landscape(X, y, result, sample_weight, 2), ax)
    return ax


def line_and_point(
    X: Any, y: Any, result: Result, *, sample_weight: Any = None, ax: Any = None
) -> Any:
    """Draw the fitted line beside its point in parameter space.

    Parameters
    ----------
    X, y, sample_weight
        The data of the fit: one column.
    result : Result
    ax : pair of matplotlib.axes.Axes, optional

    Returns
    -------
    pair of matplotlib.axes.Axes
    """
    if result.coef.size != 1:
        raise ValueError(
            f"a line needs one column of X; the fit has {result.coef.size} coefficients"
        )
    ax = axes_for(ax, 2)
    _draw_pair(_Landscape(X, y, result, sample_weight), ax)
    return ax


def animate(
    X: Any,
    y: Any,
    result: Result,
    path: str | os.PathLike[str],
    *,
    sample_weight: Any = None,
    ax: Any = None,
) -> Any:
    """Save a descent in one or two parameters as a GIF.

    Parameters
    ----------
    X, y, sample_weight
        The data of the fit. With one column, the line moves beside its point.
    result : Result
    path : path
    ax : matplotlib.axes.Axes, or a pair of them for one column, optional

    Returns
    -------
    The axes
    """
    from matplotlib.animation import FuncAnimation, PillowWriter

    landscape = _Landscape(X, y, result, sample_weight)
    if result.path is None or not os.fspath(path).lower().endswith(".gif"):
        raise ValueError(
            "animate needs a result from record_path=True, and a path that ends in .gif"
        )
    has_line = result.coef.size == 1
    ax = axes_for(ax, 2 if has_line else 1)
    reveal = _draw_pair(landscape, ax) if has_line else _draw_contours(landscape, ax)
    figure, n_points = np.ravel(ax)[0].figure, len(landscape.points)
    figure.canvas.draw()
    figure.set_layout_engine("none")  # so that the frames do not jitter

    # Early steps move the most, so later frames skip ever more of them.
    steps = np.unique(np.geomspace(1, n_points, MOST_FRAMES).round().astype(int) - 1)
    frames = range(n_points) if n_points <= MOST_FRAMES else steps
    with replacing(path) as draft:
        FuncAnimation(figure, reveal, frames).save(draft, writer=PillowWriter(fps=5), dpi=80)
    return ax


class _Landscape:
    """A result's free parameters, and the cost around them."""

    def __init__(
        self, X: Any, y: Any, result: Result, weights: Any, n_parameters: int | None = None
    ) -> None:
        if not isinstance(result, Result) or result.coef.ndim != 1:
            raise ValueError("this picture needs the Result of a fit to a one-dimensional y")
        require_rows_in_step(X=X, y=y, sample_weight=weights)
        if is_frame(X):
            X = Frame("X", X, result.feature_names).toarray()
        first = int(not result.fit_intercept)
        n_free = result.coef.size + 1 - first
        if n_free > 2 or n_parameters not in (None, n_free):
            raise ValueError(
                f"this picture shows {n_parameters or 'one or two'} parameters, "
                f"the intercept included; the fit has {n_free}"
            )
        self.X, self.y, self.result = X, y, result
        self.objective = {"sample_weight": weights, "ridge": result.ridge}
        final = np.append(result.intercept, result.coef)[None]
        points = (final if result.path is None else result.path)[:, first:]
        self.points = points[np.isfinite(points).all(1)]

        best = fit(X, y, fit_intercept=result.fit_intercept, **self.objective)
        self.best = np.append(best.intercept, best.coef)[first:]
        slopes = (
            ["slope" if result.fit_intercept else "weight"]
            if result.coef.size == 1
            else ["weight 1", "weight 2"]
        )
        named = [f"weight of {literal(name)}" for name in result.feature_names or ()]
        self.labels = ["intercept", *(named or slopes)][first:]

        # A window about the minimum that holds the whole path.
        reach = abs(self.points - self.best).max(0)
        reach = 1.15 * np.where(
            reach > 1e-6 * abs(self.best), reach, np.where(self.best, abs(self.best), 1)
        )
        self.axes = list(np.linspace(self.best - reach, self.best + reach, 201).T)
        grid = grid_search(
            X, y, self.axes, cost=result.cost, fit_intercept=result.fit_intercept, **self.objective
        )
        self.costs: Any = grid.grid_losses


def _draw_curve(landscape: _Landscape, ax: Any) -> Reveal:
    (axis,), weights, cost = landscape.axes, landscape.points[:, 0], landscape.result.cost
    heights = np.interp(weights, axis, landscape.costs)
    ax.plot(axis, landscape.costs, color=DATA)
    ax.set(xlabel=landscape.labels[0], ylabel=f"cost ({cost})", ylim=ax.get_ylim())

    tangents, half = [], (axis[-1] - axis[0]) / 9
    for k, weight in enumerate(weights[:6]):
        height, (slope,), _ = loss_and_gradient(
            landscape.X, landscape.y, [weight], cost=cost, **landscape.objective
        )
        ends = np.array([-half, half])
        label = None if k else "slope at a step"
        tangents += ax.plot(
            weight + ends, height + slope * ends, "--", color=GUIDE, linewidth=0.8, label=label
        )
    ax.set_xlim(axis[0], axis[-1])
    reveal_path = _draw_path(ax, weights, heights, (landscape.best[0], landscape.costs.min()), "o")

    def reveal(step: int) -> None:
        reveal_path(step)
        for k, tangent in enumerate(tangents):
            tangent.set_visible(k <= step)

    return reveal


def _draw_contours(landscape: _Landscape, ax: Any) -> Reveal:
    costs = landscape.costs.T
    levels = costs.min() + (np.ptp(costs) or 1) * np.linspace(0, 1, 15) ** 3
    ax.contourf(
        *landscape.axes,
        costs,
        levels,
        colors=[(0.12, 0.44, 0.7, a) for a in np.linspace(0.02, 0.5, 14)],
    )
    lines = ax.contour(*landscape.axes, costs, levels[1:-1], colors=DATA, linewidths=0.5)
    ax.clabel(lines, levels[5:-1:3], fmt="%.3g", fontsize=7)
    ax.set(xlabel=landscape.labels[0], ylabel=landscape.labels[1])
    return _draw_path(ax, landscape.points[:, 0], landscape.points[:, 1], landscape.best)


def _draw_path(ax: Any, xs: Array, ys: Array, best: Any, style: str = "o-") -> Reveal:
    (path,) = ax.plot(
        xs,
        ys,
        style,
        color=STEPS,
        markersize=4,
        linewidth=1,
        label="steps" if len(xs) > 1 else "fit",
    )
    if len(xs) > 1:
        ax.plot(xs[0], ys[0], "s", color=STEPS, markerfacecolor="white", label="start")
    ax.plot(*best, "*", color="black", markersize=10, label="minimum")
    (latest,) = ax.plot(xs[-1:], ys[-1:], "o", color=STEPS, markersize=6)
    ax.legend(loc="best", framealpha=0.9)

    def reveal(step: int) -> None:
        path.set_data(xs[: step + 1], ys[: step + 1])
        latest.set_data(xs[step : step + 1], ys[step : step + 1])
        ax.set_title(
            f"The cost, after {step:,} step{'s' * (step != 1)}" if len(xs) > 1 else "The cost"
        )

    reveal(len(xs) - 1)
    return reveal


def _draw_pair(landscape: _Landscape, axes: Any) -> Reveal:
    left, right = axes
    x, y = paired(landscape.X, landscape.y)
    draw_points(left, x, y)
    result = landscape.result
    lines = landscape.points if result.fit_intercept else np.pad(landscape.points, [(0, 0), (1, 0)])
    ends = np.array([x.min(), x.max()])
    faint = [
        left.plot(ends, b + w * ends, color=STEPS, alpha=0.25, linewidth=1)[0]
        for b, w in lines[:-1][:8]
    ]
    (line,) = left.plot(ends, lines[-1, 0] + lines[-1, 1] * ends, color=STEPS, linewidth=2)
    left.set(xlabel=literal((result.feature_names or "x")[0]), ylabel="y")
    reveal_point = (_draw_contours if result.fit_intercept else _draw_curve)(landscape, right)

    def reveal(step: int) -> None:
        reveal_point(step)
        intercept, slope = lines[step]
        line.set_ydata(intercept + slope * ends)
        for k, earlier in enumerate(faint):
            earlier.set_visible(k < step)
        constant = f" {'−' if intercept < 0 else '+'} {abs(intercept):.3g}" * result.fit_intercept
        left.set_title(f"The line: y = {slope:.3g} x{constant}".replace("-", "−"))

    reveal(len(lines) - 1)
    return reveal

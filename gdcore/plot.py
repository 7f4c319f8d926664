"""Pictures of a descent and of a fit.

Each function draws on `ax`, or on a new figure, and returns the axes. Those that show a path need
a `Result` from ``gradient_descent(..., record_path=True)``.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gdcore._atomic import replacing
from gdcore._descent import loss_and_gradient
from gdcore._errors import require_extra
from gdcore._fit import fit
from gdcore._grid import grid_search
from gdcore._result import Result
from gdcore._typing import Array

require_extra("gdcore.plot", "plot", "matplotlib")

__all__ = [
    "animate",
    "cost_contours",
    "cost_curve",
    "line_and_point",
    "loss_curves",
    "predicted_vs_actual",
    "residuals",
]

DATA, STEPS, GUIDE = "#1f6fb2", "#d9541e", "#555555"
MOST_DOTS = 3000  # more points than this are drawn as a density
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
    ax = _axes(ax)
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
    ax = _axes(ax)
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
    ax = _axes(ax, 2)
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
    ax = _axes(ax, 2 if has_line else 1)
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


def loss_curves(
    runs: Mapping[str, Any] | Sequence[Any] | Result, *, floor: float = 0.0, ax: Any = None
) -> Any:
    """Draw the cost against the step for several runs, on a log scale.

    Parameters
    ----------
    runs : dict of str to Result, sequence of Result, or Result
        From `gradient_descent` or `minimize`.
    floor : float
        Subtracted from each cost. With the least cost, steady convergence is a straight line.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(runs, Mapping):
        runs = {
            f"run {k}": run
            for k, run in enumerate(runs if isinstance(runs, Sequence) else [runs], 1)
        }
    if any(run.loss_history is None for run in runs.values()):
        raise ValueError("each run needs a loss_history, which only descent records")
    ax = _axes(ax)
    for label, run in runs.items():
        excess = run.loss_history - floor
        ax.plot(np.where(excess > 1e-12 * abs(floor), excess, np.nan), label=_literal(label))
    ax.set(yscale="log", xlabel="step", ylabel="cost above the minimum" if floor else "cost")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.grid(alpha=0.3)
    ax.legend()
    return ax


def predicted_vs_actual(actual: Any, predicted: Any, *, name: str = "y", ax: Any = None) -> Any:
    """Draw predicted against actual values; for many rows, as a density.

    Parameters
    ----------
    actual, predicted : array of shape (n,)
    name : str
        Of the target, for the labels.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    actual, predicted = _paired(actual, predicted)
    ax = _axes(ax)
    _draw_points(ax, actual, predicted)
    ax.axline((actual[0], actual[0]), slope=1, color=STEPS, linewidth=1, label="perfect prediction")
    ax.set(xlabel=f"actual {_literal(name)}", ylabel=f"predicted {_literal(name)}")
    ax.legend(loc="upper left")
    return ax


def residuals(actual: Any, predicted: Any, *, name: str = "y", ax: Any = None) -> Any:
    """Draw residuals against predicted values; for many rows, as a density.

    Parameters
    ----------
    actual, predicted, name, ax
        As for `predicted_vs_actual`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    actual, predicted = _paired(actual, predicted)
    ax = _axes(ax)
    _draw_points(ax, predicted, actual - predicted)
    ax.axhline(0, color=STEPS, linewidth=1)
    ax.set(xlabel=f"predicted {_literal(name)}", ylabel="residual (actual − predicted)")
    return ax


class _Landscape:
    """A result's free parameters, and the cost around them."""

    def __init__(
        self, X: Any, y: Any, result: Result, weights: Any, n_parameters: int | None = None
    ) -> None:
        first = int(not result.fit_intercept)
        n_free = result.coef.size + 1 - first
        if result.coef.ndim != 1 or n_free > 2 or n_parameters not in (None, n_free):
            raise ValueError(
                f"this picture shows one target and {n_parameters or 'one or two'} parameters, "
                f"the intercept included; the fit has {n_free}"
            )
        self.X, self.y, self.result = X, y, result
        self.objective = {"sample_weight": weights, "ridge": result.ridge}
        final = np.append(result.intercept, result.coef)[None]
        points = (final if result.path is None else result.path)[:, first:]
        self.points = points[np.isfinite(points).all(1)]

        best = fit(X, y, fit_intercept=result.fit_intercept, **self.objective)
        self.best = np.append(best.intercept, best.coef)[first:]
        slopes = ["slope"] if result.coef.size == 1 else ["weight 1", "weight 2"]
        named = [f"weight of {_literal(name)}" for name in result.feature_names or ()]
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

    tangents, half = [], (axis[-1] - axis[0]) / 14
    for k, weight in enumerate(weights[:6]):
        height, (slope,), _ = loss_and_gradient(
            landscape.X, landscape.y, [weight], cost=cost, **landscape.objective
        )
        ends = np.array([-half, half])
        label = None if k else "slope at a step"
        tangents += ax.plot(
            weight + ends, height + slope * ends, color=GUIDE, linewidth=1, label=label
        )
    ax.set_xlim(axis[0], axis[-1])
    reveal_path = _draw_path(ax, weights, heights, (landscape.best[0], landscape.costs.min()))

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


def _draw_path(ax: Any, xs: Array, ys: Array, best: Any) -> Reveal:
    (path,) = ax.plot(
        xs,
        ys,
        "o-",
        color=STEPS,
        markersize=3,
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
    x, y = _paired(landscape.X, landscape.y)
    _draw_points(left, x, y)
    result = landscape.result
    lines = landscape.points if result.fit_intercept else np.pad(landscape.points, [(0, 0), (1, 0)])
    ends = np.array([x.min(), x.max()])
    faint = [
        left.plot(ends, b + w * ends, color=STEPS, alpha=0.25, linewidth=1)[0]
        for b, w in lines[:-1][:8]
    ]
    (line,) = left.plot(ends, lines[-1, 0] + lines[-1, 1] * ends, color=STEPS, linewidth=2)
    left.set(xlabel=_literal((result.feature_names or "x")[0]), ylabel="y")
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


def _draw_points(ax: Any, x: Array, y: Array) -> None:
    if len(x) <= MOST_DOTS:
        ax.scatter(x, y, s=14, color=DATA, alpha=0.6, linewidths=0)
        return
    from matplotlib.colors import LogNorm

    n_bins = int(np.clip(len(x) ** 0.5, 60, 200))
    spans = [(v.min(), v.max()) if np.ptp(v) else (v[0] - 1, v[0] + 1) for v in (x, y)]
    counts = np.zeros(n_bins * n_bins)
    for start in range(0, len(x), 1 << 16):  # histogram2d searches for each bin, and is far slower
        column, row = (
            np.minimum(
                (v[start : start + (1 << 16)] - low) * (n_bins / (high - low)), n_bins - 1
            ).astype(int)
            for v, (low, high) in zip((x, y), spans, strict=True)
        )
        counts += np.bincount(row * n_bins + column, minlength=len(counts))
    # On a log scale with a dark low end, a lone outlier shows among millions.
    image = ax.imshow(
        counts.reshape(n_bins, n_bins),
        extent=(*spans[0], *spans[1]),
        origin="lower",
        aspect="auto",
        norm=LogNorm(1, max(counts.max(), 10)),
        interpolation="nearest",
    )
    ax.use_sticky_edges = False
    ax.margins(0.03)
    ax.figure.colorbar(image, ax=ax, label="rows")


def _paired(a: Any, b: Any) -> tuple[Array, Array]:
    x, y = (np.asarray(values, np.float64) for values in (a, b))
    if not (x.size and x.size == y.size == len(x) == len(y)):
        raise ValueError(
            f"expected one value of each kind for every row; got shapes {x.shape} and {y.shape}"
        )
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ValueError("cannot draw NaN or infinite values; drop those rows first")
    return x.ravel(), y.ravel()


def _axes(ax: Any, count: int = 1) -> Any:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(1, count, figsize=(5.2 * count, 4.2), layout="constrained")[1]
    if np.size(ax) != count:
        raise ValueError(f"ax must be {'a pair of axes' if count == 2 else 'one axes'}")
    return ax


def _literal(text: str) -> str:
    """Keep Matplotlib from reading a name as mathematics."""
    return str(text).replace("$", r"\$")

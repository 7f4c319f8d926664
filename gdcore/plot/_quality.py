"""How quickly a run converged, and how well it fits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gdcore._result import Result
from gdcore.plot._drawing import STEPS, axes_for, draw_points, literal, paired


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
    if any((run.loss_history <= floor).all() for run in runs.values()):
        raise ValueError(f"a log scale needs costs above floor={floor:g}; pass a lower floor")
    ax = axes_for(ax)
    for label, run in runs.items():
        excess = run.loss_history - floor
        ax.plot(np.where(excess > 1e-12 * abs(floor), excess, np.nan), label=literal(label))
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
    actual, predicted = paired(actual, predicted)
    ax = axes_for(ax)
    draw_points(ax, actual, predicted)
    ax.axline((actual[0], actual[0]), slope=1, color=STEPS, linewidth=1, label="perfect prediction")
    ax.set(xlabel=f"actual {literal(name)}", ylabel=f"predicted {literal(name)}")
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
    actual, predicted = paired(actual, predicted)
    ax = axes_for(ax)
    draw_points(ax, predicted, actual - predicted)
    ax.axhline(0, color=STEPS, linewidth=1)
    ax.set(xlabel=f"predicted {literal(name)}", ylabel="residual (actual − predicted)")
    return ax

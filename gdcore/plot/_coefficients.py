"""Coefficients with their intervals: of one fit, or along the windows of a rolling one."""

import math
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np

from gdcore._inference.intervals import multiplier
from gdcore._many.fits import Fits
from gdcore._result import Result
from gdcore.plot._drawing import DATA, GUIDE, MOST_DOTS, literal

MOST_PANELS = 12
MOST_INTERVALS = 100
MOST_NAMED_LINES = 10


def coefficients(
    fits: Result | Fits,
    features: Sequence[str | int] | None = None,
    *,
    level: float = 0.95,
    x: Any = None,
    ax: Any = None,
) -> Any:
    """Draw coefficients, with their confidence intervals if the fit has standard errors.

    One fit has a dot and a bar for each. A rolling fit has a panel for each, along its windows,
    with a line for each group and a band of the normal distribution's width.

    Parameters
    ----------
    fits : Result, or Fits from `fit_rolling`
    features : sequence of str or int, optional
        Names or positions, or "intercept". By default, every column of X.
    level : float
        Of the intervals.
    x : array of shape (n,), optional
        Each row's time. By default, the index of a pandas object that was fitted, or the rows.
    ax : matplotlib.axes.Axes, optional
        For a rolling fit, a sequence with one for each feature.

    Returns
    -------
    matplotlib.axes.Axes
        For a rolling fit, an array of them.
    """
    if not isinstance(fits, Result) and getattr(fits, "_series", None) is None:
        raise ValueError("fits must be one Result, or come from fit_rolling")
    names = [*(fits.feature_names or (f"x{j}" for j in range(fits.coef.shape[-1]))), "intercept"]
    if isinstance(fits, Result):
        return _intervals(fits, names, _positions(features, names, MOST_INTERVALS), level, ax)
    width = multiplier(level, math.inf)
    return _along_windows(fits, names, _positions(features, names, MOST_PANELS), width, x, ax)


def _intervals(result: Result, names: list[str], chosen: list[int], level: float, ax: Any) -> Any:
    if result.coef.ndim == 2:
        raise ValueError("the fit has several targets; draw one fit for each")
    values, margins = np.append(result.coef, result.intercept)[chosen], None
    if result.std_errors is not None:
        errors = np.append(result.std_errors, result.intercept_std_error)[chosen]
        margins = multiplier(level, result.df_inference) * errors
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(6, 1.2 + 0.28 * len(chosen)), layout="constrained")[1]
    ax.axvline(0, color=GUIDE, linewidth=0.6)
    ax.errorbar(values, range(len(chosen)), xerr=margins, fmt="o", markersize=4, color=DATA)
    ax.set_yticks(range(len(chosen)), [literal(names[j]) for j in chosen])
    ax.set_ylim(len(chosen) - 0.5, -0.5)
    ax.set_xlabel("coefficient" + ("" if margins is None else f", with {100 * level:g}% interval"))
    return ax


def _along_windows(
    fits: Fits, names: list[str], chosen: list[int], width: float, x: Any, ax: Any
) -> Any:
    assert fits._series
    if x is None:
        is_line = getattr(getattr(fits._index, "dtype", None), "kind", "O") in "iufM"
        x = fits._index if is_line else fits.keys
    if len(x) != len(fits):
        raise ValueError(f"x has {len(x)} values for {len(fits)} fits")
    x, axes = np.asarray(x), _panels(ax, len(chosen))

    keys, starts, stops, order = fits._series
    for j, panel in zip(chosen, axes, strict=True):
        is_intercept = j == len(names) - 1
        values = fits.intercept if is_intercept else fits.coef[:, j]
        errors = fits.intercept_std_error
        errors = errors if is_intercept or fits.std_errors is None else fits.std_errors[:, j]
        for k, (start, stop) in enumerate(zip(starts, stops, strict=True)):
            rows = np.arange(start, stop) if order is None else order[start:stop]
            (line,) = panel.plot(x[rows], values[rows], linewidth=1, color=f"C{k}" if k else DATA)
            if errors is not None:
                rows = rows[:: 1 + len(rows) // MOST_DOTS]
                band = values[rows] - width * errors[rows], values[rows] + width * errors[rows]
                panel.fill_between(x[rows], *band, color=line.get_color(), alpha=0.2, linewidth=0)
        low, high = panel.get_ylim()
        if low < 0 < high:
            panel.axhline(0, color=GUIDE, linewidth=0.6)
        panel.set_ylabel(literal(names[j]))
    if 0 < len(keys) <= MOST_NAMED_LINES:
        # Named afterwards, since Matplotlib would hide a label that starts with an underscore.
        lines = axes[0].get_lines()[: len(keys)]
        legend = axes[0].legend(lines, ["group"] * len(keys), ncols=5, fontsize="small")
        for text, key in zip(legend.texts, keys, strict=True):
            text.set_text(literal(key))
    if ax is None and (x.dtype.kind == "M" or isinstance(x[0], date)):
        from matplotlib.dates import ConciseDateFormatter

        axes[-1].xaxis.set_major_formatter(ConciseDateFormatter(axes[-1].xaxis.get_major_locator()))
    axes[-1].set_xlabel("end of the window")
    return axes


def _positions(features: Sequence[str | int] | None, names: list[str], most: int) -> list[int]:
    if features is None:
        if len(names) > 1 + most:
            raise ValueError(f"there are {len(names) - 1} columns; choose a few as features")
        return list(range(max(len(names) - 1, 1)))
    known = {name: j for j, name in reversed(list(enumerate(names)))}
    positions: dict[str | int, int] = {j: j for j in range(len(names) - 1)} | known
    features = [features] if isinstance(features, (str, int)) else features
    if not features or any(feature not in positions for feature in features):
        raise ValueError(f"features must be among {names}, or their positions; got {features!r}")
    return [positions[feature] for feature in features]


def _panels(ax: Any, count: int) -> Any:
    if ax is None:
        from matplotlib import pyplot

        size = 8, 1 + 1.5 * count
        ax = pyplot.subplots(count, sharex=True, figsize=size, layout="constrained")[1]
    if np.size(ax) != count:
        raise ValueError(f"ax must hold {count} axes, one for each feature")
    return np.ravel(ax)

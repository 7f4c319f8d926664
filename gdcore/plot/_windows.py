"""How a rolling fit changes."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np

from gdcore._many.fits import Fits
from gdcore.plot._drawing import DATA, GUIDE, MOST_DOTS, literal

MOST_PANELS = 12
MOST_NAMED_LINES = 10


def coefficients(
    fits: Fits, features: Sequence[str | int] | None = None, *, x: Any = None, ax: Any = None
) -> Any:
    """Draw coefficients along the windows of a rolling fit, one above another.

    Each group has its own line, within a band of two standard errors if the fit has them.

    Parameters
    ----------
    fits : Fits
        From `fit_rolling`.
    features : sequence of str or int, optional
        Names or positions, or "intercept". By default, every column of X.
    x : array of shape (n,), optional
        Each row's time. By default, the index of a pandas object that was fitted, or the rows.
    ax : sequence of matplotlib.axes.Axes, optional
        One for each feature.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
    """
    if not isinstance(fits, Fits) or fits._series is None:
        raise ValueError("fits must come from fit_rolling")
    names = [*(fits.feature_names or (f"x{j}" for j in range(fits.coef.shape[1]))), "intercept"]
    chosen = _positions(features, names)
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
                band = values[rows] - 2 * errors[rows], values[rows] + 2 * errors[rows]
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


def _positions(features: Sequence[str | int] | None, names: list[str]) -> list[int]:
    if features is None:
        if len(names) > 1 + MOST_PANELS:
            raise ValueError(f"the fits have {len(names) - 1} columns; choose a few as features")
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

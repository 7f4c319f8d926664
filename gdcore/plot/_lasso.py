"""The coefficients along a path of L1 penalties."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gdcore._result import Result
from gdcore.plot._drawing import GUIDE, axes_for, literal

MOST_NAMED = 10


def lasso_path(path: Sequence[Result], *, ax: Any = None) -> Any:
    """Draw each coefficient against the penalty, which falls from left to right.

    The first ten to leave zero are coloured and named. Those that never do are left out.

    Parameters
    ----------
    path : sequence of Result
        From `gdcore.lasso_path`, with one target.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    fits = path if isinstance(path, Sequence) else ()
    if not fits or not all(map(_is_of_path, fits)):
        raise ValueError("path must be a list of fits from gdcore.lasso_path")
    if fits[0].coef.ndim == 2:
        raise ValueError("the path has several targets; draw one path for each")
    fits = sorted(fits, key=lambda fit: -fit.l1)
    l1s, coef = np.array([fit.l1 for fit in fits]), np.array([fit.coef for fit in fits])
    used = np.flatnonzero(coef.any(0))
    used = used[np.argsort((coef[:, used] != 0).argmax(0), kind="stable")]
    named, others = used[:MOST_NAMED], used[MOST_NAMED:]

    ax = axes_for(ax)
    ax.axhline(0, color=GUIDE, linewidth=0.6)
    if len(others):
        ax.plot(l1s, coef[:, others], color=GUIDE, linewidth=0.5, alpha=0.4)
    if len(named):
        lines, names = ax.plot(l1s, coef[:, named], linewidth=1.4), fits[0].feature_names
        # Named afterwards, since Matplotlib would hide a label that starts with an underscore.
        legend = ax.legend(lines, ["feature"] * len(lines), fontsize="small", ncols=2)
        for text, j in zip(legend.texts, named, strict=True):
            text.set_text(literal(names[j] if names else f"x{j}"))
    if l1s[-1] > 0:
        ax.set_xscale("log")
    elif l1s[0] > 0:
        ax.set_xscale("symlog", linthresh=l1s[l1s > 0][-1])
    ax.xaxis.set_inverted(True)
    ax.set(xlabel="l1", ylabel="coefficient")
    return ax


def _is_of_path(fit: Any) -> bool:
    return isinstance(fit, Result) and fit.method == "active_set" and not np.ndim(fit.l1)

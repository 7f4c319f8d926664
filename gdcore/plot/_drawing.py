"""What the pictures share."""

from typing import Any

import numpy as np

from gdcore._sources.labels import require_rows_in_step
from gdcore._typing import Array

DATA, STEPS, GUIDE = "#1f6fb2", "#d9541e", "#555555"
MOST_DOTS = 20_000  # more points than this are drawn as a density
BINS = 200


def draw_points(ax: Any, x: Array, y: Array) -> None:
    """Dots or, for many rows, their density."""
    if len(x) <= MOST_DOTS:
        size, alpha = (14, 0.6) if len(x) < 1000 else (5, 0.4)
        ax.scatter(x, y, s=size, color=DATA, alpha=alpha, linewidths=0)
        return
    from matplotlib.colors import LogNorm

    spans = [(v.min(), v.max()) if np.ptp(v) else (v[0] - 1, v[0] + 1) for v in (x, y)]
    counts = np.zeros(BINS * BINS)
    for start in range(0, len(x), 1 << 16):  # histogram2d searches for each bin, and is far slower
        column, row = (
            np.minimum(
                (v[start : start + (1 << 16)] - low) * (BINS / (high - low)), BINS - 1
            ).astype(int)
            for v, (low, high) in zip((x, y), spans, strict=True)
        )
        counts += np.bincount(row * BINS + column, minlength=len(counts))
    # On a log scale with a dark low end, a lone outlier shows among millions.
    image = ax.imshow(
        counts.reshape(BINS, BINS),
        extent=(*spans[0], *spans[1]),
        origin="lower",
        aspect="auto",
        norm=LogNorm(1, max(counts.max(), 10)),
        interpolation="nearest",
    )
    ax.use_sticky_edges = False
    ax.margins(0.03)
    ax.figure.colorbar(image, ax=ax, label="rows")


def paired(a: Any, b: Any) -> tuple[Array, Array]:
    """Two finite vectors of one length."""
    require_rows_in_step(actual=a, predicted=b)
    x, y = (np.asarray(values, np.float64) for values in (a, b))
    if not (x.size and x.size == y.size == len(x) == len(y)):
        raise ValueError(
            f"expected one value of each kind for every row; got shapes {x.shape} and {y.shape}"
        )
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ValueError("cannot draw NaN or infinite values; drop those rows first")
    return x.ravel(), y.ravel()


def axes_for(ax: Any, count: int = 1) -> Any:
    """The axes given, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(1, count, figsize=(5.2 * count, 4.2), layout="constrained")[1]
    if np.size(ax) != count:
        raise ValueError(f"ax must be {'a pair of axes' if count == 2 else 'one axes'}")
    return ax


def literal(text: str) -> str:
    """Keep Matplotlib from reading a name as mathematics."""
    return str(text).replace("$", r"\$")

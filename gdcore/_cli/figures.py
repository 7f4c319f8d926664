"""The pictures behind `--plot`."""

from pathlib import Path
from typing import Any

from gdcore._atomic import replacing
from gdcore._errors import require_extra
from gdcore._result import Result
from gdcore._typing import Array

SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check_figure_path(path: str) -> None:
    """Refuse, before any long work, a picture that cannot be drawn."""
    require_extra("--plot", "plot", "matplotlib")
    if Path(path).suffix.lower() not in SUFFIXES:
        raise ValueError(f"--plot must end in one of {', '.join(SUFFIXES)}; got {path}")


def save_fit_figure(
    path: str, model: Result, actual: Array, predicted: Array, runs: Any = None
) -> None:
    """Predicted against actual, and residuals; with `runs`, their costs too."""
    from matplotlib.figure import Figure

    from gdcore import plot

    runs = {k: run for k, run in (runs or {}).items() if run.loss_history[0] > model.loss}
    n_panels = 3 if runs else 2
    figure = Figure(figsize=(5.2 * n_panels, 4.4), layout="constrained")
    axes = figure.subplots(1, n_panels)
    if runs:
        plot.loss_curves(runs, floor=model.loss, ax=axes[0])
    name = model.target_name or "y"
    plot.predicted_vs_actual(actual, predicted, name=name, ax=axes[-2])
    plot.residuals(actual, predicted, name=name, ax=axes[-1])
    with replacing(path) as draft:
        figure.savefig(draft, dpi=120)

"""When a descent stops, and what the user is told."""

from dataclasses import dataclass
from typing import Any, Self

from gdcore import _options
from gdcore._errors import warn
from gdcore._options import DESCENT_TOL, MAX_ITER

SHORTFALLS = {
    "max_iter": "ran out of steps. Raise max_iter",
    "delta": "met delta while still short of the minimum. Use a smaller delta, or none",
    "stalled": "was stopped by rounding error. Use a larger tol",
    "tied": "found a minimum, but not the shortest of those that are tied. Add a small ridge",
    "not_a_minimum": "found a zero slope that is no minimum. Start elsewhere, if f has one",
    "dependent_columns": 'met dependent or nearly dependent columns. Use method="closed_form"',
}


@dataclass(frozen=True, slots=True)
class StoppingRule:
    """`n_steps` and `delta` each replace the unit-free test, which is then only reported."""

    tol: float
    max_iter: int
    n_steps: int | None = None
    delta: float | None = None

    @classmethod
    def checked(cls, tol: Any, max_iter: Any, n_steps: Any = None, delta: Any = None) -> Self:
        """Validate the options."""
        if n_steps is not None and (delta is not None or max_iter is not None):
            raise ValueError(
                "n_steps fixes the number of steps, so give neither delta nor max_iter"
            )
        return cls(
            DESCENT_TOL if tol is None else _options.number("tol", tol),
            MAX_ITER if max_iter is None else _options.count("max_iter", max_iter),
            None if n_steps is None else _options.count("n_steps", n_steps, least=0),
            None if delta is None else _options.number("delta", delta),
        )

    @property
    def stops_at_tolerance(self) -> bool:
        """Whether the unit-free test ends the run."""
        return self.n_steps is None and self.delta is None

    @property
    def most_steps(self) -> int:
        """The run ends here at the latest."""
        return self.max_iter if self.n_steps is None else self.n_steps

    @property
    def reason_at_limit(self) -> str:
        """The `stop_reason` of a run that took `most_steps`."""
        return "max_iter" if self.n_steps is None else "n_steps"


def warn_if_short(who: str, stop_reason: str, n_iter: int, also: str = "") -> None:
    """Warn of an unconverged run, unless the user chose where it stopped."""
    if stop_reason in SHORTFALLS:
        warn(f"After {n_iter:,} steps, {who} {SHORTFALLS[stop_reason]}{also}.")

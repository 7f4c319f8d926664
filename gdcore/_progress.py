"""A progress bar that costs nothing until it is shown."""

import importlib.util
import sys
import time
from typing import Any, Self

PATIENCE = 2.0  # seconds of work before a bar appears unasked


class Progress:
    """Counts work. With `wanted=None`, a bar appears on a terminal once the work proves long."""

    def __init__(self, wanted: bool | None, label: str, unit: str, total: float | None) -> None:
        self._wanted, self._label, self._unit, self._total = wanted, label, unit, total
        self._started = time.monotonic()
        self._done = 0.0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: float, total: float | None = None) -> None:
        """Record more work done and, if it has changed, the estimate of the whole."""
        self._done += amount
        self._total = total or self._total
        if self._bar is not None:
            self._bar.total = self._total and max(self._total, self._done)
            self._bar.update(amount)
            return
        if self._wanted is None and time.monotonic() - self._started > PATIENCE:
            on_terminal = sys.stderr is not None and sys.stderr.isatty()
            self._wanted = on_terminal and bool(importlib.util.find_spec("tqdm"))
        if self._wanted:
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                initial=self._done,
                unit=f" {self._unit}",
                unit_scale=True,
                leave=False,
            )

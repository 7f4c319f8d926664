"""A spreadsheet's row of totals, noticed in any language."""

from collections import deque
from typing import Any

import numpy as np

from gdcore._typing import Array

LAST_ROWS = 8  # an average, a count or some notes may follow the totals
LEAST_ABOVE = 4


class Totals:
    """Running sums, and the last few rows."""

    def __init__(self) -> None:
        self._sums: Array | float = 0.0
        self._tail: deque[tuple[Array, Any, int]] = deque(maxlen=LAST_ROWS + 2)
        self._n_rows = 0

    def add(self, numbers: Array, sums: Array, batch: Any) -> None:
        """More rows, which are the columns of `numbers`, and their sums."""
        count = numbers.shape[1]
        self._sums, self._n_rows = self._sums + sums, self._n_rows + count
        self._tail.extend((numbers[:, row], batch, row) for row in range(count)[-LAST_ROWS - 2 :])

    def find(self) -> tuple[Any, int] | None:
        """The batch and place of a late row, most of whose cells are the sums of those above."""
        if (count := min(LAST_ROWS, self._n_rows - LEAST_ABOVE)) <= 0:
            return None
        rows = np.nan_to_num([values for values, *_ in reversed(self._tail)])
        with np.errstate(all="ignore"):
            above = self._sums - rows.cumsum(0)
            gaps = abs(rows / above - 1)
        # Small whole numbers can match by chance, and every row of a doubling series matches.
        is_doubling = (gaps[1 : count + 1] < 0.25) & (gaps[2 : count + 2] < 0.25)
        matches = (gaps[:count] < 1e-4) & (abs(above[:count]) > 3) & ~is_doubling
        found = np.flatnonzero(2 * matches.sum(1) > rows.shape[1])
        return self._tail[-1 - found[0]][1:] if len(found) else None

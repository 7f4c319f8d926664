"""A spreadsheet's last row of totals, noticed in any language."""

import numpy as np

from gdcore._typing import Array


class Totals:
    """Running sums, and the last three rows."""

    def __init__(self) -> None:
        self._sums: Array | float = 0.0
        self._tail: list[Array] = []
        self._n_rows = 0

    def add(self, numbers: Array, sums: Array) -> None:
        """More rows, which are the columns of `numbers`, and their sums."""
        self._sums, self._n_rows = self._sums + sums, self._n_rows + numbers.shape[1]
        self._tail = [*self._tail, *numbers.T[-3:].copy()][-3:]

    def are_last_row(self) -> bool:
        """Whether most of its cells are the sums of their columns."""
        if self._n_rows <= 4:
            return False
        rows = np.nan_to_num(self._tail[::-1])
        with np.errstate(all="ignore"):
            above = self._sums - rows.cumsum(0)
            gaps = abs(rows / above - 1)
        # Small whole numbers can match by chance, and every row of a doubling series matches.
        matches = (gaps[0] < 1e-4) & (abs(above[0]) > 3) & ~(gaps[1:] < 0.25).all(0)
        return 2 * int(matches.sum()) > len(matches)

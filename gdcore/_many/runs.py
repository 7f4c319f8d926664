"""Groups whose rows do not fit in memory together, by an external sort.

A run is a stretch of rows, sorted by the codes of their groups. A part is a range of codes whose
rows do fit. It takes one piece from each run.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from _gdcore import sort_by_code
from gdcore._many.members import Figures, Members, Recipe
from gdcore._sources.block import Block, Origin
from gdcore._sources.table import Table
from gdcore._typing import Array

PART_VALUES = 1 << 22


class Layout(NamedTuple):
    """A run's columns are those of X, then y, any weights, and the code."""

    n_columns: int
    has_weights: bool
    origin: Origin

    @property
    def width(self) -> int:
        """Of a run."""
        return self.n_columns + 2 + self.has_weights

    def table(self, rows: Array) -> Table:
        """Some rows of runs, ready to be fitted."""
        d = self.n_columns
        weights = rows[:, d + 1].copy() if self.has_weights else None
        return Table.of_values(rows[:, :d], rows[:, d], weights, self.origin)


def as_run(block: Block, codes: Array) -> Array:
    """Rows with a negative code come first, and belong to no part."""
    least = int(codes.min(initial=0))
    order = sort_by_code(codes - least, int(codes.max(initial=0)) + 1 - least)[0]
    weights = [] if block.weights is None else [block.weights[:, None]]
    columns = [block.dense(slice(None)), block.targets(), *weights, codes[:, None]]
    rows = np.empty((block.n_rows, sum(part.shape[1] for part in columns)))
    return np.concatenate(columns, 1, rows).take(order, 0)


def piece(run: Array, low: int, high: int) -> Array:
    """A copy of the rows with codes from `low` up to `high`."""
    start, stop = (bisect_left(run[:, -1], code) for code in (low, high))
    return np.array(run[start:stop])


def parts(counts: Array, width: int) -> Iterator[tuple[int, int]]:
    """Ranges of codes, given each one's rows. A group that exceeds a part is left alone."""
    totals, low = np.append(0, np.cumsum(counts)), 0
    while low < len(counts):
        end = np.searchsorted(totals, totals[low] + PART_VALUES // width, "right")
        high = max(low + 1, int(end) - 1)
        yield low, high
        low = high


def fit_part(
    recipe: Recipe, layout: Layout, low: int, high: int, pieces: Sequence[Array]
) -> Figures:
    """Fit the groups from `low` up to `high`."""
    rows = pieces[0] if len(pieces) == 1 else np.vstack(pieces)
    order, bounds = sort_by_code(rows[:, -1].astype(np.int64) - low, high - low)
    members = Members(bounds[:-1], bounds[1:], order if pieces[1:] else None)
    return recipe.fit_all(layout.table(rows).whole(), members)

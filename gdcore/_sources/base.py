"""The passes, written once for any way of visiting blocks."""

import copy
from collections.abc import Callable, Iterable
from typing import Self, TypeVar

import numpy as np

import _gdcore
from gdcore._sources.block import Block, S
from gdcore._sources.labels import Labels
from gdcore._sources.summaries import Extremes, Moments, Spread, Triangle
from gdcore._sources.units import Units
from gdcore._typing import Array, PerColumn

T = TypeVar("T")

# Of reading a value, relative to row-major float64 in memory.
FLOAT32_COST = 0.5
COLUMN_MAJOR_COST = 1.5  # the fused pass must come back to a tile that has left the cache
UNPACKING_COST = 2.0  # integers and strided values, which the kernels convert
CONVERSION_COST = 8.0  # what NumPy must convert
DISK_COST = 200.0


class Source:
    """Rows that can be visited block by block. A subclass sets the sizes and defines `reduce`."""

    n_columns: int
    n_targets: int
    n_rows: int | None = None  # unknown, or an estimate, until a pass has counted them
    n_stored: int | None = None  # values of a sparse X
    has_flat_target = True  # y was one-dimensional
    feature_labels: Labels | None = None
    target_labels: Labels | None = None
    read_cost = 1.0
    can_reread = True
    units: Units | None = None
    progress: bool | None = None
    rounding_eps: Array | None = None  # known only after `finds_whole_numbers`

    @property
    def is_read_in_place(self) -> bool:
        """Whether a pass costs no more than its kernel."""
        return self.read_cost <= UNPACKING_COST

    def reduce(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Visit every block, in `units`, and merge the results in a fixed order."""
        raise NotImplementedError

    def gradient(self, parameters: Array, shift: Array | None, observed: bool = True) -> Array:
        """A row for each target: sum w r^2, sum w, sum w r, and sum w r x for each column."""
        return self.reduce(lambda block: block.gradient(parameters, shift, observed), np.add)

    def compensated(self, high: Array, low: Array, observed: bool = True) -> Array:
        """The same sums in double-double: rows of high parts, then rows of low parts."""
        return self.reduce(
            lambda block: block.compensated(high, low, observed), _gdcore.add_twofold
        )

    def spread(self) -> Spread:
        """Each column's mean and sum of squares."""
        return self._counted(self.reduce(lambda block: block.spread(), Spread.merge))

    def moments(self, rough: bool = False) -> Moments:
        """Centred products of the columns; `rough` ones are twice as quick."""
        return self._counted(self.reduce(lambda block: block.moments(rough), Spread.merge))

    def triangle(self) -> Triangle:
        """A QR factorisation of the centred columns."""
        return self._counted(self.reduce(lambda block: block.triangle(), Spread.merge))

    def extreme_rows(self, directions: Array) -> Extremes:
        """The rows that lie furthest along each direction, either way."""
        return self.reduce(lambda block: block.extreme_rows(directions), Extremes.merge)

    def finds_whole_numbers(self) -> bool:
        """Look, once, for columns that carry no rounding. True if this call found any."""
        if self.rounding_eps is not None:
            return False
        eps: Array = self.unscaled().reduce(lambda block: block.rounding_eps(), np.maximum)
        self.rounding_eps = eps
        return not eps.all()

    def storage_eps(self, summary: Spread) -> PerColumn:
        """The spacing of each column's values, as far as it is known."""
        return summary.storage_eps if self.rounding_eps is None else self.rounding_eps

    def surface(self, shift: Array | None) -> _gdcore.Surface:
        """The gradient pass, for the native descent loop."""
        return _gdcore.CalledSurface(
            lambda parameters: self.gradient(parameters, shift), self.n_columns, self.n_targets
        )

    def rescaled(self) -> Self:
        """The same rows, in units that bring every column near one."""
        source = copy.copy(self)
        source.units = Units.fitting(self._magnitudes())
        return source

    def unscaled(self) -> Self:
        """The same rows, in the data's own units."""
        source = copy.copy(self)
        source.units = None
        return source

    def _magnitudes(self) -> Array:
        return self.reduce(lambda block: block.magnitudes(), np.maximum)

    def _counted(self, summary: S) -> S:
        require_weight(summary.weight)
        self.n_rows = summary.n_rows
        return summary


def require_weight(weight: float) -> None:
    """Refuse a fit to nothing."""
    if weight == 0:
        raise ValueError("sample_weight is zero in every row; at least one weight must be positive")


def merge_pairwise(results: Iterable[T], merge: Callable[[T, T], T]) -> T:
    """Merge in order along a balanced tree, so that rounding grows only with its depth."""
    pending: list[T] = []
    for count, result in enumerate(results, 1):
        while count % 2 == 0:
            result, count = merge(pending.pop(), result), count // 2
        pending.append(result)
    if not pending:
        raise ValueError("X has no rows; a fit needs at least one")
    while len(pending) > 1:
        pending[-2:] = [merge(*pending[-2:])]
    return pending[0]

"""The passes, written once for any way of visiting blocks."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

import _gdcore
from _gdcore import Moments, Schema, Spread, Triangle
from gdcore._sources.block import Block
from gdcore._sources.extremes import Extremes
from gdcore._typing import Array


class Source:
    """Rows that can be visited block by block. A subclass sets `schema` and defines `reduce`."""

    schema: Schema
    native: _gdcore.Rows | None = None  # all the rows, if the solver can read them by itself
    progress: bool | None = None
    n_dropped = 0  # for their missing values; known after a pass
    sums_log_weights = False  # in its summaries, which saves a pass if they are wanted
    _rounding_eps: Array | None = None

    @property
    def n_columns(self) -> int:
        """Of X."""
        return self.schema.n_columns

    @property
    def n_targets(self) -> int:
        """The columns of y."""
        return self.schema.n_targets

    def reduce[T](self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Visit every block, and merge the results in a fixed order."""
        raise NotImplementedError

    def blocks(self) -> Iterator[Block]:
        """The rows in order, if `schema.is_table`."""
        raise NotImplementedError

    def kept_triangle(self) -> Triangle:
        """All that is left of the rows, unless `schema.can_reread`. Its squares may overflow."""
        raise NotImplementedError

    def gradient(self, parameters: Array, shift: Array | None, observed: bool = True) -> Array:
        """A row for each target: sum w r^2, sum w, sum w r, and sum w r x for each column."""
        if self.native and not self.progress:
            sums, is_finite = self.native.gradient(parameters, None, shift, observed)
            if is_finite:  # or else the block names the bad value
                return sums
        return self.reduce(lambda block: block.gradient(parameters, shift, observed), np.add)

    def compensated(self, high: Array, low: Array, observed: bool = True) -> Array:
        """The same sums in double-double: rows of high parts, then rows of low parts."""
        return self.reduce(
            lambda block: block.compensated(high, low, observed), _gdcore.add_twofold
        )

    def spread(self) -> Spread:
        """Each column's mean and sum of squares."""
        if not self.schema.can_reread:
            return self.triangle()
        return self._summarised(lambda block: block.spread())

    def moments(self, rough: bool = False) -> Moments:
        """Centred products of the columns; `rough` ones are twice as quick."""
        return self._summarised(lambda block: block.moments(rough))

    def triangle(self) -> Triangle:
        """A QR factorisation of the centred columns."""
        return self._summarised(lambda block: block.triangle())

    def extreme_rows(self, directions: Array) -> Extremes:
        """The rows that lie furthest along each direction, either way."""
        return self.reduce(lambda block: block.extreme_rows(directions), Extremes.merge)

    def rounding_eps(self) -> Array:
        """Each column's storage eps; zero if it has only whole numbers. It takes one pass, once."""
        if self._rounding_eps is None:
            eps: Array = self.reduce(lambda block: block.native.rounding_eps(), np.maximum)
            self._rounding_eps = eps
        return self._rounding_eps

    def finds_whole_numbers(self, summary: Spread) -> bool:
        """Mark in a summary the columns that carry no rounding. True if that changed it."""
        eps = self.rounding_eps()
        is_news = bool((summary.storage_eps != eps).any())
        summary.storage_eps[:] = (summary.centred or summary).storage_eps[:] = eps
        return is_news

    def surface(self, shift: Array | None) -> _gdcore.Surface:
        """The gradient pass, for the native descent loop."""
        if self.native:
            return _gdcore.StreamedSurface(self.native, shift)
        return _gdcore.CalledSurface(
            lambda parameters: self.gradient(parameters, shift), self.n_columns, self.n_targets
        )

    def _summarised[S: Spread](self, take: Callable[[Block], S]) -> S:
        def with_logs(block: Block) -> S:
            summary = take(block)
            summary.log_weights = block.log_weights()
            return summary

        visit = with_logs if self.sums_log_weights else take
        return self._counted(self.reduce(visit, Spread.merge))

    def _counted[S: Spread](self, summary: S) -> S:
        require_weight(summary.weight)
        if summary.n_rows != self.schema.n_rows:
            self.schema = self.schema.replace(n_rows=summary.n_rows)
        return summary


def require_weight(weight: float) -> None:
    """Refuse a fit to nothing."""
    if weight == 0:
        raise ValueError("sample_weight is zero in every row; at least one weight must be positive")


def merge_pairwise[T](results: Iterable[T], merge: Callable[[T, T], T]) -> T:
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

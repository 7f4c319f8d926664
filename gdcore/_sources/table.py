"""Rows in memory or mapped from disk: arrays, frames and sparse matrices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from _gdcore import is_readable, rows_in_place
from gdcore._progress import Progress
from gdcore._sources.arguments import Arguments
from gdcore._sources.base import Source, merge_pairwise
from gdcore._sources.block import Block, Origin
from gdcore._sources.coded import Coded, CodedBlock
from gdcore._sources.frames import Frame
from gdcore._sources.inputs import storage_eps
from gdcore._sources.intake import PLAIN, Intake
from gdcore._sources.labels import Labels, names_in
from gdcore._sources.schema import CONVERSION_COST, DISK_COST
from gdcore._sources.sparse import SparseBlock, is_sparse
from gdcore._typing import Array, PerColumn

CONVERTED_VALUES = 1 << 20  # in a block that must be converted, so that it stays in cache
DIRECT_VALUES = 1 << 29  # in a block that is read in place, so that a progress bar moves


class Table(Source):
    """Validated X, y and weights. What the kernels cannot read is converted a block at a time.

    `features` and `targets` pick frames' columns, and `label` names the table in messages.
    `stored_eps` is for values that have been converted from the types in which they were stored.
    """

    _kind = Block
    _kept: Array | None = None  # which rows of X, unless all
    _bounds: Sequence[int] = ()  # of the blocks
    _whole: Block | None = None

    def __init__(
        self,
        X: Any,
        y: Any,
        weights: Any,
        n_threads: int,
        has_target: bool = True,
        features: Labels | None = None,
        targets: Labels | None = None,
        label: str = "",
        stored_eps: PerColumn | None = None,
        intake: Intake | None = None,
        labels: Mapping[str, Any] | None = None,
    ) -> None:
        self._n_threads, self._label, self._eps = n_threads, label, stored_eps
        if (intake is PLAIN or intake is None or intake.takes_rows_as_they_are) and (
            rows := rows_in_place(X, y, weights, has_target, n_threads, stored_eps, DIRECT_VALUES)
        ):
            self._X, self._y, self._weights, self.n_rows = X, y, weights, len(X)
            self.native, self.schema = rows, rows.schema()
            return
        given = Arguments(X, y, weights, n_threads, has_target, features, targets, intake, labels)
        if given.has_levels:
            given.code(intake, label)
        eps = given.storage_eps if stored_eps is None else stored_eps
        names = names_in(given.feature_labels) or None
        origin = Origin(n_threads, eps, names, label, False, given.clusters, given.absorbed)
        self._take(given, origin, DISK_COST if isinstance(X, np.memmap) else None)

    @classmethod
    def of_values(cls, X: Any, y: Array, weights: Array | None, origin: Origin) -> Self:
        """Values that were taken from an input, with its names and the types that it stored."""
        table, given = cls.__new__(cls), Arguments(X, y, weights, origin.n_threads)
        given.feature_labels = origin.names
        table._take(given, origin._replace(label="", rows=None), None)
        return table

    @cached_property
    def origin(self) -> Origin:
        """What its blocks keep of it."""
        eps = storage_eps(self._X.dtype) if self._eps is None else self._eps
        return Origin(self._n_threads, eps, None, self._label)

    def _take(self, given: Arguments, origin: Origin, read_cost: float | None) -> None:
        """Leave out the rows that are not kept; those of a dense X go as each block is cut."""
        X, y, weights, kept = given.X, given.y, given.weights, given.kept
        self.n_rows, labels = given.n_rows, (given.feature_labels, given.target_labels)
        if type(X) is not np.ndarray:
            is_coded = type(X) is Coded or given.has_levels
            self._kind = CodedBlock if is_coded else SparseBlock if is_sparse(X) else Block
        if kept is not None:
            origin = origin._replace(rows=np.flatnonzero(kept))
            y, weights = (None if values is None else values[kept] for values in (y, weights))
            X, self._kept = (X[kept], None) if is_sparse(X) else (X, kept)
            self.n_rows, self.n_dropped = int(kept.sum()), int((~kept).sum())
        self._X, self._y, self._weights, self.origin = X, y, weights, origin

        settings = y is not None, origin.n_threads, origin.storage_eps, DIRECT_VALUES
        if kept is None and not read_cost and (rows := rows_in_place(X, y, weights, *settings)):
            self.native, self.schema = rows, rows.schema(None, None, *labels)
            return
        is_converted_often = self._cut_into_blocks()
        first = self._block(0, self.n_rows if len(self._bounds) <= 2 else 1)
        if len(self._bounds) == 2:
            self._whole, self.native = first, first.native if self._kind is Block else None
        read_cost = read_cost or (CONVERSION_COST if is_converted_often else None)
        self.schema = first.native.schema(self.n_rows, read_cost, *labels)

    def _cut_into_blocks(self) -> bool:
        """Returns whether each pass must convert X again."""
        X, y, weights, n_rows = self._X, self._y, self._weights, self.n_rows
        d, n_targets = X.shape[1], 0 if y is None else y[:1].size
        width = X.n_inputs if self._kind is CodedBlock else d
        # A block's summary has d^2 values, so shorter blocks would spend their time merging.
        least = min(4 * d * d, 32 * CONVERTED_VALUES) // (width + n_targets or 1)
        cuts = X.cuts(least) if type(X) is Frame else [0, n_rows]
        is_converted = cuts is None or self._kept is not None or not _is_readable(X, True)
        n_converted = width * is_converted + n_targets * (not _is_readable(y, False))
        n_converted += weights is not None and not _are_plain(weights)

        height = DIRECT_VALUES // (width + n_targets or 1)
        if n_converted or self._kind is SparseBlock:
            height = n_rows if is_sparse(X) else max(CONVERTED_VALUES // n_converted, least)
        stretches = pairwise([0, n_rows] if is_converted or cuts is None else cuts)
        self._bounds = [top for a, b in stretches for top in range(a, b, height or 1)] + [n_rows]
        return is_converted and n_rows > height

    def _only_block(self) -> Block | None:
        """Made on first need, since the native solver has none."""
        if self.native and not self._whole:
            self._whole = Block(self._X, self._y, self._weights, self.origin)
        return self._whole

    def whole(self) -> Block:
        """All the rows as one dense block of one type. Anything else is converted at once."""
        block = self._only_block() or self._block(0, self.n_rows)
        if type(block.X) is list and len({(c.dtype, c.strides) for c in block.X}) > 1:
            X: Any = [np.require(column, np.float64, "C") for column in block.X]
        elif type(block) is CodedBlock:
            X = block.X.toarray()
        else:
            return block
        return Block(X, block.y, block.weights, block.origin)

    def blocks(self) -> Iterator[Block]:
        """The rows in order."""
        if whole := self._only_block():
            return iter([whole])
        return (self._block(start, stop) for start, stop in pairwise(self._bounds))

    def reduce[T](self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Visit the blocks one after another; the kernels thread within each."""
        if (whole := self._only_block()) and not self.progress:
            return visit(whole)
        return reduce_in_order(self.blocks(), visit, merge, self)

    def with_targets(self, targets: Array) -> Table:
        """The same rows, with only some columns of y."""
        assert self._y is not None
        return Table.of_values(self._X, self._y[:, targets], self._weights, self.origin)

    def sample(self, n_rows: int) -> Array | None:
        """Evenly spaced rows of a dense X, unchecked; None if it is not one block."""
        if type(whole := self._only_block()) is not Block:
            return None
        return whole.dense(slice(None, None, max(self.n_rows // n_rows, 1))).astype(np.float64)

    def _block(self, start: int, stop: int) -> Block:
        X, y, weights, chosen = self._X, self._y, self._weights, None
        top, bottom = start, stop
        if start or stop < self.n_rows:
            y, weights = (None if a is None else a[start:stop] for a in (y, weights))
        if self._kept is not None and (rows := self.origin.rows) is not None and start < stop:
            top, bottom = int(rows[start]), int(rows[stop - 1]) + 1
            chosen = self._kept[top:bottom]
        if type(X) is Frame:
            X = X.rows(top, bottom, chosen)
        elif top or bottom < X.shape[0] or chosen is not None:
            X = X[top:bottom] if chosen is None else X[top:bottom].compress(chosen, 0)
        weights = None if weights is None else np.require(weights, np.float64, ["C", "A"])
        return self._kind(_readable(X, True), _readable(y, False), weights, self.origin, start)


def reduce_in_order[T](
    blocks: Iterator[Block], visit: Callable[[Block], T], merge: Callable[[T, T], T], source: Source
) -> T:
    """Visit blocks as they come, with a progress bar."""
    with Progress(source.progress, "reading", "rows", source.schema.n_rows) as progress:

        def results() -> Iterator[T]:
            for block in blocks:
                yield visit(block)
                progress.advance(block.n_rows, source.schema.n_rows)

        return merge_pairwise(results(), merge)


def _are_plain(weights: Array) -> bool:
    return weights.dtype == np.float64 and weights.flags.aligned and weights.flags.c_contiguous


def _is_readable(values: Any, integers: bool) -> bool:
    return not isinstance(values, np.ndarray) or is_readable(values, integers)


def _readable(values: Any, integers: bool) -> Any:
    return values if _is_readable(values, integers) else values.astype(np.float64)

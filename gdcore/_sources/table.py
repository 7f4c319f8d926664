"""Rows in memory or mapped from disk: arrays, frames and sparse matrices."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from _gdcore import is_readable, rows_in_place
from gdcore._progress import Progress
from gdcore._sources.base import Source, T, merge_pairwise
from gdcore._sources.block import Block, Origin
from gdcore._sources.clusters import Clusters, as_several, numbered_ways
from gdcore._sources.frames import Frame, is_frame
from gdcore._sources.inputs import as_numbers, storage_eps
from gdcore._sources.intake import PLAIN, Intake
from gdcore._sources.labels import Labels, names_in, require_rows_in_step, rows_as_frame
from gdcore._sources.row_labels import refuse_gaps, split_off
from gdcore._sources.schema import CONVERSION_COST, DISK_COST
from gdcore._sources.sparse import SparseBlock, as_csr, is_sparse
from gdcore._typing import Array, PerColumn

CONVERTED_VALUES = 1 << 20  # in a block that must be converted, so that it stays in cache
DIRECT_VALUES = 1 << 29  # in a block that is read in place, so that a progress bar moves


class Table(Source):
    """Validated X, y and weights. What the kernels cannot read is converted a block at a time.

    `features` and `targets` pick frames' columns, and `label` names the table in messages.
    `stored_eps` is for values that have been converted from the types in which they were stored.
    """

    _kind = Block
    _n_converted = 0  # columns
    _feature_labels: Labels | None = None
    _target_labels: Labels | None = None
    _read_cost: float | None = None
    _whole: Block | None = None
    _clusters: Clusters | None = None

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
        clusters: Any = None,
    ) -> None:
        self._n_threads, self._label, self._eps = n_threads, label, stored_eps
        if (intake is PLAIN or intake is None) and (
            rows := rows_in_place(X, y, weights, has_target, n_threads, stored_eps, DIRECT_VALUES)
        ):
            self._X, self._y, self._weights, self.n_rows = X, y, weights, len(X)
            self.native, self.schema = rows, rows.schema()
            return
        if intake and intake.cluster_names:
            X, clusters = split_off(X, intake.cluster_names, "clusters")
        require_rows_in_step(X=X, y=y, sample_weight=weights)
        self._X = self._checked_features(rows_as_frame(X, features), features)
        self._y = self._checked_targets(rows_as_frame(y, targets), targets) if has_target else None
        self._weights = None if weights is None else self._checked_weights(weights)
        if intake and intake.has_clusters:
            for way in as_several(clusters):
                require_rows_in_step(X=X, y=y, clusters=way)
            ways = numbered_ways(clusters, self.n_rows)
            for _, codes in ways:
                refuse_gaps("clusters", codes.min(initial=0) < 0 and codes < 0)
            self._clusters = Clusters.of(ways)
        self._cut_into_blocks()

    @classmethod
    def of_values(cls, X: Any, y: Array, weights: Array | None, origin: Origin) -> Self:
        """Values that were taken from an input, with its names and the types that it stored."""
        table = cls(X, y, weights, origin.n_threads, stored_eps=origin.storage_eps)
        table.schema = table.schema.replace(feature_labels=origin.names)
        table.origin = table.origin._replace(clusters=origin.clusters)
        if table._whole:
            table._whole.origin = table.origin
        return table

    @cached_property
    def origin(self) -> Origin:
        """What its blocks keep of it."""
        eps, labels = self._eps, self._feature_labels
        eps = storage_eps(self._X.dtype) if eps is None else eps
        names = names_in(labels) if labels else None
        return Origin(self._n_threads, eps, names, self._label, clusters=self._clusters)

    def _cut_into_blocks(self) -> None:
        (n_rows, d), y, is_dense = self._X.shape, self._y, self._kind is Block
        n_targets = 0 if y is None else 1 if y.ndim == 1 else y.shape[1]
        self._height = _height(d, n_targets, self._n_converted) if is_dense else n_rows
        first = self._block(0, n_rows if n_rows <= self._height else 1)
        if 0 < n_rows <= self._height:
            self._whole, self.native = first, first.native if is_dense else None
        labels = self._feature_labels, self._target_labels
        self.schema = first.native.schema(n_rows, self._read_cost, *labels)

    def _only_block(self) -> Block | None:
        """Made on first need, since the native solver has none."""
        if self.native and not self._whole:
            self._whole = Block(self._X, self._y, self._weights, self.origin)
        return self._whole

    def _checked_features(self, X: Any, features: Labels | None) -> Any:
        """X as an array, a `Frame` or a CSR matrix."""
        if isinstance(X, np.memmap):
            self._read_cost = DISK_COST
        if is_frame(X):
            X = Frame.of("X", X, features) if len(X.columns) else np.empty((len(X), 0))
        eps: PerColumn
        if isinstance(X, Frame):
            eps, self._feature_labels, is_in_place = X.storage_eps, X.labels, X.is_readable()
        elif is_sparse(X):
            eps, X, is_in_place = storage_eps(X.dtype), as_csr(X, self._n_threads), True
            self._kind = SparseBlock
        else:
            X = as_numbers("X", X)
            X = X if X.ndim == 2 else X[:, None]
            eps, is_in_place = storage_eps(X.dtype), is_readable(X)
        self.n_rows, d = X.shape
        if not is_in_place:
            self._n_converted += d
            if self.n_rows > _height(d, 0, d):  # each pass converts it again
                self._read_cost = self._read_cost or CONVERSION_COST
        self._eps = eps if self._eps is None else self._eps
        return X

    def _checked_targets(self, y: Any, targets: Labels | None) -> Array:
        if is_frame(y):
            frame = Frame.of("y", y, targets)
            y, self._target_labels = np.array(frame.rows(0, len(y))).T, frame.labels
        array = self._one_per_row("y", y)
        if not (n_targets := 1 if array.ndim == 1 else array.shape[1]):
            raise ValueError("y has no columns; a fit needs at least one target")
        self._n_converted += 0 if is_readable(array, False) else n_targets
        return array

    def _checked_weights(self, weights: Any) -> Array:
        if np.isscalar(weights):
            weights = np.broadcast_to(weights, self.n_rows)
        weights = self._one_per_row("sample_weight", weights)
        if weights.ndim != 1:
            raise ValueError(f"sample_weight must be one-dimensional; got shape {weights.shape}")
        is_plain = weights.dtype == np.float64 and weights.flags.aligned
        self._n_converted += not (is_plain and weights.flags.c_contiguous)
        return weights

    def _one_per_row(self, name: str, values: Any) -> Array:
        array = as_numbers(name, values)
        if len(array) != self.n_rows:
            raise ValueError(
                f"X has {self.n_rows} rows but {name} has {len(array)}; they must be equal, "
                "with one row per sample"
            )
        return array

    def whole(self) -> Block:
        """All the rows as one block. Whatever the kernels cannot read is converted at once."""
        return self._only_block() or self._block(0, self.n_rows)

    def blocks(self) -> Iterator[Block]:
        """The rows in order."""
        if whole := self._only_block():
            return iter([whole])
        starts = range(0, self.n_rows, self._height or 1)
        return (self._block(start, start + self._height) for start in starts)

    def reduce(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Visit the blocks one after another; the kernels thread within each."""
        if (whole := self._only_block()) and not self.progress:
            return visit(whole)
        return reduce_in_order(self.blocks(), visit, merge, self)

    def with_targets(self, targets: Array) -> "Table":
        """The same rows, with only some columns of y."""
        assert self._y is not None
        y, origin = self._y[:, targets], self.origin
        return Table(self._X, y, self._weights, origin.n_threads, stored_eps=origin.storage_eps)

    def sample(self, n_rows: int) -> Array | None:
        """Evenly spaced rows of a dense X, unchecked; None if it is not one block."""
        if type(whole := self._only_block()) is not Block:
            return None
        return whole.dense(slice(None, None, max(self.n_rows // n_rows, 1))).astype(np.float64)

    def _block(self, start: int, stop: int) -> Block:
        X, y, weights = self._X, self._y, self._weights
        if start or stop < self.n_rows:
            y, weights = (None if a is None else a[start:stop] for a in (y, weights))
            X = X if isinstance(X, Frame) else X[start:stop]
        if type(X) is Frame:
            X = X.rows(start, stop)
        if self._n_converted:
            X, y = _readable(X, integers=True), _readable(y, integers=False)
            weights = None if weights is None else np.require(weights, np.float64, ["C", "A"])
        return self._kind(X, y, weights, self.origin, start)


def reduce_in_order(
    blocks: Iterator[Block], visit: Callable[[Block], T], merge: Callable[[T, T], T], source: Source
) -> T:
    """Visit blocks as they come, with a progress bar."""
    with Progress(source.progress, "reading", "rows", source.schema.n_rows) as progress:

        def results() -> Iterator[T]:
            for block in blocks:
                yield visit(block)
                progress.advance(block.n_rows, source.schema.n_rows)

        return merge_pairwise(results(), merge)


def _height(n_columns: int, n_targets: int, n_converted: int) -> int:
    """The rows in a block of a dense table."""
    width = n_columns + n_targets or 1
    if not n_converted:
        return DIRECT_VALUES // width or 1
    # A block's summary has width^2 values, so shorter blocks would spend their time merging.
    return max(
        CONVERTED_VALUES // n_converted, min(4 * n_columns, 32 * CONVERTED_VALUES // width), 1
    )


def _readable(values: Any, integers: bool) -> Any:
    if isinstance(values, np.ndarray) and not is_readable(values, integers):
        return values.astype(np.float64)
    return values

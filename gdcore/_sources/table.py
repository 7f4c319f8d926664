"""Rows in memory or mapped from disk: arrays, frames and sparse matrices."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import _gdcore
from gdcore._progress import Progress
from gdcore._sources.base import (
    COLUMN_MAJOR_COST,
    CONVERSION_COST,
    DISK_COST,
    FLOAT32_COST,
    UNPACKING_COST,
    Source,
    T,
    merge_pairwise,
)
from gdcore._sources.block import Block, Origin
from gdcore._sources.frames import Frame, is_frame
from gdcore._sources.inputs import as_numbers, storage_eps
from gdcore._sources.labels import Labels, names_in, require_rows_in_step, rows_as_frame
from gdcore._sources.sparse import SparseBlock, as_csr, is_sparse
from gdcore._typing import Array, PerColumn

CONVERTED_VALUES = 1 << 20  # in a block that must be converted, so that it stays in cache
DIRECT_VALUES = 1 << 29  # in a block that is read in place, so that a progress bar moves


class Table(Source):
    """Validated X, y and weights. What the kernels cannot read is converted a block at a time.

    `features` and `targets` pick frames' columns, and `label` names the table in messages.
    `stored_eps` is for values that have been converted from the types in which they were stored.
    """

    n_rows: int

    def __init__(
        self,
        X: Any,
        y: Any,
        weights: Any,
        n_threads: int,
        *,
        has_target: bool = True,
        features: Labels | None = None,
        targets: Labels | None = None,
        label: str = "",
        stored_eps: PerColumn | None = None,
    ) -> None:
        eps: PerColumn
        if type(X) is not np.ndarray or (has_target and type(y) is not np.ndarray):
            require_rows_in_step(X=X, y=y, sample_weight=weights)
            X, y = rows_as_frame(X, features), rows_as_frame(y, targets)
            X = Frame.of("X", X, features) if is_frame(X) else X
        if isinstance(X, Frame):
            eps, self.feature_labels, X_is_readable = X.storage_eps, X.labels, X.is_readable()
            self.read_cost = COLUMN_MAJOR_COST
        elif type(X) is not np.ndarray and is_sparse(X):
            eps, X, X_is_readable = storage_eps(X.dtype), as_csr(X, n_threads), True
            self.n_stored = len(X.data)
        else:
            is_mapped = isinstance(X, np.memmap)
            X = as_numbers("X", X)
            X = X if X.ndim == 2 else X[:, None]
            eps, X_is_readable = storage_eps(X.dtype), _gdcore.is_readable(X)
            self.read_cost = DISK_COST if is_mapped else _read_cost(X)
        self.n_rows, self.n_columns = X.shape
        if not self.n_columns:
            raise ValueError("X has no columns; a fit needs at least one")

        self._X = X
        self._y: Array | None = None
        self._weights: Array | None = None
        self.n_targets = self._n_converted = 0
        if not X_is_readable:
            self._n_converted = self.n_columns
        if has_target:
            self._take_target(y, targets)
        if weights is not None:
            self._take_weights(weights)

        eps = eps if stored_eps is None else stored_eps
        self.origin = Origin(n_threads, eps, names_in(self.feature_labels), label)
        self._whole = self._block(0, self.n_rows) if 0 < self.n_rows <= self._height() else None
        if not (X_is_readable or self._whole):
            self.read_cost += CONVERSION_COST

    def _take_target(self, y: Any, wanted: Labels | None) -> None:
        if type(y) is not np.ndarray and is_frame(y):
            frame = Frame.of("y", y, wanted)
            y, self.target_labels = np.array(frame.rows(0, len(y))).T, frame.labels
        self._y = y = self._one_per_row("y", y)
        self.has_flat_target = y.ndim == 1
        self.n_targets = 1 if y.ndim == 1 else y.shape[1]
        if not self.n_targets:
            raise ValueError("y has no columns; a fit needs at least one target")
        self._n_converted += 0 if _gdcore.is_readable(y, False) else self.n_targets

    def _take_weights(self, weights: Any) -> None:
        if np.isscalar(weights):
            weights = np.broadcast_to(weights, self.n_rows)
        self._weights = weights = self._one_per_row("sample_weight", weights)
        if weights.ndim != 1:
            raise ValueError(f"sample_weight must be one-dimensional; got shape {weights.shape}")
        is_readable = weights.dtype == np.float64 and weights.flags.aligned
        self._n_converted += not (is_readable and weights.flags.c_contiguous)

    def _one_per_row(self, name: str, values: Any) -> Array:
        array = as_numbers(name, values)
        if len(array) != self.n_rows:
            raise ValueError(
                f"X has {self.n_rows} rows but {name} has {len(array)}; they must be equal, "
                "with one row per sample"
            )
        return array

    def blocks(self) -> Iterator[Block]:
        """The rows in order."""
        if self._whole and not self.units:
            yield self._whole
            return
        height = self._height()
        for start in range(0, self.n_rows, height):
            block = self._block(start, start + height)
            yield block.rescaled(self.units) if self.units else block

    def reduce(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Visit the blocks one after another; the kernels thread within each."""
        if self._whole and not self.units and not self.progress:
            return visit(self._whole)
        return reduce_in_order(self.blocks(), visit, merge, self)

    def surface(self, shift: Array | None) -> _gdcore.Surface:
        """A single dense block needs no Python between steps."""
        if type(self._whole) is Block and not self.units:
            return _gdcore.StreamedSurface(self._whole.native, shift)
        return super().surface(shift)

    def without_row(self, row: int) -> "Table":
        """The same table, with that row's weight at zero."""
        weights = np.ones(self.n_rows) if self._weights is None else self._weights.astype(float)
        weights[row] = 0
        return self._variant(self._y, weights)

    def with_targets(self, targets: Array) -> "Table":
        """The same rows, with only some columns of y."""
        assert self._y is not None
        return self._variant(self._y[:, targets], self._weights)

    def _variant(self, y: Array | None, weights: Array | None) -> "Table":
        origin = self.origin
        table = Table(self._X, y, weights, origin.n_threads, stored_eps=origin.storage_eps)
        table.units = self.units
        return table

    def sample(self, n_rows: int) -> Array | None:
        """Evenly spaced rows of a dense X, unchecked; None if it is not one block."""
        if type(self._whole) is not Block:
            return None
        return self._whole.dense(slice(None, None, max(self.n_rows // n_rows, 1))).astype(
            np.float64
        )

    def _height(self) -> int:
        width = self.n_columns + self.n_targets
        if self.n_stored is not None:
            return self.n_rows or 1
        n_converted = width if self.units else self._n_converted
        if not n_converted:
            return DIRECT_VALUES // width or 1
        # A block's summary has width^2 values, so shorter blocks would spend their time merging.
        return max(
            CONVERTED_VALUES // n_converted,
            min(4 * self.n_columns, 32 * CONVERTED_VALUES // width),
            1,
        )

    def _block(self, start: int, stop: int) -> Block:
        X, y, weights = self._X, self._y, self._weights
        if start or stop < self.n_rows:
            y, weights = (None if a is None else a[start:stop] for a in (y, weights))
            X = X if isinstance(X, Frame) else X[start:stop]
        if isinstance(X, Frame):
            X = X.rows(start, stop)
        if self._n_converted:
            X, y = _readable(X, integers=True), _readable(y, integers=False)
            weights = None if weights is None else np.require(weights, np.float64, ["C", "A"])
        kind = Block if self.n_stored is None else SparseBlock
        return kind(X, y, weights, self.origin, start)


def reduce_in_order(
    blocks: Iterator[Block], visit: Callable[[Block], T], merge: Callable[[T, T], T], source: Source
) -> T:
    """Visit blocks as they come, with a progress bar."""
    with Progress(source.progress, "reading", "rows", source.n_rows) as progress:

        def results() -> Iterator[T]:
            for block in blocks:
                yield visit(block)
                progress.advance(block.n_rows, source.n_rows)

        return merge_pairwise(results(), merge)


def _read_cost(X: Array) -> float:
    if X.dtype.kind != "f" or X.itemsize not in X.strides:
        return UNPACKING_COST
    cost = FLOAT32_COST if X.itemsize == 4 else 1.0
    return cost if X.strides[1] == X.itemsize else cost * COLUMN_MAJOR_COST


def _readable(values: Any, integers: bool) -> Any:
    if isinstance(values, np.ndarray) and not _gdcore.is_readable(values, integers):
        return values.astype(np.float64)
    return values

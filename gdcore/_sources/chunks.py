"""Rows that arrive in chunks: a sequence, or a function that starts an iterator afresh."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gdcore._errors import keeping_errstate
from gdcore._sources.base import DISK_COST, Source, T
from gdcore._sources.block import Block
from gdcore._sources.labels import chosen
from gdcore._sources.table import Table, reduce_in_order


def chunk_table(chunk: Any, label: str, n_threads: int, like: Source | None) -> Table:
    """Validate one chunk, which must have the columns of the source `like`."""
    if not isinstance(chunk, (tuple, list)) or len(chunk) not in (2, 3):
        raise TypeError(
            f"each chunk must be (X, y) or (X, y, sample_weight); {label} is a "
            f"{type(chunk).__name__}" + (f" of {len(chunk)}" if hasattr(chunk, "__len__") else "")
        )
    X, y, weights = (*chunk, None)[:3]
    try:
        features, targets = (like.feature_labels, like.target_labels) if like else (None, None)
        table = Table(
            X, y, weights, n_threads, features=features, targets=targets, label=f" of {label}"
        )
    except (TypeError, ValueError) as error:
        raise type(error)(f"{label}: {error}") from None
    if like and table.n_rows:
        sizes, wanted = (table.n_columns, table.n_targets), (like.n_columns, like.n_targets)
        if sizes != wanted:
            raise ValueError(
                f"{label} has {sizes[0]} columns and {sizes[1]} targets, but earlier rows had "
                f"{wanted[0]} and {wanted[1]}"
            )
    return table


def take_shape(source: Source, table: Source) -> None:
    """Give a source the columns of its first chunk."""
    source.n_columns, source.n_targets = table.n_columns, table.n_targets
    source.has_flat_target = table.has_flat_target
    take_labels(source, table)


def take_labels(source: Source, table: Source) -> None:
    """The first chunk that has labels sets them for all later ones."""
    source.feature_labels = source.feature_labels or table.feature_labels
    source.target_labels = source.target_labels or table.target_labels


def narrow_shape(source: Source, columns: list[int], targets: list[int]) -> None:
    """Keep the sizes and labels of only these columns of X and y."""
    source.n_columns, source.n_targets = len(columns), len(targets)
    source.feature_labels = chosen(source.feature_labels, columns)
    source.target_labels = chosen(source.target_labels, targets)


class Chunks(Source):
    """Chunks that can be read again. `start` gives them all, in the same order each time."""

    read_cost = DISK_COST

    def __init__(
        self, start: Callable[[], Iterable[Any]], n_threads: int, expected_rows: int | None = None
    ) -> None:
        self._start, self._next = keeping_errstate(start), keeping_errstate(next)
        self._n_threads, self.n_rows = n_threads, expected_rows
        self._n_read: int | None = None
        # The first chunk gives the shape; the first pass carries on from it.
        tables = self._tables(None)
        first = next((table for table in tables if table.n_rows), None)
        if first is None:
            raise ValueError("chunks has no rows; a fit needs at least one")
        take_shape(self, first)
        if first.n_stored is not None:
            self._stored_per_row = first.n_stored / first.n_rows
            self.n_stored = first.n_stored
        self._begun = [(first, tables)]

    def reduce(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Read the chunks once more."""
        return reduce_in_order(self._blocks(), visit, merge, self)

    def _tables(self, like: Source | None) -> Iterator[Table]:
        chunks = enumerate(self._start())
        while numbered := self._next(chunks, None):
            index, chunk = numbered
            table = chunk_table(chunk, f"chunk {index}", self._n_threads, like)
            yield table
            like = like or (self if table.n_rows else None)

    def _blocks(self) -> Iterator[Block]:
        table, tables = self._begun.pop() if self._begun else (None, self._tables(self))
        n_read = 0
        while table := table or next(tables, None):
            table.units = self.units
            if table.n_rows:
                take_labels(self, table)
            yield from table.blocks()
            n_read, table = n_read + table.n_rows, None
        if self._n_read not in (None, n_read):
            raise ValueError(
                f"chunks gave {self._n_read} rows on one pass and {n_read} on the next. It must "
                "give the same rows each time; pass an iterator to have them read only once."
            )
        self._n_read = n_read
        if self.n_stored is not None:
            self.n_stored = round(self._stored_per_row * n_read)

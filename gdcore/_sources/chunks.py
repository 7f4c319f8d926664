"""Rows that arrive in chunks: a sequence, or a function that starts an iterator afresh."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from _gdcore import Schema
from gdcore._errors import keeping_errstate
from gdcore._sources.base import Source, T
from gdcore._sources.block import Block
from gdcore._sources.intake import Intake
from gdcore._sources.schema import DISK_COST, labelled_like
from gdcore._sources.table import Table, reduce_in_order


def chunk_table(
    chunk: Any, label: str, n_threads: int, like: Schema | None, intake: Intake | None = None
) -> Table:
    """Validate one chunk, which must have the columns of `like`."""
    if isinstance(chunk, Table):
        return chunk
    has_clusters = intake and intake.has_clusters and not intake.cluster_names
    if not isinstance(chunk, (tuple, list)) or len(chunk) not in ((4,) if has_clusters else (2, 3)):
        form = (
            "(X, y, sample_weight, clusters)" if has_clusters else "(X, y) or (X, y, sample_weight)"
        )
        raise TypeError(
            f"each chunk must be {form}; {label} is a "
            f"{type(chunk).__name__}" + (f" of {len(chunk)}" if hasattr(chunk, "__len__") else "")
        )
    X, y, weights, clusters = (*chunk, None, None)[:4]
    try:
        features, targets = (like.feature_labels, like.target_labels) if like else (None, None)
        of_chunk = f" of {label}", None, intake, clusters
        table = Table(X, y, weights, n_threads, True, features, targets, *of_chunk)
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


class Chunks(Source):
    """Chunks that can be read again. `start` gives them all, in the same order each time."""

    def __init__(
        self,
        start: Callable[[], Iterable[Any]],
        n_threads: int,
        expected_rows: int | None = None,
        intake: Intake | None = None,
    ) -> None:
        self._start, self._next = keeping_errstate(start), keeping_errstate(next)
        self._n_threads, self._intake = n_threads, intake
        self._n_read: int | None = None
        # The first chunk gives the shape; the first pass carries on from it.
        tables = self._tables(False)
        first = next((table for table in tables if table.n_rows), None)
        if first is None:
            raise ValueError("chunks has no rows; a fit needs at least one")
        self.schema = first.schema.replace(
            n_rows=expected_rows, read_cost=DISK_COST, is_table=False
        )
        self._density = (first.schema.n_stored or 0) / first.n_rows  # stands for every chunk's
        self._begun = [(first, tables)]

    def reduce(self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Read the chunks once more."""
        return reduce_in_order(self._blocks(), visit, merge, self)

    def _tables(self, like: bool) -> Iterator[Table]:
        chunks = enumerate(self._start())
        while numbered := self._next(chunks, None):
            index, chunk = numbered
            table = chunk_table(
                chunk,
                f"chunk {index}",
                self._n_threads,
                self.schema if like else None,
                self._intake,
            )
            yield table
            like = like or table.n_rows > 0

    def _blocks(self) -> Iterator[Block]:
        table, tables = self._begun.pop() if self._begun else (None, self._tables(True))
        n_read = 0
        while table := table or next(tables, None):
            if table.n_rows:
                self.schema = labelled_like(self.schema, table.schema)
            yield from table.blocks()
            n_read, table = n_read + table.n_rows, None
        if self._n_read not in (None, n_read):
            raise ValueError(
                f"chunks gave {self._n_read} rows on one pass and {n_read} on the next. It must "
                "give the same rows each time; pass an iterator to have them read only once."
            )
        self._n_read = n_read
        if self.schema.n_stored is not None:
            self.schema = self.schema.replace(n_stored=round(self._density * n_read))

"""Rows that arrive in chunks: a sequence, or a function that starts an iterator afresh."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

from _gdcore import Schema
from gdcore._errors import keeping_errstate
from gdcore._sources.arguments import Arguments
from gdcore._sources.base import Source
from gdcore._sources.block import Block
from gdcore._sources.intake import Intake
from gdcore._sources.labels import Labels
from gdcore._sources.levels import Survey
from gdcore._sources.schema import DISK_COST, labelled_like
from gdcore._sources.table import Table, reduce_in_order


class LabelledChunk(NamedTuple):
    """With the ways of `clusters` and `absorb`, by those names."""

    X: Any
    y: Any
    weights: Any
    labels: dict[str, list[Any]]


def chunk_table(
    chunk: Any, label: str, n_threads: int, like: Schema | None, intake: Intake | None = None
) -> Table:
    """Validate one chunk, which must have the columns of `like`."""
    if isinstance(chunk, Table):
        return chunk
    X, y, weights, labels = _parts(chunk, label, intake)
    features, targets = (like.feature_labels, like.target_labels) if like else (None, None)
    with _naming(label):
        of_chunk = f" of {label}", None, intake, labels
        table = Table(X, y, weights, n_threads, True, features, targets, *of_chunk)
    if like and table.n_rows:
        sizes, wanted = (table.n_columns, table.n_targets), (like.n_columns, like.n_targets)
        if sizes != wanted:
            raise ValueError(
                f"{label} has {sizes[0]} columns and {sizes[1]} targets, but earlier rows had "
                f"{wanted[0]} and {wanted[1]}"
            )
    return table


def with_levels(
    intake: Intake, first: Any, label: str, survey_all: Callable[[Intake, Labels], Survey]
) -> Intake:
    """Settle the levels of all the chunks, by a pass if the first has any or cannot tell."""
    given = _arguments(first, label, intake, None)
    if given.has_levels or given.has_blank_column:
        inputs = given.feature_labels or ()
        if (survey := survey_all(intake, inputs)).is_partial:
            survey = survey_all(intake._replace(categorical=tuple(survey.seen)), inputs)
        if survey.seen:
            return intake._replace(coding=survey.coding(intake.has_intercept))
    return intake._replace(categorical=None)  # so that no chunk codes itself


def chunk_survey(chunk: Any, label: str, intake: Intake, inputs: Labels) -> Survey:
    """The levels in one chunk."""
    return _arguments(chunk, label, intake, inputs).survey()


def _arguments(chunk: Any, label: str, intake: Intake, inputs: Labels | None) -> Arguments:
    X, y, weights, labels = _parts(chunk, label, intake)
    with _naming(label):
        return Arguments(X, y, weights, 1, True, inputs, None, intake, labels)


def _parts(chunk: Any, label: str, intake: Intake | None) -> tuple[Any, ...]:
    if isinstance(chunk, LabelledChunk):
        return chunk
    has_clusters = intake and intake.clusters == ()
    if not isinstance(chunk, (tuple, list)) or len(chunk) not in ((4,) if has_clusters else (2, 3)):
        form = (
            "(X, y, sample_weight, clusters)" if has_clusters else "(X, y) or (X, y, sample_weight)"
        )
        raise TypeError(
            f"each chunk must be {form}; {label} is a "
            f"{type(chunk).__name__}" + (f" of {len(chunk)}" if hasattr(chunk, "__len__") else "")
        )
    return *(*chunk, None)[:3], {"clusters": chunk[3]} if has_clusters else None


@contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"{label}: {error}") from None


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
        tables = self._tables(self._after_survey(intake) if intake else self._chunks(), False)
        first = next((table for table in tables if table.n_rows), None)
        if first is None:
            raise ValueError("chunks has no rows; a fit needs at least one")
        self.schema = first.schema.replace(
            n_rows=expected_rows, read_cost=DISK_COST, is_table=False
        )
        self._density = (first.schema.n_stored or 0) / first.n_rows  # stands for every chunk's
        self._begun = [(first, tables)]

    def reduce[T](self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Read the chunks once more."""
        return reduce_in_order(self._blocks(), visit, merge, self)

    def _chunks(self) -> Iterator[tuple[Any, str]]:
        chunks = enumerate(self._start())
        while numbered := self._next(chunks, None):
            yield numbered[1], f"chunk {numbered[0]}"

    def _after_survey(self, intake: Intake) -> Iterator[tuple[Any, str]]:
        """The chunks, once any levels are settled."""
        passes = [chunks := self._chunks()]

        def survey_all(intake: Intake, inputs: Labels) -> Survey:
            rows = passes.pop() if passes else self._chunks()
            return reduce(Survey.merge, (chunk_survey(*pair, intake, inputs) for pair in rows))

        if head := next(chunks, None):
            passes[0] = chain(iter([head]), chunks)
            self._intake = with_levels(intake, *head, survey_all)
        return passes.pop() if passes else self._chunks()

    def _tables(self, chunks: Iterator[tuple[Any, str]], like: bool) -> Iterator[Table]:
        n_dropped = 0
        for chunk, label in chunks:
            schema = self.schema if like else None
            yield (table := chunk_table(chunk, label, self._n_threads, schema, self._intake))
            like, n_dropped = like or table.n_rows > 0, n_dropped + table.n_dropped
        self.n_dropped = n_dropped

    def _blocks(self) -> Iterator[Block]:
        table, tables = (
            self._begun.pop() if self._begun else (None, self._tables(self._chunks(), True))
        )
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

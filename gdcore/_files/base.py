"""A file as batches of columns."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from gdcore._files.cells import Kind
from gdcore._typing import Array

BATCH_VALUES = 1 << 19
FEW_TEXTS = 100  # a column with more different ones is not numbers with marks among them


class Request(NamedTuple):
    """Positions of columns: to read as numbers or categories, to keep watch on, and to pass on."""

    numbers: list[int]
    labels: list[int]
    watched: list[int]
    kept: list[int]


@dataclass(slots=True)
class Tally:
    """What a column holds that was left out on the evidence of its first rows."""

    lead: int = 0  # numbers less texts
    numbers: set[str] = field(default_factory=set)  # some different ones of each
    texts: set[str] = field(default_factory=set)

    def add(self, other: Tally) -> None:
        """Count more rows."""
        self.lead += other.lead
        for mine, theirs in ((self.numbers, other.numbers), (self.texts, other.texts)):
            if len(mine) <= FEW_TEXTS:
                mine |= theirs

    @property
    def is_numeric(self) -> bool:
        """Mostly numbers; or numbers among a few marks, however often those repeat."""
        return self.lead > 0 or 0 < len(self.texts) <= min(len(self.numbers), FEW_TEXTS)


class Batch(NamedTuple):
    """Some rows, with a member for each part of the request."""

    numbers: Array  # a row for each column; NaN if missing, and infinite if it is no number
    labels: list[tuple[Array, list[str]]]  # positions in a list of texts
    watched: list[Tally]
    kept: list[Any]  # Arrow arrays
    locate: Callable[[int, int], tuple[str, str]]  # a row's place in the file, and one of its cells


def loosely(name: str) -> str:
    """A name, without regard to spaces and letter case."""
    return " ".join(name.split()).casefold()


class File:
    """A table on disk."""

    name: str  # for messages
    header: list[str] | None
    kinds: list[Kind]
    storage_eps: list[float]
    expected_rows: int | None
    partitions: dict[str, str]  # further columns, from folders with names such as site=3
    na: tuple[str, ...] = ()  # the user's marks of a missing cell, in lower case
    decimal: str | None = "."
    index_names: Sequence[Any] = ()
    may_end_in_totals = False

    @cached_property
    def names(self) -> list[str]:
        """Its own columns, where one without a name is column1 and so on; then its partitions."""
        header = self.header or [""] * len(self.kinds)
        names = [name or f"column{j + 1}" for j, name in enumerate(header)]
        taken = set(map(loosely, names)) if self.partitions else set()
        return names + [key for key in self.partitions if loosely(key) not in taken]

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """Where each name stands, whatever its spaces and letter case."""
        positions = defaultdict(list)
        for j, name in enumerate(self.names):
            positions[loosely(name)].append(j)
        return positions

    def may_hold_numbers(self, j: int) -> bool:
        """Whether a column that seemed to have none is worth watching."""
        return True

    def batches(self, request: Request) -> Iterator[Batch]:
        """The rows in order, of its own columns."""
        raise NotImplementedError


def batch_height(request: Request) -> int:
    """The rows in a batch, for a file that can be cut anywhere."""
    return min(max(BATCH_VALUES // max(sum(map(len, request)), 1), 1024), 1 << 17)

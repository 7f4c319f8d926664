"""A file as batches of columns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gdcore._files.cells import Kind
from gdcore._typing import Array

WHOLE, BLANK, SHORT, LONG = range(4)


class Request(NamedTuple):
    """Positions of the columns to read as numbers, to read as categories, and to keep watch on."""

    numbers: Sequence[int]
    labels: Sequence[int] = ()
    watched: Sequence[int] = ()


class Batch(NamedTuple):
    """Some rows. A missing number is NaN, and a cell that is no number is infinite."""

    shapes: Array  # WHOLE, BLANK, SHORT or LONG
    numbers: list[Array]
    labels: list[tuple[Array, list[str]]]  # positions in a list of texts; -1 if missing
    votes: list[int]  # numbers less texts


def loosely(name: str) -> str:
    """A name, without regard to spaces and letter case."""
    return " ".join(name.split()).casefold()


class File:
    """A table on disk."""

    path: Path
    header: list[str] | None
    kinds: list[Kind]
    storage_eps: list[float]
    expected_rows: int | None
    decimal: str | None = "."
    index_names: Sequence[str] = ()
    may_end_in_totals = False

    @cached_property
    def names(self) -> list[str]:
        """A name for each column. One that has none is column1, column2 and so on."""
        header = self.header or [""] * len(self.kinds)
        return [name or f"column{j + 1}" for j, name in enumerate(header)]

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """Where each name stands, whatever its spaces and letter case."""
        positions = defaultdict(list)
        for j, name in enumerate(self.names):
            positions[loosely(name)].append(j)
        return positions

    def batches(self, request: Request, height: int) -> Iterator[Batch]:
        """The rows in order, about `height` at a time."""
        raise NotImplementedError

    def cell(self, row: int, column: int) -> str:
        """A cell as it is written, for a message."""
        raise NotImplementedError

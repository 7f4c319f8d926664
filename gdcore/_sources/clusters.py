"""Which rows share a cluster. With two ways of clustering, a cell is a pair of clusters."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from _gdcore import number_labels
from gdcore._sources.row_labels import Numbered
from gdcore._sources.ways import merged
from gdcore._typing import Array


class Clusters(NamedTuple):
    """The cell of each row and, for each way, the labels with the position of each cell's."""

    codes: Array
    ways: list[Numbered]

    @classmethod
    def of(cls, ways: Sequence[Numbered]) -> Self:
        """From the position of each row's label. With one way, each label must have a row."""
        require_few_ways(len(ways))
        if len(ways) == 1:
            labels, codes = ways[0]
            return cls(codes, [(labels, np.arange(len(labels)))])
        pairs = np.multiply(ways[0][1], len(ways[1][0]), dtype=np.int64)
        pairs += ways[1][1]
        codes, firsts = number_labels(pairs)
        return cls(codes, [(labels, positions[firsts]) for labels, positions in ways])

    @property
    def n_cells(self) -> int:
        """Each has a row, except in a part of the rows."""
        return len(self.ways[0][1])

    def between(self, start: int, stop: int) -> Self:
        """Those of some rows, which never have fewer rows than cells."""
        if stop - start >= self.n_cells:
            return self._replace(codes=self.codes[start:stop])
        return self.of_rows(slice(start, stop))

    def of_rows(self, rows: Any) -> Self:
        """Those of some rows, without the cells that they leave empty."""
        codes = self.codes[rows].astype(np.int64, copy=False)
        own, firsts = number_labels(codes)
        return type(self)(own, [(labels, cells[codes[firsts]]) for labels, cells in self.ways])

    def joined(self, other: Self) -> Self:
        """With a row for each cell of both."""
        if len(self.ways) != len(other.ways):
            raise ValueError("clusters has one column of labels in some chunks and two in others")
        ways = [_joined(*pair) for pair in zip(self.ways, other.ways, strict=True)]
        return self.of(ways) if ways[1:] else self.of(ways).of_rows(slice(None))


def require_few_ways(count: int) -> None:
    """Refuse more than two."""
    if count > 2:
        raise ValueError(f"clusters has {count} columns of labels; give one or two")


def _joined(a: Numbered, b: Numbered) -> Numbered:
    if a[0] is b[0]:
        return a[0], np.append(a[1], b[1])
    labels, positions = merged(a[0], b[0])
    return labels, positions[np.append(a[1], len(a[0]) + b[1])]

"""Which rows share a cluster. With two ways of clustering, a cell is a pair of clusters."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from _gdcore import number_labels
from gdcore._sources.levels import as_texts
from gdcore._sources.row_labels import Numbered, as_objects, columns_of, numbered
from gdcore._typing import Array


class Clusters(NamedTuple):
    """The cell of each row and, for each way, the labels with the position of each cell's."""

    codes: Array
    ways: list[Numbered]

    @classmethod
    def of(cls, ways: Sequence[Numbered]) -> Self:
        """From the position of each row's label. With one way, each label must have a row."""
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


def as_several(clusters: Any) -> list[Any]:
    """The members of a list of ways; or one member, for anything else."""
    is_list = isinstance(clusters, (list, tuple)) and 0 < len(clusters) <= 3
    are_columns = [
        hasattr(way, "__len__") and not isinstance(way, (str, bytes, tuple))
        for way in (clusters if is_list else ())
    ]
    if any(are_columns) and not all(are_columns):
        raise TypeError("clusters must hold either names of columns or columns of labels, not both")
    return list(clusters) if any(are_columns) else [clusters]


def numbered_ways(clusters: Any, n_rows: int) -> list[Numbered]:
    """One or two ways, with -1 for a missing label."""
    columns = [c for way in as_several(clusters) for c in columns_of("clusters", way, n_rows)]
    require_few_ways(len(columns))
    return [_without_twins(*numbered(column)) for column in columns]


def require_few_ways(count: int) -> None:
    """Refuse more than two."""
    if count > 2:
        raise ValueError(f"clusters has {count} columns of labels; give one or two")


def _without_twins(labels: Array, codes: Array) -> Numbered:
    if not labels.dtype.hasobject or len(set(map(type, labels))) < 2:
        return labels, codes
    labels, positions = _merged(labels)
    return labels, np.append(positions, -1)[codes]


def _joined(a: Numbered, b: Numbered) -> Numbered:
    if a[0] is b[0]:
        return a[0], np.append(a[1], b[1])
    labels, positions = _merged(a[0], b[0])
    return labels, positions[np.append(a[1], len(a[0]) + b[1])]


def _merged(*parts: Array) -> Numbered:
    """Labels of several types are compared as text, since readers give 3 here and "3" there."""
    kinds = {part.dtype.kind for part in parts}
    are_alike = len(kinds) == 1 and ("O" not in kinds or len(set(map(type, chain(*parts)))) == 1)
    return numbered(
        np.concatenate(parts) if are_alike else as_objects([*chain(*map(as_texts, parts))])
    )

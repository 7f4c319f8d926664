"""The arguments that sort rows in one or more ways by their labels: `clusters` and `absorb`."""

from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from gdcore._sources.levels import LevelIndex, as_texts
from gdcore._sources.row_labels import Numbered, as_objects, columns_of, numbered
from gdcore._typing import Array

MOST_NAMES = 32  # a longer list of words is one of labels


def column_names(given: Any) -> tuple[str, ...]:
    """The columns of X that an argument names; none if it holds the labels themselves."""
    names = [given] if isinstance(given, str) else given
    is_short = isinstance(names, (list, tuple)) and len(names) <= MOST_NAMES
    are_names = is_short and all(isinstance(name, str) for name in names)
    return tuple(names) if are_names and len(set(names)) == len(names) else ()


def as_several(name: str, given: Any) -> list[Any]:
    """The members of a list of ways; or one member, for anything else."""
    is_short = isinstance(given, (list, tuple)) and len(given) <= MOST_NAMES
    are_columns = [
        hasattr(way, "__len__") and not isinstance(way, (str, bytes, tuple))
        for way in (given if is_short else ())
    ]
    if any(are_columns) and not all(are_columns):
        raise TypeError(f"{name} must hold either names of columns or columns of labels, not both")
    return list(given) if any(are_columns) else [given]


def numbered_ways(name: str, given: Any, n_rows: int) -> list[Numbered]:
    """With -1 for a missing label."""
    columns = [c for way in as_several(name, given) for c in columns_of(name, way, n_rows)]
    return [_without_twins(*numbered(column)) for column in columns]


def merged(*parts: Array) -> Numbered:
    """Labels of several types are compared as text, since readers give 3 here and "3" there."""
    kinds = {part.dtype.kind for part in parts}
    are_alike = len(kinds) == 1 and ("O" not in kinds or len(set(map(type, chain(*parts)))) == 1)
    labels = np.concatenate(parts) if are_alike else as_objects([*chain(*map(as_texts, parts))])
    return numbered(labels)


class LabelIndex:
    """Finds labels among some distinct ones. Those of another type are compared as text."""

    def __init__(self, labels: Array) -> None:
        self._labels = labels

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self._labels)

    @cached_property
    def _texts(self) -> LevelIndex:
        return LevelIndex(as_texts(self._labels))

    def positions(self, wanted: Array, are_cells: bool = False) -> Array:
        """With -1 for each that is not among them. Text spells numbers only in a file's cells."""
        labels = self._labels
        if labels.dtype.kind != wanted.dtype.kind or labels.dtype.hasobject:
            is_text = not are_cells and all(isinstance(label, str) for label in wanted[:1])
            return self._texts.positions(as_texts(wanted), is_text)
        found = self._order[
            np.minimum(labels.searchsorted(wanted, sorter=self._order), len(labels) - 1)
        ]
        return np.where(labels[found] == wanted, found, -1)


def _without_twins(labels: Array, codes: Array) -> Numbered:
    if not labels.dtype.hasobject or len(set(map(type, labels))) < 2:
        return labels, codes
    labels, positions = merged(labels)
    return labels, np.append(positions, -1)[codes]

"""From a label for each row to sorted keys, and the rows of each."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from _gdcore import sort_by_code
from gdcore._sources.row_labels import (
    as_objects,
    as_python,
    columns_of,
    gaps_in,
    inverse_of,
    is_arrow,
    numbered,
    refuse_gaps,
)
from gdcore._typing import Array

Coded = tuple[Array, Array]  # the sorted keys, and the position of each row's


class Grouping(NamedTuple):
    """The rows of `keys[k]` are `order[starts[k]:stops[k]]`, or that very range if no `order`."""

    keys: Array
    starts: Array
    stops: Array
    order: Array | None = None

    def codes(self) -> Array:
        """The position of each row's key."""
        sequence = np.argsort(self.starts)
        codes = sequence.repeat((self.stops - self.starts)[sequence])
        return codes if self.order is None else codes[inverse_of(self.order)]


def grouped(groups: Any, n_rows: int) -> Grouping:
    """Rows that already lie together, in any order of their labels, are not sorted."""
    columns = _columns(groups, n_rows)
    if any(is_arrow(c) or (isinstance(c, np.ndarray) and c.dtype.hasobject) for c in columns):
        keys, codes = combined(list(map(_coded, columns)))  # objects compare no quicker
        return grouped(codes, n_rows)._replace(keys=keys)

    is_first = np.zeros(n_rows, bool)
    is_first[0] = True
    for column in columns:
        is_first[1:] |= np.asarray(column[1:] != column[:-1], bool)
    if 2 * np.count_nonzero(is_first) > n_rows:
        keys, codes = combined(list(map(_coded, columns)))
    else:
        bounds = np.append(np.flatnonzero(is_first), n_rows)
        keys, codes = combined([_coded(column[bounds[:-1]]) for column in columns])
        if len(keys) == len(codes):
            runs = inverse_of(codes)
            return Grouping(keys, bounds[runs], bounds[runs + 1])
        codes = codes.repeat(np.diff(bounds))
    order, bounds = sort_by_code(codes, len(keys))
    return Grouping(keys, bounds[:-1], bounds[1:], order)


def coded(groups: Any, n_rows: int) -> Coded:
    """Of labels in any form."""
    return combined(list(map(_coded, _columns(groups, n_rows))))


def combined(columns: list[Coded]) -> Coded:
    """Of several columns together. Their keys are then tuples."""
    if len(columns) == 1:
        return columns[0]
    codes = columns[0][1]
    for keys, more in columns[1:]:
        codes = _coded(codes.astype(np.int64) * len(keys) + more)[1]
    examples = np.empty(codes.max(initial=-1) + 1, int)
    examples[codes] = np.arange(len(codes))
    cells = (as_python(keys[positions[examples]]) for keys, positions in columns)
    return as_objects(list(zip(*cells, strict=True))), codes


def _columns(groups: Any, n_rows: int) -> list[Any]:
    for column in (columns := columns_of("groups", groups, n_rows)):
        refuse_gaps("groups", gaps_in(column))
    return columns


def _coded(column: Any) -> Coded:
    if isinstance(column, np.ndarray) and not column.dtype.hasobject and _are_sorted(column):
        return column, np.arange(len(column))
    distinct, codes = numbered(column)
    refuse_gaps("groups", codes.min(initial=0) < 0 and codes < 0)
    with suppress(TypeError):
        if _are_sorted(distinct):
            return distinct, codes
    if not distinct.dtype.hasobject:
        keys, ranks = np.unique(distinct, return_inverse=True)
        return keys, ranks[codes]
    values = distinct.tolist()
    try:
        sequence = sorted(range(len(values)), key=values.__getitem__)
    except TypeError:
        sequence = sorted(range(len(values)), key=lambda k: (str(type(values[k])), str(values[k])))
    return distinct[sequence], inverse_of(sequence)[codes]


def _are_sorted(values: Array) -> bool:
    return bool((values[:-1] < values[1:]).all())

"""From a label for each row to sorted keys, and the rows of each."""

import sys
from collections import defaultdict
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple, NoReturn

import numpy as np

from _gdcore import number_labels, sort_by_code
from gdcore._sources.frames import is_frame
from gdcore._typing import Array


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
        if self.order is not None:
            codes[self.order] = codes.copy()
        return codes


def grouped(groups: Any, n_rows: int) -> Grouping:
    """Rows that already lie together, in any order of their labels, are not sorted."""
    labels, keys = _checked(groups, n_rows), None
    if is_frame(labels) or (isinstance(labels, np.ndarray) and labels.dtype.hasobject):
        keys, labels = _coded(labels)
    is_first = np.ones(n_rows, bool)
    is_first[1:] = np.asarray(labels[1:] != labels[:-1])
    if 2 * np.count_nonzero(is_first) <= n_rows:
        bounds = np.append(np.flatnonzero(is_first), n_rows)
        heads = labels[bounds[:-1]]
        keys, codes = _coded(heads) if keys is None else (keys, heads)
        if len(keys) == len(heads):
            runs = _inverse(codes)
            return Grouping(keys, bounds[runs], bounds[runs + 1])
        codes = codes.repeat(np.diff(bounds))
    else:
        keys, codes = _coded(labels) if keys is None else (keys, labels)
    order, bounds = sort_by_code(codes, len(keys))
    return Grouping(keys, bounds[:-1], bounds[1:], order)


def coded(groups: Any, n_rows: int) -> tuple[Array, Array]:
    """The sorted keys, and the position of each row's key."""
    return _coded(_checked(groups, n_rows))


def combined(columns: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The same for several columns of labels, each already coded. The keys are tuples."""
    codes = columns[0][1]
    for keys, more in columns[1:]:
        codes = _coded(codes.astype(np.int64) * len(keys) + more)[1]
    examples = np.empty(codes.max(initial=-1) + 1, int)
    examples[codes] = np.arange(len(codes))
    # A date would become an integer in `tolist`.
    parts = (keys[positions[examples]] for keys, positions in columns)
    cells = (part if part.dtype.kind in "mM" else part.tolist() for part in parts)
    return as_objects(list(zip(*cells, strict=True))), codes


def names_of(groups: Any) -> tuple[str, ...] | None:
    """Those of the columns that hold the labels."""
    if hasattr(type(groups), "columns"):
        return tuple(map(str, groups.columns))
    name = getattr(groups, "name", None) if not hasattr(groups, "chunks") else None
    return (name,) if isinstance(name, str) and name else None


def as_objects(values: Any) -> Array:
    """A vector, even of tuples."""
    return np.fromiter(values, object, len(values))


def as_keys(values: list[Any]) -> Array:
    """Numbers and dates of one type as an array of that type, and anything else as objects."""
    kinds = set(map(type, values))
    is_plain = len(kinds) == 1 and isinstance(values[0], (int, float, np.number, np.datetime64))
    return np.array(values) if is_plain else as_objects(values)


def _checked(groups: Any, n_rows: int) -> Any:
    """A frame, a series that its own library can code, or a vector."""
    if isinstance(groups, (str, bytes)) or not hasattr(groups, "__len__"):
        raise TypeError(f"groups must hold a label for each row; got {groups!r}")
    if len(groups) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but groups has {len(groups)}; give one label for each row"
        )
    if is_frame(groups):
        if not len(groups.columns):
            raise ValueError("groups has no columns; give at least one column of labels")
        return groups
    if hasattr(groups, "null_count") and hasattr(groups, "to_physical"):  # Polars
        if groups.null_count():
            _refuse_missing(groups.is_null().arg_max())
        if not (
            groups.dtype.is_numeric() or groups.dtype.is_temporal() or groups.dtype.is_nested()
        ):
            return groups if str(groups.dtype) != "Boolean" else groups.to_numpy()
    elif hasattr(groups, "factorize") and not isinstance(groups.dtype, np.dtype):  # pandas
        cells = sys.modules["pandas"].array(groups, copy=False)
        if (is_missing := np.asarray(cells.isna())).any():
            _refuse_missing(is_missing.argmax())
        return cells
    if np.ma.is_masked(groups):
        _refuse_missing(np.argwhere(groups.mask)[0, 0])

    labels = as_objects(groups) if isinstance(groups, (list, tuple)) else np.asarray(groups)
    if labels.ndim > 2 or labels.size < n_rows:
        raise ValueError(f"groups must hold a label for each row; got shape {labels.shape}")
    if labels.ndim == 2 and labels.shape[1] > 1:
        return as_objects(list(map(tuple, labels.tolist())))
    labels = labels.reshape(n_rows)
    if labels.dtype.kind in "fcmM" and (is_missing := np.isnan(labels)).any():
        _refuse_missing(is_missing.argmax())
    return as_objects(labels.tolist()) if labels.dtype.kind in "VT" else labels


def _coded(labels: Any) -> tuple[Array, Array]:
    if is_frame(labels):
        columns = labels.get_columns() if hasattr(labels, "get_columns") else None
        columns = columns or [column for _, column in labels.items()]
        parts = [coded(column, len(labels)) for column in columns]
        return combined(parts) if parts[1:] else parts[0]
    if isinstance(labels, np.ndarray) and not labels.dtype.hasobject and _are_sorted(labels):
        return labels, np.arange(len(labels))

    distinct, codes = _numbered(labels)
    if not distinct.dtype.hasobject:
        keys, ranks = np.unique(distinct, return_inverse=True)  # which also merges 0.0 and -0.0
        return keys, codes if _are_sorted(distinct) else ranks[codes]
    with suppress(TypeError):
        if _are_sorted(distinct):
            return distinct, codes
    values = distinct.tolist()
    try:
        sequence = sorted(range(len(values)), key=values.__getitem__)
    except TypeError:
        sequence = sorted(range(len(values)), key=lambda k: (str(type(values[k])), str(values[k])))
    return distinct[sequence], _inverse(sequence)[codes]


def _numbered(labels: Any) -> tuple[Array, Array]:
    """The distinct labels in any order, and the position of each row's."""
    if hasattr(labels, "factorize"):
        codes, distinct = sys.modules["pandas"].factorize(labels, sort=True)
        return np.asarray(distinct), codes
    if hasattr(labels, "to_physical"):
        return _numbered_by_hash(labels)
    if not labels.dtype.hasobject:
        wide = {"U": "U2", "S": "S8", "f": "f8"}.get(labels.dtype.kind, "i8")
        codes, firsts = number_labels(labels if labels.itemsize >= 8 else labels.astype(wide))
        return labels[firsts], codes

    numbers = defaultdict[Any, int](count().__next__)
    try:
        codes = np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels))
    except TypeError as error:
        raise TypeError(
            f"groups must hold labels such as numbers, text or tuples ({error})"
        ) from None
    for k, label in enumerate(numbers):
        if label is None or type(label).__name__ == "NAType" or label != label:
            _refuse_missing((codes == k).argmax())
    return as_keys(list(numbers)), codes


def _numbered_by_hash(series: Any) -> tuple[Array, Array]:
    """For Polars, whose own ways take five times as long. A collision is met with another seed."""
    for seed in count():
        codes, firsts = number_labels(series.hash(seed).to_numpy())
        distinct = series.gather(firsts)
        if distinct.gather(codes).equals(series):
            break
    sequence = distinct.arg_sort().to_numpy()
    return distinct.gather(sequence).to_numpy(), _inverse(sequence)[codes]


def _inverse(permutation: Any) -> Array:
    inverse = np.empty(len(permutation), int)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def _are_sorted(values: Any) -> bool:
    values = np.asarray(values)
    return bool((values[:-1] < values[1:]).all())


def _refuse_missing(row: Any) -> NoReturn:
    raise ValueError(
        f"groups has a missing label at row {row}. Drop those rows, or give them a label."
    )

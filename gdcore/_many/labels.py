"""Labels of groups, in whatever form they came, as columns that can be compared and numbered.

A column is a NumPy vector, a pandas extension array, or a Polars series of text.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from _gdcore import number_labels
from gdcore._typing import Array


def columns_of(groups: Any, n_rows: int) -> list[Any]:
    """One or more columns, with a label in every row."""
    if isinstance(groups, (str, bytes)) or not hasattr(groups, "__len__"):
        raise TypeError(f"groups must hold a label for each row; got {groups!r}")
    if len(groups) != n_rows:
        are_names = isinstance(groups, list) and all(isinstance(name, str) for name in groups[:9])
        raise ValueError(
            f"X has {n_rows} rows but groups has {len(groups)}; give one label for each row"
            + ", or a frame of several columns of labels" * are_names
        )
    if not (columns := [_as_column(part) for part in _parts(groups)]):
        raise ValueError("groups has no columns; give at least one column of labels")
    return columns


def _parts(groups: Any) -> Sequence[Any]:
    """The columns of anything that has several."""
    if hasattr(groups, "to_physical"):  # a Polars series
        return groups.struct.unnest().get_columns() if hasattr(groups.dtype, "fields") else [groups]
    if hasattr(type(groups), "get_columns"):
        return groups.get_columns()
    if hasattr(type(groups), "column_names"):  # Arrow
        return groups.columns
    if hasattr(type(groups), "columns"):
        return [column for _, column in groups.items()]
    if hasattr(groups, "get_level_values"):
        return [groups.get_level_values(k) for k in range(groups.nlevels)]
    if isinstance(groups, np.ndarray) and groups.dtype.names:
        return [groups[name] for name in groups.dtype.names]
    return list(np.asanyarray(groups).T) if getattr(groups, "ndim", 1) == 2 else [groups]


def _as_column(values: Any) -> Any:
    if hasattr(values, "to_physical"):
        _refuse_missing(values.is_null().to_numpy() if values.null_count() else False)
        kind = str(values.dtype)
        if kind.startswith(("String", "Categorical", "Enum")):
            return values.cast(str)
        values = values.to_list() if kind.endswith("Int128") else values
    elif hasattr(values, "factorize") and not isinstance(values.dtype, np.dtype):
        cells = sys.modules["pandas"].array(values, copy=False)
        _refuse_missing(cells.isna())
        return cells
    elif hasattr(values, "null_count"):  # Arrow, whose integers would become floats
        _refuse_missing(values.is_null() if values.null_count else False)
    _refuse_missing(np.ma.getmask(values))

    labels = as_objects(values) if isinstance(values, (list, tuple)) else np.asarray(values)
    if labels.ndim != 1:
        raise ValueError(f"groups must hold a label for each row; got shape {np.shape(values)}")
    _refuse_missing(np.isnan(labels) if labels.dtype.kind in "fcmM" else False)
    return labels.astype(object) if labels.dtype.kind == "T" else labels


def numbered(column: Any) -> tuple[Array, Array]:
    """A column's distinct labels, and the position of each row's. Libraries sort their own."""
    if hasattr(column, "factorize"):
        codes, distinct = sys.modules["pandas"].factorize(column, sort=True)
        return np.asarray(distinct), codes
    if hasattr(column, "to_physical"):
        return _numbered_by_hash(column)
    if column.dtype.hasobject:
        return _numbered_objects(column)
    wide = {"U": "U2", "S": "S8", "f": "f8"}.get(column.dtype.kind, "i8")
    codes, firsts = number_labels(column if column.itemsize >= 8 else column.astype(wide))
    return column[firsts], codes


def _numbered_by_hash(series: Any) -> tuple[Array, Array]:
    """For Polars, whose own ways take five times as long. A collision is met with another seed."""
    for seed in count():
        codes, firsts = number_labels(series.hash(seed).to_numpy())
        distinct = series.gather(firsts)
        if distinct.gather(codes).equals(series):
            break
    sequence = distinct.arg_sort().to_numpy()
    return distinct.gather(sequence).to_numpy(), inverse_of(sequence)[codes]


def _numbered_objects(labels: Array) -> tuple[Array, Array]:
    numbers = defaultdict[Any, int](count().__next__)
    try:
        codes = np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels))
    except TypeError as error:
        raise TypeError(
            f"groups must hold labels such as numbers, text or tuples ({error})"
        ) from None
    if any(are_missing := list(map(_is_missing, numbers))):
        _refuse_missing(np.array(are_missing)[codes])
    return as_keys(list(numbers)), codes


def _is_missing(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_is_missing, label))
    return label is None or type(label).__name__ == "NAType" or bool(label != label)


def _refuse_missing(is_missing: Any) -> None:
    if np.any(is_missing := np.asarray(is_missing)):
        raise ValueError(
            f"groups has a missing label at row {is_missing.argmax()}. Drop those rows, or give "
            "them a label."
        )


def names_of(groups: Any) -> tuple[str, ...] | None:
    """Those of the columns that hold the labels."""
    kind = type(groups)
    several = next((a for a in ("column_names", "columns", "names") if hasattr(kind, a)), None)
    if several:
        names = list(getattr(groups, several))
        return None if None in names else tuple(map(str, names))
    name = (
        None
        if hasattr(groups, "dask") and hasattr(groups, "chunks")
        else getattr(groups, "name", None)
    )
    return (name,) if isinstance(name, str) and name else None


def split_off(X: Any, names: Sequence[str]) -> tuple[Any, Any]:
    """A frame without some columns of labels, and those."""
    columns = list(X.columns) if hasattr(type(X), "columns") else []
    if absent := [name for name in names if name not in columns]:
        raise ValueError(f"groups names the column {absent[0]!r}, which X lacks; it has {columns}")
    rest = X.drop(names) if hasattr(type(X), "get_columns") else X.drop(columns=list(names))
    return rest, X[list(names)] if names[1:] else X[names[0]]


def as_objects(values: Any) -> Array:
    """A vector, even of tuples."""
    return np.fromiter(values, object, len(values))


def as_keys(values: list[Any]) -> Array:
    """Numbers or dates of one type as an array that holds them exactly; else, as objects."""
    if len(set(map(type, values))) == 1 and isinstance(values[0], (int, float, np.generic)):
        keys = np.array(values)
        if keys.dtype.kind != "f" or not isinstance(values[0], int):
            return keys
    return as_objects(values)


def inverse_of(permutation: Any) -> Array:
    """Where each number stands in it."""
    inverse = np.empty(len(permutation), int)
    inverse[permutation] = np.arange(len(permutation))
    return inverse

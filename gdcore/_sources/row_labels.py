"""A label for each row, in whatever form it came, as columns that can be compared and numbered.

A column is a NumPy vector, a pandas extension array, or a Polars or Arrow one of text.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from _gdcore import number_labels
from gdcore._typing import Array

Numbered = tuple[Array, Array]  # the distinct labels, and the position of each row's


def columns_of(name: str, labels: Any, n_rows: int) -> list[Any]:
    """One or more columns, with a label or a missing value in every row."""
    if isinstance(labels, (str, bytes)) or not hasattr(labels, "__len__"):
        raise TypeError(f"{name} must hold a label for each row; got {labels!r}")
    if len(labels) != n_rows:
        are_names = isinstance(labels, list) and all(isinstance(item, str) for item in labels[:9])
        raise ValueError(
            f"X has {n_rows} rows but {name} has {len(labels)}; give one label for each row"
            + ", or a frame of several columns of labels" * are_names
            + ", or a list of distinct names of columns of X" * (name == "absorb")
        )
    if not (columns := [as_column(part) for part in parts_of(labels)]):
        raise ValueError(f"{name} has no columns; give at least one column of labels")
    if any(getattr(column, "ndim", 1) != 1 for column in columns):
        raise ValueError(f"{name} must hold a label for each row; got shape {np.shape(labels)}")
    return columns


def parts_of(groups: Any) -> Sequence[Any]:
    """The columns of anything that has several."""
    if hasattr(groups.__class__, "get_columns"):
        return groups.get_columns()
    if hasattr(groups.__class__, "column_names"):  # Arrow
        return groups.columns
    if hasattr(groups.__class__, "columns"):
        return [column for _, column in groups.items()]
    if hasattr(groups, "to_physical"):  # a Polars series
        return groups.struct.unnest().get_columns() if hasattr(groups.dtype, "fields") else [groups]
    if hasattr(groups, "get_level_values"):
        return [groups.get_level_values(k) for k in range(groups.nlevels)]
    if isinstance(groups, np.ndarray) and groups.dtype.names:
        return [groups[name] for name in groups.dtype.names]
    return list(np.asanyarray(groups).T) if getattr(groups, "ndim", 1) == 2 else [groups]


def is_arrow(values: Any) -> bool:
    """Whether this is an Arrow array, in chunks or not."""
    return hasattr(values, "dictionary_encode")


def as_column(values: Any) -> Any:
    """Integers with gaps become objects, since as floats they could merge."""
    if str(getattr(values, "dtype", "")).startswith(("dictionary", "string_view")):  # in pandas
        values = sys.modules["pandas"].array(values, copy=False).__arrow_array__()
    if hasattr(values, "to_physical"):
        kind = str(values.dtype)
        if kind.startswith(("Struct", "List", "Array")):
            raise TypeError(f"rows need labels such as numbers or text; got {kind}")
        if kind.startswith(("String", "Categorical", "Enum")):
            return values.cast(str)
        values = values.to_list() if kind.endswith("Int128") or values.null_count() else values
    elif hasattr(values, "factorize") and not isinstance(values.dtype, np.dtype):
        return sys.modules["pandas"].array(values, copy=False)
    elif is_arrow(values) and str(values.type).startswith(("str", "large_str", "dictionary")):
        return values
    elif is_arrow(values) and values.null_count:
        values = values.to_pylist()
    elif isinstance(values, np.ma.MaskedArray) and values.mask.any():
        values = values.tolist()
    labels = as_objects(values) if isinstance(values, (list, tuple)) else np.asarray(values)
    return labels.astype(object) if labels.dtype.kind == "T" else labels


def numbered(column: Any) -> Numbered:
    """A missing label has the position -1. Libraries sort their own labels."""
    if hasattr(column, "factorize"):
        codes, distinct = sys.modules["pandas"].factorize(column, sort=True)
        return np.asarray(distinct), codes
    if hasattr(column, "to_physical"):
        distinct, codes = _numbered_by_hash(column)
    elif is_arrow(column):
        distinct, codes = _numbered_by_arrow(column)
    elif column.dtype.hasobject:
        distinct, codes = _numbered_objects(column)
    else:
        wide = {"U": "U2", "S": "S8", "f": "f8"}.get(column.dtype.kind, "i8")
        plain = column + 0.0 if column.dtype.kind == "f" else column  # which makes -0.0 zero
        codes, firsts = number_labels(plain if column.itemsize >= 8 else plain.astype(wide))
        distinct = plain[firsts]
    is_missing = list(map(_is_missing, distinct)) if distinct.dtype.hasobject else gaps_in(distinct)
    if not np.any(is_missing):
        return distinct, codes
    is_present = np.logical_not(is_missing)
    return distinct[is_present], np.where(is_present, is_present.cumsum() - 1, -1)[codes]


def gaps_in(column: Any) -> Any:
    """Which labels are missing; or False. In objects and Arrow, only `numbered` finds them."""
    if hasattr(column, "factorize"):
        return column.isna()
    if hasattr(column, "to_physical"):
        return column.null_count() and column.is_null().to_numpy()
    return not is_arrow(column) and column.dtype.kind in "fcmM" and np.isnan(column)


def _numbered_by_hash(series: Any) -> tuple[Array, Array]:
    """For Polars, whose own ways take five times as long. A collision is met with another seed."""
    for seed in count():
        codes, firsts = number_labels(series.hash(seed).to_numpy())
        distinct = series.gather(firsts)
        if distinct.gather(codes).equals(series):
            break
    sequence = distinct.arg_sort().to_numpy()
    return distinct.gather(sequence).to_numpy(), inverse_of(sequence)[codes]


def _numbered_by_arrow(column: Any) -> Numbered:
    """A dictionary may hold values that no row has, or the same one twice."""
    pa = sys.modules["pyarrow"]
    encoded = pa.chunked_array(getattr(column, "chunks", [column]), column.type).dictionary_encode()
    encoded = encoded.unify_dictionaries().combine_chunks()
    positions = np.asarray(encoded.indices.cast(pa.int64()).fill_null(len(encoded.dictionary)))
    codes, firsts = number_labels(positions)
    distinct, merged = _numbered_objects(
        as_objects([*encoded.dictionary.to_pylist(), None])[positions[firsts]]
    )
    return distinct, merged[codes]


def _numbered_objects(labels: Array) -> tuple[Array, Array]:
    numbers = defaultdict[Any, int](count().__next__)
    try:
        codes = np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels))
    except TypeError as error:
        raise TypeError(f"rows need labels such as numbers, text or tuples ({error})") from None
    return as_keys(list(numbers)), codes


def _is_missing(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_is_missing, label))
    return label is None or type(label).__name__ == "NAType" or bool(label != label)


def refuse_gaps(name: str, is_missing: Any, remedy: str = "Drop those rows") -> None:
    """Name the first row without a label."""
    if np.any(is_missing := np.asarray(is_missing)):
        row = is_missing.argmax()
        raise ValueError(
            f"{name} has a missing label at row {row}. {remedy}, or give them a label."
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


def split_off(X: Any, names: Sequence[str], argument: str = "groups") -> tuple[Any, Any]:
    """A frame without some columns of labels, and those."""
    labels = named_columns(X, names, argument)
    return without_columns(X, names), labels


def named_columns(X: Any, names: Sequence[str], argument: str) -> Any:
    """One column of a frame, or a frame of several."""
    columns = list(
        X.column_names if hasattr(X.__class__, "column_names") else getattr(X, "columns", ())
    )
    if absent := [name for name in names if name not in columns]:
        raise ValueError(
            f"{argument} names the column {absent[0]!r}, which X lacks; it has {columns}"
        )
    if not names[1:]:
        return X[names[0]]
    return X[list(names)] if hasattr(X.__class__, "iloc") else X.select(names)


def without_columns(X: Any, names: Sequence[str]) -> Any:
    """The rest of a frame."""
    if hasattr(X.__class__, "iloc"):
        return X.drop(columns=list(names))
    if hasattr(X, "column_names"):
        return X.select([name for name in X.column_names if name not in names])
    return X.drop(names)


def as_objects(values: Any) -> Array:
    """A vector, even of tuples."""
    return np.fromiter(values, object, len(values))


def as_python(keys: Array) -> list[Any]:
    """As `tolist`, which would turn times in nanoseconds into integers."""
    if keys.dtype.kind in "mM" and np.datetime_data(keys.dtype)[0] == "ns":
        coarse = keys.astype(f"{keys.dtype.kind}8[us]")
        return coarse.tolist() if (coarse == keys).all() else list(keys)
    return keys.tolist()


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

"""pandas and Polars frames as lists of columns, without importing either library."""

from typing import Any, Self

import numpy as np

import _gdcore
from gdcore._sources.inputs import as_numbers, remedy, storage_eps
from gdcore._sources.labels import Labels, column_labels, positions_of
from gdcore._typing import EPS, Array


def is_frame(values: Any) -> bool:
    """Whether this is a pandas or Polars data frame."""
    kind = type(values)  # attribute look-ups on a lazy frame would run its query
    return hasattr(kind, "columns") and (hasattr(kind, "iloc") or hasattr(kind, "get_columns"))


class Frame:
    """Numeric columns, left where they lie. A column is an array, or gives one when sliced."""

    def __init__(self, columns: list[Any], storage_eps: Array, labels: Labels, n_rows: int) -> None:
        self._columns, self.storage_eps, self.labels = columns, storage_eps, labels
        self.shape = n_rows, len(columns)

    @classmethod
    def of(cls, name: str, frame: Any, wanted: Labels | None = None) -> Self:
        """The columns of a pandas or Polars frame; if it has names, only those `wanted`."""
        labels = column_labels(frame.columns)
        if wanted and (positions := positions_of(name, wanted, labels)):
            by_position = frame.iloc if hasattr(frame, "iloc") else frame
            frame, labels = by_position[:, positions], wanted
        if hasattr(frame, "iloc"):
            pairs = [_from_pandas(name, label, series) for label, series in frame.items()]
        else:
            pairs = [_from_polars(name, series) for series in frame.get_columns()]
        columns, eps = [column for column, _ in pairs], np.array([eps for _, eps in pairs])
        return cls(columns, eps, labels, len(frame))

    def is_readable(self) -> bool:
        """Whether the kernels can read all the columns in place."""
        return all(isinstance(column, np.ndarray) for column in self._columns) and _are_alike(
            self._columns
        )

    def rows(self, start: int, stop: int) -> list[Array]:
        """These rows of each column, in a form that the kernels read."""
        columns = [_to_array(column[start:stop]) for column in self._columns]
        if _are_alike(columns):
            return columns
        return [np.require(column, np.float64, ["C", "A"]) for column in columns]


def _are_alike(columns: list[Array]) -> bool:
    kinds = {(column.dtype, column.strides) for column in columns}
    return len(kinds) == 1 and all(map(_gdcore.is_readable, columns))


def _from_pandas(name: str, label: Any, series: Any) -> tuple[Any, float]:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiubO":
        column = as_numbers(f"{name} column {label!r}", series.to_numpy())
        return column, storage_eps(column.dtype)
    if dtype.kind in "fiub":  # nullable, sparse or Arrow-backed
        stored = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", np.dtype(np.float64)))
        return series.array, storage_eps(stored)
    raise _not_numeric(name, label, dtype)


def _from_polars(name: str, series: Any) -> tuple[Any, float]:
    dtype = series.dtype
    if not (dtype.is_numeric() or str(dtype) == "Boolean"):
        raise _not_numeric(name, series.name, dtype)
    if not dtype.is_float():
        return _PolarsColumn(series), EPS
    eps = storage_eps(np.dtype(str(dtype).lower()))
    is_one_buffer = series.n_chunks() == 1 and not series.null_count()
    return series.to_numpy() if is_one_buffer else _PolarsColumn(series), eps


class _PolarsColumn:
    """Converts a slice at a time; nulls become NaN."""

    def __init__(self, series: Any) -> None:
        self._series = series

    def __getitem__(self, rows: slice) -> Array:
        return self._series[rows].cast(float).to_numpy()


def _to_array(column: Any) -> Array:
    if isinstance(column, np.ndarray):
        return column
    if hasattr(column, "sp_values"):
        return np.asarray(column, np.float64)
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def _not_numeric(name: str, label: Any, dtype: Any) -> TypeError:
    return TypeError(f"{name} column {label!r} holds {dtype}, not real numbers. {remedy(dtype)}")

"""One column of a frame, as Narwhals gives it: numbers where they lie, or labels as codes."""

from collections.abc import Sequence
from numbers import Number
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np

from gdcore._sources.inputs import as_numbers, storage_eps
from gdcore._sources.levels import Seen, plain_level
from gdcore._sources.row_labels import as_column, as_python, numbered
from gdcore._typing import EPS, Array

LOOKED_AT_ROWS = 1 << 14  # before all of them, in case these already have every level


class Chunked:
    """A column in several arrays. A slice within one of them is a view."""

    def __init__(self, chunks: Sequence[Array]) -> None:
        self._chunks = [chunk for chunk in chunks if len(chunk)]
        self.starts = np.cumsum([0, *map(len, self._chunks)])

    def __getitem__(self, rows: slice) -> Array:
        first, last = np.searchsorted(self.starts[1:-1], [rows.start, rows.stop - 1], "right")
        parts = [
            self._chunks[k][max(rows.start - start, 0) : rows.stop - start]
            for k, start in enumerate(self.starts[first : last + 1].tolist(), first)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Labelled(NamedTuple):
    """Each row's position among `texts`, which is -1 if it is missing."""

    codes: Array
    texts: list[str]
    order: list[str] | None  # if its type declares one

    @classmethod
    def of(cls, series: Any) -> Self:
        """From a column of any type."""
        native = series.to_native()
        if hasattr(native, "iloc") and str(native.dtype) == "category":
            texts = _as_texts(native.array.categories)
            return cls(native.array.codes, texts, texts)
        distinct, codes = numbered(as_column(native))
        return cls(codes, _as_texts(distinct), _declared_order(series))

    def seen(self, counts: Array | None) -> Seen:
        """Among the rows that count, or all."""
        is_seen = np.zeros(len(self.texts) + 1, bool)
        for rows in (slice(LOOKED_AT_ROWS), slice(LOOKED_AT_ROWS, None)):
            if not is_seen[:-1].all():
                is_seen[self.codes[rows] if counts is None else self.codes[rows][counts[rows]]] = (
                    True
                )
        return Seen({self.texts[k] for k in np.flatnonzero(is_seen[:-1])}, self.order)


def holds_labels(series: Any) -> bool:
    """Whether it has text or categories. Objects count as text unless some are numbers."""
    native = series.to_native()
    if isinstance(getattr(native, "dtype", None), np.dtype):
        kinds = set(map(type, native.dropna().to_numpy())) if native.dtype.kind == "O" else ()
        has_text = any(issubclass(kind, str) for kind in kinds)
        return has_text and not any(issubclass(kind, Number) for kind in kinds)
    return series.dtype in (nw.String, nw.Categorical, nw.Enum)


def numbers_in(name: str, series: Any) -> tuple[Any, float] | None:
    """Something that gives arrays when sliced, with NaN for nulls; and its storage eps."""
    native, kind = series.to_native(), series.dtype
    stored: Any = getattr(native, "dtype", None)
    if isinstance(stored, np.dtype):
        column = as_numbers(name, native.to_numpy()) if stored.kind in "fiubO" else None
        return None if column is None else (column, storage_eps(column.dtype))
    if hasattr(stored, "subtype") and stored.kind in "fiub":  # pandas' sparse arrays
        return native.array, storage_eps(stored.subtype)
    n_nulls = series.null_count()
    if not (kind.is_numeric() or kind == nw.Boolean or n_nulls == len(series)):
        return None
    eps = storage_eps(np.dtype(str(kind).lower())) if kind.is_float() else EPS
    if n_nulls == len(series):
        return np.full(n_nulls, np.nan), eps
    if n_nulls or kind in (nw.Decimal, nw.Int128, nw.UInt128):
        series = series.cast(nw.Float64)
    chunks = _chunks(series.to_native())
    return (Chunked(list(map(np.asarray, chunks))) if chunks[1:] else series.to_numpy()), eps


def _declared_order(series: Any) -> list[str] | None:
    if series.dtype == nw.Enum:
        return _as_texts(series.dtype.categories)
    chunks = _chunks(series.to_native()) if series.dtype == nw.Categorical else ()
    if not (chunks and getattr(getattr(chunks[0], "type", None), "ordered", False)):
        return None
    return _as_texts(label for chunk in chunks for label in chunk.dictionary.to_pylist())


def _chunks(native: Any) -> Sequence[Any]:
    """Narwhals would join them, in a copy."""
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):
        native = native.array.__arrow_array__()
    return native.get_chunks() if hasattr(native, "get_chunks") else getattr(native, "chunks", ())


def _as_texts(values: Any) -> list[str]:
    """Text stays as it is. Anything else is spelt as it would be in a file."""
    is_time = isinstance(values, np.ndarray) and values.dtype.kind in "mM"
    labels = as_python(values) if is_time else values
    return [str(label) if isinstance(label, str) else plain_level(str(label)) for label in labels]

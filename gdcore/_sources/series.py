"""One column of a frame: numbers where they lie, or labels as codes.

Where pandas holds a column in NumPy arrays, they are taken as they are, which is quicker.
Narwhals interprets all the others.
"""

import sys
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from numbers import Number
from typing import Any, NamedTuple, Self

import numpy as np

from gdcore._sources.inputs import as_numbers, storage_eps
from gdcore._sources.labels import is_series
from gdcore._sources.levels import Seen, as_texts
from gdcore._sources.row_labels import as_column, is_arrow, numbered
from gdcore._typing import EPS, Array

LOOKED_AT_ROWS = 1 << 14  # before all of them, in case these already have every level


class Chunked:
    """A column in several arrays. A slice within one of them is a view."""

    def __init__(self, chunks: Sequence[Array]) -> None:
        self._chunks = [chunk for chunk in chunks if len(chunk)]
        self.starts = [0, *accumulate(map(len, self._chunks))]

    def __getitem__(self, rows: slice) -> Array:
        first = bisect_right(self.starts, rows.start) - 1
        last = max(bisect_right(self.starts, rows.stop - 1), first + 1)
        pairs = zip(self._chunks[first:last], self.starts[first:last], strict=True)
        parts = [chunk[max(rows.start - top, 0) : rows.stop - top] for chunk, top in pairs]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Labelled(NamedTuple):
    """Each row's position among `texts`, which is -1 if it is missing."""

    codes: Array
    texts: list[str]
    order: list[str] | None  # if its type declares one

    @classmethod
    def of(cls, series: Any) -> Self:
        """From a column of any type."""
        if is_series(series) and series.dtype.name == "category":
            texts = as_texts(series.array.categories.to_numpy())
            return cls(series.array.codes, texts, texts)
        distinct, codes = numbered(as_column(series))
        return cls(codes, as_texts(distinct), _declared_order(series))

    def seen(self, counts: Array | None) -> Seen:
        """Among the rows that count, or all."""
        is_seen = np.zeros(len(self.texts) + 1, bool)
        for rows in (slice(LOOKED_AT_ROWS), slice(LOOKED_AT_ROWS, None)):
            if not is_seen[:-1].all():
                codes = self.codes[rows]
                is_seen[codes if counts is None else codes[counts[rows]]] = True
        return Seen({self.texts[k] for k in np.flatnonzero(is_seen[:-1])}, self.order)


def holds_labels(series: Any) -> bool:
    """Whether it has text or categories. Objects count as text unless some are numbers."""
    if is_series(series) and _is_masked(series.dtype):
        return False
    if not _is_numpy(series):
        return type(_wrapped(series).dtype).__name__ in ("String", "Categorical", "Enum")
    kinds = set(map(type, series.dropna().values)) if series.dtype.kind == "O" else ()
    has_text = any(issubclass(kind, str) for kind in kinds)
    return has_text and not any(issubclass(kind, Number) for kind in kinds)


def numbers_in(name: str, series: Any) -> tuple[Any, float] | None:
    """Something that gives arrays when sliced, with NaN for nulls; and its storage eps."""
    if _is_numpy(series):
        column = as_numbers(name, series.values) if series.dtype.kind in "fiubO" else None
        return None if column is None else (column, storage_eps(column.dtype))
    if is_series(series) and hasattr(series.dtype, "fill_value") and series.dtype.kind in "fiub":
        return series.array, storage_eps(series.dtype.subtype)  # sparse, and filled in by slices
    if is_series(series) and _is_masked(series.dtype):
        column = np.asarray(series.array)  # a view, unless some are missing
        column = series.to_numpy(float, na_value=np.nan) if column.dtype.kind == "O" else column
        return column, storage_eps(series.dtype.numpy_dtype)
    import narwhals as nw

    wrapped = _wrapped(series)
    kind, n_nulls = wrapped.dtype, wrapped.null_count()
    eps = storage_eps(np.dtype(str(kind).lower())) if kind.is_float() else EPS
    if n_nulls == len(series):
        return np.full(len(series), np.nan), eps
    if not (kind.is_numeric() or kind == nw.Boolean):
        return None
    if (n_nulls and kind == nw.Boolean) or kind in (nw.Decimal, nw.Int128, nw.UInt128):
        wrapped = wrapped.cast(nw.Float64)
    if not (chunks := list(map(_as_array, _chunks(wrapped.to_native())))):
        return wrapped.to_numpy(), eps
    return Chunked(chunks) if chunks[1:] else chunks[0], eps


def is_blank(values: Any) -> bool:
    """Whether some numbers are all missing."""
    values = np.asarray(values)
    return bool(np.isnan(values[0]) and np.isnan(values).all())


def _is_numpy(series: Any) -> bool:
    return is_series(series) and isinstance(series.dtype, np.dtype)


def _is_masked(kind: Any) -> bool:
    return hasattr(kind, "numpy_dtype") and not hasattr(kind, "pyarrow_dtype")


def _wrapped(series: Any) -> Any:
    import narwhals as nw

    if is_arrow(series) and not hasattr(series, "chunks"):
        series = sys.modules["pyarrow"].chunked_array([series])
    return nw.from_native(series, series_only=True)


def _chunks(series: Any) -> Sequence[Any]:
    """Those of a column in Arrow's layout, which Narwhals would join in a copy."""
    if is_series(series):
        return (
            series.array.__arrow_array__().chunks if hasattr(series.dtype, "pyarrow_dtype") else ()
        )
    return getattr(series, "chunks", [series]) if is_arrow(series) else series.get_chunks()


def _as_array(chunk: Any) -> Array:
    if not is_arrow(chunk):
        return chunk.to_numpy()
    if str(chunk.type) != "bool" or not len(chunk):
        return chunk.to_numpy(zero_copy_only=False)
    bits = np.frombuffer(chunk.buffers()[1], np.uint8)[chunk.offset // 8 :]  # Arrow is far slower
    skipped = chunk.offset % 8
    return np.unpackbits(bits, count=skipped + len(chunk), bitorder="little")[skipped:]


def _declared_order(series: Any) -> list[str] | None:
    if _is_numpy(series):
        return None
    if (categories := getattr(_wrapped(series).dtype, "categories", None)) is not None:
        return as_texts(categories)
    chunks = _chunks(series)
    if not (chunks and is_arrow(chunks[0]) and getattr(chunks[0].type, "ordered", False)):
        return None
    return as_texts(dict.fromkeys(v for chunk in chunks for v in chunk.dictionary.to_pylist()))

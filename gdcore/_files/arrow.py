"""Arrow columns as numbers and categories.

Reading never passes Python's or NumPy's values to Arrow, or calls `to_numpy` on an array: either
would spend longer importing pandas than most files take to read.
"""

import math
import re
from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from gdcore._files.base import FEW_TEXTS, Batch, Request, Tally
from gdcore._files.cells import SPACES, UNDECODED, Kind, kind_of, read_number
from gdcore._files.layout import ENCODING_REMEDY
from gdcore._typing import Array

MOST_JUDGED = 2000  # different cells in a batch of a watched column


def columns_in(request: Request) -> list[int]:
    """Each column that is asked for, once, with the numbers first."""
    return list(dict.fromkeys(chain(*request)))


def batch(
    columns: Any,
    request: Request,
    reader: NumberReader,
    decimal: str | None,
    locate: Callable[[int, int], tuple[str, str]],
) -> Batch:
    """From a record batch of `columns_in(request)`."""
    place, count = {j: k for k, j in enumerate(columns_in(request))}, len(request.numbers)
    numeric = columns if count == len(place) else columns.select(range(count))
    if set(numeric.schema.types) in ({pa.float64()}, {pa.float32()}):
        numbers = _matrix(numeric)
    else:
        numbers = np.empty((count, columns.num_rows))
        for row, j, column in zip(numbers, request.numbers, numeric.columns, strict=True):
            row[:] = reader.read(j, column, decimal)
    labels, watched, kept = ([columns.column(place[j]) for j in part] for part in request[1:])
    return Batch(numbers, list(map(coded, labels)), list(map(_tally, watched)), kept, locate)


def holds_numbers(kind: Any) -> bool:
    """Of an Arrow type."""
    kind, types = kind.value_type if pa.types.is_dictionary(kind) else kind, pa.types
    tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null
    return any(test(kind) for test in tests)


class NumberReader:
    """Reads the cells that the parser would not. A column keeps to the first currency it shows."""

    def __init__(self, na: tuple[str, ...]) -> None:
        self._na, self._currencies = na, dict[int, str]()

    def read(self, j: int, column: Any, decimal: str | None) -> Array:
        """Column j as doubles: NaN where missing, and infinite where a cell is no number."""
        if holds_numbers(column.type):
            return _floats(column)
        codes = _compute().ascii_trim_whitespace(_strings(column)).dictionary_encode("encode")
        cells, currency = codes.dictionary, self._currencies.get(j, "")
        # The commonest forms are stripped and converted by Arrow, which is ten times as quick.
        group, symbol = "." if decimal == "," else ",", f"(?:{re.escape(currency)})?"
        marked = rf"(\d+|[1-9]\d{{0,2}}(\{group}\d{{3}})+)(\{decimal}\d*)?" if decimal else r"\d+"
        pattern = rf"^-?{symbol}{marked}([eE][-+]?\d{{1,4}}|%)?$"
        is_plain = _compute().match_substring_regex(cells, pattern)
        plain = cells.filter(is_plain)
        for old, new in ((currency or group, ""), (group, ""), (",", "."), ("%", "e-2")):
            plain = _compute().replace_substring(plain, old, new)
        others = _texts(
            cells.filter(_compute().invert(is_plain), null_selection_behavior="emit_null")
        )
        values, mask = np.empty(len(cells)), _floats(is_plain) == 1
        values[mask], values[~mask] = _floats(plain), [self._read(j, c, decimal) for c in others]
        return values[_positions(codes)]

    def _read(self, j: int, cell: str, decimal: str | None) -> float:
        if cell.lower() in self._na:
            return math.nan
        value, currency = read_number(cell, decimal)
        is_foreign = currency and self._currencies.setdefault(j, currency) != currency
        return math.inf if is_foreign else value


def coded(column: Any) -> tuple[Array, list[str]]:
    """Each cell's position in a list of texts. A null is an empty text."""
    codes = _strings(column).dictionary_encode("encode")
    return _positions(codes), _texts(codes.dictionary, strip=False)


class Spellings:
    """The different cells of a column so far."""

    def __init__(self) -> None:
        self._known: list[Any] = []

    def add(self, columns: list[Any]) -> tuple[Array, list[str]]:
        """Each cell's position among them, and those that are new."""
        cells = pa.chunked_array([*self._known, *map(_strings, columns)], pa.string())
        chunks, n_known = cells.dictionary_encode("encode").chunks, sum(map(len, self._known))
        if not chunks:
            return np.empty(0, int), []
        self._known = [chunks[-1].dictionary]
        positions = np.concatenate(list(map(_positions, chunks)))
        return positions[n_known:], _texts(self._known[0][n_known:], strip=False)


def as_array(name: str, column: Any, n_rows: int) -> Any:
    """A kept column as an Arrow array, whose text is sure to be text."""
    try:
        if isinstance(column, str) and not UNDECODED.search(column):
            return pa.repeat(column, n_rows)
        column = column if isinstance(column, pa.Array) else pa.array(column)
        column.validate(full=True)
    except pa.ArrowInvalid, UnicodeError:
        raise ValueError(
            f"column {name!r} has a cell that is not text. {ENCODING_REMEDY}"
        ) from None
    return column


def _tally(column: Any) -> Tally:
    """Where nearly all cells differ, as dates and identifiers do, a sample speaks for the batch."""
    cells = judged = _strings(column).drop_null()
    if len(cells) > MOST_JUDGED:
        sample = pa.concat_arrays([cells.slice(k * len(cells) // 8, 16) for k in range(8)])
        judged = sample if len(sample.unique()) > FEW_TEXTS else cells
    counts, tally = judged.value_counts()[:MOST_JUDGED], Tally()
    for cell, count in zip(_texts(counts.field(0)), counts.field(1).to_pylist(), strict=True):
        if (kind := kind_of(cell)) is not Kind.EMPTY:
            (tally.numbers if kind is Kind.NUMBER else tally.texts).add(cell)
            tally.lead += count if kind is Kind.NUMBER else -count
    tally.lead = tally.lead * len(cells) // max(len(judged), 1)
    return tally


@cache
def _compute() -> Any:
    """It is slow to import, and plain numbers do not need it."""
    from pyarrow import compute

    return compute


def _matrix(columns: Any) -> Array:
    return columns.to_tensor(null_to_nan=True, row_major=False).to_numpy().T


def _floats(column: Any) -> Array:
    if not len(column):
        return np.empty(0)
    if pa.types.is_decimal(column.type):  # Arrow's direct cast does not round to the nearest
        column = _strings(column)
    doubles = column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)
    return _matrix(pa.RecordBatch.from_arrays([doubles], [""]))[0]


def _strings(column: Any) -> Any:
    return column if column.type == pa.string() else column.cast(pa.string(), safe=False)


def _positions(codes: Any) -> Array:
    return np.frombuffer(codes.indices.buffers()[1], np.int32, len(codes), 4 * codes.offset)


def _texts(cells: Any, strip: bool = True) -> list[str]:
    texts = [
        (c or b"").decode(errors="surrogateescape") for c in cells.view(pa.binary()).to_pylist()
    ]
    return [text.strip(SPACES) for text in texts] if strip else texts

"""Arrow's CSV parser, which alone decides where records and cells end.

A quote is special only at the start of a cell, and CR, LF and CRLF each end a line. Its one trap is
that a quote left open takes all that follows, so `records` gives that part back.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from gdcore._files.layout import ALIGNED

ALIGNED_CELL = re.compile(rb'(?:"[^"]*")+\S*|\S+')
END = b"\0end"  # a last line, which stands alone only if every quote above it was closed


def separator(delimiter: str) -> bytes:
    """What stands for the delimiter after `tidy`. Arrow takes only one byte."""
    return delimiter.encode() if delimiter.isascii() else b"\x1f"


def tidy(data: bytes, delimiter: str) -> bytes:
    """The same lines, without the padding that Arrow would take for content."""
    if delimiter == ALIGNED:
        cells = ALIGNED_CELL.findall if b'"' in data else bytes.split
        return b"\n".join(b" ".join(cells(line)) for line in with_lf(data).split(b"\n"))
    mark = separator(delimiter)
    if not delimiter.isascii():
        data = data.replace(delimiter.encode(), mark)
    if b'"' in data and _has_space_before_quote(np.frombuffer(data, np.uint8)):
        data = re.sub(re.escape(mark) + b' +"(?!")', lambda _: mark + b'"', data)
    return data


def _has_space_before_quote(values: Any) -> bool:
    return bool(((values[:-1] == ord(" ")) & (values[1:] == ord('"'))).any())


def with_lf(data: bytes) -> bytes:
    """Every line ending as LF. CR CR LF is what a CRLF becomes when it is converted again."""
    if b"\r" in data:
        return data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data


def records(data: bytes, delimiter: str) -> tuple[list[tuple[bytes, int]], bytes]:
    """Each record's text and number of cells, blank ones too; and any record left unfinished."""
    data, mark, longer = with_lf(data), separator(delimiter), {}

    def keep(row: Any) -> str:
        longer[row.number - 1] = row.text.encode("latin-1"), row.actual_columns
        return "skip"

    # Asked for one column, Arrow hands over every record that has more. Latin-1 carries any bytes.
    singles = _column(data.decode("latin-1").encode() + END + b"\n", mark, keep)
    cells = (cell.decode().encode("latin-1") for cell in singles)
    found = [
        longer.get(k) or (_quoted(next(cells), mark), 1) for k in range(len(singles) + len(longer))
    ]
    if found.pop() == (END, 1):
        return found, b""
    n_lines = sum(text.count(b"\n") + 1 for text, _ in found)
    return found, data.split(b"\n", n_lines)[-1]


def split(text: str, delimiter: str) -> list[list[str]]:
    """The cells of each finished record, however many it has."""
    found, _ = records(tidy(text.encode(errors="surrogateescape"), delimiter), delimiter)
    cells = iter(cells_of([record for record, _ in found], delimiter))
    return [[next(cells) for _ in range(count)] for _, count in found]


def cells_of(texts: list[bytes], delimiter: str) -> list[str]:
    """All the cells of these records. With delimiters and newlines swapped, they are one column."""
    mark = separator(delimiter)
    swap = bytes.maketrans(mark + b"\n", b"\n" + mark)
    cells = _column(b"".join(text.translate(swap) + b"\n" for text in texts), mark) if texts else []
    return [cell.translate(swap).decode(errors="surrogateescape") for cell in cells]


def is_a_record_to_a_line(data: bytes, delimiter: str, n_records: int) -> bool:
    """Whether no quoted cell runs on past its line."""
    if b'"' not in data:
        return True
    values = np.frombuffer(data, np.uint8)
    ends = (values == 10) | (values == 13)
    last_line = data[data.rfind(b"\n", 0, -3) + 1 :]
    return (
        np.count_nonzero(ends[1:] > ends[:-1]) == n_records and not records(last_line, delimiter)[1]
    )


def table(
    data: bytes,
    delimiter: str,
    width: int,
    types: dict[int, Any],
    decimal: str | None,
    missing: Sequence[str],
    quotes_text: bool,
) -> Any:
    """The columns in `types`; None if a record has another width, or a cell another type.

    Where text is always quoted, as R writes it, only a bare NA is missing.
    """
    names = list(map(str, range(width)))
    parsing = csv.ParseOptions(
        delimiter=separator(delimiter).decode(),
        quote_char='"' if b'"' in data else False,
        newlines_in_values=b'"' in data,
        ignore_empty_lines=width > 1,
    )
    converting = csv.ConvertOptions(
        check_utf8=False,
        column_types={names[j]: kind for j, kind in types.items()},
        include_columns=[names[j] for j in types],
        null_values=missing,
        decimal_point=decimal or "\x01",
        strings_can_be_null=quotes_text,
        quoted_strings_can_be_null=not quotes_text,
    )
    try:
        return _read(data, names, parsing, converting)
    except pa.ArrowInvalid:
        return None


def _column(data: bytes, mark: bytes, handler: Any = None) -> list[bytes]:
    parsing = csv.ParseOptions(
        delimiter=mark.decode(),
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=handler,
    )
    converting = csv.ConvertOptions(column_types={"cell": pa.binary()})
    return _read(data, ["cell"], parsing, converting).column(0).to_pylist()


def _read(data: bytes, names: list[str], parsing: Any, converting: Any) -> Any:
    reading = csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names)
    return csv.read_csv(pa.BufferReader(data), reading, parsing, converting)


def _quoted(cell: bytes, mark: bytes) -> bytes:
    if b'"' in cell or b"\n" in cell or mark in cell:
        return b'"' + cell.replace(b'"', b'""') + b'"'
    return cell

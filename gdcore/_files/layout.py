"""How a delimited file is laid out, judged from its first lines."""

import csv
import gzip
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from gdcore._files.cells import Kind, decimal_mark_of, kind_of
from gdcore._files.compressed import is_gzip, naming_damage
from gdcore._files.header import (
    JUDGED_ROWS,
    Record,
    column_kinds,
    find_header,
    has_number,
    n_filled,
    named_columns,
)

ALIGNED = " "  # the delimiter that stands for any run of spaces and tabs
ALIGNED_CELL = r'"[^"]*"|[^ \t]+'
DELIMITERS = ("\t", ";", "|", ",", ALIGNED)  # on a tie, the earlier one wins

HEAD_CHARACTERS = 1 << 16
LEAST_HEAD_LINES = JUDGED_ROWS


class EmptyFile(ValueError):
    """Has no header and no rows."""


@dataclass(frozen=True, slots=True)
class Dialect:
    """What the user said about the layout. None leaves it to be worked out."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None


@dataclass(frozen=True, slots=True)
class Layout:
    """A file's table."""

    delimiter: str
    decimal: str | None  # None until a cell shows it
    n_skipped: int  # records above the first row of data
    header: list[str] | None
    kinds: list[Kind]
    is_gzip: bool
    has_mixed_newlines: bool
    expected_rows: int | None


def open_text(path: Path) -> io.TextIOWrapper:
    """The file as UTF-8 text."""
    return (gzip.open if is_gzip(path) else open)(path, "rt", encoding="utf-8-sig", newline="")


def split(lines: list[str], delimiter: str) -> list[Record]:
    """Records of cells. A blank line is an empty record."""
    if delimiter == ALIGNED:
        cells = (re.findall(ALIGNED_CELL, line.rstrip("\r\n")) for line in lines)
        return [[cell.strip('"') for cell in record] for record in cells]
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def read_layout(path: Path, dialect: Dialect) -> Layout:
    """Find the delimiter, the header, the decimal mark and the columns that hold numbers."""
    lines, is_whole, has_mixed_newlines = _read_head(path)
    # NumPy and others write their header as a comment.
    n_comments = next((k for k, line in enumerate(lines) if not line.startswith(("# ", "% "))), 0)
    lines[:n_comments] = ["\n"] * (n_comments - 1) + [line[2:] for line in lines[:n_comments][-1:]]
    try:
        judged = [line for line in lines if line.strip()][:JUDGED_ROWS]
        delimiter = dialect.delimiter or max(DELIMITERS, key=lambda d: _plausibility(judged, d))
        records = split(lines, delimiter)
    except csv.Error as error:
        raise ValueError(f"{path} cannot be split into cells: {error}. Check its quotes.") from None
    if not is_whole:
        records.pop()  # a quoted cell may run on past the head
    if not (width := _usual_width(records)):
        raise EmptyFile(f"{path} is empty")

    header, n_skipped = find_header(path, records, width, dialect.header)
    body = [record for record in records[n_skipped:] if n_filled(record)]
    if header is not None:
        header = named_columns(header, body, width)
    kinds = column_kinds(body, width if header is None else len(header))
    numbers = [
        c for row in body for c, kind in zip(row, kinds, strict=False) if kind is Kind.NUMBER
    ]
    decimal = dialect.decimal or find_decimal(path, numbers, delimiter)

    is_packed = is_gzip(path)
    expected_rows = (
        None if is_packed else len(records) * path.stat().st_size // sum(map(len, lines))
    )
    return Layout(
        delimiter, decimal, n_skipped, header, kinds, is_packed, has_mixed_newlines, expected_rows
    )


def find_decimal(path: Path, cells: list[str], delimiter: str) -> str | None:
    """The decimal mark that these cells show, or None if they have no marks."""
    numbers = [cell for cell in cells if kind_of(cell) is Kind.NUMBER]
    marks = Counter(map(decimal_mark_of, numbers))
    if marks["."] or marks[","]:
        return "," if marks[","] > marks["."] else "."
    for number in numbers:
        if decimal_mark_of(number) is None and ("," in number or delimiter == ";"):
            raise ValueError(
                f"{path}: {number.strip()} could be a decimal or a number of thousands. "
                'Give the decimal mark with decimal="." or "," (--decimal).'
            )
    return "." if marks[None] else None


def not_utf8(path: Path) -> ValueError:
    """The refusal of any other encoding."""
    return ValueError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8", Parquet or .npy.')


def _read_head(path: Path) -> tuple[list[str], bool, bool]:
    try:
        with naming_damage(path), open_text(path) as file:
            lines = file.readlines(HEAD_CHARACTERS)
            while len(lines) < LEAST_HEAD_LINES and (line := file.readline()):
                lines.append(line)
            is_whole = not file.read(1)
    except UnicodeDecodeError:
        raise not_utf8(path) from None
    if any("\0" in line for line in lines):
        raise not_utf8(path)
    if not any(line.strip() for line in lines):
        raise EmptyFile(f"{path} is empty")
    endings = {line[len(line.rstrip("\r\n")) :] for line in lines} - {""}
    return lines, is_whole, len(endings) > 1


def _usual_width(records: list[Record]) -> int:
    rows = [record for record in records if has_number(record)] or filter(n_filled, records)
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _plausibility(lines: list[str], delimiter: str) -> tuple[float, ...]:
    """How much a delimiter makes the lines look like a table, weightiest evidence first."""
    try:
        records = [record for record in split(lines, delimiter) if n_filled(record)]
    except csv.Error:
        return ()
    width = _usual_width(records)
    rows = [record for record in records if len(record) == width]
    numeric = [row for row in rows if has_number(row)]
    if not numeric:
        return 0, len(rows) * (width > 1 and delimiter != ALIGNED)
    evenness = round(len(numeric) / len(records), 1)
    has_header = not has_number(rows[0]) and 2 * len(numeric) >= len(records)
    # A cell that still holds a delimiter was probably not split where it should have been.
    unsplit = re.compile(r"[\t;|]|^,|,$" if delimiter == ALIGNED else r"\d *[\t;|] *[-\d]")
    is_unsplit = all(any(map(unsplit.search, row)) for row in numeric)
    n_texts = sum(kind_of(cell) is Kind.TEXT for row in numeric for cell in row)
    share = evenness * (0.5 if is_unsplit else 1) * (1 if width > 1 else 0.8)
    return 1, has_header, share, -n_texts / (width * len(numeric))

"""How a delimited file is laid out, judged from its first lines."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from gdcore._files.cells import SPACES, Kind, decimal_mark_of, kind_of

ALIGNED = " "  # the delimiter that stands for any run of spaces and tabs
ALIGNED_CELL = r'"[^"]*"|[^ \t]+'
DELIMITERS = ("\t", ";", "|", ",", ALIGNED)  # on a tie, the earlier one wins

HEAD_CHARACTERS = 1 << 16
LEAST_HEAD_LINES = 40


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
    decimal: str
    n_skipped: int  # records above the first row of data
    header: list[str] | None
    kinds: list[Kind]
    is_gzip: bool
    has_mixed_newlines: bool
    expected_rows: int | None


def open_text(path: Path) -> io.TextIOWrapper:
    """The file as UTF-8 text."""
    return (gzip.open if _is_gzip(path) else open)(path, "rt", encoding="utf-8-sig", newline="")


def split(lines: list[str], delimiter: str) -> list[list[str]]:
    """Records of cells. A blank line is an empty record."""
    if delimiter == ALIGNED:
        cells = (re.findall(ALIGNED_CELL, line.rstrip("\r\n")) for line in lines)
        return [[cell.strip('"') for cell in record] for record in cells]
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def read_layout(path: Path, dialect: Dialect) -> Layout:
    """Find the delimiter, the header, the decimal mark and the columns that hold numbers."""
    lines, is_whole, has_mixed_newlines = _read_head(path)
    try:
        delimiter = dialect.delimiter or max(
            DELIMITERS, key=lambda d: _plausibility(lines[:LEAST_HEAD_LINES], d)
        )
        records = split(lines, delimiter)
    except csv.Error as error:
        raise ValueError(f"{path} cannot be split into cells: {error}. Check its quotes.") from None
    if not is_whole:
        records.pop()  # a quoted cell may run on past the head

    width = _usual_width(records)
    first = _first_row(records, width)
    if first is None:
        raise ValueError(f"{path} has no rows of numbers. Check the delimiter (--delimiter).")
    header, n_skipped = _find_header(path, records, first, width, dialect.header)
    body = [record for record in records[n_skipped:] if _filled(record)]
    if header is not None:
        # R writes no heading for its row names.
        header = [""] * (len(header) == width - 1 and any(r[-1] for r in body[:9])) + header
        width = max(width, len(header))
        header = [name.strip(SPACES) for name in header] + [""] * (width - len(header))

    is_gzip = _is_gzip(path)
    expected_rows = None if is_gzip else len(records) * path.stat().st_size // sum(map(len, lines))
    kinds = _column_kinds(body, width)
    decimal = dialect.decimal or _find_decimal(path, body, kinds, delimiter)
    return Layout(
        delimiter, decimal, n_skipped, header, kinds, is_gzip, has_mixed_newlines, expected_rows
    )


def not_utf8(path: Path) -> ValueError:
    """The refusal of any other encoding."""
    return ValueError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8", Parquet or .npy.')


def _is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def _read_head(path: Path) -> tuple[list[str], bool, bool]:
    try:
        with open_text(path) as file:
            lines = file.readlines(HEAD_CHARACTERS)
            while len(lines) < LEAST_HEAD_LINES and (line := file.readline()):
                lines.append(line)
            is_whole = not file.read(1)
    except UnicodeDecodeError:
        raise not_utf8(path) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is truncated or damaged ({error}). Copy it again.") from None
    if any("\0" in line for line in lines):
        raise not_utf8(path)
    if not any(line.strip() for line in lines):
        raise ValueError(f"{path} is empty")
    endings = {line[len(line.rstrip("\r\n")) :] for line in lines} - {""}
    return lines, is_whole, len(endings) > 1


def _filled(record: list[str]) -> int:
    return sum(bool(cell.strip(SPACES)) for cell in record)


def _usual_width(records: list[list[str]]) -> int:
    widths = Counter(len(r) for r in records if Kind.NUMBER in map(kind_of, r))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _plausibility(lines: list[str], delimiter: str) -> tuple[float, float]:
    """How evenly a delimiter splits the lines, then how little text it leaves."""
    try:
        records = [record for record in split(lines, delimiter) if _filled(record)]
    except csv.Error:
        return 0, 0
    width = _usual_width(records)
    rows = [r for r in records if len(r) == width and Kind.NUMBER in map(kind_of, r)]
    if not rows:
        return 0, 0
    # A cell that still holds a delimiter was probably not split where it should have been.
    unsplit = re.compile(r"[\t;|]|^,|,$" if delimiter == ALIGNED else r"\d *[\t;|] *[-\d]")
    evenness = sum(0.5 if any(map(unsplit.search, row)) else 1 for row in rows) / len(records)
    n_texts = sum(kind_of(cell) is Kind.TEXT for row in rows for cell in row)
    return round(evenness * (1 if width > 1 else 0.8), 1), -n_texts / (width * len(rows))


def _column_kinds(body: list[list[str]], width: int) -> list[Kind]:
    kinds = []
    for j in range(width):
        counts = Counter(kind_of(record[j]) for record in body if j < len(record))
        numbers, texts = counts[Kind.NUMBER], counts[Kind.TEXT]
        kinds.append(Kind.TEXT if texts > numbers else Kind.NUMBER if numbers else Kind.EMPTY)
    return kinds


def _first_row(records: list[list[str]], width: int) -> int | None:
    """The first record that looks like the data below it, rather than a title or a header."""
    full = [
        (k, r) for k, r in enumerate(records) if len(r) >= width and Kind.NUMBER in map(kind_of, r)
    ]
    kinds = _column_kinds([record for _, record in full[:50]], width)
    numeric = [j for j, kind in enumerate(kinds) if kind is Kind.NUMBER]
    for k, record in full:
        counts = Counter(kind_of(record[j]) for j in numeric)
        if counts[Kind.NUMBER] > counts[Kind.TEXT]:
            return k
    return None


def _find_header(
    path: Path, records: list[list[str]], first: int, width: int, has_header: bool | None
) -> tuple[list[str] | None, int]:
    """The header, if any, and the number of records above the data."""
    below = [record for record in records[first + 1 : first + 50] if _filled(record)]
    kinds = _column_kinds(below or records[first:], width)
    n_used = width - kinds.count(Kind.EMPTY)
    numeric = [j for j, kind in enumerate(kinds) if kind is Kind.NUMBER]

    def is_heading(record: list[str]) -> bool:
        is_wide = width - 1 <= len(record) and _filled(record) <= width
        has_names = any(
            kind_of(c) is Kind.TEXT
            for j, c in enumerate(record)
            if j in numeric or len(record) < width
        )
        return is_wide and has_names and (2 * _filled(record) > n_used or not record[0].strip())

    above = [k for k in range(first) if is_heading(records[k])]
    if has_header is False:
        return None, above[-1] if above else first
    if (
        len(above) > 1
        and above[-2] == above[-1] - 1
        and all(
            _filled(records[k]) >= n_used and len(records[k]) == len(records[above[-1]])
            for k in above[-2:]
        )
    ):
        raise ValueError(
            f"{path} has two headers, on lines {above[-2] + 1} and {above[-1] + 1}. Remove one."
        )

    at = above[-1] if above else first
    cells = [records[at][j].strip() for j in numeric if j < len(records[at])]
    numbers = [cell for cell in cells if kind_of(cell) is Kind.NUMBER]
    if has_header or (above and all(cell.isdigit() for cell in numbers)):
        return records[at], at + 1
    counts_up = len(numbers) > 2 and numbers == [str(k) for k in range(len(numbers))]
    if above or counts_up or any(kind_of(cell) is Kind.TEXT for cell in cells):
        raise ValueError(
            f"{path}: line {at + 1} could be a header or a row of data: "
            f"{', '.join(records[at][:6])}. "
            "Say which with header=True or False (--header or --no-header)."
        )
    # Rows above that are all missing values are data too.
    while at and _filled(records[at - 1]) and {kind_of(c) for c in records[at - 1]} == {Kind.EMPTY}:
        at -= 1
    return None, at


def _find_decimal(path: Path, body: list[list[str]], kinds: list[Kind], delimiter: str) -> str:
    numbers = [
        c
        for r in body
        for c, kind in zip(r, kinds, strict=False)
        if kind is Kind.NUMBER is kind_of(c)
    ]
    marks = Counter(map(decimal_mark_of, numbers))
    if marks["."] or marks[","]:
        return "," if marks[","] > marks["."] else "."
    for number in numbers:
        if decimal_mark_of(number) is None and ("," in number or delimiter == ";"):
            raise ValueError(
                f"{path}: {number.strip()} could be a decimal or a number of thousands. "
                'Give the decimal mark with decimal="." or "," (--decimal).'
            )
    return "."

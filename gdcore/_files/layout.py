"""How a delimited file is laid out, judged from its first lines."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, chain

from gdcore._files.cells import Kind, decimal_mark_of, kind_of
from gdcore._files.header import (
    Record,
    column_kinds,
    columns_of,
    find_header,
    has_number,
    n_filled,
    named_columns,
)
from gdcore._files.stored import Stored

Splitter = Callable[[str, str], list[Record]]  # text and a delimiter, to the cells of each record

ALIGNED = " "  # the delimiter that stands for any run of spaces and tabs
DELIMITERS = ("\t", ";", "|", ",", ALIGNED)  # on a tie, the earlier one wins
COMMENT = re.compile(r"(?:#+|%+)(?:[ \t]|$)|##|\s*$")

HEAD_LINES = 200
HEAD_CHARACTERS = 1 << 16
LONGEST_RECORD = 1 << 26
MOST_COLUMNS = 1_000_000
TOO_LONG = f"the row is over {LONGEST_RECORD >> 20} MB long. Save the table as Parquet."
OPEN_QUOTE = (
    "a quote opens a cell and is not closed in that row. Close it; or the file may be truncated, "
    'or write quotes within text as \\" rather than "".'
)
ENCODING_REMEDY = "Name the file's encoding (--encoding), such as cp1252 or utf-16."


class EmptyFile(ValueError):
    """Has no header and no rows."""


@dataclass(frozen=True, slots=True)
class Dialect:
    """What the user said about the layout. None leaves it to be worked out."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    na: tuple[str, ...] = ()  # in lower case


@dataclass(frozen=True, slots=True)
class Layout:
    """A file's table."""

    delimiter: str
    decimal: str | None  # None until a cell shows it
    preamble: str  # all that stands above the first row of data
    header: list[str] | None
    kinds: list[Kind]
    is_plain: list[bool]  # whether each column's numbers have no currency, thousands or the like
    quotes_text: bool
    line_length: float

    def serves(self, head: str) -> bool:
        """Whether another file has the same header, and shows no other decimal mark."""
        if not (self.decimal and Kind.NUMBER in self.kinds and head.startswith(self.preamble)):
            return False
        body, other = head[len(self.preamble) :], ".,".replace(self.decimal, "")
        if other != self.delimiter and re.search(rf"\{other}\d", body):
            return False
        if self.header is not None:
            return self.preamble.endswith("\n")
        cells = body.partition("\n")[0].strip().split(self.delimiter)  # a first row like the last's
        return "." in "".join(cells) and list(map(kind_of, cells)) == self.kinds


@contextmanager
def open_text(stored: Stored, encoding: str) -> Iterator[io.TextIOWrapper]:
    """Bytes that do not decode are carried along, and matter only where they are used."""
    with stored.open() as file:
        try:
            yield io.TextIOWrapper(file, encoding, "surrogateescape", newline="")
        except UnicodeError:
            raise ValueError(f"{stored.name} is not {encoding} text. {ENCODING_REMEDY}") from None


def read_layout(
    stored: Stored, dialect: Dialect, split: Splitter, like: Layout | None = None
) -> Layout:
    """Find the delimiter, the header, the decimal mark and the columns that hold numbers.

    A file that starts as an earlier one did takes that one's layout.
    """
    name = stored.name
    with open_text(stored, dialect.encoding) as file:
        lines, n_comments = _read_head(name, file)
    if like and like.serves("".join(lines)):
        return like
    text = "\n" * n_comments + "".join(lines[n_comments:]).removeprefix("\ufeff")
    text = text if text.endswith("\n") else text + "\n"
    # Delimiters that never occur all give one column, so the first speaks for them.
    absent = [d for d in DELIMITERS if d not in text and not (d == ALIGNED and "\t" in text)]
    tried = (
        [dialect.delimiter] if dialect.delimiter else [d for d in DELIMITERS if d not in absent[1:]]
    )
    splits = {delimiter: split(text, delimiter) for delimiter in tried}
    delimiter = max(splits, key=lambda d: _plausibility(splits[d], d)) if tried[1:] else tried[0]
    records = splits[delimiter]
    starts = [0, *accumulate(1 + "".join(record).count("\n") for record in records)]

    if starts[-1] < len(lines) and not any(map(has_number, records)):
        raise ValueError(f"{name}, line {starts[-1] + 1}: {OPEN_QUOTE}")
    if not (width := _usual_width(records)):
        raise EmptyFile(f"{name} is empty. Give a file with rows of numbers.")
    if width > MOST_COLUMNS:
        raise ValueError(f"{name} has over {MOST_COLUMNS:,} columns. Save one sample to a row.")
    _restore_commented_header(records, lines[:n_comments], width, lambda t: split(t, delimiter))

    judged = records
    if marks := {mark for mark in dialect.na if kind_of(mark) is Kind.TEXT}:
        judged = [["?" if c.strip().lower() in marks else c for c in record] for record in records]
    at, first = find_header(name, judged, starts, width, dialect.header)
    first = max(first, n_comments)
    body = [record for record in judged[first:] if n_filled(record)]
    header = None if at is None else named_columns(name, records[at], body, width)
    kinds = column_kinds(body, width if header is None else len(header))
    layout = Layout(
        delimiter, dialect.decimal, "".join(lines[: starts[first]]), header, kinds, [], False, 1
    )
    return _with_style(name, layout, body, "".join(lines[starts[first] :]))


def _with_style(name: str, layout: Layout, body: list[Record], text: str) -> Layout:
    """Add how the cells are written."""
    columns = columns_of(body, len(layout.kinds))
    numeric = [c for c, kind in zip(columns, layout.kinds, strict=False) if kind is Kind.NUMBER]
    decimal = layout.decimal or find_decimal(name, list(chain(*numeric)), layout.delimiter)
    is_odd = re.compile(rf"[^-+0-9eE \t{decimal or ''}NAan]").search
    words = [c.strip() for row in body[:20] for c in row[:100] if kind_of(c) is Kind.TEXT]
    return replace(
        layout,
        decimal=decimal,
        is_plain=[not is_odd("".join(column)) for column in columns],
        quotes_text=bool(words) and all(f'"{word}"' in text for word in words),
        line_length=len(text) / len(body) if body else 1,
    )


def find_decimal(name: str, cells: list[str], delimiter: str) -> str | None:
    """The decimal mark that these cells show, or None if they have no marks."""
    if "," not in (joined := " ".join(cells)) and re.search(
        r"(?<!\S)-?\d+\.(\d\d?|\d{4,}) ", joined
    ):
        return "."
    numbers = [cell for cell in cells if kind_of(cell) is Kind.NUMBER]
    marks = Counter(map(decimal_mark_of, numbers))
    if marks["."] or marks[","]:
        return "," if marks[","] > marks["."] else "."
    for number in numbers:
        if decimal_mark_of(number) is None and ("," in number or delimiter == ";"):
            raise ValueError(
                f"{name}: {number.strip()} could be a decimal or a number of thousands. "
                'Give the decimal mark with decimal="." or "," (--decimal).'
            )
    return "." if marks[None] else None


def _read_head(name: str, file: io.TextIOWrapper) -> tuple[list[str], int]:
    """The first lines, and how many of them are comments."""
    lines: list[str] = []
    n_comments = n_filled_lines = size = longest = n_quotes = 0
    while line := file.readline(LONGEST_RECORD):
        if len(lines) < 3 and "\0" in line:
            raise ValueError(f"{name} is not text, or is in another encoding. {ENCODING_REMEDY}")
        if len(line) == LONGEST_RECORD:
            raise ValueError(f"{name}, line {len(lines) + 1}: {TOO_LONG}")
        if line == "\r\n" and lines and lines[-1].endswith("\r"):
            lines[-1] += line
            continue
        is_enough = n_filled_lines >= HEAD_LINES or size >= max(HEAD_CHARACTERS, 3 * longest)
        if is_enough and (n_quotes % 2 == 0 or size > 16 * HEAD_CHARACTERS):
            break
        lines.append(line)
        if n_comments == len(lines) - 1 and COMMENT.match(line.lstrip("\ufeff").rstrip("\r\n")):
            n_comments += 1
        elif line.strip():
            n_filled_lines, n_quotes = n_filled_lines + 1, n_quotes + line.count('"')
            size, longest = size + len(line), max(longest, len(line))
    return lines, n_comments


def _restore_commented_header(
    records: list[Record], comments: list[str], width: int, split: Callable[[str], list[Record]]
) -> None:
    """NumPy and others write their header as the last comment above the numbers."""
    texts = [line.lstrip("\ufeff#%").strip(" \r\n") for line in comments]
    k = max((k for k, text in enumerate(texts) if re.search(r"\w", text)), default=None)
    if k is not None and has_number(next(filter(n_filled, records))):
        for names in split(texts[k] + "\n"):
            if len(names) == width and Kind.TEXT in map(kind_of, names):
                records[k] = names


def _usual_width(records: list[Record]) -> int:
    rows = [record for record in records if has_number(record)] or filter(n_filled, records)
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _plausibility(records: list[Record], delimiter: str) -> tuple[float, ...]:
    """How much a delimiter makes the lines look like a table, weightiest evidence first."""
    records = list(filter(n_filled, records))
    width = _usual_width(records)
    rows = [record for record in records if len(record) == width]
    numeric = [row for row in rows if has_number(row)]
    if not numeric:
        return 0, len(rows) * (width > 1 and delimiter != ALIGNED)
    evenness = round(len(numeric) / len(records), 1)
    has_header = not has_number(rows[0]) and 2 * len(numeric) >= len(records)
    numeric = [row[:100] for row in numeric[-20:]]
    # A cell that still holds a delimiter was probably not split where it should have been.
    unsplit = re.compile(r"[\t;|]|^,|,$" if delimiter == ALIGNED else r"\d *[\t;|] *[-\d]")
    is_unsplit = all(any(map(unsplit.search, row)) for row in numeric)
    n_texts = sum(kind_of(cell) is Kind.TEXT for row in numeric for cell in row)
    share = evenness * (0.5 if is_unsplit else 1) * (1 if width > 1 else 0.8)
    return 1, has_header, share, -n_texts / sum(map(len, numeric))

"""Where a file's data starts, and what its columns are called."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

from gdcore._files.cells import SPACES, Kind, kind_of

Record = list[str]

JUDGED_ROWS = 50


def n_filled(record: Record) -> int:
    """The cells that hold more than spaces."""
    return sum(bool(cell.strip(SPACES)) for cell in record)


def has_number(record: Record) -> bool:
    """Whether any cell is a number."""
    return Kind.NUMBER in map(kind_of, record)


def column_kinds(rows: list[Record], width: int) -> list[Kind]:
    """What most of each column's cells are, missing ones aside."""
    kinds = []
    for j in range(width):
        counts = Counter(kind_of(row[j]) for row in rows if j < len(row))
        numbers, texts = counts[Kind.NUMBER], counts[Kind.TEXT]
        kinds.append(Kind.TEXT if texts > numbers else Kind.NUMBER if numbers else Kind.EMPTY)
    return kinds


def find_header(
    path: Path, records: list[Record], width: int, has_header: bool | None
) -> tuple[Record | None, int]:
    """The names, if there are any, and the number of records above the data."""
    rows = [k for k, record in enumerate(records) if len(record) >= width and has_number(record)]
    if not rows:  # a header alone, or nothing but text
        at = next(
            k for k, record in enumerate(records) if len(record) == width and n_filled(record)
        )
        return (None, at) if has_header is False else (records[at], at + 1)

    kinds = column_kinds([records[k] for k in rows[:JUDGED_ROWS]], width)
    numeric = [j for j, kind in enumerate(kinds) if kind is Kind.NUMBER]
    first = next((k for k in rows if _is_data(records[k], numeric)), rows[0])
    n_used = width - kinds.count(Kind.EMPTY)
    headings = [k for k in range(first) if _is_heading(records[k], width, n_used, numeric)]
    at = headings[-1] if headings else first
    if has_header is False:
        return None, at

    record, above = records[at], records[at - 1] if at else []
    if at - 1 in headings and len(above) == len(record) and n_filled(above) >= n_used:
        raise ValueError(
            f"{path}, line {at + 1}, is a second header or has text among its numbers: "
            f"{', '.join(record[:6])}. Remove or correct it."
        )
    if has_header and not headings and len(above) > width:
        raise ValueError(
            f"{path}, line {at}, has {len(above)} names for {width} columns. Quote any name that "
            "holds the delimiter."
        )
    cells = [record[j].strip() for j in numeric if j < len(record)]
    if has_header or (headings and _are_names(cells)):
        return record, at + 1

    next_rows = [records[k] for k in rows if k > at][:1]
    below = [row[j].strip() for row in next_rows for j in numeric]
    if (
        headings
        or Kind.TEXT in map(kind_of, cells)
        or (_are_labels(cells) and not _are_labels(below))
    ):
        raise ValueError(
            f"{path}: line {at + 1} could be a header or a row of data: {', '.join(record[:6])}. "
            "Say which with header=True or False (--header or --no-header)."
        )
    while at and len(records[at - 1]) == width and {*map(kind_of, records[at - 1])} == {Kind.EMPTY}:
        if any(map(n_filled, records[: at - 1])) and not n_filled(records[at - 1]):
            break  # the padding below a title
        at -= 1
    return None, at


def named_columns(header: Record, body: list[Record], width: int) -> Record:
    """One name for each column. A header that is one short lacks its first if R wrote it."""
    names = [name.strip(SPACES) for name in header]
    has_row_names = (
        len(names) == width - 1
        and all(len(row) < width or row[width - 1].strip(SPACES) for row in body)
        and len({row[0] for row in body}) == len(body)
    )
    return [""] * has_row_names + names + [""] * (width - len(names) - has_row_names)


def _is_data(record: Record, numeric: list[int]) -> bool:
    counts = Counter(kind_of(record[j]) for j in numeric)
    return counts[Kind.NUMBER] > counts[Kind.TEXT]


def _is_heading(record: Record, width: int, n_used: int, numeric: list[int]) -> bool:
    """Unlike a title, it has about one cell for each column."""
    above_numbers = record if len(record) < width else [record[j] for j in numeric]
    return (
        Kind.TEXT in map(kind_of, above_numbers)
        and n_used - 1 <= len(record)
        and n_filled(record) <= width
        and (2 * n_filled(record) > n_used or not record[0].strip())
    )


def _are_names(cells: list[str]) -> bool:
    """Words and whole numbers, rather than measurements with a slip among them."""
    texts = [cell for cell in cells if kind_of(cell) is Kind.TEXT]
    are_slips = bool(texts) and all(re.fullmatch(r"-?\d[\d.,]*\D?[\d.,]*", text) for text in texts)
    return not are_slips and all(cell.isdigit() for cell in cells if kind_of(cell) is Kind.NUMBER)


def _are_labels(cells: list[str]) -> bool:
    """Numbers that often name columns: 0, 1, 2 as pandas writes them, or rising years."""
    if len(cells) < 2 or not all(cell.isascii() and cell.isdigit() for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    are_years = all(1800 < a < b < 2200 for a, b in pairwise(numbers))
    return are_years or numbers == list(range(len(numbers)))

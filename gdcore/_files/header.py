"""Where a file's data starts, and what its columns are called."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise, zip_longest

from gdcore._files.cells import SPACES, UNIT, Kind, kind_of, read_number

Record = list[str]

JUDGED_ROWS = 50
NO_VALUE = re.compile(r"-+|(?i:n/[acdrv])|\((?:[DSXZ]|NA|N/A)\)")  # as statistics offices write it
UNITS = re.compile(
    rf"\(.*\)|\[.*\]|{UNIT}|[-%$€£]+|[mgsK]|deg\w*|\w{{1,4}}/\w{{1,4}}|days?|hours?|yr|mo|dy|hr|mn|sec"
)


def n_filled(record: Record) -> int:
    """The cells that hold more than spaces."""
    return sum(bool(cell.strip(SPACES)) for cell in record)


def has_number(record: Record) -> bool:
    """Whether any cell is a number."""
    return Kind.NUMBER in map(kind_of, record)


def columns_of(rows: list[Record], width: int) -> list[tuple[str, ...]]:
    """The cells of each column. Those that a short row lacks are empty."""
    return list(islice(zip_longest(*rows, [""] * width, fillvalue=""), width))


def column_kinds(rows: list[Record], width: int) -> list[Kind]:
    """What most of each column's cells are, missing ones aside."""
    kinds = []
    for cells in columns_of(rows, width):
        found = list(map(kind_of, cells))
        numbers, texts = found.count(Kind.NUMBER), found.count(Kind.TEXT)
        kinds.append(Kind.TEXT if texts > numbers else Kind.NUMBER if numbers else Kind.EMPTY)
    return kinds


def find_header(
    name: str, records: list[Record], starts: list[int], width: int, has_header: bool | None
) -> tuple[int | None, int]:
    """Which record holds the names, if any, and which starts the data. `starts` are their lines."""
    rows = [k for k, record in enumerate(records) if len(record) >= width and has_number(record)]
    if not rows:  # a header alone, or nothing but text
        at = next(
            k for k, record in enumerate(records) if len(record) == width and n_filled(record)
        )
        return (None, at) if has_header is False else (at, at + 1)

    kinds = column_kinds([records[k] for k in rows[:JUDGED_ROWS]], width)
    numeric = [j for j, kind in enumerate(kinds) if kind is Kind.NUMBER]
    first = next((k for k in rows if _is_data(records[k], numeric)), rows[0])
    n_used = width - kinds.count(Kind.EMPTY)
    headings = [k for k in range(first) if _is_heading(records[k], width, n_used, numeric)]
    if has_header is not False and first - 2 in headings and _are_units(records[first - 1]):
        return first - 2, first
    at = headings[-1] if headings else first
    if has_header is False:
        return None, _first_row(records, at, width)

    record, above = records[at], records[at - 1] if at else []
    if at - 1 in headings and len(record) <= len(above) <= width and n_filled(above) >= n_used:
        raise ValueError(
            f"{name}, line {starts[at] + 1}, is a second header or has text among its numbers: "
            f"{', '.join(record[:6])}. Remove or correct it, or name a missing mark (--na)."
        )
    if has_header and not headings and len(above) > width:
        raise ValueError(
            f"{name}, line {starts[at - 1] + 1}, has {len(above)} names for {width} columns. "
            "Quote any name that holds the delimiter."
        )
    cells = [record[j].strip() for j in numeric if j < len(record)]
    if has_header or (headings and _are_names(cells)) or _is_numbered_beside_index(record):
        return at, at + 1

    below = [[records[k][j].strip() for j in numeric] for k in rows if k > at][:JUDGED_ROWS]
    are_labels = _are_labels(cells) and not any(map(_are_labels, below[:1]))
    if headings or Kind.TEXT in map(kind_of, cells) or are_labels or _is_a_scale(cells, below):
        raise ValueError(
            f"{name}: line {starts[at] + 1} could be a header or a row of data: "
            f"{', '.join(record[:6])}. Say which with header=True or False (--header or "
            "--no-header)."
        )
    return None, _first_row(records, at, width)


def _first_row(records: list[Record], at: int, width: int) -> int:
    """Without a header, rows above the first whole one are data too, unless they hold words."""
    first = at
    for k in reversed(range(at)):
        record = records[k]
        if Kind.TEXT in map(kind_of, record) or (len(record) == 1 < width and n_filled(record)):
            return first
        first = k if n_filled(record) else first  # blank ones may be the padding below a title
    return 0


def named_columns(name: str, header: Record, body: list[Record], width: int) -> Record:
    """One name for each column. A header that is one short lacks its first if R wrote it."""
    names = [cell.strip(SPACES) for cell in header]
    n_unnamed, columns = width - len(names), columns_of(body, width)
    if n_unnamed > 0 and all(len(row) < width or row[width - 1].strip(SPACES) for row in body):
        has_row_names = n_unnamed == 1 and _are_row_names(columns[0])
        is_unplaced = not has_row_names and has_number(list(columns[-1]))
        if is_unplaced or any(map(_were_split, columns)):
            raise ValueError(
                f"{name} has {len(names)} names for {width} columns. Name them all, or quote the "
                'cells that hold the delimiter, with "" rather than \\" for a quote within.'
            )
        if has_row_names:
            return ["", *names]
    return names + [""] * n_unnamed


def _are_row_names(cells: tuple[str, ...]) -> bool:
    has_fraction = any(re.fullmatch(r"-?\d+[.,]\d+", cell.strip()) for cell in cells[:1])
    return len(set(cells)) == len(cells) and not has_fraction


def _were_split(cells: tuple[str, ...]) -> bool:
    """Whether these are pieces of cells: thousands that were not quoted, or an escaped quote."""
    are_thousands = all(re.fullmatch(r"\d{3}(\.\d+)?", cell) for cell in cells if cell)
    return any(cell.startswith("0") if are_thousands else '\\"' in cell for cell in cells)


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


def _are_units(record: Record) -> bool:
    cells = [cell.strip(SPACES) for cell in record if cell.strip(SPACES)]
    units = list(filter(UNITS.fullmatch, cells))
    is_data = has_number(record) or all(map(NO_VALUE.fullmatch, units))
    return 3 * len(units) > 2 * len(cells) and not is_data


def _are_names(cells: list[str]) -> bool:
    """Words and whole numbers, rather than measurements with a slip among them."""
    texts = [cell for cell in cells if kind_of(cell) is Kind.TEXT]
    are_slips = bool(texts) and all(re.fullmatch(r"-?\d[\d.,]*\D?[\d.,]*", text) for text in texts)
    return not are_slips and all(cell.isdigit() for cell in cells if kind_of(cell) is Kind.NUMBER)


def _are_labels(cells: list[str]) -> bool:
    """Numbers that often name columns: 0, 1, 2 as pandas writes them, or years in order."""
    if len(cells) < 2 or not all(cell.isascii() and cell.isdigit() for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    are_years = all(1800 < number < 2200 for number in numbers) and _is_monotonic(numbers)
    return are_years or numbers == list(range(len(numbers)))


def _is_numbered_beside_index(record: Record) -> bool:
    """The header that pandas writes by default for an array."""
    return len(record) > 2 and record == ["", *map(str, range(len(record) - 1))]


def _is_a_scale(cells: list[str], below: list[Record]) -> bool:
    """Numbers in order, such as wavelengths, that lie far from the values below them."""
    if len(cells) < 3 or len(below) < 8:
        return False
    first, *rows = ([read_number(cell, ".")[0] for cell in row[:20]] for row in (cells, *below))
    columns = (list(filter(math.isfinite, column)) for column in zip(*rows, strict=True))
    ranges = ((min(column), max(column)) if column else (0, math.inf) for column in columns)
    return _is_monotonic(first) and all(
        not 2 * low - high <= value <= 2 * high - low
        for value, (low, high) in zip(first, ranges, strict=False)
    )


def _is_monotonic(numbers: Sequence[float]) -> bool:
    return all(a < b for a, b in pairwise(numbers)) or all(a > b for a, b in pairwise(numbers))

"""A spreadsheet's sheet as CSV, so that titles, headers and totals are treated as in any text."""

import csv
import io
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from gdcore._errors import require_extra
from gdcore._files.layout import find_decimal
from gdcore._files.stored import Stored, naming_damage, scratch


def sheet_as_csv(
    stored: Stored, sheet: str | None, decimal: str | None, cleanup: ExitStack
) -> Stored:
    """A line for each row, so that messages give the sheet's own row numbers."""
    require_extra("Reading a workbook", "files", "python_calamine")
    import python_calamine as calamine

    with (
        stored.open() as file,
        naming_damage(stored.name, calamine.CalamineError),
        calamine.load_workbook(file) as book,
    ):
        names = book.sheet_names
        if sheet is None:
            shown = (s.name for s in book.sheets_metadata if s.visible == type(s.visible).Visible)
            chosen = [name for name in shown if not names[1:] or _has_table(book, name)]
            chosen = chosen or names[:1]
        else:
            chosen = [name for name in names if name.casefold() == sheet.casefold()]
            chosen = chosen or [name for k, name in enumerate(names, 1) if sheet == str(k)]
        if len(chosen) != 1:
            problem = "several sheets of numbers" if chosen else f"no sheet {sheet!r}"
            listed = ", ".join(map(repr, chosen or names))
            raise ValueError(f"{stored.name} has {problem}. Choose one of {listed} (--sheet).")
        with scratch(f"{stored.name}, sheet {chosen[0]!r}", cleanup) as (out, copy):
            text = io.TextIOWrapper(out, "utf-8", newline="")
            written = partial(_written, copy.name, decimal)
            csv.writer(text).writerows(map(written, row) for row in _rows(book, chosen[0]))
            text.detach()
    return copy


def _rows(book: Any, name: str) -> Iterator[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return sheet.iter_rows() if sheet.height else iter(())


def _has_table(book: Any, name: str) -> bool:
    """Whether some row has two numbers, as a sheet of notes would not."""
    return any(sum(isinstance(cell, (int, float)) for cell in row) > 1 for row in _rows(book, name))


def _written(name: str, decimal: str | None, cell: Any) -> str:
    """Only numbers that were saved as text have a decimal mark of their own."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal or ".")
    if decimal is None and isinstance(cell, str) and "," in cell:
        find_decimal(name, [cell], ",")  # which refuses 1,234
    return " ".join(str(cell).splitlines())

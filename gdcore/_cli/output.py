"""Tables that the command writes."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from gdcore._atomic import replacing
from gdcore._errors import require_extra
from gdcore._summary import printable
from gdcore._typing import Array

# Takes a batch's kept columns, and a column of numbers for each name.
Writer = Callable[[list[Any], list[Array]], None]

NOT_CSV = (".npy", ".gz", ".bz2", ".xz", ".zst", ".zip", ".xlsx", ".feather", ".arrow")
PLAIN = re.compile(r"\w[-\w .:/]*")
CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
FORMULA = re.compile(r"\s*[=@]|\s*[-+](?!\d*[.,]?\d*([eE][-+]?\d+)?\s*\Z)")


def check_output(path: str, inputs: list[str]) -> None:
    """Refuse, before any long work, a path that cannot be written or would destroy an input."""
    output = Path(path)
    if output.is_dir() or not output.absolute().parent.is_dir():
        raise ValueError(f"cannot write {path}: it must name a file in a folder that exists")
    for other in filter(os.path.exists, inputs):
        if output.exists() and output.samefile(other):
            raise ValueError(f"{path} is an input; write to another file")
        if output.is_file() and output.resolve().is_relative_to(Path(other).resolve()):
            raise ValueError(f"{path} is an input, as all of {other} is; write to another folder")


def check_table_name(path: str, *other_endings: str) -> None:
    """Refuse a name that promises a format other than CSV or Parquet."""
    if path.lower().endswith(NOT_CSV + other_endings):
        raise ValueError(f"the table is written as CSV or Parquet, so {path} would mislead")


@contextmanager
def table_writer(path: str | None, kept: list[str], names: list[str]) -> Iterator[Writer]:
    """CSV on standard output or at `path`; Parquet if that ends so. A file appears only whole."""
    if kept or (path or "").lower().endswith((".parquet", ".pq")):
        require_extra("Writing Parquet or kept columns", "files", "pyarrow")
    if path is None:
        yield _csv_writer(sys.stdout, kept, names)
    elif path.lower().endswith((".parquet", ".pq")):
        with (
            replacing(path) as draft,
            draft.open("wb") as file,
            _parquet_writer(file, kept, names) as write,
        ):
            yield write
    else:
        with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as out:
            yield _csv_writer(out, kept, names)


def as_csv_cell(text: str) -> str:
    """Text that neither a terminal nor a spreadsheet will take for a command."""
    if PLAIN.fullmatch(text):
        return text
    text = CONTROL.sub(lambda control: printable(control[0]), text)
    text = "'" + text if FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if re.search('[,;"\t\n]', text) else text


def _csv_writer(out: TextIO, kept: list[str], names: list[str]) -> Writer:
    out.write(",".join(map(as_csv_cell, kept + names)) + "\n")
    return partial(_write_csv, out, kept)


def _write_csv(out: TextIO, kept: list[str], columns: list[Any], numbers: list[Array]) -> None:
    line, n_rows = ",".join(["%r"] * len(numbers)) + "\n", len(numbers[0])
    values = [None] * (len(numbers) * n_rows)
    for j, column in enumerate(numbers):
        values[j :: len(numbers)] = column.tolist()
    text = (line * n_rows % tuple(values)).replace("nan", "NaN")
    if kept:
        from gdcore._files.arrow import as_array, coded

        cells = []
        for name, column in zip(kept, columns, strict=True):
            positions, texts = coded(as_array(name, column, n_rows))
            cells.append(np.array(list(map(as_csv_cell, texts)), object)[positions].tolist())
        text = "".join(map(",".join, zip(*cells, text.splitlines(True), strict=True)))
    out.write(text)


@contextmanager
def _parquet_writer(file: Any, kept: list[str], names: list[str]) -> Iterator[Writer]:
    import pyarrow as pa
    from pyarrow import parquet

    from gdcore._files.arrow import as_array

    writers: list[Any] = []

    def write(columns: list[Any], numbers: list[Array]) -> None:
        arrays = [as_array(*pair, len(numbers[0])) for pair in zip(kept, columns, strict=True)]
        table = pa.table([*arrays, *map(np.ascontiguousarray, numbers)], kept + names)
        if not writers:
            writers.append(parquet.ParquetWriter(file, table.schema, write_page_checksum=True))
        try:
            writers[0].write_table(table.cast(writers[0].schema))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise ValueError(
                f"a kept column changes type between files ({error}). Write CSV."
            ) from None

    try:
        yield write
        if not writers:
            write([""] * len(kept), [np.empty(0)] * len(names))
    finally:
        for writer in writers:
            writer.close()

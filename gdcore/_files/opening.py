"""From paths and options to files."""

import errno
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from gdcore import _options
from gdcore._errors import require_extra
from gdcore._files.base import File
from gdcore._files.layout import Dialect, EmptyFile, Layout
from gdcore._files.npy import NpyFile
from gdcore._files.stored import Stored, spooled
from gdcore._files.workbook import sheet_as_csv

FilePath = str | os.PathLike[str]

PARQUET = rb"PAR1[\0-\x08\x0e-\x1f]"
FEATHER = rb"ARROW1\0|\xff\xff\xff\xff"
NPY, ZIP, XLS = rb"\x93NUMPY", rb"PK(\x03\x04|\x05\x06)", rb"\xd0\xcf\x11\xe0"
WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
MOST_NESTED = 3  # archives within archives


@contextmanager
def open_files(
    paths: FilePath | Iterable[FilePath], n_threads: int, sheet: Any = None, **layout: Any
) -> Iterator[list[File]]:
    """Check the options and look at each file's head. Empty parts of a set are skipped."""
    with ExitStack() as cleanup:
        opener = _Opener(
            _dialect(**layout), None if sheet is None else str(sheet), n_threads, cleanup
        )
        for path in [paths] if isinstance(paths, (str, os.PathLike)) else paths:
            opener.add_path(os.fspath(path))
        if not opener.files:
            raise opener.refusal
        yield opener.files


def _dialect(
    delimiter: Any = None,
    decimal: Any = None,
    header: Any = None,
    encoding: Any = "utf-8",
    na: Any = (),
) -> Dialect:
    delimiter = {"\\t": "\t", "tab": "\t", "space": " "}.get(delimiter or "", delimiter)
    if delimiter is not None and (
        not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n\0'
    ):
        raise ValueError(f'delimiter must be one character, "tab" or "space"; got {delimiter!r}')
    try:
        "".encode(encoding)
    except LookupError, TypeError:
        raise ValueError(f"encoding must be a name such as cp1252; got {encoding!r}") from None
    marks = [na] if isinstance(na, (str, int, float)) else na or ()
    return Dialect(
        delimiter,
        _options.choice("decimal", decimal, [".", ",", None]),
        None if header is None else _options.flag("header", header),
        encoding,
        tuple(str(mark).strip().lower() for mark in marks),
    )


class _Opener:
    """Unpacks folders and archives, and tells each file's format from its first bytes."""

    def __init__(
        self, dialect: Dialect, sheet: str | None, n_threads: int, cleanup: ExitStack
    ) -> None:
        self.files: list[File] = []
        self.refusal = ValueError("paths is empty; give at least one file")
        self._dialect, self._sheet = dialect, sheet
        self._n_threads, self._cleanup = n_threads, cleanup
        self._last_layout: Layout | None = None
        self._has_extra = False

    def add_path(self, path: str) -> None:
        if path == "-":
            if sys.stdin is None:
                raise OSError(errno.EBADF, "it is closed", "standard input")
            self._add(spooled("standard input", sys.stdin.buffer, self._cleanup))
        elif os.path.isdir(path):
            names = sorted(os.listdir(path))
            if "_delta_log" in names:
                raise ValueError(
                    f"{path} is a Delta table, whose folder also holds deleted rows. Export it."
                )
            self.refusal = ValueError(f"{path} holds no files with rows. Check the path.")
            for name in filter(_is_data, names):
                self.add_path(os.path.join(path, name))
        elif os.path.isfile(path):
            self._add(Stored(path, path))
        else:
            with open(path, "rb") as pipe:
                self._add(spooled(path, pipe, self._cleanup))

    def _add(self, stored: Stored, depth: int = 0) -> None:
        start = stored.first_bytes()
        inner = stored.decompressed(start)
        if depth > MOST_NESTED:
            raise ValueError(f"{stored.name} is packed many times over. Unpack it first.")
        if stored.unpack and (
            inner or re.match(b"|".join([PARQUET, FEATHER, NPY, ZIP, XLS]), start)
        ):
            with stored.open() as packed:  # these are not read in order
                self._add(spooled(stored.name, packed, self._cleanup), depth + 1)
        elif inner:
            self._add(inner, depth)
        elif re.match(ZIP, start) and WORKBOOK_PARTS.isdisjoint(members := stored.members()):
            self.refusal = ValueError(f"{stored.name} holds no files with rows. Check the path.")
            if stored.name.lower().endswith(".npz") and len(members) > 1:
                raise ValueError(f"{stored.name} holds several arrays. Save one table as .npy.")
            for name, member in members.items():
                if all(_is_data(part) for part in name.split("/") if part.strip(".")):
                    self._add(member, depth)
        else:
            try:
                file = self._file(stored, start)
            except EmptyFile as error:
                self.refusal = error
            else:
                file.partitions, file.na = _partitions(stored.name), self._dialect.na
                self.files.append(file)

    def _file(self, stored: Stored, start: bytes) -> File:
        if re.match(NPY, start):
            return NpyFile(stored)
        if not self._has_extra:
            require_extra("Reading this kind of file", "files", "pyarrow")
            self._has_extra = True
        from gdcore._files.columnar import FeatherFile, ParquetFile
        from gdcore._files.text import TextFile

        dialect = self._dialect
        for magic, kind in ((PARQUET, ParquetFile), (FEATHER, FeatherFile)):
            if re.match(magic, start):
                return kind(stored, dialect.na, self._n_threads)
        if re.match(ZIP + b"|" + XLS, start):
            stored = sheet_as_csv(stored, self._sheet, dialect.decimal, self._cleanup)
            decimal = dialect.decimal or "."
            dialect = replace(dialect, delimiter=",", decimal=decimal, encoding="utf-8")
        file = TextFile(stored, dialect, self._last_layout, self._n_threads)
        self._last_layout = file.layout
        return file


def _is_data(name: str) -> bool:
    """Not hidden, nor a marker such as Spark's _SUCCESS or Excel's lock."""
    return "=" in name or not name.startswith((".", "_", "~$"))


def _partitions(path: str) -> dict[str, str]:
    """The columns that Hive's layout keeps in the names of folders."""
    pairs = (folder.partition("=") for folder in Path(path).parts[:-1] if "=" in folder[1:])
    return {
        unquote(key): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, _, value in pairs
    }

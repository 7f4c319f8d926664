"""From paths and layout options to files."""

import os
from collections.abc import Iterable
from pathlib import Path

from gdcore import _options
from gdcore._errors import require_extra
from gdcore._files.base import File
from gdcore._files.layout import Dialect, EmptyFile
from gdcore._files.npy import NpyFile
from gdcore._files.queried import ParquetFile, TextFile

FilePath = str | os.PathLike[str]


def open_files(
    paths: FilePath | Iterable[FilePath],
    delimiter: str | None,
    decimal: str | None,
    header: bool | None,
    n_threads: int,
) -> list[File]:
    """Check the options and look at each file's head. Empty parts of a set are skipped."""
    delimiter = {"\\t": "\t", "tab": "\t", "space": " "}.get(delimiter or "", delimiter)
    if delimiter is not None and (
        not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n'
    ):
        raise ValueError(f'delimiter must be one character, "tab" or "space"; got {delimiter!r}')
    header = None if header is None else _options.flag("header", header)
    dialect = Dialect(delimiter, _options.choice("decimal", decimal, [".", ",", None]), header)

    files, refusal = [], ValueError("paths is empty; give at least one file")
    for path in [paths] if isinstance(paths, (str, os.PathLike)) else paths:
        try:
            files.append(_open_file(Path(path), dialect, n_threads))
        except EmptyFile as error:
            refusal = error
    if not files:
        raise refusal
    return files


def _open_file(path: Path, dialect: Dialect, n_threads: int) -> File:
    """Tell the format from the first bytes."""
    if path.exists() and not path.is_file():
        raise ValueError(
            f"{path} is not a regular file. Name the files themselves; they may be read twice."
        )
    with path.open("rb") as file:
        magic = file.read(6)
    if magic == b"\x93NUMPY":
        return NpyFile(path)
    require_extra("Reading text and Parquet files", "files", "duckdb", "pyarrow")
    if magic.startswith(b"PAR1") and not magic[4:].isalnum() and magic[4:5] not in b",;\t |_":
        return ParquetFile(path)
    return TextFile(path, dialect, n_threads)

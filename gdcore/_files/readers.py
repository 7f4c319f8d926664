"""One file as batches of columns. DuckDB decodes and splits; no user's text enters a query
except the path and the delimiter, as quoted literals.
"""  # noqa: D205

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gdcore._errors import require_extra
from gdcore._files import cells
from gdcore._files.cells import Kind, sql_text
from gdcore._files.layout import ALIGNED, ALIGNED_CELL, Dialect, not_utf8, read_layout
from gdcore._sources.inputs import storage_eps
from gdcore._typing import EPS, Array

BATCH_VALUES = 1 << 20
WHOLE, BLANK, SHORT, LONG = range(4)
SPARE_COLUMNS = 2  # past the last one, to tell trailing delimiters from extra cells


class Request(NamedTuple):
    """Positions of the columns to read as numbers, to read as categories, and to keep watch on."""

    numbers: Sequence[int]
    labels: Sequence[int] = ()
    watched: Sequence[int] = ()


class Batch(NamedTuple):
    """Some rows. A missing number is NaN, and a cell that is no number is infinite."""

    shapes: Array  # WHOLE, BLANK, SHORT or LONG
    numbers: list[Array]
    labels: list[tuple[Array, list[str]]]  # positions in a list of texts; -1 if missing
    votes: list[int]  # numbers less texts


class File:
    """A table on disk."""

    path: Path
    header: list[str] | None
    kinds: list[Kind]
    storage_eps: list[float]
    expected_rows: int | None
    decimal = "."

    def batches(self, request: Request, height: int) -> Iterator[Batch]:
        """The rows in order, about `height` at a time."""
        raise NotImplementedError

    def cell(self, row: int, column: int) -> str:
        """A cell as it is written, for a message."""
        raise NotImplementedError


def open_file(path: Path, dialect: Dialect, n_threads: int) -> File:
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
        return ParquetFile(path, n_threads)
    return TextFile(path, dialect, n_threads)


class NpyFile(File):
    """A 2-D array of numbers, mapped a batch at a time so that memory stays flat."""

    def __init__(self, path: Path) -> None:
        self.path, self.header = path, None
        array = self._mapped()
        if array.ndim != 2 or array.dtype.kind not in "fiub":
            raise ValueError(
                f"{path} must hold a 2-D array of real numbers; "
                f"it has {array.dtype} of shape {array.shape}"
            )
        self.expected_rows, width = array.shape
        self.kinds, self.storage_eps = [Kind.NUMBER] * width, [storage_eps(array.dtype)] * width

    def _mapped(self) -> Array:
        try:
            array = np.load(self.path, mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise ValueError(
                f"{self.path} is truncated, or is not an array of numbers ({error})"
            ) from None
        return array[:, None] if array.ndim == 1 else array

    def batches(self, request: Request, height: int) -> Iterator[Batch]:
        """The rows in order."""
        for start in range(0, self.expected_rows or 0, height):
            rows = np.asarray(self._mapped()[start : start + height])
            labels = []
            for j in request.labels:
                values, positions = np.unique(rows[:, j], return_inverse=True)
                texts = [str(value).removesuffix(".0") for value in values]
                labels.append((np.where(np.isnan(rows[:, j]), -1, positions), texts))
            numbers = [rows[:, j] for j in request.numbers]
            yield Batch(np.zeros(len(rows), np.int8), numbers, labels, [0] * len(request.watched))

    def cell(self, row: int, column: int) -> str:
        """A cell as it is written."""
        return str(self._mapped()[row, column])


class QueriedFile(File):
    """A file that DuckDB reads. Columns go by position, as c0, c1 and so on."""

    n_threads: int

    def _rows_sql(self) -> str:
        raise NotImplementedError

    def _shape_sql(self) -> str:
        return str(WHOLE)

    def _number_sql(self, j: int) -> str:
        return cells.sql_number(f"c{j}::VARCHAR", self.decimal)

    def _can_recover_from(self, message: str) -> bool:
        return False

    @property
    def _path_sql(self) -> str:
        return sql_text(glob.escape(str(self.path.absolute())))

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        import duckdb

        settings = {
            "threads": self.n_threads,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            # It would hoist the work for unusual cells out of its CASE, and do it for every cell.
            "disabled_optimizers": "common_subexpressions",
        }
        with duckdb.connect(config=settings) as connection:
            try:
                connection.execute("SET enable_progress_bar = false")
                yield connection
            except (duckdb.Error, OSError, RuntimeError) as error:
                raise self._explained(str(error)) from None

    def _explained(self, message: str) -> BaseException:
        line = re.search(r"on Line: (\d+)", message)
        where = f"{self.path}, line {line[1]}" if line else str(self.path)
        if "nterrupt" in message:
            return KeyboardInterrupt()
        if "Out of Memory" in message:
            return MemoryError(f"reading {self.path} ran out of memory")
        if "unicode" in message:
            return not_utf8(self.path)
        if "unterminated quote" in message:
            return ValueError(f"{where}: a quote is never closed. The file may be truncated.")
        if "Expected Number of Columns" in message:
            return ValueError(
                f"{where}: the row has too many cells. Quote any text that holds the delimiter."
            )
        if "invalid state" in message:
            return ValueError(
                f"{where} mixes kinds of line ending, or has a stray quote. Save it again."
            )
        return ValueError(f"{where} is truncated or damaged: {message.splitlines()[0]}")

    def batches(self, request: Request, height: int) -> Iterator[Batch]:
        """The rows in order."""
        columns = [f"({self._shape_sql()})::TINYINT", *map(self._number_sql, request.numbers)]
        columns += [cells.sql_label(f"c{j}::VARCHAR") for j in request.labels]
        columns += [cells.sql_vote(f"c{j}::VARCHAR") for j in request.watched]
        selection = ", ".join(f"{column} AS out{k}" for k, column in enumerate(columns))
        n_read = 0
        while True:
            try:
                with self._connection() as connection:
                    query = (
                        f"SELECT {selection} FROM {self._rows_sql()}"
                        + f" OFFSET {n_read}" * bool(n_read)
                    )
                    for rows in connection.sql(query).to_arrow_reader(height):
                        n_read += rows.num_rows
                        yield _batch(rows.columns, request)
                return
            except ValueError as error:
                if not self._can_recover_from(str(error)):
                    raise

    def cell(self, row: int, column: int) -> str:
        """A cell as it is written."""
        with self._connection() as connection:
            query = f"SELECT c{column}::VARCHAR FROM {self._rows_sql()} LIMIT 1 OFFSET {row}"
            return str(connection.sql(query).fetchall()[0][0])


def _batch(columns: list[Any], request: Request) -> Batch:
    first_label = 1 + len(request.numbers)
    first_vote = first_label + len(request.labels)
    coded = (column.dictionary_encode() for column in columns[first_label:first_vote])
    return Batch(
        _view(columns[0], np.int8),
        [_view(column, np.float64) for column in columns[1:first_label]],
        [(_view(c.indices.fill_null(-1), np.int32), c.dictionary.to_pylist()) for c in coded],
        [int(_view(column, np.int32).sum()) for column in columns[first_vote:]],
    )


def _view(column: Any, dtype: type) -> Array:
    """An Arrow array without nulls. Its own `to_numpy` would spend longer importing pandas."""
    return np.frombuffer(column.buffers()[1], dtype)[column.offset : column.offset + len(column)]


class TextFile(QueriedFile):
    """Delimited text. Every cell is read as text, and the query decides what it is."""

    def __init__(self, path: Path, dialect: Dialect, n_threads: int) -> None:
        self.path, self.n_threads = path, n_threads
        self._layout = layout = read_layout(path, dialect)
        self.header, self.kinds, self.decimal = layout.header, layout.kinds, layout.decimal
        self.storage_eps, self.expected_rows = [EPS] * len(self.kinds), layout.expected_rows
        self._is_parallel = True

    def _rows_sql(self) -> str:
        layout, n_columns = self._layout, len(self.kinds) + SPARE_COLUMNS
        is_aligned = layout.delimiter == ALIGNED
        types = ", ".join(f"c{j}: 'VARCHAR'" for j in range(1 if is_aligned else n_columns))
        delimiter, quote = ("chr(2)", "''") if is_aligned else (sql_text(layout.delimiter), "'\"'")
        # With an unused NULL string, only the cells that a short row lacks are NULL.
        rows = f"""read_csv({self._path_sql}, columns={{{types}}}, auto_detect=false, header=false,
            skip={layout.n_skipped}, delim={delimiter}, quote={quote}, escape={quote},
            compression='{"gzip" if layout.is_gzip else "none"}', hive_partitioning=false,
            null_padding=true, nullstr=chr(1), strict_mode={not layout.has_mixed_newlines},
            parallel={self._is_parallel})"""
        if not is_aligned:
            return rows
        parts = ", ".join(f"""trim(parts[{j + 1}], '"') AS c{j}""" for j in range(n_columns))
        return f"""(SELECT {parts} FROM
            (SELECT regexp_extract_all(c0, {sql_text(ALIGNED_CELL)}) AS parts FROM {rows}))"""

    def _shape_sql(self) -> str:
        width = len(self.kinds)
        is_blank = [f"{cells.sql_trimmed(f'c{j}')} = ''" for j in range(width + SPARE_COLUMNS)]
        last = max(j for j, kind in enumerate(self.kinds) if kind is not Kind.EMPTY)
        rest = ", ".join(f"c{j}" for j in range(width))
        return f"""CASE WHEN NOT ({" AND ".join(is_blank[width:])}) THEN {LONG}
            WHEN c{last} IS NOT NULL AND NOT {is_blank[0]} THEN {WHOLE}
            WHEN {cells.sql_trimmed(f"concat({rest})")} = '' THEN {BLANK}
            WHEN c{last} IS NULL THEN {SHORT} ELSE {WHOLE} END"""

    def _can_recover_from(self, message: str) -> bool:
        """DuckDB cannot pad short rows in parallel once a quoted cell holds a line break."""
        recovers = self._is_parallel and "parallel=false" in message
        self._is_parallel &= not recovers
        return recovers

    def _explained(self, message: str) -> BaseException:
        return ValueError(message) if "parallel=false" in message else super()._explained(message)


class ParquetFile(QueriedFile):
    """Typed columns. Text columns that hold numbers are found as in a text file."""

    NUMERIC = r"BOOLEAN|U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)"

    def __init__(self, path: Path, n_threads: int) -> None:
        self.path, self.n_threads = path, n_threads
        self._table = f"read_parquet({self._path_sql}, hive_partitioning=false)"
        with self._connection() as connection:
            relation = connection.sql(f"FROM {self._table}")
            self.header, types = list(relation.columns), [str(t) for t in relation.types]
            self.expected_rows = relation.count("*").fetchall()[0][0]
        self.kinds = [Kind.NUMBER if re.fullmatch(self.NUMERIC, t) else Kind.TEXT for t in types]
        self._is_typed = [kind is Kind.NUMBER for kind in self.kinds]
        self.storage_eps = [storage_eps(np.dtype("f4" if t == "FLOAT" else "f8")) for t in types]

    def _rows_sql(self) -> str:
        return f"{self._table} AS file({', '.join(f'c{j}' for j in range(len(self.kinds)))})"

    def _number_sql(self, j: int) -> str:
        return (
            f"coalesce(c{j}::DOUBLE, 'nan'::DOUBLE)"
            if self._is_typed[j]
            else super()._number_sql(j)
        )

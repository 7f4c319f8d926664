"""Files that DuckDB decodes and splits.

No user's text enters a query but the path and the delimiter, as quoted literals.
"""

import glob
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

from gdcore._files import cells
from gdcore._files.base import BLANK, LONG, SHORT, WHOLE, Batch, File, Request
from gdcore._files.cells import Kind, sql_text
from gdcore._files.compressed import checking_gzip
from gdcore._files.layout import ALIGNED, ALIGNED_CELL, Dialect, find_decimal, not_utf8, read_layout
from gdcore._sources.inputs import storage_eps
from gdcore._typing import EPS, Array

SPARE_COLUMNS = 2  # past the last one, to tell trailing delimiters from extra cells


class _NeedsOneThread(Exception):
    """DuckDB cannot pad short rows in parallel once a quoted cell holds a line break.

    And when one thread meets an error, the others may report only that they were interrupted.
    """


class QueriedFile(File):
    """A file that DuckDB reads. Columns go by position, as c0, c1 and so on."""

    n_threads: int
    _settings: tuple[str, ...] = ()
    _is_parallel = False  # and could be read again by one thread

    def _rows_sql(self) -> str:
        raise NotImplementedError

    def _shape_sql(self) -> str:
        return str(WHOLE)

    def _number_sql(self, j: int) -> str:
        cell = f"c{j}::VARCHAR"
        is_text = self.kinds[j] is Kind.TEXT
        return f"as_number({cells.sql_boolean_as_digit(cell) if is_text else cell})"

    @property
    def _path_sql(self) -> str:
        path = str(self.path.absolute())
        if "\\" in path and glob.escape(path) != path:  # DuckDB would take it for a slash
            raise ValueError(
                f"{self.path} has both a backslash and one of * ? [ in its path; rename it"
            )
        return sql_text(glob.escape(path))

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        import duckdb

        settings = {
            "threads": self.n_threads,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",  # rather than .tmp in the user's folder
            # It would hoist the work for unusual cells out of its CASE, and do it for every cell.
            "disabled_optimizers": "common_subexpressions",
        }
        with duckdb.connect(config=settings) as connection:
            try:
                connection.execute("SET enable_progress_bar = false")
                for setting in self._settings:
                    with suppress(duckdb.CatalogException):  # older versions lack the feature
                        connection.execute(f"SET {setting}")
                yield connection
            except (duckdb.Error, OSError, RuntimeError) as error:
                raise self._explained(str(error)) from None

    def _explained(self, message: str) -> BaseException:
        """Errors that pass through Arrow lose their class, so only their words are left."""
        first_line = message.splitlines()[0]
        message = re.sub(r"Original Line:.*", "", message.replace(str(self.path.absolute()), ""))
        line = re.search(r"on Line: (\d+)", message)
        where = f"{self.path}, line {line[1]}" if line else str(self.path)
        if message.startswith("Query interrupted"):
            return KeyboardInterrupt()
        if self._is_parallel and "INTERRUPT Error" in message:
            self.n_threads = 1
            return _NeedsOneThread()
        if "parallel=false" in message:
            return _NeedsOneThread()
        if "Out of Memory" in message:
            return MemoryError(f"reading {self.path} ran out of memory")
        if "unicode" in message:
            return not_utf8(self.path)
        if "unterminated quote" in message:
            return ValueError(
                f"{where}: a quote is not closed at the end of its cell. The file may be "
                'truncated, or write quotes within text as \\" rather than "".'
            )
        if "Expected Number of Columns" in message:
            return ValueError(
                f"{where}: the row has too many cells. Quote any text that holds the delimiter."
            )
        if "Maximum line size" in message:
            return ValueError(f"{where}: the row is over 2 MB long. Save the table as Parquet.")
        if "invalid state" in message:
            return ValueError(
                f"{where} mixes kinds of line ending, or has a stray quote. Save it again."
            )
        return ValueError(f"{where} is truncated or damaged: {first_line}")

    def batches(self, request: Request, height: int, first_row: int = 0) -> Iterator[Batch]:
        """The rows in order."""
        columns = [f"({self._shape_sql()})::TINYINT", *map(self._number_sql, request.numbers)]
        columns += [cells.sql_label(f"c{j}::VARCHAR") for j in request.labels]
        columns += [cells.sql_vote(f"c{j}::VARCHAR") for j in request.watched]
        selection = ", ".join(f"{column} AS out{k}" for k, column in enumerate(columns))
        offset = f"OFFSET {first_row}" if first_row else ""
        with self._connection() as connection:
            number = cells.sql_number("cell", self.decimal)
            connection.execute(f"CREATE MACRO as_number(cell) AS {number}")
            relation = connection.sql(f"SELECT {selection} FROM {self._rows_sql()} {offset}")
            for rows in relation.to_arrow_reader(height):
                yield _batch(rows.columns, request)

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

    may_end_in_totals = True

    def __init__(self, path: Path, dialect: Dialect, n_threads: int) -> None:
        self.path, self.n_threads = path, n_threads
        self._layout = layout = read_layout(path, dialect)
        self.header, self.kinds, self.decimal = layout.header, layout.kinds, layout.decimal
        self.storage_eps, self.expected_rows = [EPS] * len(self.kinds), layout.expected_rows
        self._is_parallel = True
        self._is_unchecked = layout.is_gzip

    def _rows_sql(self) -> str:
        layout, n_columns = self._layout, len(self.kinds) + SPARE_COLUMNS
        is_aligned, is_single = layout.delimiter == ALIGNED, len(self.kinds) == 1
        types = ", ".join(
            f"c{j}: 'VARCHAR'" for j in range(1 if is_aligned or is_single else n_columns)
        )
        delimiter, quote = ("chr(2)", "''") if is_aligned else (sql_text(layout.delimiter), "'\"'")
        # With an unused NULL string, only the cells that a short row lacks are NULL. With an
        # empty one, DuckDB keeps the empty lines that are a single column's missing cells.
        null = "''" if is_single else "chr(1)"
        rows = f"""read_csv({self._path_sql}, columns={{{types}}}, auto_detect=false, header=false,
            skip={layout.n_skipped}, delim={delimiter}, quote={quote}, escape={quote},
            compression='{"gzip" if layout.is_gzip else "none"}', hive_partitioning=false,
            null_padding=true, nullstr={null}, strict_mode={not layout.has_mixed_newlines},
            parallel={self._is_parallel})"""
        if is_single or not is_aligned:
            return rows
        parts = ", ".join(f"""trim(parts[{j + 1}], '"') AS c{j}""" for j in range(n_columns))
        return f"""(SELECT {parts} FROM
            (SELECT regexp_extract_all(c0, {sql_text(ALIGNED_CELL)}) AS parts FROM {rows}))"""

    def _shape_sql(self) -> str:
        width = len(self.kinds)
        if width == 1:
            return f"CASE WHEN {cells.sql_trimmed('c0')} = '' THEN {BLANK} ELSE {WHOLE} END"
        is_blank = [f"{cells.sql_trimmed(f'c{j}')} = ''" for j in range(width + SPARE_COLUMNS)]
        last = max((j for j, kind in enumerate(self.kinds) if kind is not Kind.EMPTY), default=0)
        rest = ", ".join(f"c{j}" for j in range(width))
        return f"""CASE WHEN NOT ({" AND ".join(is_blank[width:])}) THEN {LONG}
            WHEN c{last} IS NOT NULL AND NOT {is_blank[0]} THEN {WHOLE}
            WHEN {cells.sql_trimmed(f"concat({rest})")} = '' THEN {BLANK}
            WHEN c{last} IS NULL THEN {SHORT} ELSE {WHOLE} END"""

    def batches(self, request: Request, height: int, first_row: int = 0) -> Iterator[Batch]:
        """The rows in order."""
        with checking_gzip(self.path) if self._is_unchecked else nullcontext():
            yield from self._resumed_batches(request, height, first_row)
        self._is_unchecked = False

    def _resumed_batches(self, request: Request, height: int, first_row: int) -> Iterator[Batch]:
        """If a row shows that the head misled, the query resumes from there."""
        while True:
            try:
                for batch in super().batches(request, height, first_row):
                    if self.decimal is None and self._learns_decimal(request, batch, first_row):
                        break
                    first_row += len(batch.shapes)
                    yield batch
                else:
                    return
            except _NeedsOneThread:
                self._is_parallel = False

    def _learns_decimal(self, request: Request, batch: Batch, first_row: int) -> bool:
        marked = [
            j
            for j, values in zip(request.numbers, batch.numbers, strict=True)
            if np.isinf(values).any()
        ]
        if not marked:
            return False
        with self._connection() as connection:
            selection = ", ".join(f"c{j}" for j in marked)
            rows = f"{self._rows_sql()} LIMIT {len(batch.shapes)} OFFSET {first_row}"
            query = f"SELECT {selection} FROM {rows}"
            unread = [cell for row in connection.sql(query).fetchall() for cell in row if cell]
        self.decimal = find_decimal(self.path, unread, self._layout.delimiter)
        return self.decimal is not None


class ParquetFile(QueriedFile):
    """Typed columns."""

    NUMERIC = r"BOOLEAN|U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)"

    # Reading ahead, by any of these means, would hold whole row groups of any size in memory.
    n_threads = 1
    _settings = ("disable_parquet_prefetching = true", "read_ahead_depth = 0")

    def __init__(self, path: Path) -> None:
        self.path = path
        self._table = f"read_parquet({self._path_sql}, hive_partitioning=false)"
        with self._connection() as connection:
            relation = connection.sql(f"FROM {self._table}")
            types = [str(t) for t in relation.types]
            # The relation would rename columns that differ only in case.
            schema = f"SELECT name, num_children FROM parquet_schema({self._path_sql})"
            self.header = _top_level_names(connection.sql(schema).fetchall())
            notes = f"SELECT value FROM parquet_kv_metadata({self._path_sql}) WHERE key = 'pandas'"
            for (note,) in connection.sql(notes).fetchall():
                self.index_names = json.loads(note).get("index_columns", ())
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


def _top_level_names(nodes: list[tuple[str, int | None]]) -> list[str]:
    """The columns of a Parquet schema, whose nodes come depth first from the root."""
    names, n_nested = [], 0
    for name, n_children in nodes[1:]:
        if n_nested:
            n_nested -= 1
        else:
            names.append(name)
        n_nested += n_children or 0
    return names

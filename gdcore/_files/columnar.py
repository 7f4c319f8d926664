"""Parquet and Feather, whose columns have types."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gdcore._files import arrow
from gdcore._files.ahead import working_ahead
from gdcore._files.base import Batch, File, Request, batch_height
from gdcore._files.cells import Kind
from gdcore._files.stored import Stored, naming_damage
from gdcore._sources.inputs import storage_eps
from gdcore._typing import EPS


class ColumnarFile(File):
    """A subclass gives the schema, and record batches of chosen columns."""

    def __init__(self, stored: Stored, na: tuple[str, ...], n_threads: int) -> None:
        self.name, self._path, self._n_threads = stored.name, stored.path, n_threads
        with self._opened() as file:
            schema, self.expected_rows = self._describe(file)
            self.header, self._fields = schema.names, list(schema)
        with suppress(ValueError, KeyError, TypeError):  # the note is pandas', and may be absent
            self.index_names = list(json.loads(schema.metadata[b"pandas"])["index_columns"])
        self.kinds = list(map(_kind, self._fields))
        self.storage_eps = [
            storage_eps(np.dtype(f"f{kind.byte_width}")) if pa.types.is_floating(kind) else EPS
            for kind in schema.types
        ]
        self._numbers = arrow.NumberReader(na)

    def _describe(self, file: Any) -> tuple[Any, int | None]:
        raise NotImplementedError

    def _read(self, file: Any, columns: list[int], height: int) -> Iterator[Any]:
        raise NotImplementedError

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        damage = naming_damage(self.name, pa.ArrowException, UnicodeError)
        with damage, pa.OSFile(os.fsencode(self._path)) as file:
            yield file

    def batches(self, request: Request) -> Iterator[Batch]:
        """The rows in order."""
        for j in [*request.numbers, *request.labels, *request.kept]:
            if not _has_text(field := self._fields[j]):
                raise ValueError(
                    f"{self.name}, column {field.name!r}, holds {_type_name(field)}. Convert it to "
                    "numbers or text, or leave it out."
                )
        convert = partial(self._convert, request)
        with closing(working_ahead(convert, self._numbered(request), self._n_threads)) as converted:
            for _, result in converted:
                yield result()

    def may_hold_numbers(self, j: int) -> bool:
        """Dates and the like cannot."""
        kind = self._fields[j].type
        return _has_text(self._fields[j]) and not pa.types.is_temporal(kind)

    def _numbered(self, request: Request) -> Iterator[tuple[int, Any]]:
        first_row, height = 0, batch_height(request)
        with self._opened() as file:
            for columns in self._read(file, arrow.columns_in(request), height):
                for top in range(0, columns.num_rows, height):
                    yield first_row + top, columns.slice(top, height)
                first_row += columns.num_rows

    def _convert(self, request: Request, numbered: tuple[int, Any]) -> Batch:
        first_row, columns = numbered

        def locate(row: int, column: int) -> tuple[str, str]:
            cell = columns.column(arrow.columns_in(request).index(column)).slice(row, 1)
            return f"row {first_row + row + 1}", arrow.coded(cell)[1][0]

        with naming_damage(self.name, pa.ArrowException):
            return arrow.batch(columns, request, self._numbers, ".", locate)


class ParquetFile(ColumnarFile):
    """Decoded a page at a time, so that no row group is held whole."""

    def _reader(self, file: Any) -> Any:
        from pyarrow import parquet

        return parquet.ParquetFile(
            file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
        )

    def _describe(self, file: Any) -> tuple[Any, int | None]:
        reader = self._reader(file)
        return reader.schema_arrow, reader.metadata.num_rows

    def _read(self, file: Any, columns: list[int], height: int) -> Iterator[Any]:
        names, n_rows = [self._fields[j].name for j in columns], 0
        for batch in self._reader(file).iter_batches(height, None, names, self._n_threads > 1):
            n_rows += batch.num_rows
            yield batch.select(names)
        if n_rows != self.expected_rows:
            raise EOFError(f"it has {n_rows:,} of its {self.expected_rows:,} rows")


class FeatherFile(ColumnarFile):
    """Arrow's own format, as a file or a stream."""

    def _reader(self, file: Any, columns: list[int] | None = None) -> Any:
        options = pa.ipc.IpcReadOptions(included_fields=columns, use_threads=self._n_threads > 1)
        is_stream = file.read_at(6, 0) != b"ARROW1"
        file.seek(0)
        return (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file, options=options)

    def _describe(self, file: Any) -> tuple[Any, int | None]:
        return self._reader(file).schema, None

    def _read(self, file: Any, columns: list[int], height: int) -> Iterator[Any]:
        reader = self._reader(file, sorted(columns))
        order = np.argsort(np.argsort(columns)).tolist()
        count = getattr(reader, "num_record_batches", None)
        for batch in reader if count is None else map(reader.get_batch, range(count)):
            batch.validate(full=True)  # the format has no checksums, and offsets are followed
            yield batch.select(order)


def _extension(field: Any) -> str:
    """Such as pandas' periods, which are stored as integers. It is a type only once registered."""
    note = (field.metadata or {}).get(b"ARROW:extension:name", b"")
    return getattr(field.type, "extension_name", note.decode(errors="replace"))


def _type_name(field: Any) -> str:
    return _extension(field) or str(field.type)


def _has_text(field: Any) -> bool:
    """Whether its values read as they would be written in a CSV."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    is_opaque = pa.types.is_nested(kind) or pa.types.is_duration(kind) or pa.types.is_interval(kind)
    return not (is_opaque or _extension(field))


def _kind(field: Any) -> Kind:
    if pa.types.is_null(field.type):
        return Kind.EMPTY
    return Kind.NUMBER if _has_text(field) and arrow.holds_numbers(field.type) else Kind.TEXT

"""Delimited text, cut into blocks of lines that threads parse side by side.

Every record becomes a row of a batch, or is named in an error. Only blank lines are passed over.
"""

import codecs
import os
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gdcore._files import arrow, parser
from gdcore._files.ahead import working_ahead
from gdcore._files.base import Batch, File, Request
from gdcore._files.cells import MISSING, Kind, kind_of
from gdcore._files.layout import (
    ALIGNED,
    LONGEST_RECORD,
    OPEN_QUOTE,
    TOO_LONG,
    Dialect,
    Layout,
    find_decimal,
    open_text,
    read_layout,
)
from gdcore._files.stored import Stored
from gdcore._typing import EPS

BLOCK_BYTES = 1 << 20


class _Lines(NamedTuple):
    """A block. Lines are counted only for a message, so its place is known by an offset."""

    data: bytes
    offset: int
    n_carried: int = 0  # lines that it starts with, from before the offset


class TextFile(File):
    """Numbers are converted by the parser where they are plain, and otherwise read as text."""

    may_end_in_totals = True

    def __init__(
        self, stored: Stored, dialect: Dialect, like: Layout | None, n_threads: int
    ) -> None:
        self.name, self._stored, self._n_threads = stored.name, stored, n_threads
        self.layout = layout = read_layout(stored, dialect, parser.split, like)
        self.header, self.kinds, self.decimal = layout.header, layout.kinds, layout.decimal
        self.storage_eps, self._width = [EPS] * len(self.kinds), len(self.kinds)
        size = None if stored.unpack else os.path.getsize(stored.path)
        self.expected_rows = size and int(size / layout.line_length)
        self._dialect, self._mark = dialect, parser.separator(layout.delimiter)
        self._numbers = arrow.NumberReader(dialect.na)
        marks = (*MISSING, *dialect.na)
        self._missing = list({"NaN", *marks, *map(str.upper, marks)})

    def batches(self, request: Request) -> Iterator[Batch]:
        """The rows in order. Each block is parsed as if a record began with it, as most do."""
        unfinished, parse = b"", partial(self._parse, request)
        with closing(working_ahead(parse, self._blocks(), self._n_threads)) as parsed:
            for block, result in parsed:
                if unfinished:
                    block = _Lines(unfinished + block.data, block.offset, unfinished.count(b"\n"))
                batch, unfinished, decimal = parse(block) if unfinished else result()
                if batch and not decimal and self._learns_decimal(request, batch, block):
                    batch = parse(block)[0]
                if batch:
                    yield batch
                if len(unfinished) > LONGEST_RECORD:
                    break
        if unfinished:
            line = parser.with_lf(block.data).count(b"\n") - unfinished.count(b"\n")
            raise self._refusal(block, line, OPEN_QUOTE)

    def _chunks(self) -> Generator[bytes]:
        """The whole text as UTF-8, which most files already are."""
        size = BLOCK_BYTES * min(1 + self._width // 32, 6)  # Arrow takes time for each column
        with open_text(self._stored, self._dialect.encoding) as file:
            if codecs.lookup(file.encoding).name == "utf-8":
                while data := file.buffer.read(size):
                    yield bytes(data)
            while text := file.read(size):
                yield text.encode(errors="surrogateescape")

    def _blocks(self) -> Iterator[_Lines]:
        """Whole lines, from the first row of data to the last that holds anything."""
        start = len(self.layout.preamble.encode(errors="surrogateescape"))
        blank, offset, rest = b" \t\r\n" + self._mark, 0, b""
        for chunk, following in pairwise(chain(self._chunks(), [b""])):
            if offset < start:
                offset, chunk = min(start, offset + len(chunk)), chunk[start - offset :]
            if following:
                # The last line with anything in it waits for the next chunk, as do any blank ones.
                end = _filled_length(chunk, blank)
                cut = chunk.rfind(b"\n", 0, end) + 1
                cut = max(cut, chunk.rfind(b"\r", cut, end) + 1)
                if cut:
                    data, rest = rest + memoryview(chunk)[:cut], chunk[cut:]
                else:
                    data, rest = b"", rest + chunk
            elif end := len((data := rest + chunk).rstrip(blank)):
                data = data[: end + len(re.split(rb"[\r\n]", data[end:], maxsplit=1)[0])] + b"\n"
            else:
                return
            if data:
                yield _Lines(data, offset)
            offset += len(data)
            if len(rest) > LONGEST_RECORD:
                raise self._refusal(_Lines(rest, offset), 0, TOO_LONG)

    def _parse(self, request: Request, block: _Lines) -> tuple[Batch | None, bytes, str | None]:
        """A block's rows, any record that it leaves unfinished, and the decimal mark in use."""
        delimiter, decimal, unfinished = self.layout.delimiter, self.decimal, b""
        data = parser.tidy(block.data, delimiter)
        table = self._table(request, parser.with_lf(data) if self._width == 1 else data, decimal)
        if table is None or not parser.is_a_record_to_a_line(data, delimiter, table.num_rows):
            rows, unfinished = self._rows(block)
            if not rows:
                return None, unfinished, decimal
            table = self._table(request, b"".join(text + b"\n" for _, text in rows), decimal)
        if not table.num_rows:
            return None, unfinished, decimal

        def locate(row: int, column: int) -> tuple[str, str]:
            line, text = self._rows(block)[0][row]
            return self._place(block, line), parser.cells_of([text], delimiter)[column]

        columns = table.combine_chunks().to_batches()[0]
        return arrow.batch(columns, request, self._numbers, decimal, locate), unfinished, decimal

    def _table(self, request: Request, data: bytes, decimal: str | None) -> Any:
        layout, as_text = self.layout, {*request.labels, *request.watched, *request.kept}
        plain = {j for j in request.numbers if layout.is_plain[j]} - as_text
        number, text = pa.float64(), pa.string()
        for converted in (plain, set()):
            types = {j: number if j in converted else text for j in arrow.columns_in(request)}
            style = decimal, self._missing, layout.quotes_text
            table = parser.table(data, layout.delimiter, self._width, types, *style)
            if table is not None:
                break
        return table

    def _rows(self, block: _Lines) -> tuple[list[tuple[int, bytes]], bytes]:
        """Record by record: each row's line and its text at full width; and what is unfinished."""
        delimiter, width = self.layout.delimiter, self._width
        records, unfinished = parser.records(parser.tidy(block.data, delimiter), delimiter)
        filled_columns = (j for j, kind in enumerate(self.kinds) if kind is not Kind.EMPTY)
        needed = 1 + max(filled_columns, default=0)
        rows, line = [], 0
        for text, count in records:
            n_breaks = text.count(b"\n")
            if n_breaks and self._has_swallowed_rows(text):
                raise self._refusal(block, line, OPEN_QUOTE)
            is_blank_line = count == 1 < width and not text.strip()
            if count != width and not is_blank_line:
                filled = self._without_remark(text, count).rstrip(b" \t" + self._mark)
                n_filled = count - text.count(self._mark, len(filled))
                if n_filled > width or (filled and count < needed):
                    complaint = OPEN_QUOTE if n_breaks else self._ragged(count)
                    raise self._refusal(block, line, complaint)
                text = filled + self._mark * (width - n_filled)
            if not is_blank_line:
                rows.append((line, text))
            line += 1 + n_breaks
        return rows, unfinished

    def _without_remark(self, record: bytes, count: int) -> bytes:
        """In aligned text, words such as "Provisional" may follow the last column's number."""
        if self.layout.delimiter == ALIGNED and self.kinds[-1] is not Kind.TEXT:
            row, *extra = record.rsplit(b" ", max(count - self._width, 0))
            if all(word.isalpha() and kind_of(word.decode()) is Kind.TEXT for word in extra):
                return row
        return record

    def _has_swallowed_rows(self, record: bytes) -> bool:
        """Whether several of a record's lines are rows in themselves: a later quote closed it."""
        if record.count(self._mark) < 2 * (self._width - 1):
            return False
        numeric = [j for j, kind in enumerate(self.kinds) if kind is Kind.NUMBER]

        def is_row(line: bytes) -> bool:
            cells = re.sub(rb'"[^"]*"', b"0", line).replace(b'"', b"").split(self._mark)
            if len(cells) < self._width:
                return False
            kinds = {kind_of(cells[j].decode(errors="replace")) for j in numeric}
            return Kind.NUMBER in kinds and Kind.TEXT not in kinds

        return sum(map(is_row, record.split(b"\n"))) > 1

    def _ragged(self, count: int) -> str:
        cells = f"cells, {count:,} for {self._width:,} columns."
        if count > self._width:
            return f"the row has too many {cells} Quote any text that holds the delimiter."
        return (
            f"the row has too few {cells} Remove it if it is a note; or the file may be truncated."
        )

    def _learns_decimal(self, request: Request, batch: Batch, block: _Lines) -> bool:
        """After whole numbers alone, the first block with any others settles the mark."""
        is_unread = np.isinf(batch.numbers).any(0)
        if is_unread.any() and not self.decimal:
            rows, delimiter = self._rows(block)[0], self.layout.delimiter
            cells = parser.cells_of([rows[k][1] for k in np.flatnonzero(is_unread)], delimiter)
            numbers = [cell for j in request.numbers for cell in cells[j :: self._width]]
            self.decimal = find_decimal(self.name, numbers, delimiter)
        return bool(self.decimal and is_unread.any())

    def _place(self, block: _Lines, line: int) -> str:
        line, left, tail = line + 1 - block.n_carried, block.offset, b""
        with closing(self._chunks()) as chunks:
            while left > 0:
                chunk = next(chunks)
                data, left = tail + chunk[:left], left - len(chunk)
                whole = data.rstrip(b"\r") if left > 0 else data  # an ending may span two chunks
                line, tail = line + parser.with_lf(whole).count(b"\n"), data[len(whole) :]
        return f"line {line}"

    def _refusal(self, block: _Lines, line: int, complaint: str) -> ValueError:
        return ValueError(f"{self.name}, {self._place(block, line)}: {complaint}")


def _filled_length(data: bytes, blank: bytes) -> int:
    """That of `data.rstrip(blank)`, which would copy it all."""
    tail = data[-256:]
    kept = len(tail.rstrip(blank))
    return len(data) - len(tail) + kept if kept else len(data.rstrip(blank))

"""Files as checked rows: missing cells marked, categories coded, bad cells refused."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, NoReturn

import numpy as np

from gdcore._errors import require_extra
from gdcore._files.base import Batch, File, Request, Tally, loosely
from gdcore._files.cells import SPACES, UNDECODED, Kind, kind_of, read_number
from gdcore._files.columns import Roles, position_in
from gdcore._files.layout import ENCODING_REMEDY
from gdcore._files.levels import Category, missing_marks
from gdcore._files.partitions import batches_with_partitions
from gdcore._files.totals import Totals
from gdcore._sources.base import require_weight
from gdcore._sources.row_labels import as_objects
from gdcore._typing import EPS, Array

TOTALS = "the row holds the totals of those above. Remove it or, if it is data, make it the first."


class Reconsider(Exception):
    """The whole of some columns is of another kind than their first rows were."""

    def __init__(self, kinds: dict[str, Kind]) -> None:
        self.kinds = kinds


class Rows(NamedTuple):
    """A batch. `numbers` and `codes` hold only its complete rows."""

    is_complete: Array
    numbers: Array  # a row for each numeric input, then for any target and weight
    storage_eps: Array
    codes: list[Array]  # each category's level
    kept: list[Any]  # an array for each column, or a text that all the rows share
    clusters: list[Array]  # these two are numbered as they appear
    absorbed: list[Array]


class Reading:
    """Passes over some files, with these roles for their columns."""

    def __init__(self, files: list[File], roles: Roles) -> None:
        na = files[0].na
        self._files, self.roles, self.n_dropped = files, roles, 0
        extras = [name for name in (roles.target, roles.weight) if name is not None]
        self._numbers = [name for name in roles.inputs if name not in roles.levels] + extras
        self._requests = [self._request(file) for file in files]  # a missing column fails early
        numeric = {j for j, kind in enumerate(files[0].kinds) if kind is Kind.NUMBER}
        self._categories = [
            Category(name, levels, j in numeric, na)
            for (name, levels), j in zip(
                roles.levels.items(), self._requests[0].labels, strict=True
            )
        ]
        labelled = [*roles.clusters, *roles.absorbed]
        self._numberings = self.numberings(labelled) if labelled else []
        numeric_marks = [mark for mark in na if kind_of(mark) is Kind.NUMBER]
        self._na_numbers = np.array([read_number(mark, ".")[0] for mark in numeric_marks])

    def _request(self, file: File) -> Request:
        first, roles = self._files[0], self.roles
        if file.header is None and len(file.kinds) != len(first.kinds):
            raise ValueError(
                f"{file.name} has {len(file.kinds)} unnamed columns, but {first.name} has "
                f"{len(first.kinds)}. Give the files the same columns, or a header."
            )
        remedy = "Leave it out (--exclude), or that file." * bool(roles.guessed)
        numbers, labels, kept = (
            [position_in(file, name, remedy) for name in names]
            for names in (
                self._numbers,
                roles.levels,
                [*roles.clusters, *roles.absorbed, *roles.kept],
            )
        )
        found = (file.positions.get(loosely(name), []) for name in roles.watched)
        watched = [j for j, *twins in filter(None, found) if not twins and j < len(file.kinds)]
        return Request(numbers, labels, list(filter(file.may_hold_numbers, watched)), kept)

    def find_levels(self) -> None:
        """Fill in each category's levels, from the rows that have a say in the fit."""
        n_rows = 0
        for file, request, batch, is_complete in self._batches() if self._categories else ():
            counts = is_complete & self._has_weight(batch)
            n_rows += int(np.count_nonzero(counts))
            for k, category in enumerate(self._categories):
                category.learn(*batch.labels[k], counts, _Refuser(file, batch, request.labels[k]))
        for category in self._categories:
            require_weight(n_rows)
            category.settle(n_rows)

    def numberings(self, names: Sequence[str]) -> list[Any]:
        """For the first of the kept columns, which hold labels."""
        require_extra("Reading labels from files", "files", "pyarrow")
        from gdcore._files.numbering import Numbering

        first = self._files[0]
        are_numeric = (
            first.kinds[j : j + 1] == [Kind.NUMBER] for j in self._requests[0].kept[: len(names)]
        )
        marks = [missing_marks(is_numeric, first.na) for is_numeric in are_numeric]
        return list(map(Numbering, names, marks, strict=True))

    def absorbed_labels(self, k: int, numbers: Array, as_spelt: bool = False) -> Array:
        """The levels of one fixed effect that have these numbers, or else their first cells."""
        numbering = self._numberings[len(self.roles.clusters) + k]
        levels = as_objects(numbering.levels)[numbers]
        return as_objects([numbering.merger.spellings[v] for v in levels]) if as_spelt else levels

    def _has_weight(self, batch: Batch) -> Any:
        return self.roles.weight is None or batch.numbers[-1] > 0

    def __iter__(self) -> Iterator[Rows]:
        n_dropped = 0
        for file, request, batch, is_complete in self._batches():
            used = slice(None) if is_complete.all() else is_complete
            n_dropped += len(is_complete) - int(np.count_nonzero(is_complete))
            codes = []
            for k, category in enumerate(self._categories):
                counts = is_complete & self._has_weight(batch)
                refuser = _Refuser(file, batch, request.labels[k])
                codes.append(category.codes(*batch.labels[k], counts, refuser)[used])
            eps = np.array(file.storage_eps + [EPS] * len(file.partitions))[request.numbers]
            m, n_ways = len(self._numberings), len(self.roles.clusters)
            labels, kept = [numbers[used] for numbers in batch.kept[:m]], batch.kept[m:]
            ways = labels[:n_ways], labels[n_ways:]
            yield Rows(is_complete, batch.numbers[:, used], eps, codes, kept, *ways)
        self.n_dropped = n_dropped

    def _batches(self) -> Iterator[tuple[File, Request, Batch, Array]]:
        """Checked batches, and which of their rows are complete."""
        tallies, n_rows, n_complete = defaultdict[str, Tally](Tally), 0, 0
        has_value = np.zeros(len(self._numbers), bool)
        for file, request in zip(self._files, self._requests, strict=True):
            totals = Totals() if file.may_end_in_totals and self.roles.target else None
            with closing(batches_with_partitions(file, request)) as batches:
                for batch in batches:
                    batch, is_complete = self._checked(file, request, batch, totals)
                    for j, tally in zip(request.watched, batch.watched, strict=True):
                        tallies[loosely(file.names[j])].add(tally)
                    n_rows += len(is_complete)
                    if not (n_complete := n_complete or bool(is_complete.any())):
                        has_value |= ~np.isnan(batch.numbers).all(1)
                    yield file, request, batch, is_complete
            if totals and (found := totals.find()):
                _Refuser(file, found[0], None).at(found[1], TOTALS)

        roles = self.roles
        kinds = {name: Kind.NUMBER for name in roles.watched if tallies[loosely(name)].is_numeric}
        if not (kinds or n_complete):
            empty = (name for name, has in zip(self._numbers, has_value, strict=True) if not has)
            kinds = {name: Kind.EMPTY for name in empty if name in roles.guessed and n_rows}
        if kinds:
            raise Reconsider(kinds)
        if roles.target and not n_complete:
            raise ValueError(
                f"{self._files[0].name} has no complete rows: {n_rows:,} have missing cells. "
                "Choose other columns (--features, --exclude)."
            )

    def _checked(
        self, file: File, request: Request, batch: Batch, totals: Totals | None
    ) -> tuple[Batch, Array]:
        numbers = batch.numbers
        if len(marks := self._na_numbers):
            is_mark = np.isin(numbers, marks)
            for k, j in enumerate(request.numbers):
                if j < len(file.kinds) and file.storage_eps[j] > EPS:
                    is_mark[k] |= np.isin(numbers[k], marks.astype(np.float32))
            batch = batch._replace(numbers=(numbers := np.where(is_mark, np.nan, numbers)))
        with np.errstate(all="ignore"):
            sums, is_complete = numbers.sum(1), np.ones(numbers.shape[1], bool)
            if len(doubtful := np.flatnonzero(~np.isfinite(sums))):
                values = numbers[doubtful]
                if (is_bad := np.isinf(values)).any():
                    row, k = np.argwhere(is_bad.T)[0].tolist()
                    _Refuser(file, batch, request.numbers[doubtful[k]]).not_a_number(row)
                is_complete[:], sums[doubtful] = ~np.isnan(values).any(0), np.nansum(values, 1)
            if totals:
                totals.add(numbers, sums, batch)
        if self.roles.weight is not None and (is_negative := numbers[-1] < 0).any():
            complaint = "is a negative weight. Correct it: a weight counts copies of a row."
            _Refuser(file, batch, request.numbers[-1]).at(int(is_negative.argmax()), complaint)
        for category, labels in zip(self._categories, batch.labels, strict=True):
            is_complete &= category.is_present(*labels)
        for k, numbering in enumerate(self._numberings):
            batch.kept[k] = numbering.codes([(batch.kept[k], len(is_complete))])
            is_complete &= batch.kept[k] >= 0
        return batch, is_complete


class _Refuser(NamedTuple):
    """Raises for a row of a batch, naming the file, the line and any column's cell."""

    file: File
    batch: Batch
    column: int | None

    def at(self, row: int, complaint: str) -> NoReturn:
        place, cell = self.batch.locate(row, self.column or 0)
        if self.column is None:
            raise ValueError(f"{self.file.name}, {place}: {complaint}")
        if UNDECODED.search(cell):
            complaint = f"is not text. {ENCODING_REMEDY}"
        shown = repr(cell[:80]) + "..." * (len(cell) > 80)
        name = self.file.names[self.column]
        raise ValueError(f"{self.file.name}, {place}, column {name!r}: {shown} {complaint}")

    def not_a_number(self, row: int) -> NoReturn:
        cell = self.batch.locate(row, self.column or 0)[1].strip(SPACES)
        if cell == self.file.names[self.column or 0]:
            self.at(
                row, "repeats the header. Remove that line, or give the parts as separate files."
            )
        if np.isfinite(read_number(cell, self.file.decimal)[0]):
            self.at(row, "is in another currency than the rest of its column. Convert it.")
        option = "--na" + ("=" if cell.startswith("-") else " ") + shlex.quote(cell)
        option = option if len(cell) < 20 and cell.isprintable() else "--na"
        self.at(
            row,
            "is not a finite number. "
            + "This file has decimal commas. " * (self.file.decimal == ",")
            + f"Correct it, take it as missing ({option}), or leave the column out (--exclude).",
        )

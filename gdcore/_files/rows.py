"""Files as checked rows of features: missing cells marked, categories coded, bad cells refused."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gdcore._files.base import BLANK, LONG, SHORT, Batch, File, Request
from gdcore._files.cells import Kind
from gdcore._files.columns import Roles, position_in
from gdcore._sources.frames import Frame
from gdcore._typing import EPS, Array

BATCH_VALUES = 1 << 20
MOST_LEVELS = 5000


class Reconsider(Exception):
    """A column that the head of a file showed as text or empty holds mostly numbers."""


class Rows(NamedTuple):
    """A batch. `X`, `y` and `weights` hold only its complete rows."""

    is_complete: Array
    X: Frame
    y: Array | None
    weights: Array | None


class Reading:
    """Passes over some files, with these roles for their columns."""

    def __init__(self, files: list[File], roles: Roles) -> None:
        self._files, self.roles = files, roles
        extras = [name for name in (roles.target, roles.weight) if name is not None]
        self._numbers = [name for name in roles.inputs if name not in roles.levels] + extras
        self._requests = [self._request(file) for file in files]  # a missing column fails early
        self.n_dropped = 0

    def _request(self, file: File) -> Request:
        first = self._files[0]
        if file.header is None and len(file.kinds) != len(first.kinds):
            raise ValueError(
                f"{file.path} has {len(file.kinds)} unnamed columns, "
                f"but {first.path} has {len(first.kinds)}"
            )
        numbers, labels = (
            [position_in(file, n) for n in names] for names in (self._numbers, self.roles.levels)
        )
        names = file.names
        return Request(numbers, labels, [names.index(n) for n in self.roles.watched if n in names])

    def find_levels(self) -> None:
        """Fill in each category's levels, in sorted order, from the complete rows."""
        seen: dict[str, set[str]] = {name: set() for name in self.roles.levels}
        for _, _, batch, is_complete in self._batches() if seen else ():
            for (name, levels), (positions, texts) in zip(seen.items(), batch.labels, strict=True):
                levels.update(
                    texts[k] for k in np.unique(positions[is_complete & self._counts(batch)])
                )
                if len(levels) > MOST_LEVELS:
                    raise ValueError(
                        f"column {name!r} has over {MOST_LEVELS:,} levels, too many for a category"
                    )
        for name, levels in seen.items():
            try:
                self.roles.levels[name] = sorted(levels, key=lambda level: (float(level), level))
            except ValueError:
                self.roles.levels[name] = sorted(levels)

    def _counts(self, batch: Batch) -> Array:
        """Which rows have a say in the fit."""
        if self.roles.weight is None:
            return np.ones(len(batch.shapes), bool)
        return batch.numbers[-1] > 0

    def __iter__(self) -> Iterator[Rows]:
        roles, n_dropped = self.roles, 0
        for file, request, batch, is_complete in self._batches():
            kept = slice(None) if is_complete.all() else is_complete
            n_kept = int(is_complete.sum())
            n_dropped += len(is_complete) - n_kept
            numbers = {
                name: values[kept]
                for name, values in zip(self._numbers, batch.numbers, strict=True)
            }
            eps = dict(
                zip(self._numbers, (file.storage_eps[j] for j in request.numbers), strict=True)
            )
            labels = dict(zip(roles.levels, batch.labels, strict=True))

            columns, column_eps = [], []
            for name in roles.inputs:
                if name in labels:
                    positions, texts = labels[name]
                    coded = _indicators(
                        file,
                        name,
                        roles.levels[name],
                        positions[kept],
                        texts,
                        self._counts(batch)[kept],
                    )
                else:
                    coded = [numbers[name]]
                columns += coded
                column_eps += [eps.get(name, EPS)] * len(coded)
            X = Frame(columns, np.array(column_eps), tuple(roles.feature_names), n_kept)
            y, weights = (
                None if name is None else numbers[name] for name in (roles.target, roles.weight)
            )
            yield Rows(is_complete, X, y, weights)
        self.n_dropped = n_dropped

    def _batches(self) -> Iterator[tuple[File, Request, Batch, Array]]:
        """Checked batches, and which rows are complete. Blank rows that end a file are no rows."""
        width = len(self._numbers) + sum(len(levels) + 1 for levels in self.roles.levels.values())
        height = min(max(BATCH_VALUES // width, 2048), 1 << 17)
        votes: Counter[str] = Counter()
        for file, request in zip(self._files, self._requests, strict=True):
            first_row, totals = 0, _Totals(len(request.numbers))
            held: list[tuple[File, Request, Batch, Array]] = []
            for batch in file.batches(request, height):
                is_complete = self._check(file, request, batch, first_row)
                first_row += len(is_complete)
                votes.update(
                    {file.names[j]: n for j, n in zip(request.watched, batch.votes, strict=True)}
                )

                filled = np.flatnonzero(batch.shapes != BLANK)
                end = filled[-1] + 1 if len(filled) else 0
                if end:
                    if file.may_end_in_totals and self.roles.target is not None:
                        totals.add([values[:end] for values in batch.numbers])
                    yield from held
                    yield file, request, _sliced(batch, slice(end)), is_complete[:end]
                    held = []
                if end < len(is_complete):
                    held.append(
                        (file, request, _sliced(batch, slice(end, None)), is_complete[end:])
                    )
            if totals.are_last_row():
                raise ValueError(
                    f"{file.path} ends in a row that holds the totals of the rows above. Remove "
                    "it or, if it is data, move it up."
                )
        if numeric := [name for name, lead in votes.items() if lead > 0]:
            for name in numeric:
                self._files[0].kinds[position_in(self._files[0], name)] = Kind.NUMBER
            raise Reconsider

    def _check(self, file: File, request: Request, batch: Batch, first_row: int) -> Array:
        def refuse(is_bad: Array, column: int | None, complaint: str) -> None:
            if is_bad.any():
                row = first_row + int(is_bad.argmax())
                cell = (
                    ""
                    if column is None
                    else f", column {file.names[column]!r}: {file.cell(row, column)!r}"
                )
                raise ValueError(f"{file.path}, data row {row + 1:,}{cell} {complaint}")

        refuse(
            batch.shapes == SHORT,
            None,
            "has too few cells. The file may be truncated, or end in a note.",
        )
        refuse(
            batch.shapes == LONG,
            None,
            "has too many cells. Quote any text that holds the delimiter.",
        )
        is_complete = batch.shapes != BLANK
        for name, j, values in zip(self._numbers, request.numbers, batch.numbers, strict=True):
            if not (is_finite := np.isfinite(values)).all():
                remedy = "Correct it, or empty the cell to drop the row."
                mark = " This file has decimal commas." * (file.decimal == ",")
                refuse(np.isinf(values), j, f"is not a finite number. {remedy}{mark}")
                is_complete &= is_finite
            if name == self.roles.weight:
                refuse(values < 0, j, "is a negative weight.")
        for positions, _ in batch.labels:
            is_complete &= positions >= 0
        return is_complete


class _Totals:
    """Running sums, to notice a spreadsheet's row of totals in any language."""

    def __init__(self, n_columns: int) -> None:
        self._sums, self._last, self._n_rows = np.zeros(n_columns), np.zeros(n_columns), 0

    def add(self, columns: list[Array]) -> None:
        sums = [total if np.isfinite(total := c.sum()) else np.nansum(c) for c in columns]
        self._sums += sums
        self._last = np.array([column[-1] for column in columns])
        self._n_rows += len(columns[0])

    def are_last_row(self) -> bool:
        above = self._sums - self._last
        matches = abs(self._last - above) < 1e-4 * abs(above)
        # Small whole numbers, as in 0/1 columns, can match by chance.
        n_matches = int((matches & (abs(above) > 3)).sum())
        return self._n_rows > 4 and 2 * n_matches > len(matches)


def _sliced(batch: Batch, rows: slice) -> Batch:
    labels = [(positions[rows], texts) for positions, texts in batch.labels]
    return Batch(
        batch.shapes[rows], [values[rows] for values in batch.numbers], labels, batch.votes
    )


def _indicators(
    file: File, name: str, levels: list[str], positions: Array, texts: list[str], counts: Array
) -> list[Array]:
    """A 0/1 column for each level but the first."""
    index = {level: k for k, level in enumerate(levels)}
    codes = np.array([index.get(text, -1) for text in texts], int)[positions]
    if (is_unknown := counts & (codes < 0)).any():
        unknown = texts[positions[is_unknown.argmax()]]
        raise ValueError(
            f"{file.path}, column {name!r}: the model has no level {unknown!r}. "
            f"It has {levels[:20]}."
        )
    return list((codes == np.arange(1, len(levels))[:, None]).astype(np.float64))

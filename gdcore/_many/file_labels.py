"""The labels of groups in files, which come a stretch of rows at a time."""

import re
from contextlib import suppress

import numpy as np

from _gdcore import number_labels
from gdcore._files.cells import BOOLEANS
from gdcore._files.reading import Reading, Rows
from gdcore._many.grouping import coded, combined
from gdcore._sources.row_labels import as_keys, as_objects
from gdcore._typing import Array

ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?")


class FileLabels:
    """Numbers the groups as they appear."""

    def __init__(self, reading: Reading) -> None:
        self._columns = reading.numberings(reading.roles.kept)
        self._seen = np.empty((0, len(self._columns)), np.int64)  # each group's levels

    def __len__(self) -> int:
        return len(self._seen)

    def codes(self, batches: list[Rows]) -> Array:
        """The group of each complete row; -1 if it lacks a label."""
        levels = [
            column.codes([(rows.kept[k], len(rows.is_complete)) for rows in batches])
            for k, column in enumerate(self._columns)
        ]
        codes = levels[0]
        if levels[1:]:
            has_labels = np.min(levels, 0) >= 0
            rows = np.vstack([self._seen, np.column_stack(levels)[has_labels]])
            numbers, firsts = number_labels(rows.view(f"V{8 * len(levels)}")[:, 0])
            codes[has_labels], codes[~has_labels] = numbers[len(self) :], -1
            self._seen = rows[firsts]
        else:
            self._seen = np.arange(len(self._columns[0].levels))[:, None]
        return codes[np.concatenate([rows.is_complete for rows in batches])]

    def keys(self) -> tuple[Array, Array]:
        """The sorted keys, and the position of each group's."""
        parts = []
        for column, levels in zip(self._columns, self._seen.T, strict=True):
            keys, ranks = coded(_typed(list(column.levels)), len(column.levels))
            parts.append((keys, ranks[levels]))
        return combined(parts)


def _typed(levels: list[str]) -> Array:
    """As numbers, booleans or times, if nothing is lost by that. So 007 stays text."""
    if set(levels) <= set(BOOLEANS):
        return np.array(levels) == "true"
    with suppress(ValueError):
        if all(map(ISO_TIME.fullmatch, levels)) and len(set(map(len, levels))) == 1:
            return np.array(levels, "M8")
    with suppress(ValueError):
        if list(map(str, whole := list(map(int, levels)))) == levels:
            return as_keys(whole)
    with suppress(ValueError):
        numbers = np.array(levels, float)
        if (
            np.isfinite(numbers).all()
            and [repr(n).removesuffix(".0") for n in numbers.tolist()] == levels
        ):
            return numbers
    return as_objects(levels)

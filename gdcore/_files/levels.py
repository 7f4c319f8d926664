"""The levels of a categorical column."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gdcore._errors import warn
from gdcore._files.cells import LEVELS_TOO, MISSING, UNDECODED
from gdcore._sources.levels import (
    LevelIndex,
    as_level,
    refuse_identifiers,
    sorted_levels,
    warn_of_twins,
)
from gdcore._typing import Array

MOST_LEVELS = 100_000


def missing_marks(is_numeric: bool, na: tuple[str, ...], levels: Sequence[str] = ()) -> set[str]:
    """What stands for no level, in lower case. `levels` are those that a model already has."""
    marks = {*MISSING, *map(as_level, na)}
    if is_numeric and not levels:
        return marks
    stored = {level.lower() for level in levels} or LEVELS_TOO
    return marks - {mark for mark in LEVELS_TOO if mark in stored and mark not in na}


class Merger:
    """Turns a column's cells into levels. As codes, 250.0 and 250.00 may differ, so it says so."""

    def __init__(self, name: str) -> None:
        self._name, self._has_warned = name, False
        self.spellings: dict[str, str] = {}  # the first of each level

    def levels(self, texts: Sequence[str]) -> list[str]:
        """One for each cell."""
        levels = list(map(as_level, texts))
        for text, level in zip(texts, levels, strict=True):
            first = self.spellings.setdefault(level, text)
            if first.count("0") != text.count("0") and not self._has_warned:
                self._has_warned = True
                warn(
                    f"column {self._name!r} has both {first!r} and {text!r}, which are taken as "
                    "one level. If they are different codes, put a letter before each.",
                    UserWarning,
                )
        return levels


class Category:
    """Cells come as positions in a list of texts. `refuser.at` raises for a row."""

    def __init__(self, name: str, levels: list[str], is_numeric: bool, na: tuple[str, ...]) -> None:
        self._name, self._levels = name, levels  # the model's, or filled in by `settle`
        self._merger = Merger(name)
        self._missing = missing_marks(is_numeric, na, levels)

    def is_present(self, positions: Array, texts: list[str]) -> Array:
        """Which cells are not missing."""
        return np.array([as_level(text).lower() not in self._missing for text in texts])[positions]

    def learn(self, positions: Array, texts: list[str], counts: Array, refuser: Any) -> None:
        """Take in the levels of the rows that count."""
        for k in np.flatnonzero(np.bincount(positions[counts])).tolist():
            self._merger.levels([texts[k]])
            if UNDECODED.search(texts[k]) or len(self._merger.spellings) > MOST_LEVELS:
                complaint = (
                    f"makes over {MOST_LEVELS:,} levels. Leave the column out, or group them."
                )
                refuser.at(int((positions == k).argmax()), complaint)

    def settle(self, n_rows: int) -> None:
        """Sort the levels of so many rows."""
        refuse_identifiers(self._name, len(self._merger.spellings), n_rows)
        self._levels[:] = sorted_levels(self._merger.spellings)
        warn_of_twins(self._name, self._levels)

    @cached_property
    def _index(self) -> LevelIndex:
        return LevelIndex(self._levels)

    def codes(self, positions: Array, texts: list[str], counts: Array, refuser: Any) -> Array:
        """Each cell's level; -1 for an unknown one in a row that does not count."""
        codes = self._index.positions(texts)[positions]
        if (is_unknown := counts & (codes < 0)).any():
            row, known = int(is_unknown.argmax()), self._levels[:20]
            level = as_level(texts[positions[row]])[:80]
            refuser.at(row, f"is new: the model has no level {level!r}, only {known}. Refit it.")
        return codes

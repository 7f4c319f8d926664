"""The levels of categorical columns, and the features that stand for them."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gdcore._errors import warn
from gdcore._sources.labels import level_name
from gdcore._sources.row_labels import as_python
from gdcore._typing import Array

FEW_LEVELS = 5  # are never taken for identifiers


def as_level(cell: str) -> str:
    """The cell as a category, whatever its spaces and normal form. 3.0 is 3, and True is true."""
    level = unicodedata.normalize("NFC", " ".join(cell.split()))
    if level.endswith((".0", ",0", "00")):
        level = re.sub(r"(^-?\d+|:\d\d)(\.0+|,0)$", r"\1", level)
    return level.lower() if level.lower() in ("true", "false") else level


def plain_level(text: str) -> str:
    """The same, where midnight is its date."""
    return as_level(text).removesuffix(" 00:00:00")


def as_texts(values: Any) -> list[str]:
    """Text stays as it is. Anything else is spelt as it would be in a file."""
    is_time = isinstance(values, np.ndarray) and values.dtype.kind in "mM"
    labels = as_python(values) if is_time else values
    return [str(label) if isinstance(label, str) else plain_level(str(label)) for label in labels]


def sorted_levels(levels: Iterable[str]) -> list[str]:
    """As numbers, if they all are."""
    ordered = sorted(levels)
    with suppress(ValueError):
        if not any(math.isnan(float(level)) for level in ordered):
            ordered.sort(key=float)
    return ordered


def refuse_identifiers(name: str, n_levels: int, n_rows: int) -> None:
    """Each such level would fit its own row, and say nothing of any other."""
    if n_levels > max(FEW_LEVELS, 0.9 * n_rows):
        raise ValueError(
            f"column {name!r} has {n_levels:,} levels in {n_rows:,} rows, so it seems to hold "
            "identifiers. Leave it out or, if it holds numbers or dates, convert it to numbers."
        )


def warn_of_twins(name: str, levels: Iterable[str]) -> None:
    """Name the levels that are most likely meant to be one."""
    spellings = defaultdict(list)
    for level in levels:
        spellings[level.casefold().replace(" ", "")].append(level)
    if twins := [" and ".join(map(repr, s)) for s in spellings.values() if len(s) > 1]:
        warn(  # they are not merged, since case can matter, as in the genotypes Aa and aa
            f"column {name!r} has levels that differ only in letter case or spaces: "
            f"{'; '.join(twins[:5])}. They are fitted apart; spell them alike to merge them.",
            UserWarning,
        )


class LevelIndex:
    """Finds a model's levels, by their very text or else as they would be in a file."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._levels, self._exact = levels, {level: k for k, level in enumerate(levels)}

    @cached_property
    def _plain(self) -> dict[str, int]:
        return {_meaning(level): k for k, level in enumerate(self._levels)}

    def positions(self, texts: Sequence[str], is_text: bool = False) -> Array:
        """With -1 for each that is not among them. If `is_text`, "1.1" is not "1.10"."""
        exact = self._exact
        found = (exact.get(t, exact.get(t.strip(), -1)) for t in texts)
        positions = np.fromiter(found, np.int32)
        for k in np.flatnonzero(positions < 0).tolist():
            at = self._plain.get(_meaning(text := texts[k]), -1)
            is_other = (
                is_text
                and at >= 0
                and ":" not in text
                and plain_level(text) != plain_level(self._levels[at])
            )
            positions[k] = -1 if is_other else at
        return positions


def _meaning(text: str) -> str:
    """Libraries spell one time in several zones, and one fraction with or without an exponent."""
    level = plain_level(text)
    with suppress(ValueError, OverflowError):
        if ":" in level and not re.search(r"\.\d{6}0*[1-9]", level):  # which would be cut short
            time = datetime.fromisoformat(level)
            return plain_level(
                str(time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time)
            )
        if "." in level or "e" in level:
            return plain_level(repr(float(level)))
    return level


class Seen(NamedTuple):
    """The levels that some rows have, and any order that their type declares."""

    levels: set[str]
    order: list[str] | None

    def merge(self, other: Self) -> Self:
        """An order holds only if all the rows declare the same."""
        if not (self.levels and other.levels):
            return self if self.levels else other
        order = self.order if self.order == other.order else None
        return type(self)(self.levels | other.levels, order)

    def in_order(self) -> list[str]:
        """The first is the baseline."""
        if self.order is None:
            return sorted_levels(self.levels)
        return [level for level in dict.fromkeys(self.order) if level in self.levels]


class Coding(tuple[str, ...]):
    """The names of features, some of which stand for the levels in `categories`.

    It serves wherever labels do. Codes run through the levels of each category in turn.
    """

    categories: Mapping[str, Sequence[str]]
    is_positional: bool  # a frame that lacks these names may still be taken in their order

    def __new__(
        cls,
        names: Iterable[str],
        categories: Mapping[str, Sequence[str]],
        is_positional: bool = False,
    ) -> Self:
        """A level without a feature is a baseline."""
        coding = super().__new__(cls, names)
        coding.categories, coding.is_positional = categories, is_positional
        return coding

    def __bool__(self) -> bool:
        return True  # even if no level has a feature

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (tuple(self), self.categories, self.is_positional)

    @classmethod
    def of(
        cls, inputs: Sequence[str], categories: Mapping[str, Sequence[str]], whole: str | None
    ) -> Self:
        """The category `whole` has no baseline, and so stands in for an intercept."""
        names, taken = list[str](), Counter(inputs)
        for column in inputs:
            levels = [level_name(column, level) for level in categories.get(column, ())]
            names += levels[column != whole :] if column in categories else [column]
            taken.update(levels)
        if repeated := [name for name, count in taken.items() if count > 1]:
            raise ValueError(f"more than one column or level is named {repeated[0]!r}; rename them")
        return cls(names, categories)

    @cached_property
    def _columns(self) -> dict[str, str]:
        """Of the levels, in the order of their codes."""
        return {
            level_name(c, level): c for c, levels in self.categories.items() for level in levels
        }

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the features come from."""
        return tuple(dict.fromkeys(self._columns.get(name, name) for name in self))

    @cached_property
    def places(self) -> Array:
        """The feature of each number, and then of each code; -1 for a baseline."""
        features = {name: j for j, name in enumerate(self)}
        numbers = [j for name, j in features.items() if name not in self._columns]
        return np.array(numbers + [features.get(name, -1) for name in self._columns], np.int64)

    @cached_property
    def first_codes(self) -> Array:
        """Of each category, and then their count."""
        return np.cumsum([0, *map(len, self.categories.values())])

    @cached_property
    def indexes(self) -> list[LevelIndex]:
        """One for each category."""
        return list(map(LevelIndex, self.categories.values()))


class Survey(NamedTuple):
    """The levels of some rows, which merge with those of others until they can be settled."""

    inputs: Sequence[str]
    seen: dict[str, Seen]
    n_rows: int
    is_partial: bool = (
        False  # a column has levels in some rows, and was taken for numbers in others
    )

    def merge(self, other: Self) -> Self:
        """Of both sets of rows."""
        seen = self.seen | other.seen
        seen |= {
            name: self.seen[name].merge(other.seen[name]) for name in self.seen.keys() & other.seen
        }
        is_partial = self.is_partial or other.is_partial or self.seen.keys() != other.seen.keys()
        return type(self)(self.inputs, seen, self.n_rows + other.n_rows, is_partial)

    def coding(self, has_intercept: bool) -> Coding:
        """Without an intercept, the first category keeps all its levels."""
        if not self.n_rows:
            raise ValueError("X has no rows that are complete and have weight; a fit needs one")
        for name, seen in self.seen.items():
            refuse_identifiers(name, len(seen.levels), self.n_rows)
        categories = {name: seen.in_order() for name, seen in self.seen.items()}
        for name, levels in categories.items():
            warn_of_twins(name, levels)
        whole = None if has_intercept else next(n for n in self.inputs if n in categories)
        return Coding.of(self.inputs, categories, whole)

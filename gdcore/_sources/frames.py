"""pandas, Polars and Arrow frames, with their columns left where they lie."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from _gdcore import is_readable
from gdcore._errors import warn
from gdcore._sources.coded import Coded
from gdcore._sources.inputs import MISSING_REMEDY, as_numbers, describe_cell, remedy
from gdcore._sources.labels import Labels, column_labels, has_method, positions_of
from gdcore._sources.levels import Coding, Survey
from gdcore._sources.row_labels import is_arrow, parts_of
from gdcore._sources.series import Labelled, holds_labels, is_blank, numbers_in
from gdcore._typing import EPS, Array

# Taking a column out of a frame takes longer than copying so many rows.
COPIED_ROWS, COPIED_VALUES = 1 << 11, 1 << 22
LEAST_CHUNK_ROWS = 1 << 14  # shorter chunks are joined, and not each made a block
MANY_NUMERIC_LEVELS = 20


def is_frame(values: Any) -> bool:
    """Whether this is a pandas, Polars or Arrow frame."""
    return _library(values) is not None


def _library(values: Any) -> str | None:
    """Judged by the class, since attribute look-ups on a lazy frame would run its query."""
    if has_method(
        kind := values.__class__, "columns"
    ):  # which a proxy, as from formulaic, passes on
        for mark, library in (
            ("iloc", "pandas"),
            ("get_columns", "polars"),
            ("column_names", "arrow"),
        ):
            if has_method(kind, mark):
                return library
    return None


def labels_of(name: str, frame: Any) -> Labels:
    """Those of a frame's columns, which must differ."""
    library = _library(frame)
    columns = frame.column_names if library == "arrow" else frame.columns
    if library == "pandas":  # whose own way to list Arrow's strings is as slow as a small fit
        is_in_arrow = getattr(columns.dtype, "storage", None) == "pyarrow"
        columns = columns.array.__arrow_array__().to_pylist() if is_in_arrow else columns.tolist()
    labels = column_labels(columns)
    if len(set(labels)) < len(labels):
        repeated = Counter(labels).most_common(1)[0][0]
        raise ValueError(f"{name} has more than one column named {repeated!r}; rename them")
    return labels


def matching(
    X: Any, labels: Labels | None, categories: Mapping[str, Sequence[str]], is_positional: bool
) -> Labels | None:
    """What a model asks of X. If its names are only positions, a frame need not have them."""
    if categories and labels is not None:
        coding = Coding(map(str, labels), categories, is_positional)
        if isinstance(X, (np.ndarray, list)) and len(coding) == len(coding.inputs):
            _refuse_uncoded(as_numbers("X", X), coding)
        return coding
    if is_positional and not (is_frame(X) and set(labels_of("X", X)) >= set(labels or ())):
        return None
    return labels


def _refuse_uncoded(X: Array, coding: Coding) -> None:
    """Where each category has two levels, an array of the inputs is as wide as one of features."""
    places = coding.places[len(coding) - len(coding.categories) :]
    for j in places[places >= 0] if X.size == len(X) * len(coding) else ():
        if ((values := X.reshape(len(X), -1)[:, j]) < 0).any() or (values > 1).any():
            raise ValueError(
                f"column {j} of X stands for {coding[j]!r}, so in an array it must be 0 or 1. "
                "Pass a frame to have its levels coded."
            )


def as_one_array(frame: Any) -> Array | None:
    """The array that a frame wraps, or a copy of a short one of plain numbers; or None."""
    (n_rows, d), library = frame.shape, _library(frame)
    is_short = n_rows <= COPIED_ROWS and n_rows * d <= COPIED_VALUES
    if library == "pandas":
        try:
            values = (frame if is_short else frame.iloc[:1]).values
        except NotImplementedError:  # pandas has no NumPy type for some of Arrow's
            return None
        # pandas marks a view as read-only, and gives one only if the columns share an array.
        if d > 1 and values.dtype.kind in "fiub" and not values.flags.writeable:
            return values if is_short else frame.values
        return values if is_short and all(map(_is_plain, frame.dtypes.values)) else None
    is_plain = library == "polars" and is_short and all(map(_is_plain, frame.dtypes))
    return frame.to_numpy() if is_plain else None


def _is_plain(kind: Any) -> bool:
    """Whether a NumPy or Polars type has the precision of float64."""
    return type(kind).__name__ in ("Float64DType", "Int64DType", "Float64", "Int64")


class Frame:
    """The columns of a frame: all, or those `wanted`.

    Text is refused unless `wanted` has its levels, or `categorical` is given, even as empty.
    """

    def __init__(
        self, name: str, frame: Any, wanted: Labels | None, categorical: Sequence[str] | None = None
    ) -> None:
        labels = labels_of(name, frame)
        self.labels, positions = _chosen(name, labels, wanted)
        self.coding = self.labels if isinstance(self.labels, Coding) else None
        named = self.coding.categories if self.coding else categorical or ()
        if absent := [n for n in named if not self.coding and n not in map(str, self.labels)]:
            raise ValueError(
                f"categorical names {absent[0]!r}, which X lacks; it has {list(labels)}"
            )
        self._name, self.n_rows, columns = name, len(frame), parts_of(frame)
        self._has_objects = any(
            str(getattr(columns[j], "dtype", "")) == "object"
            for j in positions.values()
            if not self.n_rows
        )
        self._numbers: list[Any] = []
        self._eps: list[float] = []
        self.labelled: dict[str, Labelled] = {}
        self._codes: list[Array] = []
        for label, j in positions.items():
            series = columns[j]
            is_text = label not in named and holds_labels(series)
            if label in named or (is_text and categorical is not None and not self.coding):
                self.labelled[label] = Labelled.of(series)
                if is_text and self.labelled[label].order is None:
                    _warn_of_numbers(label, self.labelled[label].texts)
                continue
            place = f"{name} column {label!r}"
            if is_text or not (found := numbers_in(place, series)):
                kind = series.type if is_arrow(series) else series.dtype
                raise TypeError(f"{place} holds {kind}, not real numbers. {remedy(kind)}")
            self._numbers.append(found[0])
            self._eps.append(found[1])

    @property
    def shape(self) -> tuple[int, int]:
        """With a column for each feature, once any levels are coded."""
        return self.n_rows, len(self.labels)

    @property
    def n_inputs(self) -> int:
        """The columns that are read."""
        return len(self._numbers) + len(self._codes)

    @property
    def storage_eps(self) -> Array:
        """Of each feature."""
        eps = np.full(len(self.labels), EPS)
        eps[self.coding.places[: len(self._eps)] if self.coding else slice(None)] = self._eps
        return eps

    def survey(self, counts: Array | None) -> Survey:
        """The levels of the rows that count, or of all."""
        seen = {name: column.seen(counts) for name, column in self.labelled.items()}
        n_rows = self.n_rows if counts is None else int(counts.sum())
        return Survey(list(map(str, self.labels)), seen, n_rows)

    def code(self, coding: Coding, kept: Array | None, counts: Array | None, label: str) -> None:
        """Rows that are `kept` need a level, and those that count a known one. None is all."""
        self.labels = self.coding = coding
        for (name, levels), index, first in zip(
            coding.categories.items(), coding.indexes, coding.first_codes.tolist(), strict=False
        ):
            if name not in self.labelled:  # its only level has no feature
                self._codes.append(np.full(self.n_rows, first, np.int32))
                continue
            codes, texts, _ = self.labelled[name]
            if codes.min(initial=0) < 0 and (row := _first(codes < 0, kept)) is not None:
                place = describe_cell(self._name, "a missing value", row, name)
                raise ValueError(f"{place}{label}. {MISSING_REMEDY}")
            found = np.append(index.positions(texts), np.int32(0))
            if found.min() < 0 and (row := _first((found < 0)[codes], counts)) is not None:
                place = describe_cell(self._name, repr(texts[codes[row]][:80]), row, name)
                known = f"{list(levels[:20])}{' and more' * (len(levels) > 20)}"
                raise ValueError(f"{place}{label}, a level that the model lacks. It has {known}.")
            self._codes.append((first + np.maximum(found, 0)).take(codes))

    def has_blank_column(self) -> bool:
        """Whether some column was taken for numbers only because it has no values."""
        if not self.n_rows:
            return self._has_objects
        return any(
            is_blank(column[0 : self.n_rows]) for column in self._numbers if is_blank(column[0:1])
        )

    def gaps(self) -> Array:
        """Which rows have a missing cell."""
        gaps = np.zeros(self.n_rows, bool)
        for column in self._numbers:
            values = np.asarray(column[0 : self.n_rows])
            if values.dtype.kind == "f":
                gaps |= np.isnan(values)
        for labelled in self.labelled.values():
            gaps |= labelled.codes < 0
        return gaps

    def cuts(self, least_rows: int) -> list[int] | None:
        """Rows between which the kernels can read every column in place; None if there are none."""
        cuts = {0, self.n_rows}
        for column in self._numbers:
            cuts.update(getattr(column, "starts", ()))
            is_array = isinstance(column, np.ndarray) or hasattr(column, "starts")
            if not (is_array and is_readable(column[0:1])):
                return None
        most_blocks = 1 + self.n_rows // max(LEAST_CHUNK_ROWS, least_rows)
        return sorted(cuts) if len(cuts) - 1 <= most_blocks else None

    def rows(self, start: int, stop: int, chosen: Array | None = None) -> Any:
        """A list of columns or a `Coded` matrix, in a form that the kernels read."""
        numbers = [np.asarray(column[start:stop]) for column in self._numbers]
        codes = [column[start:stop] for column in self._codes]
        if chosen is not None:
            numbers, codes = ([column[chosen] for column in part] for part in (numbers, codes))
        numbers = [column if is_readable(column) else column.astype(float) for column in numbers]
        if not self.coding:
            return numbers
        return Coded(numbers, codes, self.coding.places, self.coding.first_codes, len(self.coding))

    def toarray(self) -> Array:
        """A copy of a frame of numbers."""
        return np.array(self.rows(0, self.n_rows)).reshape(self.shape[::-1]).T


def _chosen(name: str, labels: Labels, wanted: Labels | None) -> tuple[Labels, dict[str, int]]:
    """The features' labels, and the position of each column that they come from."""
    given = _numbered(labels)
    if isinstance(wanted, Coding):
        lacks_inputs = not given.keys() >= set(wanted.inputs)
        if lacks_inputs and given.keys() >= set(wanted):  # the caller has coded them
            return _chosen(name, labels, tuple(wanted))
        if lacks_inputs and (wanted.is_positional or isinstance(labels, range)):
            is_whole = len(labels) == len(wanted.inputs)
            return (wanted, _numbered(wanted.inputs)) if is_whole else (labels, given)
        inputs = tuple(dict.fromkeys([*wanted.inputs, *given.keys() & wanted.categories.keys()]))
        positions_of(name, inputs, labels)  # which names any that are lacking
        return wanted, {column: given[column] for column in inputs}
    if wanted is None or (positions := positions_of(name, wanted, labels)) is None:
        return labels, given
    return wanted, dict(zip(map(str, wanted), positions, strict=True))


def _numbered(labels: Labels) -> dict[str, int]:
    return {str(label): j for j, label in enumerate(labels)}


def _first(is_bad: Array, among: Array | None) -> int | None:
    is_bad = is_bad if among is None else is_bad & among
    return int(is_bad.argmax()) if is_bad.any() else None


def _warn_of_numbers(name: str, texts: list[str]) -> None:
    """One stray mark makes a reader take a column of numbers for text."""
    n_numbers = 0
    for text in texts[:1000] if len(texts) > MANY_NUMERIC_LEVELS else ():
        with suppress(ValueError):
            n_numbers += bool(np.isfinite(float(text)))
    if n_numbers > 0.9 * min(len(texts), 1000):
        warn(
            f"column {name!r} holds numbers as text, so each of its {len(texts):,} values is a "
            "level. Convert it to numbers or, if that is meant, name it in `categorical`.",
            UserWarning,
        )

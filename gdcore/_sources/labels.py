"""Labels of rows and columns: what must agree, and what is matched by name."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

# Columns' names, or the range that numbers a frame without any.
Labels = tuple[str, ...] | range


# For types. A small fit would notice the time that `hasattr` takes to fail.
has_method: Callable[[type, str], bool] = cache(hasattr)


def column_labels(columns: Sequence[Any]) -> Labels:
    """A frame's labels, as they are kept."""
    columns = list(columns)
    are_numbers = not (columns and type(columns[0]) is str) and columns == [*range(len(columns))]
    return range(len(columns)) if are_numbers else tuple(map(str, columns))


def names_in(labels: Labels | None) -> tuple[str, ...] | None:
    """The labels, unless they only number the columns."""
    return None if labels is None or isinstance(labels, range) else tuple(labels)


def level_name(column: str, level: str) -> str:
    """The name of a category's 0/1 feature."""
    return f"{column}[{level}]"


def chosen(labels: Labels | None, positions: list[int]) -> Labels | None:
    """The labels of some columns. Numbers would no longer match positions, so they are dropped."""
    if isinstance(labels, range):
        return labels if positions == list(labels) else None
    return labels and tuple(labels[j] for j in positions)


def positions_of(name: str, wanted: Labels | None, labels: Labels | None) -> list[int] | None:
    """Where each wanted column lies; None if the columns are to be taken as they come.

    Numbers are matched only with the same numbers, and otherwise stand for positions.
    """
    if wanted is None or labels is None or labels == wanted:
        return None
    given, sought = [str(label) for label in labels], [str(label) for label in wanted]
    counts = Counter(given)
    missing = [label for label in sought if label not in counts]
    if isinstance(wanted, range) and (missing or len(given) != len(sought)):
        return None
    if missing and isinstance(labels, range):
        return None
    if missing:
        raise ValueError(f"{name} lacks the columns {missing}; it has {given}")
    if repeated := [label for label in sought if counts[label] > 1]:
        raise ValueError(f"{name} has more than one column named {repeated[0]!r}; rename them")
    positions = {label: j for j, label in enumerate(given)}
    return [positions[label] for label in sought]


def wanted_targets(y: Any, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """A model's target names, unless `y` has its own names and none of them lies elsewhere."""
    if names is None or not hasattr(y.__class__, "columns"):
        return None
    labels = [str(label) for label in y.columns]
    known = set(names)
    is_moved = (label in known and (label,) != names[j : j + 1] for j, label in enumerate(labels))
    return names if any(is_moved) or known <= set(labels) else None


def is_series(values: Any) -> bool:
    """Whether this is a pandas Series."""
    return isinstance(values, getattr(sys.modules.get("pandas"), "Series", ()))


def series_name(values: Any) -> str | None:
    """That of a pandas, Polars or Dask series, if it is text."""
    name = values.name if has_method(type(values), "to_frame") else None
    return name if isinstance(name, str) and name else None


def rows_as_frame(values: Any, wanted: Labels | None = None) -> Any:
    """Series that are rows, as a pandas frame; anything else as it is.

    A list of Series holds rows. A lone one is a column, unless its index has the wanted names.
    """
    if wanted and is_series(values):
        wanted = getattr(wanted, "inputs", None) or wanted  # of features that stand for levels
        # An index of numbers is that of a column, unless it holds just the wanted ones.
        may_be_row = values.index.dtype.kind == "O" or len(values) == len(wanted) > 1
        if may_be_row and set(map(str, wanted)) <= set(map(str, values.index)):
            values = [values]
    if isinstance(values, (list, tuple)) and values and all(map(is_series, values)):
        return sys.modules["pandas"].DataFrame(list(values)).infer_objects()
    return values


def in_column_order(name: str, values: Any, labels: Labels | None) -> Any:
    """Values for each column, matched by name if they come as a Series that has the same names."""
    if is_series(values) and labels and set(map(str, values.index)) == set(map(str, labels)):
        positions = positions_of(name, labels, column_labels(values.index))
        return values if positions is None else values.iloc[positions]
    return values


def for_each_column(name: str, values: Any, labels: Labels | None) -> Any:
    """The same for a penalty or a bound, where a misspelt name must not shift the others."""
    if is_series(values) and labels and not isinstance(labels, range):
        names = set(map(str, labels))
        for stranger in (k for k in values.index if isinstance(k, str) and k not in names):
            raise ValueError(f"{name} has a value for {stranger!r}, which is no column of X")
    return in_column_order(name, values, labels)


def index_of(values: Any) -> Any:
    """The labels of the rows of a pandas or xarray object; otherwise None."""
    kind = values.__class__
    if has_method(kind, "iloc") and not has_method(kind, "npartitions"):
        return values.index
    if has_method(kind, "coords") and has_method(kind, "indexes") and values.dims:
        return values.indexes.get(next(iter(values.dims)))
    return None


def require_rows_in_step(**arguments: Any) -> None:
    """Refuse indexes that hold the same labels in different orders.

    Rows are paired by position. Different labels, as of a shifted target, say nothing against that.
    """
    first_name = first = None
    for name, values in arguments.items():
        if (index := index_of(values)) is None:
            continue
        if first is None:
            first_name, first = name, index
        elif is_reordered(first, index):
            raise ValueError(
                f"{name} has the same index labels as {first_name} in another order, so their rows "
                f"would be out of step. Pass {name}.loc[{first_name}.index] to match them by "
                f"label, or {name}.to_numpy() to pair them by position."
            )


def is_reordered(a: Any, b: Any) -> bool:
    """Whether two indexes hold the same labels, each as often, in different orders."""
    if len(a) != len(b) or a.nlevels != b.nlevels or a.equals(b):
        return False
    if a.is_monotonic_increasing and b.is_monotonic_increasing:
        return False
    codes = a.append(b).factorize(use_na_sentinel=False)[0].reshape(2, -1)
    is_in_step = (codes[0] == codes[1]).all()  # the indexes differ only in type
    codes.sort()
    return bool(not is_in_step and (codes[0] == codes[1]).all())

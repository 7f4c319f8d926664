"""The L1 penalty and the bounds: the terms of the objective that put a coefficient at a kink."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from _gdcore import Objective, Schema
from gdcore._sources.labels import for_each_column, is_series

NAMES = "l1", "the lower bound", "the upper bound"


class Kinks(NamedTuple):
    """Each is a number or one for each column, in the data's units."""

    l1: Any
    lower: Any
    upper: Any

    @classmethod
    def of(cls, l1: Any, bounds: Any) -> Self | None:
        """Check the arguments. None if they plainly leave the objective smooth."""
        if bounds is None:
            bounds = None, None
        bounds = bounds.tolist() if isinstance(bounds, np.ndarray) else bounds
        # With two columns, SciPy's list of a pair for each would pass for something else.
        are_pairs = type(bounds) is list and all(type(pair) is tuple for pair in bounds)
        if not isinstance(bounds, (tuple, list)) or len(bounds) != 2 or are_pairs:
            raise TypeError(
                "bounds must be (lower, upper), each a number, None or one for each column; "
                f"got {bounds!r}"
            )
        kinks = cls(*map(_numbers, NAMES, (l1, *bounds), (0.0, -math.inf, math.inf), strict=True))
        if not np.all((kinks.l1 >= 0) & (kinks.l1 < math.inf)):
            raise ValueError(f"l1 must be finite and at least 0; got {l1!r}")
        if np.any(kinks.lower == math.inf) or np.any(kinks.upper == -math.inf):
            raise ValueError(f"bounds leave no finite value for a coefficient; got {bounds!r}")
        if not any(map(is_series, kinks)):
            kinks._require_order(None)
        return kinks if np.any(kinks.l1) or kinks.has_bounds or any(map(np.ndim, kinks)) else None

    @property
    def has_bounds(self) -> bool:
        """Whether any is finite."""
        if type(self.lower) is type(self.upper) is float:
            return self.lower > -math.inf or self.upper < math.inf
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def for_columns(self, schema: Schema) -> Self | None:
        """In the columns' order. None if they leave the objective smooth."""
        values, labels = [], schema.feature_labels
        indexes = [own.index for own in self if is_series(own)]
        if not labels and not all(index.equals(indexes[0]) for index in indexes):
            raise ValueError("l1 and bounds have different labels, and X has no names to match")
        for name, own in zip(NAMES, self, strict=True):
            if type(own) is not float:
                if len(own) != schema.n_columns:
                    raise ValueError(
                        f"{name} has {len(own)} values but X has {schema.n_columns} columns"
                    )
                own = np.array(for_each_column(name, own, labels), np.float64)
            values.append(own)
        kinks = type(self)(*values)
        kinks._require_order(labels)
        return kinks if schema.n_columns and (kinks.has_bounds or np.any(kinks.l1)) else None

    def _require_order(self, labels: Any) -> None:
        lower, upper = self.lower, self.upper
        if type(lower) is type(upper) is float and lower <= upper:
            return
        if np.ndim(lower) and np.ndim(upper) and len(lower) != len(upper):
            raise ValueError(f"bounds has {len(lower)} lower values but {len(upper)} upper ones")
        lower, upper = np.broadcast_arrays(lower, upper)
        for j in np.flatnonzero(lower > upper)[:1].tolist():
            place = f" for column {list(labels)[j] if labels else j!r}" * lower.ndim
            raise ValueError(
                f"bounds are crossed{place}: the lower, {lower.flat[j]}, is above the upper, "
                f"{upper.flat[j]}"
            )


def with_kinks(objective: Objective, l1: Any, bounds: Any) -> Objective:
    """Check the arguments, and add them."""
    if bounds is None and type(l1) is float and l1 == 0:
        return objective
    return objective.replace(kinks=Kinks.of(l1, bounds))


def _numbers(name: str, values: Any, default: float) -> Any:
    """A float, or floats in one dimension. A series keeps its labels."""
    if type(values) is float and not math.isnan(values):
        return values
    array = np.asarray(values)
    if array.dtype == object:
        array = np.array([default if v is None else v for v in array.flat]).reshape(array.shape)
    if array.dtype.kind not in "fiu" or array.ndim > 1:
        raise TypeError(f"{name} must be a number, or one for each column; got {values!r}")
    if np.isnan(array).any():
        raise ValueError(f"{name} must be a number, and not NaN; got {values!r}")
    if is_series(values):
        return type(values)(array.astype(np.float64), values.index)
    return array.astype(np.float64) if array.ndim else float(array)

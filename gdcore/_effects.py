"""The fixed effects that a fit absorbed, and their part in a prediction."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gdcore._sources.dask import computed
from gdcore._sources.frames import is_frame, labels_of
from gdcore._sources.labels import require_rows_in_step
from gdcore._sources.row_labels import (
    Numbered,
    as_keys,
    as_python,
    named_columns,
    names_of,
    refuse_gaps,
    without_columns,
)
from gdcore._sources.ways import LabelIndex, as_several, column_names, numbered_ways
from gdcore._typing import Array


class FixedEffect(Mapping[Any, Any]):
    """The effect of each level of a factor, by its label. That of a singleton is NaN.

    Attributes
    ----------
    labels : ndarray of shape (levels,)
    effects : ndarray of shape (levels,) or (levels, targets)
    """

    def __init__(self, labels: Array, effects: Array) -> None:
        self.labels, self.effects = labels, effects

    @cached_property
    def _index(self) -> LabelIndex:
        return LabelIndex(self.labels)

    def __getitem__(self, label: Any) -> Any:
        key = getattr(label, "asm8", label)  # the times of pandas, as NumPy holds them
        if (k := self._index.positions(as_keys([key]))[0]) < 0:
            raise KeyError(label)
        return self.effects[k]

    def __iter__(self) -> Iterator[Any]:
        return iter(as_python(self.labels))

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"<effects of {len(self):,} levels>"

    def of_rows(self, name: str, way: Numbered, are_cells: bool) -> Array:
        """For rows that have these labels."""
        labels, codes = way
        refuse_gaps("absorb", codes.min(initial=0) < 0 and codes < 0)
        if (positions := self._index.positions(labels, are_cells)).min(initial=0) < 0:
            (label,) = as_python(labels[[positions.argmin()]])
            raise ValueError(f"absorb has {label!r} for {name!r}, a level that the model lacks")
        return self.effects[positions][codes]


class Absorbed(NamedTuple):
    """What a fit with `absorb` adds to its result."""

    effects: dict[str, FixedEffect]
    within_r_squared: Any
    n_singletons: int
    n_parameters: int

    def total(self, ways: Sequence[Numbered], are_cells: bool = False) -> Array:
        """The sum of each row's effects. The cells of a file may spell numbers."""
        if len(ways) != len(self.effects):
            raise ValueError(
                f"the model absorbed {list(self.effects)}, "
                f"but absorb has {len(ways)} columns of labels"
            )
        pairs = zip(self.effects.items(), ways, strict=True)
        return np.sum([effect.of_rows(name, way, are_cells) for (name, effect), way in pairs], 0)

    def split(self, X: Any, absorb: Any, features: Sequence[str] | None) -> tuple[Any, Any]:
        """X without any columns of labels, and the labels in the model's order."""
        names = list(self.effects)
        if absorb is None and not (is_frame(X) and set(names) <= set(labels_of("X", X))):
            raise ValueError(f"the model absorbed {names}; pass absorb, with each row's labels")
        if given := names if absorb is None else column_names(absorb):
            absorb = named_columns(X, given, "absorb")
            X = X if features else without_columns(X, given)
        return X, absorb

    def ways(self, X: Any, absorb: Any, n_rows: int) -> list[Numbered]:
        """Labels whose names are the model's are matched by them, and others by position."""
        several = computed(*as_several("absorb", absorb))
        for way in several:
            require_rows_in_step(X=X, absorb=way)
        ways, names = numbered_ways("absorb", list(several), n_rows), factor_names(several)
        if sorted(map(str, names)) == sorted(self.effects) and len(names) == len(ways):
            return [ways[names.index(name)] for name in self.effects]
        return ways


def factor_names(absorb: Any) -> list[str | None]:
    """Those of the columns of labels, as far as they have any."""
    if names := column_names(absorb):
        return list(names)
    return [name for way in as_several("absorb", absorb) for name in names_of(way) or [None]]

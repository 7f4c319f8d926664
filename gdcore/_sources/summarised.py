"""Rows that are gone, having been read once into a triangle."""

from dataclasses import replace
from typing import Self

import numpy as np

import _gdcore
from gdcore._errors import OutOfRange
from gdcore._machine import require_memory
from gdcore._sources.base import Source
from gdcore._sources.chunks import take_labels, take_shape
from gdcore._sources.labels import chosen
from gdcore._sources.summaries import Spread, Triangle, triangle_sums
from gdcore._sources.table import Table
from gdcore._sources.units import NO_MAGNITUDE, SAFE_SQUARES, cannot_overflow, exponents
from gdcore._typing import Array


class Summarised(Source):
    """Offers only the triangle, which it keeps in the data's own units. Never changed in place."""

    can_reread = False

    def __init__(self, triangle: Triangle, like: Source) -> None:
        self._triangle, self.n_rows = triangle, triangle.n_rows
        take_shape(self, like)

    @classmethod
    def of(cls, table: Table) -> Self:
        """Read a table, whose weights may all be zero."""
        d = table.n_columns
        require_memory(
            8 * 8 * d * (d + table.n_targets), f"A QR factor of {d:,} columns", "Use fewer columns."
        )
        try:
            return cls(table.reduce(lambda block: block.triangle(), Spread.merge), table)
        except OutOfRange:
            table = table.rescaled()
        assert table.units
        triangle = table.reduce(lambda block: block.triangle(), Spread.merge)
        return cls(triangle.rescaled(table.units.columns, table.units.weight), table)

    def merge(self, other: Self) -> Self:
        """Both sets of rows."""
        merged = type(self)(self._triangle.merge(other._triangle), self)
        take_labels(merged, other)
        return merged

    def select(self, columns: list[int] | None, targets: list[int] | None = None) -> Self:
        """As if X and y had only these columns; None keeps all."""
        old = self._triangle
        columns = columns or list(range(self.n_columns))
        targets = targets or list(range(self.n_targets))
        kept = columns + [self.n_columns + t for t in targets]
        empty = replace(
            old,
            shift=old.shift[kept],
            offset=old.offset[kept],
            storage_eps=np.broadcast_to(old.storage_eps, self.n_columns)[columns],
            **triangle_sums(np.zeros((2, len(columns), len(kept))), old.leftover[targets]),
        )
        source = type(self)(replace(empty, **empty.sums_with_rows(old.rows[:, kept])), self)
        source.n_columns, source.n_targets = len(columns), len(targets)
        source.feature_labels = chosen(self.feature_labels, columns)
        source.target_labels = chosen(self.target_labels, targets)
        return source

    def singular_values(self, centred: bool) -> Array:
        """Those of the weighted X."""
        with np.errstate(all="ignore"):
            triangle = self._triangle if centred else self._triangle.uncentred()
        return np.linalg.svd(triangle.rows[:, : self.n_columns], compute_uv=False)

    def triangle(self) -> Triangle:
        """The stored triangle, in `units`."""
        triangle = self._counted(self._triangle)
        if self.units:
            return triangle.rescaled(-self.units.columns, -self.units.weight)
        least, greatest, _ = _gdcore.survey(
            triangle.weight, triangle.shift, triangle.offset, triangle.squares
        )
        if not (least > SAFE_SQUARES[0] and cannot_overflow(greatest, triangle.weight)):
            raise OutOfRange
        return triangle

    def _magnitudes(self) -> Array:
        triangle = self._triangle
        weight = exponents(np.array([triangle.weight]))
        spreads = abs(triangle.rows).max(0)
        spreads[self.n_columns :] = np.maximum(spreads[self.n_columns :], triangle.leftover)
        columns = np.maximum(exponents(spreads), exponents(triangle.mean) + weight // 2)
        return np.maximum(np.concatenate([columns, weight]), NO_MAGNITUDE)

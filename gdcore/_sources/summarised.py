"""Rows that are gone, having been read once into a triangle."""

from dataclasses import replace
from typing import Self

import numpy as np

import _gdcore
from gdcore._errors import OutOfRange
from gdcore._machine import require_memory
from gdcore._sources.base import Source
from gdcore._sources.chunks import narrow_shape, take_labels, take_shape
from gdcore._sources.summaries import Extremes, Spread, Triangle, triangle_sums
from gdcore._sources.table import Table
from gdcore._sources.units import NO_MAGNITUDE, SAFE_SQUARES, cannot_overflow, exponents
from gdcore._typing import EPS, Array

# Directions weaker than these could fall under the default rcond
# after a further 1e8 times as many rows in float64, or 1e6 in float32.
WEAK_FLOAT64, WEAK_FLOAT32 = 1e-7, 1e-2


class Summarised(Source):
    """Offers only the triangle, which it keeps in the data's own units. Never changed in place.

    It also keeps the few rows that break its nearly exact relations the most, since more rows
    would hide them from the triangle.
    """

    can_reread = False

    def __init__(self, triangle: Triangle, like: Source, outliers: Array | None = None) -> None:
        self._triangle, self.n_rows = triangle, triangle.n_rows
        take_shape(self, like)
        self.rounding_eps = triangle.storage_eps + np.zeros(len(triangle.rows))
        self._outliers = np.empty((0, len(triangle.rows))) if outliers is None else outliers

    @classmethod
    def of(cls, table: Table, earlier: Self | None = None) -> Self:
        """Read a table, whose weights may all be zero, and add it to any earlier rows."""
        d, scaled = table.n_columns, table
        require_memory(
            8 * 8 * d * (d + table.n_targets), f"A QR factor of {d:,} columns", "Use fewer columns."
        )
        try:
            triangle = table.reduce(lambda block: block.triangle(), Spread.merge)
        except OutOfRange:
            scaled = table.rescaled()
            assert scaled.units
            triangle = scaled.reduce(lambda block: block.triangle(), Spread.merge)
            triangle = triangle.rescaled(scaled.units.columns, scaled.units.weight)
        table.finds_whole_numbers()
        triangle.storage_eps = table.storage_eps(triangle)
        return earlier._with(triangle, table) if earlier else cls(triangle, table).sifted(table)

    def merge(self, other: Self) -> Self:
        """Both sets of rows."""
        return self._with(other._triangle, other)

    def _with(self, triangle: Triangle, rows: Source) -> Self:
        merged = type(self)(self._triangle.merge(triangle), self, self._outliers)
        take_labels(merged, rows)
        return merged.sifted(rows)

    def sifted(self, rows: Source) -> Self:
        """Keep the outliers among its own and these rows."""
        if len(directions := _weak_directions(self._triangle)):
            found = self.extreme_rows(directions).merge(rows.extreme_rows(directions))
            self._outliers = found.rows[np.isfinite(found.heights)]
        return self

    def extreme_rows(self, directions: Array) -> Extremes:
        """Those among the outliers. Without any, the mean stands for every row."""
        rows = self._outliers
        if not len(rows) and self._triangle.weight:
            rows = self._triangle.mean[None, : self.n_columns]
        if self.units:
            rows = np.ldexp(rows, -self.units.columns[: self.n_columns])
        return Extremes.among(rows, directions)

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
        triangle = replace(empty, **empty.sums_with_rows(old.rows[:, kept]))
        source = type(self)(triangle, self, self._outliers[:, columns])
        narrow_shape(source, columns, targets)
        return source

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


def _weak_directions(triangle: Triangle) -> Array:
    """The directions of X, a row for each, that are nearly dependent but not exactly so."""
    R, coarsest = triangle.rows[:, : len(triangle.rows)], np.max(triangle.storage_eps)
    if not coarsest:
        return R[:0]
    weak = WEAK_FLOAT32 if coarsest > EPS else WEAK_FLOAT64
    scale = abs(R).max(0)  # near the norm, and safe from overflow
    scale[scale == 0] = 1
    R = R / scale
    # The quick test, which is blind to exact relations once their pivots are filled in.
    filled = R + np.diag(abs(R.diagonal()) < 64 * EPS)
    if _gdcore.Factor(filled, np.ones(len(R))).inverse_norm * weak**2 < 1:
        return R[:0]
    _, singular_values, directions = np.linalg.svd(R)
    return directions[(singular_values < weak) & (singular_values > 16 * EPS)] / scale

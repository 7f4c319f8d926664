"""Rows that are gone, having been read once into a triangle."""

from typing import Self

import numpy as np

from _gdcore import Schema, Spread, Triangle, are_finite
from gdcore._errors import OutOfRange
from gdcore._machine import require_memory
from gdcore._options import LEAST_SQUARES
from gdcore._sources.base import Source
from gdcore._sources.extremes import Extremes
from gdcore._sources.scaled import BEYOND_RANGE, Scaled
from gdcore._sources.schema import labelled_like, narrowed
from gdcore._sources.table import Table
from gdcore._typing import EPS, Array

# Directions weaker than these could fall under the default rcond
# after a further 1e8 times as many rows in float64, or 1e6 in float32.
WEAK_FLOAT64, WEAK_FLOAT32 = 1e-7, 1e-2


class Summarised(Source):
    """Offers only the triangle, which it keeps in the data's own units. Never changed in place.

    It also keeps the few rows that break its nearly exact relations the most, since more rows
    would hide them from the triangle.
    """

    def __init__(self, triangle: Triangle, like: Schema, outliers: Array | None = None) -> None:
        if not (are_finite(triangle.rows) and are_finite(triangle.leftover)):
            raise ValueError(BEYOND_RANGE)
        self._triangle, self._outliers = triangle, outliers
        self.schema = Schema(
            triangle.n_rows,
            like.n_columns,
            like.n_targets,
            has_flat_target=like.has_flat_target,
            feature_labels=like.feature_labels,
            target_labels=like.target_labels,
            is_table=False,
            can_reread=False,
        )

    @classmethod
    def of(cls, table: Table, earlier: Self | None = None) -> Self:
        """Read a table, whose weights may all be zero, and add it to any earlier rows."""
        d = table.n_columns
        if (n_bytes := 8 * 8 * d * (d + table.n_targets)) > 1e8:
            require_memory(n_bytes, f"A QR factor of {d:,} columns", "Use fewer columns.")
        try:
            triangle = table.reduce(lambda block: block.triangle(), Spread.merge)
        except OutOfRange:
            scaled = Scaled(table, LEAST_SQUARES)
            triangle = scaled.units.triangle(
                scaled.reduce(lambda block: block.triangle(), Spread.merge)
            )
        triangle.storage_eps[:] = table.rounding_eps()
        triangle.log_weights = sum(block.log_weights() for block in table.blocks())
        return (
            earlier._with(triangle, table) if earlier else cls(triangle, table.schema).sifted(table)
        )

    def merge(self, other: Self) -> Self:
        """Both sets of rows."""
        return self._with(other._triangle, other)

    def _with(self, triangle: Triangle, rows: Source) -> Self:
        schema = labelled_like(self.schema, rows.schema)
        return type(self)(self._triangle.merge(triangle), schema, self._outliers).sifted(rows)

    def sifted(self, rows: Source) -> Self:
        """Keep the outliers among its own and these rows."""
        if (directions := _weak_directions(self._triangle)) is not None:
            found = self.extreme_rows(directions).merge(rows.extreme_rows(directions))
            self._outliers = found.rows[np.isfinite(found.heights)]
        return self

    def extreme_rows(self, directions: Array) -> Extremes:
        """Those among the outliers. Without any, the mean stands for every row."""
        rows = self._outliers
        if rows is None:
            rows = self._triangle.mean[None, : self.n_columns][: self._triangle.n_weighted]
        return Extremes.among(rows, directions)

    def select(self, columns: list[int] | None, targets: list[int] | None = None) -> Self:
        """As if X and y had only these columns; None keeps all."""
        old, d = self._triangle, self.n_columns
        columns, targets = columns or list(range(d)), targets or list(range(self.n_targets))
        triangle = Triangle.blank(old, len(columns), columns, targets)
        triangle.leftover[:] = old.leftover[targets]
        triangle.add_rows(old.rows[:, columns + [d + t for t in targets]])
        outliers = None if self._outliers is None else self._outliers[:, columns]
        return type(self)(triangle, narrowed(self.schema, columns, targets), outliers)

    def kept_triangle(self) -> Triangle:
        """The triangle as it is."""
        return self._triangle

    def triangle(self) -> Triangle:
        """The same, if a solver can use it as it is."""
        if not self._counted(self._triangle).is_in_range():
            raise OutOfRange
        return self._triangle

    def rounding_eps(self) -> Array:
        """It was found as the rows were read."""
        return self._triangle.storage_eps


def _weak_directions(triangle: Triangle) -> Array | None:
    """The directions of X, a row for each, that are nearly dependent but not exactly so."""
    weak = WEAK_FLOAT32 if triangle.coarsest_eps > EPS else WEAK_FLOAT64
    if not triangle.coarsest_eps or triangle.inexact_inverse_norm() * weak**2 < 1:
        return None
    R = triangle.rows[:, : len(triangle.rows)]
    scale = abs(R).max(0)  # near the norm, and safe from overflow
    scale[scale == 0] = 1
    _, singular_values, directions = np.linalg.svd(R / scale)
    is_weak = (singular_values < weak) & (singular_values > 16 * EPS)
    return directions[is_weak] / scale if is_weak.any() else None

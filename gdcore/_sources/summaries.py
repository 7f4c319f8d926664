"""What a pass over the rows leaves behind, and how two of them merge.

Columns are those of X and then those of y. Summaries are centred on the weighted mean, which
is held as `shift + offset` so that a large mean does not round away a small spread.
"""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

import _gdcore
from gdcore._typing import EPS, Array, PerColumn

ROUGH_EPS = float(np.finfo(np.float32).eps)
SAMPLED_ROWS = 128


@dataclass(slots=True)
class Spread:
    """Each column's mean and its sum of squares about the mean."""

    n_rows: int
    n_weighted: int  # rows of positive weight
    weight: float
    shift: Array
    offset: Array
    squares: Array
    storage_eps: PerColumn  # of the types that X was stored in
    drift: float  # how much larger the sums were before centring; rounding grows with it
    centred: Any = field(default=None, kw_only=True)  # the summary that `uncentred` started from

    @property
    def mean(self) -> Array:
        """The weighted mean of each column."""
        return self.shift + self.offset

    def merge(self, other: Self) -> Self:
        """The summary of both sets of rows."""
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        n_rows, weight = heavy.n_rows + light.n_rows, heavy.weight + light.weight
        if light.weight == 0:
            return replace(heavy, n_rows=n_rows)
        gap = (light.shift - heavy.shift) + (light.offset - heavy.offset)
        share = light.weight / weight
        shift, offset = two_sum(heavy.shift, heavy.offset + share * gap)
        return replace(
            heavy,
            n_rows=n_rows,
            n_weighted=heavy.n_weighted + light.n_weighted,
            weight=weight,
            shift=shift,
            offset=offset,
            storage_eps=np.maximum(heavy.storage_eps, light.storage_eps),
            drift=max(heavy.drift, light.drift),
            **heavy._sums_with(math.sqrt(heavy.weight * share) * gap, light),
        )

    def uncentred(self) -> Self:
        """The same sums about zero, for a fit without an intercept."""
        zeros = np.zeros_like(self.shift)
        sums = self._sums_with(math.sqrt(self.weight) * self.mean, None)
        return replace(self, shift=zeros, offset=zeros, centred=self, **sums)

    def recentred(self) -> Self:
        """The same summary, with the shift as near to the mean as a double can be."""
        shift, offset = two_sum(self.shift, self.offset)
        return replace(self, shift=shift, offset=offset)

    def _sums_with(self, row: Array, other: Self | None) -> dict[str, Any]:
        """The fields that change when one row, and perhaps another summary's sums, are added."""
        return {"squares": self.squares + row * row + (other.squares if other else 0)}


@dataclass(slots=True)
class Moments(Spread):
    """Also X'[X, y]."""

    products: Array
    precision: float  # relative error of the sums, before drift

    @property
    def noise(self) -> float:
        """An estimate of the norm of the error in the scaled products."""
        return self.precision * self.drift * math.sqrt(len(self.products))

    def _sums_with(self, row: Array, other: Self | None) -> dict[str, Any]:
        products = np.outer(row[: len(self.products)], row)
        products += self.products
        if other:
            products += other.products
        precision = max(self.precision, other.precision if other else 0)
        return {**Spread._sums_with(self, row, other), "products": products, "precision": precision}


@dataclass(slots=True)
class Triangle(Spread):
    """Also [R, Q'y] of a QR factorisation, and the norm of what it leaves of each target.

    Only `squares` can overflow or underflow; the rest merges at any magnitude.
    """

    parts: Array  # high and low, each with one column per column of X and y
    leftover: Array

    @classmethod
    def like(cls, spread: Spread, parts: Array, leftover: Array) -> Self:
        """A triangle with the counts and means of `spread`."""
        shared = {each.name: getattr(spread, each.name) for each in fields(Spread)}
        return cls(**shared | triangle_sums(parts, leftover))

    @property
    def rows(self) -> Array:
        """A few rows with the same least-squares problem as the data."""
        return self.parts[0]

    def rescaled(self, exponents: Array, weight_exponent: int) -> Self:
        """The summary with columns, and weights, multiplied by these powers of two."""
        weighted = exponents + weight_exponent // 2
        parts = np.ldexp(self.parts, weighted)
        leftover = np.ldexp(self.leftover, weighted[len(weighted) - len(self.leftover) :])
        return replace(
            self,
            weight=float(np.ldexp(self.weight, weight_exponent)),
            shift=np.ldexp(self.shift, exponents),
            offset=np.ldexp(self.offset, exponents),
            **triangle_sums(parts, leftover),
        )

    def sums_with_rows(self, rows: Array, leftover: PerColumn = 0.0) -> dict[str, Any]:
        """The fields that change when more centred rows are reflected in."""
        d = len(self.rows)
        exponents = np.frexp(np.maximum(abs(self.rows).max(0), abs(rows).max(0)))[1]
        squares, parts = _gdcore.stack(
            np.zeros(len(exponents)),
            np.ldexp(self.parts, -exponents),
            np.ldexp(rows, -exponents),
        )
        left_of_rows = np.hypot(leftover, np.ldexp(np.sqrt(squares[d:]), exponents[d:]))
        return triangle_sums(np.ldexp(parts, exponents), np.hypot(self.leftover, left_of_rows))

    def _sums_with(self, row: Array, other: Self | None) -> dict[str, Any]:
        if other is None:
            return self.sums_with_rows(row[None])
        return self.sums_with_rows(np.vstack([other.rows, row]), other.leftover)


class Extremes(NamedTuple):
    """For each of some directions v, the rows x with the least and the greatest x . v."""

    heights: Array  # 2 x directions: the greatest -x . v and x . v
    rows: Array  # 2 x directions x columns
    n_rows: int  # in the largest piece, which is where `typical` was measured
    typical: Array  # each column's typical deviation

    @classmethod
    def among(cls, rows: Array, directions: Array, weights: Array | None = None) -> Self:
        """Those of a few dense rows. Rows of zero weight do not count."""
        rows = rows if weights is None else rows[weights > 0]
        if not len(rows):
            nothing = np.zeros((2, *directions.shape))
            return cls(np.full((2, len(directions)), -np.inf), nothing, 0, nothing[0, 0])
        along = np.empty((len(directions), len(rows)))
        _gdcore.Rows(rows, None, None, 1).residuals(np.pad(directions, [(0, 0), (1, 0)]), along.T)
        typical = typical_deviation(rows)
        chosen = rows[[along.argmin(1), along.argmax(1)], :].astype(np.float64)
        return cls(np.array([-along.min(1), along.max(1)]), chosen, len(rows), typical)

    def merge(self, other: Self) -> Self:
        """Those of both sets of rows."""
        larger = self if self.n_rows >= other.n_rows else other
        rows = np.where((self.heights >= other.heights)[..., None], self.rows, other.rows)
        return type(self)(
            np.maximum(self.heights, other.heights), rows, larger.n_rows, larger.typical
        )


def typical_deviation(rows: Array) -> Array:
    """What nine in ten of each column's deviations from its median stay within, zeros apart."""
    if len(rows) > SAMPLED_ROWS:  # at random, since data may be periodic
        places = (_gdcore.probe_vector(SAMPLED_ROWS) + 1) / 2 * len(rows)
        rows = rows[places.astype(int)]
    deviations = np.sort(abs(rows - np.median(rows.astype(np.float64), 0)), 0)
    n_zeros = (deviations == 0).sum(0)
    return deviations[n_zeros + 9 * (len(rows) - n_zeros - 1) // 10, np.arange(rows.shape[1])]


def triangle_sums(parts: Array, leftover: Array) -> dict[str, Any]:
    """A triangle's own fields, with the squares that they imply."""
    squares = np.einsum("ij,ij->j", parts[0], parts[0])
    squares[len(squares) - len(leftover) :] += leftover**2
    return {"squares": squares, "parts": parts, "leftover": leftover}


def pass_noise(spread: Spread) -> float:
    """An estimate of the relative error of a plain gradient pass."""
    return EPS * (16 + math.sqrt(len(spread.shift))) * math.sqrt(spread.drift)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and its rounding error."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)

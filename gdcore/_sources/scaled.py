"""Exact rescaling of data whose squares would overflow or underflow.

This is the only place that knows of units. A solver works in those of its source, and converts
through a `Units`, which for ordinary data does nothing.
"""

import copy
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from _gdcore import Objective, Triangle
from gdcore._errors import OutOfRange
from gdcore._sources.base import Source, merge_pairwise
from gdcore._sources.block import Block
from gdcore._sources.extremes import Extremes
from gdcore._sources.schema import CONVERSION_COST
from gdcore._sources.sparse import SparseBlock
from gdcore._typing import Array

NO_MAGNITUDE = -10_000

# Beyond this exponent a rescaled penalty so outweighs the data that a coefficient is simply
# inversely proportional to it.
LARGEST_PENALTY_EXPONENT = 200

BEYOND_RANGE = (
    "the values, times the roots of their weights, are beyond the range of float64, so they cannot "
    "be summarised. Rescale the columns or sample_weight."
)


class Units:
    """The data's own units. Each method takes values from a source's units to these."""

    is_rescaled = False

    def overflowed(self) -> None:
        """Report a sum that is not finite. The fit starts again, unless it is already rescaled."""
        raise OutOfRange

    def parameters(self, values: Array, inverse: bool = False) -> Array:
        """A row for each target, intercept first."""
        return values

    def targets(self, values: Array) -> Array:
        """Values of y, with the targets along the last axis."""
        return values

    def l1_and_bounds(self, l1: Array, bounds: Array, target: int) -> tuple[Array, Array]:
        """The other way: one target's L1 penalty and bounds, for each column."""
        return l1, bounds

    def squares(self, values: Array) -> Array:
        """Weighted sums of squares of y, one for each target."""
        return values

    def columns(self, values: Array) -> Array:
        """Weighted values of X, with the columns along the last axis."""
        return values

    def features(self, values: Array, inverse: bool = False) -> Array:
        """Values of X, with the columns along the last axis."""
        return values

    def weights(self, values: Any) -> Any:
        """Weights of rows."""
        return values

    def cost(self, values: Any, inverse: bool = False) -> Any:
        """Costs, summed over the targets in proportion to `cost_shares`."""
        return values

    def cost_shares(self, n_targets: int) -> Array:
        """What each target's squares count for, beside those of the largest."""
        return np.ones(n_targets)

    def triangle(self, triangle: Triangle, inverse: bool = False) -> Triangle:
        """A QR factorisation."""
        return triangle

    def rates(self, rate: float, n_columns: int) -> Array:
        """The other way: a learning rate, as one for each parameter."""
        return np.full(1 + n_columns, rate)

    def ridges(self, values: Any) -> Array:
        """The other way: penalties, as the factors of |lengths * coef|^2."""
        return np.asarray(values)


AS_STORED = Units()


class _PowersOfTwo(Units):
    """The exponents by which columns and weights are divided to bring them near one."""

    is_rescaled = True

    def __init__(self, magnitudes: Array, n_columns: int, objective: Objective) -> None:
        # The weights' exponent is even, so that its square root is exact too.
        self.of_weight = int(magnitudes[-1]) // 2 * 2 if magnitudes[-1] > NO_MAGNITUDE else 0
        sizes = magnitudes[:-1]
        self.of_all = np.where(sizes > NO_MAGNITUDE, sizes - self.of_weight // 2, 0)
        self.of_X, self.of_y = np.split(self.of_all, [n_columns])
        self.middle = int(self.of_X.max() + self.of_X.min()) // 2 if n_columns else 0

        wanted = -2 * self.of_X - self.of_weight
        room = LARGEST_PENALTY_EXPONENT - np.frexp(objective.ridge)[1]
        used = np.where(objective.ridge != 0, np.minimum(wanted, room), wanted)
        self.of_parameters = self.of_y[:, None] - np.insert(self.of_X + wanted - used, 0, 0)
        # A mean has none of the weights' unit.
        self.of_cost_weight = 0 if objective.cost == "mse" else self.of_weight

        lengths = np.ldexp(1.0, np.clip(self.middle - self.of_X, -500, 500))
        self.objective = objective.replace(
            ridge=np.ldexp(objective.ridge, used),
            lengths=lengths if objective.lengths is None else lengths * objective.lengths,
        )

    def overflowed(self) -> None:
        pass

    def parameters(self, values: Array, inverse: bool = False) -> Array:
        return np.ldexp(values, -self.of_parameters if inverse else self.of_parameters)

    def targets(self, values: Array) -> Array:
        return np.ldexp(values, self.of_y)

    def l1_and_bounds(self, l1: Array, bounds: Array, target: int) -> tuple[Array, Array]:
        l1 = np.ldexp(l1, -self.of_X - self.of_y[target] - self.of_weight)
        return np.minimum(l1, 1e300), np.ldexp(bounds, -self.of_parameters[target, 1:])

    def squares(self, values: Array) -> Array:
        return np.ldexp(values, 2 * self.of_y + self.of_weight)

    def columns(self, values: Array) -> Array:
        return np.ldexp(values, self.of_X + self.of_weight // 2)

    def features(self, values: Array, inverse: bool = False) -> Array:
        return np.ldexp(values, -self.of_X if inverse else self.of_X)

    def weights(self, values: Any) -> Any:
        return np.ldexp(values, self.of_weight)

    def cost(self, values: Any, inverse: bool = False) -> Any:
        exponent = 2 * int(self.of_y.max()) + self.of_cost_weight
        return np.ldexp(values, -exponent if inverse else exponent)

    def cost_shares(self, n_targets: int) -> Array:
        return np.ldexp(1.0, 2 * (self.of_y - self.of_y.max()))

    def triangle(self, triangle: Triangle, inverse: bool = False) -> Triangle:
        sign, triangle = -1 if inverse else 1, triangle.copy()
        weighted = sign * (self.of_all + self.of_weight // 2)
        np.ldexp(triangle.parts, weighted, out=triangle.parts)
        np.ldexp(triangle.leftover, weighted[len(self.of_X) :], out=triangle.leftover)
        for means in (triangle.shift, triangle.offset):
            np.ldexp(means, sign * self.of_all, out=means)
        triangle.weight = float(np.ldexp(triangle.weight, sign * self.of_weight))
        triangle.log_weights += sign * self.of_weight * triangle.n_weighted * math.log(2)
        if not inverse and self.of_weight and weighted.min() < -1000:
            raise ValueError(BEYOND_RANGE)
        triangle.update_squares()
        return triangle

    def rates(self, rate: float, n_columns: int) -> Array:
        return np.ldexp(rate, 2 * (self.of_y[0] - self.of_parameters[0]) + self.of_cost_weight)

    def ridges(self, values: Any) -> Array:
        if np.ptp(self.of_X) > 1000:
            raise ValueError(
                "the columns of X differ in size by over 1e300; rescale them, or call fit"
            )
        return np.asarray(np.ldexp(values, -2 * self.middle - self.of_weight))


class Scaled(Source):
    """The same rows, in units that bring every column near one, and the objective in those."""

    def __init__(self, source: Source, objective: Objective) -> None:
        self.stored, schema = source, source.schema
        self.schema = schema.replace(read_cost=schema.read_cost + CONVERSION_COST)
        self.progress = source.progress
        if schema.can_reread:
            magnitudes: Array = source.reduce(_magnitudes, np.maximum)
        else:
            magnitudes = _triangle_magnitudes(source.kept_triangle())
        self.units = _PowersOfTwo(magnitudes, schema.n_columns, objective)
        self.objective = self.units.objective

    def over(self, table: Source) -> Scaled:
        """The same units for the same rows, once they are gathered."""
        scaled = copy.copy(self)
        scaled.stored, scaled.schema = table, table.schema.replace(read_cost=CONVERSION_COST)
        return scaled

    def reduce[T](self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Rescale each block, a piece at a time."""
        units = self.units
        return self.stored.reduce(
            lambda block: merge_pairwise(map(visit, _rescaled(block, units)), merge), merge
        )

    def blocks(self) -> Iterator[Block]:
        """The rows in order."""
        return (piece for block in self.stored.blocks() for piece in _rescaled(block, self.units))

    def triangle(self) -> Triangle:
        """Of rows that are gone, it is the kept one, rescaled."""
        if self.schema.can_reread:
            return super().triangle()
        return self.units.triangle(self.stored.kept_triangle(), inverse=True)

    def extreme_rows(self, directions: Array) -> Extremes:
        """Found among the stored rows, along the same directions."""
        of_X = self.units.of_X
        found = self.stored.extreme_rows(
            np.ldexp(directions, np.clip(self.units.middle - of_X, -500, 500))
        )
        return found._replace(
            rows=np.ldexp(found.rows, -of_X), typical=np.ldexp(found.typical, -of_X)
        )

    def rounding_eps(self) -> Array:
        """Only the stored values can show whether they are whole."""
        return self.stored.rounding_eps()


def as_stored(source: Source) -> Source:
    """The same rows in the data's own units."""
    return source.stored if isinstance(source, Scaled) else source


def _rescaled(block: Block, units: _PowersOfTwo) -> Iterator[Block]:
    """Copies in other units. Rows of zero weight, which might overflow there, become zero."""
    # A summary has d^2 values, so shorter pieces would spend their time merging.
    height = min(4 * block.n_columns, (1 << 25) // max(block.n_columns, 1))
    for piece in (
        [block.uncoded()] if isinstance(block, SparseBlock) else block.pieces(least_rows=height)
    ):
        piece = piece.without_weightless()
        if isinstance(piece, SparseBlock):
            X = piece.with_values(np.ldexp(piece.X.data, -units.of_X[piece.X.indices]))
        else:
            X = np.ldexp(piece.X, -units.of_X)
        y = np.ldexp(piece.targets(), -units.of_y)
        weights = None if piece.weights is None else np.ldexp(piece.weights, -units.of_weight)
        yield type(piece)(X, y, weights, piece.origin._replace(is_rescaled=True), piece.first_row)


def _magnitudes(block: Block) -> Array:
    """Exponents of the largest weighted value in each column, then of the largest weight."""
    block.check_values()
    block = block.uncoded()
    if not isinstance(block, SparseBlock):
        return functools.reduce(np.maximum, map(_dense_magnitudes, block.pieces()))
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    weighted = _exponents(block.X.data) + block.per_value(_exponents(weights)) // 2
    columns = np.full(block.n_columns, NO_MAGNITUDE)
    np.maximum.at(columns, block.X.indices, weighted)
    return np.concatenate([columns, _magnitudes(block.without_X())])


def _dense_magnitudes(piece: Block) -> Array:
    weights = _exponents(np.ones(1) if piece.weights is None else piece.weights)[:, None]
    columns = [(_exponents(values) + weights // 2).max(0) for values in (piece.X, piece.targets())]
    return np.maximum(np.concatenate([*columns, weights.max(0)]), NO_MAGNITUDE)


def _triangle_magnitudes(triangle: Triangle) -> Array:
    weight, d = _exponents(np.array([triangle.weight])), len(triangle.rows)
    sizes = abs(triangle.rows).max(0, initial=0)
    sizes[d:] = np.maximum(sizes[d:], triangle.leftover)
    columns = np.maximum(_exponents(sizes), _exponents(triangle.mean) + weight // 2)
    return np.maximum(np.concatenate([columns, weight]), NO_MAGNITUDE)


def _exponents(values: Array) -> Array:
    """Each value's binary exponent; far below all others for a zero."""
    return np.where(values != 0, np.frexp(values)[1], 4 * NO_MAGNITUDE)

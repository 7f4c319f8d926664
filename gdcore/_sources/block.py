"""The passes over one block of dense rows that the kernels can read."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

import _gdcore
from gdcore._errors import OutOfRange
from gdcore._sources.inputs import MISSING_REMEDY, describe_cell
from gdcore._sources.summaries import ROUGH_EPS, Extremes, Moments, Spread, Triangle, triangle_sums
from gdcore._sources.units import NO_MAGNITUDE, SAFE_SQUARES, Units, cannot_overflow, exponents
from gdcore._typing import EPS, Array, PerColumn

S = TypeVar("S", bound=Spread)

PIECE_VALUES = 1 << 19  # in a piece that NumPy works on; its temporaries stay in cache
LARGEST_DRIFT = 32.0
SAFE_ROUGH_SQUARES = (1e-12, 1e24)


class Origin(NamedTuple):
    """What a block keeps of the input that it was cut from."""

    n_threads: int
    storage_eps: PerColumn
    names: tuple[str, ...] | None = None
    label: str = ""  # of the chunk, for messages
    is_rescaled: bool = False


class Block:
    """X is an array or a list of columns. A pass that meets a bad value raises, naming it."""

    __slots__ = ("X", "first_row", "n_columns", "n_rows", "native", "origin", "weights", "y")

    n_rows: int
    n_columns: int

    def __init__(
        self, X: Any, y: Array | None, weights: Array | None, origin: Origin, first_row: int = 0
    ) -> None:
        self.X, self.y, self.weights, self.origin, self.first_row = X, y, weights, origin, first_row
        self.n_rows, self.n_columns = (len(X[0]), len(X)) if type(X) is list else X.shape
        self.native = _gdcore.Rows(X, y, weights, origin.n_threads)

    def gradient(self, parameters: Array, shift: Array | None, observed: bool) -> Array:
        """For each target: the squared residuals, the weight, and the gradient."""
        sums = self._checked(self.native.gradient(parameters, shift, observed))
        if self.weights is not None and not _are_finite(sums) and not self.weights.all():
            # A weight of zero does not cancel a residual that is infinite.
            pieces = (piece._with_weightless_zeroed().native for piece in self.pieces())
            return functools.reduce(
                np.add, (p.gradient(parameters, shift, observed) for p in pieces)
            )
        return sums

    def compensated(self, high: Array, low: Array, observed: bool = True) -> Array:
        """The same sums in double-double, on unshifted rows."""
        return self._checked(self.native.compensated(high, low, None, observed))

    def residuals(self, parameters: Array, out: Array | None = None) -> Array:
        """Fitted values less y, a column for each target."""
        if out is None:
            out = np.empty((self.n_rows, len(parameters)))
        if not self.native.residuals(parameters, out):
            self.check_values()
        return out

    def exact_residuals(self, high: Array, low: Array) -> Array:
        """The same, correctly rounded however much cancels."""
        out = np.empty((self.n_rows, len(high)))
        self._checked(self.native.compensated(high, low, out))
        return out

    def spread(self) -> Spread:
        """Means and sums of squares."""
        return self._summarise(self._spread_at)

    def moments(self, rough: bool = False) -> Moments:
        """Products of the columns; if `rough`, in float32 wherever its range allows."""
        if rough:
            moments = self._moments_at(self.native.typical_row(), rough=True)
            if self._suits_float32(moments):
                # The loss and R² need more digits of these than refinement can restore.
                y = slice(self.n_columns, None)
                exact = self.without_X().native.moments(moments.shift[y], False, False)
                moments.weight, moments.offset[y], moments.squares[y] = exact[1:4]
                return moments
        return self._summarise(self._moments_at)

    def triangle(self) -> Triangle:
        """A QR factorisation."""
        return self._summarise(self._triangle_at)

    def rounding_eps(self) -> Array:
        """Each column's storage eps; zero if it has only whole numbers that its type holds."""
        eps = self.origin.storage_eps
        return eps * self._has_fractions(2 / eps)

    def extreme_rows(self, directions: Array) -> Extremes:
        """The rows that lie furthest along each direction, either way."""
        found = (Extremes.among(piece.X, directions, piece.weights) for piece in self.pieces())
        return functools.reduce(Extremes.merge, found)

    def magnitudes(self) -> Array:
        """Exponents of the largest weighted value in each column, then of the largest weight."""
        return functools.reduce(np.maximum, (piece._magnitudes() for piece in self.pieces()))

    def rescaled(self, units: Units) -> Self:
        """A copy in other units. Rows of zero weight, which might overflow there, become zero."""
        d = self.n_columns
        X, y = self._scaled_X(-units.columns[:d]), self.targets()
        y = np.ldexp(self._without_weightless(y), -units.columns[d:])
        weights = None if self.weights is None else np.ldexp(self.weights, -units.weight)
        return type(self)(X, y, weights, self.origin._replace(is_rescaled=True), self.first_row)

    def pieces(self, least_rows: int = 1) -> Iterator["Block"]:
        """The rows as small blocks whose X is one dense array."""
        width = self.n_columns + (0 if self.y is None else self.y[:1].size)
        height = max(PIECE_VALUES // max(width, 1), least_rows)
        for start in range(0, self.n_rows, height):
            rows = slice(start, start + height)
            y, weights = (None if a is None else a[rows] for a in (self.y, self.weights))
            yield Block(self.dense(rows), y, weights, self.origin, self.first_row + start)

    def targets(self) -> Array:
        """The targets, a column for each."""
        return np.empty((self.n_rows, 0)) if self.y is None else self.y.reshape(self.n_rows, -1)

    def without_X(self) -> "Block":
        """The targets and weights alone."""
        return Block(np.empty((self.n_rows, 0)), self.y, self.weights, self.origin, self.first_row)

    def check_values(self) -> None:
        """Raise for the first value that is missing, infinite or a negative weight."""
        for piece in self.pieces():
            for name, values in (("X", piece.X), ("y", piece.y), ("sample_weight", piece.weights)):
                if values is not None:
                    piece._refuse(name, values, ~np.isfinite(values), MISSING_REMEDY)
            if piece.weights is not None:
                remedy = "Weights count copies of a row, so they cannot be negative."
                piece._refuse("sample_weight", piece.weights, piece.weights < 0, remedy)

    def _refuse(self, name: str, values: Array, is_bad: Array, remedy: str) -> None:
        if is_bad.any():
            row, *rest = np.argwhere(is_bad)[0].tolist()
            self._raise_at(name, values[row, *rest], row, rest[0] if rest else None, remedy)

    def _raise_at(self, name: str, value: float, row: int, column: Any, remedy: str) -> None:
        if name == "X" and self.origin.names:
            column = self.origin.names[column]
        shown = "NaN" if np.isnan(value) else value
        place = describe_cell(name, shown, self.first_row + row, column)
        raise ValueError(f"{place}{self.origin.label}. {remedy}")

    def _checked(self, sums: Array) -> Array:
        if not _are_finite(sums):
            self.check_values()
        return sums

    def _with_weightless_zeroed(self) -> "Block":
        X, y = self._without_weightless(self.X), self._without_weightless(self.targets())
        return Block(X, y, self.weights, self.origin)

    def _summarise(self, summary_at: Callable[[Array], S]) -> S:
        """Run a pass, again from the mean if the sampled shift proves far from it."""
        shift = self.native.typical_row()
        for _ in range(4):
            summary = summary_at(shift)
            least, greatest, summary.drift = _gdcore.survey(
                summary.weight, shift, summary.offset, summary.squares
            )
            self._check_range(summary, least, greatest)
            if summary.drift <= LARGEST_DRIFT or (shift := self._better_shift(summary)) is None:
                break
        return summary

    def _better_shift(self, summary: Spread) -> Any:
        return summary.mean

    def _check_range(self, summary: Spread, least: float, greatest: float) -> None:
        weight = summary.weight
        if not cannot_overflow(greatest, weight if summary.n_weighted else 1):
            self.check_values()
        elif (
            least > SAFE_SQUARES[0] or not weight or self._small_are_zero(summary, SAFE_SQUARES[0])
        ):
            return
        if not self.origin.is_rescaled:
            raise OutOfRange

    def _suits_float32(self, moments: Moments) -> bool:
        least, greatest, moments.drift = _gdcore.survey(
            moments.weight, moments.shift, moments.offset, moments.squares
        )
        typical_weight = moments.weight / max(moments.n_weighted, 1)
        low, high = SAFE_ROUGH_SQUARES
        return (
            1e-6 < typical_weight < 1e6
            and greatest < high
            and moments.drift <= LARGEST_DRIFT
            and (least > low or self._small_are_zero(moments, low))
        )

    def _small_are_zero(self, summary: Spread, limit: float) -> bool:
        """Tell columns of zeros from columns whose squares underflowed."""
        small = summary.squares / summary.weight + summary.mean**2 <= limit
        if summary.squares[small].any() or summary.mean[small].any():
            return False
        d = self.n_columns
        y_has_values = self._without_weightless(self.targets()[:, small[d:]]).any()
        return not y_has_values and not self._has_values(np.flatnonzero(small[:d]))

    def _has_fractions(self, limits: PerColumn) -> Array:
        return self.native.has_fractions(limits)

    def _has_values(self, columns: Array) -> bool:
        height = max(PIECE_VALUES // max(len(columns), 1), 1)
        for start in range(0, self.n_rows if len(columns) else 0, height):
            rows = slice(start, start + height)
            if type(self.X) is list:
                values = np.array([self.X[j][rows] for j in columns]).T
            else:
                values = self.X[rows, columns]
            if values.any() and (self.weights is None or values[self.weights[rows] > 0].any()):
                return True
        return False

    def _spread_at(self, shift: Array) -> Spread:
        n_weighted, weight, offset, squares, _ = self.native.moments(shift, False, False)
        eps = self.origin.storage_eps
        return Spread(self.n_rows, n_weighted, weight, shift, offset, squares, eps, 1.0)

    def _moments_at(self, shift: Array, rough: bool = False) -> Moments:
        n_weighted, weight, offset, squares, products = self.native.moments(shift, True, rough)
        eps, precision = self.origin.storage_eps, ROUGH_EPS if rough else EPS
        return Moments(
            self.n_rows, n_weighted, weight, shift, offset, squares, eps, 1.0, products, precision
        )

    def _triangle_at(self, shift: Array) -> Triangle:
        n_weighted, squares, parts = self.native.triangle(shift)
        # The column of ones came first, so row 0 holds the means and the rest is centred.
        root = float(parts[0, 0, 0])
        offset = parts[0, 0, 1:] / (root or 1)
        weight = float(self.n_rows) if self.weights is None else root * root
        sums = triangle_sums(parts[:, 1:, 1:], np.sqrt(squares[1 + self.n_columns :]))
        return Triangle(
            self.n_rows,
            n_weighted,
            weight,
            shift,
            offset,
            storage_eps=self.origin.storage_eps,
            drift=1.0,
            **sums,
        )

    def dense(self, rows: slice) -> Array:
        """These rows of X as one array."""
        if type(self.X) is list:
            return np.array([column[rows] for column in self.X]).T
        return self.X[rows]

    def _without_weightless(self, values: Array) -> Array:
        values = values.astype(np.float64, copy=False)
        return values if self.weights is None else np.where(self.weights[:, None] > 0, values, 0)

    def _scaled_X(self, powers: Array) -> Any:
        return np.ldexp(self._without_weightless(self.dense(slice(None))), powers)

    def _magnitudes(self) -> Array:
        self.check_values()
        weights = exponents(np.ones(1) if self.weights is None else self.weights)[:, None]
        columns = [(exponents(values) + weights // 2).max(0) for values in (self.X, self.targets())]
        return np.maximum(np.concatenate([*columns, weights.max(0)]), NO_MAGNITUDE)


def _are_finite(sums: Array) -> bool:
    # Every bad value reaches its target's squares, or the weight.
    return bool(sum(sums[:, 0].tolist(), sums.item(1)) < math.inf)

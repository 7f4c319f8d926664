"""The ways in which the native solver can be given columns, and the gradient of all of them."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import _gdcore
from _gdcore import Columns, Iterate, Moments, Schema, Spread, Triangle
from gdcore._machine import require_memory
from gdcore._solvers.problem import Problem
from gdcore._sources.base import Source
from gdcore._sources.gathered import joined_rows
from gdcore._sources.sparse import SparseBlock
from gdcore._sources.views import Repeated, View
from gdcore._typing import EPS, Array

SCREENING_PASSES = 8  # that working sets take in all; products that cost less are simply formed
FEW_COLUMNS = 320  # up to so many, the products are quicker than any other way
MOST_STREAMED_COLUMNS = 4000  # whose products are formed from rows that are not in memory
MOST_GATHERED = 0.7  # of the columns, over all working sets; beyond it, all products are formed
STEEP_COLUMN = 1e3  # a mean beyond this many deviations must be taken out before multiplying


class Origin(NamedTuple):
    """A point at which the residuals' squares are known."""

    coef: Array
    gradient: Array
    squares: float
    noise: float  # of the gradient, over each column's norm
    gradient_low: Array | None = None  # what rounding to doubles dropped


class Design:
    """Any source. The solver sees the products of a working set of the columns."""

    batch = 4  # the penalties of a path that share a working set and a pass
    is_whole = False  # whether the working set is always every column

    def __init__(self, problem: Problem, spread: Spread) -> None:
        self.problem, self.spread = problem.with_objective(ridge=0.0, kinks=None), spread
        self.scaling = self.problem.scaling(spread)
        self.norms, self.tolerance = self.scaling.scale, self.scaling.tolerance
        self.noise = spread.pass_noise  # of the products that it last gave
        self._n_gathered = 0

    def columns(self, chosen: Array) -> Columns:
        """For the solver."""
        _require_square(len(chosen))
        self._n_gathered += len(chosen)
        if min(self._n_gathered, 2 * len(chosen)) > MOST_GATHERED * len(self.norms):
            moments = self._all_moments
            products = moments.products.take(chosen, 0).take(chosen, 1)
        else:
            moments = self.problem.about_origin(self.narrowed(chosen).moments())
            products = moments.products[:, : len(chosen)]
        self.noise = moments.noise
        return Columns.of_products(products, self.noise)

    @cached_property
    def _all_moments(self) -> Moments:
        _require_square(len(self.norms))
        return self.problem.about_origin(self.problem.source.moments())

    def narrowed(self, chosen: Array) -> Source:
        """The rows, with only these columns."""
        return View(self.problem.source, columns=chosen.tolist())

    def first_origin(self, coef: Array, target: int) -> Origin:
        """Where a path starts."""
        return self.measure(coef[None], target, None)[0]

    def measure(self, coef: Array, target: int, chosen: Array | None) -> list[Origin]:
        """From one plain pass. The rows of `coef` differ only at the `chosen` columns."""
        iterate, source, frame = self._at(coef, target)
        iterate.observe(source.gradient(iterate.parameters, frame.shift))
        noise = self.spread.pass_noise * self._sizes(coef, target) / 8
        return _origins(coef, iterate.gradient, iterate.residual_squares, noise)

    def measure_exactly(self, coef: Array, target: int) -> list[Origin]:
        """From one pass in double-double."""
        iterate, source, _ = self._at(coef, target)
        sums = source.compensated(*iterate.unshifted())
        iterate.observe(sums)
        high, rounded = iterate.gradient.copy(), np.zeros_like(sums)
        rounded[: len(coef), 3:] = -high
        iterate.observe(_gdcore.add_twofold(sums, rounded))
        noise = EPS * self.spread.pass_noise * self._sizes(coef, target)
        return _origins(coef, high, iterate.residual_squares, noise, iterate.gradient)

    def twins(self, chosen: Array) -> Array | None:
        """Where exact copies of columns are common: for each, a number that only those share."""
        return None

    def _sizes(self, coef: Array, target: int) -> Array:
        """Of the terms that make up the residuals."""
        used = np.flatnonzero(coef.any(0))
        fitted = np.linalg.norm(coef[:, used] * self.norms[used], axis=1)
        return fitted + math.sqrt(max(self.spread.squares[len(self.norms) + target], 0))

    def _at(self, coef: Array, target: int) -> tuple[Iterate, Source, Spread]:
        """Each row of `coef` gets a copy of the target."""
        source, frame = self.problem.source, self.spread
        if len(coef) > 1 or source.n_targets > 1:
            frame = Triangle.blank(frame, 0, np.arange(source.n_columns), [target] * len(coef))
            source = Repeated(source, target, len(coef))
        iterate = Iterate(frame, self.scaling)
        iterate.subtract(-coef, keeps_residuals=True)
        return iterate, source, frame


class Products(Design):
    """The products of all the columns, from one pass."""

    batch = 256
    is_whole = True

    def __init__(self, problem: Problem, moments: Moments) -> None:
        super().__init__(problem, moments)
        self._products, self.noise = moments.products, moments.noise + EPS

    def columns(self, chosen: Array) -> Columns:
        """For the solver."""
        return Columns.of_products(self._products[:, : len(chosen)], self.noise)

    def first_origin(self, coef: Array, target: int) -> Origin:
        """At zero, whatever the bounds."""
        place = len(coef) + target
        squares = max(self.spread.squares.item(place), 0)
        noise = self.noise * math.sqrt(squares)
        return Origin(np.zeros(len(coef)), -self._products[:, place], squares, noise)


class Triangles(Design):
    """QR factors of working sets, for columns that lie too close together for their products."""

    def __init__(self, problem: Problem, spread: Spread) -> None:
        problem.source.finds_whole_numbers(spread)
        super().__init__(problem, spread)

    def columns(self, chosen: Array) -> Columns:
        """For the solver."""
        _require_square(len(chosen))
        triangle = self.problem.about_origin(self.narrowed(chosen).triangle())
        self.noise = triangle.pass_noise
        return Columns.of_values(triangle.rows[:, : len(chosen)].T, self.noise)


class SparseColumns(Design):
    """A copy of sparse rows in memory, compressed by columns."""

    batch = 8
    is_whole = True

    @cached_property
    def _matrix(self) -> Any:
        block = joined_rows(self.problem.source).uncoded()
        assert isinstance(block, SparseBlock)
        if block.weights is None:
            return block.X.tocsc()
        matrix = block.with_values(block.X.data * block.per_value(np.sqrt(block.weights))).tocsc()
        matrix.eliminate_zeros()
        return matrix

    def columns(self, chosen: Array) -> Columns:
        """For the solver."""
        self.noise = 4 * EPS * self.spread.drift
        means = self.spread.mean[: len(chosen)] * math.sqrt(self.spread.weight)
        return Columns.of_sparse(self._matrix, means, self.noise)

    def twins(self, chosen: Array) -> Array:
        """Their products with a random vector."""
        return _gdcore.probe_vector(self._matrix.shape[0]) @ self._matrix[:, chosen]


class WideArray(Design):
    """Dense rows in memory that are fewer than their columns.

    It keeps the working set and its products, and renews only the columns that change. One product
    of matrices then gives the gradient for a whole batch of penalties.
    """

    batch = 8

    def __init__(self, problem: Problem, spread: Spread) -> None:
        super().__init__(problem, spread)
        block = joined_rows(problem.source)
        self._X = np.asarray(np.array(block.X).T if type(block.X) is list else block.X, np.float64)
        self._y, weights = block.targets(), block.weights
        self._rows = slice(None) if weights is None or weights.all() else np.flatnonzero(weights)
        self._roots = np.ones(block.n_rows) if weights is None else np.sqrt(weights[self._rows])
        self._forget()

    def _forget(self) -> None:
        self._chosen = np.empty(0, int)
        self._Z, self._products = np.empty((0, len(self._roots))), np.empty((0, 0))

    def columns(self, chosen: Array) -> Columns:
        """For the solver. Far more columns than rows are given as they are."""
        if len(chosen) < len(self._chosen):  # another path has begun
            self._forget()
        n_old, size, height = len(self._chosen), len(chosen), len(self._roots)
        new = np.append(np.flatnonzero(chosen[:n_old] != self._chosen), np.arange(n_old, size))
        has_products, self._chosen = size <= 3 * height + 256, chosen.copy()
        if size > len(self._Z):
            self._Z = _enlarged(self._Z, (room := min(2 * size, len(self.norms)), height))
            self._products = _enlarged(self._products, (room, room) if has_products else (0, 0))
        self._Z[new] = fresh = self._centred(self._X.take(chosen[new], 1), chosen[new])
        if not has_products:
            return Columns.of_values(self._Z[:size], self.noise)
        self._products[new, :size] = products = fresh @ self._Z[:size].T
        self._products[:size, new] = products.T
        return Columns.of_products(self._products[:size, :size], self.noise)

    def measure(self, coef: Array, target: int, chosen: Array | None) -> list[Origin]:
        """The columns outside the working set are not centred, so they get fewer digits."""
        d, held = len(self.norms), np.flatnonzero(coef[0])
        y = self._centred(self._y[:, [target]], np.array([d + target]))
        residuals, Z = np.repeat(-y, len(coef), 0), self._Z[: 0 if chosen is None else len(chosen)]
        if chosen is not None:
            residuals += coef[:, chosen] @ Z
            held = np.setdiff1d(held, chosen, assume_unique=True)
        if len(held):
            residuals += coef[0, held] @ self._centred(self._X.take(held, 1), held)

        weighted = np.zeros((len(coef), len(self._X)))
        weighted[:, self._rows] = residuals * self._roots
        gradient = weighted @ self._X  # the residuals sum to zero, but for rounding
        noise = self.spread.pass_noise * self._sizes(coef, target) / 8
        if chosen is None:
            noise *= steepness(self.spread)
        else:
            gradient[:, chosen] = residuals @ Z.T
        return _origins(coef, gradient, np.square(residuals).sum(1), noise)

    def _centred(self, values: Array, columns: Array) -> Array:
        values = values[self._rows] - self.spread.shift[columns]
        values -= self.spread.offset[columns]
        return (values * self._roots[:, None]).T


def design_for(problem: Problem, n_penalties: int = 1) -> Design:
    """The quickest for this source."""
    source = problem.source
    if prefers_products(source.schema, n_penalties):
        return Products(problem, problem.about_origin(source.moments()))
    spread = problem.about_origin(source.spread())
    if source.schema.is_table and steepness(spread) < STEEP_COLUMN:
        if source.schema.n_stored is not None and spread.n_rows < 1 << 31:
            return SparseColumns(problem, spread)
        if source.schema.is_wide:
            return WideArray(problem, spread)
    return Design(problem, spread)


def prefers_products(schema: Schema, n_penalties: int) -> bool:
    """Whether the products of all the columns cost less than the passes that they save."""
    d = schema.n_columns
    if not schema.is_table:
        return d <= MOST_STREAMED_COLUMNS
    if d <= FEW_COLUMNS and (schema.n_stored is not None or schema.is_wide):
        return True
    n_passes = SCREENING_PASSES + 4 * (n_penalties - 1)
    return _gdcore.moments_cost(schema) < n_passes * _gdcore.gradient_cost(schema, 1)


def steepness(spread: Spread) -> float:
    """The greatest ratio of a varying column's norm about zero to its norm about the mean."""
    d = len(spread.storage_eps)
    squares = spread.squares[:d]
    ratios = np.divide(spread.mean[:d] ** 2, squares, out=np.zeros(d), where=squares > 0)
    return math.sqrt(1 + spread.weight * ratios.max(initial=0))


def _origins(
    coef: Array, gradient: Array, squares: Array, noise: Array, *low: Array
) -> list[Origin]:
    return list(map(Origin, coef, gradient, squares.tolist(), noise.tolist(), *low, strict=True))


def _enlarged(values: Array, shape: tuple[int, int]) -> Array:
    larger = np.empty(shape)
    if larger.size:
        larger[: len(values), : values.shape[1]] = values
    return larger


def _require_square(size: int) -> None:
    remedy = "Raise l1, or fit rows that are in memory."
    require_memory(8 * 4 * size**2, f"A working set of {size:,} columns", remedy)

"""Many penalties from one singular value decomposition."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from _gdcore import Moments, Solution, Solver, Spread, Triangle, triangulate
from gdcore._errors import OutOfRange
from gdcore._result import Result
from gdcore._solvers.closed_form import factorise
from gdcore._solvers.constant import find_constant
from gdcore._solvers.costs import factor_accuracy
from gdcore._solvers.diagnostics import examine
from gdcore._solvers.lapack import linalg
from gdcore._solvers.problem import Problem
from gdcore._solvers.wide import WideRows
from gdcore._typing import EPS, Array

FACTOR_ACCURACY = 1e-11  # Cholesky is used only where it is about as good as QR

# A plain SVD loses digits in proportion to the spread of the columns' sizes. Jacobi's does not.
EVEN_SCALES = 1e3


class RowsOfU(NamedTuple):
    """Some rows of U and of the centred y, both before weighting."""

    U: Array
    y: Array
    weights: Array
    # The same rows of the data, unless they are known to be far from dependent.
    first_row: int = 0
    X: Array | None = None
    targets: Array | None = None


@dataclass(slots=True)
class Decomposition:
    """Centred, weighted X = U diag(singular_values) V', in the data's own units, rank decided."""

    problem: Problem
    spread: Spread
    singular_values: Array
    projections: Array  # U' y
    leftover: Array  # the squares of y that lie outside U
    inverse: Solver | None  # of the products of the columns, if those were factored
    accuracy: float  # of U's orthogonality

    def times_V(self, values: Array) -> Array:
        """Coefficients, in the source's units, from a row of components for each target."""
        raise NotImplementedError

    def rows_of_U(self) -> Iterator[RowsOfU]:
        """A piece at a time."""
        raise NotImplementedError

    def coef(self, ridge: float | Array) -> Array:
        """The coefficients for one penalty, or one for each target, in the source's units."""
        values = self.singular_values
        return self.times_V(
            self.projections.T / (values + self.problem.units.ridges(ridge)[..., None] / values)
        )

    def solution(self, ridge: float | Array) -> Solution:
        """The fit for one penalty, or one for each target."""
        spread, d, coef = self.spread, self.problem.source.n_columns, self.coef(ridge)
        parameters = np.column_stack([spread.mean[d:] - coef @ spread.mean[:d], coef])
        squares = self.leftover + ((self.shrinkage(ridge) * self.projections) ** 2).sum(0)
        rank = len(self.singular_values)
        return Solution(
            parameters,
            squares,
            spread,
            "closed_form",
            "read_once",
            True,
            1,
            rank,
            solver=self.inverse,
        )

    def result(self, ridge: float) -> Result:
        """The fit for one penalty, as it is reported."""
        problem, solution, values = self.problem, self.solution(ridge), self.singular_values
        if not ridge:
            solution.condition = (
                self.inverse.condition if self.inverse else float(values[-1] / values[0])
            )
            examine(problem, solution)
        elif not problem.objective.fit_intercept and problem.spans_constant is None:
            find_constant(problem, self.solution(0.0))
        result = problem.result(solution)
        if ridge:
            result.log_likelihood = None
            result.ridge, weight = ridge, problem.units.weights(np.array(self.spread.weight))
            result.loss += float(ridge * np.vdot(result.coef, result.coef) / (2 * weight))
        return result

    def shrinkage(self, ridges: float | Array) -> Array:
        """The share of each component that each penalty leaves unfitted."""
        return 1 / (1 + self.singular_values[:, None] ** 2 / self.problem.units.ridges(ridges))


@dataclass(slots=True)
class _ByColumns(Decomposition):
    """Keeps V, and works out U from the data."""

    V: Array

    def times_V(self, values: Array) -> Array:
        return values @ self.V.T

    def rows_of_U(self) -> Iterator[RowsOfU]:
        source, spread, d = self.problem.source, self.spread.recentred(), len(self.V)
        whitening = self.V / self.singular_values
        offset = spread.offset[:d] @ whitening
        is_off_centre = abs(offset).max(initial=0) * math.sqrt(spread.weight) > 16 * EPS
        for piece in (piece for block in source.blocks() for piece in block.pieces(least_rows=64)):
            U, targets = (piece.X - spread.shift[:d]) @ whitening, piece.targets()
            if is_off_centre:
                U -= offset
            y = targets - spread.shift[d:] - spread.offset[d:]
            weights = np.ones(piece.n_rows) if piece.weights is None else piece.weights
            yield RowsOfU(U, y, weights, piece.first_row, piece.X, targets)


@dataclass(slots=True)
class _ByRows(Decomposition):
    """For wide X: keeps U, and applies V through the data."""

    U: Array
    rows: WideRows

    def times_V(self, values: Array) -> Array:
        return self.rows.transposed_times(values / self.singular_values @ self.U.T)

    def rows_of_U(self) -> Iterator[RowsOfU]:
        roots = self.rows.roots[:, None]
        yield RowsOfU(self.U / roots, self.rows.targets / roots, self.rows.roots**2)


def decompose(problem: Problem) -> Decomposition:
    """One pass and one decomposition."""
    problem, d = problem.with_objective(ridge=0.0), problem.source.n_columns
    wide = WideRows(problem) if problem.source.schema.is_wide else None
    if wide and (decomposition := _of_independent_rows(wide)):
        return decomposition

    inverse = factorise(problem, None, factor_accuracy(problem.source.schema), wide)
    summary, (R, reciprocals), found = inverse.summary, inverse.factor(), inverse.relations()
    basis = found[0] if found else np.flatnonzero(reciprocals)
    R = R / reciprocals if found else R[np.ix_(basis, basis)] / reciprocals[basis]
    if isinstance(summary, Triangle):
        rows, squares = triangulate(
            np.hstack([summary.rows[:, basis], summary.rows[:, d:]]), len(basis)
        )
        R, c, leftover = rows[:, : len(basis)], rows[:, len(basis) :], squares + summary.leftover**2
    else:
        c, leftover = _project_moments(problem, summary, R, basis)

    # One penalty must weigh on all columns alike, so they are measured in their own lengths.
    lengths = np.ones(d) if problem.objective.lengths is None else problem.objective.lengths
    R = R / lengths[basis]
    if found and len(found[1]) and len(basis):  # an orthonormal basis of the shortest solutions
        shortest = (inverse.expand(np.diag(1 / lengths[basis])) * lengths).T
        straightening = linalg().lapack.dtrtri(linalg().cholesky(shortest.T @ shortest))[0]
        U, singular_values, right = _svd(R @ straightening)
        V = shortest @ (straightening @ right)
    else:
        U, singular_values, right = _svd(R)
        V = np.zeros((d, len(basis)))
        V[basis] = right
    V /= lengths[:, None]
    accuracy = max(inverse.accuracy, 8 * EPS)
    return _ByColumns(problem, summary, singular_values, U.T @ c, leftover, inverse, accuracy, V)


def _project_moments(
    problem: Problem, moments: Moments, R: Array, basis: Array
) -> tuple[Array, Array]:
    d = len(moments.products)
    c = moments.products[basis, d:]
    if len(basis):
        c = linalg().solve_triangular(R, c, trans="T", check_finite=False)
    leftover = moments.squares[d:] - (c**2).sum(0)
    if (moments.noise * moments.squares[d:] > 1e-9 * leftover).any():  # too close a fit to subtract
        parameters = np.zeros((c.shape[1], 1 + d))
        parameters[:, 1 + basis] = linalg().solve_triangular(R, c, check_finite=False).T
        parameters[:, 0] = moments.offset[d:] - parameters[:, 1:] @ moments.offset[:d]
        leftover = problem.source.gradient(parameters, moments.shift)[:, 0]
    return c, leftover


def _of_independent_rows(rows: WideRows) -> Decomposition | None:
    """Wide rows that are far from dependent need only the eigenvectors of their products."""
    problem = rows.problem
    if (
        problem.units.is_rescaled
        or rows.block.n_rows < rows.spread.n_rows
        or not rows.scaling.n_varying
    ):
        return None
    with suppress(OutOfRange):
        moments = rows.products()
        # Sink the null direction below all others, so that it cannot mix with them.
        along = rows.null @ moments.products @ rows.null
        eigenvalues, U = np.linalg.eigh(
            moments.products - 2 * along * np.outer(rows.null, rows.null)
        )
        eigenvalues, U = (
            eigenvalues[problem.objective.fit_intercept :],
            U[:, problem.objective.fit_intercept :],
        )
        is_accurate = moments.noise * moments.squares.max() < FACTOR_ACCURACY * eigenvalues[0]
        if is_accurate and rows.resolves(eigenvalues[0]):
            leftover = np.zeros(rows.targets.shape[1])
            values, projections = np.sqrt(eigenvalues), U.T @ rows.targets
            return _ByRows(
                problem, rows.spread, values, projections, leftover, None, FACTOR_ACCURACY, U, rows
            )
    return None


def _svd(A: Array) -> tuple[Array, Array, Array]:
    """U, s and V of a square matrix."""
    if not A.size:
        return A, np.empty(0), A
    sizes = abs(A).max(0)
    if sizes.max() < EVEN_SCALES * sizes.min():
        U, values, Vt = linalg().svd(A, check_finite=False)
        return U, values, Vt.T
    # Full relative accuracy under any scaling of the columns, with nothing cut off or perturbed.
    values, U, V, work, _, info = linalg().lapack.dgejsv(A, joba=0, jobr=0, jobt=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("the SVD of X did not converge; call fit for each penalty")
    return U, values * (work[0] / work[1]), V

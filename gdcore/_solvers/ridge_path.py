"""Many penalties from one singular value decomposition, and exact leave-one-out errors."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from gdcore._errors import OutOfRange
from gdcore._result import Result
from gdcore._solvers.closed_form import factors
from gdcore._solvers.diagnostics import examine
from gdcore._solvers.inverse import triangulate
from gdcore._solvers.problem import Problem, Solution
from gdcore._solvers.wide import WideRows, is_wide
from gdcore._sources.summaries import Moments, Spread, Triangle
from gdcore._sources.table import Table
from gdcore._typing import Array

FACTOR_ACCURACY = 1e-11  # Cholesky is used only where it is about as good as QR

# A plain SVD loses digits in proportion to the spread of the columns' sizes. Jacobi's does not.
EVEN_SCALES = 1e3


@dataclass(slots=True)
class Decomposition:
    """Centred, weighted X = U diag(singular_values) V', in the data's own units, rank decided."""

    problem: Problem
    spread: Spread
    singular_values: Array
    projections: Array  # U' y
    leftover: Array  # the squares of y that lie outside U
    condition: float  # without a penalty

    def times_V(self, values: Array) -> Array:
        """Coefficients, in the source's units, from a row of components for each target."""
        raise NotImplementedError

    def rows_of_U(self) -> Iterator[tuple[Array, Array, Array]]:
        """A piece at a time: U and the centred y, both before weighting, and the weights."""
        raise NotImplementedError

    def result(self, ridge: float) -> Result:
        """The fit for one penalty."""
        spread, d = self.spread, self.problem.source.n_columns
        shrinkage = self._shrinkage(np.array([ridge]))
        kept = 1 / (self.singular_values + self._ridges(ridge) / self.singular_values)
        coef = self.times_V(kept * self.projections.T)
        intercept = spread.mean[d:] - coef @ spread.mean[:d]
        squares = self.leftover + ((shrinkage * self.projections) ** 2).sum(0)
        parameters, rank = np.column_stack([intercept, coef]), len(self.singular_values)
        solution = Solution(parameters, squares, spread, "closed_form", "read_once", True, 1, rank)
        if not ridge:
            solution.condition, solution.scaling = self.condition, self.problem.scaling(spread)
            examine(self.problem, solution)
        result = self.problem.result(solution)
        if ridge:
            result.ridge, units = ridge, self.problem.source.units
            penalty = ridge * np.vdot(result.coef, result.coef) / (2 * spread.weight)
            result.loss += float(np.ldexp(penalty, -units.weight if units else 0))
        return result

    def leave_one_out(self, ridges: Array) -> Iterator[tuple[Array, Array]]:
        """A piece at a time: each row's errors (targets x ridges) when left out, and its weight.

        Such an error is residual / (1 - leverage). Each of those is its unpenalised value plus a
        term that grows with the penalty. For a row that is fitted exactly the first is zero, and
        nothing is left to cancel.
        """
        problem, shrinkage = self.problem, self._shrinkage(ridges)
        rank, n_targets = self.projections.shape
        unfitted = (self.projections[:, :, None] * shrinkage[:, None]).reshape(
            rank, n_targets * len(ridges)
        )
        for U, y, weights in self.rows_of_U():
            errors = (U @ unfitted).reshape(len(U), n_targets, len(ridges))
            residuals = y - U @ self.projections
            squares = np.square(U, out=U)
            remainders = squares @ shrinkage
            remainder = 1 - weights * (
                problem.fit_intercept / self.spread.weight + squares @ np.ones(rank)
            )
            is_free = remainder > 1e-11

            errors += (residuals * is_free[:, None])[:, :, None]
            remainders *= weights[:, None]
            remainders += (remainder * is_free)[:, None]
            errors /= remainders[:, None]
            if problem.source.units:
                errors = np.ldexp(errors, problem.parameter_exponents()[:, :1])
            yield errors, weights

    def _ridges(self, ridges: float | Array) -> Array:
        units = self.problem.source.units
        if not units:
            return np.asarray(ridges)
        return np.ldexp(ridges, -2 * _common_exponent(self.problem) - units.weight)

    def _shrinkage(self, ridges: Array) -> Array:
        """The share of each component that each penalty leaves unfitted."""
        return 1 / (1 + self.singular_values[:, None] ** 2 / self._ridges(ridges))


@dataclass(slots=True)
class _ByColumns(Decomposition):
    """Keeps V, and works out U from the data."""

    V: Array

    def times_V(self, values: Array) -> Array:
        return values @ self.V.T

    def rows_of_U(self) -> Iterator[tuple[Array, Array, Array]]:
        source, spread, d = self.problem.source, self.spread.recentred(), len(self.V)
        assert isinstance(source, Table)
        whitening = self.V / self.singular_values
        offset = spread.offset[:d] @ whitening
        is_off_centre = abs(offset).max(initial=0) * math.sqrt(spread.weight) > 1e-13
        for piece in (piece for block in source.blocks() for piece in block.pieces(least_rows=64)):
            centred, y = (
                piece.X - spread.shift[:d],
                piece.targets() - spread.shift[d:] - spread.offset[d:],
            )
            weights = np.ones(piece.n_rows) if piece.weights is None else piece.weights
            centred[weights == 0] = y[weights == 0] = 0
            yield centred @ whitening - offset if is_off_centre else centred @ whitening, y, weights


@dataclass(slots=True)
class _ByRows(Decomposition):
    """For wide X: keeps U, and applies V through the data."""

    U: Array
    rows: WideRows

    def times_V(self, values: Array) -> Array:
        return self.rows.transposed_times(values / self.singular_values @ self.U.T)

    def rows_of_U(self) -> Iterator[tuple[Array, Array, Array]]:
        roots = self.rows.roots[:, None]
        yield self.U / roots, self.rows.targets / roots, self.rows.roots**2


def decompose(problem: Problem) -> Decomposition:
    """One pass and one decomposition."""
    problem, d = replace(problem, ridge=0.0), problem.source.n_columns
    wide = WideRows(problem) if is_wide(problem.source) else None
    if wide and (decomposition := _of_independent_rows(wide)):
        return decomposition

    summary, inverse, _ = next(factors(problem, None, FACTOR_ACCURACY, wide))
    found = inverse.dependence
    if found is None:
        basis = np.flatnonzero(inverse.scaling.scale)
        R = (inverse.factor.triangle * inverse.scaling.scale)[np.ix_(basis, basis)]
    else:
        basis, R = found.basis, inverse.factor.triangle / inverse.factor.reciprocals
    if isinstance(summary, Triangle):
        rows, squares = triangulate(
            np.hstack([summary.rows[:, basis], summary.rows[:, d:]]), len(basis)
        )
        R, c, leftover = rows[:, : len(basis)], rows[:, len(basis) :], squares + summary.leftover**2
    else:
        c, leftover = _project_moments(problem, summary, R, basis)

    # One penalty must weigh on all columns alike, so they return to the proportions they had.
    units = problem.source.units
    exponents = units.columns[:d] - _common_exponent(problem) if units else np.zeros(d, int)
    if inverse.spread is None or not len(basis):
        U, singular_values, right = _svd(np.ldexp(R, exponents[basis]))
        V = np.zeros((d, len(basis)))
        V[basis] = right
    else:  # work in an orthonormal basis of the shortest solutions
        spread = np.ldexp(inverse.spread, exponents[basis] - exponents[:, None])
        straightening = linalg.lapack.dtrtri(linalg.cholesky(spread.T @ spread))[0]
        U, singular_values, right = _svd(np.ldexp(R, exponents[basis]) @ straightening)
        V = spread @ (straightening @ right)
    V = np.ldexp(V, exponents[:, None])
    return _ByColumns(
        problem, summary, singular_values, U.T @ c, leftover, inverse.factor.condition(), V
    )


def _project_moments(
    problem: Problem, moments: Moments, R: Array, basis: Array
) -> tuple[Array, Array]:
    d = len(moments.products)
    c = moments.products[basis, d:]
    if len(basis):
        c = linalg.solve_triangular(R, c, trans="T", check_finite=False)
    leftover = moments.squares[d:] - (c**2).sum(0)
    if (moments.noise * moments.squares[d:] > 1e-9 * leftover).any():  # too close a fit to subtract
        parameters = np.zeros((c.shape[1], 1 + d))
        parameters[:, 1 + basis] = linalg.solve_triangular(R, c, check_finite=False).T
        parameters[:, 0] = moments.offset[d:] - parameters[:, 1:] @ moments.offset[:d]
        leftover = problem.source.gradient(parameters, moments.shift)[:, 0]
    return c, leftover


def _of_independent_rows(rows: WideRows) -> Decomposition | None:
    """Wide rows that are far from dependent need only the eigenvectors of their products."""
    problem = rows.problem
    if problem.source.units or rows.block.n_rows < rows.spread.n_rows or not rows.scaling.n_varying:
        return None
    with suppress(OutOfRange):
        moments = rows.products()
        # Sink the null direction below all others, so that it cannot mix with them.
        along = rows.null @ moments.products @ rows.null
        eigenvalues, U = np.linalg.eigh(
            moments.products - 2 * along * np.outer(rows.null, rows.null)
        )
        eigenvalues, U = eigenvalues[problem.fit_intercept :], U[:, problem.fit_intercept :]
        is_accurate = moments.noise * moments.squares.max() < FACTOR_ACCURACY * eigenvalues[0]
        if is_accurate and rows.resolves(eigenvalues[0]):
            leftover = np.zeros(rows.targets.shape[1])
            values = np.sqrt(eigenvalues)
            return _ByRows(
                problem,
                rows.spread,
                values,
                U.T @ rows.targets,
                leftover,
                values[-1] / values[0],
                U,
                rows,
            )
    return None


def _common_exponent(problem: Problem) -> int:
    assert problem.source.units
    exponents = problem.source.units.columns[: problem.source.n_columns]
    if exponents.max() - exponents.min() > 1000:
        raise ValueError("the columns of X differ in size by over 1e300; rescale them, or call fit")
    return int(exponents.max() + exponents.min()) // 2


def _svd(A: Array) -> tuple[Array, Array, Array]:
    """U, s and V of a square matrix."""
    if not A.size:
        return A, np.empty(0), A
    sizes = abs(A).max(0)
    if sizes.max() < EVEN_SCALES * sizes.min():
        U, values, Vt = linalg.svd(A, check_finite=False)
        return U, values, Vt.T
    # Full relative accuracy under any scaling of the columns, with nothing cut off or perturbed.
    values, U, V, work, _, info = linalg.lapack.dgejsv(A, joba=0, jobr=0, jobt=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("the SVD of X did not converge; call fit for each penalty")
    return U, values * (work[0] / work[1]), V

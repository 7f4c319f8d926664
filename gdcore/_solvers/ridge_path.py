"""Many penalties from one singular value decomposition, and exact leave-one-out errors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from gdcore._result import Result
from gdcore._solvers.closed_form import factors
from gdcore._solvers.inverse import triangulate
from gdcore._solvers.problem import Problem, Solution
from gdcore._solvers.wide import centred_rows, is_wide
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
    V: Array  # with rows in the source's units, so that X V = U diag(singular_values)
    projections: Array  # U' y
    leftover: Array  # the squares of y that lie outside U

    def result(self, ridge: float) -> Result:
        """The fit for one penalty."""
        spread, d = self.spread, len(self.V)
        shrinkage = self._shrinkage(np.array([ridge]))
        kept = 1 / (self.singular_values + self._ridges(ridge) / self.singular_values)
        coef = (self.V @ (kept[:, None] * self.projections)).T
        intercept = spread.mean[d:] - coef @ spread.mean[:d]
        squares = self.leftover + ((shrinkage * self.projections) ** 2).sum(0)
        parameters, rank = np.column_stack([intercept, coef]), len(self.singular_values)
        solution = Solution(parameters, squares, spread, "closed_form", "read_once", True, 1, rank)
        result = self.problem.result(solution)
        if ridge:
            result.ridge, units = ridge, self.problem.source.units
            penalty = ridge * np.vdot(result.coef, result.coef) / (2 * spread.weight)
            result.loss += float(np.ldexp(penalty, -units.weight if units else 0))
        return result

    def leave_one_out(self, ridges: Array) -> Iterator[tuple[Array, Array]]:
        """For each piece of rows: errors when each row is left out (rows, targets, ridges),
        and the rows' weights.
        """  # noqa: D205
        source, spread, d = self.problem.source, self.spread, len(self.V)
        assert isinstance(source, Table)
        shrinkage = self._shrinkage(ridges)
        unfitted = self.projections[:, :, None] * shrinkage[:, None, :]
        unfitted = np.hstack(
            [
                -self.projections,
                unfitted.reshape(len(unfitted), spread.shift[d:].size * len(ridges)),
            ]
        )
        shrinkage = np.column_stack([-np.ones(len(shrinkage)), shrinkage])
        whitening, n_targets = self.V / self.singular_values, source.n_targets
        of_y = self.problem.parameter_exponents()[:, :1]

        for piece in (piece for block in source.blocks() for piece in block.pieces(least_rows=64)):
            weights = np.ones(piece.n_rows) if piece.weights is None else piece.weights
            centred = piece.X - spread.shift[:d]
            if piece.weights is not None:
                centred[weights == 0] = 0
            U = centred @ whitening
            U -= spread.offset[:d] @ whitening
            # Each quantity is its unpenalised value plus a term that grows with the penalty.
            # Where a row is fitted exactly the first is zero, and nothing is left to cancel.
            residuals = U @ unfitted
            remainders = weights[:, None] * (np.square(U, out=U) @ shrinkage)
            remainder = 1 - self.problem.fit_intercept * weights / spread.weight + remainders[:, 0]
            is_free = (remainder > 1e-11)[:, None]
            y = piece.targets() - spread.shift[d:] - spread.offset[d:]
            base = (y + residuals[:, :n_targets]) * is_free
            errors = (
                residuals[:, n_targets:].reshape(piece.n_rows, n_targets, -1) + base[:, :, None]
            )
            errors /= (remainders[:, 1:] + remainder[:, None] * is_free)[:, None, :]
            yield np.ldexp(errors, of_y) if source.units else errors, weights

    def _ridges(self, ridges: float | Array) -> Array:
        units = self.problem.source.units
        if not units:
            return np.asarray(ridges)
        return np.ldexp(ridges, -2 * _common_exponent(self.problem) - units.weight)

    def _shrinkage(self, ridges: Array) -> Array:
        """The share of each component that each penalty leaves unfitted."""
        return 1 / (1 + self.singular_values[:, None] ** 2 / self._ridges(ridges))


def decompose(problem: Problem) -> Decomposition:
    """One pass and one decomposition."""
    problem, d = replace(problem, ridge=0.0), problem.source.n_columns
    if is_wide(problem.source) and (decomposition := _of_independent_rows(problem)):
        return decomposition

    summary, inverse, _ = next(factors(problem, None, FACTOR_ACCURACY))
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
    return Decomposition(problem, summary, singular_values, V, U.T @ c, leftover)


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


def _of_independent_rows(problem: Problem) -> Decomposition | None:
    """Wide rows that are far from dependent need only the eigenvectors of their products."""
    triangle, d = centred_rows(problem), problem.source.n_columns
    scaling = problem.scaling(triangle)
    Z = triangle.rows[:, :d] * (scaling.scale > 0)
    eigenvalues, U = (part[..., problem.fit_intercept :] for part in np.linalg.eigh(Z @ Z.T))
    if problem.source.units or not len(eigenvalues):
        return None
    if eigenvalues[0] <= max(1e-4 * eigenvalues[-1], 4 * scaling.rounding.max() ** 2):
        return None
    singular_values, y = np.sqrt(eigenvalues), triangle.rows[:, d:]
    V = Z.T @ (U / singular_values)
    return Decomposition(problem, triangle, singular_values, V, U.T @ y, np.zeros(y.shape[1]))


def _common_exponent(problem: Problem) -> int:
    assert problem.source.units
    exponents = problem.source.units.columns[: problem.source.n_columns]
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
    values, U, V, work, _, _ = linalg.lapack.dgejsv(A, joba=0, jobr=0, jobt=0, jobp=0)
    return U, values * (work[0] / work[1]), V

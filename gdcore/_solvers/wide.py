"""More columns than rows, without a matrix of columns x columns.

With Z the centred, weighted rows, the shortest solution is Z' a, where (Z Z' + ridge) a is the
centred, weighted y. That matrix is the curvature of a tall problem whose rows are the columns
of Z, so the same passes and factors serve.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

import _gdcore
from gdcore._errors import OutOfRange
from gdcore._prediction import as_parameters
from gdcore._solvers import costs
from gdcore._solvers.inverse import Inverse, by_cholesky, by_triangle
from gdcore._solvers.problem import Problem, Solution
from gdcore._solvers.refinement import FREE_VALUES, MOST_CORRECTIONS
from gdcore._sources.base import Source
from gdcore._sources.block import Block
from gdcore._sources.summaries import Moments, Spread, Triangle, pass_noise, two_sum
from gdcore._sources.table import Table
from gdcore._typing import EPS, Array


def is_wide(source: Source) -> bool:
    """Whether the rows are at hand and fewer than the columns.

    Filled in, even sparse rows then take less room than a square of the columns would.
    """
    return isinstance(source, Table) and source.n_rows < source.n_columns


class WideRows:
    """Z, the rows of positive weight, centred and weighted. It is formed only if need be."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        source = problem.source
        if source.n_stored is not None:
            costs.require_closed_form_memory(source, 4 * (source.n_rows or 0))
        spread = source.spread()
        self.block = block = _weighted_rows(source)
        if source.n_stored is not None:  # dense rows can be shifted
            spread = replace(block.spread(), n_rows=spread.n_rows)
        self.spread = spread = problem.about_origin(spread)
        self.scaling = problem.scaling(spread)
        self.roots = np.ones(block.n_rows) if block.weights is None else np.sqrt(block.weights)
        d = block.n_columns
        self.targets = (block.targets() - spread.shift[d:] - spread.offset[d:]) * self.roots[
            :, None
        ]
        # Centring leaves Z Z' singular along this direction.
        self.null = self.roots * (problem.fit_intercept / math.sqrt(spread.weight))
        self._transposed = Table(block.X.T, None, None, block.origin.n_threads, has_target=False)

    def formed(self) -> Array:
        """A copy of Z."""
        d = self.block.n_columns
        Z = self.block.X - self.spread.shift[:d]
        Z -= self.spread.offset[:d]
        Z *= self.roots[:, None]
        Z[:, self.scaling.scale == 0] = 0
        return Z

    def triangle(self) -> Triangle:
        """The rows themselves, which are already fewer than a triangle's."""
        rows = np.hstack([self.formed(), self.targets])
        return Triangle.like(self.spread, rows[None], np.zeros(self.targets.shape[1]))

    def products(self, rough: bool = False) -> Moments:
        """Z Z', with its null direction filled in. It is centred after multiplying."""
        moments = self._transposed.moments(rough).uncentred()
        products, null = moments.products, self.null
        products *= np.outer(self.roots, self.roots)
        raw = products.diagonal().copy()
        along = products @ null
        filling = null @ along + self.spread.squares[: self.block.n_columns].sum() / len(null)
        half = np.outer(along - filling / 2 * null, null)
        products -= half + half.T
        squares = products.diagonal().copy()
        drift = moments.drift * float(abs(raw / squares).max(initial=1))
        return replace(moments, squares=squares, storage_eps=EPS, drift=drift)

    def centred(self, values: Array) -> Array:
        """Each row of `values`, less its part along the null direction."""
        return values - np.outer(values @ self.null, self.null)

    def transposed_times(self, values: Array, out: Array | None = None) -> Array:
        """Z' times each row of `values`, perhaps into `out`. Centring them centres X."""
        out = np.empty((len(values), self.block.n_columns)) if out is None else out
        self._columns(None).residuals(as_parameters(self.centred(values) * self.roots, 0.0), out.T)
        if self.scaling.n_varying < self.block.n_columns:
            out[:, self.scaling.scale == 0] = 0
        return out

    def exact_transposed_times(self, values: Array) -> Array:
        """The same in double-double: the gradient at zero, with `values` for -y."""
        block, spread, d = self.block, self.spread, self.block.n_columns
        zeros = np.zeros(len(values))
        shift, offset, squares = (
            np.append(part[:d], zeros) for part in (spread.shift, spread.offset, spread.squares)
        )
        frame = Spread(0, 0, spread.weight, shift, offset, squares, EPS, 1.0)
        at_zero = _gdcore.Iterate(frame, self.scaling.scale, 0.0, False)
        rows = Block(block.X, -(values / self.roots).T, block.weights, block.origin)
        at_zero.observe(rows.compensated(*at_zero.unshifted()))
        return at_zero.gradient

    def residuals(self, parameters: Array) -> Array:
        """As `Block.residuals`, but with the threads sharing the long side of X."""
        at_zero = np.zeros((len(parameters), 1 + self.block.n_rows))
        sums = self._columns(parameters[:, 1:].T).gradient(at_zero, None, True)
        return (parameters[:, 0] - self.block.targets()) - sums[
            :, 3:
        ].T  # a large mean cancels first

    def _columns(self, y: Array | None) -> Block:
        return Block(self.block.X.T, y, None, self.block.origin)

    def resolves(self, least_curvature: float) -> bool:
        """Whether rows this far from dependent stand clear of every column's rounding."""
        return least_curvature > 4 * self.scaling.rounding[self.scaling.scale > 0].max() ** 2

    def inverses(self, accuracy: float) -> Iterator[Inverse]:
        """Ever dearer inverses of Z Z' + ridge, for as long as the rows seem independent."""
        dual = Problem(self._transposed, self.problem.ridge, fit_intercept=False)
        for rough in (
            [True, False] if accuracy == 1 and costs.prefers_rough(self._transposed) else [False]
        ):
            inverse = by_cholesky(dual, self.products(rough))
            if inverse and inverse.accuracy < accuracy and self._is_whole(inverse):
                yield inverse
        Z = self.formed()
        columns = np.vstack([Z.T, np.linalg.norm(Z) / math.sqrt(len(Z)) * self.null])
        table = Table(columns, None, None, self.block.origin.n_threads, has_target=False)
        inverse, _ = by_triangle(dual, table.triangle().uncentred())
        if inverse.accuracy < 0.01 and self._is_whole(inverse):
            yield inverse

    def _is_whole(self, inverse: Inverse) -> bool:
        n = self.block.n_rows
        least_curvature = inverse.scaling.scale.min() ** 2 / inverse.norm
        return inverse.rank in (None, n) and self.resolves(least_curvature)


def solve_dual(rows: WideRows, accuracy: float) -> Solution | None:
    """Solve through Z Z'; None unless the rows prove independent or a penalty separates them."""
    if rows.scaling.n_varying and not rows.problem.source.units:
        with suppress(OutOfRange):
            for inverse in rows.inverses(accuracy):
                if solution := _refine_dual(rows, inverse):
                    return solution
    return None


def _refine_dual(rows: WideRows, inverse: Inverse) -> Solution | None:
    problem, block, spread, scale = rows.problem, rows.block, rows.spread, rows.scaling.scale
    mean = spread.mean
    # Plain passes read unshifted rows, whose rounding grows with the means.
    uncentred = spread.weight * np.einsum("j,j", mean, mean) / spread.squares.sum()
    floor = (pass_noise(spread) / 8 + EPS * math.sqrt(uncentred)) * math.sqrt(inverse.norm)
    compensated = floor > problem.tol / 8 or block.X.size <= FREE_VALUES

    residuals, dual = -rows.targets.T, np.zeros(rows.targets.T.shape)
    mean, level = np.split(mean, [block.n_columns])
    size = last_size = 1.0
    for n_iter in range(1, MOST_CORRECTIONS):
        change = rows.centred(inverse.solve(-rows.centred(residuals) - problem.ridge * dual))
        dual += change
        step = np.empty((len(dual), 1 + block.n_columns))
        if compensated:
            step[:, 1:] = rows.exact_transposed_times(change)
        else:
            rows.transposed_times(change, step[:, 1:])
        bias = residuals @ rows.null / math.sqrt(spread.weight)
        step[:, 0] = -bias - np.einsum("tj,j->t", step[:, 1:], mean)
        if n_iter == 1:
            high, low = step, np.zeros(step.shape)
            high[:, 0] += level
        else:
            high, low = two_sum(high, low + step)

        # The factor's accuracy holds for plain coefficients; the tolerance is for scaled ones.
        plain, scaled = _norms(high, scale)
        unevenness = scale.max() * (plain / scaled)[scaled > 0].max(initial=0)
        contraction = inverse.accuracy
        if n_iter > 1:
            size = (_norms(step, scale)[1] / scaled)[scaled > 0].max(initial=0)
            contraction = math.sqrt(inverse.accuracy * size / last_size)
        if contraction * unevenness * size <= problem.tol and (n_iter > 1 or not compensated):
            squares = ((problem.ridge * dual) ** 2).sum(1)
            rank = None if problem.ridge else block.n_rows - problem.fit_intercept
            solution = Solution(
                high, squares, spread, "closed_form", "tolerance", True, n_iter, rank
            )
            solution.row_factor = rows.centred(inverse.factor.triangle / inverse.factor.reciprocals)
            return solution
        if n_iter > 1 and not size < last_size / 2:
            break
        found = block.exact_residuals(high, low) if compensated else rows.residuals(high)
        last_size, residuals = size or 1.0, found.T * rows.roots
    return None


def _norms(parameters: Array, scale: Array) -> tuple[Array, Array]:
    """Those of each target's coefficients, plain and scaled."""
    squares = np.square(parameters[:, 1:])
    return np.sqrt(squares.sum(1)), np.sqrt(np.einsum("tj,j->t", squares, scale**2))


def _weighted_rows(source: Source) -> Block:
    """The rows of positive weight as one block of arrays; a view of them where possible."""
    assert isinstance(source, Table)
    pieces = [piece for block in source.blocks() for piece in block.pieces(least_rows=block.n_rows)]
    X = pieces[0].X if len(pieces) == 1 else np.vstack([piece.X for piece in pieces])
    y = np.vstack([piece.targets() for piece in pieces]).astype(np.float64)
    if pieces[0].weights is None:
        return Block(X, y, None, pieces[0].origin)
    weights = np.concatenate([piece.weights for piece in pieces if piece.weights is not None])
    kept = slice(None) if weights.all() else weights > 0
    return Block(X[kept], y[kept], weights[kept], pieces[0].origin)

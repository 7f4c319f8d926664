"""More columns than rows, without a matrix of columns x columns.

With Z the centred, weighted rows, the shortest solution is Z' a, where (Z Z' + ridge) a is the
centred, weighted y. That matrix is the curvature of a tall problem whose rows are the columns
of Z, so the same passes and factors serve.
"""

import math
from collections.abc import Iterator

import numpy as np

import _gdcore
from gdcore._errors import OutOfRange
from gdcore._solvers.inverse import Inverse, by_cholesky, by_triangle
from gdcore._solvers.problem import Problem, Scaling, Solution
from gdcore._solvers.refinement import MOST_CORRECTIONS
from gdcore._sources.base import Source
from gdcore._sources.block import PIECE_VALUES, Block
from gdcore._sources.chunks import Chunks
from gdcore._sources.summaries import Spread, Triangle
from gdcore._sources.table import Table
from gdcore._typing import EPS, Array


def is_wide(source: Source) -> bool:
    """Whether the rows are dense, at hand, and fewer than the columns."""
    return (
        isinstance(source, Table) and source.n_rows < source.n_columns and source.n_stored is None
    )


def centred_rows(problem: Problem) -> Triangle:
    """The rows themselves, which are already fewer than a triangle's."""
    spread, block = problem.about_origin(problem.source.spread()), _weighted_rows(problem.source)
    rows = np.hstack([block.X, block.targets()]) - spread.shift
    rows -= spread.offset
    rows *= _roots(block)[:, None]
    return Triangle.like(spread, rows[None], np.zeros(problem.source.n_targets))


def solve_dual(problem: Problem) -> Solution | None:
    """Solve through Z Z'; None unless the rows prove independent or a penalty separates them."""
    if problem.source.units:
        return None
    spread, block = problem.about_origin(problem.source.spread()), _weighted_rows(problem.source)
    scaling = problem.scaling(spread)
    try:
        inverse = scaling.n_varying and _factor_dual(problem, block, spread, scaling)
    except OutOfRange:
        return None
    if not inverse:
        return None

    d, roots = block.n_columns, _roots(block)
    iterate = _gdcore.Iterate(spread, scaling.scale, 0.0, problem.fit_intercept)
    assert block.y is not None
    residuals = spread.offset[d:] - (block.y - spread.shift[d:])
    dual = np.zeros(residuals.T.shape)
    compensated = inverse.accuracy > problem.tol or block.X.size < PIECE_VALUES / 16
    last_size = math.inf

    for n_iter in range(1, MOST_CORRECTIONS):
        bias = roots**2 @ residuals / spread.weight if problem.fit_intercept else 0 * residuals[0]
        change = inverse.solve(
            np.add((residuals - bias).T * roots, problem.ridge * dual, order="C")
        )
        dual -= change
        iterate.residual_sums[:] = bias * spread.weight
        iterate.subtract(_times_rows(block, spread, scaling.scale, change / roots, compensated))

        # The factor's accuracy holds for plain coefficients; the tolerance is for scaled ones.
        coef = iterate.parameters[:, 1:]
        sizes = np.linalg.norm(coef, axis=1), np.linalg.norm(coef * scaling.scale, axis=1)
        unevenness = scaling.scale.max() * (sizes[0] / sizes[1])[sizes[1] > 0].max(initial=0)
        error = inverse.accuracy * unevenness * iterate.step_size
        if error <= problem.tol and (n_iter > 1 or not compensated):
            squares = ((problem.ridge * dual) ** 2).sum(1)
            rank = None if problem.ridge else block.n_rows - problem.fit_intercept
            parameters = iterate.unshifted()[0]
            solution = Solution(
                parameters, squares, spread, "closed_form", "tolerance", True, n_iter, rank
            )
            solution.row_factor = inverse.factor.triangle / inverse.factor.reciprocals
            if problem.fit_intercept:
                solution.row_factor -= np.outer(solution.row_factor @ roots, roots / spread.weight)
            return solution
        if not iterate.step_size < last_size / 2:
            break
        last_size, residuals = iterate.step_size, block.exact_residuals(*iterate.unshifted())
    return None


def _factor_dual(
    problem: Problem, block: Block, spread: Spread, scaling: Scaling
) -> Inverse | None:
    n, d, roots = block.n_rows, block.n_columns, _roots(block)
    varying = scaling.scale > 0

    def columns() -> Iterator[tuple[Array, Array]]:
        width = max(PIECE_VALUES // n, 4 * n)
        for start in range(0, d, width):
            part = slice(start, min(start + width, d))
            Z = block.X[:, part] - spread.shift[part]
            Z -= spread.offset[part]
            Z[:, ~varying[part]] = 0
            if block.weights is not None:
                Z *= roots[:, None]
            yield Z.T, np.zeros(Z.shape[1])
        if problem.fit_intercept:  # centring leaves Z Z' singular along the roots
            size = math.sqrt(spread.squares[:d][varying].sum() / spread.weight / n)
            yield size * roots[None], np.zeros(1)

    dual = Problem(Chunks(columns, block.origin.n_threads), problem.ridge, fit_intercept=False)
    dual.source.progress = False
    inverse = by_cholesky(dual, dual.source.moments().uncentred())
    if inverse is None:
        inverse, _ = by_triangle(dual, dual.source.triangle().uncentred())
    if inverse.rank not in (None, n) or inverse.scaling.n_varying < n or inverse.accuracy > 0.01:
        return None
    least_curvature = inverse.scaling.scale.min() ** 2 / inverse.norm
    is_resolved = least_curvature > 4 * max(scaling.rounding[varying].max() ** 2, EPS**4)
    return inverse if is_resolved else None


def _times_rows(
    block: Block, spread: Spread, scale: Array, values: Array, compensated: bool
) -> Array:
    """Each row of `values` times the weighted, centred X: the gradient at zero, for y = -values."""
    d, zeros = block.n_columns, np.zeros(len(values))
    shift, offset = (np.concatenate([part[:d], zeros]) for part in (spread.shift, spread.offset))
    frame = Spread(0, 0, spread.weight, shift, offset, spread.squares, EPS, 1.0)
    at_zero = _gdcore.Iterate(frame, scale, 0.0, False)
    rows = Block(block.X, -values.T, block.weights, block.origin)
    if compensated:
        at_zero.observe(rows.compensated(*at_zero.unshifted()))
    else:
        at_zero.observe(rows.gradient(at_zero.parameters, shift, True))
    return at_zero.gradient


def _weighted_rows(source: Source) -> Block:
    """The rows of positive weight as one block of arrays; a view of them where possible."""
    assert isinstance(source, Table)
    blocks = list(source.blocks())
    pieces = [piece for block in blocks for piece in block.pieces(least_rows=block.n_rows)]
    X = pieces[0].X if len(pieces) == 1 else np.vstack([piece.X for piece in pieces])
    y = np.vstack([piece.targets() for piece in pieces]).astype(np.float64)
    if pieces[0].weights is None:
        return Block(X, y, None, pieces[0].origin)
    weights = np.concatenate([piece.weights for piece in pieces if piece.weights is not None])
    kept = slice(None) if weights.all() else weights > 0
    return Block(X[kept], y[kept], weights[kept], pieces[0].origin)


def _roots(block: Block) -> Array:
    return np.ones(block.n_rows) if block.weights is None else np.sqrt(block.weights)

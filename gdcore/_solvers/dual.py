"""The closed form for wide X, without a matrix of columns x columns.

With Z the centred, weighted rows, the shortest solution is Z' a, where (Z Z' + ridge) a is the
centred, weighted y. That matrix is the curvature of a tall problem whose rows are the columns
of Z, so the same passes and factors serve.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gdcore._errors import OutOfRange
from gdcore._solvers import costs
from gdcore._solvers.inverse import Inverse, by_cholesky, by_triangle
from gdcore._solvers.problem import Problem, Solution
from gdcore._solvers.refinement import FREE_VALUES, MOST_CORRECTIONS
from gdcore._solvers.wide import WideRows
from gdcore._sources.summaries import pass_noise, two_sum
from gdcore._sources.table import Table
from gdcore._typing import EPS, Array


def solve_dual(rows: WideRows, accuracy: float) -> Solution | None:
    """Solve through Z Z'; None unless the rows prove independent or a penalty separates them."""
    if rows.scaling.n_varying and not rows.problem.source.units:
        with suppress(OutOfRange):
            for inverse in _inverses(rows, accuracy):
                if _is_whole(rows, inverse) and (solution := _refine(rows, inverse)):
                    return solution
    return None


def _inverses(rows: WideRows, accuracy: float) -> Iterator[Inverse]:
    """Ever dearer inverses of Z Z' + ridge."""
    dual = Problem(rows.transposed, rows.problem.ridge, fit_intercept=False, rcond=0.0)
    tries_rough = accuracy == 1 and costs.prefers_rough(rows.transposed)
    for rough in [True, False] if tries_rough else [False]:
        inverse = by_cholesky(dual, rows.products(rough))
        if inverse and inverse.accuracy < accuracy:
            yield inverse
    Z = rows.formed()
    columns = np.vstack([Z.T, np.linalg.norm(Z) / math.sqrt(len(Z)) * rows.null])
    table = Table(columns, None, None, rows.block.origin.n_threads, has_target=False)
    inverse, _ = by_triangle(dual, table.triangle().uncentred())
    if inverse.accuracy < 0.01:
        yield inverse


def _is_whole(rows: WideRows, inverse: Inverse) -> bool:
    """Whether the inverse leaves out no direction."""
    least_curvature = inverse.scaling.scale.min() ** 2 / inverse.norm
    return inverse.rank in (None, rows.block.n_rows) and rows.resolves(least_curvature)


def _refine(rows: WideRows, inverse: Inverse) -> Solution | None:
    """Correct the parameters by steps within the row space; None if the steps stall."""
    problem, block, spread, scale = rows.problem, rows.block, rows.spread, rows.scaling.scale
    mean = spread.mean
    # Plain passes read unshifted rows, whose rounding grows with the means.
    uncentred = spread.weight * np.einsum("j,j", mean, mean) / spread.squares.sum()
    floor = (pass_noise(spread) / 8 + EPS * math.sqrt(uncentred)) * math.sqrt(inverse.norm)
    compensated = floor > problem.tol / 8 or block.X.size <= FREE_VALUES
    x_mean, y_mean = mean[: block.n_columns], mean[block.n_columns :]
    transposed_times = rows.exact_transposed_times if compensated else rows.transposed_times

    residuals, dual = -rows.targets.T, np.zeros(rows.targets.T.shape)
    is_solved, size, last_size = False, 1.0, 1.0

    def solution() -> Solution:
        return Solution(
            high,
            ((problem.ridge * dual) ** 2).sum(1),
            spread,
            "closed_form",
            "tolerance" if is_solved else "callback",
            is_solved,
            n_iter,
            None if problem.ridge else block.n_rows - problem.fit_intercept,
            inverse.factor.condition(),
            rows.scaling,
        )

    for n_iter in range(1, MOST_CORRECTIONS):
        change = rows.centred(inverse.solve(-rows.centred(residuals) - problem.ridge * dual))
        dual += change
        step = np.empty((len(dual), 1 + block.n_columns))
        transposed_times(change, step[:, 1:])
        bias = residuals @ rows.null / math.sqrt(spread.weight)
        step[:, 0] = -bias - np.einsum("tj,j->t", step[:, 1:], x_mean)
        if n_iter == 1:
            high, low = step, np.zeros(step.shape)
            high[:, 0] += y_mean
        else:
            high, low = two_sum(high, low + step)

        # The factor's accuracy holds for plain coefficients; the tolerance is for scaled ones.
        plain, scaled = _norms(high, scale)
        unevenness = scale.max() * (plain / scaled)[scaled > 0].max(initial=0)
        contraction = inverse.accuracy
        if n_iter > 1:
            size = (_norms(step, scale)[1] / scaled)[scaled > 0].max(initial=0)
            contraction = math.sqrt(inverse.accuracy * size / last_size)
        error = contraction * unevenness * size
        is_solved = bool(error <= problem.tol) and (n_iter > 1 or not compensated)
        if problem.is_stopped(solution) or is_solved:
            return solution()
        if n_iter > 1 and not size < last_size / 2:
            break
        found = block.exact_residuals(high, low) if compensated else rows.residuals(high)
        last_size, residuals = size or 1.0, found.T * rows.roots
    return None


def _norms(parameters: Array, scale: Array) -> tuple[Array, Array]:
    """Those of each target's coefficients, plain and scaled."""
    squares = np.square(parameters[:, 1:])
    return np.sqrt(squares.sum(1)), np.sqrt(np.einsum("tj,j->t", squares, scale**2))

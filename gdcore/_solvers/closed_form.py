"""The closed form: the cheapest factor that the data allows, then refinement.

The ladder is float32 moments, float64 moments, the same with pivoting, and QR.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

import _gdcore
from gdcore._solvers import costs
from gdcore._solvers.dual import solve_dual
from gdcore._solvers.inverse import Inverse, by_cholesky, by_pivoted_cholesky, by_triangle
from gdcore._solvers.problem import EXACT_TOL, Problem, Solution
from gdcore._solvers.refinement import refine
from gdcore._solvers.wide import WideRows, is_wide
from gdcore._sources.gathered import joined, pieces_of
from gdcore._sources.summaries import Moments, Triangle
from gdcore._sources.table import Table
from gdcore._typing import EPS, Array

Factored = tuple[Moments | Triangle, Inverse, Array | None]


def closed_form(
    problem: Problem, moments: Moments | None = None, accuracy: float = 1.0
) -> Solution:
    """Solve, from `moments` if they are at hand, with a factor of at least this accuracy."""
    source = problem.source
    if source.can_reread and not isinstance(source, Table):
        moments = moments or _first_moments(problem, accuracy)
        if moments.n_rows < source.n_columns:  # together, the rows are smaller than their moments
            problem = replace(problem, source=joined(pieces_of(source), source))
    rows = WideRows(problem) if is_wide(problem.source) else None
    if rows and (solution := solve_dual(rows, accuracy)):
        return solution
    for summary, inverse, coef in factors(problem, moments, accuracy, rows):
        iterate = _gdcore.Iterate(
            summary, inverse.scaling.scale, problem.penalty, problem.fit_intercept
        )
        if isinstance(summary, Moments):
            iterate.observe_moments(summary.products)
            iterate.subtract(inverse.solve(iterate.gradient))
            error = inverse.accuracy * (1 + iterate.target_size)
        else:
            assert coef is not None
            error = _start_from_triangle(iterate, summary, inverse, coef)
        if not problem.source.can_reread:
            parameters, squares = iterate.unshifted()[0], iterate.residual_squares
            return Solution(
                parameters,
                squares,
                summary,
                "closed_form",
                "read_once",
                True,
                1,
                inverse.rank,
                inverse.factor.condition(),
                inverse.scaling,
                inverse=inverse,
            )
        solution = refine(problem, summary, inverse, iterate, error)
        if solution.stop_reason != "stalled":
            break
    assert solution
    return solution


def fall_back(
    problem: Problem,
    attempt: Solution,
    moments: Moments | None,
    solver: Callable[[Problem], Solution] | None = None,
) -> Solution:
    """Finish what an iterative method could not, and keep its record of why."""
    problem = replace(problem, tol=min(problem.tol, EXACT_TOL))
    solution = solver(problem) if solver else closed_form(problem, moments)
    if solution.converged:
        solution.stop_reason = attempt.stop_reason
    solution.n_iter += attempt.n_iter
    solution.loss_history, solution.path = attempt.loss_history, attempt.path
    return solution


def factors(
    problem: Problem, moments: Moments | None, accuracy: float, rows: WideRows | None = None
) -> Iterator[Factored]:
    """Climb the ladder. A triangle, the last rung, comes with its coefficients."""
    source = problem.source
    if is_wide(source):
        triangle = (rows or WideRows(problem)).triangle()
        yield triangle, *by_triangle(problem, triangle)
        return

    if source.can_reread:
        moments = moments or _first_moments(problem, accuracy)
        inverse = by_cholesky(problem, moments)
        if moments.precision > 1e6 * EPS and source.n_stored is None:
            if inverse and inverse.accuracy <= accuracy:
                yield moments, inverse, None
            moments = problem.about_origin(source.moments())
            inverse = by_cholesky(problem, moments)
        inverse = inverse or by_pivoted_cholesky(problem, moments)
        if (
            inverse
            and inverse.accuracy <= accuracy
            and not costs.prefers_triangle(source, inverse.accuracy, problem.tol)
        ):
            yield moments, inverse, None
    triangle = problem.about_origin(source.triangle())
    yield triangle, *by_triangle(problem, triangle)


def _first_moments(problem: Problem, accuracy: float) -> Moments:
    source = problem.source
    costs.require_closed_form_memory(source, 6 * (source.n_columns + source.n_targets))
    return problem.about_origin(source.moments(accuracy == 1 and costs.prefers_rough(source)))


def _start_from_triangle(
    iterate: _gdcore.Iterate, triangle: Triangle, inverse: Inverse, coef: Array
) -> float:
    """Move to the QR solution, and return its estimated error."""
    d = coef.shape[1]
    residuals = triangle.rows[:, :d] @ coef.T - triangle.rows[:, d:]
    squares = np.einsum("it,it->t", residuals, residuals) + triangle.leftover**2
    iterate.jump(coef, squares)
    root_norm = math.sqrt(inverse.norm)
    return inverse.accuracy * (1 + iterate.target_size + root_norm * iterate.residual_size)

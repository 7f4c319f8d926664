"""Whether, without an intercept, some columns add up to a constant, as full one-hot coding does.

R² is then measured about the mean. It is a property of X, so no penalty or method may change it.
"""

import math
from dataclasses import replace

import numpy as np

from _gdcore import Moments, Solution, Spread
from gdcore._options import DEFAULTS
from gdcore._solvers import costs
from gdcore._solvers.closed_form import factorise
from gdcore._solvers.curvature import Curvature, Directions, by_diagonal
from gdcore._solvers.problem import Problem
from gdcore._typing import Array

MOST_CANCELLATION = 1e3  # how much larger than the constant its terms may be, short of a factor
STEPS_BEFORE_FACTORING = 30


def find_constant(problem: Problem, solution: Solution | None = None) -> None:
    """Set `problem.spans_constant`. A solution saves some or all of the work."""
    if problem.spans_constant is None and not problem.objective.fit_intercept:
        problem.spans_constant = _spans_constant(problem, solution)


def _spans_constant(problem: Problem, solution: Solution | None) -> bool:
    spread = solution.spread if solution else problem.source.spread().uncentred()
    centred, rank = spread.centred, None
    assert centred
    d = problem.source.n_columns
    if spread.n_weighted <= d and spread.n_weighted <= np.count_nonzero(spread.squares[:d]):
        return True  # so few rows can be given any values
    if solution and solution.converged and not problem.objective.is_penalised:
        # With a constant the residuals sum to zero, which rules out nearly all other data.
        if not solution.has_centred_residuals(max(1e-5, 100 * problem.options.tol)):
            return False
        rank = solution.rank

    problem = replace(problem.with_objective(ridge=0.0, lengths=None), options=DEFAULTS)
    scaling, schema = problem.scaling(spread), problem.source.schema
    if problem.scaling(centred).n_varying < scaling.n_varying:
        return True
    sums = spread.weight * centred.mean[:d] * (scaling.scale > 0)
    if (abs(sums) <= 1e-8 * math.sqrt(spread.weight) * scaling.scale).all():
        return False

    summary = solution.solver.summary.centred if solution and solution.solver else centred
    moments = summary if isinstance(summary, Moments) else None
    if not moments and costs.plan(schema, DEFAULTS) != "closed_form":
        if not costs.can_factor(schema):
            return bool(_fits_ones(problem, spread, sums, DEFAULTS.max_iter))
        if (verdict := _fits_ones(problem, spread, sums, STEPS_BEFORE_FACTORING)) is not None:
            return verdict
    # Centring takes a dimension from the columns only if they span the constant.
    inverse = factorise(problem.with_objective(fit_intercept=True), moments, 1.0)
    if (centred_rank := inverse.rank or 0) == scaling.n_varying:
        return False
    return centred_rank < (rank or factorise(problem, moments, 1.0).rank or 0)


def _fits_ones(problem: Problem, spread: Spread, sums: Array, most_steps: int) -> bool | None:
    """Regress ones on the columns, by conjugate directions. None if the steps run out."""
    scaling = problem.scaling(spread)
    scale, coef = scaling.scale, np.zeros_like(sums)
    directions = Directions(sums[None], by_diagonal(scale))
    times = Curvature(problem, spread, scale).times
    while directions.reduction > 1e-12 and not directions.is_at_rest:
        # If X v = 1, the residuals r = 1 - X coef sum to v . X'r, which Cauchy-Schwarz bounds.
        gradient = np.linalg.norm(directions.residual / np.where(scale > 0, scale, 1))
        bound = MOST_CANCELLATION * math.sqrt(spread.weight) * gradient
        if spread.weight - np.einsum("j,j", sums, coef) > bound + 1e-6 * spread.weight:
            return False
        if directions.n_steps == most_steps:
            return None
        coef += directions.advance(times(directions.direction))[0]
    squares = problem.source.gradient(np.append(-1, coef)[None], None, observed=False).item(0)
    return squares < max(1e-16 * spread.weight, ((coef * scaling.tolerance) ** 2).sum())

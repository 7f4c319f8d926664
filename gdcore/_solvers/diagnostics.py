"""What a finished fit shows about its columns."""

import math

import numpy as np

from _gdcore import Moments, Solution
from gdcore._errors import warn
from gdcore._solvers import costs
from gdcore._solvers.closed_form import factorise
from gdcore._solvers.curvature import Curvature, Directions, by_diagonal
from gdcore._solvers.problem import Problem
from gdcore._sources.labels import names_in
from gdcore._typing import Array

DUST = 0.25  # of the floor on singular values, times the largest column
MOST_NAMED = 5


def examine(problem: Problem, solution: Solution) -> None:
    """Warn of dust, and note whether the columns add up to a constant. For a converged fit."""
    if problem.objective.is_penalised:
        return
    solver = solution.solver if solution.method == "closed_form" else None
    if (solver or problem.scaling(solution.spread)).least_share < DUST or problem.stated:
        _warn_of_dust(problem, solution)
    # With a constant the residuals sum to zero, which rules out nearly all other data at no cost.
    if not problem.objective.fit_intercept and solution.has_centred_residuals(
        max(1e-5, 100 * problem.options.tol)
    ):
        has_column = problem.has_constant_column(solution.spread)
        solution.spans_constant = has_column or _spans_constant(problem, solution)


def _warn_of_dust(problem: Problem, solution: Solution) -> None:
    """Name the columns that are as small as the others' rounding and explain no more than noise."""
    source, spread, d = problem.source, solution.spread, problem.source.n_columns
    scaling = problem.scaling(solution.spread)
    effects = abs(solution.parameters[:, 1:]) * scaling.scale
    variances = solution.residual_squares / max(spread.n_weighted - d, 1)
    # Six standard errors, which correlated columns widen; or the rounding of a perfect fit.
    noise = 6 * min(solution.condition or 1, 10) * np.sqrt(variances + 1e-12 * spread.squares[d:])
    is_idle = (effects <= noise[:, None]).all(0)
    if not (is_idle & _are_tiny(problem, solution)).any():
        return
    source.finds_whole_numbers(spread)
    dust = np.flatnonzero(is_idle & _are_tiny(problem, solution)).tolist()
    if dust and (solution.rank is None or solution.rank < spread.n_weighted - 1):
        names = names_in(source.schema.feature_labels) or range(d)
        shown = ", ".join(repr(names[j]) for j in dust[:MOST_NAMED])
        shown += f" and {len(dust) - MOST_NAMED} more" * (len(dust) > MOST_NAMED)
        warn(
            f"Column {shown} of X may be nothing but rounding error: it is that small beside the "
            "other columns, and explains no more of y than noise would. If so, drop it, since its "
            "coefficient is meaningless. If it is real, use larger units.",
            UserWarning,
        )


def _are_tiny(problem: Problem, solution: Solution) -> Array:
    """Whole numbers neither are dust nor shed any."""
    spread, d, units = solution.spread, problem.source.n_columns, problem.units
    scaling, root = problem.with_objective(rcond=None).scaling(spread), math.sqrt(spread.weight)
    sizes = units.columns(np.hypot(np.sqrt(spread.squares[:d]), root * spread.mean[:d]))
    largest = units.columns(scaling.scale)[scaling.rcond > 0].max(initial=0)
    # Columns that people measure are seldom tiny in themselves, however large the others are.
    is_tiny = sizes < np.sqrt(scaling.rcond) * np.sqrt(units.weights(np.array(spread.weight)))
    return (scaling.scale > 0) & is_tiny & (sizes < DUST * scaling.rcond * largest)


def _spans_constant(problem: Problem, solution: Solution) -> bool:
    """Whether some combination of the columns is constant and not zero."""
    centred, d = solution.spread.centred, problem.source.n_columns
    assert centred
    scaling = problem.scaling(solution.spread)
    mean, root = centred.mean, math.sqrt(centred.weight)
    if (root * abs(mean[:d]) <= 1e-8 * scaling.scale).all():
        return False
    if solution.rank == centred.n_weighted:
        return True
    if solution.rank is None or not costs.can_factor(problem.source.schema):
        return _fits_ones(problem, solution)
    summary = solution.solver.summary.centred if solution.solver else centred
    moments = summary if isinstance(summary, Moments) else None
    inverse = factorise(problem.with_objective(fit_intercept=True), moments, 0.01)
    return inverse.rank is not None and inverse.rank < solution.rank


def _fits_ones(problem: Problem, solution: Solution) -> bool:
    """Regress ones on the columns, by conjugate directions."""
    spread, d = solution.spread, problem.source.n_columns
    scaling = problem.scaling(solution.spread)
    assert spread.centred
    scale = scaling.scale
    sums = spread.weight * spread.centred.mean[None, :d] * (scale > 0)
    coef = Directions(sums, by_diagonal(scale)).solve(
        Curvature(problem, spread, scale).times, 1e-12, problem.options.max_iter
    )
    squares = problem.source.gradient(np.append(-1, coef)[None], None, observed=False).item(0)
    return squares < max(1e-16 * spread.weight, ((coef * scaling.tolerance) ** 2).sum())

"""What a finished fit shows about its columns."""

import math

import numpy as np

from _gdcore import Solution
from gdcore._errors import warn
from gdcore._solvers.constant import find_constant
from gdcore._solvers.problem import Problem
from gdcore._sources.labels import names_in
from gdcore._typing import Array

DUST = 0.25  # of the floor on singular values, times the largest column
MOST_NAMED = 5


def examine(problem: Problem, solution: Solution) -> None:
    """Warn of any column of dust, and note whether the columns stand in for an intercept."""
    if not problem.objective.fit_intercept:
        find_constant(problem, solution)
    if solution.converged and not problem.objective.is_penalised:
        solver = solution.solver if solution.method == "closed_form" else None
        if (solver or problem.scaling(solution.spread)).least_share < DUST or problem.stated:
            _warn_of_dust(problem, solution)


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

"""The covariance of a solution, and its standard errors."""

import math
import operator
from dataclasses import replace

import numpy as np

from _gdcore import Solution, Solver
from gdcore._errors import warn
from gdcore._inference.covariance import Covariance
from gdcore._result import Result
from gdcore._solvers.closed_form import factorise
from gdcore._solvers.costs import factor_accuracy
from gdcore._solvers.problem import Problem
from gdcore._solvers.rank import null_directions, whitening
from gdcore._solvers.sandwich import find_meat
from gdcore._solvers.scores import Meat, Scores
from gdcore._sources.block import Block
from gdcore._typing import EPS, Array

# Of the classical variance. A robust one below this rests on rows with far smaller residuals.
SWAYED = 1e-6
CANCELLING = 1e10  # the squares of a residual's terms over its own, beyond which it is compensated


def with_standard_errors(problem: Problem, solution: Solution) -> Result:
    """The solution's result, with the inference that the options ask for."""
    inverse, accuracy = solution.solver, factor_accuracy(problem.source.schema)
    if inverse is None or not (inverse.is_from_rows or inverse.accuracy <= accuracy):
        inverse = factorise(problem, None, accuracy)
    scores, meat = _scores(problem, solution, inverse), Meat(None)
    noise = solution.residual_squares / (scores.df_resid if scores.df_resid > 0 else np.nan)
    if scores.df_resid > 0 and problem.options.cov_type != "nonrobust":
        inverse, scores, meat = _sandwich(problem, solution, inverse, scores)
    variances = scores.variances(meat.matrices, noise)

    if meat.is_repaired:
        message = "the two-way clustered covariance had negative eigenvalues, now set to zero"
        warn(f"{message}. That is common with few clusters, or with a level for each.", UserWarning)
    errors = problem.units.parameters(np.sqrt(np.maximum(variances, 0)))
    errors[:, inverse.undetermined()] = np.nan
    is_flat = problem.source.schema.has_flat_target
    if math.isnan(log_weights := solution.spread.log_weights):
        log_weights = problem.source.reduce(Block.log_weights, operator.add)
    result = problem.result(solution, log_weights)
    result.std_errors = errors[0, 1:] if is_flat else errors[:, 1:]
    result.intercept_std_error = errors.item(0) if is_flat else errors[:, 0]
    result.rank, result.df_resid, result.cov_type = (
        inverse.rank,
        scores.df_resid,
        problem.options.cov_type,
    )
    _, result.n_clusters, result.is_cov_repaired, result.lags = meat
    result._covariance = _covariance(problem, inverse, scores.root, noise, meat.matrices)
    return result


def _scores(problem: Problem, solution: Solution, inverse: Solver) -> Scores:
    spread, d = inverse.spread.recentred(), problem.source.n_columns
    assert inverse.rank is not None
    df_resid = spread.n_weighted - inverse.rank - problem.objective.fit_intercept
    df_resid -= problem.absorbed[0] if problem.absorbed else 0
    factor = whitening(inverse) if df_resid > 0 else np.empty((d, 0))
    root = np.zeros((1 + d, 1 + factor.shape[1]))
    root[0, 0], root[1:, 1:] = problem.objective.fit_intercept / math.sqrt(spread.weight), factor
    low = solution.solver.parameters_low if solution.solver else solution.parameters_low
    parameters = solution.parameters, 0 * solution.parameters if low is None else low
    return Scores(
        *parameters, spread.shift[:d], spread.offset[:d], root, spread.n_weighted, df_resid
    )


def _sandwich(
    problem: Problem, solution: Solution, inverse: Solver, scores: Scores
) -> tuple[Solver, Scores, Meat]:
    """One pass; and more, with more care, if that shows that digits are at stake."""
    scores.is_delicate = inverse.is_from_rows or _cancels(solution, inverse)
    meat = find_meat(problem, scores)
    if np.isnan(meat.matrices).any():  # a leverage is near one
        inverse = inverse if inverse.is_from_rows else factorise(problem, None, 0.0)
        scores = _scores(problem, solution, inverse).polished(problem.source)
        meat = find_meat(problem, scores)
    noise = solution.residual_squares / scores.df_resid
    if (scores.variances(meat.matrices, noise) < SWAYED * scores.variances(None, noise)).any():
        # Along the meat's own axes, its large entries cannot swamp the small ones.
        axes = np.linalg.eigh((meat.matrices / (noise + 1e-300)[:, None, None]).sum(0))[1]
        scores = replace(scores, root=scores.root @ axes, is_delicate=True)
        meat = find_meat(problem, scores)
    return inverse, scores, meat


def _cancels(solution: Solution, inverse: Solver) -> bool:
    """Whether plain residuals would lose too many digits."""
    spread, d = inverse.spread, solution.parameters.shape[1] - 1
    squares = np.append(spread.weight, spread.squares[:d] + spread.weight * spread.mean[:d] ** 2)
    terms = abs(solution.parameters) @ np.sqrt(squares)
    return bool((terms**2 > CANCELLING * solution.residual_squares).any())


def _covariance(
    problem: Problem, inverse: Solver, root: Array, noise: Array, meat: Array | None
) -> Covariance:
    """In the data's units, with each factor near the size of what it multiplies."""
    units, d, spread = problem.units, problem.source.n_columns, inverse.spread.recentred()
    root_weight = math.sqrt(spread.weight)
    # A new row may miss a relation by far more than the fitted ones did, and by its own rounding.
    rcond = 100 * inverse.leftover + 4 * spread.coarsest_eps + 1024 * EPS

    def for_centre(rows: Array) -> Array:
        """From the mean to the double that is nearest to it."""
        rows[:, 0] -= rows[:, 1:] @ spread.offset[:d]
        rows[:, 1:] = units.features(rows[:, 1:], inverse=True)
        return rows

    has_null = inverse.rank != d and not math.isnan(noise[0])
    deviations = units.targets(np.sqrt(noise))
    return Covariance(
        centre=units.features(spread.shift[:d].copy()),
        root=for_centre(root.T * root_weight).T,
        scale=units.targets(np.sqrt(noise) / root_weight),
        meat=None if meat is None else meat / np.where(noise > 0, noise, np.inf)[:, None, None],
        sigma=deviations * np.sqrt(units.weights(np.ones(1))),
        null=for_centre(np.pad(null_directions(inverse), ((0, 0), (1, 0))))
        if has_null
        else np.empty((0, 1 + d)),
        rounding=units.features(
            32 * np.maximum(spread.storage_eps, EPS) * abs(spread.shift[:d])
            + rcond * inverse.scale / root_weight
        ),
        rcond=rcond,
    )

"""Classical and heteroskedasticity-consistent standard errors."""

import math
import operator
from dataclasses import replace
from functools import partial

import numpy as np

from gdcore._result import Result
from gdcore._solvers.closed_form import factors
from gdcore._solvers.inverse import Inverse
from gdcore._solvers.problem import Problem, Solution
from gdcore._sources.base import merge_pairwise
from gdcore._sources.block import Block
from gdcore._sources.summaries import Spread
from gdcore._typing import Array

COV_TYPES = (None, "nonrobust", "HC0", "HC1", "HC2", "HC3")
LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}

# Refinement cannot repair an inverse, so the factor itself must be this good.
FACTOR_ACCURACY = 1e-10


def with_standard_errors(problem: Problem, solution: Solution, cov_type: str) -> Result:
    """The solution's result, with standard errors."""
    inverse, spread = solution.inverse, solution.spread
    if inverse is None or not (inverse.is_from_rows or inverse.accuracy <= FACTOR_ACCURACY):
        spread, inverse, _ = next(factors(problem, None, FACTOR_ACCURACY))
    assert inverse.rank is not None
    df_resid = spread.n_weighted - inverse.rank - problem.fit_intercept

    # Parameters, intercept first, as combinations of uncorrelated coordinates.
    root, d = inverse.root(), problem.source.n_columns
    level = problem.fit_intercept / math.sqrt(spread.weight)
    mixing = np.block([[level, -spread.mean[:d] @ root], [np.zeros((d, 1)), root]])
    variances: Array
    if df_resid <= 0:
        variances = np.full(solution.parameters.shape, np.nan)
    elif cov_type == "nonrobust":
        variances = np.outer(solution.residual_squares / df_resid, (mixing**2).sum(1))
    else:
        meats = _meats(problem, solution, spread, inverse, root, level, LEVERAGE_POWERS[cov_type])
        variances = np.array([((mixing @ meat) * mixing).sum(1) for meat in meats])
        variances *= spread.n_weighted / df_resid if cov_type == "HC1" else 1

    errors = np.ldexp(np.sqrt(np.maximum(variances, 0)), problem.parameter_exponents())
    errors[:, _undetermined(spread, inverse, problem.fit_intercept)] = np.nan
    is_flat = problem.source.has_flat_target
    return replace(
        problem.result(solution),
        rank=inverse.rank,
        std_errors=errors[0, 1:] if is_flat else errors[:, 1:],
        intercept_std_error=errors.item(0) if is_flat else errors[:, 0],
        cov_type=cov_type,
        df_resid=df_resid,
    )


def _meats(
    problem: Problem,
    solution: Solution,
    spread: Spread,
    inverse: Inverse,
    root: Array,
    level: float,
    power: int,
) -> Array:
    """For each target, the sum of (w r)^2 z z' over the rows z, in uncorrelated coordinates."""
    # Whitening each row costs a matrix product. Well-conditioned sums can be whitened afterwards.
    whitens_rows = power > 0 or inverse.is_from_rows
    visit = partial(
        _block_meats, solution.parameters, spread, root if whitens_rows else None, level, power
    )
    meats: Array = problem.source.reduce(visit, operator.add)
    whitening = np.zeros((meats.shape[1], 1 + root.shape[1]))
    whitening[0, 0], whitening[1:, 1:] = level, np.eye(root.shape[1]) if whitens_rows else root
    return whitening.T @ meats @ whitening


def _block_meats(
    parameters: Array, spread: Spread, root: Array | None, level: float, power: int, block: Block
) -> Array:
    """Moments of [1, centred x], or of its whitened form, weighted by the squared scores."""
    d = block.n_columns

    def meats(piece: Block) -> Array:
        weights = np.ones(piece.n_rows) if piece.weights is None else piece.weights
        residuals = piece.exact_residuals(parameters, np.zeros_like(parameters))
        scores = np.where(weights[:, None] > 0, residuals * weights[:, None], 0) ** 2
        X, shift, offset = piece.X, spread.shift[:d], spread.offset[:d]
        if root is not None:
            X = (X - shift - offset) @ root
            X[weights == 0] = 0
            shift = offset = np.zeros(X.shape[1])
        if power:
            remainder = 1 - weights * (level**2 + np.einsum("ij,ij->i", X, X))
            if (remainder < 1e-11).any():
                raise ValueError(
                    f"HC{power + 1} errors divide by 1 - leverage, and row "
                    f"{piece.first_row + int(remainder.argmin())}{piece.origin.label} has "
                    'leverage 1: it alone determines a coefficient. Use cov_type="HC1".'
                )
            scores /= remainder[:, None] ** power
        return np.array([_about(type(piece), X, score, piece, shift, offset) for score in scores.T])

    pieces = [block] if root is None else block.pieces(least_rows=d)
    return merge_pairwise(map(meats, pieces), np.add)


def _about(
    kind: type[Block], X: Array, weights: Array, like: Block, shift: Array, offset: Array
) -> Array:
    """Weighted products of [1, X - shift - offset]."""
    largest = weights.max() or 1.0
    origin = like.origin._replace(is_rescaled=True)  # the columns' range is known to be safe
    moments = kind(X, None, weights / largest, origin).moments()
    lever = np.concatenate([[1.0], (moments.shift - shift) + (moments.offset - offset)])
    products = moments.weight * np.outer(lever, lever)
    products[1:, 1:] += moments.products
    return largest * products


def _undetermined(spread: Spread, inverse: Inverse, fit_intercept: bool) -> Array:
    """Which parameters can change without changing the fit."""
    scaling, found = inverse.scaling, inverse.dependence
    mean = spread.mean[: len(scaling.scale)]
    columns = scaling.scale == 0
    intercept = bool(mean[columns].any())
    if found is not None:
        columns[found.others] = columns[found.basis[found.links.any(1)]] = True
        constant_terms = mean[found.others] - mean[found.basis] @ found.links
        allowance = scaling.rounding[found.others] + scaling.rounding[found.basis] @ abs(
            found.links
        )
        allowance *= 16 * math.sqrt(inverse.norm / spread.weight)
        intercept |= bool((abs(constant_terms) > allowance).any())
    return np.concatenate([[intercept and fit_intercept], columns])

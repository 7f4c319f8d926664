"""The meat of a sandwich covariance: the variance of the sum of the whitened scores."""

import operator
from functools import partial

import numpy as np

from gdcore._solvers.clustered import clustered_meat
from gdcore._solvers.lagged import lagged_meat
from gdcore._solvers.problem import Problem
from gdcore._solvers.scores import Meat, Scores
from gdcore._sources.block import Block
from gdcore._typing import Array

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
SMALL_REMAINDER = 1e-3  # of one less a leverage; dividing by it magnifies every error


def find_meat(problem: Problem, scores: Scores) -> Meat:
    """By one pass, with the factor for small samples that statsmodels applies.

    It is NaN if it would divide by a leverage near one, and the scores are not polished for that.
    """
    source, cov_type = problem.source, str(problem.options.cov_type)
    if cov_type == "cluster":
        return clustered_meat(source, scores, problem.absorbed and problem.absorbed[1])
    if cov_type == "HAC":
        return lagged_meat(source, scores, problem.options.lags)
    visit = partial(_independent, scores, LEVERAGE_POWERS[cov_type])
    factor = scores.n_weighted / scores.df_resid if cov_type == "HC1" else 1
    return Meat(factor * source.reduce(visit, operator.add))


def _independent(scores: Scores, leverage_power: int, block: Block) -> Array:
    """The sum of each row's own products."""
    squares = np.square(scores.factors(block))
    meats = np.zeros((len(squares), *[scores.root.shape[1]] * 2))
    if leverage_power:
        if (remainders := _remainders(scores, block, leverage_power)) is None:
            return meats + np.nan
        squares /= remainders**leverage_power
    if not scores.is_delicate:
        return np.array([_whitened_products(scores, block, weights) for weights in squares])
    for rows, Z in scores.whitened_rows(block):
        meats += [(Z.T * weights[rows]) @ Z for weights in squares]
    return meats


def _remainders(scores: Scores, block: Block, leverage_power: int) -> Array | None:
    """One less each row's leverage."""
    squares = np.concatenate([np.einsum("ij,ij->i", Z, Z) for _, Z in scores.whitened_rows(block)])
    remainders = 1 - (squares if block.weights is None else block.weights * squares)
    if remainders.min() < SMALL_REMAINDER and not scores.is_polished:
        return None
    if remainders.min() < 1e-11:
        row = block.origin.number_of(block.first_row + int(remainders.argmin()))
        raise ValueError(
            f"HC{leverage_power + 1} errors divide by 1 - leverage, and row {row}"
            f"{block.origin.label} has leverage 1: it alone determines a coefficient. "
            'Use cov_type="HC1".'
        )
    return remainders


def _whitened_products(scores: Scores, block: Block, weights: Array) -> Array:
    """One moments pass under these weights, whitened afterwards."""
    largest, root = weights.max() or 1.0, scores.root
    origin = block.origin._replace(is_rescaled=True)  # the columns' range is known to be safe
    moments = type(block)(block.X, None, weights / largest, origin).moments()
    mean = np.append(1, (moments.shift - scores.shift) + (moments.offset - scores.offset)) @ root
    return largest * (
        moments.weight * np.outer(mean, mean) + root[1:].T @ moments.products @ root[1:]
    )

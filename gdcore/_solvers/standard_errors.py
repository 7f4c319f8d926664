"""Classical and heteroskedasticity-consistent standard errors."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from _gdcore import FACTOR_ACCURACY, Solution, Solver
from gdcore._result import Result
from gdcore._solvers.closed_form import factorise
from gdcore._solvers.lapack import linalg
from gdcore._solvers.problem import Problem
from gdcore._sources.block import Block
from gdcore._typing import Array

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}

# Of the classical variance. A robust one below this rests on rows whose residuals nearly vanish.
SWAYED = 1e-6


def with_standard_errors(problem: Problem, solution: Solution, cov_type: str) -> Result:
    """The solution's result, with standard errors."""
    inverse, low = solution.solver, solution.parameters_low
    low = inverse.parameters_low if inverse else 0 * solution.parameters if low is None else low
    if inverse is None or not (inverse.is_from_rows or inverse.accuracy <= FACTOR_ACCURACY):
        inverse = factorise(problem, None, FACTOR_ACCURACY)
    spread = inverse.spread
    assert inverse.rank is not None
    df_resid = spread.n_weighted - inverse.rank - problem.objective.fit_intercept

    # Parameters, intercept first, as combinations of uncorrelated coordinates.
    root, d = _root(inverse), problem.source.n_columns
    level = problem.objective.fit_intercept / math.sqrt(spread.weight)
    mixing = np.block([[level, -spread.mean[:d] @ root], [np.zeros((d, 1)), root]])
    variances: Array = np.outer(solution.residual_squares / max(df_resid, 1), (mixing**2).sum(1))
    if df_resid <= 0:
        variances[:] = np.nan
    elif cov_type != "nonrobust":
        sizes = np.sqrt(
            np.append(0, spread.squares[:d]) + spread.weight * np.append(1, spread.mean[:d]) ** 2
        )
        terms = abs(solution.parameters) @ sizes
        is_delicate = inverse.is_from_rows or (terms**2 > 1e10 * solution.residual_squares).any()
        centre, power = (spread.shift[:d], spread.offset[:d]), LEVERAGE_POWERS[cov_type]

        def sandwich(is_delicate: bool) -> Array:
            visit = _Meat(solution.parameters, low, *centre, root, level, power, is_delicate)
            meats: Array = problem.source.reduce(visit, operator.add)
            return np.array([((mixing @ meat) * mixing).sum(1) for meat in meats])

        classical, variances = variances, sandwich(bool(is_delicate))
        if not is_delicate and (variances < SWAYED * classical).any():
            variances = sandwich(True)
        variances *= spread.n_weighted / df_resid if cov_type == "HC1" else 1

    errors = problem.units.parameters(np.sqrt(np.maximum(variances, 0)))
    errors[:, inverse.undetermined()] = np.nan
    is_flat = problem.source.schema.has_flat_target
    return replace(
        problem.result(solution),
        rank=inverse.rank,
        std_errors=errors[0, 1:] if is_flat else errors[:, 1:],
        intercept_std_error=errors.item(0) if is_flat else errors[:, 0],
        cov_type=cov_type,
        df_resid=df_resid,
    )


@dataclass(frozen=True)
class _Meat:
    """For each target, the sum of (w r)^2 z z' over a block's whitened rows z."""

    parameters: Array
    parameters_low: Array
    shift: Array
    offset: Array
    root: Array
    level: float
    leverage_power: int
    is_delicate: bool  # plain residuals would cancel, or plain products lose the small directions

    def __call__(self, block: Block) -> Array:
        weights = np.ones(block.n_rows) if block.weights is None else block.weights
        if self.is_delicate:
            scores = block.exact_residuals(self.parameters, self.parameters_low)
        else:
            scores = block.residuals(self.parameters)
        scores[weights == 0] = 0
        scores = np.square(scores.T * weights)
        if self.leverage_power:
            scores /= self._remainders(block, weights) ** self.leverage_power

        if not self.is_delicate:
            return np.array([self._whitened_products(block, score) for score in scores])
        meats = np.zeros((len(scores), *[1 + self.root.shape[1]] * 2))
        for rows, Z in self._whitened_rows(block, weights):
            Z = np.column_stack([np.full(len(Z), self.level), Z])
            meats += [(Z.T * score[rows]) @ Z for score in scores]
        return meats

    def _whitened_rows(self, block: Block, weights: Array) -> Iterator[tuple[slice, Array]]:
        for piece in block.pieces(least_rows=64):
            start = piece.first_row - block.first_row
            rows = slice(start, start + piece.n_rows)
            centred = piece.X - self.shift
            centred -= self.offset
            centred[weights[rows] == 0] = 0
            yield rows, centred @ self.root

    def _remainders(self, block: Block, weights: Array) -> Array:
        """One less each row's leverage."""
        squares = [np.einsum("ij,ij->i", Z, Z) for _, Z in self._whitened_rows(block, weights)]
        remainders = 1 - weights * (self.level**2 + np.concatenate(squares))
        if remainders.min() < 1e-11:
            row = f"{block.first_row + int(remainders.argmin())}{block.origin.label}"
            raise ValueError(
                f"HC{self.leverage_power + 1} errors divide by 1 - leverage, and row {row} has "
                'leverage 1: it alone determines a coefficient. Use cov_type="HC1".'
            )
        return remainders

    def _whitened_products(self, block: Block, scores: Array) -> Array:
        """One moments pass with the scores as weights, whitened afterwards."""
        largest = scores.max() or 1.0
        origin = block.origin._replace(is_rescaled=True)  # the columns' range is known to be safe
        moments = type(block)(block.X, None, scores / largest, origin).moments()
        mean = (moments.shift - self.shift) + (moments.offset - self.offset)
        mean_row = np.append(self.level, mean @ self.root)
        products = moments.weight * np.outer(mean_row, mean_row)
        products[1:, 1:] += self.root.T @ moments.products @ self.root
        return largest * products


def _root(inverse: Solver) -> Array:
    """A matrix B with B B' equal to the inverse."""
    root, reciprocals = inverse.factor()
    if root.size:
        root = linalg().lapack.dtrtri(root.T, lower=True)[0] * reciprocals
    return inverse.expand(root).T

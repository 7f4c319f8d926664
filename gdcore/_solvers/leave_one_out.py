"""Each row's error when a ridge is fitted without it.

That error is residual / (1 - leverage). Both are their unpenalised value plus a term that grows
with the penalty. For a row that is fitted exactly the first is zero, and nothing is left to cancel.
For one that is only nearly so, rounding swamps it, and the fit is made again without the row.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gdcore._solvers.ridge_path import Decomposition, RowsOfU, decompose
from gdcore._sources.block import Block
from gdcore._sources.extremes import typical_deviation
from gdcore._sources.views import View
from gdcore._typing import Array

DIGITS_WANTED = 1e7  # times the decomposition's error: a smaller divisor is not trusted
WILD = 1e4  # times a column's typical deviation


def leave_one_out(decomposition: Decomposition, ridges: Array) -> Iterator[tuple[Array, Array]]:
    """A piece at a time: each row's errors (targets x ridges) when left out, and its weight."""
    problem, spread, noise = decomposition.problem, decomposition.spread, decomposition.accuracy
    shrinkage, projections = decomposition.shrinkage(ridges), decomposition.projections
    rank, n_targets = projections.shape
    unfitted = (projections[:, :, None] * shrinkage[:, None]).reshape(rank, n_targets * len(ridges))
    y_norms = np.sqrt(spread.squares[problem.source.n_columns :])
    ordinary = None
    for piece in decomposition.rows_of_U():
        U, weights = piece.U, piece.weights
        errors = (U @ unfitted).reshape(len(U), n_targets, len(ridges))
        residuals = piece.y - U @ projections
        U[weights == 0] = 0  # such a row has no leverage, however far out it lies
        squares = np.square(U, out=U)
        divisors = squares @ shrinkage
        divisors *= weights[:, None]
        remainder = 1 - weights * (
            problem.objective.fit_intercept / spread.weight + squares @ np.ones(rank)
        )

        if ordinary is None and piece.X is not None and weights.any():
            ordinary = piece.X[weights > 0][:256]
        near = np.flatnonzero(remainder < DIGITS_WANTED * noise)
        left = abs(residuals[near]) * np.sqrt(weights[near, None])
        is_exact = (remainder[near] < 10 * noise) & (left <= 10 * noise * y_norms).all(1)
        is_exact |= rank + problem.objective.fit_intercept == spread.n_weighted
        if piece.X is not None and len(near):
            # Rounding in U adds its square, times the greatest shrinkage, to each divisor.
            rounding = (DIGITS_WANTED * noise) ** 2 * shrinkage.max(0, initial=0)
            is_exact &= (divisors[near] >= rounding).all(1) & ~_are_wild(piece.X[near], ordinary)
        remainder[near[is_exact]] = residuals[near[is_exact]] = 0

        errors += residuals[:, :, None]
        divisors += remainder[:, None]
        errors /= divisors[:, None]
        for i in near[~is_exact & (divisors[near].min(1) < DIGITS_WANTED * noise)]:
            errors[i] = _refitted(decomposition, piece, i, ridges)
        yield (
            problem.units.targets(errors.swapaxes(1, 2)).swapaxes(1, 2),
            problem.units.weights(weights),
        )


def _are_wild(rows: Array, ordinary: Array | None) -> Array:
    """Tell a value that dwarfs the rest of its column from one in an otherwise constant one."""
    assert ordinary is not None
    centre, typical = np.median(ordinary, 0), typical_deviation(ordinary)
    return ((typical > 0) & (abs(rows - centre) > WILD * typical)).any(1)


def _refitted(decomposition: Decomposition, piece: RowsOfU, i: int, ridges: Array) -> Array:
    problem, d = decomposition.problem, decomposition.problem.source.n_columns
    assert piece.X is not None and piece.targets is not None

    def without_row(block: Block) -> Array:
        counts = block.first_row + np.arange(block.n_rows) != piece.first_row + i
        return counts * (1.0 if block.weights is None else block.weights)

    rest = decompose(replace(problem, source=View(problem.source, without_row)))
    shift, offset = rest.spread.shift, rest.spread.offset
    x, y = piece.X[i] - shift[:d] - offset[:d], piece.targets[i] - shift[d:] - offset[d:]
    return np.column_stack([y - rest.coef(ridge) @ x for ridge in ridges])

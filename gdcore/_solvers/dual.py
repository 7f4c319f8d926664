"""The closed form for wide X, without a matrix of columns x columns.

With Z the centred, weighted rows, the shortest solution is Z' a, where (Z Z' + ridge) a is the
centred, weighted y. That is the Gram matrix of a tall problem whose rows are the columns of Z, so
the same passes, factors and refinement serve.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

import _gdcore
from _gdcore import Objective, Solution, Solver
from gdcore._errors import OutOfRange, Stop
from gdcore._solvers import rank
from gdcore._solvers.wide import WideRows
from gdcore._sources.table import Table
from gdcore._twofold import two_sum
from gdcore._typing import EPS, Array

EVEN_INVERSE_NORM = 1e3  # below it, corrections shrink alike in every direction


def solve_dual(rows: WideRows, accuracy: float) -> Solution | None:
    """Solve through Z Z'; None unless the rows prove independent or a penalty separates them."""
    if rows.scaling.n_varying and rows.problem.objective.lengths is None:
        with suppress(OutOfRange):
            for inverse in _inverses(rows, accuracy):
                if _is_whole(rows, inverse) and (solution := _Run(rows, inverse).refined()):
                    return solution
    return None


def _inverses(rows: WideRows, accuracy: float) -> Iterator[Solver]:
    """Ever dearer inverses of Z Z' + ridge."""
    objective = Objective(rows.problem.objective.ridge, rcond=0.0)
    tries_rough = _gdcore.prefers_rough(rows.transposed.schema, accuracy)
    for rough in [True, False] if tries_rough else [False]:
        inverse = Solver(rows.transposed, objective, rank, 0, accuracy, rows.products(rough), False)
        if inverse.invert():
            yield inverse
    Z = rows.formed()
    columns = np.vstack([Z.T, np.linalg.norm(Z) / math.sqrt(len(Z)) * rows.null])
    table = Table(columns, None, None, rows.block.origin.n_threads, has_target=False)
    inverse = Solver(table, objective.replace(fit_intercept=False), rank, 0, 1, table.triangle())
    if inverse.invert() and inverse.accuracy < 0.01:
        yield inverse


def _is_whole(rows: WideRows, inverse: Solver) -> bool:
    """Whether the inverse leaves out no direction."""
    least_curvature = inverse.scale.min() ** 2 / inverse.norm
    return inverse.rank in (None, rows.block.n_rows) and rows.resolves(least_curvature)


class _Run:
    """Parameters that are corrected by steps within the row space."""

    def __init__(self, rows: WideRows, inverse: Solver) -> None:
        self.rows, self.inverse, self.ridge = rows, inverse, rows.problem.objective.ridge
        spread, self.mean, self.scale = rows.spread, rows.spread.mean, rows.scaling.scale
        # Plain passes read unshifted rows, whose rounding grows with the means.
        uncentred = spread.weight * np.einsum("j,j", self.mean, self.mean) / spread.squares.sum()
        floor = (spread.pass_noise / 8 + EPS * math.sqrt(uncentred)) * math.sqrt(inverse.norm)
        is_small = rows.block.X.size <= _gdcore.thresholds.free_values
        # Rounding off the row space could not be corrected later, so this is decided at the start.
        self.compensated = floor > rows.problem.options.tol / 8 or is_small
        self.dual = np.zeros(rows.targets.T.shape)
        self.n_iter, self.size = 0, 1.0

    def refined(self) -> Solution | None:
        """None if the corrections stall."""
        try:
            is_solved = _gdcore.refine(self._correct, self.rows.problem.options.tol)
        except Stop:
            return self._solution(False)
        return self._solution(True) if is_solved else None

    def _correct(self, compensated: bool) -> tuple[float, float, float, float]:
        rows, d, last_size = self.rows, self.rows.block.n_columns, self.size or 1.0
        self.compensated |= compensated
        residuals = self._residuals()
        change = rows.centred(self.inverse.apply(-rows.centred(residuals) - self.ridge * self.dual))
        self.dual += change
        step = np.empty((len(change), 1 + d))
        times = rows.exact_transposed_times if self.compensated else rows.transposed_times
        times(change, step[:, 1:])
        bias = residuals @ rows.null / math.sqrt(rows.spread.weight)
        step[:, 0] = -bias - np.einsum("tj,j->t", step[:, 1:], self.mean[:d])

        self.n_iter += 1
        contraction = self.inverse.accuracy
        if self.n_iter == 1:
            self.high, self.low = step, np.zeros(step.shape)
            self.high[:, 0] += self.mean[d:]
        else:
            self.high, self.low = two_sum(self.high, self.low + step)
        plain, scaled = _norms(self.high, self.scale)
        if self.n_iter > 1:
            self.size = (_norms(step, self.scale)[1] / scaled)[scaled > 0].max(initial=0)
            # Otherwise a quick fall may only mean that little lay along the weakest direction.
            if self.inverse.norm < EVEN_INVERSE_NORM:
                contraction = math.sqrt(contraction * self.size / last_size)
        # The factor's accuracy holds for plain coefficients; the tolerance is for scaled ones.
        error = (
            contraction * self.size * self.scale.max() * (plain / scaled)[scaled > 0].max(initial=0)
        )
        if self.compensated and self.n_iter == 1:
            error = math.inf
        is_solved = bool(error <= rows.problem.options.tol)
        if rows.problem.is_stopped(lambda: self._solution(is_solved)) and not is_solved:
            raise Stop("callback")
        return error, 0, 0, self.size

    def _residuals(self) -> Array:
        rows = self.rows
        if not self.n_iter:
            return -rows.targets.T
        if self.compensated:
            return rows.block.exact_residuals(self.high, self.low).T * rows.roots
        return rows.residuals(self.high).T * rows.roots

    def _solution(self, is_solved: bool) -> Solution:
        rows = self.rows
        return Solution(
            self.high,
            ((self.ridge * self.dual) ** 2).sum(1),
            rows.spread,
            "closed_form",
            "tolerance" if is_solved else "callback",
            is_solved,
            self.n_iter,
            None if self.ridge else rows.block.n_rows - rows.problem.objective.fit_intercept,
            self.inverse.condition,
        )


def _norms(parameters: Array, scale: Array) -> tuple[Array, Array]:
    """Those of each target's coefficients, plain and scaled."""
    squares = np.square(parameters[:, 1:])
    return np.sqrt(squares.sum(1)), np.sqrt(np.einsum("tj,j->t", squares, scale**2))

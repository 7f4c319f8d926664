"""The fixed effects of every column, as exact as a fit to what they leave requires."""

import math
import operator
from functools import reduce

import numpy as np

from _gdcore import Objective, Spread
from gdcore._solvers.closed_form import closed_form
from gdcore._solvers.problem import Problem
from gdcore._sources.base import Source
from gdcore._sources.block import Block, Origin
from gdcore._sources.codes import Codes
from gdcore._sources.table import Table
from gdcore._sources.within import Within, dense_pieces
from gdcore._typing import EPS, Array

FIRST_ERROR = 1e-7  # of the effects, beside each column; its square reaches the coefficients
MOST_RESIDUAL = 1e-11  # beside each column, for the sake of the effects themselves
LEAST_REDUCTION = 1e-13  # of the residual, that one round's rounding allows
MOST_SQUARED_ERROR = 1e-10  # beside what is left of each column
MOST_ROUNDS = 4


class Effects:
    """`values` has a row for each level: its weight, and its effects on [X, y] - `mean`."""

    def __init__(self, problem: Problem, codes: Codes, spread: Spread) -> None:
        self._problem, self._codes, self._spread = problem.with_objective(ridge=0.0), codes, spread
        self.mean, self._norms = spread.mean, np.sqrt(np.maximum(spread.squares, 0))
        self.values = _sums(problem.source, codes, self.mean)
        self.n_steps, self._reached = 0, self._norms  # the second bounds each residual's norm
        self.shortfall: str | None = None

        # The error is at most the residual over the root of the least eigenvalue, for which a
        # graph that hangs together by its lightest row gives this.
        weights = codes.levels.weights if codes.is_weighted else None
        lightest = 1.0 if weights is None else weights.min(where=weights > 0, initial=math.inf)
        self._root = math.sqrt(lightest / spread.weight) if codes.codes[1:] else 1.0

    @property
    def rounding(self) -> Array:
        """The norm of what rounding may leave in each column, once its effects are taken out."""
        return 64 * EPS * self._sizes

    @property
    def _sizes(self) -> Array:
        sizes = np.sqrt(np.einsum("l,lj->j", self.values[:, 0], self.values[:, 1:] ** 2))
        return np.maximum(sizes, self._norms)

    def within(self) -> Within:
        """Solve by steps."""
        return self._settled(self._converged())

    def by_closed_form(self) -> Within:
        """Solve by a regression of every column of a table on the dummies."""
        from scipy.sparse import csr_array

        source, codes = self._problem.source, self._codes
        places, weights = np.column_stack(codes.codes), codes.levels.weights
        starts = np.arange(len(places) + 1) * len(codes.codes)
        shape = len(places), len(codes.counts)
        dummies = csr_array((np.ones(places.size), places.ravel(), starts), shape)
        pieces = (piece for block in source.blocks() for piece in block.pieces())
        columns = np.vstack([np.hstack([p.X, p.targets()]) - self.mean for p in pieces])
        table = Table.of_values(dummies, columns, weights, Origin(codes.n_threads, 0.0))
        found = Problem(table, Objective(fit_intercept=False)).solve(
            lambda problem: problem.result(closed_form(problem))
        )
        self.values[:, 1:], self._reached = found.coef.T, 0 * self._reached
        self.shortfall = None if found.converged else self.shortfall
        return self._settled(Within(source, codes, self.mean, self.values))

    def _settled(self, within: Within) -> Within:
        """Each column keeps the tolerance that it had before its effects were taken out."""
        problem, spread = self._problem, self._spread
        d, tolerance = within.n_columns, problem.scaling(spread).tolerance
        norms = np.sqrt(np.maximum(within.moments().squares[:d], 0))
        if (norms <= np.maximum(tolerance, 1e-6 * self._norms[:d])).any():
            problem.source.finds_whole_numbers(spread)
            tolerance = np.maximum(problem.scaling(spread).tolerance, self.rounding[:d])
        is_absorbed = norms <= tolerance
        if self._is_in_doubt(norms, is_absorbed):
            self.shortfall = "stalled"
        within.settle(np.where(is_absorbed, EPS, tolerance / norms / 2), is_absorbed)
        return within

    def _is_in_doubt(self, left: Array, is_absorbed: Array) -> bool:
        """Under extreme weights, the effects may run off along a tie, or stop short of it.

        And rows that weigh less than the others' rounding are lost, though they may be all that is
        left of a column.
        """
        # The squared error is the residual times the effects' error, which their size bounds too.
        reached, allowed = self._reached[: len(left)], MOST_SQUARED_ERROR * left**2
        is_large = ~is_absorbed & (reached**2 > allowed * self._root**2)
        if is_large.any() and (reached * self._sizes[: len(left)] > allowed)[is_large].any():
            return True
        if self._root < 1e-5 and (self.rounding > 1e-8 * self._norms).any():
            return True
        is_faint = ~is_absorbed & (left < 1e-7 * self._norms[: len(left)])
        return self._root < 1e-7 and bool(is_faint.any())

    def _converged(self) -> Within:
        """Refine until the error is small beside the weakest direction that is left."""
        source, codes, norms = self._problem.source, self._codes, self._norms
        error, left = self._solve(self.values, FIRST_ERROR, norms), norms
        for turn in range(MOST_ROUNDS):
            within = Within(source, codes, self.mean, self.values)
            moments = within.moments()
            left, before = np.sqrt(np.maximum(moments.squares, 0)), left
            if (left > (1 + 1e-9) * before + 1e-9 * norms).any():  # no sound correction does that
                self.shortfall = "stalled"
                break
            wanted = max(1e-6 * _weakest(moments.products, moments.squares, norms), 4 * EPS)
            if error <= wanted or self.shortfall == "max_iter" or turn == MOST_ROUNDS - 1:
                break
            error = self._solve(sums := _sums(within, codes, None), wanted / 10, left)
            self.values[:, 1:] += sums[:, 1:]
        return within

    def _solve(self, sums: Array, error: float, left: Array) -> float:
        """In place. Returns the bound on the error that was reached, beside each column's norm."""
        goals = LEAST_REDUCTION * left
        if self._codes.codes[1:]:
            goals = np.maximum(goals, min(error * self._root, MOST_RESIDUAL) * self._norms)
        reached, norms = goals.copy(), np.where(self._norms > 0, self._norms, np.inf)
        n_steps, is_done = self._codes.solve(sums, reached, self._problem.options.max_iter)
        is_stuck = (reached > 100 * goals + EPS * norms).any()
        self.shortfall = "max_iter" if not is_done else "stalled" if is_stuck else None
        self.n_steps, self._reached = self.n_steps + n_steps, reached
        return math.inf if is_stuck else float((reached / norms).max()) / self._root


def _weakest(products: Array, squares: Array, norms: Array) -> float:
    """The least singular value of what is left of X, or norm of a target, beside what they were."""
    d, shares = len(products), 1 / np.where(norms > 0, norms, np.inf)
    varying = np.flatnonzero(norms[:d])
    scaled = (products[:, :d] * shares[:d] * shares[:d, None])[np.ix_(varying, varying)]
    least = np.append(np.linalg.eigvalsh(scaled)[:1], (squares * shares**2)[d:][norms[d:] > 0])
    # Below its rounding, the Gram matrix cannot tell.
    return math.sqrt(weakest) if (weakest := least.min(initial=1)) > 1e-13 else 0.0


def _sums(source: Source, codes: Codes, shift: Array | None) -> Array:
    def of_block(block: Block) -> Array:
        sums = (codes.in_block(p).sums(p.native, shift) for p in dense_pieces(block))
        return reduce(operator.iadd, sums)

    return source.reduce(of_block, operator.add)

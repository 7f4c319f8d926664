"""Fixed effects, by Frisch and Waugh: take them out of every column, and fit what is left."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from _gdcore import Crossing, Spread
from gdcore._effects import Absorbed, FixedEffect
from gdcore._result import Result
from gdcore._solvers.methods import solve_and_report
from gdcore._solvers.problem import Problem
from gdcore._solvers.stopping import warn_if_short
from gdcore._sources.base import Source
from gdcore._sources.block import Block
from gdcore._sources.factors import Factors
from gdcore._sources.views import View
from gdcore._sources.within import Within, dense_pieces
from gdcore._typing import EPS, Array

FIRST_ERROR = 1e-7  # of the effects, beside each column; its square reaches the coefficients
MOST_RESIDUAL = 1e-11  # beside each column, for the sake of the effects themselves
LEAST_REDUCTION = 1e-13  # of the residual, that one round's rounding allows
MOST_ROUNDS = 4


def fit_absorbed(names: Sequence[str | None], problem: Problem) -> Result:
    """The problem has an intercept, which the effects take over."""
    factors = Factors(source := problem.source)
    if factors.n_singletons and not factors.counts.any():
        raise ValueError(
            "every row is alone in its level of absorb, or is once the others that are have been "
            "dropped, so nothing is left to fit. Absorb a coarser factor."
        )
    counted = View(source, partial(_weights, factors)) if factors.n_singletons else source
    spread = counted.spread()
    effects = _Effects(problem, factors, spread)
    within = effects.converged()

    # A column keeps the tolerance that it had before the effects were taken out of it.
    d, tolerance = source.n_columns, problem.with_objective(ridge=0.0).scaling(spread).tolerance
    norms = np.sqrt(np.maximum(within.moments().squares[:d], 0))
    if (is_absorbed := norms <= tolerance).any() and source.finds_whole_numbers(spread):
        tolerance = problem.with_objective(ridge=0.0).scaling(spread).tolerance
        is_absorbed = norms <= (tolerance := np.maximum(tolerance, effects.rounding[:d]))
    within.settle(np.where(is_absorbed, EPS, tolerance / norms / 2), is_absorbed)

    n_levels = factors.n_levels()
    n_parameters = sum(n_levels) - (len(n_levels) - 1)
    n_nested = sum(
        n - 1 for n, nested in zip(n_levels, factors.are_nested(), strict=True) if nested
    )
    inner = replace(problem, source=within, spans_constant=False, absorbed=(n_parameters, n_nested))
    result = solve_and_report(inner.with_objective(fit_intercept=False, rcond=0.0))

    shape, within_r_squared = np.shape(result.r_squared), result.r_squared
    left = (1 - within_r_squared) * within.moments().squares[d:]
    r_squared = np.where(spread.squares[d:] > 0, 1 - left / spread.squares[d:], 1.0)
    result.r_squared, result.has_constant = r_squared if shape else r_squared.item(), True
    result.n_rows -= factors.n_singletons
    if effects.has_stalled:
        result.converged, result.stop_reason = False, "max_iter"
        warn_if_short("the search for the fixed effects", "max_iter", effects.n_steps)
    values = effects.of_targets(np.atleast_2d(result.coef)).reshape(-1, *shape)
    found = [
        FixedEffect(labels, factors.of_factor(values, k)) for k, labels in enumerate(factors.labels)
    ]
    named = {_name(names, k): found[factors.order.index(k)] for k in range(len(found))}
    result._absorbed = Absorbed(named, within_r_squared, factors.n_singletons, n_parameters)
    return result


class _Effects:
    """Those of each column of X and y, with a row for each level, after a column of weights."""

    def __init__(self, problem: Problem, factors: Factors, spread: Spread) -> None:
        self._problem, self._factors, self._mean = problem, factors, spread.mean
        self._norms = np.sqrt(np.maximum(spread.squares, 0))
        self._values = _sums(problem.source, factors, self._mean)
        self.n_steps, self.has_stalled = 0, False
        self._crossing = None
        if factors.codes[1:]:
            self._crossing = Crossing(factors.levels, factors.n_threads)

        # The error is at most the residual over the root of the least eigenvalue, for which a
        # graph that hangs together by its lightest row gives this.
        weights = factors.levels.weights if factors.is_weighted else None
        lightest = 1.0 if weights is None else weights.min(where=weights > 0, initial=math.inf)
        self._root = math.sqrt(lightest / spread.weight) if self._crossing else 1.0

    @property
    def rounding(self) -> Array:
        """The norm of what rounding may leave in each column, once its effects are taken out."""
        sizes = np.sqrt(self._values[:, 0] @ self._values[:, 1:] ** 2)
        return 64 * EPS * np.maximum(sizes, self._norms)

    def converged(self) -> Within:
        """Solve, and refine until the error is small beside the weakest direction that is left."""
        source, factors, norms = self._problem.source, self._factors, self._norms
        error = self._solve(self._values, FIRST_ERROR, norms)
        for turn in range(MOST_ROUNDS):
            within = Within(source, factors, self._mean, self._values)
            moments = within.moments()
            wanted = max(1e-6 * _weakest(moments.products, moments.squares, norms), 4 * EPS)
            if error <= wanted or self.has_stalled or turn == MOST_ROUNDS - 1:
                break
            sums = _sums(within, factors, None)
            error = self._solve(sums, wanted / 10, np.sqrt(np.maximum(moments.squares, 0)))
            self._values[:, 1:] += sums[:, 1:]
        return within

    def _solve(self, sums: Array, error: float, left: Array) -> float:
        """In place. Returns the bound on the error that was reached, beside each column's norm."""
        goals = min(error * self._root, MOST_RESIDUAL) * self._norms
        goals = np.maximum(goals, LEAST_REDUCTION * left)
        if self._crossing:
            n_steps, is_done = self._crossing.solve(sums, goals, self._problem.options.max_iter)
            self.n_steps, self.has_stalled = self.n_steps + n_steps, not is_done
        else:
            sums[:, 1:] /= np.where(sums[:, :1] > 0, sums[:, :1], 1)
            goals = LEAST_REDUCTION * left
        return float((goals / np.where(self._norms > 0, self._norms, np.inf)).max()) / self._root

    def of_targets(self, coef: Array) -> Array:
        """In the data's units. Each later factor has a mean of zero wherever it hangs together."""
        factors, units = self._factors, self._problem.units
        coef = units.parameters(np.insert(coef, 0, 0, 1), inverse=True)[:, 1:]
        mixing = np.vstack([-coef.T, np.eye(len(coef))])
        values, weights = np.einsum("lj,jt->lt", self._values[:, 1:], mixing), self._values[:, 0]
        first = factors.of_factor(values, 0)
        first += self._mean @ mixing
        for k in range(1, len(factors.labels)):
            assert self._crossing
            of_first, of_own = self._crossing.components(k)
            own, own_weights = factors.of_factor(values, k), factors.of_factor(weights, k)
            totals = np.maximum(np.bincount(of_own, own_weights), 1e-300)
            means = np.transpose([np.bincount(of_own, own_weights * v) / totals for v in own.T])
            own -= means[of_own]
            first += means[of_first]
        values[factors.counts == 0] = np.nan
        return units.targets(values)


def _weakest(products: Array, squares: Array, norms: Array) -> float:
    """The least singular value of what is left of X, or norm of a target, beside what they were."""
    d, shares = len(products), 1 / np.where(norms > 0, norms, np.inf)
    varying = np.flatnonzero(norms[:d])
    scaled = (products[:, :d] * shares[:d] * shares[:d, None])[np.ix_(varying, varying)]
    least = np.append(np.linalg.eigvalsh(scaled)[:1], (squares * shares**2)[d:][norms[d:] > 0])
    # Below its rounding, the Gram matrix cannot tell.
    return math.sqrt(weakest) if (weakest := least.min(initial=1)) > 1e-13 else 0.0


def _weights(factors: Factors, block: Block) -> Array | None:
    return factors.in_block(block).weights


def _sums(source: Source, factors: Factors, shift: Array | None) -> Array:
    def of_block(block: Block) -> Array:
        sums = (factors.in_block(p).sums(p.native, shift) for p in dense_pieces(block))
        return reduce(operator.iadd, sums)

    return source.reduce(of_block, operator.add)


def _name(names: Sequence[str | None], k: int) -> str:
    are_whole = k < len(names) and names[k] and names.count(names[k]) == 1
    return str(names[k]) if are_whole else f"factor{k}"

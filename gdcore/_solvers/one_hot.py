"""One-hot factors beside a few other columns, solved as fixed effects are.

The effects' solver and a factor of what it leaves of the other columns make an approximate inverse
of H. Its ties are known from the structure, so each step is the shortest, and the rank is exact.
Corrections from the true gradient then bring the solution to the tolerance.
"""

import math
from dataclasses import replace

import numpy as np

import _gdcore
from _gdcore import Solution, Spread
from gdcore._errors import Stop
from gdcore._solvers.closed_form import factorise
from gdcore._solvers.costs import can_factor
from gdcore._solvers.curvature import Curvature
from gdcore._solvers.effects import Effects
from gdcore._solvers.problem import Problem
from gdcore._solvers.rank import null_directions
from gdcore._solvers.shortest import Shortener
from gdcore._sources.coded import Coded
from gdcore._sources.codes import Codes
from gdcore._sources.indicators import as_one_hot
from gdcore._sources.table import Table
from gdcore._typing import EPS, Array, PerColumn

FIRST_REDUCTION = 1e-12  # of the effects' residual
LATER_REDUCTION = 1e-5
CLEAR_OF_ROUNDING = 1e11
LEAST_CONTRACTION = 0.03  # that is assumed of a correction, however well the last one did


def solve_one_hot(problem: Problem) -> Solution | None:
    """None unless the rows have this shape, and it explains every tie."""
    source = problem.source
    assert isinstance(source, Table)
    if not (parts := as_one_hot(source)):
        return None
    spread = problem.about_origin(source.spread())
    try:
        solution = _refined(problem, spread, _Inverse(problem, *parts))
    except Stop:
        return None
    problem.spans_constant = True
    return solution


class _Inverse:
    """Its vectors have an entry for each of the other columns, and then for each level."""

    def __init__(self, problem: Problem, X: Coded, rest: Table) -> None:
        self._X, self._m, self._max_steps = X, len(X.numbers), problem.options.max_iter
        self.codes = codes = Codes(
            X.codes, X.first_codes, rest.whole().weights, rest.origin.n_threads
        )
        self._level_weights = weights = codes.level_weights()
        self._absent = np.flatnonzero((X.places[self._m :] < 0) & (weights > 0))
        self._factors_of_absent = np.searchsorted(X.first_codes, self._absent, "right") - 1
        self._complete = np.setdiff1d(range(len(X.codes)), self._factors_of_absent)
        self._has_intercept = problem.objective.fit_intercept
        if not (self._has_intercept or len(self._complete)):
            raise Stop("the factors span less than their effects would")

        ties = np.empty((0, len(X.places)))
        if X.numbers:
            is_factor_at_hand = can_factor(problem.source.schema)
            problem = replace(problem, source=rest)
            effects = Effects(problem, codes, problem.about_origin(rest.spread()))
            problem = replace(problem, source=effects.within())
            if effects.shortfall:
                raise Stop(effects.shortfall)
            self._rest = factorise(
                problem.with_objective(fit_intercept=False, rcond=0.0), None, 1e-4
            )
            self._effects = effects.values[:, 1 : 1 + self._m]
            ties = _with_levels(null_directions(self._rest), effects)
            if len(ties) and is_factor_at_hand and rest.rounding_eps().max() > EPS:
                raise Stop("only a factor of all the columns settles a rounded tie")
        self.shorten = Shortener(codes, ties, self._m + self._absent, self._has_intercept)
        self.n_steps = 0

    def apply(self, gradient: Array, reduction: float, floors: PerColumn = 0.0) -> Array:
        """The shortest steps. No residual needs to fall below its entry in `floors`."""
        m, weights = self._m, self._level_weights
        gradient = self._spread_out(gradient)
        sums = np.ascontiguousarray(np.column_stack([weights, gradient[:, m:].T]))
        sizes = np.sqrt(
            np.einsum("tl,l->t", gradient[:, m:] ** 2, 1 / np.where(weights, weights, np.inf))
        )
        reached = (goals := np.maximum(reduction * sizes, floors)).copy()
        n_steps, is_done = self.codes.solve(sums, reached, self._max_steps)
        self.n_steps += 1 + n_steps
        if not is_done or (reached > 1e3 * goals + 1e-150).any():
            raise Stop("max_iter")
        steps = np.hstack([gradient[:, :m], sums[:, 1:].T])
        if m:
            steps[:, :m] -= np.einsum("tl,lj->tj", gradient[:, m:], self._effects)
            steps[:, :m] = self._rest.apply(steps[:, :m])
            steps[:, m:] -= np.einsum("tj,lj->tl", steps[:, :m], self._effects)
        return self._gathered(self.shorten(steps))

    def shortest(self, coef: Array) -> Array:
        """Of the coefficients that the known ties make equal to these."""
        return self._gathered(self.shorten(self._placed(coef)))

    def _placed(self, rows: Array) -> Array:
        return np.pad(rows, ((0, 0), (0, 1))).take(self._X.places, 1)

    def _spread_out(self, gradient: Array) -> Array:
        """A level without a column gets what the others of its factor leave of the total."""
        gradient = self._placed(gradient)
        totals = np.add.reduceat(gradient[:, self._m :], self._X.first_codes[:-1], 1)
        whole = 0 if self._has_intercept else totals[:, self._complete[:1]]
        gradient[:, self._m + self._absent] = whole - totals[:, self._factors_of_absent]
        return gradient

    def _gathered(self, rows: Array) -> Array:
        columns = np.empty((len(rows), self._X.n_columns + 1))  # the last is for absent levels
        columns[:, self._X.places] = rows
        return columns[:, :-1]


def _with_levels(ties: Array, effects: Effects) -> Array:
    """Ties that hold within the levels, with what the levels must do to make up for them."""
    if not len(ties):
        return np.empty((0, ties.shape[1] + len(effects.values)))
    m = ties.shape[1]
    made_up = -np.einsum("qj,lj->ql", ties, effects.values[:, 1 : 1 + m])
    sizes = np.sqrt(np.einsum("ql,l->q", made_up**2, effects.values[:, 0]))
    rounding = abs(ties) @ effects.rounding[:m]
    # The rounding of large columns must not decide a tie with the levels.
    made_up[sizes <= rounding] = 0
    if ((sizes > rounding) & (sizes < CLEAR_OF_ROUNDING * rounding)).any():
        raise Stop("dependent_columns")
    return np.hstack([ties, made_up])


def _refined(problem: Problem, spread: Spread, inverse: _Inverse) -> Solution:
    source, scaling = problem.source, problem.scaling(spread)
    scale, d = scaling.scale, source.n_columns
    iterate = _gdcore.Iterate(spread, scaling)
    iterate.observe(source.gradient(iterate.parameters, spread.shift))
    iterate.subtract(_first_steps(problem, spread, scale, inverse, iterate.gradient) * (scale > 0))
    # Even a compensated gradient is rounding below this.
    floors = 1e3 * EPS**2 * np.sqrt(spread.squares[d:] + spread.weight * spread.mean[d:] ** 2)
    last_size = 1.0

    def correct(_: bool) -> tuple[float, float, float, float]:
        nonlocal last_size
        iterate.observe(source.compensated(*iterate.unshifted()))
        iterate.subtract(inverse.apply(iterate.gradient, LATER_REDUCTION, floors) * (scale > 0))
        size, energy = iterate.last_step
        contraction, last_size = math.sqrt(size / max(last_size, 1e-300)), size
        error = size * max(contraction, LEAST_CONTRACTION)
        return error, 0.0, LATER_REDUCTION * iterate.loss_at_stake, energy

    if not _gdcore.refine(correct, problem.options.tol):
        raise Stop("stalled")
    high, low = iterate.unshifted()
    squares, rank = iterate.residual_squares.copy(), inverse.shorten.rank
    return Solution(
        high, squares, spread, "cg", "tolerance", True, inverse.n_steps, rank, parameters_low=low
    )


def _first_steps(
    problem: Problem, spread: Spread, scale: Array, inverse: _Inverse, gradient: Array
) -> Array:
    """Three factors can be tied in ways that no two show, so two probes are solved for as well.

    Random coefficients hold a share near one of each such tie, which their product with H loses.
    Both miss it once in 1e8.
    """
    if len(inverse.codes.codes) < 3:
        return inverse.apply(gradient, FIRST_REDUCTION)
    coef = _gdcore.probe_vector(2 * len(scale)).reshape(2, -1) / np.where(scale, scale, np.inf)
    products = Curvature(problem, spread, scale).times(coef)
    steps = inverse.apply(np.vstack([products, gradient]), FIRST_REDUCTION)
    if not np.square((inverse.shortest(coef) - steps[:2]) * scale).sum() < 1e-8:
        raise Stop("dependent_columns")
    return steps[2:]

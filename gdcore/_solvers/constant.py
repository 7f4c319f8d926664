"""Whether, without an intercept, some columns add up to a constant, as full one-hot coding does.

R² is then measured about the mean. The full test is as dear as an unpenalised fit, which among many
columns can be hundreds of times dearer than a penalised one. There, only neighbours are tried.
"""

from collections.abc import Iterator

import numpy as np

from _gdcore import Moments, Solution, Spread, probe_vector
from gdcore._solvers import costs
from gdcore._solvers.closed_form import factorise
from gdcore._solvers.curvature import Curvature, Directions, by_diagonal
from gdcore._solvers.problem import Problem
from gdcore._typing import Array

RUN_TOLERANCE = 1e-6  # shares may be stored in float32, and their means summed in it


def find_constant(problem: Problem, solution: Solution | None = None) -> None:
    """Set `problem.spans_constant`. A solution saves some or all of the work."""
    if problem.spans_constant is None and not problem.objective.fit_intercept:
        problem.spans_constant = _spans_constant(problem, solution)


def _spans_constant(problem: Problem, solution: Solution | None) -> bool:
    objective, d, rank = problem.objective, problem.source.n_columns, None
    is_exact = False
    if solution and solution.converged and not objective.is_penalised and objective.rcond is None:
        # With a constant the residuals sum to zero, which rules out nearly all other data.
        if not solution.has_centred_residuals(max(1e-5, 100 * problem.options.tol)):
            return False
        is_exact, rank = True, solution.rank

    spread = solution.spread if solution else problem.source.spread().uncentred()
    centred = spread.centred
    assert centred
    problem = problem.with_objective(ridge=0.0, lengths=None, rcond=None, kinks=None)
    scaling = problem.scaling(spread)
    if problem.scaling(centred).n_varying < scaling.n_varying or rank == spread.n_weighted:
        return True
    if (np.sqrt(spread.weight) * abs(centred.mean[:d]) <= 1e-8 * scaling.scale).all():
        return False
    solver = solution.solver if solution else None
    if not (is_exact and solver) and not (d <= costs.FEW_COLUMNS and d < spread.n_weighted):
        return _has_constant_run(problem, spread) or (is_exact and _fits_ones(problem, spread))

    # Centring takes a dimension from the columns only if they span the constant.
    summary = solver.summary.centred if solver else centred
    moments = summary if isinstance(summary, Moments) else None
    centred_rank = factorise(problem.with_objective(fit_intercept=True), moments, 1.0).rank or 0
    if centred_rank == scaling.n_varying:
        return False
    return centred_rank < (rank or factorise(problem, moments, 1.0).rank or 0)


def _has_constant_run(problem: Problem, spread: Spread) -> bool:
    """Whether neighbouring columns add up to one. It takes two passes, or more often none."""
    centred, d, random_sums = spread.centred, problem.source.n_columns, None
    assert centred
    scale = np.sqrt(centred.squares[:d])

    def measure(coef: Array) -> tuple[Array, Array]:
        if problem.source.schema.can_reread:
            return Curvature(problem, centred, scale).measure(coef[None])
        R = problem.source.triangle().rows[:, :d]
        return (R @ coef @ R)[None], np.square(R @ coef).sum(keepdims=True)

    for factors, starts, stops in _runs_of_mean_one(spread, d):
        if random_sums is None:
            random_sums = measure(probe_vector(d) / np.where(scale > 0, scale, np.inf))[0][0]
        # A constant has no centred product with a random vector. The best run is then checked.
        totals = np.append(0, np.cumsum(factors * random_sums))
        best, coef = abs(totals[stops] - totals[starts]).argmin(), np.zeros(d)
        run = slice(starts[best], stops[best])
        coef[run] = factors[run]
        if measure(coef)[1][0] < RUN_TOLERANCE**2 * spread.weight:
            return True
    return False


def _runs_of_mean_one(spread: Spread, d: int) -> Iterator[tuple[Array, Array, Array]]:
    """The factors, starts and stops of such runs: of indicators of any height, shares, percents."""
    assert spread.centred
    mean, squares = spread.centred.mean[:d], spread.squares[:d]
    for factors in (mean * spread.weight / np.where(squares > 0, squares, np.inf), 1.0, 0.01):
        shares = factors * mean
        is_share = (shares >= 0) & (shares <= 1)
        levels = np.append(0, np.cumsum(np.where(is_share, shares, 2)))
        stops = np.searchsorted((levels[1:] + levels[:-1]) / 2, levels + 1)  # the nearest
        if len(starts := np.flatnonzero(abs(levels[stops] - levels - 1) < RUN_TOLERANCE)):
            yield factors * is_share, starts, stops[starts]


def _fits_ones(problem: Problem, spread: Spread) -> bool:
    """Regress ones on the columns, by conjugate directions."""
    assert spread.centred
    scaling, d = problem.scaling(spread), problem.source.n_columns
    sums = spread.weight * spread.centred.mean[None, :d] * (scaling.scale > 0)
    coef = Directions(sums, by_diagonal(scaling.scale)).solve(
        Curvature(problem, spread, scaling.scale).times, 1e-12, problem.options.max_iter
    )
    squares = problem.source.gradient(np.append(-1, coef)[None], None, observed=False).item(0)
    return squares < max(1e-19 * spread.weight, ((coef * scaling.tolerance) ** 2).sum())

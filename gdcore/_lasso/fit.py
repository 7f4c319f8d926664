"""From a problem with an L1 penalty or bounds to its results."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from _gdcore import Solution, Spread, cost_factor
from gdcore._lasso.designs import Design, design_for
from gdcore._lasso.path import Point, follow
from gdcore._lasso.terms import Terms
from gdcore._result import Result
from gdcore._solvers.constant import find_constant
from gdcore._solvers.problem import Problem
from gdcore._solvers.stopping import warn_if_short
from gdcore._sources.block import Origin
from gdcore._sources.table import Table
from gdcore._typing import Array

METHOD = "active_set"
PATH_TOL = 1e-9  # which products alone can meet, unless the columns lie very close together


def fit_lasso(problem: Problem) -> Result:
    """One fit."""
    return fit_path(problem, np.ones(1))[0]


def fit_path(problem: Problem, multiples: Array, design: Design | None = None) -> list[Result]:
    """A fit for each multiple of the L1 penalty."""
    order = np.argsort(-multiples, kind="stable")
    results = report(problem, *solve_paths(problem, multiples[order], design))
    return [results[k] for k in np.argsort(order)]


def solve_paths(
    problem: Problem, multiples: Array, design: Design | None = None
) -> tuple[Spread, list[list[Point]]]:
    """The path of each target, through multiples that fall."""
    factors = np.column_stack([multiples, np.ones(len(multiples))])
    if not problem.source.schema.can_reread:
        return _from_triangle(problem, factors)
    design = design or design_for(problem, len(factors))
    return design.spread, _follow_targets(problem, design, factors)


def report(problem: Problem, spread: Spread, paths: list[list[Point]]) -> list[Result]:
    """A result for each penalty."""
    warn_of_shortfall(point for path in paths for point in path)
    parameters = np.empty((len(paths[0]), len(paths), 1 + problem.source.n_columns))
    for target, path in enumerate(paths):
        for row, point in zip(parameters[:, target, 1:], path, strict=True):
            row[:] = point.coef
        parameters[:, target, 0] = intercepts(spread, parameters[:, target, 1:], target)
    squares = np.array([[point.squares for point in path] for path in paths]).T.copy()
    outcomes = map(_outcome, zip(*paths, strict=True))
    solutions = [
        Solution(parameters[k], squares[k], spread, METHOD, *outcome)
        for k, outcome in enumerate(outcomes)
    ]
    find_constant(problem, solutions[0])
    results = list(map(problem.result, solutions))
    _add_kinks(problem, spread, results, [point.factors.item(0) for point in paths[0]])
    return results


def warn_of_shortfall(points: Iterable[Point]) -> None:
    """Once, for the first that has not converged."""
    if short := next((point for point in points if point.stop_reason != "tolerance"), None):
        warn_if_short("the search for the active set", short.stop_reason, short.n_steps)


def duality_gap(problem: Problem, point: Point, target: int) -> float:
    """Of half the objective, as scikit-learn takes it: at the residuals, scaled to be feasible."""
    terms, coef = Terms.of(problem, target).times(point.factors), point.coef
    slopes = point.gradient + terms.ridge * coef
    steepest = np.where(terms.lower < 0, abs(slopes), -slopes)
    share = min((terms.l1 / steepest)[(steepest > 0) & (terms.l1 > 0)].min(initial=1), 1)
    squares = point.squares + terms.ridge @ coef**2
    return max(squares * (1 - share) ** 2 / 2 + terms.l1 @ abs(coef) + share * slopes @ coef, 0)


def _follow_targets(problem: Problem, design: Design, factors: Array) -> list[list[Point]]:
    n_targets = problem.source.n_targets
    starts = [None] * n_targets if problem.options.coef_init is None else problem.start()[:, 1:]
    return [follow(design, t, Terms.of(problem, t), factors, starts[t]) for t in range(n_targets)]


def greatest_multiple(problem: Problem, design: Design) -> float:
    """The least multiple of the L1 penalty that leaves each coefficient as near zero as may be."""
    greatest = 0.0
    for target in range(problem.source.n_targets):
        terms = Terms.of(problem, target)
        rest = terms.nearest(0.0)
        origin = design.first_origin(rest, target)
        if (origin.coef != rest).any():
            (origin,) = design.measure(rest[None], target, None)
        greatest = max(greatest, terms.greatest_factor(origin.gradient, design.norms))
        is_beyond_range = not (terms.l1 > 1e-300).all() or (terms.l1 == 1e300).any()
        if is_beyond_range or not (greatest == 0 or 1e-300 < greatest < 1e300):
            raise ValueError("the L1 penalties for this data lie beyond float64; rescale X or y")
    return greatest * (1 + 1e-11)  # clear of the gradient's rounding


def intercepts(spread: Spread, coef: Array, target: int) -> Array:
    """Those that go with each row of `coef`."""
    d = coef.shape[-1]
    shifted, rest = (
        means[d + target] - np.einsum("...j,j", coef, means[:d])
        for means in (spread.shift, spread.offset)
    )
    return shifted + rest


def _from_triangle(problem: Problem, factors: Array) -> tuple[Spread, list[list[Point]]]:
    """Rows that were read once: their QR factor is a small table with the same solutions."""
    triangle, d = problem.about_origin(problem.source.triangle()), problem.source.n_columns
    X = triangle.rows[:, :d] * (problem.with_objective(ridge=0.0).scaling(triangle).scale > 0)
    y = np.vstack([triangle.rows[:, d:], triangle.leftover])
    origin = Origin(1, triangle.storage_eps, is_rescaled=True)
    table = Table.of_values(np.pad(X, ((0, 1), (0, 0))), y, None, origin)
    inner = replace(problem, source=table).with_objective(fit_intercept=False)
    return triangle, _follow_targets(inner, design_for(inner, len(factors)), factors)


def _outcome(points: Sequence[Point]) -> tuple[str, bool, int]:
    reason, n_steps = "tolerance", 0
    for point in points:
        reason = reason if point.stop_reason == "tolerance" else point.stop_reason
        n_steps = max(n_steps, point.n_steps)
    return reason, reason == "tolerance", n_steps


def _add_kinks(
    problem: Problem, spread: Spread, results: list[Result], multiples: list[float]
) -> None:
    kinks, units = problem.objective.kinks, problem.units
    bounds = (kinks.lower, kinks.upper) if kinks.has_bounds else None
    share = cost_factor(problem.objective.cost, units.weights(spread.weight))
    for result, multiple in zip(results, multiples, strict=True):
        result.l1, result.bounds = kinks.l1 * multiple, bounds
        if units.is_rescaled:  # where a bound may have underflowed
            result.coef = result.coef.clip(kinks.lower, kinks.upper)
        result.loss += float(np.add.reduce(result.l1 * share * abs(result.coef), None))

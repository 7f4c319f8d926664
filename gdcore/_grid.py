"""The cost at every point of a grid."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from _gdcore import Solution, Triangle, cost_factor, triangulate
from gdcore import _options
from gdcore._result import Result
from gdcore._solvers.constant import find_constant
from gdcore._solvers.problem import Problem
from gdcore._sources.inputs import as_parameter
from gdcore._sources.opening import fitting_columns, open_source
from gdcore._twofold import two_product, two_sum
from gdcore._typing import Array

MOST_POINTS = 10_000_000
FINALISTS = 8


def grid_search(
    X: Any,
    y: Any,
    axes: Sequence[Any],
    *,
    cost: str = "mse",
    sample_weight: Any = None,
    ridge: Any = 0.0,
    fit_intercept: bool = True,
    n_threads: int | None = None,
) -> Result:
    """Try every combination of the given parameter values, from one summary of the rows.

    Parameters
    ----------
    X, y, sample_weight, ridge, fit_intercept, n_threads
        As for `fit`, with one target.
    axes : sequence of 1-D arrays
        The values to try for each parameter: the intercept, if there is one, then each
        coefficient. The grid may have up to ten million points.
    cost : {"mse", "sse", "half_sse"}

    Returns
    -------
    Result
        The best point. `grid_losses` holds every point's cost, without the axes of one value.
        `converged` is False, since a grid cannot tell how near the minimum it came.

    Examples
    --------
    >>> grid_search([1, 2], [2, 3], [[0, 1, 2], [0, 1, 2]]).coef
    array([1.])
    """
    axes = list(axes) if np.iterable(axes) else [axes]
    if not all(np.ndim(axis) == 1 and len(axis) for axis in axes):
        raise ValueError("axes must hold one sequence of values for each parameter")
    _require_few_points([len(axis) for axis in axes])
    values = [as_parameter(f"axes[{k}]", axis, (len(axis),)) for k, axis in enumerate(axes)]

    objective = _options.objective(ridge, fit_intercept, None, cost)
    source = open_source(X, y, sample_weight, n_threads)
    problem = Problem(source, fitting_columns(ridge, objective, source.schema))
    if source.n_targets != 1:
        raise ValueError(f"y must be one target; got {source.n_targets}")
    if len(values) != source.n_columns + objective.fit_intercept:
        first = "the intercept and " if fit_intercept else ""
        raise ValueError(
            f"axes must cover {first}{source.n_columns} coefficients; got {len(values)} axes"
        )
    values = values if fit_intercept else [np.zeros(1), *values]
    return problem.solve(lambda problem: _search(problem, values))


def _require_few_points(sizes: list[int]) -> None:
    if (n_points := math.prod(sizes)) <= MOST_POINTS:
        return
    count = f"{n_points:,}" if n_points < 1e18 else f"about 10^{math.log10(n_points):.0f}"
    if len(sizes) > 1 and len(set(sizes)) == 1:
        count = f"{sizes[0]}^{len(sizes)} ({count})"
    raise ValueError(
        f"the grid has {count} points, and grid_search takes at most {MOST_POINTS:,}. "
        "Use fewer values, or gdcore.fit, which finds the exact minimum."
    )


def _search(problem: Problem, axes: list[Array]) -> Result:
    source, units = problem.source, problem.units
    if units.is_rescaled:
        axes = [units.parameters(axis[:, None], inverse=True)[:, k] for k, axis in enumerate(axes)]
    triangle = problem.about_origin(source.triangle())
    penalties = np.append(0, np.broadcast_to(problem.objective.ridge, source.n_columns))
    objective = _centred_squares(triangle, axes[1:], penalties[1:])[None]
    objective = (objective + triangle.weight * _mean_residuals(triangle, axes) ** 2).ravel()
    objective[np.isnan(objective)] = np.inf  # terms that overflowed

    # A pass over the data settles near ties, and gives the loss of a close fit all its digits.
    nearest = np.argpartition(objective, min(FINALISTS, objective.size) - 1)[:FINALISTS]
    slack = 1e-9 * objective.min() + 1e-20 * triangle.squares[-1]
    nearest = np.sort(nearest[objective[nearest] <= objective.min() + slack])
    points = np.array([_point(axes, index) for index in nearest])
    squares = np.array([source.compensated(p[None], 0 * p[None]).item(0) for p in points])
    objective[nearest] = squares + ((np.sqrt(penalties) * points) ** 2).sum(1)
    best = [objective[nearest].argmin()]

    solution = Solution(
        points[best], squares[best], triangle, "grid", "grid", False, objective.size
    )
    find_constant(problem, solution)
    result = problem.result(solution)
    objective *= cost_factor(problem.objective.cost, triangle.weight)
    losses = units.cost(objective)
    result.grid_losses = losses.reshape([len(axis) for axis in axes if len(axis) > 1] or 1)
    return result


def _point(axes: list[Array], index: int) -> list[float]:
    point = []
    for axis in reversed(axes):
        index, position = divmod(index, len(axis))
        point.append(axis[position])
    return point[::-1]


def _centred_squares(triangle: Triangle, axes: list[Array], penalties: Array) -> Array:
    """|R coef - c|^2 and the penalty, at each point. As a sum of squares it cannot cancel."""
    d = len(axes)
    free = [j for j, axis in enumerate(axes) if len(axis) > 1][::-1]
    fixed = np.array([axis[0] * (len(axis) == 1) for axis in axes])
    c = triangle.rows[:, d] - triangle.rows[:, :d] @ fixed
    # Triangular in the reversed free columns, each further axis completes the last row.
    rows, left = triangulate(np.column_stack([triangle.rows[:, free], c]), len(free))
    totals = left + triangle.leftover**2 + ((np.sqrt(penalties) * fixed) ** 2).sum()
    residuals = -rows[None, :, -1]
    for k, j in reversed(list(enumerate(free))):
        residuals = residuals[:, None] + axes[j][:, None] * rows[: k + 1, k]
        totals = totals[:, None] + residuals[..., k] ** 2 + (math.sqrt(penalties[j]) * axes[j]) ** 2
        totals, residuals = totals.ravel(), residuals[..., :k].reshape(totals.size, k)
    return totals


def _mean_residuals(triangle: Triangle, axes: list[Array]) -> Array:
    """The mean of the residuals at each point, in double-double, since large means cancel in it."""
    high, low = two_sum(axes[0], -triangle.shift[-1])
    low = low - triangle.offset[-1]
    for axis, shift, offset in zip(axes[1:], triangle.shift, triangle.offset, strict=False):
        term, term_low = two_product(axis, shift)
        high, error = two_sum(high[:, None], term)
        high, low = high.ravel(), (error + low[:, None] + (term_low + axis * offset)).ravel()
    return (high + low).reshape(len(axes[0]), -1)

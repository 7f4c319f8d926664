"""The cost at every point of a grid."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gdcore import _options
from gdcore._result import Result
from gdcore._solvers.problem import Problem, Solution
from gdcore._sources.inputs import as_parameter
from gdcore._sources.opening import open_source
from gdcore._sources.summaries import Moments
from gdcore._typing import Array

MOST_POINTS = 10_000_000


def grid_search(
    X: Any,
    y: Any,
    axes: Sequence[Any],
    *,
    cost: str = "mse",
    sample_weight: Any = None,
    ridge: float = 0.0,
    fit_intercept: bool = True,
    n_threads: int | None = None,
) -> Result:
    """Try every combination of the given parameter values, from one moments pass.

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

    source = open_source(X, y, sample_weight, n_threads)
    problem = Problem(
        source,
        _options.number("ridge", ridge, zero_allowed=True),
        _options.flag("fit_intercept", fit_intercept),
        cost=_options.choice("cost", cost, _options.COSTS),
    )
    if source.n_targets != 1:
        raise ValueError(f"y must be one target; got {source.n_targets}")
    if len(values) != source.n_columns + problem.fit_intercept:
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
    source, exponents = problem.source, problem.parameter_exponents()[0]
    axes = [np.ldexp(axis, -exponent) for axis, exponent in zip(axes, exponents, strict=True)]
    moments = problem.about_origin(source.moments())
    penalties = np.append(0, np.broadcast_to(problem.penalty, source.n_columns))
    objective = _objective_on_grid(moments, penalties, axes)

    best: list[float] = []
    index = int(objective.argmin())
    for axis in reversed(axes):
        index, position = divmod(index, len(axis))
        best.insert(0, axis[position])
    parameters = np.array([best])
    squares = objective.min() - parameters**2 @ penalties
    if moments.noise * objective.max() > 1e-9 * squares[0]:  # too close a fit to subtract
        squares = source.gradient(parameters, None)[:, 0]

    result = problem.result(
        Solution(parameters, squares, moments, "grid", "grid", False, objective.size)
    )
    objective *= _options.cost_factor(problem.cost, moments.weight)
    losses = np.ldexp(objective, 2 * exponents[0] + problem.weight_exponent)
    result.grid_losses = losses.reshape([len(axis) for axis in axes if len(axis) > 1] or 1)
    return result


def _objective_on_grid(moments: Moments, penalties: Array, axes: list[Array]) -> Array:
    """The penalised sum of squares, expanded about the grid's middle one axis at a time."""
    d, middle = len(axes) - 1, np.array([axis[len(axis) // 2] for axis in axes])
    lever = np.append(1, moments.mean[:d])
    centred = np.pad(moments.products[:, :d], (1, 0)) + np.diag(penalties)
    cross, bias = np.append(0, moments.products[:, d]), lever @ middle - moments.mean[d]

    free = [k for k, axis in enumerate(axes) if len(axis) > 1]
    curvature = (centred + moments.weight * np.outer(lever, lever))[np.ix_(free, free)]
    values = (
        moments.squares[d:] + middle @ (centred @ middle - 2 * cross) + moments.weight * bias**2
    )
    slopes = (centred @ middle - cross + moments.weight * bias * lever)[None, free]
    for j, k in enumerate(free):
        steps = axes[k] - middle[k]
        values = (values[:, None] + steps * (2 * slopes[:, :1] + curvature[j, j] * steps)).ravel()
        slopes = slopes[:, None, 1:] + steps[:, None] * curvature[j, j + 1 :]
        slopes = slopes.reshape(len(values), len(free) - j - 1)
    return np.maximum(values, 0, out=values)

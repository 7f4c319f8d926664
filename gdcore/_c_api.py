"""The table that gdcore.h imports, and the rare cases of its `fit`."""

from typing import Any

import _gdcore
from _gdcore import Solution
from gdcore import _options
from gdcore._solvers.closed_form import closed_form
from gdcore._solvers.problem import Problem
from gdcore._sources.opening import open_source
from gdcore._typing import Array


def _fit(
    X: Array, y: Array, weights: Array | None, ridge: Any, intercept: bool, n_threads: int | None
) -> Solution:
    source = open_source(X, y, weights, n_threads)
    return Problem(source, _options.objective(ridge, intercept)).solve(_in_data_units)


def _in_data_units(problem: Problem) -> Solution:
    solution = closed_form(problem)
    solution.parameters = problem.units.parameters(solution.parameters)
    solution.residual_squares = problem.units.squares(solution.residual_squares)
    return solution


table = _gdcore.whole_api(_fit)

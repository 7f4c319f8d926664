"""The singular values of X, from whatever factor is at hand."""

import numpy as np

from _gdcore import Solver, Triangle
from gdcore._solvers.problem import Problem
from gdcore._solvers.wide import WideRows
from gdcore._typing import Array

JACOBI_COLUMNS = 12  # with more, LAPACK is the quicker


def singular_values(problem: Problem, solver: Solver | None = None) -> Array:
    """Those of the weighted X, centred if there is an intercept. `solver` has no penalty."""
    source, d = problem.source, problem.source.schema.n_columns
    if solver and solver.has_every_column:
        if d <= JACOBI_COLUMNS and not problem.units.is_rescaled:
            return solver.singular_values()
        scaled, reciprocals = solver.factor()
        rows = scaled / reciprocals
    elif solver and isinstance(summary := solver.summary, Triangle):
        rows = summary.rows[:, :d]
    elif source.schema.is_wide:
        rows = WideRows(problem).formed()
    else:
        rows = problem.about_origin(source.triangle()).rows[:, :d]
    return np.linalg.svd(problem.units.columns(rows), compute_uv=False)

"""From a plan to its solver."""

import numpy as np

from _gdcore import Solution
from gdcore._result import Result
from gdcore._solvers.closed_form import closed_form
from gdcore._solvers.conjugate import conjugate_directions
from gdcore._solvers.constant import find_constant
from gdcore._solvers.costs import can_factor, factor_accuracy, plan, prefers_one_hot, steps_for_ties
from gdcore._solvers.dense_columns import solve_apart
from gdcore._solvers.descent import DescentOptions, descend
from gdcore._solvers.diagnostics import examine
from gdcore._solvers.one_hot import solve_one_hot
from gdcore._solvers.problem import Problem
from gdcore._solvers.standard_errors import with_standard_errors
from gdcore._solvers.stopping import StoppingRule, warn_if_short
from gdcore._sources.base import Source
from gdcore._sources.table import Table

SAMPLE_ROWS = 128


def solve_and_report(problem: Problem) -> Result:
    """A whole fit, with any standard errors."""
    if problem.options.cov_type:
        problem.source.sums_log_weights = True
        return with_standard_errors(
            problem, run_method(problem, factor_accuracy(problem.source.schema))
        )
    return problem.result(run_method(problem))


def run_method(problem: Problem, accuracy: float = 1.0) -> Solution:
    """Solve, and warn of a shortfall. A caller that needs a good factor gets the closed form."""
    source, options = problem.source, problem.options
    if options.callback:  # which is shown R² too
        find_constant(problem)
    route = plan(source.schema, options, accuracy < 1)
    if accuracy == 1 and (found := _by_structure(problem)):
        solution = found
    elif route == "closed_form" or (route == "cg while quick" and _seems_correlated(source)):
        solution = closed_form(problem, None, accuracy)
    elif route == "gd":
        solution = descend(problem, DescentOptions(StoppingRule(options.tol, options.max_iter)))
    else:
        solution = conjugate_directions(problem, may_switch=options.method == "auto")
    examine(problem, solution)
    if not solution.converged:
        warn_if_short(f"method {solution.method!r}", solution.stop_reason, solution.n_iter)
    return solution


def _by_structure(problem: Problem) -> Solution | None:
    """For sparse rows in memory that have one-hot factors, or a few full columns."""
    source, objective, options = problem.source, problem.objective, problem.options
    if source.schema.n_stored is None or options.method != "auto" or not isinstance(source, Table):
        return None
    extras = objective.rcond, objective.lengths, options.coef_init, options.callback
    if objective.is_penalised or any(extra is not None for extra in extras):
        return None
    found = solve_one_hot(problem) if prefers_one_hot(source.schema) else None
    is_factor_dear = not can_factor(source.schema) or steps_for_ties(source.schema)
    return found or (solve_apart(problem) if is_factor_dear else None)


def _seems_correlated(source: Source) -> bool:
    """Whether a few rows show that the curvatures are far from equal.

    For standardised rows, the mean square of z_i . z_j is the sum of the squared curvatures.
    """
    Z = source.sample(SAMPLE_ROWS) if isinstance(source, Table) else None
    if Z is None:
        return False
    Z -= Z.mean(0)
    Z /= np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z)) + 1e-300
    products = np.einsum("ij,ij->i", Z[1:], Z[:-1])
    products -= products.mean()
    return bool(products @ products / len(products) > 3 * source.n_columns)

"""The closed form: the native solver, with the rare cases that it leaves to Python."""

from collections.abc import Callable
from dataclasses import replace

from _gdcore import EXACT_TOL, Moments, Solution, Solver, prefers_rough
from gdcore._errors import OutOfRange
from gdcore._solvers import costs, rank
from gdcore._solvers.dual import solve_dual
from gdcore._solvers.problem import Problem
from gdcore._solvers.wide import WideRows
from gdcore._sources.gathered import gathered


def closed_form(
    problem: Problem, moments: Moments | None = None, accuracy: float = 1.0
) -> Solution:
    """Solve, from `moments` if they are at hand, with a factor of at least this accuracy."""
    schema, rows = problem.source.schema, None
    if not schema.is_table and schema.can_reread:
        costs.require_closed_form_memory(schema)
        moments = moments or problem.source.moments(prefers_rough(schema, accuracy))
        if moments.n_rows < schema.n_columns:  # together, the rows are smaller than their moments
            problem = replace(problem, source=gathered(problem.source))
            schema = problem.source.schema
    if schema.is_wide and (solution := solve_dual(rows := WideRows(problem), accuracy)):
        return solution

    solver = _solver(problem, moments, accuracy, rows)
    if problem.options.callback:
        stop_reason = solver.solve(lambda: problem.is_stopped(lambda: solver.solution("")))
    else:
        stop_reason = solver.solve()
    if stop_reason == "overflow" and not problem.units.is_rescaled:
        raise OutOfRange
    return solver.solution("stalled" if stop_reason == "overflow" else stop_reason)


def factorise(
    problem: Problem, moments: Moments | None, accuracy: float, rows: WideRows | None = None
) -> Solver:
    """The cheapest factor of this accuracy, or else QR's, with the rank decided."""
    solver = _solver(problem, moments, accuracy, rows)
    solver.invert()
    return solver


def fall_back(
    problem: Problem,
    attempt: Solution,
    moments: Moments | None,
    solver: Callable[[Problem], Solution] | None = None,
) -> Solution:
    """Finish what an iterative method could not, and keep its record of why."""
    options = problem.options
    problem = replace(problem, options=options._replace(tol=min(options.tol, EXACT_TOL)))
    solution = solver(problem) if solver else closed_form(problem, moments)
    if solution.converged:
        solution.stop_reason = attempt.stop_reason
    solution.n_iter += attempt.n_iter
    solution.loss_history, solution.path = attempt.loss_history, attempt.path
    return solution


def _solver(
    problem: Problem, moments: Moments | None, accuracy: float, rows: WideRows | None
) -> Solver:
    source, objective, tol = problem.source, problem.objective, problem.options.tol
    if source.schema.is_wide:
        return Solver(
            source, objective, rank, tol, accuracy, (rows or WideRows(problem)).triangle()
        )
    costs.require_closed_form_memory(source.schema)
    return Solver(source, objective, rank, tol, accuracy, moments)

"""The closed form: the native solver, with the rare cases that it leaves to Python."""

from collections.abc import Callable
from dataclasses import replace

from _gdcore import EXACT_TOL, Moments, Solution, Solver, Spread, prefers_rough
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
        problem, moments = _read_chunks(problem, moments, accuracy)
        schema = problem.source.schema
    if schema.is_wide and (solution := solve_dual(rows := WideRows(problem), accuracy)):
        return solution
    watcher = problem.options.callback and problem.is_stopped_at
    return _solver(problem, moments, accuracy, rows).solve(problem.units.overflowed, watcher)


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
    problem = replace(problem, options=replace(options, tol=min(options.tol, EXACT_TOL)))
    solution = solver(problem) if solver else closed_form(problem, moments)
    if solution.converged:
        solution.stop_reason = attempt.stop_reason
    solution.n_iter += attempt.n_iter
    solution.loss_history, solution.path = attempt.loss_history, attempt.path
    return solution


def _read_chunks(
    problem: Problem, moments: Moments | None, accuracy: float
) -> tuple[Problem, Moments]:
    """Take the first pass, which counts the rows. Gather them if they prove fewer than columns."""
    source = problem.source
    if not moments:
        costs.require_closed_form_memory(source.schema)
        moments = source.moments(prefers_rough(source.schema, accuracy))
    is_wide = moments.n_rows < source.n_columns
    return replace(problem, source=gathered(source)) if is_wide else problem, moments


def _solver(
    problem: Problem, moments: Moments | None, accuracy: float, rows: WideRows | None
) -> Solver:
    source, schema = problem.source, problem.source.schema
    summary: Spread | None = moments
    if schema.is_wide:
        summary = (rows or WideRows(problem)).triangle()
    else:
        costs.require_closed_form_memory(schema)
    return Solver(source, problem.objective, rank, problem.options.tol, accuracy, summary)

"""From a method's name to its solver."""

from gdcore._solvers import costs
from gdcore._solvers.closed_form import closed_form
from gdcore._solvers.conjugate import conjugate_directions
from gdcore._solvers.descent import DescentOptions, descend
from gdcore._solvers.diagnostics import examine
from gdcore._solvers.problem import Problem, Solution
from gdcore._solvers.stopping import StoppingRule, warn_if_short

METHODS = ("auto", "gd", "cg", "closed_form")


def run_method(problem: Problem, method: str, factor_accuracy: float = 1.0) -> Solution:
    """Solve, and warn of a shortfall. A caller that needs a good factor gets the closed form."""
    if method == "gd":
        solution = descend(problem, DescentOptions(StoppingRule(problem.tol, problem.max_iter)))
    elif method == "cg":
        solution = conjugate_directions(problem)
    elif (
        method == "auto"
        and factor_accuracy == 1
        and costs.prefers_conjugate(problem.source, problem.tol)
    ):
        solution = conjugate_directions(problem, may_switch=True)
    else:
        solution = closed_form(problem, accuracy=factor_accuracy)
    if not solution.converged:
        warn_if_short(f"method {solution.method!r}", solution.stop_reason, solution.n_iter)
    examine(problem, solution)
    return solution

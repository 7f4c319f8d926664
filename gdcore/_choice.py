"""Which solver an objective goes to."""

from collections.abc import Callable

from _gdcore import Objective
from gdcore._result import Result
from gdcore._solvers.methods import solve_and_report
from gdcore._solvers.problem import Problem


def solver_for(objective: Objective) -> Callable[[Problem], Result]:
    """What takes a problem with this objective to its result."""
    if not objective.kinks:
        return solve_and_report
    from gdcore._lasso.fit import fit_lasso

    return fit_lasso

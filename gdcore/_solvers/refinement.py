"""Every digit: gradient steps, preconditioned by a factor, until the error cannot matter.

Errors here are estimates of |error * scale| / |coef * scale|, for the worst target.
"""

import math

import _gdcore
from gdcore._errors import OutOfRange
from gdcore._solvers.inverse import Inverse
from gdcore._solvers.problem import Problem, Solution
from gdcore._sources.summaries import Spread, pass_noise
from gdcore._typing import EPS

MOST_CORRECTIONS = 60

# A compensated pass over so few values costs less than calling it, so such a fit is
# corrected to its last digit.
FREE_VALUES = 1 << 13


def refine(
    problem: Problem, summary: Spread, inverse: Inverse, iterate: _gdcore.Iterate, error: float
) -> Solution:
    """Correct a first solution, whose estimated error is given."""
    source, tol = problem.source, problem.tol
    n_values = summary.n_rows * source.n_columns * source.n_targets
    is_free = n_values <= FREE_VALUES and source.is_read_in_place
    goal = min(tol, EPS / 16) if is_free else tol
    loss_noise = 0.0 if inverse.is_from_rows else inverse.noise
    n_iter, stop_reason, last_energy, last_size = 1, "", math.inf, 1.0

    def solution() -> Solution:
        reached, (high, low) = error <= tol, iterate.unshifted()
        return Solution(
            high,
            iterate.residual_squares,
            summary,
            "closed_form",
            "tolerance" if reached else stop_reason,
            reached,
            n_iter,
            inverse.rank,
            inverse.factor.condition(),
            inverse.scaling,
            inverse=inverse,
            parameters_low=low,
        )

    while True:
        is_done = error <= goal and loss_noise * iterate.loss_at_stake <= 1
        if problem.is_stopped(solution):
            stop_reason = "callback"
        if stop_reason or is_done:
            return solution()

        floor = plain_pass_error(summary, inverse.norm, iterate)
        compensated = is_free or floor > tol / 2
        observe(problem, summary, iterate, compensated)
        iterate.subtract(inverse.solve(iterate.gradient))
        n_iter += 1

        size, loss_noise = iterate.step_size, inverse.accuracy
        if inverse.is_from_rows:
            error = inverse.accuracy * (size + math.sqrt(inverse.norm) * iterate.step_energy)
        else:
            # The bound on the contraction is cautious and the one observed may be luck.
            error = math.sqrt(inverse.accuracy * size / last_size if last_size else 0) * size
        error += 0 if compensated else floor
        if not error < math.inf and not source.units:
            raise OutOfRange
        if not iterate.step_energy < 0.7 * last_energy or n_iter > MOST_CORRECTIONS:
            stop_reason = "stalled"
        last_energy, last_size = iterate.step_energy, size


def plain_pass_error(spread: Spread, inverse_norm: float, iterate: _gdcore.Iterate) -> float:
    """The error that rounding in a plain pass leaves, through its residuals and its sums."""
    through_residuals = math.sqrt(inverse_norm) * (1 + iterate.target_size)
    return pass_noise(spread) * (through_residuals + inverse_norm * iterate.residual_size)


def observe(problem: Problem, spread: Spread, iterate: _gdcore.Iterate, compensated: bool) -> None:
    """Take the iterate's gradient from the data."""
    if compensated:
        iterate.observe(problem.source.compensated(*iterate.unshifted()))
    else:
        iterate.observe(problem.source.gradient(iterate.parameters, spread.shift))

"""Conjugate directions on the fused gradient pass."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import _gdcore
from _gdcore import Moments, Solution, Solver
from gdcore._errors import Stop
from gdcore._progress import Progress
from gdcore._solvers import costs, rank
from gdcore._solvers.closed_form import closed_form, fall_back
from gdcore._solvers.curvature import Curvature, Directions, Probe, by_diagonal
from gdcore._solvers.null_space import FLAT_TIES, UNEVEN_TIES, NullSpace, levelled
from gdcore._solvers.problem import Problem
from gdcore._typing import EPS, Array

# Of each column's curvature. Such a penalty leaves no direction too flat for the steps to see.
SEPARATING_RIDGE = 1e-7
FIRM_RIDGE = 1e-2  # the search for ties leaves out columns that bear this much
MOST_SHORTENINGS = 6
EVEN_SCALES = 2.0  # ignoring a ratio this small costs fewer steps than a search for ties


def conjugate_directions(problem: Problem, may_switch: bool = False) -> Solution:
    """Solve, with a factor as preconditioner if the steps prove slow.

    With `may_switch`, slow steps hand over to the closed form instead.
    """
    moments: Moments | None = None
    with Progress(problem.source.progress, "conjugate directions", "steps", None) as progress:
        run = _Run(problem, progress)
        stop_reason = run.converge() if run.can_factor else run.converge_to_shortest()
        if stop_reason == "too_slow" and not may_switch:
            stop_reason, moments = run.converge_preconditioned()
    solution = run.solution(stop_reason)
    if may_switch and run.can_factor and stop_reason in ("dependent_columns", "too_slow"):
        max_iter = min(costs.steps_for_ties(problem.source.schema), problem.options.max_iter)
        if max_iter and (found := search_and_solve(problem, max_iter)):
            return found[0]
    if may_switch and stop_reason == "too_slow":
        return closed_form(problem)
    if run.may_give_up and stop_reason not in ("tolerance", "callback"):
        return fall_back(problem, solution, moments)
    return solution


def search_and_solve(problem: Problem, max_iter: int) -> tuple[Solution, Array] | None:
    """Without a factor, if that reaches the tolerance. Also returns which columns are tied.

    The search for ties shows any columns that are nearly dependent, so only wide X may skip it.
    """
    problem = replace(problem, options=replace(problem.options, max_iter=max_iter))
    with Progress(problem.source.progress, "conjugate directions", "steps", None) as progress:
        run = _Run(problem, progress, may_factor=False)
        if run.converge_to_shortest(searches=not problem.source.schema.is_wide) != "tolerance":
            return None
    if run.leftover and costs.can_factor(problem.source.schema):
        return None  # a factor settles rounded ties more closely
    return run.solution("tolerance"), run.is_tied


class _Run:
    """The state of one solve."""

    def __init__(self, problem: Problem, progress: Progress, may_factor: bool = True) -> None:
        self.problem, self.progress = problem, progress
        self.spread = problem.about_origin(problem.source.spread())
        self.scaling = problem.scaling(self.spread)
        self.scale = scale = self.scaling.scale
        self.curvature = Curvature(problem, self.spread, scale)
        self.can_factor = may_factor and costs.can_factor(problem.source.schema)
        self.is_tied = np.full(len(scale), not self.can_factor)  # as far as is known
        self.may_give_up = (
            may_factor
            and problem.options.fallback
            and (self.can_factor or costs.can_fill_in(problem.source.schema))
        )
        self.probe = Probe(scale) if self.can_factor else None
        self.inverse: Solver | None = None
        self.n_iter, self.last_step = 0, problem.options.max_iter
        self.unsolved = math.inf  # the error that the last round's recurrence left
        self.leftover = 0.0  # the share of the residuals that inexact ties keep in the gradient
        self.rounding = 0.0  # the same, for ties that may hold only to the last digit
        self.unevenness = 1.0  # how much breaking the ties magnifies an error, if that matters
        self.start(scale)

    def start(self, root: Array) -> None:
        """Go to the first iterate. `root`, at least the scale, squares to the preconditioner."""
        problem, scale = self.problem, self.scale
        self.root, self.least, self.greatest = root, 1.0, 1.0
        self.iterate = _gdcore.Iterate(self.spread, self.scaling)
        if problem.options.coef_init is not None:
            coef = problem.start()[:, 1:] * (scale > 0)
            coef[self.spread.squares[len(scale) :] == 0] = 0
            self.iterate.subtract(-coef, keeps_residuals=True)

    def solution(self, stop_reason: str = "") -> Solution:
        """Where the solve stands."""
        converged = stop_reason == "tolerance"
        is_ranked = converged and not self.is_tied.any() and not self.problem.objective.is_penalised
        high, low = self.iterate.unshifted()
        return Solution(
            high,
            self.iterate.residual_squares.copy(),
            self.spread,
            "cg",
            stop_reason,
            converged,
            self.n_iter,
            self.scaling.n_varying if is_ranked else None,
            self._condition() if converged else None,
            parameters_low=low,
        )

    def _condition(self) -> float | None:
        if self.inverse:
            return self.inverse.condition
        return math.sqrt(self.greatest / self.least) if self.root is self.scale else None

    def converge_to_shortest(self, searches: bool = False) -> str:
        """Without a factor: solve by steps that leave no tie to break, or else break the ties.

        With `searches`, the ties are sought in any case.
        """
        problem, scale = self.problem, self.scale
        if not searches and (root := self._tieless_root()) is not None:
            self.start(root)
            stop_reason = self.converge()
            if stop_reason == "callback" or root is scale:
                return stop_reason
            if stop_reason == "tolerance":
                if self.least >= FLAT_TIES:  # or else rounding has led it along the ties
                    return stop_reason
            elif self.may_give_up or not problem.options.fallback:
                return stop_reason
            self.last_step = self.n_iter + problem.options.max_iter
            self.start(scale)

        null_space = NullSpace(
            problem, self.spread, problem.objective.ridge < FIRM_RIDGE * scale**2
        )
        self.least, self.is_tied = null_space.least, null_space.is_tied | (not null_space.is_clear)
        self.leftover = 30 * null_space.leftover * null_space.is_clear
        if not null_space.leftover:
            self.unevenness = max(null_space.unevenness / UNEVEN_TIES, 1)
        if self.unevenness > 1 and problem.source.rounding_eps()[null_space.is_tied].any():
            self.rounding = 4 * EPS
        stop_reason, tol = self.converge(), max(problem.options.tol, self.leftover)
        for _ in range(MOST_SHORTENINGS):
            if stop_reason not in ("tolerance", "stalled") or not null_space.is_tied.any():
                return stop_reason
            coef = self.iterate.parameters[:, 1:]
            if not null_space.is_clear or (steps := null_space.shortening(coef, tol)) is None:
                break
            shortest, travel = coef - steps, self._relative(steps * scale)
            self.iterate.subtract(steps, keeps_residuals=True)
            if travel < 10 * tol:
                return stop_reason
            self.least = null_space.least  # a weak penalty's curvature along the ties is done with
            stop_reason = self.converge()
            # Long steps leave rounding along the ties, and so does any correction that follows.
            moved = self._relative((self.iterate.parameters[:, 1:] - shortest) * scale)
            if self.unevenness == 1 and travel < 4 and moved < 100 * tol:
                return stop_reason
        return "dependent_columns"

    def _tieless_root(self) -> Array | None:
        """A preconditioner that is quick and yet reaches the shortest solution, if there is one."""
        problem, scale = self.problem, self.scale
        varies = scale > 0
        if (problem.objective.ridge >= SEPARATING_RIDGE * scale**2).all():
            return scale
        if problem.options.coef_init is not None or problem.objective.lengths is not None:
            return None
        root = levelled(scale, varies)
        is_even = scale.max() <= EVEN_SCALES * scale[varies].min()
        is_short = self.spread.n_weighted <= self.scaling.n_varying  # so ties are everywhere
        return root if is_even or (is_short and root[varies].min() == root.max()) else None

    def converge_preconditioned(self) -> tuple[str, Moments | None]:
        """Go on with a float32 factor, which also does the probe's work."""
        problem = self.problem
        if problem.source.schema.is_wide or not self.can_factor:
            return "too_slow", None
        moments = problem.about_origin(problem.source.moments(rough=True))
        inverse = Solver(problem.source, problem.objective, rank, 0, 1, moments, has_choice=False)
        self.inverse, self.probe = inverse if inverse.invert() else None, None
        return self.converge() if self.inverse else "too_slow", moments

    def converge(self) -> str:
        """Refine, with a run of conjugate directions from a fresh gradient as each correction."""
        try:
            return (
                "tolerance"
                if _gdcore.refine(self._correct, self.problem.options.tol)
                else "stalled"
            )
        except Stop as stop:
            return str(stop)

    def _correct(self, compensated: bool) -> tuple[float, float, float, float]:
        source, iterate = self.problem.source, self.iterate
        if compensated := compensated or self.unevenness > 1:
            iterate.observe(source.compensated(*iterate.unshifted()))
        else:
            iterate.observe(source.gradient(iterate.parameters, self.spread.shift))
        if not np.isfinite(iterate.gradient).all():
            self.problem.units.overflowed()
        start = iterate.parameters[:, 1:].copy()
        precondition = self.inverse.apply if self.inverse else by_diagonal(self.root)
        if stop_reason := self._round(precondition, compensated):
            raise Stop(stop_reason)
        if self.leftover:  # the solution is defined no more closely than the ties
            raise Stop("tolerance")

        # Each product with H is off by a pass's noise, which reaches the steps through its inverse.
        inverse_norm = self.inverse.norm if self.inverse else 1 / self.least
        travel = self._relative((iterate.parameters[:, 1:] - start) * self.scale)
        noise = self.spread.pass_noise
        error = self.unsolved + noise * inverse_norm * travel
        return (
            error,
            iterate.plain_pass_error(inverse_norm),
            noise * iterate.loss_at_stake / 16,
            travel,
        )

    def _round(self, precondition: Callable[[Array], Array], compensated: bool) -> str | None:
        """Step until the recurrence claims the tolerance. Returns any other reason to stop."""
        problem, iterate, probe = self.problem, self.iterate, self.probe
        # A recurrence pushed below the noise of its passes would wander off along tied directions.
        gradient, d = iterate.gradient.copy(), len(self.scale)
        energy = np.einsum("tj,tj->t", gradient, precondition(gradient))
        summed = np.sqrt(self.spread.squares[d:] + iterate.residual_squares) * (
            EPS if compensated else 1
        )
        floors = self.spread.pass_noise * (np.sqrt(energy) + summed)
        floors += (self.leftover + self.rounding) * np.sqrt(iterate.residual_squares)
        directions = Directions(gradient, precondition, floors)
        goal = problem.options.tol / 2 / self.unevenness
        error_share = 0.0  # the last estimate of the error, over the residual's reduction then
        while True:
            is_probing = probe is not None and not probe.has_passed
            systems = [directions, probe] if probe and is_probing else [directions]
            if self.n_iter >= self.last_step:
                return "max_iter"
            products = self.curvature.times(np.vstack([s.direction for s in systems]))
            iterate.subtract(directions.advance(products[: len(iterate.gradient)]))
            iterate.gradient[:] = directions.residual
            if probe and is_probing:
                probe.advance(products[-1:])
            self.n_iter += 1
            self.progress.advance(1)
            if problem.is_stopped(self.solution):
                return "callback"

            # Without a probe the estimate serves only to stop, and it costs half a wide pass.
            is_far = error_share * directions.reduction > 30 * goal and not directions.is_at_rest
            if is_far and not (probe or self.may_give_up) and directions.n_steps.bit_count() > 1:
                continue
            error = self._error(directions)
            error_share = error / max(directions.reduction, 1e-300)
            if error <= goal:
                error = self._error(directions, exact=True)
            is_solved = error <= goal or directions.is_at_rest
            if probe and (probe.is_singular or not self.scaling.resolves(1 / self.least)):
                if self.may_give_up or is_solved:
                    return "dependent_columns"
            elif is_solved and (not probe or probe.has_passed):
                self.unsolved = error
                return None
            if is_solved:
                directions.hold()
            if self.may_give_up and not self.inverse and self._is_too_slow(error):
                return "too_slow"

    def _error(self, directions: Directions, exact: bool = False) -> float:
        """The estimated relative error of the scaled coefficients."""
        scale = self.scale
        if self.inverse:
            return self._relative(self.inverse.apply(directions.residual) * scale)
        least, greatest = (self.probe or directions).curvature_range(exact)
        self.least, self.greatest = min(self.least, least), max(self.greatest, greatest)
        error = self._relative(directions.residual / np.where(scale > 0, self.root, 1)) / self.least
        if self.root is scale:
            return error
        # A levelled preconditioner hides the small columns, until the steps reach their curvature.
        return max(error, self._relative(directions.residual / np.where(scale > 0, scale, 1)))

    def _relative(self, rows: Array) -> float:
        """The largest norm of a row, relative to its target's scaled coefficients."""
        coef = self.iterate.parameters[:, 1:] * self.scale
        floors = 1e-32 * self.spread.squares[coef.shape[1] :] + 1e-300
        return math.sqrt(((rows**2).sum(1) / np.maximum((coef**2).sum(1), floors)).max())

    def _is_too_slow(self, error: float) -> bool:
        """Whether the steps still to come would cost more than a factor."""
        schema = self.problem.source.schema
        reduction = min(self.problem.options.tol / max(error, 1e-300), 1)
        if self.probe and not self.probe.has_passed:  # it must finish too, however good the start
            reduction = min(reduction, self.probe.goal / max(self.probe.reduction, self.probe.goal))
        steps_left = costs.conjugate_steps(self.greatest / self.least, reduction)
        step_cost = _gdcore.gradient_cost(schema, schema.n_targets + 1)
        # A slow run also counts against itself, in case the estimate keeps slipping.
        return max(steps_left, self.n_iter / 2) * step_cost > costs.closed_form(schema)

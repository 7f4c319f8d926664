"""Gradient descent: set up the native loop, judge where it stops, and fall back."""

import math
from dataclasses import dataclass

import numpy as np

import _gdcore
from _gdcore import Moments, Solution, Spread, cost_factor
from gdcore._errors import DivergenceError, warn
from gdcore._machine import require_memory
from gdcore._progress import Progress
from gdcore._solvers import costs
from gdcore._solvers.closed_form import fall_back
from gdcore._solvers.conjugate import conjugate_directions
from gdcore._solvers.constant import find_constant
from gdcore._solvers.problem import Problem
from gdcore._solvers.spectrum import Spectrum
from gdcore._solvers.stopping import StoppingRule
from gdcore._typing import EPS, Array

TYPICAL_STEPS = 100  # of a run that stops by itself, probing included
WORK_PER_CALL = 1e8  # values read by the native loop before Python looks in


@dataclass(frozen=True, slots=True)
class DescentOptions:
    """What descent takes beyond the problem. A rate of None means the automatic one."""

    rule: StoppingRule
    learning_rate: float | None = None
    intercept_init: Array | None = None
    precompute: bool | None = None
    record_path: bool = False


def descend(problem: Problem, options: DescentOptions) -> Solution:
    """Descend and, where the options allow it, let an exact method finish."""
    run = _Run(problem, options)
    solution = run.finish(run.take_steps())
    if run.may_fall_back and solution.stop_reason not in ("tolerance", "callback"):
        moments = run.spread if isinstance(run.spread, Moments) else None
        solver = None if costs.can_factor(problem.source.schema) else conjugate_directions
        return fall_back(problem, solution, moments, solver)
    return solution


class _Run:
    """One descent. The automatic rate works about the means, a given rate on the stored values."""

    def __init__(self, problem: Problem, options: DescentOptions) -> None:
        self.problem, self.options, self.rule = problem, options, options.rule
        source, d = problem.source, problem.source.n_columns
        self.is_automatic = options.learning_rate is None
        self.may_fall_back = (
            problem.options.fallback and self.is_automatic and self.rule.stops_at_tolerance
        )
        self.spread = spread = _summarise(problem, options)
        self.scaling = problem.scaling(spread)
        self.spectrum = Spectrum(problem, spread, self.scaling)
        self.shift = spread.shift if self.is_automatic else None
        self.means = spread.offset if self.is_automatic else spread.mean
        self.scales = _with_first(
            math.sqrt(spread.weight) * problem.objective.fit_intercept, self.scaling.scale
        )

        factor = cost_factor(problem.objective.cost, spread.weight)
        if options.learning_rate is None:
            self.rates = np.where(
                self.scales > 0, 1 / (self.spectrum.greatest() * self.scales**2), 0
            )
        else:
            self.rates = problem.units.rates(2 * factor * options.learning_rate, d)
            self.rates[0] *= problem.objective.fit_intercept

        # A constant y has no coefficients to measure an error against, so its size stands in.
        y_squares = spread.squares[d:]
        y_size = math.sqrt(spread.weight) * abs(spread.mean[d:])
        self.floors = np.where(y_squares > 0, EPS * np.sqrt(y_squares), y_size)
        self.loop = _gdcore.Descent(
            self._surface(),
            self._start(),
            self.rates,
            factor * problem.units.cost_shares(source.n_targets),
            _with_first(0, problem.objective.ridge, d),
            _with_first(0, self.means[:d]),
            self.scales,
            self.floors,
        )
        self.path = [self.loop.parameters[None].copy()]
        if self.loop.run(0)[0] == "overflow":
            problem.units.overflowed()
        self.costs = [np.array([self.loop.cost])]
        self.divergence = ""

    def _surface(self) -> _gdcore.Surface:
        spread = self.spread
        if isinstance(spread, Moments):
            return _gdcore.QuadraticSurface(
                spread.products, spread.squares, self.means, spread.weight
            )
        return self.problem.source.surface(self.shift)

    def _start(self) -> Array:
        d, intercepts = self.problem.source.n_columns, self.options.intercept_init
        start = self.problem.start(0.0 if intercepts is None else intercepts)
        if self.shift is not None:
            start[:, 1:] *= np.outer(self.spread.squares[d:] > 0, self.scaling.scale > 0)
            if self.options.intercept_init is None:
                start[:, 0] = self.means[d:] - start[:, 1:] @ self.means[:d]
            else:
                start[:, 0] += start[:, 1:] @ self.shift[:d] - self.shift[d:]
        return start

    def take_steps(self) -> str:
        """Run the loop, and return why it stopped."""
        problem, rule, loop, spectrum = self.problem, self.rule, self.loop, self.spectrum
        if self.may_fall_back and (obstacle := spectrum.obstacle(rule)):
            return obstacle

        values = self.spread.n_rows if not isinstance(self.spread, Moments) else len(self.scales)
        per_call = min(int(WORK_PER_CALL / (values * loop.parameters.size)) + 1, 1 << 14)
        per_call = (
            1
            if problem.options.callback or (not problem.source.native and values > 1e4)
            else per_call
        )
        delta = float(problem.units.cost(rule.delta or 0.0, inverse=True))
        largest_rise = 0.0 if self.is_automatic else 1e-9 * loop.cost + 1e-300
        with Progress(problem.source.progress, "descending", "steps", rule.n_steps) as progress:
            while True:
                threshold = rule.tol * spectrum.least / 2 if rule.stops_at_tolerance else 0.0
                event, step_costs, path = loop.run(
                    min(per_call, rule.most_steps - loop.n_steps),
                    threshold,
                    delta,
                    largest_rise,
                    self.options.record_path,
                )
                self.costs.append(step_costs)
                self.path.append(path)
                progress.advance(len(step_costs))

                if event in ("rose", "overflow"):
                    self._diagnose(event)
                    largest_rise = 0.0
                if len(step_costs) and problem.is_stopped(self._snapshot):
                    return "callback"
                if event == "flat":
                    return "delta"
                if event == "settled" and (verdict := self._verdict()):
                    return verdict
                if loop.n_steps == rule.most_steps:
                    return rule.reason_at_limit

    def _verdict(self) -> str | None:
        """Apply the unit-free test: a stop reason, or None if more steps could still pass it."""
        tol, gradient, spectrum = self.rule.tol, self.loop.relative_gradient, self.spectrum
        if not gradient <= tol * spectrum.least:
            return None
        spectrum.certify(self.rule.max_iter)
        if gradient > tol * spectrum.least / (2 if self.rule.stops_at_tolerance else 1):
            return None
        if spectrum.is_tied and self.is_automatic:
            return "dependent_columns"

        # A gradient can be small by rounding alone.
        sizes = np.linalg.norm(self.loop.parameters[:, 1:] * self.scaling.scale, axis=1)
        y_squares = self.spread.squares[len(self.scaling.scale) :]
        y_size = (np.sqrt(y_squares) / np.maximum(sizes, self.floors))[y_squares > 0].max(initial=0)
        noise = self.spread.noise if isinstance(self.spread, Moments) else self.spread.pass_noise
        return "tolerance" if noise * y_size <= tol * spectrum.least else "stalled"

    def _diagnose(self, event: str) -> None:
        """Raise if the rate is too large, unless the user fixed the steps and they are finite."""
        excess = self.spectrum.greatest_under(self.rates, self.means) / 2
        if event == "rose" and excess <= 1:
            return  # the rise was rounding
        rate = self.options.learning_rate
        if rate is None or excess <= 1:
            self.problem.units.overflowed()
            raise DivergenceError("The cost overflowed. Start nearer the data, from zeros.")
        self.divergence = (
            f"Descent diverges at learning_rate={rate:g}: on this data, with cost="
            f"{self.problem.objective.cost!r}, the largest stable rate is {rate / excess:.4g}. "
            'Use a smaller one, or learning_rate="auto".'
        )
        if event == "overflow" or self.rule.n_steps is None:
            find_constant(self.problem, solution := self._record("diverged", False))
            raise DivergenceError(self.divergence, self.problem.result(solution))

    def finish(self, stop_reason: str) -> Solution:
        """The last iterate, with a loss that is accurate however close the fit."""
        converged = stop_reason == "tolerance"
        if stop_reason in ("n_steps", "delta", "callback"):
            converged = self._verdict() == "tolerance"
        if self.divergence:
            warn(self.divergence)
        solution = self._record(stop_reason, converged)
        if isinstance(self.spread, Moments) and (converged or not self.may_fall_back):
            y_squares = self.spread.squares[len(self.scaling.scale) :]
            if (self.spread.noise * y_squares > 1e-9 * solution.residual_squares).any():
                sums = self.problem.source.gradient(self.loop.parameters, self.shift)
                solution.residual_squares = sums[:, 0]
        solution.condition = self.spectrum.condition
        if converged and not self.problem.objective.is_penalised:
            solution.rank = self.spectrum.rank
        return solution

    def _snapshot(self) -> Solution:
        parameters, squares = self._unshifted(self.loop.parameters), self.loop.sums[:, 0].copy()
        return Solution(parameters, squares, self.spread, "gd", "", False, self.loop.n_steps)

    def _record(self, stop_reason: str, converged: bool) -> Solution:
        solution = self._snapshot()
        solution.stop_reason, solution.converged = stop_reason, converged
        solution.loss_history = self.problem.units.cost(np.concatenate(self.costs))
        if self.options.record_path:
            solution.path = self._unshifted(np.concatenate(self.path))
        return solution

    def _unshifted(self, parameters: Array) -> Array:
        parameters, d = parameters.copy(), len(self.scaling.scale)
        if self.shift is not None:
            parameters[..., 0] += self.shift[d:] - parameters[..., 1:] @ self.shift[:d]
        return parameters


def _summarise(problem: Problem, options: DescentOptions) -> Spread:
    source, precompute = problem.source, options.precompute
    if precompute is None:
        n_steps = options.rule.n_steps
        expected = min(TYPICAL_STEPS, options.rule.max_iter) if n_steps is None else n_steps
        precompute = costs.prefers_precomputing(source.schema, expected)
    if precompute:
        d = source.n_columns
        require_memory(8 * 4 * d * d, f"Precomputing on {d:,} columns", "Use precompute=False.")
    spread = problem.about_origin(source.moments() if precompute else source.spread())
    return spread.recentred() if options.learning_rate is None else spread


def _with_first(first: float, rest: float | Array, size: int = 0) -> Array:
    """A value for the intercept, then one for each coefficient."""
    values = np.empty(1 + (size or len(rest)))  # type: ignore[arg-type]
    values[0], values[1:] = first, rest
    return values

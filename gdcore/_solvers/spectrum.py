"""What descent needs to know of the scaled curvature, found out no sooner than needed."""

import math

import numpy as np

import _gdcore
from _gdcore import Moments, Scaling, Spread
from gdcore._solvers import costs
from gdcore._solvers.closed_form import factorise
from gdcore._solvers.curvature import Curvature, Directions, Probe
from gdcore._solvers.problem import Problem
from gdcore._solvers.stopping import StoppingRule
from gdcore._typing import Array

# Lanczos nears the greatest curvature quickly, and a step is stable at up to twice its inverse.
STEPS_TO_GREATEST = 12
MOST_PROBE_STEPS = 300


class Spectrum:
    """The extreme curvatures of the centred, scaled problem."""

    def __init__(self, problem: Problem, spread: Spread, scaling: Scaling) -> None:
        self._problem, self._spread, self._scaling = problem, spread, scaling
        self._curvature = Curvature(problem, spread, scaling.scale)
        self._begun: Probe | None = None
        self._is_certified = False
        self.least = 1.0  # an upper bound, until certified
        self.is_tied = False
        self.condition: float | None = None
        self.rank: int | None = scaling.n_varying

    def greatest(self) -> float:
        """The greatest curvature. The intercept's is one, and no greater than this."""
        self._probe_until(STEPS_TO_GREATEST)
        return max(self._probe.curvature_range(exact=True)[1], 1.0)

    def obstacle(self, rule: StoppingRule) -> str | None:
        """Why descent could not meet the tolerance within `max_iter`, if it could not."""
        probe, slowest = self._probe, rule.max_iter / math.log(2 / min(rule.tol, 1))
        while True:
            least, greatest = probe.curvature_range(exact=True)
            if probe.is_singular or not self._scaling.resolves(1 / least):
                return "dependent_columns"
            if greatest / least > max(slowest, 1 + 1e-9) or probe.n_steps >= 10 * MOST_PROBE_STEPS:
                return "too_slow"
            if probe.has_passed:
                self.least, self._is_certified = min(least, 1.0), True
                self.condition = math.sqrt(greatest / least)
                return None
            self._probe_until(probe.n_steps + 1)

    def certify(self, max_iter: int) -> None:
        """Make `least` the least curvature of any direction that is not dependent."""
        if self._is_certified:
            return
        self._is_certified = True
        probe = self._probe
        self._probe_until(
            MOST_PROBE_STEPS if costs.can_factor(self._problem.source.schema) else max_iter
        )
        least, greatest = probe.curvature_range(exact=True)
        if probe.has_passed and self._scaling.resolves(1 / least):
            self.least, self.condition = min(least, 1.0), math.sqrt(greatest / least)
        elif costs.can_factor(self._problem.source.schema):
            moments = self._spread if isinstance(self._spread, Moments) else None
            inverse = factorise(self._problem, moments, accuracy=0.01)
            self.least, self.rank = 1 / inverse.norm, inverse.rank
            self.condition = inverse.condition
            self.is_tied = (
                not self._problem.objective.is_penalised and inverse.rank != self._scaling.n_varying
            )
        else:
            self.rank, self.is_tied = None, True

    def greatest_under(self, rates: Array, means: Array) -> float:
        """The greatest eigenvalue of diag(rates) H, for parameters that see these column means."""
        mean_row = np.concatenate([[1.0], means[: len(rates) - 1]])
        size = rates.max()
        start = _gdcore.probe_vector(len(rates))[None] * (rates > 0)
        directions = Directions(start, lambda rows: rows * (rates / size))
        for _ in range(min(len(rates), 3 * STEPS_TO_GREATEST)):
            product = self._spread.weight * np.outer(directions.direction @ mean_row, mean_row)
            product[:, 1:] += self._curvature.times(directions.direction[:, 1:])
            directions.advance(product)
            if directions.is_at_rest:
                break
        return size * directions.curvature_range(exact=True)[1]

    @property
    def _probe(self) -> Probe:
        self._begun = self._begun or Probe(self._scaling.scale)
        return self._begun

    def _probe_until(self, n_steps: int) -> None:
        probe = self._probe
        while probe.n_steps < n_steps and probe.reduction > probe.goal and not probe.is_singular:
            probe.advance(self._curvature.times(probe.direction))

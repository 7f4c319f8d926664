"""Ties among columns that are too many to factor, found and broken by conjugate directions alone.

Started from zero with a diagonal preconditioner M, conjugate directions reach the solution with the
least x'Mx. That is the shortest one only if M is constant over the tied columns.
"""

from dataclasses import replace

import numpy as np

import _gdcore
from gdcore._solvers.curvature import Curvature, Directions, by_diagonal
from gdcore._solvers.problem import EXACT_TOL, Problem
from gdcore._sources.summaries import Spread
from gdcore._typing import EPS, Array

GIANT = 1e3  # times the median scale: a constant M that covered such a column would never converge
LEAST_SHARE = 1e-9  # of a random direction, that marks a column as tied
MOST_SCALED_STEPS = 30


def levelled(scale: Array, among: Array) -> Array:
    """The root of an M that is constant among these columns, apart from any giants."""
    level = min(scale[among].max(), GIANT * np.median(scale[among]))
    return np.where(among, np.maximum(scale, level), scale)


class NullSpace:
    """The directions that some columns of X map to nothing, as two random members of them show."""

    def __init__(self, problem: Problem, spread: Spread, among: Array) -> None:
        self._problem = problem = replace(problem, ridge=0.0)
        scaling = problem.scaling(spread)
        self._scale = scale = scaling.scale * among
        self._curvature = Curvature(problem, spread, scale)
        self._has_run_out = False

        random = _gdcore.probe_vector(2 * len(scale)).reshape(2, -1)
        members = self._project(by_diagonal(scale)(random * scale), scale, 1e-7)
        # Each member keeps a share near one of any null direction; both fall short once in 1e8.
        if np.linalg.norm(members * scale) < 1e-4:
            members[:] = 0
        else:
            members = self._project(members, scale, 1e-13)
        self.is_tied: Array = abs(members).max(0) * scale > LEAST_SHARE

        # What X leaves of the members: nothing, some rounding, or a real but weak direction.
        self.leftover, self.is_clear = 0.0, not self._has_run_out
        if self.is_tied.any():
            left = np.sqrt(np.maximum(self._curvature.measure_exactly(members)[1], 0))
            if (left > EXACT_TOL * np.linalg.norm(members * scale, axis=1)).any():
                problem.source.finds_whole_numbers()
                tolerance = problem.scaling(spread).tolerance
                self.leftover = float(left.max())
                self.is_clear &= bool((left <= np.linalg.norm(members * tolerance, axis=1)).all())

    def shortening(self, coef: Array, tol: float) -> Array | None:
        """The steps within the null space that make each row of `coef` shortest, if they converge.

        With the columns' own scales as M, each projection is quick, and a few do for a few
        relations. For many relations a levelled M needs only one, at more steps.
        """
        if not self.is_tied.any():
            return np.zeros_like(coef)
        units, d = self._problem.source.units, len(self._scale)
        exponents = units.columns[:d] - units.columns[:d][self.is_tied].min() if units else 0
        unit = np.ldexp(1.0, exponents * self.is_tied)  # length counts in the data's own units
        tied_scale = (self._scale * unit)[self.is_tied]
        budget = min(int(tied_scale.max() / tied_scale.min()) + 3, MOST_SCALED_STEPS)

        total = np.zeros_like(coef)
        for root, most_steps in (
            (self._scale, budget),
            (levelled(self._scale * unit, self.is_tied) / unit, 3 * MOST_SCALED_STEPS),
        ):
            steps, is_done = self._descend(coef - total, root, unit, tol, most_steps)
            total += steps
            if is_done or self._has_run_out:
                break
        return total if is_done and not self._has_run_out else None

    def _descend(
        self, coef: Array, root: Array, unit: Array, tol: float, most_steps: int
    ) -> tuple[Array, bool]:
        """Projected conjugate gradients on |coef|^2, after Gould, Hribar and Nocedal (2001).

        Only the projected part of the gradient is carried on, so that it shrinks, and the
        projections' errors with it.
        """
        reciprocal = by_diagonal(root * unit)
        longest = ((root * unit)[self.is_tied] ** 2).max()  # bounds each step's length
        goal = max(tol, self.leftover) * np.linalg.norm(coef * self._scale, axis=1)

        def projected(rows: Array) -> Array:
            return self._project(rows * self.is_tied, root, 1e-13) * self.is_tied

        total, gradient = np.zeros_like(coef), projected(reciprocal(coef))
        direction, energy = gradient, _squares(gradient * root)
        for _ in range(most_steps):
            is_live = longest * np.sqrt(energy) > goal
            if not is_live.any() or self._has_run_out:
                return total, True
            length = np.where(is_live, energy / _squares(direction / unit), 0)[:, None]
            total += length * direction
            gradient = projected(gradient - length * reciprocal(direction))
            energy, last_energy = _squares(gradient * root), energy
            direction = gradient + np.where(is_live, energy / last_energy, 0)[:, None] * direction
        return total, False

    def _project(self, rows: Array, root: Array, reduction: float) -> Array:
        """The nearest null directions, in the norm of M."""
        times = self._curvature.times
        precondition = by_diagonal(root)
        # The product with a row that is already null is rounding, which no step could remove.
        floors = EPS * np.sqrt(_squares(precondition(rows * self._scale**2) * root))
        directions = Directions(times(rows), precondition, floors)
        removed = directions.solve(times, reduction, self._problem.max_iter)
        self._has_run_out |= directions.n_steps == self._problem.max_iter
        return rows - removed


def _squares(rows: Array) -> Array:
    return np.einsum("tj,tj->t", rows, rows)

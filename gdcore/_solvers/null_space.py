"""Ties among columns that are too many to factor, found and broken by conjugate directions alone.

Started from zero with a diagonal preconditioner M, conjugate directions reach the solution with the
least x'Mx. That is the shortest one only if M is constant over the tied columns.
"""

import math
from functools import cached_property, partial

import numpy as np

import _gdcore
from _gdcore import EXACT_TOL, Spread
from gdcore._solvers.curvature import Curvature, Directions, by_diagonal
from gdcore._solvers.problem import Problem
from gdcore._typing import EPS, Array, PerColumn

GIANT = 1e3  # times the median scale: a constant M that covered such a column would never converge
LEAST_SHARE = 1e-9  # of a random direction, that marks a column as tied
MOST_SCALED_STEPS = 30
WIDE_GAP = 10.0
UNEVEN_TIES = 300  # beyond this ratio of scales, one projection loses digits
FLAT_TIES = 1e-4  # and so it does below this curvature
MOST_REFINEMENTS = 6
MOST_DOUBT = 1e-5  # that rounded ties may leave in the answer; float32's default rcond


def levelled(scale: Array, among: Array) -> Array:
    """The root of an M that is constant among these columns, apart from any giants."""
    level = min(scale[among].max(), GIANT * np.median(scale[among]))
    return np.where(among, np.maximum(scale, level), scale)


class NullSpace:
    """The directions that some columns of X map to nothing, as two random members of them show."""

    def __init__(self, problem: Problem, spread: Spread, among: Array) -> None:
        self._problem = problem = problem.with_objective(ridge=0.0)
        if spread.coarsest_eps > EPS:
            problem.source.finds_whole_numbers(spread)
        scaling = problem.scaling(spread)
        self._scale = scale = scaling.scale * among
        # In proportion to M, or it would decide the ties itself.
        self._damping = float((scaling.tolerance / np.where(scale, scale, np.inf)).max()) ** 2
        self._curvature = Curvature(problem, spread, scale)
        self._has_run_out = False
        self.least = 1.0  # the least scaled curvature of a direction outside the null space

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
                problem.source.finds_whole_numbers(spread)
                tolerance = problem.scaling(spread).tolerance
                self.leftover = float(left.max())
                self.is_clear &= bool((left <= np.linalg.norm(members * tolerance, axis=1)).all())
        self._damping *= bool(self.leftover)
        self._members, self._spread = members, spread
        if self.leftover * self.unevenness > MOST_DOUBT:
            self.is_clear = False

    def shortening(self, coef: Array, tol: float) -> Array | None:
        """The steps in the null space that make each row of `coef` shortest, if they converge."""
        goal = tol * np.linalg.norm(coef * self._scale, axis=1)
        total = np.zeros_like(coef)
        for band in self._bands:
            # The other columns have no part in these ties, and would only slow each projection.
            self._curvature = Curvature(self._problem, self._spread, self._scale * band)
            if (steps := self._refined(coef * band, band, self._unit(band), goal)) is None:
                return None
            total += steps
        return total

    @cached_property
    def unevenness(self) -> float:
        """The greatest ratio of sizes between columns that may share a tie, in the data's units.

        Breaking the tie passes an error in the small column's coefficient on to the large one's.
        """
        if not (self.is_clear and self.is_tied.any()):
            return 1.0
        # Sparse passes are not shifted, so a mean counts.
        mean = self._spread.mean[: len(self._scale)]
        sizes = np.hypot(self._scale, math.sqrt(self._spread.weight) * mean)
        tied = [(sizes * self._unit(band))[band] for band in self._bands]
        return max(float(sizes.max() / sizes.min()) for sizes in tied)

    def _unit(self, band: Array) -> Array:
        """The shortest solution has the least |coef / unit|."""
        if (lengths := self._problem.objective.lengths) is None:
            return np.ones(len(band))
        # A column without a penalty is all but free beside those with one.
        lengths = np.where(lengths < 0, -1e-16 * lengths[lengths > 0].min(initial=1), 1) * lengths
        return np.where(band, lengths[band].max() / lengths, 1)

    def _refined(self, coef: Array, band: Array, unit: Array, goal: Array) -> Array | None:
        """The shortening within one band, by iterative refinement if its rounding could matter.

        That rounding grows with the vector that is projected. A member of the row space has no
        part in the answer, so taking one away exactly leaves the same problem, but far smaller.
        """
        if self.leftover or (self.unevenness <= UNEVEN_TIES and self.least >= FLAT_TIES):
            return self._estimated(coef, band, unit, goal)
        total = np.zeros_like(coef)
        for turn in range(MOST_REFINEMENTS):
            if (steps := self._estimated(coef, band, unit, goal)) is None:
                break
            total += (steps := self._project(steps, self._scale, 1e-13))
            if turn and (np.linalg.norm(steps * self._scale, axis=1) <= 4 * goal).all():
                return total
            multipliers = self._solve((coef - steps) / unit**2, self._scale, 1e-13)
            coef = coef - unit**2 * self._curvature.measure_exactly(multipliers)[0] - steps
        return None

    def _estimated(self, coef: Array, band: Array, unit: Array, goal: Array) -> Array | None:
        """The shortening in plain arithmetic.

        With the columns' own scales as M, each projection is quick, and a few do for a few
        relations. For many relations a levelled M needs only one, at more steps.
        """
        sizes, total = self._scale * unit, np.zeros_like(coef)
        budget = min(int(sizes[band].max() / sizes[band].min()) + 3, MOST_SCALED_STEPS)
        for root, most_steps in (
            (self._scale, budget),
            (levelled(sizes, band) / unit, 3 * MOST_SCALED_STEPS),
        ):
            steps, is_done = self._descend(coef - total, root, unit, goal, most_steps)
            total += steps
            if is_done:
                return None if self._has_run_out else total
        return None

    @cached_property
    def _bands(self) -> list[Array]:
        """The tied columns, split at each wide gap in their scales that no relation spans.

        Together, the rounding of the small columns would swamp the ties among the large.
        """
        scale, rest, bands = self._scale, self.is_tied, []
        sizes = np.unique(scale[rest])
        for size in sizes[:-1][sizes[1:] > WIDE_GAP * sizes[:-1]]:
            below = rest & (scale <= size)
            squares = self._curvature.measure_exactly(self._members * below)[1]
            if (squares <= (4 * max(self.leftover, EXACT_TOL)) ** 2 * below.sum()).all():
                bands.append(below)
                rest = rest & ~below
        return [*bands, rest]

    def _descend(
        self, coef: Array, root: Array, unit: Array, goal: Array, most_steps: int
    ) -> tuple[Array, bool]:
        """Projected conjugate gradients on |coef|^2, after Gould, Hribar and Nocedal (2001).

        Only the projected part of the gradient is carried on, so that it shrinks, and the
        projections' errors with it.
        """
        reciprocal = by_diagonal(root * unit)
        total, gradient = np.zeros_like(coef), self._project(reciprocal(coef), root, 1e-13)
        direction, energy = gradient, _squares(gradient * root)
        for _ in range(most_steps):
            # Among tied columns, the step still to come is about M times the gradient.
            is_live = np.sqrt(_squares(gradient * root * (root * unit) ** 2)) > goal
            if not is_live.any() or self._has_run_out:
                return total, True
            length = np.where(is_live, energy / _squares(direction / unit), 0)[:, None]
            total += length * direction
            gradient = self._project(gradient - length * reciprocal(direction), root, 1e-13)
            energy, last_energy = _squares(gradient * root), energy
            direction = gradient + np.where(is_live, energy / last_energy, 0)[:, None] * direction
        return total, False

    def _project(self, rows: Array, root: Array, reduction: float) -> Array:
        """The nearest null directions, in the norm of M."""
        # The product with a row that is already null is rounding, which no step could remove.
        floors = EPS * np.sqrt(_squares(by_diagonal(root)(rows * self._scale**2) * root))
        return rows - self._solve(self._curvature.times(rows), root, reduction, floors)

    def _solve(self, sides: Array, root: Array, reduction: float, floors: PerColumn = 0.0) -> Array:
        directions = Directions(sides, by_diagonal(root), floors)
        solution = directions.solve(
            partial(self._damped, self._damping * root**2),
            reduction,
            self._problem.options.max_iter,
        )
        self._has_run_out |= directions.n_steps == self._problem.options.max_iter
        if root is self._scale and not directions.met_flat_direction:
            self.least = min(self.least, directions.curvature_range(exact=True)[0])
        return solution

    def _damped(self, damping: Array, rows: Array) -> Array:
        """The damping keeps a direction under the tolerance from being solved for."""
        return self._curvature.times(rows) + damping * rows


def _squares(rows: Array) -> Array:
    return np.einsum("tj,tj->t", rows, rows)

"""The centred, penalised curvature H, known through its products with vectors."""

import math
from collections.abc import Callable

import numpy as np

import _gdcore
from _gdcore import Moments, Spread
from gdcore._solvers.lapack import linalg
from gdcore._solvers.problem import Problem
from gdcore._typing import EPS, Array, PerColumn

# The chance that a probe overlooks a direction of low curvature.
PROBE_RISK = 1e-7


class Curvature:
    """Multiplies by H: from the moments if they are at hand, else with one pass."""

    def __init__(self, problem: Problem, spread: Spread, scale: Array) -> None:
        self._problem, self._spread, self._varies = problem, spread, scale > 0

    def times(self, rows: Array) -> Array:
        """Each row times H."""
        if isinstance(self._spread, Moments):
            product = rows @ self._spread.products[:, : rows.shape[1]]
            return (product + self._problem.objective.ridge * rows) * self._varies
        return self.measure(rows)[0]

    def measure(self, rows: Array) -> tuple[Array, Array]:
        """From a pass over the data: each row times H, and the squared norm of X times it."""
        offset = self._spread.offset[: rows.shape[1]]
        parameters = np.column_stack([-np.einsum("tj,j->t", rows, offset), rows])
        sums = self._problem.source.gradient(parameters, self._spread.shift, observed=False)
        product = sums[:, 3:] - sums[:, 2:3] * offset + self._problem.objective.ridge * rows
        return product * self._varies, sums[:, 0]

    def measure_exactly(self, rows: Array) -> tuple[Array, Array]:
        """The same for rows that X nearly cancels, however far its values are from their shift."""
        mean = self._spread.mean[: rows.shape[1]]
        parameters = np.column_stack([-np.einsum("tj,j->t", rows, mean), rows])
        sums = self._problem.source.compensated(parameters, 0 * parameters, observed=False)
        sums = sums[: len(rows)] + sums[len(rows) :]
        product = sums[:, 3:] - sums[:, 2:3] * mean + self._problem.objective.ridge * rows
        level = sums[:, 2] ** 2 / sums[:, 1] * self._problem.objective.fit_intercept
        return product * self._varies, sums[:, 0] - level


class Directions:
    """Conjugate directions for H x = residual, one system for each row.

    The caller multiplies `direction` by H, so that several systems can share a pass. A system
    rests once its preconditioned residual falls to its entry in `floors`, or at a direction whose
    curvature is under `flatness` of the greatest: beyond either, rounding would steer it.
    """

    def __init__(
        self,
        residual: Array,
        precondition: Callable[[Array], Array],
        floors: PerColumn = 0.0,
        flatness: float = 1e-13,
    ) -> None:
        self._precondition, self._flatness = precondition, flatness
        self.residual = residual
        self.direction = precondition(residual)
        self._energy = self._first_energy = _dots(residual, self.direction)
        self._least_energy = np.maximum(np.square(floors), (16 * EPS) ** 2 * self._energy)
        self._is_live = self._energy > self._least_energy
        self._direction_size, self._steepest = self._energy, 0.0
        self._inverse_alphas: list[Array] = []
        self._betas: list[Array] = []
        self._range, self._range_age = (1.0, 1.0), 0
        self.met_flat_direction = False

    @property
    def n_steps(self) -> int:
        """Steps taken so far."""
        return len(self._inverse_alphas)

    @property
    def is_at_rest(self) -> bool:
        """Whether every later step would be zero."""
        return not self._is_live.any()

    @property
    def reduction(self) -> float:
        """The largest share of its first residual that any system has left."""
        started = self._first_energy > 0
        return math.sqrt((self._energy[started] / self._first_energy[started]).max(initial=0))

    def advance(self, product: Array) -> Array:
        """Given `direction` times H, return the next step."""
        curvature, is_live = _dots(self.direction, product), self._is_live
        steepness = np.where(is_live, curvature / self._direction_size, 0)
        self._steepest = max(self._steepest, steepness.max())
        is_curved = steepness > self._flatness * self._steepest
        self.met_flat_direction |= bool((is_live & ~is_curved).any())
        length = np.where(is_curved, self._energy / curvature, 0)
        self._inverse_alphas.append(np.where(is_live, curvature / self._energy, np.nan))
        step = length[:, None] * self.direction

        self.residual = self.residual - length[:, None] * product
        preconditioned = self._precondition(self.residual)
        energy = _dots(self.residual, preconditioned)
        beta = np.where(is_curved, energy / self._energy, 0)
        self.direction = preconditioned + beta[:, None] * self.direction
        self._direction_size = energy + beta**2 * self._direction_size
        self._energy, self._is_live = energy, is_curved & (energy > self._least_energy)
        self._betas.append(beta)
        return step

    def solve(self, times: Callable[[Array], Array], reduction: float, most_steps: int) -> Array:
        """Step until each residual has shrunk to this share, and return the sum of the steps.

        Once only rounding is left, a singular system's residual grows again; the best sum is kept.
        """
        total, best, least_energy = np.zeros_like(self.residual), 0 * self.residual, self._energy
        while self.reduction > reduction and not self.is_at_rest and self.n_steps < most_steps:
            total += self.advance(times(self.direction))
            is_best = self._energy < least_energy
            best[is_best], least_energy = total[is_best], np.minimum(self._energy, least_energy)
        return best

    def hold(self) -> None:
        """Take only steps of zero from now on."""
        self._is_live = np.zeros_like(self._is_live)

    def curvature_range(self, exact: bool = False) -> tuple[float, float]:
        """The least and greatest preconditioned curvature seen: Lanczos's extreme Ritz values.

        They cost O(steps^2), so unless `exact` they are renewed ever more rarely.
        """
        if self.n_steps > (self._range_age if exact else 1.2 * self._range_age):
            seen = []
            systems = zip(
                np.array(self._inverse_alphas).T[:4], np.array(self._betas).T, strict=False
            )
            for inverse_alphas, betas in systems:
                diagonal = inverse_alphas[~np.isnan(inverse_alphas)]
                k = len(diagonal)
                carried = betas[:k] * diagonal
                beside = np.sqrt(carried * diagonal)[:-1]
                diagonal[1:] += carried[:-1]
                seen.extend(
                    linalg().lapack.dsterf(diagonal, beside)[0][[0, -1]] if k > 1 else diagonal
                )
            least, greatest = min(seen, default=1.0), max(seen, default=1.0)
            self._range = float(max(least, EPS * greatest)), float(greatest)
            self._range_age = self.n_steps
        return self._range


class Probe(Directions):
    """A system with a random right-hand side, which cannot be solved while any direction hides.

    A fit's own system may hold almost nothing of a direction of low curvature, and so seem to
    converge while far off. A random one holds a share of every direction.
    """

    def __init__(self, scale: Array) -> None:
        super().__init__(_gdcore.probe_vector(len(scale))[None] * scale, by_diagonal(scale))
        self.goal = PROBE_RISK / math.sqrt(len(scale))

    @property
    def has_passed(self) -> bool:
        """Whether `curvature_range` now covers every direction."""
        return self.reduction <= self.goal and not self.is_singular

    @property
    def is_singular(self) -> bool:
        """Whether some curvature is too low for passes in float64 to measure."""
        least, greatest = self.curvature_range(exact=self.reduction <= self.goal)
        return self.met_flat_direction or least < 1e-11 * greatest


def by_diagonal(scale: Array) -> Callable[[Array], Array]:
    """The preconditioner that scales each column to unit curvature."""
    factors = np.divide(1, scale**2, out=np.zeros_like(scale), where=scale > 0)
    return lambda rows: rows * factors


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("tj,tj->t", a, b)

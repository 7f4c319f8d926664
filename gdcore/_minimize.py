"""Gradient descent on any differentiable function."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gdcore import _options
from gdcore._errors import DivergenceError, warn
from gdcore._solvers.curvature import Directions
from gdcore._solvers.stationary import (
    NUDGE,
    first_slope,
    gentlest_direction,
    is_flat_tail,
    lower_point,
)
from gdcore._solvers.stopping import StoppingRule, warn_if_short
from gdcore._typing import EPS, Array

MEMORY = 10  # steps whose highest loss a new one must stay below; also rises that mean divergence


@dataclass(slots=True, eq=False)
class Minimum:
    """Where `minimize` stopped.

    Attributes
    ----------
    x : ndarray
        Shaped like `x0`.
    loss : float
    converged : bool
        Whether `x` is a minimum, with an estimated relative error that met the tolerance.
    stop_reason : str
        As for `Result`, or "not_a_minimum": the slope vanished at a maximum, saddle or inflection
        that a given rate cannot leave, or on a tail that falls for ever.
    n_iter : int
    loss_history : ndarray
        The loss at the start and after each step.
    path : ndarray or None
        With `record_path`, `x` at the start and after each step.
    """

    __module__ = "gdcore"

    x: Array
    loss: float
    converged: bool
    stop_reason: str
    n_iter: int
    loss_history: Array | None = field(default=None, repr=False)
    path: Array | None = field(default=None, repr=False)


def minimize(
    f: Callable[[Array], float],
    x0: Any,
    gradient: Callable[[Array], Any],
    *,
    learning_rate: float | str = "auto",
    n_steps: int | None = None,
    delta: float | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    record_path: bool = False,
    callback: Callable[[Minimum], Any] | None = None,
) -> Minimum:
    """Find a local minimum of `f` by gradient descent.

    Parameters
    ----------
    f : callable
        Takes an array shaped like `x0` and returns a number.
    x0 : array or float
    gradient : callable
        Takes the same array and returns one of the same shape.
    learning_rate : float or "auto"
        "auto" takes each rate from the curvature along the last step (Barzilai and Borwein), and
        shortens a step that fails to lower the loss.
    n_steps, delta, max_iter, record_path, callback
        As for `gradient_descent`.
    tol : float, optional
        Bound on the estimated distance to the minimum, relative to the larger of ``|x|`` and
        ``|x - x0|``: 1e-10.

    Returns
    -------
    Minimum

    Raises
    ------
    DivergenceError
        If a given rate is too large, or `f` has no minimum.
    ValueError
        If `f` or `gradient` returns NaN or the wrong shape.

    Examples
    --------
    >>> minimize(lambda x: (x - 3) ** 2, [0.0], lambda x: 2 * (x - 3)).x
    array([3.])
    """
    rule = StoppingRule.checked(tol, max_iter, n_steps, delta)
    rate = _options.number_or_auto("learning_rate", learning_rate)
    callback = None if callback is None else _options.function("callback", callback)
    run = _Run(_options.function("f", f), _options.function("gradient", gradient), x0, rule, rate)
    run.path = [run.x] if _options.flag("record_path", record_path) else None

    with np.errstate(all="ignore"):
        stop_reason = run.take_steps(callback)
        converged = stop_reason == "tolerance" or (
            stop_reason != "not_a_minimum"
            and run.is_stationary(last_look=True)
            and run.is_minimum()
        )
    if run.divergence:
        warn(run.divergence)
    if not converged:
        hint = ", and check that `gradient` is the slope of `f`" * (stop_reason != "not_a_minimum")
        warn_if_short("descent", stop_reason, len(run.losses) - 1, hint)
    return run.record(stop_reason, converged)


class _Run:
    """One descent. Points are flat here, and take the user's shape when they leave."""

    def __init__(
        self, f: Any, gradient: Any, x0: Any, rule: StoppingRule, rate: float | None
    ) -> None:
        self.f, self.gradient, self.rule, self.rate = f, gradient, rule, rate
        start = np.asarray(x0)
        if start.dtype.kind not in "fiub" or not start.size or not np.isfinite(start).all():
            raise ValueError(f"x0 must hold finite real numbers; got {x0!r}")
        self.shape = start.shape
        self.x = self.start = start.astype(np.float64).ravel()
        self.losses = [self.loss_at(self.x)]
        if not math.isfinite(self.losses[0]):
            raise ValueError(f"f returned {self.losses[0]} at x0; start where it is finite")
        self.slope = self.finite_slope_at(self.x)
        self.path: list[Array] | None = None
        self.reach = 0.0  # the inverse of the least curvature seen
        self.divergence = ""
        self.before, self.steepest = self.x, _norm(self.slope)
        self.way_down: Array | None = None

    def loss_at(self, x: Array) -> float:
        loss = np.asarray(self.f(x.reshape(self.shape).copy()))
        if loss.size != 1 or loss.dtype.kind not in "fiub":
            raise ValueError(
                f"f must return one real number; got {loss.dtype} of shape {loss.shape}"
            )
        return float(loss.item())

    def slope_at(self, x: Array) -> Array:
        slope = np.array(self.gradient(x.reshape(self.shape).copy()), np.float64)
        if slope.shape != self.shape and not slope.size == x.size == 1:
            raise ValueError(
                f"gradient must return the shape of x0, {self.shape}; got {slope.shape}"
            )
        return slope.ravel()

    def finite_slope_at(self, x: Array) -> Array:
        slope = self.slope_at(x)
        if not np.isfinite(slope).all():
            raise ValueError(f"gradient returned NaN or infinity at x = {x.reshape(self.shape)}")
        return slope

    def take_steps(self, callback: Any) -> str:
        """Descend, and return why that stopped."""
        rule = self.rule
        rate = self.rate or 0.1 * (_norm(self.x) or 1) / (_norm(self.slope) or 1)
        recent, n_rises = deque(self.losses, MEMORY), 0
        for n_iter in range(1, rule.most_steps + 1):
            is_stationary = rule.stops_at_tolerance and self.is_stationary()
            if not is_stationary:
                x, loss = (
                    self._fixed_step(rate) if self.rate else self._searched_step(rate, max(recent))
                )
                is_stuck = rule.n_steps is None and np.array_equal(x, self.x)
                is_stationary = is_stuck and not rule.delta and self.is_stationary(last_look=True)
                if is_stuck and not is_stationary:
                    return "stalled" if rule.delta is None else "delta"
            if is_stationary:
                if self.is_minimum():
                    return "tolerance"
                if self.rate or self.way_down is None:
                    return "not_a_minimum"
                x, loss = self.way_down, self.loss_at(self.way_down)
                recent.clear()  # so that no step climbs back

            slope, change = self.finite_slope_at(x), loss - self.losses[-1]
            length = _norm(x - self.x)
            bend = (x - self.x) / length @ (slope - self.slope) / length if length else 0.0
            if bend > 0:
                self.reach = max(self.reach, 1 / bend)
            if is_stationary:  # that step was a leap, whose mean curvature says little
                rate = 0.1 * length / (_norm(slope) or 1)
            elif not self.rate:
                rate = 1 / bend if bend > 0 else 4 * length / (_norm(self.slope) or 1) or rate
            self.before = self.x if length else self.before
            self.x, self.slope, self.steepest = x, slope, max(self.steepest, _norm(slope))
            self.losses.append(loss)
            recent.append(loss)
            if self.path is not None:
                self.path.append(x)

            n_rises = n_rises + 1 if change > 0 and loss > self.losses[0] else 0
            if self.rate and n_rises == MEMORY:
                stable = f", where rates above {2 / bend:.4g} are unstable" if bend > 0 else ""
                self._diverged(f"The loss keeps rising{stable}", is_fatal=rule.n_steps is None)
            if callback and callback(
                Minimum(x.reshape(self.shape).copy(), loss, False, "", n_iter)
            ):
                return "callback"
            if rule.delta and abs(change) < rule.delta:
                return "delta"
        return rule.reason_at_limit

    def _fixed_step(self, rate: float) -> tuple[Array, float]:
        x = self.x - rate * self.slope
        loss = self.loss_at(x)
        if math.isnan(loss) and self.losses[-1] <= self.losses[0]:
            raise ValueError(
                f"f returned NaN at x = {x.reshape(self.shape)}; try a smaller learning_rate"
            )
        if not math.isfinite(loss):
            self._diverged("The loss overflowed", is_fatal=True)
        return x, loss

    def _searched_step(self, rate: float, ceiling: float) -> tuple[Array, float]:
        """Halve the step until the loss falls enough below `ceiling`, or nothing moves."""
        size, loss = _norm(self.slope), self.losses[-1]
        while not np.array_equal(x := self.x - rate * self.slope, self.x):
            if not _norm(x) < 1e300 or (loss := self._trial_loss(x)) == -math.inf:
                raise DivergenceError(
                    "f keeps falling as x grows, so it has no minimum",
                    self.record("diverged", False),
                )
            if loss <= ceiling - 1e-4 * rate * size * size + 8 * EPS * abs(ceiling):
                return x, loss
            rate /= 2
        if math.isnan(loss):
            raise ValueError(f"f returned NaN for every step from x = {self.x.reshape(self.shape)}")
        return self.x, self.losses[-1]

    def _trial_loss(self, x: Array) -> float:
        """A trial may leave the domain of `f`, which is no error even where NumPy would raise."""
        try:
            return self.loss_at(x)
        except FloatingPointError, RuntimeWarning:
            return math.nan

    def _trial_slope(self, x: Array) -> Array:
        try:
            return self.slope_at(x)
        except FloatingPointError, RuntimeWarning:
            return np.full(len(x), np.nan)

    def _diverged(self, sign: str, is_fatal: bool) -> None:
        self.divergence = (
            f"Descent diverges at learning_rate={self.rate:g}. {sign}. "
            'Use a smaller rate, or learning_rate="auto".'
        )
        if is_fatal:
            raise DivergenceError(self.divergence, self.record("diverged", False))

    def is_minimum(self) -> bool:
        """For a stationary x. If it is none, `way_down` is a lower point, where one was found."""
        size = max(_norm(self.x), _norm(self.x - self.start)) or 1.0
        x, slope_at, doubt = self.x, self._trial_slope, 16 * self.rule.tol * size
        gentlest = gentlest_direction(slope_at, x, self.slope, self._nudge(size))
        step = x - self.before
        directions = [step / _norm(step)] * bool(step.any()) + [gentlest, -gentlest]
        # A start at zero says nothing of the units.
        shortest, longest = max(min(self.rule.tol, NUDGE), 4 * EPS), 4 if x.any() else 1e15
        lengths = size * 2.0 ** np.arange(math.log2(shortest), math.log2(longest))
        self.way_down = lower_point(self._trial_loss, slope_at, x, directions, lengths, doubt)
        if self.way_down is not None or self.slope.any():
            return self.way_down is None
        sloped = self.before if step.any() else first_slope(slope_at, x, directions, lengths)
        return sloped is None or not is_flat_tail(slope_at, sloped, x, self.steepest, size)

    def is_stationary(self, last_look: bool = False) -> bool:
        """The unit-free test. The steps so far may have missed a gentle slope, so a pass is
        confirmed by the length of a Newton step.
        """  # noqa: D205
        size, slope = max(_norm(self.x), _norm(self.x - self.start)), _norm(self.slope)
        if slope == 0:
            return True
        if not size or not (last_look or 0 < slope * self.reach <= self.rule.tol * size):
            return False
        self.reach = max(self.reach, (reach := self._newton_reach(self._nudge(size))))
        return slope * reach <= self.rule.tol * size

    def _nudge(self, size: float) -> float:
        """The step of a finite difference. Far from zero, the distance travelled is the scale."""
        return NUDGE * max(_norm(self.x - self.start), 1e-3 * size)

    def _newton_reach(self, nudge: float) -> float:
        """|H⁻¹ g| / |g|, with products of the Hessian H from differences of gradients."""
        directions = Directions(self.slope[None] / _norm(self.slope), lambda rows: rows, flatness=0)
        step = np.zeros(len(self.x))
        while directions.reduction > 1e-8 and directions.n_steps < min(2 * len(step) + 3, 100):
            length = nudge / _norm(directions.direction[0])
            product = (
                self.slope_at(self.x + length * directions.direction[0]) - self.slope
            ) / length
            step += directions.advance(product[None])[0]
            if directions.is_at_rest:
                break
        return _norm(step) or 2 * max(self.reach, nudge / _norm(self.slope))

    def record(self, stop_reason: str, converged: bool) -> Minimum:
        path = None if self.path is None else np.reshape(self.path, (-1, *self.shape))
        x, n_iter = self.x.reshape(self.shape).copy(), len(self.losses) - 1
        return Minimum(
            x, self.losses[-1], converged, stop_reason, n_iter, np.array(self.losses), path
        )


def _norm(vector: Array) -> float:
    """The Euclidean norm, at any magnitude."""
    largest = float(abs(vector).max())
    return largest * float(np.linalg.norm(vector / largest)) if 0 < largest < math.inf else largest

"""Whether a point of zero slope is a minimum, or a maximum, saddle, inflection or flat tail."""

from collections.abc import Callable

import numpy as np

import _gdcore
from gdcore._typing import EPS, Array

Loss = Callable[[Array], float]
Slope = Callable[[Array], Array]

NUDGE = 1e-6  # of the size of x: the step of a finite difference
MOST_LANCZOS_STEPS = 30
MOST_DOUBLINGS = 40


def lower_point(
    loss_at: Loss, slope_at: Slope, x: Array, directions: list[Array], lengths: Array, doubt: float
) -> Array | None:
    """A point that lies below the tangent plane at x, which none does near a minimum.

    Each direction is followed until the loss rises, beyond the distance `doubt` by which x may be
    short of its stationary point. The loss may be too coarse to show a short fall.
    """
    loss, slope = loss_at(x), slope_at(x)
    for direction in directions:
        for length in lengths:
            trial = x + length * direction
            fall = -length * (slope_at(trial) @ direction)
            tangent = 4 * length * abs(slope @ direction)
            if fall > tangent:
                drop = loss - loss_at(trial) - tangent - 16 * EPS * abs(loss)
                if drop > 0 and (fall / 100 < drop or not slope.any()):
                    return _bottom_along(loss_at, x, length * direction)
            elif length > doubt and not fall >= 0:
                break
    return None


def first_slope(slope_at: Slope, x: Array, directions: list[Array], lengths: Array) -> Array | None:
    """The nearest point along these directions at which the slope is not zero."""
    trials = (x + length * direction for length in lengths for direction in directions)
    return next((trial for trial in trials if slope_at(trial).any()), None)


def _bottom_along(loss_at: Loss, x: Array, step: Array) -> Array:
    """Double a step for as long as that lowers the loss, which keeps to the nearest valley."""
    loss = loss_at(x + step)
    for _ in range(MOST_DOUBLINGS):
        if not -np.inf < (further := loss_at(x + 2 * step)) < loss:
            break
        step, loss = 2 * step, further
    return x + step


def is_flat_tail(slope_at: Slope, before: Array, x: Array, steepest: float, size: float) -> bool:
    """Whether the slope vanished between `before` and x only by becoming too small to hold.

    At the edge of a truly flat bottom, the slope either jumps or grows with the distance from it.
    """
    heading = (x - before) / np.abs(x - before).max()
    steepest = max(steepest, *(abs(slope_at(x + k * (before - x))).max() for k in (1, 1.5, 2, 4)))
    for _ in range(60):
        middle = (before + x) / 2
        before, x = (middle, x) if slope_at(middle).any() else (before, middle)
    near, far = (abs(slope_at(before - k * NUDGE * size * heading)).max() for k in (1, 2))
    return bool(near < 1e-12 * steepest and far < 1.5 * near)


def gentlest_direction(slope_at: Slope, x: Array, slope: Array, nudge: float) -> Array:
    """Lanczos's lowest Ritz vector, with products of the Hessian from differences of slopes."""
    basis, products = np.empty((0, len(x))), []
    vector = _gdcore.probe_vector(len(x))
    for _ in range(min(len(x), MOST_LANCZOS_STEPS)):
        vector = vector / abs(vector).max()
        for _ in range(2):
            vector = vector - (basis @ vector) @ basis
        if not (norm := np.linalg.norm(vector)) > EPS:
            break
        basis = np.vstack([basis, vector / norm])
        vector = np.nan_to_num(slope_at(x + nudge * basis[-1]) - slope, posinf=0, neginf=0)
        products.append(vector)
    curvature = basis @ np.transpose(products)
    curvature /= abs(curvature).max() or 1
    return np.linalg.eigh(curvature + curvature.T)[1][:, 0] @ basis

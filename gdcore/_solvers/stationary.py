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
    loss_at: Loss, slope_at: Slope, x: Array, heading: Array, size: float
) -> Array | None:
    """A point nearby that lies below the tangent plane at x, which none does near a minimum.

    It is sought onward from the last step, and both ways along the least curvature.
    """
    loss, slope = loss_at(x), slope_at(x)
    gentlest = _gentlest_direction(slope_at, x, slope, NUDGE * size)
    for direction in (heading, gentlest, -gentlest):
        # The loss may be too coarse to show a short fall, so go on while the slope steepens.
        for length in size * np.geomspace(NUDGE, 0.1, 6):
            trial = x + length * direction
            fall = -length * (slope_at(trial) @ direction)
            tangent = 4 * length * abs(slope @ direction)
            if not fall > tangent:
                break
            if fall / 100 < loss - loss_at(trial) - tangent - 16 * EPS * abs(loss) < 100 * fall:
                return _bottom_along(loss_at, x, length * direction)
    return None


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
    for _ in range(60):
        middle = (before + x) / 2
        before, x = (middle, x) if slope_at(middle).any() else (before, middle)
    near, far = (abs(slope_at(before - k * NUDGE * size * heading)).max() for k in (1, 2))
    return bool(near < 1e-12 * steepest and far < 1.5 * near)


def _gentlest_direction(slope_at: Slope, x: Array, slope: Array, nudge: float) -> Array:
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

"""The shortest vector within bounds, among those that differ from a given one by a tie.

The ties are the null space of A = [I, L']. The work is done on whichever side is the smaller.
"""

from bisect import bisect
from collections.abc import Callable

import numpy as np

from gdcore._solvers.lapack import linalg
from gdcore._typing import EPS, Array

FEW_TIES = 400
MOST_POLISHES = 8
MOST_NEWTON_STEPS = 300

# Gives the m >= 0 that minimises |Z m - b|^2 / 2 + slopes . m, for Z, b and the slopes.
type PositiveLasso = Callable[[Array, Array, Array], Array]


def nearest_to_zero(
    links: Array, x: Array, lower: Array, upper: Array, norms: Array, lasso: PositiveLasso
) -> Array | None:
    """`links` is L, and has no large entry. `norms` are the columns'. None if the steps fail."""
    found: Array | None
    if len(links) <= max(links.shape[1], FEW_TIES):
        found = _along_ties(links, x, lower, upper, lasso)
    else:
        found = _across_ties(_constraints(links), x, lower, upper)
    return None if found is None else _polished(links, x, found, lower, upper, norms)


def _constraints(links: Array) -> Array:
    return np.hstack([np.eye(links.shape[1]), links.T])


def _along_ties(links: Array, x: Array, lower: Array, upper: Array, lasso: PositiveLasso) -> Array:
    """The multipliers of the bounds solve a lasso of their own."""
    basis = np.hstack([-links, np.eye(len(links))])
    # Unlike reflections, a Cholesky factor keeps the digits of the smallest entries.
    Q = np.linalg.solve(np.linalg.cholesky(basis @ basis.T), basis)
    found = x - (along := Q @ x) @ Q
    if ((found < lower) | (found > upper)).any():
        slack = np.append(x - lower, upper - x)
        reach = 2 * np.linalg.norm(along) * np.tile(np.linalg.norm(Q, axis=0), 2)
        bounds = np.flatnonzero(slack < reach)
        Z = np.hstack([Q, -Q])[:, bounds]
        multipliers = lasso(Z, along, slack[bounds])
        found, held = x + (Z @ multipliers - along) @ Q, bounds[multipliers > 0]
        found[held % len(x)] = np.append(lower, upper)[held]
    return found


def _across_ties(A: Array, x: Array, lower: Array, upper: Array) -> Array | None:
    """The answer is clip(A' m), for the m that maximises the dual.

    That is concave and piecewise quadratic, and Newton steps find its top (Qi and Sun, 1993).
    """
    unclipped, travel, sizes = np.zeros(len(x)), abs(x), abs(A)
    for turn in range(MOST_NEWTON_STEPS):
        found = np.clip(unclipped, lower, upper)
        shortfall = A @ (x - found)
        rounding = 64 * EPS * (sizes @ np.where(found == unclipped, travel, abs(x) + abs(found)))
        if (abs(shortfall) <= rounding * (1 + turn)).all():
            return found
        shortfall *= abs(shortfall) > rounding / 16
        is_free = (lower <= unclipped) & (unclipped <= upper) & (lower < upper)
        # The damping falls, since the weak directions matter only once the strong are settled.
        step = _multipliers(A[:, is_free], shortfall, 3e-5 * 0.7 ** max(turn - 10, 0))
        change = step @ A
        # Where the bounds leave no room, the dual is level, and rounding must not lead along it.
        change[abs(change) < 64 * EPS * (abs(step) @ sizes)] = 0
        change *= _best_length((step @ shortfall) * (1 - 1e-12), change, unclipped, lower, upper)
        unclipped, travel = unclipped + change, travel + abs(change)
    return None


def _polished(
    links: Array, x: Array, found: Array, lower: Array, upper: Array, norms: Array
) -> Array | None:
    """Restore each product with A to its own rounding, which may be far below the vector's."""
    rank = links.shape[1]
    for turn in range(MOST_POLISHES):
        faint = 16 * EPS * np.linalg.norm(found * norms) / norms  # beside the fitted values
        found = np.select([found - lower <= faint, upper - found <= faint], [lower, upper], found)
        move, sizes = x - found, abs(x) + abs(found)
        shortfall = move[:rank] + move[rank:] @ links
        rounding = 16 * EPS * (sizes[:rank] + sizes[rank:] @ abs(links)) + faint[:rank]
        if (abs(shortfall) <= rounding * 4**turn).all():
            return found
        is_free = (lower < found) & (found < upper)
        free = _constraints(links)[:, is_free]
        found[is_free] += _multipliers(free, shortfall, 1e-12) @ free
    return None


def _multipliers(A: Array, shortfall: Array, damping: float) -> Array:
    """Those of the least change that makes up the shortfall."""
    norms = np.linalg.norm(A, axis=1)
    damped = np.vstack([A.T, np.diag(max(damping, 1e-13) * np.where(norms, norms, 1))])
    return linalg().cho_solve((np.linalg.qr(damped, "r"), False), shortfall, check_finite=False)


def _best_length(slope: float, change: Array, start: Array, lower: Array, upper: Array) -> float:
    """Along a step, the dual's slope falls by change² for each entry that is within its bounds."""
    moves = (change != 0) & (lower < upper)
    ends = np.sort((np.array([lower, upper])[:, moves] - start[moves]) / change[moves], 0)
    ends, squares = np.maximum(ends, 0), change[moves] ** 2
    kinks = np.unique(np.append(ends[np.isfinite(ends)], 0))

    def slope_at(length: float) -> float:
        return slope - float(squares @ (np.clip(length, *ends) - ends[0]))

    last = kinks[max(bisect(kinks, False, key=lambda length: slope_at(length) <= 0) - 1, 0)]
    curvature = squares[(ends[0] <= last) & (last < ends[1])].sum()
    return last + (slope_at(last) / curvature if curvature else 0.0)

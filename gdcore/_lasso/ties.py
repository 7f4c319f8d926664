"""The shortest of the solutions that dependent columns leave tied."""

from bisect import bisect
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from _gdcore import Triangle
from gdcore._lasso.designs import Design
from gdcore._lasso.terms import Terms
from gdcore._solvers.closed_form import factorise
from gdcore._typing import EPS, Array

MOST_NEWTON_STEPS = 200
DAMPING = 1e-9
LEAST_LINK = 1e-13  # of its column's norm; a smaller one is rounding


class Tie(NamedTuple):
    """Columns that the solver found to be tied, and a random direction along their ties."""

    columns: Array
    direction: Array


class Relations:
    """Those among some columns, as the closed form decides them.

    Coefficients that keep `matrix @ (lengths * coef)` give the same fit.
    """

    def __init__(self, design: Design, columns: Array) -> None:
        self.columns, lengths = columns, design.problem.objective.lengths
        if lengths is not None:
            lengths = lengths[columns]
        problem = replace(design.problem, source=design.narrowed(columns))
        solver = factorise(problem.with_objective(lengths=lengths), None, 1.0)
        self.inverse_norm = solver.norm  # of the columns that are independent
        self._summary, self._norms = solver.summary, design.norms[columns]
        basis, others, links = solver.relations() or (columns[:0], columns[:0], np.empty((0, 0)))

        terms = abs(links) * self._norms[basis]
        links = links * (terms > LEAST_LINK * self._norms[others, None])
        is_linked = links.any(0)
        places = np.append(basis[is_linked], others)
        self.tied = columns[places]
        self._lengths = np.ones(len(places)) if lengths is None else _positive(lengths[places])
        matrix = np.hstack([np.eye(is_linked.sum()), links[:, is_linked].T]) / self._lengths
        self._matrix = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)

    def misfit(self, move: Array) -> float:
        """How much a move along the ties has changed the fit, in units of y."""
        move, summary = move[self.columns], self._summary
        if isinstance(summary, Triangle):
            return float(np.linalg.norm(summary.rows[:, : len(move)] @ move))
        return float(np.linalg.norm(summary.products[:, : len(move)] @ move / self._norms))

    def shorten(self, coef: Array, gradient: Array, terms: Terms, movable: Array) -> None:
        """Move those coefficients within their faces, in place."""
        tied, lengths = self.tied, self._lengths
        own, is_movable = coef[tied], np.isin(tied, movable)
        if not is_movable.any():
            return
        faces = terms.at(tied).faces(own, gradient[tied])
        lower, upper = (np.where(is_movable, end, own) for end in faces)
        found = _nearest_to_zero(self._matrix, own * lengths, lower * lengths, upper * lengths)
        coef[tied] = np.select(
            [found <= lower * lengths, found >= upper * lengths], [lower, upper], found / lengths
        )


def share_among_twins(design: Design, coef: Array, tie: Tie, terms: Terms) -> Array:
    """Exact copies of a column share equally, in place. Returns the other columns that are tied.

    The tie's direction sums to zero over copies that have no other tie.
    """
    tied = tie.columns
    if design.problem.objective.lengths is not None or (twins := design.twins(tied)) is None:
        return tied
    keys = np.column_stack([twins, *terms.at(tied)])
    _, firsts, groups, counts = np.unique(keys, True, True, True, axis=0)
    are_alone = abs(np.bincount(groups, tie.direction)) * design.norms[tied[firsts]] < 1e-7
    is_shared = (are_alone & (counts > 1))[groups]
    first = coef[tied[firsts]]  # means about it leave copies that are all on a bound exactly there
    means = first + np.bincount(groups, coef[tied] - first[groups]) / counts
    coef[tied[is_shared]] = means[groups[is_shared]]
    return tied[~is_shared]


def _positive(lengths: Array) -> Array:
    """A column without a penalty is all but free beside those with one."""
    lengths = np.where(lengths < 0, -1e-8 * lengths[lengths > 0].min(initial=1), 1) * lengths
    return lengths / lengths.max(initial=0)


def _nearest_to_zero(A: Array, x: Array, lower: Array, upper: Array) -> Array:
    """The shortest vector within the bounds that has the same product with A.

    It is clip(A' m) for the multipliers m that maximise the dual, which is concave and piecewise
    quadratic. Newton steps find those (Qi and Sun, 1993).
    """
    unclipped, travel, sizes = np.zeros(len(x)), abs(x), abs(A)
    for _ in range(MOST_NEWTON_STEPS):
        found = np.clip(unclipped, lower, upper)
        shortfall = A @ (x - found)
        rounding = 64 * EPS * (sizes @ np.where(found == unclipped, travel, abs(x) + abs(found)))
        if (abs(shortfall) <= rounding).all():
            near = np.where(sizes > 0, rounding[:, None] / sizes, np.inf).min(0, initial=np.inf)
            near[near == np.inf] = 0
            return np.select([found - lower <= near, upper - found <= near], [lower, upper], found)
        free = A[:, (lower <= unclipped) & (unclipped <= upper) & (lower < upper)]
        curvature = free @ free.T
        curvature.flat[:: len(A) + 1] *= 1 + DAMPING
        curvature.flat[:: len(A) + 1] += DAMPING * (curvature.diagonal() == 0)
        shortfall *= abs(shortfall) > rounding / 16
        step = np.linalg.solve(curvature, shortfall)
        change = step @ A
        # Where the bounds leave no room, the dual is level, and rounding must not lead along it.
        change[abs(change) < 1e-12 * (abs(step) @ sizes)] = 0
        slope = (step @ shortfall) * (1 - 1e-12)
        change *= _best_length(slope, change, unclipped, lower, upper)
        unclipped, travel = unclipped + change, travel + abs(change)
    return x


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

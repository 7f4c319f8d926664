"""The shortest of the solutions that dependent columns leave tied."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from _gdcore import Triangle
from gdcore._lasso.designs import Design
from gdcore._lasso.nearest import PositiveLasso, nearest_to_zero
from gdcore._lasso.terms import Terms
from gdcore._solvers.closed_form import factorise
from gdcore._typing import Array

LEAST_LINK = 1e-13  # of its column's norm; a smaller one is rounding


class Tie(NamedTuple):
    """Columns that the solver found to be tied, and a random direction along their ties."""

    columns: Array
    direction: Array


class Relations:
    """Those among some columns, as the closed form decides them.

    `tied` has the columns that take part: those of a basis, and then the others.
    """

    def __init__(self, design: Design, columns: Array) -> None:
        self.columns, lengths = columns, design.problem.objective.lengths
        if lengths is not None:
            lengths = lengths[columns]
        problem = replace(design.problem, source=design.narrowed(columns))
        solver = factorise(problem.with_objective(lengths=lengths), None, 1.0)
        self.inverse_norm = solver.norm  # of the columns that are independent
        self._summary, self._norms = solver.summary, design.norms
        basis, others, links = solver.relations() or (columns[:0], columns[:0], np.empty((0, 0)))

        terms = abs(links) * self._norms[columns[basis]]
        links = links * (terms > LEAST_LINK * self._norms[columns[others], None])
        is_linked = links.any(0)
        places = np.append(basis[is_linked], others)
        self.tied = columns[places]
        self._lengths = np.ones(len(places)) if lengths is None else _positive(lengths[places])
        of_basis, of_others = np.split(self._lengths, [is_linked.sum()])
        self._links = links[:, is_linked] * of_basis / of_others[:, None]

    def misfit(self, move: Array) -> float:
        """How much a move along the ties has changed the fit, in units of y."""
        move, summary = move[self.columns], self._summary
        if isinstance(summary, Triangle):
            return float(np.linalg.norm(summary.rows[:, : len(move)] @ move))
        slopes = summary.products[:, : len(move)] @ move
        return float(np.linalg.norm(slopes / self._norms[self.columns]))

    def shorten(
        self, coef: Array, gradient: Array, terms: Terms, movable: Array, lasso: PositiveLasso
    ) -> bool:
        """Move those coefficients within their faces, in place. Returns whether that succeeded."""
        tied, lengths = self.tied, self._lengths
        own, is_movable = coef[tied], np.isin(tied, movable)
        faces = terms.at(tied).faces(own, gradient[tied])
        lower, upper = (np.where(is_movable, end, own) for end in faces)
        if (own == np.clip(0, lower, upper)).all():
            return True
        ends = lower * lengths, upper * lengths
        found = nearest_to_zero(
            self._links, own * lengths, *ends, self._norms[tied] / lengths, lasso
        )
        if found is None:
            return False
        coef[tied] = np.select([found == end for end in ends], [lower, upper], found / lengths)
        return True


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

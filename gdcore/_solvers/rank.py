"""The decisions of rank that the native solver leaves to Python: `confirm` and `find_relations`.

A direction v is dependent when |X v| <= |tolerance * v|. Two facts can overturn that verdict, and
each costs a pass, so they are sought only for a relation that does not hold exactly. Whole numbers
carry no rounding. And rounding is small in every row, so one row that plainly breaks a relation
makes the difference real, however many others keep it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

import _gdcore
from _gdcore import Scaling, Solver, Spread
from gdcore._solvers.lapack import linalg
from gdcore._typing import EPS, Array

WILD = 300  # times the typical deviation: a standard deviation beyond this comes from outliers


class Relations(NamedTuple):
    """X[:, others] = X[:, basis] @ links.T, after centring. Any remaining column is constant."""

    basis: Array
    others: Array
    links: Array
    residuals: Array  # the norm of what each relation leaves over
    R: Any = None  # a triangular factor of the basis

    def allowance(self, tolerance: Array) -> Array:
        """|tolerance * v| for the direction v of each relation."""
        of_basis = np.einsum("ki,i->k", self.links**2, tolerance[self.basis] ** 2)
        return np.sqrt(tolerance[self.others] ** 2 + of_basis)

    def inexact(self, scaling: Scaling) -> Array:
        """The relations that leave over more than the arithmetic explains, worst first."""
        excess = self.residuals / self.allowance(_gdcore.computed_rounding * scaling.scale)
        return np.argsort(-excess)[: (excess > 1).sum()]


def confirm(solver: Solver, *found: Array) -> bool:
    """Whether relations that the Gram matrix proposed, and that are not exact, are rounding."""
    relations, spread = Relations(*found), solver.spread
    solver.source.finds_whole_numbers(spread)
    scaling = Scaling(spread, solver.objective.replace(ridge=0.0))
    holds = (relations.residuals <= relations.allowance(scaling.tolerance)).all()
    return bool(holds) and not len(_objections(solver, spread, scaling, relations))


def find_relations(solver: Solver) -> tuple[Array, ...]:
    """The relations in a QR factor, or in rows that are fewer than the columns, and the scales."""
    triangle, objective = solver.summary, solver.objective.replace(ridge=0.0)
    rows, n_rows = triangle.rows[:, : solver.source.n_columns], triangle.n_weighted
    relations = _in_rows(rows, scaling := Scaling(triangle, objective), n_rows)
    if len(relations.inexact(scaling)) and solver.source.finds_whole_numbers(triangle):
        relations = _in_rows(rows, scaling := Scaling(triangle, objective), n_rows)
    while len(objections := _objections(solver, triangle, scaling, relations)):
        rows = np.vstack([rows, objections])
        revised = _in_rows(rows, scaling, n_rows)
        if len(revised.basis) <= len(relations.basis):
            break
        relations = revised
    return *relations, scaling.scale[relations.basis]


def rank_of(rows: Array, scaling: Scaling, n_rows: int) -> int:
    """How many directions exceed the tolerance. `rows` stand for `n_rows` rows of the data."""
    if not len(varying := np.flatnonzero(scaling.scale)):
        return 0
    scaled = rows[:, varying] / scaling.tolerance[varying]
    singular_values = linalg().svdvals(scaled, check_finite=False)
    # Noise of unit norm in each of d columns has a norm near sqrt(d / n) (Bai and Yin, 1988).
    stored = math.sqrt(len(varying) / n_rows) / 2
    computed = EPS * singular_values[0] * (2 + math.sqrt(len(varying)) / 8)  # by the SVD itself
    return int((singular_values > max(1, stored, computed)).sum())


def whitening(inverse: Solver) -> Array:
    """A matrix B with B B' equal to the inverse."""
    root, reciprocals = inverse.factor()
    if root.size:
        root = linalg().lapack.dtrtri(root.T, lower=True)[0] * reciprocals
    return inverse.expand(root).T


def null_directions(inverse: Solver) -> Array:
    """A row for each constant column and each relation."""
    constant = np.flatnonzero(inverse.scale == 0)
    basis, others, links = inverse.relations() or (constant[:0], constant[:0], 0)
    moved = np.append(constant, others)
    null = np.zeros((len(moved), len(inverse.scale)))
    null[np.arange(len(moved)), moved] = 1
    null[len(constant) :, basis] = -links
    return null


def _in_rows(rows: Array, scaling: Scaling, n_rows: int) -> Relations:
    """Pivoted QR picks the basis, among columns that are divided by their tolerance."""
    varying, rank = np.flatnonzero(scaling.scale), rank_of(rows, scaling, n_rows)
    if rank == len(varying):
        return Relations(varying, varying[:0], np.empty((0, rank)), np.empty(0))
    tolerance = scaling.tolerance[varying]
    R, order = linalg().qr(
        rows[:, varying] / tolerance, mode="r", pivoting=True, check_finite=False
    )
    R, columns = R * tolerance[order], varying[order]
    links = (
        linalg().solve_triangular(R[:rank, :rank], R[:rank, rank:], check_finite=False)
        if rank
        else R[:0]
    )
    residuals = np.linalg.norm(R[rank:, rank:], axis=0)
    return Relations(columns[:rank], columns[rank:], links.T, residuals, R[:rank, :rank])


def _objections(solver: Solver, spread: Spread, scaling: Scaling, relations: Relations) -> Array:
    """For each relation that some row of the data breaks, a row that lifts it over the threshold.

    The test is the tolerance's own, on the two rows at the relation's extremes, with a margin of
    two. A given `rcond` is taken at its word.
    """
    d, which = solver.source.n_columns, relations.inexact(scaling)[: spread.n_weighted]
    if solver.objective.rcond is not None or not len(which):
        return np.empty((0, d))
    others, directions = relations.others[which], np.zeros((len(which), d))
    directions[:, relations.basis] = -relations.links[which]
    directions[np.arange(len(which)), others] = 1

    extremes = solver.source.extreme_rows(directions)
    deviation = np.sqrt(spread.squares[:d] / spread.weight)
    # A wild row, such as a code for a missing value, says nothing of the others' rounding.
    np.minimum(deviation, WILD * extremes.typical, out=deviation, where=extremes.typical > 0)
    lowest, highest = extremes.rows
    gaps, sizes = highest - lowest, abs(lowest) + abs(highest)
    if not solver.objective.fit_intercept:
        gaps = np.vstack([lowest, highest])
        sizes = abs(gaps)
    floor = scaling.rcond + _gdcore.computed_rounding
    slack = 2 * floor * np.maximum(abs(gaps), 2 * deviation) + 2 * spread.storage_eps * sizes

    breaches = gaps @ directions.T  # of each relation, by each pair of rows
    breaches[abs(breaches) <= slack @ abs(directions).T] = 0
    breaches = breaches[breaches.any(1)]
    worst = (abs(breaches) / relations.allowance(scaling.tolerance)[which]).max(1, keepdims=True)
    objections = np.zeros((len(breaches), d))
    objections[:, others] = 4 * breaches / worst
    return objections

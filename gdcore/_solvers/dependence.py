"""Deciding rank.

A direction v is dependent when |X v| <= |tolerance * v|. Both searches below therefore work on
columns divided by their `tolerance`, where the threshold is one.

Two facts can overturn that verdict, and each costs a pass, so they are sought only for a relation
that does not hold exactly. Whole numbers carry no rounding. And rounding is small in every row, so
one row that plainly breaks a relation makes the difference real, however many others keep it.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

import _gdcore
from _gdcore import Scaling
from gdcore._solvers import costs
from gdcore._solvers.curvature import Curvature
from gdcore._solvers.lapack import pivoted_cholesky, solve_upper
from gdcore._solvers.problem import Problem
from gdcore._solvers.ties import Dependence
from gdcore._sources.block import LARGEST_DRIFT
from gdcore._sources.summaries import Moments, Spread, Triangle
from gdcore._typing import EPS, Array

WILD = 300  # times the typical deviation: a standard deviation beyond this comes from outliers


class _Relations(NamedTuple):
    """Proposed relations, among columns that are divided by their tolerance."""

    scaling: Scaling
    columns: Array  # the basis, then the others
    R: Array  # a triangular factor of the basis
    links: Array
    residuals: Array  # the norm of what each relation leaves over

    def allowance(self, tolerance: Array) -> Array:
        """|tolerance * v| for the direction v of each relation."""
        shares = tolerance[self.columns] / self.scaling.tolerance[self.columns]
        of_basis, of_others = np.split(shares**2, [len(self.R)])
        return np.sqrt(of_others + np.einsum("i,ij->j", of_basis, self.links**2))

    def inexact(self) -> Array:
        """The relations that leave over more than the arithmetic explains, worst first."""
        excess = self.residuals / self.allowance(self.scaling.least_tolerance)
        return np.argsort(-excess)[: (excess > 1).sum()]

    def directions(self, which: Array) -> Array:
        """A row for each of these relations, in the source's units."""
        tolerance, rank = self.scaling.tolerance, len(self.R)
        directions = np.zeros((len(which), len(tolerance)))
        directions[:, self.columns[:rank]] = -self.links[:, which].T
        directions[np.arange(len(which)), self.columns[rank + which]] = 1
        directions[:, self.columns] /= tolerance[self.columns]
        return directions


def in_triangle(problem: Problem, triangle: Triangle) -> Dependence:
    """Find the dependence from a QR factor, or from rows that are fewer than the columns."""
    rows, n_rows = triangle.rows[:, : problem.source.n_columns], triangle.n_weighted
    relations = _in_rows(rows, problem.scaling(triangle, penalised=False), n_rows)
    if len(relations.inexact()) and problem.source.finds_whole_numbers():
        relations = _in_rows(rows, problem.scaling(triangle, penalised=False), n_rows)
    while len(objections := _objections(problem, triangle, relations)):
        rows = np.vstack([rows, objections])
        revised = _in_rows(rows, relations.scaling, n_rows)
        if len(revised.R) <= len(relations.R):
            break
        relations = revised
    return _pruned(relations, n_rows - problem.fit_intercept)


def in_moments(problem: Problem, moments: Moments) -> tuple[Dependence, Array, float] | None:
    """Find the dependence without a QR pass, if possible.

    Products cannot tell dependent columns from nearly dependent ones. Pivoted Cholesky only
    proposes relations; a pass over the data then sharpens and judges them. Also returns rows that
    have the same products, and the most that they leave out of a scaled product.
    """
    problem = replace(problem, ridge=0.0)
    scaling, source = problem.scaling(moments), problem.source
    varying = np.flatnonzero(scaling.scale)
    if not len(varying) or moments.noise > 1e-6:
        return None
    scale = scaling.scale[varying]
    correlations = moments.products[varying[:, None], varying] / scale / scale[:, None]
    R, order = pivoted_cholesky(correlations, max(1e-10, 100 * moments.noise))
    columns, rank, n_others = varying[order], len(R), len(varying) - len(R)
    if 2 * costs.gradient(source, n_others) > costs.triangle(source) and n_others > 8:
        return None
    R = R * scaling.scale[columns]
    basis, others = columns[:rank], columns[rank:]
    factor = _gdcore.Factor(R, scaling.scale[basis])
    contraction = moments.noise * factor.inverse_norm
    if contraction > 1e-4 or not scaling.resolves(factor.inverse_norm):
        return None

    null, squares = np.zeros((n_others, source.n_columns)), np.zeros(n_others)
    null[np.arange(n_others), others] = 1
    null[:, basis] = -solve_upper(R[:, :rank], R[:, rank:]).T
    curvature, error = Curvature(problem, moments, scaling.scale), contraction
    measure = curvature.measure if moments.drift <= LARGEST_DRIFT else curvature.measure_exactly
    while n_others:
        product, squares = measure(null)
        correction = factor.solve(product[:, basis])
        null[:, basis] -= correction
        squares = np.maximum(squares - (product[:, basis] * correction).sum(1), 0)
        if (error := error * contraction) <= 1e-16:
            break

    def proposed(scaling: Scaling) -> _Relations:
        of_basis, of_others = scaling.tolerance[basis], scaling.tolerance[others]
        links = -null[:, basis].T * of_basis[:, None] / of_others
        residuals = np.sqrt(squares) / of_others
        return _Relations(scaling, columns, R[:, :rank] / of_basis, links, residuals)

    def holds(relations: _Relations) -> bool:
        return bool((relations.residuals <= relations.allowance(relations.scaling.tolerance)).all())

    if not holds(relations := proposed(scaling)):
        return None
    if len(relations.inexact()):
        if source.finds_whole_numbers():
            relations = proposed(problem.scaling(moments))
        if not holds(relations) or len(_objections(problem, moments, relations)):
            return None
    rows = np.zeros((rank, source.n_columns))
    rows[:, columns] = R
    found = _pruned(relations, moments.n_weighted - problem.fit_intercept)
    return found, rows, float((squares / scaling.scale[others] ** 2).sum())


def rank_of(rows: Array, scaling: Scaling, n_rows: int) -> int:
    """How many directions exceed the tolerance. `rows` stand for `n_rows` rows of the data."""
    varying = np.flatnonzero(scaling.scale)
    is_triangle = rows.shape[0] == rows.shape[1] == len(varying) <= n_rows
    if not len(varying) or (is_triangle and _is_clearly_independent(rows, scaling)):
        return len(varying)
    scaled = rows[:, varying] / scaling.tolerance[varying]
    singular_values = linalg.svdvals(scaled, check_finite=False)
    # Very many columns add up their own roundings, and those of the SVD.
    stored = math.sqrt(len(varying) / n_rows) / 2
    computed = EPS * singular_values[0] * (2 + math.sqrt(len(varying)) / 8)
    return int((singular_values > max(1, stored, computed)).sum())


def _in_rows(rows: Array, scaling: Scaling, n_rows: int) -> _Relations:
    varying, rank = np.flatnonzero(scaling.scale), rank_of(rows, scaling, n_rows)
    if rank == len(varying):
        return _Relations(scaling, varying, np.empty((rank, 0)), np.empty((rank, 0)), np.empty(0))

    scaled = rows[:, varying] / scaling.tolerance[varying]
    R, order = linalg.qr(scaled, mode="r", pivoting=True, check_finite=False)
    links = solve_upper(R[:rank, :rank], R[:rank, rank:])
    residuals = np.linalg.norm(R[rank:, rank:], axis=0)
    return _Relations(scaling, varying[order], R[:rank, :rank], links, residuals)


def _is_clearly_independent(triangle: Array, scaling: Scaling) -> bool:
    factor = _gdcore.Factor(triangle, scaling.scale)
    return scaling.resolves(10 * factor.inverse_norm)


def _objections(problem: Problem, spread: Spread, relations: _Relations) -> Array:
    """For each relation that some row of the data breaks, a row that lifts it over the threshold.

    The test is the tolerance's own, on the two rows at the relation's extremes, with a margin of
    two. A given `rcond` is taken at its word.
    """
    scaling, d = relations.scaling, problem.source.n_columns
    which = relations.inexact()[: spread.n_weighted]
    if problem.rcond is not None or not len(which):
        return np.empty((0, d))
    directions = relations.directions(which)
    extremes = problem.source.extreme_rows(directions)
    deviation = np.sqrt(spread.squares[:d] / spread.weight)
    # A wild row, such as a code for a missing value, says nothing of the others' rounding.
    np.minimum(deviation, WILD * extremes.typical, out=deviation, where=extremes.typical > 0)
    lowest, highest = extremes.rows
    gaps, sizes = highest - lowest, abs(lowest) + abs(highest)
    if not problem.fit_intercept:
        gaps = np.vstack([lowest, highest])
        sizes = abs(gaps)
    reach, eps = np.maximum(abs(gaps), 2 * deviation), problem.source.storage_eps(spread)
    slack = 2 * (scaling.floor + 64 * EPS) * reach + 2 * eps * sizes
    breaches = gaps @ directions.T  # of each relation, by each pair of rows
    breaches[abs(breaches) <= slack @ abs(directions).T] = 0
    breaches = breaches[breaches.any(1)]
    worst = (abs(breaches) / relations.allowance(scaling.tolerance)[which]).max(1, keepdims=True)
    others = relations.columns[len(relations.R) + which]
    objections = np.zeros((len(breaches), d))
    objections[:, others] = 4 * breaches / worst * scaling.tolerance[others]
    return objections


def _pruned(relations: _Relations, n_free_rows: int) -> Dependence:
    """Drop the links that are only rounding, and return to the source's units.

    A trace of a column with a huge coefficient would otherwise decide a tie between columns
    with tiny ones. What a relation leaves over shows how much rounding it holds, the more surely
    the more rows are to spare.
    """
    scaling, columns, R, links, residuals = relations
    basis, others = columns[: len(R)], columns[len(R) :]
    if links.size:
        allowance = np.clip(
            residuals * (1 + 100 / max(n_free_rows - len(R), 1)),
            relations.allowance(scaling.least_tolerance),
            relations.allowance(scaling.tolerance),
        )
        # What no other column of the basis explains. Its bound, the pivot, settles most links.
        own_parts = abs(R.diagonal())
        doubtful = np.flatnonzero((abs(links) * own_parts[:, None] > allowance).any(1))
        units = np.arange(len(R))[:, None] == doubtful
        own_parts[doubtful] = 1 / np.linalg.norm(
            solve_upper(R, 1.0 * units, transposed=True), axis=0
        )
        dropped = np.where(abs(links) * own_parts[:, None] <= allowance, links, 0)
        lost, kept = R @ dropped, links - dropped
        for j in np.flatnonzero(np.linalg.norm(lost, axis=0) > allowance / 4):
            support = np.flatnonzero(kept[:, j])
            Q, triangle = linalg.qr(R[:, support], mode="economic", check_finite=False)
            regained = Q.T @ lost[:, j]
            if len(support) and np.linalg.norm(lost[:, j] - Q @ regained) <= allowance[j]:
                kept[support, j] += linalg.solve_triangular(triangle, regained, check_finite=False)
            else:
                kept[:, j] = links[:, j]
        links = kept
    return Dependence(
        basis, others, links / scaling.tolerance[basis, None] * scaling.tolerance[others]
    )

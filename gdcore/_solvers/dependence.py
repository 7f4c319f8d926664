"""Deciding rank, and the shortest solution among those that dependent columns leave tied.

A direction v is dependent when |X v| <= |rounding * v|. Both searches below therefore work on
columns divided by their `rounding`, where the threshold is one.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

import _gdcore
from gdcore._solvers import costs
from gdcore._solvers.curvature import Curvature
from gdcore._solvers.lapack import pivoted_cholesky, solve_upper
from gdcore._solvers.problem import Problem, Scaling
from gdcore._sources.summaries import Moments
from gdcore._typing import EPS, Array

LARGEST_LINK = 4.0


@dataclass(slots=True)
class Dependence:
    """X[:, others] = X[:, basis] @ links, after centring. The remaining columns are constant."""

    basis: Array
    others: Array
    links: Array

    def rebased(self, exponents: Array) -> "Dependence":
        """The same relations, on a basis for which no link is large in the data's units.

        `exponents` are the powers of two that the columns were divided by.
        """
        basis, others = self.basis.copy(), self.others.copy()
        links = np.ldexp(self.links, exponents[others] - exponents[basis, None])
        while links.size:  # each exchange multiplies the basis's volume, so this ends
            i, j = np.unravel_index(abs(links).argmax(), links.shape)
            if not LARGEST_LINK < abs(pivot := links[i, j]) < np.inf:
                break
            row, column = links[i] / pivot, links[:, j].copy()
            touched = np.flatnonzero(column)
            links[touched] -= np.outer(column[touched], row)
            links[i], links[:, j], links[i, j] = row, -column / pivot, 1 / pivot
            basis[i], others[j] = others[j], basis[i]
        return Dependence(
            basis, others, np.ldexp(links, exponents[basis, None] - exponents[others])
        )

    def shortest(self, exponents: Array) -> Array:
        """The matrix that spreads coefficients of the basis into the shortest equivalent ones.

        Cholesky keeps unrelated groups of columns exactly apart, where an orthogonal
        factorisation would leak rounding from large coefficients into small ones.
        """
        links = np.ldexp(self.links, exponents[self.others] - exponents[self.basis, None])
        spread = np.zeros((len(exponents), len(self.basis)))
        spread[self.basis, np.arange(len(self.basis))] = 1
        tied = np.flatnonzero(links.any(1))
        if len(tied):
            identity = np.eye(len(tied))
            shares = linalg.cho_solve(
                linalg.cho_factor(identity + links[tied] @ links[tied].T), identity
            )
            spread[self.basis[tied, None], tied] = shares
            spread[self.others[:, None], tied] = links[tied].T @ shares
        return np.ldexp(spread, exponents[:, None] - exponents[self.basis])


def in_rows(rows: Array, scaling: Scaling) -> Dependence:
    """Find the dependence among the columns of `rows`."""
    varying = np.flatnonzero(scaling.scale)
    scaled = rows[:, varying] / scaling.rounding[varying]
    rank = len(varying)
    is_triangle = rows.shape[0] == rows.shape[1] == rank
    if rank and not (is_triangle and _is_clearly_independent(rows, scaling)):
        singular_values = linalg.svdvals(scaled, check_finite=False)
        # Very many columns add up their own roundings, and those of the SVD.
        stored = math.sqrt(len(varying) / len(rows)) / 2
        computed = EPS * singular_values[0] * (2 + math.sqrt(len(varying)) / 8)
        rank = int((singular_values > max(1, stored, computed)).sum())
    if rank == len(varying):
        return Dependence(varying, varying[:0], np.empty((rank, 0)))

    R, order = linalg.qr(scaled, mode="r", pivoting=True, check_finite=False)
    links = solve_upper(R[:rank, :rank], R[:rank, rank:])
    return _pruned(R[:rank, :rank], links, varying[order], scaling.rounding)


def in_moments(problem: Problem, moments: Moments) -> tuple[Dependence, Array] | None:
    """Find the dependence, and rows with the same products, without a QR pass if possible.

    Products cannot tell dependent columns from nearly dependent ones. Pivoted Cholesky only
    proposes relations; a pass over the data then sharpens and judges them.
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

    null = np.zeros((n_others, source.n_columns))
    null[np.arange(n_others), others] = 1
    null[:, basis] = -solve_upper(R[:, :rank], R[:, rank:]).T
    curvature, error = Curvature(problem, moments, scaling.scale), contraction
    while n_others:
        product, squares = curvature.measure(null)
        correction = factor.solve(product[:, basis])
        null[:, basis] -= correction
        if (error := error * contraction) > 1e-16:
            continue
        squares = squares - (product[:, basis] * correction).sum(1)
        if not (squares <= ((null * scaling.rounding) ** 2).sum(1)).all():
            return None
        break

    rounding = scaling.rounding
    links = -null[:, basis].T * rounding[basis, None] / rounding[others]
    rows = np.zeros((rank, source.n_columns))
    rows[:, columns] = R
    return _pruned(R[:, :rank] / rounding[basis], links, columns, rounding), rows


def _is_clearly_independent(triangle: Array, scaling: Scaling) -> bool:
    factor = _gdcore.Factor(triangle, scaling.scale)
    return scaling.resolves(10 * factor.inverse_norm)


def _pruned(R: Array, links: Array, columns: Array, rounding: Array) -> Dependence:
    """Drop the links that are only rounding, and return to the source's units.

    A trace of a column with a huge coefficient would otherwise decide a tie between columns
    with tiny ones.
    """
    basis, others = columns[: len(R)], columns[len(R) :]
    if links.size:
        allowance = np.sqrt(1 + (links**2).sum(0))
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
    return Dependence(basis, others, links / rounding[basis, None] * rounding[others])

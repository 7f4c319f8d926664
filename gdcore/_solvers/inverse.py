"""An approximate inverse of the curvature H, from moments or from a triangle."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

import _gdcore
from _gdcore import Scaling
from gdcore._solvers import dependence
from gdcore._solvers.lapack import solve_upper
from gdcore._solvers.problem import Problem
from gdcore._solvers.ties import Dependence
from gdcore._sources.summaries import Moments, Triangle
from gdcore._typing import EPS, Array

# A factor is kept if each correction is expected to shrink the error this much.
SLOWEST_CONTRACTION = 0.02

# A penalty that holds the inverse's norm below this makes the rank of X immaterial.
WELL_PENALISED = 1e3


@dataclass(slots=True)
class Inverse:
    """Solves with H, within the space of shortest solutions."""

    factor: _gdcore.Factor
    scaling: Scaling
    noise: float  # in the scaled products or, if `is_from_rows`, in the scaled rows
    is_from_rows: bool
    norm: float  # of the scaled inverse
    rank: int | None
    dependence: Dependence | None = None
    spread: Array | None = None  # from the factor's columns to those of X

    @property
    def accuracy(self) -> float:
        """The relative error of the inverse, and so the contraction of each correction."""
        return self.noise * (math.sqrt(self.norm) if self.is_from_rows else self.norm)

    def solve(self, rows: Array) -> Array:
        """Each row times the inverse."""
        if self.spread is None:
            return self.factor.solve(rows)
        return self.factor.solve(rows @ self.spread) @ self.spread.T

    def root(self) -> Array:
        """A matrix B with B B' equal to the inverse."""
        root = self.factor.triangle
        if root.size:
            root = linalg.lapack.dtrtri(root.T, lower=True)[0].T * self.factor.reciprocals[:, None]
        return root if self.spread is None else self.spread @ root


def by_cholesky(problem: Problem, moments: Moments) -> Inverse | None:
    """Factor the moments, if that proves the varying columns independent."""
    scaling, noise = problem.scaling(moments), moments.noise
    factor = _gdcore.Factor(moments.products, scaling.scale, problem.penalty)
    norm = factor.inverse_norm
    if not (noise * norm < SLOWEST_CONTRACTION and scaling.resolves(norm)):
        return None
    rank = None if problem.ridge else scaling.n_varying
    if problem.ridge and norm > WELL_PENALISED:
        unpenalised = by_cholesky(Problem(problem.source, rcond=problem.rcond), moments)
        if unpenalised is None:
            return None
        rank = unpenalised.rank
    return Inverse(factor, scaling, noise, False, norm, rank)


def by_pivoted_cholesky(problem: Problem, moments: Moments) -> Inverse | None:
    """Factor the moments of columns that are either dependent or well apart."""
    outcome = dependence.in_moments(problem, moments)
    if outcome is None:
        return None
    found, rows, left_out = outcome
    inverse = _restricted(problem, moments, found, rows, moments.noise + left_out, False)[0]
    return inverse if inverse.accuracy < SLOWEST_CONTRACTION else None


def by_triangle(problem: Problem, triangle: Triangle) -> tuple[Inverse, Array]:
    """Decide the rank and factor what is left. Also gives the coefficients, to QR accuracy."""
    d = problem.source.n_columns
    found = dependence.in_triangle(problem, triangle)
    noise = EPS * math.sqrt(triangle.drift * min(d, len(triangle.rows)))
    return _restricted(problem, triangle, found, triangle.rows, noise, True)


def triangulate(rows: Array, n_pivots: int) -> tuple[Array, Array]:
    """The first `n_pivots` rows of R in rows = QR, and the squares left of each later column."""
    if len(rows) == n_pivots and not np.tril(rows[:, :n_pivots], -1).any():
        return rows, np.zeros(rows.shape[1] - n_pivots)
    width = rows.shape[1]
    squares, parts = _gdcore.stack(np.zeros(width), np.zeros((2, n_pivots, width)), rows)
    return parts[0], squares[n_pivots:]


def _restricted(
    problem: Problem,
    summary: Moments | Triangle,
    found: Dependence,
    rows: Array,
    noise: float,
    is_from_rows: bool,
) -> tuple[Inverse, Array]:
    """Factor H on the basis columns, with the penalty that their shortest spread would bear."""
    source, d = problem.source, problem.source.n_columns
    exponents = source.units.columns[:d] if source.units else np.zeros(d, int)
    found = found.rebased(exponents)
    rank = len(found.basis)
    spread = None if rank == d else found.shortest(exponents)

    reduced = np.hstack([found.combined(rows[:, :d], spread), rows[:, d:]])
    if problem.ridge:
        roots = np.sqrt(np.broadcast_to(problem.penalty, d))
        penalty = np.diag(roots) if spread is None else roots[:, None] * spread
        reduced = np.vstack([reduced, np.pad(penalty, [(0, 0), (0, reduced.shape[1] - rank)])])
    R, _ = triangulate(reduced, rank)
    scale = np.linalg.norm(R[:, :rank], axis=0)
    factor, scaling = _gdcore.Factor(R, scale), problem.scaling(summary)

    coef, norm = solve_upper(R[:, :rank], R[:, rank:]).T, factor.inverse_norm
    if spread is not None:
        coef = coef @ spread.T
        stretch = np.linalg.norm(scaling.scale[:, None] * spread / scale, axis=0).max(initial=1)
        norm *= float(stretch) ** 2
    inverse = Inverse(factor, scaling, noise, is_from_rows, norm, rank, found, spread)
    return inverse, coef

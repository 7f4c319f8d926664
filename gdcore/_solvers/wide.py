"""Rows that are fewer than their columns, and products with them."""

import math
from functools import cached_property

import numpy as np

import _gdcore
from _gdcore import Moments, Triangle, as_parameters
from gdcore._solvers import costs, rank
from gdcore._solvers.problem import Problem
from gdcore._sources.base import Source
from gdcore._sources.block import Block
from gdcore._sources.table import Table
from gdcore._typing import EPS, Array


class WideRows:
    """Z, the rows of positive weight, centred and weighted. It is formed only if need be."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        source = problem.source
        if is_sparse := source.schema.n_stored is not None:
            costs.require_closed_form_memory(source.schema, 4 * (source.schema.n_rows or 0))
        spread = source.spread()
        self.block = block = _weighted_rows(source)
        if is_sparse:  # dense rows can be shifted
            spread, spread.n_rows = block.spread(), spread.n_rows
        self.spread = spread = problem.about_origin(spread)
        self.scaling = problem.scaling(spread)
        self.roots = np.ones(block.n_rows) if block.weights is None else np.sqrt(block.weights)
        d = block.n_columns
        centred = block.targets() - spread.shift[d:] - spread.offset[d:]
        self.targets = centred * self.roots[:, None]
        # Centring leaves Z Z' singular along this direction.
        self.null = self.roots * (problem.objective.fit_intercept / math.sqrt(spread.weight))
        self.transposed = Table(
            block.X.T, None, None, block.origin.n_threads, has_target=False, stored_eps=EPS
        )

    def formed(self) -> Array:
        """A copy of Z."""
        d = self.block.n_columns
        Z = self.block.X - self.spread.shift[:d]
        Z -= self.spread.offset[:d]
        Z *= self.roots[:, None]
        Z[:, self.scaling.scale == 0] = 0
        return Z

    def triangle(self) -> Triangle:
        """The rows themselves, which are already fewer than a triangle's."""
        triangle, d = Triangle.blank(self.spread, self.block.n_rows), self.block.n_columns
        triangle.rows[:, :d], triangle.rows[:, d:] = self.formed(), self.targets
        triangle.update_squares()
        triangle.centred = self.spread.centred
        return triangle

    def products(self, rough: bool = False) -> Moments:
        """Z Z', with its null direction filled in. It is centred after multiplying."""
        moments = self.transposed.moments(rough).uncentred()
        products, null = moments.products, self.null
        products *= np.outer(self.roots, self.roots)
        raw = products.diagonal().copy()
        along = self._along_null(products)
        filling = null @ along + self.spread.squares[: self.block.n_columns].sum() / len(null)
        half = np.outer(along - filling / 2 * null, null)
        products -= half + half.T
        moments.squares[:], moments.centred = products.diagonal(), None
        moments.drift *= float(abs(raw / moments.squares).max(initial=1))
        return moments

    def centred(self, values: Array) -> Array:
        """Each row of `values`, less its part along the null direction."""
        return values - np.outer(self._along_null(values), self.null)

    def transposed_times(self, values: Array, out: Array | None = None) -> Array:
        """Z' times each row of `values`, perhaps into `out`. Centring them centres X."""
        out = np.empty((len(values), self.block.n_columns)) if out is None else out
        self._columns(None).residuals(as_parameters(self.centred(values) * self.roots, 0.0), out.T)
        if self.scaling.n_varying < self.block.n_columns:
            out[:, self.scaling.scale == 0] = 0
        return out

    def exact_transposed_times(self, values: Array, out: Array) -> Array:
        """The same in double-double: the gradient at zero, with `values` for -y."""
        block, d = self.block, self.block.n_columns
        # The frame of the columns of X, with targets whose mean is zero.
        frame = Triangle.blank(self.spread, 0, np.arange(d), [0] * len(values))
        frame.shift[d:] = frame.offset[d:] = 0
        at_zero = _gdcore.Iterate(frame, self.scaling)
        rows = Block(block.X, -(values / self.roots).T, block.weights, block.origin)
        at_zero.observe(rows.compensated(*at_zero.unshifted()))
        out[:] = at_zero.gradient
        return out

    def residuals(self, parameters: Array) -> Array:
        """As `Block.residuals`, but with the threads sharing the long side of X."""
        at_zero = np.zeros((len(parameters), 1 + self.block.n_rows))
        sums = self._columns(parameters[:, 1:].T).gradient(at_zero, None, True)
        levels = parameters[:, 0] - self.block.targets()  # first, so that a large mean cancels
        return levels - sums[:, 3:].T

    def resolves(self, least_curvature: float) -> bool:
        """Whether the rows are independent, by the rule for the rank of the scaled columns."""
        tolerance = np.where(self.scaling.scale > 0, self.scaling.tolerance, 0)
        return least_curvature > 4 * float(tolerance.max() ** 2) or self._have_full_rank

    @cached_property
    def _have_full_rank(self) -> bool:
        """The exact test, for columns of such uneven sizes that the bound above says little."""
        found = rank.rank_of(self.formed(), self.scaling, self.block.n_rows)
        return found == self.block.n_rows - self.problem.objective.fit_intercept

    def _along_null(self, values: Array) -> Array:
        """Not by `@`: the threads of NumPy's BLAS would spin, and starve those of SciPy's."""
        return np.einsum("ij,j->i", values, self.null)

    def _columns(self, y: Array | None) -> Block:
        return Block(self.block.X.T, y, None, self.transposed.origin)


def _weighted_rows(source: Source) -> Block:
    """The rows of positive weight as one block of arrays; a view of them where possible."""
    pieces = [piece for block in source.blocks() for piece in block.pieces(least_rows=block.n_rows)]
    X = pieces[0].X if len(pieces) == 1 else np.vstack([piece.X for piece in pieces])
    y = np.vstack([piece.targets() for piece in pieces]).astype(np.float64)
    if pieces[0].weights is None:
        return Block(X, y, None, pieces[0].origin)
    weights = np.concatenate([piece.weights for piece in pieces if piece.weights is not None])
    kept = slice(None) if weights.all() else weights > 0
    return Block(X[kept], y[kept], weights[kept], pieces[0].origin)

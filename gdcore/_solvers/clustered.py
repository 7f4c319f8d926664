"""The meat for rows that may be correlated within clusters (Liang and Zeger, 1986)."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gdcore._machine import require_memory
from gdcore._solvers.scores import Meat, Scores
from gdcore._sources.base import Source, merge_pairwise
from gdcore._sources.block import Block, Origin
from gdcore._sources.clusters import Clusters
from gdcore._sources.sparse import SparseBlock
from gdcore._typing import Array

ROUNDING = 1e-12  # of the largest eigenvalue; a negative one within it needs no repair


class _Totals(NamedTuple):
    """For each target, the sum of the scores in each cell."""

    cells: Clusters
    sums: list[Array]
    has_weight: Array
    n_threads: int

    def merge(self, other: Self) -> Self:
        cells = self.cells.joined(other.cells)
        sums = [np.vstack(pair) for pair in zip(self.sums, other.sums, strict=True)]
        has_weight = np.append(self.has_weight, other.has_weight)
        return self._replace(sums=sums, has_weight=has_weight).by(cells.codes, cells.n_cells, cells)

    def by(self, codes: Array, n_codes: int, cells: Clusters) -> Self:
        """Add up the cells that share a code."""
        origin = Origin(self.n_threads, 0.0)
        sums = [Block(s, None, None, origin).sums_by(codes, n_codes)[:, 1:] for s in self.sums]
        has_weight = np.zeros(n_codes, bool)
        has_weight[codes[self.has_weight]] = True
        return type(self)(cells, sums, has_weight, self.n_threads)


def clustered_meat(source: Source, scores: Scores, n_nested: int | None) -> Meat:
    """Two ways add, less what they share, as in Cameron, Gelbach and Miller (2011).

    With fixed effects, the factors are pyfixest's: `n_nested` effects cost no degrees of freedom,
    and every term has the fewest clusters.
    """
    totals = source.reduce(partial(_totals, scores), _Totals.merge)
    cells, factor = totals.cells, (scores.n_weighted - 1) / (scores.df_resid + (n_nested or 0))
    ways = [totals]
    if len(cells.ways) == 2:
        ways = [totals.by(positions, len(labels), cells) for labels, positions in cells.ways]
    counts = tuple(int(way.has_weight.sum()) for way in ways)
    if min(counts) < 2:
        raise ValueError(
            "clusters has a single label among the rows that have weight, and clustered errors "
            'need at least two. For rows that are independent, use cov_type="HC1".'
        )

    def term(totals: _Totals) -> Array:
        count = int(totals.has_weight.sum()) if n_nested is None else min(counts)
        return _products(totals, scores) * (count / (count - 1))

    meat = sum(map(term, ways))
    if len(ways) == 1:
        return Meat(factor * meat, counts)

    # The coordinates are whitened, so the repair does not depend on the columns' units.
    meat = factor * (meat - term(totals))
    values, axes = np.linalg.eigh(meat)
    if (values[:, 0] >= -ROUNDING * values[:, -1]).all():
        return Meat(meat, counts)
    return Meat(axes * np.maximum(values, 0)[:, None] @ axes.transpose(0, 2, 1), counts, True)


def _totals(scores: Scores, block: Block) -> _Totals:
    if scores.is_delicate and type(block) is SparseBlock:  # whose columns are not shifted first
        return merge_pairwise((_totals(scores, p) for p in block.pieces(64)), _Totals.merge)
    assert block.origin.clusters
    cells = block.origin.clusters.between(block.first_row, block.first_row + block.n_rows)
    codes, n_cells = cells.codes, cells.n_cells
    n_bytes = 32 * n_cells * (1 + block.n_columns) * len(scores.parameters)
    if n_bytes > 1e8:
        require_memory(n_bytes, f"Keeping the sums of {n_cells:,} clusters", "Use fewer columns.")
    sums = [block.sums_by(codes, n_cells, row, scores.shift) for row in scores.factors(block)]
    has_weight = np.ones(n_cells, bool)  # as each has, if the table is this one block
    is_weightless = block.weights is not None and not block.weights.all()
    if is_weightless or block.n_rows < len(block.origin.clusters.codes):
        has_weight[:] = np.bincount(codes, block.weights, n_cells) > 0
    return _Totals(cells, sums, has_weight, block.origin.n_threads)


def _products(totals: _Totals, scores: Scores) -> Array:
    root, meats = scores.shifted_root, []
    origin = Origin(totals.n_threads, 0.0, is_rescaled=True)
    for block in (Block(sums, None, None, origin) for sums in totals.sums):
        if scores.is_delicate:
            meats.append(sum(Z.T @ Z for Z in (piece.X @ root for piece in block.pieces(64))))
        else:
            meats.append(root.T @ block.moments().uncentred().products @ root)
    return np.array(meats)

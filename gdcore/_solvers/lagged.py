"""The meat for rows that may be correlated with their neighbours (Newey and West, 1987)."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from _gdcore import Rows, lagged_products
from gdcore._solvers.scores import Meat, Scores
from gdcore._sources.base import Source, merge_pairwise
from gdcore._sources.block import Block
from gdcore._typing import Array


class _Stretch(NamedTuple):
    """For each target: the meat of some rows alone, and the scores of the first and last few."""

    lags: int
    meats: Array
    heads: Array
    tails: Array

    def merge(self, later: Self) -> Self:
        """The pairs that span the join are those of the rows around it, less each side's own."""
        lags, seam = self.lags, np.hstack([self.tails, later.heads])
        spanning = _meats(seam, lags) - _meats(self.tails, lags) - _meats(later.heads, lags)
        heads, tails = np.hstack([self.heads, later.heads]), np.hstack([self.tails, later.tails])
        meats = self.meats + later.meats + spanning
        return type(self)(lags, meats, heads[:, :lags], tails[:, _last(tails.shape[1], lags)])


def lagged_meat(source: Source, scores: Scores, n_weighted: int, lags: int | None) -> Meat:
    """Rows without weight do not count, even as a gap. The default is Newey and West's (1994)."""
    lags = int(4 * (n_weighted / 100) ** (2 / 9)) if lags is None else lags
    if lags >= n_weighted:
        raise ValueError(f"lags is {lags:,}, but there are only {n_weighted:,} rows; lower it")
    return Meat(source.reduce(partial(_stretch, scores, lags), _Stretch.merge).meats, lags=lags)


def _stretch(scores: Scores, lags: int, block: Block) -> _Stretch:
    factors, root, weights = scores.factors(block), scores.shifted_root, block.weights
    if type(block) is Block and not scores.is_delicate and (weights is None or weights.all()):
        meats = [
            root.T @ lagged_products(block.native, f, scores.shift, lags) @ root for f in factors
        ]
        ends = slice(lags), _last(block.n_rows, lags)
        heads, tails = (
            factors[:, rows, None] * (root[0] + (block.dense(rows) - scores.shift) @ root[1:])
            for rows in ends
        )
        return _Stretch(lags, np.array(meats), heads, tails)

    def of_piece(rows: slice, Z: Array) -> _Stretch:
        whitened = factors[:, rows, None] * Z
        whitened = whitened if weights is None else whitened[:, weights[rows] > 0]
        tails = whitened[:, _last(whitened.shape[1], lags)]
        return _Stretch(lags, _meats(whitened, lags), whitened[:, :lags].copy(), tails.copy())

    return merge_pairwise((of_piece(*pair) for pair in scores.whitened_rows(block)), _Stretch.merge)


def _meats(whitened: Array, lags: int) -> Array:
    ones = np.ones(whitened.shape[1])
    rows = (Rows(Z, None, None, 1) for Z in whitened)
    return np.array([lagged_products(Z, ones, None, lags)[1:, 1:] for Z in rows])


def _last(n_rows: int, count: int) -> slice:
    return slice(max(n_rows - count, 0), n_rows)

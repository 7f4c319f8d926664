"""The meat for rows that may be correlated with their neighbours (Newey and West, 1987)."""

from functools import partial
from itertools import starmap
from typing import Any, NamedTuple, Self

import numpy as np

from _gdcore import lagged_products
from gdcore._solvers.scores import Meat, Scores
from gdcore._sources.base import Source, merge_pairwise
from gdcore._sources.block import Block, Origin
from gdcore._typing import Array


class _Stretch(NamedTuple):
    """For each target: the meat of some rows alone, and the scores of the first and last few."""

    lags: int
    meats: Array
    heads: Array
    tails: Array

    def merge(self, later: Self) -> Self:
        """A window that spans the join has the last m rows of one and L + 1 - m of the next."""
        lags, counts = self.lags, np.arange(1, self.lags + 1)
        before, after = _totals(self.tails[:, ::-1], counts), _totals(later.heads, counts[::-1])
        spanning = before.mT @ after / (lags + 1)
        heads, tails = np.hstack([self.heads, later.heads]), np.hstack([self.tails, later.tails])
        meats = self.meats + later.meats + spanning + spanning.mT
        return type(self)(lags, meats, heads[:, :lags], tails[:, _last(tails.shape[1], lags)])


def lagged_meat(source: Source, scores: Scores, lags: int | None) -> Meat:
    """Rows without weight do not count, even as a gap. The default is Newey and West's (1994)."""
    n_rows = scores.n_weighted
    lags = int(4 * (n_rows / 100) ** (2 / 9)) if lags is None else lags
    if lags >= n_rows:
        raise ValueError(f"lags is {lags:,}, but there are only {n_rows:,} rows; lower it")
    meats = source.reduce(partial(_stretch, scores, lags), _Stretch.merge).meats
    if scores.is_delicate:
        return Meat(meats[:, 1:, 1:], lags=lags)
    return Meat(scores.shifted_root.T @ meats @ scores.shifted_root, lags=lags)


def _stretch(scores: Scores, lags: int, block: Block) -> _Stretch:
    """Delicate rows are whitened before they are multiplied. Others are only shifted."""
    factors, weights = scores.factors(block), block.weights
    shift = None if scores.is_delicate else scores.shift

    def of_rows(rows: slice, X: Any) -> _Stretch:
        own = factors[:, rows]
        if weights is not None and not weights[rows].all():
            own, X = own[:, weights[rows] > 0], X[weights[rows] > 0]
        return _of_dense(
            Block(X, None, None, Origin(block.origin.n_threads, 0.0)), own, shift, lags
        )

    if scores.is_delicate:
        parts = scores.whitened_rows(block)
    elif type(block) is Block and (weights is None or weights.all()):
        return _of_dense(block, factors, shift, lags)
    else:
        pieces = block.pieces(least_rows=min(4 * block.n_columns, 4096))
        parts = ((piece.rows_in(block), piece.X) for piece in pieces)
    return merge_pairwise(starmap(of_rows, parts), _Stretch.merge)


def _of_dense(block: Block, factors: Array, shift: Array | None, lags: int) -> _Stretch:
    def scores_of(rows: slice) -> Array:
        shifted = block.dense(rows) - (0.0 if shift is None else shift)
        return factors[:, rows, None] * np.insert(shifted, 0, 1, 1)

    meats = np.array([lagged_products(block.native, own, shift, lags) for own in factors])
    return _Stretch(lags, meats, scores_of(slice(lags)), scores_of(_last(block.n_rows, lags)))


def _totals(rows: Array, counts: Array) -> Array:
    """The sums of the first so many rows, or of all that there are."""
    totals = np.cumulative_sum(rows, axis=1, include_initial=True)
    return totals[:, np.minimum(counts, rows.shape[1])]


def _last(n_rows: int, count: int) -> slice:
    return slice(max(n_rows - count, 0), n_rows)

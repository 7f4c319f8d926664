"""The shortest of the coefficients that one-hot factors leave tied."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gdcore._errors import Stop
from gdcore._sources.codes import Codes
from gdcore._typing import Array

LEAST_NEW = 0.03  # of a tie, beside the earlier ones; below this its rounding would count


class Shortener:
    """Its vectors have an entry for each of some other columns, and then for each level.

    Wherever two factors hang together, one can rise as the other falls. For the pair that has the
    most such parts, there are many ties, which share no entry. The rest are few and dense: one for
    each further factor, one for any intercept, and the rows of `ties`. The levels at `absent`
    have no column, and so must stay at zero.
    """

    def __init__(self, codes: Codes, ties: Array, absent: Array, has_intercept: bool) -> None:
        n_factors, size = len(codes.codes), ties.shape[1]
        is_used, m = codes.counts > 0, size - len(codes.counts)
        spans = [slice(m + a, m + b) for a, b in pairwise(codes.first_codes)]

        def levels_of(k: int) -> Array:
            marks = np.zeros(size)
            marks[spans[k]] = codes.of_factor(is_used, k)
            return marks

        self._signs, self._parts, self._sizes = np.zeros(size), np.zeros(size, np.intp), np.ones(1)
        few, n_parts = [levels_of(0)] if has_intercept else [], 0
        if n_factors > 1:
            found = dict(_pairs(codes))
            a, best = max(
                found, key=lambda pair: _count(found[pair][1], codes.of_factor(is_used, pair[1]))
            )
            self._signs = levels_of(a) - levels_of(best)
            self._parts[spans[a]], self._parts[spans[best]] = found[a, best]
            sizes = np.bincount(self._parts, abs(self._signs))
            self._sizes, n_parts = np.maximum(sizes, 1), int(np.count_nonzero(sizes))
            few += [levels_of(0) - levels_of(k) for k in range(1, n_factors) if k != best]
        self.rank = m + int(is_used.sum()) - n_parts - len(few) - len(ties)

        self._basis = self._beside_parts(dense := np.vstack([*few, ties]))
        for k, row in enumerate(self._basis):  # Gram and Schmidt's way keeps the zeros exact
            for _ in range(2):
                row -= _along(self._basis[:k], row[None])[0]
            norm, before = np.sqrt(np.square([row, dense[k]]).sum(1))
            if k >= len(few) and norm < LEAST_NEW * before:
                raise Stop("dependent_columns")
            row /= norm
        units = np.zeros((len(absent), size))
        units[np.arange(len(absent)), absent] = 1
        moves = units - self._beside_ties(units)
        self._absent, self._moves = absent, np.linalg.inv(moves[:, absent]) @ moves

    def __call__(self, rows: Array) -> Array:
        """Leave the ties' span, and come back along it just far enough to clear the absent."""
        rows = self._beside_ties(rows)
        if len(self._absent):
            rows -= np.einsum("ta,aj->tj", rows[:, self._absent], self._moves)
        return rows

    def _beside_parts(self, rows: Array) -> Array:
        rows = rows.copy()
        for row in rows:
            means = np.bincount(self._parts, self._signs * row) / self._sizes
            row -= self._signs * means.take(self._parts)
        return rows

    def _beside_ties(self, rows: Array) -> Array:
        rows = self._beside_parts(rows)
        rows -= _along(self._basis, rows)
        return rows


def _pairs(codes: Codes) -> Iterator[tuple[tuple[int, int], tuple[Array, Array]]]:
    """The part that each level lies in, for the pairs with the first factor and nested pairs."""
    for k in range(1, len(codes.codes)):
        yield (0, k), codes.crossing.components(k)
        own = codes.codes[k].astype(np.int64) if k > 1 else None
        for j in range(1, k):
            if (parents := codes.levels.clusters_of(j, own)) is not None:
                parents = np.maximum(codes.of_factor(parents, j) - codes.first_codes[k], 0)
                yield (j, k), (parents, np.arange(len(codes.of_factor(codes.counts, k))))


def _count(parts: Array, is_used: Array) -> int:
    return int(np.count_nonzero(np.bincount(parts, is_used)))


def _along(basis: Array, rows: Array) -> Array:
    return np.einsum("tq,qj->tj", np.einsum("tj,qj->tq", rows, basis), basis)

"""The rows that lie furthest along some directions."""

from typing import NamedTuple, Self

import numpy as np

import _gdcore
from gdcore._typing import Array

SAMPLED_ROWS = 128


class Extremes(NamedTuple):
    """For each of some directions v, the rows x with the least and the greatest x . v."""

    heights: Array  # 2 x directions: the greatest -x . v and x . v
    rows: Array  # 2 x directions x columns
    n_rows: int  # in the largest piece, which is where `typical` was measured
    typical: Array  # each column's typical deviation

    @classmethod
    def among(cls, rows: Array, directions: Array, weights: Array | None = None) -> Self:
        """Those of a few dense rows. Rows of zero weight do not count."""
        rows = rows if weights is None else rows[weights > 0]
        if not len(rows):
            nothing = np.zeros((2, *directions.shape))
            return cls(np.full((2, len(directions)), -np.inf), nothing, 0, nothing[0, 0])
        along = np.empty((len(directions), len(rows)))
        parameters = np.pad(directions, [(0, 0), (1, 0)])
        _gdcore.Rows(rows, None, None, 1).gradient(parameters, None, None, False, along.T)
        typical = typical_deviation(rows)
        chosen = rows[[along.argmin(1), along.argmax(1)], :].astype(np.float64)
        return cls(np.array([-along.min(1), along.max(1)]), chosen, len(rows), typical)

    def merge(self, other: Self) -> Self:
        """Those of both sets of rows."""
        larger = self if self.n_rows >= other.n_rows else other
        rows = np.where((self.heights >= other.heights)[..., None], self.rows, other.rows)
        return type(self)(
            np.maximum(self.heights, other.heights), rows, larger.n_rows, larger.typical
        )


def typical_deviation(rows: Array) -> Array:
    """What nine in ten of each column's deviations from its median stay within, zeros apart."""
    if len(rows) > SAMPLED_ROWS:  # at random, since data may be periodic
        places = (_gdcore.probe_vector(SAMPLED_ROWS) + 1) / 2 * len(rows)
        rows = rows[places.astype(int)]
    deviations = np.sort(abs(rows - np.median(rows.astype(np.float64), 0)), 0)
    n_zeros = (deviations == 0).sum(0)
    return deviations[n_zeros + 9 * (len(rows) - n_zeros - 1) // 10, np.arange(rows.shape[1])]

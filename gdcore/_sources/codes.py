"""Each row's level of some factors, and the normal equations of their effects."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from _gdcore import Crossing, Levels
from gdcore._sources.block import Block
from gdcore._typing import Array


class Codes:
    """They run through the levels of each factor in turn, and the one with the most goes first."""

    def __init__(
        self,
        codes: list[Array],
        first_codes: Sequence[int] | Array,
        weights: Array | None,
        n_threads: int,
    ) -> None:
        self.codes, self.first_codes, self.n_threads = codes, first_codes, n_threads
        self.levels, self.is_weighted = Levels(codes, first_codes, weights), weights is not None
        self.counts = self.levels.count()  # of each level's rows that have weight

    def of_factor(self, values: Array, k: int) -> Array:
        """Those of one factor's levels."""
        return values[self.first_codes[k] : self.first_codes[k + 1]]

    def in_block(self, block: Block) -> Levels:
        """The levels of its rows, which are some of one table's."""
        if block.n_rows == len(self.codes[0]):
            return self.levels
        rows = slice(block.first_row, block.first_row + block.n_rows)
        return Levels([own[rows] for own in self.codes], self.first_codes, block.weights)

    def level_weights(self) -> Array:
        """The total for each level."""
        if not self.is_weighted:
            return self.counts.astype(np.float64)
        size, weights = len(self.counts), self.levels.weights
        return np.sum([np.bincount(own, weights, size) for own in self.codes], 0)

    @cached_property
    def crossing(self) -> Crossing:
        """Of two factors or more."""
        return Crossing(self.levels, self.n_threads)

    def solve(self, sums: Array, goals: Array, max_steps: int) -> tuple[int, bool]:
        """Replace the sums after each level's weight by effects, as `Crossing.solve` does."""
        if self.codes[1:]:
            return self.crossing.solve(sums, goals, max_steps)
        sums[:, 1:] /= np.where(sums[:, :1] > 0, sums[:, :1], 1)
        return 0, True

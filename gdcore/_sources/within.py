"""The rows of another source, less the fixed effects of each column."""

from collections.abc import Callable, Iterator

import numpy as np

from _gdcore import SPARE_EFFECTS, Moments
from gdcore._sources.base import Source, merge_pairwise
from gdcore._sources.block import Block
from gdcore._sources.codes import Codes
from gdcore._typing import EPS, Array, PerColumn


class Within(Source):
    """A dense table is kept as such. Other rows are worked out again on each pass."""

    def __init__(self, source: Source, codes: Codes, shift: Array, effects: Array) -> None:
        self._source, self._rows = source, _Rows(codes, shift, effects)
        is_kept = source.schema.is_table and source.schema.n_stored is None
        self._blocks = [p for b in source.blocks() for p in self._rows.of(b)] if is_kept else None
        self._moments: Moments | None = None
        self.progress = source.progress
        self.schema = source.schema.replace(
            n_stored=None,
            is_table=False,
            is_coded=False,
            read_cost=1.5 if is_kept else source.schema.read_cost,
        )

    def reduce[T](self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Visit what is left of each block."""
        if self._blocks is not None:
            return merge_pairwise(map(visit, self._blocks), merge)
        of = self._rows.of
        return self._source.reduce(
            lambda block: merge_pairwise(map(visit, of(block)), merge), merge
        )

    def moments(self, rough: bool = False) -> Moments:
        """They are taken once, since they first serve to judge the effects."""
        self._moments = self._moments or super().moments()
        return self._moments

    def settle(self, storage_eps: Array, is_absorbed: Array) -> None:
        """Say how much of each column of X may be rounding, and clear any that is no more."""
        self._rows.storage_eps, self._rows.cleared = storage_eps, np.flatnonzero(is_absorbed)
        self._rounding_eps = storage_eps
        self._blocks = self._blocks and [self._rows.settled(block) for block in self._blocks]
        if is_absorbed.any():
            self._moments = None
        elif self._moments:
            self._moments.storage_eps[:] = storage_eps


class _Rows:
    """What a task needs, to take the effects out of a block."""

    def __init__(self, codes: Codes, shift: Array, effects: Array) -> None:
        self._codes, self._shift = codes, shift
        self._effects = np.append(effects, np.zeros(SPARE_EFFECTS))
        self.storage_eps: PerColumn = EPS
        self.cleared = np.empty(0, int)

    def of(self, block: Block) -> Iterator[Block]:
        for piece in dense_pieces(block):
            levels = self._codes.in_block(piece)
            values, d = levels.take_out(piece.native, self._shift, self._effects), piece.n_columns
            origin = piece.origin._replace(is_rescaled=True)  # what is left may be next to nothing
            yield self.settled(
                Block(values[:, :d], values[:, d:], levels.weights, origin, piece.first_row)
            )

    def settled(self, block: Block) -> Block:
        block.X[:, self.cleared] = 0
        origin = block.origin._replace(storage_eps=self.storage_eps)
        return Block(block.X, block.y, block.weights, origin, block.first_row)


def dense_pieces(block: Block) -> Iterator[Block]:
    """A dense block whole, or another a few rows at a time."""
    if type(block) is Block:
        return iter([block])
    # Each piece has its own sums for every level, so it should not be short.
    return block.pieces(least_rows=min(1 << 14, (1 << 24) // (block.n_columns + 1)))

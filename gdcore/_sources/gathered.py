"""Copies of blocks, joined into one table, for rows that take less room than their summary."""

import copy
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gdcore._sources.base import Source
from gdcore._sources.block import Block, Origin
from gdcore._sources.chunks import take_shape
from gdcore._sources.sparse import is_sparse
from gdcore._sources.table import Table
from gdcore._typing import Array


class Piece(NamedTuple):
    """A block's own values, which no later change to the input can reach."""

    X: Any
    y: Array
    weights: Array | None
    origin: Origin

    @classmethod
    def of(cls, block: Block) -> Self:
        """Copy a block."""
        X = np.array(block.X).T if type(block.X) is list else copy.deepcopy(block.X)
        return cls(X, block.targets().astype(np.float64), copy.copy(block.weights), block.origin)


def pieces_of(source: Source) -> list[Piece]:
    """Copy all the rows, in the data's own units."""
    return source.unscaled().reduce(lambda block: [Piece.of(block)], operator.add)


def joined(pieces: Sequence[Piece], like: Source) -> Table:
    """One table with the columns and units of `like`. It is sparse if any piece is."""
    X, y, weights, origin = pieces[0]
    if len(pieces) > 1:
        blocks, y = [piece.X for piece in pieces], np.vstack([piece.y for piece in pieces])
        if any(map(is_sparse, blocks)):
            from scipy import sparse

            X = sparse.vstack([sparse.csr_array(block) for block in blocks], "csr")
        else:
            X = np.vstack(blocks)
        if any(piece.weights is not None for piece in pieces):
            weights = np.concatenate(
                [np.ones(len(p.y)) if p.weights is None else p.weights for p in pieces]
            )
    eps = functools.reduce(np.maximum, (piece.origin.storage_eps for piece in pieces))
    table = Table(X, y, weights, origin.n_threads, stored_eps=eps)
    take_shape(table, like)
    table.units = like.units
    return table

"""Copies of rows, for when they take less room than a square of the columns would."""

import copy
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from _gdcore import Schema
from gdcore._sources.base import Source
from gdcore._sources.block import Block, Origin
from gdcore._sources.scaled import Scaled, as_stored
from gdcore._sources.schema import labelled_like, narrowed
from gdcore._sources.sparse import SparseBlock, is_sparse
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
        block = block.uncoded()
        X = np.array(block.X).T if type(block.X) is list else copy.deepcopy(block.X)
        return cls(X, block.targets().astype(np.float64), copy.copy(block.weights), block.origin)

    @property
    def n_values(self) -> int:
        """How many values of X it stores."""
        return self.X.size + len(self.y)


def pieces_of(source: Source) -> list[Piece]:
    """Copy all the rows, in the data's own units."""
    return as_stored(source).reduce(lambda block: [Piece.of(block)], operator.add)


def gathered(source: Source) -> Source:
    """All the rows as one table, in the source's units."""
    table = _joined(pieces_of(source), source.schema)
    return source.over(table) if isinstance(source, Scaled) else table


def joined_rows(source: Source) -> Block:
    """All the rows of a table as one block, in the source's units. It is a copy only if need be."""
    blocks = list(source.blocks())
    if len(blocks) == 1:
        return blocks[0]
    X, y, weights, origin = _stacked(list(map(Piece.of, blocks)))
    return (SparseBlock if is_sparse(X) else Block)(X, y, weights, origin)


def _joined(pieces: Sequence[Piece], like: Schema) -> Table:
    X, y, weights, origin = _stacked(pieces)
    y = y[:, 0] if like.has_flat_target else y
    table = Table(X, y, weights, origin.n_threads, stored_eps=origin.storage_eps)
    table.schema = labelled_like(table.schema, like)
    return table


def _stacked(pieces: Sequence[Piece]) -> Piece:
    """The result is sparse if any piece is."""
    if len(pieces) == 1:
        return pieces[0]
    blocks, weights = [piece.X for piece in pieces], None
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
    origin = pieces[0].origin._replace(
        storage_eps=eps, label="", clusters=None, absorbed=(), rows=None
    )
    return Piece(X, np.vstack([piece.y for piece in pieces]), weights, origin)


class Held:
    """Checked rows that an accumulator keeps as they are. Never changed in place."""

    def __init__(self, pieces: Sequence[Piece], like: Schema) -> None:
        # Joining pieces of like size keeps them few, and copies each row only log n times.
        self._pieces: list[Piece] = []
        for piece in pieces:
            while self._pieces and self._pieces[-1].n_values < 2 * piece.n_values:
                piece = _stacked([self._pieces.pop(), piece])
            self._pieces.append(piece)
        self.n_values = sum(piece.n_values for piece in pieces)
        self.schema = like.replace(n_rows=sum(len(piece.y) for piece in pieces))

    def merge(self, other: Self) -> Self:
        """Both sets of rows."""
        return type(self)(self._pieces + other._pieces, labelled_like(self.schema, other.schema))

    def select(self, columns: list[int] | None, targets: list[int] | None = None) -> Self:
        """As if X and y had only these columns; None keeps all."""
        columns = columns or list(range(self.schema.n_columns))
        targets = targets or list(range(self.schema.n_targets))
        X, y, weights, origin = _stacked(self._pieces)
        eps = np.broadcast_to(origin.storage_eps, self.schema.n_columns)[columns]
        piece = Piece(X[:, columns], y[:, targets], weights, origin._replace(storage_eps=eps))
        return type(self)([piece], narrowed(self.schema, columns, targets))

    def table(self) -> Table:
        """The rows, ready to be fitted."""
        return _joined(self._pieces, self.schema)

"""The rows of another source, under other weights or with other columns."""

from collections.abc import Callable, Iterator

import numpy as np

from gdcore._sources.base import Source
from gdcore._sources.block import Block
from gdcore._sources.schema import narrowed
from gdcore._typing import Array


class View(Source):
    """`weigh` gives a block's weights, and is called anew on each pass. No dense row is copied."""

    def __init__(
        self,
        source: Source,
        weigh: Callable[[Block], Array | None] = lambda block: block.weights,
        columns: list[int] | None = None,
    ) -> None:
        self._source, self._weigh, self._columns = source, weigh, columns
        self.schema = source.schema
        if columns is not None:
            self.schema = narrowed(self.schema, columns, list(range(source.n_targets)))

    def reduce[T](self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Visit a view of each block."""
        weigh, columns = self._weigh, self._columns
        return self._source.reduce(lambda block: visit(block.view(weigh(block), columns)), merge)

    def rounding_eps(self) -> Array:
        """Only the source may know how its values were stored."""
        return self._source.rounding_eps()[slice(None) if self._columns is None else self._columns]

    def blocks(self) -> Iterator[Block]:
        """The rows in order."""
        return (block.view(self._weigh(block), self._columns) for block in self._source.blocks())


class Repeated(Source):
    """Copies of one target, so that a pass can take several sets of parameters for it."""

    def __init__(self, source: Source, target: int, count: int) -> None:
        self._source, self._target = source, target
        self.schema = source.schema.replace(n_targets=count, target_labels=None)

    def reduce[T](self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Visit each block with a view of its target."""
        target, count = self._target, self.n_targets

        def visit_repeated(block: Block) -> T:
            y = np.broadcast_to(block.targets()[:, target, None], (block.n_rows, count))
            return visit(type(block)(block.X, y, block.weights, block.origin, block.first_row))

        return self._source.reduce(visit_repeated, merge)

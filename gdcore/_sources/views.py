"""The rows of another source, under other weights or with only some columns."""

from collections.abc import Callable, Iterator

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

    def blocks(self) -> Iterator[Block]:
        """The rows in order."""
        return (block.view(self._weigh(block), self._columns) for block in self._source.blocks())

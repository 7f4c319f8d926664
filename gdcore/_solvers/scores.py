"""Each row's part in the gradient at the solution: its weighted residual times its columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gdcore._sources.block import Block
from gdcore._typing import Array


class Meat(NamedTuple):
    """A matrix for each target, and what it rests on."""

    matrices: Any
    n_clusters: tuple[int, ...] | None = None
    is_repaired: bool = False
    lags: int | None = None


@dataclass
class Scores:
    """Rows are whitened as [1, x - shift - offset] @ root, which makes X'WX the identity."""

    parameters: Array
    parameters_low: Array
    shift: Array
    offset: Array
    root: Array
    is_delicate: bool = False  # plain residuals would cancel, or plain products lose digits

    def factors(self, block: Block) -> Array:
        """The weighted residuals, a row for each target."""
        factors = np.empty((len(self.parameters), block.n_rows))
        if self.is_delicate:
            factors[:] = block.exact_residuals(self.parameters, self.parameters_low).T
        else:
            block.residuals(self.parameters, factors.T)
        if block.weights is not None:
            factors *= block.weights
            if not block.weights.all():
                factors[:, block.weights == 0] = 0
        return factors

    def whitened_rows(self, block: Block) -> Iterator[tuple[slice, Array]]:
        """A few at a time. Those without weight, which may be wild, are put at the mean."""
        for piece in block.pieces(least_rows=64):
            centred = piece.X - self.shift
            centred -= self.offset
            if piece.weights is not None:
                centred[piece.weights == 0] = 0
            whitened, start = centred @ self.root[1:], piece.first_row - block.first_row
            whitened[:, 0] = self.root[0, 0]
            yield slice(start, start + piece.n_rows), whitened

    @property
    def shifted_root(self) -> Array:
        """What whitens [1, x - shift]."""
        return np.vstack([self.root[0] - self.offset @ self.root[1:], self.root[1:]])

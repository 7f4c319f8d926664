"""Each row's part in the gradient at the solution: its weighted residual times its columns."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gdcore._sources.base import Source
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
    n_weighted: int
    df_resid: int
    is_delicate: bool = False  # plain residuals would cancel, or plain products lose digits
    is_polished: bool = False

    def variances(self, meats: Array | None, noise: Array) -> Array:
        """Of each target's parameters; the classical ones, without a meat."""
        mixing = self._mixing
        if meats is None:
            return np.outer(noise, (mixing**2).sum(1))
        return ((mixing @ meats) * mixing).sum(2)

    def polished(self, source: Source) -> Scores:
        """After one more Newton step, which gives even the least residuals their digits."""
        exact = replace(self, is_delicate=True, is_polished=True)
        steps = source.reduce(exact._total, operator.add) @ self._mixing.T
        return replace(exact, parameters_low=self.parameters_low - steps)

    def _total(self, block: Block) -> Array:
        factors = self.factors(block)
        return np.sum([factors[:, rows] @ Z for rows, Z in self.whitened_rows(block)], 0)

    @property
    def _mixing(self) -> Array:
        """From the whitened coordinates to the intercept and the coefficients."""
        mixing = self.root.copy()
        mixing[0] -= (self.shift + self.offset) @ mixing[1:]
        return mixing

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
            whitened = centred @ self.root[1:]
            whitened += self.root[0]
            yield piece.rows_in(block), whitened

    @property
    def shifted_root(self) -> Array:
        """What whitens [1, x - shift]."""
        return np.vstack([self.root[0] - self.offset @ self.root[1:], self.root[1:]])

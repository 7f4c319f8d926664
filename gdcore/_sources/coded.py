"""Rows whose categories stay codes. To the solvers they are sparse columns of zeros and ones."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gdcore._machine import require_memory
from gdcore._sources.block import Block, Origin
from gdcore._sources.sparse import SparseBlock, as_csr
from gdcore._typing import Array


@dataclass(slots=True)
class Coded:
    """A matrix. `places` and `first_codes` are those of a `Coding`."""

    numbers: list[Array]
    codes: list[Array]
    places: Array
    first_codes: Array
    n_columns: int

    @property
    def shape(self) -> tuple[int, int]:
        """With a column for each feature."""
        return len(self.codes[0]), self.n_columns

    @property
    def n_inputs(self) -> int:
        """The values in a row."""
        return len(self.numbers) + len(self.codes)

    @property
    def number_places(self) -> Array:
        """The columns that are not levels."""
        return self.places[: len(self.numbers)]

    def __getitem__(self, rows: Any) -> Self:
        numbers, codes = ([column[rows] for column in part] for part in (self.numbers, self.codes))
        return replace(self, numbers=numbers, codes=codes)

    def toarray(self) -> Array:
        """Column-major."""
        n_rows, d = self.shape
        if n_rows * d > 1e7:
            require_memory(8 * n_rows * d, f"Filling in {d:,} columns", "Use fewer levels.")
        columns = np.zeros((d + 1, n_rows))  # the last is for the baselines
        for j, values in zip(self.number_places, self.numbers, strict=True):
            columns[j] = values
        for codes in self.codes:
            columns[self.places[len(self.numbers) + codes], np.arange(n_rows)] = 1
        return columns[:d].T

    def as_sparse(self) -> Any:
        """Compressed rows."""
        from scipy.sparse import coo_array

        n_rows, m = self.shape[0], len(self.numbers)
        of_levels = [self.places[m + codes] for codes in self.codes]
        j = np.concatenate([self.number_places.repeat(n_rows), *of_levels])
        i = np.tile(np.arange(n_rows), m + len(self.codes))
        values = np.concatenate([*self.numbers, np.ones(n_rows * len(self.codes))])
        return as_csr(coo_array((values[j >= 0], (i[j >= 0], j[j >= 0])), self.shape), 1)


class CodedBlock(SparseBlock):
    """X is `Coded`. Its numbers are shifted as dense columns are."""

    __slots__ = ()

    def view(self, weights: Array | None, columns: Any = None) -> Block:
        """With only some columns, the rows are compressed."""
        return super().view(weights) if columns is None else self.uncoded().view(weights, columns)

    def uncoded(self) -> Block:
        """As compressed rows."""
        return SparseBlock(self.X.as_sparse(), self.y, self.weights, self.origin, self.first_row)

    def sums_by(
        self, codes: Array, n_codes: int, factors: Array | None = None, shift: Array | None = None
    ) -> Array:
        """The levels' sums are a table of these codes against theirs."""
        X, shift = self.X, np.zeros(self.n_columns) if shift is None else shift
        of_numbers = self._numbers().sums_by(codes, n_codes, factors, shift[X.number_places])
        sums = np.outer(of_numbers[:, 0], np.append(1, -shift))
        sums[:, 1 + X.number_places] = of_numbers[:, 1:]
        for own, first, stop in zip(X.codes, X.first_codes, X.first_codes[1:], strict=False):
            count, places = stop - first, X.places[len(X.numbers) :][first:stop]
            table = np.bincount(
                codes.astype(np.int64) * count + (own - first), factors, n_codes * count
            )
            sums[:, 1 + places[places >= 0]] += table.reshape(n_codes, count)[:, places >= 0]
        return sums

    def check_values(self) -> None:
        """A code is never bad."""
        self._numbers().check_values()

    def dense(self, rows: Any) -> Array:
        """These rows of X as one array."""
        return self.X[rows].toarray()

    def _numbers(self) -> Block:
        names, X = self.origin.names, self.X.numbers or np.empty((self.n_rows, 0))
        names = names and tuple(names[j] for j in self.X.number_places)
        origin: Origin = self.origin._replace(storage_eps=0.0, names=names)
        return Block(X, self.y, self.weights, origin, self.first_row)

    def _unshifted(self, shift: Array) -> Array:
        of_levels = shift[: self.n_columns].copy()
        of_levels[self.X.number_places] = 0
        return of_levels

    def _filled(self, columns: Array) -> Array:
        X, m = self.X, len(self.X.numbers)
        filled = []
        for k in (int((X.places == j).argmax()) for j in columns):
            category = np.searchsorted(X.first_codes, k - m, "right") - 1
            filled.append(X.numbers[k] if k < m else X.codes[category] == k - m)
        return np.array(filled, np.float64).T

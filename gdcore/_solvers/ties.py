"""The shortest solution among those that dependent columns leave tied."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from gdcore._typing import Array

LARGEST_LINK = 4.0


@dataclass(slots=True)
class Dependence:
    """X[:, others] = X[:, basis] @ links, after centring. The remaining columns are constant."""

    basis: Array
    others: Array
    links: Array

    def rebased(self, exponents: Array) -> "Dependence":
        """The same relations, on a basis for which no link is large in the data's units.

        `exponents` are the powers of two that the columns were divided by.
        """
        basis, others = self.basis.copy(), self.others.copy()
        links = np.ldexp(self.links, exponents[others] - exponents[basis, None])
        while links.size:  # each exchange multiplies the basis's volume, so this ends
            i, j = np.unravel_index(abs(links).argmax(), links.shape)
            if not LARGEST_LINK < abs(pivot := links[i, j]) < np.inf:
                break
            row, column = links[i] / pivot, links[:, j].copy()
            touched = np.flatnonzero(column)
            links[touched] -= np.outer(column[touched], row)
            links[i], links[:, j], links[i, j] = row, -column / pivot, 1 / pivot
            basis[i], others[j] = others[j], basis[i]
        return Dependence(
            basis, others, np.ldexp(links, exponents[basis, None] - exponents[others])
        )

    def shortest(self, exponents: Array) -> Array:
        """The matrix that spreads coefficients of the basis into the shortest equivalent ones.

        Cholesky keeps unrelated groups of columns exactly apart, where an orthogonal
        factorisation would leak rounding from large coefficients into small ones.
        """
        links = np.ldexp(self.links, exponents[self.others] - exponents[self.basis, None])
        spread = np.zeros((len(exponents), len(self.basis)))
        spread[self.basis, np.arange(len(self.basis))] = 1
        tied = np.flatnonzero(links.any(1))
        if len(tied):
            identity = np.eye(len(tied))
            shares = linalg.cho_solve(
                linalg.cho_factor(identity + links[tied] @ links[tied].T), identity
            )
            spread[self.basis[tied, None], tied] = shares
            spread[self.others[:, None], tied] = links[tied].T @ shares
        return np.ldexp(spread, exponents[:, None] - exponents[self.basis])

    def combined(self, rows: Array, spread: Array | None) -> Array:
        """`rows @ spread`: the basis, give or take the rounding that the relations leave over."""
        combined = rows[:, self.basis]
        if spread is not None and len(tied := np.flatnonzero(self.links.any(1))):
            members = np.concatenate([self.basis[tied], self.others])
            combined[:, tied] = rows[:, members] @ spread[np.ix_(members, tied)]
        return combined

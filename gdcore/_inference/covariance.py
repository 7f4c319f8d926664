"""The covariance of a fit's parameters, in a form that keeps its digits.

As one matrix, it would lose them all to a column of timestamps, and could overflow. So it is kept
in factors, for the coefficients and the level: the fitted value at the centre of the rows.
"""

from typing import NamedTuple

import numpy as np

from gdcore._typing import Array


class Covariance(NamedTuple):
    """For target t it is scale[t]^2 root meat[t] root'. Classical errors have no meat.

    A combination is a row of factors for the intercept and the coefficients.
    """

    centre: Array
    root: Array
    scale: Array
    meat: Array | None
    sigma: Array  # each target's noise, in a row of weight one
    null: Array  # a row for each way in which the level and coefficients can move unnoticed
    rounding: Array  # by how much each column may miss such a relation, at the centre
    rcond: float  # and by what share of its distance from there

    def matrices(self) -> Array:
        """One for each target, intercept first."""
        root = np.vstack([self.root[0] - self.centre @ self.root[1:], self.root[1:]])
        roots = self.scale[:, None, None] * root
        matrices = (roots if self.meat is None else roots @ self.meat) @ roots.transpose(0, 2, 1)
        return (matrices + matrices.transpose(0, 2, 1)) / 2

    def centred(self, combinations: Array) -> Array:
        """The same combinations, of the level in place of the intercept."""
        return combinations - combinations[:, :1] * np.append(0, self.centre)

    def std_errors(self, centred: Array) -> Array:
        """A column for each target; NaN where the data cannot determine the combination."""
        whitened = centred @ self.root
        products = [whitened] if self.meat is None else (whitened @ meat for meat in self.meat)
        variances = np.array([np.einsum("ij,ij->i", rows, whitened) for rows in products])
        errors = np.sqrt(np.maximum(variances.T, 0)) * self.scale
        errors[~self.determines(centred)] = np.nan
        return errors

    def determines(self, centred: Array) -> Array:
        """Which combinations have one value for all the solutions that are tied."""
        if not len(self.null):
            return np.ones(len(centred), bool)
        slack = self.rcond * abs(centred) + abs(centred[:, :1]) * np.append(0, self.rounding)
        return (abs(centred @ self.null.T) <= slack @ abs(self.null).T).all(1)

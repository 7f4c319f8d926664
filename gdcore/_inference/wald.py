"""Tests of linear hypotheses."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gdcore._inference.covariance import Covariance
from gdcore._sources.inputs import as_numbers, as_parameter
from gdcore._typing import Array

SINGULAR = 1e-10  # of the restrictions' largest robust variance, over their classical one


class WaldTest(NamedTuple):
    """The outcome of `Result.test`. With several targets, its figures are arrays.

    Attributes
    ----------
    statistic, p_value : float
        F, which is the Wald statistic over the number of restrictions, and its p-value.
    df : tuple of int
        The number of restrictions, and the degrees of freedom of the standard errors.
    chi_squared, chi_squared_p_value : float
        The Wald statistic itself, and its p-value for large samples.
    """

    statistic: Any
    p_value: Any
    df: tuple[int, int]
    chi_squared: Any
    chi_squared_p_value: Any


def restrictions(hypothesis: Any, places: Mapping[str, Sequence[int]], width: int) -> Array:
    """A row for each restriction. `places` has the parameters that each name stands for."""
    names: Any = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if np.ndim(names) == 1 and all(isinstance(n, str) for n in names):
        if unknown := [name for name in names if name not in places]:
            raise ValueError(f"the model has no {unknown[0]!r}; its names are {list(places)[:30]}")
        chosen = list(dict.fromkeys(j for name in names for j in places[name]))
        rows = np.equal.outer(chosen, np.arange(width)).astype(float)
    else:
        rows = np.atleast_2d(as_numbers("hypothesis", hypothesis))
        if rows.shape[1] != width:
            raise ValueError(
                f"hypothesis has {rows.shape[1]} columns but the model has {width} parameters; "
                "give one for each, with any intercept first"
            )
        rows = as_parameter("hypothesis", rows, rows.shape)
        scaled = rows / (abs(rows).max(0, initial=0) + 1e-300)
        scaled /= abs(scaled).max(1, keepdims=True) + 1e-300
        if len(rows) and np.linalg.matrix_rank(scaled) < len(rows):
            raise ValueError("some rows of hypothesis follow from the others; leave those out")
    if not len(rows):
        raise ValueError("hypothesis is empty; it needs at least one restriction")
    return rows


def wald_statistics(covariance: Covariance, rows: Array, gaps: Array) -> Array:
    """For each target's row of `gaps`, by which these combinations miss their values."""
    from scipy.linalg import solve_triangular

    if np.isnan(covariance.scale).all():
        return covariance.scale
    centred = covariance.centred(rows)
    if not (is_determined := covariance.determines(centred)).all():
        raise ValueError(
            f"restriction {is_determined.argmin()} of hypothesis cannot be tested: constant or "
            "dependent columns leave it undetermined. Leave out the redundant columns."
        )
    Q, R = np.linalg.qr((centred @ covariance.root).T)
    scores = solve_triangular(R, gaps.T, trans="T").T / covariance.scale[:, None]
    if covariance.meat is None:
        return (scores**2).sum(1)
    variances, axes = np.linalg.eigh(Q.T @ covariance.meat @ Q)
    is_exact = covariance.scale == 0
    if (variances[:, 0] <= SINGULAR * variances[:, -1])[~is_exact].any():
        raise ValueError(
            f"these {len(rows)} restrictions cannot be tested together: their covariance is "
            "singular, as it is if they outnumber the clusters. Test fewer."
        )
    along = np.einsum("tij,ti->tj", axes, scores)
    return np.where(is_exact, (scores**2).sum(1), (along**2 / variances).sum(1))


def as_test(wald: Any, n_restrictions: int, df: int) -> WaldTest:
    """With its p-values."""
    from scipy import special

    f = wald / n_restrictions
    p_values = special.fdtrc(n_restrictions, df, f), special.chdtrc(n_restrictions, wald)
    if not np.ndim(wald):
        f, wald, p_values = float(f), float(wald), (float(p_values[0]), float(p_values[1]))
    return WaldTest(f, p_values[0], (n_restrictions, df), wald, p_values[1])

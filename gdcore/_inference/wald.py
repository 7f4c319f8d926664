"""Tests of linear hypotheses."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gdcore._inference.covariance import Covariance
from gdcore._sources.inputs import as_numbers, as_parameter
from gdcore._typing import Array

SINGULAR = 1e-11  # of a robust standard error, beside the largest or the classical one
ROUNDING = 1e-13  # of the eigenvalues of a correlation matrix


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
    if hasattr(hypothesis, "keys") and (keys := list(hypothesis.keys())) and _are_names(keys):
        _require_known(keys, places)
        factors = as_numbers("hypothesis", [np.atleast_1d(hypothesis[key]) for key in keys])
        hypothesis = factors.T @ [np.isin(np.arange(width), places[key]) for key in keys]
        names = hypothesis
    if _are_names(names):
        _require_known(names, places)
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


def in_order(values: Any, hypothesis: Any) -> Any:
    """Values that have names, in the order of the hypothesis's names or of its rows' labels."""
    if not (hasattr(values, "keys") and _are_names(list(values.keys()))):
        return values
    names: Any = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    names = list(names.index if hasattr(names, "columns") else names if np.iterable(names) else ())
    if not (_are_names(names) and set(names) == set(values.keys())):
        raise ValueError(f"values has the names {list(values.keys())}, which hypothesis does not")
    return [values[name] for name in names]


def _are_names(values: Any) -> bool:
    return np.ndim(values) == 1 and all(isinstance(value, str) for value in values)


def _require_known(names: Any, places: Mapping[str, Any]) -> None:
    if unknown := [name for name in names if name not in places]:
        raise ValueError(f"the model has no {unknown[0]!r}; its names are {list(places)[:30]}")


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
    axes, errors, _ = np.linalg.svd(Q.T @ _roots(covariance.meat), full_matrices=False)
    is_exact = covariance.scale == 0
    if (errors[:, -1] <= SINGULAR * np.maximum(errors[:, 0], 1))[~is_exact].any():
        raise ValueError(
            "hypothesis cannot be tested: its covariance is singular, as it is if the restrictions "
            "outnumber the clusters, or compare levels that are clusters themselves"
        )
    along = np.einsum("tij,ti->tj", axes, scores)
    return np.where(is_exact, (scores**2).sum(1), ((along / errors) ** 2).sum(1))


def _roots(meats: Array) -> Array:
    """Each F with F F' equal to the meat. Through correlations, small entries keep digits."""
    sizes = np.sqrt(np.maximum(meats.diagonal(0, 1, 2), 1e-300))[..., None]
    values, axes = np.linalg.eigh(meats / sizes / sizes.mT)
    return sizes * axes * np.sqrt(np.where(values > ROUNDING * values[:, -1:], values, 0))[:, None]


def as_test(wald: Any, n_restrictions: int, df: int) -> WaldTest:
    """With its p-values."""
    from scipy import special

    f = wald / n_restrictions
    p_values = special.fdtrc(n_restrictions, df, f), special.chdtrc(n_restrictions, wald)
    if not np.ndim(wald):
        f, wald, p_values = float(f), float(wald), (float(p_values[0]), float(p_values[1]))
    return WaldTest(f, p_values[0], (n_restrictions, df), wald, p_values[1])

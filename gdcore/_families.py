"""Losses other than the squared error. Their arithmetic is in src/kernels/loss.h."""

from functools import partial
from typing import Any

import numpy as np

from gdcore._sources.base import Source
from gdcore._sources.block import Block
from gdcore._sources.dask import computed
from gdcore._sources.inputs import MISSING_REMEDY, as_numbers, describe_cell
from gdcore._sources.labels import require_rows_in_step
from gdcore._typing import Array

# For each family with a link: what y must be, in words and as a test.
RANGES = {
    "binomial": ("from 0 to 1", lambda y: (y >= 0) & (y <= 1)),
    "poisson": ("at least 0", lambda y: y >= 0),
    "gamma": ("above 0", lambda y: y > 0),
}


def with_offset(X: Any, y: Any, offset: Any, family: str) -> Any:
    """The target as the passes take it: less the offset or, under a link, beside it."""
    if offset is None:
        return y
    y, offset = computed(y, offset)
    require_rows_in_step(X=X, y=y, offset=offset)
    y, offset = as_numbers("y", y), as_numbers("offset", offset)
    if offset.shape != y.shape[:1]:
        raise ValueError(f"offset must have one value for each of y's {len(y)} rows")
    for row in np.flatnonzero(~np.isfinite(offset))[:1].tolist():
        raise ValueError(f"{describe_cell('offset', offset[row], row, None)}. {MISSING_REMEDY}")
    if family == "gaussian":
        return np.subtract(y.T, offset, dtype=np.float64).T
    require_one_target(y.ndim == 1, family)
    return np.column_stack([y, offset]).astype(np.float64, copy=False)


def require_one_target(is_flat: bool, family: str) -> None:
    """Refuse a y that has columns."""
    if not is_flat:
        raise ValueError(f"family={family!r} takes a one-dimensional y")


def family_gradient(source: Source, family: str, parameters: Array) -> Array:
    """As `Source.gradient`, with the deviance for the squares."""
    return source.reduce(partial(_gradient, family, parameters), np.add)


def _gradient(family: str, parameters: Array, block: Block) -> Array:
    sums, is_finite = block.native.family_gradient(family, parameters, None)
    if not is_finite:
        block.check_values()
        wanted, is_in_range = RANGES[family]
        y, counts = block.targets()[:, 0], True if block.weights is None else block.weights > 0
        block.refuse("y", y, counts & ~is_in_range(y), f"family={family!r} needs values {wanted}.")
    return sums

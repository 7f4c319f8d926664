"""Fitted values and R² of given parameters."""

from functools import partial
from typing import Any

import numpy as np

from _gdcore import Spread, as_parameters
from gdcore._errors import OutOfRange, quietly
from gdcore._machine import thread_count
from gdcore._options import LEAST_SQUARES
from gdcore._sources.base import Source, require_weight
from gdcore._sources.block import Block
from gdcore._sources.dask import is_dask, no_rows, unlabelled
from gdcore._sources.labels import Labels
from gdcore._sources.scaled import Scaled
from gdcore._sources.table import Table
from gdcore._sources.ways import column_names
from gdcore._typing import Array

# With this many targets and this many columns, a matrix product beats the streaming kernel.
MANY = 48


def predict(
    X: Any,
    coef: Array,
    intercept: Any,
    features: Labels | None,
    targets: tuple[str, ...] | None = None,
    n_threads: int | None = None,
) -> Any:
    """X coef + intercept, without a copy of X."""
    if type(X) is not np.ndarray and is_dask(X):
        return _predict_lazily(unlabelled(X), coef, intercept, features, targets)
    table = Table(X, None, None, thread_count(n_threads), False, features)
    shape = coef.shape
    if table.schema.n_columns != shape[-1]:
        raise wrong_width(table, shape[-1])
    are_many = len(shape) == 2 and min(shape) >= MANY
    if table.native and not are_many:
        fitted = table.native.predict(coef, intercept)
        if fitted is not None:  # or else the blocks name the bad value
            return fitted
    parameters = as_parameters(coef, intercept)
    out = np.empty((table.n_rows, len(parameters)))
    for block in table.blocks():
        if are_many and type(block) is Block:
            _multiply(block, parameters, out)
        else:
            block.residuals(parameters, out[block.first_row : block.first_row + block.n_rows])
    return out if coef.ndim == 2 else out[:, 0]


@quietly
def score(source: Source, coef: Array, intercept: Any) -> float:
    """Mean R². A constant target scores one if it is predicted exactly, else zero."""
    parameters = as_parameters(coef, intercept)
    if source.n_columns != coef.shape[-1]:
        raise wrong_width(source, coef.shape[-1])
    if source.n_targets != len(parameters):
        raise ValueError(f"y has {source.n_targets} targets but the model has {len(parameters)}")
    try:
        totals = _total_squares(source)
    except OutOfRange:
        source = Scaled(source, LEAST_SQUARES)
        parameters = source.units.parameters(parameters, inverse=True)
        totals = _total_squares(source)
    sums, score = source.gradient(parameters, None), 0.0
    for t, total in enumerate(totals.tolist()):
        score += 1 - sums.item(t, 0) / total if total > 0 else sums.item(t, 0) == 0
    return score / len(totals)


def score_fitted(fitted: Array, y: Any, weights: Any, targets: tuple[str, ...] | None) -> float:
    """The same for predictions that are at hand, over the rows that have one."""
    fitted = fitted.reshape(len(fitted), -1)
    is_known = ~np.isnan(fitted[:, 0])
    block = Table(np.nan_to_num(fitted), y, weights, 1, targets=targets).whole()
    weights = is_known * (1.0 if block.weights is None else block.weights)
    return score(Table(block.X, block.y, weights, 1), np.eye(fitted.shape[1]), 0.0)


def by_partition(predict: Any, X: Any, absorb: Any, targets: tuple[str, ...] | None) -> Any:
    """A model's predictions with its fixed effects, for a Dask frame that holds the labels."""
    if not (hasattr(X, "map_partitions") and (absorb is None or column_names(absorb))):
        raise TypeError(
            "with Dask, predict takes a frame that holds the levels of the fixed effects: pass "
            "the names of their columns as absorb, or compute() X first"
        )
    labelled = partial(_labelled, partial(predict, absorb=absorb), targets)
    return X.map_partitions(labelled, meta=labelled(no_rows(X)))


def _total_squares(source: Source) -> Array:
    spread = source.reduce(lambda block: block.without_X().spread(), Spread.merge)
    require_weight(spread.weight)
    return spread.squares


def wrong_width(source: Source, d: int) -> ValueError:
    """For an X that does not have a model's d columns."""
    hint = " A 1-D X is one feature; pass one sample as [[...]]." * (source.n_columns == 1)
    return ValueError(f"X has {source.n_columns} columns but the model has {d}.{hint}")


def _multiply(block: Block, parameters: Array, out: Array) -> None:
    coef = np.ascontiguousarray(parameters[:, 1:].T)
    for piece in block.pieces():
        rows = out[piece.first_row : piece.first_row + piece.n_rows]
        with np.errstate(all="ignore"):
            np.matmul(piece.X, coef, out=rows)
            rows += parameters[:, 0]
            if not np.isfinite(piece.X.sum()):
                piece.check_values()


def _predict_lazily(
    X: Any, coef: Array, intercept: Any, features: Labels | None, targets: tuple[str, ...] | None
) -> Any:
    import dask
    import dask.array as da

    if not isinstance(X, da.Array):
        # Only the index ties a prediction to its row: a shuffle orders them anew on each run.
        of_rows = partial(predict, coef=coef, intercept=intercept, features=features, n_threads=1)
        labelled = partial(_labelled, of_rows, targets)
        return X.map_partitions(labelled, meta=labelled(no_rows(X)))
    X = X.rechunk({1: -1}) if X.ndim == 2 else X
    blocks = np.ravel(X.to_delayed())
    parts = (dask.delayed(predict)(block, coef, intercept, None, None, 1) for block in blocks)
    return da.concatenate(
        [
            da.from_delayed(part, (height, *coef.shape[:-1]), np.float64)
            for part, height in zip(parts, X.chunks[0], strict=True)
        ]
    )


def _labelled(predict: Any, targets: tuple[str, ...] | None, X: Any) -> Any:
    import pandas as pd

    fitted = predict(X)
    if fitted.ndim == 1:
        return pd.Series(fitted, X.index, copy=False)
    return pd.DataFrame(fitted, X.index, targets, copy=False)

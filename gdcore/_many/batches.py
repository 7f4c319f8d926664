"""Members of one size, stacked along a first axis."""

from functools import partial
from typing import Any

import numpy as np

from _gdcore import Schema, is_readable
from gdcore._many.members import Figures, Members, Recipe, joined
from gdcore._sources.dask import compute_tasks, computed, is_dask, unlabelled
from gdcore._sources.table import Table
from gdcore._typing import Array

COPIED_VALUES = 1 << 20  # at a time, of a batch whose rows the kernels cannot read in place


def fit_batch(
    X: Any, y: Any, weights: Any, recipe: Recipe, n_threads: int
) -> tuple[Recipe, Figures]:
    """The recipe, once checked against the columns, and the figures."""
    X, y, weights = map(unlabelled, (X, y, weights))
    if not is_dask(X):
        X, y, weights = map(_as_array, (X, *computed(y, weights)))
    count, n, d = X.shape
    if not count * n > 0:
        raise ValueError(
            f"X must have a known number of fits and of rows, above 0; got shape {X.shape}"
        )
    if np.shape(y) not in ((count, n), (count, n, 1)):
        raise ValueError(f"y must have shape {(count, n)}, as X has; got {np.shape(y)}")
    if weights is not None and np.shape(weights) not in ((), (n,), (count, n)):
        raise ValueError(
            f"sample_weight must have shape {(count, n)} or {(n,)}; got {np.shape(weights)}"
        )
    recipe = recipe.for_columns(Schema(count * n, d, 1))
    if is_dask(X):
        return recipe, _fit_lazily(X, y, weights, recipe, n_threads)
    with recipe.progress(count) as progress:
        return recipe, _fit_arrays(recipe, n_threads, progress.advance, 0, X, y, weights)


def _as_array(values: Any) -> Any:
    """Masked entries become NaN, so that their fit can be named."""
    if np.ma.is_masked(values):
        return values.astype(float).filled(np.nan)
    return None if values is None else np.asarray(values)


def _fit_arrays(
    recipe: Recipe, n_threads: int, advance: Any, first: int, X: Array, y: Array, weights: Any
) -> Figures:
    count, n, d = X.shape
    if weights is not None and weights.ndim < 2:
        weights = np.broadcast_to(weights, (count, n))
    is_one_matrix = is_readable(X) and (n == 1 or X.strides[0] == n * X.strides[1])
    is_in_place = is_one_matrix and (weights is None or weights.flags.c_contiguous)
    step = count if is_in_place else COPIED_VALUES // (n * (d + 2)) + 1

    def table(start: int, stop: int, label: str = "") -> Table:
        n_rows = (min(stop, count) - start) * n
        own = None if weights is None else weights[start:stop].reshape(n_rows)
        rows = X[start:stop].reshape(n_rows, d), y[start:stop].reshape(n_rows), own
        return Table(*rows, n_threads, label=label)

    def check_values(start: int, stop: int) -> None:
        """Halve the range, down to the first member that is bad."""
        stop = min(stop, count)
        try:
            table(start, stop, f" of fit {first + start}").whole().check_values()
        except ValueError:
            if stop - start == 1:
                raise
        else:
            return
        check_values(start, middle := (start + stop) // 2)
        check_values(middle, stop)

    parts = []
    for start in range(0, count, step):
        block = table(start, start + step).whole()
        bounds = np.arange(0, block.n_rows + 1, n)
        check = partial(check_values, start, start + step)
        parts.append(recipe.fit_all(block, Members(bounds[:-1], bounds[1:]), advance, check))
    return joined(parts)


def _fit_lazily(X: Any, y: Any, weights: Any, recipe: Recipe, n_threads: int) -> Figures:
    import dask
    import dask.array as da

    X = X.rechunk({1: -1, 2: -1})
    shape, chunks = X.shape[:2], X.chunks[:2]
    y = da.asarray(y).reshape(shape).rechunk(chunks)
    blocks = [X.to_delayed().ravel(), y.to_delayed().ravel(), [None] * X.npartitions]
    if weights is not None:
        blocks[2] = da.broadcast_to(weights, shape).rechunk(chunks).to_delayed().ravel()
    fit = dask.delayed(partial(_fit_arrays, recipe, n_threads, lambda _: None))
    firsts = np.cumsum([0, *chunks[0][:-1]]).tolist()
    tasks = [fit(*part) for size, *part in zip(chunks[0], firsts, *blocks, strict=True) if size]
    return joined(compute_tasks(tasks, recipe.options.progress, "fitting"))

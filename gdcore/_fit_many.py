"""`fit_groups` and `fit_rolling`."""

import math
from operator import length_hint
from typing import Any

import numpy as np

from _gdcore import Schema
from gdcore import _options
from gdcore._machine import thread_count
from gdcore._many import batches
from gdcore._many.dask import fit_blocks
from gdcore._many.fits import Fits, has_three_axes
from gdcore._many.grouping import Grouping, coded, grouped
from gdcore._many.members import Figures, Members, Recipe
from gdcore._sources.base import require_weight
from gdcore._sources.block import Block
from gdcore._sources.dask import DaskSource, computed, is_dask
from gdcore._sources.intake import Intake
from gdcore._sources.labels import index_of, require_rows_in_step
from gdcore._sources.opening import open_source
from gdcore._sources.row_labels import names_of, split_off
from gdcore._sources.table import Table

LAST_HALVING = 1075  # after which a weight of one has rounded to zero


def fit_groups(
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    ridge: Any = 0.0,
    fit_intercept: bool = True,
    rcond: float | None = None,
    cov_type: str | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
) -> Fits:
    """Fit each group of rows, or each member of a batch, as `fit` would.

    Parameters
    ----------
    X : array, frame or Dask collection of shape (n, d) or (n,); or of shape (fits, n, d)
    y : array of shape (n,); or of shape (fits, n)
    groups : array of shape (n,), frame or str, optional
        A label of any type for each row, in any order; several columns of labels; or the name of
        the column of X that holds them. A batch has none.
    sample_weight : array shaped like `y`, optional
        A batch's members may also share one of shape (n,).
    ridge, fit_intercept, rcond, cov_type, progress, n_threads
        As for `fit`.

    Returns
    -------
    Fits
        In the order of the sorted labels. A group without weight is NaN.

    Raises
    ------
    ValueError, TypeError
        For bad input, naming the argument and any bad value's row and column.

    Examples
    --------
    >>> fits = fit_groups([1, 2, 1, 3], [2, 4, 5, 1], ["a", "a", "b", "b"])
    >>> fits.keys, fits.coef[:, 0]
    (array(['a', 'b'], dtype=object), array([ 2., -2.]))
    """
    recipe = Recipe.of(ridge, fit_intercept, rcond, cov_type=cov_type, progress=progress)
    threads = thread_count(n_threads)
    if groups is None:
        if not has_three_axes(X):
            raise ValueError(
                "without groups, X must have shape (fits, n, d). Pass groups, with a label for "
                "each row; or X[..., None] for a batch with one column."
            )
        in_tasks = 1 if n_threads is None and is_dask(X) else threads
        recipe, figures = batches.fit_batch(X, y, sample_weight, recipe, in_tasks)
        return as_fits(recipe, figures, None)

    X, groups = split_off(X, [groups]) if isinstance(groups, str) else (X, groups)
    if is_dask(X):
        return _fit_lazily(X, y, sample_weight, groups, recipe, threads if n_threads else 1)

    table, grouping = _open(X, y, sample_weight, groups, recipe, threads)
    recipe = recipe.for_columns(table.schema)
    with recipe.progress(len(grouping.keys)) as bar:
        figures = recipe.fit_all(table.whole(), Members(*grouping[1:]), bar.advance)
    return as_fits(recipe, figures, table.schema, _labels=grouping.keys, key_names=names_of(groups))


def _fit_lazily(X: Any, y: Any, weights: Any, groups: Any, recipe: Recipe, n_threads: int) -> Fits:
    """Labels that are in memory are coded there, since a Dask array could not hold every kind."""
    require_rows_in_step(y=y, groups=groups)
    meanings, labels = (None, groups) if is_dask(groups) else coded(groups, length_hint(groups))
    intake = Intake(recipe.objective.fit_intercept)
    source = DaskSource(X, y, weights, n_threads, None, None, intake, {"groups": labels})
    recipe = recipe.for_columns(source.schema)
    keys, figures = fit_blocks(source, recipe, weights is not None)
    keys = keys if meanings is None else meanings
    return as_fits(recipe, figures, source.schema, _labels=keys, key_names=names_of(groups))


def fit_rolling(
    X: Any,
    y: Any,
    window: int | None = None,
    *,
    min_rows: int | None = None,
    half_life: float | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    ridge: Any = 0.0,
    fit_intercept: bool = True,
    rcond: float | None = None,
    cov_type: str | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
) -> Fits:
    """Fit the window that ends at each row, as `fit` would.

    Parameters
    ----------
    X : array or frame of shape (n, d) or (n,)
        In order of time.
    y : array of shape (n,)
    window : int, optional
        The rows in each fit, the last one included. By default, all the rows so far.
    min_rows : int, optional
        A fit with fewer is NaN. By default the window or, without one, a row for each parameter.
    half_life : float, optional
        A row's weight halves with every so many rows that follow it.
    groups : array of shape (n,), frame or str, optional
        As for `fit_groups`. Windows and half-lives then count only the rows of their own group.
    sample_weight, ridge, fit_intercept, rcond, cov_type, progress, n_threads
        As for `fit`.

    Returns
    -------
    Fits
        Fit i ends at row i.

    Raises
    ------
    ValueError, TypeError
        For bad input, naming the argument and any bad value's row and column.

    Examples
    --------
    >>> fit_rolling([1, 2, 3, 4], [1, 2, 4, 8], 2).coef[:, 0]
    array([nan,  1.,  2.,  4.])
    """
    recipe = Recipe.of(ridge, fit_intercept, rcond, cov_type=cov_type, progress=progress)
    window = None if window is None else _options.count("window", window)
    min_rows = None if min_rows is None else _options.count("min_rows", min_rows)
    half_life = 0.0 if half_life is None else _options.number("half_life", half_life)
    if window and min_rows and min_rows > window:
        raise ValueError(f"min_rows is {min_rows}, but a window has only {window} rows; lower it")
    if is_dask(X):
        raise TypeError("fit_rolling does not take Dask collections; compute() X first")

    X, groups = split_off(X, [groups]) if isinstance(groups, str) else (X, groups)
    table, series = _open(X, y, sample_weight, groups, recipe, thread_count(n_threads))
    recipe, n = recipe.for_columns(table.schema), table.n_rows
    min_rows = min(min_rows or window or table.n_columns + fit_intercept, n + 1)
    starts, stops = np.sort(series.starts), np.sort(series.stops)
    members = Members(starts, stops, series.order, min(window or n, n), min_rows)
    block = table.whole()
    figures = _roll(block, members, half_life, recipe)
    require_weight(block.weights is None or bool(figures["converged"].any() or block.weights.any()))
    for name, values in figures.items() if series.order is not None else ():
        figures[name] = np.empty_like(values)
        figures[name][series.order] = values
    index = index_of(X) if index_of(X) is not None else index_of(y)
    return as_fits(
        recipe, figures, table.schema, _series=series, _index=index, key_names=names_of(groups)
    )


def _roll(block: Block, members: Members, half_life: float, recipe: Recipe) -> Figures:
    """The figures of each place."""
    weighted = members  # only the rows whose weight has not decayed to nothing
    if half_life:
        horizon = math.ceil(min(LAST_HALVING * half_life, members.window))
        weighted = members._replace(window=horizon, half_life=max(half_life, 1 / LAST_HALVING))
    is_robust = recipe.options.cov_type not in (None, "nonrobust")
    with recipe.progress(members.size) as bar:
        if weighted.window == members.window and not is_robust:
            return recipe.fit_all(block, weighted, bar.advance)
        places = np.arange(members.size)
        n_rows = places + 1 - members.bounds(places)[0]
        if is_robust:  # which needs each row's residual, so the windows are fitted as groups
            block.check_values()
            starts, stops = weighted.bounds(places)
            starts = np.where(n_rows < members.min_rows, stops, starts)
            weighted = weighted._replace(starts=starts, stops=stops, window=0)
        return recipe.fit_all(block, weighted, bar.advance) | {"n_rows": n_rows}


def _open(
    X: Any, y: Any, weights: Any, groups: Any, recipe: Recipe, n_threads: int
) -> tuple[Table, Grouping]:
    (groups,) = computed(groups)
    require_rows_in_step(X=X, groups=groups)
    require_rows_in_step(y=y, groups=groups)
    table = open_source(X, y, weights, n_threads, intake=Intake(recipe.objective.fit_intercept))
    assert isinstance(table, Table)
    if groups is None:
        return table, Grouping(np.zeros(0), np.array([0]), np.array([table.n_rows]))
    return table, grouped(groups, table.n_rows)


def as_fits(recipe: Recipe, figures: Figures, schema: Schema | None, **facts: Any) -> Fits:
    """Refuse fits that all lack weight; otherwise, wrap their figures."""
    objective, labels = recipe.objective, schema.feature_labels if schema else None
    if facts.get("_series") is None and not figures["converged"].any():
        require_weight(not np.isnan(figures["rmse"]).all())
    return Fits(
        **figures,  # type: ignore[arg-type]
        fit_intercept=objective.fit_intercept,
        ridge=objective.ridge,
        cov_type=recipe.options.cov_type,
        categories=dict(getattr(labels, "categories", {})),
        _features=labels,
        **facts,
    )

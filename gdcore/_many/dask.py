"""Groups in Dask collections. Rows move only as far as the task that fits their group."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gdcore._many import runs
from gdcore._many.grouping import coded
from gdcore._many.members import Figures, Recipe, joined
from gdcore._sources.block import Block, Origin
from gdcore._sources.dask import DaskSource, compare_indexes, compute_tasks, require_in_step
from gdcore._typing import Array

TASK_VALUES = 1 << 26  # a larger group is fitted where its rows lie


class Census(NamedTuple):
    """The groups of one block."""

    keys: Array
    counts: Array
    has_weight: Array
    origin: Origin
    strays: Array


def fit_blocks(source: DaskSource, recipe: Recipe, has_weights: bool) -> tuple[Array, Figures]:
    """The keys and their figures. The source's chunks end in the labels."""
    import dask

    opened = partial(_opened, source.opener)
    take_census = dask.delayed(partial(_census, opened, source.others))
    tasks = [take_census(index, *chunk) for index, chunk in enumerate(source.chunks)]
    censuses = compute_tasks(tasks, recipe.options.progress, "reading")
    require_in_step(source.others, sum(census.strays for census in censuses))
    if not (filled := [index for index, census in enumerate(censuses) if len(census.keys)]):
        raise ValueError("X has no rows; a fit needs at least one")

    found = [censuses[index] for index in filled]
    are_alike = len({census.keys.dtype.kind for census in found}) == 1
    all_keys = np.concatenate([c.keys for c in found], dtype=None if are_alike else object)
    keys, codes = coded(all_keys, len(all_keys))
    counts, has_weight = (
        np.bincount(codes, np.concatenate([getattr(census, name) for census in found]))
        for name in ("counts", "has_weight")
    )
    eps = np.max([np.broadcast_to(c.origin.storage_eps, source.n_columns) for c in found], 0)
    layout = runs.Layout(source.n_columns, has_weights, found[0].origin._replace(storage_eps=eps))

    ranges = list(runs.parts(counts, layout.width))
    lows, pieces = [low for low, _ in ranges], [list[Any]() for _ in ranges]
    own_codes = np.split(codes, np.cumsum([len(census.keys) for census in found])[:-1])
    for index, own in zip(filled, own_codes, strict=True):
        run = dask.delayed(partial(_as_run, opened, own))(index, *source.chunks[index])
        for k in np.unique(np.searchsorted(lows, own, "right") - 1).tolist():
            pieces[k].append(dask.delayed(runs.piece)(run, *ranges[k]))

    small = [k for k, low in enumerate(lows) if counts[low] * layout.width <= TASK_VALUES]
    fit_part = dask.delayed(partial(runs.fit_part, recipe, layout))
    tasks = [fit_part(*ranges[k], pieces[k]) for k in small]
    fitted = dict(zip(small, compute_tasks(tasks, recipe.options.progress, "fitting"), strict=True))
    for k in set(range(len(ranges))) - set(small):
        n_rows = int(counts[lows[k]])
        alone = source.over(pieces[k], lambda _, rows: layout.table(rows), n_rows)
        fitted[k] = recipe.fit_alone(alone, n_rows, bool(has_weight[lows[k]]))
    return keys, joined([fitted[k] for k in range(len(ranges))])


def _opened(opener: Any, index: int, *chunk: Any) -> tuple[Block, Array, Array]:
    """A block, its keys, and the position of each row's."""
    block = opener(f"block {index}", *chunk).whole()
    try:
        return block, *coded(chunk[-1], block.n_rows)
    except (TypeError, ValueError) as error:
        raise type(error)(f"block {index}: {error}") from None


def _census(opened: Any, others: tuple[str, ...], index: int, *chunk: Any) -> Census:
    strays = compare_indexes(others, *chunk)
    block, keys, codes = opened(index, *chunk)
    block.check_values()
    counts = np.bincount(codes, minlength=len(keys))
    has_weight = np.bincount(codes, block.weights, len(keys)) > 0
    return Census(keys, counts, has_weight, block.origin._replace(label=""), strays)


def _as_run(opened: Any, own_codes: Array, index: int, *chunk: Any) -> Array:
    block, keys, codes = opened(index, *chunk)
    if len(keys) != len(own_codes):
        raise ValueError(f"block {index} has other rows each time it is computed; persist() it")
    return runs.as_run(block, own_codes[codes])

"""Dask arrays and frames. Passes run where the blocks are, and only summaries move."""

import sys
from collections.abc import Callable
from copy import copy
from functools import cache, partial, reduce
from typing import Any, Self

import numpy as np

from _gdcore import Schema
from gdcore._errors import keeping_errstate
from gdcore._progress import Progress
from gdcore._sources.base import Source
from gdcore._sources.block import Block
from gdcore._sources.chunks import LabelledChunk, chunk_survey, chunk_table, with_levels
from gdcore._sources.intake import Intake
from gdcore._sources.labels import Labels, has_method, index_of, is_reordered, require_rows_in_step
from gdcore._sources.levels import Survey
from gdcore._sources.schema import DISK_COST
from gdcore._sources.sparse import is_sparse
from gdcore._sources.table import Table
from gdcore._typing import Array

FAN_IN = 8


def is_dask(values: Any) -> bool:
    """Whether this is a Dask collection, or an xarray object that wraps one."""
    if has_method(kind := type(values), "coords"):
        return has_method(kind, "data") and is_dask(values.data)
    return has_method(kind, "__dask_graph__")


def computed(*values: Any) -> tuple[Any, ...]:
    """Bring any Dask collections into memory, together, and with their labels."""
    if not any(map(is_dask, values)):
        return values
    import dask

    return dask.compute(*values, traverse=False)


def unlabelled(values: Any) -> Any:
    """The array within an xarray object; anything else as it is."""
    return values.data if hasattr(type(values), "coords") else values


class DaskSource(Source):
    """One task for each block of rows, then a tree of merges.

    Dask already runs a task on every thread that it has, so each kernel takes one by default.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        weights: Any,
        n_threads: int,
        features: Labels | None,
        targets: Labels | None,
        intake: Intake | None = None,
        labels: dict[str, Any] | None = None,
    ) -> None:
        """`labels` are further arguments, by name, that have a label for each row."""
        import dask.array as da

        others = {"y": y} | ({} if weights is None else {"sample_weight": weights}) | (labels or {})
        require_rows_in_step(X=X, **others)
        X, others = unlabelled(X), {name: unlabelled(values) for name, values in others.items()}
        n_rows = None
        if isinstance(X, da.Array):
            if not 1 <= X.ndim <= 2:
                raise ValueError(f"X must have one or two dimensions; got shape {X.shape}")
            X = X.rechunk({1: -1}) if X.ndim == 2 and X.numblocks[1] > 1 else X
            n_rows = None if np.isnan(X.shape[0]) else X.shape[0]
        collections = [X, *(_aligned(name, values, X) for name, values in others.items())]

        self.others = tuple(others)
        self._compute = keeping_errstate(_compute)
        # Unoptimised graphs keep their keys, so work that X and y share is done once.
        blocks = [np.ravel(values.to_delayed(optimize_graph=False)) for values in collections]
        if "dask.dataframe" in sys.modules and any(isinstance(c, da.Array) for c in collections):
            _refuse_separate_shuffles(blocks[0], dict(zip(others, blocks[1:], strict=True)))
        self.chunks = list(zip(*blocks, strict=True))
        empties = list(map(no_rows, collections))
        if intake:
            intake = with_levels(intake, _as_chunk(self.others, *empties), "X", self._survey)
        opener = partial(_as_table, self.others, n_threads, intake)
        empty = opener(
            Schema(0, 0, 0, feature_labels=features, target_labels=targets), "X", *empties
        )
        self.schema = empty.schema.replace(n_rows=n_rows, read_cost=DISK_COST, is_table=False)
        self.opener: Callable[..., Table] = partial(opener, self.schema)

    def _survey(self, intake: Intake, inputs: Labels) -> Survey:
        import dask

        survey = dask.delayed(partial(_survey, self.others, intake, inputs))
        tasks = [survey(f"block {index}", *chunk) for index, chunk in enumerate(self.chunks)]
        return reduce(Survey.merge, compute_tasks(tasks, None, "finding levels"))

    def over(self, pieces: list[Any], opener: Callable[..., Table], n_rows: int) -> Self:
        """Other rows with the same columns: delayed pieces, and what makes a table of each."""
        source = copy(self)
        source.chunks, source.others, source.opener = [(piece,) for piece in pieces], (), opener
        source.schema = self.schema.replace(n_rows=n_rows, has_flat_target=True)
        return source

    def reduce[T](self, visit: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Build the tree and compute it on the current scheduler."""
        import dask

        visit_chunk = dask.delayed(partial(_visit, visit, merge, self.opener, self.others))
        merge_group = dask.delayed(partial(_merge, merge))
        level = [visit_chunk(index, *chunk) for index, chunk in enumerate(self.chunks)]
        with Progress(self.progress, "reading", "blocks", len(level)) as progress:
            visits = level
            while len(level) > 1:
                level = [merge_group(*level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
            result, strays, self.n_dropped = self._compute(level[0], visits, progress)
        require_in_step(self.others, strays)
        if result is None:
            raise ValueError("X has no rows; a fit needs at least one")
        return result


def _as_chunk(others: tuple[str, ...], X: Any, *values: Any) -> tuple[Any, ...]:
    named = dict(zip(others, values, strict=True))
    labels: dict[str, list[Any]] = {}
    for name in (name for name in others if name.endswith("]")):
        labels.setdefault(name.partition("[")[0], []).append(named[name])
    return LabelledChunk(X, named["y"], named.get("sample_weight"), labels)


def _as_table(
    others: Any, n_threads: int, intake: Intake | None, like: Schema, label: str, *blocks: Any
) -> Table:
    return chunk_table(_as_chunk(others, *blocks), label, n_threads, like, intake)


def _survey(others: Any, intake: Intake, inputs: Labels, label: str, *blocks: Any) -> Survey:
    return chunk_survey(_as_chunk(others, *blocks), label, intake, inputs)


def _visit(visit: Any, merge: Any, opener: Any, others: Any, index: int, *chunk: Any) -> Any:
    """The result, if there are rows; the comparison of the indexes; and the rows dropped."""
    strays = compare_indexes(others, *chunk)
    table = opener(f"block {index}", *chunk)
    table.progress = False
    with np.errstate(all="ignore"):
        return table.reduce(visit, merge) if table.n_rows else None, strays, table.n_dropped


def _merge(merge: Any, *visited: Any) -> Any:
    results, strays, n_dropped = zip(*visited, strict=True)
    present = [result for result in results if result is not None]
    with np.errstate(all="ignore"):
        return reduce(merge, present) if present else None, sum(strays), sum(n_dropped)


def compare_indexes(names: tuple[str, ...], X: Any, *others: Any) -> Array:
    """For each of the others: whether its index differs from that of X, and by what sum of hashes.

    If some blocks differ and yet the sums cancel, the same labels lie in other blocks.
    """
    strays, of_X = np.zeros((2, len(names)), np.uint64), index_of(X)
    for k, index in enumerate(map(index_of, others)):
        if of_X is None or index is None or of_X.equals(index):
            continue
        from pandas.util import hash_pandas_object

        if is_reordered(of_X, index):
            raise _out_of_step(names[k])
        a, b = (int(hash_pandas_object(labels).to_numpy().sum()) for labels in (of_X, index))
        strays[:, k] = 1, (a - b) % 2**64
    return strays


def require_in_step(names: tuple[str, ...], strays: Any) -> None:
    """Judge the sum of all the blocks' comparisons."""
    for name, (n_blocks, checksum) in zip(names, strays.T, strict=True):
        if n_blocks and not checksum:
            raise _out_of_step(name)


def _out_of_step(name: str) -> ValueError:
    return ValueError(
        f"{name} has the same index labels as X in another order, so their rows would be out of "
        "step. Dask orders rows anew each time it sorts or shuffles: persist() the whole frame, "
        f"and take X and {name} from that."
    )


def compute_tasks(tasks: list[Any], wanted: bool | None, label: str) -> list[Any]:
    """Their results, with a progress bar."""
    import dask

    with Progress(wanted, label, "blocks", len(tasks)) as progress:
        return _compute(dask.delayed(list)(tasks), tasks, progress) if tasks else []


def _compute(root: Any, visits: list[Any], progress: Progress) -> Any:
    from dask.base import get_scheduler
    from dask.callbacks import Callback

    client: Any = getattr(get_scheduler(collections=[root]), "__self__", None)
    if not hasattr(client, "futures_of"):
        keys = {task.key for task in visits}
        # A local scheduler's callback is (start, start_state, pretask, posttask, finish).
        counter = (None, None, None, lambda key, *_: progress.advance(key in keys), None)
        return root.compute(callbacks=[*Callback.active, counter], optimize_graph=False)

    from dask.delayed import Delayed
    from distributed import as_completed

    # On one shared graph, so that the client need not merge a graph for each block.
    tasks = [Delayed(task.key, root.dask) for task in visits]
    final, *parts = client.compute([root, *tasks], optimize_graph=False)
    finished = as_completed(parts, loop=client.loop)
    del parts  # a summary is released as soon as it is counted and merged
    for part in finished:
        if part.status == "error":
            break
        progress.advance(1)
    return final.result()


def _aligned(name: str, values: Any, X: Any) -> Any:
    """`values` as a collection whose blocks hold the same rows as those of X."""
    import dask.array as da

    if values is None:
        raise TypeError(f"{name} must be an array of numbers; got None")
    heights = X.chunks[0] if isinstance(X, da.Array) else (np.nan,) * X.npartitions
    if np.isscalar(values):
        raise TypeError(f"with Dask, {name} must have one value for each row; got {values!r}")
    if not is_dask(values):
        values = da.from_array(np.asanyarray(values), chunks=-1, name=False, asarray=False)
    if isinstance(values, da.Array):
        if not 1 <= values.ndim <= 2:
            raise ValueError(f"{name} must have one or two dimensions; got shape {values.shape}")
        if not np.isnan(sum(heights) + values.shape[0]):
            if values.shape[0] != sum(heights):
                raise ValueError(f"X has {sum(heights)} rows but {name} has {values.shape[0]}")
            values = values.rechunk({0: heights})
        values = values.rechunk({1: -1}) if values.ndim == 2 else values
    if values.npartitions != len(heights):
        raise ValueError(
            f"X has {len(heights)} blocks of rows and {name} has {values.npartitions}, and their "
            "sizes are unknown. Pass columns of one frame rather than their .values, or call "
            "compute_chunk_sizes()."
        )
    return values


def _refuse_separate_shuffles(X: Any, others: dict[str, Any]) -> None:
    """Each `.values` of a shuffled frame repeats the shuffle, and gets its own order of rows."""
    from dask.utils import key_split

    unordered = _unordered_steps("distributed" in sys.modules)

    def shuffles(blocks: Any) -> set[str]:
        names = {key[0] for key in blocks[0].dask if isinstance(key, tuple)}
        return {name for name in names if key_split(name) in unordered}

    of_X = shuffles(X)
    for name, blocks in others.items() if of_X else ():
        of_other = shuffles(blocks)
        if of_X - of_other and of_other - of_X:
            raise ValueError(
                f"X and {name} are shuffled separately, so their rows would not match. Pass "
                "columns of one frame rather than their .values, or persist() the frame first."
            )


@cache
def _unordered_steps(has_p2p: bool) -> set[str]:
    """What Dask calls the steps of its shuffles that order rows anew on each run.

    They are those that a shuffle by plain tasks, which keeps its order, does not have.
    """
    import dask.dataframe as dd
    from dask.utils import key_split

    frame = dd.from_dict({"key": range(4)}, npartitions=2)

    def steps(method: str) -> set[str]:
        shuffled = frame.shuffle("key", shuffle_method=method)
        joined = frame.merge(frame, shuffle_method=method, broadcast=False)
        return {key_split(key) for f in (shuffled, joined) for key in f.optimize(fuse=False).dask}

    return (steps("disk") | (steps("p2p") if has_p2p else set())) - steps("tasks")


def no_rows(values: Any) -> Any:
    """An empty block of a collection, made without computing anything."""
    if hasattr(values, "chunks"):
        from dask.array.utils import meta_from_array

        kind = meta_from_array(values)
        empty = np.empty((0, *values.shape[1:]), values.dtype)
        return type(kind)(empty) if is_sparse(kind) else empty
    from dask.dataframe.utils import make_meta

    return make_meta(values)

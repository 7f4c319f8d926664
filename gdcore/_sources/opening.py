"""The source for whatever was passed as X and y."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gdcore._machine import thread_count
from gdcore._sources.base import Source
from gdcore._sources.dask import DaskSource, is_dask
from gdcore._sources.table import Table


def open_source(
    X: Any, y: Any, weights: Any, n_threads: int | None, names: Sequence[str] | None = None
) -> Source:
    """Validate the data. `names` picks a frame's columns."""
    threads = thread_count(n_threads)
    if type(X) is not np.ndarray and is_dask(X):
        return DaskSource(X, y, weights, 1 if n_threads is None else threads, names)
    table = Table(X, y, weights, threads, names=names)
    if not table.n_rows:
        raise ValueError("X has no rows; a fit needs at least one")
    return table

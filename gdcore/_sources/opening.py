"""The source for whatever was passed as X and y."""

from typing import Any

import numpy as np

from gdcore._machine import thread_count
from gdcore._sources.base import Source
from gdcore._sources.dask import DaskSource, computed, is_dask
from gdcore._sources.inputs import as_parameter
from gdcore._sources.labels import Labels, in_column_order
from gdcore._sources.table import Table
from gdcore._typing import Array


def open_source(
    X: Any,
    y: Any,
    weights: Any,
    n_threads: int | None,
    features: Labels | None = None,
    targets: Labels | None = None,
) -> Source:
    """Validate the data. `features` and `targets` pick frames' columns."""
    threads = thread_count(n_threads)
    if type(X) is not np.ndarray and is_dask(X):
        return DaskSource(X, y, weights, 1 if n_threads is None else threads, features, targets)
    if type(y) is not np.ndarray or weights is not None:
        y, weights = computed(y, weights)
    table = Table(X, y, weights, threads, features=features, targets=targets)
    if not table.n_rows:
        raise ValueError("X has no rows; a fit needs at least one")
    return table


def as_coefficients(name: str, values: Any, source: Source) -> Array:
    """A row of finite coefficients for each target."""
    if source.feature_labels:
        values = in_column_order(name, values, source.feature_labels)
    return as_parameter(name, values, (source.n_targets, source.n_columns))

"""The source for whatever was passed as X and y."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from _gdcore import Objective, Schema
from gdcore import _options
from gdcore._machine import thread_count
from gdcore._sources.base import Source
from gdcore._sources.dask import DaskSource, computed, is_dask
from gdcore._sources.inputs import as_parameter
from gdcore._sources.intake import Intake
from gdcore._sources.labels import Labels, for_each_column, in_column_order
from gdcore._sources.table import Table
from gdcore._sources.ways import as_several
from gdcore._typing import Array


def open_source(
    X: Any,
    y: Any,
    weights: Any,
    n_threads: int | None,
    features: Labels | None = None,
    targets: Labels | None = None,
    intake: Intake | None = None,
    labels: Mapping[str, Any] | None = None,
) -> Source:
    """Validate the data. `features` and `targets` pick frames' columns.

    `labels` has `clusters` and `absorb` as they were given.
    """
    threads, ways = thread_count(n_threads), {}
    if intake and labels:
        apart = (name for name, columns in intake.label_columns.items() if not columns)
        ways = {name: as_several(name, labels[name]) for name in apart}
    if type(X) is not np.ndarray and is_dask(X):
        labels = {f"{name}[{k}]": way for name in ways for k, way in enumerate(ways[name])}
        threads = 1 if n_threads is None else threads
        return DaskSource(X, y, weights, threads, features, targets, intake, labels)
    if type(y) is not np.ndarray or weights is not None:
        y, weights = computed(y, weights)
    ways = ways and {name: list(computed(*several)) for name, several in ways.items()}
    table = Table(X, y, weights, threads, True, features, targets, "", None, intake, ways)
    if not table.n_rows:
        rows = "rows without a missing value" if table.n_dropped else "rows"
        raise ValueError(f"X has no {rows}; a fit needs at least one")
    return table


def as_coefficients(name: str, values: Any, schema: Schema) -> Array:
    """A row of finite coefficients for each target."""
    if schema.feature_labels:
        values = in_column_order(name, values, schema.feature_labels)
    return as_parameter(name, values, (schema.n_targets, schema.n_columns))


def fitting_columns(ridge: Any, objective: Objective, schema: Schema) -> Objective:
    """Check the objective against the columns. `ridge` is as the user gave it."""
    d = schema.n_columns
    if not (d or objective.fit_intercept):
        raise ValueError("X has no columns; a fit without an intercept needs at least one")
    if objective.kinks:
        objective = objective.replace(kinks=objective.kinks.for_columns(schema))
    if objective.lengths is None:
        return objective
    if len(ridge) != d:
        raise ValueError(f"ridge has {len(ridge)} values but X has {d} columns")
    ridge = for_each_column("ridge", ridge, schema.feature_labels)
    ordered = _options.objective(ridge, objective.fit_intercept, objective.rcond, objective.cost)
    return ordered.replace(kinks=objective.kinks)


def require_columns(source: Source) -> Source:
    """Refuse an X without columns, for a method that has nothing to do then."""
    if not source.n_columns:
        raise ValueError("X has no columns; this needs at least one, though `fit` does not")
    return source

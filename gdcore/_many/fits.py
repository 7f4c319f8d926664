"""Many fitted models."""

import operator
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gdcore._machine import thread_count
from gdcore._many.export import as_columns
from gdcore._many.grouping import Grouping, coded
from gdcore._many.keys import KeyFinder
from gdcore._prediction import wrong_width
from gdcore._result import Result
from gdcore._sources.dask import is_dask
from gdcore._sources.frames import is_frame, labels_of, matching
from gdcore._sources.labels import Labels, names_in, require_rows_in_step
from gdcore._sources.row_labels import as_keys, as_python, split_off
from gdcore._sources.table import Table
from gdcore._typing import Array

SHARED = (
    "fit_intercept",
    "ridge",
    "cov_type",
    "feature_names",
    "target_name",
    "categories",
    "left_out",
    "n_file_columns",
)


@dataclass(eq=False, repr=False)
class Fits:
    """Many linear models, as arrays with one row for each.

    ``fits[key]`` is one of them as a `Result`, and iterating gives the keys. A fit that has no
    weight, or fewer rows than `min_rows`, is NaN.

    Attributes
    ----------
    keys : ndarray of shape (fits,)
        The sorted labels, which are tuples if there were several columns of them. For a batch or
        a rolling fit, the positions from zero.
    coef : ndarray of shape (fits, d)
    intercept, rmse, r_squared, loss, has_constant, n_rows, converged : ndarray of shape (fits,)
        As those of `Result`.
    rank : ndarray of shape (fits,)
        As that of `Result`, with -1 for None.
    std_errors, intercept_std_error, df_resid : ndarray or None
        With `cov_type`.
    key_names, feature_names : tuple of str or None
        Of the columns that held the labels, and of those of X.
    fit_intercept, ridge, cov_type
        As they were given.
    target_name, categories, n_dropped, left_out, n_file_columns
        For a fit to files, as those of `Result`.
    """

    __module__ = "gdcore"

    coef: Array
    intercept: Array
    rmse: Array
    r_squared: Array
    loss: Array
    has_constant: Array
    n_rows: Array
    converged: Array
    rank: Array
    std_errors: Array | None = None
    intercept_std_error: Array | None = None
    df_resid: Array | None = None
    key_names: tuple[str, ...] | None = None
    fit_intercept: bool = True
    ridge: Any = 0.0
    cov_type: str | None = None
    target_name: str | None = None
    categories: dict[str, list[str]] = field(default_factory=dict)
    n_dropped: int = 0
    left_out: dict[str, str] = field(default_factory=dict)
    n_file_columns: int | None = None
    _labels: Array | None = None  # of the groups
    _features: Labels | None = None
    _series: Grouping | None = None  # of a rolling fit
    _index: Any = None  # of its rows

    @cached_property
    def keys(self) -> Array:
        """What each fit is known by."""
        return np.arange(len(self)) if self._labels is None else self._labels

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """Those of the columns of X."""
        return names_in(self._features)

    def __len__(self) -> int:
        return len(self.coef)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys)

    def __repr__(self) -> str:
        kind = "windows" if self._series else "fits" if self._labels is None else "groups"
        return f"<gdcore.Fits of {len(self):,} {kind} with {self.coef.shape[1]:,} columns>"

    def __getitem__(self, key: Any) -> Result:
        k = self._position(key)
        is_fitted, converged = not np.isnan(self.rmse[k]), bool(self.converged[k])
        figures = {
            name: values[k].copy() if values.ndim == 2 else values[k].item()
            for name, values in self._figures.items()
        }
        figures["rank"] = None if figures["rank"] < 0 else figures["rank"]
        return Result(
            **figures,
            **{name: getattr(self, name) for name in SHARED},
            method="closed_form",
            stop_reason="tolerance" if converged else "stalled" if is_fitted else "too_few_rows",
            n_iter=int(is_fitted),
            cost="mse",
            has_numbered_columns=isinstance(self._features, range),
        )

    @property
    def _figures(self) -> dict[str, Array]:
        names = "coef intercept rmse r_squared loss has_constant n_rows converged rank"
        names += " std_errors intercept_std_error df_resid" * bool(self.cov_type)
        return {name: getattr(self, name) for name in names.split()}

    def _position(self, key: Any) -> int:
        if self._labels is None:
            with suppress(TypeError, IndexError):
                return range(len(self))[operator.index(key)]
        elif (k := self._finder.positions(as_keys([key]))[0]) >= 0:
            return int(k)
        raise KeyError(key)

    @cached_property
    def _finder(self) -> KeyFinder:
        return KeyFinder(self.keys, are_from_file=self.target_name is not None)

    def predict(self, X: Any, groups: Any = None) -> Any:
        """Predict each row by its own fit.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask frame
            For a batch, of shape (fits, n, d). For a rolling fit, a row for each fit; so rows that
            are one step later give forecasts. Columns that have names are matched by name.
        groups : array, frame or str, optional
            The key of each row, or the name of the column of X that holds it. By default, the
            columns of X that are named `key_names`.

        Returns
        -------
        ndarray of shape (n,) or (fits, n)
            NaN where the fit is. For a Dask frame, a lazy series with its index.

        Raises
        ------
        ValueError
            For a key that was not fitted, naming its row.
        """
        if is_dask(X):
            return self._predict_lazily(X, groups)
        if groups is None and has_three_axes(X):
            return self._predict_batch(np.asanyarray(X))
        if isinstance(groups, str):
            X, groups = split_off(X, [groups])
        elif self.key_names and is_frame(X) and set(self.key_names) <= set(labels_of("X", X)):
            rest, labels = split_off(X, self.key_names)
            X = X if self.feature_names else rest
            groups = labels if groups is None and not self._series else groups
        require_rows_in_step(X=X, groups=groups)
        features = matching(X, self._features, self.categories, self.n_file_columns is not None)
        table = Table(X, None, None, thread_count(None), False, features)
        return self._predict_rows(table, self._members_of(groups, table.n_rows))

    def _members_of(self, groups: Any, n_rows: int) -> Array | None:
        """The fit of each row; None if they go one to one."""
        if groups is None and self._labels is not None:
            raise ValueError("these are fits to groups; pass groups, with a label for each row")
        if groups is None or self._series:
            if n_rows != len(self):
                raise ValueError(
                    f"X has {n_rows} rows for {len(self)} fits, and each fit predicts one. Use "
                    "fits[i].predict for other rows."
                )
            if groups is not None and self._series:
                _require_same_series(self._series, *coded(groups, n_rows))
            return None
        keys, codes = coded(groups, n_rows)
        if (is_new := (positions := self._finder.positions(keys)) < 0).any():
            row = int(is_new[codes].argmax())
            key = as_python(keys[codes[row : row + 1]])[0]
            raise ValueError(f"groups has {key!r} at row {row}, and no fit has that key")
        return positions[codes]

    def _predict_rows(self, table: Table, members: Array | None) -> Array:
        if table.n_columns != self.coef.shape[1]:
            raise wrong_width(table, self.coef.shape[1])
        out = np.empty(table.n_rows)
        for piece in (piece for block in table.blocks() for piece in block.pieces()):
            rows = slice(piece.first_row, piece.first_row + piece.n_rows)
            own = rows if members is None else members[rows]
            with np.errstate(all="ignore"):
                out[rows] = np.einsum("ij,ij->i", piece.X, self.coef[own]) + self.intercept[own]
            if not np.isfinite(out[rows]).all():
                piece.check_values()
        return out

    def _predict_batch(self, X: Array) -> Array:
        if len(X) != len(self):
            raise ValueError(f"X has rows for {len(X)} fits, but there are {len(self)}")
        table = Table(X.reshape(len(X) * X.shape[1], X.shape[2]), None, None, 1, False)
        members = np.arange(len(X)).repeat(X.shape[1])
        return self._predict_rows(table, members).reshape(X.shape[:2])

    def _predict_lazily(self, X: Any, groups: Any) -> Any:
        is_named = isinstance(groups, str) or (groups is None and self.key_names)
        if not (hasattr(X, "map_partitions") and is_named and self._labels is not None):
            raise TypeError(
                "with Dask, predict takes a frame that holds the labels of groups: pass the name "
                "of their column as groups, or compute() X first"
            )
        return X.map_partitions(_predict_partition, _Opaque(self), groups, meta=(None, "f8"))

    def to_dict(self) -> dict[str, Array]:
        """Give the fits as columns, for any library of frames.

        Returns
        -------
        dict of str to ndarray
            Any labels; the intercept and the coefficients; their standard errors, if computed;
            and `n_rows`, `rank`, `rmse` and `r_squared`. A name that is taken gets a ``_`` added.
        """
        return as_columns(self, self._labels)

    def to_frame(self) -> Any:
        """Give the columns of `to_dict` as a frame. It needs pandas.

        Returns
        -------
        pandas.DataFrame
            Indexed by the keys or, for a rolling fit to a pandas object, by that object's index.
        """
        import pandas as pd

        frame = pd.DataFrame(self.to_dict(), self._index)
        n_keys = 0 if self._labels is None else len(self.key_names or ["key"])
        return frame.set_index(list(frame)[:n_keys]) if n_keys else frame


@dataclass(frozen=True)
class _Opaque:
    """Keeps Dask from taking fits for a sequence."""

    fits: Fits


def _predict_partition(X: Any, held: _Opaque, groups: str | None) -> Any:
    import pandas as pd

    return pd.Series(held.fits.predict(X, groups), X.index, copy=False)


def has_three_axes(X: Any) -> bool:
    """Whether X is a batch."""
    if hasattr(X.__class__, "columns"):
        return False
    with suppress(ValueError):  # rows of unequal length, which `Table` names
        return np.ndim(X) == 3
    return False


def _require_same_series(series: Grouping, keys: Array, codes: Array) -> None:
    if not (np.array_equal(keys, series.keys) and np.array_equal(codes, series.codes())):
        raise ValueError(
            "a rolling fit predicts row i by fit i, so groups must be those that it was fitted "
            "with, or be left out"
        )

"""Rows summarised as they come."""

from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

from gdcore import _options
from gdcore._choice import solver_for
from gdcore._kinks import with_kinks
from gdcore._machine import thread_count
from gdcore._result import Result
from gdcore._solvers.problem import Problem
from gdcore._sources.base import Source
from gdcore._sources.chunks import chunk_table
from gdcore._sources.gathered import Held, pieces_of
from gdcore._sources.intake import Intake
from gdcore._sources.labels import in_column_order, names_in, positions_of
from gdcore._sources.opening import fitting_columns
from gdcore._sources.summarised import Summarised
from gdcore._sources.table import Table

HELD_COLUMNS = 256  # with fewer, a QR factor is too small to be worth avoiding


class Accumulator:
    """Add rows, then solve for any penalty or subset of columns without seeing them again.

    It keeps a QR factor, so it is as accurate as a QR solver in O(d²) memory. With many
    columns, it keeps the rows themselves for as long as they take less room, so sparse rows stay
    sparse. It can be pickled and sent between processes that run the same version of gdcore.

    Parameters
    ----------
    n_threads : int, optional
        As for `fit`.
    """

    __module__ = "gdcore"

    def __init__(self, *, n_threads: int | None = None) -> None:
        thread_count(n_threads)
        self._n_threads = n_threads
        self._rows: Summarised | Held | None = None

    @property
    def n_rows(self) -> int:
        """The rows added so far."""
        return (self._rows and self._rows.schema.n_rows) or 0

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. If they are refused, the accumulator stays as it was.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. Frames are matched to the first one by name.

        Returns
        -------
        Accumulator
            Itself.
        """
        self._add((X, y, sample_weight), "this update")
        return self

    def merge(self, other: Accumulator) -> Self:
        """Add the rows of another accumulator, which is left unchanged.

        Parameters
        ----------
        other : Accumulator

        Returns
        -------
        Accumulator
            Itself.
        """
        if not isinstance(other, Accumulator):
            raise TypeError(f"other must be an Accumulator; got {type(other).__name__}")
        mine, theirs = self._rows, other._rows
        with np.errstate(all="ignore"):
            if mine and theirs:
                sizes = [(rows.schema.n_columns, rows.schema.n_targets) for rows in (mine, theirs)]
                if sizes[0] != sizes[1]:
                    raise ValueError(f"cannot merge {sizes[1]} (columns, targets) into {sizes[0]}")
                columns = positions_of(
                    "other", mine.schema.feature_labels, theirs.schema.feature_labels
                )
                targets = positions_of(
                    "other's y", mine.schema.target_labels, theirs.schema.target_labels
                )
                if columns or targets:
                    theirs = theirs.select(columns, targets)
                self._rows = _merged(mine, theirs)
            else:
                self._rows = mine or theirs
        return self

    def solve(
        self,
        ridge: Any = 0.0,
        columns: Sequence[int | str] | None = None,
        fit_intercept: bool = True,
        *,
        l1: Any = 0.0,
        bounds: Any = None,
        rcond: float | None = None,
    ) -> Result:
        """Fit the rows added so far.

        Parameters
        ----------
        ridge : float or array of shape (columns,)
        columns : sequence of int, str or bool, optional
            The columns of X to use, by position, name or mask.
        fit_intercept, l1, bounds, rcond
            As for `fit`.

        Returns
        -------
        Result
        """
        objective = with_kinks(_options.objective(ridge, fit_intercept, rcond), l1, bounds)
        source = self._source(columns)
        objective = fitting_columns(ridge, objective, source.schema)
        return Problem(source, objective).solve(solver_for(objective))

    def _add(self, chunk: Any, label: str, intake: Intake | None = None) -> Table:
        like = self._rows.schema if self._rows else None
        table = chunk_table(chunk, label, thread_count(self._n_threads), like, intake)
        if not table.n_rows:
            return table
        rows, d, n_stored = self._rows, table.n_columns, table.schema.n_stored
        n_values = table.n_rows * (1 + d) if n_stored is None else table.n_rows + n_stored
        with np.errstate(all="ignore"):
            if isinstance(rows, Summarised) or not _is_worth_holding(d, n_values):
                self._rows = Summarised.of(table, _summarised(rows) if rows else None)
            else:
                for block in table.blocks():
                    block.check_values()
                held = Held(pieces_of(table), table.schema)
                self._rows = _merged(rows, held) if rows else held
        return table

    def _source(self, columns: Sequence[int | str] | None = None) -> Source:
        if (rows := self._rows) is None:
            raise ValueError("there are no rows yet; a fit needs at least one")
        if columns is not None:
            with np.errstate(all="ignore"):
                rows = rows.select(self._indices(rows, columns))
        return rows.table() if isinstance(rows, Held) else rows

    def _indices(self, source: Summarised | Held, columns: Sequence[int | str]) -> list[int]:
        d, names = source.schema.n_columns, names_in(source.schema.feature_labels) or ()
        if np.ndim(columns) != 1:
            raise TypeError(f"columns must be a sequence of positions or names; got {columns!r}")
        if np.asarray(columns).dtype == bool and len(columns) == d:
            mask = in_column_order("columns", columns, source.schema.feature_labels)
            columns = np.flatnonzero(np.asarray(mask)).tolist()
        counts, positions = Counter(names), {name: j for j, name in enumerate(names)}
        indices = []
        for column in columns:
            if isinstance(column, str) and counts[column] == 1:
                indices.append(positions[column])
            elif isinstance(column, Integral) and not isinstance(column, bool) and -d <= column < d:
                indices.append(int(column) % d)
            else:
                raise ValueError(
                    f"columns has {column!r}, but X has {list(names) or f'{d} columns'}"
                )
        if not indices:
            raise ValueError("columns is empty; a fit needs at least one")
        return indices


def _is_worth_holding(n_columns: int, n_values: int) -> bool:
    return n_columns >= HELD_COLUMNS and n_values < n_columns**2


def _summarised(rows: Summarised | Held) -> Summarised:
    return Summarised.of(rows.table()) if isinstance(rows, Held) else rows


def _merged(a: Summarised | Held, b: Summarised | Held) -> Summarised | Held:
    if (
        isinstance(a, Held)
        and isinstance(b, Held)
        and _is_worth_holding(a.schema.n_columns, a.n_values + b.n_values)
    ):
        return a.merge(b)
    return _summarised(a).merge(_summarised(b))

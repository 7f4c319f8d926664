"""The members' figures: from the native solver, and from `fit` for the few that it leaves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

import _gdcore
from _gdcore import Objective, Schema
from gdcore import _options
from gdcore._kinks import with_kinks
from gdcore._machine import require_memory
from gdcore._options import COV_TYPES, Options
from gdcore._progress import Progress
from gdcore._result import Result
from gdcore._solvers.methods import solve_and_report
from gdcore._solvers.problem import Problem
from gdcore._sources.base import Source
from gdcore._sources.block import Block
from gdcore._sources.opening import fitting_columns
from gdcore._sources.table import Table
from gdcore._typing import Array

Figures = dict[str, Array]  # a row for each member, under the names of the attributes of `Fits`


class Members(NamedTuple):
    """Groups of places or, with a window, each place with those before it in its group.

    Place i is row `order[i]`, or else row i. With a window, the groups must be in order.
    """

    starts: Array
    stops: Array
    order: Array | None = None
    window: int = 0
    min_rows: int = 0
    half_life: float = 0.0

    @property
    def size(self) -> int:
        """How many there are."""
        return int(self.stops[-1]) if self.window else len(self.starts)

    def bounds(self, members: Array) -> tuple[Array, Array]:
        """The places at which these start and stop."""
        if not self.window:
            return self.starts[members], self.stops[members]
        origins = self.starts[np.searchsorted(self.stops, members, "right")]
        return np.maximum(origins, members + 1 - self.window), members + 1


class Recipe(NamedTuple):
    """What each member is fitted with."""

    objective: Objective
    options: Options
    ridge: Any  # as the user gave it

    @classmethod
    def of(
        cls, ridge: Any = 0.0, fit_intercept: Any = True, rcond: Any = None, **given: Any
    ) -> Self:
        """Check the options."""
        objective = _options.objective(ridge, fit_intercept, rcond)
        if with_kinks(objective, given.pop("l1", 0.0), given.pop("bounds", None)).kinks:
            raise ValueError("many fits do not offer l1 or bounds; use `fit` on each group")
        options = _options.options(**given)
        if options.cov_type in ("cluster", "HAC"):
            raise ValueError(f"many fits do not offer cov_type={options.cov_type!r}; use `fit`")
        _options.check_inference(objective, options)
        if options.method in ("cg", "gd"):
            raise ValueError(f"method={options.method!r} cannot fit groups; leave it out")
        if unused := sorted(given.keys() - {"cov_type", "progress", "method"}):
            raise TypeError(f"the option {unused[0]!r} does not apply to groups; leave it out")
        return cls(objective, options, ridge)

    def for_columns(self, schema: Schema) -> Self:
        """Check the data's shape."""
        if schema.n_stored is not None and not schema.is_coded:
            raise TypeError("many fits need a dense X; convert the sparse one with toarray()")
        if schema.n_targets != 1:
            raise ValueError(f"y has {schema.n_targets} targets; many fits take one at a time")
        objective = fitting_columns(self.ridge, self.objective, schema)
        return self._replace(objective=objective, ridge=None)

    def fit_all(
        self,
        block: Block,
        members: Members,
        advance: Callable[[float], None] = lambda _: None,
        check_values: Callable[[], None] | None = None,
    ) -> Figures:
        """`advance` counts members as they are done. `check_values` raises for a bad value."""
        cov_type, n_counted = self.options.cov_type, 0
        n_values = members.size * (block.n_columns * (2 if cov_type else 1) + 8)
        require_memory(8 * n_values, f"Keeping {members.size:,} fits", "Fit the rows in parts.")
        check_values = check_values or block.check_values

        def count_up_to(n_done: int) -> None:
            nonlocal n_counted
            advance(n_done - n_counted)
            n_counted = n_done

        kind = COV_TYPES.index(cov_type)
        figures = _gdcore.fit_members(block.native, self.objective, kind, *members, count_up_to)
        if figures is None:
            check_values()
        assert figures is not None
        left = np.flatnonzero(figures["outcome"] == _gdcore.LEFT_TO_HOST)
        figures["converged"] = figures.pop("outcome") == _gdcore.FITTED
        count_up_to(members.size - len(left))

        check_once = cache(check_values)
        for k, start, stop in np.column_stack([left, *members.bounds(left)]).tolist():
            if table := _rows_of(block, members, start, stop):
                _store(figures, k, self.fit_one(table, check_once))
            advance(1)
        return figures

    def fit_alone(self, source: Source, n_rows: int, has_weight: bool) -> Figures:
        """One member, whose values are known to be good."""
        kind = COV_TYPES.index(self.options.cov_type)
        figures = _gdcore.unfitted_member(source.n_columns, self.objective.fit_intercept, kind)
        figures["converged"], figures["n_rows"][:] = figures.pop("outcome").astype(bool), n_rows
        if has_weight:
            _store(figures, 0, self.fit_one(source, lambda: None))
        return figures

    def fit_one(self, source: Source, check_values: Callable[[], None]) -> Result:
        """As `fit` does; but a leverage that HC2 and HC3 refuse costs only the standard errors."""
        source.progress = False
        try:
            return Problem(source, self.objective, self.options).solve(solve_and_report)
        except ValueError:
            check_values()  # which knows the row's place among all the rows
            if self.options.cov_type not in ("HC2", "HC3"):
                raise
        options = replace(self.options, cov_type="nonrobust")
        result = Problem(source, self.objective, options).solve(solve_and_report)
        return replace(result, std_errors=np.nan * result.coef, intercept_std_error=np.nan)

    def progress(self, total: int) -> Progress:
        """A count of the members."""
        return Progress(self.options.progress, "fitting", "fits", total)


def joined(parts: Sequence[Figures]) -> Figures:
    """The parts' members, one after another. It empties them as it goes."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def _rows_of(block: Block, members: Members, start: int, stop: int) -> Table | None:
    """None if they have no weight."""
    rows: Any = slice(start, stop) if members.order is None else members.order[start:stop]
    weights = None if block.weights is None else block.weights[rows]
    if members.half_life:
        decay = np.exp2(np.arange(start + 1 - stop, 1) / members.half_life)
        weights = decay if weights is None else decay * weights
    X, y = block.dense(rows), block.targets()[rows, 0]
    if weights is not None and not weights.any() and np.isfinite(X).all() and np.isfinite(y).all():
        return None
    return Table.of_values(X, y, weights, block.origin)


def _store(figures: Figures, k: int, result: Result) -> None:
    for name, values in figures.items():
        value = getattr(result, name)
        values[k] = -1 if value is None else value

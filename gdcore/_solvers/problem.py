"""What a solver is given and what it returns, and the way from there to a `Result`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from _gdcore import Scaling
from gdcore._errors import OutOfRange
from gdcore._options import cost_factor
from gdcore._result import Result
from gdcore._sources.base import Source
from gdcore._sources.block import S
from gdcore._sources.labels import names_in
from gdcore._sources.summaries import Spread
from gdcore._typing import Array, PerColumn

T = TypeVar("T")

EXACT_TOL = 1e-12

# Beyond this exponent a rescaled penalty so outweighs the data that a coefficient is simply
# inversely proportional to it.
LARGEST_PENALTY_EXPONENT = 200


@dataclass(slots=True)
class Solution:
    """A solver's answer, in the source's units."""

    parameters: Array  # a row for each target, intercept first
    residual_squares: Array
    spread: Spread
    method: str
    stop_reason: str
    converged: bool
    n_iter: int
    rank: int | None = None
    condition: float | None = None
    scaling: Scaling | None = None
    loss_history: Array | None = None  # already in the data's units
    path: Array | None = None
    inverse: Any = None  # the closed form's factor, for standard errors
    parameters_low: Array | None = None  # what rounding to doubles dropped
    spans_constant: bool = False  # without an intercept: several columns add up to a constant


@dataclass(slots=True)
class Problem:
    """One objective on one source, with validated options."""

    source: Source
    ridge: float = 0.0
    fit_intercept: bool = True
    tol: float = EXACT_TOL
    max_iter: int = 10_000
    coef_init: Array | None = None
    fallback: bool = True
    callback: Callable[[Result], Any] | None = None
    cost: str = "mse"
    rcond: float | None = None

    def solve(self, solver: Callable[[Self], T]) -> T:
        """Run a solver; again in other units, if the data proves too large or too small."""
        with np.errstate(all="ignore"):
            try:
                return solver(self)
            except OutOfRange:
                pass
            return solver(replace(self, source=self.source.rescaled()))

    @property
    def penalty(self) -> PerColumn:
        """The ridge on each coefficient, in the source's units."""
        if not (self.ridge and self.source.units):
            return self.ridge
        return np.ldexp(self.ridge, self._penalty_exponents()[0])

    def _penalty_exponents(self) -> tuple[Array, Array]:
        """The power of two that multiplies `ridge`, and how much more it should have been."""
        units = self.source.units
        assert units
        wanted = -2 * units.columns[: self.source.n_columns] - units.weight
        if not self.ridge:
            return wanted, 0 * wanted
        used = np.minimum(wanted, LARGEST_PENALTY_EXPONENT - math.frexp(self.ridge)[1])
        return used, wanted - used

    def parameter_exponents(self) -> Array:
        """Powers of two that take parameters from the source's units to the data's."""
        units, d = self.source.units, self.source.n_columns
        if not units:
            return np.zeros((1, 1 + d), int)
        columns = np.concatenate([[0], units.columns[:d] + self._penalty_exponents()[1]])
        return units.columns[d:, None] - columns

    @property
    def weight_exponent(self) -> int:
        """The power of two that the weights' unit puts into the cost. A mean has none."""
        units = self.source.units
        return units.weight if units and self.cost != "mse" else 0

    def about_origin(self, summary: S) -> S:
        """The summary as this fit sees it: centred only if there is an intercept."""
        return summary if self.fit_intercept else summary.uncentred()

    def scaling(self, spread: Spread, penalised: bool = True) -> Scaling:
        """The columns' sizes."""
        source, penalty = self.source, self.penalty if penalised else 0.0
        while True:
            eps = source.storage_eps(spread)
            scaling = Scaling(spread, source.n_columns, eps, penalty, self.rcond)
            if not (scaling.has_doubtful_constant and source.finds_whole_numbers()):
                return scaling

    def has_constant_column(self, spread: Spread) -> bool:
        """Without an intercept: whether a column that is not zero stands in for one."""
        return self.scaling(spread.centred).n_varying < self.scaling(spread).n_varying

    def is_stopped(self, snapshot: Callable[[], Solution]) -> bool:
        """Show the callback where the solver stands, and tell whether it asks to stop."""
        return self.callback is not None and bool(self.callback(self.result(snapshot())))

    def result(self, solution: Solution) -> Result:
        """The solution in the data's units and scikit-learn's shapes."""
        source, spread = self.source, solution.spread
        parameters, squares, path = solution.parameters, solution.residual_squares, solution.path
        objective = squares
        if self.ridge:
            objective = squares + (parameters[:, 1:] ** 2 * self.penalty).sum(1)
        factor = cost_factor(self.cost, spread.weight)

        if source.units:
            exponents = self.parameter_exponents()
            parameters = np.ldexp(parameters, exponents)
            path = None if path is None else np.ldexp(path, exponents)
            of_y = exponents[:, 0]
            loss = float(np.ldexp(factor * objective, 2 * of_y + self.weight_exponent).sum())
            rmse = math.hypot(*np.ldexp(np.sqrt(squares / spread.weight / len(squares)), of_y))
        else:
            loss = factor * _total(objective)
            rmse = math.sqrt(_total(squares) / spread.weight / len(squares))

        totals = spread.squares
        has_constant = (
            self.fit_intercept or solution.spans_constant or self.has_constant_column(spread)
        )
        if has_constant and not self.fit_intercept:
            totals = np.where(spread.centred.squares > 0, spread.centred.squares, totals)

        if source.has_flat_target:
            coef, intercept = parameters[0, 1:], parameters.item(0)
            total = totals.item(-1)
            r_squared: Any = 1 - squares.item(0) / total if total else 1.0
            path = None if path is None else path[:, 0]
        else:
            coef, intercept = parameters[:, 1:].copy(), parameters[:, 0].copy()
            totals = totals[source.n_columns :]
            r_squared = np.where(totals > 0, 1 - squares / totals, 1.0)
        result = Result(
            coef,
            intercept,
            loss,
            rmse,
            r_squared,
            solution.method,
            solution.converged,
            solution.stop_reason,
            solution.n_iter,
            solution.rank,
            spread.n_rows,
            self.fit_intercept,
            self.ridge,
            self.cost,
            None,
            solution.loss_history,
            path,
        )
        result.condition, result.has_constant = solution.condition, has_constant
        if labels := source.feature_labels:
            result.feature_names = names_in(labels)
            result.has_numbered_columns = isinstance(labels, range)
        if source.target_labels:
            result.target_names = tuple(map(str, source.target_labels))
        return result


def _total(per_target: Array) -> float:
    """NumPy's sum is slow enough to show in a small fit."""
    return per_target.item() if len(per_target) == 1 else float(per_target.sum())

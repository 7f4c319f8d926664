"""What a solver is given and what it returns, and the way from there to a `Result`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from _gdcore import Objective, Scaling, Solution, Spread, cost_factor
from gdcore._errors import OutOfRange, quietly
from gdcore._options import DEFAULTS, Options
from gdcore._result import Result
from gdcore._sources.base import Source
from gdcore._sources.labels import names_in
from gdcore._sources.levels import Coding
from gdcore._sources.scaled import AS_STORED, Scaled, Units
from gdcore._typing import Array


@dataclass(slots=True)
class Problem:
    """One objective on one source, with validated options."""

    source: Source
    objective: Objective
    options: Options = DEFAULTS
    units: Units = AS_STORED
    stated: Objective | None = None  # the objective in the data's units, if these are others
    spans_constant: bool | None = None  # whether some columns add up to a constant, once known
    # The fixed effects that were taken out of the rows, and how many are nested in clusters.
    absorbed: tuple[int, int] | None = None

    @quietly
    def solve[T](self, solver: Callable[[Problem], T]) -> T:
        """Run a solver; again in other units, if the data proves too large or too small."""
        try:
            return solver(self)
        except OutOfRange:
            pass
        scaled = Scaled(self.source, self.objective)
        problem = replace(self, source=scaled, units=scaled.units, stated=self.objective)
        problem.objective = scaled.objective
        return solver(problem)

    def with_objective(self, **changes: Any) -> Problem:
        """The same rows, with some fields of the objective changed."""
        return replace(self, objective=self.objective.replace(**changes))

    def about_origin[S: Spread](self, summary: S) -> S:
        """The summary as this fit sees it: centred only if there is an intercept."""
        return summary if self.objective.fit_intercept else summary.uncentred()

    def scaling(self, spread: Spread) -> Scaling:
        """The columns' sizes."""
        scaling = Scaling(spread, self.objective)
        if scaling.has_doubtful_constant and self.source.finds_whole_numbers(spread):
            return Scaling(spread, self.objective)
        return scaling

    def start(self, intercepts: Any = 0.0) -> Array:
        """The parameters that the user asked to start from, in the source's units."""
        start = np.zeros((self.source.n_targets, 1 + self.source.n_columns))
        start[:, 0] = intercepts
        start[:, 1:] = 0 if self.options.coef_init is None else self.options.coef_init
        return self.units.parameters(start, inverse=True)

    def is_stopped(self, snapshot: Callable[[], Solution]) -> bool:
        """Show the callback where the solver stands, and tell whether it asks to stop."""
        return self.options.callback is not None and self.is_stopped_at(snapshot())

    def is_stopped_at(self, solution: Solution) -> bool:
        """The same, where there is a callback."""
        assert self.options.callback
        return bool(self.options.callback(self.result(solution)))

    def result(self, solution: Solution, log_weights: float | None = None) -> Result:
        """The solution in the data's units and scikit-learn's shapes.

        A weighted fit has a likelihood only if the sum of the weights' logarithms is given.
        """
        objective, schema = self.objective, self.source.schema
        has_constant = objective.fit_intercept or bool(self.spans_constant)
        result = Result(*solution.report(objective, has_constant, schema.has_flat_target))
        result.condition, result.has_constant = solution.condition, has_constant
        result.loss_history = solution.loss_history
        if not objective.is_penalised:
            result.log_likelihood = solution.log_likelihood(schema.has_flat_target, log_weights)
        if (path := solution.path) is not None:
            path = self.units.parameters(path)
            result.path = path[:, 0] if schema.has_flat_target else path
        if labels := schema.feature_labels:
            result.feature_names = names_in(labels)
            result.has_numbered_columns = isinstance(labels, range)
            if isinstance(labels, Coding):
                result.categories = {name: list(v) for name, v in labels.categories.items()}
        if schema.target_labels:
            result.target_names = tuple(map(str, schema.target_labels))
        if self.stated:
            self._restate(result, solution, self.stated)
        return result

    def _restate(self, result: Result, solution: Solution, stated: Objective) -> None:
        """Convert a result from the source's units, where each target has its own."""
        objective, units = self.objective, self.units
        squares, weight = solution.residual_squares, solution.spread.weight
        parameters = units.parameters(solution.parameters)
        if result.coef.ndim == 1:
            result.coef, result.intercept = parameters[0, 1:], parameters.item(0)
        else:
            result.coef, result.intercept = parameters[:, 1:].copy(), parameters[:, 0].copy()
        penalised = squares + (solution.parameters[:, 1:] ** 2 * objective.ridge).sum(1)
        cost = cost_factor(objective.cost, weight) * penalised @ units.cost_shares(len(squares))
        result.loss, result.ridge = float(units.cost(cost)), stated.ridge
        if result.log_likelihood is not None:
            shifts = solution.spread.n_weighted * np.log(units.targets(np.ones(len(squares))))
            result.log_likelihood -= shifts if result.coef.ndim == 2 else shifts.item()
        result.rmse = math.hypot(*units.targets(np.sqrt(squares / weight / len(squares))))

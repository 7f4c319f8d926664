"""The penalties and bounds of one target, as the native solver takes them."""

from typing import NamedTuple, Self

import numpy as np

from gdcore._solvers.problem import Problem
from gdcore._typing import Array


class Terms(NamedTuple):
    """One of each for every column, in the source's units. They go with half the squares."""

    lower: Array
    upper: Array
    l1: Array
    ridge: Array

    @classmethod
    def of(cls, problem: Problem, target: int) -> Self:
        """Those of the problem's objective."""
        kinks, units = problem.objective.kinks, problem.units
        terms = np.empty((4, problem.source.n_columns))
        terms[0], terms[1], terms[2] = kinks.lower, kinks.upper, kinks.l1 / 2
        terms[3] = problem.objective.ridge
        terms[2], terms[:2] = units.l1_and_bounds(terms[2], terms[:2], target)
        return cls(*terms)

    def at(self, columns: Array | slice) -> Self:
        """Those of some columns."""
        return type(self)(*(term[columns] for term in self))

    def times(self, factors: Array) -> Self:
        """With the L1 penalty and the ridge multiplied by these two numbers."""
        return type(self)(self.lower, self.upper, self.l1 * factors[0], self.ridge * factors[1])

    def nearest(self, coef: Array | float) -> Array:
        """Within the bounds."""
        return np.minimum(np.maximum(coef, self.lower), self.upper)

    def faces(self, coef: Array, gradient: Array) -> tuple[Array, Array]:
        """The ends of the stretch on which each coefficient lies, or which it would move into."""
        side = np.where(coef == 0, -gradient, coef) * (self.l1 > 0)
        lower = np.where(side > 0, np.maximum(self.lower, 0), self.lower)
        return lower, np.where(side < 0, np.minimum(self.upper, 0), self.upper)

    def rates(self, coef: Array, gradient: Array) -> Array:
        """How fast the objective falls as each coefficient moves the better way."""
        slope = gradient + self.ridge * coef
        up = np.where(coef < self.upper, np.where(coef < 0, self.l1, -self.l1) - slope, -np.inf)
        down = np.where(coef > self.lower, np.where(coef > 0, self.l1, -self.l1) + slope, -np.inf)
        return np.maximum(up, down)

    def greatest_factor(self, gradient: Array, norms: Array) -> float:
        """The least multiple of the L1 penalty that holds columns at rest against this gradient."""
        rest = self.nearest(0.0)
        lower, upper = np.where(rest > 0, rest, self.lower), np.where(rest < 0, rest, self.upper)
        rates = Terms(lower, upper, 0 * self.l1, self.ridge).rates(rest, gradient)
        return float((rates / self.l1)[(norms > 0) & (self.l1 > 0)].max(initial=0))

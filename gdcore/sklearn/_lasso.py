"""`ElasticNet` and `Lasso`."""

import math
import operator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from gdcore import _options
from gdcore._kinks import Kinks
from gdcore._lasso.designs import Design
from gdcore._lasso.fit import duality_gap, report, solve_paths
from gdcore._solvers.problem import Problem
from gdcore._sources.base import Source
from gdcore._sources.block import Block
from gdcore._sources.opening import open_source
from gdcore.sklearn._base import LinearModel, in_ridge_shapes


class L1Model(LinearModel):
    """What the estimators with an L1 penalty share."""

    fit_intercept: bool
    positive: bool
    dual_gap_: Any
    n_iter_: Any

    def _problem(self, source: Source, l1: float, ridge: float) -> Problem:
        lower = 0.0 if _options.flag("positive", self.positive) else -math.inf
        objective = _options.objective(ridge, self.fit_intercept)
        objective = objective.replace(kinks=Kinks(l1, lower, math.inf))
        return Problem(source, objective, spans_constant=False)  # they report no R²

    def _finish(self, problem: Problem, design: Design | None = None) -> Self:
        spread, paths = solve_paths(problem, np.ones(1), design)
        (result,) = report(problem, spread, paths)
        gaps = np.array([duality_gap(problem, path[0], t) for t, path in enumerate(paths)])
        gaps = problem.units.targets(problem.units.targets(gaps / spread.weight))
        steps = [max(path[0].n_steps, 1) for path in paths]
        self.dual_gap_, self.n_iter_ = (gaps, steps) if paths[1:] else (gaps[0], steps[0])
        return self._keep(in_ridge_shapes(result))


class ElasticNet(L1Model, linear_model.ElasticNet):
    """The elastic net, in place of `sklearn.linear_model.ElasticNet`.

    Parameters
    ----------
    alpha, l1_ratio, fit_intercept, warm_start, positive
        As in scikit-learn.
    precompute, max_iter, copy_X, tol, random_state, selection
        Accepted and unused: X is never changed, and the answer is always exact.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, n_iter_, dual_gap_, n_features_in_, feature_names_in_
        As in scikit-learn, in float64.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit each target apart.

        Parameters
        ----------
        X, y, sample_weight
            As for `LinearRegression.fit`.
        check_input
            Accepted and unused: the checks take no pass of their own.

        Returns
        -------
        self
        """
        alpha = _options.number("alpha", self.alpha, zero_allowed=True)
        share = checked_ratio(self.l1_ratio)
        source = open_source(*self._data(X, y, sample_weight), None)
        penalty = min(alpha * _total_weight(source), 1e307)
        problem = self._problem(source, 2 * penalty * share, penalty * (1 - share))
        if _options.flag("warm_start", self.warm_start) and hasattr(self, "coef_"):
            start = np.atleast_2d(self.coef_)
            if start.shape == (source.n_targets, source.n_columns) and np.isfinite(start).all():
                problem.options = replace(problem.options, coef_init=start)
        return problem.solve(self._finish)


class Lasso(ElasticNet, linear_model.Lasso):
    """The lasso, in place of `sklearn.linear_model.Lasso`.

    Parameters
    ----------
    alpha, fit_intercept, warm_start, positive
        As in scikit-learn.
    precompute, copy_X, max_iter, tol, random_state, selection
        Accepted and unused: X is never changed, and the answer is always exact.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, n_iter_, dual_gap_, n_features_in_, feature_names_in_
        As in scikit-learn, in float64.
    """


def checked_ratio(l1_ratio: Any) -> float:
    """A number from zero to one."""
    if (ratio := _options.number("l1_ratio", l1_ratio, zero_allowed=True)) > 1:
        raise ValueError(f"l1_ratio must be at most 1; got {l1_ratio!r}")
    return ratio


def _total_weight(source: Source) -> float:
    def of_block(block: Block) -> float:
        return block.n_rows if block.weights is None else float(block.weights.sum())

    with np.errstate(all="ignore"):
        total = source.reduce(of_block, operator.add)
    if not 0 <= total < math.inf:
        source.reduce(lambda block: block.check_values(), lambda a, b: None)
        raise ValueError("sample_weight adds up to more than float64 can hold; rescale it")
    return total

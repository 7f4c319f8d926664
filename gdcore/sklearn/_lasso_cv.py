"""`ElasticNetCV` and `LassoCV`."""

import warnings
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import process_routing

from gdcore import _options
from gdcore._lasso.fit import PATH_TOL, greatest_multiple
from gdcore._lasso.folds import CrossValidation, Fold
from gdcore._lasso.terms import Terms
from gdcore._solvers.problem import Problem
from gdcore._sources.labels import require_rows_in_step
from gdcore._sources.opening import open_source
from gdcore._typing import Array
from gdcore.sklearn._base import is_routing
from gdcore.sklearn._lasso import L1Model, checked_ratio


class _CrossValidated(L1Model):
    alphas: Any
    cv: Any
    eps: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose a penalty, and fit all the rows with it.

        Parameters
        ----------
        X, y, sample_weight
            As for `LinearRegression.fit`, with one target.
        **params
            `groups`, for the splitter. With metadata routing, whatever the splitter requests.

        Returns
        -------
        self
        """
        ratios = np.array([checked_ratio(r) for r in np.ravel(getattr(self, "l1_ratio", 1.0))])
        alphas = self._given_alphas(ratios)
        X, y, sample_weight = self._data(X, y, sample_weight)
        source = open_source(X, y, sample_weight, None)
        if source.n_targets > 1:
            raise ValueError(f"For multi-task outputs, use MultiTask{type(self).__name__}")
        if not source.schema.has_flat_target:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
            source.schema = source.schema.replace(has_flat_target=True)
        folds = self._folds(X, y, sample_weight, params, source.schema.n_rows or 0)
        problem = self._problem(source, 2.0, 0.0)
        return problem.solve(lambda problem: self._choose(problem, folds, ratios, alphas))

    def _given_alphas(self, ratios: Array) -> Array | None:
        if not len(ratios):
            raise ValueError("l1_ratio is empty; give at least one")
        if isinstance(self.alphas, Integral):
            _options.count("alphas", self.alphas)
            _options.number("eps", self.eps)
            if not ratios.all():
                raise ValueError("l1_ratio=0 has no greatest penalty; give the alphas to try")
            return None
        values = np.ravel(self.alphas).tolist()
        if not values:
            raise ValueError("alphas is empty; give at least one penalty")
        return np.sort([_options.number("alphas", a, zero_allowed=True) for a in values])[::-1]

    def _folds(self, X: Any, y: Any, weights: Any, params: dict[str, Any], n: int) -> list[Fold]:
        require_rows_in_step(X=X, y=y, **params)
        if is_routing():
            params = process_routing(self, "fit", sample_weight=weights, **params).splitter.split
        for name in () if is_routing() else params.keys() - {"groups"}:
            raise ValueError(f"{name} needs sklearn.set_config(enable_metadata_routing=True)")
        count = 5 if self.cv is None else self.cv
        if isinstance(count, Integral) and 2 <= int(count) <= n and not params:
            # KFold's own folds, without an index for each row of each.
            size, n_larger = divmod(n, int(count))
            ends = [k * size + min(k, n_larger) for k in range(int(count) + 1)]
            return [Fold(None, slice(start, stop)) for start, stop in pairwise(ends)]
        rows = np.arange(n)
        splits = [(rows[a], rows[b]) for a, b in check_cv(self.cv).split(X, y, **params)]
        if not splits or not all(len(train) and len(test) for train, test in splits):
            raise ValueError("cv must give at least one fold, each with rows to train and to test")
        parts = [*splits, [test for _, test in splits]]
        are_complements = all(
            (np.bincount(np.concatenate(p), minlength=n) == 1).all() for p in parts
        )
        return [Fold(None if are_complements else train, test) for train, test in splits]

    def _choose(
        self, problem: Problem, folds: list[Fold], ratios: Array, alphas: Array | None
    ) -> Self:
        units, n_alphas = problem.units, self.alphas if alphas is None else len(alphas)
        rough = replace(problem, options=replace(problem.options, tol=PATH_TOL))
        validation = CrossValidation(rough, folds, n_alphas)
        design = validation.design
        weight = float(units.weights(design.spread.weight))
        if alphas is None:
            greatest = greatest_multiple(problem, design) / weight
            shares = np.sort(self.eps ** np.linspace(0, 1, n_alphas))[::-1]
            grid = np.outer(greatest / ratios, shares)
            grid[grid == 0] = np.finfo(float).resolution
            self.alphas_ = grid if len(ratios) > 1 else grid[0]
        else:
            grid, self.alphas_ = np.tile(alphas, (len(ratios), 1)), alphas

        lengths = 1.0 if problem.objective.lengths is None else problem.objective.lengths
        terms = Terms.of(problem, 0)
        if (ratios < 1).any():
            terms.ridge[:] = units.ridges(1.0) * lengths**2
        paths = grid[:, :, None] * np.column_stack([ratios, 1 - ratios])[:, None]
        errors = validation.errors(terms, paths)
        self.mse_path_ = np.squeeze(units.targets(units.targets(errors)))

        best = np.unravel_index(errors.mean(2).argmin(), grid.shape)
        self.alpha_ = grid[best]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best[0]]
        l1, ridge = weight * paths[best]
        kinks = problem.objective.kinks._replace(l1=2 * l1)
        problem = problem.with_objective(kinks=kinks, ridge=ridge * terms.ridge)
        design.problem.options = problem.options
        return self._finish(problem, design)


class LassoCV(_CrossValidated, linear_model.LassoCV):
    """The lasso with a cross-validated penalty, in place of scikit-learn's `LassoCV`.

    Parameters
    ----------
    eps, alphas, fit_intercept, cv, positive
        As in scikit-learn.
    precompute, max_iter, tol, copy_X, verbose, n_jobs, random_state, selection
        Accepted and unused: X is never changed, and the answer is always exact.

    Attributes
    ----------
    alpha_, alphas_, mse_path_, coef_, intercept_, n_iter_, dual_gap_, n_features_in_
        As in scikit-learn, in float64.
    """


class ElasticNetCV(_CrossValidated, linear_model.ElasticNetCV):
    """The elastic net with cross-validated penalties, in place of scikit-learn's `ElasticNetCV`.

    Parameters
    ----------
    l1_ratio, eps, alphas, fit_intercept, cv, positive
        As in scikit-learn.
    precompute, max_iter, tol, copy_X, verbose, n_jobs, random_state, selection
        Accepted and unused: X is never changed, and the answer is always exact.

    Attributes
    ----------
    alpha_, l1_ratio_, alphas_, mse_path_, coef_, intercept_, n_iter_, dual_gap_, n_features_in_
        As in scikit-learn, in float64.
    """

"""`RidgeCV`."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from gdcore import _options
from gdcore._solvers.problem import Problem
from gdcore._solvers.ridge_path import Decomposition, decompose
from gdcore._sources.opening import open_source
from gdcore._typing import Array
from gdcore.sklearn._base import LinearModel, by_target
from gdcore.sklearn._linear import Ridge


class RidgeCV(LinearModel):
    """Ridge regression with a cross-validated penalty, in place of scikit-learn's `RidgeCV`.

    Parameters
    ----------
    alphas, fit_intercept, scoring, cv, store_cv_results, alpha_per_target
        As in scikit-learn. With `cv=None`, leave-one-out errors are exact and take one more pass.
    gcv_mode
        Accepted and unused.

    Attributes
    ----------
    coef_, intercept_, alpha_, best_score_, cv_results_, n_features_in_, feature_names_in_
        As in scikit-learn, in float64.
    """

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose a penalty, and fit all the rows with it.

        Parameters
        ----------
        X, y, sample_weight
            As for `LinearRegression.fit`.

        Returns
        -------
        self
        """
        X, y = self._data(X, y)
        values = np.ravel(self.alphas).tolist()
        alphas = np.array(
            [_options.number("alphas", a, zero_allowed=self.cv is not None) for a in values]
        )
        if not len(alphas):
            raise ValueError("alphas is empty; give at least one penalty")
        if self.cv is not None:
            return self._fit_by_folds(X, y, sample_weight, alphas)
        source = open_source(X, y, sample_weight, None)
        problem = Problem(source, 0.0, _options.flag("fit_intercept", self.fit_intercept))
        return problem.solve(
            lambda problem: self._fit_by_rows(decompose(problem), y, sample_weight, alphas)
        )

    def _fit_by_folds(self, X: Any, y: Any, sample_weight: Any, alphas: Array) -> Self:
        from sklearn import config_context
        from sklearn.model_selection import GridSearchCV

        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(f"{name}=True needs leave-one-out; set cv=None")
        ridge = Ridge(fit_intercept=self.fit_intercept)
        search = GridSearchCV(
            ridge, {"alpha": alphas}, cv=self.cv, scoring=self.scoring, error_score="raise"
        )
        with config_context(enable_metadata_routing=False):  # these weights are already routed
            search.fit(X, y, **{} if sample_weight is None else {"sample_weight": sample_weight})
        best = search.best_estimator_
        self.alpha_, self.best_score_ = best.alpha, search.best_score_
        self.coef_, self.intercept_ = best.coef_, best.intercept_
        return self

    def _fit_by_rows(
        self, decomposition: Decomposition, y: Any, sample_weight: Any, alphas: Array
    ) -> Self:
        n_rows, n_targets = decomposition.spread.n_rows, decomposition.problem.source.n_targets
        scores, kept = np.zeros((n_targets, len(alphas))), []
        for errors, weights in decomposition.leave_one_out(alphas):
            if self.scoring is not None:
                kept.append(errors)
                continue
            np.square(errors, out=errors)
            scores -= np.tensordot(weights, errors, 1) / n_rows
            if self.store_cv_results:
                kept.append(errors * weights[:, None, None])

        per_target = self.alpha_per_target and n_targets > 1
        results = np.concatenate(kept) if kept else np.empty(0)
        if self.scoring is not None:
            actual = np.asarray(y, np.float64).reshape(n_rows, n_targets)
            results = actual[:, :, None] - results
            scores = self._scores(actual, results, sample_weight, per_target)
        scores = scores if per_target else scores.mean(0, keepdims=True)

        best = np.nan_to_num(scores, nan=-np.inf).argmax(1)
        best_alphas, best_scores = alphas[best], scores[np.arange(len(best)), best]
        self.alpha_, self.best_score_ = (
            a if per_target else a.item() for a in (best_alphas, best_scores)
        )
        if self.alpha_per_target and np.ndim(y) == 2:
            self.best_score_ = best_scores
        if self.store_cv_results:
            self.cv_results_ = results[:, 0] if np.ndim(y) == 1 else results
        return self._keep(by_target(decomposition.result, best_alphas.tolist()))

    def _scores(
        self, actual: Array, predicted: Array, sample_weight: Any, per_target: bool
    ) -> Array:
        from sklearn.metrics import check_scoring

        scorer, echo = check_scoring(self, self.scoring), _Echo()
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        n_targets, n_alphas = predicted.shape[1:]
        groups: Any = range(n_targets) if per_target or n_targets == 1 else [slice(None)]
        return np.array(
            [
                [scorer(echo, predicted[:, t, k], actual[:, t], **options) for k in range(n_alphas)]
                for t in groups
            ]
        )


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, X: Array) -> Array:
        return X

"""`RidgeCV`."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.utils.metadata_routing import process_routing

from gdcore import _options
from gdcore._errors import keeping_errstate
from gdcore._solvers.leave_one_out import leave_one_out
from gdcore._solvers.problem import Problem
from gdcore._solvers.ridge_path import Decomposition, decompose
from gdcore._sources.labels import require_rows_in_step
from gdcore._sources.opening import open_source
from gdcore._typing import Array
from gdcore.sklearn._base import LinearModel, in_ridge_shapes, is_routing
from gdcore.sklearn._linear import Ridge


class RidgeCV(LinearModel, linear_model.RidgeCV):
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose a penalty, and fit all the rows with it.

        Parameters
        ----------
        X, y, sample_weight
            As for `LinearRegression.fit`.
        **params
            `groups`, for the splitter. With metadata routing, whatever the splitter and the scorer
            request.

        Returns
        -------
        self
        """
        X, y, sample_weight = self._data(X, y, sample_weight)
        values = np.ravel(self.alphas).tolist()
        alphas = np.array(
            [_options.number("alphas", a, zero_allowed=self.cv is not None) for a in values]
        )
        if not len(alphas):
            raise ValueError("alphas is empty; give at least one penalty")
        if sample_weight is not None:
            is_scalar = np.isscalar(sample_weight)
            params["sample_weight"] = (
                np.full(X.shape[0], sample_weight) if is_scalar else sample_weight
            )
        if not is_routing():
            known = {"sample_weight"} if self.cv is None else {"sample_weight", "groups"}
            for name in params.keys() - known:
                raise ValueError(
                    f"{name} needs a splitter as cv"
                    if name == "groups"
                    else f"{name} needs sklearn.set_config(enable_metadata_routing=True)"
                )
        if self.cv is not None:
            return self._fit_by_folds(X, y, alphas, params)

        if is_routing():
            params = process_routing(self, "fit", **params).scorer.score
        source = open_source(X, y, sample_weight, None)
        problem = Problem(source, _options.objective(0.0, self.fit_intercept))
        score = keeping_errstate(partial(self._scores, params))
        return problem.solve(
            lambda problem: self._fit_by_rows(decompose(problem), y, alphas, score)
        )

    def _fit_by_folds(self, X: Any, y: Any, alphas: Array, params: dict[str, Any]) -> Self:
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(f"{name}=True needs leave-one-out; set cv=None")
        ridge = Ridge(fit_intercept=self.fit_intercept)
        if is_routing():
            ridge.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(
            ridge, {"alpha": alphas}, cv=self.cv, scoring=self.scoring, error_score="raise"
        )
        require_rows_in_step(X=X, y=y, **params)
        best = search.fit(X, y, **params).best_estimator_
        self.alpha_, self.best_score_ = best.alpha, search.best_score_
        self.coef_, self.intercept_ = best.coef_, best.intercept_
        self._target_names = best._target_names
        self._has_numbered_columns = best._has_numbered_columns
        return self

    def _fit_by_rows(self, decomposition: Decomposition, y: Any, alphas: Array, score: Any) -> Self:
        problem, spread = decomposition.problem, decomposition.spread
        n_targets = problem.source.n_targets
        scores, kept, counts = np.zeros((n_targets, len(alphas))), [], []
        for errors, weights in leave_one_out(decomposition, alphas):
            if self.scoring is not None:
                kept.append(errors)
                counts.append(weights > 0)
                continue
            errors[weights == 0] = 0
            np.square(errors, out=errors)
            scores -= np.tensordot(weights, errors, 1) / spread.n_weighted
            if self.store_cv_results:
                kept.append(errors * weights[:, None, None])

        per_target = self.alpha_per_target and n_targets > 1
        results = np.concatenate(kept) if kept else np.empty(0)
        if self.scoring is not None:
            actual = np.asarray(y, np.float64).reshape(spread.n_rows, n_targets)
            results = actual[:, :, None] - results
            scores = score(actual, results, np.concatenate(counts), per_target)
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
        return self._keep(in_ridge_shapes(problem.result(decomposition.solution(best_alphas))))

    def _scores(
        self,
        params: dict[str, Any],
        actual: Array,
        predicted: Array,
        counts: Array,
        per_target: bool,
    ) -> Array:
        """The scorer sees only the rows that count."""
        if not counts.all():
            actual, predicted = actual[counts], predicted[counts]
            params = {
                name: np.asarray(value)[counts] if np.shape(value)[:1] == counts.shape else value
                for name, value in params.items()
            }
        scorer, echo = check_scoring(self, self.scoring), _Echo()
        n_targets, n_alphas = predicted.shape[1:]
        groups: Any = range(n_targets) if per_target or n_targets == 1 else [slice(None)]
        return np.array(
            [
                [scorer(echo, predicted[:, t, k], actual[:, t], **params) for k in range(n_alphas)]
                for t in groups
            ]
        )


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, X: Array) -> Array:
        return X

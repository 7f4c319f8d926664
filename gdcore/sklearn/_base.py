"""What the estimators share."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gdcore._prediction import predict
from gdcore._result import Result
from gdcore._sources.dask import is_dask
from gdcore._sources.frames import is_frame
from gdcore._sources.sparse import is_sparse
from gdcore._typing import Array


class LinearModel(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Input handling and prediction. Values are checked once, by gdcore's own passes."""

    coef_: Array
    intercept_: Any

    def predict(self, X: Any) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)

        Returns
        -------
        ndarray of shape (n,) or (n, targets)
        """
        if "coef_" not in vars(self):
            check_is_fitted(self, "coef_")
        return predict(self._matrix(X, reset=False), np.asarray(self.coef_), self.intercept_, None)

    def _matrix(self, X: Any, reset: bool) -> Any:
        """Record or compare X's columns. scikit-learn converts only what is unusual."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub" and X.size
        if is_plain and "feature_names_in_" not in vars(self):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == getattr(self, "n_features_in_", X.shape[1]):
                return X
        if not (
            is_plain or (is_frame(X) and not is_dask(X)) or is_sparse(X) or np.ma.isMaskedArray(X)
        ) or X.shape[1:] in ((), (0,)):
            X = check_array(X, ensure_all_finite=False, estimator=self, input_name="X")
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _data(self, X: Any, y: Any, reset: bool = True) -> tuple[Any, Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if getattr(self, "positive", False):
            raise ValueError("positive=True is not supported: gdcore fits without constraints")
        return self._matrix(X, reset), y

    def _keep(self, result: Result) -> Self:
        self.coef_, self.intercept_ = result.coef, result.intercept if result.fit_intercept else 0.0
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def by_target(solve: Any, alphas: list[float]) -> Result:
    """Give each target the fit for its own penalty, in the shapes of scikit-learn's `Ridge`."""
    result: Result = solve(alphas[0])
    for alpha in set(alphas[1:]) - {alphas[0]}:
        other, chosen = solve(alpha), np.equal(alphas, alpha)
        result.coef[chosen], result.intercept[chosen] = other.coef[chosen], other.intercept[chosen]
    if result.coef.ndim == 2 and len(result.coef) == 1:
        result.coef = result.coef[0]
    return result

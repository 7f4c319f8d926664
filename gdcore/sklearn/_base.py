"""What the estimators share."""

from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gdcore._prediction import predict
from gdcore._result import Result
from gdcore._sources.dask import computed
from gdcore._sources.frames import Frame, is_frame
from gdcore._sources.labels import require_rows_in_step, rows_as_frame, wanted_targets
from gdcore._sources.sparse import is_sparse
from gdcore._typing import Array


class LinearModel(RegressorMixin):
    """Input handling and prediction. Values are checked once, by gdcore's own passes.

    The estimators also derive from those that they replace, since hosts such as `RANSACRegressor`
    ask for that.
    """

    coef_: Array
    intercept_: Any
    _target_names: tuple[str, ...] | None = None
    _has_numbered_columns = False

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
        coef = np.asarray(self.coef_)
        numbers = range(coef.shape[-1]) if self._has_numbered_columns else None
        return predict(self._matrix(X, reset=False), coef, self.intercept_, numbers)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure R², as scikit-learn does, with any named targets matched by name.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
        """
        X, y, sample_weight = computed(X, y, sample_weight)
        require_rows_in_step(X=X, y=y, sample_weight=sample_weight)
        if wanted := wanted_targets(y, self._target_names):
            y = Frame("y", y, wanted).toarray()
        return super().score(X, y, sample_weight)

    def _matrix(self, X: Any, reset: bool) -> Any:
        """Record or compare X's columns. scikit-learn converts only what is unusual."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub" and X.size
        if is_plain and "feature_names_in_" not in vars(self):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == getattr(self, "n_features_in_", X.shape[1]):
                return X
        (X,) = computed(X)
        if (rows := rows_as_frame(X, names := self._names(reset))) is not X:
            X = rows[list(names)] if names and set(names) <= set(rows.columns) else rows
        if not (is_plain or is_frame(X) or is_sparse(X) or np.ma.isMaskedArray(X)) or X.shape[
            1:
        ] in ((), (0,)):
            X = check_array(X, ensure_all_finite=False, estimator=self, input_name="X")
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _names(self, reset: bool) -> tuple[str, ...] | None:
        return None if reset else tuple(getattr(self, "feature_names_in_", ())) or None

    def _data(self, X: Any, y: Any, weights: Any, reset: bool = True) -> tuple[Any, Any, Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if type(X) is not np.ndarray:  # before scikit-learn drops any labels
            X, y, weights = computed(X, y, weights)
            require_rows_in_step(X=X, y=y, sample_weight=weights)
        return self._matrix(X, reset), y, weights

    def _keep(self, result: Result) -> Self:
        if result.categories:
            raise TypeError(f"X has the categorical columns {list(result.categories)}; encode them")
        self.coef_, self._target_names = result.coef, result.target_names
        self._has_numbered_columns = result.has_numbered_columns
        intercept = result.intercept
        intercept = np.float64(intercept) if isinstance(intercept, float) else intercept
        self.intercept_ = intercept if result.fit_intercept else 0.0
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags


def in_ridge_shapes(result: Result) -> Result:
    """scikit-learn's penalised models give flat coefficients for a y of one column."""
    if result.coef.ndim == 2 and len(result.coef) == 1:
        result.coef = result.coef[0]
    return result


def is_routing() -> bool:
    """Whether scikit-learn's metadata routing is on."""
    return get_config()["enable_metadata_routing"]

"""`GDRegressor`."""

from typing import Any, Self

from sklearn.base import BaseEstimator, MultiOutputMixin

from gdcore import _options
from gdcore._descent import gradient_descent
from gdcore.sklearn._base import LinearModel


class GDRegressor(LinearModel, MultiOutputMixin, BaseEstimator):
    """Full-batch gradient descent.

    Parameters
    ----------
    learning_rate, cost, n_steps, delta, tol, max_iter, precompute, fallback
        As for `gdcore.gradient_descent`.
    fit_intercept, n_threads
        As for `gdcore.fit`.
    alpha : float
        Its `ridge`.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn.
    n_iter_ : int
        Steps taken, and at least 1.
    method_ : str
        "gd", or "closed_form" after a fallback.
    loss_curve_ : ndarray
        The cost at the start and after each step.
    """

    def __init__(
        self,
        *,
        learning_rate: float | str = "auto",
        cost: str = "mse",
        alpha: float = 0.0,
        n_steps: int | None = None,
        delta: float | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        precompute: bool | str = "auto",
        fallback: bool = True,
        n_threads: int | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.cost = cost
        self.alpha = alpha
        self.n_steps = n_steps
        self.delta = delta
        self.tol = tol
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.fallback = fallback
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Descend from zero.

        Parameters
        ----------
        X, y, sample_weight
            As for `LinearRegression.fit`.

        Returns
        -------
        self
        """
        options = self.get_params()
        options["ridge"] = _options.number("alpha", options.pop("alpha"), zero_allowed=True)
        X, y, sample_weight = self._data(X, y, sample_weight)
        result = gradient_descent(X, y, sample_weight=sample_weight, **options)
        self.n_iter_, self.method_ = max(result.n_iter, 1), result.method
        self.loss_curve_ = result.loss_history
        return self._keep(result)

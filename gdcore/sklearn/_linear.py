"""`LinearRegression` and `Ridge`."""

from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.utils.validation import check_is_fitted

from gdcore import _options
from gdcore._accumulator import Accumulator
from gdcore._result import Result
from gdcore._solvers.methods import run_method
from gdcore._solvers.problem import Problem, Solution
from gdcore._solvers.recall import Recall
from gdcore._solvers.standard_errors import FACTOR_ACCURACY
from gdcore._solvers.wide import WideRows
from gdcore._sources.opening import open_source
from gdcore._typing import Array
from gdcore.sklearn._base import LinearModel, by_target


class _IncrementalModel(LinearModel):
    """Adds `partial_fit`."""

    fit_intercept: bool
    _recall: Recall | None = None
    _accumulator: Accumulator | None = None

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those fitted so far, and solve again with the accuracy of a QR solver.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        self
        """
        is_fitted = "coef_" in vars(self)
        X, y = self._data(X, y, reset=not is_fitted)
        accumulator = self._rows_so_far() if is_fitted else Accumulator()
        accumulator.update(X, y, sample_weight)
        self._accumulator, self._recall = accumulator, None
        return self._solve_accumulated(accumulator)

    def _solve_accumulated(self, accumulator: Accumulator) -> Self:
        raise NotImplementedError

    def _rows_so_far(self) -> Accumulator:
        accumulator = Accumulator()
        if self._accumulator is not None:
            return accumulator.merge(self._accumulator)
        if self._recall is None or (self.fit_intercept and not self._recall.is_centred):
            raise ValueError(
                "partial_fit cannot continue this fit, which kept no suitable summary of its "
                "rows. Call partial_fit from the first batch on."
            )
        accumulator._rows = self._recall.rows()
        return accumulator

    def _fit_source(
        self, source: Any, ridge: float, factor_accuracy: float = 1.0
    ) -> tuple[Result, Any]:
        def solve(problem: Problem) -> tuple[Result, Any]:
            solution = run_method(problem, "auto", factor_accuracy)
            self._accumulator, self._recall = None, Recall.of(problem, solution)
            return problem.result(solution), (problem, solution)

        return Problem(source, ridge, _options.flag("fit_intercept", self.fit_intercept)).solve(
            solve
        )


class LinearRegression(_IncrementalModel):
    """Ordinary least squares, in place of `sklearn.linear_model.LinearRegression`.

    Parameters
    ----------
    fit_intercept : bool
    copy_X, tol, n_jobs
        Accepted and unused: X is never changed, and the answer is always exact.
    positive : bool
        True is refused.

    Attributes
    ----------
    coef_, intercept_, rank_, singular_, n_features_in_, feature_names_in_
        As in scikit-learn, in float64.
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: Any = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit, forgetting any earlier rows.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : array of shape (n,) or (n, targets)
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        source = open_source(*self._data(X, y), sample_weight, None)
        is_dense = source.n_stored is None
        result, state = self._fit_source(source, 0.0, FACTOR_ACCURACY if is_dense else 1.0)
        self.rank_, self._n_singular = result.rank, min(result.n_rows, source.n_columns)
        self._wide_singular = (
            _wide_singular_values(*state) if is_dense and not self._recall else None
        )
        return self._keep(result)

    @property
    def singular_(self) -> Array:
        """The singular values of the centred, weighted X; worked out when asked for."""
        check_is_fitted(self, "coef_")
        values = self._wide_singular
        if values is None:
            if not (self._recall or self._accumulator):
                raise AttributeError("singular_ is available only for dense X")
            rows = self._rows_so_far()._source()
            values = rows.singular_values(centred=self.fit_intercept)
        return np.pad(values, (0, self._n_singular))[: self._n_singular]

    def _solve_accumulated(self, accumulator: Accumulator) -> Self:
        result = accumulator.solve(fit_intercept=self.fit_intercept)
        self.rank_, self._n_singular = result.rank, min(result.n_rows, result.coef.shape[-1])
        self._wide_singular = None
        return self._keep(result)


def _wide_singular_values(problem: Problem, solution: Solution) -> Array:
    if solution.row_factor is not None:
        return linalg.svdvals(solution.row_factor)
    source = problem.source
    rows = WideRows(problem).formed()
    if source.units:
        rows = np.ldexp(rows, source.units.columns[: source.n_columns] + source.units.weight // 2)
    return linalg.svdvals(rows)


class Ridge(_IncrementalModel):
    """Ridge regression, in place of `sklearn.linear_model.Ridge`.

    Parameters
    ----------
    alpha : float or array of shape (targets,)
    fit_intercept : bool
    copy_X, max_iter, tol, solver, random_state
        Accepted and unused: X is never changed, and the answer is always exact.
    positive : bool
        True is refused.

    Attributes
    ----------
    coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn, in float64.
    solver_ : str
        The method that gdcore used.
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit, forgetting any earlier rows.

        Parameters
        ----------
        X, y, sample_weight
            As for `LinearRegression.fit`.

        Returns
        -------
        self
        """
        source = open_source(*self._data(X, y), sample_weight, None)
        return self._solve_each(lambda alpha: self._fit_source(source, alpha)[0], source.n_targets)

    def _solve_accumulated(self, accumulator: Accumulator) -> Self:
        n_targets = accumulator._source().n_targets
        return self._solve_each(
            lambda alpha: accumulator.solve(alpha, None, self.fit_intercept), n_targets
        )

    def _solve_each(self, solve: Any, n_targets: int) -> Self:
        alphas = [self.alpha] if type(self.alpha) is float else np.ravel(self.alpha).tolist()
        alphas = [_options.number("alpha", alpha, zero_allowed=True) for alpha in alphas]
        if len(alphas) not in (1, n_targets):
            raise ValueError(f"alpha has {len(alphas)} values but y has {n_targets} targets")
        result = by_target(solve, alphas)
        self.n_iter_, self.solver_ = np.array([max(result.n_iter, 1)] * n_targets), result.method
        return self._keep(result)

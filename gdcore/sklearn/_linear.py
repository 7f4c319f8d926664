"""`LinearRegression` and `Ridge`."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.utils.validation import check_is_fitted

from _gdcore import FACTOR_ACCURACY, Moments, Objective
from gdcore import _options
from gdcore._accumulator import Accumulator
from gdcore._kinks import with_kinks
from gdcore._lasso.designs import Products
from gdcore._lasso.fit import fit_path
from gdcore._result import Result
from gdcore._solvers import costs
from gdcore._solvers.closed_form import closed_form
from gdcore._solvers.methods import run_method
from gdcore._solvers.problem import Problem
from gdcore._solvers.recall import Recall, remember
from gdcore._solvers.ridge_path import decompose
from gdcore._solvers.singular import singular_values
from gdcore._sources.base import Source
from gdcore._sources.gathered import Held, pieces_of
from gdcore._sources.labels import names_in
from gdcore._sources.opening import open_source
from gdcore._sources.summarised import Summarised
from gdcore._sources.table import Table
from gdcore._typing import Array
from gdcore.sklearn._base import LinearModel, in_ridge_shapes


class _IncrementalModel(LinearModel):
    """Adds `partial_fit`."""

    fit_intercept: bool
    positive: bool
    _memory: Recall | Summarised | Held | Accumulator | None = None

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
        X, y, sample_weight = self._data(X, y, sample_weight)
        return self._fit_source(open_source(X, y, sample_weight, None), None)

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
        rows = self._data(X, y, sample_weight, reset=self._memory is None)
        accumulator = self._rows_so_far().update(*rows)
        return self._fit_source(accumulator._source(), accumulator)

    def _penalties(self, n_targets: int) -> float | Array:
        return 0.0

    def _rows_so_far(self) -> Accumulator:
        accumulator, memory = Accumulator(), self._memory
        if isinstance(memory, Accumulator):
            return accumulator.merge(memory)
        accumulator._rows = memory.rows() if isinstance(memory, Recall) else memory
        return accumulator

    def _fit_source(self, source: Source, accumulator: Accumulator | None) -> Self:
        schema = source.schema
        ridge = self._penalties(schema.n_targets)
        objective = _options.objective(
            ridge if isinstance(ridge, float) else 0.0, self.fit_intercept
        )
        if _options.flag("positive", self.positive):
            return self._fit_positive(source, accumulator, ridge)
        if not isinstance(ridge, float) and not costs.can_factor(schema):
            result = _fit_each_penalty(source, ridge, objective)
            self._memory = accumulator or Held(pieces_of(source), schema)
            return self._keep(result)
        # A tall fit must leave a summary that partial_fit can continue from.
        accuracy = FACTOR_ACCURACY if schema.n_stored is None and not schema.is_wide else 1.0

        def solve(problem: Problem) -> Result:
            if isinstance(ridge, float):
                solution = run_method(problem, accuracy)
            else:
                solution = decompose(problem).solution(ridge)
            result = problem.result(solution)
            self._memory = accumulator or remember(problem, solution)
            return result

        # Estimators report no R², so the search for a constant is spared.
        return self._keep(Problem(source, objective, spans_constant=False).solve(solve))

    def _fit_positive(self, source: Source, accumulator: Accumulator | None, ridges: Any) -> Self:
        schema, self._memory = source.schema, accumulator

        def solve(problem: Problem) -> Result:
            design = None
            if self._memory is None and schema.n_stored is None and not schema.is_wide:
                # The fit without bounds leaves a summary for partial_fit, which serves here too.
                solution = closed_form(
                    free := problem.with_objective(kinks=None), None, FACTOR_ACCURACY
                )
                self._memory = remember(free, solution)
                if solution.solver and isinstance(summary := solution.solver.summary, Moments):
                    design = Products(problem, summary)
            return fit_path(problem, np.ones(1), design)[0]

        for k, ridge in enumerate(np.unique(ridges).tolist()):
            objective = with_kinks(_options.objective(ridge, self.fit_intercept), 0.0, (0.0, None))
            own = Problem(source, objective, spans_constant=False).solve(solve)
            if not k:
                result = own
            else:
                chosen = ridges == ridge
                result.coef[chosen], result.intercept[chosen] = (
                    own.coef[chosen],
                    own.intercept[chosen],
                )
        self._memory = self._memory or Held(pieces_of(source), schema)
        return self._keep(result)


def _fit_each_penalty(source: Source, ridges: Array, objective: Objective) -> Result:
    """Without a decomposition to share, the targets of each penalty are fitted apart."""
    assert isinstance(source, Table)
    coef, intercept = np.empty((len(ridges), source.n_columns)), np.empty(len(ridges))
    order = np.argsort(ridges)
    for targets in np.split(order, np.flatnonzero(np.diff(ridges[order])) + 1):
        penalised = objective.replace(ridge=ridges[targets[0]])
        problem = Problem(source.with_targets(targets), penalised, spans_constant=False)
        result = problem.solve(lambda problem: problem.result(run_method(problem)))
        coef[targets], intercept[targets] = result.coef, result.intercept
    result.coef, result.intercept = coef, intercept
    result.target_names = names_in(source.schema.target_labels)
    result.has_numbered_columns = isinstance(source.schema.feature_labels, range)
    return result


class LinearRegression(_IncrementalModel, linear_model.LinearRegression):
    """Ordinary least squares, in place of `sklearn.linear_model.LinearRegression`.

    Parameters
    ----------
    fit_intercept : bool
    copy_X, tol, n_jobs
        Accepted and unused: X is never changed, and the answer is always exact.
    positive : bool
        Whether to hold every coefficient at or above zero.

    Attributes
    ----------
    coef_, intercept_, rank_, singular_, n_features_in_, feature_names_in_
        As in scikit-learn, in float64. `rank_` is None with `positive`, and may be for sparse X.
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

    @property
    def singular_(self) -> Array:
        """The singular values of the centred, weighted X; worked out when asked for."""
        check_is_fitted(self, "coef_")
        source = self._rows_so_far()._source()
        if source.schema.n_stored is not None:
            raise AttributeError("singular_ is available only for dense X")
        values = Problem(source, _options.objective(0.0, self.fit_intercept)).solve(singular_values)
        count = min(source.schema.n_rows or 0, source.n_columns)
        return np.pad(values, (0, count))[:count]

    def _keep(self, result: Result) -> Self:
        self.rank_ = result.rank
        return super()._keep(result)


class Ridge(_IncrementalModel, linear_model.Ridge):
    """Ridge regression, in place of `sklearn.linear_model.Ridge`.

    Parameters
    ----------
    alpha : float or array of shape (targets,)
    fit_intercept : bool
    copy_X, max_iter, tol, solver, random_state
        Accepted and unused: X is never changed, and the answer is always exact.
    positive : bool
        Whether to hold every coefficient at or above zero.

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

    def _penalties(self, n_targets: int) -> float | Array:
        if type(self.alpha) is float:
            return _options.number("alpha", self.alpha, zero_allowed=True)
        given = np.ravel(self.alpha).tolist()
        alphas = [_options.number("alpha", alpha, zero_allowed=True) for alpha in given]
        if len(alphas) not in (1, n_targets):
            raise ValueError(f"alpha has {len(alphas)} values but y has {n_targets} targets")
        return alphas[0] if len(set(alphas)) == 1 else np.array(alphas)

    def _keep(self, result: Result) -> Self:
        n_targets = len(result.coef) if result.coef.ndim == 2 else 1
        self.n_iter_, self.solver_ = np.array([max(result.n_iter, 1)] * n_targets), result.method
        return super()._keep(in_ridge_shapes(result))

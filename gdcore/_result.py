"""A fitted model."""

import os
from dataclasses import dataclass, field
from typing import Any

from gdcore import _prediction
from gdcore._effects import Absorbed, FixedEffect
from gdcore._inference.covariance import Covariance
from gdcore._inference.mixin import Inference
from gdcore._sources.dask import computed, is_dask
from gdcore._sources.frames import matching
from gdcore._sources.labels import Labels, require_rows_in_step, wanted_targets
from gdcore._sources.opening import open_source
from gdcore._summary import as_frame, as_html, summarise
from gdcore._typing import Array


@dataclass(slots=True, eq=False)
class Result(Inference):
    """A fitted linear model, and how it was reached.

    Attributes
    ----------
    coef : ndarray of shape (d,) or (targets, d)
    intercept : float or ndarray of shape (targets,)
    loss : float
        The chosen cost, penalty included, summed over the targets.
    rmse : float
        The root mean square residual. A weight counts as that many copies of its row.
    r_squared : float or ndarray of shape (targets,)
        The share of y's squares that the fit explains: about the mean if `has_constant`, and
        otherwise about zero.
    has_constant : bool
        Whether there is an intercept, or columns that add up to a constant.
    method : {"closed_form", "cg", "gd", "active_set", "grid"}
        What produced the answer.
    converged : bool
        Whether the estimated relative error of the scaled coefficients met the tolerance.
    stop_reason : str
        Why the solver stopped or, after a fallback, why descent handed over.
    n_iter : int
        Steps taken, counting the closed form's solve and each correction.
    rank : int or None
        The rank of the centred X, where it was determined.
    condition : float or None
        An estimate of the condition number of the centred, scaled columns, with any penalty; of a
        basis, if they are dependent. None where the method did not measure it.
    n_rows : int
    fit_intercept, ridge, l1, bounds, cost
        The objective that was minimised.
    feature_names : tuple of str or None
    loss_history : ndarray or None
        For descent, the cost at the start and after each step.
    path : ndarray of shape (steps + 1, 1 + d) or (steps + 1, targets, 1 + d), or None
        With `record_path`, the parameters at the start and after each step, intercept first.
    std_errors, intercept_std_error : like `coef` and `intercept`, or None
        NaN where dependent columns leave a parameter undetermined.
    cov_type : str or None
    df_resid : int or None
        The residual degrees of freedom that go with the standard errors.
    n_clusters : tuple of int or None
        For clustered errors, how many clusters have weight, in each way.
    is_cov_repaired : bool
        Whether a two-way covariance had negative eigenvalues, which were set to zero.
    lags : int or None
        Those of HAC errors.
    log_likelihood : like `intercept`, or None
        For normal noise whose variance is inversely proportional to the weight. None under a
        penalty or bounds, for a weighted fit without `cov_type`, and for a member of `Fits`.
    target_name : str or None
        The target column of a file, or the name of a `y` that was a series.
    target_names : tuple of str or None
        The columns of a `y` that was a frame.
    has_numbered_columns : bool
        Whether X was a frame whose columns were numbered from zero, in place of names.
    categories : dict of str to list of str
        The levels of each categorical column, in order.
    n_dropped : int
        The rows left out for missing values.
    left_out : dict of str to str
        For a fit to a file, the columns that the defaults passed over, and why.
    n_file_columns : int or None
        For a fit to a file without a header, its width. The model's names are then only positions.
    grid_losses : ndarray or None
        For `grid_search`, the cost at every point, with one axis for each parameter.
    """

    __module__ = "gdcore"

    coef: Array
    intercept: Any
    loss: float
    rmse: float
    r_squared: Any
    method: str
    converged: bool
    stop_reason: str
    n_iter: int
    rank: int | None
    n_rows: int
    fit_intercept: bool = field(repr=False)
    ridge: Any = field(repr=False)
    cost: str = field(repr=False)
    feature_names: tuple[str, ...] | None = None
    loss_history: Array | None = field(default=None, repr=False)
    path: Array | None = field(default=None, repr=False)
    std_errors: Array | None = field(default=None, repr=False)
    intercept_std_error: Any = field(default=None, repr=False)
    cov_type: str | None = field(default=None, repr=False)
    df_resid: int | None = field(default=None, repr=False)
    target_name: str | None = field(default=None, repr=False)
    categories: dict[str, list[str]] = field(default_factory=dict, repr=False)
    n_dropped: int = field(default=0, repr=False)
    left_out: dict[str, str] = field(default_factory=dict, repr=False)
    n_file_columns: int | None = field(default=None, repr=False)
    grid_losses: Array | None = field(default=None, repr=False)
    condition: float | None = field(default=None, repr=False)
    has_constant: bool = field(default=True, repr=False)
    target_names: tuple[str, ...] | None = field(default=None, repr=False)
    has_numbered_columns: bool = field(default=False, repr=False)
    log_likelihood: Any = field(default=None, repr=False)
    n_clusters: tuple[int, ...] | None = field(default=None, repr=False)
    is_cov_repaired: bool = field(default=False, repr=False)
    lags: int | None = field(default=None, repr=False)
    l1: Any = field(default=0.0, repr=False)
    bounds: tuple[Any, Any] | None = field(default=None, repr=False)
    _covariance: Covariance | None = field(default=None, repr=False)
    _absorbed: Absorbed | None = field(default=None, repr=False)

    @property
    def fixed_effects(self) -> dict[str, FixedEffect] | None:
        """For each factor of `absorb`, a mapping from each level's label to its effect."""
        return self._absorbed.effects if self._absorbed else None

    @property
    def within_r_squared(self) -> Any:
        """With `absorb`, the share that X explains of what the fixed effects leave of y."""
        return self._absorbed.within_r_squared if self._absorbed else None

    @property
    def n_singletons(self) -> int:
        """With `absorb`, the rows that were left out for being alone in a level."""
        return self._absorbed.n_singletons if self._absorbed else 0

    def predict(self, X: Any, *, absorb: Any = None) -> Any:
        """Predict the targets.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask collection
            If both it and the model have column names, they are matched by name. So is a pandas
            Series that holds one row, or a list of such. A frame's categorical columns are coded
            by the model's levels.
        absorb : optional
            As for `fit`, if the fit had it. By default, the columns of X that have the factors'
            names. The prediction for a level that was a singleton is NaN.

        Returns
        -------
        ndarray of shape (n,) or (n, targets)
            For a Dask array, a lazy array. For a Dask frame, a lazy series or frame with its index.
        """
        if self._absorbed or absorb is not None:
            return self._predict_with_effects(X, absorb)
        labels = self._labels_for(X)
        return _prediction.predict(X, self.coef, self.intercept, labels, self.target_names)

    def _predict_with_effects(self, X: Any, absorb: Any) -> Any:
        if not self._absorbed:
            raise ValueError("absorb was given, but the model has no fixed effects")
        if is_dask(X):
            return _prediction.by_partition(self.predict, X, absorb, self.target_names)
        rest, absorb = self._absorbed.split(X, absorb, self.feature_names)
        fitted = _prediction.predict(rest, self.coef, self.intercept, self._labels_for(rest))
        return fitted + self._absorbed.total(self._absorbed.ways(X, absorb, len(fitted)))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, absorb: Any = None) -> float:
        """Measure R² about the mean of `y`, averaged over the targets.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. Columns and targets that have names are matched by name.
        absorb : optional
            As for `predict`. Rows without a prediction are left out.

        Returns
        -------
        float
        """
        targets = wanted_targets(y, self.target_names)
        if self._absorbed or absorb is not None:
            X, y, sample_weight = computed(X, y, sample_weight)
            require_rows_in_step(X=X, y=y, sample_weight=sample_weight)
            return _prediction.score_fitted(
                self.predict(X, absorb=absorb), y, sample_weight, targets
            )
        source = open_source(X, y, sample_weight, None, self._labels_for(X), targets)
        return _prediction.score(source, self.coef, self.intercept)

    def _labels_for(self, X: Any) -> Labels | None:
        labels = range(self.coef.shape[-1]) if self.has_numbered_columns else self.feature_names
        return matching(X, labels, self.categories, self.n_file_columns is not None)

    def summary(self) -> str:
        """Tabulate the fit; with standard errors, also t, p and 95% confidence intervals.

        Returns
        -------
        str
        """
        return summarise(self)

    def to_frame(self, level: float = 0.95) -> Any:
        """Give the table of `summary` as a frame. It needs pandas.

        Parameters
        ----------
        level : float
            Of the confidence intervals.

        Returns
        -------
        pandas.DataFrame
            Indexed by `parameter_names`, after the target if there are several. It has the column
            `coef` and, with standard errors, `std_error`, `t`, `p`, `lower` and `upper`.
        """
        return as_frame(self, level)

    def _repr_html_(self) -> str:
        return as_html(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON that `load` restores bit for bit.

        Parameters
        ----------
        path : path
            Replaced in one step, so a failure leaves an older file whole.
        """
        from gdcore import _model_file

        _model_file.save(self, path)


def load(path: str | os.PathLike[str]) -> Result:
    """Read a model that `Result.save` or the command wrote.

    Parameters
    ----------
    path : path

    Returns
    -------
    Result

    Raises
    ------
    ValueError
        If the file is not such a model, or comes from a newer gdcore.
    """
    from gdcore import _model_file

    return Result(**_model_file.read_fields(path))

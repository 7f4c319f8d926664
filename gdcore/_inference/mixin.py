"""The part of `Result` that an analyst asks for."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gdcore import _options
from gdcore._effects import Absorbed
from gdcore._inference import intervals, wald
from gdcore._inference.covariance import Covariance
from gdcore._sources.dask import is_dask
from gdcore._sources.inputs import as_parameter
from gdcore._sources.labels import Labels, level_name
from gdcore._sources.table import Table
from gdcore._typing import Array


class Inference:
    """Parameters run along the last axis, with the intercept first if one was fitted."""

    __slots__ = ()

    if TYPE_CHECKING:
        coef: Array
        intercept: Any
        fit_intercept: bool
        has_constant: bool
        r_squared: Any
        rank: int | None
        n_rows: int
        feature_names: tuple[str, ...] | None
        categories: dict[str, list[str]]
        std_errors: Array | None
        intercept_std_error: Any
        df_resid: int | None
        n_clusters: tuple[int, ...] | None
        log_likelihood: Any
        _covariance: Covariance | None
        _absorbed: Absorbed | None

        def predict(self, X: Any) -> Any: ...
        def _labels_for(self, X: Any) -> Labels | None: ...

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """Those of any intercept and of the coefficients. Columns without names are x0, x1, ..."""
        names = self.feature_names or tuple(f"x{j}" for j in range(self.coef.shape[-1]))
        intercept = "intercept"
        while intercept in names:
            intercept += "_"
        return (intercept, *names) if self.fit_intercept else names

    @property
    def parameters(self) -> Array:
        """Any intercept, and then `coef`."""
        return self._joined(self.intercept, self.coef)

    @property
    def parameter_std_errors(self) -> Array | None:
        """Those of `parameters`."""
        if self.std_errors is None:
            return None
        return self._joined(self.intercept_std_error, self.std_errors)

    @property
    def df_inference(self) -> int:
        """The degrees of freedom of t and F: `df_resid`, or one less than the fewest clusters."""
        return min(self.n_clusters) - 1 if self.n_clusters else self.df_resid or 0

    @property
    def cov(self) -> Array | None:
        """The covariance of `parameters`, with NaN for those that are undetermined."""
        if self._covariance is None:
            return None
        shown = slice(not self.fit_intercept, None)
        is_unknown = np.isnan(self._required_errors("cov"))
        with np.errstate(all="ignore"):
            cov = self._covariance.matrices()[:, shown, shown]
        cov = cov if self.coef.ndim == 2 else cov[0]
        return np.where(is_unknown[..., None] | is_unknown[..., None, :], np.nan, cov)

    @property
    def t_values(self) -> Array | None:
        """Each of `parameters` over its standard error."""
        errors = self.parameter_std_errors
        with np.errstate(all="ignore"):
            return None if errors is None else self.parameters / errors

    @property
    def p_values(self) -> Array | None:
        """For each of `parameters`, the two-sided test of zero by Student's t."""
        t_values = self.t_values
        return None if t_values is None else intervals.p_values(t_values, self.df_inference)

    @property
    def aic(self) -> Any:
        """Akaike's criterion. Dependent columns and the noise's variance are not counted."""
        if self.log_likelihood is None or self.rank is None:
            return None
        return 2 * self._n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> Any:
        """Schwarz's criterion, which counts parameters as `aic` does."""
        if self.log_likelihood is None or self.rank is None:
            return None
        n_parameters = self._n_parameters
        n_rows = self.n_rows if self.df_resid is None else self.df_resid + n_parameters
        return n_parameters * float(np.log(n_rows)) - 2 * self.log_likelihood

    @property
    def adjusted_r_squared(self) -> Any:
        """R² with each sum of squares divided by its degrees of freedom."""
        if self.rank is None or (self.df_resid is None and self.log_likelihood is None):
            return None
        n_parameters = self._n_parameters
        df = self.n_rows - n_parameters if self.df_resid is None else self.df_resid
        growth = (df + n_parameters - self.has_constant) / df if df > 0 else np.nan
        return 1 - (1 - self.r_squared) * growth

    def conf_int(self, level: float = 0.95) -> Array:
        """Give a confidence interval for each of `parameters`.

        Parameters
        ----------
        level : float

        Returns
        -------
        ndarray of shape (parameters, 2) or (targets, parameters, 2)
            The lower and upper bounds; NaN for a parameter that is undetermined.
        """
        margins = self._required_errors("conf_int") * intervals.multiplier(level, self.df_inference)
        return np.stack([self.parameters - margins, self.parameters + margins], -1)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "observation", sample_weight: Any = None
    ) -> tuple[Array, Array]:
        """Give an interval around each prediction.

        Parameters
        ----------
        X : array, sparse matrix or frame
            As for `predict`.
        level : float
        kind : {"observation", "mean"}
            Whether the interval is to hold a new y, or only its expected value.
        sample_weight : array of shape (n,), optional
            The new rows' weights, by which the variance of their noise is divided.

        Returns
        -------
        lower, upper : ndarray of shape (n,) or (n, targets)
            NaN for a row that breaks a relation among the fitted columns, since the data cannot
            determine its prediction.
        """
        covariance = self._required_covariance("predict_interval")
        if self._absorbed:
            raise ValueError(
                "predict_interval needs the covariance of the fixed effects, which absorb does not "
                "give. Name the factors in categorical."
            )
        multiplier = intervals.multiplier(level, self.df_resid or 0)  # as in statsmodels
        with_noise = _options.choice("kind", kind, ("observation", "mean")) == "observation"
        if is_dask(X):
            raise TypeError("predict_interval does not take Dask collections; compute() X first")
        fitted = self.predict(X)
        table = Table(X, None, sample_weight, 1, False, self._labels_for(X))
        with np.errstate(all="ignore"):
            errors = intervals.prediction_errors(covariance, table, with_noise)
            margins = multiplier * errors.reshape(fitted.shape)
            return fitted - margins, fitted + margins

    def test(self, hypothesis: Any, values: Any = 0.0) -> wald.WaldTest:
        """Test that some parameters, or combinations of them, all have given values.

        Parameters
        ----------
        hypothesis : str, sequence of str, mapping, or array of shape (restrictions, parameters)
            Some of `parameter_names`, where a categorical column's name stands for all its
            levels; or a matrix that multiplies `parameters`. A dict or a pandas object gives the
            columns of that matrix by name.
        values : float or array of shape (restrictions,)

        Returns
        -------
        WaldTest
            With the F `statistic` and its `p_value`.

        Raises
        ------
        ValueError
            If the data cannot determine a restriction, or has too few clusters for them all.
        """
        covariance, names = self._required_covariance("test"), self.parameter_names
        places = {name: [j] for j, name in enumerate(names)}
        for column, levels in self.categories.items():
            coded = (places.get(level_name(column, level), []) for level in levels)
            places.setdefault(column, [j for found in coded for j in found])
        rows = wald.restrictions(hypothesis, places, len(names))
        values = as_parameter("values", wald.in_order(values, hypothesis), (len(rows),))
        with np.errstate(all="ignore"):
            gaps = np.atleast_2d(self.parameters) @ rows.T - values
            rows = rows if self.fit_intercept else np.insert(rows, 0, 0, 1)
            statistics = wald.wald_statistics(covariance, rows, gaps)
            return wald.as_test(
                statistics.reshape(self.coef.shape[:-1]), len(rows), self.df_inference
            )

    @property
    def _n_parameters(self) -> int:
        return (self.rank or 0) + (
            self._absorbed.n_parameters if self._absorbed else self.fit_intercept
        )

    def _joined(self, intercept: Any, coef: Array) -> Array:
        parameters = np.concatenate([np.asarray(intercept)[..., None], coef], -1)
        return parameters[..., int(not self.fit_intercept) :]

    def _required_errors(self, feature: str) -> Array:
        if (errors := self.parameter_std_errors) is None:
            raise ValueError(
                f'{feature} needs standard errors: fit with cov_type="nonrobust", and with no '
                "penalty or bounds"
            )
        return errors

    def _required_covariance(self, feature: str) -> Covariance:
        self._required_errors(feature)
        if self._covariance is None:
            raise ValueError(
                f"{feature} needs the covariance, which members of Fits and models saved by gdcore "
                "0.1 do not keep. Fit these rows with `fit`."
            )
        return self._covariance

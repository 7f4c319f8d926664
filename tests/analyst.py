"""statsmodels' own data sets, and the comparison of every figure with what it reports."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

DATA_SETS = [
    "stackloss",
    "ccard",
    "committee",
    "engel",
    "scotland",
    "spector",
    "fair",
    "statecrime",
]


def data_set(name):
    data = getattr(sm.datasets, name).load_pandas()
    return data.exog, data.endog


def by_statsmodels(X, y, weights=None, fit_intercept=True, **options):
    design = np.asarray(sm.add_constant(X, has_constant="add") if fit_intercept else X, float)
    model = sm.WLS(np.asarray(y, float), design, 1.0 if weights is None else weights)
    return model.fit(method="qr", use_t=True, **options)


def assert_same_inference(result, expected, rtol=1e-9):
    errors = expected.bse
    assert_allclose(result.parameters / errors, expected.params / errors, rtol=rtol, atol=rtol)
    assert_allclose(result.parameter_std_errors, errors, rtol=rtol)
    sizes = np.outer(errors, errors)
    assert_allclose(result.cov / sizes, expected.cov_params() / sizes, atol=rtol)
    assert_allclose(result.t_values, expected.tvalues, rtol=rtol, atol=rtol)
    assert_allclose(np.log(result.p_values + 1e-300), np.log(expected.pvalues + 1e-300), rtol, rtol)
    bounds = [result.conf_int(0.9).T / errors, expected.conf_int(0.1).T / errors]
    assert_allclose(*bounds, rtol=rtol, atol=rtol)
    found = result.log_likelihood, result.aic, result.bic, result.adjusted_r_squared
    assert found == pytest.approx(
        (expected.llf, expected.aic, expected.bic, expected.rsquared_adj), rtol
    )

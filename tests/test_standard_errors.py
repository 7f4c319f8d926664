import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from exact import rational, solve_consistent
from numpy.testing import assert_allclose
from routes import conditioned, regression, split

import gdcore

X, Y = regression(150, 4)
W = np.arange(150) % 4 * 0.7
COV_TYPES = ["nonrobust", "HC0", "HC1", "HC2", "HC3"]

FITS = {
    "dense": gdcore.fit,
    "cg": lambda X, y, **options: gdcore.fit(X, y, method="cg", **options),
    "sparse": lambda X, y, **options: gdcore.fit(scipy.sparse.csr_array(X), y, **options),
    "frame": lambda X, y, **options: gdcore.fit(pd.DataFrame(X), y, **options),
    "chunks": lambda X, y, sample_weight, **options: gdcore.fit_chunks(
        split(X, y, sample_weight), **options
    ),
}


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weights", [None, W])
@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_against_statsmodels(cov_type, weights, fit_intercept, fit):
    kept = slice(None) if weights is None else weights > 0
    design = sm.add_constant(X) if fit_intercept else X
    expected = sm.WLS(Y[kept], design[kept], 1.0 if weights is None else weights[kept]).fit(
        cov_type=cov_type
    )
    result = FITS[fit](X, Y, sample_weight=weights, fit_intercept=fit_intercept, cov_type=cov_type)
    assert_allclose(
        [result.intercept_std_error, *result.std_errors][not fit_intercept :],
        expected.bse,
        rtol=1e-10,
    )
    assert result.r_squared == pytest.approx(expected.rsquared)
    assert f"adjusted R² {expected.rsquared_adj:.6g}" in result.summary()


def test_the_summary_has_t_p_and_intervals():
    expected = sm.OLS(Y, sm.add_constant(X)).fit()
    lines = gdcore.fit(X, Y, cov_type="nonrobust").summary().splitlines()
    table = np.array([line.split()[1:] for line in lines[1:6]], float)
    columns = [
        expected.params,
        expected.bse,
        expected.tvalues,
        expected.pvalues,
        *expected.conf_int().T,
    ]
    assert_allclose(table.T, columns, rtol=6e-3)


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_units_offsets_conditioning_and_targets(cov_type):
    X, y = conditioned(150, 4, 1e5, 1)
    expected = sm.OLS(y, sm.add_constant(X)).fit(cov_type=cov_type).bse[1:]
    result = gdcore.fit(X * 2.0**600, np.column_stack([y, 8 * y + 1024]), cov_type=cov_type)
    assert_allclose(result.std_errors * 2.0**600, [expected, 8 * expected], rtol=1e-5)
    assert_allclose(result.std_errors[1], 8 * result.std_errors[0], rtol=1e-9)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC3"])
def test_undetermined_coefficients_get_nan(cov_type):
    expected = gdcore.fit(X, Y, cov_type=cov_type)
    result = gdcore.fit(np.column_stack([X, 2 * X[:, 0]]), Y, cov_type=cov_type)
    assert_allclose(result.std_errors, [np.nan, *expected.std_errors[1:], np.nan])
    assert result.intercept_std_error == pytest.approx(expected.intercept_std_error)
    assert "undetermined" in result.summary()

    result = gdcore.fit(np.column_stack([X, np.eye(3)[np.arange(150) % 3]]), Y, cov_type=cov_type)
    assert np.isnan([result.intercept_std_error, *result.std_errors]).tolist() == [
        1,
        0,
        0,
        0,
        0,
        1,
        1,
        1,
    ]


@pytest.mark.parametrize("fit", ["dense", "sparse", "cg"])
def test_robust_errors_beside_a_huge_intercept(fit):
    rng = np.random.default_rng(0)
    x = 1.7e9 + 1e3 * rng.random((10_000, 1))
    y = 1000 * (x[:, 0] - 1.7e9) + 1e-5 * rng.standard_normal(10_000)
    expected = sm.OLS(y - 1000 * (x[:, 0] - 1.7e9), sm.add_constant(x - 1.7e9)).fit(cov_type="HC1")
    assert_allclose(FITS[fit](x, y, cov_type="HC1").std_errors, expected.bse[1:], rtol=1e-6)


def test_classical_errors_from_a_stream_read_once():
    result = gdcore.fit_chunks(iter(split(X, Y, W)), cov_type="nonrobust")
    assert_allclose(
        result.std_errors, gdcore.fit(X, Y, sample_weight=W, cov_type="nonrobust").std_errors
    )


def test_cases_with_no_valid_formula():
    with pytest.raises(ValueError, match="cov_type needs ridge=0"):
        gdcore.fit(X, Y, ridge=1.0, cov_type="HC0")
    with pytest.raises(ValueError, match="row 9 has leverage 1"):
        gdcore.fit(np.column_stack([X, np.arange(150) == 9]), Y, cov_type="HC3")
    for n_rows in (3, 5):
        assert (
            "no rows are left over" in gdcore.fit(X[:n_rows], Y[:n_rows], cov_type="HC1").summary()
        )


def test_advertising_table(data):
    result = gdcore.fit_file(data / "files/Advertising.csv", cov_type="nonrobust")
    assert_allclose([result.intercept, *result.coef], [2.939, 0.046, 0.189, -0.001], atol=5e-4)
    assert_allclose(
        [result.intercept_std_error, *result.std_errors],
        [0.3119, 0.0014, 0.0086, 0.0059],
        atol=5e-5,
    )


@pytest.mark.parametrize("outlier", [1e2, 3.7e11, 7.3e14, 1.9e17])
def test_robust_errors_beside_a_row_of_leverage_near_one(outlier):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 1)), rng.normal(size=30)
    X[7, 0] = outlier
    A, exact_y = rational(X), rational(y)
    influence = np.array([solve_consistent(A.T @ A, row)[0] for row in A]).T
    residuals = exact_y - A @ (influence @ exact_y)
    expected = ((influence * residuals) ** 2).sum(1).astype(float) ** 0.5
    assert_allclose(
        gdcore.fit(X, y, fit_intercept=False, cov_type="HC0").std_errors, expected, rtol=1e-8
    )


@pytest.mark.parametrize("fit", ["dense", "sparse", "chunks"])
@pytest.mark.parametrize("cov_type", ["HC0", "HC3", "HAC"])
@pytest.mark.parametrize("ratio", [1e2, 1e4, 1e7])
def test_a_quiet_group_beside_a_noisy_one(ratio, cov_type, fit):
    groups, options = np.eye(3)[np.arange(150) % 3], {"sample_weight": None, "cov_type": cov_type}
    even = gdcore.fit(groups[:, 1:], Y, **options)
    uneven = FITS[fit](groups[:, 1:], Y * np.where(groups[:, 2], ratio, 1), **options)
    assert_allclose(uneven.cov[:2, :2], even.cov[:2, :2], rtol=1e-15 * ratio + 1e-10)
    assert uneven.test("x0").statistic == pytest.approx(even.test("x0").statistic)
    assert uneven.test(["x1", "x0"]).chi_squared > even.test("x0").chi_squared


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("weight", [1e3, 1e5, 1e8])
def test_hc3_beside_a_heavy_row(weight, fit):
    weights = np.where(np.arange(150) == 5, weight, 1)
    A, w, y = rational(np.c_[np.ones(150), X[:, :2]]), rational(weights), rational(Y)
    inverse = np.array([solve_consistent((A.T * w) @ A, row)[0] for row in rational(np.eye(3))])
    influence = inverse @ (A.T * w)
    residuals = (y - A @ (influence @ y)) / (1 - (A.T * influence).sum(0))
    expected = ((influence * residuals) ** 2).sum(1).astype(float) ** 0.5
    result = FITS[fit](X[:, :2], Y, sample_weight=weights, cov_type="HC3")
    assert_allclose(result.parameter_std_errors, expected, rtol=1e-8)

"""Covariances, intervals and tests."""

import html

import numpy as np
import pandas as pd
import pytest
from analyst import DATA_SETS, assert_same_inference, by_statsmodels, data_set
from numpy.testing import assert_allclose, assert_array_equal
from routes import ROUTES, regression

import gdcore
from gdcore._sources import block

X, Y = regression(80, 3)
W = 0.5 + np.arange(80) % 3


@pytest.mark.parametrize("name", DATA_SETS)
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC3"])
@pytest.mark.parametrize(("is_weighted", "fit_intercept"), [(0, True), (1, True), (1, False)])
def test_against_statsmodels(name, cov_type, is_weighted, fit_intercept):
    X, y = data_set(name)
    weights = 0.5 + np.arange(len(y)) % 3 if is_weighted else None
    expected = by_statsmodels(X, y, weights, fit_intercept, cov_type=cov_type)
    result = gdcore.fit(X, y, sample_weight=weights, fit_intercept=fit_intercept, cov_type=cov_type)
    assert_same_inference(result, expected)

    new, new_weights = 1.1 * X[:11], None if weights is None else weights[:11]
    design = np.c_[np.ones(11), new] if fit_intercept else new.to_numpy()
    prediction = expected.get_prediction(design, weights=new_weights)
    for kind in ("mean", "observation"):
        found = result.predict_interval(new[new.columns[::-1]], 0.8, kind, new_weights)
        assert_allclose(found, prediction.conf_int(kind != "mean", 0.2).T, rtol=1e-9)

    k = len(expected.params)
    matrix = np.random.default_rng(0).normal(size=(min(k, 2), k)) / expected.bse
    for found, wanted in [
        (result.test(list(X.columns[:2])), np.eye(k)[fit_intercept:][:2]),
        (result.test(matrix, [1, 2][:k]), (matrix, [1, 2][:k])),
    ]:
        f, wald = expected.f_test(wanted), expected.wald_test(wanted, use_f=False, scalar=True)
        assert_allclose([found.statistic, found.chi_squared], [f.fvalue, wald.statistic], 1e-9)
        assert_allclose([found.p_value, found.chi_squared_p_value], [f.pvalue, wald.pvalue], 1e-7)
        assert found.df == (f.df_num, f.df_denom)


@pytest.mark.parametrize("route", ["cg", "gd", "sparse", "chunks", "dask", "read once"])
@pytest.mark.parametrize("size", [1, 1e-170])
def test_every_route_agrees(monkeypatch, route, size):
    monkeypatch.setattr(block, "LOGGED_ROWS", 9)
    weights = np.where(np.arange(80) % 7, W, 0)
    kept = weights > 0
    expected = by_statsmodels(X[kept], Y[kept], W[kept] * size)
    result = ROUTES[route][0](X, Y, sample_weight=weights * size, cov_type="nonrobust")
    assert_same_inference(result, expected, 1e-8)


@pytest.mark.parametrize("route", ROUTES)
def test_the_likelihood_needs_no_standard_errors_unless_there_are_weights(route):
    fit, expected = ROUTES[route][0], by_statsmodels(X, Y)
    assert fit(X, Y).log_likelihood == pytest.approx(expected.llf, 1e-9)
    assert fit(X, Y, sample_weight=W).log_likelihood is fit(X, Y, ridge=1.0).aic is None


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
@pytest.mark.parametrize(("unit", "origin"), [(1, 1.7e12), (2.0**560, 0), (2.0**-560, 0)])
def test_units_and_origins_change_nothing(cov_type, unit, origin):
    whole = np.round(8 * X)
    plain = gdcore.fit(whole, Y, cov_type=cov_type)
    moved = gdcore.fit(whole * unit + origin, Y * unit, cov_type=cov_type)
    widths = [np.diff(plain.predict_interval(whole, kind="mean"), axis=0) * unit]
    widths.append(np.diff(moved.predict_interval(whole * unit + origin, kind="mean"), axis=0))
    assert_allclose(*widths, rtol=1e-3 if origin else 1e-12)  # the intercept is itself rounded
    assert moved.test(["x0", "x2"]).statistic == pytest.approx(plain.test(["x0", "x2"]).statistic)
    assert moved.log_likelihood == pytest.approx(plain.log_likelihood - 80 * np.log(unit))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC2"])
def test_several_targets(cov_type):
    targets = pd.DataFrame({"a": Y, "b": Y**2})
    both = gdcore.fit(X, targets, cov_type=cov_type)
    for t, name in enumerate(targets):
        one = gdcore.fit(X, targets[name], cov_type=cov_type)
        for figure in ("cov", "p_values", "aic", "bic", "adjusted_r_squared"):
            assert_allclose(getattr(both, figure)[t], getattr(one, figure))
        assert_allclose(both.to_frame().loc[name], one.to_frame())
        assert_allclose(np.array(both.predict_interval(X))[..., t], one.predict_interval(X))
        assert both.test(["x0", "x1"]).p_value[t] == pytest.approx(one.test(["x0", "x1"]).p_value)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_what_dependent_columns_leave_undetermined(cov_type, dtype):
    def widened(X):
        return np.c_[X, X[:, 0] / 3 + X[:, 1] + 7, np.full(len(X), 0.3)].astype(dtype)

    rtol = 1e-9 if dtype == "f8" else 1e-4
    plain, result = (gdcore.fit(x, Y, cov_type=cov_type) for x in (X, widened(X)))
    assert_array_equal(np.isnan(result.cov), ~np.outer(*[np.arange(6) == 3] * 2))
    assert result.aic == pytest.approx(plain.aic, rtol)
    new = widened(3 * X)
    new[0, 3] += 0.1
    new[1, 4] = 0.4
    bounds = np.array(result.predict_interval(new))
    assert np.isnan(bounds[:, :2]).all()
    assert_allclose(bounds[:, 2:], np.array(plain.predict_interval(3 * X))[:, 2:], rtol, 10 * rtol)
    combination = result.test([0, 0, 1, 0, 1, 0])
    assert combination.statistic == pytest.approx(plain.test("x1").statistic, rtol)
    with pytest.raises(ValueError, match=r"restriction 1 .* undetermined"):
        result.test(["x2", "x0"])


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_a_perfect_fit_and_no_rows_to_spare(cov_type):
    x = np.arange(8.0)
    result = gdcore.fit(x, 2 * x + 1, cov_type=cov_type)
    assert_allclose(result.conf_int(), [[1, 1], [2, 2]])
    assert_allclose(result.predict_interval([10]), [[21], [21]])
    assert result.p_values.max() < 1e-80 and result.test("x0").p_value < 1e-80
    assert result.log_likelihood > 200

    result = gdcore.fit(X[:4], Y[:4], cov_type=cov_type)
    figures = result.cov, result.p_values, result.conf_int(), result.predict_interval(X)
    assert all(np.isnan(figure).all() for figure in figures)
    assert np.isnan([result.test("x0").p_value, result.adjusted_r_squared]).all()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.conf_int(95), "between 0 and 1"),
        (lambda r: r.predict_interval(X, kind="both"), "kind must be"),
        (lambda r: r.predict_interval(X, sample_weight=-W), "sample_weight has -0.5 at row 0"),
        (lambda r: r.predict_interval(X[:, :2]), "2 columns but the model has 3"),
        (lambda r: r.test("age"), "no 'age'"),
        (lambda r: r.test([]), "empty"),
        (lambda r: r.test([1, 0, 0]), "3 columns but the model has 4"),
        (lambda r: r.test([[0, 1, 1, 0], [0, 2, 2, 0]]), "follow from the others"),
        (lambda r: r.test(["x0", "x1"], [1, 2, 3]), "values must have shape"),
        (lambda r: gdcore.fit(X, Y).conf_int(), "cov_type"),
        (lambda r: gdcore.fit_groups(X, Y, W, cov_type="HC0")[0.5].test("x0"), "members of Fits"),
    ],
)
def test_bad_questions_are_named(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(gdcore.fit(X, Y, cov_type="nonrobust"))


def test_tables_keep_names_as_text():
    names = ["<script>alert(1)</script>", "intercept", "$a$ & b"]
    result = gdcore.fit(pd.DataFrame(X, columns=names), Y, cov_type="HC1")
    frame = result.to_frame(0.5)
    assert list(frame.index) == ["intercept_", *names]
    assert_array_equal(frame[["lower", "upper"]], result.conf_int(0.5))
    assert frame.p["intercept"] == pytest.approx(result.test("intercept").p_value)
    page = result._repr_html_()
    assert "<script" not in page and all(html.escape(name) in page for name in names)
    assert list(gdcore.fit(X, Y).to_frame()) == ["coef"]
    assert "other 101 rows" in gdcore.fit(np.eye(300), np.arange(300))._repr_html_()


def test_a_hypothesis_with_names_is_matched_by_them():
    result = gdcore.fit(X, Y, cov_type="HC1")
    expected = result.test([0, 1, 0, -1]).statistic
    for named in ({"x2": -1, "x0": 1}, pd.Series({"x2": -1, "x0": 1, "intercept": 0})):
        assert result.test(named).statistic == pytest.approx(expected)
    expected = result.test(["x0", "x1"], [3, 4]).statistic
    frame = pd.DataFrame({"x1": [0, 1], "x0": [1, 0]}, ["first", "second"])
    assert result.test(frame, pd.Series({"second": 4, "first": 3})).statistic == expected
    assert result.test(["x0", "x1"], {"x1": 4, "x0": 3}).statistic == expected
    with pytest.raises(ValueError, match="values has the names"):
        result.test(["x0", "x1"], {"x2": 4, "x0": 3})


def test_a_relation_among_timestamps_is_held_to_its_own_accuracy():
    rng = np.random.default_rng(0)
    start, length = 1.7e12 + rng.integers(10**10, size=80), rng.integers(99, size=80)
    result = gdcore.fit(np.c_[start, start + length, length], Y, cov_type="nonrobust")
    lower, _ = result.predict_interval([[2e12, 2e12 + 30, 30], [1.71e12, 1.71e12 + 30, 60]])
    assert np.isnan(lower).tolist() == [False, True]

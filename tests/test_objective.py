"""A ridge for each column, and a fit with no columns."""

import numpy as np
import pandas as pd
import pytest
from exact import Exact
from numpy.testing import assert_allclose, assert_array_equal
from routes import ROUTES, regression

import gdcore
from gdcore import reference
from gdcore._solvers import costs

EACH_RIDGE = [name for name in ROUTES if name != "ridge path"]


@pytest.mark.parametrize("route", EACH_RIDGE)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(120, 6), (9, 30)])
def test_a_ridge_for_each_column(route, fit_intercept, shape):
    X, y = regression(*shape)
    ridge = np.resize([0, 0.1, 3, 50, 2, 1e4], shape[1])
    options = {"ridge": ridge, "fit_intercept": fit_intercept, "sample_weight": 1 + y % 1}
    result, expected = ROUTES[route][0](X, y, **options), reference.closed_form(X, y, **options)
    assert_allclose(result.coef, expected.coef, atol=1e-8)
    assert_allclose(result.intercept, expected.intercept, atol=1e-7)
    del options["fit_intercept"]
    loss = reference.loss_and_gradient(X, y, result.coef, result.intercept, **options)[0]
    assert result.loss == pytest.approx(loss, rel=1e-8)


@pytest.mark.parametrize("route", EACH_RIDGE)
def test_the_penalties_divide_a_coefficient_between_twins(route):
    X, y = regression(60, 2)
    twins = X[:, [0, 0, 0, 1, 1]]
    result = ROUTES[route][0](twins, y, ridge=[0, 0, 5, 1, 3])
    a, b = reference.closed_form(X, y, ridge=np.array([0, 0.75])).coef
    assert_allclose(result.coef, [a / 2, a / 2, 0, 0.75 * b, 0.25 * b], atol=1e-8)


def nested_groups():
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 4, 90)
    X = np.hstack([np.eye(4)[groups], np.eye(12)[3 * groups + rng.integers(0, 3, 90)]])
    return X, rng.normal(groups), np.repeat([0, 1], [4, 12])


@pytest.mark.parametrize("route", EACH_RIDGE)
def test_free_groups_with_penalised_subgroups(route):
    X, y, ridge = nested_groups()
    Exact(X, y, ridge=ridge).check(ROUTES[route][0](X, y, ridge=ridge), 1e-10)


def test_free_groups_without_a_factor(monkeypatch):
    monkeypatch.setattr(costs, "MOST_SPARSE_COLUMNS", 1)
    X, y, ridge = nested_groups()
    Exact(X, y, ridge=ridge).check(ROUTES["sparse"][0](X, y, ridge=ridge), 1e-10)


@pytest.mark.parametrize("route", ["auto", "read once"])
@pytest.mark.parametrize("exponent", [0, 10, 40])
@pytest.mark.parametrize("penalty", [0, 1])
def test_tangled_relations_in_uneven_units(route, exponent, penalty):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        basis, y = rng.integers(-4, 5, (12, 4)), rng.integers(-5, 6, 12).astype(float)
        X = np.hstack([basis, basis @ rng.integers(-1, 2, (4, 4))])
        X = X * 2.0 ** (exponent * rng.integers(-1, 2, 8))
        ridge = penalty * rng.integers(0, 2, 8)
        assert Exact(X, y, ridge=ridge).error(ROUTES[route][0](X, y, ridge=ridge)) < 1e-10


def test_ridges_follow_extreme_units():
    X, y = regression(40, 3)
    ridge, units = np.array([1.0, 0, 30]), np.array([2.0**400, 1, 2.0**-400])
    found = gdcore.fit(X * units, y, ridge=ridge * units**2).coef * units
    assert_allclose(found, reference.closed_form(X, y, ridge=ridge).coef, rtol=1e-12)


def test_ridges_in_the_gradient_and_in_plain_descent():
    (X, y), ridge, coef = regression(40, 3), np.array([1.0, 0, 30]), np.ones(3)
    found, expected = (m.loss_and_gradient(X, y, coef, ridge=ridge) for m in (gdcore, reference))
    assert_allclose(np.hstack(found), np.hstack(expected), rtol=1e-12)
    options = {"ridge": ridge, "learning_rate": 1e-3, "n_steps": 9}
    found, expected = (m.gradient_descent(X, y, **options) for m in (gdcore, reference))
    assert_allclose(found.coef, expected.coef, rtol=1e-12)


def test_ridges_are_matched_by_name_and_saved(tmp_path):
    X, y = regression(40, 2)
    result = gdcore.fit(pd.DataFrame(X, columns=["a", "b"]), y, ridge=pd.Series({"b": 7, "a": 0}))
    assert_array_equal(result.coef, gdcore.fit(X, y, ridge=[0, 7]).coef)
    result.save(tmp_path / "model.json")
    loaded = gdcore.load(tmp_path / "model.json")
    assert loaded.ridge.tolist() == [0, 7]
    assert "Ridge: 0 to 7" in loaded.summary()


@pytest.mark.parametrize(
    ("ridge", "message"),
    [([1, 2], "2 values but X has 3"), ([1, -1, 0], "at least 0"), ([1, np.nan, 0], "finite")],
)
def test_bad_ridges(ridge, message):
    with pytest.raises(ValueError, match=message):
        gdcore.fit(*regression(9, 3), ridge=ridge)


@pytest.mark.parametrize(
    "route", [name for name in EACH_RIDGE if name not in ("polars", "streamed gd")]
)
@pytest.mark.parametrize("n_targets", [(), (2,)])
def test_without_columns_the_intercept_is_the_mean(route, n_targets):
    y, weights = np.random.default_rng(0).normal(5, size=(30, *n_targets)), np.arange(30.0)
    result = ROUTES[route][0](np.empty((30, 0)), y, sample_weight=weights)
    assert_allclose(result.intercept, np.average(y, 0, weights), rtol=1e-14)
    assert (result.coef.shape, result.rank) == ((*n_targets, 0), 0)
    assert_allclose(result.r_squared, 0, atol=1e-14)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC2"])
def test_a_model_without_columns_is_a_whole_model(tmp_path, cov_type):
    y = np.array([1.0, 2, 4, 9])
    gdcore.fit(np.empty((4, 0)), y, cov_type=cov_type).save(tmp_path / "model.json")
    model = gdcore.load(tmp_path / "model.json")
    assert model.intercept_std_error == pytest.approx(y.std(ddof=1) / 2)
    assert model.predict(np.empty((2, 0))).tolist() == [4, 4]
    assert model.score(np.empty((4, 0)), y) == 0
    assert "intercept" in model.summary()


def test_something_must_be_fitted():
    with pytest.raises(ValueError, match="X has no columns"):
        gdcore.fit(np.empty((4, 0)), np.ones(4), fit_intercept=False)
    with pytest.raises(ValueError, match="X has no columns"):
        gdcore.gradient_descent(np.empty((4, 0)), np.ones(4))

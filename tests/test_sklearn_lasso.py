"""The estimators with an L1 penalty or positive coefficients, beside scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from exact import assert_alike
from numpy.testing import assert_allclose
from routes import regression
from sklearn import config_context, linear_model
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

from gdcore import sklearn as ours
from gdcore._lasso import designs, folds
from gdcore._sources.block import Block

TIGHT = {"tol": 1e-14, "max_iter": 200_000}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def data(n, d):
    X, y = regression(n, d, noise=2.0)
    return X / X.std(0), y


def both(name, *arguments, params=None, **options):
    return (
        getattr(ours, name)(**options).fit(*arguments, **params or {}),
        getattr(linear_model, name)(**TIGHT, **options).fit(*arguments, **params or {}),
    )


@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize("n_targets", [None, 1, 2])
@pytest.mark.parametrize("n", [60, 6])
@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
def test_one_penalty(name, n, n_targets, options):
    X, y = data(n, 9)
    y = np.column_stack([y, np.sin(y)])[:, :n_targets] if n_targets else y
    mine, theirs = both(name, X, y, np.linspace(0, 3, n), alpha=0.1, **options)
    for attribute in ("coef_", "intercept_", "dual_gap_"):
        assert_alike(getattr(mine, attribute), getattr(theirs, attribute), atol=1e-8)
    assert np.shape(mine.n_iter_) == np.shape(theirs.n_iter_)
    assert mine.sparse_coef_.nnz == theirs.sparse_coef_.nnz


def test_a_warm_start_and_no_penalty():
    X, y = data(40, 5)
    model = ours.Lasso(0.5, warm_start=True).fit(X, y).set_params(alpha=0)
    assert_allclose(model.fit(X, y).coef_, ours.LinearRegression().fit(X, y).coef_)


SPLITS = [None, 3, KFold(4, shuffle=True, random_state=0), TimeSeriesSplit(3)]
SPLITS += [ShuffleSplit(2, random_state=0)]


@pytest.mark.parametrize("cv", SPLITS, ids=lambda cv: type(cv).__name__)
@pytest.mark.parametrize("route", ["products", "working sets", "sparse", "wide"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("LassoCV", {"positive": True}), ("ElasticNetCV", {"l1_ratio": [0.3, 1.0]})],
    ids=str,
)
def test_cross_validation(monkeypatch, name, options, route, cv):
    for module in (designs, folds):
        monkeypatch.setattr(module, "prefers_products", lambda *_: route == "products")
    monkeypatch.setattr(folds, "RESIDUALS_AT_ONCE", 50)
    X, y = data(43, 150 if route == "wide" else 7)
    X = scipy.sparse.csr_array(X * (X > 0)) if route == "sparse" else X
    mine, theirs = both(name, X, y, 1.0 + np.arange(43) % 3, cv=cv, alphas=8, eps=0.05, **options)
    for attribute in ("alphas_", "mse_path_", "alpha_", "coef_", "intercept_"):
        assert_alike(getattr(mine, attribute), getattr(theirs, attribute), rtol=1e-6, atol=1e-9)
    assert getattr(mine, "l1_ratio_", None) == getattr(theirs, "l1_ratio_", None)


def test_tall_folds_come_from_one_read(monkeypatch):
    read, summarise = [], Block._summarise
    monkeypatch.setattr(
        Block, "_summarise", lambda b, kind: read.append(b.n_rows) or summarise(b, kind)
    )
    monkeypatch.setattr(designs.Design, "_at", None)
    ours.LassoCV(cv=7).fit(*data(1000, 10))
    assert sum(read) == 1000


def test_errors_that_are_far_below_the_targets():
    X, alphas = data(50, 4)[0], [1e-7, 1e-9]
    y = X @ [1.0, 2, 0, 3]
    fits = [ours.Lasso(alpha).fit(X[10:], y[10:]) for alpha in alphas]
    expected = [np.mean((fit.predict(X[:10]) - y[:10]) ** 2) for fit in fits]
    assert_allclose(ours.LassoCV(alphas=alphas).fit(X, y).mse_path_[:, 0], expected, rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-170, 1e140])
def test_cross_validation_in_any_units(unit):
    X, y = data(50, 6)
    expected, found = (ours.LassoCV().fit(X * size, y) for size in (1, unit))
    assert_allclose(found.mse_path_, expected.mse_path_)
    assert_allclose(found.coef_ * unit, expected.coef_)
    heavy = ours.ElasticNetCV().fit(X, y, np.full(50, unit))
    assert_allclose(heavy.coef_, ours.ElasticNetCV().fit(X, y).coef_)


def test_groups_for_the_splitter():
    (X, y), groups = data(40, 4), np.arange(40) % 5
    with config_context(enable_metadata_routing=True):
        mine, theirs = both("LassoCV", X, y, cv=GroupKFold(3), params={"groups": groups})
    assert_allclose(mine.mse_path_, theirs.mse_path_)
    assert_allclose(ours.LassoCV(cv=GroupKFold(3)).fit(X, y, groups=groups).coef_, mine.coef_)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("alpha", [None, 3.0, [3.0, 30.0]], ids=str)
def test_positive_coefficients(alpha, convert):
    X, y = data(50, 6)
    y, options = np.column_stack([y, -y]), {} if alpha is None else {"alpha": np.array(alpha)}
    name = "LinearRegression" if alpha is None else "Ridge"
    theirs = getattr(linear_model, name)(positive=True, tol=1e-14, **options).fit(X, y)
    mine = getattr(ours, name)(positive=True, **options)
    assert_allclose(mine.fit(convert(X), y).coef_, theirs.coef_, atol=1e-6)
    mine.fit(convert(X[:20]), y[:20]).partial_fit(convert(X[20:]), y[20:])
    assert_allclose(mine.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(mine.intercept_, theirs.intercept_, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ours.Lasso(-1), "alpha must be finite and at least 0"),
        (ours.ElasticNet(l1_ratio=2), "l1_ratio must be at most 1"),
        (ours.ElasticNetCV(l1_ratio=0), "give the alphas"),
        (ours.LassoCV(alphas=[]), "alphas is empty"),
        (ours.LassoCV(cv=[([0, 1], [])]), "each with rows"),
        (ours.LassoCV(cv=40), "n_splits=40"),
    ],
    ids=str,
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data(20, 3))


@pytest.mark.parametrize("model", [ours.Lasso(), ours.LassoCV()], ids=str)
def test_a_bad_value_is_named(model):
    (X, y), weights = data(20, 3), np.ones(20)
    weights[17] = np.nan
    with pytest.raises(ValueError, match=r"sample_weight.*row 17"):
        model.fit(X, y, weights)


def test_a_fold_without_weight_is_named():
    with pytest.raises(ValueError, match="all the test rows of fold 0"):
        ours.LassoCV().fit(*data(20, 3), np.arange(20) >= 4)

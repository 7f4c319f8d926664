import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from exact import assert_alike
from numpy.testing import assert_allclose
from routes import conditioned, regression
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import gdcore
from gdcore import sklearn as ours

ESTIMATORS = [ours.LinearRegression(), ours.Ridge(), ours.RidgeCV(), ours.GDRegressor()]
X, Y = regression(80, 5)
TARGETS = {"flat": Y, "column": Y[:, None], "three": np.column_stack([Y, Y**2, np.sin(Y)])}
ALPHAS = [1e-3, 0.3, 10.0, 1e3]


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV"])
def test_the_same_arguments(name):
    theirs = getattr(linear_model, name)().get_params()
    current = {key for key, value in theirs.items() if value != "deprecated"}
    assert current <= getattr(ours, name)().get_params().keys()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_rows", [80, 4])
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LinearRegression", {}),
        ("Ridge", {"alpha": 3}),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True}),
        ("RidgeCV", {"alphas": ALPHAS, "alpha_per_target": True}),
        (
            "RidgeCV",
            {"alphas": ALPHAS, "scoring": "neg_mean_absolute_error", "store_cv_results": True},
        ),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 2}),
    ],
)
def test_the_same_attributes(name, options, target, n_rows, fit_intercept, weighted):
    data = X[:n_rows], TARGETS[target][:n_rows], np.linspace(0.5, 3, n_rows) if weighted else None
    mine, theirs = (
        getattr(m, name)(fit_intercept=fit_intercept, **options).fit(*data)
        for m in (ours, linear_model)
    )
    for key in (
        "coef_",
        "intercept_",
        "rank_",
        "singular_",
        "alpha_",
        "best_score_",
        "cv_results_",
    ):
        if hasattr(theirs, key):
            assert np.shape(getattr(mine, key)) == np.shape(getattr(theirs, key)), key
            assert_allclose(
                getattr(mine, key), getattr(theirs, key), rtol=1e-6, atol=1e-9, err_msg=key
            )
    assert_alike(mine.predict(X), theirs.predict(X), rtol=1e-6)


def test_a_penalty_for_each_target():
    mine, theirs = (
        m.Ridge(np.array([1, 50, 1])).fit(X, TARGETS["three"]) for m in (ours, linear_model)
    )
    assert_allclose(mine.coef_, theirs.coef_)


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("shape", [(25, 4), (9, 30)])
def test_leave_one_out_equals_refitting(shape, wrap):
    X, y = regression(*shape)
    X[:, 0], X[:, 1] = 1e5 * X[:, 0], X[:, 2]
    alphas = [1e-9, 1.0]
    found = ours.RidgeCV(alphas, store_cv_results=True).fit(wrap(X), y).cv_results_
    for i, k in np.ndindex(found.shape):
        rest = gdcore.fit(np.delete(X, i, 0), np.delete(y, i), ridge=alphas[k])
        assert found[i, k] == pytest.approx((rest.predict(X[[i]])[0] - y[i]) ** 2, rel=1e-7)


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("kind", ["plain", "dependent", "ill", "huge"])
@pytest.mark.parametrize(
    "estimator", [ours.LinearRegression(), ours.Ridge(2.0, fit_intercept=False)], ids=str
)
def test_partial_fit_adds_rows(estimator, kind, first):
    X, y = conditioned(80, 5, 1e6 if kind == "ill" else 3, 1)
    X = {"dependent": np.column_stack([X, X[:, 0] + X[:, 1]]), "huge": X * 1e70}.get(kind, X)
    parts, whole = (type(estimator)(**estimator.get_params()) for _ in range(2))
    getattr(parts, first)(X[:30], y[:30])
    parts = (
        pickle.loads(pickle.dumps(parts))
        .partial_fit(X[30:31], y[30:31])
        .partial_fit(X[31:], y[31:])
    )
    assert_allclose(parts.coef_, whole.fit(X, y).coef_, rtol=1e-7)
    assert_allclose(parts.fit(X, y).coef_, whole.coef_, rtol=0)


@pytest.mark.parametrize("estimator", [ours.LinearRegression, ours.Ridge])
def test_positive_is_refused(estimator):
    with pytest.raises(ValueError, match="positive=True"):
        estimator(positive=True).fit(X, Y)


def test_partial_fit_refuses_what_fit_did_not_keep():
    for estimator, n_rows in [(ours.LinearRegression(fit_intercept=False), 80), (ours.Ridge(), 3)]:
        estimator.fit(X[:n_rows], Y[:n_rows]).set_params(fit_intercept=True)
        with pytest.raises(ValueError, match="from the first batch on"):
            estimator.partial_fit(X, Y)


def test_pipeline_in_a_parallel_search():
    frame = pd.DataFrame(X, columns=list("abcde"))
    mine, theirs = (
        GridSearchCV(
            make_pipeline(StandardScaler(), m.Ridge()), {"ridge__alpha": ALPHAS}, n_jobs=2
        ).fit(frame, Y)
        for m in (ours, linear_model)
    )
    assert_allclose(mine.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_weighted_folds_under_metadata_routing():
    from sklearn import config_context

    weights = 1 + np.arange(len(Y)) % 3
    expected = ours.RidgeCV(cv=3).fit(X, Y, sample_weight=weights)
    with config_context(enable_metadata_routing=True):
        routed = ours.RidgeCV(cv=3).fit(X, Y, sample_weight=weights)
    assert (routed.alpha_, routed.best_score_) == (expected.alpha_, expected.best_score_)

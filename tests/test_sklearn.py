import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from exact import assert_alike
from numpy.testing import assert_allclose
from routes import conditioned, regression
from sklearn import clone, config_context, linear_model
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import gdcore
from gdcore import sklearn as ours

ESTIMATORS = [ours.LinearRegression(), ours.Ridge(), ours.RidgeCV(), ours.GDRegressor()]
ESTIMATORS += [ours.Lasso(), ours.ElasticNet(), ours.LinearRegression(positive=True)]
OF_ONE_TARGET = [ours.LassoCV(alphas=9), ours.ElasticNetCV(alphas=9)]
X, Y = regression(80, 5)
TARGETS = {"flat": Y, "column": Y[:, None], "three": np.column_stack([Y, Y**2, np.sin(Y)])}
ALPHAS = [1e-3, 0.3, 10.0, 1e3]


@parametrize_with_checks(ESTIMATORS + OF_ONE_TARGET)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS + OF_ONE_TARGET, ids=str)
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


@pytest.mark.parametrize("alpha", [None, 2.0, [2.0, 0.5]], ids=str)
@pytest.mark.parametrize(
    ("n", "d", "density"),
    [(3, 9, 1), (40, 400, 1), (3000, 150, 1), (4000, 30, 0.1), (300, 80, 0.05), (900, 6000, 0.002)],
)
def test_partial_fit_continues_any_fit(n, d, density, alpha):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2 * n, d)) + 1, rng.normal(size=(2 * n, 2))
    X = X if density == 1 else scipy.sparse.csr_array(X * (rng.random(X.shape) < density))
    make = ours.LinearRegression if alpha is None else partial(ours.Ridge, alpha)
    first = X[:n].copy()
    parts = make(fit_intercept=False).fit(first, y[:n]).set_params(fit_intercept=True)
    first *= 0  # the estimator may not depend on its input afterwards
    parts = pickle.loads(pickle.dumps(parts)).partial_fit(X[n:], y[n:])
    assert_allclose(parts.coef_, make().fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("d", [5, 200, 6000])
def test_a_penalty_for_each_target_equals_separate_fits(d):
    X = scipy.sparse.random_array((80, d), density=0.3, random_state=0)
    alphas, y = [30, 0.1, 30], TARGETS["three"]
    together = ours.Ridge(alphas).fit(X, y)
    for t, alpha in enumerate(alphas):
        alone = gdcore.fit(X, y[:, t], ridge=alpha)
        assert_allclose(together.coef_[t], alone.coef, atol=1e-10 * abs(alone.coef).max())
        assert together.intercept_[t] == pytest.approx(alone.intercept)


def test_in_ransac():
    y = X @ np.arange(5.0) + 100 * (np.arange(80) < 8)
    ransac = linear_model.RANSACRegressor(ours.LinearRegression(), random_state=0).fit(X, y)
    assert_allclose(ransac.estimator_.coef_, np.arange(5), atol=1e-9)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_labelled_inputs(estimator):
    import xarray as xr

    frame, y = (
        pd.DataFrame(X, columns=list("abcde")),
        pd.DataFrame(TARGETS["three"]).add_prefix("y"),
    )
    model = clone(estimator).fit(frame, y)
    assert model.score(frame, y.iloc[:, ::-1]) == model.score(frame, y)
    assert_allclose(model.predict([frame.iloc[3][::-1]]), model.predict(frame[3:4]))
    for call in (model.score, model.fit):
        with pytest.raises(ValueError, match="same index labels"):
            call(frame, y[::-1])
    labelled = clone(estimator).fit(xr.DataArray(X), xr.DataArray(Y), xr.DataArray(np.ones(80)))
    assert type(labelled.intercept_) is np.float64
    assert_allclose(labelled.predict(xr.DataArray(X)), clone(estimator).fit(X, Y).predict(X))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_dask_frames_and_numbered_columns(estimator):
    import dask.dataframe as dd

    frame, y = pd.DataFrame(X), pd.DataFrame(TARGETS["three"]).add_prefix("y")
    model = clone(estimator).fit(frame, y)
    lazy, lazy_y = (dd.from_pandas(values, npartitions=3) for values in (frame, y))
    assert model.score(lazy[[4, 3, 2, 1, 0]], lazy_y) == pytest.approx(model.score(X, y))
    with pytest.raises(ValueError, match="same index labels"):
        model.fit(lazy.map_partitions(lambda part: part[::-1]), lazy_y)


def test_partial_fit_remembers_that_the_first_rows_were_whole():
    year = np.repeat(np.arange(2020.0, 2025), 20)
    X, y = np.float32([year, year**2]).T, (year - 2022) ** 2
    model = ours.LinearRegression().fit(X[:20], y[:20]).partial_fit(X[20:], y[20:])
    assert_allclose(model.coef_, [-4044, 1])


@pytest.mark.parametrize("amount", [1e4, 1e8, 1e10])
def test_leave_one_out_with_a_large_value_in_a_column_of_zeros(amount):
    X, y = regression(40, 3)
    X = np.column_stack([X, amount * (np.arange(40) == 7)])
    found = ours.RidgeCV([0.1], store_cv_results=True).fit(X, y).cv_results_
    assert_allclose(found[:, 0], errors_by_refitting(X, y, 0.1) ** 2, rtol=1e-6)


def errors_by_refitting(X, y, alpha, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    others = (weights * (np.arange(len(y)) != i) for i in range(len(y)))
    fits = (gdcore.fit(X, y, sample_weight=rest, ridge=alpha) for rest in others)
    return y - [fit.predict(X[[i]])[0] for i, fit in enumerate(fits)]


@pytest.mark.parametrize("wild", [1e3, 1e5, 9_999_999, 1e10, 1e20])
@pytest.mark.parametrize(
    ("n", "d", "columns"), [(30, 1, [0]), (40, 4, [2]), (40, 4, [0, 1]), (8, 20, [3])]
)
def test_leave_one_out_at_a_leverage_near_one(n, d, columns, wild):
    X, y = regression(n, d)
    X[5, columns] = min(wild, 1e7) if len(columns) > 1 or d > n else wild
    X = np.column_stack([X, np.arange(n) == 2])  # and a row of leverage exactly one
    found = ours.RidgeCV([1e-9, 1.0], store_cv_results=True).fit(X, y).cv_results_
    for k, alpha in enumerate([1e-9, 1.0]):
        assert_allclose(found[:, k], errors_by_refitting(X, y, alpha) ** 2, rtol=1e-5)


@pytest.mark.parametrize("scoring", [None, "r2"])
@pytest.mark.parametrize("shape", [(30, 3), (12, 20)])
def test_leave_one_out_with_weightless_rows(shape, scoring):
    X, y = regression(*shape)
    weights = np.arange(len(y)) % 3.0
    X[0], y[0] = 1e300, -1e300
    search = ours.RidgeCV([0.1, 5.0], scoring=scoring, store_cv_results=True)
    kept = weights > 0
    found, dropped = (
        clone(search).fit(X[rows], y[rows], weights[rows]) for rows in (slice(None), kept)
    )
    assert (found.alpha_, found.best_score_) == pytest.approx((dropped.alpha_, dropped.best_score_))
    assert_allclose(found.cv_results_[kept], dropped.cv_results_)
    held_out = gdcore.fit(X, y, sample_weight=weights, ridge=5.0).predict(X[[3]])[0]
    assert found.cv_results_[3, 1] == pytest.approx(held_out if scoring else 0)


@pytest.mark.parametrize("routing", [False, True])
def test_folds_of_groups(routing):
    groups = np.arange(80) % 7
    expected = ours.RidgeCV(ALPHAS, cv=list(GroupKFold(3).split(X, Y, groups))).fit(X, Y)
    with config_context(enable_metadata_routing=routing):
        found = ours.RidgeCV(ALPHAS, cv=GroupKFold(3)).fit(X, Y, groups=groups)
        with pytest.raises((ValueError, TypeError), match="groups"):
            ours.RidgeCV(ALPHAS).fit(X, Y, groups=groups)
    assert (found.alpha_, found.best_score_) == (expected.alpha_, expected.best_score_)


@pytest.mark.parametrize("cv", [None, GroupKFold(3)], ids=str)
def test_metadata_is_routed_through_a_pipeline_as_in_scikit_learn(cv):
    params = {"sample_weight": np.linspace(1, 3, 80), "importance": 1.0 + np.arange(80) % 4}
    params |= {"groups": np.arange(80) % 7} if cv else {}
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(r2_score).set_score_request(sample_weight="importance")
        mine, theirs = (
            make_pipeline(
                m.RidgeCV(ALPHAS, cv=cv, scoring=scorer).set_fit_request(sample_weight=True)
            ).fit(X, Y, **params)[0]
            for m in (ours, linear_model)
        )
    assert (mine.alpha_, mine.best_score_) == pytest.approx((theirs.alpha_, theirs.best_score_))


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
    weights = 1 + np.arange(len(Y)) % 3
    expected = ours.RidgeCV(cv=3).fit(X, Y, sample_weight=weights)
    with config_context(enable_metadata_routing=True):
        routed = ours.RidgeCV(cv=3).fit(X, Y, sample_weight=weights)
    assert (routed.alpha_, routed.best_score_) == (expected.alpha_, expected.best_score_)

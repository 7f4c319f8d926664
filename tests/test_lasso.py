"""Fits with an L1 penalty or bounds meet their optimality conditions, by every route."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from exact import rational, solve_consistent
from numpy.testing import assert_allclose, assert_array_equal
from routes import ROUTES, conditioned, regression
from sklearn.datasets import load_diabetes
from sklearn.linear_model import lars_path

import gdcore
from gdcore._cli import main
from gdcore._lasso import designs, nearest, working_set

SOURCES = ["auto", "fortran", "sparse", "pandas", "polars", "chunks", "dask", "read once"]


@pytest.fixture(params=["products", "working sets", "sparse columns"])
def fit(request, monkeypatch):
    """Each way of giving the solver its columns, even for small data."""
    monkeypatch.setattr(designs, "prefers_products", lambda *_: request.param == "products")
    monkeypatch.setattr(working_set, "LEAST_CANDIDATES", 2)
    monkeypatch.setattr(working_set, "MOST_NEAR", 20)
    convert = scipy.sparse.csr_array if request.param == "sparse columns" else np.asarray
    return lambda X, *rest, by=gdcore.fit, **options: by(convert(X), *rest, **options)


def centred(X, y, weights, result):
    w = np.ones(len(y), np.longdouble) if weights is None else weights.astype(np.longdouble)
    means = [result.fit_intercept * (w @ values) / w.sum() for values in (X, y)]
    return X - means[0], y - means[1], w, means


def assert_optimal(X, y, result, weights=None):
    """To 1e-10 of the penalty; or, for a column without one, to 1e-13 of its greatest slope."""
    Z, z, w, (x_mean, y_mean) = centred(X, y, weights, result)
    coef, l1, (lower, upper) = result.coef, result.l1, result.bounds or (-np.inf, np.inf)
    assert result.converged and ((lower <= coef) & (coef <= upper)).all()
    residuals = Z @ coef - z
    slope = 2 * (w * residuals) @ Z + 2 * result.ridge * coef
    up = np.where(coef < upper, np.where(coef < 0, l1, -l1) - slope, 0)
    down = np.where(coef > lower, np.where(coef > 0, l1, -l1) + slope, 0)
    size = np.sqrt(w @ z**2 + w @ Z**2 @ coef**2)
    allowed = np.where(l1 > 0, 1e-10 * l1, 1e-13 * size * np.sqrt(w @ Z**2) + 1e-300)
    assert (np.maximum(up, down) <= allowed).all()
    assert_allclose(result.intercept, y_mean - x_mean @ coef, atol=1e-10)
    loss = w @ residuals**2 + (result.ridge * coef**2 + l1 * abs(coef)).sum()
    assert_allclose(result.loss, loss / 2 / w.sum(), rtol=1e-9, atol=1e-24)


def exact_on_the_same_faces(X, y, result):
    """In rational arithmetic, with the coefficients at zero or on a bound held there."""
    coef, (lower, upper) = result.coef, result.bounds or (-np.inf, np.inf)
    is_free = (lower < coef) & (coef < upper) & ((coef != 0) | (result.l1 == 0))
    Z, z = (values - values.sum(0) / len(y) for values in (rational(X), rational(y)))
    z, Z = z - Z @ rational(coef * ~is_free), Z[:, is_free]
    slopes = rational((result.l1 * np.sign(coef))[is_free]) / 2
    exact = coef.copy()
    exact[is_free] = solve_consistent(Z.T @ Z, Z.T @ z - slopes)[0]
    return exact


def users_data(n, seed=0):
    """Lags, counts, money and a full one-hot coding."""
    rng = np.random.default_rng(seed)
    series = np.cumsum(rng.normal(size=n + 5))
    lags = np.column_stack([series[k : n + k] for k in range(5)])
    others = rng.poisson(2, (n, 3)), rng.lognormal(3, 1, n), np.eye(4)[rng.integers(4, size=n)]
    X = np.column_stack([lags, *others])
    return X, X @ (rng.normal(size=13) / (0.1 + X.std(0))) + rng.normal(size=n)


PER_COLUMN = np.arange(13) % 3
TERMS = [
    {"l1": 30.0},
    {"l1": 30.0, "ridge": 5.0, "fit_intercept": False},
    {"l1": 20.0 * PER_COLUMN, "ridge": 1.0 * (PER_COLUMN == 1)},
    {"bounds": (0, None)},
    {"bounds": (0.01, 0.3), "l1": 5.0},
    {"bounds": (-0.1 * PER_COLUMN, np.where(PER_COLUMN == 2, np.inf, 0)), "l1": 1.0},
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("terms", TERMS, ids=lambda terms: "-".join(terms))
@pytest.mark.parametrize("source", SOURCES)
def test_every_source(source, terms, weighted):
    X, y = users_data(120)
    weights = 1.0 * (np.arange(120) % 4) if weighted else None
    result = ROUTES[source][0](X, y, sample_weight=weights, **terms)
    assert result.method == "active_set"
    assert_optimal(X, y, result, weights)
    assert_allclose(result.coef, gdcore.fit(X, y, sample_weight=weights, **terms).coef, atol=1e-11)


@pytest.mark.parametrize("n_rows", [120, 8])
@pytest.mark.parametrize("terms", TERMS, ids=lambda terms: "-".join(terms))
def test_every_design(fit, kernel, terms, n_rows):
    X, y = users_data(n_rows)
    assert_optimal(X, y, fit(X, y, **terms))


def test_the_lars_path_on_the_diabetes_data(fit):
    X, y = load_diabetes(return_X_y=True)
    alphas, _, expected = lars_path(X, y - y.mean(), method="lasso")
    expected[abs(expected) < 1e-10] = 0
    found = np.array([fit.coef for fit in fit(X, y, 2 * len(y) * alphas, by=gdcore.lasso_path)])
    assert_allclose(found, expected.T, atol=1e-8)
    assert_array_equal(abs(found) > 1e-10, expected.T != 0)


@pytest.mark.parametrize("options", [{}, {"ridge": 0.5}, {"bounds": (0, 0.2)}], ids=str)
@pytest.mark.parametrize(("n", "d"), [(200, 30), (30, 400)])
def test_the_default_path(fit, n, d, options):
    X, y = regression(n, d, correlation=0.8)
    X = X / X.std(0)
    fits = fit(X, y, by=gdcore.lasso_path, **options)
    assert len(fits) == 100 and not fits[0].coef.any() and fits[1].coef.any()
    assert_allclose(fits[-1].l1 / fits[0].l1, 1e-3 if n > d else 1e-2)
    assert fit(X, y, l1=fits[0].l1 * (1 - 1e-9), **options).coef.any()
    for result in fits:
        assert_optimal(X, y, result)


def test_a_path_in_any_order_with_several_targets(fit):
    X, y = regression(20, 60)
    targets, l1s = np.column_stack([y, np.sin(y)]), [1.0, 100.0, 0.1, 1.0]
    for l1, result in zip(l1s, fit(X, targets, l1s, by=gdcore.lasso_path), strict=True):
        assert result.l1 == l1
        assert_allclose(result.coef, [gdcore.fit(X, y, l1=l1).coef for y in targets.T], atol=1e-9)
    assert gdcore.lasso_path(X, y, []) == []


@pytest.mark.parametrize("terms", [{"bounds": (-1e3, None)}, {"l1": 1e-9}], ids=str)
@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("condition", [1e2, 1e5, 1e9])
def test_every_digit_of_ill_conditioned_columns(fit, condition, noise, terms):
    X, y = conditioned(40, 6, condition, noise)
    result = fit(X, y, **terms)
    exact = exact_on_the_same_faces(X, y, result)
    assert result.converged
    assert np.linalg.norm((result.coef - exact) * X.std(0)) < 1e-12 * np.linalg.norm(
        exact * X.std(0)
    )


def test_idle_bounds_give_the_plain_fit(fit):
    rng = np.random.default_rng(0)
    year, x = rng.integers(1990, 2020, 50), rng.normal(size=50)
    near = x + 1e-8 * rng.normal(size=50)
    for X in (
        np.c_[year, year**2, year**3],
        np.c_[x, near],
        np.c_[x, 12 * x],
        regression(50, 90)[0],
    ):
        y = x + 1e-6 * np.sin(year)
        assert_allclose(fit(1.0 * X, y, bounds=(-1e9, 1e9)).coef, gdcore.fit(X, y).coef, rtol=1e-8)


def test_non_negative_least_squares(fit):
    X, y = regression(300, 40, correlation=0.9)
    found, expected = fit(X, y, bounds=(0, None), fit_intercept=False), scipy.optimize.nnls(X, y)[0]
    assert_allclose(found.coef, expected, atol=1e-11)
    assert_array_equal(found.coef == 0, expected == 0)


def test_exact_zeros_of_an_exact_fit(fit):
    X, coef = regression(60, 12, correlation=0.5)[0], 1.0 * (np.arange(12) % 4 == 0)
    assert_array_equal(fit(X, X @ coef, bounds=(0, None)).coef != 0, coef)


def test_copies_share_equally_and_constants_get_nothing(fit):
    X, y = regression(50, 4)
    alone = gdcore.fit(X, y, l1=3.0).coef
    result = fit(np.c_[X, X[:, 0], -X[:, 1], np.full(50, 7.0), np.zeros(50)], y, l1=3.0)
    assert_allclose(result.coef[:6], [*alone[:2] / 2, *alone[2:], alone[0] / 2, -alone[1] / 2])
    assert not result.coef[6:].any()
    assert fit(np.c_[X, np.ones(50)], y, bounds=(0.5, None)).coef[4] == 0.5


def test_the_larger_of_two_units_takes_all(fit):
    x, y = regression(50, 1)
    coef = fit(np.c_[x, 12 * x], y, l1=1.0).coef
    assert coef[0] == 0 and coef[1] == pytest.approx(gdcore.fit(12 * x, y, l1=1.0).coef[0])


def test_the_shortest_of_tied_levels(fit):
    levels, means = np.arange(40) % 4, np.array([0.0, 1, 3, 10])
    X, y = np.eye(4)[levels], means[levels]
    assert_allclose(fit(X, y, bounds=(0, None)).coef, means, atol=1e-14)
    assert_allclose(fit(X, y, bounds=(-5, None)).coef, means - 3.5)
    # Any intercept between the middle two levels has the same penalty.
    assert_allclose(fit(X, y, l1=2.0).coef, [-2.8, -1.8, 0, 7], atol=1e-14)


def test_the_shortest_of_many_exact_fits(fit):
    X, y = regression(6, 60)
    result = fit(X, y, bounds=(0, None), fit_intercept=False)
    assert_allclose(X @ result.coef, y)
    is_used = result.coef > 0  # the shortest is the positive part of a combination of the rows
    multipliers = np.linalg.lstsq(X.T[is_used], result.coef[is_used])[0]
    assert is_used.sum() > 6
    assert_allclose(result.coef, np.maximum(multipliers @ X, 0), atol=1e-12)


def test_a_penalty_that_zeroes_everything(fit):
    X, y = regression(30, 5)
    result = fit(X, y, l1=1e300)
    assert not result.coef.any() and result.intercept == pytest.approx(y.mean())
    assert not fit(X, np.full(30, 0.1), l1=1e-300, bounds=(0, 1)).coef.any()


@pytest.mark.parametrize(("of_X", "of_y"), [(1e-170, 1), (1e160, 1e100), (1, 1e-170), (1e-8, 1e-8)])
def test_no_rule_has_units(fit, of_X, of_y):
    X, y = users_data(60)
    expected, unit = gdcore.fit(X, y, l1=4.0, bounds=(-0.2, 0.3)), of_y / of_X
    result = fit(X * of_X, y * of_y, l1=4.0 * of_X * of_y, bounds=(-0.2 * unit, 0.3 * unit))
    assert_allclose(result.coef / unit, expected.coef, atol=1e-12)
    assert_array_equal(result.coef == 0.3 * unit, expected.coef == 0.3)
    assert_array_equal(result.coef == 0, expected.coef == 0)
    assert_allclose(result.loss, expected.loss * of_y * of_y)


@pytest.mark.parametrize("options", [{"l1": 0.3}, {"l1": 0.3, "ridge": 1e-3}, {"l1": 3.0}], ids=str)
def test_rare_words(options):
    """Too many are in use for a factor, and those that occur in one text alone are copies."""
    rng = np.random.default_rng(0)
    cells = np.repeat(np.arange(1500), 6), (4000 * rng.random(9000) ** 2).astype(int)
    X, y = scipy.sparse.csr_array((np.ones(9000), cells), (1500, 4000)), rng.normal(size=1500)
    result, dense = gdcore.fit(X, y, **options), X.toarray()
    assert_optimal(dense, y, result)
    order = rng.permutation(4000)
    assert_allclose(gdcore.fit(X[:, order], y, **options).coef, result.coef[order], atol=1e-9)


def test_far_more_columns_in_use_than_rows():
    X, y = regression(20, 1500)
    assert_optimal(X, y, gdcore.fit(X, y, bounds=(0, None), ridge=10.0))


def test_steep_columns_among_many():
    X, y = regression(30, 300)
    X[:, 0] += 1e9
    assert_allclose(gdcore.fit(X, y, l1=5.0).coef, gdcore.fit(X - X[0], y, l1=5.0).coef, atol=1e-11)


def test_working_sets_of_chunks(monkeypatch):
    monkeypatch.setattr(designs, "MOST_STREAMED_COLUMNS", 0)
    X, y = regression(100, 400)
    assert_optimal(X, y, ROUTES["chunks"][0](X, y, l1=300.0))


def test_a_warm_start_and_too_few_steps(fit):
    X, y = regression(60, 30, correlation=0.99)
    result = fit(X, y, l1=0.1)
    assert_allclose(fit(X, y, l1=0.1, coef_init=-5 * result.coef).coef, result.coef, atol=1e-10)
    with pytest.warns(gdcore.ConvergenceWarning, match="active set ran out of steps"):
        assert fit(X, y, l1=0.1, max_iter=1).stop_reason == "max_iter"


def test_labels_levels_and_fixed_effects():
    X, y = regression(90, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(
        shop=np.array(list("pqr"))[np.arange(90) % 3]
    )
    dummies, l1 = np.eye(3)[np.arange(90) % 3], pd.Series({"c": 9.0, "a": 0.0, "b": 1e5})
    found = gdcore.fit(frame, y, absorb="shop", l1=l1)
    expected = gdcore.fit(np.c_[X, dummies], y, l1=[0, 1e5, 9, 0, 0, 0])
    assert_allclose(found.predict(frame), expected.predict(np.c_[X, dummies]))
    assert_optimal(np.c_[X, dummies[:, 1:]], y, gdcore.fit(frame, y, l1=2.0))
    for name in ("l1", "ridge"):
        with pytest.raises(ValueError, match=f"{name} has a value for 'A', which is no column"):
            gdcore.fit(frame[["a", "b", "c"]], y, **{name: l1.rename({"a": "A"})})
    accumulated = gdcore.Accumulator().update(X, y).solve(columns=[2, 0], bounds=(0, [1, 0.1]))
    assert_optimal(X[:, [2, 0]], y, accumulated)


def test_files_and_saved_models(tmp_path, capsys):
    X, y = users_data(80)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(table := tmp_path / "t.csv", index=False)
    assert_optimal(X, y, gdcore.fit_file(table, l1=10.0))
    saved = tmp_path / "model.json"
    assert main(["fit", str(table), "--l1", "10", "--bounds", "-0.2,", "--output", str(saved)]) == 0
    assert "L1: 10, which leaves" in (shown := capsys.readouterr().out)
    assert "Bounds: lower -0.2, upper inf" in shown
    assert json.loads(saved.read_text())["bounds"] == [-0.2, "inf"]
    assert_optimal(X, y, gdcore.load(saved))
    gdcore.fit(X, y, **TERMS[-1]).save(saved)
    assert_optimal(X, y, gdcore.load(saved))
    with pytest.raises(ValueError, match="many fits do not offer l1"):
        gdcore.fit_file(table, by="x9", l1=1.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1": -1.0}, "l1 must be finite and at least 0"),
        ({"l1": [1, np.inf]}, "l1 must be finite"),
        ({"l1": np.nan}, "l1 must be a number, and not NaN"),
        ({"l1": "1"}, "l1 must be a number"),
        ({"l1": [1, 2, 3]}, "l1 has 3 values but X has 2 columns"),
        ({"bounds": 0}, r"bounds must be \(lower, upper\)"),
        ({"bounds": [(0, None), (0, None)]}, r"bounds must be \(lower, upper\)"),
        ({"l1": pd.Series([1, 2]), "bounds": (pd.Series([0, 1], [1, 0]), 2)}, "different labels"),
        ({"bounds": (1, 0)}, "bounds are crossed: the lower, 1.0"),
        ({"bounds": ([0, 2], 1)}, "bounds are crossed for column 1"),
        ({"bounds": ([0, 0], [1, 1, 1])}, "2 lower values but 3 upper"),
        ({"bounds": (np.inf, None)}, "bounds leave no finite value"),
        ({"bounds": (1e200, None)}, "bounds hold the fit so far"),
        ({"l1": 1, "cov_type": "HC1"}, "cov_type cannot be used with l1 or bounds"),
        ({"bounds": (0, 1), "method": "gd"}, "method='gd' cannot take l1 or bounds"),
        ({"l1": 1, "callback": print}, "callback cannot be used with l1"),
    ],
    ids=str,
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gdcore.fit(*regression(10, 2), **options)


def test_a_bad_value_is_named(fit):
    X, y = regression(10, 30)
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match="row 7, column 3"):
        fit(X, y, l1=1.0)


def test_no_penalty_and_no_bounds_is_the_plain_fit():
    X, y = regression(10, 2)
    result = gdcore.fit(X, y, l1=[0, 0], bounds=(None, [np.inf, None]))
    assert (result.method, result.l1, result.bounds) == ("closed_form", 0, None)


@pytest.mark.parametrize("l1", [1e-3, 1e-7])
def test_a_faint_penalty_on_wide_data_is_reached_by_short_falls(fit, l1):
    rng = np.random.default_rng(0)
    X, y = 1.0 * (rng.random((60, 500)) < 0.02), rng.normal(size=60)
    result = fit(X, y, l1=l1)
    assert result.converged and result.n_iter < 200
    assert_allclose(
        result.coef, fit(X, y, [1, 0.1, 0.01, l1], by=gdcore.lasso_path)[-1].coef, atol=1e-8
    )


@pytest.mark.parametrize("unit", [1e-200, 1e160])
def test_a_path_whose_penalties_are_beyond_range(unit):
    with pytest.raises(ValueError, match="rescale X or y"):
        gdcore.lasso_path(*(values * unit for values in regression(20, 3)))


@pytest.mark.parametrize("few_ties", [0, 400])
def test_ties_in_very_uneven_units(monkeypatch, fit, few_ties):
    monkeypatch.setattr(nearest, "FEW_TIES", few_ties)
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(size=(20, 90)) * 10.0 ** rng.choice([-2, 0, 4], 90), rng.normal(size=20)
    result, Z = fit(X, y, bounds=(0, None)), rational(X - X[0])[1:]
    assert_allclose(result.predict(X), y, atol=1e-9)
    used = Z[:, result.coef > 0]
    multipliers = solve_consistent(used @ used.T, rational(y - y[0])[1:])[0]
    assert_allclose(result.coef, np.maximum(multipliers @ Z, 0).astype(float), atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_a_path_breaks_ties_as_single_fits_do(seed):
    rng = np.random.default_rng(seed)
    X = 1.0 * rng.binomial(2, rng.uniform(0.02, 0.3, 60), (12, 60))[:, rng.integers(60, size=90)]
    y = 1.0 * rng.integers(4, size=12)
    for result in gdcore.lasso_path(X, y, bounds=(-0.2, 0.2))[::7]:
        alone = gdcore.fit(X, y, l1=result.l1, bounds=(-0.2, 0.2))
        assert_allclose(result.coef, alone.coef, atol=1e-9)


def test_ties_that_cannot_be_broken_are_reported(monkeypatch):
    monkeypatch.setattr(nearest, "FEW_TIES", 0)
    monkeypatch.setattr(nearest, "MOST_NEWTON_STEPS", 1)
    with pytest.warns(gdcore.ConvergenceWarning, match="not the shortest"):
        assert gdcore.fit(*regression(6, 60), bounds=(0, None)).stop_reason == "tied"


def test_a_wild_start_is_ignored():
    X, y = regression(30, 3)
    X = np.c_[X[:, 0], X]
    found = gdcore.fit(X, y, l1=2.0, coef_init=[1e30, -5e29, 0, 0])
    assert_allclose(found.coef, gdcore.fit(X, y, l1=2.0).coef)

"""One-hot designs that are solved as fixed effects give the dense answer."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import gdcore
from gdcore._solvers import costs, methods, one_hot


@pytest.fixture
def taken(monkeypatch):
    """Try the route however narrow X is, and record whether it served."""
    outcomes = []

    def solve(problem):
        outcomes.append(bool(solution := one_hot.solve_one_hot(problem)))
        return solution

    monkeypatch.setattr(costs, "ONE_HOT_PASSES", 0)
    monkeypatch.setattr(methods, "solve_one_hot", solve)
    return outcomes


def indicators(codes):
    return np.eye(codes.max() + 1)[codes]


def design(kind, rng, n=400):
    a, b, c = (rng.integers(count, size=n) for count in (70, 20, 5))
    A, B, C, x = *map(indicators, (a, b, c)), rng.normal(size=(n, 1))
    stamps = 1.7e9 + rng.integers(3e7, size=(n, 1))
    few = indicators((150 * rng.random(n) ** 3).astype(int))
    return np.hstack(
        {
            "one": [A],
            "two": [B, A],
            "three": [C, A, B],
            "baselines": [A[:, 1:], B[:, 1:], C[:, 1:]],
            "one baseline": [A, B[:, 1:]],
            "islands": [A, indicators(a % 6 * 3 + c % 3)],
            "islands and baselines": [A[:, 1:], indicators(a % 6 * 3 + c % 3)[:, 1:], B],
            "nested": [A, indicators(a // 4), B],
            "wider than tall": [indicators(rng.integers(900, size=n)), few],
            "numbers": [x, A, x > 1, B, 1e-7 * rng.poisson(1, (n, 1))],
            "absorbed": [A, B, np.sin(a)[:, None], 2013 + b[:, None], x, 7 + 0 * x],
            "repeated": [A, 1e6 * x, 12e6 * x, B],
            "tied within": [A, x, x + np.cos(a)[:, None], B],
            "timestamps": [A, B, stamps, stamps + rng.integers(3, size=(n, 1))],
            "absorbed timestamps": [A, B, stamps[a], x],
            "age, period and cohort": [A, B, indicators(a + b)],
            "nested in a later one": [A, B, indicators(b // 4)],
            "nested twice": [A, B, indicators(b // 2), indicators(b // 4)],
            "faintly tied": [A, B, np.round(1e8 * x), np.round(1e8 * x) + A[:, :1]],
            "start and end": [A, stamps[a], stamps[a] + 86400],
            "scaled": [2 * A, 3 * B],
        }[kind]
    )


SERVED = [
    *["one", "two", "three", "one baseline", "islands", "islands and baselines", "nested"],
    *["wider than tall", "numbers", "absorbed", "repeated", "tied within", "timestamps"],
    *["absorbed timestamps", "nested in a later one"],
]
DECLINED = ["age, period and cohort", "nested twice", "faintly tied", "scaled", "start and end"]


@pytest.mark.parametrize("kind", [*SERVED, *DECLINED, "baselines"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_dense_answer(taken, kind, fit_intercept, is_weighted):
    X = design(kind, rng := np.random.default_rng(0))
    exact = X @ (rng.normal(size=X.shape[1]) / (X.std(0) + 1))
    y = np.c_[exact, exact + rng.normal(size=len(X))]
    weights = rng.choice([0, 0.1, 1, 30], len(X)) if is_weighted else None
    options = {"sample_weight": weights, "fit_intercept": fit_intercept}
    result, dense = (gdcore.fit(M, y, **options) for M in (scipy.sparse.csr_array(X), X))
    if not is_weighted:
        needs_intercept = kind in ("baselines", "absorbed")
        assert taken == [fit_intercept if needs_intercept else kind in SERVED]
    assert (result.rank, result.has_constant) == (dense.rank, dense.has_constant)
    scale = X.std(0) if fit_intercept else np.linalg.norm(X, axis=0)
    errors, sizes = (
        np.linalg.norm(c * scale, axis=1) for c in (result.coef - dense.coef, dense.coef)
    )
    assert (errors <= 1e-11 * sizes).all()
    assert_allclose(result.loss, dense.loss, rtol=1e-9, atol=1e-20)


@pytest.mark.parametrize("kind", SERVED[:8])
@pytest.mark.parametrize("dtype", ["f8", "f4", "?"])
def test_the_pseudo_inverse(taken, kind, dtype):
    X = design(kind, rng := np.random.default_rng(1))
    y = rng.normal(size=len(X))
    result, centred = gdcore.fit(scipy.sparse.csc_array(X.astype(dtype)), y), X - X.mean(0)
    assert taken == [True] and result.rank == np.linalg.matrix_rank(centred)
    assert_allclose(result.coef, np.linalg.pinv(centred, 1e-10) @ (y - y.mean()), atol=1e-11)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_levels_of_a_frame(taken, fit_intercept):
    rng = np.random.default_rng(0)
    shop, day = (pd.Categorical(rng.integers(k, size=900), range(k + 1)) for k in (90, 7))
    frame = pd.DataFrame({"day": day, "price": rng.random(900), "shop": shop, "n": np.arange(900)})
    y = np.where(np.arange(900) % 50, rng.normal(size=900), np.nan)
    options = {"fit_intercept": fit_intercept, "missing": "drop"}
    result, dense = (gdcore.fit(frame, y, method=m, **options) for m in ("auto", "closed_form"))
    assert taken == [True] and result.rank == dense.rank
    assert_allclose(result.coef, dense.coef, atol=1e-11)


def test_timestamps_beside_many_thousands_of_levels():
    rng, n = np.random.default_rng(0), 30_000
    start = 1.7e9 + rng.integers(3e7, size=n)
    times = np.c_[start, start + rng.integers(60, size=n)]
    levels = scipy.sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) % 6000)))
    effects = np.arange(6000) % 5 - 2.0
    result = gdcore.fit(scipy.sparse.hstack([levels, times]), levels @ effects + times @ [-1, 1])
    assert result.converged and result.rank == 6001
    assert_allclose(result.coef, [*effects, -1, 1], atol=1e-9)


@pytest.mark.parametrize(("bad", "message"), [(0, "X has NaN at row 3"), (1, "y has NaN at row 3")])
def test_bad_values_are_named(taken, bad, message):
    X = design("numbers", np.random.default_rng(0))
    y = X.sum(1)
    (X[:, 0], y)[bad][3] = np.nan
    with pytest.raises(ValueError, match=message):
        gdcore.fit(scipy.sparse.csr_array(X), y)


@pytest.mark.parametrize("kind", DECLINED)
def test_other_ties_are_broken_by_steps_if_a_factor_is_dear(monkeypatch, kind):
    X = design(kind, rng := np.random.default_rng(0))
    y = rng.normal(size=len(X))
    monkeypatch.setattr(costs, "steps_for_ties", lambda schema: schema.n_stored and 1000)
    result, dense = gdcore.fit(scipy.sparse.csr_array(X), y), gdcore.fit(X, y)
    assert result.method == "cg" or kind in ("faintly tied", "start and end")
    assert_allclose(result.coef, dense.coef, atol=1e-10)


@pytest.mark.parametrize("gap", [3, 3600, 1e7])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_timestamps_beside_any_sparse_columns(monkeypatch, gap, fit_intercept):
    rng = np.random.default_rng(0)
    start = 1.7e9 + rng.integers(3e7, size=(400, 1))
    others = design("scaled", rng)[:, slice(None) if fit_intercept else slice(10, 80)]
    X = np.hstack([start, others, start + rng.integers(gap, size=(400, 1))])
    y, options = rng.normal(size=(400, 2)), {"fit_intercept": fit_intercept}
    dense = gdcore.fit(X, y, **options)
    monkeypatch.setattr(costs, "MOST_SPARSE_COLUMNS", 0)
    result = gdcore.fit(scipy.sparse.csr_array(X), y, **options)
    assert (result.method, result.converged) == ("cg", True)
    assert_allclose(result.coef, dense.coef, rtol=1e-8, atol=1e-11)
    assert_allclose([*result.intercept, result.loss], [*dense.intercept, dense.loss], rtol=1e-8)


def test_the_closed_form_with_many_tied_columns():
    X = design("three", rng := np.random.default_rng(0))
    y, centred = rng.normal(size=len(X)), X - X.mean(0)
    result = gdcore.fit(scipy.sparse.csr_array(X), y, method="closed_form")
    assert_allclose(result.coef, np.linalg.pinv(centred, 1e-10) @ (y - y.mean()), atol=1e-12)


@pytest.mark.parametrize(
    ("count", "density", "is_served"), [(64, 1, True), (65, 1, False), (40, 0.02, False)]
)
def test_many_other_columns(taken, count, density, is_served):
    rng = np.random.default_rng(0)
    others = rng.normal(size=(400, count)) * (rng.random((400, count)) < density)
    X, y = np.c_[design("one", rng), others], rng.normal(size=400)
    assert_allclose(
        gdcore.fit(scipy.sparse.csr_array(X), y).coef, gdcore.fit(X, y).coef, atol=1e-11
    )
    assert taken == [is_served]


@pytest.mark.parametrize("kind", ["exact", "rounded", "rounded within"])
@pytest.mark.parametrize("most_columns", [0, 5000])
def test_float32_ties_with_whole_numbers(monkeypatch, taken, kind, most_columns):
    rng = np.random.default_rng(0)
    a, x, y = rng.integers(70, size=400), *rng.normal(size=(2, 400))
    tied = {"exact": [np.sin(a)], "rounded": [x, 12 * x], "rounded within": [x, x + np.sin(a)]}
    X = np.column_stack([indicators(a) * (1 if "within" in kind else 2), *tied[kind]]).astype("f4")
    dense = gdcore.fit(X, y)
    monkeypatch.setattr(costs, "steps_for_ties", lambda schema: 1000)
    monkeypatch.setattr(costs, "MOST_SPARSE_COLUMNS", most_columns)
    atol = 1e-11 if most_columns or kind == "exact" else 1e-5
    assert_allclose(gdcore.fit(scipy.sparse.csr_array(X), y).coef, dense.coef, atol=atol)


def test_close_columns_that_have_no_effect(monkeypatch):
    rng = np.random.default_rng(0)
    others, start = rng.poisson(0.1, (400, 70)), 1.7e9 + rng.integers(3e7, size=400)
    X, coef = np.c_[others, start, start + rng.integers(100, size=400)], rng.integers(9, size=70)
    monkeypatch.setattr(costs, "MOST_SPARSE_COLUMNS", 0)
    error = gdcore.fit(scipy.sparse.csr_array(X), others @ coef).coef - [*coef, 0, 0]
    assert np.linalg.norm(error * X.std(0)) < 1e-11 * np.linalg.norm(coef * others.std(0))


def test_no_rank_comes_from_unfinished_effects(taken):
    X = design("absorbed", np.random.default_rng(0))
    result = gdcore.fit(scipy.sparse.csr_array(X), np.zeros(len(X)), max_iter=2)
    assert result.rank == np.linalg.matrix_rank(X - X.mean(0))

import numpy as np
import pytest
import scipy.sparse as sp
from exact import Exact
from numpy.testing import assert_allclose

import gdcore
from gdcore._solvers import costs, methods


def sparse_problem(n, d, per_row, seed=0):
    rng = np.random.default_rng(seed)
    places = np.repeat(np.arange(n), per_row), rng.integers(d, size=n * per_row)
    values = rng.standard_normal(n * per_row) * rng.lognormal(sigma=3, size=d)[places[1]]
    return sp.csr_array((values, places), (n, d)), rng.standard_normal(n)


X, Y = sparse_problem(400, 23, 3)
DENSE = gdcore.fit(X.toarray(), Y)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr", "lil", "dok"])
@pytest.mark.parametrize("family", ["array", "matrix"])
def test_every_format(kernel, kind, family):
    assert_allclose(gdcore.fit(getattr(sp, f"{kind}_{family}")(X), Y).coef, DENSE.coef, rtol=1e-11)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, bool])
@pytest.mark.parametrize("method", ["auto", "cg", "gd"])
def test_repeated_unsorted_read_only_entries(index_type, dtype, method):
    rng = np.random.default_rng(1)
    matrix = sp.csr_array((400, 23))
    matrix.data = rng.integers(1, 9, 2400).astype(dtype)
    matrix.indices = rng.integers(23, size=2400).astype(index_type)
    matrix.indptr = np.arange(0, 2401, 6, dtype=index_type)
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    expected = gdcore.fit(matrix.copy().toarray(), Y).coef
    assert_allclose(gdcore.fit(matrix, Y, method=method).coef, expected, atol=1e-10)


@pytest.mark.parametrize("bad", [-1, 400, 2**31 - 1])
@pytest.mark.parametrize(
    ("kind", "array"),
    [("csr", "indices"), ("csr", "indptr"), ("csc", "indices"), ("coo", "col"), ("bsr", "indices")],
)
def test_indices_out_of_range(kind, array, bad):
    matrix = X.asformat(kind, copy=True)
    getattr(matrix, array)[7] = bad
    with pytest.raises(ValueError, match="out of range"):
        gdcore.fit(matrix, Y)


def test_full_one_hot_coding():
    rng = np.random.default_rng(2)
    levels = rng.integers(150, size=(30_000, 2)) + np.array([0, 150])
    matrix = sp.csr_array((np.ones(60_000), (np.repeat(np.arange(30_000), 2), levels.ravel())))
    y = rng.standard_normal(30_000)
    result = gdcore.fit(matrix, y)
    assert result.rank == 298
    assert_allclose([result.coef[:150].sum(), result.coef[150:].sum()], 0, atol=1e-12)
    assert_allclose(matrix.T @ (result.predict(matrix) - y), 0, atol=1e-10)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_too_many_columns_to_factor(n_threads):
    matrix, y = sparse_problem(60_000, 6000, 8)
    twins = sp.hstack([matrix, 10 * matrix[:, :1], sp.csr_array((60_000, 1))]).tocsr()
    plain, tied = (gdcore.fit(m, y, n_threads=n_threads) for m in (matrix, twins))
    assert (tied.method, tied.rank, tied.converged) == ("cg", None, True)
    assert_allclose(tied.predict(twins), plain.predict(matrix), atol=1e-10)
    assert_allclose(tied.coef[[0, -2, -1]], np.array([1, 10, 0]) * plain.coef[0] / 101, rtol=1e-8)
    scale = np.sqrt(matrix.power(2).sum(0))
    assert_allclose(matrix.T @ (plain.predict(matrix) - y) / scale, 0, atol=1e-10)


def zipf(rng, n_levels, size):
    share = 1 / np.arange(1, n_levels + 1)
    return rng.choice(n_levels, size, p=share / share.sum())


def one_hot(levels):
    return sp.csr_array((np.ones(len(levels)), (np.arange(len(levels)), levels)))


def tied_design(kind):
    rng = np.random.default_rng(3)
    if kind in ("short texts", "many texts", "texts and a timestamp"):
        n = 900 if kind == "many texts" else 80
        cells = np.repeat(np.arange(n), 2400 // n), zipf(rng, 500, 2400 // n * n)
        blocks = [sp.csr_array((np.ones(len(cells[0])), cells), (n, 500))]
        blocks += [rng.integers(3e7, size=(n, 1)).astype(float)] * ("timestamp" in kind)
    else:
        blocks = [one_hot(zipf(rng, 200, 5000)), one_hot(zipf(rng, 30, 5000))]
    if kind == "factors and units":
        a, b = rng.integers(-9, 9, (2, 5000, 1)).astype(float)
        blocks += [a, 1000 * a, b / 64, a + b, np.full((5000, 1), 7.0)]
    if kind == "factors and money":
        parts = np.round(rng.lognormal(10, 1, (5000, 2)) * 4) / 4
        blocks += [parts, parts.sum(1, keepdims=True)]
    if kind == "balanced factors":
        blocks = [one_hot(np.arange(6000) % 150), one_hot(np.arange(6000) // 60)]
    matrix = sp.hstack(blocks).tocsr()
    return matrix, rng.normal(size=(matrix.shape[0], 2)) + matrix[:, :5].sum(1)[:, None]


@pytest.fixture
def no_factor(monkeypatch):
    monkeypatch.setattr(costs, "MOST_SPARSE_COLUMNS", 10)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"ridge": 1e-12},
        {"ridge": 1e-7},
        {"ridge": 1.0},
        {"coef_init": 1.0},
        {"method": "gd"},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "kind",
    [
        "short texts",
        "many texts",
        "texts and a timestamp",
        "uneven factors",
        "balanced factors",
        "factors and units",
        "factors and money",
    ],
)
def test_the_shortest_solution_without_a_factor(no_factor, kind, options):
    matrix, y = tied_design(kind)
    weights = 1 + np.arange(len(y)) % 3
    dense = gdcore.fit(matrix.toarray(), y, sample_weight=weights, **options)
    result = gdcore.fit(matrix, y, sample_weight=weights, **options)
    assert (result.method, result.converged) == ("cg", True)
    assert_allclose(result.coef, dense.coef, atol=1e-10 * abs(dense.coef).max())
    scaled = (result.coef - dense.coef) * matrix.toarray().std(0)
    assert abs(scaled).max() < 1e-9 * y.std()
    assert_allclose(result.r_squared, dense.r_squared, rtol=1e-9)


@pytest.mark.parametrize("size", [1e-170, 1e170])
def test_the_shortest_solution_in_extreme_units(no_factor, size):
    matrix, y = tied_design("factors and units")
    expected = gdcore.fit(matrix.toarray(), y).coef
    assert_allclose(gdcore.fit(matrix * size, y).coef * size, expected, atol=1e-9)


@pytest.fixture
def only_steps(no_factor, monkeypatch):
    monkeypatch.setattr(costs, "can_fill_in", lambda schema: False)
    monkeypatch.setattr(methods, "prefers_one_hot", lambda schema: False)


@pytest.mark.parametrize("size", [1, 1e-200])
@pytest.mark.parametrize("kind", ["weights", "units", "offset"])
def test_ties_among_very_uneven_columns(only_steps, kind, size):
    rng = np.random.default_rng(0)
    codes, y = rng.integers(14, size=60), size * rng.normal(size=60)
    weights = 10.0 ** (codes - 7 if kind == "weights" else 0 * codes)
    of_level = {"weights": codes % 2, "units": 1e6 * (codes % 3), "offset": 2000 + codes}[kind]
    X = np.column_stack([np.eye(14)[codes], of_level])
    result = gdcore.fit(sp.csr_array(X), y, sample_weight=weights)
    assert result.method == "cg"
    Exact(X, y, weights).check(result, 1e-11)


def test_a_tiny_column_among_more_columns_than_rows(only_steps):
    rng = np.random.default_rng(0)
    codes = np.arange(16) // 2
    X = np.column_stack([np.eye(8)[codes].repeat(2, 1), 1e-7 * rng.normal(size=16)])
    y = X @ rng.normal(size=17)
    Exact(X, y).check(gdcore.fit(sp.csr_array(X), y), 1e-11)


def test_rounded_ties_among_very_uneven_columns_are_not_called_exact(only_steps):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(14, size=200), rng.normal(size=200)
    X = np.column_stack([np.eye(14)[codes], x, x + np.cos(codes)]).astype("f4")
    with pytest.warns(gdcore.ConvergenceWarning):
        gdcore.fit(sp.csr_array(X), rng.normal(size=200), sample_weight=3.0**codes)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_ties_that_hold_only_to_rounding_without_a_factor(no_factor, dtype):
    matrix, y = sparse_problem(3000, 60, 6)
    matrix = matrix.astype(dtype)
    matrix = sp.hstack([matrix, matrix[:, :1] * matrix.dtype.type(12.1)]).tocsr()
    dense, result = gdcore.fit(matrix.toarray(), y), gdcore.fit(matrix, y)
    scale = matrix.toarray().std(0)
    assert_allclose(result.coef * scale, dense.coef * scale, atol=1e4 * np.finfo(dtype).eps)


def test_rounding_that_an_offset_hides_without_a_factor(no_factor):
    rng = np.random.default_rng(0)
    kelvin = rng.normal(285, 9, 4000).astype("f4")
    celsius = kelvin - np.float32(273.15)
    scales = np.column_stack([kelvin, celsius, np.float32(1.8) * celsius + 32])
    matrix = sp.hstack([one_hot(rng.integers(50, size=4000)), scales], dtype="f4")
    y = 0.01 * celsius + rng.normal(size=4000)
    assert_allclose(gdcore.fit(matrix, y).coef, gdcore.fit(matrix.toarray(), y).coef, atol=1e-4)


@pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")
@pytest.mark.parametrize(("degree", "intercept"), [(2, True), (2, False), (3, True)])
def test_polynomials_beside_factors_are_right_or_unconverged(no_factor, degree, intercept):
    matrix, y = tied_design("uneven factors")
    year = np.random.default_rng(0).integers(1990, 2025, (len(y), 1)).astype(float)
    matrix = sp.hstack([matrix, year ** np.arange(1, degree + 1)])
    result, dense = (gdcore.fit(X, y, fit_intercept=intercept) for X in (matrix, matrix.toarray()))
    scale = matrix.toarray().std(0)
    error = np.linalg.norm((result.coef - dense.coef) * scale) / np.linalg.norm(dense.coef * scale)
    assert result.converged >= (degree == 2)
    assert error < (1e-10 if result.converged else np.inf)


def test_nearly_dependent_columns_are_not_taken_for_tied(no_factor):
    matrix, y = sparse_problem(3000, 60, 6)
    near = matrix[:, :1].copy()
    near.data *= 1 + 1e-9 * np.random.default_rng(0).normal(size=near.nnz)
    with pytest.warns(gdcore.ConvergenceWarning):
        assert not gdcore.fit(sp.hstack([matrix, near]), y).converged


@pytest.mark.parametrize("source", ["chunks", "dask", "iterator", "accumulators"])
def test_sparse_chunks_stay_sparse(source):
    levels = np.r_[np.arange(60_000), zipf(np.random.default_rng(0), 60_000, 40_000)]
    matrix, y = one_hot(levels), np.sin(levels)
    chunks = [(matrix[:999], y[:999]), (matrix[999:], y[999:])]
    if source == "dask":
        import dask.array as da

        blocks = da.from_array(sp.csr_matrix(matrix), chunks=(50_000, -1), asarray=False)
        result = gdcore.fit(blocks, y)
    elif source == "accumulators":
        first, second = (gdcore.Accumulator().update(*chunk) for chunk in chunks)
        result = first.merge(second).solve()
    else:
        result = gdcore.fit_chunks(iter(chunks) if source == "iterator" else chunks)
    assert_allclose(result.coef, y[:60_000] - y[:60_000].mean(), atol=1e-10)


@pytest.mark.parametrize("effect", [0, 1e-5])
def test_tied_columns_that_explain_almost_nothing(effect):
    rng = np.random.default_rng(0)
    matrix = sp.csr_array((np.ones(30_000), (np.arange(30_000), np.repeat(np.arange(6000), 5))))
    y, effects = rng.standard_normal((6000, 5)), effect * rng.standard_normal(6000)
    result = gdcore.fit(matrix, (y - y.mean(1)[:, None] + effects[:, None]).ravel())
    assert_allclose(result.coef, effects - effects.mean(), atol=1e-15)


@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_wide_and_too_many_to_factor(ridge):
    matrix, y = sparse_problem(50, 8000, 300)
    matrix.data = np.sign(matrix.data)
    expected = gdcore.fit(matrix.toarray(), y, ridge=ridge)
    assert_allclose(gdcore.fit(matrix, y, ridge=ridge).coef, expected.coef, atol=1e-13)


def test_a_closed_form_that_cannot_fit_is_refused_at_once():
    matrix, y = sparse_problem(100_000, 1_000_000, 3)
    with pytest.raises(MemoryError, match=r'1,000,000 columns needs about [\d,.]+ GB.*method="cg"'):
        gdcore.fit(matrix, y, method="closed_form")
    with pytest.raises(MemoryError, match="precompute=False"):
        gdcore.gradient_descent(matrix, y, precompute=True)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_the_gradient_of_more_columns_than_the_cache_holds(kernel, n_targets):
    rng, d = np.random.default_rng(0), 140_000
    places = np.arange(900) // 3, rng.integers(d, size=900)
    X = sp.csr_array((rng.normal(size=900), places), (300, d))
    y, coef = rng.normal(size=(300, n_targets)), rng.normal(size=(n_targets, d))
    gradient = gdcore.loss_and_gradient(X, y, coef, cost="half_sse")[1]
    assert_allclose(gradient, (X.T @ (X @ coef.T - y)).T, atol=1e-12)

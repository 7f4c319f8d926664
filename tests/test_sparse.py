import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import gdcore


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
    # The shortest scaled solution: each twin does half the work.
    assert_allclose(tied.coef[[0, -2, -1]], [plain.coef[0] / 2, plain.coef[0] / 20, 0], rtol=1e-8)
    scale = np.sqrt(matrix.power(2).sum(0))
    assert_allclose(matrix.T @ (plain.predict(matrix) - y) / scale, 0, atol=1e-10)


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
    assert_allclose(
        gdcore.fit(matrix, y, ridge=ridge).predict(matrix), expected.predict(matrix), atol=1e-10
    )


def test_a_closed_form_that_cannot_fit_is_refused_at_once():
    matrix, y = sparse_problem(100_000, 1_000_000, 3)
    with pytest.raises(MemoryError, match=r'1,000,000 columns needs about [\d,.]+ GB.*method="cg"'):
        gdcore.fit(matrix, y, method="closed_form")
    with pytest.raises(MemoryError, match="precompute=False"):
        gdcore.gradient_descent(matrix, y, precompute=True)
    with pytest.raises(MemoryError, match="1,000,000 columns"):
        gdcore.Accumulator().update(matrix, y)

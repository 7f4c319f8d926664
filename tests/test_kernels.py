"""Each pass, on awkward sizes, with arrays that end and begin at unreadable pages."""

import ctypes
import mmap

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import _gdcore


def fenced(values, at_end, order="C"):
    """A copy that touches a page which may not be read."""
    page = mmap.PAGESIZE
    size = -(-values.nbytes // page) * page
    memory = mmap.mmap(-1, size + 2 * page)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for fence in (start, start + page + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(page), 0) == 0
    copy = np.ndarray(
        values.shape, values.dtype, memory, page + at_end * (size - values.nbytes), order=order
    )
    copy[:] = values
    return copy


@pytest.mark.parametrize(
    "layout", ["C", "F", "columns", "sparse", "gaps in rows", "gaps in columns"]
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint8])
@pytest.mark.parametrize(
    ("n", "d", "n_targets"),
    [
        (1, 1, 1),
        (3, 5, 2),
        (16, 8, 1),
        (1027, 2, 1),
        (70, 3, 1),
        (9003, 4, 1),
        (300, 53, 1),
        (17, 3, 9),
        (64, 9, 3),
        (257, 13, 1),
        (1031, 26, 2),
        (9001, 7, 1),
        (40, 2, 600),
    ],
)
@pytest.mark.parametrize(("at_end", "by_blas"), [(True, False), (False, False), (True, True)])
def test_passes(kernel, monkeypatch, at_end, by_blas, n, d, n_targets, dtype, layout):
    if by_blas:
        monkeypatch.setattr(_gdcore.thresholds, "blas_columns", 1)
    rng = np.random.default_rng(n)
    X = abs(2 * rng.standard_normal((n, d))).astype(dtype)
    y = rng.standard_normal((n, n_targets)).astype(np.result_type(dtype, np.float32))
    w, parameters = rng.uniform(size=n), rng.standard_normal((n_targets, 1 + d))
    if layout == "sparse":
        X[rng.random(X.shape) < 0.5] = 0
        given = scipy.sparse.csr_array(X, dtype=y.dtype)
        given.data, given.indices, given.indptr = (
            fenced(a, at_end) for a in (given.data, given.indices, given.indptr)
        )
    elif layout == "gaps in rows":
        given = fenced(np.repeat(X, 2, axis=1)[:, :-1], at_end)[:, ::2]
    elif layout == "gaps in columns":
        given = fenced(np.repeat(X[::-1], 2, axis=0)[:-1], at_end, "F")[::-2]
    else:
        given = (
            [fenced(c, at_end) for c in X.T] if layout == "columns" else fenced(X, at_end, layout)
        )
    rows = _gdcore.Rows(given, fenced(y, at_end), fenced(w, at_end), 3)
    parameters, shift = fenced(parameters, at_end), fenced(rows.typical_row(), at_end)

    def sums(shift):
        design = np.column_stack([np.ones(n), X - shift[:d]])
        r = design @ parameters.T - (y - shift[d:])
        return r, np.column_stack([w @ r**2, np.full(n_targets, w.sum()), (r.T * w) @ design])

    tolerance = {"rtol": 1e-11, "atol": 1e-12 * n}
    residuals, unshifted = sums(np.zeros(d + n_targets))
    assert_allclose(rows.gradient(parameters, None, True), unshifted, **tolerance)
    assert_allclose(rows.gradient(parameters, shift, True), sums(shift)[1], **tolerance)
    assert_allclose(
        rows.compensated(parameters, 0 * parameters).reshape(2, n_targets, -1).sum(0),
        unshifted,
        **tolerance,
    )
    out = fenced(0 * residuals, at_end)
    assert rows.residuals(parameters, out)
    assert_allclose(out, residuals, **tolerance)

    both = np.hstack([X, y]).astype(float)
    centred = both - w @ both / w.sum()
    products = (centred.T * w) @ centred
    for with_products, rough in [(False, False), (True, False), (True, True)]:
        count, weight, offset, squares, found = rows.moments(shift, with_products, rough)
        close = {"atol": 1e-5 * n} if rough else tolerance
        assert (count, weight) == (n, pytest.approx(w.sum()))
        assert_allclose(shift + offset, w @ both / w.sum(), **close)
        assert_allclose(squares, products.diagonal(), **close)
        if with_products:
            assert_allclose(found, products[:d], **close)
    if layout != "sparse":
        _, leftover, parts = rows.triangle(shift)
        R = parts[0, 1:, 1:]
        assert_allclose((R.T @ R)[:d], products[:d], **tolerance)
        assert_allclose((R**2).sum(0) + leftover[1:], products.diagonal(), **tolerance)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("d", [2, 19])
@pytest.mark.parametrize("dtype", ["i8", "i4", "i2", "i1", "u1", "?"])
def test_integers_are_read_as_numpy_converts_them(kernel, dtype, d, order):
    noise = np.random.default_rng(0).bytes(67 * d * np.dtype(dtype).itemsize)
    X = np.frombuffer(noise, dtype).reshape(67, d).copy(order)
    if dtype != "?":
        X[:2] = [[np.iinfo(dtype).min], [np.iinfo(dtype).max]]
    out = np.empty((67, d))
    _gdcore.Rows(X, None, None, 1).residuals(np.eye(d, 1 + d, 1), out)
    assert (out == X.astype(float)).all()

    y, shift = np.arange(67.0), np.zeros(d + 1)
    stored, converted = (_gdcore.Rows(values, y, None, 1) for values in (X, X.astype(float)))
    for with_products in (False, True):
        squares = [rows.moments(shift, with_products, False)[3] for rows in (stored, converted)]
        assert_allclose(*squares, rtol=1e-12)


def test_spread_of_very_many_columns(kernel):
    X = np.random.default_rng(0).standard_normal((7, 3075))
    _, _, mean, squares, _ = _gdcore.Rows(X, None, None, 1).moments(np.zeros(3075), False, False)
    assert_allclose(mean, X.mean(0), atol=1e-14)
    assert_allclose(squares, 7 * X.var(0), rtol=1e-12)


def test_the_compensated_pass_keeps_what_cancels(kernel):
    X = np.tile([[1e16, 1.0, -1e16]], (37, 1))
    sums = _gdcore.Rows(X, np.zeros(37), None, 1).compensated(
        np.array([[0, 1 / 3, 1, 1 / 3]]), np.zeros((1, 4))
    )
    assert sums.sum(0)[[0, 2, 4]].tolist() == [37, 37, 37]


def test_a_descent_does_not_resume_from_sums_that_overflowed():
    surface = _gdcore.StreamedSurface(_gdcore.Rows(np.ones((4, 1)), np.ones(4), None, 1), None)
    start = np.array([[0, 1e200]])
    loop = _gdcore.Descent(surface, start, np.ones(2), np.ones(1), None, None, None, None)
    assert [loop.run(1)[0] for _ in range(2)] == ["overflow"] * 2
    assert (loop.n_steps, start.tolist()) == (0, [[0, 1e200]])

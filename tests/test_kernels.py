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
    parameters, shift = (
        fenced(parameters, at_end),
        fenced(rows.summarise("spread")[0].shift, at_end),
    )

    def sums(shift):
        design = np.column_stack([np.ones(n), X - shift[:d]])
        r = design @ parameters.T - (y - shift[d:])
        return r, np.column_stack([w @ r**2, np.full(n_targets, w.sum()), (r.T * w) @ design])

    tolerance = {"rtol": 1e-11, "atol": 1e-12 * n}
    residuals, unshifted = sums(np.zeros(d + n_targets))
    assert_allclose(rows.gradient(parameters, None, None, True)[0], unshifted, **tolerance)
    assert_allclose(rows.gradient(parameters, None, shift, True)[0], sums(shift)[1], **tolerance)
    parts = rows.gradient(parameters, 0 * parameters, None, True)[0]
    assert_allclose(parts.reshape(2, n_targets, -1).sum(0), unshifted, **tolerance)
    out = fenced(0 * residuals, at_end)
    assert rows.gradient(parameters, None, None, True, out)[1]
    assert_allclose(out, residuals, **tolerance)

    both = np.hstack([X, y]).astype(float)
    centred = both - w @ both / w.sum()
    products = (centred.T * w) @ centred
    for kind in ["spread", "moments", "rough"] + ["triangle"] * (layout != "sparse"):
        summary, is_in_range = rows.summarise(kind)
        close = {"atol": 1e-5 * n} if kind == "rough" else tolerance
        assert is_in_range
        assert (summary.n_weighted, summary.weight) == (n, pytest.approx(w.sum()))
        assert_allclose(summary.mean, w @ both / w.sum(), **close)
        assert_allclose(summary.squares, products.diagonal(), **close)
        if kind == "triangle":
            assert_allclose((summary.rows.T @ summary.rows)[:d], products[:d], **close)
        elif kind != "spread":
            assert_allclose(summary.products, products[:d], **close)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("d", [2, 19])
@pytest.mark.parametrize("dtype", ["i8", "i4", "i2", "i1", "u1", "?"])
def test_integers_are_read_as_numpy_converts_them(kernel, dtype, d, order):
    noise = np.random.default_rng(0).bytes(67 * d * np.dtype(dtype).itemsize)
    X = np.frombuffer(noise, dtype).reshape(67, d).copy(order)
    if dtype != "?":
        X[:2] = [[np.iinfo(dtype).min], [np.iinfo(dtype).max]]
    out = np.empty((67, d))
    _gdcore.Rows(X, None, None, 1).gradient(np.eye(d, 1 + d, 1), None, None, True, out)
    assert (out == X.astype(float)).all()

    y = np.arange(67.0)
    stored, converted = (_gdcore.Rows(values, y, None, 1) for values in (X, X.astype(float)))
    for kind in ("spread", "moments"):
        squares = [rows.summarise(kind)[0].squares for rows in (stored, converted)]
        assert_allclose(*squares, rtol=1e-12)


def test_spread_of_very_many_columns(kernel):
    X = np.random.default_rng(0).standard_normal((7, 3075))
    spread, _ = _gdcore.Rows(X, None, None, 1).summarise("spread")
    assert_allclose(spread.mean, X.mean(0), atol=1e-14)
    assert_allclose(spread.squares, 7 * X.var(0), rtol=1e-12)


def test_the_compensated_pass_keeps_what_cancels(kernel):
    X = np.tile([[1e16, 1.0, -1e16]], (37, 1))
    sums, _ = _gdcore.Rows(X, np.zeros(37), None, 1).gradient(
        np.array([[0, 1 / 3, 1, 1 / 3]]), np.zeros((1, 4)), None, True
    )
    assert sums.sum(0)[[0, 2, 4]].tolist() == [37, 37, 37]


def test_a_descent_does_not_resume_from_sums_that_overflowed():
    surface = _gdcore.StreamedSurface(_gdcore.Rows(np.ones((4, 1)), np.ones(4), None, 1), None)
    start = np.array([[0, 1e200]])
    loop = _gdcore.Descent(surface, start, np.ones(2), np.ones(1), None, None, None, None)
    assert [loop.run(1)[0] for _ in range(2)] == ["overflow"] * 2
    assert (loop.n_steps, start.tolist()) == (0, [[0, 1e200]])

"""Layouts that must work, and input that must be refused by name."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from exact import assert_alike
from numpy.testing import assert_allclose
from routes import regression

import gdcore
from gdcore import reference

X, Y = regression(203, 9)
X, Y = np.round(X * 4), np.round(Y * 4)
W = np.arange(len(Y)) % 3.0
NAMES = list("abcdefghi")


def unaligned(values):
    raw = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    raw[:] = values
    return raw


LAYOUTS = {
    "strided rows": lambda a: np.repeat(a, 2, 0)[::2],
    "strided columns": lambda a: np.repeat(a, 3, -1)[..., ::3],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "reversed rows": lambda a: a[::-1].copy()[::-1],
    "fortran slice": lambda a: np.asfortranarray(np.concatenate([a, a]))[: len(a)],
    "float32 strided": lambda a: np.repeat(a.astype("f4"), 2, -1)[..., ::2],
    "unaligned": unaligned,
    "big-endian": lambda a: a.astype(">f8"),
    "int16": lambda a: a.astype(np.int16),
    "int64": lambda a: a.astype(np.int64),
    "longdouble": lambda a: a.astype(np.longdouble),
    "objects": lambda a: a.astype(object),
    "lists": lambda a: a.tolist(),
    "unmasked": np.ma.array,
}


@pytest.mark.parametrize("method", ["auto", "cg", "gd"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(kernel, layout, method):
    arrays = [LAYOUTS[layout](a.copy()) for a in (X, Y, W)]
    for array in arrays:
        if isinstance(array, np.ndarray):
            array.flags.writeable = False
    result, expected = (
        gdcore.fit(*arrays[:2], sample_weight=arrays[2], method=method),
        reference.closed_form(X, Y, sample_weight=W),
    )
    assert_allclose(result.coef, expected.coef, atol=1e-9)
    assert_allclose(result.predict(arrays[0]), X @ expected.coef + expected.intercept, atol=1e-7)


def test_booleans_and_a_flat_X():
    flags = X[:, 0] > np.median(X[:, 0])
    result = gdcore.fit(flags, Y)
    assert result.coef == pytest.approx([Y[flags].mean() - Y[~flags].mean()])
    assert result.predict([False]) == pytest.approx([Y[~flags].mean()])


def test_a_memory_map(tmp_path):
    np.save(tmp_path / "X.npy", X)
    assert_allclose(
        gdcore.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), Y).coef, gdcore.fit(X, Y).coef
    )


@pytest.mark.parametrize("kind", ["f8", "f4", "i4", "pandas", "mixed pandas", "chunked polars"])
def test_X_is_never_copied_whole(kind):
    values, y = regression(300_000, 30)
    values = np.round(10 * values)
    if kind == "chunked polars":
        X = pl.concat([pl.DataFrame(part) for part in np.array_split(values, 3)], rechunk=False)
    elif "pandas" in kind:
        X = pd.DataFrame(values).astype({0: int, 1: "Float64"} if "mixed" in kind else float)
    else:
        X = values.astype(kind)
    tracemalloc.start()
    result = gdcore.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 3
    assert_allclose(result.coef, gdcore.fit(values, y).coef, rtol=1e-9)


def test_a_bad_value_is_located_beyond_the_first_block():
    X, y = np.ones((600_000, 3), np.int8), np.ones(600_000, ">f4")
    y[599_998] = np.nan
    with pytest.raises(ValueError, match="y has NaN at row 599998"):
        gdcore.fit(X, y)


def with_cell(value, dtype=object):
    values = X.astype(dtype)
    values[4, 2] = value
    return values


@pytest.mark.parametrize(
    ("X", "y", "error", "message"),
    [
        (X[:0], Y[:0], ValueError, "X has no rows"),
        (X, X[:, :0], ValueError, "y has no columns"),
        (X, Y[1:], ValueError, "X has 203 rows but y has 202"),
        (X, None, TypeError, "y must be a dense array"),
        (X + 0j, Y, TypeError, "X must hold real numbers.*complex"),
        (X, Y.astype(str), TypeError, "y must hold real numbers"),
        (X[:, :, None], Y, ValueError, "X must have one or two dimensions"),
        (3.0, Y, ValueError, "X must have one or two dimensions"),
        ([[1, 2], [3]], [1, 2], ValueError, "X must have rows of equal length"),
        (with_cell("1.5"), Y, TypeError, "X has '1.5' at row 4, column 2"),
        (with_cell(None), Y, ValueError, "X has NaN at row 4, column 2"),
        (with_cell(pd.NA), Y, ValueError, "X has NaN at row 4, column 2"),
        (
            np.ma.masked_equal(with_cell(1e9, float), 1e9),
            Y,
            ValueError,
            "masked entry at row 4, column 2",
        ),
        (
            pd.DataFrame(with_cell(pd.NA), columns=NAMES).astype("Int64"),
            Y,
            ValueError,
            "row 4, column 'c'",
        ),
        (pl.DataFrame({"a": [1, None, 3]}), [1, 2, 3], ValueError, "NaN at row 1, column 'a'"),
        (X[:3], pd.Series([1, None, 3], dtype="Float64"), ValueError, "y has NaN at row 1"),
        (X[:2], pd.Series([1, 2], dtype="category"), TypeError, "y must hold real numbers"),
        (pd.DataFrame({"a": [1, "?"]}), [1, 2], TypeError, "column 'a' has '\\?' at row 1"),
        (
            pd.DataFrame({"day": pd.date_range("2020", periods=2)}),
            [1, 2],
            TypeError,
            "column 'day'",
        ),
        (pl.DataFrame({"tags": [[1], [2]]}), [1, 2], TypeError, "column 'tags'"),
        (X, scipy.sparse.csr_array(X), TypeError, "y must be a dense array"),
    ],
)
def test_bad_data(X, y, error, message):
    for function in (gdcore.fit, gdcore.gradient_descent):
        with pytest.raises(error, match=message):
            function(X, y)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "newton"},
        {"ridge": -1},
        {"ridge": np.nan},
        {"ridge": "1"},
        {"tol": 0},
        {"max_iter": 2.5},
        {"n_threads": 0},
        {"fit_intercept": "no"},
        {"cov_type": "HC9"},
        {"coef_init": [1, 2]},
        {"coef_init": np.full(9, np.nan)},
        {"callback": 3},
        {"progress": "yes"},
        {"sample_weight": X},
        {"sample_weight": W[1:]},
        {"rigde": 1},
        {"learning_rate": "fast"},
        {"learning_rate": -1},
        {"cost": "mae"},
        {"n_steps": -1},
        {"n_steps": 5, "delta": 1e-3},
        {"precompute": "yes"},
        {"intercept_init": 1.0, "fit_intercept": False},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    for function in (gdcore.fit, gdcore.gradient_descent):
        with pytest.raises((ValueError, TypeError), match=next(iter(options))):
            function(X, Y, **options)


def test_a_single_pass_finds_bad_values_too(kernel):
    for row in (0, 202):
        with pytest.raises(ValueError, match=f"sample_weight has -1.0 at row {row}"):
            gdcore.loss_and_gradient(
                X, Y, np.zeros(9), sample_weight=np.where(np.arange(203) == row, -1, 1.0)
            )
    with pytest.raises(ValueError, match="X has inf at row 4, column 2"):
        gdcore.loss_and_gradient(with_cell(np.inf, float), Y, np.zeros(9))
    for y in (Y, X):
        with pytest.raises(ValueError, match="X has NaN at row 4, column 2"):
            gdcore.fit(X, y).predict(with_cell(np.nan, float))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_name(frame):
    table = frame(dict(zip(NAMES, X.T, strict=True)) | {"note": ["text"] * len(X)})
    result = gdcore.fit(table[NAMES], frame({"y": Y})["y"])
    assert result.feature_names == tuple(NAMES)
    shuffled = table[["note", *NAMES[::-1]]]
    assert_allclose(result.predict(shuffled), X @ result.coef + result.intercept)
    assert result.score(shuffled, Y) == pytest.approx(result.r_squared)
    with pytest.raises(ValueError, match=r"lacks the columns \['a'\]"):
        result.predict(table[NAMES[1:]])


@pytest.mark.parametrize("labels", [[2019, 2020, 2021], ["a", "b", 1], [2, 0, 1]])
def test_labels_need_not_be_text(labels):
    frame = pd.DataFrame(X[:, :3], columns=labels)
    result = gdcore.fit(frame, Y)
    for order in (labels[::-1], sorted(labels, key=str)):
        assert_allclose(result.predict(frame[order]), result.predict(X[:, :3]))


def test_targets_are_matched_by_name_between_chunks():
    y = pd.DataFrame({"u": Y, "v": -Y})
    result = gdcore.fit_chunks([(X[:99], y[:99]), (X[99:], y[["v", "u"]][99:])])
    assert_allclose(result.coef, gdcore.fit(X, y).coef)


def test_each_column_of_a_frame_keeps_its_own_precision():
    a, b = regression(100, 2)[0].T
    frame = pd.DataFrame(
        {"a": a, "near a": a + 1e-9 * b[::-1], "b": b.astype("f4"), "3b": 3 * b.astype("f4")}
    )
    assert gdcore.fit(frame, Y[:100]).rank == 3


@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_targets", [1, 2, 3, 7])
def test_predict_and_score(kernel, wrap, n_targets):
    from sklearn.metrics import r2_score

    y = Y[:, None] ** np.arange(1, n_targets + 1)
    result = gdcore.fit(X, y)
    expected = X @ result.coef.T + result.intercept
    assert_alike(result.predict(wrap(X)), expected, rtol=1e-9)
    assert result.score(wrap(X), y, W) == pytest.approx(r2_score(y, expected, sample_weight=W))
    with pytest.raises(ValueError, match="X has 8 columns but the model has 9"):
        result.predict(wrap(X[:, 1:]))


@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_predict_many_targets_from_many_columns(dtype):
    rng = np.random.default_rng(0)
    wide, targets = (9 * rng.normal(size=(80, 50))).astype(dtype), rng.normal(size=(80, 60))
    result = gdcore.fit(wide, targets)
    assert_alike(result.predict(wide), wide @ result.coef.T + result.intercept, atol=1e-12)
    with pytest.raises(ValueError, match="NaN at row 0, column 7"):
        result.predict(np.where(np.arange(50) == 7, np.nan, wide))


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
def test_a_weightless_row_may_hold_the_largest_double(wrap):
    result, spoilt, weights = gdcore.fit(X, 1e3 * Y), X.copy(), np.arange(len(X)) % 3.0
    spoilt[3] = np.finfo(float).max
    found, expected = (result.score(wrap(rows), 1e3 * Y, weights) for rows in (spoilt, X))
    assert found == pytest.approx(expected, rel=1e-12)


def test_score_is_free_of_units():
    assert gdcore.fit(X, Y * 1e200).score(X, Y * 1e200) == pytest.approx(
        gdcore.fit(X, Y).score(X, Y)
    )

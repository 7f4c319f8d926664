"""Frames of any library give the answer of their values, and are read where they lie."""

import decimal
import tracemalloc

import dask
import dask.dataframe as dd
import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from exact import Exact
from numpy.testing import assert_allclose
from routes import ROUTES, regression

import gdcore
from gdcore import reference
from gdcore._sources import frames, table

TYPES = ["f8", "f4", "i8", "i4", "i2", "i1", "u1", "u2", "u8", "bool", "f2"]


def mixed(n, types=TYPES):
    rng = np.random.default_rng(0)
    values = rng.uniform(0, 100, (len(types), n))
    columns = {
        f"as {t}": (v > 50 if t == "bool" else v.astype(t))
        for t, v in zip(types, values, strict=True)
    }
    return pd.DataFrame(columns), rng.normal(size=n) + values[0]


def in_chunks(frame, height):
    return pa.Table.from_batches(pa.table(frame).to_batches(height))


LIBRARIES = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "pandas on Arrow": lambda frame: in_chunks(frame, 70).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.from_pandas,
    "Polars in chunks": lambda frame: pl.from_arrow(in_chunks(frame, 70), rechunk=False),
    "Arrow": lambda frame: in_chunks(frame, 70),
    "Arrow batch": pa.RecordBatch.from_pandas,
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_mixed_types(kernel, library):
    frame, y = mixed(301, TYPES[:-1])
    X, weights = LIBRARIES[library](frame), np.arange(301) % 3
    result = gdcore.fit(X, y, sample_weight=weights)
    assert result.feature_names == tuple(frame)
    expected = reference.closed_form(frame.astype(float), y, sample_weight=weights)
    assert_allclose(result.coef, expected.coef, rtol=1e-10)
    assert_allclose(
        result.predict(LIBRARIES[library](frame.iloc[:, ::-1])),
        frame.astype(float) @ expected.coef + expected.intercept,
    )


@pytest.mark.parametrize("method", ["closed_form", "cg", "gd"])
def test_every_pass_reads_mixed_columns(kernel, method):
    frame, y = mixed(83)
    frame["twin"], frame["strided"] = frame["as i1"].astype("f4"), np.arange(166.0)[::2] ** 2
    frame = pd.DataFrame({**frame, "strided": (np.arange(166.0) ** 2)[::2]}, copy=False)
    exact = Exact(frame.astype(float).to_numpy(), y)
    exact.check(gdcore.fit(frame, y, method=method), 1e-10 if method == "gd" else 1e-12)
    assert_allclose(gdcore.ridge_path(frame, y, [0])[0].coef, exact.coef, rtol=1e-9)
    assert_allclose(gdcore.fit_groups(frame, y, [0] * 83).coef[0], exact.coef, rtol=1e-9)


@pytest.mark.parametrize("height", [5000, 20_000])
@pytest.mark.parametrize("convert", [lambda t: t, lambda t: pl.from_arrow(t, rechunk=False)])
def test_columns_in_chunks(convert, height):
    frame, y = mixed(50_001, TYPES[:4])
    X = in_chunks(frame, height).append_column("whole", pa.array(np.sin(np.arange(50_001))))
    found = gdcore.fit(convert(X), y, cov_type="HAC")
    expected = gdcore.fit(X.to_pandas().to_numpy(float), y, cov_type="HAC")
    assert_allclose([found.coef, found.std_errors], [expected.coef, expected.std_errors], 1e-10)


@pytest.mark.parametrize("library", ["pandas", "nullable"])
def test_nothing_is_copied(library):
    frame, y = mixed(400_000, TYPES[:7])
    gdcore.fit(frame[:5000], y[:5000])
    X = LIBRARIES[library](frame)
    tracemalloc.start()
    gdcore.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400_000


@pytest.mark.parametrize("n", [frames.COPIED_ROWS, frames.COPIED_ROWS + 1])
@pytest.mark.parametrize("types", [["f8", "i8"], ["f8", "f4"], ["f4"], ["f8"]], ids=str)
@pytest.mark.parametrize("library", ["pandas", "Polars", "Arrow"])
def test_short_frames_and_tall_ones_keep_their_precision(library, types, n):
    frame, y = mixed(n, types)
    frame["third"] = frame.iloc[:, -1] / 3
    for X in (frame, frame.copy()):
        assert gdcore.fit(LIBRARIES[library](X), y).rank == len(types)


def test_rare_types():
    frame, y = mixed(50, ["i4", "f8", "f4"])
    expected = gdcore.fit(frame, y).coef
    cents = [decimal.Decimal(int(v)) for v in frame["as i4"]]
    for X in (
        frame.astype({"as f8": "Sparse[float]", "as i4": object}),
        frame.assign(**{"as i4": cents}),
        pa.table(frame.assign(**{"as i4": cents})),
        pl.from_pandas(frame).cast({"as i4": pl.Int128}),
        frame.set_axis(pd.MultiIndex.from_product([["a"], list("xyz")]), axis=1),
    ):
        assert_allclose(gdcore.fit(X, y).coef, expected)


@pytest.mark.parametrize("make", [lambda c, n: pd.DataFrame(np.transpose(c), columns=n), pa.table])
def test_duplicate_names_are_refused(make):
    X, y = regression(9, 2)
    with pytest.raises(ValueError, match="X has more than one column named 'a'"):
        gdcore.fit(make(list(X.T), ["a", "a"]), y)
    with pytest.raises(ValueError, match="y has more than one column named 'a'"):
        gdcore.fit(y, make(list(X.T), ["a", "a"]))


@pytest.mark.parametrize("series", [pd.Series, lambda values, name: pl.Series(name, values)])
def test_the_names_of_series_reach_the_summary(series):
    result = gdcore.fit(series([1, 2, 4], name="age"), series([2, 3, 9], name="wage"))
    assert (result.feature_names, result.target_name) == (("age",), "wage")
    assert_allclose(result.predict(pd.DataFrame({"b": [0], "age": [2]})), result.predict([2]))


X, Y = regression(200, 3)
W = 1.0 + np.arange(200) % 3
GAPS = X.copy(), Y.copy(), W.copy()
GAPS[0][[0, 17, 199], [2, 0, 1]] = GAPS[1][[17, 30]] = GAPS[2][31] = GAPS[0][100:140] = np.nan
KEPT = ~np.isnan(np.c_[*GAPS]).any(1)


@pytest.mark.parametrize("route", sorted(set(ROUTES) - {"streamed gd", "ridge path"}))
def test_dropping_equals_fitting_the_complete_rows(monkeypatch, route):
    monkeypatch.setattr(table, "CONVERTED_VALUES", 100)
    X, y, weights = GAPS
    options = {"cov_type": "nonrobust" if route == "read once" else "HAC"}
    result = ROUTES[route][0](X, y, sample_weight=weights, missing="drop", **options)
    expected = gdcore.fit(X[KEPT], y[KEPT], sample_weight=weights[KEPT], **options)
    assert (result.n_rows, result.n_dropped) == (155, 45)
    assert_allclose(result.conf_int(), expected.conf_int(), rtol=1e-8)
    assert "155 used, 45 dropped" in result.summary()
    with pytest.raises(ValueError, match='missing="drop"'):
        ROUTES[route][0](X, y)


@pytest.mark.parametrize("library", [*LIBRARIES, "Dask"])
def test_nulls_in_any_column(library):
    frame = pd.DataFrame({"x": GAPS[0][:, 0], "count": pd.array(np.arange(200) % 7, "Int64")})
    frame = frame.assign(
        flag=pd.array(W > 1, "boolean"), kind=["a", "b"] * 100, firm=np.arange(200) // 9 / 1
    )
    for row, name in enumerate(frame, 3):
        frame.loc[row, name] = None
    options = {"cov_type": "cluster", "clusters": "firm"}
    expected = gdcore.fit(frame.dropna(), Y[frame.notna().all(axis=1)], **options)
    X, y = dd.from_pandas(frame, 10), dd.from_pandas(pd.Series(Y), 10)
    X, y = (X, y) if library == "Dask" else (LIBRARIES[library](frame), Y)
    with dask.config.set(scheduler="synchronous"):
        result = gdcore.fit(X, y, missing="drop", **options)
    assert result.n_dropped == 46 and result.n_clusters == expected.n_clusters
    assert_allclose(result.conf_int(), expected.conf_int())


@pytest.mark.parametrize(
    "wrap", [np.asarray, pd.DataFrame, scipy.sparse.csr_array, np.ma.masked_invalid]
)
def test_what_is_not_dropped_is_named_by_its_own_row(wrap):
    X, weights = GAPS[0], np.where(np.arange(200) == 150, -1, W)
    with pytest.raises(ValueError, match=r"sample_weight has -1\.0 at row 150"):
        gdcore.fit(wrap(X), Y, sample_weight=weights, missing="drop")
    with pytest.raises(ValueError, match="y has inf at row 150"):
        gdcore.fit(wrap(X), np.where(weights < 0, np.inf, Y), missing="drop")
    with pytest.raises(ValueError, match="row 150 has leverage 1"):
        gdcore.fit(wrap(np.c_[X, weights < 0]), Y, missing="drop", cov_type="HC3")
    with pytest.raises(ValueError, match="no rows without a missing value"):
        gdcore.fit(wrap(X[100:140]), Y[:40], missing="drop")
    with pytest.raises(ValueError, match="missing must be one of 'raise', 'drop'"):
        gdcore.fit(wrap(X), Y, missing="omit")


def test_the_matrices_of_a_formula_keep_their_names():
    frame = pd.DataFrame({"x": X[:, 0], "g": ["a", "b"] * 100, "y": Y})
    y, A = formulaic.model_matrix("y ~ x * g", frame)
    result = gdcore.fit(A, y, fit_intercept=False)
    assert (result.feature_names, result.target_names) == (tuple(A.columns), ("y",))
    assert_allclose(result.predict(A[A.columns[::-1]]), np.asarray(A) @ result.coef.T)
    with pytest.raises(ValueError, match="another order"):
        gdcore.fit(A, frame.y[::-1])


def test_gaps_in_bare_nullable_arrays_and_beside_huge_integers():
    y = pd.array(GAPS[1], "Float64")
    assert gdcore.fit(X, y, missing="drop").n_dropped == 2
    table = pa.table({"t": [2**60 + 1, None, 5, 7]})
    assert gdcore.fit(table, [1, 2, 3, 4], missing="drop").n_dropped == 1
    with pytest.raises(TypeError, match=r"collect\(\) it first"):
        gdcore.fit(pl.LazyFrame({"a": [1]}), [1])

"""Rows and columns that carry labels: matched by name, or refused, and never paired blindly."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gdcore
import gdcore.plot
from gdcore import Accumulator

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(600, 3)), columns=list("abc"))
FRAME = FRAME.assign(y=FRAME @ [2, -3, 1], z=FRAME.a + 50, w=1.0, k=RNG.integers(20, size=600))
ABC, COEF = list("abc"), [2, -3, 1]
MODEL = gdcore.fit(FRAME[ABC], FRAME.y)

INDEXES = {
    "range": FRAME.index,
    "text": FRAME.index.map("row {}".format),
    "dates": pd.date_range("2020", periods=600),
    "repeats": FRAME.index // 3,
    "levels": pd.MultiIndex.from_product([range(20), range(30)]),
    "mixed": pd.Index([np.nan, "a", *range(598)]),
}
CALLS = {
    "fit": lambda X, y, w: gdcore.fit(X, y, sample_weight=w),
    "descent": lambda X, y, w: gdcore.gradient_descent(X, y, sample_weight=w),
    "path": lambda X, y, w: gdcore.ridge_path(X, y, [1], sample_weight=w),
    "chunks": lambda X, y, w: gdcore.fit_chunks([(X, y, w)]),
    "update": lambda X, y, w: Accumulator().update(X, y, w),
    "score": MODEL.score,
}


def test_pictures_refuse_rows_out_of_step():
    with pytest.raises(ValueError, match="predicted has the same index labels as actual"):
        gdcore.plot.residuals(FRAME.y, FRAME.y[::-1])


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("index", INDEXES)
def test_the_same_labels_in_another_order_are_refused(index, call):
    frame = FRAME.set_axis(INDEXES[index])
    other = frame.sort_values("a")
    with pytest.raises(ValueError, match=r"y has the same index labels as X.*y\.loc\[X\.index\]"):
        CALLS[call](frame[ABC], other.y, None)
    with pytest.raises(ValueError, match="sample_weight has the same index labels as X"):
        CALLS[call](frame[ABC], frame.y.to_numpy(), other.w)
    with pytest.raises(ValueError, match="sample_weight has the same index labels as y"):
        CALLS[call](frame[ABC].to_numpy(), frame[["y"]], other.w)


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("order", [slice(None), RNG.permutation(600)], ids=["sorted", "shuffled"])
def test_other_labels_are_paired_by_position(index, order):
    frame = FRAME.set_axis(INDEXES[index]).iloc[order]
    ahead = frame.y.shift(1)
    assert_allclose(gdcore.fit(frame[ABC].iloc[:-1], ahead.iloc[1:]).coef, COEF)


def test_xarray_coordinates_are_labels():
    X, y = xr.DataArray(FRAME[ABC]), xr.DataArray(FRAME.y)
    for given in (X, X.chunk(100)):
        assert_allclose(gdcore.fit(given, y).coef, COEF)
        assert_allclose(np.asarray(MODEL.predict(given)), y, atol=1e-14)
        with pytest.raises(ValueError, match="same index labels"):
            gdcore.fit(given, y[::-1])


def test_a_series_is_a_row_if_it_has_the_names():
    rows = FRAME.assign(note="text")[["note", "c", "k", "a", "b"]]
    assert_allclose(MODEL.predict(rows.iloc[4]), FRAME.y[4:5])
    assert_allclose(MODEL.predict([rows.iloc[4], rows.iloc[5][::-1]]), FRAME.y[4:6])
    assert_allclose(gdcore.fit(FRAME[["a"]], FRAME.z).predict(FRAME.a), FRAME.z)
    with pytest.raises(ValueError, match=r"lacks the columns \['c'\]"):
        MODEL.predict([rows.iloc[4].drop("c")])

    accumulator = Accumulator()
    for i in range(9):
        accumulator.update([FRAME.iloc[i][list(np.roll(ABC, i))]], [FRAME.y[i]])
    assert_allclose(accumulator.solve().coef, COEF)


def test_coefficients_in_a_series_are_matched_by_name():
    coef = pd.Series(COEF, ABC)[::-1]
    assert gdcore.loss_and_gradient(FRAME[ABC], FRAME.y, coef)[0] < 1e-28
    start = gdcore.gradient_descent(FRAME[ABC], FRAME.y, coef_init=coef, n_steps=0)
    assert_allclose(start.coef, COEF)


@pytest.mark.parametrize("wrap", [lambda frame: frame, pl.from_pandas])
def test_targets_are_matched_by_name(tmp_path, wrap):
    gdcore.fit(FRAME[ABC], wrap(FRAME[["y", "z"]])).save(tmp_path / "m.json")
    model = gdcore.load(tmp_path / "m.json")
    assert "Target: z" in model.summary()
    for y in (FRAME[["z", "y"]], FRAME, FRAME[["y", "z"]].set_axis(["y", "later"], axis=1)):
        assert model.score(FRAME[ABC], wrap(y)) == pytest.approx(1)
    with pytest.raises(ValueError, match=r"y lacks the columns \['y'\]"):
        model.score(FRAME[ABC], wrap(FRAME[["z", "w"]]))


@pytest.mark.parametrize("names", [(ABC, ["y", "z"]), (range(3), range(2))], ids=str)
def test_columns_are_matched_between_chunks(names):
    X, y = FRAME[ABC].set_axis(names[0], axis=1), FRAME[["y", "z"]].set_axis(names[1], axis=1)
    y = y + RNG.normal(size=y.shape) * [1, 9]
    bare = X[:100].to_numpy(), y[:100].to_numpy()
    first, second = (X[100:300], y[100:300]), (X.iloc[300:, ::-1], y.iloc[300:, ::-1])
    expected = gdcore.fit(X, y)
    for model in (
        gdcore.fit_chunks([bare, first, second]),
        gdcore.fit_chunks(iter([bare, first, second])),
        Accumulator().update(*first).update(*bare).merge(Accumulator().update(*second)).solve(),
    ):
        assert_allclose(model.coef, expected.coef)
        assert_allclose(model.r_squared, expected.r_squared)
        assert_allclose(model.predict(second[0]), expected.predict(X[300:].to_numpy()))


@pytest.fixture(params=["threads", "synchronous"])
def lazy(request):
    with dask.config.set(scheduler=request.param):
        yield dd.from_pandas(FRAME, npartitions=6)


def test_dask_rows_that_lie_in_another_order_are_refused(lazy):
    within = lazy.y.map_partitions(lambda part: part[::-1])
    across = dd.from_pandas(FRAME.y[::-1], npartitions=6, sort=False)
    for y in (within, across):
        with pytest.raises(ValueError, match=r"y has the same index labels.*persist"):
            gdcore.fit(lazy[ABC], y)
    with pytest.raises(ValueError, match="sample_weight has the same index labels"):
        gdcore.fit(lazy[ABC], lazy.y, sample_weight=abs(across))
    with pytest.raises(ValueError, match="y has the same index labels"):
        gdcore.fit(FRAME[ABC], across)
    relabelled = dd.from_pandas(FRAME.y.set_axis(FRAME.index + 1), npartitions=6)
    assert_allclose(gdcore.fit(lazy[ABC], relabelled).coef, COEF)


@pytest.mark.parametrize("reorder", ["sort_values", "shuffle", "set_index"])
def test_dask_predictions_carry_the_index(lazy, reorder):
    moved = getattr(lazy, reorder)("k")
    both = moved.assign(fitted=MODEL.predict(moved)).compute()
    assert_allclose(both.fitted, both.y, atol=1e-12)


def test_dask_predictions_of_several_targets(lazy):
    fitted = gdcore.fit(lazy[ABC], lazy[["y", "z"]]).predict(lazy).compute()
    pd.testing.assert_frame_equal(fitted, FRAME[["y", "z"]])

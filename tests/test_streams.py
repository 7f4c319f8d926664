"""Chunks, the accumulator and Dask."""

import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from exact import Exact
from numpy.testing import assert_allclose
from routes import conditioned, regression, split

import gdcore
from gdcore import Accumulator

X, Y = regression(300, 4)
FRAME = pd.DataFrame(X, columns=list("abcd"))
EXPECTED = gdcore.fit(X, Y)


def test_well_conditioned_chunks_are_read_once():
    X, y = regression(5000, 120, correlation=0.5)
    passes = []
    result = gdcore.fit_chunks(lambda: passes.append(1) or iter(split(X, y, None)))
    assert len(passes) == 1
    assert_allclose(result.coef, gdcore.fit(X, y).coef, rtol=1e-9)


@pytest.mark.parametrize("wrap", [list, iter])
def test_a_column_constant_in_the_first_chunk_only(wrap):
    steps = np.column_stack([X, np.arange(300) >= 200])
    Exact(steps, Y).check(gdcore.fit_chunks(wrap(split(steps, Y, None))))


@pytest.mark.parametrize(
    "option", [{"method": "gd"}, {"cov_type": "HC1"}, {"ridge": -1}, {"rigde": 1}]
)
def test_a_refused_iterator_is_not_consumed(option):
    chunks = iter(split(X, Y, None))
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        gdcore.fit_chunks(chunks, **option)
    assert len(list(chunks)) == 4


@pytest.mark.parametrize("wrap", [list, iter])
@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        ([], "no rows"),
        ([X], "each chunk must be"),
        ([(X, Y), (X[:, 1:], Y)], "chunk 1 has 3 columns"),
        ([(X, Y), (X, Y[1:])], "chunk 1: X has 300 rows"),
    ],
)
def test_bad_chunks(wrap, chunks, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gdcore.fit_chunks(wrap(chunks))


def test_a_function_that_returns_the_same_iterator_is_caught():
    chunks = iter(split(*conditioned(300, 4, 1e8, 1), None))
    with pytest.raises(ValueError, match="same rows each time"):
        gdcore.fit_chunks(lambda: chunks)


def test_chunks_may_reuse_one_buffer():
    def chunks():
        buffer = np.empty((100, 4))
        for k in range(0, 300, 100):
            buffer[:] = X[k : k + 100]
            yield buffer, Y[k : k + 100]

    for given in (chunks, chunks()):
        assert_allclose(gdcore.fit_chunks(given).coef, EXPECTED.coef, rtol=1e-12)


@pytest.mark.parametrize("wrap", [list, iter])
def test_a_progress_bar_only_on_request(wrap, capsys):
    gdcore.fit_chunks(wrap(split(X, Y, None)))
    assert capsys.readouterr().err == ""
    gdcore.fit_chunks(wrap(split(X, Y, None)), progress=True)
    assert "rows/s" in capsys.readouterr().err


def test_accumulator_one_row_at_a_time_is_as_accurate_as_qr():
    X, y = conditioned(400, 5, 1e7, 0)
    accumulator = Accumulator()
    for row, target in zip(X, y, strict=True):
        accumulator.update([row], [target])
    Exact(X, y).check(accumulator.solve(), 1e-8)  # products would leave 1e-2
    assert len(pickle.dumps(accumulator)) < 3000


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("ridge", [0.0, 4.0])
def test_accumulator_merges_and_solves_subsets(ridge, fit_intercept):
    first = Accumulator().update(FRAME[:100], Y[:100])
    second = pickle.loads(pickle.dumps(Accumulator().update(FRAME[list("dcba")][100:], Y[100:])))
    total = Accumulator().merge(first).merge(second).merge(Accumulator())
    assert (first.n_rows, second.n_rows, total.n_rows) == (100, 200, 300)
    for columns, taken in [
        (None, [0, 1, 2, 3]),
        (["d", 1], [3, 1]),
        ([False, False, True, False], [2]),
    ]:
        result = total.solve(ridge, columns, fit_intercept)
        exact = Exact(X[:, taken], Y, ridge=ridge, fit_intercept=fit_intercept)
        exact.check(result, 1e-13)
        assert result.feature_names == tuple(FRAME.columns[taken])
        assert result.loss == pytest.approx(float(exact.objective) / 600)


@pytest.mark.parametrize("n_rows", [20, 299, 310])
def test_an_accumulator_holds_rows_only_while_they_are_the_smaller(n_rows):
    X, y = regression(n_rows, 300)
    frame, weights = pd.DataFrame(X).add_prefix("x"), 1 + np.arange(n_rows) % 3
    weights[:7] = 1
    accumulator, buffer = Accumulator(), np.empty((1, 300))
    for i in range(7):
        buffer[:] = X[i]
        accumulator.update(buffer, y[i : i + 1])
    accumulator.update(frame[7:9], y[7:9], weights[7:9])
    with pytest.raises(ValueError, match="NaN at row 0"):
        accumulator.update(np.nan * buffer, y[:1])
    accumulator.merge(Accumulator().update(frame.iloc[9:, ::-1], y[9:], weights[9:]))
    assert len(pickle.dumps(accumulator)) < (2.1 * 300 if n_rows > 298 else 1.5 * n_rows) * 2400
    for columns in (None, [5, 2]):
        expected = gdcore.fit(X[:, columns or slice(None)], y, sample_weight=weights, ridge=1.0)
        assert_allclose(accumulator.solve(1.0, columns).coef, expected.coef, atol=1e-10)


def test_accumulator_is_unchanged_by_a_refused_update():
    accumulator = Accumulator().update(X, Y)
    for bad in [(X * np.nan, Y), (X[:, 1:], Y), (X, Y, -np.ones(300))]:
        with pytest.raises(ValueError):
            accumulator.update(*bad)
    with pytest.raises(ValueError, match="columns has 4"):
        accumulator.solve(columns=[4])
    assert_allclose(accumulator.solve().coef, EXPECTED.coef, rtol=1e-12)


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_port": 0,
        "silence_logs": 50,
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    chosen = "threads" if request.param == "threads" else request.getfixturevalue("client")
    with dask.config.set(scheduler=chosen):
        yield


def test_dask_arrays_of_unknown_and_empty_chunks(scheduler):
    keep = (np.arange(300) >= 40) & (np.arange(300) % 7 > 0)
    mask = da.from_array(keep, chunks=15)
    lazy_X, lazy_y = da.from_array(X, chunks=(15, 3))[mask], da.from_array(Y, chunks=15)[mask]
    assert np.isnan(lazy_X.shape[0])
    result = gdcore.fit(lazy_X, lazy_y, cov_type="HC3")
    expected = gdcore.fit(X[keep], Y[keep], cov_type="HC3")
    assert result.n_rows == keep.sum()
    assert_allclose(
        [result.coef, result.std_errors], [expected.coef, expected.std_errors], rtol=1e-11
    )
    assert_allclose(result.predict(lazy_X).compute(), expected.predict(X[keep]))


def test_dask_frames(scheduler, capsys):
    frame = dd.from_pandas(FRAME.assign(k=np.arange(300), y=Y, w=np.arange(300) % 3), npartitions=4)
    frame = frame[frame.k >= 100]
    result = gdcore.fit(frame[list("abcd")], frame.y, sample_weight=frame.w, progress=True)
    assert "blocks/s" in capsys.readouterr().err
    assert result.feature_names == tuple("abcd")
    Exact(X[100:], Y[100:], np.arange(100, 300) % 3).check(result)


def test_dask_frames_after_a_shuffle(scheduler):
    frame = dd.from_pandas(FRAME.assign(k=np.arange(300) % 7, y=Y), npartitions=4).shuffle("k")
    features = frame[list("abcd")]
    assert_allclose(gdcore.fit(features, frame.y).coef, EXPECTED.coef, rtol=1e-11)
    with pytest.raises(ValueError, match="X and y are shuffled separately"):
        gdcore.fit(features.values, frame.y.values)
    with pytest.raises(ValueError, match="X and y are shuffled separately"):
        gdcore.fit(features, frame.y.values)


@pytest.mark.parametrize("method", ["disk", "p2p", "tasks"])
@pytest.mark.parametrize("step", ["sort", "join"])
def test_dask_values_are_refused_only_after_a_shuffle_that_loses_order(method, step):
    frame = dd.from_pandas(FRAME.assign(k=np.arange(300) % 7, y=Y), npartitions=4)
    if step == "sort":
        frame = frame.sort_values("k", shuffle_method=method)
    else:
        keys = dd.from_dict({"k": range(7)}, npartitions=3)
        frame = frame.merge(keys, shuffle_method=method, broadcast=False)
    arrays = frame[list("abcd")].values, frame.y.values
    if method == "tasks":
        assert_allclose(gdcore.fit(*arrays).coef, EXPECTED.coef, rtol=1e-11)
    else:
        with pytest.raises(ValueError, match="X and y are shuffled separately"):
            gdcore.fit(*arrays)


def test_dask_reports_bad_values(scheduler):
    with pytest.raises(ValueError, match="y has NaN at row 1 of block 2"):
        gdcore.fit(da.from_array(X, chunks=(100, 4)), np.where(np.arange(300) == 201, np.nan, Y))


def test_dask_survives_a_worker_that_ends_in_mid_fit(client, tmp_path):
    def end_worker_once(block, block_id=None):
        if block_id[0] == 5 and not (tmp_path / "ended").exists():
            (tmp_path / "ended").touch()
            os._exit(1)
        return block

    lazy = da.from_array(X, chunks=(30, 4)).map_blocks(end_worker_once, meta=X[:0])
    with dask.config.set(scheduler=client):
        assert_allclose(gdcore.fit(lazy, Y).coef, EXPECTED.coef, rtol=1e-12)
    assert (tmp_path / "ended").exists()


@pytest.mark.parametrize("sign", [1, -1])
def test_rows_that_a_summary_cannot_hold_are_refused(sign):
    X, y = regression(20, 3)
    rows = gdcore.Accumulator().update(X, y)
    with pytest.raises(ValueError, match="Rescale the columns or sample_weight"):
        rows.update(X, y * 1e200**sign, np.full(20, 1e300**sign))
    assert rows.n_rows == 20

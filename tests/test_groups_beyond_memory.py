"""Groups in Dask collections and in files equal those in memory."""

import io

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from routes import regression

from gdcore import fit_file, fit_groups
from gdcore._cli import main
from gdcore._files import text
from gdcore._many import dask as many_dask
from gdcore._many import runs

N = 900
X, Y = regression(N, 2)
CODES = np.random.default_rng(0).zipf(1.5, N) % 40
FRAME = pd.DataFrame({"a": X[:, 0], "shop": [f"s{k}" for k in CODES], "b": X[:, 1], "y": Y})
FRAME["w"] = np.arange(N) % 3 * (CODES != 2)


@pytest.fixture(autouse=True)
def on_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(params=["one part", "many parts, and groups beyond one"])
def sizes(request, monkeypatch):
    if request.param != "one part":
        monkeypatch.setattr(runs, "PART_VALUES", 400)
        monkeypatch.setattr(many_dask, "TASK_VALUES", 500)
        monkeypatch.setattr(text, "BLOCK_BYTES", 2000)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), rtol=1e-9, atol=1e-12)
    assert_array_equal(found.converged, expected.converged)


OPTIONS = [{}, {"ridge": [1, 0]}, {"cov_type": "HC3"}, {"fit_intercept": False}]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_dask_frames(sizes, options, is_weighted):
    def fit(frame):
        weights = frame.w if is_weighted else None
        return fit_groups(
            frame[["a", "shop", "b"]], frame.y, "shop", sample_weight=weights, **options
        )

    lazy = dd.from_pandas(FRAME, 5)
    fits = fit(lazy[~lazy.y.isin(Y[180:360].tolist())])  # with an empty block
    assert_same(fits, fit(FRAME.drop(range(180, 360))))
    lazy = lazy[lazy.shop.isin(list(fits))]
    assert_allclose(fits.predict(lazy).compute(), fits.predict(lazy.compute()))


def test_dask_arrays_keep_their_precision(sizes):
    table = np.column_stack([X[:, 0], 0.3 * X[:, 0]]).astype("f4")
    fits = fit_groups(da.from_array(table, (200, 1)), Y, np.sort(CODES))
    assert fits.rank.max() == 1
    assert_allclose(fits.coef, fit_groups(table, Y, np.sort(CODES)).coef, rtol=1e-6)


def test_a_dask_batch():
    stack, y, weights = X.reshape(30, 30, 2), Y.reshape(30, 30), np.arange(30) % 4
    lazy = da.from_array(stack, (7, 20, 1))
    assert_same(
        fit_groups(lazy, y, sample_weight=weights), fit_groups(stack, y, sample_weight=weights)
    )
    with pytest.raises(ValueError, match="y has NaN at row 3 of fit 22"):
        fit_groups(lazy, np.where(y == y[22, 3], np.nan, y))


def test_dask_names_bad_input():
    lazy = dd.from_pandas(FRAME, 5)
    with pytest.raises(ValueError, match="NaN at row 20, column 'a' of block 1"):
        fit_groups(lazy[["a", "b"]].where(lazy.y != Y[200]), lazy.y, lazy.shop)
    with pytest.raises(ValueError, match="block 1: groups has a missing label at row 20"):
        fit_groups(lazy[["a", "b"]], lazy.y, lazy.shop.where(lazy.y != Y[200]))
    with pytest.raises(ValueError, match="groups has the same index labels"):
        fit_groups(lazy[["a", "b"]], lazy.y, dd.from_pandas(FRAME[::-1], 5, sort=False).shop)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("by", [["shop"], ["late", "shop"]], ids=str)
def test_files(tmp_path, sizes, options, by):
    frame = FRAME.assign(late=np.arange(N) // 700)
    frame[:500].to_csv(tmp_path / "1.csv", index=False)
    frame[500:].to_parquet(tmp_path / "2.parquet")
    fits = fit_file(tmp_path, "y", ["a", "b"], weight="w", by=by, **options)
    assert_same(fits, fit_groups(frame[["a", "b"]], Y, frame[by], sample_weight=frame.w, **options))
    assert (fits.target_name, fits.n_dropped) == ("y", 0)


@pytest.mark.filterwarnings("ignore:column .g. has both")
def test_labels_in_files(tmp_path):
    rows = "x,y,g\n1,2,10\n2,4,10.0\n3,3,\n1,1,9\n2,4, 9\nNA,1,7\n4,4,NA\n"
    (path := tmp_path / "t.csv").write_text(rows)
    fits = fit_file(path, by="G")
    assert (fits.keys.tolist(), fits.n_rows.tolist(), fits.n_dropped) == ([7, 9, 10], [0, 2, 2], 3)
    assert_array_equal(fits.coef[:, 0], [np.nan, 3, 2])
    path.write_text(rows.replace(",7", ",007"))
    assert fit_file(path, by="g").keys.tolist() == ["007", "10", "9"]
    path.write_text("g,x,y\nEU,1,2\nNA,1,3\nSA,2,2\n")
    assert fit_file(path, by="g").keys.tolist() == ["EU", "NA", "SA"]
    with pytest.raises(ValueError, match="two roles"):
        fit_file(path, "y", by="y")
    with pytest.raises(TypeError, match="'tol' does not apply"):
        fit_file(path, by="g", tol=1e-3)


def test_partitions_and_categories(tmp_path):
    frame = FRAME.assign(site=CODES % 3, kind=np.array(["p", "q"])[np.arange(N) % 2])
    frame[["a", "kind", "y", "site"]].to_parquet(tmp_path / "t", partition_cols=["site"])
    fits = fit_file(tmp_path / "t", by="site", categorical="kind")
    assert fits.feature_names == ("a", "kind[q]")
    assert_allclose(fits.coef, fit_groups(np.c_[frame.a, frame.kind == "q"], Y, frame.site).coef)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = FRAME.drop(columns="w").replace({"s1": "=1+1"})
    frame.to_csv("t.csv", index=False)
    expected = fit_groups(frame[["a", "b"]], Y, frame.shop, cov_type="HC1").to_frame().reset_index()
    arguments = ["fit", "t.csv", "--by", "shop", "--cov-type", "HC1"]

    assert main([*arguments, "--output", "fits.parquet"]) == 0
    pd.testing.assert_frame_equal(pd.read_parquet("fits.parquet"), expected, check_dtype=False)
    assert f"Rows: 900 used in {len(expected)} groups, 0 dropped" in capsys.readouterr().err
    assert main(arguments) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    pd.testing.assert_frame_equal(printed, expected.replace({"=1+1": "'=1+1"}), check_dtype=False)
    assert printed.n_rows.dtype == int

    for more, message in [
        (["--json"], "--json"),
        (["--output", "m.json"], "mislead"),
        (["--method", "gd"], "cannot fit groups"),
    ]:
        assert main([*arguments, *more]) == 1
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "labels",
    [
        CODES % 2 == 0,
        CODES.astype(str),
        np.datetime64("2024-01-01T06") + CODES.astype("m8[h]"),
        2**63 - 5 + CODES.astype("u8"),
    ],
    ids=["booleans", "digits", "times", "large"],
)
def test_a_files_own_rows_can_be_predicted(tmp_path, labels):
    frame = pd.DataFrame({"a": X[:, 0], "g": labels, "y": Y})
    frame.to_parquet(tmp_path / "t.parquet")
    expected = fit_groups(frame[["a", "g"]], Y, "g").predict(frame)
    assert_allclose(fit_file(tmp_path / "t.parquet", by="g").predict(frame), expected)


def test_dask_with_labels_in_a_list():
    lazy, labels = da.from_array(X, 200), [[1, "1", (2, "a")][k % 3] for k in CODES]
    assert_same(fit_groups(lazy, Y, labels), fit_groups(X, Y, labels))
    with pytest.raises(ValueError, match="missing label at row 899"):
        fit_groups(lazy, Y, ["a"] * 899 + [np.nan])

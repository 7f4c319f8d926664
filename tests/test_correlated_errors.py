"""Clustered and HAC standard errors."""

import json

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import statsmodels.api as sm
from analyst import assert_same_inference, by_statsmodels
from numpy.testing import assert_allclose
from routes import ROUTES, conditioned, regression, split

import gdcore
from gdcore import _fit_file
from gdcore._cli import main
from gdcore._files import base
from gdcore._sources import block, table

N = 900
X, Y = regression(N, 3)
RNG = np.random.default_rng(0)
FIRM, YEAR = RNG.integers(40, size=N), np.arange(N) // 30
Y = Y + RNG.normal(size=40)[FIRM] + RNG.normal(size=30)[YEAR]
W = np.where((FIRM == 7) | (np.arange(N) % 11 == 0), 0, 0.5 + np.arange(N) % 3)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(
    firm=[f"f{k}" for k in FIRM], year=YEAR, y=Y, w=W
)
NAMES = {1: ["firm"], 2: ["firm", "year"]}


def expected_for(weights, n_ways=0, lags=None, **options):
    kept = slice(None) if weights is None else weights > 0
    groups = np.unique(FIRM[kept], return_inverse=True)[1]
    groups = np.c_[groups, YEAR[kept]] if n_ways == 2 else groups
    kind, given = ("cluster", {"groups": groups}) if n_ways else ("HAC", {"maxlags": lags})
    weights = None if weights is None else weights[kept]
    return by_statsmodels(X[kept], Y[kept], weights, cov_type=kind, cov_kwds=given, **options)


def by_chunks(ways, sample_weight, **options):
    rows = [r for r, *_ in split(np.arange(N), Y, None)]
    weights = np.ones(N) if sample_weight is None else sample_weight
    chunks = [(X[r], Y[r], weights[r], [way[r] for way in ways]) for r in rows]
    return gdcore.fit_chunks(chunks, **options)


def by_dask_frame(ways, sample_weight, **options):
    frame, names = dd.from_pandas(FRAME, 5), NAMES[len(ways)]
    weights = None if sample_weight is None else frame.w
    return gdcore.fit(
        frame[[*"abc", *names]], frame.y, sample_weight=weights, clusters=names, **options
    )


def converted(convert):
    return lambda ways, **options: gdcore.fit(convert(X), Y, clusters=ways, **options)


CLUSTERED = {
    "array": converted(np.asarray),
    "converted": converted(lambda X: X.astype(">f8")),
    "sparse": converted(scipy.sparse.csr_array),
    "dask": converted(lambda X: da.from_array(X, 200)),
    "dask frame": by_dask_frame,
    "chunks": by_chunks,
}


@pytest.mark.parametrize("route", CLUSTERED)
@pytest.mark.parametrize("weights", [None, W])
@pytest.mark.parametrize("n_ways", [1, 2])
def test_clusters_against_statsmodels(kernel, monkeypatch, route, weights, n_ways):
    monkeypatch.setattr(table, "CONVERTED_VALUES", 100)
    with dask.config.set(scheduler="synchronous"):
        result = CLUSTERED[route]([FIRM, YEAR][:n_ways], sample_weight=weights, cov_type="cluster")
    assert_same_inference(result, expected := expected_for(weights, n_ways))
    assert result.n_clusters == (40 if weights is None else 39, 30)[:n_ways]
    assert result.test(np.eye(4)[2:]).p_value == pytest.approx(
        expected.f_test(np.eye(4)[2:]).pvalue
    )


@pytest.mark.parametrize("route", ["auto", "fortran", "sparse", "cg", "chunks", "dask"])
@pytest.mark.parametrize("weights", [None, W, W + 1])
@pytest.mark.parametrize("lags", [0, 1, 7, 400, None])
def test_hac_against_statsmodels(kernel, monkeypatch, route, weights, lags):
    monkeypatch.setattr(block, "PIECE_VALUES", 300)
    result = ROUTES[route][0](X, Y, sample_weight=weights, cov_type="HAC", lags=lags)
    assert_same_inference(result, expected_for(weights, lags=lags))
    assert result.lags == (6 if lags is None else lags)


@pytest.mark.parametrize(("n", "d", "lags"), [(70_001, 2, 3), (40_003, 11, 5000), (3001, 300, 2)])
def test_rows_that_threads_and_tiles_share(kernel, n, d, lags):
    X, y = regression(n, d)
    design, groups = np.c_[np.ones(n), X], np.random.default_rng(0).integers(50, size=n)
    plain = sm.OLS(y, design).fit()
    influence = (design * plain.resid[:, None]) @ plain.normalized_cov_params
    padded = np.pad(influence, ((lags + 1, lags), (0, 0))).cumsum(0)
    expected = np.linalg.norm(padded[lags + 1 :] - padded[: -lags - 1], axis=0) / (lags + 1) ** 0.5
    found = gdcore.fit(X, y, cov_type="HAC", lags=lags, n_threads=2)
    assert_allclose(found.parameter_std_errors, expected, rtol=1e-9)
    found = gdcore.fit(X, y, cov_type="cluster", clusters=groups, n_threads=2)
    expected = plain.get_robustcov_results("cluster", groups=groups).bse
    assert_allclose(found.parameter_std_errors, expected, rtol=1e-9)


def test_statsmodels_own_panel_and_series():
    panel = sm.datasets.grunfeld.load_pandas().data
    X, firms = panel[["value", "capital"]], panel.firm.factorize()[0]
    for fit_intercept in (True, False):
        options = {"fit_intercept": fit_intercept, "cov_type": "cluster"}
        expected = by_statsmodels(X, panel.invest, cov_kwds={"groups": firms}, **options)
        assert_same_inference(gdcore.fit(X, panel.invest, clusters=panel.firm, **options), expected)
    series = sm.datasets.macrodata.load_pandas().data
    X, y = series[["realgdp", "realint", "year"]], series.realinv
    expected = by_statsmodels(X, y, cov_type="HAC", cov_kwds={"maxlags": 4})
    assert_same_inference(gdcore.fit(X, y, cov_type="HAC", lags=4), expected)


@pytest.mark.parametrize(
    "labels",
    [
        list(FRAME.firm),
        FRAME.firm.astype("category"),
        pl.Series(FRAME.firm),
        pa.chunked_array([FRAME.firm[:99], FRAME.firm[99:]]),
        np.where((FIRM == 0) & (YEAR < 9), -0.0, FIRM),
        FIRM.astype("M8[D]"),
        FIRM + 2**62,
        (FIRM - 20) * 2**58,
        FRAME[["firm"]],
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_labels_of_any_type(labels):
    result = gdcore.fit(X, Y, cov_type="cluster", clusters=labels)
    assert_allclose(result.parameter_std_errors, expected_for(None, 1).bse)


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [{"cov_type": "cluster", "clusters": FIRM}, {"cov_type": "HAC"}],
    ids=["cluster", "HAC"],
)
def test_offsets_units_conditioning_and_dependence(options, wrap):
    whole = np.round(8 * X)
    plain = gdcore.fit(whole, Y, **options).std_errors
    assert_allclose(gdcore.fit(wrap(whole + 1.7e12), Y, **options).std_errors, plain, 1e-9)
    both = gdcore.fit(wrap(whole * 1e160), np.c_[Y, 4 * Y], **options)
    assert_allclose(both.std_errors * 1e160, [plain, 4 * plain], 1e-9)
    twins = gdcore.fit(wrap(np.c_[whole, whole[:, 0]]), Y, **options)
    assert_allclose(twins.std_errors, [np.nan, *plain[1:], np.nan], 1e-9)
    near = np.c_[whole[:, :2], whole[:, 1] + whole[:, 2] / 2**24]
    assert gdcore.fit(wrap(near), Y, **options).std_errors[2] == pytest.approx(plain[2] * 2**24)
    assert gdcore.fit(wrap(whole), whole @ [1, 2, 3], **options).std_errors.max() < 1e-15


def test_a_two_way_covariance_is_repaired_whatever_the_units():
    X, y = conditioned(60, 6, 3, 1)
    ways = [np.arange(60) % 4, np.arange(60) // 15]
    raw = by_statsmodels(X, y, cov_type="cluster", cov_kwds={"groups": np.c_[*ways]}).cov_params()
    assert np.linalg.eigvalsh(raw)[0] < 0
    with pytest.warns(UserWarning, match="negative eigenvalues"):
        result, scaled = (
            gdcore.fit(x, y, cov_type="cluster", clusters=ways) for x in (X, X * 9 + 1)
        )
    assert result.is_cov_repaired and "negative eigenvalues" in result.summary()
    assert np.linalg.eigvalsh(result.cov)[0] > -1e-15 < np.linalg.eigvalsh(result.cov - raw)[0]
    assert_allclose(scaled.std_errors * 9, result.std_errors)
    with pytest.raises(ValueError, match="outnumber the clusters"):
        result.test(np.eye(7))


@pytest.mark.parametrize("held_values", [0, 1 << 22])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_files_and_the_command(tmp_path, monkeypatch, capsys, suffix, held_values):
    monkeypatch.setattr(_fit_file, "HELD_VALUES", held_values)
    monkeypatch.setattr(base, "BATCH_VALUES", 100)
    frame = pd.concat([FRAME, FRAME[:1].assign(firm=None, a=np.nan), FRAME[:1].assign(firm=None)])
    for k, part in enumerate((frame[:500], frame[500:])):
        getattr(part, f"to_{suffix}")(tmp_path / f"{k}.{suffix}", index=False)
    given = {"weight": "w", "cov_type": "cluster", "clusters": ["firm", "year"]}
    result = gdcore.fit_file(tmp_path, **given)
    assert_same_inference(result, expected_for(W, 2))
    assert (result.n_dropped, result.left_out) == (2, {})
    nested = gdcore.fit_file(
        tmp_path, **given | {"clusters": "year"}, categorical="year", target="y"
    )
    assert len(nested.coef) == 32 and nested.n_clusters == (30,)

    arguments = ["fit", str(tmp_path), "--target", "y", "--features", "a,b,c", "--cov-type"]
    assert main([*arguments, "cluster", "--clusters", "firm"]) == 0
    assert "cluster (40 clusters), 39 degrees" in capsys.readouterr().out
    assert main([*arguments, "HAC", "--lags", "3", "--weight", "w", "--json"]) == 0
    errors = json.loads(capsys.readouterr().out)["std_errors"]
    assert_allclose(errors, expected_for(W, lags=3).bse[1:], rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "cluster"}, "needs clusters"),
        ({"clusters": FIRM, "cov_type": "HC1"}, 'needs cov_type="cluster"'),
        ({"lags": 2}, 'needs cov_type="HAC"'),
        ({"lags": -1, "cov_type": "HAC"}, "at least 0"),
        ({"lags": N, "cov_type": "HAC"}, "only 900 rows"),
        ({"clusters": 0 * FIRM}, "single label"),
        ({"clusters": [FIRM, 0 * FIRM]}, "single label"),
        ({"clusters": FIRM == 7, "sample_weight": W}, "single label"),
        ({"clusters": FIRM[1:]}, "clusters has 899"),
        ({"clusters": [FIRM] * 3}, "one or two"),
        ({"clusters": np.where(np.arange(N) == 5, np.nan, FIRM)}, "missing label at row 5"),
        ({"clusters": FRAME.firm[::-1]}, "another order"),
        ({"clusters": "shop"}, "'shop', which X lacks"),
    ],
)
def test_bad_options_are_named(options, message):
    options = {"cov_type": "cluster" if "clusters" in options else None} | options
    with pytest.raises(ValueError, match=message):
        gdcore.fit(FRAME[list("abc")], Y, **options)


def test_what_is_not_offered_is_refused_by_name():
    with pytest.raises(ValueError, match="'HAC' must read the rows again"):
        gdcore.fit_chunks(iter([(X, Y)]), cov_type="HAC")
    with pytest.raises(TypeError, match=r"\(X, y, sample_weight, clusters\)"):
        gdcore.fit_chunks([(X, Y)], cov_type="cluster")
    with pytest.raises(ValueError, match="do not offer cov_type='HAC'"):
        gdcore.fit_rolling(X, Y, 30, cov_type="HAC")


@pytest.mark.parametrize(
    "pair",
    [
        (FIRM, FIRM.astype(str).astype(object)),
        (FIRM.astype(object), FIRM.astype(str).astype(object)),
        (FIRM, FIRM.astype(float)),
        (FIRM.astype("M8[D]").astype("M8[ns]"), pd.Series(FIRM.astype("M8[D]")).to_numpy(object)),
    ],
)
def test_labels_whose_type_changes_on_the_way(pair):
    chunks = [
        (X[r], Y[r], None, labels[r]) for r, labels in zip(np.s_[:400, 400:], pair, strict=True)
    ]
    assert gdcore.fit_chunks(chunks, cov_type="cluster").n_clusters == (40,)
    mixed = [*FIRM[:400], *map(str, FIRM[400:])]
    assert gdcore.fit(X, Y, cov_type="cluster", clusters=mixed).n_clusters == (40,)


def test_levels_that_are_clusters_cannot_be_tested():
    result = gdcore.fit(FRAME[["firm"]], Y, cov_type="cluster", clusters=FIRM)
    with pytest.raises(ValueError, match="singular"):
        result.test("firm[f1]")


@pytest.mark.filterwarnings("ignore:the two-way")
@pytest.mark.parametrize("cut", [0, 39])
def test_a_missing_label_of_the_second_way(cut):
    X, y = regression(40, 1)
    frame = pd.DataFrame({"x": X[:, 0], "a": np.arange(40) % 4, "t": np.arange(40) // 4 * 1.0})
    frame.loc[1, "t"] = None
    options = {"cov_type": "cluster", "clusters": ["a", "t"], "missing": "drop"}
    result = gdcore.fit_chunks([(frame[:cut], y[:cut]), (frame[cut:], y[cut:])], **options)
    assert_allclose(result.cov, gdcore.fit(frame.drop(1), np.delete(y, 1), **options).cov)

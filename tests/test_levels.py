"""Categorical columns give the answer of their dummies."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from analyst import assert_same_inference
from exact import Exact
from numpy.testing import assert_allclose

import gdcore
from gdcore._cli import main
from gdcore._solvers import costs
from gdcore._sources import coded
from gdcore.sklearn import GDRegressor, Ridge


def wages(n, n_jobs=7):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"region": rng.choice(["west", "east", "Süd"], n)})
    frame["age"], frame["job"] = (
        rng.integers(18, 70, n),
        [f"j{k:04}" for k in rng.integers(n_jobs, size=n)],
    )
    frame["time"], frame["union"] = 1.7e9 + rng.integers(10**5, size=n), rng.choice(["n", "y"], n)
    return frame, 0.1 * frame.age + (frame.region == "east") + rng.normal(size=n)


def dummies(frame, fit_intercept=True):
    parts, has_baseline = [], fit_intercept
    for _, column in frame.items():
        if column.dtype.kind in "fi":
            parts.append(column)
        else:
            parts.append(pd.get_dummies(column, drop_first=has_baseline))
            has_baseline = True
    return pd.concat(parts, axis=1).to_numpy(float)


FRAME, Y = wages(203)
W = np.arange(203) % 4 * 0.7


def in_chunks(frame, y, sample_weight=None, **options):
    order = np.argsort(frame.job)  # so that most chunks lack most levels
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    parts = [(frame.iloc[r], y.iloc[r], weights[r]) for r in np.array_split(np.asarray(order), 9)]
    return gdcore.fit_chunks(parts, **options)


def by_dask(frame, y, sample_weight=None, **options):
    lazy = dd.from_pandas(frame.assign(y=y, w=1 if sample_weight is None else sample_weight), 20)
    with dask.config.set(scheduler="synchronous"):
        X = lazy[list(frame)].astype({"job": "category"})
        return gdcore.fit(X, lazy.y, sample_weight=lazy.w, **options)


def converted(convert, **fixed):
    return lambda frame, y, **options: gdcore.fit(convert(frame), y, **fixed, **options)


TEXT = ["region", "job", "union"]
ROUTES = {
    "pandas": gdcore.fit,
    "objects": converted(lambda frame: frame.astype(dict.fromkeys(TEXT, object))),
    "categories": converted(lambda frame: frame.astype(dict.fromkeys(TEXT, "category"))),
    "Polars": converted(pl.from_pandas),
    "Polars categories": converted(lambda f: pl.from_pandas(f).cast({"job": pl.Categorical})),
    "Arrow": converted(lambda frame: pa.Table.from_batches(pa.table(frame).to_batches(50))),
    "Arrow dictionaries": converted(
        lambda frame: pa.table(
            {n: pa.array(c).dictionary_encode() if n in TEXT else c for n, c in frame.items()}
        )
    ),
    "cg": converted(lambda frame: frame, method="cg"),
    "chunks": in_chunks,
    "Dask": by_dask,
}


@pytest.fixture(
    scope="module", params=[{}, {"sample_weight": W, "ridge": 0.3}, {"fit_intercept": False}]
)
def problem(request):
    options = request.param
    return options, Exact(dummies(FRAME, options.get("fit_intercept", True)), Y, **options)


@pytest.mark.parametrize("route", ROUTES)
def test_against_rational_arithmetic(kernel, problem, route):
    options, exact = problem
    exact.check(result := ROUTES[route](FRAME, Y, **options))
    assert result.categories["region"] == ["Süd", "east", "west"]
    assert result.feature_names[-2:] == ("time", "union[y]")
    fitted = dummies(FRAME, result.fit_intercept) @ result.coef + result.intercept
    assert_allclose(result.predict(FRAME.iloc[:5, ::-1]), fitted[:5], atol=1e-9)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC3", "cluster", "HAC"])
def test_inference_against_statsmodels(cov_type):
    frame = FRAME.assign(time=FRAME.time - 1.7e9)
    model = smf.wls("y ~ region + age + job + time + union", frame.assign(y=Y), weights=W + 1)
    order = [0, 1, 2, 10, *range(3, 9), 11, 9]
    extra = {"cluster": {"groups": np.arange(203) % 29}, "HAC": {"maxlags": 3}}.get(cov_type, {})
    model = type(model)(model.endog, model.exog[:, order], model.weights)
    expected = model.fit(cov_type=cov_type, cov_kwds=extra or None, use_t=True, method="qr")
    options = {"clusters": extra.get("groups"), "lags": extra.get("maxlags")}
    result = gdcore.fit(frame, Y, sample_weight=W + 1, cov_type=cov_type, **options)
    assert_same_inference(result, expected)
    assert result.test("job").statistic == pytest.approx(expected.f_test(np.eye(12)[4:10]).fvalue)
    bounds = expected.get_prediction(model.exog[:5], weights=1).conf_int(True).T
    assert_allclose(result.predict_interval(frame[:5]), bounds)


@pytest.mark.parametrize("weight", [None, 0.1])
def test_many_rows_of_few_levels(kernel, monkeypatch, weight):
    frame, y = wages(120_001, 40)
    frame = frame.astype({"job": "category"}).assign(job=lambda f: f.job.cat.add_categories("late"))
    frame.loc[120_000, "job"] = "late"
    options = {"sample_weight": weight, "cov_type": "HC1", "n_threads": 2}
    expected = gdcore.fit(dummies(frame), np.c_[y, y**2], **options)
    monkeypatch.setattr(coded.Coded, "toarray", None)  # the dummies are never built
    monkeypatch.setattr(coded.Coded, "as_sparse", None)
    result = gdcore.fit(frame, np.c_[y, y**2], **options)
    assert_allclose(
        result.coef / expected.std_errors, expected.coef / expected.std_errors, 1e-10, 1e-10
    )
    assert_allclose(result.std_errors, expected.std_errors, 1e-9)


HARD = {
    "nested": lambda f: f.assign(sector=f.job.str[-1].map(lambda k: "ab"[int(k) % 2])),
    "a number for each level": lambda f: f.assign(size=f.region.str.len() / 7),
    "one level": lambda f: f.assign(country="x"),
    "a level in all rows but one": lambda f: f.assign(rare=["a", *"z" * 202]),
    "only levels": lambda f: f[TEXT],
    "huge units": lambda f: f.assign(age=f.age * 2.0**600),
    "more levels than rows": lambda f: f[:9],
}


@pytest.mark.parametrize("route", ["pandas", "chunks"])
@pytest.mark.parametrize("name", HARD)
def test_hard_designs(name, route):
    frame = HARD[name](FRAME)
    expected = gdcore.fit(dummies(frame), y := Y[: len(frame)], cov_type="HC0")
    result = ROUTES[route](frame, y, cov_type="HC0")
    assert result.rank == expected.rank
    assert_allclose(result.coef, expected.coef, rtol=1e-9)
    assert_allclose(result.std_errors, expected.std_errors, rtol=1e-8)


def test_other_functions_code_levels_too(monkeypatch):
    expected = gdcore.fit(dummies(FRAME), Y)
    assert_allclose(
        gdcore.ridge_path(FRAME, Y, [0])[0].predict(FRAME), expected.predict(dummies(FRAME))
    )
    assert_allclose(gdcore.gradient_descent(FRAME, Y).coef, expected.coef, rtol=1e-7)
    assert gdcore.fit(FRAME, Y).score(FRAME, Y) == pytest.approx(expected.r_squared)
    fits = gdcore.fit_groups(FRAME, Y, "union")
    rows = FRAME.union == "y"
    alone = gdcore.fit(FRAME[rows].drop(columns="union"), Y[rows])
    assert_allclose(
        [fits.predict(FRAME)[rows], fits["y"].predict(FRAME[rows])],
        [alone.predict(FRAME[rows])] * 2,
    )
    monkeypatch.setattr(costs, "MOST_SPARSE_COLUMNS", 1)
    assert_allclose(gdcore.fit(FRAME, Y).coef, expected.coef, rtol=1e-9)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: Ridge().fit(FRAME, Y),
        lambda: GDRegressor().fit(FRAME, Y),
        lambda: gdcore.Accumulator().update(FRAME, Y),
        lambda: gdcore.fit_chunks(iter([(FRAME, Y)])),
    ],
)
def test_where_levels_are_not_offered(fit):
    with pytest.raises(TypeError, match="'region'"):
        fit()


ORDER = ["low", "unused", "middle", "high"]
GRADES = ["high", "low", "middle"] * 4


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(pd.Categorical(GRADES, ORDER)),
        pd.Series(pd.Categorical(GRADES, ORDER, ordered=True)),
        pl.Series(GRADES, dtype=pl.Enum(ORDER)),
        pa.table({"x0": pd.Categorical(GRADES, ORDER, ordered=True)}),
    ],
)
def test_a_declared_order_is_kept(column):
    result = gdcore.fit(column, [5, 1, 2] * 4)
    assert result.feature_names == ("x0[middle]", "x0[high]")
    assert_allclose(result.parameters, [1, 1, 4])
    assert_allclose(result.predict(column), [5, 1, 2] * 4)
    with pytest.raises(ValueError, match=r"'unused' at row 1, column 'x0', a level that the model"):
        result.predict(pd.DataFrame({"x0": ["low", "unused"]}))


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    ("values", "levels"),
    [
        ([10, 9, 100], ["9", "10", "100"]),
        ([10.0, 0.1, -2.0], ["-2", "0.1", "10"]),
        ([True, False, True], ["false", "true"]),
        (pd.to_datetime(["2021-01-01", "2020-02-03", "2021-01-01"]), ["2020-02-03", "2021-01-01"]),
    ],
)
def test_models_of_frames_and_of_files_serve_each_other(tmp_path, convert, values, levels):
    frame = pd.DataFrame({"x": np.arange(12.0) ** 2, "g": list(values) * 4, "y": np.arange(12)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    gdcore.fit(convert(frame[["x", "g"]]), frame.y, categorical="g").save(tmp_path / "m.json")
    models = gdcore.load(tmp_path / "m.json"), gdcore.fit_file(tmp_path / "t.csv", categorical="g")
    expected = gdcore.fit(dummies(frame[["x", "g"]].astype({"g": str})), frame.y)
    for model in (*models, pickle.loads(pickle.dumps(models[0]))):
        assert model.categories == {"g": levels}
        assert model.score(convert(frame), frame.y) == pytest.approx(expected.r_squared)


def test_a_model_of_a_file_without_a_header_takes_names_or_positions(tmp_path):
    FRAME[["region", "age"]].assign(y=Y).to_csv(tmp_path / "t.csv", index=False, header=False)
    model = gdcore.fit_file(tmp_path / "t.csv", categorical="column1")
    expected = gdcore.fit(FRAME[["region", "age"]], Y).predict(FRAME)
    by_hand = pd.DataFrame(dummies(FRAME[["region", "age"]]), columns=model.feature_names)
    named = FRAME.rename(columns={"region": "column1", "age": "column2"}).iloc[:, ::-1]
    for X in (FRAME[["region", "age"]], named, by_hand, by_hand.to_numpy()):
        assert_allclose(model.predict(X), expected)


def test_levels_without_a_say_are_not_levels():
    frame = FRAME.assign(region=np.where(W == 0, "Atlantis", FRAME.region))
    frame.loc[1, ["region", "age"]] = "Aachen", np.nan
    result = gdcore.fit(frame, Y, sample_weight=W, missing="drop")
    kept = (W > 0) & frame.age.notna()
    assert_allclose(result.coef, gdcore.fit(FRAME[kept], Y[kept], sample_weight=W[kept]).coef)


def test_identifiers_are_refused():
    assert gdcore.fit(pd.Series(list("abcde")), range(5)).rank == 4
    frame = FRAME.assign(name=[f"n{k // 1.05}" for k in range(203)])
    for route in ("pandas", "chunks", "Dask"):
        with pytest.raises(ValueError, match=r"'name' has 193 levels in 203 rows.*identifiers"):
            ROUTES[route](frame, Y)


def test_numbers_that_were_read_as_text():
    frame = FRAME.assign(age=["?", *map(str, FRAME.age[1:])])
    with pytest.warns(UserWarning, match="'age' holds numbers as text"):
        result = gdcore.fit(frame, Y)
    assert result.categories == gdcore.fit(frame, Y, categorical="age").categories


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (FRAME, {"categorical": "shop"}, "'shop', which X lacks"),
        (FRAME.age.to_numpy(), {"categorical": [0]}, "columns of a frame"),
        (FRAME.assign(**{"union[n]": 1}), {}, r"named 'union\[n\]'"),
        (FRAME.assign(job=FRAME.job.mask(W > 2)), {}, "missing value at row 3, column 'job'.*drop"),
        (FRAME.assign(age=FRAME.age.mask(W > 2)), {}, "NaN at row 3, column 'age'"),
        (FRAME, {"sample_weight": 0}, "no rows that are complete and have weight"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gdcore.fit(X, Y, **options)


def test_levels_that_are_numbers_are_never_taken_for_their_dummies():
    sex = pd.Series([1, 2, 2, 1, 2], name="sex")
    result = gdcore.fit(sex, [3, 5, 5, 3, 5], categorical="sex")
    assert_allclose([result.predict(sex[:2]), result.predict([0, 1])], [[3, 5]] * 2)
    with pytest.raises(ValueError, match=r"stands for 'sex\[2\]'"):
        result.predict(sex.to_numpy())


def test_no_chunk_settles_its_own_levels():
    frame = FRAME[["age", "region"]].sort_values("region").astype({"region": object})
    frame.iloc[:20, 1] = None
    expected = gdcore.fit(frame, y := Y[frame.index], missing="drop")
    rows = [slice(0), slice(20), slice(20, 100), slice(100, None)]
    chunks = [(frame.iloc[r], y.iloc[r]) for r in rows]
    as_read = [(chunks[1][0].astype(float), chunks[1][1]), *chunks[2:]]
    results = [gdcore.fit_chunks(some, missing="drop") for some in (chunks, as_read)]
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        lazy = dd.from_pandas(frame.assign(y=y).reset_index(drop=True), 3)
        results.append(gdcore.fit(lazy[list(frame)], lazy.y, missing="drop"))
    for result in results:
        assert (result.categories, result.n_dropped) == (expected.categories, 20)
        assert_allclose(result.coef, expected.coef)


def test_an_order_holds_over_chunks_of_any_length():
    table = pa.table({"g": pd.Categorical(GRADES, ORDER, ordered=True)})
    tables = [table.filter([False] * 12), table, pa.concat_tables([table, table])]
    result = gdcore.fit_chunks([(t, np.arange(len(t))) for t in tables])
    assert result.categories == {"g": ["low", "middle", "high"]}
    assert gdcore.fit(pd.Series(["nan", "2", "10"] * 3), range(9)).categories == {
        "x0": ["10", "2", "nan"]
    }


def test_a_row_as_a_series():
    result = gdcore.fit(FRAME, Y)
    assert_allclose(result.predict(FRAME.iloc[3]), result.predict(FRAME)[3:4])


@pytest.mark.parametrize(
    "levels",
    [["a", "a ", "b"], [1e-5, 0.5, 3], pd.date_range("2020", periods=3, tz="Europe/Paris")],
    ids=["spaces", "exponents", "zones"],
)
@pytest.mark.filterwarnings("ignore:column 'g' has levels that differ only")
def test_the_command_and_other_libraries_find_a_frames_levels(tmp_path, capsys, levels):
    frame = pd.DataFrame({"g": list(levels) * 3})
    (result := gdcore.fit(frame, [1, 5, 9] * 3, categorical="g")).save(tmp_path / "m.json")
    assert_allclose(result.predict(pl.from_pandas(frame)), [1, 5, 9] * 3)
    frame.assign(x=0).to_parquet(tmp_path / "t.parquet")
    assert main(["predict", str(tmp_path / "m.json"), str(tmp_path / "t.parquet")]) == 0
    assert_allclose(np.array(capsys.readouterr().out.split()[1:], float), [1, 5, 9] * 3)


def test_levels_that_differ_in_spaces_stay_apart_with_a_warning():
    with pytest.warns(UserWarning, match="'a' and 'a '"):
        assert gdcore.fit(pd.Series(["a", "a "] * 3), range(6)).rank == 1


def test_arrow_string_views_in_pandas():
    words, y = list("abc") * 10, np.sin(np.arange(30))
    views = pd.arrays.ArrowExtensionArray(pa.array(words, pa.string_view()))
    found, plain = (gdcore.fit(pd.DataFrame({"s": s}), y) for s in (views, words))
    assert_allclose(found.coef, plain.coef)

"""Absorbed fixed effects give the answer of their dummies."""

import json
import pickle
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import scipy.sparse.linalg
from analyst import by_statsmodels
from numpy.testing import assert_allclose
from routes import regression

import gdcore
from gdcore import _fit_file
from gdcore._cli import main
from gdcore._files import base
from gdcore._solvers import costs
from gdcore._sources import table


def dummies(factors):
    codes = [pd.factorize(np.asarray(labels))[0] for labels in factors]
    return np.hstack([np.eye(own.max() + 1)[own] for own in codes])


def by_dummies(X, y, factors, weights=None):
    """The coefficients and fitted values, by LAPACK on all the columns."""
    A, roots = np.c_[X, dummies(factors)], np.sqrt(np.ones(len(y)) if weights is None else weights)
    solution = np.linalg.lstsq(A * roots[:, None], (y.T * roots).T, 1e-11)[0]
    return solution[: X.shape[1]].T, A @ solution


N = 600
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(regression(N, 3)[0], columns=list("abc")).assign(
    firm=[f"f{k}" for k in RNG.permutation(N) % 25],
    worker=RNG.permutation(N) // 6,
    year=np.arange(N) % 4,
)
FRAME["a"] += np.sin(FRAME.worker)
FRAME["y"] = FRAME.a - FRAME.c + np.cos(FRAME.worker) + FRAME.year + RNG.normal(size=N)
FRAME["w"] = RNG.choice([0.5, 1, 3], N)
X, Y, W = FRAME[list("abc")].to_numpy(), FRAME.y.to_numpy(), FRAME.w.to_numpy()
NAMES = ["firm", "worker", "year"]


def apart(convert):
    def fit(names, weights, **options):
        absorb = [FRAME[name] for name in names]
        return gdcore.fit(convert(X), Y, sample_weight=weights, absorb=absorb, **options)

    return fit


def by_frame(convert):
    def fit(names, weights, **options):
        frame = convert(FRAME)
        weights = None if weights is None else frame["w"]
        return gdcore.fit(
            frame[[*"abc", *names]], frame["y"], sample_weight=weights, absorb=names, **options
        )

    return fit


def by_chunks(names, weights, **options):
    parts = (FRAME[a:b] for a, b in [(0, 0), (0, 1), (1, 250), (250, N)])
    chunks = [(f[[*"abc", *names]], f.y, None if weights is None else f.w) for f in parts]
    return gdcore.fit_chunks(chunks, absorb=names, **options)


ROUTES = {
    "array": apart(np.asarray),
    "converted": apart(lambda X: X.astype(">f8")),
    "sparse": apart(scipy.sparse.csr_array),
    "dask": apart(lambda X: da.from_array(X, 170)),
    "pandas": by_frame(lambda frame: frame),
    "Polars": by_frame(pl.from_pandas),
    "dask frame": by_frame(lambda frame: dd.from_pandas(frame, 3)),
    "chunks": by_chunks,
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(table, "CONVERTED_VALUES", 500)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("weights", [None, W])
@pytest.mark.parametrize("n_factors", [1, 2, 3])
def test_against_the_dummies(route, weights, n_factors):
    names = NAMES[:n_factors]
    result = ROUTES[route](names, weights)
    coef, fitted = by_dummies(X, Y, [FRAME[name] for name in names], weights)
    assert_allclose(result.coef, coef, rtol=1e-11)
    assert_allclose(result.predict(X, absorb=FRAME[names[::-1]]), fitted, atol=1e-8)
    assert list(result.fixed_effects) == names

    weights = np.ones(N) if weights is None else weights
    alone = by_dummies(X[:, :0], Y, [FRAME[name] for name in names], weights)[1]
    left, within, total = (
        weights @ (Y - f) ** 2 for f in (fitted, alone, np.average(Y, 0, weights))
    )
    assert_allclose(
        [result.r_squared, result.within_r_squared], [1 - left / total, 1 - left / within]
    )
    assert result.score(FRAME[list("abc")], Y, weights, absorb=FRAME[names]) == pytest.approx(
        result.r_squared
    )


@pytest.mark.parametrize("route", ["array", "sparse", "chunks", "dask frame"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HAC"])
def test_inference_equals_that_of_the_dummies(route, cov_type):
    D = np.hstack([dummies([FRAME[name]])[:, 1:] for name in NAMES])
    extra = {"maxlags": 6} if cov_type == "HAC" else None
    expected = by_statsmodels(np.c_[X, D], Y, W, cov_type=cov_type, cov_kwds=extra)
    result = ROUTES[route](NAMES, W, cov_type=cov_type, lags=extra and 6)
    assert_allclose(result.cov, expected.cov_params()[1:4, 1:4], rtol=1e-8)
    assert_allclose(result.p_values, expected.pvalues[1:4], rtol=1e-6)
    found = result.aic, result.bic, result.adjusted_r_squared, result.df_resid
    assert found == pytest.approx(
        (expected.aic, expected.bic, expected.rsquared_adj, expected.df_resid)
    )


def panel():
    """Ten singletons, of which one is such only once another has gone, and a part on its own."""
    frame = FRAME.copy()
    frame.loc[:7, "worker"] = 1000 + np.arange(8)
    frame.loc[[8, 9], "worker"], frame.loc[9, "firm"] = 2000, "lone"
    island = frame.worker.isin([3, 4, 5])
    frame.loc[island, "firm"] = np.where(np.arange(island.sum()) % 2, "i", "j")
    return frame.assign(team=frame.worker // 4)


# From pyfixest 0.60: feols("y ~ a + b + c | firm + worker", panel(), vcov, weights="w").
BY_PYFIXEST = {
    "nonrobust": [0.20791213388, 0.13845302179, 0.026709241963, 0.90211984882],
    "HC1": [0.21623463899, 0.15425506353, 0.029336998331, 0.91210366684],
    "worker": [0.23593943753, 0.14903640025, 0.032661495472, 0.90922081876],
    "team": [0.15609023998, 0.13503277731, 0.032666394586, 0.90064965487],
    "year": [0.18444895999, 0.20912904632, 0.0044007098343, 0.94020220005],
    "firm worker": [0.25337913566, 0.13329533039, 0.032992724697, 0.89928046539],
}


@pytest.mark.parametrize("kind", BY_PYFIXEST)
@pytest.mark.parametrize("lazy", [False, True])
def test_singletons_islands_and_nesting_as_in_pyfixest(kind, lazy):
    frame = dd.from_pandas(panel(), 4) if lazy else panel()
    clusters = None if kind in ("nonrobust", "HC1") else frame[kind.split()]
    options = {"cov_type": kind if clusters is None else "cluster", "clusters": clusters}
    result = gdcore.fit(
        frame[list("abc")], frame.y, sample_weight=frame.w, absorb=frame[NAMES[:2]], **options
    )
    assert (result.n_rows, result.n_singletons) == (590, 10)
    assert_allclose([*result.std_errors, result.p_values[1]], BY_PYFIXEST[kind], rtol=1e-8)


def test_the_effects_of_singletons_and_islands():
    frame = panel()
    frame.loc[3, ["a", "y"]] = 1e30
    result = gdcore.fit(frame[[*"abc", "firm", "worker"]], frame.y, absorb=["firm", "worker"])
    coef, fitted = by_dummies(X[10:], Y[10:], [frame.firm[10:], frame.worker[10:]])
    assert_allclose(result.coef, coef, rtol=1e-11)
    assert_allclose(result.predict(frame), [*[np.nan] * 10, *fitted], atol=1e-8)
    firms = frame.firm[10:].map(result.fixed_effects["firm"])
    assert_allclose(firms.groupby(frame.firm.isin(["i", "j"])).mean(), 0, atol=1e-12)
    assert "Singletons: 10 rows" in result.summary() and "within R²" in result.summary()


def careers(n_firms, reach, rng):
    """Workers who move at most once, and never far; and one firm that many of them pass through."""
    first = np.arange(6 * n_firms) % n_firms
    second = (
        first + rng.integers(-reach, reach + 1, len(first)) * (rng.random(len(first)) < 0.6)
    ).clip(0, n_firms - 1)
    second[: n_firms // 10] = 0
    firms = np.c_[first, first, second, second].ravel()
    return [np.arange(len(firms)) // 4, firms, rng.integers(3, size=len(firms))]


def by_sparse_lu(X, y, factors, weights):
    """Eliminate the effects directly. A tiny ridge and refinement deal with their null space."""
    D = scipy.sparse.hstack(
        [scipy.sparse.csc_array((np.ones(len(y)), (np.arange(len(y)), f))) for f in factors]
    )
    gram = (D.T * weights) @ D
    solve = scipy.sparse.linalg.splu(
        (gram + 1e-11 * scipy.sparse.diags_array(gram.diagonal())).tocsc(), "MMD_AT_PLUS_A"
    ).solve
    left = np.c_[X, y]
    for _ in range(8):
        left = left - D @ solve((D.T * weights) @ left)
    left *= np.sqrt(weights)[:, None]
    return np.linalg.lstsq(left[:, :-1], left[:, -1], None)[0]


@pytest.mark.parametrize("n_factors", [2, 3])
@pytest.mark.parametrize(("n_firms", "reach"), [(30, 1), (400, 1), (3000, 1), (3000, 4)])
@pytest.mark.parametrize("spread", [0, 2])
def test_poorly_connected_panels(kernel, n_factors, n_firms, reach, spread):
    rng = np.random.default_rng(0)
    factors = careers(n_firms, reach, rng)[:n_factors]
    X, y = regression(len(factors[0]), 9)
    X[:, 0], y = X[:, 0] + 0.1 * factors[1], y + np.sqrt(factors[1])
    weights = rng.lognormal(0, spread, len(y))
    result = gdcore.fit(X, y, sample_weight=weights, absorb=factors, max_iter=200, n_threads=2)
    assert_allclose(result.coef, by_sparse_lu(X, y, factors, weights), rtol=1e-10)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(
    "route", [gdcore.fit, lambda X, y, **o: gdcore.fit(da.from_array(X, 999), y, **o)]
)
def test_absorbed_regressors_are_dependent(route, dtype):
    rng = np.random.default_rng(0)
    factors = careers(300, 1, rng)
    X, y = regression(len(factors[0]), 2)
    X, (born, size) = X.astype(dtype), (rng.normal(size=1800)[f] for f in factors[:2])
    plain = gdcore.fit(X, y, absorb=factors, cov_type="HC1")
    wide = np.c_[X, born / 3, 2013 + factors[2] - np.round(9 * born), X[:, 0] + 30 * size + born]
    result = route(wide.astype(dtype), y, absorb=factors, cov_type="HC1")
    assert (result.rank, result.df_resid) == (2, plain.df_resid)
    rtol = 1e-10 if dtype == "f8" else 1e-4
    assert_allclose(result.coef, [plain.coef[0] / 2, plain.coef[1], 0, 0, plain.coef[0] / 2], rtol)
    assert_allclose(result.std_errors, [np.nan, plain.std_errors[1], *[np.nan] * 3], 10 * rtol)
    with pytest.raises(ValueError, match="undetermined"):
        result.test("x2")


def test_a_faint_variation_within_levels_is_kept():
    factors, whole = [FRAME.firm, FRAME.worker], np.round(8 * X)
    plain = gdcore.fit(whole, Y, absorb=factors)
    stamps = whole + 1.7e12 + 1e7 * FRAME.worker.to_numpy()[:, None]
    assert_allclose(gdcore.fit(stamps, Y, absorb=factors).coef, plain.coef, rtol=1e-7)


def test_units_targets_penalties_levels_and_no_columns():
    factors, targets = [FRAME.firm, FRAME.worker], np.c_[Y, Y**2]
    coef, fitted = by_dummies(X, targets, factors)
    result = gdcore.fit(X * 1e170, targets * 1e-100, absorb=factors, cov_type="HC1")
    assert_allclose(result.coef * 1e270, coef, rtol=1e-10)
    assert_allclose(result.predict(X * 1e170, absorb=factors) * 1e100, fitted, atol=1e-7)

    D = dummies(factors)
    ridge = gdcore.fit(np.c_[X, D], Y, ridge=[50.0] * 3 + [0.0] * D.shape[1]).coef[:3]
    assert_allclose(gdcore.fit(X, Y, absorb=factors, ridge=50.0).coef, ridge, rtol=1e-10)
    coded = gdcore.fit(FRAME[[*"abc", "year"]], Y, absorb=factors, categorical="year")
    assert_allclose(coded.coef[:3], gdcore.fit(X, Y, absorb=FRAME[NAMES]).coef, rtol=1e-10)
    means = gdcore.fit(FRAME[["firm"]], Y, absorb="firm").fixed_effects["firm"]
    assert dict(means) == pytest.approx(FRAME.groupby("firm").y.mean().to_dict())


def test_missing_values_and_weights_of_zero():
    frame = FRAME.assign(w=FRAME.w * (FRAME.worker != 9), firm=FRAME.firm.mask(FRAME.worker == 4))
    kept = FRAME[~FRAME.worker.isin([4, 9])]
    fit = [
        gdcore.fit(
            f[list("abc")], f.y, sample_weight=f.w, absorb=f[NAMES], missing="drop", cov_type="HC1"
        )
        for f in (frame, kept)
    ]
    assert_allclose(*(result.conf_int() for result in fit))
    assert fit[0].n_dropped == 6 and 4 not in fit[0].fixed_effects["worker"]


@pytest.mark.parametrize("held_values", [0, 1 << 22])
def test_files_the_command_and_saved_models(tmp_path, monkeypatch, capsys, held_values):
    monkeypatch.setattr(_fit_file, "HELD_VALUES", held_values)
    monkeypatch.setattr(base, "BATCH_VALUES", 100)
    frame, paths = (
        panel()[[*"abc", "firm", "worker", "y"]],
        [tmp_path / "1.csv", tmp_path / "2.csv"],
    )
    frame[:200].to_csv(paths[0], index=False)
    frame[200:].to_csv(paths[1], index=False)
    options = {"absorb": ["firm", "worker"], "cov_type": "cluster", "clusters": "worker"}
    expected = gdcore.fit(frame.drop(columns="y"), frame.y, **options)
    paths, model = list(map(str, paths)), str(tmp_path / "m.json")
    flags = ["--absorb", "firm,worker", "--cov-type", "cluster", "--clusters", "worker"]
    assert main(["fit", *paths, *flags, "--output", model]) == 0
    expected.save(tmp_path / "own.json")
    for result in (
        gdcore.load(model),
        gdcore.load(tmp_path / "own.json"),
        pickle.loads(pickle.dumps(expected)),
    ):
        assert_allclose(result.conf_int(), expected.conf_int())
        assert_allclose(result.predict(pl.from_pandas(frame)), expected.predict(frame), atol=1e-8)
        assert result.summary() == expected.summary()
    assert_allclose(expected.predict(dd.from_pandas(frame, 2)).compute(), expected.predict(frame))

    capsys.readouterr()
    assert main(["predict", str(tmp_path / "own.json"), *paths, "--keep", "firm"]) == 0
    lines = capsys.readouterr().out.split()[1:]
    assert_allclose([float(line.split(",")[1]) for line in lines], expected.predict(frame))
    assert main(["score", model, *paths, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["r_squared"] == pytest.approx(expected.r_squared)


def test_running_out_of_steps_is_reported(monkeypatch):
    monkeypatch.setattr(costs, "MOST_SPARSE_COLUMNS", 100)
    factors = careers(400, 1, np.random.default_rng(0))
    with pytest.warns(gdcore.ConvergenceWarning, match="fixed effects"):
        assert not gdcore.fit(*regression(len(factors[0]), 1), absorb=factors, max_iter=3).converged


FITTED = gdcore.fit(X, Y, absorb=FRAME[NAMES[:2]], cov_type="HC1")


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: gdcore.fit(X, Y, absorb=np.arange(N)), "every row is alone"),
        (lambda: gdcore.fit(X, Y, absorb=FRAME.firm[1:]), "absorb has 599"),
        (
            lambda: gdcore.fit(X, Y, absorb=FRAME.firm.mask(FRAME.year == 2)),
            "missing label at row 2",
        ),
        (lambda: gdcore.fit(X, Y, absorb=FRAME.firm, cov_type="HC3"), "leverage"),
        (lambda: gdcore.fit(X, Y, absorb=FRAME.firm, sample_weight=1 - W), "cannot be negative"),
        (lambda: gdcore.fit(X, Y, absorb=FRAME.firm, sample_weight=0), "zero in every row"),
        (lambda: gdcore.fit(X, np.where(W > 2, np.nan, Y), absorb=FRAME.firm), "y has NaN at row"),
        (lambda: gdcore.fit_chunks(iter([(FRAME, Y)]), absorb="firm"), "read the rows again"),
        (lambda: gdcore.fit(X, Y, absorb=FRAME.firm, callback=print), "callback cannot"),
        (lambda: FITTED.predict(X), r"absorbed \['firm', 'worker'\]; pass absorb"),
        (lambda: FITTED.predict(X, absorb=FRAME.firm), "absorb has 1 columns"),
        (lambda: FITTED.predict(X[:1], absorb=[["f99"], [3]]), "'f99' for 'firm'"),
        (lambda: FITTED.predict_interval(X), "covariance of the fixed effects"),
        (lambda: gdcore.fit(X, Y).predict(X, absorb=FRAME.firm), "no fixed effects"),
    ],
)
def test_bad_input_is_named(ask, message):
    with pytest.raises(ValueError, match=message):
        ask()


@pytest.mark.parametrize("spread", [3, 5])
def test_a_redundant_factor_under_wild_weights(spread):
    rng = np.random.default_rng(0)
    worker, firm, year = careers(300, 30, rng)
    X, y = regression(len(firm), 2)
    weights = rng.lognormal(0, spread, len(y))
    for factors in ([worker, firm, firm // 5], [worker, 3 * firm + year, firm]):
        found, plain = (
            gdcore.fit(X, y, sample_weight=weights, absorb=f) for f in (factors, factors[:2])
        )
        assert_allclose(found.coef, plain.coef, rtol=1e-10)


def test_labels_that_look_alike(tmp_path, capsys):
    frame = FRAME[["a", "y"]].assign(code=np.array(["1", "1.0", "1.10", "x"])[FRAME.year])
    model = gdcore.fit(frame[["a", "code"]], frame.y, absorb="code")
    with pytest.raises(ValueError, match="a level that the model lacks"):
        model.predict(frame[:1].assign(code="1.1"))
    model.save(saved := str(tmp_path / "m.json"))
    frame[1:4].to_parquet(path := str(tmp_path / "a.parquet"))
    assert main(["predict", saved, path]) == 0
    assert_allclose(np.array(capsys.readouterr().out.split()[1:], float), model.predict(frame[1:4]))
    frame.to_parquet(path)
    with pytest.warns(UserWarning, match="has both '1' and '1.0'"):
        gdcore.fit_file(path, "y", absorb="code")


def test_times_as_labels_and_names_that_collide():
    waits = pd.to_timedelta(FRAME.year, "D").rename("factor1")
    effects = gdcore.fit(X, Y, absorb=[waits, FRAME.firm.to_numpy()]).fixed_effects
    assert list(effects) == ["factor1", "factor1_"] and waits[1] in effects["factor1"]


@pytest.mark.parametrize("most_levels", [0, 5000])
def test_a_chain_under_weights_of_any_size(monkeypatch, most_levels):
    """A chain has no cycle, so each cell gets its own mean whatever the weights."""
    monkeypatch.setattr(costs, "MOST_SPARSE_COLUMNS", most_levels)
    rows = np.arange(100)
    factors, (X, y) = [(rows + 2) // 7, rows // 3], regression(100, 2)
    for seed in range(100):
        weights = np.random.default_rng(seed).lognormal(0, 6, 100)
        with warnings.catch_warnings(action="ignore", category=gdcore.ConvergenceWarning):
            found = gdcore.fit(X, y, sample_weight=weights, absorb=factors)
        by_cell = gdcore.fit(X, y, sample_weight=weights, absorb=factors[0] * 99 + factors[1])
        assert not found.converged or np.allclose(found.coef, by_cell.coef, 1e-9)


def test_the_closed_form_finishes_what_the_steps_cannot():
    rows, (X, y) = np.arange(400), regression(400, 2)
    factors = [(rows + 1) // 5, (rows + 2) // 4, (rows + 3) // 7]
    for seed in range(10):
        weights = np.random.default_rng(seed).lognormal(0, 6, 400)
        found = gdcore.fit(X, y, sample_weight=weights, absorb=factors)
        full = gdcore.fit(np.hstack([X, dummies(factors)]), y, sample_weight=weights)
        assert_allclose(found.coef, full.coef[:2], rtol=1e-10)


def test_too_many_columns_to_absorb_from_are_refused_at_once():
    X = scipy.sparse.eye_array(1000, 1_000_000, format="csr")
    with pytest.raises(MemoryError, match=r"10 levels from 1,000,000 columns.*one-hot columns"):
        gdcore.fit(X, np.arange(1000), absorb=np.arange(1000) % 10)

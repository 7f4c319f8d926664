"""Each group, and each member of a batch, equals a single fit of its rows."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from exact import Exact
from many import DESIGNS, assert_member, design, uneven_weights
from numpy.testing import assert_allclose, assert_array_equal
from routes import regression

import _gdcore
import gdcore
from gdcore import fit_groups
from gdcore._many import batches

pytestmark = pytest.mark.filterwarnings("ignore:Column")

SIZES = [1, 2, 3, 1, 4, 5, 6, 7, 9, 14, 15, 16, 17, 18, 33, 34, 50, 165]
LABELS = np.repeat(np.arange(len(SIZES)), SIZES)
SHUFFLED = np.random.default_rng(0).permutation(LABELS)
N = len(LABELS)

OPTIONS = [
    {},
    {"sample_weight": uneven_weights(N)},
    {"fit_intercept": False},
    {"ridge": 2.0},
    {"ridge": 1e-7, "sample_weight": uneven_weights(N)},
    {"ridge": 0.5, "fit_intercept": False},
    {"cov_type": "nonrobust"},
    {"cov_type": "HC1", "sample_weight": np.arange(N) % 3},
    {"cov_type": "HC3"},
]


def check(X, y, labels, sample_weight=None, **options):
    fits = fit_groups(X, y, labels, sample_weight=sample_weight, **options)
    assert_array_equal(fits.keys, np.unique(labels))
    for key in fits:
        rows = labels == key
        weights = None if sample_weight is None else sample_weight[rows]
        assert_member(fits[key], X[rows], y[rows], weights, **options)
    return fits


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
@pytest.mark.parametrize("name", DESIGNS)
def test_each_group_equals_fit(kernel, name, options):
    X, y = design(name, N)
    if X.shape[1] or options.get("fit_intercept", True):
        check(X, y, SHUFFLED if len(name) % 2 else LABELS, **options)


@pytest.mark.parametrize("name", ["plain", "milliseconds", "one-hot", "outliers", "one column"])
def test_against_rational_arithmetic(kernel, name):
    (X, y), weights = design(name, N), 1 + np.arange(N) % 3
    fits = fit_groups(X, y, SHUFFLED, sample_weight=weights)
    for key in fits.keys[:-1]:
        rows = key == SHUFFLED
        Exact(X[rows], y[rows], weights[rows]).check(fits[key], 1e-14)


@pytest.mark.parametrize("labels", [LABELS, SHUFFLED], ids=["sorted", "shuffled"])
@pytest.mark.parametrize("limit", ["lane_work", "member_values"])
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
def test_the_answer_is_the_same_by_every_route(monkeypatch, limit, labels, options):
    monkeypatch.setattr(_gdcore.thresholds, "lane_work", 0)
    monkeypatch.setattr(_gdcore.thresholds, limit, 0)
    for name in ("plain", "one-hot", "float32"):
        check(*design(name, N), labels, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC0", "fit_intercept": False},
        {"cov_type": "HC2", "sample_weight": uneven_weights(N)},
        {"cov_type": "nonrobust", "fit_intercept": False},
        {"ridge": [0, 3, 0, 0.1, 2]},
        {"rcond": 0.05},
    ],
    ids=str,
)
def test_further_options(kernel, options):
    check(*design("lags", N), LABELS, **options)
    check(*design("one-hot", N), LABELS, **options)


def test_many_groups_on_threads_and_wide_ones():
    rng = np.random.default_rng(0)
    labels = rng.zipf(1.3, 60_000) % 5000
    X, y = regression(len(labels), 3)
    fits = fit_groups(X, y, labels, n_threads=2)
    assert_array_equal(fits.coef, fit_groups(X, y, labels, n_threads=2).coef)
    assert_array_equal(fits.n_rows, np.unique(labels, return_counts=True)[1])
    for key in fits.keys[::97]:
        assert_member(fits[key], X[labels == key], y[labels == key])
    for d in (20, 70):
        check(*regression(N, d), LABELS)


def kinds_of_label():
    import polars
    import pyarrow

    words = np.array([f"shop {k:02} é" for k in range(len(SIZES))])
    days = np.datetime64("2024-01-01") + np.arange(len(SIZES)).astype("m8[D]")
    numbers = np.arange(len(SIZES))
    for values in (
        words,
        words.astype(object),
        days,
        numbers - 5,
        numbers / 4,
        numbers.astype("u1"),
    ):
        yield lambda codes, values=values: values[codes]
        yield lambda codes, values=values: pd.Series(values[codes])
        yield lambda codes, values=values: polars.Series(values[codes].tolist())
        yield lambda codes, values=values: values[codes].tolist()
    yield lambda codes: np.array(list("abcdefghijklmnopqr"))[codes]
    yield lambda codes: np.char.encode(words)[codes]
    yield lambda codes: pd.Categorical(words[codes], ["unused", *words[::-1]])
    yield lambda codes: pd.Series(codes, dtype="Int16")
    yield lambda codes: pd.Series(days[codes]).dt.tz_localize("Europe/Paris")
    yield lambda codes: polars.Series(words[codes]).cast(polars.Categorical)
    yield lambda codes: [decimal.Decimal(int(k)) / 10 for k in codes]
    yield lambda codes: [datetime.time(k) for k in codes]
    yield lambda codes: [divmod(int(k), 4) for k in codes]
    yield lambda codes: np.column_stack(divmod(codes, 4))
    yield lambda codes: pd.DataFrame({"a": words[codes // 4], "b": codes % 4})
    yield lambda codes: polars.DataFrame({"a": codes // 4, "b": words[codes % 4]})
    yield lambda codes: [2**63 - 9 + int(k) for k in codes]
    yield lambda codes: polars.Series([2**100 + int(k) for k in codes], dtype=polars.Int128)
    yield lambda codes: pyarrow.table({"a": 2**60 + codes // 4, "b": codes % 4 / 3})
    yield lambda codes: polars.DataFrame({"a": 2**60 + codes // 4, "b": codes % 4 / 3}).to_struct()
    yield lambda codes: pd.MultiIndex.from_arrays([days[codes // 4], codes % 4], names=["d", "k"])
    yield lambda codes: np.rec.fromarrays(divmod(codes, 4))
    yield lambda codes: [int(k) if k < 9 else words[k].item() for k in codes]


@pytest.mark.parametrize("codes", [LABELS, LABELS[::-1], SHUFFLED, np.roll(LABELS, 70)])
@pytest.mark.parametrize("make", list(kinds_of_label()), ids=lambda _: "")
def test_labels_of_any_type(make, codes):
    (X, y), labels = regression(N, 2), make(codes)
    expected, fits = fit_groups(X, y, codes), fit_groups(X, y, labels)
    assert_array_equal(fits.coef, expected.coef)
    assert_array_equal(fits[fits.keys[-1]].coef, expected.coef[-1])
    assert_array_equal(fits.predict(X, labels), expected.predict(X, codes))
    assert len(fits.to_frame()) == len(SIZES)


def test_looking_up_a_fit():
    X, y = regression(6, 1)
    dated = fit_groups(X, y, pd.to_datetime(["2024-01-02"] * 2 + ["2024-01-01"] * 4))
    for key in ("2024-01-02", datetime.date(2024, 1, 2), pd.Timestamp("2024-01-02")):
        assert dated[key].n_rows == 2
    fits = fit_groups(X, y, [0.0, -0.0, 0.0, 3, 3, 3])
    assert (len(fits), fits[0].n_rows, 3 in fits, 4 in fits) == (2, 3, True, False)
    frame = pd.DataFrame(X).assign(g=list("aaabbb"))
    assert fit_groups(frame, y, "g").predict(frame).shape == (6,)
    days = pd.DataFrame({"g": frame.g, "day": np.array(["2024-01-01"] * 6, "M8[ns]")})
    assert fit_groups(X, y, days)["b", datetime.datetime(2024, 1, 1)].n_rows == 3
    for key in (0.5, "3", None, (3, 3)):
        with pytest.raises(KeyError):
            fits[key]


def test_frames_keep_their_names(tmp_path):
    X, y = regression(N, 2)
    frame = pd.DataFrame({"rank": X[:, 0], "shop": SHUFFLED, "visits": np.arange(N) % 7})
    fits = fit_groups(frame, y, "shop", cov_type="HC1")
    table, rows = fits.to_frame(), SHUFFLED == 17
    assert table.index.name == "shop"
    assert list(table) == [
        *["intercept", "rank", "visits"],
        *["intercept_std_error", "rank_std_error", "visits_std_error"],
        *["n_rows", "rank_", "rmse", "r_squared"],
    ]
    single = gdcore.fit(frame[rows].drop(columns="shop"), y[rows], cov_type="HC1")
    assert_allclose(
        table.loc[17, ["rank", "visits_std_error"]], [single.coef[0], single.std_errors[1]]
    )
    assert_allclose(fits.predict(frame.iloc[:, ::-1])[rows], single.predict(frame[rows]))
    single.log_likelihood = None
    assert fits[17].summary() == single.summary()
    fits[17].save(tmp_path / "m.json")
    assert_array_equal(gdcore.load(tmp_path / "m.json").coef, fits.coef[17])


@pytest.mark.parametrize(
    "arrange",
    [
        np.asarray,
        np.asfortranarray,
        lambda X: np.ascontiguousarray(X.swapaxes(1, 2)).swapaxes(1, 2),
        lambda X: X[::-1].copy()[::-1],
        lambda X: X.astype(">f8"),
        lambda X: X.astype("i2"),
        np.ndarray.tolist,
    ],
)
@pytest.mark.parametrize(
    "weights", [None, np.arange(11) % 3, np.arange(19 * 11).reshape(19, 11) % 4]
)
def test_batches(monkeypatch, arrange, weights):
    monkeypatch.setattr(batches, "COPIED_VALUES", 200)
    rng = np.random.default_rng(0)
    X, y = rng.integers(-9, 9, (19, 11, 3)).astype(float), rng.normal(size=(19, 11))
    X[4, :, 1], X[7, :, 2] = 2, X[7, :, 0]
    fits = fit_groups(arrange(X), y, sample_weight=weights)
    for k in fits:
        own = weights if weights is None else np.broadcast_to(weights, y.shape)[k]
        assert_member(fits[k], X[k], y[k], own)
    expected = np.einsum("knd,kd->kn", X, fits.coef) + fits.intercept[:, None]
    assert_allclose(fits.predict(arrange(X)), expected, atol=1e-13)
    assert_allclose(fits.predict(X[:, 0], np.arange(19)), expected[:, 0], atol=1e-13)


@pytest.mark.parametrize("route", ["lanes", "solver", "host"])
@pytest.mark.parametrize("labels", [LABELS, SHUFFLED], ids=["sorted", "shuffled"])
def test_bad_values_are_named_by_their_own_row(kernel, monkeypatch, labels, route):
    for limit in {"solver": ["lane_work"], "host": ["lane_work", "member_values"]}.get(route, []):
        monkeypatch.setattr(_gdcore.thresholds, limit, 0)
    for name, value, message in [
        ("X", np.nan, "X has NaN at row 301, column 0"),
        ("y", np.inf, "y has inf at row 301"),
        ("sample_weight", -1, "sample_weight has -1.0 at row 301"),
    ]:
        for others in (0.0, 1.0):
            given = dict(zip("Xy", regression(N, 2), strict=True), sample_weight=np.full(N, others))
            given[name][301] = value
            with pytest.raises(ValueError, match=message):
                fit_groups(**given, groups=labels)


def test_bad_input_is_named():
    X, y = regression(6, 2)
    labels, stack = np.arange(6) // 3, np.ones((5, 4, 2))
    stack[3, 2, 1] = np.nan
    frame, series = pd.DataFrame(X), pd.Series(labels)
    for call, message in [
        (lambda: fit_groups(X, y), r"shape \(fits, n, d\)"),
        (lambda: fit_groups(X, y, labels[1:]), "6 rows but groups has 5"),
        (lambda: fit_groups(X, y, 3), "a label for each row"),
        (lambda: fit_groups(frame, y, "shop"), "column 'shop', which X lacks"),
        (lambda: fit_groups(X, y, [1, 1, None, 2, 2, 2]), "missing label at row 2"),
        (lambda: fit_groups(X, y, np.where(labels, np.nan, 1)), "missing label at row 3"),
        (lambda: fit_groups(X, y, pd.Series([*"aabb", None, "b"])), "missing label at row 4"),
        (lambda: fit_groups(X, y, [(1, 2)] * 5 + [(1, np.nan)]), "missing label at row 5"),
        (lambda: fit_groups(X, y, np.c_[labels, np.where(labels, np.nan, 1)]), "label at row 3"),
        (lambda: fit_groups(frame, y, ["a", "b"]), "a frame of several columns"),
        (lambda: fit_groups(np.ma.masked_invalid(stack), np.ones((5, 4))), "of fit 3"),
        (
            lambda: fit_groups(stack[:3], stack[:3, :, 0]).predict(
                np.ma.masked_equal(stack[:3], 1)
            ),
            "masked",
        ),
        (lambda: fit_groups(X, y, [[1]] * 6), "labels such as"),
        (lambda: fit_groups(frame, y, series[::-1]), "groups has the same index labels"),
        (lambda: fit_groups(X, X, labels), "2 targets"),
        (lambda: fit_groups(scipy.sparse.csr_array(X), y, labels), "dense X"),
        (lambda: fit_groups(X, y, labels, sample_weight=0 * y), "zero in every row"),
        (lambda: fit_groups(X, y, labels, ridge=1, cov_type="HC1"), "ridge=0"),
        (lambda: fit_groups(X, y, labels, ridge=[1, 2, 3]), "3 values"),
        (lambda: fit_groups(stack, np.ones((5, 4))), "NaN at row 2, column 1 of fit 3"),
        (lambda: fit_groups(stack, np.ones((4, 5))), r"y must have shape \(5, 4\)"),
        (lambda: fit_groups(X, y, labels).predict(X), "pass groups"),
        (lambda: fit_groups(X, y, labels).predict(X, labels + 1), "2 at row 3, and no fit"),
        (lambda: fit_groups(X, y, labels).predict(X[:, :1], labels), "1 columns"),
        (lambda: fit_groups(X, y, labels).predict(X * np.nan, labels), "NaN at row 0"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_a_progress_bar_only_on_request(capsys):
    X, y = regression(N, 2)
    for progress, is_shown in ((None, False), (True, True)):
        for call in (fit_groups, gdcore.fit_rolling):
            call(X, y, groups=LABELS, progress=progress)
            assert ("fits/s" in capsys.readouterr().err) == is_shown


def test_fewer_rows_than_columns_of_uneven_sizes_and_weights():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3, 5)) * 10.0 ** rng.integers(-5, 6, (60, 1, 5))
    X[::2, :, 1] = 3 * X[::2, :, 0] * (1 + 1e-9 * rng.normal(size=(30, 3)))
    y, weights = rng.normal(size=(60, 3)), 10.0 ** rng.integers(-4, 5, (60, 3))
    fits = fit_groups(X, y, sample_weight=weights)
    for k in fits:
        assert_member(fits[k], X[k], y[k], weights[k])


WILD_AND_WIDE = {
    "twins beside a tiny column": (
        [
            [0.587, -0.009, 1, 1, 0.021, 1.938e-5],
            [-0.467, -0.148, 1, 1, 1.750, -1.273e-6],
            [1.560, -1.109, 0, 0, 1.189, 1.048e-5],
            [-0.573, -0.550, 1, 1, 7.627, -1.865e-6],
            [0.634, 1.495, 0, 0, 1.616, -7.182e-6],
        ],
        1e6 + np.array([-3.3, -2.0, 9.9, -15.9, 5.3]),
    ),
    "nearly parallel rows": (
        [
            [-0.5049367031192358, -0.0017368176700805836, 1700000181, 0.07890148729493109, 0],
            [-0.05853265587795842, -0.002314229046054251, 1700000634, 441.73700066930866, 0],
        ],
        [1000010.9461869284, 1000010.2043243229],
    ),
}


@pytest.mark.parametrize("name", WILD_AND_WIDE)
def test_fewer_rows_than_wild_columns(kernel, name):
    X, y = WILD_AND_WIDE[name]
    exact = Exact(X, y, fit_intercept=False)
    exact.check(gdcore.fit(X, y, fit_intercept=False))
    exact.check(fit_groups(X, y, [0] * len(y), fit_intercept=False)[0])

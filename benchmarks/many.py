"""Batches, groups and rolling windows."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gdcore
from benchmarks.harness import agreement, race, scaled, shape, wanted
from benchmarks.large import peak_megabytes
from benchmarks.peers import optional
from benchmarks.problems import regression
from gdcore._cli.demo import JFK

SCRIPT = """
import sys
import polars, polars_ds
frame = polars.read_csv(sys.argv[1])
fit = polars_ds.lin_reg(*frame.columns[:-2], target="y", add_bias=True).alias("coef")
frame.group_by("g").agg(fit).write_parquet(sys.argv[2])
"""


def worst_of(n_fits, rows_of, first=0):
    """A judge of the fewest correct digits among 50 members, against `lstsq` in centred columns."""
    members = np.linspace(first, n_fits - 1, 50).astype(int)

    def truth(X, y):
        X, y = X - X.mean(0), y - y.mean()
        norms = np.linalg.norm(X, axis=0)
        coef = np.linalg.lstsq(X / norms, y, None)[0] / norms
        residuals = (y - X.astype(np.longdouble) @ coef).astype(float)
        return coef + np.linalg.lstsq(X / norms, residuals, None)[0] / norms, norms

    truths = [truth(*rows_of(k)) for k in members]

    def digits(answer):
        found = (np.array(answer(int(k)), float) for k in members)
        return min(agreement(c[: len(t[0])], *t) for c, t in zip(found, truths, strict=True))

    return digits


def batch(count, n, d, target):
    X, y = regression((count := scaled(count)) * n, d)
    X, y = X.reshape(count, n, d), y.reshape(count, n)
    A = np.concatenate([X, np.ones((count, n, 1))], 2)
    At = A.swapaxes(1, 2)
    contestants = {
        "gdcore": lambda: gdcore.fit_groups(X, y).coef.__getitem__,
        "batched normal equations": lambda: (
            np.linalg.solve(At @ A, At @ y[..., None])[..., 0].__getitem__
        ),
    }
    judge = worst_of(count, lambda k: (X[k], y[k]))
    return race(f"A batch of {count:,}, {shape(n, d)}", contestants, judge, target)


def as_frame(X, y, **more):
    import polars

    return polars.DataFrame(X, orient="row").with_columns(y=y, **more)


def grouped_frame(count, n, d, form):
    import polars

    rng = np.random.default_rng(0)
    sizes = np.maximum(rng.lognormal(np.log(n) - 0.5, 1, count), d + 4) if "uneven" in form else n
    labels = np.arange(count).repeat(np.asarray(sizes, int))
    labels = rng.permutation(labels) if "shuffled" in form else labels
    X, y = regression(len(labels), d)
    frame = as_frame(X, y, g=labels)
    if "text" in form:
        frame = frame.with_columns(g="shop " + polars.col("g").cast(str).str.zfill(7))
    return frame, worst_of(count, lambda k: (X[labels == k], y[labels == k]))


def groups(count, n, d, form, target):
    import polars_ds

    frame, judge = grouped_frame(count := scaled(count), n, d, form)
    names = frame.columns[:d]

    def theirs():
        fit = polars_ds.lin_reg(*names, target="y", add_bias=True).alias("coef")
        fitted = frame.group_by("g").agg(fit)
        return lambda k: np.ravel(fitted.sort("g")["coef"][k].to_list())

    contestants = {
        "gdcore": lambda: gdcore.fit_groups(frame[names], frame["y"], frame["g"]).coef.__getitem__,
        "polars-ds": theirs,
    }
    return race(f"{count:,} groups of {shape(n, d)}, {form}", contestants, judge, target)


def weather(n, d):
    """Lags of the hourly temperature. The year is repeated, to make the series long."""
    temperature = np.genfromtxt(JFK, delimiter=",", names=True)["temperature"]
    series = np.resize(temperature[~np.isnan(temperature)], n + d)
    lags = np.lib.stride_tricks.sliding_window_view(series, d + 1)
    return lags[:, :d], lags[:, d]


def rolling(n, d, window, target, make=regression):
    import polars
    import polars_ds

    X, y = make(n := scaled(n), d)
    frame, window = as_frame(X, y), min(window, n // 2)
    names = frame.columns[:d]

    def theirs():
        fit = polars_ds.rolling_lin_reg(*names, target="y", window_size=window, add_bias=True)
        return frame.select(fit).to_series().struct[0].__getitem__

    def by_covariance():
        covariance = polars.rolling_cov(names[0], "y", window_size=window)
        slopes = frame.select(covariance / polars.col(names[0]).rolling_var(window)).to_series()
        return lambda k: [slopes[k]]

    contestants = {
        "gdcore": lambda: gdcore.fit_rolling(frame[names], frame["y"], window).coef.__getitem__,
        "polars-ds": theirs,
    } | ({"Polars' covariance over variance": by_covariance} if d == 1 else {})
    judge = worst_of(n, lambda k: (X[k + 1 - window : k + 1], y[k + 1 - window : k + 1]), window)
    case = f"Rolling, {shape(n, d)}, window {window:,}" + ", lags of the weather" * (
        make is weather
    )
    return race(case, contestants, judge, target, against="polars-ds")


def by_command(count, n, d):
    frame, _ = grouped_frame(count := scaled(count), n, d, "shuffled, text labels")
    with tempfile.TemporaryDirectory() as folder:
        frame.write_csv(path := Path(folder, "rows.csv"))
        out = Path(folder, "fits.parquet")
        ours = ["-m", "gdcore", "fit", path, "--by", "g", "--output", out]
        run = partial(subprocess.run, check=True, capture_output=True)
        contestants = {
            "gdcore": partial(run, [sys.executable, "-P", *ours]),
            "Polars and polars-ds": partial(run, [sys.executable, "-c", SCRIPT, path, out]),
        }
        case = f"`gdcore fit --by`, {count:,} groups of {shape(n, d)}, shuffled, text labels"
        size, peak = path.stat().st_size / 1e6, peak_megabytes(*ours)
        return race(case, contestants, note=f"{size:,.0f} MB of CSV, in {peak:.0f} MB of memory")


CASES = [
    (batch, 100_000, 50, 5, 3),
    (batch, 500_000, 10, 1, 3),
    (batch, 40_000, 60, 12, 3),
    (batch, 5000, 250, 30, None),
    (groups, 100_000, 20, 3, "sorted", 20),
    (groups, 100_000, 20, 3, "shuffled", 10),
    (groups, 300_000, 12, 2, "sorted, uneven", 20),
    (groups, 300_000, 12, 2, "shuffled, uneven", 10),
    (groups, 100_000, 20, 3, "sorted, text labels", 20),
    (groups, 100_000, 20, 3, "shuffled, text labels", 10),
    (groups, 3000, 2000, 8, "sorted", 5),
    (groups, 3000, 2000, 8, "shuffled", 5),
    (rolling, 2_000_000, 1, 100, 20),
    (rolling, 1_000_000, 3, 20, 8),
    (rolling, 1_000_000, 3, 250, 8),
    (rolling, 1_000_000, 3, 100_000, 8),
    (rolling, 500_000, 6, 250, 8),
    (rolling, 100_000, 30, 500, 2),
    (rolling, 30_000, 60, 500, 2),
    (rolling, 200_000, 6, 720, 3, weather),
    (rolling, 200_000, 24, 720, 3, weather),
    (by_command, 200_000, 20, 3),
]


def many():
    for measure, *case in CASES:
        if measure is not batch and not optional("polars_ds"):
            yield {"case": "Groups and windows", "note": "missing: polars-ds"}
            return
        if wanted(" ".join(map(str, [measure.__name__, *case]))):
            yield measure(*case)


SUITES = {"many": many}

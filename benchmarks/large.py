"""Files, streams and Dask."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gdcore
from benchmarks import harness
from benchmarks.harness import race, scaled, shape
from benchmarks.peers import optional
from benchmarks.problems import judge, regression

POLARS = "Polars, then fit"
SCRIPT = """
import json, sys
import gdcore, polars
frame = (polars.read_csv if sys.argv[1].endswith("csv") else polars.read_parquet)(sys.argv[1])
print(json.dumps({"coef": gdcore.fit(frame[:, :-1], frame[:, -1]).coef.tolist()}))
"""
STREAM = """
import sys, numpy, gdcore
rng = numpy.random.default_rng(0)
gdcore.fit_chunks((rng.random((10_000, 100)), rng.random(10_000)) for _ in range(int(sys.argv[1])))
"""
# A child would inherit this process's own peak, so a small one stands between.
PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def python(*arguments):
    # -P keeps a source checkout from standing in for the installed package.
    return json.loads(
        subprocess.run(
            [sys.executable, "-P", *map(str, arguments)], check=True, capture_output=True
        ).stdout
    )


def peak_megabytes(*arguments):
    return python("-c", PEAK, *arguments) / (1e6 if sys.platform == "darwin" else 1e3)


def large_files(folder):
    import polars
    import pyarrow.parquet

    def write(path, frame, copies):
        if path.suffix == ".csv":
            with path.open("wb") as file:
                for k in range(copies):
                    frame.write_csv(file, include_header=k == 0)
        else:
            with pyarrow.parquet.ParquetWriter(path, frame.to_arrow().schema) as writer:
                for _ in range(copies):
                    writer.write_table(frame.to_arrow())
        os.sync()

    def by_polars(path):
        frame = (polars.read_csv if path.suffix == ".csv" else polars.read_parquet)(path)
        return gdcore.fit(frame[:, :-1], frame[:, -1])

    for kind, n, d, columns in [
        ("CSV", 8_000_000, 3, "independent"),
        ("CSV", 210_000, 100, "independent"),
        ("CSV", 210_000, 100, "correlated"),
        ("Parquet", 10_000_000, 3, "independent"),
        ("Parquet", 400_000, 100, "independent"),
    ]:
        X, y = regression(n := scaled(n), d, columns=columns)
        X, y = (X.round(4), y.round(4)) if (kind, d) == ("CSV", 3) else (X, y)
        frame, digits = polars.DataFrame(np.column_stack([X, y])), judge(X, y)
        write(path := folder / f"table.{kind.lower()}", frame, 1)
        case = f"{kind}, {shape(n, d)}{', correlated' * (columns == 'correlated')}"
        command = ["-m", "gdcore", "fit", path, "--json"]
        yield race(
            f"`gdcore fit`, {case}, {path.stat().st_size / 1e6:,.0f} MB",
            {"gdcore": partial(python, *command), POLARS: partial(python, "-c", SCRIPT, path)},
            lambda out, digits=digits: digits(out["coef"]),
            1,
        )
        contestants = {"gdcore": partial(gdcore.fit_file, path), POLARS: partial(by_polars, path)}
        yield race("The same with `fit_file`", contestants, target=1)
        if d == 100 and columns == "independent" and not harness.options.quick:
            peaks = []
            for copies in (1, 10):
                write(path, frame, copies)
                peaks.append(
                    f"{peak_megabytes(*command):.0f} MB on {path.stat().st_size / 1e9:.1f} GB"
                )
            yield {"case": f"Peak memory, {kind}", "note": f"{', '.join(peaks)} (target 500 MB)"}
        path.unlink()


def awkward_files(folder):
    import pandas
    import polars

    def table(n, d):
        return polars.DataFrame(np.column_stack(regression(n, d)))

    paths = [folder / f"part-{k}.csv" for k in range(300)]
    for path, part in zip(paths, table(60_000, 9).iter_slices(200), strict=True):
        part.write_csv(path)

    def one_by_one():
        frame = polars.concat(map(polars.read_csv, paths))
        return gdcore.fit(frame[:, :-1], frame[:, -1])

    contestants = {"gdcore": partial(gdcore.fit_file, paths), POLARS: one_by_one}
    yield race("300 CSV files of 200 × 9", contestants, note="target 3 ms a file")

    table(100, 5000).write_csv(path := folder / "wide.csv")
    contestants = {
        "gdcore": partial(gdcore.fit_file, path),
        "pandas' read alone": partial(pandas.read_csv, path),
    }
    yield race("CSV, 100 × 5,000", contestants, note="target 0.33×")

    levels = np.random.default_rng(0).integers(4000, size=40_000).astype(str)
    table(40_000, 3).with_columns(shop=np.char.add("shop ", levels)).write_csv(path)
    seconds = race("", {"gdcore": partial(gdcore.fit_file, path, categorical="shop")})["seconds"]
    yield {
        "case": "40k rows with a category of 4,000 levels",
        "note": f"{seconds['gdcore']:.2f} s (target 2 s)",
    }


def files():
    if not all(map(optional, ["polars", "pandas", "pyarrow"])):
        yield {"case": "Files", "note": "missing: the bench extra"}
        return
    with tempfile.TemporaryDirectory() as folder:
        yield from large_files(Path(folder))
        yield from awkward_files(Path(folder))
    if not harness.options.quick:
        peaks = [
            f"{peak_megabytes('-c', STREAM, k):.0f} MB on {k * 0.008:.1f} GB" for k in (50, 500)
        ]
        yield {"case": "Peak memory, a generator", "note": f"{', '.join(peaks)} (target 500 MB)"}


def dask():
    if not (da := optional("dask.array")):
        yield {"case": "Dask", "note": "missing: dask"}
        return
    X, y = regression(n := scaled(1_000_000), 100)
    height = n // 10
    lazy_X, lazy_y = da.from_array(X, (height, -1)).persist(), da.from_array(y, height).persist()
    with_ones = da.from_array(np.column_stack([X, np.ones(n)]), (height, -1)).persist()
    dask_ml = None if harness.options.quick else optional("dask_ml.linear_model")
    for name, target, work in [
        (
            "`dask.array.linalg.lstsq`",
            20,
            lambda: da.linalg.lstsq(with_ones, lazy_y)[0].compute()[:-1],
        ),
        (
            "Dask-ML",
            10,
            dask_ml
            and (
                lambda: dask_ml.LinearRegression(C=1e12, solver="newton").fit(lazy_X, lazy_y).coef_
            ),
        ),
        (
            "Dask normal equations",
            2,
            lambda: np.linalg.solve(*da.compute(with_ones.T @ with_ones, with_ones.T @ lazy_y))[
                :-1
            ],
        ),
    ]:
        yield race(
            f"{shape(n, 100)}, persisted",
            {"gdcore": lambda: gdcore.fit(lazy_X, lazy_y).coef, name: work},
            judge(X, y),
            target,
        )


SUITES = {"files": files, "dask": dask}

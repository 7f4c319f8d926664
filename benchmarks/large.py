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

SCRIPT = """
import json, sys
import pandas
from sklearn.linear_model import LinearRegression
frame = (pandas.read_csv if sys.argv[1].endswith("csv") else pandas.read_parquet)(sys.argv[1])
model = LinearRegression().fit(frame.iloc[:, :-1], frame.iloc[:, -1])
print(json.dumps({"coef": model.coef_.tolist()}))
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


def files():
    if not all(map(optional, ["duckdb", "polars", "pandas", "sklearn"])):
        yield {"case": "Files", "note": "missing: the bench extra"}
        return
    import polars
    import pyarrow.parquet

    from gdcore._files.columns import Roles
    from gdcore._files.opening import open_files
    from gdcore._files.rows import Reading

    X, y = regression(n := scaled(210_000), 100)
    frame, digits = polars.DataFrame(np.column_stack([X, y])), judge(X, y)

    def write(path, copies):
        if path.suffix == ".csv":
            with path.open("wb") as file:
                for k in range(copies):
                    frame.write_csv(file, include_header=k == 0)
        else:
            with pyarrow.parquet.ParquetWriter(path, frame.to_arrow().schema) as writer:
                for _ in range(copies):
                    writer.write_table(frame.to_arrow())
        os.sync()

    def read_only(path):
        opened = open_files(path, None, None, None, gdcore.build_info()["n_threads"])
        return sum(1 for _ in Reading(opened, Roles.choose(opened[0], None, None, None, [])))

    with tempfile.TemporaryDirectory() as folder:
        for kind, copies in [("CSV", 10), ("Parquet", 20)]:
            write(path := Path(folder) / f"table.{kind.lower()}", 1)
            size, command = (
                f"{path.stat().st_size / 1e6:,.0f} MB",
                ["-m", "gdcore", "fit", path, "--json"],
            )
            contestants = {
                "gdcore": partial(python, *command),
                "pandas and scikit-learn": partial(python, "-c", SCRIPT, path),
            }
            yield race(
                f"`gdcore fit`, {kind}, {shape(n, 100)}, {size}",
                contestants,
                lambda out: digits(out["coef"]),
                1.5,
            )
            if harness.options.quick:
                continue

            seconds = race(
                "", {"fit": partial(gdcore.fit_file, path), "read": partial(read_only, path)}
            )["seconds"]
            yield {
                "case": f"The fit beside the reader, {kind}",
                "note": f"adds {seconds['fit'] / seconds['read'] - 1:.0%} (target under 20%)",
            }
            peaks = []
            for k in (copies // 10, copies):
                write(path, k)
                peaks.append(
                    f"{peak_megabytes(*command):.0f} MB on {path.stat().st_size / 1e9:.1f} GB"
                )
            yield {"case": f"Peak memory, {kind}", "note": f"{', '.join(peaks)} (target 500 MB)"}
            path.unlink()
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

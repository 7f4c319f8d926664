"""Timing contestants in turn, and the limits of the machine."""

import ctypes
import functools
import math
import os
import platform
import re
import subprocess
import tempfile
import time
import warnings
from contextlib import suppress
from datetime import date
from importlib import metadata
from pathlib import Path

import numpy as np

import gdcore

options = None  # the command's arguments

PACKAGES = [
    "numpy",
    "scipy",
    "scikit-learn",
    "scikit-learn-intelex",
    "fereg",
    "within-py",
    "glum",
    "glmstar",
    "jax",
    "statsmodels",
    "pandas",
    "polars",
    "polars-ds",
    "pyarrow",
    "dask",
    "dask-ml",
]


def wanted(name):
    return options.match in name


def scaled(n_rows):
    """Rows for this mode."""
    return n_rows // 16 if options.quick and n_rows > 20_000 else n_rows


def shape(n, d):
    def short(k):
        return (
            f"{k / 1e6:g}M"
            if k >= 1e6 and k % 1e5 == 0
            else f"{k // 1000}k"
            if 1e4 <= k < 1e6 and k % 1000 == 0
            else f"{k:,}"
        )

    return f"{short(n)} × {d:,}"


def race(name, contestants, digits=None, target=None, **facts):
    """The best time of each contestant, gdcore first, over rounds in which all take turns.

    A contestant of None is not installed. `digits` judges an answer.
    """
    seconds, correct = {}, {}
    for turn in range(1 if options.quick else 3):
        for label, work in contestants.items():
            if work is None or (
                turn and seconds[label] > max(1.5, 3 * sorted(seconds.values())[:2][-1])
            ):
                continue
            time.sleep(0.12 if options.quick else 0.2)  # idle thread pools spin for about 0.1 s
            answer, best = repeat(work)
            seconds[label] = min(best, seconds.get(label, math.inf))
            if digits and not turn:
                correct[label] = digits(answer)
    missing = [label for label, work in contestants.items() if work is None]
    return {
        "case": name,
        "seconds": seconds,
        "digits": correct,
        "missing": missing,
        "target": target,
        **facts,
    }


def repeat(work):
    """An answer, and the best time within a small budget."""
    best, deadline = math.inf, time.perf_counter() + (0.03 if options.quick else 0.12)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while time.perf_counter() < deadline or best == math.inf:
            started = time.perf_counter()
            try:
                answer = work()
            except np.linalg.LinAlgError:
                answer = None
            best = min(best, time.perf_counter() - started)
    return answer, best


def agreement(answer, truth, scale=1.0):
    """Correct digits, in norm."""
    if answer is None:
        return 0.0
    error = np.linalg.norm((np.ravel(answer) - np.ravel(truth)) * scale) / np.linalg.norm(
        np.ravel(truth) * scale
    )
    return float(np.clip(-np.log10(max(error, 1e-16)), 0, 16)) if np.isfinite(error) else 0.0


@functools.cache
def _limits():
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("limits.c"), f"{folder}/limits.so"
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC", "-fopenmp"]
        flags.append(f"-DVECTOR_BYTES={8 * gdcore.build_info()['lanes']}")
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
        limits = ctypes.CDLL(library)
    limits.read_all.argtypes = [ctypes.c_void_p, ctypes.c_long]
    limits.read_all.restype = limits.multiply_add.restype = ctypes.c_double
    return limits


def reading(*arrays):
    """Work that reads these arrays once, as fast as the machine can."""
    read_all = _limits().read_all
    return lambda: [read_all(array.ctypes.data, array.nbytes) for array in arrays]


def multiply_add_rate():
    """Float64 multiply-adds a second, on all threads."""
    count, seconds = repeat(_limits().multiply_add)
    return count / seconds


def machine():
    cpu = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):
        text = Path("/proc/cpuinfo").read_text()
        cpu = re.search(r"model name\s*: (.*)", text)[1]
        cpu += " (family {}, model {})".format(
            *(re.search(rf"{key}\s*: (\d+)", text)[1] for key in ("cpu family", "model"))
        )
    versions = {}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "date": str(date.today()),
        "cpu": cpu,
        "python": platform.python_version(),
        "versions": versions,
        "gdcore": gdcore.build_info(),
    }

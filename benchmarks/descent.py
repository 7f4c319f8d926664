"""Gradient steps, and each pass beside the machine's limit."""

import os
import signal
import threading
import time
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np

import gdcore
from benchmarks import harness
from benchmarks.harness import agreement, race, scaled, shape, wanted
from benchmarks.peers import optional
from benchmarks.problems import regression
from gdcore import reference
from gdcore._sources.opening import open_source


def uniform(n, d, order="C", dtype="float64"):
    rng = np.random.default_rng(0)
    X = rng.random((n, d) if order == "C" else (d, n), dtype)
    return X if order == "C" else X.T, rng.random(n, dtype), rng.random(d, dtype)


def jax_gradient(X, y, coef):
    if not (jax := optional("jax")):
        return None
    jax.config.update("jax_enable_x64", True)

    @jax.jit
    def step(X, y, coef):
        residuals = X @ coef - y
        return residuals @ residuals, residuals @ X / len(y), residuals.sum()

    arrays = [jax.device_put(array) for array in (X, y, coef)]
    jax.block_until_ready(step(*arrays))
    return lambda: jax.block_until_ready(step(*arrays))


def step_case(name, X, y, coef, target, with_jax):
    truth = sum(
        reference.loss_and_gradient(
            X[k : k + 4096].astype(float), y[k : k + 4096], coef, cost="half_sse"
        )[1]
        for k in range(0, len(X), 4096)
    ) / len(X)
    contestants = {
        "gdcore": partial(gdcore.loss_and_gradient, X, y, coef),
        "NumPy": partial(reference.loss_and_gradient, X, y, coef),
        "read": harness.reading(X, y),
    }
    if with_jax:
        contestants["JAX"] = jax_gradient(X, y, coef)
    row = race(
        name,
        contestants,
        lambda answer: agreement(answer[1], truth) if len(answer) == 3 else 0,
        target,
        against="NumPy",
    )
    read, _ = row["seconds"].pop("read"), row["digits"].pop("read")
    speed = f"{(X.nbytes + y.nbytes) / read / 1e9:.0f} GB/s"
    return row | {"note": f"{read / row['seconds']['gdcore']:.0%} of {speed}"}


def steps():
    widths = [4, 100] if harness.options.quick else [4, 16, 100, 500, 2000]
    for dtype, order, d in product(["float64", "float32"], "CF", widths):
        n = scaled(520_000_000 // d // np.dtype(dtype).itemsize)
        if wanted(name := f"{shape(n, d)}, {dtype}, {order}"):
            with_jax = order == "C" and not harness.options.quick
            yield step_case(name, *uniform(n, d, order, dtype), 1.7, with_jax)


def descent():
    def runs(name, X, y, n_steps, peers, target, **options):
        settings = {"learning_rate": 0.01, "n_steps": n_steps}
        contestants = {"gdcore": lambda: gdcore.gradient_descent(X, y, **settings, **options).coef}
        if "NumPy" in peers:
            contestants["NumPy"] = lambda: reference.gradient_descent(X, y, **settings).coef
        if "NumPy on XᵀX" in peers:
            contestants["NumPy on XᵀX"] = partial(precomputed, X, y, **settings)
        truth = precomputed(X, y, **settings)
        return race(
            f"{n_steps:,} steps on {name}", contestants, partial(agreement, truth=truth), target
        )

    X, y, _ = uniform(n := scaled(1_000_000), 100)
    if wanted(name := shape(n, 100)):
        yield runs(name, X, y, 100 if harness.options.quick else 1000, ["NumPy"], 100)
        yield runs(name, X, y, 1000, ["NumPy on XᵀX"], 2.5)
        yield runs(f"{name}, streamed", X, y, 20, ["NumPy"], None, precompute=False)
        yield {"case": f"Extra memory on {name}", "note": extra_memory(X, y)}
        yield {"case": "Ctrl-C", "note": interruption(X, y)}
    if wanted("100 × 1"):
        yield runs("100 × 1", *uniform(100, 1)[:2], 1500, ["NumPy"], 50)
    for n, d, order in [
        (1000, 10, "C"),
        (5000, 20, "C"),
        (5000, 20, "F"),
        (2000, 200, "C"),
        (2000, 200, "F"),
    ]:
        if wanted(name := f"{shape(n, d)}, {order}, streamed in cache"):
            X, y, _ = uniform(n, d, order)
            yield runs(name, X / d**0.5, y, 200, ["NumPy"], 2, precompute=False)


def precomputed(X, y, learning_rate, n_steps):
    ones = np.ones(len(X))
    sums = ones @ X
    gram = np.block([[len(X), sums], [sums[:, None], X.T @ X]]) * (learning_rate / len(X))
    cross = np.append(y.sum(), y @ X) * (learning_rate / len(X))
    parameters = np.zeros(len(gram))
    for _ in range(n_steps):
        parameters -= gram @ parameters - cross
    return parameters[1:]


def extra_memory(X, y):
    def kilobytes(key):
        with open("/proc/self/status") as status:
            return int(next(line for line in status if line.startswith(key)).split()[1])

    try:
        with open("/proc/self/clear_refs", "w") as peak:
            peak.write("5")
    except OSError:
        return "not measured: needs Linux"
    before = kilobytes("VmRSS")
    gdcore.gradient_descent(X, y, n_steps=3, precompute=False)
    gdcore.gradient_descent(X, y, n_steps=1000, precompute=True)
    gdcore.fit(X, y)
    grown = 1024 * (kilobytes("VmHWM") - before)
    return f"descent and `fit` took {grown / 1e6:.1f} MB, {grown / X.nbytes:.2%} of X (target 5%)"


def interruption(X, y):
    wide = np.lib.stride_tricks.sliding_window_view(X.ravel(), 1000)[: len(y)]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    delays = []
    for work in (
        partial(gdcore.gradient_descent, X, y, n_steps=10**9, precompute=False),
        partial(gdcore.gradient_descent, X, y, n_steps=10**12, precompute=True),
        partial(gdcore.Accumulator().update, wide, y),
    ):
        threading.Timer(0.4, os.kill, [os.getpid(), signal.SIGINT]).start()
        started = time.perf_counter()
        with suppress(KeyboardInterrupt):
            work()
            time.sleep(1)
        delays.append(time.perf_counter() - started - 0.4)
    return f"descent and a QR pass stopped within {1e3 * max(delays):.0f} ms (target 500)"


def passes():
    for d in [32, 256] if harness.options.quick else [4, 16, 32, 64, 128, 256, 700]:
        X, y = regression(n := scaled(min(40_000_000 // d, 6_000_000_000 // d**2)), d)
        if not wanted(name := shape(n, d)):
            continue
        source, alone = (open_source(X, y, None, threads) for threads in (None, 1))
        parameters = np.ones((1, 1 + d))
        seconds = race(
            name,
            {
                "read": harness.reading(X, y),
                "spread": source.spread,
                "compensated": partial(source.compensated, parameters, 0 * parameters),
                "moments": source.moments,
                "alone": alone.moments,
                "rough": partial(source.moments, True),
                "triangle": source.triangle,
            },
        )["seconds"]
        # The moments of [1, X, y]; a QR pass has twice as many multiply-adds.
        least = n * (d + 2) * (d + 3) / 2 / (rate := harness.multiply_add_rate())
        yield {
            "case": name,
            "spread, in reads": f"{seconds['spread'] / seconds['read']:.1f}",
            "compensated, in reads": f"{seconds['compensated'] / seconds['read']:.1f}",
            "moments, in reads": f"{seconds['moments'] / seconds['read']:.1f}",
            "multiply-add limit": f"{rate / 1e9:.0f} G/s",
            "moments, of limit": f"{least / seconds['moments']:.0%}",
            "float32 moments, of limit": f"{least / 2 / seconds['rough']:.0%}",
            "QR, of limit": f"{2 * least / seconds['triangle']:.0%}",
            "moments, over one thread": f"{seconds['alone'] / seconds['moments']:.2f}×",
        }


SUITES = {"steps": steps, "descent": descent, "passes": passes}

"""Sparse matrices, beside scikit-learn."""

from functools import partial

import numpy as np
import scipy.sparse.linalg

import gdcore
from benchmarks import peers
from benchmarks.harness import agreement, race, scaled, shape, wanted
from benchmarks.problems import sparse_regression


def shortest(X, y):
    """By LSQR from zero, which never leaves the row space, and once more on its residuals."""
    mean, truth = X.mean(0), np.zeros(X.shape[1])
    centred = scipy.sparse.linalg.LinearOperator(
        X.shape, lambda v: X @ v - mean @ v, lambda r: r @ X - mean * r.sum()
    )
    for _ in range(2):
        left = y - y.mean() - centred @ truth
        truth += scipy.sparse.linalg.lsqr(centred, left, atol=1e-15, btol=1e-15, conlim=0)[0]
    return truth


def beside_sklearn(name, X, y, target, tol=1e-6, **facts):
    theirs = peers.estimator("sklearn.linear_model", "LinearRegression", X, y, None, tol=tol)
    contestants = {"gdcore": lambda: gdcore.fit(X, y).coef, "scikit-learn": theirs}
    return race(name, contestants, partial(agreement, truth=shortest(X, y)), target, **facts)


def one_hot(n, counts, kind="even", **facts):
    """With "skewed", a few levels have most rows. With "nested", the last factor groups another."""
    n, rng = scaled(n), np.random.default_rng(0)
    codes = [(k * rng.random(n) ** (4 if kind == "skewed" else 1)).astype(np.int32) for k in counts]
    if kind == "nested":
        codes[-1] = codes[-2] % counts[-1]
    starts = np.arange(n + 1, dtype=np.int32)
    parts = [((np.ones(n), own, starts), (n, k)) for own, k in zip(codes, counts, strict=True)]
    X = scipy.sparse.hstack([scipy.sparse.csr_array(*part) for part in parts], "csr")
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=n)
    levels = ", ".join(f"{k:,}" for k in counts) if len(counts) < 5 else f"of {len(counts)} factors"
    name = f"One-hot {shape(*X.shape)}, {kind} levels {levels}"
    return beside_sklearn(name, X, y, 2 if n > 1e6 else 1, **facts)


def general(n, d, per_row, skewed=False):
    X, y = sparse_regression(n := scaled(n), d := scaled(d + 1) // 100 * 100, per_row, skewed)
    name = f"{shape(n, d)}, {per_row} entries a row" + ", skewed" * skewed
    return beside_sklearn(name, X, y, 2.5, tol=1e-12)


def widths():
    for n in (50_000, 2_000_000):
        for d in (100, 300, 1000, 3000, 4931, 10_000, 30_000, 100_000, 300_000, 1_000_000):
            if d <= 2 * n and wanted(f"{n} {d}"):
                yield one_hot(n, [d - 31, 31], rows=n, width=d)


CASES = [
    (one_hot, 200_000, [20_000, 2000, 31], "skewed"),
    (one_hot, 100_000, [2000, 300, 100, 50, 40, 30, 20, 12, 7, 5], "skewed"),
    (one_hot, 100_000, [50] * 20),
    (one_hot, 50_000, [4000, 500, 50], "nested"),
    (general, 100_000, 300, 10),
    (general, 100_000, 3000, 10),
    (general, 1_000_000, 20_000, 20),
    (general, 1_000_000, 20_000, 20, True),
    (general, 10_000, 100_000, 50),
]


def sparse():
    for measure, *case in CASES:
        if wanted(" ".join(map(str, [measure.__name__, *case]))):
            yield measure(*case)


SUITES = {"widths": widths, "sparse": sparse}

"""Random regressions, and their solutions in extended precision."""

import numpy as np
import scipy.linalg
import scipy.sparse

from benchmarks.harness import agreement


def regression(n, d, layout="C", dtype="float64", columns="independent", n_targets=1, seed=0):
    """Each column has its own mean and spread."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((d, n))
    correlation = {"correlated": 0.95, "ill-conditioned": 1 - 1e-13}.get(columns, 0)
    for j in range(1, d if correlation else 0):
        Z[j] = correlation * Z[j - 1] + np.sqrt(1 - correlation**2) * Z[j]
    y = Z.T @ rng.standard_normal((d, n_targets)) + rng.standard_normal((n, n_targets)) + 3
    Z += 2 * rng.standard_normal((d, 1))
    Z *= 1 if columns == "equal spreads" else rng.lognormal(size=(d, 1))
    if columns == "dependent":
        Z[-1] = Z[0]
    X = np.asarray(
        Z.T * 100 if dtype == "int64" else Z.T, dtype, order="F" if layout == "F" else "C"
    )
    if layout == "strided":
        X = np.repeat(X, 2, axis=1)[:, ::2]
    y = y[:, 0] if n_targets == 1 else y
    return X, np.ascontiguousarray(y, "float32" if dtype == "float32" else "float64")


def sparse_regression(n, d, per_row, skewed=False):
    """With `skewed`, rows grow longer down the matrix."""
    rng = np.random.default_rng(0)
    lengths = (
        np.maximum(4 * per_row * np.linspace(0, 1, n) ** 3, 1) if skewed else np.full(n, per_row)
    )
    rows = np.repeat(np.arange(n, dtype=np.int32), lengths.astype(int))
    X = scipy.sparse.csr_array(
        (rng.standard_normal(len(rows)), (rows, rng.integers(d, size=len(rows), dtype=np.int32))),
        (n, d),
    )
    return X, X @ rng.standard_normal(d) + rng.standard_normal(n) + 3


def judge(X, y, weights=None, columns="independent", ridge=0.0):
    """A function that counts the correct digits of the first target's scaled coefficients."""
    y = y.reshape(len(y), -1)[:, 0]
    if columns == "dependent":  # twins share their coefficient equally
        truth, scale = _solve(X[:, :-1], y, weights, False, ridge)
        truth[0] /= 2
        truth, scale = np.append(truth, truth[0]), np.append(scale, scale[0])
    else:
        truth, scale = _solve(X, y, weights, columns == "ill-conditioned", ridge)
    return lambda coef: agreement(
        None if coef is None else np.reshape(coef, (-1, len(truth)))[0], truth, scale
    )


def _solve(X, y, weights, by_qr, ridge):
    """A float64 factor, then Newton steps on long double residuals. Nothing of gdcore's."""
    n, d = X.shape
    w = np.ones(n) if weights is None else weights
    Z = X - w @ X / w.sum()
    Z *= np.sqrt(w)[:, None]
    scale = np.sqrt(np.einsum("ij,ij->j", Z, Z))
    long = np.longdouble
    if n <= d:
        Z = (X - w.astype(long) @ X / w.sum(dtype=long)) * np.sqrt(w.astype(long))[:, None]
        b, rounded = (
            np.sqrt(w.astype(long)) * (y - np.average(y.astype(long), weights=w)),
            Z.astype(float),
        )
        lifted = np.vstack([rounded.T, np.sqrt(w) * scale.mean()])
        R, dual = np.linalg.qr(lifted, "r"), np.zeros(n, long)
        for _ in range(4):
            residuals = b - np.einsum("ij,j", Z, np.einsum("ij,i", Z, dual))
            dual += scipy.linalg.cho_solve((R, False), residuals.astype(float))
        return np.einsum("ij,i", Z, dual).astype(float), scale

    R = np.linalg.qr(Z, "r") if by_qr else scipy.linalg.cholesky(Z.T @ Z + ridge * np.eye(d))
    coef = scipy.linalg.cho_solve(
        (R, False), Z.T @ (np.sqrt(w) * (y - np.average(y, weights=w)))
    ).astype(long)
    mean, level = (w @ X / w.sum()).astype(long), long(np.average(y, weights=w))
    for _ in range(4 if by_qr else 1):
        gradient, total, offset = ridge * coef, long(0), np.zeros(d, long)
        for start in range(0, n, height := 50_000 // d + 1):
            rows = slice(start, start + height)
            block = X[rows] - mean
            weighted = w[rows] * (np.einsum("ij,j", block, coef) + level - y[rows])
            gradient, total = gradient + np.einsum("ij,i", block, weighted), total + weighted.sum()
            offset += np.einsum("ij,i", block, w[rows].astype(long)) if by_qr else 0
        coef -= scipy.linalg.cho_solve(
            (R, False), (gradient - offset * total / w.sum()).astype(float)
        )
    return coef.astype(float), scale

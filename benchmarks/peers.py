"""Other ways to get the coefficients. A peer that is not installed is None."""

import importlib
import logging

import numpy as np


def optional(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def normal_equations(X, y, w):
    """The shortcut at its quickest: no copy of X, BLAS for every sum, and centring afterwards."""
    ones = np.ones(len(X), np.float32 if X.dtype == np.float32 else float)

    def solve():
        A, b, roots = X if X.dtype.kind == "f" and X.flags.forc else X.astype(ones.dtype), y, ones
        if w is not None:
            roots = np.sqrt(w, dtype=ones.dtype)
            A, b = A * roots[:, None], (y.T * roots).T
        weight = len(X) if w is None else w.sum()
        mean = roots @ A / weight
        if len(A) <= A.shape[1]:
            A = A - np.outer(roots, mean) if w is not None else A - mean
            b = b - np.multiply.outer(roots, roots @ b / weight)
            return (A.T @ np.linalg.solve(A @ A.T + np.outer(roots, roots), b)).T
        gram, cross = (
            A.T @ A - weight * np.outer(mean, mean),
            A.T @ b - np.multiply.outer(mean, roots @ b),
        )
        return np.linalg.solve(gram, cross).T

    return solve


def lstsq(X, y, w):
    def solve():
        A, b = X - np.average(X, 0, w), y - np.average(y, 0, w)
        if w is not None:
            A, b = A * np.sqrt(w)[:, None], (b.T * np.sqrt(w)).T
        return np.linalg.lstsq(A, b, rcond=None)[0].T

    return solve


def estimator(module, name, X, y, w, **settings):
    if not (library := optional(module)):
        return None
    if module == "glum" and w is not None and X.dtype == np.float32:
        w = w.astype(np.float32)  # weights of another type crash it
    return lambda: getattr(library, name)(**settings).fit(X, y, sample_weight=w).coef_


def all_peers(X, y, w=None):
    logging.getLogger("sklearnex").setLevel(logging.ERROR)
    peers = {"NumPy normal equations": normal_equations(X, y, w), "lstsq": lstsq(X, y, w)}
    peers["Ridge cholesky"] = estimator(
        "sklearn.linear_model", "Ridge", X, y, w, alpha=0, solver="cholesky"
    )
    if X.shape[1] < 2 * len(X):  # these two form a square of the columns
        peers["intelex"] = estimator("sklearnex.linear_model", "LinearRegression", X, y, w)
        if y.ndim == 1:
            peers["glum"] = estimator(
                "glum", "GeneralizedLinearRegressor", X, y, w, family="normal", alpha=0
            )
    if y.ndim == 1:  # it solves the targets one by one
        peers["Ridge lsqr"] = estimator(
            "sklearn.linear_model", "Ridge", X, y, w, alpha=0, solver="lsqr"
        )
    if min(X.shape) >= 5000:  # here each of these takes minutes
        return {k: v for k, v in peers.items() if k not in ("lstsq", "glum", "Ridge lsqr")}
    return peers

"""Every method and source behind one signature, so that a test can run through them all."""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import scipy.sparse

import gdcore


def split(X, y, weights):
    """Uneven chunks, an empty one and a single row among them."""
    edges = [0, 1, 1, len(y) // 3 + 1, len(y)]
    return [(X[a:b], y[a:b], None if weights is None else weights[a:b]) for a, b in pairwise(edges)]


def converted(convert, **fixed):
    return lambda X, y, **options: gdcore.fit(convert(X), y, **fixed, **options)


def chunked(wrap, **fixed):
    def fit(X, y, sample_weight=None, **options):
        return gdcore.fit_chunks(wrap(split(X, y, sample_weight)), **fixed, **options)

    return fit


def by_dask(X, y, **options):
    import dask
    import dask.array as da

    with dask.config.set(scheduler="synchronous"):
        return gdcore.fit(da.from_array(X, chunks=(len(y) // 3 + 1, 2)), y, **options)


def polars_frame(X):
    import polars  # not at the top: it needs AVX, which the kernels' tests do not

    return polars.DataFrame(X, orient="row")


def by_path(X, y, ridge=0.0, **options):
    return gdcore.ridge_path(X, y, [1.0, ridge], **options)[1]


def streamed(X, y, **options):
    return gdcore.gradient_descent(X, y, precompute=False, **options)


# Name: (function, the error that it promises, or None for that of a QR solver).
ROUTES = {
    "auto": (gdcore.fit, 1e-12),
    "cg": (partial(gdcore.fit, method="cg"), 1e-12),
    "gd": (partial(gdcore.fit, method="gd"), 1e-10),
    "streamed gd": (streamed, 1e-10),
    "fortran": (converted(np.asfortranarray), 1e-12),
    "sparse": (converted(scipy.sparse.csr_array), 1e-12),
    "sparse cg": (converted(scipy.sparse.csc_matrix, method="cg"), 1e-12),
    "sparse gd": (converted(scipy.sparse.coo_array, method="gd"), 1e-10),
    "pandas": (converted(pd.DataFrame), 1e-12),
    "polars": (converted(polars_frame), 1e-12),
    "chunks": (chunked(list), 1e-12),
    "chunks cg": (chunked(list, method="cg"), 1e-12),
    "dask": (by_dask, 1e-12),
    "read once": (chunked(iter), None),
    "ridge path": (by_path, None),
}


def regression(n, d, seed=0, noise=1.0, correlation=0.0):
    """Columns with their own means and spreads."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, d))
    for j in range(1, d if correlation else 0):
        Z[:, j] = correlation * Z[:, j - 1] + np.sqrt(1 - correlation**2) * Z[:, j]
    y = Z @ rng.standard_normal(d) + 3 + noise * rng.standard_normal(n)
    return (Z + 2 * rng.standard_normal(d)) * rng.lognormal(size=d), y


def conditioned(n, d, condition, noise, seed=0):
    """Centred, scaled columns with about this condition number."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, d))
    U, _, Vt = np.linalg.svd(Z - Z.mean(0) * (n > d), full_matrices=False)
    X = U * np.geomspace(1, 1 / condition, len(Vt)) @ Vt * np.sqrt(n)
    X = (X + 0.3 * rng.standard_normal(d)) * rng.lognormal(size=d)
    return X, X @ rng.standard_normal(d) + 1 + noise * rng.standard_normal(n)

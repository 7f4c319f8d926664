# cython: language_level=3
"""Another extension's use of gdcore's C API."""

from libc.string cimport memset

from gdcore_api cimport *

import numpy as np

cdef const gdcore_api *gdcore = gdcore_import()


cdef gdcore_rows describe(const double[:, :] X, const double[:] y) noexcept:
    cdef gdcore_rows rows
    memset(&rows, 0, sizeof(rows))
    rows.n_rows = X.shape[0]
    rows.x = gdcore_matrix(&X[0, 0], NULL, GDCORE_FLOAT64, X.shape[1], X.strides[0], X.strides[1])
    rows.y = gdcore_matrix(&y[0], NULL, GDCORE_FLOAT64, 1, y.strides[0], 0)
    return rows


def gradient(X, y, const double[::1] parameters):
    """The gradient of half the sum of squares, intercept first."""
    cdef gdcore_rows rows = describe(X, y)
    cdef double[::1] sums = np.empty(GDCORE_GRADIENT + len(parameters))
    cdef gdcore_status status
    with nogil:
        status = gdcore.gradient(&rows, 1, &parameters[0], &sums[0], 0)
    if status == GDCORE_NO_MEMORY:
        raise MemoryError
    return np.asarray(sums)[GDCORE_GRADIENT:]


def descend(X, y, double rate, int n_steps):
    """The parameters after some steps from zero."""
    cdef gdcore_rows rows = describe(X, y)
    cdef double[::1] parameters = np.zeros(1 + X.shape[1]), rates = np.full(1 + X.shape[1], rate)
    cdef double[::1] sums = np.empty(GDCORE_GRADIENT + len(parameters))
    cdef double half = 0.5
    cdef gdcore_descent descent
    cdef gdcore_status status
    memset(&descent, 0, sizeof(descent))
    descent.n_targets, descent.n_columns = 1, rows.x.n_columns
    descent.parameters, descent.sums = &parameters[0], &sums[0]
    descent.rates, descent.cost_factors = &rates[0], &half
    with nogil:
        status = gdcore.descend(&rows, &descent, n_steps, 0)
    if status != GDCORE_OK:
        raise RuntimeError(f"descent ended with status {status}")
    return np.asarray(parameters)


def fit(X, y, const double[::1] weights=None, const double[::1] ridge=None, through_origin=False):
    """The parameters, intercept first, the sum of squared residuals, and the rank."""
    cdef gdcore_rows rows = describe(X, y)
    cdef double[::1] parameters = np.empty(1 + X.shape[1])
    cdef double squares
    cdef gdcore_fit fit
    cdef gdcore_status status
    memset(&fit, 0, sizeof(fit))
    fit.parameters, fit.squares, fit.through_origin = &parameters[0], &squares, through_origin
    if weights is not None:
        rows.weights = &weights[0]
    if ridge is not None:
        fit.ridge = &ridge[0]
    with nogil:
        status = gdcore.fit(&rows, &fit, 0)
    if status == GDCORE_INVALID:
        raise ValueError("invalid rows or ridge")
    if status != GDCORE_OK:
        raise RuntimeError(f"the fit ended with status {status}")
    return np.asarray(parameters), squares, fit.rank

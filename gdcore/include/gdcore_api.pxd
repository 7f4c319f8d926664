# Cython declarations of gdcore.h, which documents each name.

from libc.stdint cimport int64_t


cdef extern from "gdcore.h" nogil:
    enum:
        GDCORE_API_VERSION
        GDCORE_SQUARES
        GDCORE_WEIGHT
        GDCORE_GRADIENT

    ctypedef enum gdcore_type:
        GDCORE_FLOAT64
        GDCORE_FLOAT32
        GDCORE_INT64
        GDCORE_INT32
        GDCORE_INT16
        GDCORE_INT8
        GDCORE_UINT8
        GDCORE_BOOL

    ctypedef enum gdcore_status:
        GDCORE_INTERRUPTED
        GDCORE_NO_MEMORY
        GDCORE_OK
        GDCORE_SETTLED
        GDCORE_FLAT
        GDCORE_ROSE
        GDCORE_NOT_FINITE
        GDCORE_INVALID
        GDCORE_INEXACT

    ctypedef struct gdcore_matrix:
        const void *data
        const void *const *columns
        gdcore_type type
        int64_t n_columns
        Py_ssize_t row_stride, column_stride

    ctypedef struct gdcore_rows:
        int64_t n_rows
        gdcore_matrix x, y
        const double *weights
        const double *shift

    ctypedef struct gdcore_descent:
        int64_t n_targets, n_columns
        double *parameters
        double *sums
        const double *rates
        const double *cost_factors
        const double *penalties
        double *costs
        double *path
        double delta, largest_rise, threshold
        const double *means
        const double *scales
        const double *floors
        int started
        int64_t n_steps
        double cost, relative_gradient

    ctypedef struct gdcore_fit:
        double *parameters
        double *squares
        const double *ridge
        int through_origin
        int64_t rank
        double condition

    ctypedef struct gdcore_api:
        int version
        gdcore_status (*gradient)(const gdcore_rows *rows, int64_t n_targets,
                                  const double *parameters,
                                  double *sums, int n_threads) noexcept nogil
        gdcore_status (*descend)(const gdcore_rows *rows, gdcore_descent *descent,
                                 int64_t max_steps,
                                 int n_threads) noexcept nogil
        gdcore_status (*fit)(const gdcore_rows *rows, gdcore_fit *fit, int n_threads) noexcept nogil


cdef extern from "gdcore.h":
    const gdcore_api *gdcore_import() except NULL

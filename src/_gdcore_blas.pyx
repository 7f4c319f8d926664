# cython: language_level=3, boundscheck=False, wraparound=False, freethreading_compatible=True
"""SciPy's BLAS and LAPACK, as the table in solve.h. Apart, so that only large work imports them.

To Fortran, our row-major upper triangles are lower ones.
"""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from scipy.linalg cimport cython_blas as blas
from scipy.linalg cimport cython_lapack as lapack

from native cimport c_bool, gd_blas

# The one place that knows how wide BLAS's integers are.
ctypedef int blas_int

cdef int64_t MOST_ROWS = 1 << 20  # in one call, so that any count fits a blas_int


cdef void gram(c_bool rough, const void *panel, int64_t pitch, int64_t length, int64_t n_pivots,
               int64_t width, void *products) noexcept nogil:
    cdef blas_int n = n_pivots, m = width - n_pivots, k = length, lda = pitch, ldc = width
    cdef double one = 1, zero = 0
    cdef float rough_one = 1, rough_zero = 0
    cdef double *a = <double *>panel
    cdef float *rough_a = <float *>panel
    if rough:
        blas.ssyrk("L", "T", &n, &k, &rough_one, rough_a, &lda, &rough_zero, <float *>products, &ldc)
        blas.sgemm("T", "N", &m, &n, &k, &rough_one, rough_a + n_pivots * pitch, &lda, rough_a, &lda,
                   &rough_zero, <float *>products + n_pivots, &ldc)
    else:
        blas.dsyrk("L", "T", &n, &k, &one, a, &lda, &zero, <double *>products, &ldc)
        blas.dgemm("T", "N", &m, &n, &k, &one, a + n_pivots * pitch, &lda, a, &lda, &zero,
                   <double *>products + n_pivots, &ldc)


cdef c_bool cholesky(double *r, int64_t size) noexcept nogil:
    cdef blas_int n = size, info = 0
    lapack.dpotrf("L", &n, r, &n, &info)
    return info == 0


cdef int64_t pivoted_cholesky(double *r, int64_t size, double least_pivot,
                              int64_t *order) noexcept nogil:
    cdef blas_int n = size, rank = 0, info = 0
    cdef double *work = <double *>malloc(size * (2 * sizeof(double) + sizeof(blas_int)))
    if not work:
        return -1
    cdef blas_int *pivots = <blas_int *>(work + 2 * size)
    cdef int64_t j
    lapack.dpstrf("L", &n, r, &n, pivots, &rank, &least_pivot, work, &info)
    for j in range(size):
        order[j] = pivots[j] - 1
    free(work)
    return rank


cdef void solve(const double *r, int64_t size, double *rows, int64_t count) noexcept nogil:
    cdef blas_int n = size, m
    cdef double one = 1
    while count:
        m = min(count, MOST_ROWS)
        blas.dtrsm("L", "L", "N", "N", &n, &m, &one, <double *>r, &n, rows, &n)
        blas.dtrsm("L", "L", "T", "N", &n, &m, &one, <double *>r, &n, rows, &n)
        rows, count = rows + m * size, count - m


cdef void multiply(const double *matrix, int64_t size, int64_t pitch, const double *rows,
                   int64_t rows_pitch, int64_t count, double *out, int64_t out_pitch) noexcept nogil:
    cdef blas_int n = size, m = count, lda = pitch, ldb = rows_pitch, ldc = out_pitch, unit = 1
    cdef double one = 1, zero = 0
    if count == 1:
        blas.dsymv("L", &n, &one, <double *>matrix, &lda, <double *>rows, &unit, &zero, out, &unit)
    else:
        blas.dgemm("N", "N", &n, &m, &n, &one, <double *>matrix, &lda, <double *>rows, &ldb, &zero,
                   out, &ldc)


cdef gd_blas routines = gd_blas(gram, cholesky, pivoted_cholesky, solve, multiply)
table = PyCapsule_New(&routines, "_gdcore_blas.table", NULL)

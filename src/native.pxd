# Declarations of the C runtime.

from libc.stdint cimport int64_t

from gdcore_api cimport gdcore_descent, gdcore_matrix, gdcore_rows, gdcore_status, gdcore_type


cdef extern from "runtime.h" nogil:
    ctypedef bint c_bool "bool"

    ctypedef struct gd_csr:
        const void *values
        const void *indices
        const void *row_starts
        gdcore_type type
        c_bool wide_indices

    ctypedef struct gd_task:
        gdcore_rows rows
        const gd_csr *csr
        int64_t n_targets, n_pivots
        const double *parameters
        const double *parameters_low
        double *fitted
        int64_t fitted_steps[2]
        c_bool (*interrupted)() noexcept nogil

    ctypedef struct gd_kernels:
        const char *name
        int lanes
        c_bool (*stack)(int64_t, int64_t, double *, const double *, int64_t) noexcept nogil
        int64_t (*copy_out)(const gdcore_rows *, int64_t, int64_t, void *, Py_ssize_t,
                            gdcore_type) noexcept nogil

    enum:
        GD_N_WEIGHTED
        GD_COLUMN_SQUARES

    ctypedef enum gd_pass:
        GD_GRADIENT
        GD_COMPENSATED
        GD_MOMENTS
        GD_ROUGH_MOMENTS
        GD_TRIANGLE
        GD_FRACTIONS

    ctypedef enum gd_structure:
        GD_CANONICAL
        GD_UNSORTED
        GD_MALFORMED

    ctypedef gdcore_status (*gd_evaluate "gd_evaluate *")(void *, const double *,
                                                          double *) noexcept nogil

    const gd_kernels *gd_active
    const gd_kernels *gd_variant(int k)
    c_bool gd_has_openmp()
    int gd_max_threads()
    void gd_watch_forks()

    int64_t gd_sums_per_target(int64_t n_columns)
    int64_t gd_sums_size(gd_pass, const gd_task *)
    gdcore_status gd_run(gd_pass, const gd_task *, int n_threads, double *sums)
    gdcore_status gd_gradient(const gdcore_rows *, int64_t, const double *, double *, int)
    void gd_typical_row(const gdcore_rows *, const gdcore_matrix *, double *typical)
    gd_structure gd_check_csr(const gd_csr *, int64_t n_rows, int64_t n_columns, int64_t n_stored,
                              int n_threads)
    gdcore_status gd_take_steps(gd_evaluate, void *context, gdcore_descent *, int64_t max_steps)
    gdcore_status gd_descend(const gdcore_rows *, gdcore_descent *, int64_t, int)


cdef extern from "twofold.h" nogil:
    ctypedef struct gd_twofold:
        double high, low

    gd_twofold gd_add(gd_twofold a, double b)
    gd_twofold gd_add_product(gd_twofold a, double b, gd_twofold c)
    gd_twofold gd_normalise(gd_twofold a)
    void gd_accumulate(double *high, double *low, gd_twofold a)

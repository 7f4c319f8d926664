# Declarations of the C code. The headers document each name.

from libc.stdint cimport int32_t, int64_t, uint8_t

from gdcore_api cimport gdcore_descent, gdcore_fit, gdcore_matrix, gdcore_rows, gdcore_status, gdcore_type


cdef extern from "runtime.h" nogil:
    ctypedef bint c_bool "bool"

    ctypedef struct gd_csr:
        const void *values
        const void *indices
        const void *row_starts
        gdcore_type type
        c_bool wide_indices

    ctypedef struct gd_codes:
        const int32_t *const *columns
        int64_t n_columns, n_codes

    ctypedef struct gd_coded:
        gdcore_matrix numbers
        const int64_t *places
        const int64_t *first_codes

    const gdcore_type GD_MIXED

    ctypedef struct gd_task:
        gdcore_rows rows
        const gd_csr *csr
        const gd_coded *coded
        gd_codes codes
        int64_t n_targets, n_pivots, n_lags
        const double *parameters
        const double *parameters_low
        double *fitted
        int64_t fitted_steps[2]
        c_bool (*interrupted)() noexcept nogil

    ctypedef struct gd_kernels:
        const char *name
        int lanes

    ctypedef enum gd_pass:
        GD_GRADIENT
        GD_COMPENSATED
        GD_FRACTIONS
        GD_BY_CODE
        GD_LAGGED
        GD_WITHIN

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

    c_bool gd_is_dense(const gd_task *)
    int64_t gd_sums_per_target(int64_t n_columns)
    int64_t gd_sums_size(gd_pass, const gd_task *)
    gdcore_status gd_run(gd_pass, const gd_task *, int n_threads, double *sums)
    gdcore_status gd_gradient(const gdcore_rows *, int64_t, const double *, double *, int)
    c_bool (*gd_interrupted)() noexcept nogil
    gd_structure gd_check_csr(const gd_csr *, int64_t n_rows, int64_t n_columns, int64_t n_stored,
                              int n_threads)
    int64_t gd_number_labels(const char *, int64_t n_rows, int64_t size, int64_t *codes, int64_t *firsts)
    ctypedef struct gd_destination:
        pass
    void gd_find_indicators(const gd_csr *, int64_t n_rows, int64_t n_columns, int64_t *firsts)
    void gd_split_indicators(const gd_csr *, int64_t n_rows, const gd_destination *, int32_t *codes,
                             double *numbers)
    c_bool gd_sort_by_code(const int64_t *, int64_t n_rows, int64_t n_codes, int64_t *bounds, int64_t *order)
    gdcore_status gd_take_steps(gd_evaluate, void *context, gdcore_descent *, int64_t max_steps)
    gdcore_status gd_descend(const gdcore_rows *, gdcore_descent *, int64_t, int)


cdef extern from "twofold.h" nogil:
    ctypedef struct gd_twofold:
        double high, low

    void gd_accumulate(double *high, double *low, gd_twofold a)


cdef extern from "members.h" nogil:
    ctypedef enum gd_errors:
        pass
    enum:
        GD_FITTED
        GD_LEFT_TO_HOST

    ctypedef struct gd_fits:
        uint8_t *outcome
        uint8_t *has_constant
        int32_t *rank
        int64_t *n_rows
        double *coef
        double *intercept
        double *loss
        double *rmse
        double *r_squared
        double *std_errors
        double *intercept_std_error
        int64_t *df_resid
    ctypedef struct gd_members:
        const int64_t *starts
        const int64_t *stops
        const int64_t *order
        int64_t n_groups, window, min_rows
        double half_life
        gd_errors errors
        gd_fits fits
        gdcore_rows rows
        c_bool fit_intercept
    void gd_leave_unfitted(const gd_members *, int64_t k)
    double gd_r_squared(double residual_squares, double centred_squares, double squares, c_bool has_constant)


cdef extern from "solve.h" nogil:
    ctypedef int gd_status
    enum:
        GD_OUT_OF_RANGE
        GD_UNSUITED
        GD_STOPPED
        GD_NEEDS_HOST
    const double GD_COMPUTED_ROUNDING

    ctypedef struct gd_workspace:
        pass
    void *gd_take(gd_workspace *, int64_t n_words)
    void gd_release(gd_workspace *)

    ctypedef struct gd_thresholds:
        int blas_columns, threaded_columns, few_right_sides, symv_columns, target_batch, free_values
        int member_values
        double lane_work, read, call
    gd_thresholds gd_limits

    ctypedef struct gd_shape:
        double n_rows
        int64_t n_columns, n_targets
        double n_stored, read_cost
        c_bool is_coded
    double gd_read_cost(const gdcore_matrix *)
    double gd_gradient_cost(const gd_shape *, int64_t n_targets)
    double gd_moments_cost(const gd_shape *, c_bool rough)
    const double GD_EXACT_TOL, GD_FACTOR_ACCURACY
    double gd_storage_eps(gdcore_type)
    c_bool gd_prefers_rough(const gd_shape *, double accuracy)

    ctypedef enum gd_kind:
        GD_SPREAD
        GD_ROUGH_GRAM
        GD_GRAM
        GD_QR
    ctypedef struct gd_summary:
        gd_kind kind
        int64_t n_columns, n_targets, height, n_rows, n_weighted
        double weight, log_weights, drift, precision
        double *shift
        double *offset
        double *squares
        double *storage_eps
        double *leftover
        double *matrix
    int64_t gd_summary_values(const gd_summary *)
    gd_summary *gd_new_summary(gd_kind, int64_t n_columns, int64_t n_targets, int64_t height)
    gd_summary *gd_copy_summary(const gd_summary *, gd_kind)
    gd_summary *gd_merge(const gd_summary *, const gd_summary *)
    gd_summary *gd_uncentre(const gd_summary *)
    gd_status gd_add_rows(gd_summary *, const double *rows, int64_t count)
    void gd_square_triangle(gd_summary *)
    double gd_survey(gd_summary *, double *least)
    c_bool gd_is_in_range(gd_summary *)
    double gd_gram_noise(const gd_summary *)
    double gd_pass_noise(const gd_summary *)

    ctypedef struct gd_block:
        gd_task task
        int n_threads
        const double *storage_eps
        double eps
    ctypedef struct gd_request:
        int64_t count
        const double *high
        const double *low
        const double *shift
        c_bool observed
        int family
        double *curvatures
    gd_status gd_summarise(const gd_block *, gd_kind, gd_summary **)
    gd_status gd_differentiate(const gd_block *, const gd_request *, double *sums)

    ctypedef struct gd_objective:
        c_bool fit_intercept
        const double *ridge
        const double *lengths
        double rcond
    ctypedef struct gd_scaling:
        int64_t n_columns, n_varying
        double *scale
        double *tolerance
        c_bool has_doubtful_constant
        double least_share
    double gd_rcond(const gd_objective *, double storage_eps)
    gd_status gd_scale(const gd_summary *, const gd_objective *, gd_workspace *, gd_scaling *)
    c_bool gd_resolves(const gd_scaling *, double inverse_norm)

    ctypedef struct gd_factor:
        int64_t size
        double *r
        double *reciprocals
        double inverse_norm
    gd_status gd_new_factor(int64_t size, const double *scale, gd_workspace *, gd_factor *)
    void gd_adopt_triangle(gd_factor *, const double *triangle, int64_t pitch)
    gd_status gd_inexact_inverse_norm(const gd_summary *, double *norm)
    double gd_condition(const gd_factor *)
    void gd_probe_vector(double *, int64_t size)

    ctypedef struct gd_relations:
        int64_t rank, n_others
        int64_t *basis
        double *links
        double *residuals
        double leftover
        gd_factor factor
    ctypedef struct gd_ties:
        gd_relations relations
    gd_status gd_new_relations(int64_t rank, int64_t n_others, gd_workspace *, gd_relations *)
    void gd_expand_row(const gd_ties *, const double *reduced, double *row, int64_t d)

    ctypedef struct gd_iterate:
        const gd_summary *summary
        double *high
        double *gradient
        double *residual_squares
        double loss_at_stake, step_size, step_energy
    gd_status gd_new_iterate(const gd_summary *, const gd_objective *, const double *scale,
                             gd_workspace *, gd_iterate *)
    void gd_observe(gd_iterate *, const double *sums, c_bool compensated)
    void gd_move(gd_iterate *, const double *steps, const double *squares)
    void gd_unshift(const gd_iterate *, double *high, double *low)
    double gd_plain_pass_error(const gd_iterate *, double inverse_norm)

    ctypedef struct gd_correction:
        double error, plain_error, loss_error, size
    ctypedef struct gd_refinement:
        gd_status (*correct)(void *, c_bool, gd_correction *) noexcept nogil
        void *context
        double tol
        gd_correction last
        int64_t n_corrections
    gd_status gd_refine(gd_refinement *)

    ctypedef struct gd_callbacks:
        gd_status (*summarise)(void *, gd_kind, gd_summary **) noexcept nogil
        gd_status (*differentiate)(void *, const gd_request *, double *) noexcept nogil
        gd_status (*find_whole_numbers)(void *, gd_summary *) noexcept nogil
        gd_status (*confirm)(void *, const gd_relations *) noexcept nogil
        gd_status (*find_relations)(void *, gd_relations *) noexcept nogil
        gd_status (*watch)(void *) noexcept nogil
    ctypedef struct gd_inverse:
        gd_factor factor
        c_bool is_restricted
        gd_ties ties
        int64_t rank
        double norm, accuracy
    ctypedef struct gd_solver:
        const gd_callbacks *callbacks
        void *context
        gd_shape shape
        gd_objective objective
        double tol, accuracy
        gd_kind first, last
        c_bool can_reread
        gd_summary *centred
        gd_summary *summary
        gd_scaling scaling
        gd_inverse inverse
        gd_iterate iterate
        gd_refinement refinement
        gd_workspace work
    gd_kind gd_first_kind(const gd_solver *solver)
    gd_status gd_fit(const gdcore_rows *rows, gdcore_fit *fit, int n_threads)
    void gd_singular_values(double *rows, int64_t size, double *values)
    gd_status gd_solve(gd_solver *)
    gd_status gd_invert(gd_solver *)
    gd_status gd_apply_inverse(const gd_solver *, double *rows, int64_t count)
    void gd_free_solver(gd_solver *)
    void gd_find_undetermined(const gd_solver *, c_bool *is_undetermined)

    ctypedef struct gd_blas:
        void (*gram)(c_bool, const void *, int64_t, int64_t, int64_t, int64_t, void *) noexcept nogil
        c_bool (*cholesky)(double *, int64_t) noexcept nogil
        int64_t (*pivoted_cholesky)(double *, int64_t, double, int64_t *) noexcept nogil
        void (*solve)(const double *, int64_t, double *, int64_t) noexcept nogil
        void (*multiply)(const double *, int64_t, int64_t, const double *, int64_t, int64_t, double *,
                         int64_t) noexcept nogil
    const gd_blas *(*gd_load_blas)() noexcept nogil


cdef extern from "many.h" nogil:
    ctypedef struct gd_reporter:
        c_bool (*report)(void *, int64_t) noexcept nogil
        void *context
    gdcore_status gd_fit_members(const gd_members *, const gd_block *, const gd_objective *,
                                 const gd_reporter *)


cdef extern from "effects.h" nogil:
    enum:
        GD_BATCH
    ctypedef struct gd_factors:
        int64_t n_rows
        gd_codes codes
        const int64_t *first_codes
        const double *weights
    ctypedef struct gd_cells:
        gd_task task
        int n_others
    ctypedef struct gd_crossing:
        gd_cells cells
        int64_t n_groups, n_levels
        int n_threads
    void gd_count_levels(const gd_factors *, int64_t *counts)
    gd_status gd_drop_singletons(const gd_factors *, int64_t *counts)
    void gd_weigh_kept(const gd_factors *, const c_bool *is_empty, double *weights)
    c_bool gd_is_nested(const gd_factors *, int factor, const int64_t *clusters, int64_t *of_levels)
    gd_status gd_cross(const gd_factors *, const int64_t *counts, c_bool is_weighted, gd_crossing *)
    void gd_free_crossing(gd_crossing *)
    void gd_find_components(const gd_crossing *, int other, int32_t *components)
    gd_status gd_solve_effects(gd_crossing *, double *sums, int64_t pitch, int64_t count,
                               double *goals, int64_t max_steps, int64_t *n_steps)


cdef extern from "lasso.h" nogil:
    enum:
        GD_PRODUCTS, GD_DENSE, GD_SPARSE
    const double GD_TIGHT
    ctypedef struct gd_columns:
        int kind
        int64_t size, height, pitch
        const double *values
        const int64_t *starts
        const int32_t *rows
        const double *means
        double noise
    ctypedef struct gd_origin:
        const double *coef
        const double *gradient
        const double *gradient_low
        double squares, noise
    ctypedef struct gd_lasso:
        gd_columns columns
        const int64_t *labels
        const double *norms
        const double *tolerance
        const double *lower
        const double *upper
        double chance, noise, travel, squares, inverse_norm, size
        int64_t most_members, most_steps, n_steps
        double *coef
        double *gradient
        double *null
    gd_status gd_prepare_lasso(gd_lasso *)
    void gd_free_lasso(gd_lasso *)
    void gd_start_lasso(gd_lasso *, gd_origin, const double *coef)
    gd_status gd_solve_lasso(gd_lasso *, const double *l1, double l1_factor, const double *ridge,
                             double ridge_factor, double goal)

/* The closed form: summarise, scale, factor, refine. No Python and no GIL.
 *
 * The solver never sees the rows. It asks for passes over them through callbacks, so the same code
 * serves arrays, chunks, files and Dask. Read solve.c first.
 *
 * Throughout, d is the number of columns of X, and H = X'WX + diag(ridge) for the centred X. To
 * scale is to divide each column by the root of its entry on H's diagonal. Matrices are row-major.
 */
#ifndef GD_SOLVE_H
#define GD_SOLVE_H

#include "runtime.h"

#define GD_EPS DBL_EPSILON
#define GD_EXACT_TOL 1e-12
#define GD_CODED_PRECISION (8 * GD_EPS) /* of sums by level, which run on for a stretch of rows */
#define GD_FACTOR_ACCURACY 1e-10        /* of an inverse that gives standard errors as it is */

static inline double gd_storage_eps(gdcore_type type)
{
    return type == GDCORE_FLOAT32 ? FLT_EPSILON : GD_EPS;
}

/* A gdcore_status, or one of these. */
typedef int gd_status;
enum {
    GD_OUT_OF_RANGE = 100, /* a sum is not finite, or its products could overflow or underflow */
    GD_UNSUITED,           /* this factor cannot serve this data; the next one may */
    GD_STALLED,            /* corrections stopped shrinking before the tolerance was met */
    GD_STOPPED,            /* by a callback */
    GD_NEEDS_HOST,         /* for a callback that is not set */
};

#define GD_TRY(call)                                                                               \
    do {                                                                                           \
        const gd_status tried = (call);                                                            \
        if (tried != GDCORE_OK) return tried;                                                      \
    } while (0)

/* workspace.c: zeroed memory that is freed all at once. */

typedef struct {
    void *blocks;
    double *next;
    int64_t room;
    bool has_failed; /* some request got NULL */
} gd_workspace;

void *gd_take(gd_workspace *work, int64_t n_words);
void gd_release(gd_workspace *work);

static inline gd_status gd_taken(const gd_workspace *work)
{
    return work->has_failed ? GDCORE_NO_MEMORY : GDCORE_OK;
}

/* costs.c: what each route takes, in multiply-adds for each row of X. */

typedef struct {
    int blas_columns, threaded_columns, few_right_sides, symv_columns, target_batch, free_values;
    int member_values;
    double lane_work, read, call;
} gd_thresholds;

extern gd_thresholds gd_limits;

typedef struct {
    double n_rows; /* infinite until a pass has counted them */
    int64_t n_columns, n_targets;
    double n_stored;  /* values of a sparse X; negative for a dense one */
    double read_cost; /* of a value, relative to row-major float64 in memory */
    bool is_coded;    /* the stored values are dense numbers and codes */
} gd_shape;

double gd_read_cost(const gdcore_matrix *x);
double gd_gradient_cost(const gd_shape *shape, int64_t n_targets);
double gd_moments_cost(const gd_shape *shape, bool rough);
double gd_triangle_cost(const gd_shape *shape);
bool gd_prefers_rough(const gd_shape *shape, double accuracy);
bool gd_prefers_triangle(const gd_shape *shape, double accuracy, double tol);
bool gd_passes_are_free(const gd_shape *shape);

/* summary.c: what a pass leaves behind. Its columns are those of X and then those of y. */

typedef enum { GD_SPREAD, GD_ROUGH_GRAM, GD_GRAM, GD_QR } gd_kind;

/* Sums are about the weighted mean. That is held as shift + offset, so that a large mean does not
 * round away a small variance. One allocation, to be freed with `free`. */
typedef struct {
    gd_kind kind;
    int64_t n_columns, n_targets, height;
    int64_t n_rows, n_weighted; /* the second counts rows of positive weight */
    double weight;
    double log_weights; /* the sum over those rows; NaN unless they are ones, or the host set it */
    double drift;       /* how much larger the sums were before centring; rounding grows with it */
    double precision;   /* of a Gram matrix: the relative error of its sums, before drift */
    double *shift, *offset, *squares;
    double *storage_eps; /* d: the spacing of each column's stored values; zero for whole numbers */
    double *leftover;    /* of a QR factorisation: the norm of what it leaves of each target */
    /* `height` rows. Of a Gram matrix: X'[X, y]. Of a QR factorisation: [R, Q'y], followed by as
     * many rows of low parts. There, only `squares` can overflow; the rest merges at any size. */
    double *matrix;
} gd_summary;

int64_t gd_summary_values(const gd_summary *summary); /* which start at `shift` */
gd_summary *gd_new_summary(gd_kind kind, int64_t n_columns, int64_t n_targets, int64_t height);
/* A copy of any kind; or, as GD_SPREAD, without the matrix. */
gd_summary *gd_copy_summary(const gd_summary *summary, gd_kind kind);
gd_summary *gd_merge(const gd_summary *a, const gd_summary *b);
/* The same sums about zero, for a fit without an intercept. */
gd_summary *gd_uncentre(const gd_summary *summary);
/* Reflect more centred rows into a QR factorisation, and bring its squares up to date. */
gd_status gd_add_rows(gd_summary *summary, const double *rows, int64_t count);
void gd_square_triangle(gd_summary *summary);
/* Sets the drift. Returns the greatest mean square, which is NaN if any is, and gives the least. */
double gd_survey(gd_summary *summary, double *least);
bool gd_is_in_range(gd_summary *summary);
/* Estimates of the norm of the error in a scaled Gram matrix, and of a plain gradient pass's. */
double gd_gram_noise(const gd_summary *summary);
double gd_pass_noise(const gd_summary *summary);

/* block.c: the passes over rows in memory. */

typedef struct {
    gd_task task;
    int n_threads;
    const double *storage_eps; /* for each column; or NULL, if they share `eps` */
    double eps;
} gd_block;

/* A rough Gram matrix comes back in float64 if float32 lacks the range. The summary is also given
 * with GD_OUT_OF_RANGE. */
gd_status gd_summarise(const gd_block *block, gd_kind kind, gd_summary **summary);

/* One gradient pass: the sums of gdcore.h for each row of `high`. */
typedef struct {
    int64_t count;
    const double *high;
    const double *low;   /* if set, the pass is compensated, unshifted, and gives low sums too */
    const double *shift; /* or NULL */
    bool observed;       /* if not, y is taken to be zero */
    gd_family family;    /* for any but the first, see `family_gradient` in kernels.h */
    double *curvatures;
} gd_request;

gd_status gd_differentiate(const gd_block *block, const gd_request *request, double *sums);

/* scale.c */

typedef struct {
    bool fit_intercept;
    const double *ridge; /* for each column; or NULL */
    /* Ties go to the least |lengths * coef|; NULL for ones. A negative length marks a free column,
     * which only decides the ties that the others leave. */
    const double *lengths;
    double rcond; /* negative for each column's default */
} gd_objective;

/* A direction v is dependent if |X v| <= |tolerance * v|. */
typedef struct {
    int64_t n_columns, n_varying;
    double *scale; /* zero for a constant column */
    double *tolerance;
    double resolution;          /* the least scale / tolerance */
    bool has_doubtful_constant; /* a column varies, but by no more than its rounding */
    double least_share;         /* of any column's size, in rcond times the largest norm */
} gd_scaling;

#define GD_COMPUTED_ROUNDING (64 * GD_EPS) /* what a pass or QR may add to a shifted column */

/* Of a column's size: four roundings of the stored type, each of eps / 2, and QR's own. */
static inline double gd_rounding(double storage_eps)
{
    return storage_eps ? 2 * storage_eps + 4 * GD_EPS : 0;
}

double gd_rcond(const gd_objective *objective, double storage_eps);
gd_status gd_scale(const gd_summary *summary, const gd_objective *objective, gd_workspace *work,
                   gd_scaling *scaling);
/* Whether every direction stands clear of the tolerance, given the scaled inverse's norm. */
bool gd_resolves(const gd_scaling *scaling, double inverse_norm);

/* factor.c: R with R'R equal to a scaled matrix. A column of scale zero is left out. */

typedef struct {
    int64_t size;
    double *r, *reciprocals; /* the second are those of the scales */
    double *spare;
    double inverse_norm; /* an estimate, of the scaled matrix's; infinite if it did not factor */
} gd_factor;

gd_status gd_new_factor(int64_t size, const double *scale, gd_workspace *work, gd_factor *factor);
/* Of the leading square of `matrix`, with any ridge on its diagonal. */
gd_status gd_cholesky(gd_factor *factor, const double *matrix, int64_t pitch, const double *ridge);
/* From a triangle that is not yet scaled. */
void gd_adopt_triangle(gd_factor *factor, const double *triangle, int64_t pitch);
/* Multiply each row by the inverse of the matrix. */
gd_status gd_solve_rows(const gd_factor *factor, double *rows, int64_t count);
double gd_condition(const gd_factor *factor);
/* Of a QR factor's scaled (R'R)^-1, leaving out the relations that hold exactly. */
gd_status gd_inexact_inverse_norm(const gd_summary *summary, double *norm);

/* In [0, 1), from Knuth's 64-bit congruential generator. */
static inline double gd_uniform(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(int64_t)(*state >> 11) * 0x1p-53;
}

void gd_probe_vector(double *vector, int64_t size);

/* jacobi.c: largest first. It overwrites the square, whose fourth powers must be in range. */

void gd_singular_values(double *rows, int64_t size, double *values);

/* ties.c */

/* X[:, others[k]] = X[:, basis] . links[k], after centring. Any remaining column is constant. */
typedef struct {
    int64_t rank, n_others;
    int64_t *basis, *others; /* the second follows the first */
    double *links;           /* n_others x rank */
    double *residuals;       /* the norm of what each relation leaves over */
    gd_factor factor;        /* of the basis, without any ridge */
    double cancellation;     /* the most that a change of basis has magnified a link's error */
    double leftover;         /* the most that a relation leaves over, of its terms' norm */
} gd_relations;

/* The matrix S that spreads coefficients of the basis into the shortest equivalent ones. */
typedef struct {
    gd_relations relations;
    int64_t n_tied, *tied; /* the places in the basis of the columns that have links */
    double *shares;        /* S's rows for those columns and then for the others, at those places */
    double *spare;
} gd_ties;

/* |tolerance * v|, for the direction v of relation k. */
double gd_allowance(const gd_relations *relations, int64_t k, const double *tolerance);
gd_status gd_break_ties(gd_ties *ties, const gd_summary *summary, const gd_scaling *scaling,
                        const gd_objective *objective, gd_workspace *work);
/* reduced = row . S, and row = S reduced. */
void gd_reduce_row(const gd_ties *ties, const double *row, double *reduced);
void gd_expand_row(const gd_ties *ties, const double *reduced, double *row, int64_t d);

/* iterate.c: parameters in double-double, for solvers that correct them again and again. */

/* For each target, level + (x - shift) . coef predicts y - shift. The level follows the
 * coefficients, so that solvers see only the centred, penalised gradient. */
typedef struct {
    const gd_summary *summary;
    const gd_objective *objective;
    const double *scale;
    double *high, *low; /* n_targets x (1 + d), level first */
    double *gradient;   /* n_targets x d */
    double *residual_sums, *residual_squares;
    double *unmeasured; /* the change in residual_squares that has only been predicted */

    /* After a step, each is the largest over the targets of a norm divided by |coef * scale|. */
    double step_size;   /* of the step, scaled */
    double step_energy; /* of what it did to the fitted values */
    double target_size, residual_size;
    double loss_at_stake; /* `unmeasured`, in units of what the reported loss may be off by */
} gd_iterate;

/* It starts at coef = 0. */
gd_status gd_new_iterate(const gd_summary *summary, const gd_objective *objective,
                         const double *scale, gd_workspace *work, gd_iterate *iterate);
/* Take the gradient from a plain pass at `high`, or a compensated one at the unshifted values. */
void gd_observe(gd_iterate *iterate, const double *sums, bool compensated);
/* Subtract steps from the coefficients. Without `squares`, the residuals' new ones, each step must
 * minimise the objective along its line. */
void gd_move(gd_iterate *iterate, const double *steps, const double *squares);
/* Intercept and coefficients for the stored values. `low` may be NULL. */
void gd_unshift(const gd_iterate *iterate, double *high, double *low);
/* The relative error that a plain pass's rounding would leave. */
double gd_plain_pass_error(const gd_iterate *iterate, double inverse_norm);

/* refine.c: iterative refinement, with any way of correcting. */

/* Estimates after a correction. Errors are those of coef * scale, relative, for the worst target.
 */
typedef struct {
    double error;       /* what the correction left, if its residuals were exact */
    double plain_error; /* what a plain pass would add to the next one */
    double loss_error;  /* in units of what the reported loss may be off by */
    double size;        /* of the correction, in any norm in which corrections shrink */
} gd_correction;

typedef struct {
    gd_status (*correct)(void *context, bool compensated, gd_correction *correction);
    gd_status (*watch)(void *context); /* if set, called before each test of convergence */
    void *context;
    double tol;
    bool to_last_digit;
    gd_correction last; /* to be set for the first solution */
    int64_t n_corrections;
} gd_refinement;

gd_status gd_refine(gd_refinement *refinement);

/* solve.c */

typedef struct gd_solver gd_solver;

/* Any status but GDCORE_OK ends the solve, except where noted. Only the passes must be set. */
typedef struct {
    gd_status (*summarise)(void *context, gd_kind kind, gd_summary **summary);
    gd_status (*differentiate)(void *context, const gd_request *request, double *sums);
    /* Set `storage_eps` to zero for each column that holds only whole numbers. */
    gd_status (*find_whole_numbers)(void *context, gd_summary *summary);
    /* Judge relations that hold to the tolerance but not exactly: GD_UNSUITED if they are real. */
    gd_status (*confirm)(void *context, const gd_relations *relations);
    /* Decide the rank of a QR factor that is not clearly full, and fill in the relations. */
    gd_status (*find_relations)(void *context, gd_relations *relations);
    gd_status (*watch)(void *context); /* or NULL */
} gd_callbacks;

/* An approximate inverse of H, within the space of shortest solutions. */
typedef struct {
    gd_factor factor; /* of S'HS, if `is_restricted` */
    bool is_restricted;
    gd_ties ties;
    int64_t rank;    /* of X; negative if a ridge made it immaterial */
    double norm;     /* of the scaled inverse */
    double accuracy; /* its relative error, and so the contraction of each correction */
} gd_inverse;

/* Zero it, and set the first group. */
struct gd_solver {
    const gd_callbacks *callbacks;
    void *context;
    gd_shape shape;
    gd_objective objective;
    double tol;
    double accuracy;     /* the least that is asked of the inverse itself; one for none */
    gd_kind first, last; /* the summaries to try */
    bool can_reread;
    gd_summary *centred; /* may be set to the first summary, which the solver then owns */

    gd_summary *summary; /* as the fit sees it: about zero, without an intercept; may be set too */
    gd_scaling scaling;
    gd_inverse inverse;
    gd_iterate iterate;
    gd_refinement refinement;
    double last_step_size;
    double *steps, *sums, *unshifted;
    gd_workspace work;
};

gd_kind gd_first_kind(const gd_solver *solver); /* the cheapest that is worth trying */
gd_status gd_solve(gd_solver *solver);
/* Only the first inverse that suits. */
gd_status gd_invert(gd_solver *solver);
gd_status gd_apply_inverse(const gd_solver *solver, double *rows, int64_t count);
void gd_free_solver(gd_solver *solver);

/* variances.c: each fills in 1 + d values, from a solver without a ridge that has its inverse. */

void gd_find_undetermined(const gd_solver *solver, bool *is_undetermined);
/* Those of the parameters if the noise had unit variance; NaN where they are undetermined. */
gd_status gd_unit_variances(gd_solver *solver, double *variances);

/* fit.c: solvers with no host, for which the rare cases give GD_NEEDS_HOST. */

gd_solver gd_new_solver(const gd_callbacks *passes, void *context, gd_shape shape,
                        gd_objective objective);
/* Rows without weight give GDCORE_INVALID. */
gd_solver gd_new_block_solver(gd_block *block, gd_objective objective);
gd_status gd_fit(const gdcore_rows *rows, gdcore_fit *fit, int n_threads); /* as in gdcore.h */

/* inverse.c: each fills in `solver->inverse`, or returns GD_UNSUITED. */

gd_status gd_invert_gram(gd_solver *solver);
gd_status gd_invert_dependent_gram(gd_solver *solver);
/* Also leaves the QR solution, negated, in `solver->steps`. */
gd_status gd_invert_triangle(gd_solver *solver);

/* dependence.c: from a Gram matrix, relations among columns that are otherwise well apart. */

gd_status gd_new_relations(int64_t rank, int64_t n_others, gd_workspace *work,
                           gd_relations *relations);
gd_status gd_find_plain_dependence(gd_solver *solver, const gd_scaling *scaling,
                                   gd_relations *relations);
/* Refine the links by compensated passes, where their rounding could decide a tie. */
gd_status gd_sharpen_links(gd_solver *solver, const gd_scaling *scaling, gd_relations *relations);

/* The large products and factors that are left to BLAS and LAPACK. */

typedef struct {
    /* products = panel[:n_pivots] . panel', on and above the diagonal, in float32 if `rough`. */
    void (*gram)(bool rough, const void *panel, int64_t pitch, int64_t length, int64_t n_pivots,
                 int64_t width, void *products);
    bool (*cholesky)(double *r, int64_t size);
    /* As the kernel, with `order` from zero. Negative if out of memory. */
    int64_t (*pivoted_cholesky)(double *r, int64_t size, double least_pivot, int64_t *order);
    void (*solve)(const double *r, int64_t size, double *rows, int64_t count);
    /* Each of `count` rows times a symmetric matrix. */
    void (*multiply)(const double *matrix, int64_t size, int64_t pitch, const double *rows,
                     int64_t rows_pitch, int64_t count, double *out, int64_t out_pitch);
} gd_blas;

/* Set by the host, which loads the library on the first call. NULL if that failed. */
extern const gd_blas *(*gd_load_blas)(void);

#endif

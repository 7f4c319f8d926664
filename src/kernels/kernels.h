/* The kernels: serial arithmetic on rows [start, stop), compiled once per instruction set.
 *
 * A kernel adds to `sums`, which its caller zeroes. It allocates its own scratch space and
 * returns false if it cannot. A NaN or infinity in the rows, or a negative weight, always
 * reaches the sums.
 *
 * Moments and triangles are those of the augmented matrix sqrt(w) * [1, x - shift, y - shift].
 * It has `width` = 1 + d + targets columns, of which the first 1 + d are `pivots`.
 */
#ifndef GD_KERNELS_H
#define GD_KERNELS_H

#include <float.h>
#include <stdbool.h>

#include "gdcore.h"

/* Limits that the solver and the lanes share. A mean square and a total weight within the first two
 * and their inverses leave room for every product that is formed. */
#define GD_LARGEST_SQUARE 1e100
#define GD_LARGEST_WEIGHT 1e50
#define GD_LARGEST_DRIFT 32.0 /* of sums about a shift, over those about the mean */
#define GD_WELL_PENALISED                                                                          \
    1e3 /* a ridge that holds the inverse's norm below this hides the rank                         \
         */

/* Compressed sparse rows in place of a gdcore_rows' x. */
typedef struct {
    const void *values, *indices, *row_starts;
    gdcore_type type;
    bool wide_indices; /* int64 rather than int32 */
} gd_csr;

static inline int64_t gd_index(const void *indices, bool wide, int64_t k)
{
    return wide ? ((const int64_t *)indices)[k] : ((const int32_t *)indices)[k];
}

static inline int64_t gd_row_start(const gd_csr *csr, int64_t i)
{
    return gd_index(csr->row_starts, csr->wide_indices, i);
}

static inline int64_t gd_column_index(const gd_csr *csr, int64_t k)
{
    return gd_index(csr->indices, csr->wide_indices, k);
}

/* Columns that give each row a code, from zero up to `n_codes`. */
typedef struct {
    const int32_t *const *columns;
    int64_t n_columns, n_codes;
} gd_codes;

/* Numbers and categories in place of a gdcore_rows' x. Each of a task's codes stands for a column
 * that is one in the rows that have the code. Only the numbers are ever shifted. */
typedef struct {
    gdcore_matrix numbers;
    const int64_t *places; /* the column of each number, then of each code; -1 for a baseline */
    const int64_t *first_codes; /* of each category, and then their count */
} gd_coded;

typedef enum { GD_GAUSSIAN, GD_BINOMIAL, GD_POISSON, GD_GAMMA } gd_family; /* see loss.h */

/* What a pass is asked to do. Each kernel reads the fields that it names below. */
typedef struct {
    gdcore_rows rows;
    const gd_csr *csr;
    const gd_coded *coded;
    gd_codes codes;
    int64_t n_targets, n_pivots, n_lags;
    const double *parameters, *parameters_low;
    double *fitted;
    int64_t fitted_steps[2]; /* values between its rows, and between its targets */
    gd_family family;
    double *curvatures;
    /* If set, the runtime calls it now and then on the caller's thread. True ends the pass. */
    bool (*interrupted)(void);
} gd_task;

static inline double *gd_fitted(const gd_task *task, int64_t i, int64_t t)
{
    return task->fitted + i * task->fitted_steps[0] + t * task->fitted_steps[1];
}

static inline bool gd_is_dense(const gd_task *task) { return !task->csr && !task->coded; }

static inline const gdcore_matrix *gd_numbers(const gd_task *task)
{
    return task->coded ? &task->coded->numbers : &task->rows.x;
}

/* Which parameter goes with the k-th of the ones, the numbers and the codes; -1 for none. */
static inline int64_t gd_parameter_of(const gd_task *task, int64_t k)
{
    if (!task->coded || !k) return k;
    return task->coded->places[k - 1] + (task->coded->places[k - 1] >= 0);
}

typedef bool gd_kernel(const gd_task *task, int64_t start, int64_t stop, double *sums);

/* Layout of the sums of moments and triangles; `products` and `high` are pivots x width. */
enum { GD_N_WEIGHTED, GD_COLUMN_SQUARES };

static inline int64_t gd_width(const gdcore_rows *rows)
{
    return 1 + rows->x.n_columns + rows->y.n_columns;
}

static inline int64_t gd_sums_per_target(int64_t n_columns)
{
    return GDCORE_GRADIENT + 1 + n_columns;
}

static inline const char *gd_column(const gdcore_matrix *matrix, int64_t j)
{
    return matrix->columns ? (const char *)matrix->columns[j]
                           : (const char *)matrix->data + j * matrix->column_stride;
}

/* The type of an x whose columns differ in type or stride. It has a list of `columns`, and its
 * `data` is a matrix for each. */
#define GD_MIXED ((gdcore_type)(GDCORE_BOOL + 1))

static inline const gdcore_matrix *gd_own_matrix(const gdcore_matrix *mixed, int64_t j)
{
    return (const gdcore_matrix *)mixed->data + j;
}

static inline int32_t gd_read_short(const char *at, gdcore_type type)
{
    return type == GDCORE_INT32   ? *(const int32_t *)at
           : type == GDCORE_INT16 ? *(const int16_t *)at
           : type == GDCORE_INT8  ? *(const int8_t *)at
           : type == GDCORE_UINT8 ? *(const uint8_t *)at
                                  : *at != 0;
}

static inline double gd_read(const char *at, gdcore_type type)
{
    return type == GDCORE_FLOAT64   ? *(const double *)at
           : type == GDCORE_FLOAT32 ? (double)*(const float *)at
           : type == GDCORE_INT64   ? (double)*(const int64_t *)at
                                    : (double)gd_read_short(at, type);
}

static inline double gd_element(const gdcore_matrix *matrix, int64_t i, int64_t j)
{
    if (matrix->type == GD_MIXED) matrix = gd_own_matrix(matrix, j), j = 0;
    return gd_read(gd_column(matrix, j) + i * matrix->row_stride, matrix->type);
}

#define GD_N_SAMPLES 9
#define GD_SIDES 16
#define GD_MOST_LANES 8
#define GD_BATCH GD_MOST_LANES /* columns whose fixed effects are solved for together */

/* Rows in groups, by their level of one factor. A cell is those of a group that share their levels
 * of the other factors. The task's rows are some of the groups. */
typedef struct {
    gd_task task;
    const int32_t *groups; /* or NULL, for all */
    const int64_t *starts; /* of each group's cells */
    const int32_t *codes;  /* n_others for each cell */
    const double *weights;
    int n_others;
    const double *effects; /* a batch for each code */
    double *own;           /* if set, a batch of sums for each group, which becomes its effect */
} gd_cells;

typedef struct gd_members gd_members; /* see members.h */

typedef struct {
    const char *name;
    int lanes;

    /* n_targets, parameters -> the sums of gdcore.h. If `fitted` (rows x targets) is set, it
     * receives the residuals and no gradient is taken; the rows then have no weights or shift. */
    gd_kernel *gradient, *sparse_gradient, *coded_gradient;
    /* The same in double-double, on unshifted rows, with parameters + parameters_low.
     * Gives the sums' high parts, then their low parts. Also fills `fitted`, if set. The dense
     * kernel also takes codes. */
    gd_kernel *compensated, *sparse_compensated;
    /* family, and one row of parameters -> the sums of either of those, with the deviance for the
     * squares and the loss's slope for the residual. Any second column of y is an offset, and the
     * rows have no shift. Also fills in each row's weighted `curvatures`, if set. */
    gd_kernel *family_gradient;
    /* n_pivots -> rows of positive weight, squares[width], products. Gives the products on and
     * above the diagonal, and the squares of the other columns. `rough_moments` multiplies in
     * float32. `spread` is the case of one pivot: each column's sum and sum of squares. */
    gd_kernel *spread, *moments, *rough_moments, *sparse_moments, *coded_moments;
    /* n_pivots -> rows of positive weight, squares[width], high, low. Gives R as high + low,
     * and the squares that R leaves of the other columns. */
    gd_kernel *triangle;
    /* parameters (a limit for each column of x) -> for each column, zero if its values in the rows
     * of positive weight are all whole numbers within the limit. */
    gd_kernel *find_fractions, *sparse_fractions, *coded_fractions;
    /* These two take the rows w * [1, x - shift, y - shift], where w may be negative.
     * codes -> a sum of those rows for each code, followed by GD_MOST_LANES spare values.
     * n_lags -> as `moments` would give for an x of the sums of every n_lags + 1 adjacent rows. */
    gd_kernel *sums_by_code, *lagged_moments;
    /* codes, parameters (laid out as the sums by code are) -> each row of [x - shift, y - shift]
     * less the parameters of its codes, in `fitted`, whose rows must be adjacent. */
    gd_kernel *take_out_effects;
    /* gd_cells -> for each code, the weighted sum over its cells of their effects, with those of
     * their groups chosen to leave each group its own sums, or else none. */
    gd_kernel *schur_product;
    /* Reflect `count` more rows (count x width) into the sums of a triangle. */
    bool (*stack)(int64_t n_pivots, int64_t width, double *sums, const double *rows, int64_t count);
    /* Write rows of the augmented matrix, column-major with `stride` bytes between columns, with
     * room up to a multiple of 16 rows. Returns how many have positive weight. */
    int64_t (*copy_out)(const gdcore_rows *rows, int64_t start, int64_t stop, void *out,
                        ptrdiff_t stride, gdcore_type type);
    /* A median of medians for each column, over the rows in `sample`. */
    void (*medians)(const gdcore_matrix *x, const int64_t sample[GD_N_SAMPLES], double *medians);

    /* On row-major upper triangles of d x d. `cholesky` fails at a pivot that is not positive.
     * `pivoted_cholesky` stops at one that is small, returns the rank, and permutes `order`. */
    bool (*cholesky)(double *r, int64_t d);
    int64_t (*pivoted_cholesky)(double *r, int64_t d, double least_pivot, int64_t *order,
                                double *spare);
    /* These three take the leading d x d of a larger one. The second is transposed, and its x is
     * d x GD_SIDES. The third leaves R triangular without column k, and rotates x as it does the
     * rows. */
    void (*substitute)(const double *r, int64_t d, int64_t pitch, double *x, bool transposed);
    void (*substitute_many)(const double *r, int64_t d, int64_t pitch, double *x);
    void (*delete_column)(double *r, int64_t d, int64_t pitch, int64_t k, double *x);
    double (*dot)(const double *a, const double *b, int64_t count);
    void (*axpy)(double factor, const double *x, double *y, int64_t count);

    /* Fit the chosen groups, of at most `tallest` rows; or the windows that end at the places from
     * `first`, which lies in `group`, up to `last`. A bad value gives GDCORE_INVALID. */
    gdcore_status (*fit_groups)(gd_members *members, const int64_t *chosen, int64_t count,
                                int64_t tallest);
    gdcore_status (*fit_windows)(gd_members *members, int64_t group, int64_t first, int64_t last);
    /* Write a member's weights, x and y as columns, with room up to a multiple of 8 rows. */
    gdcore_status (*gather)(const gd_members *members, int64_t start, int64_t stop, double *out,
                            int64_t pitch);
} gd_kernels;

#endif

/* The passes over one block of rows in memory.
 *
 * Columns are shifted before they are multiplied, so that a large mean does not cancel. The shift
 * is a typical row, or the mean if that row proves far from it.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "solve.h"

#define BLAS_HEIGHT 2048
#define MOST_SHIFTS 4

/* Mean squares and total weights that leave room for every product that the solvers form. */
typedef struct {
    double least_square, greatest_square, least_weight, greatest_weight;
} range;

static const range FLOAT64_RANGE = {1 / GD_LARGEST_SQUARE, GD_LARGEST_SQUARE, 1 / GD_LARGEST_WEIGHT,
                                    GD_LARGEST_WEIGHT};
static const range FLOAT32_RANGE = {1e-12, 1e24, 1e-6, 1e6}; /* the weight is that of one row */

/* The Gram kernel's sums, from BLAS, a tall panel at a time. */
static gd_status gram_by_blas(const gd_task *task, bool rough, double *sums)
{
    const gd_blas *blas = gd_load_blas();
    if (!blas) return GDCORE_INTERRUPTED;
    const int64_t n_rows = task->rows.n_rows, n_pivots = task->n_pivots;
    const int64_t width = gd_width(&task->rows), size = rough ? 4 : 8;
    const gdcore_type type = rough ? GDCORE_FLOAT32 : GDCORE_FLOAT64;
    /* Sixteen more rows than a power of two keep the columns in different cache sets. */
    const int64_t pitch = (n_rows < BLAS_HEIGHT ? (n_rows + 15) / 16 * 16 : BLAS_HEIGHT) + 16;
    char *panel = gd_allocate(width * pitch * size);
    char *products = gd_allocate(n_pivots * width * size);
    double *squares = sums + GD_COLUMN_SQUARES, *total = squares + width;

    gd_status status = panel && products ? GDCORE_OK : GDCORE_NO_MEMORY;
    for (int64_t top = 0; top < n_rows && status == GDCORE_OK; top += BLAS_HEIGHT) {
        const int64_t count = n_rows - top < BLAS_HEIGHT ? n_rows - top : BLAS_HEIGHT;
        sums[GD_N_WEIGHTED] +=
            (double)gd_active->copy_out(&task->rows, top, top + count, panel, pitch * size, type);
        blas->gram(rough, panel, pitch, count, n_pivots, width, products);
        for (int64_t i = 0; i < n_pivots; i++)
            for (int64_t j = i * width + i; j < (i + 1) * width; j++)
                total[j] += rough ? ((float *)products)[j] : ((double *)products)[j];
        for (int64_t j = n_pivots; j < width; j++)
            for (int64_t i = j * pitch; i < j * pitch + count; i++) {
                const double value = gd_read(panel + i * size, type);
                squares[j] += value * value;
            }
        if (task->interrupted && task->interrupted()) status = GDCORE_INTERRUPTED;
    }
    free(panel);
    free(products);
    return status;
}

/* Copy the upper triangle to the lower, in strips whose cache lines are used whole. */
static void mirror(double *square, int64_t d, int64_t pitch)
{
    for (int64_t top = 0; top < d; top += 16)
        for (int64_t j = top; j < d; j++)
            for (int64_t i = top; i < top + 16 && i < j; i++)
                square[j * pitch + i] = square[i * pitch + j];
}

/* Move a pass's sums from its shift to the mean. Its targets start at `first`. */
static void centre(const gd_task *task, const double *sums, int64_t first, gd_summary *s)
{
    const int64_t d = s->n_columns, width = gd_width(&task->rows), pitch = d + s->n_targets;
    const double *raw = sums + GD_COLUMN_SQUARES + width;
    s->n_weighted = (int64_t)sums[GD_N_WEIGHTED];
    s->weight = raw[0];
    for (int64_t j = 1; j < width; j++) {
        const int64_t out = j <= d ? j - 1 : j - 1 + first;
        const double square = j < task->n_pivots ? raw[j * width + j] : sums[GD_COLUMN_SQUARES + j];
        s->offset[out] = s->weight ? raw[j] / s->weight : raw[j];
        s->squares[out] = square - raw[j] * s->offset[out];
    }
    for (int64_t i = 0; i < s->height; i++) {
        const double *in = raw + (1 + i) * width + 1, total = raw[1 + i];
        double *out = s->matrix + i * pitch;
        for (int64_t j = first ? d : i; j < d; j++) out[j] = in[j] - total * s->offset[j];
        for (int64_t j = d; j < width - 1; j++)
            out[first + j] = in[j] - total * s->offset[first + j];
    }
    if (!first) mirror(s->matrix, s->height, pitch);
}

/* Batches of targets bound the panel. X is read again for each, but it is the smaller. */
static gd_status take_sums(const gd_block *block, gd_summary *s, gd_workspace *work)
{
    const int64_t d = s->n_columns;
    const int64_t batch = 4 * d > gd_limits.target_batch ? 4 * d : gd_limits.target_batch;
    const gd_pass pass = s->kind == GD_ROUGH_GRAM ? GD_ROUGH_MOMENTS : GD_MOMENTS;
    gd_task task = block->task;
    gdcore_matrix *y = &task.rows.y;
    task.n_pivots = 1 + s->height;
    if (y->n_columns > batch) y->n_columns = batch;
    double *shift = s->n_targets > batch ? gd_take(work, d + batch) : s->shift;
    double *sums = gd_take(work, gd_sums_size(pass, &task));
    GD_TRY(gd_taken(work));
    task.rows.shift = shift;

    for (int64_t first = 0; !first || first < s->n_targets; first += batch) {
        if (shift != s->shift) {
            y->n_columns = s->n_targets - first < batch ? s->n_targets - first : batch;
            y->data = gd_column(&block->task.rows.y, first);
            memcpy(shift, s->shift, (size_t)d * sizeof(double));
            memcpy(shift + d, s->shift + d + first, (size_t)y->n_columns * sizeof(double));
        }
        if (s->height >= gd_limits.blas_columns && gd_is_dense(&task)) {
            if (first) memset(sums, 0, (size_t)gd_sums_size(pass, &task) * sizeof(double));
            GD_TRY(gram_by_blas(&task, pass == GD_ROUGH_MOMENTS, sums));
        } else {
            GD_TRY(gd_run(pass, &task, block->n_threads, sums));
        }
        centre(&task, sums, first, s);
    }
    /* Sparse sums run on uncompensated, so their error grows with the rows. */
    if (task.csr) s->precision = GD_EPS * (1 + (double)s->n_rows / 64);
    if (task.coded) s->precision = GD_CODED_PRECISION;
    return GDCORE_OK;
}

/* The column of ones comes first, so row 0 of R holds the means and the rest is centred. */
static gd_status take_triangle(const gd_block *block, gd_summary *s, gd_workspace *work)
{
    const int64_t d = s->n_columns, width = d + s->n_targets;
    gd_task task = block->task;
    task.n_pivots = 1 + d;
    task.rows.shift = s->shift;
    double *sums = gd_take(work, gd_sums_size(GD_TRIANGLE, &task));
    GD_TRY(gd_taken(work));
    GD_TRY(gd_run(GD_TRIANGLE, &task, block->n_threads, sums));

    const double *squares = sums + GD_COLUMN_SQUARES, *r = squares + 1 + width, root = r[0];
    s->n_weighted = (int64_t)sums[GD_N_WEIGHTED];
    s->weight = task.rows.weights ? root * root : (double)s->n_rows;
    for (int64_t j = 0; j < width; j++) s->offset[j] = r[1 + j] / (root ? root : 1);
    for (int64_t t = 0; t < s->n_targets; t++) s->leftover[t] = sqrt(squares[1 + d + t]);
    for (int64_t i = 0; i < 2 * d; i++)
        memcpy(s->matrix + i * width, r + (i + 1 + (i >= d)) * (1 + width) + 1,
               (size_t)width * sizeof(double));
    gd_square_triangle(s);
    return GDCORE_OK;
}

static gd_status take_pass(const gd_block *block, gd_summary *s)
{
    gd_workspace work = {0};
    const gd_status status = (s->kind == GD_QR ? take_triangle : take_sums)(block, s, &work);
    gd_release(&work);
    return status;
}

/* Tell columns of zeros from columns whose squares underflowed. */
static gd_status check_small_columns(const gd_block *block, const gd_summary *s, double least)
{
    const int64_t d = s->n_columns, width = d + s->n_targets;
    gd_workspace work = {0};
    double *limits = gd_take(&work, width), *counts = gd_take(&work, width);
    gd_status status = gd_taken(&work);
    bool has_small[2] = {false, false};
    for (int64_t j = 0; j < width && status == GDCORE_OK; j++) {
        const double mean = s->shift[j] + s->offset[j];
        const bool is_small = s->squares[j] / s->weight + mean * mean <= least;
        if (is_small && (s->squares[j] != 0 || mean != 0)) status = GD_OUT_OF_RANGE;
        limits[j] = is_small ? 0 : -1;
        has_small[j >= d] |= is_small;
    }
    for (int part = 0; part < 2 && status == GDCORE_OK; part++) {
        gd_task task = block->task;
        task.parameters = limits + part * d;
        if (part) task.rows.x = task.rows.y, task.csr = NULL, task.coded = NULL;
        if (has_small[part])
            status = gd_run(GD_FRACTIONS, &task, block->n_threads, counts + part * d);
    }
    for (int64_t j = 0; j < width && status == GDCORE_OK; j++)
        if (limits[j] == 0 && counts[j]) status = GD_OUT_OF_RANGE;
    gd_release(&work);
    return status;
}

/* Without a block to look at, a small column is out of range. NaN always is. */
static gd_status check_range(const gd_block *block, gd_summary *s)
{
    const bool rough = s->kind == GD_ROUGH_GRAM;
    const range *safe = rough ? &FLOAT32_RANGE : &FLOAT64_RANGE;
    double least;
    const double greatest = gd_survey(s, &least);
    const double weight = !s->n_weighted ? 1 : s->weight / (rough ? (double)s->n_weighted : 1);
    if (!(greatest < safe->greatest_square && safe->least_weight < weight &&
          weight < safe->greatest_weight))
        return GD_OUT_OF_RANGE;
    if (least > safe->least_square || !s->n_weighted) return GDCORE_OK;
    return block ? check_small_columns(block, s, safe->least_square) : GD_OUT_OF_RANGE;
}

bool gd_is_in_range(gd_summary *summary)
{
    const double drift = summary->drift; /* a merge has moved the shift since */
    const bool is_in_range = check_range(NULL, summary) == GDCORE_OK;
    summary->drift = drift;
    return is_in_range;
}

/* Only numbers and targets are shifted; it would fill in sparse columns and those of levels. */
static int64_t n_shifted_in_x(const gd_task *task)
{
    return task->csr ? 0 : gd_numbers(task)->n_columns;
}

static int64_t shifted_column(const gd_task *task, int64_t k)
{
    const int64_t m = n_shifted_in_x(task);
    return k < m ? gd_parameter_of(task, 1 + k) - 1 : task->rows.x.n_columns + k - m;
}

static void choose_shift(const gd_task *task, double *shift)
{
    if (!task->csr) gd_typical_row(&task->rows, gd_numbers(task), shift);
    for (int64_t k = task->coded ? n_shifted_in_x(task) - 1 : -1; k >= 0; k--) {
        const double typical = shift[k];
        shift[k] = 0;
        shift[shifted_column(task, k)] = typical;
    }
    gd_typical_row(&task->rows, &task->rows.y, shift + task->rows.x.n_columns);
}

/* Shift to the mean, if that would help. */
static bool improve_shift(const gd_task *task, gd_summary *s)
{
    if (s->drift <= GD_LARGEST_DRIFT) return false;
    const int64_t count = n_shifted_in_x(task) + s->n_targets;
    bool is_far = gd_is_dense(task);
    for (int64_t k = 0; k < count; k++) {
        const int64_t j = shifted_column(task, k);
        is_far |= s->weight * s->offset[j] * s->offset[j] > GD_LARGEST_DRIFT * s->squares[j];
    }
    for (int64_t k = 0; is_far && k < count; k++)
        s->shift[shifted_column(task, k)] += s->offset[shifted_column(task, k)];
    return is_far;
}

/* The loss and R^2 need more digits of the targets' sums than float32 gives. */
static gd_status redo_targets(const gd_block *block, gd_summary *s)
{
    gd_block targets = *block;
    targets.task.rows.x.n_columns = 0;
    gd_summary view = {GD_SPREAD,
                       0,
                       s->n_targets,
                       0,
                       .shift = s->shift + s->n_columns,
                       .offset = s->offset + s->n_columns,
                       .squares = s->squares + s->n_columns};
    GD_TRY(take_pass(&targets, &view));
    s->weight = view.weight;
    return GDCORE_OK;
}

gd_status gd_summarise(const gd_block *block, gd_kind kind, gd_summary **summary)
{
    const gdcore_rows *rows = &block->task.rows;
    const int64_t d = rows->x.n_columns;
    if (kind == GD_ROUGH_GRAM && !gd_is_dense(&block->task)) kind = GD_GRAM;
    gd_summary *s = gd_new_summary(kind, d, rows->y.n_columns, kind == GD_SPREAD ? 0 : d);
    if (!(*summary = s)) return GDCORE_NO_MEMORY;
    s->n_rows = rows->n_rows;
    s->log_weights = rows->weights ? NAN : 0;
    for (int64_t j = 0; j < d; j++)
        s->storage_eps[j] = block->storage_eps ? block->storage_eps[j] : block->eps;
    choose_shift(&block->task, s->shift);

    gd_status status;
    if (kind == GD_ROUGH_GRAM) {
        GD_TRY(take_pass(block, s));
        status = check_range(block, s);
        if (status == GDCORE_OK && s->drift <= GD_LARGEST_DRIFT) return redo_targets(block, s);
        if (status < 0) return status;
        s->kind = GD_GRAM;
        s->precision = GD_EPS;
    }
    int n_shifts = 0;
    do {
        GD_TRY(take_pass(block, s));
        status = check_range(block, s);
    } while (status == GDCORE_OK && ++n_shifts < MOST_SHIFTS && improve_shift(&block->task, s));
    return status;
}

gd_status gd_differentiate(const gd_block *block, const gd_request *request, double *sums)
{
    gd_task task = block->task;
    task.n_targets = request->count;
    task.parameters = request->high;
    task.parameters_low = request->low;
    task.rows.shift = request->shift;
    task.family = request->family, task.curvatures = request->curvatures;
    if (!request->observed) task.rows.y.n_columns = 0;
    GD_TRY(gd_run(request->low ? GD_COMPENSATED : GD_GRADIENT, &task, block->n_threads, sums));

    /* Every bad value reaches the weight, or its target's squares or sum of residuals. */
    double total = sums[GDCORE_WEIGHT];
    for (int64_t t = 0; t < request->count; t++, sums += gd_sums_per_target(task.rows.x.n_columns))
        total += sums[GDCORE_SQUARES] + fabs(sums[GDCORE_GRADIENT]);
    return isfinite(total) ? GDCORE_OK : GD_OUT_OF_RANGE;
}

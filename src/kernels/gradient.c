/* The fused gradient: choose a kernel for the layout, and finish the rows that it leaves. */
#include "gradient.h"
#include "tile.h"

/* Each further pair of targets should find the rows still in cache. */
#define SHARED_BYTES (256 * 1024)

static void add_row(const job *job, int t, int64_t i)
{
    const gdcore_rows *rows = &job->task->rows;
    const target target = target_of(job, t);
    const double *coef = parameters_of(job, t) + 1;
    double *sums = sums_of(job, t);

    double r = open_residuals(&target, i, 0)[0];
    for (int64_t j = 0; j < rows->x.n_columns; j++)
        r += (gd_element(&rows->x, i, j) - (rows->shift ? rows->shift[j] : 0)) * coef[j];
    const double w = !rows->weights ? 1 : rows->weights[i] >= 0 ? rows->weights[i] : NAN;
    sums[GDCORE_GRADIENT] += w * r;
    if (target.fitted) {
        target.fitted[i * target.fitted_stride] = r;
        return;
    }
    sums[GDCORE_SQUARES] += w * r * r;
    sums[GDCORE_WEIGHT] += rows->weights ? w : 0;
    for (int64_t j = 0; j < rows->x.n_columns; j++)
        sums[GDCORE_GRADIENT + 1 + j] +=
            (gd_element(&rows->x, i, j) - (rows->shift ? rows->shift[j] : 0)) * (w * r);
}

static bool add_rows(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const gdcore_matrix *x = &task->rows.x;
    const int64_t height =
        task->n_targets <= MAX_TARGETS
            ? stop - start
            : round_up(max(SHARED_BYTES / 8 / (x->n_columns + task->n_targets), 128), LANES);
    for (int64_t top = start; top < stop; top += height) {
        const int64_t count = min(height, stop - top), whole = count / LANES * LANES;
        for (job job = {task, 0, sums}; job.target < task->n_targets; job.target += MAX_TARGETS) {
            const int n = (int)min(MAX_TARGETS, task->n_targets - job.target);
            if (whole && !(is_row_major(x) ? KERNEL(gradient_by_rows)(&job, n, top, whole)
                                           : KERNEL(gradient_by_columns)(&job, n, top, whole)))
                return false;
            for (int t = 0; t < n; t++) {
                for (int64_t i = top + whole; i < top + count; i++) add_row(&job, t, i);
                if (!task->rows.weights) sums_of(&job, t)[GDCORE_WEIGHT] += (double)count;
            }
        }
    }
    return true;
}

/* Integers, and values with gaps between them, become float64 a tile at a time, once for all the
 * targets. */
static bool add_converted_rows(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const gdcore_matrix *x = &task->rows.x;
    tile tile = new_tile(x, stop - start);
    gd_task converted = *task;
    converted.rows.n_rows = tile.capacity;
    bool allocated = tile.values;
    for (int64_t top = start; allocated && top < stop; top += tile.capacity) {
        const int64_t count = min(tile.capacity, stop - top);
        converted.rows.x = KERNEL(convert)(&tile, x, top, count);
        allocated = add_rows(&converted, top, top + count, sums);
    }
    release(tile.values);
    return allocated;
}

bool KERNEL(gradient)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const gdcore_matrix *x = &task->rows.x;
    const bool is_direct =
        is_float(x->type) && (step_of(x) == size_of(x->type) || x->n_columns < LANES);
    return (is_direct ? add_rows : add_converted_rows)(task, start, stop, sums);
}

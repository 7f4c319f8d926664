/* Each pass's kernel, cost and merge. */
#include "runtime.h"
#include "twofold.h"

#define LOSS_WORK 100 /* for each row: an exponential and a logarithm */

bool gd_add_sums(const gd_task *task, double *into, double *from, int64_t size)
{
    (void)task;
    for (int64_t k = 0; k < size; k++) into[k] += from[k];
    return true;
}

static bool add_twofold_sums(const gd_task *task, double *into, double *from, int64_t size)
{
    (void)task;
    const int64_t half = size / 2;
    for (int64_t k = 0; k < half; k++)
        gd_accumulate(into + k, into + half + k, (gd_twofold){from[k], from[half + k]});
    return true;
}

static bool stack_triangles(const gd_task *task, double *into, double *from, int64_t size)
{
    (void)size;
    const int64_t width = gd_width(&task->rows), head = GD_COLUMN_SQUARES + width;
    gd_add_sums(task, into, from, head);
    return gd_active->stack(task->n_pivots, width, into, from + head, task->n_pivots);
}

int64_t gd_sums_size(gd_pass pass, const gd_task *task)
{
    const int64_t width = gd_width(&task->rows);
    if (pass == GD_FRACTIONS) return task->rows.x.n_columns;
    if (pass == GD_BY_CODE) return task->codes.n_codes * width + GD_MOST_LANES;
    if (pass == GD_WITHIN) return 1;
    if (pass == GD_LAGGED) return GD_COLUMN_SQUARES + (2 + width) * (1 + width);
    const int64_t copies = pass == GD_COMPENSATED || pass == GD_TRIANGLE ? 2 : 1;
    if (pass == GD_GRADIENT || pass == GD_COMPENSATED)
        return copies * task->n_targets * gd_sums_per_target(task->rows.x.n_columns);
    return GD_COLUMN_SQUARES + (1 + copies * task->n_pivots) * width;
}

gdcore_status gd_run(gd_pass pass, const gd_task *task, int n_threads, double *sums)
{
    const gd_csr *csr = task->csr;
    const double n_rows = (double)task->rows.n_rows, n_pivots = (double)task->n_pivots;
    const double n_values =
        csr ? n_rows + (double)(gd_row_start(csr, task->rows.n_rows) - gd_row_start(csr, 0))
            : n_rows * (double)(1 + gd_numbers(task)->n_columns + task->codes.n_columns +
                                task->rows.y.n_columns);
    const double read = GD_READ_WORK * n_values;

    gd_plan plan = {.merge = gd_add_sums, .size = gd_sums_size(pass, task)};
    plan.merge_work = 4 * GD_READ_WORK * (double)plan.size;
    switch (pass) {
    case GD_GRADIENT:
        plan.kernel = csr           ? gd_active->sparse_gradient
                      : task->coded ? gd_active->coded_gradient
                                    : gd_active->gradient;
        plan.work = read * (double)task->n_targets;
        break;
    case GD_COMPENSATED:
        plan.kernel = csr ? gd_active->sparse_compensated : gd_active->compensated;
        plan.merge = add_twofold_sums;
        plan.work = 3 * read * (double)task->n_targets;
        break;
    case GD_MOMENTS:
    case GD_ROUGH_MOMENTS:
        plan.kernel = csr                  ? gd_active->sparse_moments
                      : task->coded        ? gd_active->coded_moments
                      : n_pivots == 1      ? gd_active->spread
                      : pass == GD_MOMENTS ? gd_active->moments
                                           : gd_active->rough_moments;
        plan.work = gd_is_dense(task) ? read + n_values * n_pivots / 2
                                      : read * (n_pivots > 1 ? 1 + n_values / (n_rows + 1) : 1);
        break;
    case GD_TRIANGLE:
        plan.kernel = gd_active->triangle;
        plan.merge = stack_triangles;
        plan.work = read + 2 * n_values * n_pivots;
        plan.merge_work += (double)plan.size * n_pivots / 2;
        break;
    case GD_FRACTIONS:
        plan.kernel = csr           ? gd_active->sparse_fractions
                      : task->coded ? gd_active->coded_fractions
                                    : gd_active->find_fractions;
        plan.work = read;
        break;
    case GD_BY_CODE:
    case GD_WITHIN:
        plan.kernel = pass == GD_BY_CODE ? gd_active->sums_by_code : gd_active->take_out_effects;
        plan.work = 2 * read;
        break;
    case GD_LAGGED:
        plan.kernel = gd_active->lagged_moments;
        plan.work = 3 * read + n_values * (double)gd_width(&task->rows) / 2;
        plan.merge_work += GD_READ_WORK * (double)(task->n_lags * gd_width(&task->rows));
        break;
    }
    if (task->family != GD_GAUSSIAN) {
        plan.kernel = gd_active->family_gradient;
        plan.work = 2 * plan.work + LOSS_WORK * n_rows;
    }
    return gd_reduce(&plan, task, n_threads, sums);
}

gdcore_status gd_gradient(const gdcore_rows *rows, int64_t n_targets, const double *parameters,
                          double *sums, int n_threads)
{
    const gd_task task = {.rows = *rows, .n_targets = n_targets, .parameters = parameters};
    return gd_run(GD_GRADIENT, &task, n_threads, sums);
}

bool (*gd_interrupted)(void);

gdcore_status gd_stack(int64_t n_pivots, int64_t width, double *sums, const double *rows,
                       int64_t count)
{
    const int64_t stretch = 128 * (1 + (1 << 22) / (1 + n_pivots * width));
    for (int64_t top = 0; top < count; top += stretch) {
        if (top && gd_interrupted && gd_interrupted()) return GDCORE_INTERRUPTED;
        const int64_t height = count - top < stretch ? count - top : stretch;
        if (!gd_active->stack(n_pivots, width, sums, rows + top * width, height))
            return GDCORE_NO_MEMORY;
    }
    return GDCORE_OK;
}

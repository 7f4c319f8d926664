/* The gradient of a family's loss, a tile at a time.
 *
 * The least-squares kernels give the linear predictor of a tile, and then, from the cache, its
 * product with the slopes. So X comes from memory once, in any form that they can read.
 */
#include "loss.h"

#define TILE_BYTES (1 << 17)
#define LEAST_TILE_ROWS 128
#define MOST_TILE_ROWS 2048

gd_kernel KERNEL(gradient), KERNEL(sparse_gradient), KERNEL(coded_gradient), KERNEL(compensated),
    KERNEL(sparse_compensated);

static gd_kernel *linear_kernel(const gd_task *task)
{
    if (task->parameters_low) return task->csr ? KERNEL(sparse_compensated) : KERNEL(compensated);
    return task->csr     ? KERNEL(sparse_gradient)
           : task->coded ? KERNEL(coded_gradient)
                         : KERNEL(gradient);
}

/* Up to LANES values, and then zeros. */
INLINE vec read_some(const char *at, ptrdiff_t stride, gdcore_type type, int64_t count)
{
    if (count >= LANES) return read_floats(at, stride, type);
    vec v = {0};
    for (int64_t k = 0; k < count; k++) v[k] = gd_read(at + k * stride, type);
    return v;
}

INLINE vec read_target(const gdcore_matrix *y, int64_t i, int64_t j, int64_t count)
{
    return read_some(gd_column(y, j) + i * y->row_stride, y->row_stride, y->type, count);
}

/* Replace each eta by its row's weighted slope, negated. Adds up the deviance and the weight. */
INLINE void weigh_rows(gd_family family, const gd_task *task, int64_t top, int64_t count,
                       double *values, double *totals)
{
    const gdcore_rows rows = task->rows;
    double *curvatures = task->curvatures;
    vec deviance = {0}, weight = {0};
    for (int64_t i = top, left = count; left > 0; i += LANES, left -= LANES, values += LANES) {
        const vec y = read_target(&rows.y, i, 0, left);
        const vec offset = rows.y.n_columns > 1 ? read_target(&rows.y, i, 1, left) : (vec){0};
        const vec w = rows.weights ? read_some((char *)(rows.weights + i), 8, GDCORE_FLOAT64, left)
                                   : where(lane_numbers() < left, broadcast(1));
        const loss l = loss_of(family, y, load(values) + offset);

        /* A row without weight may overflow, but like any other it must hold no bad value. */
        const mask counts = w > 0;
        deviance += (vec)((mask)where(counts, w * l.value) | (counts & ~l.is_in_range));
        weight += nan_if_negative(w) + 0 * y + 0 * offset;
        store(values, where(counts, -w * l.slope));
        const vec curvature = where(counts, w * l.curvature);
        if (curvatures && left >= LANES) store(curvatures + i, curvature);
        for (int64_t k = 0; curvatures && left < LANES && k < left; k++)
            curvatures[i + k] = curvature[k];
    }
    const double half = sum_lanes(deviance); /* of a perfect fit, it may round below zero */
    totals[GDCORE_SQUARES] += half < 0 ? 0 : 2 * half;
    totals[GDCORE_WEIGHT] += sum_lanes(weight);
}

/* Sparse kernels start on a copy of the parameters, which a short tile would not repay. */
static int64_t tile_height(const gd_task *task)
{
    const int64_t d = task->rows.x.n_columns,
                  n_numbers = task->csr ? 0 : gd_numbers(task)->n_columns;
    const int64_t cached =
        min(max(TILE_BYTES / 8 / (1 + n_numbers), LEAST_TILE_ROWS), MOST_TILE_ROWS);
    return max(cached, gd_is_dense(task) ? 0 : 8 * d) / LEAST_TILE_ROWS * LEAST_TILE_ROWS;
}

bool KERNEL(family_gradient)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const int64_t size = gd_sums_per_target(task->rows.x.n_columns);
    const int64_t height = round_up(min(tile_height(task), stop - start), LANES);
    double *values = allocate((height + 3 * size) * 8);
    if (!values) return false;
    double *zeros = memset(values, 0, (size_t)(height + 3 * size) * 8), *unused;
    zeros += height, unused = zeros + size;

    gd_task forward = *task;
    forward.rows.weights = NULL, forward.rows.y.n_columns = 0;
    gd_task backward = forward; /* at zero, where each residual is -y */
    backward.parameters = zeros, backward.parameters_low = task->parameters_low ? zeros : NULL;
    forward.fitted_steps[0] = 1;

    gd_kernel *kernel = linear_kernel(task);
    double totals[] = {[GDCORE_SQUARES] = sums[GDCORE_SQUARES],
                       [GDCORE_WEIGHT] = sums[GDCORE_WEIGHT]};
    bool is_allocated = true;
    for (int64_t top = start; is_allocated && top < stop; top += height) {
        const int64_t count = min(height, stop - top);
        forward.fitted = (double *)((uintptr_t)values - (uintptr_t)top * 8);
        backward.rows.y = (gdcore_matrix){forward.fitted, NULL, GDCORE_FLOAT64, 1, 8, 0};
        is_allocated = kernel(&forward, top, top + count, unused);
        unrolled_for (gd_family family = GD_BINOMIAL; family <= GD_GAMMA; family++)
            if (family == task->family) weigh_rows(family, task, top, count, values, totals);
        is_allocated &= kernel(&backward, top, top + count, sums);
    }
    sums[GDCORE_SQUARES] = totals[GDCORE_SQUARES], sums[GDCORE_WEIGHT] = totals[GDCORE_WEIGHT];
    release(values);
    return is_allocated;
}

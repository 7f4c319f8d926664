/* Which columns of x hold only whole numbers, small enough for their type to be exact. */
#include "panel.h"

#define HEIGHT 64

/* True in each lane that holds a fraction or exceeds `limit`. */
INLINE mask is_inexact(vec x, double limit)
{
    const vec size = (vec)((mask)x & INT64_MAX);
    /* Adding 2^52 rounds to a whole number, and every larger double is one. */
    const mask has_fraction = (mask)((size + 0x1p52) - 0x1p52 != size) & (mask)(size < 0x1p52);
    return has_fraction | (mask)(size > limit);
}

bool KERNEL(find_fractions)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const gdcore_rows stored = {.n_rows = task->rows.n_rows, .x = task->rows.x};
    const int64_t d = stored.x.n_columns;
    panel panel = new_panel(GDCORE_FLOAT64, min(HEIGHT, stop - start), 1 + d, 1 + d);
    if (!panel.data) return false;

    for (int64_t top = start, n_whole = d; n_whole && top < stop; top += panel.capacity) {
        const int64_t count = min(panel.capacity, stop - top);
        KERNEL(pack)(&panel, &stored, top, count);
        if (task->rows.weights)
            memcpy(panel.data, task->rows.weights + top, (size_t)count * sizeof(double));
        const vec *weights = panel_column(&panel, 0);
        n_whole = 0;
        for (int64_t j = 0; j < d; j++) {
            if (sums[j]) continue;
            const vec *x = panel_column(&panel, 1 + j);
            mask found = {0};
            for (int64_t i = 0; i < panel.height / LANES; i++)
                found |= is_inexact(x[i], task->parameters[j]) & (mask)(weights[i] > 0);
            sums[j] = sum_lanes((vec)(found & (mask)broadcast(1)));
            n_whole += !sums[j];
        }
    }
    release(panel.data);
    return true;
}

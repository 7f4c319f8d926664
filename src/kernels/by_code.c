/* The rows summed by the code that each has: its cluster, or its level of a category. */
#include "panel.h"

/* A tile of the panel is turned into rows. Past the last column it holds zeros, which are added to
 * the start of the next code's sums. */
INLINE void add_tile(int height, const panel *panel, vec weights, const gd_codes *codes,
                     int64_t top, int64_t i, int64_t width, double *sums)
{
    for (int64_t j = 0; j < width; j += LANES) {
        vec v[LANES];
        unrolled_for (int k = 0; k < LANES; k++)
            v[k] = weights * load((double *)panel_column(panel, j + k) + i);
        transpose(v);
        for (int64_t c = 0; c < codes->n_columns; c++) {
            const int32_t *code = codes->columns[c] + top + i;
            unrolled_for (int k = 0; k < height; k++) {
                double *out = sums + code[k] * width + j;
                store(out, load(out) + v[k]);
            }
        }
    }
}

bool KERNEL(sums_by_code)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    gdcore_rows rows = task->rows;
    const double *weights = rows.weights;
    const gd_codes codes = task->codes;
    const int64_t width = gd_width(&rows);
    rows.weights = NULL;
    panel panel = new_short_panel(stop - start, width, round_up(width, LANES));
    if (!panel.data) return false;

    for (int64_t top = start; top < stop; top += panel.capacity) {
        const int64_t count = min(panel.capacity, stop - top);
        KERNEL(pack)(&panel, &rows, top, count);
        int64_t i = 0;
        for (; i + LANES <= count; i += LANES)
            add_tile(LANES, &panel, weights ? load(weights + top + i) : broadcast(1), &codes, top,
                     i, width, sums);
        vec last = broadcast(1);
        for (int k = 0; weights && i + k < count; k++) last[k] = weights[top + i + k];
        if (i < count) add_tile((int)(count - i), &panel, last, &codes, top, i, width, sums);
    }
    release(panel.data);
    return true;
}

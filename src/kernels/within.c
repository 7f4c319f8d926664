/* What is left of rows, and of sums of effects, within the levels of fixed effects. */
#include "panel.h"

#define BATCH_VECTORS (GD_BATCH / LANES)
#define CODES_AHEAD 16 /* whose effects are fetched early */

/* The effects of a tile's rows, as columns. Past the last column they are the next level's. */
INLINE void gather_tile(const gd_task *task, int64_t top, int64_t last, int64_t j, vec v[LANES])
{
    const int64_t width = gd_width(&task->rows);
    unrolled_for (int k = 0; k < LANES; k++) v[k] = (vec){0};
    for (int64_t c = 0; c < task->codes.n_columns; c++) {
        const int32_t *codes = task->codes.columns[c];
        unrolled_for (int k = 0; k < LANES; k++) {
            const int64_t later = codes[min(top + k + CODES_AHEAD, last)];
            __builtin_prefetch(task->parameters + later * width + j + LANES - 1);
            __builtin_prefetch(task->parameters + later * width + j);
            v[k] += load(task->parameters + codes[min(top + k, last)] * width + j);
        }
    }
    transpose(v);
}

bool KERNEL(take_out_effects)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    (void)sums;
    gdcore_rows rows = task->rows;
    rows.weights = NULL;
    const int64_t width = gd_width(&rows);
    panel panel = new_short_panel(stop - start, width, width);
    if (!panel.data) return false;

    for (int64_t top = start; top < stop; top += panel.capacity) {
        const int64_t count = min(panel.capacity, stop - top);
        KERNEL(pack)(&panel, &rows, top, count);
        for (int64_t j = 1; j < width; j += LANES)
            for (int64_t i = 0; i < count; i += LANES) {
                vec v[LANES];
                gather_tile(task, top + i, stop - 1, j, v);
                unrolled_for (int k = 0; k < LANES; k++)
                    if (j + k < width) *((vec *)panel_column(&panel, j + k) + i / LANES) -= v[k];
            }
        for (int64_t j = 1; j < width; j++)
            memcpy(gd_fitted(task, top, j - 1), panel_column(&panel, j), (size_t)count * 8);
    }
    release(panel.data);
    return true;
}

INLINE void add_effects(const gd_cells *cells, int n_others, int64_t i, vec total[BATCH_VECTORS])
{
    for (int k = 0; k < n_others; k++) {
        const double *effects = cells->effects + cells->codes[i * n_others + k] * GD_BATCH;
        unrolled_for (int v = 0; v < BATCH_VECTORS; v++) total[v] += load(effects + v * LANES);
    }
}

INLINE void multiply_group(const gd_cells *cells, int n_others, int64_t group, double *sums)
{
    const int64_t first = cells->starts[group], last = cells->starts[group + 1];
    double *own = cells->own ? cells->own + group * GD_BATCH : NULL, weight = 0;
    vec effect[BATCH_VECTORS]; /* of the group's own level */
    unrolled_for (int v = 0; v < BATCH_VECTORS; v++)
        effect[v] = own ? load(own + v * LANES) : (vec){0};
    for (int64_t i = first; i < last; i++) {
        vec total[BATCH_VECTORS] = {0};
        add_effects(cells, n_others, i, total);
        weight += cells->weights[i];
        unrolled_for (int v = 0; v < BATCH_VECTORS; v++)
            effect[v] = madd(broadcast(-cells->weights[i]), total[v], effect[v]);
    }
    unrolled_for (int v = 0; v < BATCH_VECTORS; v++) {
        effect[v] *= weight ? 1 / weight : 0;
        if (own) store(own + v * LANES, effect[v]);
    }
    for (int64_t i = first; i < last; i++) {
        vec total[BATCH_VECTORS];
        unrolled_for (int v = 0; v < BATCH_VECTORS; v++) total[v] = effect[v];
        add_effects(cells, n_others, i, total);
        const vec w = broadcast(cells->weights[i]);
        for (int k = 0; k < n_others; k++) {
            double *out = sums + cells->codes[i * n_others + k] * GD_BATCH;
            unrolled_for (int v = 0; v < BATCH_VECTORS; v++)
                store(out + v * LANES, madd(w, total[v], load(out + v * LANES)));
        }
    }
}

bool KERNEL(schur_product)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const gd_cells cells = *(const gd_cells *)task;
    for (int64_t k = start; k < stop; k++) {
        const int64_t group = cells.groups ? cells.groups[k] : k;
        if (cells.n_others == 1)
            multiply_group(&cells, 1, group, sums);
        else if (cells.n_others == 2)
            multiply_group(&cells, 2, group, sums);
        else
            multiply_group(&cells, cells.n_others, group, sums);
    }
    return true;
}

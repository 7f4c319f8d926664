/* Residual and gradient in double-double, on the stored values. */
#include "pair.h"
#include "panel.h"
#include "twofold.h"

#define HEIGHT 256
#define PANEL_VALUES (1 << 16)

INLINE void accumulate(double *high, double *low, pair a)
{
    unrolled_for (int stage = STAGES - 1; stage >= 0; stage--) {
        pair b = a;
        butterfly(&a.high, &b.high, 1 << stage);
        butterfly(&a.low, &b.low, 1 << stage);
        a = add(a, b.high, b.low);
    }
    gd_accumulate(high, low, (gd_twofold){a.high[0], a.low[0]});
}

static void add_target(const gd_task *task, const panel *panel, const double *weights, int64_t top,
                       int64_t count, int64_t t, double *high, double *low)
{
    const int64_t d = task->rows.x.n_columns, n_vectors = panel->height / LANES;
    const double *parameters = task->parameters + t * (1 + d);
    const double *parameters_low = task->parameters_low + t * (1 + d);

    pair r[HEIGHT / LANES];
    const vec *y = t < task->rows.y.n_columns ? panel_column(panel, 1 + d + t) : NULL;
    for (int64_t i = 0; i < n_vectors; i++) r[i] = (pair){y ? -y[i] : (vec){0}, {0}};
    for (int64_t j = 0; j <= d; j++) {
        const vec *x = panel_column(panel, j);
        const pair coef = {broadcast(parameters[j]), broadcast(parameters_low[j])};
        for (int64_t i = 0; i < n_vectors; i++) r[i] = add_product(r[i], x[i], coef);
    }

    for (int64_t i = 0; task->fitted && i < count; i++)
        *gd_fitted(task, top + i, t) = r[i / LANES].high[i % LANES] + r[i / LANES].low[i % LANES];

    vec squares = {0}, weight = {0};
    for (int64_t i = 0; i < n_vectors; i++) {
        const vec w = nan_if_negative(load(weights + i * LANES));
        const pair residual = add((pair){r[i].high, {0}}, r[i].low, (vec){0});
        r[i] = add_product((pair){{0}, {0}}, w, residual);
        squares = madd(r[i].high, residual.high, squares);
        weight += w;
    }
    high[GDCORE_SQUARES] += sum_lanes(squares);
    high[GDCORE_WEIGHT] += sum_lanes(weight);

    for (int64_t j = 0; j <= d; j++) {
        const vec *x = panel_column(panel, j);
        pair sum = {{0}, {0}};
        for (int64_t i = 0; i < n_vectors; i++) sum = add_product(sum, x[i], r[i]);
        accumulate(high + GDCORE_GRADIENT + j, low + GDCORE_GRADIENT + j, sum);
    }
}

bool KERNEL(compensated)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    /* Shifting and weighting round, so the panel holds the values as they are stored. */
    gdcore_rows stored = task->rows;
    stored.shift = stored.weights = NULL;
    const int64_t width = gd_width(&stored), size = gd_sums_per_target(stored.x.n_columns);
    panel panel =
        new_panel(GDCORE_FLOAT64, min(min(HEIGHT, max(PANEL_VALUES / width, 16)), stop - start),
                  width, width);
    if (!panel.data) return false;

    for (int64_t top = start; top < stop; top += panel.capacity) {
        const int64_t count = min(panel.capacity, stop - top);
        KERNEL(pack)(&panel, &stored, top, count);
        double weights[HEIGHT];
        memcpy(weights, panel.data, (size_t)panel.height * sizeof(double));
        if (task->rows.weights)
            memcpy(weights, task->rows.weights + top, (size_t)count * sizeof(double));
        for (int64_t t = 0; t < task->n_targets; t++)
            add_target(task, &panel, weights, top, count, t, sums + t * size,
                       sums + (task->n_targets + t) * size);
    }
    release(panel.data);
    return true;
}

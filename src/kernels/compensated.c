/* Residual and gradient in double-double, on the stored values. */
#include "pair.h"
#include "panel.h"
#include "twofold.h"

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
    const int64_t d = gd_numbers(task)->n_columns, n_vectors = panel->height / LANES;
    const double *parameters = task->parameters + t * (1 + task->rows.x.n_columns);
    const double *parameters_low = task->parameters_low + (parameters - task->parameters);

    pair r[SHORT_PANEL_HEIGHT / LANES];
    const vec *y = t < task->rows.y.n_columns ? panel_column(panel, 1 + d + t) : NULL;
    for (int64_t i = 0; i < n_vectors; i++) r[i] = (pair){y ? -y[i] : (vec){0}, {0}};
    for (int64_t j = 0; j <= d; j++) {
        const vec *x = panel_column(panel, j);
        const int64_t k = gd_parameter_of(task, j);
        const pair coef = {broadcast(parameters[k]), broadcast(parameters_low[k])};
        for (int64_t i = 0; i < n_vectors; i++) r[i] = add_product(r[i], x[i], coef);
    }
    for (int64_t c = 0; c < task->codes.n_columns; c++) {
        double coef[2][SHORT_PANEL_HEIGHT] = {0};
        for (int64_t i = 0; i < count; i++) {
            const int64_t k = gd_parameter_of(task, 1 + d + task->codes.columns[c][top + i]);
            if (k >= 0) coef[0][i] = parameters[k], coef[1][i] = parameters_low[k];
        }
        for (int64_t i = 0; i < n_vectors; i++)
            r[i] = add(r[i], load(coef[0] + i * LANES), load(coef[1] + i * LANES));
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
        const int64_t k = GDCORE_GRADIENT + gd_parameter_of(task, j);
        accumulate(high + k, low + k, sum);
    }
    for (int64_t c = 0; c < task->codes.n_columns; c++)
        for (int64_t i = 0; i < count; i++) {
            const int64_t k = gd_parameter_of(task, 1 + d + task->codes.columns[c][top + i]);
            const gd_twofold own = {r[i / LANES].high[i % LANES], r[i / LANES].low[i % LANES]};
            if (k >= 0) gd_accumulate(high + GDCORE_GRADIENT + k, low + GDCORE_GRADIENT + k, own);
        }
}

bool KERNEL(compensated)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    /* Shifting and weighting round, so the panel holds the values as they are stored. */
    gdcore_rows stored = task->rows;
    stored.shift = stored.weights = NULL;
    stored.x = *gd_numbers(task);
    const int64_t width = gd_width(&stored), size = gd_sums_per_target(task->rows.x.n_columns);
    panel panel = new_short_panel(stop - start, width, width);
    if (!panel.data) return false;

    for (int64_t top = start; top < stop; top += panel.capacity) {
        const int64_t count = min(panel.capacity, stop - top);
        KERNEL(pack)(&panel, &stored, top, count);
        double weights[SHORT_PANEL_HEIGHT];
        copy_weights(&panel, task->rows.weights, top, count, weights);
        for (int64_t t = 0; t < task->n_targets; t++)
            add_target(task, &panel, weights, top, count, t, sums + t * size,
                       sums + (task->n_targets + t) * size);
    }
    release(panel.data);
    return true;
}

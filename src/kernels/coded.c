/* The passes over rows whose categories are codes. The dense kernels take the numbers, and each
 * code picks a coefficient or a row of sums. No column of zeros and ones is ever formed. */
#include "panel.h"

#define ROWS_PER_SUM 1024 /* or more, until they outweigh the work of setting the sums aside */

gd_kernel KERNEL(moments), KERNEL(spread), KERNEL(sums_by_code), KERNEL(find_fractions);

/* The task for the numbers alone, with the targets from `first`. `shift` has room for its own. */
static gd_task numbers_of(const gd_task *task, int64_t first, int64_t n_targets, double *shift)
{
    const gdcore_rows *rows = &task->rows;
    const int64_t m = task->coded->numbers.n_columns;
    gd_task dense = {.rows = *rows, .codes = task->codes};
    dense.rows.x = task->coded->numbers;
    dense.rows.y.n_columns = n_targets;
    if (n_targets) dense.rows.y.data = gd_column(&rows->y, first);
    for (int64_t j = 0; rows->shift && j < m + n_targets; j++)
        shift[j] = rows->shift[j < m ? task->coded->places[j] : rows->x.n_columns + first + j - m];
    dense.rows.shift = rows->shift ? shift : NULL;
    return dense;
}

/* `cells` holds, for the intercept, each number and each code, a coefficient and then a gradient.
 */
static void add_gradient(const gd_task *task, const panel *panel, int64_t t, int64_t top,
                         int64_t count, double *restrict cells, double *sums)
{
    const int64_t m = task->coded->numbers.n_columns, n_vectors = panel->height / LANES;
    const gd_codes *codes = &task->codes;
    double *of_codes = cells + 2 * (1 + m);
    _Alignas(CACHE_LINE) double values[SHORT_PANEL_HEIGHT] = {0}, weights[SHORT_PANEL_HEIGHT];
    vec *r = (vec *)values;
    for (int64_t c = 0; c < codes->n_columns; c++)
        for (int64_t i = 0; i < count; i++) values[i] += of_codes[2 * codes->columns[c][top + i]];
    for (int64_t j = 0; j <= m + (t < task->rows.y.n_columns); j++) {
        const vec *x = panel_column(panel, j), coef = broadcast(j <= m ? cells[2 * j] : -1);
        for (int64_t i = 0; i < n_vectors; i++) r[i] = madd(x[i], coef, r[i]);
    }
    for (int64_t i = 0; task->fitted && i < count; i++) *gd_fitted(task, top + i, t) = values[i];

    copy_weights(panel, task->rows.weights, top, count, weights);
    vec squares = {0}, weight = {0};
    for (int64_t i = 0; i < n_vectors; i++) {
        const vec w = nan_if_negative(load(weights + i * LANES));
        squares = madd(w * r[i], r[i], squares);
        weight += w;
        r[i] *= w;
    }
    sums[GDCORE_SQUARES] += sum_lanes(squares);
    sums[GDCORE_WEIGHT] += sum_lanes(weight);
    if (task->fitted) return;

    for (int64_t j = 0; j <= m; j++) {
        const vec *x = panel_column(panel, j);
        vec sum = {0};
        for (int64_t i = 0; i < n_vectors; i++) sum = madd(x[i], r[i], sum);
        cells[2 * j + 1] += sum_lanes(sum);
    }
    for (int64_t c = 0; c < codes->n_columns; c++)
        for (int64_t i = 0; i < count; i++)
            of_codes[2 * codes->columns[c][top + i] + 1] += values[i];
}

bool KERNEL(coded_gradient)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const int64_t d = task->rows.x.n_columns, m = task->coded->numbers.n_columns;
    const int64_t n_cells = 1 + m + task->codes.n_codes;
    panel panel = new_short_panel(stop - start, 2 + m, 2 + m);
    double *cells = allocate((2 * n_cells + m + 1) * 8);
    const bool allocated = panel.data && cells;

    for (int64_t t = 0; allocated && t < task->n_targets; t++, sums += gd_sums_per_target(d)) {
        gdcore_rows rows =
            numbers_of(task, t, t < task->rows.y.n_columns, cells + 2 * n_cells).rows;
        rows.weights = NULL;
        for (int64_t k = 0; k < n_cells; k++) {
            const int64_t j = gd_parameter_of(task, k);
            cells[2 * k] = j < 0 ? 0 : task->parameters[t * (1 + d) + j];
            cells[2 * k + 1] = 0;
        }
        for (int64_t top = start; top < stop; top += panel.capacity) {
            const int64_t count = min(panel.capacity, stop - top);
            KERNEL(pack)(&panel, &rows, top, count);
            add_gradient(task, &panel, t, top, count, cells, sums);
        }
        for (int64_t k = 0; k < n_cells; k++)
            if (gd_parameter_of(task, k) >= 0)
                sums[GDCORE_GRADIENT + gd_parameter_of(task, k)] += cells[2 * k + 1];
    }
    release(cells);
    release(panel.data);
    return allocated;
}

/* Run a kernel a stretch at a time, and add up the stretches with compensation. Returns the sums,
 * which are to be freed, or NULL. */
static double *sum_stretches(gd_kernel *kernel, const gd_task *task, int64_t start, int64_t stop,
                             int64_t size)
{
    double *sums = calloc((size_t)(2 * size), sizeof(double));
    for (const int64_t height = max(ROWS_PER_SUM, size / 2); sums && start < stop;
         start += height) {
        if (!kernel(task, start, min(start + height, stop), sums + size)) return free(sums), NULL;
        settle(sums, sums + size, size);
    }
    return sums;
}

/* The column of [1, x, y] that is column j of [1, numbers, y]. */
static int64_t place_of(const gd_task *task, int64_t j)
{
    const int64_t m = task->coded->numbers.n_columns;
    return j <= m ? gd_parameter_of(task, j) : j - m + task->rows.x.n_columns;
}

/* Add to the product of two columns of [1, x, y], wherever the sums keep it, if they do. */
static void add_product(const gd_task *task, double *sums, int64_t i, int64_t j, double value)
{
    const int64_t width = gd_width(&task->rows), row = min(i, j);
    if (row >= 0 && row < task->n_pivots)
        sums[GD_COLUMN_SQUARES + (1 + row) * width + max(i, j)] += value;
    else if (row >= 0 && i == j)
        sums[GD_COLUMN_SQUARES + i] += value;
}

static bool multiply_numbers(const gd_task *task, gd_task dense, int64_t start, int64_t stop,
                             double *sums)
{
    const int64_t width = gd_width(&dense.rows);
    dense.n_pivots = task->n_pivots > 1 ? 1 + dense.rows.x.n_columns : 1;
    double *own =
        calloc((size_t)(GD_COLUMN_SQUARES + (1 + dense.n_pivots) * width), sizeof(double));
    const bool allocated =
        own && (dense.n_pivots > 1 ? KERNEL(moments) : KERNEL(spread))(&dense, start, stop, own);
    if (allocated) sums[GD_N_WEIGHTED] += own[GD_N_WEIGHTED];
    for (int64_t i = 0; allocated && i < width; i++) {
        const double *squares = own + GD_COLUMN_SQUARES;
        const int64_t place = place_of(task, i);
        if (i >= dense.n_pivots) add_product(task, sums, place, place, squares[i]);
        for (int64_t j = i; i < dense.n_pivots && j < width; j++)
            add_product(task, sums, place, place_of(task, j), squares[(1 + i) * width + j]);
    }
    free(own);
    return allocated;
}

static bool multiply_levels(const gd_task *task, gd_task dense, int64_t start, int64_t stop,
                            double *sums)
{
    const int64_t m = dense.rows.x.n_columns;
    if (task->n_pivots == 1) dense.rows.x.n_columns = dense.rows.y.n_columns = 0;
    const int64_t width = gd_width(&dense.rows), size = task->codes.n_codes * width + GD_MOST_LANES;
    double *own = sum_stretches(KERNEL(sums_by_code), &dense, start, stop, size);
    for (int64_t code = 0; own && code < task->codes.n_codes; code++) {
        const int64_t place = gd_parameter_of(task, 1 + m + code);
        add_product(task, sums, place, place, own[code * width]);
        for (int64_t j = 0; j < width; j++)
            add_product(task, sums, place, place_of(task, j), own[code * width + j]);
    }
    const bool allocated = own;
    free(own);
    return allocated;
}

/* Two categories, and the weight of each pair of their levels. */
typedef struct {
    gd_task task;
    const int32_t *codes[2];
    int64_t firsts[2], counts[2];
} crossing;

static bool weigh_pairs(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const crossing c = *(const crossing *)task;
    for (int64_t i = start; i < stop; i++)
        sums[(c.codes[0][i] - c.firsts[0]) * c.counts[1] + c.codes[1][i] - c.firsts[1]] +=
            c.task.rows.weights ? c.task.rows.weights[i] : 1;
    return true;
}

static bool cross_levels(const gd_task *task, int64_t a, int64_t b, int64_t start, int64_t stop,
                         double *sums)
{
    const int64_t *firsts = task->coded->first_codes, m = task->coded->numbers.n_columns;
    const crossing c = {*task,
                        {task->codes.columns[a], task->codes.columns[b]},
                        {firsts[a], firsts[b]},
                        {firsts[a + 1] - firsts[a], firsts[b + 1] - firsts[b]}};
    double *own = sum_stretches(weigh_pairs, &c.task, start, stop, c.counts[0] * c.counts[1]);
    for (int64_t i = 0; own && i < c.counts[0]; i++)
        for (int64_t j = 0; j < c.counts[1]; j++)
            add_product(task, sums, gd_parameter_of(task, 1 + m + firsts[a] + i),
                        gd_parameter_of(task, 1 + m + firsts[b] + j), own[i * c.counts[1] + j]);
    const bool allocated = own;
    free(own);
    return allocated;
}

bool KERNEL(coded_moments)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const int64_t n_targets = task->rows.y.n_columns;
    double *shift =
        calloc((size_t)(1 + task->coded->numbers.n_columns + n_targets), sizeof(double));
    if (!shift) return false;
    const gd_task dense = numbers_of(task, 0, n_targets, shift);
    bool allocated = multiply_numbers(task, dense, start, stop, sums) &&
                     multiply_levels(task, dense, start, stop, sums);
    for (int64_t a = 0; task->n_pivots > 1 && a < task->codes.n_columns; a++)
        for (int64_t b = a + 1; allocated && b < task->codes.n_columns; b++)
            allocated = cross_levels(task, a, b, start, stop, sums);
    free(shift);
    return allocated;
}

bool KERNEL(coded_fractions)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const int64_t m = task->coded->numbers.n_columns, *places = task->coded->places;
    double *limits = calloc((size_t)(1 + 2 * m), sizeof(double));
    if (!limits) return false;
    gd_task dense = {.rows = task->rows, .parameters = limits};
    dense.rows.x = task->coded->numbers;
    for (int64_t j = 0; j < m; j++) limits[j] = task->parameters[places[j]];
    const bool allocated = KERNEL(find_fractions)(&dense, start, stop, limits + m);
    for (int64_t j = 0; j < m; j++) sums[places[j]] += limits[m + j];
    free(limits);
    return allocated;
}

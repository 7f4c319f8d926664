/* The passes over compressed sparse rows. Indices are in range, sorted and distinct, and the
 * rows are never shifted, since that would fill them. */
#include "twofold.h"
#include "vector.h"

/* Always a compile-time constant. */
typedef struct {
    gdcore_type type;
    bool wide_indices;
} format;

#define WITH_FORMAT(body, task, ...)                                                          \
    ((task)->csr->type == GDCORE_FLOAT64                                                      \
         ? (task)->csr->wide_indices ? body((format){GDCORE_FLOAT64, true}, task, __VA_ARGS__)  \
                                     : body((format){GDCORE_FLOAT64, false}, task, __VA_ARGS__) \
         : (task)->csr->wide_indices ? body((format){GDCORE_FLOAT32, true}, task, __VA_ARGS__)  \
                                     : body((format){GDCORE_FLOAT32, false}, task, __VA_ARGS__))

INLINE int64_t index_at(format f, const void *indices, int64_t k)
{
    return gd_index(indices, f.wide_indices, k);
}

INLINE double value_at(format f, const void *values, int64_t k)
{
    return gd_read((const char *)values + k * size_of(f.type), f.type);
}

INLINE double weight_at(const gdcore_rows *rows, int64_t i)
{
    return !rows->weights ? 1 : rows->weights[i] >= 0 ? rows->weights[i] : NAN;
}

INLINE double target_at(const gdcore_rows *rows, int64_t i, int64_t t)
{
    if (t >= rows->y.n_columns) return 0;
    return gd_element(&rows->y, i, t) - (rows->shift ? rows->shift[rows->x.n_columns + t] : 0);
}

/* Two targets ride in one register. A column's coefficients and gradient share a cache line,
 * so the update finds it where the dot product left it. */
typedef double both __attribute__((vector_size(16)));
typedef struct {
    both coef, gradient;
} cell;

INLINE void gradient_of_two(format f, const gd_task *task, int64_t start, int64_t stop,
                            int64_t t, int64_t u, cell *cells, both *head)
{
    const gd_csr csr = *task->csr;
    const gdcore_rows *rows = &task->rows;
    const both intercept = cells[0].coef;
    cell *columns = cells + 1;
    both squares = {0}, weight = {0}, residuals = {0};
    for (int64_t i = start; i < stop; i++) {
        const int64_t first = index_at(f, csr.row_starts, i), last = index_at(f, csr.row_starts, i + 1);
        both r = intercept - (both){target_at(rows, i, t), target_at(rows, i, u)}, odd = {0};
        int64_t k = first;
        for (; k + 1 < last; k += 2) {
            r += value_at(f, csr.values, k) * columns[index_at(f, csr.indices, k)].coef;
            odd += value_at(f, csr.values, k + 1) * columns[index_at(f, csr.indices, k + 1)].coef;
        }
        if (k < last) r += value_at(f, csr.values, k) * columns[index_at(f, csr.indices, k)].coef;
        r += odd;

        const double w = weight_at(rows, i);
        const both weighted = w * r;
        squares += weighted * r;
        weight += w;
        residuals += weighted;
        if (task->fitted) {
            task->fitted[i * task->n_targets + t] = r[0];
            task->fitted[i * task->n_targets + u] = r[1];
            continue;
        }
        for (k = first; k < last; k++)
            columns[index_at(f, csr.indices, k)].gradient += value_at(f, csr.values, k) * weighted;
    }
    head[GDCORE_SQUARES] = squares;
    head[GDCORE_WEIGHT] = weight;
    cells[0].gradient = residuals;
}

bool KERNEL(sparse_gradient)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const int64_t d = task->rows.x.n_columns, size = gd_sums_per_target(d);
    cell *cells = allocate((1 + d) * (int64_t)sizeof *cells);
    if (!cells) return false;
    for (int64_t t = 0; t < task->n_targets; t += 2) {
        const int64_t u = min(t + 1, task->n_targets - 1);
        const double *parameters = task->parameters;
        for (int64_t j = 0; j <= d; j++)
            cells[j] = (cell){.coef = {parameters[t * (1 + d) + j], parameters[u * (1 + d) + j]}};
        both head[GDCORE_GRADIENT];
        WITH_FORMAT(gradient_of_two, task, start, stop, t, u, cells, head);
        for (int lane = 0; lane <= u - t; lane++) {
            double *out = sums + (t + lane) * size;
            for (int k = 0; k < GDCORE_GRADIENT; k++) out[k] += head[k][lane];
            for (int64_t j = 0; j <= d; j++) out[GDCORE_GRADIENT + j] += cells[j].gradient[lane];
        }
    }
    free(cells);
    return true;
}

INLINE void compensated(format f, const gd_task *task, int64_t start, int64_t stop, int64_t t, double *sums)
{
    const gd_csr csr = *task->csr;
    const int64_t d = task->rows.x.n_columns, size = gd_sums_per_target(d);
    const double *coef = task->parameters + t * (1 + d) + 1, *coef_low = task->parameters_low + t * (1 + d) + 1;
    double *head = sums + t * size, *high = head + GDCORE_GRADIENT + 1, *low = high + task->n_targets * size;
    for (int64_t i = start; i < stop; i++) {
        const int64_t first = index_at(f, csr.row_starts, i), last = index_at(f, csr.row_starts, i + 1);
        gd_twofold r = gd_add((gd_twofold){coef[-1], coef_low[-1]}, -target_at(&task->rows, i, t));
        for (int64_t k = first; k < last; k++) {
            const int64_t j = index_at(f, csr.indices, k);
            r = gd_add_product(r, value_at(f, csr.values, k), (gd_twofold){coef[j], coef_low[j]});
        }
        r = gd_normalise(r);

        const double w = weight_at(&task->rows, i);
        const gd_twofold zero = {0, 0}, weighted = gd_add_product(zero, w, r);
        head[GDCORE_SQUARES] += weighted.high * r.high;
        head[GDCORE_WEIGHT] += w;
        gd_accumulate(high - 1, low - 1, weighted);
        for (int64_t k = first; k < last; k++) {
            const int64_t j = index_at(f, csr.indices, k);
            gd_accumulate(high + j, low + j, gd_add_product(zero, value_at(f, csr.values, k), weighted));
        }
    }
}

bool KERNEL(sparse_compensated)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    for (int64_t t = 0; t < task->n_targets; t++) WITH_FORMAT(compensated, task, start, stop, t, sums);
    return true;
}

INLINE void moments(format f, const gd_task *task, int64_t start, int64_t stop, double *sums, double *y)
{
    const gd_csr csr = *task->csr;
    const int64_t d = task->rows.x.n_columns, n_targets = task->rows.y.n_columns, width = gd_width(&task->rows);
    const bool all_products = task->n_pivots > 1;
    double *squares = sums + GD_COLUMN_SQUARES, *totals = squares + width;
    for (int64_t i = start; i < stop; i++) {
        const double w = weight_at(&task->rows, i);
        sums[GD_N_WEIGHTED] += w != 0;
        totals[0] += w;
        for (int64_t t = 0; t < n_targets; t++) {
            y[t] = target_at(&task->rows, i, t);
            totals[1 + d + t] += w * y[t];
            squares[1 + d + t] += w * y[t] * y[t];
        }
        const int64_t last = index_at(f, csr.row_starts, i + 1);
        for (int64_t k = index_at(f, csr.row_starts, i); k < last; k++) {
            const int64_t j = 1 + index_at(f, csr.indices, k);
            const double x = value_at(f, csr.values, k), weighted = w * x;
            totals[j] += weighted;
            if (!all_products) {
                squares[j] += weighted * x;
                continue;
            }
            double *products = totals + j * width + 1;
            for (int64_t l = k; l < last; l++)
                products[index_at(f, csr.indices, l)] += weighted * value_at(f, csr.values, l);
            for (int64_t t = 0; t < n_targets; t++) products[d + t] += weighted * y[t];
        }
    }
}

bool KERNEL(sparse_moments)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    double *y = allocate(task->rows.y.n_columns * 8);
    if (!y) return false;
    WITH_FORMAT(moments, task, start, stop, sums, y);
    free(y);
    return true;
}

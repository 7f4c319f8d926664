/* The passes over compressed sparse rows. Indices are in range, sorted and distinct, and the
 * rows are never shifted, since that would fill them. */
#include "read.h"
#include "twofold.h"

/* How many stored values ahead the prefetches run. */
#define STREAM_AHEAD 512
#define CELLS_AHEAD 48
#define CACHED_CELLS (1 << 18) /* doubles; while they fit in L2, prefetching them only costs */

/* Always a compile-time constant. */
typedef struct {
    gdcore_type type;
    bool wide_indices;
} format;

#define WITH_FORMAT(body, task, ...)                                                               \
    ((task)->csr->type == GDCORE_FLOAT64                                                           \
         ? (task)->csr->wide_indices ? body((format){GDCORE_FLOAT64, true}, task, __VA_ARGS__)     \
                                     : body((format){GDCORE_FLOAT64, false}, task, __VA_ARGS__)    \
     : (task)->csr->wide_indices ? body((format){GDCORE_FLOAT32, true}, task, __VA_ARGS__)         \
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

/* For a later row. Scattered accesses to the cells crowd out the hardware's own prefetching. */
INLINE void prefetch(format f, const gd_csr *csr, int64_t first, int64_t last)
{
    for (int64_t k = first + STREAM_AHEAD; k < last + STREAM_AHEAD; k += 8) {
        __builtin_prefetch((const char *)csr->values + k * size_of(f.type));
        __builtin_prefetch((const char *)csr->indices + k * (f.wide_indices ? 8 : 4));
    }
}

/* The entries of `cells`, `step` apart, that a later row will need, unless they are in the cache.
 */
INLINE void fetch_cells(format f, const gd_task *task, int64_t first, int64_t last, int64_t stop,
                        const double *cells, int step)
{
    if (4 * task->rows.x.n_columns < CACHED_CELLS) return;
    const int64_t end = min(last + CELLS_AHEAD / 4, index_at(f, task->csr->row_starts, stop));
    for (int64_t k = first + CELLS_AHEAD / 4; k < end; k++)
        __builtin_prefetch(cells + step * index_at(f, task->csr->indices, k));
}

/* `cells` holds, for the intercept and each column, n coefficients and then n gradients. The
 * update therefore finds its cache line where the dot product left it. */
INLINE void add_gradient(format f, const gd_task *task, int n, int64_t t, int64_t start,
                         int64_t stop, double *restrict cells, double *sums)
{
    const gd_csr csr = *task->csr;
    const gdcore_rows rows = task->rows;
    double *columns = cells + 2 * n, squares[2] = {0}, residuals[2] = {0}, weight = 0;
    const bool are_cached = 2 * n * rows.x.n_columns < CACHED_CELLS;
    const int64_t prefetch_end = are_cached ? 0 : index_at(f, csr.row_starts, stop);
    for (int64_t i = start; i < stop; i++) {
        const int64_t first = index_at(f, csr.row_starts, i),
                      last = index_at(f, csr.row_starts, i + 1);
        prefetch(f, &csr, first, last);
        for (int64_t k = first + CELLS_AHEAD; k < min(last + CELLS_AHEAD, prefetch_end); k++)
            __builtin_prefetch(columns + 2 * n * index_at(f, csr.indices, k));
        double r[2], odd[2] = {0};
        unrolled_for (int u = 0; u < n; u++) r[u] = cells[u] - target_at(&rows, i, t + u);
        int64_t k = first;
        for (; k + 1 < last; k += 2)
            unrolled_for (int u = 0; u < n; u++) {
                r[u] +=
                    value_at(f, csr.values, k) * columns[2 * n * index_at(f, csr.indices, k) + u];
                odd[u] += value_at(f, csr.values, k + 1) *
                          columns[2 * n * index_at(f, csr.indices, k + 1) + u];
            }
        const double w = weight_at(&rows, i);
        double weighted[2];
        unrolled_for (int u = 0; u < n; u++) {
            if (k < last)
                r[u] +=
                    value_at(f, csr.values, k) * columns[2 * n * index_at(f, csr.indices, k) + u];
            r[u] += odd[u];
            weighted[u] = w * r[u];
            squares[u] += weighted[u] * r[u];
            residuals[u] += weighted[u];
            if (task->fitted) *gd_fitted(task, i, t + u) = r[u];
        }
        weight += w;
        if (task->fitted) continue;
        for (k = first; k < last; k++) {
            double *gradient = columns + 2 * n * index_at(f, csr.indices, k) + n;
            const double x = value_at(f, csr.values, k);
            unrolled_for (int u = 0; u < n; u++) gradient[u] += x * weighted[u];
        }
    }
    unrolled_for (int u = 0; u < n; u++) {
        double *out = sums + (t + u) * gd_sums_per_target(rows.x.n_columns);
        out[GDCORE_SQUARES] += squares[u];
        out[GDCORE_WEIGHT] += weight;
        cells[n + u] = residuals[u];
        for (int64_t j = 0; j <= rows.x.n_columns; j++)
            out[GDCORE_GRADIENT + j] += cells[2 * n * j + n + u];
    }
}

bool KERNEL(sparse_gradient)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const int64_t width = 1 + task->rows.x.n_columns;
    double *cells = allocate(4 * width * 8);
    if (!cells) return false;
    for (int64_t t = 0; t < task->n_targets; t += 2) {
        const int64_t n = min(2, task->n_targets - t);
        for (int64_t j = 0; j < width; j++)
            for (int u = 0; u < n; u++) {
                cells[2 * n * j + u] = task->parameters[(t + u) * width + j];
                cells[2 * n * j + n + u] = 0;
            }
        if (n == 1)
            WITH_FORMAT(add_gradient, task, 1, t, start, stop, cells, sums);
        else
            WITH_FORMAT(add_gradient, task, 2, t, start, stop, cells, sums);
    }
    release(cells);
    return true;
}

INLINE void compensated(format f, const gd_task *task, int64_t start, int64_t stop, int64_t t,
                        double *sums)
{
    const gd_csr csr = *task->csr;
    const int64_t d = task->rows.x.n_columns, size = gd_sums_per_target(d);
    const double *coef = task->parameters + t * (1 + d) + 1,
                 *coef_low = task->parameters_low + t * (1 + d) + 1;
    double *head = sums + t * size, *high = head + GDCORE_GRADIENT + 1,
           *low = high + task->n_targets * size;
    for (int64_t i = start; i < stop; i++) {
        const int64_t first = index_at(f, csr.row_starts, i),
                      last = index_at(f, csr.row_starts, i + 1);
        const double *needed[] = {coef, coef_low, high, low};
        unrolled_for (int u = 0; u < 4; u++) fetch_cells(f, task, first, last, stop, needed[u], 1);
        gd_twofold r = gd_add((gd_twofold){coef[-1], coef_low[-1]}, -target_at(&task->rows, i, t));
        for (int64_t k = first; k < last; k++) {
            const int64_t j = index_at(f, csr.indices, k);
            r = gd_add_product(r, value_at(f, csr.values, k), (gd_twofold){coef[j], coef_low[j]});
        }
        r = gd_normalise(r);
        if (task->fitted) *gd_fitted(task, i, t) = r.high;

        const double w = weight_at(&task->rows, i);
        const gd_twofold zero = {0, 0}, weighted = gd_add_product(zero, w, r);
        head[GDCORE_SQUARES] += weighted.high * r.high;
        head[GDCORE_WEIGHT] += w;
        gd_accumulate(high - 1, low - 1, weighted);
        for (int64_t k = first; k < last; k++) {
            const int64_t j = index_at(f, csr.indices, k);
            gd_accumulate(high + j, low + j,
                          gd_add_product(zero, value_at(f, csr.values, k), weighted));
        }
    }
}

bool KERNEL(sparse_compensated)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    for (int64_t t = 0; t < task->n_targets; t++)
        WITH_FORMAT(compensated, task, start, stop, t, sums);
    return true;
}

/* `cells` holds each column's sum and sum of squares side by side; `y` has room for one row. */
INLINE void add_moments(format f, const gd_task *task, int64_t start, int64_t stop,
                        double *restrict sums, double *restrict cells, double *restrict y)
{
    const gd_csr csr = *task->csr;
    const gdcore_rows rows = task->rows;
    const int64_t d = rows.x.n_columns, n_targets = rows.y.n_columns, width = gd_width(&rows);
    double *squares = sums + GD_COLUMN_SQUARES, *totals = squares + width;
    for (int64_t i = start; i < stop; i++) {
        const int64_t first = index_at(f, csr.row_starts, i),
                      last = index_at(f, csr.row_starts, i + 1);
        const double w = weight_at(&rows, i);
        fetch_cells(f, task, first, last, stop, cells, 2);
        sums[GD_N_WEIGHTED] += w != 0;
        totals[0] += w;
        for (int64_t t = 0; t < n_targets; t++) {
            y[t] = target_at(&rows, i, t);
            totals[1 + d + t] += w * y[t];
            squares[1 + d + t] += w * y[t] * y[t];
        }
        for (int64_t k = first; k < last; k++) {
            double *cell = cells + 2 * index_at(f, csr.indices, k);
            const double x = value_at(f, csr.values, k);
            cell[0] += w * x;
            cell[1] += w * x * x;
        }
        for (int64_t k = first; task->n_pivots > 1 && k < last; k++) {
            double *products = totals + (1 + index_at(f, csr.indices, k)) * width + 1;
            const double weighted = w * value_at(f, csr.values, k);
            for (int64_t l = k; l < last; l++)
                products[index_at(f, csr.indices, l)] += weighted * value_at(f, csr.values, l);
            for (int64_t t = 0; t < n_targets; t++) products[d + t] += weighted * y[t];
        }
    }
    for (int64_t j = 0; j < d; j++) {
        totals[1 + j] += cells[2 * j];
        squares[1 + j] += cells[2 * j + 1];
    }
}

bool KERNEL(sparse_moments)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const int64_t d = task->rows.x.n_columns;
    double *cells = calloc((size_t)(2 * d + task->rows.y.n_columns), sizeof(double));
    if (!cells) return false;
    WITH_FORMAT(add_moments, task, start, stop, sums, cells, cells + 2 * d);
    free(cells);
    return true;
}

INLINE void find_fractions(format f, const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const gd_csr csr = *task->csr;
    for (int64_t i = start; i < stop; i++) {
        if (!(weight_at(&task->rows, i) > 0)) continue;
        for (int64_t k = index_at(f, csr.row_starts, i); k < index_at(f, csr.row_starts, i + 1);
             k++) {
            const int64_t j = index_at(f, csr.indices, k);
            const double x = value_at(f, csr.values, k);
            if (!sums[j]) sums[j] = fabs(x) > task->parameters[j] || x != rint(x);
        }
    }
}

bool KERNEL(sparse_fractions)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    WITH_FORMAT(find_fractions, task, start, stop, sums);
    return true;
}

/* Blocked QR: Householder reflections fold each panel into the triangle R.
 *
 * Let v be the panel's column k, r = R[k][k] and r' = sqrt(r^2 + v.v). The reflection that
 * zeroes v changes row k of R, and each later column a of the panel, by
 *
 *     R[k][j] += (v.a - (r' - r) R[k][j]) / r'
 *     a       -= v (old R[k][j] + new R[k][j]) / (r + r').
 *
 * R's increments are small and accurate, and they are summed in double-double. Its error
 * therefore does not grow with the number of rows, and neither need the threshold for rank.
 */
#include "panel.h"
#include "twofold.h"

#define BUNDLE 4
#define HEIGHT 128

/* Below this, v.v has lost digits to underflow and the reflection would not be orthogonal. */
#define NEGLIGIBLE 1e-290

/* For `size` columns from j: a -= factors[j] * v, then dots[j] = next . a. */
INLINE void update_and_dot(int size, const panel *panel, int64_t j, const vec *v, const vec *next,
                           const double *factors, double *dots)
{
    vec *columns[BUNDLE], factor[BUNDLE], sums[BUNDLE];
    unrolled_for (int c = 0; c < size; c++) {
        columns[c] = panel_column(panel, j + c);
        factor[c] = broadcast(-factors[j + c]);
        sums[c] = (vec){0};
    }
    for (int64_t i = 0, n_vectors = panel->height / LANES; i < n_vectors; i++) {
        const vec direction = v[i];
        vec a[BUNDLE];
        unrolled_for (int c = 0; c < size; c++)
            columns[c][i] = a[c] = madd(direction, factor[c], columns[c][i]);
        unrolled_for (int c = 0; c < size; c++) sums[c] = madd(a[c], next[i], sums[c]);
    }
    unrolled_for (int c = 0; c < size; c++) dots[j + c] = sum_lanes(sums[c]);
}

/* Update row k of R from the dot products, and give the factors for the panel. */
static void update_row(int64_t k, int64_t width, double *restrict high, double *restrict low,
                       const double *restrict dots, double *restrict factors)
{
    if (dots[k] < NEGLIGIBLE) {
        memset(factors + k, 0, (size_t)(width - k) * sizeof(double));
        return;
    }
    const double old = high[k], new = sqrt(old * old + dots[k]);
    const double over_new = 1 / new, over_sum = 1 / (old + new), growth = dots[k] * over_sum;
    gd_accumulate(high + k, low + k, (gd_twofold){growth, 0});
    for (int64_t j = k + 1; j < width; j++) {
        const double change = (dots[j] - growth * high[j]) * over_new;
        factors[j] = (2 * high[j] + change) * over_sum;
        gd_accumulate(high + j, low + j, (gd_twofold){change, 0});
    }
}

/* The panel's columns before `first` are zero. `work` has room for 2 * width values. */
static void reflect(const panel *panel, int64_t first, int64_t n_pivots, int64_t width,
                    double *sums, double *work)
{
    double *squares = sums + GD_COLUMN_SQUARES, *high = squares + width,
           *low = high + n_pivots * width;
    double *dots = work, *factors = work + width;
    memset(factors, 0, (size_t)width * sizeof(double));

    /* Each sweep applies the last reflection and takes the dot products for the next. */
    const vec *v = panel_column(panel, 0);
    for (int64_t k = first; k < n_pivots; k++) {
        const vec *next = panel_column(panel, k);
        int64_t j = k;
        for (; j + BUNDLE <= width; j += BUNDLE)
            update_and_dot(BUNDLE, panel, j, v, next, factors, dots);
        for (; j < width; j++) update_and_dot(1, panel, j, v, next, factors, dots);
        update_row(k, width, high + k * width, low + k * width, dots, factors);
        v = next;
    }
    for (int64_t j = n_pivots; j < width; j++) {
        update_and_dot(1, panel, j, v, panel_column(panel, j), factors, dots);
        squares[j] += dots[j];
    }
}

bool KERNEL(triangle)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const int64_t width = gd_width(&task->rows);
    panel panel = new_panel(GDCORE_FLOAT64, min(HEIGHT, stop - start), width, width);
    double *work = malloc((size_t)(2 * width) * sizeof(double));
    const bool allocated = panel.data && work;
    for (int64_t top = start; allocated && top < stop; top += panel.capacity) {
        KERNEL(pack)(&panel, &task->rows, top, min(panel.capacity, stop - top));
        reflect(&panel, 0, task->n_pivots, width, sums, work);
    }
    sums[GD_N_WEIGHTED] += (double)panel.n_weighted;
    release(panel.data);
    free(work);
    return allocated;
}

bool KERNEL(stack)(int64_t n_pivots, int64_t width, double *sums, const double *rows, int64_t count)
{
    panel panel = new_panel(GDCORE_FLOAT64, min(HEIGHT, count), width, width);
    double *work = malloc((size_t)(2 * width) * sizeof(double));
    const bool allocated = panel.data && work;
    for (int64_t top = 0; allocated && top < count; top += panel.capacity) {
        const int64_t filled = min(panel.capacity, count - top);
        int64_t first = n_pivots; /* rows of a triangle start with zeros, which need no work */
        panel.height = round_up(filled, LANES);
        for (int64_t j = 0; j < width; j++)
            for (int64_t i = 0; i < panel.height; i++) {
                const double value = i < filled ? rows[(top + i) * width + j] : 0;
                ((double *)panel_column(&panel, j))[i] = value;
                if (value != 0) first = min(first, j);
            }
        reflect(&panel, first, n_pivots, width, sums, work);
    }
    release(panel.data);
    free(work);
    return allocated;
}

/* Every kernel against plain long double sums, without Python: for emulated CPUs, and for the
 * alignment sanitizer. Each buffer is aligned for its elements and for nothing wider. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

enum { MOST_ROWS = 1501, MOST_WIDTH = 32, TARGETS = 2 };

static char *x_line, *out_line;
static double *y, *weights, *shift, *parameters, *zeros, *sums, *fitted;
static int n_checked, n_wrong;

static char *new_line(size_t n_doubles)
{
    const size_t size = (n_doubles + 15) / 8 * 64;
    return memset(aligned_alloc(64, size), 0, size);
}

static double *misaligned(size_t count, double range)
{
    double *values = (double *)new_line(count) + 1;
    for (size_t k = 0; k < count; k++) values[k] = range * drand48();
    return values;
}

static void expect(const char *pass, double found, long double wanted, double tolerance)
{
    n_checked++;
    if (fabsl(found - wanted) <= tolerance) return;
    if (n_wrong++ < 10) printf("%s: %.17g, not %.17Lg\n", pass, found, wanted);
}

/* Element (i, j) of [1, x - shift, y - shift]. */
static long double element(const gdcore_rows *rows, int64_t i, int64_t j)
{
    const int64_t d = rows->x.n_columns;
    if (j == 0) return 1;
    const long double value =
        j <= d ? gd_element(&rows->x, i, j - 1) : gd_element(&rows->y, i, j - 1 - d);
    return value - (rows->shift ? rows->shift[j - 1] : 0);
}

static double weight(const gdcore_rows *rows, int64_t i)
{
    return rows->weights ? rows->weights[i] : 1;
}

static long double residual(const gdcore_rows *rows, int64_t i, int t)
{
    const int64_t d = rows->x.n_columns;
    long double r = -element(rows, i, 1 + d + t);
    for (int64_t j = 0; j <= d; j++) r += element(rows, i, j) * parameters[t * (1 + d) + j];
    return r;
}

/* Each check takes a task that says in what form x is: dense, compressed or coded. */
static const gd_task DENSE;

static void check_gradient(gd_pass pass, const gdcore_rows *rows, gd_task task)
{
    const int64_t d = rows->x.n_columns, n_targets = rows->y.n_columns;
    task.rows = *rows, task.n_targets = n_targets;
    task.parameters = parameters, task.parameters_low = zeros;
    gd_run(pass, &task, 3, sums);
    for (int t = 0; t < n_targets; t++) {
        long double wanted[MOST_WIDTH] = {0};
        for (int64_t i = 0; i < rows->n_rows; i++) {
            const long double r = weight(rows, i) * residual(rows, i, t);
            for (int64_t j = 0; j <= d; j++) wanted[j] += r * element(rows, i, j);
        }
        const double *high = sums + t * gd_sums_per_target(d) + GDCORE_GRADIENT;
        for (int64_t j = 0; j <= d; j++) {
            if (pass == GD_GRADIENT)
                expect("gradient", high[j], wanted[j], 1e-13 * (double)rows->n_rows);
            else
                expect("compensated", high[n_targets * gd_sums_per_target(d) + j],
                       wanted[j] - high[j], 1e-17 * (double)rows->n_rows);
        }
    }
}

static void check_fitted(const gdcore_rows *rows, gd_task task)
{
    const int64_t n_targets = rows->y.n_columns;
    task.rows = *rows, task.n_targets = n_targets, task.parameters = parameters;
    task.fitted = fitted, task.fitted_steps[0] = n_targets, task.fitted_steps[1] = 1;
    task.rows.weights = NULL;
    gd_run(GD_GRADIENT, &task, 3, sums);
    for (int64_t i = 0; i < rows->n_rows; i++)
        for (int t = 0; t < n_targets; t++)
            expect("fitted", fitted[i * n_targets + t], residual(rows, i, t), 1e-13);
}

static void check_products(gd_pass pass, const gdcore_rows *rows, gd_task task, int64_t n_pivots,
                           double tolerance)
{
    const int64_t width = gd_width(rows);
    task.rows = *rows, task.n_pivots = n_pivots;
    gd_run(pass, &task, 3, sums);
    const double *out = sums + GD_COLUMN_SQUARES + width;
    for (int64_t a = 0; a < n_pivots; a++)
        for (int64_t b = a; b < width; b++) {
            long double wanted = 0;
            for (int64_t i = 0; i < rows->n_rows; i++)
                wanted += weight(rows, i) * element(rows, i, a) * element(rows, i, b);
            double found = pass == GD_TRIANGLE ? 0 : out[a * width + b];
            for (int64_t k = 0; pass == GD_TRIANGLE && k <= a; k++)
                found += out[k * width + a] * out[k * width + b];
            expect(pass == GD_TRIANGLE ? "triangle" : "moments", found, wanted,
                   tolerance * (double)rows->n_rows);
        }
}

/* The path that fills BLAS's buffer. */
static void check_copy(const gdcore_rows *rows, gdcore_type type)
{
    const ptrdiff_t size = type == GDCORE_FLOAT32 ? 4 : 8, stride = (rows->n_rows + 16) * size;
    char *out = out_line + size;
    gd_active->copy_out(rows, 0, rows->n_rows, out, stride, type);
    for (int64_t j = 0; j < gd_width(rows); j++)
        for (int64_t i = 0; i < rows->n_rows; i++)
            expect("copy", gd_read(out + j * stride + i * size, type),
                   sqrt(weight(rows, i)) * element(rows, i, j), size == 4 ? 1e-6 : 1e-15);
}

/* Row-major floats are also a sparse matrix that stores every value. */
static void check_sparse(const gdcore_rows *rows)
{
    static int32_t indices[MOST_ROWS * MOST_WIDTH], row_starts[MOST_ROWS + 1];
    const int32_t d = (int32_t)rows->x.n_columns;
    for (int32_t k = 0; k < rows->n_rows * d; k++) indices[k] = k % d;
    for (int32_t i = 0; i <= rows->n_rows; i++) row_starts[i] = i * d;
    const gd_csr csr = {rows->x.data, indices, row_starts, rows->x.type, false};
    check_fitted(rows, (gd_task){.csr = &csr});
    check_gradient(GD_GRADIENT, rows, (gd_task){.csr = &csr});
    check_gradient(GD_COMPENSATED, rows, (gd_task){.csr = &csr});
    check_products(GD_MOMENTS, rows, (gd_task){.csr = &csr}, 1 + d, 1e-14);
}

static void check_medians(const gdcore_rows *rows)
{
    const int64_t last = rows->n_rows - 1,
                  sample[GD_N_SAMPLES] = {0, last, last, last, 0, last, last, last, 0};
    gd_active->medians(&rows->x, sample, sums);
    for (int64_t j = 0; j < rows->x.n_columns; j++)
        expect("medians", sums[j], gd_element(&rows->x, last, j), 0);
}

static void check_fractions(const gdcore_rows *rows)
{
    double limits[MOST_WIDTH];
    for (int j = 0; j < MOST_WIDTH; j++) limits[j] = 1;
    gd_run(GD_FRACTIONS, &(gd_task){.rows = *rows, .parameters = limits}, 3, sums);
    for (int64_t j = 0; j < rows->x.n_columns; j++)
        expect("fractions", sums[j] > 0, rows->x.type <= GDCORE_FLOAT32, 0);
}

static void check_sums_by_code(const gdcore_rows *rows, const int32_t *codes, int64_t n_codes)
{
    const int64_t width = gd_width(rows);
    gd_run(GD_BY_CODE, &(gd_task){.rows = *rows, .codes = {&codes, 1, n_codes}}, 3, sums);
    for (int64_t k = 0; k < n_codes * width; k++) {
        long double wanted = 0;
        for (int64_t i = 0; i < rows->n_rows; i++)
            wanted += (codes[i] == k / width) * weight(rows, i) * element(rows, i, k % width);
        expect("by code", sums[k], wanted, 1e-14 * (double)rows->n_rows);
    }
}

static void check_lagged(const gdcore_rows *rows, int64_t n_lags)
{
    const int64_t width = gd_width(rows), last = width - 1;
    gd_run(GD_LAGGED, &(gd_task){.rows = *rows, .n_lags = n_lags}, 3, sums);
    long double wanted = 0;
    for (int64_t i = 0; i < rows->n_rows; i++)
        for (int64_t k = i > n_lags ? i - n_lags : 0; k <= i + n_lags && k < rows->n_rows; k++)
            wanted += (n_lags + 1 - labs(k - i)) * weight(rows, i) * element(rows, i, 1) *
                      weight(rows, k) * element(rows, k, last);
    expect("lagged", sums[GD_COLUMN_SQUARES + 3 * (1 + width) + 1 + last], wanted,
           1e-12 * (double)rows->n_rows);
}

/* A float32 column, two levels, an int8 column and one more level, with a baseline for each. */
static void check_coded(int64_t n, bool weighted)
{
    static const int64_t places[] = {0, 3, -1, 1, 2, -1, 4}, first_codes[] = {0, 3, 5};
    static int32_t codes[2][MOST_ROWS];
    static double dummies[MOST_ROWS][5];
    float *floats = (float *)x_line + 1;
    int8_t *bytes = (int8_t *)(floats + n) + 1;
    for (int64_t i = 0; i < n; i++) {
        dummies[i][0] = floats[i] = (float)drand48(), dummies[i][3] = bytes[i] = lrand48() % 2;
        codes[0][i] = lrand48() % 3, codes[1][i] = 3 + lrand48() % 2;
        dummies[i][1] = codes[0][i] == 1, dummies[i][2] = codes[0][i] == 2;
        dummies[i][4] = codes[1][i] == 4;
    }
    const gdcore_matrix own[] = {{floats, NULL, GDCORE_FLOAT32, 1, 4, 0},
                                 {bytes, NULL, GDCORE_INT8, 1, 1, 0}};
    const gd_coded coded = {
        {own, (const void *[]){floats, bytes}, GD_MIXED, 2, 0, 0}, places, first_codes};
    const gdcore_rows rows = {n,
                              {dummies, NULL, GDCORE_FLOAT64, 5, 40, 8},
                              {y, NULL, GDCORE_FLOAT64, 2, 16, 8},
                              weighted ? weights : NULL,
                              NULL};
    const gd_task form = {.coded = &coded,
                          .codes = {(const int32_t *[]){codes[0], codes[1]}, 2, 5}};
    check_fitted(&rows, form);
    check_gradient(GD_GRADIENT, &rows, form);
    check_gradient(GD_COMPENSATED, &rows, form);
    check_products(GD_MOMENTS, &rows, form, 6, 1e-14);
    check_sums_by_code(&rows, codes[0], 3);
    if (weighted) check_lagged(&rows, 9);
}

static void store_random(void *stored, gdcore_type type, int64_t count)
{
    for (int64_t k = 0; k < count; k++)
        if (type == GDCORE_FLOAT64)
            ((double *)stored)[k] = drand48();
        else if (type == GDCORE_FLOAT32)
            ((float *)stored)[k] = (float)drand48();
        else if (type == GDCORE_INT64)
            ((int64_t *)stored)[k] = lrand48() % 3 - 1;
        else
            ((int8_t *)stored)[k] = (int8_t)(lrand48() % 3 - 1);
}

/* Elements of x lie `step` apart. */
static void check_shape(int64_t n, int64_t d, int64_t n_targets, gdcore_type type, bool by_columns,
                        int step, bool weighted)
{
    const ptrdiff_t unit = type == GDCORE_INT8 ? 1 : type == GDCORE_FLOAT32 ? 4 : 8;
    const ptrdiff_t size = step * unit;
    char *stored = x_line + unit;
    store_random(stored, type, step * n * d);
    gdcore_rows rows = {
        .n_rows = n,
        .x = {stored, NULL, type, d, by_columns ? size : d * size, by_columns ? n * size : size},
        .y = {y, NULL, GDCORE_FLOAT64, n_targets, n_targets * 8, 8},
        .weights = weighted ? weights : NULL,
    };
    check_medians(&rows);
    check_fractions(&rows);
    check_fitted(&rows, DENSE);
    check_gradient(GD_GRADIENT, &rows, DENSE);
    check_gradient(GD_COMPENSATED, &rows, DENSE);
    if (type <= GDCORE_FLOAT32 && !by_columns && step == 1) check_sparse(&rows);
    rows.shift = shift;
    check_gradient(GD_GRADIENT, &rows, DENSE);
    check_products(GD_MOMENTS, &rows, DENSE, 1, 1e-14);
    check_products(GD_MOMENTS, &rows, DENSE, 1 + d, 1e-14);
    check_products(GD_ROUGH_MOMENTS, &rows, DENSE, 1 + d, 4e-6);
    check_products(GD_TRIANGLE, &rows, DENSE, 1 + d, 1e-14);
    check_copy(&rows, GDCORE_FLOAT64);
    check_copy(&rows, GDCORE_FLOAT32);
}

int main(void)
{
    static const gdcore_type types[] = {GDCORE_FLOAT64, GDCORE_FLOAT32, GDCORE_INT64, GDCORE_INT8};
    static const int shapes[][3] = {{1, 1, 1},   {3, 5, 2},    {67, 2, 2},        {75, 4, 1},
                                    {131, 9, 1}, {257, 26, 2}, {MOST_ROWS, 3, 1}, {601, 17, 2}};
    x_line = new_line(2 * MOST_ROWS * MOST_WIDTH);
    out_line = new_line((MOST_ROWS + 16) * MOST_WIDTH);
    weights = misaligned(MOST_ROWS, 1);
    y = misaligned(MOST_ROWS * TARGETS, 1);
    fitted = misaligned(MOST_ROWS * TARGETS, 0);
    shift = misaligned(MOST_WIDTH, 1);
    parameters = misaligned(TARGETS * MOST_WIDTH, -0.1);
    zeros = misaligned(TARGETS * MOST_WIDTH, 0);
    sums = misaligned(4 * MOST_WIDTH * MOST_WIDTH, 0);
    for (int v = 0; gd_variant(v); v++) {
        gd_active = gd_variant(v);
        n_checked = 0;
        for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++)
            for (int form = 0; form < 32; form++)
                check_shape(shapes[s][0], shapes[s][1], shapes[s][2], types[form % 4], form & 4,
                            form & 8 ? 2 : 1, form & 16);
        for (size_t s = 0; s < 2 * sizeof shapes / sizeof *shapes; s++)
            check_coded(shapes[s / 2][0], s % 2);
        printf("%s: %d checked, %d wrong\n", gd_active->name, n_checked, n_wrong);
        if (n_wrong) return 1;
    }
    return 0;
}

/* Every dense pass against plain long double sums, for CPUs that can only be emulated. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime.h"

enum { MOST_ROWS = 1501, MOST_WIDTH = 32, TARGETS = 2 };

static double stored[2 * MOST_ROWS * MOST_WIDTH], y[MOST_ROWS * TARGETS], weights[MOST_ROWS];
static double shift[MOST_WIDTH], parameters[TARGETS * MOST_WIDTH], zeros[TARGETS * MOST_WIDTH];
static double sums[4 * MOST_WIDTH * MOST_WIDTH];
static int n_checked, n_wrong;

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

static void check_gradient(gd_pass pass, const gdcore_rows *rows)
{
    const int64_t d = rows->x.n_columns, n_targets = rows->y.n_columns;
    const gd_task task = {
        .rows = *rows, .n_targets = n_targets, .parameters = parameters, .parameters_low = zeros};
    gd_run(pass, &task, 3, sums);
    for (int t = 0; t < n_targets; t++) {
        long double wanted[MOST_WIDTH] = {0};
        for (int64_t i = 0; i < rows->n_rows; i++) {
            long double r = -element(rows, i, 1 + d + t);
            for (int64_t j = 0; j <= d; j++) r += element(rows, i, j) * parameters[t * (1 + d) + j];
            for (int64_t j = 0; j <= d; j++) wanted[j] += weights[i] * r * element(rows, i, j);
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

static void check_products(gd_pass pass, const gdcore_rows *rows, int64_t n_pivots,
                           double tolerance)
{
    const int64_t width = gd_width(rows);
    const gd_task task = {.rows = *rows, .n_pivots = n_pivots};
    gd_run(pass, &task, 3, sums);
    const double *out = sums + GD_COLUMN_SQUARES + width;
    for (int64_t a = 0; a < n_pivots; a++)
        for (int64_t b = a; b < width; b++) {
            long double wanted = 0;
            for (int64_t i = 0; i < rows->n_rows; i++)
                wanted += weights[i] * element(rows, i, a) * element(rows, i, b);
            double found = pass == GD_TRIANGLE ? 0 : out[a * width + b];
            for (int64_t k = 0; pass == GD_TRIANGLE && k <= a; k++)
                found += out[k * width + a] * out[k * width + b];
            expect(pass == GD_TRIANGLE ? "triangle" : "moments", found, wanted,
                   tolerance * (double)rows->n_rows);
        }
}

static void check_medians(const gdcore_rows *rows)
{
    const int64_t last = rows->n_rows - 1,
                  sample[GD_N_SAMPLES] = {0, last, last, last, 0, last, last, last, 0};
    gd_active->medians(&rows->x, sample, sums);
    for (int64_t j = 0; j < rows->x.n_columns; j++)
        expect("medians", sums[j], gd_element(&rows->x, last, j), 0);
}

static void store_random(gdcore_type type, int64_t count)
{
    for (int64_t k = 0; k < count; k++)
        if (type == GDCORE_FLOAT64)
            stored[k] = drand48();
        else if (type == GDCORE_FLOAT32)
            ((float *)(void *)stored)[k] = (float)drand48();
        else if (type == GDCORE_INT64)
            ((int64_t *)(void *)stored)[k] = lrand48() % 3 - 1;
        else
            ((int8_t *)stored)[k] = (int8_t)(lrand48() % 3 - 1);
}

/* Elements of x lie `step` apart. */
static void check_shape(int64_t n, int64_t d, int64_t n_targets, gdcore_type type, bool by_columns,
                        int step)
{
    const ptrdiff_t size = step * (type == GDCORE_INT8 ? 1 : type == GDCORE_FLOAT32 ? 4 : 8);
    store_random(type, step * n * d);
    gdcore_rows rows = {
        .n_rows = n,
        .x = {stored, NULL, type, d, by_columns ? size : d * size, by_columns ? n * size : size},
        .y = {y, NULL, GDCORE_FLOAT64, n_targets, n_targets * 8, 8},
        .weights = weights,
    };
    check_medians(&rows);
    check_gradient(GD_GRADIENT, &rows);
    check_gradient(GD_COMPENSATED, &rows);
    rows.shift = shift;
    check_gradient(GD_GRADIENT, &rows);
    check_products(GD_MOMENTS, &rows, 1, 1e-14);
    check_products(GD_MOMENTS, &rows, 1 + d, 1e-14);
    check_products(GD_ROUGH_MOMENTS, &rows, 1 + d, 1e-6);
    check_products(GD_TRIANGLE, &rows, 1 + d, 1e-14);
}

int main(void)
{
    static const gdcore_type types[] = {GDCORE_FLOAT64, GDCORE_FLOAT32, GDCORE_INT64, GDCORE_INT8};
    static const int shapes[][3] = {{1, 1, 1},   {3, 5, 2},    {67, 2, 2},        {75, 4, 1},
                                    {131, 9, 1}, {257, 26, 2}, {MOST_ROWS, 3, 1}, {601, 17, 2}};
    for (int k = 0; k < MOST_ROWS; k++) weights[k] = drand48();
    for (int k = 0; k < MOST_ROWS * TARGETS; k++) y[k] = drand48();
    for (int k = 0; k < MOST_WIDTH; k++) shift[k] = drand48();
    for (int k = 0; k < TARGETS * MOST_WIDTH; k++) parameters[k] = drand48() - 0.5;
    for (int v = 0; gd_variant(v); v++) {
        gd_active = gd_variant(v);
        n_checked = 0;
        for (size_t s = 0; s < sizeof shapes / sizeof *shapes; s++)
            for (int form = 0; form < 16; form++)
                check_shape(shapes[s][0], shapes[s][1], shapes[s][2], types[form % 4], form & 4,
                            1 + form / 8);
        printf("%s: %d checked, %d wrong\n", gd_active->name, n_checked, n_wrong);
        if (n_wrong) return 1;
    }
    return 0;
}

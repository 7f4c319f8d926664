/* A triangular factor of a scaled matrix, and estimates of its extreme singular values. */
#include <math.h>
#include <string.h>

#include "solve.h"

#define POWER_ITERATIONS 4

const gd_blas *(*gd_load_blas)(void);

/* Fixed pseudo-random values in (-1, 1). */
void gd_probe_vector(double *vector, int64_t size)
{
    uint64_t state = 1;
    for (int64_t j = 0; j < size; j++) vector[j] = 2 * gd_uniform(&state) - 1;
}

static void solve_scaled(const gd_factor *f, double *v)
{
    gd_active->substitute(f->r, f->size, f->size, v, true);
    gd_active->substitute(f->r, f->size, f->size, v, false);
}

static void multiply_scaled(const gd_factor *f, double *v)
{
    const int64_t d = f->size;
    for (int64_t i = 0; i < d; i++) v[i] = gd_active->dot(f->r + i * d + i, v + i, d - i);
    for (int64_t i = d - 1; i >= 0; i--) {
        const double along = v[i];
        v[i] = 0;
        gd_active->axpy(along, f->r + i * d + i, v + i, d - i);
    }
}

/* By power iteration, which after k steps from a random start is low by a factor of about
 * size^(1/2k) at worst (Dixon, 1983). A unit diagonal puts both norms at one or more. */
static double estimate_norm(const gd_factor *f, void (*apply)(const gd_factor *, double *))
{
    double *v = f->spare, norm = 1;
    gd_probe_vector(v, f->size);
    for (int k = 0; k < POWER_ITERATIONS && f->size > 1; k++) {
        const double reciprocal = 1 / norm;
        for (int64_t j = 0; j < f->size; j++) v[j] *= reciprocal;
        apply(f, v);
        norm = sqrt(gd_active->dot(v, v, f->size));
    }
    return !isfinite(norm) ? INFINITY : norm > 1 ? norm : 1;
}

double gd_condition(const gd_factor *f)
{
    return sqrt(estimate_norm(f, multiply_scaled) * f->inverse_norm);
}

gd_status gd_new_factor(int64_t size, const double *scale, gd_workspace *work, gd_factor *f)
{
    double *r = gd_take(work, (size + 2) * size);
    GD_TRY(gd_taken(work));
    *f = (gd_factor){size, r, r + size * size, r + (size + 1) * size, INFINITY};
    for (int64_t j = 0; j < size; j++) f->reciprocals[j] = scale[j] ? 1 / scale[j] : 0;
    return GDCORE_OK;
}

gd_status gd_cholesky(gd_factor *f, const double *matrix, int64_t pitch, const double *ridge)
{
    const int64_t d = f->size;
    const double *reciprocals = f->reciprocals;
    for (int64_t i = 0; i < d; i++) {
        double *row = f->r + i * d;
        const double own = reciprocals[i];
        for (int64_t j = i; j < d; j++) row[j] = matrix[i * pitch + j] * reciprocals[j] * own;
        row[i] += !own ? 1 : ridge ? ridge[i] * own * own : 0;
    }
    bool (*cholesky)(double *, int64_t) = gd_active->cholesky;
    if (d >= gd_limits.threaded_columns) {
        if (!gd_load_blas()) return GDCORE_INTERRUPTED;
        cholesky = gd_load_blas()->cholesky;
    }
    f->inverse_norm = cholesky(f->r, d) ? estimate_norm(f, solve_scaled) : INFINITY;
    return GDCORE_OK;
}

void gd_adopt_triangle(gd_factor *f, const double *triangle, int64_t pitch)
{
    const int64_t d = f->size;
    for (int64_t i = 0; i < d; i++) {
        double *row = f->r + i * d;
        for (int64_t j = i; j < d; j++) row[j] = triangle[i * pitch + j] * f->reciprocals[j];
        row[i] += !f->reciprocals[i];
    }
    f->inverse_norm = estimate_norm(f, solve_scaled);
}

/* An exact relation shows as a pivot of next to nothing, and filling that in removes it. */
gd_status gd_inexact_inverse_norm(const gd_summary *s, double *norm)
{
    const int64_t d = s->n_columns, width = d + s->n_targets;
    gd_workspace work = {0};
    gd_factor f;
    double *largest = gd_take(&work, d); /* near each column's norm, and safe from overflow */
    for (int64_t i = 0; largest && i < d; i++)
        for (int64_t j = i; j < d; j++)
            if (fabs(s->matrix[i * width + j]) > largest[j])
                largest[j] = fabs(s->matrix[i * width + j]);
    const gd_status status = largest ? gd_new_factor(d, largest, &work, &f) : GDCORE_NO_MEMORY;
    for (int64_t i = 0; status == GDCORE_OK && i < d; i++) {
        double *row = f.r + i * d;
        for (int64_t j = i; j < d; j++) row[j] = s->matrix[i * width + j] * f.reciprocals[j];
        row[i] += fabs(row[i]) < GD_COMPUTED_ROUNDING;
    }
    if (status == GDCORE_OK) *norm = estimate_norm(&f, solve_scaled);
    gd_release(&work);
    return status;
}

static void scale_rows(const gd_factor *f, double *rows, int64_t count)
{
    for (double *row = rows; row < rows + count * f->size; row += f->size)
        for (int64_t j = 0; j < f->size; j++) row[j] *= f->reciprocals[j];
}

gd_status gd_solve_rows(const gd_factor *f, double *rows, int64_t count)
{
    scale_rows(f, rows, count);
    if (count > gd_limits.few_right_sides && f->size) {
        if (!gd_load_blas()) return GDCORE_INTERRUPTED;
        gd_load_blas()->solve(f->r, f->size, rows, count);
    } else {
        for (int64_t t = 0; t < count; t++) solve_scaled(f, rows + t * f->size);
    }
    scale_rows(f, rows, count);
    return GDCORE_OK;
}

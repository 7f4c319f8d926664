/* The inner loop: many simultaneous-update steps per call, on any source of gradients. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

static double penalty_on(const gdcore_descent *d, int64_t j)
{
    return d->penalties ? d->penalties[j] : 0;
}

static double slope(const gdcore_descent *d, int64_t t, int64_t j)
{
    return d->sums[t * gd_sums_per_target(d->n_columns) + GDCORE_GRADIENT + j] +
           penalty_on(d, j) * d->parameters[t * (1 + d->n_columns) + j];
}

static double cost_of(const gdcore_descent *d)
{
    double cost = 0;
    for (int64_t t = 0; t < d->n_targets; t++) {
        const double *parameters = d->parameters + t * (1 + d->n_columns);
        double objective = d->sums[t * gd_sums_per_target(d->n_columns) + GDCORE_SQUARES];
        for (int64_t j = 0; d->penalties && j <= d->n_columns; j++)
            objective += d->penalties[j] * parameters[j] * parameters[j];
        cost += d->cost_factors[t] * objective;
    }
    return cost;
}

static double relative_gradient_of(const gdcore_descent *d)
{
    if (!d->scales) return INFINITY;
    double worst = 0;
    for (int64_t t = 0; t < d->n_targets; t++) {
        const double *parameters = d->parameters + t * (1 + d->n_columns);
        const double level = slope(d, t, 0), floor = d->floors ? d->floors[t] : 0;
        double gradient = 0, size = 0;
        for (int64_t j = 0; j <= d->n_columns; j++) {
            if (d->scales[j] == 0) continue;
            const double g = (slope(d, t, j) - (d->means ? d->means[j] * level : 0)) / d->scales[j];
            const double x = j > 0 ? parameters[j] * d->scales[j] : 0;
            gradient += g * g;
            size += x * x;
        }
        if (gradient == 0) continue;
        const double ratio = gradient / (size > floor * floor ? size : floor * floor);
        if (ratio > worst || isnan(ratio)) worst = ratio;
    }
    return sqrt(worst);
}

/* The cost's slope along `step`, halved. */
static double slope_along(const gdcore_descent *d, const double *step)
{
    double total = 0;
    for (int64_t t = 0; t < d->n_targets; t++)
        for (int64_t j = 0; j <= d->n_columns; j++)
            total += d->cost_factors[t] * slope(d, t, j) * *step++;
    return total;
}

static gdcore_status observe(gd_evaluate *evaluate, void *context, gdcore_descent *d)
{
    const gdcore_status status = evaluate(context, d->parameters, d->sums);
    d->started = false; /* a later call must not step from sums that are absent or not finite */
    if (status != GDCORE_OK) return status;
    d->cost = cost_of(d);
    d->started = isfinite(d->sums[GDCORE_SQUARES]) && isfinite(d->cost);
    return d->started ? GDCORE_OK : GDCORE_NOT_FINITE;
}

static bool has_settled(const gdcore_descent *d)
{
    return d->threshold > 0 && relative_gradient_of(d) <= d->threshold;
}

gdcore_status gd_take_steps(gd_evaluate *evaluate, void *context, gdcore_descent *d,
                            int64_t max_steps)
{
    const int64_t width = 1 + d->n_columns, size = d->n_targets * width;
    double *step = malloc((size_t)size * sizeof(double));
    if (!step) return GDCORE_NO_MEMORY;

    gdcore_status status = d->started ? GDCORE_OK : observe(evaluate, context, d);
    if (status == GDCORE_OK && has_settled(d)) status = GDCORE_SETTLED;
    for (int64_t k = 0; k < max_steps && status == GDCORE_OK; k++) {
        for (int64_t t = 0; t < d->n_targets; t++)
            for (int64_t j = 0; j < width; j++) step[t * width + j] = -d->rates[j] * slope(d, t, j);

        /* The trapezoid rule is exact for a quadratic, and unlike a difference of two costs
         * it does not cancel. */
        double change = slope_along(d, step);
        for (int64_t p = 0; p < size; p++) d->parameters[p] += step[p];
        status = observe(evaluate, context, d);
        change += slope_along(d, step);

        d->n_steps++;
        if (d->costs) d->costs[k] = d->cost;
        if (d->path) memcpy(d->path + k * size, d->parameters, (size_t)size * sizeof(double));
        if (status != GDCORE_OK) break;
        if (d->largest_rise > 0 && change > d->largest_rise)
            status = GDCORE_ROSE;
        else if (fabs(change) < d->delta)
            status = GDCORE_FLAT;
        else if (has_settled(d))
            status = GDCORE_SETTLED;
    }
    d->relative_gradient = relative_gradient_of(d);
    free(step);
    return status;
}

typedef struct {
    const gdcore_rows *rows;
    int64_t n_targets;
    int n_threads;
} streaming;

static gdcore_status read_rows(void *context, const double *parameters, double *sums)
{
    const streaming *s = context;
    return gd_gradient(s->rows, s->n_targets, parameters, sums, s->n_threads);
}

gdcore_status gd_descend(const gdcore_rows *rows, gdcore_descent *descent, int64_t max_steps,
                         int n_threads)
{
    streaming context = {rows, descent->n_targets, n_threads};
    return gd_take_steps(read_rows, &context, descent, max_steps);
}

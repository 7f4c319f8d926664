/* Parameters in double-double, and what is known of the objective there. */
#include <math.h>

#include "solve.h"
#include "twofold.h"

gd_status gd_new_iterate(const gd_summary *s, const gd_objective *objective, const double *scale,
                         gd_workspace *work, gd_iterate *it)
{
    const int64_t d = s->n_columns, n = s->n_targets;
    *it = (gd_iterate){.summary = s, .objective = objective, .scale = scale};
    it->high = gd_take(work, n * (1 + d));
    it->low = gd_take(work, n * (1 + d));
    it->gradient = gd_take(work, n * d);
    it->residual_sums = gd_take(work, n);
    it->residual_squares = gd_take(work, n);
    it->unmeasured = gd_take(work, n);
    GD_TRY(gd_taken(work));
    for (int64_t t = 0; t < n; t++) {
        it->high[t * (1 + d)] = s->offset[d + t];
        it->residual_squares[t] = s->squares[d + t];
    }
    return GDCORE_OK;
}

static gd_twofold parameter(const gd_iterate *it, int64_t t, int64_t j)
{
    const int64_t at = t * (1 + it->summary->n_columns) + j;
    return (gd_twofold){it->high[at], it->low[at]};
}

/* The centred gradient is sum w r x - mean * sum w r + ridge * coef. */
void gd_observe(gd_iterate *it, const double *sums, bool compensated)
{
    const gd_summary *s = it->summary;
    const double *ridge = it->objective->ridge;
    const int64_t d = s->n_columns, size = gd_sums_per_target(d);
    for (int64_t t = 0; t < s->n_targets; t++) {
        const double *high = sums + t * size + GDCORE_GRADIENT;
        const double *low = compensated ? high + s->n_targets * size : NULL;
        const gd_twofold total = {high[0], low ? low[0] : 0};
        for (int64_t j = 0; j < d; j++) {
            gd_twofold g = {high[1 + j], low ? low[1 + j] : 0};
            if (compensated) {
                g = gd_add_product(g, -s->shift[j], total);
                if (ridge) g = gd_add_product(g, ridge[j], parameter(it, t, 1 + j));
                g = gd_add_product(g, -s->offset[j], total);
            } else {
                if (ridge) g.high += ridge[j] * parameter(it, t, 1 + j).high;
                g.high -= s->offset[j] * total.high;
            }
            it->gradient[t * d + j] = it->scale[j] ? g.high + g.low : 0;
        }
        it->residual_sums[t] = it->objective->fit_intercept ? total.high + total.low : 0;
        it->residual_squares[t] = sums[t * size + GDCORE_SQUARES];
        it->unmeasured[t] = 0;
    }
}

/* The larger, where NaN is largest. */
static double worse(double a, double b) { return b > a || isnan(b) ? b : a; }

void gd_move(gd_iterate *it, const double *steps, const double *squares)
{
    const gd_summary *s = it->summary;
    const double *ridge = it->objective->ridge, *scale = it->scale;
    const int64_t d = s->n_columns;
    double most_moved = 0, most_fall = 0, most_target = 0, most_left = 0;
    it->loss_at_stake = 0;
    for (int64_t t = 0; t < s->n_targets; t++) {
        const double *step = steps + t * d, *gradient = it->gradient + t * d;
        double *high = it->high + t * (1 + d), *low = it->low + t * (1 + d);
        const double bias = it->residual_sums[t] / s->weight;

        /* A step to the minimum along its line lowers a quadratic by gradient . step. */
        double level_step = -bias, fall = bias * bias * s->weight;
        double penalty_fall = 0, moved = 0, size = 0;
        for (int64_t j = 0; j < d; j++) {
            const double scaled_step = step[j] * scale[j],
                         after = (high[1 + j] - step[j]) * scale[j];
            level_step += s->offset[j] * step[j];
            fall += gradient[j] * step[j];
            penalty_fall += ridge ? ridge[j] * step[j] * (2 * high[1 + j] - step[j]) : 0;
            moved += scaled_step * scaled_step;
            size += after * after;
        }
        for (int64_t j = 0; j < d; j++) /* apart from the sums, so that it vectorises */
            gd_accumulate(high + 1 + j, low + 1 + j, (gd_twofold){-step[j], 0});
        gd_accumulate(high, low, (gd_twofold){level_step, 0});

        const double left =
            squares ? squares[t] : worse(0, it->residual_squares[t] - fall + penalty_fall);
        if (!squares) it->unmeasured[t] += fabs(fall) + fabs(penalty_fall);
        it->residual_squares[t] = left;
        it->residual_sums[t] = 0;

        /* A solution of exactly zero has no relative error: measure it against y's rounding. */
        const double target = s->squares[d + t];
        size = worse(GD_EPS * GD_EPS * target, size);
        if (size == 0) continue;
        most_moved = worse(most_moved, moved / size);
        most_fall = worse(most_fall, fabs(fall) / size);
        most_target = worse(most_target, target / size);
        most_left = worse(most_left, left / size);
        /* The loss is promised nine digits, unless the residuals are near the rounding of y. */
        const double allowed = 1e-9 * left + GD_EPS * GD_EPS * (target + size);
        it->loss_at_stake = worse(it->loss_at_stake, it->unmeasured[t] / allowed);
    }
    it->step_size = sqrt(most_moved);
    it->step_energy = sqrt(most_fall);
    it->target_size = sqrt(most_target);
    it->residual_size = sqrt(most_left);
}

void gd_unshift(const gd_iterate *it, double *high, double *low)
{
    const gd_summary *s = it->summary;
    const int64_t d = s->n_columns;
    for (int64_t t = 0; t < s->n_targets; t++) {
        gd_twofold intercept = gd_add(parameter(it, t, 0), s->shift[d + t]);
        for (int64_t j = 1; j <= d; j++) {
            const gd_twofold coef = parameter(it, t, j);
            intercept = gd_add_product(intercept, -s->shift[j - 1], coef);
            high[t * (1 + d) + j] = coef.high;
            if (low) low[t * (1 + d) + j] = coef.low;
        }
        intercept = gd_normalise(intercept);
        high[t * (1 + d)] = intercept.high;
        if (low) low[t * (1 + d)] = intercept.low;
    }
}

/* Errors in the residuals reach the solution through the pseudo-inverse of X, whose norm is the
 * root of H's inverse. Errors in the sums, which grow with the residuals, pass through H's inverse
 * itself (Higham, Accuracy and Stability of Numerical Algorithms, chapter 20). */
double gd_plain_pass_error(const gd_iterate *it, double inverse_norm)
{
    return gd_pass_noise(it->summary) *
           (sqrt(inverse_norm) * (1 + it->target_size) + inverse_norm * it->residual_size);
}

/* Which parameters the rows determine, and how well. The intercept comes first. */
#include <math.h>
#include <string.h>

#include "solve.h"

static double mean_of(const gd_summary *s, int64_t j) { return s->shift[j] + s->offset[j]; }

static double rounding_of_mean(const gd_solver *solver, int64_t j)
{
    const gd_summary *s = solver->summary;
    return solver->scaling.tolerance[j] / sqrt(s->weight) + 4 * GD_EPS * fabs(mean_of(s, j));
}

/* A relation among the centred columns moves the intercept unless it also holds for their means. */
void gd_find_undetermined(const gd_solver *solver, bool *is_undetermined)
{
    const gd_summary *s = solver->summary;
    const gd_relations *r = &solver->inverse.ties.relations;
    bool *columns = is_undetermined + 1, intercept = false;
    for (int64_t j = 0; j < s->n_columns; j++) {
        columns[j] = solver->scaling.scale[j] == 0;
        intercept |= columns[j] && mean_of(s, j) != 0;
    }
    for (int64_t k = 0; solver->inverse.is_restricted && k < r->n_others; k++) {
        double gap = mean_of(s, r->others[k]), rounding = rounding_of_mean(solver, r->others[k]);
        columns[r->others[k]] = true;
        for (int64_t i = 0; i < r->rank; i++) {
            const double link = r->links[k * r->rank + i];
            columns[r->basis[i]] |= link != 0;
            gap -= link * mean_of(s, r->basis[i]);
            rounding += fabs(link) * rounding_of_mean(solver, r->basis[i]);
        }
        intercept |= fabs(gap) > 16 * sqrt(solver->inverse.norm) * rounding;
    }
    is_undetermined[0] = intercept && solver->objective.fit_intercept;
}

/* With x near H^-1 a, the error of 2 a'x - x'Hx is the square of that of a'x. */
static gd_status correct(gd_solver *solver, const double *solved, double *variances)
{
    const gd_summary *s = solver->summary;
    const int64_t d = s->n_columns, size = gd_sums_per_target(d);
    double *parameters = gd_take(&solver->work, (1 + d) * (1 + d));
    double *sums = gd_take(&solver->work, (1 + d) * size);
    GD_TRY(gd_taken(&solver->work));
    for (int64_t k = 0; k <= d; k++) {
        parameters[k * (1 + d)] = -gd_active->dot(solved + k * d, s->offset, d);
        memcpy(parameters + k * (1 + d) + 1, solved + k * d, (size_t)d * sizeof(double));
    }
    const gd_request request = {1 + d, parameters, NULL, s->shift, false};
    GD_TRY(solver->callbacks->differentiate(solver->context, &request, sums));
    for (int64_t k = 0; k <= d; k++) variances[k] += variances[k] - sums[k * size + GDCORE_SQUARES];
    return GDCORE_OK;
}

/* Each is a'H^-1 a, where a is the columns' means for the intercept and else a unit vector. */
gd_status gd_unit_variances(gd_solver *solver, double *variances)
{
    const gd_summary *s = solver->summary;
    const int64_t d = s->n_columns;
    double *solved = gd_take(&solver->work, (2 + d) * d), *mean = solved + (1 + d) * d;
    bool *is_undetermined = gd_take(&solver->work, 1 + d);
    GD_TRY(gd_taken(&solver->work));
    for (int64_t j = 0; j < d; j++)
        solved[j] = mean[j] = mean_of(s, j), solved[(1 + j) * d + j] = 1;
    GD_TRY(gd_apply_inverse(solver, solved, 1 + d));
    variances[0] = gd_active->dot(solved, mean, d);
    for (int64_t j = 0; j < d; j++) variances[1 + j] = solved[(1 + j) * d + j];
    if (s->kind != GD_QR && solver->inverse.accuracy > GD_FACTOR_ACCURACY)
        GD_TRY(correct(solver, solved, variances));
    variances[0] += solver->objective.fit_intercept / s->weight;

    gd_find_undetermined(solver, is_undetermined);
    for (int64_t k = 0; k <= d; k++)
        if (is_undetermined[k]) variances[k] = NAN;
    return GDCORE_OK;
}

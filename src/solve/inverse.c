/* An approximate inverse of H, from a Gram matrix or from a QR factor. */
#include <math.h>
#include <string.h>

#include "solve.h"

#define SLOWEST_CONTRACTION 0.02 /* a factor is kept if each correction should gain this much */
#define MANY_TIED 64
#define PENALTY_ROWS 128 /* reflected into a triangle at a time */

static gd_status scale_without_ridge(gd_solver *solver, gd_scaling *scaling)
{
    gd_objective plain = solver->objective;
    plain.ridge = NULL;
    *scaling = solver->scaling;
    if (!solver->objective.ridge) return GDCORE_OK;
    return gd_scale(solver->summary, &plain, &solver->work, scaling);
}

/* A Cholesky factorisation that succeeds proves nothing; one with a small enough inverse does. */
static gd_status factor_independent(const gd_summary *s, const gd_scaling *scaling,
                                    const double *ridge, gd_workspace *work, gd_factor *factor)
{
    GD_TRY(gd_new_factor(s->n_columns, scaling->scale, work, factor));
    GD_TRY(gd_cholesky(factor, s->matrix, s->n_columns + s->n_targets, ridge));
    const double norm = factor->inverse_norm;
    const bool suits = gd_gram_noise(s) * norm < SLOWEST_CONTRACTION && gd_resolves(scaling, norm);
    return suits ? GDCORE_OK : GD_UNSUITED;
}

gd_status gd_invert_gram(gd_solver *solver)
{
    const double *ridge = solver->objective.ridge;
    gd_inverse *inverse = &solver->inverse;
    inverse->is_restricted = false;
    GD_TRY(factor_independent(solver->summary, &solver->scaling, ridge, &solver->work,
                              &inverse->factor));
    inverse->norm = inverse->factor.inverse_norm;
    inverse->accuracy = gd_gram_noise(solver->summary) * inverse->norm;
    inverse->rank = ridge && inverse->norm <= GD_WELL_PENALISED ? -1 : solver->scaling.n_varying;
    if (!ridge || inverse->rank < 0) return GDCORE_OK;

    gd_scaling plain;
    gd_factor unpenalised;
    GD_TRY(scale_without_ridge(solver, &plain));
    return factor_independent(solver->summary, &plain, NULL, &solver->work, &unpenalised);
}

/* The scaled inverse of H is S (S'HS)^-1 S', so its norm also takes S's largest scaled column. */
static void measure_restricted(gd_solver *solver)
{
    gd_inverse *inverse = &solver->inverse;
    const gd_ties *ties = &inverse->ties;
    const gd_relations *relations = &ties->relations;
    const int64_t m = ties->n_tied;
    double stretch = 1, *squares = memset(ties->spare, 0, (size_t)m * sizeof(double));
    for (int64_t i = 0; m && i < m + relations->n_others; i++) {
        const int64_t j = i < m ? relations->basis[ties->tied[i]] : relations->others[i - m];
        for (int64_t k = 0; k < m; k++) {
            const double entry = solver->scaling.scale[j] * ties->shares[i * m + k] *
                                 inverse->factor.reciprocals[ties->tied[k]];
            squares[k] += entry * entry;
        }
    }
    for (int64_t k = 0; k < m; k++) stretch = fmax(stretch, squares[k]);
    inverse->is_restricted = true;
    inverse->rank = relations->rank;
    inverse->norm = inverse->factor.inverse_norm * stretch;
}

gd_status gd_invert_dependent_gram(gd_solver *solver)
{
    const gd_summary *s = solver->summary;
    const int64_t d = s->n_columns, width = d + s->n_targets;
    gd_inverse *inverse = &solver->inverse;
    gd_ties *ties = &inverse->ties;
    gd_workspace *work = &solver->work;
    gd_scaling plain;
    GD_TRY(scale_without_ridge(solver, &plain));
    GD_TRY(gd_find_plain_dependence(solver, &plain, &ties->relations));
    GD_TRY(gd_break_ties(ties, s, &plain, &solver->objective, work));

    /* S'HS, as HS a row at a time, and then its transpose times S. If the relations are exact, it
     * is just the basis's part of H, which among many tied columns saves most of the time. */
    const bool is_plain = ties->n_tied > MANY_TIED && !solver->objective.ridge &&
                          ties->relations.leftover <= GD_COMPUTED_ROUNDING &&
                          ties->relations.cancellation < 100;
    const int64_t rank = ties->relations.rank;
    double *row = gd_take(work, d), *half = gd_take(work, rank * d), *scale = gd_take(work, rank);
    GD_TRY(gd_taken(work));
    for (int64_t j = 0; j < d && !is_plain; j++) {
        memcpy(row, s->matrix + j * width, (size_t)d * sizeof(double));
        if (solver->objective.ridge) row[j] += solver->objective.ridge[j];
        gd_reduce_row(ties, row, scale);
        for (int64_t i = 0; i < rank; i++) half[i * d + j] = scale[i];
    }
    for (int64_t i = 0; i < rank; i++) {
        const int64_t *basis = ties->relations.basis;
        if (is_plain)
            for (int64_t k = 0; k < rank; k++)
                half[i * d + k] = s->matrix[basis[i] * width + basis[k]];
        else
            gd_reduce_row(ties, memcpy(row, half + i * d, (size_t)d * sizeof(double)),
                          half + i * d);
        scale[i] = sqrt(half[i * d + i]);
    }
    GD_TRY(gd_new_factor(rank, scale, work, &inverse->factor));
    GD_TRY(gd_cholesky(&inverse->factor, half, d, NULL));
    measure_restricted(solver);
    inverse->accuracy = gd_gram_noise(s) * inverse->norm;
    return inverse->accuracy < SLOWEST_CONTRACTION ? GDCORE_OK : GD_UNSUITED;
}

/* No relations, if the triangle is square and far from singular. Otherwise the host decides. */
static gd_status find_relations(gd_solver *solver, const gd_scaling *plain, gd_relations *relations)
{
    const gd_summary *s = solver->summary;
    const int64_t d = s->n_columns;
    if (s->height == d && plain->n_varying == d && s->n_weighted >= d) {
        GD_TRY(gd_new_relations(d, 0, &solver->work, relations));
        GD_TRY(gd_new_factor(d, plain->scale, &solver->work, &relations->factor));
        gd_adopt_triangle(&relations->factor, s->matrix, d + s->n_targets);
        for (int64_t j = 0; j < d; j++) relations->basis[j] = j;
        if (gd_resolves(plain, 10 * relations->factor.inverse_norm)) return GDCORE_OK;
    }
    if (!solver->callbacks->find_relations) return GD_NEEDS_HOST;
    GD_TRY(solver->callbacks->find_relations(solver->context, relations));
    return gd_sharpen_links(solver, plain, relations);
}

/* Reflect the rows of sqrt(ridge) S into a triangle: the penalty of the shortest spread. */
static gd_status add_penalty(gd_solver *solver, double *sums, int64_t width)
{
    const gd_ties *ties = &solver->inverse.ties;
    const gd_relations *relations = &ties->relations;
    const int64_t rank = relations->rank, m = ties->n_tied, total = rank + relations->n_others;
    double *rows = gd_take(&solver->work, (total < PENALTY_ROWS ? total : PENALTY_ROWS) * width);
    GD_TRY(gd_taken(&solver->work));
    for (int64_t i = 0, count = 0, n_members = 0; i < total; i++) {
        double *row = memset(rows + count++ * width, 0, (size_t)width * sizeof(double));
        const int64_t j = i < rank ? relations->basis[i] : relations->others[i - rank];
        const double root = sqrt(solver->objective.ridge[j]);
        if (i >= rank || (n_members < m && ties->tied[n_members] == i)) {
            for (int64_t k = 0; k < m; k++)
                row[ties->tied[k]] = root * ties->shares[n_members * m + k];
            n_members++;
        } else {
            row[i] = root;
        }
        if (count == PENALTY_ROWS || i == total - 1) {
            GD_TRY(gd_stack(rank, width, sums, rows, count));
            count = 0;
        }
    }
    return GDCORE_OK;
}

/* The QR factor of [RS, Q'y] and the penalty, of width rank + n_targets. */
static gd_status restrict_triangle(gd_solver *solver, const double **triangle)
{
    const gd_summary *s = solver->summary;
    const gd_ties *ties = &solver->inverse.ties;
    const int64_t d = s->n_columns, rank = ties->relations.rank, width = rank + s->n_targets;
    bool is_ready = rank == d && s->height == d && !solver->objective.ridge;
    for (int64_t j = 0; is_ready && j < d; j++) is_ready = ties->relations.basis[j] == j;
    *triangle = s->matrix;
    if (is_ready) return GDCORE_OK;

    double *sums = gd_take(&solver->work, GD_COLUMN_SQUARES + (1 + 2 * rank) * width);
    double *rows = gd_take(&solver->work, s->height * width);
    GD_TRY(gd_taken(&solver->work));
    for (int64_t i = 0; i < s->height; i++) {
        const double *row = s->matrix + i * (d + s->n_targets);
        gd_reduce_row(ties, row, rows + i * width);
        memcpy(rows + i * width + rank, row + d, (size_t)s->n_targets * sizeof(double));
    }
    *triangle = sums + GD_COLUMN_SQUARES + width;
    GD_TRY(gd_stack(rank, width, sums, rows, s->height));
    return solver->objective.ridge ? add_penalty(solver, sums, width) : GDCORE_OK;
}

gd_status gd_invert_triangle(gd_solver *solver)
{
    const gd_summary *s = solver->summary;
    gd_inverse *inverse = &solver->inverse;
    gd_ties *ties = &inverse->ties;
    gd_scaling plain;
    GD_TRY(scale_without_ridge(solver, &plain));
    GD_TRY(find_relations(solver, &plain, &ties->relations));
    GD_TRY(gd_break_ties(ties, s, &plain, &solver->objective, &solver->work));

    const int64_t d = s->n_columns, rank = ties->relations.rank, width = rank + s->n_targets;
    const double *r;
    GD_TRY(restrict_triangle(solver, &r));
    double *column = gd_take(&solver->work, rank);
    GD_TRY(gd_taken(&solver->work));
    for (int64_t i = 0; i < rank; i++)
        for (int64_t j = i; j < rank; j++) column[j] += r[i * width + j] * r[i * width + j];
    for (int64_t j = 0; j < rank; j++) column[j] = sqrt(column[j]);
    GD_TRY(gd_new_factor(rank, column, &solver->work, &inverse->factor));
    gd_adopt_triangle(&inverse->factor, r, width);
    measure_restricted(solver);

    /* Householder QR is exact for columns that are each off by a few roundings; the scaled matrix
     * is then off by the root of their number, and the solution by that times the condition. */
    const double n_columns = (double)(s->height < d ? s->height : d);
    inverse->accuracy = GD_EPS * sqrt(s->drift * n_columns * inverse->norm);

    for (int64_t t = 0; t < s->n_targets; t++) {
        for (int64_t i = 0; i < rank; i++) column[i] = -r[i * width + rank + t];
        gd_active->substitute(inverse->factor.r, rank, rank, column, false);
        for (int64_t i = 0; i < rank; i++) column[i] *= inverse->factor.reciprocals[i];
        gd_expand_row(ties, column, solver->steps + t * d, d);
    }
    return GDCORE_OK;
}

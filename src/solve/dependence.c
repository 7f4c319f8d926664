/* Plain dependence: relations among columns that are otherwise well apart, found without QR.
 *
 * A Gram matrix cannot tell dependent columns from nearly dependent ones. So pivoted Cholesky only
 * proposes the relations, and passes over the data sharpen and judge them.
 */
#include <math.h>
#include <string.h>

#include "solve.h"
#include "twofold.h"

#define FEW_RELATIONS 8  /* are always worth checking */
#define UNEVEN_SIZES 256 /* times eps, it is still well below the tolerance */

gd_status gd_new_relations(int64_t rank, int64_t n_others, gd_workspace *work,
                           gd_relations *relations)
{
    int64_t *columns = gd_take(work, rank + n_others);
    double *links = gd_take(work, n_others * (rank + 1));
    GD_TRY(gd_taken(work));
    *relations = (gd_relations){rank,           n_others, columns,
                                columns + rank, links,    .residuals = links + n_others * rank};
    return GDCORE_OK;
}

static gd_status factor_with_pivots(double *r, int64_t size, double least_pivot, int64_t *order,
                                    double *spare, int64_t *rank)
{
    for (int64_t j = 0; j < size; j++) order[j] = j;
    if (size < gd_limits.threaded_columns) {
        *rank = gd_active->pivoted_cholesky(r, size, least_pivot, order, spare);
        return GDCORE_OK;
    }
    if (!gd_load_blas()) return GDCORE_INTERRUPTED;
    *rank = gd_load_blas()->pivoted_cholesky(r, size, least_pivot, order);
    return *rank < 0 ? GDCORE_NO_MEMORY : GDCORE_OK;
}

static gd_status propose(const gd_summary *s, const gd_scaling *scaling, gd_workspace *work,
                         gd_relations *relations)
{
    const int64_t n = scaling->n_varying, width = s->n_columns + s->n_targets;
    int64_t *varying = gd_take(work, 2 * n), *order = varying + n, rank;
    double *r = gd_take(work, n * n), *spare = gd_take(work, n);
    GD_TRY(gd_taken(work));
    for (int64_t j = 0, k = 0; j < s->n_columns; j++)
        if (scaling->scale[j]) spare[k] = 1 / scaling->scale[j], varying[k++] = j;
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = i; j < n; j++)
            r[i * n + j] = s->matrix[varying[i] * width + varying[j]] * spare[i] * spare[j];
    GD_TRY(factor_with_pivots(r, n, fmax(1e-10, 100 * gd_gram_noise(s)), order, spare, &rank));

    GD_TRY(gd_new_relations(rank, n - rank, work, relations));
    for (int64_t k = 0; k < n; k++) relations->basis[k] = varying[order[k]]; /* and the others */
    for (int64_t i = 0; i < rank; i++) spare[i] = 1;
    gd_factor *factor = &relations->factor;
    GD_TRY(gd_new_factor(rank, spare, work, factor));
    gd_adopt_triangle(factor, r, n);
    for (int64_t i = 0; i < rank; i++)
        factor->reciprocals[i] = 1 / scaling->scale[relations->basis[i]];

    for (int64_t k = 0; k < n - rank; k++) {
        double *links = relations->links + k * rank;
        for (int64_t i = 0; i < rank; i++) links[i] = r[i * n + rank + k];
        gd_active->substitute(factor->r, rank, rank, links, false);
        for (int64_t i = 0; i < rank; i++)
            links[i] *= factor->reciprocals[i] * scaling->scale[relations->others[k]];
    }
    return GDCORE_OK;
}

typedef struct {
    double *parameters, *low, *sums, *gradient, *step;
} scratch;

/* Whether the relations join columns of uneven sizes. A large one's rounding would then pass into
 * a small one's link, which decides a tie, unless the pass is compensated. With fewer rows than
 * columns no link is pruned, so even the faintest counts. */
static bool are_uneven(const gd_summary *s, const gd_relations *relations, const double *scale)
{
    const double faintest = s->n_weighted < s->n_columns ? 0 : GD_COMPUTED_ROUNDING;
    double least = INFINITY, greatest = 0;
    for (int64_t k = 0; k < relations->n_others; k++) {
        const double *links = relations->links + k * relations->rank;
        const double own = scale[relations->others[k]];
        least = fmin(least, own), greatest = fmax(greatest, own);
        for (int64_t i = 0; i < relations->rank; i++) {
            const double size = scale[relations->basis[i]];
            if (fabs(links[i]) * size > faintest * own)
                least = fmin(least, size), greatest = fmax(greatest, size);
        }
    }
    return greatest > UNEVEN_SIZES * least;
}

/* One step of refinement for each relation, as a regression of its column on the basis. */
static gd_status sharpen(gd_solver *solver, gd_relations *relations, bool compensated,
                         const scratch *room)
{
    const gd_summary *s = solver->summary;
    const int64_t d = s->n_columns, n = relations->n_others, rank = relations->rank;
    const int64_t size = gd_sums_per_target(d);
    double *mean = room->step + n * rank;
    for (int64_t j = 0; j < d; j++) mean[j] = s->offset[j] + (compensated ? s->shift[j] : 0);

    for (int64_t k = 0; k < n; k++) {
        double *v = room->parameters + k * (1 + d) + 1;
        v[relations->others[k]] = 1;
        for (int64_t i = 0; i < rank; i++) v[relations->basis[i]] = -relations->links[k * rank + i];
        /* Unshifted, a level that was merely rounded would swamp the residuals. */
        gd_twofold level = {-gd_active->dot(v, s->offset, d), 0};
        for (int64_t j = 0; compensated && j < d; j++)
            level = gd_add_product(level, -s->shift[j], (gd_twofold){v[j], 0});
        v[-1] = level.high, room->low[k * (1 + d)] = level.low;
    }
    const gd_request request = {n, room->parameters, compensated ? room->low : NULL,
                                compensated ? NULL : s->shift, false};
    GD_TRY(solver->callbacks->differentiate(solver->context, &request, room->sums));
    if (compensated) gd_active->axpy(1, room->sums + n * size, room->sums, n * size);

    for (int64_t k = 0; k < n; k++) {
        const double *sums = room->sums + k * size, total = sums[GDCORE_GRADIENT];
        for (int64_t i = 0; i < rank; i++) {
            const int64_t j = relations->basis[i];
            room->gradient[k * rank + i] = sums[GDCORE_GRADIENT + 1 + j] - mean[j] * total;
        }
        const double level = solver->objective.fit_intercept ? total * total / s->weight : 0;
        relations->residuals[k] = sums[GDCORE_SQUARES] - level;
    }
    memcpy(room->step, room->gradient, (size_t)(n * rank) * sizeof(double));
    GD_TRY(gd_solve_rows(&relations->factor, room->step, n));
    gd_active->axpy(1, room->step, relations->links, n * rank);
    for (int64_t k = 0; k < n; k++) {
        const double fall = gd_active->dot(room->gradient + k * rank, room->step + k * rank, rank);
        relations->residuals[k] = sqrt(fmax(relations->residuals[k] - fall, 0));
    }
    return GDCORE_OK;
}

/* Returns GD_UNSUITED if that would be dearer than QR, or if the basis is too ill conditioned. */
static gd_status refine_links(gd_solver *solver, gd_relations *relations, bool compensated)
{
    const gd_summary *s = solver->summary;
    gd_workspace *work = &solver->work;
    const int64_t d = s->n_columns, n = relations->n_others, rank = relations->rank;
    const double contraction = gd_gram_noise(s) * relations->factor.inverse_norm;
    const bool is_dear = n > FEW_RELATIONS && solver->callbacks->find_relations &&
                         2 * gd_gradient_cost(&solver->shape, n) > gd_triangle_cost(&solver->shape);
    if (is_dear || !(contraction <= 1e-4)) return GD_UNSUITED;

    const scratch room = {gd_take(work, n * (1 + d)), gd_take(work, n * (1 + d)),
                          gd_take(work, 2 * n * gd_sums_per_target(d)), gd_take(work, n * rank),
                          gd_take(work, n * rank + d)};
    GD_TRY(gd_taken(work));
    for (double error = contraction; n && error > 1e-16; error *= contraction)
        GD_TRY(sharpen(solver, relations, compensated, &room));
    return GDCORE_OK;
}

gd_status gd_sharpen_links(gd_solver *solver, const gd_scaling *scaling, gd_relations *relations)
{
    const gd_summary *s = solver->summary;
    const bool has_room = s->height == s->n_columns || relations->n_others <= FEW_RELATIONS;
    if (!has_room || !solver->can_reread || !relations->rank) return GDCORE_OK;
    if (!are_uneven(s, relations, scaling->scale)) return GDCORE_OK;
    const gd_status status = refine_links(solver, relations, true);
    return status == GD_UNSUITED ? GDCORE_OK : status;
}

gd_status gd_find_plain_dependence(gd_solver *solver, const gd_scaling *scaling,
                                   gd_relations *relations)
{
    const gd_summary *s = solver->summary;
    gd_workspace *work = &solver->work;
    if (!scaling->n_varying || gd_gram_noise(s) > 1e-6) return GD_UNSUITED;
    GD_TRY(propose(s, scaling, work, relations));

    if (!gd_resolves(scaling, relations->factor.inverse_norm)) return GD_UNSUITED;
    const bool is_far = s->drift > GD_LARGEST_DRIFT; /* from the shift, as sparse columns can be */
    GD_TRY(refine_links(solver, relations, is_far));
    if (!is_far) GD_TRY(gd_sharpen_links(solver, scaling, relations));

    bool is_exact = true;
    for (int64_t k = 0; k < relations->n_others; k++) {
        const double residual = relations->residuals[k];
        if (!(residual <= gd_allowance(relations, k, scaling->tolerance))) return GD_UNSUITED;
        is_exact &= residual <= GD_COMPUTED_ROUNDING * gd_allowance(relations, k, scaling->scale);
    }
    if (is_exact) return GDCORE_OK;
    if (!solver->callbacks->confirm) return GD_NEEDS_HOST;
    return solver->callbacks->confirm(solver->context, relations);
}

/* One solve: coordinate descent comes near the right faces, and an active-set method finishes.
 *
 * Along a path the last basis is a better start than descent. Descent finishes by itself where a
 * basis would be too dear: for sparse or very many columns, or for a ridge that changes with every
 * solve.
 */
#include "lasso.h"

#include <stdlib.h>
#include <string.h>

#define WORK_PER_SIGNAL_CHECK 3e7
#define FIRM_RIDGE 1e4 /* an inverse norm that a ridge guarantees; up to it, there are no ties */

gd_status gd_prepare_lasso(gd_lasso *p)
{
    const int64_t d = p->columns.size;
    gd_basis *basis = &p->basis;
    gd_workspace *memory = &p->memory;
    gd_workspace before = *memory;
    const double *ridge = p->ridge;
    *memory = (gd_workspace){0};
    double **vectors[] = {&p->l1,       &p->ridge,    &p->scale,    &p->coef,    &p->change,
                          &p->gradient, &p->null,     &p->sides,    &p->weakest, &p->spare[0],
                          &p->spare[1], &p->spare[2], &p->spare[3], &p->spare[4]};
    for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++) *vectors[k] = gd_take(memory, d);
    p->image = gd_take(memory, p->columns.height + 1);
    p->spare_image = gd_take(memory, p->columns.height + 1);
    p->list = gd_take(memory, d);
    p->is_member = gd_take(memory, d / 8 + 1);
    basis->n_candidates = 0;
    if (memory->has_failed) basis->size = 0;

    for (int64_t i = basis->size - 1; i >= 0; i--) {
        const int64_t j = basis->members[i];
        p->is_member[j] = true;
        p->ridge[j] = ridge[j];
        if (p->labels[j] != basis->labels[i]) gd_drop(p, i, p->spare[0]);
    }
    gd_release(&before);
    return gd_taken(memory);
}

void gd_free_lasso(gd_lasso *p)
{
    free(p->basis.r);
    gd_release(&p->memory);
}

void gd_start_lasso(gd_lasso *p, gd_origin origin, const double *coef)
{
    p->origin = origin;
    for (int64_t j = 0; j < p->columns.size; j++) gd_set_coef(p, j, coef[j]);
    p->is_fresh = false;
}

double *gd_cleared(const gd_lasso *p, double *image)
{
    return memset(image, 0, (size_t)(p->columns.height + 1) * sizeof(double));
}

void gd_rebuild_image(gd_lasso *p)
{
    double squares = 0;
    gd_cleared(p, p->image);
    for (int64_t j = 0; j < p->columns.size; j++) {
        if (p->change[j] == 0 || p->norms[j] == 0) continue;
        gd_add_column(p, j, p->change[j], p->image);
        squares += (p->change[j] * p->norms[j]) * (p->change[j] * p->norms[j]);
    }
    p->travel = sqrt(squares);
    p->noise = p->origin.noise + p->columns.noise * p->travel;
}

static double size_of(const gd_lasso *p)
{
    double squares = 0;
    for (int64_t j = 0; j < p->columns.size; j++) {
        if (p->coef[j] == 0 || p->norms[j] == 0) continue;
        const double shrinkage = gd_is_interior(p, j) ? p->l1[j] / p->scale[j] : 0;
        const double own = fabs(p->coef[j]) * p->scale[j] + shrinkage;
        squares += own * own;
    }
    return sqrt(squares);
}

void gd_refresh(gd_lasso *p)
{
    if (p->is_fresh) return;
    gd_rebuild_image(p);
    double rise = 0; /* a quadratic rises by the step times the mean of its slopes at the ends */
    for (int64_t j = 0; j < p->columns.size; j++) {
        p->gradient[j] = p->origin.gradient_low[j] + gd_column_product(p, j, p->image);
        if (p->norms[j] > 0) rise += p->change[j] * (2 * p->origin.gradient[j] + p->gradient[j]);
    }
    p->squares = fmax(p->origin.squares + rise, 0);
    p->size = size_of(p);
    p->is_fresh = true;
}

bool gd_is_tight(const gd_lasso *p, int64_t j, gd_way way)
{
    const double by_chance = p->chance * p->tolerance[j] * sqrt(p->squares);
    const double noise = fmax(p->noise, p->goal), least = GD_EPS * p->size;
    double margin = GD_TIGHT * (noise > least ? noise : least) * p->norms[j] + by_chance;
    if (p->l1[j] > 0 && margin > p->l1[j] / GD_TIGHT) /* a faint penalty still decides */
        margin = fmax(p->l1[j] / GD_TIGHT, p->noise * p->norms[j]);
    return gd_can_move(p, j) && -way.rate <= margin;
}

gd_status gd_poll(gd_lasso *p)
{
    if (p->work < p->work_at_poll + WORK_PER_SIGNAL_CHECK) return GDCORE_OK;
    p->work_at_poll = p->work;
    return gd_interrupted && gd_interrupted() ? GDCORE_INTERRUPTED : GDCORE_OK;
}

gd_status gd_count_step(gd_lasso *p)
{
    if (p->n_steps == p->most_steps) return GD_STALLED;
    p->n_steps++;
    return gd_poll(p);
}

/* Returns the bound that the ridge puts on the inverse's norm. */
static double set_penalties(gd_lasso *p, const double *l1, double l1_factor, const double *ridge,
                            double ridge_factor)
{
    double least_share = 1;
    for (int64_t j = 0; j < p->columns.size; j++) {
        const double own = ridge[j] * ridge_factor, norm = p->norms[j];
        if (own != p->ridge[j] && p->is_member[j]) gd_truncate(p, 0);
        p->l1[j] = l1[j] * l1_factor;
        p->ridge[j] = own;
        p->scale[j] = own == 0 ? norm : sqrt(norm * norm + own);
        if (own < least_share * p->scale[j] * p->scale[j] && gd_can_move(p, j))
            least_share = own / (norm * norm + own);
    }
    return 1 / least_share;
}

/* A coefficient that is within rounding of a bound or of zero belongs there. */
static void snap(gd_lasso *p)
{
    const double least = fmin(fmax(p->noise, 8 * GD_EPS * p->size), GD_EXACT_TOL / 8 * p->size);
    for (int64_t j = 0; j < p->columns.size; j++) {
        if (!gd_is_interior(p, j)) continue;
        const gd_face face = gd_face_of(p, j, p->coef[j]);
        const double x = p->coef[j],
                     end = x - face.lower < face.upper - x ? face.lower : face.upper;
        if (fabs(x - end) * p->scale[j] <= least) gd_set_coef(p, j, end);
    }
}

gd_status gd_solve_lasso(gd_lasso *p, const double *l1, double l1_factor, const double *ridge,
                         double ridge_factor, double goal)
{
    p->inverse_norm = set_penalties(p, l1, l1_factor, ridge, ridge_factor);
    p->goal = goal, p->n_steps = 0;
    memset(p->null, 0, (size_t)p->columns.size * sizeof(double));

    const bool is_firm = p->inverse_norm <= FIRM_RIDGE;
    const bool are_many = p->columns.kind == GD_SPARSE || p->columns.size > p->columns.height;
    gd_status status = GD_UNSUITED;
    if (are_many || !p->basis.size) status = gd_descend_coordinates(p, !(are_many || is_firm));
    if (status == GDCORE_OK && !is_firm) status = gd_probe_ties(p);
    if (status == GD_UNSUITED) status = gd_solve_active_set(p);
    if (status < 0) return status;
    gd_refresh(p);
    snap(p);
    return status;
}

/* Coordinate descent. Where it slows, conjugate gradients take over within the present faces, and
 * their step is projected back onto those (Moré and Toraldo, 1991). */
#include <string.h>

#include "lasso.h"

#define SLOW_SWEEP 0.5       /* the share of the slopes that a slow sweep leaves */
#define ROUND_REDUCTION 1e-2 /* of the slopes in a round, while the faces still change */
#define OF_PENALTY 2e-11     /* the most that a slope may be */
#define LEAST_CURVATURE 1e-13
#define LEAST_NULL_SHARE 1e-6
#define LEAST_RIDGE 1e-12 /* of a column's curvature, that keeps it out of any tie */

typedef struct {
    double worst;      /* slope, over what is allowed */
    int64_t n_changes; /* of face */
} report;

/* A slope that is down to the noise, and well below the penalty if rounding allows that. */
static double allowed_slope(const gd_lasso *p, int64_t j)
{
    const double noise = fmax(p->noise, p->goal) * p->norms[j];
    const double wanted = fmax(OF_PENALTY * p->l1[j], noise / 64);
    const double own = 8 * GD_EPS * (fabs(p->gradient[j]) + p->ridge[j] * fabs(p->change[j]));
    return (p->l1[j] > 0 && wanted < noise ? wanted : noise) + own + DBL_MIN;
}

static void visit(gd_lasso *p, int64_t j, report *r)
{
    p->gradient[j] = p->origin.gradient_low[j] + gd_column_product(p, j, p->image);
    const gd_way way = gd_best_way(p, j);
    if (way.rate <= 0) return;
    const bool is_interior = gd_is_interior(p, j);
    if (!is_interior && way.rate <= p->noise * p->norms[j]) return;
    r->worst = fmax(r->worst, way.rate / allowed_slope(p, j));
    const double before = p->change[j], step = way.rate / (p->scale[j] * p->scale[j]);
    r->n_changes +=
        gd_slide(p, j, gd_face_of(p, j, way.side), way.direction * step) || !is_interior;
    gd_add_column(p, j, p->change[j] - before, p->image);
}

/* product = (Z'Z + ridge) v, for the listed columns. Returns v . product. */
static double multiply(gd_lasso *p, int64_t count, const double *v, double *product)
{
    double *image = gd_cleared(p, p->spare_image);
    for (int64_t i = 0; i < count; i++) gd_add_column(p, p->list[i], v[i], image);
    for (int64_t i = 0; i < count; i++)
        product[i] = gd_column_product(p, p->list[i], image) + p->ridge[p->list[i]] * v[i];
    return gd_active->dot(v, product, count);
}

/* The work of bringing the basis to the listed columns and solving with it. */
static double basis_work(const gd_lasso *p, int64_t count)
{
    if (count >= p->most_members) return INFINITY;
    double n_missing = 0, products = 0, k = (double)count;
    for (int64_t i = 0; i < count; i++) {
        n_missing += !p->is_member[p->list[i]];
        products += p->columns.kind == GD_PRODUCTS ? 0 : gd_column_work(&p->columns, p->list[i]);
    }
    return k * k * (4 + fmin(n_missing, k / 3) / 6) + products * (4 + fmin(n_missing, k / 2));
}

static bool leaves_faces(const gd_lasso *p, int64_t count, const double *step)
{
    for (int64_t i = 0; i < count; i++) {
        const int64_t j = p->list[i];
        if (fabs(step[i]) > fabs(gd_room(p, j, gd_face_of(p, j, p->coef[j]), step[i]))) return true;
    }
    return false;
}

/* Solve for the residual in spare[1], into spare[0]. Steps that have left the faces are of less and
 * less use, so they soon end, unless it `is_probe`. */
static gd_status conjugate_steps(gd_lasso *p, int64_t count, double reduction, bool is_probe,
                                 double most_work)
{
    double *solution = p->spare[0], *residual = p->spare[1], *direction = p->spare[2];
    double *product = p->spare[3], *reciprocals = p->spare[4], energy = 0;
    for (int64_t i = 0; i < count; i++) {
        reciprocals[i] = 1 / (p->scale[p->list[i]] * p->scale[p->list[i]]);
        solution[i] = 0, direction[i] = residual[i] * reciprocals[i];
        energy += residual[i] * direction[i];
    }
    const double goal = reduction * reduction * energy;
    double size = energy; /* of the direction, scaled and squared */
    for (int64_t k = 0, last = INT64_MAX; energy > goal && k < last; k++) {
        if (p->work > most_work) return GD_UNSUITED;
        GD_TRY(gd_count_step(p));
        const double curvature = multiply(p, count, direction, product), before = energy;
        if (!(curvature > LEAST_CURVATURE * size)) break;
        gd_active->axpy(energy / curvature, direction, solution, count);
        gd_active->axpy(-energy / curvature, product, residual, count);
        energy = 0;
        for (int64_t i = 0; i < count; i++) energy += residual[i] * residual[i] * reciprocals[i];
        for (int64_t i = 0; i < count; i++)
            direction[i] = residual[i] * reciprocals[i] + energy / before * direction[i];
        size = energy + size * (energy / before) * (energy / before);
        if (!is_probe && last == INT64_MAX && k % 4 == 3 && leaves_faces(p, count, solution))
            last = 2 * k + 4;
    }
    return GDCORE_OK;
}

static gd_status accelerate(gd_lasso *p, int64_t count, double reduction, double most_work)
{
    double *step = p->spare[0], *slopes = p->sides, *trial = p->spare[2], *product = p->spare[3];
    for (int64_t i = 0; i < count; i++) {
        const int64_t j = p->list[i];
        p->gradient[j] = p->origin.gradient_low[j] + gd_column_product(p, j, p->image);
        p->spare[1][i] = -(slopes[i] = gd_slope(p, j, p->coef[j]));
    }
    GD_TRY(conjugate_steps(p, count, reduction, false, most_work));
    for (double length = 1; length > 1e-3; length /= 3) {
        for (int64_t i = 0; i < count; i++) {
            const int64_t j = p->list[i];
            const double room = gd_room(p, j, gd_face_of(p, j, p->coef[j]), step[i]);
            trial[i] = fabs(length * step[i]) < fabs(room) ? length * step[i] : room;
        }
        if (gd_active->dot(trial, slopes, count) + multiply(p, count, trial, product) / 2 >= 0)
            continue;
        for (int64_t i = 0; i < count; i++)
            gd_slide(p, p->list[i], gd_face_of(p, p->list[i], p->coef[p->list[i]]), trial[i]);
        break;
    }
    return GDCORE_OK;
}

static int64_t keep_interior(gd_lasso *p, int64_t count)
{
    int64_t n_kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (gd_is_interior(p, p->list[i])) p->list[n_kept++] = p->list[i];
    return n_kept;
}

gd_status gd_descend_coordinates(gd_lasso *p, bool only_faces)
{
    const double started = p->work;
    p->is_fresh = false;
    for (double least = INFINITY;;) {
        GD_TRY(gd_count_step(p));
        gd_rebuild_image(p);
        report all = {0};
        int64_t count = 0;
        for (int64_t j = 0; j < p->columns.size; j++) {
            if (gd_can_move(p, j)) visit(p, j, &all);
            if (gd_is_interior(p, j)) p->list[count++] = j;
        }
        if (only_faces && !all.n_changes) return GD_UNSUITED;
        if (all.worst <= 1 || (all.worst < 100 && all.worst >= least)) return GDCORE_OK;
        least = fmin(least, all.worst);

        const double most_work = started + basis_work(p, count) / (only_faces ? 4 : 1);
        const double target = all.n_changes ? fmax(ROUND_REDUCTION * all.worst, 0.5) : 0.5;
        double worst = all.worst, before = INFINITY;
        while (worst > target && worst < SLOW_SWEEP * before && p->work <= most_work) {
            report some = {0};
            for (int64_t i = 0; i < count; i++) visit(p, p->list[i], &some);
            before = worst == all.worst ? INFINITY : worst, worst = some.worst;
        }
        if (p->work > most_work) return GD_UNSUITED;
        if (worst > target)
            GD_TRY(accelerate(p, keep_interior(p, count), target / worst / 2, most_work));
    }
}

/* A random direction, less the part that its product with the curvature gives back, lies along the
 * ties. The steps that this takes grow as the root of the inverse's norm. */
gd_status gd_probe_ties(gd_lasso *p)
{
    int64_t count = 0;
    gd_refresh(p);
    for (int64_t j = 0; j < p->columns.size; j++)
        if (gd_is_interior(p, j) || gd_is_tight(p, j, gd_best_way(p, j))) p->list[count++] = j;
    double *probe = p->sides;
    gd_probe_vector(probe, count);
    for (int64_t i = 0; i < count; i++) probe[i] /= p->scale[p->list[i]];
    multiply(p, count, probe, p->spare[1]);
    const int64_t before = p->n_steps;
    GD_TRY(conjugate_steps(p, count, 1e-10, true, p->work + basis_work(p, count)));

    const double root = fmax((double)(p->n_steps - before) / 12, 1);
    p->inverse_norm = root * root;
    for (int64_t i = 0; i < count; i++) {
        const int64_t j = p->list[i];
        const double left = probe[i] - p->spare[0][i], squares = p->scale[j] * p->scale[j];
        if (fabs(left) * p->scale[j] <= LEAST_NULL_SHARE) continue;
        if (p->ridge[j] > LEAST_RIDGE * squares)
            p->inverse_norm = fmax(p->inverse_norm, squares / p->ridge[j]);
        else
            p->null[j] = left;
    }
    return GDCORE_OK;
}

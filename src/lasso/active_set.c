/* A primal active-set method, after Lawson and Hanson (1974) and Osborne and others (2000).
 *
 * Each round admits columns that break their optimality condition to the basis, and minimises over
 * the members' faces. A member that reaches the end of its face leaves. Every round lowers the
 * objective, so no choice of faces comes twice.
 */
#include <stdlib.h>
#include <string.h>

#include "lasso.h"

#define LEAST_LINK 1e-9     /* of a relation's length; a smaller one is taken for rounding */
#define FAINTEST_LINK 1e-12 /* that is reported, for the host to judge */
#define FIRST_ADMISSIONS 16

/* R'^-1 times the members' slopes. Every change to R keeps it up to date. */
static double *halfway(const gd_lasso *p) { return p->spare[1]; }

static gd_face own_face(const gd_lasso *p, int64_t j) { return gd_face_of(p, j, p->sides[j]); }

/* The multiple of a step at which one of the first `count` members meets the end of its face. */
static double longest_step(const gd_lasso *p, int64_t count, const double *step)
{
    double longest = INFINITY;
    for (int64_t i = 0; i < count; i++) {
        const int64_t j = p->basis.members[i];
        const double own = gd_room(p, j, own_face(p, j), step[i]) / step[i];
        if (step[i] != 0 && own < longest) longest = own;
    }
    return fmax(longest, 0);
}

/* Those that meet the end of their face leave. Returns whether one beyond the basis met its end. */
static bool advance(gd_lasso *p, int64_t count, const double *step, double length)
{
    bool has_met = false;
    for (int64_t i = count - 1; i >= 0; i--) {
        const int64_t j = p->basis.members[i];
        const gd_face face = own_face(p, j);
        const bool is_blocked = step[i] != 0 && gd_room(p, j, face, step[i]) / step[i] <= length;
        if (!gd_slide(p, j, face, step[i] * (is_blocked ? INFINITY : length))) continue;
        if (i < p->basis.size)
            gd_drop(p, i, halfway(p));
        else
            has_met = true;
    }
    p->is_fresh = false;
    return has_met;
}

/* Newton steps. One that is cut short leaves the rest of each slope. */
static void minimise(gd_lasso *p)
{
    double *step = p->spare[0], length = 0;
    while (length < 1) {
        const int64_t k = p->basis.size;
        for (int64_t i = 0; i < k; i++) step[i] = -halfway(p)[i];
        gd_divide(p, step, false);
        length = fmin(longest_step(p, k, step), 1);
        for (int64_t i = 0; i < k; i++) halfway(p)[i] *= 1 - length;
        advance(p, k, step, length);
    }
}

static double link_share(const gd_lasso *p, const gd_candidate *c, int64_t i)
{
    return fabs(c->links[i]) * p->scale[p->basis.members[i]] / c->length;
}

/* Whether the columns are dependent, and the L1 penalty is level along their relation. */
static bool is_tied(const gd_lasso *p, int64_t j, const gd_candidate *c, double slope)
{
    if (!c->links || c->pivot > fmax(c->floor, c->doubt * c->doubt)) return false;
    double total = own_face(p, j).slope, terms = fabs(total);
    for (int64_t i = 0; i < p->basis.size; i++) {
        const double term = c->links[i] * own_face(p, p->basis.members[i]).slope;
        if (link_share(p, c, i) > fmax(LEAST_LINK, c->doubt / c->length))
            total -= term, terms += fabs(term);
    }
    /* Products show a relation only to half the digits, but a slope shows that it is none. */
    const double by_chance = p->chance * c->doubt * sqrt(p->squares);
    return fabs(total) <= LEAST_LINK * terms &&
           (p->columns.kind == GD_DENSE || fabs(slope) <= 16 * p->noise * c->length + by_chance);
}

/* The slope that a column will have once the members are at their minimum. */
static double reduced_slope(const gd_lasso *p, int64_t j, const gd_candidate *c)
{
    return gd_slope(p, j, p->sides[j]) - gd_active->dot(c->column, halfway(p), p->basis.size);
}

static void append(gd_lasso *p, int64_t j, const gd_candidate *c, double slope)
{
    halfway(p)[p->basis.size] = slope / sqrt(c->pivot);
    gd_append(p, j, c);
}

/* A column that depends on the basis can only replace a member. Their relation leaves the fit as it
 * is, so it is followed downhill until one of them stops. */
static gd_status admit(gd_lasso *p, int64_t j, bool *has_changed)
{
    const gd_way way = gd_best_way(p, j);
    p->sides[j] = way.side;
    for (gd_candidate c;;) {
        GD_TRY(gd_examine(p, j, &c));
        const double slope = reduced_slope(p, j, &c);
        const bool is_interior = gd_is_interior(p, j);
        if (!is_interior && -slope * way.direction <= p->noise * p->norms[j]) return GDCORE_OK;
        if (is_tied(p, j, &c, slope)) return GDCORE_OK;
        if (c.pivot > c.floor) {
            append(p, j, &c, slope);
            *has_changed = true;
            return GDCORE_OK;
        }
        /* A member that has just come in could leave at once, and the rounds would cycle. */
        if (fabs(slope) <= p->noise * c.length || (*has_changed && !is_interior)) return GDCORE_OK;

        const int64_t k = p->basis.size;
        double *step = p->spare[0];
        p->basis.members[k] = j;
        step[k] = slope < 0 ? 1 : -1;
        for (int64_t i = 0; i < k; i++) step[i] = -step[k] * c.links[i];
        const double length = longest_step(p, k + 1, step);
        if (!(length * c.floor <= fabs(slope))) /* any curvature would tell on the way */
            return p->columns.kind == GD_DENSE ? GDCORE_OK : GD_UNSUITED;
        *has_changed = true;
        if (advance(p, k + 1, step, length)) return GDCORE_OK;
    }
}

typedef struct {
    double priority;
    int64_t column;
} applicant;

static int by_priority(const void *a, const void *b)
{
    const applicant *x = a, *y = b;
    return x->priority != y->priority ? (x->priority < y->priority) * 2 - 1
                                      : (x->column > y->column) * 2 - 1;
}

/* Those with the steepest slopes go first. At the start, so do all that lie within a face. */
static int64_t list_applicants(const gd_lasso *p, bool is_start, applicant *list)
{
    int64_t count = 0;
    for (int64_t j = 0; j < p->columns.size; j++) {
        if (p->is_member[j] || !gd_can_move(p, j)) continue;
        const double priority = gd_best_way(p, j).rate / p->norms[j];
        if (is_start && gd_is_interior(p, j))
            list[count++] = (applicant){INFINITY, j};
        else if (priority > p->noise)
            list[count++] = (applicant){priority, j};
    }
    qsort(list, (size_t)count, sizeof *list, by_priority);
    return count;
}

static gd_status foresee(gd_lasso *p, const applicant *list, int64_t count)
{
    int64_t columns[GD_SIDES], n = 0;
    for (; n < count && n < GD_SIDES; n++) columns[n] = list[n].column;
    return gd_foresee(p, columns, n);
}

/* Keep the members that the start has within a face, unless a new factor is cheaper. */
static void adopt_start(gd_lasso *p)
{
    double work = 0, k = (double)p->basis.size;
    for (int64_t i = 0; i < p->basis.size; i++)
        work += gd_is_interior(p, p->basis.members[i]) ? 0 : k - (double)i;
    if (work > k * k / 6) gd_truncate(p, 0);
    for (int64_t i = p->basis.size - 1; i >= 0; i--) {
        const int64_t j = p->basis.members[i];
        p->sides[j] = p->coef[j];
        if (!gd_is_interior(p, j)) gd_drop(p, i, halfway(p));
    }
}

static gd_status take_rounds(gd_lasso *p, applicant *list)
{
    double last_drift = INFINITY;
    for (bool is_start = true;; is_start = false) {
        gd_refresh(p);
        const int64_t count = list_applicants(p, is_start, list), k = p->basis.size;
        double drift = 0; /* a relation that was not exact, or rounding, leaves members a slope */
        for (int64_t i = 0; i < k; i++) {
            const int64_t j = p->basis.members[i];
            halfway(p)[i] = gd_slope(p, j, p->sides[j]);
            drift = fmax(drift, fabs(halfway(p)[i]) / p->scale[j]);
        }
        const bool is_unsettled = is_start || (drift > 4 * p->noise && drift < last_drift / 2);
        if (!count && !is_unsettled) return GDCORE_OK;
        gd_divide(p, halfway(p), true);

        /* Until the members have followed a fall in the penalty, most who apply do so in vain. */
        const int64_t most = is_start && count > GD_SIDES ? k : 2 * k + FIRST_ADMISSIONS;
        bool has_changed = is_start;
        for (int64_t i = 0; i < count; i++) {
            if (p->basis.size >= most && list[i].priority < INFINITY) break;
            if (i % GD_SIDES == 0) GD_TRY(foresee(p, list + i, count - i));
            GD_TRY(admit(p, list[i].column, &has_changed));
            GD_TRY(gd_poll(p));
        }
        gd_foresee(p, NULL, 0);
        if (!has_changed && !is_unsettled) return GDCORE_OK;
        last_drift = has_changed ? INFINITY : drift;
        GD_TRY(gd_count_step(p));
        minimise(p);
    }
}

/* Columns that are on the point of moving join the basis for a moment. Those that cannot are tied.
 */
static gd_status find_ties(gd_lasso *p)
{
    const int64_t size = p->basis.size;
    uint64_t random = 1;
    gd_status status = GDCORE_OK;
    for (int64_t j = 0; j < p->columns.size && status == GDCORE_OK; j++) {
        const gd_way way = gd_best_way(p, j);
        gd_candidate c;
        if (p->is_member[j] || !gd_is_tight(p, j, way)) continue;
        if ((status = gd_examine(p, j, &c)) != GDCORE_OK) break;
        p->sides[j] = way.side;
        if (is_tied(p, j, &c, 0)) {
            const double share = (1 + gd_uniform(&random)) / c.length;
            p->null[j] = share;
            for (int64_t i = 0; i < p->basis.size; i++)
                if (link_share(p, &c, i) > FAINTEST_LINK)
                    p->null[p->basis.members[i]] -= share * c.links[i];
        } else if (c.pivot > c.floor) {
            gd_append(p, j, &c);
        }
        status = gd_poll(p);
    }
    p->inverse_norm = gd_basis_inverse_norm(p);
    gd_truncate(p, size);
    return status;
}

gd_status gd_solve_active_set(gd_lasso *p)
{
    applicant *list = malloc((size_t)(1 + p->columns.size) * sizeof *list);
    if (!list) return GDCORE_NO_MEMORY;
    adopt_start(p);
    const gd_status status = take_rounds(p, list);
    free(list);
    return status == GDCORE_OK ? find_ties(p) : status;
}

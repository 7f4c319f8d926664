/* Conjugate gradients on the Schur complement, for a batch of columns at a time.
 *
 * The diagonal is enough of a preconditioner where the levels are well mixed. Where few groups join
 * them, the steps prove slow, and each factor's block of S is then eliminated approximately.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "effects.h"

#define TRIAL_STEPS 5 /* over which the rate of progress is judged */
#define SLOW_STEPS 50 /* take as long as an elimination and the steps that follow it */
#define PATIENCE 20   /* steps without a smaller residual, once its square is near the goal: */
#define NEAR_GOAL 1e12
#define FLAT                                                                                       \
    1e-12 /* a direction with less curvature is a tie, and a step along it would be huge           \
           */
#define each_column for (int c = 0; c < GD_BATCH; c++)

typedef double batch[GD_BATCH];

typedef struct {
    gd_crossing *crossing;
    batch *own, *solution, *best, *residual, *direction, *product;
    batch goals, energies, least; /* squared; the least energy is that of the best solution */
    int64_t ages[GD_BATCH];       /* the steps since then */
} iteration;

/* product = S effects, for the mixed groups. With `own`, every group takes part, and gets its
 * effect for its sums. */
static gd_status multiply(const iteration *it, batch *effects, batch *own)
{
    const gd_crossing *crossing = it->crossing;
    gd_cells cells = crossing->cells;
    cells.effects = *effects, cells.own = own ? *own : NULL,
    cells.groups = own ? NULL : crossing->mixed;
    cells.task.rows.n_rows = own ? crossing->n_groups : crossing->n_mixed;
    const double n_cells = (double)(own ? crossing->n_cells : crossing->n_mixed_cells);
    const int64_t size = crossing->n_levels * GD_BATCH;
    const gd_plan plan = {gd_active->schur_product, gd_add_sums, size,
                          2 * GD_READ_WORK * GD_BATCH * n_cells * cells.n_others,
                          4 * GD_READ_WORK * (double)size};
    return gd_reduce(&plan, &cells.task, crossing->n_threads, *it->product);
}

static void add_edges(const gd_crossing *crossing, batch *effects, batch *product)
{
    const int64_t few = crossing->n_levels - crossing->n_few;
    for (int64_t i = few; i < crossing->n_levels; i++)
        for (int64_t j = few; j < crossing->n_levels; j++) {
            const double weight =
                crossing->edges[i - few][j - few] + crossing->edges[j - few][i - few];
            each_column product[i][c] += weight * (effects[i][c] - effects[j][c]);
        }
}

/* product = the preconditioned residual. */
static void precondition(const iteration *it)
{
    const gd_crossing *crossing = it->crossing;
    for (int k = 0; k < crossing->cells.n_others; k++) {
        const int64_t first = crossing->first_codes[1 + k] - crossing->n_groups;
        const int64_t stop = crossing->first_codes[2 + k] - crossing->n_groups;
        const bool is_eliminated = crossing->eliminations && crossing->eliminations[k].order;
        for (int64_t i = first; i < stop; i++) {
            const double factor = is_eliminated ? 1 : crossing->reciprocals[i];
            each_column it->product[i][c] = factor * it->residual[i][c];
        }
        if (is_eliminated) gd_back_substitute(crossing->eliminations + k, it->product[first]);
    }
}

static void take_dots(int64_t count, batch *a, batch *b, batch dots)
{
    batch sums = {0};
    for (int64_t i = 0; i < count; i++) each_column sums[c] += a[i][c] * b[i][c];
    memcpy(dots, sums, sizeof sums);
}

/* Choose the next direction. Returns how far the worst column is from its goal, as a logarithm. */
static double turn(iteration *it, bool is_fresh)
{
    const int64_t n = it->crossing->n_levels;
    batch energies, carried, kept, is_best;
    double distance = 0;
    precondition(it);
    take_dots(n, it->residual, it->product, energies);
    each_column
    {
        is_best[c] = is_fresh || energies[c] < it->least[c];
        if (is_best[c]) it->least[c] = energies[c];
        it->ages[c] = is_best[c] ? 0 : it->ages[c] + 1;
        /* Near rounding, the steps would wander off along the ties. */
        const bool is_stuck = it->ages[c] > PATIENCE && it->least[c] < NEAR_GOAL * it->goals[c];
        kept[c] = energies[c] > it->goals[c] && !is_stuck;
        carried[c] = kept[c] && !is_fresh ? energies[c] / it->energies[c] : 0;
        if (kept[c]) distance = fmax(distance, log(energies[c] / it->goals[c]));
        it->energies[c] = energies[c];
    }
    for (int64_t i = 0; i < n; i++)
        each_column it->direction[i][c] =
            kept[c] * it->product[i][c] + carried[c] * it->direction[i][c];
    for (int64_t i = 0; i < n; i++)
        each_column it->best[i][c] = is_best[c] ? it->solution[i][c] : it->best[i][c];
    return distance;
}

static gd_status step(iteration *it)
{
    const int64_t n = it->crossing->n_levels;
    batch lengths;
    GD_TRY(multiply(it, it->direction, NULL));
    add_edges(it->crossing, it->direction, it->product);
    take_dots(n, it->direction, it->product, lengths);
    each_column lengths[c] = lengths[c] > FLAT * it->energies[c] ? it->energies[c] / lengths[c] : 0;
    for (int64_t i = 0; i < n; i++) each_column
        {
            it->solution[i][c] += lengths[c] * it->direction[i][c];
            it->residual[i][c] -= lengths[c] * it->product[i][c];
        }
    bool (*interrupted)(void) = it->crossing->cells.task.interrupted;
    return interrupted && interrupted() ? GDCORE_INTERRUPTED : GDCORE_OK;
}

static gd_status eliminate(gd_crossing *crossing)
{
    gd_cells mixed = crossing->cells;
    mixed.groups = crossing->mixed;
    crossing->eliminations = calloc((size_t)mixed.n_others, sizeof(gd_elimination));
    if (!crossing->eliminations) return GDCORE_NO_MEMORY;
    for (int k = 0; k < mixed.n_others; k++) {
        const int64_t *firsts = crossing->first_codes + 1 + k;
        if (firsts[1] - firsts[0] > GD_FEW_LEVELS)
            GD_TRY(gd_eliminate(&mixed, crossing->n_mixed, k, firsts[0] - crossing->n_groups,
                                firsts[1] - firsts[0], crossing->eliminations + k));
    }
    return GDCORE_OK;
}

static gd_status converge(iteration *it, int64_t max_steps, int64_t *n_steps)
{
    double distance = turn(it, true), before = distance;
    for (int64_t k = 1; distance > 0; k++, ++*n_steps) {
        if (k > max_steps) return GD_STALLED;
        GD_TRY(step(it));
        distance = turn(it, false);
        if (k % TRIAL_STEPS || it->crossing->eliminations) continue;
        if (distance * TRIAL_STEPS > SLOW_STEPS * (before - distance) && distance > 0) {
            GD_TRY(eliminate(it->crossing));
            distance = turn(it, true);
        }
        before = distance;
    }
    return GDCORE_OK;
}

static void copy_in(batch *to, const double *from, int64_t n_rows, int64_t pitch, int count)
{
    for (int64_t i = 0; i < n_rows; i++) each_column to[i][c] = c < count ? from[i * pitch + c] : 0;
}

static void copy_out(double *to, batch *from, int64_t n_rows, int64_t pitch, int count)
{
    for (int64_t i = 0; i < n_rows; i++)
        for (int c = 0; c < count; c++) to[i * pitch + c] = from[i][c];
}

static gd_status solve_batch(iteration *it, double *sums, int64_t pitch, int count,
                             int64_t max_steps, int64_t *n_steps)
{
    const int64_t n_groups = it->crossing->n_groups, n = it->crossing->n_levels;
    double *of_levels = sums + n_groups * pitch;
    memset(it->solution, 0, (size_t)n * sizeof(batch));
    copy_in(it->own, sums, n_groups, pitch, count);
    GD_TRY(multiply(it, it->solution, it->own));
    copy_in(it->residual, of_levels, n, pitch, count);
    gd_active->axpy(-1, *it->product, *it->residual, n * GD_BATCH);

    const gd_status status = converge(it, max_steps, n_steps);
    if (status < 0) return status;
    copy_in(it->own, sums, n_groups, pitch, count);
    GD_TRY(multiply(it, it->best, it->own));
    copy_out(sums, it->own, n_groups, pitch, count);
    copy_out(of_levels, it->best, n, pitch, count);
    return status;
}

gd_status gd_solve_effects(gd_crossing *crossing, double *sums, int64_t pitch, int64_t count,
                           double *goals, int64_t max_steps, int64_t *n_steps)
{
    const int64_t n = crossing->n_levels;
    char *memory = gd_allocate((5 * n + crossing->n_groups + 1) * (int64_t)sizeof(batch));
    if (!memory) return GDCORE_NO_MEMORY;
    batch *room =
        (batch *)(memory + -(uintptr_t)memory % sizeof(batch)); /* each in one cache line */
    iteration it = {crossing,     room + 5 * n, room,        room + n,
                    room + 2 * n, room + 3 * n, room + 4 * n};

    gd_status status = GDCORE_OK;
    for (int64_t j = 0; j < count && status >= 0; j += GD_BATCH) {
        const int size = gd_clamp((double)(count - j), GD_BATCH);
        each_column it.goals[c] = fmax(c < size ? goals[j + c] * goals[j + c] : 0, DBL_MIN);
        const gd_status own = solve_batch(&it, sums + j, pitch, size, max_steps, n_steps);
        for (int c = 0; c < size; c++) goals[j + c] = fmax(goals[j + c], sqrt(it.least[c]));
        status = own == GDCORE_OK ? status : own;
    }
    free(memory);
    return status;
}

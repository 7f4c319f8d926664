/* Many fits. Members go to the lanes of a vector, and those that the lanes cannot vouch for to the
 * solver: from their moments where there are any, and else from their rows. What that too cannot
 * finish is left to the host.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "many.h"

#define MOST_GROUPS_PER_ITEM 1024
#define VALUES_PER_ITEM (1 << 17)
#define SIZE_CLASSES 256
#define WINDOWS_PER_ITEM 16 /* each item must first sum one whole window */
#define ERRORS_DETOUR 16    /* the host's time for robust errors, over the solver's for a fit */
#define WIDEST_BASIS 64     /* with fewer rows than so many columns, the host's dual is quicker */
#define MOMENTS_INVERSE_NORM 1e12 /* beyond which their noise would reach the solution */
#define WIDE_INVERSE_NORM 1e5     /* beyond which only the dual keeps every digit of few rows */
#define CORRECTABLE_ACCURACY 1e-5 /* of an inverse; a pass for each variance squares it */
#define SECONDS_PER_REPORT 0.05

typedef struct job {
    gd_members members; /* first, so that a callback can find the rest */
    const gd_objective *objective;
    double *storage_eps;
    void (*fit_item)(struct job *job, int64_t item);
    int64_t per_item, n_items;
    _Atomic int64_t n_begun, n_ended; /* of the items */

    const gd_reporter *reporter;
    pthread_t caller;
    double next_report;
    _Atomic int64_t n_done;
    atomic_int status;
} job;

static gdcore_status advance(gd_members *members, int64_t n_done)
{
    job *job = (void *)members;
    if (n_done) job->n_done += n_done;
    const bool may_report = job->status == GDCORE_OK && pthread_equal(pthread_self(), job->caller);
    if (may_report && gd_seconds() > job->next_report) {
        if (job->reporter->report(job->reporter->context, job->n_done))
            job->status = GDCORE_INTERRUPTED;
        job->next_report = gd_seconds() + SECONDS_PER_REPORT;
    }
    return job->status;
}

static void end_with(job *job, gdcore_status status)
{
    int ok = GDCORE_OK;
    if (status != GDCORE_OK) atomic_compare_exchange_strong(&job->status, &ok, status);
}

/* The solver's route for one member. */

static gd_status find_rank(const gd_solver *solved, bool fit_intercept, int64_t *rank)
{
    const gd_objective objective = {fit_intercept, .rcond = -1};
    gd_solver solver = gd_new_solver(solved->callbacks, solved->context, solved->shape, objective);
    solver.centred = gd_copy_summary(solved->centred, solved->centred->kind);
    const gd_status status = solver.centred ? gd_invert(&solver) : GDCORE_NO_MEMORY;
    *rank = solver.inverse.rank;
    gd_free_solver(&solver);
    return status;
}

/* Centring takes a dimension from the columns only if they span the constant. Few rows always let
 * them, and whether that counts for a fit that does not use it is the host's rule. */
static gd_status find_constant(const gd_solver *solved, bool *has_constant)
{
    const gd_summary *s = solved->summary;
    int64_t rank = solved->inverse.rank, centred_rank = 0;
    for (int64_t j = 0; j < s->n_columns; j++)
        *has_constant |= solved->centred->squares[j] == 0 && s->squares[j] > 0;
    if (*has_constant) return GDCORE_OK;
    if (solved->objective.ridge || solved->objective.rcond >= 0) {
        if (s->n_weighted <= s->n_columns) return GD_NEEDS_HOST;
        GD_TRY(find_rank(solved, false, &rank));
    }
    if (rank < s->n_weighted) GD_TRY(find_rank(solved, true, &centred_rank));
    *has_constant = centred_rank < rank;
    return GDCORE_OK;
}

static bool is_robust(const gd_members *m) { return m->errors > GD_CLASSICAL; }

static gd_status record_errors(const gd_members *m, int64_t k, gd_solver *solver, double noise)
{
    const int64_t d = solver->summary->n_columns;
    double *variances = gd_take(&solver->work, 1 + d);
    GD_TRY(gd_taken(&solver->work));
    GD_TRY(gd_unit_variances(solver, variances));
    m->fits.intercept_std_error[k] = sqrt(noise * variances[0]);
    for (int64_t j = 0; j < d; j++) m->fits.std_errors[k * d + j] = sqrt(noise * variances[1 + j]);
    return GDCORE_OK;
}

static gd_status record(const gd_members *m, int64_t k, gd_solver *solver)
{
    const gd_summary *s = solver->summary;
    const int64_t d = s->n_columns;
    gd_figures figures = {
        .weight = s->weight,
        .residual_squares = solver->iterate.residual_squares[0],
        .centred_squares = solver->centred->squares[d],
        .squares = s->squares[d],
        .rank = solver->inverse.rank,
        .n_weighted = s->n_weighted,
        .has_constant = m->fit_intercept,
    };
    /* Without rows to spare, the standard errors are all NaN. */
    const int64_t df_resid = s->n_weighted - figures.rank - m->fit_intercept;
    if (is_robust(m) && df_resid > 0) return GD_NEEDS_HOST;
    if (!m->fit_intercept) GD_TRY(find_constant(solver, &figures.has_constant));
    if (m->errors && df_resid > 0)
        GD_TRY(record_errors(m, k, solver, figures.residual_squares / (double)df_resid));

    double *parameters = gd_take(&solver->work, 1 + d);
    GD_TRY(gd_taken(&solver->work));
    gd_unshift(&solver->iterate, parameters, NULL);
    m->fits.intercept[k] = parameters[0];
    for (int64_t j = 0; j < d; j++) {
        const double coef = m->fits.coef[k * d + j] = parameters[1 + j];
        figures.penalty += m->ridge ? m->ridge[j] * coef * coef : 0;
    }
    gd_record(m, k, figures);
    return GDCORE_OK;
}

/* Fewer rows than columns are solved here by their relations, but by `fit` through the dual. */
static bool matches_dual(const gd_solver *solver)
{
    const gd_inverse *inverse = &solver->inverse;
    const gd_relations *relations = &inverse->ties.relations;
    if (solver->summary->n_weighted >= solver->summary->n_columns || !inverse->is_restricted)
        return true;
    const double norm = fmax(inverse->norm, relations->factor.inverse_norm);
    return fmax(norm, relations->cancellation * relations->cancellation) <= WIDE_INVERSE_NORM;
}

static gd_status solve(const job *job, int64_t k, gd_solver solver, double most_inverse_norm)
{
    gd_status status = gd_solve(&solver);
    if (status == GDCORE_OK) {
        const bool is_exact = solver.inverse.norm <= most_inverse_norm && matches_dual(&solver);
        status = is_exact ? record(&job->members, k, &solver) : GD_UNSUITED;
    }
    gd_free_solver(&solver);
    return status;
}

static void ask_accuracy(gd_solver *solver, double accuracy)
{
    solver->accuracy = accuracy;
    solver->first = gd_first_kind(solver);
}

static gd_status fit_moments(const job *job, int64_t k, const gd_moments *moments)
{
    const int64_t d = job->members.rows.x.n_columns;
    gd_moment_source source = {*moments, d, job->storage_eps, gd_allocate((d + 2) * 16)};
    if (!source.spare) return GDCORE_NO_MEMORY;
    const gd_shape shape = {(double)d + 2, d, 1, -1, 1};
    gd_solver solver = gd_new_solver(&gd_moment_passes, &source, shape, *job->objective);
    if (job->members.errors) ask_accuracy(&solver, CORRECTABLE_ACCURACY);
    const gd_status status = solve(job, k, solver, MOMENTS_INVERSE_NORM);
    free(source.spare);
    return status;
}

/* A view of some rows. If x has a list of columns, `columns` must have room for another. */
static gdcore_rows rows_between(gdcore_rows rows, int64_t start, int64_t stop, const void **columns)
{
    for (int64_t j = 0; rows.x.columns && j < rows.x.n_columns; j++)
        columns[j] = gd_column(&rows.x, j) + start * rows.x.row_stride;
    if (rows.x.columns) rows.x.columns = columns;
    rows.x.data = (const char *)rows.x.data + start * rows.x.row_stride;
    rows.y.data = (const char *)rows.y.data + start * rows.y.row_stride;
    if (rows.weights) rows.weights += start;
    rows.n_rows = stop - start;
    return rows;
}

static gd_status fit_rows(const job *job, int64_t k, int64_t start, int64_t stop)
{
    const gd_members *m = &job->members;
    const int64_t n = stop - start, d = m->rows.x.n_columns, pitch = (n + 7) / 8 * 8;
    if (n * (d + 2) > gd_limits.member_values || (n < d && d > WIDEST_BASIS)) return GD_NEEDS_HOST;
    if (is_robust(m) && !m->rows.weights && n > d + 1) return GD_NEEDS_HOST;

    const bool is_copied = m->order || m->half_life;
    double *room = malloc((size_t)(d + 2) * (size_t)(is_copied ? pitch : 1) * sizeof(double));
    if (!room) return GDCORE_NO_MEMORY;
    gd_block block = {.n_threads = 1, .storage_eps = job->storage_eps};
    gd_status status = GDCORE_OK;
    if (is_copied) {
        status = gd_active->gather(m, start, stop, room, pitch);
        block.task.rows = (gdcore_rows){
            .n_rows = n,
            .x = {room + pitch, NULL, GDCORE_FLOAT64, d, 8, pitch * 8},
            .y = {room + (1 + d) * pitch, NULL, GDCORE_FLOAT64, 1, 8, 0},
            .weights = m->rows.weights || m->half_life ? room : NULL,
        };
    } else {
        block.task.rows = rows_between(m->rows, start, stop, (const void **)room);
    }
    gd_solver solver = gd_new_block_solver(&block, *job->objective);
    if (m->errors) ask_accuracy(&solver, n > d + 1 ? GD_FACTOR_ACCURACY : CORRECTABLE_ACCURACY);
    if (status == GDCORE_OK)
        status = solve(job, k, solver, INFINITY);
    else if (status == GDCORE_INVALID)
        status = GD_NEEDS_HOST; /* which names the bad value */
    free(room);
    return status;
}

static gdcore_status fall_back(gd_members *m, int64_t k, int64_t start, int64_t stop,
                               const gd_moments *moments)
{
    const job *job = (void *)m;
    gd_leave_unfitted(m, k);
    gd_status status = moments ? fit_moments(job, k, moments) : GD_UNSUITED;
    if (status != GDCORE_OK && start < stop) status = fit_rows(job, k, start, stop);
    if (status == GDCORE_NO_MEMORY) return GDCORE_NO_MEMORY;
    const bool has_no_weight = status == GDCORE_INVALID || start == stop;
    if (status != GDCORE_OK && !has_no_weight) m->fits.outcome[k] = GD_LEFT_TO_HOST;
    return advance(m, 0);
}

/* Groups. */

static bool suits_lanes(const gd_members *m, double n_rows)
{
    const double width = (double)gd_width(&m->rows);
    const double work = (n_rows + width / 4) * width * (width + 48);
    return n_rows > 0 && work <= gd_limits.lane_work * (is_robust(m) ? ERRORS_DETOUR : 1);
}

/* Sizes in one class differ by at most an eighth. */
static int size_class(int64_t size)
{
    const int halvings = size < 16 ? 0 : 60 - __builtin_clzll((uint64_t)size);
    return 8 * halvings + (int)(size >> halvings);
}

/* A counting sort puts groups of like size in one vector. */
static void fit_some_groups(job *job, int64_t item)
{
    gd_members *m = &job->members;
    const int64_t first = item * job->per_item;
    const int count = gd_clamp((double)(m->n_groups - first), (int)job->per_item);
    int classes[MOST_GROUPS_PER_ITEM], places[1 + SIZE_CLASSES] = {0};
    int64_t chosen[MOST_GROUPS_PER_ITEM], tallest = 0;
    for (int64_t k = first; k < first + count; k++) {
        if (job->status != GDCORE_OK) return;
        const int64_t size = m->fits.n_rows[k] = m->stops[k] - m->starts[k];
        classes[k - first] = suits_lanes(m, (double)size) ? size_class(size) : -1;
        if (classes[k - first] < 0) {
            end_with(job, fall_back(m, k, m->starts[k], m->stops[k], NULL));
        } else {
            places[1 + classes[k - first]]++;
            tallest = size > tallest ? size : tallest;
        }
    }
    for (int c = 0; c < SIZE_CLASSES; c++) places[1 + c] += places[c];
    for (int i = 0; i < count; i++)
        if (classes[i] >= 0) chosen[places[classes[i]]++] = first + i;
    if (tallest) end_with(job, gd_active->fit_groups(m, chosen, places[SIZE_CLASSES], tallest));
    advance(m, count);
}

/* Windows. */

static void fit_some_windows(job *job, int64_t item)
{
    gd_members *m = &job->members;
    const int64_t first = item * job->per_item, n_places = m->stops[m->n_groups - 1];
    const int64_t last = n_places - first < job->per_item ? n_places : first + job->per_item;
    int64_t group = 0;
    for (int64_t high = m->n_groups - 1; group < high;) {
        const int64_t middle = (group + high) / 2;
        if (m->stops[middle] > first)
            high = middle;
        else
            group = middle + 1;
    }
    end_with(job, gd_active->fit_windows(m, group, first, last));
}

/* Items may differ greatly in time, so a caller that has no more goes on reporting. */
static void run_item(void *context, int64_t item)
{
    job *job = context;
    job->n_begun++;
    if (job->status == GDCORE_OK) job->fit_item(job, item);
    job->n_ended++;
    if (job->n_begun < job->n_items || !pthread_equal(pthread_self(), job->caller)) return;
    for (const double since = gd_seconds(); job->n_ended < job->n_items;) {
        gd_rest(gd_seconds() - since);
        advance(&job->members, 0);
    }
}

/* Cut the members into items, and fit those on the threads. */
static void fit_all(job *job, int n_threads)
{
    const gd_members *m = &job->members;
    double n_places = 0, longest = 0;
    for (int64_t k = 0; k < m->n_groups; k++) {
        const double size = (double)(m->stops[k] - m->starts[k]);
        n_places += size;
        longest = size > longest ? size : longest;
    }
    const double count = m->window ? n_places : (double)m->n_groups, width = gd_width(&m->rows);
    const double work = (n_places * (width + 16) + count * width * (width + 32)) * 4 * width;
    n_threads = gd_has_openmp() ? gd_clamp(work / GD_WORK_PER_THREAD, n_threads) : 1;

    double per_item;
    if (m->window) {
        const double wanted = fmax(WINDOWS_PER_ITEM * fmin((double)m->window, longest),
                                   VALUES_PER_ITEM / (width * width));
        per_item = count / n_threads / ceil(count / n_threads / wanted);
    } else {
        const double height = n_places / count,
                     unit = suits_lanes(m, height) ? gd_active->lanes : 1;
        per_item = fmin(VALUES_PER_ITEM / (width * (height + width)), count / n_threads);
        per_item = fmin(ceil(per_item / unit) * unit, MOST_GROUPS_PER_ITEM);
    }
    job->per_item = (int64_t)ceil(per_item);
    job->n_items = (int64_t)ceil(count / (double)job->per_item);
    job->fit_item = m->window ? fit_some_windows : fit_some_groups;
    gd_parallel_for(job->n_items, run_item, job, n_threads, work);
}

gdcore_status gd_fit_members(const gd_members *members, const gd_block *block,
                             const gd_objective *objective, const gd_reporter *reporter)
{
    const int64_t d = block->task.rows.x.n_columns;
    double *storage_eps = gd_allocate((1 + 3 * d) * 8);
    if (!storage_eps) return GDCORE_NO_MEMORY;
    double *rcond = storage_eps + d, *rounding = rcond + d;
    for (int64_t j = 0; j < d; j++) {
        storage_eps[j] = block->storage_eps ? block->storage_eps[j] : block->eps;
        rcond[j] = gd_rcond(objective, storage_eps[j]);
        rounding[j] = gd_rounding(storage_eps[j]);
    }
    job job = {*members,       objective,
               storage_eps,    .reporter = reporter,
               pthread_self(), gd_seconds() + SECONDS_PER_REPORT};
    gd_members *m = &job.members;
    m->rows = block->task.rows;
    m->fit_intercept = objective->fit_intercept;
    m->ridge = objective->ridge, m->rcond = rcond, m->rounding = rounding;
    m->fall_back = fall_back, m->advance = advance;

    if (m->n_groups) fit_all(&job, block->n_threads);
    free(storage_eps);
    return job.status;
}

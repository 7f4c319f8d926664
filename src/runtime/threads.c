/* Ordered parallel reduction.
 *
 * The rows are cut into parts, and the parts' sums merge along a fixed binary tree. Threads
 * take parts as they come free, and whichever finishes a pair second merges it. The result
 * depends on the number of parts alone, never on timing or on how many threads really ran.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#include "runtime.h"

#define WORK_PER_THREAD 3e5 /* less than this does not repay waking a thread */
#define WORK_PER_PART 2e7
#define WORK_PER_POLL 1e9   /* some tens of milliseconds */
#define SHORT_WORK 3e8      /* about a time slice of the scheduler's */
#define WAKING_SECONDS 3e-4 /* a worker that was merely asleep is later by less */
#define MAX_PARTS_PER_THREAD 8

typedef struct {
    double *sums;
    atomic_int arrivals; /* at the merge that has this part as its right side */
} part;

typedef struct {
    const gd_plan *plan;
    const gd_task *task;
    pthread_t caller;
    atomic_int status;
} pass;

static atomic_int n_busy; /* threads inside parallel passes, over all callers */
static atomic_bool has_workers, has_lost_workers;
static _Atomic double alone_until; /* see `judge_team` */

#ifdef _OPENMP
bool gd_has_openmp(void) { return true; }
int gd_max_threads(void) { return omp_get_max_threads(); }
#else
bool gd_has_openmp(void) { return false; }
int gd_max_threads(void) { return 1; }
#endif

/* A child would wait for ever on OpenMP's workers, which fork does not copy. GCC's runtime can
 * retire them first, and touches only the forking thread's own. With any other, the child keeps to
 * one thread. */
#ifdef GD_PAUSE_BEFORE_FORK
static void before_fork(void) { omp_pause_resource_all(omp_pause_soft); }
static void in_child(void) { n_busy = 0; }
#else
static void before_fork(void) {}
static void in_child(void) { has_lost_workers = atomic_load(&has_workers); }
#endif

void gd_watch_forks(void) { pthread_atfork(before_fork, NULL, in_child); }

static int clamp(double value, int most)
{
    return value < 1 ? 1 : value > most ? most : (int)value;
}

/* Parts hold equal shares of the rows or, if sparse, of rows plus stored values. */
static int64_t first_row(const gd_task *task, int k, int n_parts)
{
    const int64_t n_rows = task->rows.n_rows;
    if (k == n_parts) return n_rows;
    if (!task->csr) return n_rows * k / n_parts / 16 * 16;
    const int64_t share =
        (n_rows + gd_row_start(task->csr, n_rows) - gd_row_start(task->csr, 0)) * k / n_parts;
    int64_t low = 0, high = n_rows;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (middle + gd_row_start(task->csr, middle) - gd_row_start(task->csr, 0) < share)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void run_rows(pass *pass, int64_t start, int64_t stop, double *sums)
{
    const gd_task *task = pass->task;
    const bool is_long = pass->plan->work > WORK_PER_POLL;
    const double share = WORK_PER_POLL / (pass->plan->work + 1) * (double)task->rows.n_rows;
    const int64_t stretch = is_long ? ((int64_t)share / 128 + 1) * 128 : stop - start;
    for (; start < stop && pass->status == GDCORE_OK; start += stretch) {
        if (!pass->plan->kernel(task, start, stop - start < stretch ? stop : start + stretch, sums))
            pass->status = GDCORE_NO_MEMORY;
        else if (is_long && task->interrupted && pthread_equal(pthread_self(), pass->caller) &&
                 task->interrupted())
            pass->status = GDCORE_INTERRUPTED;
    }
}

static void run_part(pass *pass, part *parts, int k, int n_parts)
{
    const gd_plan *plan = pass->plan;
    if (k > 0 && !(parts[k].sums = calloc((size_t)plan->size, sizeof(double))))
        pass->status = GDCORE_NO_MEMORY;
    run_rows(pass, first_row(pass->task, k, n_parts), first_row(pass->task, k + 1, n_parts),
             parts[k].sums);
    for (int span = 1; span < n_parts; span *= 2) {
        const int left = k & ~(2 * span - 1), right = left + span;
        if (right >= n_parts) continue;
        if (atomic_fetch_add(&parts[right].arrivals, 1) == 0) break;
        if (pass->status == GDCORE_OK &&
            !plan->merge(pass->task, parts[left].sums, parts[right].sums, plan->size))
            pass->status = GDCORE_NO_MEMORY;
        free(parts[right].sums);
    }
}

static double seconds_on(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* When the other cores are taken, as by a BLAS pool that spins after its call, a short pass waits
 * a whole time slice for its workers. Such passes then run alone, for long enough that the next
 * try wastes little. */
static void judge_team(double started, double time_alone)
{
    const double now = seconds_on(CLOCK_MONOTONIC), loss = now - started - time_alone;
    if (loss > WAKING_SECONDS) alone_until = now + (loss < 0.01 ? 50 * loss : 0.5);
}

static void run_team(pass *pass, part *parts, int n_parts, int team)
{
    const bool is_judged = pass->plan->work < SHORT_WORK;
    const double started = is_judged ? seconds_on(CLOCK_MONOTONIC) : 0;
    if (team == 1 || has_lost_workers || (is_judged && started < alone_until)) {
        for (int k = 0; k < n_parts; k++) run_part(pass, parts, k, n_parts);
        return;
    }
    has_workers = true;
    double time_alone = 0; /* judged from the first part */
#ifdef _OPENMP
#pragma omp parallel for num_threads(team) schedule(dynamic)
#endif
    for (int k = 0; k < n_parts; k++) {
        const double before = is_judged && k == 0 ? seconds_on(CLOCK_THREAD_CPUTIME_ID) : 0;
        run_part(pass, parts, k, n_parts);
        if (is_judged && k == 0)
            time_alone = n_parts * (seconds_on(CLOCK_THREAD_CPUTIME_ID) - before);
    }
    if (is_judged) judge_team(started, time_alone);
}

gdcore_status gd_reduce(const gd_plan *plan, const gd_task *task, int n_threads, double *sums)
{
    memset(sums, 0, (size_t)plan->size * sizeof(double));
    const int limit = n_threads > 0 ? n_threads : gd_max_threads();
    const int wanted =
        gd_has_openmp() ? clamp(plan->work / (WORK_PER_THREAD + 2 * plan->merge_work), limit) : 1;
    pass pass = {plan, task, pthread_self(), GDCORE_OK};
    if (wanted == 1) {
        run_rows(&pass, 0, task->rows.n_rows, sums);
        return pass.status;
    }

    /* Spare parts let a free thread cover for one that shares its core. */
    const int n_parts =
        wanted *
        clamp(plan->work / wanted / (WORK_PER_PART + 100 * plan->merge_work), MAX_PARTS_PER_THREAD);
    part *parts = calloc((size_t)n_parts, sizeof *parts);
    if (!parts) return GDCORE_NO_MEMORY;
    parts[0].sums = sums;

    /* Concurrent callers share the cores instead of each taking all of them. */
    const int cores = limit > gd_max_threads() ? limit : gd_max_threads();
    int busy = atomic_load(&n_busy), team;
    do team = clamp(cores - busy, wanted);
    while (!atomic_compare_exchange_weak(&n_busy, &busy, busy + team));

    run_team(&pass, parts, n_parts, team);
    atomic_fetch_sub(&n_busy, team);
    free(parts);
    return pass.status;
}

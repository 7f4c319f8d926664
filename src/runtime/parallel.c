/* A parallel loop that shares the cores with other callers and other libraries. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "runtime.h"

#define WORK_PER_NEW_THREAD 3e6 /* less than this does not repay starting one */
#define SHORT_WORK 3e8          /* about a time slice of the scheduler's */
#define WAKING_SECONDS 3e-4     /* a worker that was merely asleep is later by less */

typedef struct {
    gd_body *body;
    void *context;
    int64_t count;
    _Atomic int64_t next;
    bool is_timed;
    double first_seconds; /* of the processor, on item 0 */
} loop;

static atomic_int n_busy;          /* threads inside parallel loops, over all callers */
static _Atomic double alone_until; /* see `judge_team` */

static void in_child(void) { n_busy = 0; }

void gd_watch_forks(void)
{
    gd_watch_team();
    pthread_atfork(NULL, NULL, in_child);
}

static double seconds_on(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

double gd_seconds(void) { return seconds_on(CLOCK_MONOTONIC); }

void gd_rest(double seconds_waited)
{
    const struct timespec millisecond = {0, 1000000};
    seconds_waited < 0.01 ? sched_yield() : nanosleep(&millisecond, NULL);
}

static void take_items(void *context)
{
    loop *loop = context;
    for (int64_t k; (k = loop->next++) < loop->count;) {
        const bool is_timed = loop->is_timed && k == 0;
        const double before = is_timed ? seconds_on(CLOCK_THREAD_CPUTIME_ID) : 0;
        loop->body(loop->context, k);
        if (is_timed) loop->first_seconds = seconds_on(CLOCK_THREAD_CPUTIME_ID) - before;
    }
}

/* When the other cores are taken, as by a BLAS pool that spins after its call, a short loop waits
 * a whole time slice for its workers. Such loops then run alone, for long enough that the next
 * try wastes little. */
static void judge_team(double started, double time_alone)
{
    const double now = gd_seconds(), loss = now - started - time_alone;
    if (loss > WAKING_SECONDS) alone_until = now + (loss < 0.01 ? 50 * loss : 0.5);
}

/* Concurrent callers share the cores instead of each taking all of them. */
static int reserve_threads(int wanted)
{
    const int cores = wanted > gd_max_threads() ? wanted : gd_max_threads();
    int busy = atomic_load(&n_busy), team;
    do team = gd_clamp(cores - busy, wanted);
    while (!atomic_compare_exchange_weak(&n_busy, &busy, busy + team));
    return team;
}

void gd_parallel_for(int64_t count, gd_body *body, void *context, int n_threads, double work)
{
    const bool is_short = work < SHORT_WORK;
    const double started = is_short ? gd_seconds() : 0;
    if (!gd_has_pool()) n_threads = gd_clamp(work / WORK_PER_NEW_THREAD, n_threads);
    const int team = reserve_threads(is_short && started < alone_until ? 1 : n_threads);

    loop loop = {
        .body = body, .context = context, .count = count, .is_timed = is_short && team > 1};
    gd_run_team(team, take_items, &loop);
    if (loop.is_timed) judge_team(started, (double)count * loop.first_seconds);
    atomic_fetch_sub(&n_busy, team);
}

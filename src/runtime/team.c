/* A team of threads that neither ends nor hangs the host process.
 *
 * OpenMP keeps a pool of workers for each thread that has led a team. Two things about it need
 * care. The runtime ends the process if it cannot start a worker, so a team grows only after a
 * trial. And fork does not copy the workers, so a child would wait on them for ever; a process
 * that may hold such a pool starts threads of its own.
 */
#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#include "runtime.h"

#ifdef _OPENMP

#define FORKED_WITHOUT_EXEC 0x40 /* Linux's PF_FORKNOEXEC */

static bool pool_may_be_stale;
static _Thread_local int n_pooled; /* workers of this thread's last team, which OpenMP keeps */

bool gd_has_openmp(void) { return true; }
int gd_max_threads(void) { return omp_get_max_threads(); }
bool gd_has_pool(void) { return !pool_may_be_stale; }

/* What OpenMP gives a worker: kilobytes, unless a letter names the unit. Zero is the default. */
static size_t worker_stack_size(void)
{
    static const char units[] = "BKMG";
    const char *text = getenv("OMP_STACKSIZE") ? getenv("OMP_STACKSIZE") : getenv("GOMP_STACKSIZE");
    size_t size = 0;
    char letter = 'K';
    if (text) sscanf(text, "%zu %c", &size, &letter);
    const char *unit = strchr(units, toupper(letter));
    return unit ? size << 10 * (unit - units) : 0;
}

typedef struct {
    gd_member *member;
    void *context;
    pthread_mutex_t gate; /* keeps every thread alive until all have started */
} crew;

static void *serve(void *argument)
{
    crew *crew = argument;
    pthread_mutex_lock(&crew->gate);
    pthread_mutex_unlock(&crew->gate);
    if (crew->member) crew->member(crew->context);
    return NULL;
}

/* Run `member`, if any, here and on up to `count` new threads. Returns how many started. */
static int run_on_new_threads(int count, gd_member *member, void *context)
{
    crew crew = {member, context, PTHREAD_MUTEX_INITIALIZER};
    pthread_t *threads = malloc((size_t)count * sizeof *threads);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, worker_stack_size()); /* ignored if too small */
    /* The C library keeps a trial's stacks for reuse, but only if they are large enough, and LLVM's
     * runtime asks for a little more than it was told to. */
    size_t stack_size;
    pthread_attr_getstacksize(&attributes, &stack_size);
    pthread_attr_setstacksize(&attributes, stack_size + stack_size / 16);

    int n_started = 0;
    pthread_mutex_lock(&crew.gate);
    while (threads && n_started < count &&
           pthread_create(&threads[n_started], &attributes, serve, &crew) == 0)
        n_started++;
    pthread_mutex_unlock(&crew.gate);
    if (member) member(context);
    for (int k = 0; k < n_started; k++) pthread_join(threads[k], NULL);

    pthread_attr_destroy(&attributes);
    free(threads);
    return n_started;
}

/* The most workers, up to `wanted`, that OpenMP can safely be asked for. The trial takes one
 * thread more, since the last may count against a limit for a moment after it is joined. */
static int affordable_workers(int wanted)
{
    if (wanted <= n_pooled) return wanted;
    const int n_started = run_on_new_threads(wanted - n_pooled + 1, NULL, NULL);
    return n_started ? n_pooled + n_started - 1 : n_pooled;
}

void gd_run_team(int size, gd_member *member, void *context)
{
    if (omp_in_parallel()) size = 1; /* the host's own team holds the cores */
    if (size > 1 && pool_may_be_stale) {
        run_on_new_threads(size - 1, member, context);
    } else if (size > 1 && (size = 1 + affordable_workers(size - 1)) > 1) {
#pragma omp parallel num_threads(size)
        {
            if (omp_get_thread_num() == 0) n_pooled = omp_get_num_threads() - 1;
            member(context);
        }
    } else {
        member(context);
    }
}

/* GCC's runtime can retire the forking thread's pool, so that the child starts afresh. That waits
 * for the workers, so it is done only for a pool that is known to be alive, and OpenMP forbids it
 * inside a parallel region. */
static _Thread_local bool has_retired_pool;

static void before_fork(void)
{
#ifdef GD_PAUSE_BEFORE_FORK
    has_retired_pool =
        n_pooled && omp_get_level() == 0 && omp_pause_resource_all(omp_pause_soft) == 0;
#endif
    if (has_retired_pool) n_pooled = 0;
}

static void in_child(void)
{
    pool_may_be_stale = !has_retired_pool;
    n_pooled = 0;
}

/* Whether a fork made this process before gdcore was loaded. See proc_pid_stat(5). */
static bool was_forked(void)
{
    char line[512] = "";
    FILE *file = fopen("/proc/self/stat", "r");
    if (!file) return false;
    const char *after_name = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    unsigned flags = 0;
    if (after_name) sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u", &flags);
    return flags & FORKED_WITHOUT_EXEC;
}

void gd_watch_team(void)
{
    pool_may_be_stale = was_forked();
    pthread_atfork(before_fork, NULL, in_child);
}

#else

bool gd_has_openmp(void) { return false; }
int gd_max_threads(void) { return 1; }
bool gd_has_pool(void) { return false; }
void gd_watch_team(void) {}

void gd_run_team(int size, gd_member *member, void *context)
{
    (void)size;
    member(context);
}

#endif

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

#include "runtime.h"

#define WORK_PER_PART 2e7
#define WORK_PER_POLL 1e9 /* some tens of milliseconds */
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
    part *parts;
    int n_parts;
} pass;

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

static void run_part(void *context, int64_t item)
{
    pass *pass = context;
    part *parts = pass->parts;
    const int k = (int)item, n_parts = pass->n_parts;
    const gd_plan *plan = pass->plan;
    if (k > 0 && !(parts[k].sums = gd_allocate(plan->size * (int64_t)sizeof(double))))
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

gdcore_status gd_reduce(const gd_plan *plan, const gd_task *task, int n_threads, double *sums)
{
    memset(sums, 0, (size_t)plan->size * sizeof(double));
    const int limit = !gd_has_openmp() ? 1 : n_threads > 0 ? n_threads : gd_max_threads();
    const int wanted = gd_clamp(plan->work / (GD_WORK_PER_THREAD + 2 * plan->merge_work), limit);
    pass pass = {.plan = plan, .task = task, .caller = pthread_self()};
    if (wanted == 1) {
        run_rows(&pass, 0, task->rows.n_rows, sums);
        return pass.status;
    }

    /* Spare parts let a free thread cover for one that shares its core. */
    const double part_work = WORK_PER_PART + 100 * plan->merge_work;
    pass.n_parts = wanted * gd_clamp(plan->work / wanted / part_work, MAX_PARTS_PER_THREAD);
    if (!(pass.parts = calloc((size_t)pass.n_parts, sizeof *pass.parts))) return GDCORE_NO_MEMORY;
    pass.parts[0].sums = sums;
    gd_parallel_for(pass.n_parts, run_part, &pass, wanted, plan->work);
    free(pass.parts);
    return pass.status;
}

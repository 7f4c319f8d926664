/* The fused gradient of a row-major matrix.
 *
 * A group is LANES rows from distant places, so that several memory streams run. One sweep
 * takes the dot products of a new group and adds the group before it, still in cache, to the
 * gradient. Memory is therefore never idle.
 */
#include "gradient.h"

/* Groups summed before the partial gradient is set aside, which bounds rounding error. */
#define GROUPS_PER_SUM 1024

/* What the loop needs for LANES columns. The last slot overlaps its neighbour rather than read
 * past the row; its repeated lanes have zero coefficients and their gradient is dropped. */
typedef struct {
    vec shift, coef[MAX_TARGETS], gradient[MAX_TARGETS];
} slot;

typedef struct {
    const char *fresh, *cached; /* first row of each group */
    ptrdiff_t gap;              /* bytes between the rows of a group */
    vec dots[MAX_TARGETS][LANES], residuals[MAX_TARGETS][LANES];
} groups;

INLINE vec read_shifted(form f, const char *at, const slot *slot)
{
    return f.shifted ? read_run(at, f.type) - slot->shift : read_run(at, f.type);
}

INLINE void visit_slot(form f, bool dot, bool update, groups *g, slot *slot, ptrdiff_t offset)
{
    if (dot)
        unrolled_for (int k = 0; k < LANES; k++) {
            const vec x = read_shifted(f, g->fresh + k * g->gap + offset, slot);
            unrolled_for (int t = 0; t < f.n_targets; t++)
                g->dots[t][k] = madd(x, slot->coef[t], g->dots[t][k]);
        }
    if (update) {
        vec sum[MAX_TARGETS];
        unrolled_for (int k = 0; k < LANES; k++) {
            const vec x = read_shifted(f, g->cached + k * g->gap + offset, slot);
            unrolled_for (int t = 0; t < f.n_targets; t++)
                sum[t] = k ? madd(x, g->residuals[t][k], sum[t]) : x * g->residuals[t][k];
        }
        unrolled_for (int t = 0; t < f.n_targets; t++) slot->gradient[t] += sum[t];
    }
}

INLINE void sweep(form f, bool dot, bool update, groups *g, slot *slots, int64_t d)
{
    unrolled_for (int t = 0; t < f.n_targets; t++)
        unrolled_for (int k = 0; k < LANES; k++) g->dots[t][k] = (vec){0};
    for (int64_t j = 0; j < d - LANES; j += LANES)
        visit_slot(f, dot, update, g, slots++, j * size_of(f.type));
    visit_slot(f, dot, update, g, slots, (d - LANES) * size_of(f.type));
}

INLINE void run_groups(form f, const job *job, slot *slots, int64_t first, int64_t last,
                       int64_t gap)
{
    const gdcore_matrix x = job->task->rows.x;
    target targets[MAX_TARGETS];
    tally tallies[MAX_TARGETS] = {0};
    unrolled_for (int t = 0; t < f.n_targets; t++) targets[t] = target_of(job, t);

    groups g = {.gap = gap * x.row_stride};
    for (int64_t i = first; i < last; i++) {
        g.fresh = (const char *)x.data + i * x.row_stride;
        if (f.updates && i > first)
            sweep(f, true, true, &g, slots, x.n_columns);
        else
            sweep(f, true, false, &g, slots, x.n_columns);
        unrolled_for (int t = 0; t < f.n_targets; t++) {
            vec r = sum_each(g.dots[t]) + open_residuals(&targets[t], i, gap);
            r = close_residuals(f, &targets[t], i, gap, r, &tallies[t]);
            unrolled_for (int k = 0; k < LANES; k++) g.residuals[t][k] = broadcast(r[k]);
        }
        g.cached = g.fresh;
    }
    if (f.updates) sweep(f, false, true, &g, slots, x.n_columns);
    unrolled_for (int t = 0; t < f.n_targets; t++) add_tally(sums_of(job, t), &tallies[t]);
}

bool KERNEL(gradient_by_rows)(const job *job, int n_targets, int64_t start, int64_t count)
{
    const double *shift = job->task->rows.shift;
    const int64_t d = job->task->rows.x.n_columns, n_slots = round_up(d, LANES) / LANES;
    slot *slots = allocate(n_slots * (int64_t)sizeof *slots);
    if (!slots) return false;
    for (int64_t s = 0; s < n_slots; s++) {
        const int64_t j = min(s * LANES, d - LANES);
        slots[s] = (slot){.shift = shift ? load(shift + j) : (vec){0}};
        for (int t = 0; t < n_targets; t++) {
            slots[s].coef[t] = load(parameters_of(job, t) + 1 + j);
            for (int k = 0; j + k < s * LANES; k++) slots[s].coef[t][k] = 0;
        }
    }

    const int64_t gap = count / LANES;
    for (int64_t first = start; first < start + gap; first += GROUPS_PER_SUM) {
        const int64_t last = min(first + GROUPS_PER_SUM, start + gap);
        WITH_FORM(run_groups, job, n_targets, slots, first, last, gap);
        for (int t = 0; t < n_targets; t++) {
            double *gradient = sums_of(job, t) + GDCORE_GRADIENT + 1;
            for (int64_t s = 0; s < n_slots; s++) {
                const int64_t j = min(s * LANES, d - LANES);
                for (int k = 0; j + k < s * LANES; k++) slots[s].gradient[t][k] = 0;
                store(gradient + j, load(gradient + j) + slots[s].gradient[t]);
                slots[s].gradient[t] = (vec){0};
            }
        }
    }
    release(slots);
    return true;
}

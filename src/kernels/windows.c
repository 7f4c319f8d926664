/* Rolling fits: slide the moments along each group, and solve them a vector at a time.
 *
 * Moments that hold too much rounding are summed afresh. That takes a window's time, but it cannot
 * recur until another wild value has passed through the whole window.
 */
#include "sliding.h"

#define WORK_PER_ADVANCE 1e5

typedef struct {
    sliding sums;
    lanes unshifted;         /* only for a fit without an intercept */
    int64_t next;            /* the place that is to be fitted next */
    int64_t fresh;           /* the place for which the sums were last begun afresh */
    int64_t n_steps, n_done; /* since the last advance */
    gd_twofold *products;    /* of one lane, for the solver */
    double *shift;
} windows;

INLINE int64_t start_of(const windows *w, int64_t place)
{
    return max(w->sums.origin, place + 1 - w->sums.l.members->window);
}

static gd_moments moments_in_lane(const windows *w, int k)
{
    const lanes *l = &w->sums.l;
    const double factor = 1 / l->unit_weight[k];
    for (int64_t i = 0; i < l->width; i++) {
        for (int64_t j = i; j < l->width; j++) {
            const pair *entry = moments_of(l, i) + j;
            const gd_twofold own = {entry->high[k], entry->low[k]};
            w->products[i * l->width + j] = w->products[j * l->width + i] =
                gd_normalise(gd_add_product((gd_twofold){0, 0}, factor, own));
        }
        w->shift[i] = l->shift[i][k];
    }
    return (gd_moments){w->products, w->shift + 1, (int64_t)l->n_weighted[k]};
}

/* Returns the wanted lanes that it has solved and recorded. */
static mask solve(windows *w, mask wanted, mask places)
{
    if (!any(wanted)) return wanted;
    lanes *l = w->sums.l.members->fit_intercept ? &w->sums.l : &w->unshifted;
    if (l == &w->unshifted) KERNEL(unshift)(&w->sums, l);
    int64_t members[LANES];
    memcpy(members, &places, sizeof members);
    const mask sure = KERNEL(solve_lanes)(l, wanted);
    KERNEL(record_lanes)(l, sure, members);
    return sure;
}

/* The lanes hold the windows that end from `top` up to `stop`. Fit those from `next` on, and stop
 * short at one that is stale. If that is fresh too, only its rows can serve. */
static gdcore_status fit_lanes(windows *w, int64_t top, int64_t stop)
{
    gd_members *m = w->sums.l.members;
    const mask places = top + lane_numbers();
    const int64_t first = max(w->next, w->sums.origin + m->min_rows - 1);
    const mask is_ready = (places >= first) & (places < stop) & (mask)(w->sums.l.n_weighted > 0);
    const mask is_stale = is_ready & KERNEL(find_stale)(&w->sums, stop - start_of(w, stop - 1));
    const mask is_solved = solve(w, is_ready & ~is_stale, places);

    gdcore_status status = GDCORE_OK;
    for (; w->next < stop && status == GDCORE_OK; w->next++, w->n_done++) {
        const int64_t place = w->next, start = start_of(w, place);
        const int k = (int)(place - top);
        if (is_stale[k] && place != w->fresh) break;
        m->fits.n_rows[place] = place + 1 - start;
        if (!is_ready[k]) {
            gd_leave_unfitted(m, place);
        } else if (!is_solved[k]) {
            const gd_moments moments = moments_in_lane(w, k);
            status = m->fall_back(m, place, start, place + 1, is_stale[k] ? NULL : &moments);
        }
    }
    return status;
}

/* Fit the places of one group, from `next` up to `last`. */
static gdcore_status fit_series(windows *w, int64_t last)
{
    gd_members *m = w->sums.l.members;
    const double width = (double)w->sums.l.width;
    const int64_t steps_per_advance = 1 + (int64_t)(WORK_PER_ADVANCE / (width * width * width));
    /* Weights that grew much within one step would swamp its first lanes. */
    const int64_t stride = m->half_life ? (int64_t)fmin(1 + 4 * m->half_life, LANES) : LANES;

    int64_t top = start_of(w, w->next); /* the place that is to enter the sums next */
    restart_sums(&w->sums, top);
    gdcore_status status = GDCORE_OK;
    while (w->next < last && status == GDCORE_OK) {
        /* Fresh sums stop at their own window, so that no later row adds to their rounding. */
        const int64_t stop = min(top + stride, top <= w->fresh ? w->fresh + 1 : last);
        if (!KERNEL(slide)(&w->sums, top, stop)) return GDCORE_INVALID;
        if (w->next < stop) status = fit_lanes(w, top, stop);
        top = stop;
        if (w->next < stop) {
            w->fresh = w->next;
            top = start_of(w, w->fresh);
            restart_sums(&w->sums, top);
        }
        if (status == GDCORE_OK && ++w->n_steps >= steps_per_advance) {
            status = m->advance(m, w->n_done);
            w->n_steps = w->n_done = 0;
        }
    }
    return status;
}

gdcore_status KERNEL(fit_windows)(gd_members *m, int64_t group, int64_t first, int64_t last)
{
    const int64_t width = gd_width(&m->rows);
    windows w = {.next = first, .fresh = -1};
    w.products = allocate(width * width * (int64_t)sizeof(gd_twofold));
    w.shift = allocate(width * 8);
    const bool has_room = w.products && w.shift && KERNEL(new_sliding)(&w.sums, m) &&
                          (m->fit_intercept || KERNEL(new_lanes)(&w.unshifted, m, 0));

    gdcore_status status = has_room ? GDCORE_OK : GDCORE_NO_MEMORY;
    for (; w.next < last && status == GDCORE_OK; group++) {
        w.sums.origin = m->starts[group];
        status = fit_series(&w, min(last, m->stops[group]));
    }
    release(w.unshifted.moments);
    release(w.sums.l.moments);
    release(w.shift);
    release(w.products);
    return status == GDCORE_OK ? m->advance(m, w.n_done) : status;
}

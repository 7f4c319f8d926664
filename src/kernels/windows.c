/* Windows that end at consecutive places, one to a lane.
 *
 * The moments take in each row that enters and give up each that leaves, in double-double. A wild
 * value leaves its rounding behind, so a running estimate of that is kept, and the moments are
 * summed afresh once it could matter. That takes a window's time, but it cannot recur until another
 * value has passed through the whole window.
 */
#include "lanes.h"

/* In units of eps^2 times a column's centred squares. Summing afresh gives about 8 sqrt(steps). */
#define NOISE_ALLOWED 65536.0
#define NOISE_ALLOWED_PER_ROOT_STEP 1024.0
#define NEGLIGIBLE_HALVINGS 900 /* a weight that has decayed so far is not worth taking out */
#define WORK_PER_ADVANCE 1e5

/* The rows that enter or leave in one step. Those that leave have negative weights. */
typedef struct {
    vec *values;
    pair *shifted, *weighted;
} rows;

typedef struct {
    lanes l; /* the last lane's moments carry on into the next step */
    rows entering, leaving;
    vec *anchors;
    vec *noise;             /* the sum of the anchors' fourth powers, as errors add in squares */
    vec *extent;            /* zero while a column has not varied */
    int64_t origin, oldest; /* the first places of the group, and of the sums */
    double halvings; /* the weight of place p is multiplied by 2^(p / half_life - halvings) */
    int64_t n_steps, n_done;
    gd_twofold *products; /* of one lane, for the solver */
    double *shift;
} window;

INLINE vec last_lane(vec v) { return broadcast(v[LANES - 1]); }

/* The whole number of half-lives up to a place. */
static double halvings_at(const window *w, int64_t place)
{
    return floor((double)(place - w->origin) / w->l.members->half_life);
}

/* Later rows gain weight, so that the sums need scaling only by powers of two, which is exact. A
 * row must leave with the very weight that it entered with, so its digits depend on `place` alone.
 */
static double growth(const window *w, int64_t place)
{
    const double half_life = w->l.members->half_life, whole = halvings_at(w, place);
    if (w->halvings - whole > NEGLIGIBLE_HALVINGS) return 0;
    const double fraction = fma(-whole, half_life, (double)(place - w->origin)) / half_life;
    return ldexp(exp2(fraction), (int)(whole - w->halvings));
}

/* Lane k gets place top + k, or no weight if that lies outside [start, stop). `counts` gets a one
 * for each row that has weight of its own, and `factors` what decay multiplied that by. */
static bool read_rows(const window *w, int64_t top, int64_t start, int64_t stop, vec *values,
                      vec *counts, vec *factors)
{
    if (!KERNEL(read_places)(w->l.members, top, start, stop, values)) return false;
    const mask place = top + lane_numbers();
    values[0] = where((place >= start) & (place < stop), values[0]);
    *counts = where((mask)(values[0] > 0), broadcast(1));
    if (w->l.members->half_life) {
        for (int k = 0; k < LANES; k++)
            (*factors)[k] = growth(w, min(max(top + k, start), stop - 1));
        values[0] *= *factors;
    }
    return true;
}

/* Empty the sums. The shift becomes the first entering row that has weight. */
static void clear(window *w)
{
    lanes *l = &w->l;
    memset(l->moments, 0, (size_t)triangle_size(l->width) * sizeof(pair));
    int k = 0;
    while (k < LANES - 1 && w->entering.values[0][k] == 0) k++;
    for (int64_t j = 0; j < l->width; j++) {
        w->noise[j] = w->extent[j] = (vec){0};
        if (j && l->members->fit_intercept) l->shift[j] = broadcast(w->entering.values[j][k]);
    }
}

/* No window in this step has larger squares than the last one and all the entering rows. */
static void choose_anchors(window *w, double carried)
{
    lanes *l = &w->l;
    for (int64_t j = 0; j < l->width; j++) {
        const pair before = moments_of(l, j)[j];
        const vec z = w->entering.shifted[j].high;
        const vec bound = 8 * (carried * last_lane(absolute(before.high) + absolute(before.low)) +
                               sum_lanes(w->entering.weighted[j].high * z));
        w->anchors[j] = square_root(bound);
        w->noise[j] = w->noise[j] * (carried * carried) + bound * bound;
        w->extent[j] = last_lane(w->extent[j]) + running_sums(absolute(z));
        if (j) l->varies[j] = (mask)(w->extent[j] != 0);
    }
}

/* The high parts are all multiples of the anchor's last digit, so they add without rounding. */
INLINE void update_moments(window *w, double carried, bool do_rows_leave)
{
    const rows in = w->entering, out = w->leaving;
    const int64_t width = w->l.width;
    for (int64_t i = 0; i < width; i++) {
        pair *moments = moments_of(&w->l, i);
        for (int64_t j = i; j < width; j++) {
            const vec anchor = w->anchors[i] * w->anchors[j];
            pair change = add_anchored_pairs((pair){anchor, {0}}, in.weighted[i], in.shifted[j]);
            if (do_rows_leave) change = add_anchored_pairs(change, out.weighted[i], out.shifted[j]);

            const vec high = carried * last_lane(moments[j].high);
            const vec low = carried * last_lane(moments[j].low);
            const vec rounded = ((high + low) + anchor) - anchor;
            moments[j] = (pair){rounded + running_sums(change.high - anchor),
                                ((high - rounded) + low) + running_sums(change.low)};
        }
    }
}

/* Give lane k the moments of the window that ends at top + k, or else at stop - 1. */
static bool slide(window *w, int64_t top, int64_t stop)
{
    lanes *l = &w->l;
    const gd_members *m = l->members;
    double carried = 1;
    if (m->half_life) {
        const double halvings = halvings_at(w, stop - 1);
        carried = ldexp(1, (int)fmax(fmin(w->halvings - halvings, 0), -2000));
        w->halvings = halvings;
    }

    vec entered, left = {0}, unused;
    if (!read_rows(w, top, top, stop, w->entering.values, &entered, &l->unit_weight)) return false;
    if (l->n_weighted[LANES - 1] == 0) clear(w);
    shift_row(l, w->entering.values, w->entering.shifted, w->entering.weighted);

    bool do_rows_leave = stop - m->window > w->oldest;
    if (do_rows_leave) {
        vec *values = w->leaving.values;
        read_rows(w, top - m->window, w->oldest, stop - m->window, values, &left, &unused);
        values[0] = -values[0];
        do_rows_leave = any((mask)(values[0] != 0));
        if (do_rows_leave) shift_row(l, values, w->leaving.shifted, w->leaving.weighted);
    }
    l->n_weighted = last_lane(l->n_weighted) + running_sums(entered - left);

    choose_anchors(w, carried);
    do_rows_leave ? update_moments(w, carried, true) : update_moments(w, carried, false);
    centre(l);
    return true;
}

INLINE pair subtract_product(pair a, pair b, pair c)
{
    a = add_product(a, -b.high, c);
    return (pair){a.high, madd(-b.low, c.high, a.low)};
}

/* Move the shift to the last window's mean, if that has drifted far from it. */
static void follow_mean(window *w)
{
    lanes *l = &w->l;
    mask is_far = {0};
    for (int64_t j = 1; j < l->width; j++)
        is_far |= (mask)(l->weight * l->mean[j] * l->mean[j] > GD_LARGEST_DRIFT * l->centred[j]);
    if (!is_far[LANES - 1] || l->n_weighted[LANES - 1] == 0) return;

    pair *moves = l->products, *sums = l->moments;
    for (int64_t j = 1; j < l->width; j++) {
        const vec shift = l->shift[j] + last_lane(l->mean[j]);
        moves[j] = two_sum(shift, -l->shift[j]);
        l->shift[j] = shift;
    }
    for (int64_t i = 1; i < l->width; i++) {
        const pair moved_sum = subtract_product(sums[i], moves[i], sums[0]);
        pair *moments = moments_of(l, i);
        for (int64_t j = i; j < l->width; j++)
            moments[j] = subtract_product(subtract_product(moments[j], moves[i], sums[j]), moves[j],
                                          moved_sum);
        sums[i] = moved_sum;
    }
}

/* The lanes in which the moments of `n_rows` rows hold too much rounding. */
static mask find_stale(const window *w, int64_t n_rows)
{
    const lanes *l = &w->l;
    const double allowed =
        NOISE_ALLOWED + NOISE_ALLOWED_PER_ROOT_STEP * sqrt((double)n_rows / LANES);
    mask is_stale = {0};
    for (int64_t j = 0; j < l->width; j++) {
        const vec most = allowed * l->centred[j];
        is_stale |= (j ? l->varies[j] : ~(mask){0}) & ~(mask)(w->noise[j] < most * absolute(most));
    }
    return is_stale;
}

static gd_moments moments_in_lane(const window *w, int k)
{
    const lanes *l = &w->l;
    const double factor = 1 / l->unit_weight[k];
    for (int64_t i = 0; i < l->width; i++) {
        const pair *row = moments_of(l, i);
        for (int64_t j = i; j < l->width; j++)
            w->products[i * l->width + j] = w->products[j * l->width + i] =
                gd_normalise(gd_add_product((gd_twofold){0, 0}, factor,
                                            (gd_twofold){row[j].high[k], row[j].low[k]}));
        w->shift[i] = l->shift[i][k];
    }
    return (gd_moments){w->products, w->shift + 1, (int64_t)l->n_weighted[k]};
}

INLINE int64_t start_of(const window *w, int64_t place)
{
    return max(w->origin, place + 1 - w->l.members->window);
}

/* Begin new sums, for the window that ends at `place`. Returns its first place. */
static int64_t restart(window *w, int64_t place)
{
    w->l.n_weighted = (vec){0};
    return w->oldest = start_of(w, place);
}

/* Fit the windows of the lanes that start at `top`, from `*place` on. It stops short of `stop` at
 * stale moments, unless they were summed for that very place, which is `fresh`. */
static gdcore_status fit_lanes(window *w, int64_t top, int64_t *place, int64_t stop, int64_t fresh)
{
    lanes *l = &w->l;
    gd_members *m = l->members;
    const mask places = top + lane_numbers();
    const mask is_ready = (places >= max(*place, w->origin + m->min_rows - 1)) & (places < stop) &
                          (mask)(l->n_weighted > 0);
    const mask is_stale = is_ready & find_stale(w, stop - start_of(w, stop - 1));
    mask sure = is_ready & ~is_stale;
    if (any(sure)) {
        int64_t members[LANES];
        memcpy(members, &places, sizeof members);
        sure = KERNEL(solve_lanes)(l, sure);
        KERNEL(record_lanes)(l, sure, members);
    }
    for (; *place < stop; ++*place) {
        const int k = (int)(*place - top);
        const int64_t start = start_of(w, *place);
        if (is_stale[k] && *place != fresh) break;
        m->fits.n_rows[*place] = *place + 1 - start;
        w->n_done++;
        if (!is_ready[k]) {
            gd_leave_unfitted(m, *place);
        } else if (!sure[k]) {
            const gd_moments moments = moments_in_lane(w, k);
            const gdcore_status status =
                m->fall_back(m, *place, start, *place + 1, is_stale[k] ? NULL : &moments);
            if (status != GDCORE_OK) return status;
        }
    }
    return GDCORE_OK;
}

static gdcore_status fit_series(window *w, int64_t place, int64_t last)
{
    gd_members *m = w->l.members;
    const double width = (double)w->l.width;
    const int64_t steps_per_advance = 1 + (int64_t)(WORK_PER_ADVANCE / (width * width * width));
    /* Weights that grew much within one step would swamp its first lanes. */
    const int64_t stride = m->half_life ? (int64_t)fmin(1 + 4 * m->half_life, LANES) : LANES;

    gdcore_status status = GDCORE_OK;
    for (int64_t top = restart(w, place), fresh = -1; place < last && status == GDCORE_OK;) {
        const int64_t stop = min(top + stride, top <= fresh ? fresh + 1 : last);
        if (!slide(w, top, stop)) return GDCORE_INVALID;
        if (place < stop) status = fit_lanes(w, top, &place, stop, fresh);
        if (place < stop) {
            top = restart(w, fresh = place);
        } else {
            follow_mean(w);
            top = stop;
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
    window w = {0};
    vec *room = KERNEL(new_lanes)(&w.l, m, 14 * width + 2 * width * width / LANES + 1);
    if (!room) return GDCORE_NO_MEMORY;
    w.entering = (rows){room, (pair *)(room + width), (pair *)(room + 3 * width)};
    w.leaving = (rows){room + 5 * width, (pair *)(room + 6 * width), (pair *)(room + 8 * width)};
    w.anchors = room + 10 * width, w.noise = room + 11 * width, w.extent = room + 12 * width;
    w.shift = (double *)(room + 13 * width);
    w.products = (gd_twofold *)(room + 14 * width);

    gdcore_status status = GDCORE_OK;
    for (; first < last && status == GDCORE_OK; first = m->stops[group++]) {
        w.origin = m->starts[group];
        status = fit_series(&w, first, min(last, m->stops[group]));
    }
    release(w.l.moments);
    return status == GDCORE_OK ? m->advance(m, w.n_done) : status;
}

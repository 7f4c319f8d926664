#include "sliding.h"

/* In units of eps^2 times a column's centred squares. Summing afresh gives about 8 sqrt(steps). */
#define NOISE_ALLOWED 65536.0
#define NOISE_ALLOWED_PER_ROOT_STEP 1024.0
#define NEGLIGIBLE_HALVINGS 900 /* a weight that has decayed so far is not worth taking out */

bool KERNEL(new_sliding)(sliding *s, gd_members *members)
{
    const int64_t width = gd_width(&members->rows);
    *s = (sliding){0};
    vec *room = KERNEL(new_lanes)(&s->l, members, 13 * width);
    if (!room) return false;
    s->l.varies[0] = ~(mask){0};
    s->entering = (passing_rows){room, (pair *)(room + width), (pair *)(room + 3 * width)};
    room += 5 * width;
    s->leaving = (passing_rows){room, (pair *)(room + width), (pair *)(room + 3 * width)};
    room += 5 * width;
    s->anchors = room, s->noise = room + width, s->extent = room + 2 * width;
    return true;
}

INLINE vec last_lane(vec v) { return broadcast(v[LANES - 1]); }

/* The whole number of half-lives up to a place. */
static double halvings_at(const sliding *s, int64_t place)
{
    return floor((double)(place - s->origin) / s->l.members->half_life);
}

/* Later rows gain weight, so that the sums need scaling only by powers of two, which is exact. A
 * row must leave with the very weight that it entered with, so its digits depend on `place` alone.
 */
static double growth(const sliding *s, int64_t place)
{
    const double half_life = s->l.members->half_life, whole = halvings_at(s, place);
    if (s->halvings - whole > NEGLIGIBLE_HALVINGS) return 0;
    const double fraction = fma(-whole, half_life, (double)(place - s->origin)) / half_life;
    return ldexp(exp2(fraction), (int)fmin(whole - s->halvings, 1000));
}

/* Scale the weights down as they grow, and return the factor. While no weight enters, the sums are
 * left as they are, so that a long gap does not take them out of range. */
static double rescale(sliding *s, int64_t place, bool does_weight_enter)
{
    const double halvings = halvings_at(s, place), before = s->halvings;
    if (does_weight_enter) s->halvings = halvings;
    return ldexp(1, (int)fmax(fmin(before - s->halvings, 0), -2000));
}

/* Lane k gets place top + k, or no weight if that lies outside [start, stop). */
static bool read_rows(const sliding *s, int64_t top, int64_t start, int64_t stop, vec *values)
{
    const mask place = top + lane_numbers();
    const bool is_valid = KERNEL(read_places)(s->l.members, top, start, stop, values);
    values[0] = where((place >= start) & (place < stop), values[0]);
    return is_valid;
}

static vec growths(const sliding *s, int64_t top, int64_t start, int64_t stop)
{
    double factors[LANES];
    for (int k = 0; k < LANES; k++) factors[k] = growth(s, min(max(top + k, start), stop - 1));
    return vector_of(factors);
}

/* Empty the sums. The shift becomes the first entering row that has weight. */
static void clear(sliding *s)
{
    lanes *l = &s->l;
    memset(l->moments, 0, (size_t)triangle_size(l->width) * sizeof(pair));
    int k = 0;
    while (k < LANES - 1 && s->entering.values[0][k] == 0) k++;
    for (int64_t j = 0; j < l->width; j++) {
        s->noise[j] = s->extent[j] = (vec){0};
        if (j) l->shift[j] = broadcast(s->entering.values[j][k]);
    }
}

/* No window in this step has larger squares than the last one and all the entering rows. */
static void choose_anchors(sliding *s, double carried)
{
    lanes *l = &s->l;
    for (int64_t j = 0; j < l->width; j++) {
        const pair before = moments_of(l, j)[j];
        const vec z = s->entering.shifted[j].high;
        const vec bound = 8 * (carried * last_lane(absolute(before.high) + absolute(before.low)) +
                               sum_lanes(s->entering.weighted[j].high * z));
        s->anchors[j] = square_root(bound);
        s->noise[j] = s->noise[j] * (carried * carried) + bound * bound;
        s->extent[j] = last_lane(s->extent[j]) + running_sums(absolute(z));
        if (j) l->varies[j] = (mask)(s->extent[j] != 0);
    }
}

/* The high parts are all multiples of the anchor's last digit, so they add without rounding. */
INLINE void update_moments(sliding *s, double carried, bool do_rows_leave)
{
    const passing_rows in = s->entering, out = s->leaving;
    const int64_t width = s->l.width;
    for (int64_t i = 0; i < width; i++) {
        pair *moments = moments_of(&s->l, i);
        for (int64_t j = i; j < width; j++) {
            const vec anchor = s->anchors[i] * s->anchors[j];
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

/* Move the moments to another shift. */
static void move_shift(lanes *l, const vec *shift)
{
    pair *moves = l->products, *sums = l->moments;
    for (int64_t j = 1; j < l->width; j++) {
        moves[j] = two_sum(shift[j], -l->shift[j]);
        l->shift[j] = shift[j];
    }
    for (int64_t i = 1; i < l->width; i++) {
        const pair moved_sum = subtract_product(sums[i], moves[i], sums[0]);
        pair *moments = moments_of(l, i);
        for (int64_t j = i; j < l->width; j++) {
            const pair half = subtract_product(moments[j], moves[i], sums[j]);
            moments[j] = subtract_product(half, moves[j], moved_sum);
        }
        sums[i] = moved_sum;
    }
}

/* Shift to the last window's mean, if that has drifted far. */
static void follow_mean(lanes *l)
{
    mask is_far = {0};
    for (int64_t j = 1; j < l->width; j++)
        is_far |= (mask)(l->weight * l->mean[j] * l->mean[j] > GD_LARGEST_DRIFT * l->centred[j]);
    if (!is_far[LANES - 1]) return;
    for (int64_t j = 1; j < l->width; j++) l->spare[j] = l->shift[j] + last_lane(l->mean[j]);
    move_shift(l, l->spare);
}

bool KERNEL(slide)(sliding *s, int64_t top, int64_t stop)
{
    lanes *l = &s->l;
    const gd_members *m = l->members;
    vec *entering = s->entering.values, *leaving = s->leaving.values;
    bool do_rows_leave = stop - m->window > s->oldest;
    leaving[0] = (vec){0};
    if (!read_rows(s, top, top, stop, entering)) return false;
    if (do_rows_leave) read_rows(s, top - m->window, s->oldest, stop - m->window, leaving);

    const bool is_empty = l->n_weighted[LANES - 1] == 0;
    is_empty ? clear(s) : follow_mean(l);
    const vec one = broadcast(1);
    const vec change = where((mask)(entering[0] > 0), one) - where((mask)(leaving[0] > 0), one);
    l->n_weighted = last_lane(l->n_weighted) + running_sums(change);

    double carried = 1;
    if (m->half_life) {
        carried = rescale(s, stop - 1, is_empty || any((mask)(entering[0] > 0)));
        l->unit_weight = growths(s, top, top, stop);
        entering[0] *= l->unit_weight;
        if (do_rows_leave) leaving[0] *= growths(s, top - m->window, s->oldest, stop - m->window);
    }
    leaving[0] = -leaving[0];
    do_rows_leave = any((mask)(leaving[0] != 0));
    shift_row(l, entering, s->entering.shifted, s->entering.weighted);
    if (do_rows_leave) shift_row(l, leaving, s->leaving.shifted, s->leaving.weighted);

    choose_anchors(s, carried);
    do_rows_leave ? update_moments(s, carried, true) : update_moments(s, carried, false);
    centre(l);
    return true;
}

mask KERNEL(find_stale)(const sliding *s, int64_t n_rows)
{
    const lanes *l = &s->l;
    const double allowed =
        NOISE_ALLOWED + NOISE_ALLOWED_PER_ROOT_STEP * sqrt((double)n_rows / LANES);
    mask is_stale = {0};
    for (int64_t j = 0; j < l->width; j++) {
        const vec most = allowed * l->centred[j];
        is_stale |= l->varies[j] & ~(mask)(s->noise[j] < most * absolute(most));
    }
    return is_stale;
}

void KERNEL(unshift)(const sliding *s, lanes *unshifted)
{
    const lanes *l = &s->l;
    memcpy(unshifted->moments, l->moments, (size_t)triangle_size(l->width) * sizeof(pair));
    for (int64_t j = 1; j < l->width; j++) {
        unshifted->varies[j] = l->varies[j] | (mask)(l->shift[j] != 0);
        unshifted->shift[j] = l->shift[j];
        unshifted->spare[j] = (vec){0};
    }
    move_shift(unshifted, unshifted->spare);
    unshifted->n_weighted = l->n_weighted;
    unshifted->unit_weight = l->unit_weight;
    centre(unshifted);
}

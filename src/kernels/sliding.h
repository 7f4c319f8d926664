/* The moments of windows that end at consecutive places, one to a lane.
 *
 * They take in each row that enters and give up each that leaves, in double-double. A wild value
 * leaves its rounding behind, so a running estimate of that is kept.
 */
#ifndef GD_SLIDING_H
#define GD_SLIDING_H

#include "lanes.h"

/* The rows that enter or leave in one step. Those that leave have negative weights. */
typedef struct {
    vec *values;
    pair *shifted, *weighted;
} passing_rows;

typedef struct {
    lanes l; /* always shifted, as for an intercept; the last lane carries on into the next step */
    int64_t origin, oldest; /* the first places of the group, and of the sums */
    double halvings; /* the weight of place p is multiplied by 2^(p / half_life - halvings) */
    passing_rows entering, leaving;
    vec *anchors;
    vec *noise;  /* the sum of the anchors' fourth powers, as errors add in squares */
    vec *extent; /* zero while a column has not varied */
} sliding;

/* To free it, release `l.moments`. */
bool KERNEL(new_sliding)(sliding *s, gd_members *members);

INLINE void restart_sums(sliding *s, int64_t oldest)
{
    s->l.n_weighted = (vec){0};
    s->oldest = oldest;
}

/* Lane k gets the window that ends at top + k, or else at stop - 1. False for a bad value. */
bool KERNEL(slide)(sliding *s, int64_t top, int64_t stop);
/* The lanes in which the moments of `n_rows` rows hold too much rounding. */
mask KERNEL(find_stale)(const sliding *s, int64_t n_rows);
/* The same moments about zero, for a fit without an intercept. */
void KERNEL(unshift)(const sliding *s, lanes *unshifted);

#endif

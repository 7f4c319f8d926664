/* One member in each lane of a vector: its moments in double-double, and its solution.
 *
 * The moments are the weighted products of the columns [1, x - shift, y - shift]. They are good to
 * about 30 digits, so a solution can be refined against them without the rows.
 */
#ifndef GD_LANES_H
#define GD_LANES_H

#include "members.h"
#include "pair.h"

typedef struct {
    gd_members *members;
    int64_t width; /* the ones, the columns of x, and y */

    /* The problem. A column that does not vary is left out, as are the ones without an intercept.
     */
    pair *moments; /* see `triangle_row` */
    vec *shift;
    mask *varies;
    vec n_weighted;
    vec unit_weight; /* what a weight of one was multiplied by */

    /* Set by `centre`. Without an intercept, "centred" is about zero. */
    vec weight, *mean, *centred;

    /* Set by `solve_lanes`. The solution, for the shifted columns, is solution + step. */
    vec *solution, *step, *variances;
    vec contraction; /* the relative error of the factor's inverse */
    vec residual_squares, df_resid;
    mask has_constant, hides_rank;

    /* Work space. With H = L D L', the first two hold D L' and the inverse of L. */
    vec *factor, *inverse, *multiples;
    int64_t pitch;
    vec *reciprocals, *inverse_diagonal, *ridge, *norms, *tolerances, *pull, *spare;
    pair *products;
} lanes;

/* Upper triangles are packed by rows. Entry (i, j) is at triangle_row(width, i) + j. */
INLINE int64_t triangle_row(int64_t width, int64_t i) { return i * (2 * width - i - 1) / 2; }
INLINE int64_t triangle_size(int64_t width) { return width * (width + 1) / 2; }

INLINE pair *moments_of(const lanes *l, int64_t i)
{
    return l->moments + triangle_row(l->width, i);
}

/* A row's columns less the shift, exactly, and those times the weight that it holds in front. */
INLINE void shift_row(const lanes *l, const vec *row, pair *shifted, pair *weighted)
{
    const mask counts = (mask)(row[0] != 0);
    shifted[0] = (pair){where(counts, broadcast(1)), {0}};
    for (int64_t j = 1; j < l->width; j++)
        shifted[j] = two_sum(blend(counts, row[j], l->shift[j]), -l->shift[j]);
    for (int64_t j = 0; weighted != shifted && j < l->width; j++)
        weighted[j] = times(row[0], shifted[j]);
}

INLINE void centre(lanes *l)
{
    l->centred[0] = l->weight = value_of(l->moments[0]);
    const vec share = where(l->varies[0], 1 / l->weight);
    for (int64_t j = 1; j < l->width; j++) {
        const vec sum = value_of(l->moments[j]);
        l->mean[j] = sum * share;
        l->centred[j] = value_of(moments_of(l, j)[j]) - sum * l->mean[j];
    }
}

/* gather.c: a row of vectors holds the weights, x and y. Each read is false if a value is bad. */

/* Row i of the panel gets each lane's place start + i or, from its stop on, its last place. */
bool KERNEL(read_groups)(const gd_members *members, const int64_t starts[LANES],
                         const int64_t stops[LANES], int64_t height, vec *panel);
/* Lane k gets place top + k, or the nearest within [start, stop). */
bool KERNEL(read_places)(const gd_members *members, int64_t top, int64_t start, int64_t stop,
                         vec *row);
/* Write an address in each cache line of some places, up to `room` of them. Returns how many. */
int64_t KERNEL(list_lines)(const gd_members *members, int64_t start, int64_t stop,
                           const char **lines, int64_t room);

/* lane_factor.c */

#define PANEL_ROWS                                                                                 \
    (LANES == 8 ? 4 : 3) /* are eliminated together, and fill most of the registers */

/* Also sets `inverse_diagonal`. Returns the lanes whose pivots are positive. */
mask KERNEL(decompose)(lanes *l, bool penalised);
void KERNEL(apply_inverse)(const lanes *l, vec *v);

/* lanes.c */

/* Returns room for `n_extra` more vectors, or NULL. To free it all, release `moments`. */
vec *KERNEL(new_lanes)(lanes *l, gd_members *members, int64_t n_extra);
/* Returns the wanted lanes whose solution is surely that of `fit`. */
mask KERNEL(solve_lanes)(lanes *l, mask wanted);
/* Lane i is member k[i]. It overwrites the solution. */
void KERNEL(record_lanes)(lanes *l, mask chosen, const int64_t k[LANES]);

#endif

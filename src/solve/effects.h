/* Fixed effects: the normal equations D'WD a = b, where D has a column for each level.
 *
 * The first factor, which should be the largest, is eliminated exactly. Its levels are the groups.
 * What remains is the Schur complement S, on the other factors' levels. For one other factor, S is
 * the Laplacian of the graph whose edges are the groups that meet two levels. Read effects.c first.
 */
#ifndef GD_EFFECTS_H
#define GD_EFFECTS_H

#include "solve.h"

/* Each row's levels. Codes run through the levels of each factor in turn. */
typedef struct {
    int64_t n_rows;
    gd_codes codes;
    const int64_t *first_codes; /* of each factor, and then their count */
    const double *weights;      /* or NULL; rows without weight do not count */
} gd_factors;

static inline bool gd_counts_for(const gd_factors *factors, int64_t row)
{
    return !factors->weights || factors->weights[row] > 0;
}

/* levels.c */

void gd_count_levels(const gd_factors *factors, int64_t *counts);
/* Take from the counts the rows that are alone in a level, until none is. */
gd_status gd_drop_singletons(const gd_factors *factors, int64_t *counts);
void gd_weigh_kept(const gd_factors *factors, const bool *is_empty, double *weights);
/* Whether the rows of each level of a factor lie in one cluster. If so, `of_levels` gets it. */
bool gd_is_nested(const gd_factors *factors, int factor, const int64_t *clusters,
                  int64_t *of_levels);

/* laplacian.c: an approximate Cholesky factorisation, as a list of eliminations. */

typedef struct {
    int32_t node;
    double weight;
} gd_neighbour;

typedef struct {
    int64_t n_nodes;
    int32_t *order;
    int64_t *stops;       /* of each elimination's shares */
    double *reciprocals;  /* of the pivots; zero for the last node of each component */
    gd_neighbour *shares; /* of its pivot's weight, that each neighbour has */
} gd_elimination;

/* Of the block of S for one of the other factors, whose codes start at `first`. */
gd_status gd_eliminate(const gd_cells *cells, int64_t n_groups, int other, int64_t first,
                       int64_t n_nodes, gd_elimination *elimination);
void gd_back_substitute(const gd_elimination *elimination, double *batches);
void gd_free_elimination(gd_elimination *elimination);

/* cells.c */

#define GD_FEW_LEVELS                                                                              \
    40 /* such as years: they need no elimination, and their block of S is dense */

typedef struct {
    gd_cells cells;
    const int64_t *first_codes;
    int64_t n_groups, n_mixed,
        n_levels; /* the groups of several cells; the other factors' levels */
    int64_t n_cells, n_mixed_cells;
    int32_t *mixed;
    double *reciprocals;          /* of an upper bound on the diagonal of S; or zero */
    gd_elimination *eliminations; /* one for each other factor, once they are needed */
    /* What the groups that are not listed as mixed add to S: edges among the last `n_few` levels.
     */
    int64_t n_few;
    double (*edges)[GD_FEW_LEVELS];
    gd_workspace work;
    int n_threads;
} gd_crossing;

/* Set `n_threads` and any `interrupted` first. It needs two factors or more, and the count of each
 * group's rows. Unless `is_weighted`, any weights are zeros and ones. */
gd_status gd_cross(const gd_factors *factors, const int64_t *counts, bool is_weighted,
                   gd_crossing *crossing);
void gd_free_crossing(gd_crossing *crossing);
/* For each group, and then for each level of one other factor, the least level that it reaches. */
void gd_find_components(const gd_crossing *crossing, int other, int32_t *components);

/* effects.c */

/* Replace `count` columns of sums, with a row of `pitch` for each level, by a solution. Each goal
 * is for the preconditioned norm of the residual, and is raised to what was reached if rounding
 * allowed no more. GD_STALLED if the steps ran out. */
gd_status gd_solve_effects(gd_crossing *crossing, double *sums, int64_t pitch, int64_t count,
                           double *goals, int64_t max_steps, int64_t *n_steps);

#endif

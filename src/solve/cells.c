/* From each row's levels to the cells of each group. */
#include <stdlib.h>

#include "effects.h"

#define ROWS_AHEAD 16 /* whose places are fetched early */

/* A counting sort by group, as in `gd_sort_by_code`. */
static void sort_rows(const gd_factors *factors, const int64_t *counts, int64_t *starts,
                      int32_t *codes, double *weights)
{
    const int32_t *const *columns = factors->codes.columns, *groups = columns[0];
    const int64_t n_others = factors->codes.n_columns - 1, n_groups = factors->first_codes[1];
    const int64_t n_rows = factors->n_rows;
    for (int64_t group = 1; group < n_groups; group++)
        starts[group + 1] = starts[group] + counts[group - 1];
    for (int64_t i = 0; i < n_rows; i++) {
        if (i + 2 * ROWS_AHEAD < n_rows) {
            __builtin_prefetch(starts + 1 + groups[i + 2 * ROWS_AHEAD]);
            __builtin_prefetch(codes + starts[1 + groups[i + ROWS_AHEAD]] * n_others, 1);
        }
        if (!gd_counts_for(factors, i)) continue;
        const int64_t place = starts[1 + groups[i]]++;
        if (weights) weights[place] = factors->weights[i];
        for (int64_t k = 0; k < n_others; k++)
            codes[place * n_others + k] = columns[1 + k][i] - (int32_t)n_groups;
    }
}

static bool differ(const int32_t *a, const int32_t *b, int count)
{
    for (int k = 0; k < count; k++)
        if (a[k] != b[k]) return true;
    return false;
}

/* Whether a group has few cells, which differ only in a last factor of few levels. */
static bool is_settled(const gd_crossing *crossing, int64_t first, int64_t stop)
{
    const int n_others = crossing->cells.n_others;
    const int32_t *codes = crossing->cells.codes;
    bool is_alike = crossing->n_few && stop - first <= GD_FEW_LEVELS;
    for (int64_t i = first + 1; is_alike && i < stop; i++)
        is_alike = !differ(codes + i * n_others, codes + first * n_others, n_others - 1);
    return is_alike;
}

/* A group of several cells is either listed as mixed, or summed up at once in `edges`. */
static void add_group(gd_crossing *crossing, int64_t group, double total)
{
    const gd_cells *cells = &crossing->cells;
    const int64_t first = cells->starts[group], stop = cells->starts[group + 1];
    const int n_others = cells->n_others, last = n_others - 1;
    const bool is_summed = is_settled(crossing, first, stop);
    const double reciprocal = 1 / total, *weights = cells->weights;
    for (int64_t i = first; i < stop; i++) {
        const int32_t *codes = cells->codes + i * n_others;
        const double share = weights[i] * reciprocal;
        const double own = weights[i] * (share < 1 ? 1 - share : GD_EPS);
        for (int k = is_summed ? last : 0; k < n_others; k++)
            crossing->reciprocals[codes[k]] += own;
        if (!is_summed) continue;
        const int64_t few = crossing->n_levels - crossing->n_few;
        double *edges = crossing->edges[codes[last] - few];
        for (int64_t j = first; j < i; j++)
            edges[cells->codes[j * n_others + last] - few] += share * weights[j];
    }
    if (is_summed) return;
    crossing->mixed[crossing->n_mixed++] = (int32_t)group;
    crossing->n_mixed_cells += stop - first;
}

/* Neighbouring rows with the same levels become one cell. A group of one cell adds nothing to S. */
static void merge_rows(gd_crossing *crossing, bool is_weighted, int64_t *starts, int32_t *codes,
                       double *weights)
{
    const int n_others = crossing->cells.n_others;
    int64_t n_cells = 0;
    for (int64_t group = 0, i = 0; group < crossing->n_groups; group++) {
        const int64_t first = n_cells, stop = starts[group + 1];
        double total = 0;
        for (; i < stop; n_cells++) {
            int32_t *cell = codes + n_cells * n_others;
            for (int k = 0; k < n_others; k++) cell[k] = codes[i * n_others + k];
            double weight = 0;
            do weight += is_weighted ? weights[i] : 1;
            while (++i < stop && !differ(codes + i * n_others, cell, n_others));
            total += weights[n_cells] = weight;
        }
        starts[group + 1] = n_cells;
        if (n_cells - first > 1) add_group(crossing, group, total);
    }
    crossing->n_cells = n_cells;
}

gd_status gd_cross(const gd_factors *factors, const int64_t *counts, bool is_weighted,
                   gd_crossing *crossing)
{
    const int n_others = crossing->cells.n_others = (int)factors->codes.n_columns - 1;
    const int64_t n_groups = crossing->n_groups = factors->first_codes[1];
    const int64_t n_last = factors->codes.n_codes - factors->first_codes[n_others];
    crossing->first_codes = factors->first_codes;
    crossing->n_levels = factors->codes.n_codes - n_groups;
    crossing->n_few = n_last <= GD_FEW_LEVELS ? n_last : 0;

    gd_workspace *work = &crossing->work;
    int64_t *starts = gd_take(work, n_groups + 1);
    int32_t *codes = gd_take(work, factors->n_rows * n_others / 2 + 1);
    double *weights = gd_take(work, factors->n_rows);
    crossing->cells.starts = starts, crossing->cells.codes = codes,
    crossing->cells.weights = weights;
    crossing->mixed = gd_take(work, n_groups / 2 + 1);
    crossing->reciprocals = gd_take(work, crossing->n_levels);
    crossing->edges = gd_take(work, crossing->n_few * GD_FEW_LEVELS);
    GD_TRY(gd_taken(work));

    sort_rows(factors, counts, starts, codes, is_weighted ? weights : NULL);
    merge_rows(crossing, is_weighted, starts, codes, weights);
    for (double *r = crossing->reciprocals; r < crossing->reciprocals + crossing->n_levels; r++)
        *r = *r > 0 ? 1 / *r : 0;
    return GDCORE_OK;
}

void gd_free_crossing(gd_crossing *crossing)
{
    for (int k = 0; crossing->eliminations && k < crossing->cells.n_others; k++)
        gd_free_elimination(crossing->eliminations + k);
    free(crossing->eliminations);
    gd_release(&crossing->work);
}

/* Union and find, with path halving. */
static int32_t root_of(int32_t *parents, int32_t node)
{
    while (parents[node] != node) node = parents[node] = parents[parents[node]];
    return node;
}

void gd_find_components(const gd_crossing *crossing, int other, int32_t *components)
{
    const gd_cells *cells = &crossing->cells;
    const int64_t *firsts = crossing->first_codes + 1 + other, step = cells->n_others;
    const int32_t *codes = cells->codes + other, first = (int32_t)(firsts[0] - crossing->n_groups);
    int32_t *parents = components + crossing->n_groups;
    int64_t n_levels = firsts[1] - firsts[0], n_components = n_levels;
    for (int32_t level = 0; level < n_levels; level++) parents[level] = level;
    for (int64_t k = 0; k < crossing->n_groups && n_components > 1; k++) {
        const int64_t *starts = cells->starts + k;
        if (starts[1] - starts[0] < 2) continue;
        int32_t root = root_of(parents, codes[starts[0] * step] - first);
        for (int64_t i = starts[0] + 1; i < starts[1]; i++) {
            const int32_t next = root_of(parents, codes[i * step] - first);
            n_components -= next != root;
            parents[next > root ? next : root] = next < root ? next : root;
            root = next < root ? next : root;
        }
    }
    for (int32_t level = 0; level < n_levels; level++) parents[level] = root_of(parents, level);
    for (int64_t group = 0; group < crossing->n_groups; group++) {
        const int64_t i = cells->starts[group];
        components[group] = i < cells->starts[group + 1] ? parents[codes[i * step] - first] : 0;
    }
}

/* From each row's levels to the cells of each group. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "effects.h"

static bool counts_for(const gd_factors *factors, int64_t i)
{
    return !factors->weights || factors->weights[i] > 0;
}

/* The exclusive or of a level's rows is its last row, once the others have gone. */
static gd_status peel(const gd_factors *factors, int64_t *counts)
{
    const gd_codes *codes = &factors->codes;
    int64_t *rows = calloc((size_t)(2 * codes->n_codes), sizeof(int64_t)), n_waiting = 0;
    if (!rows) return GDCORE_NO_MEMORY;
    int64_t *waiting = rows + codes->n_codes;
    for (int64_t c = 0; c < codes->n_columns; c++)
        for (int64_t i = 0; i < factors->n_rows; i++)
            if (counts_for(factors, i)) rows[codes->columns[c][i]] ^= i;
    for (int64_t level = 0; level < codes->n_codes; level++)
        if (counts[level] == 1) waiting[n_waiting++] = level;
    while (n_waiting) {
        const int64_t lone = waiting[--n_waiting], i = rows[lone];
        for (int64_t c = counts[lone] ? 0 : codes->n_columns; c < codes->n_columns; c++) {
            const int32_t level = codes->columns[c][i];
            rows[level] ^= i;
            if (--counts[level] == 1) waiting[n_waiting++] = level;
        }
    }
    free(rows);
    return GDCORE_OK;
}

gd_status gd_drop_singletons(const gd_factors *factors, int64_t *counts)
{
    const gd_codes *codes = &factors->codes;
    memset(counts, 0, (size_t)codes->n_codes * sizeof *counts);
    for (int64_t c = 0; c < codes->n_columns; c++)
        for (int64_t i = 0; i < factors->n_rows; i++)
            counts[codes->columns[c][i]] += counts_for(factors, i);
    for (int64_t level = 0; level < codes->n_codes; level++)
        if (counts[level] == 1) return peel(factors, counts);
    return GDCORE_OK;
}

/* A counting sort by group, as in `gd_sort_by_code`. */
static void sort_rows(const gd_factors *factors, int64_t *starts, int32_t *codes, double *weights)
{
    const int32_t *const *columns = factors->codes.columns;
    const int64_t n_others = factors->codes.n_columns - 1, n_groups = factors->first_codes[1];
    for (int64_t i = 0; i < factors->n_rows; i++)
        starts[1 + columns[0][i]] += counts_for(factors, i);
    for (int64_t group = 1, start = 0; group <= n_groups; group++) {
        start += starts[group];
        starts[group] = start - starts[group];
    }
    for (int64_t i = 0; i < factors->n_rows; i++) {
        if (!counts_for(factors, i)) continue;
        const int64_t place = starts[1 + columns[0][i]]++;
        if (factors->weights) weights[place] = factors->weights[i];
        for (int64_t k = 0; k < n_others; k++)
            codes[place * n_others + k] = columns[1 + k][i] - (int32_t)n_groups;
    }
}

/* Neighbouring rows with the same levels become one cell. A group of one cell adds nothing to S. */
static void merge_rows(gd_crossing *crossing, bool is_weighted, int64_t *starts, int32_t *codes,
                       double *weights)
{
    const int n_others = crossing->cells.n_others;
    int64_t n_cells = 0;
    for (int64_t group = 0, i = 0; group < crossing->n_groups; group++) {
        const int64_t first = n_cells;
        double total = 0;
        for (; i < starts[group + 1]; i++) {
            const double weight = is_weighted ? weights[i] : 1;
            bool is_new = n_cells == first;
            for (int k = 0; !is_new && k < n_others; k++)
                is_new = codes[i * n_others + k] != codes[(n_cells - 1) * n_others + k];
            for (int k = 0; is_new && k < n_others; k++)
                codes[n_cells * n_others + k] = codes[i * n_others + k];
            if (is_new) weights[n_cells++] = 0;
            weights[n_cells - 1] += weight;
            total += weight;
        }
        starts[group + 1] = n_cells;
        if (n_cells - first < 2) continue;
        crossing->mixed[crossing->n_mixed++] = (int32_t)group;
        crossing->n_mixed_cells += n_cells - first;
        for (int64_t cell = first; cell < n_cells; cell++) {
            const double own = weights[cell] * fmax(1 - weights[cell] / total, GD_EPS);
            for (int k = 0; k < n_others; k++)
                crossing->reciprocals[codes[cell * n_others + k]] += own;
        }
    }
    crossing->n_cells = n_cells;
}

gd_status gd_cross(const gd_factors *factors, gd_crossing *crossing)
{
    const int n_others = crossing->cells.n_others = (int)factors->codes.n_columns - 1;
    const size_t n_groups = (size_t)factors->first_codes[1], n_rows = (size_t)factors->n_rows + 1;
    crossing->first_codes = factors->first_codes;
    crossing->n_groups = factors->first_codes[1];
    crossing->n_levels = factors->codes.n_codes - crossing->n_groups;

    int64_t *starts = calloc(n_groups + 1, sizeof *starts);
    int32_t *codes = malloc(n_rows * (size_t)n_others * sizeof *codes);
    double *weights = malloc(n_rows * sizeof *weights);
    crossing->cells.starts = starts, crossing->cells.codes = codes,
    crossing->cells.weights = weights;
    crossing->mixed = malloc((n_groups + 1) * sizeof *crossing->mixed);
    crossing->reciprocals = calloc((size_t)crossing->n_levels + 1, sizeof(double));
    if (!(starts && codes && weights && crossing->mixed && crossing->reciprocals))
        return GDCORE_NO_MEMORY;

    sort_rows(factors, starts, codes, weights);
    merge_rows(crossing, factors->weights, starts, codes, weights);
    for (double *r = crossing->reciprocals; r < crossing->reciprocals + crossing->n_levels; r++)
        *r = *r > 0 ? 1 / *r : 0;
    return GDCORE_OK;
}

void gd_free_crossing(gd_crossing *crossing)
{
    for (int k = 0; crossing->eliminations && k < crossing->cells.n_others; k++)
        gd_free_elimination(crossing->eliminations + k);
    free(crossing->eliminations);
    free(crossing->reciprocals);
    free(crossing->mixed);
    free((void *)crossing->cells.weights);
    free((void *)crossing->cells.codes);
    free((void *)crossing->cells.starts);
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
    for (int64_t k = 0; k < crossing->n_mixed && n_components > 1; k++) {
        const int64_t *starts = cells->starts + crossing->mixed[k];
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

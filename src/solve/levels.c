/* Which rows count for fixed effects, and how their levels lie in clusters. */
#include <stdlib.h>
#include <string.h>

#include "effects.h"

/* The exclusive or of a level's rows is its last row, once the others have gone. */
gd_status gd_drop_singletons(const gd_factors *factors, int64_t *counts)
{
    const gd_codes *codes = &factors->codes;
    int64_t *rows = calloc((size_t)(2 * codes->n_codes), sizeof(int64_t)), n_waiting = 0;
    if (!rows) return GDCORE_NO_MEMORY;
    int64_t *waiting = rows + codes->n_codes;
    for (int64_t c = 0; c < codes->n_columns; c++)
        for (int64_t i = 0; i < factors->n_rows; i++)
            if (gd_counts_for(factors, i)) rows[codes->columns[c][i]] ^= i;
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

void gd_count_levels(const gd_factors *factors, int64_t *counts)
{
    const gd_codes *codes = &factors->codes;
    const int64_t n_rows = factors->n_rows;
    memset(counts, 0, (size_t)codes->n_codes * sizeof *counts);
    for (int64_t c = 0; c < codes->n_columns; c++)
        for (int64_t i = 0; i < n_rows; i++)
            counts[codes->columns[c][i]] += gd_counts_for(factors, i);
}

/* A row was dropped just if one of its levels is left without any. */
void gd_weigh_kept(const gd_factors *factors, const bool *is_empty, double *weights)
{
    const gd_codes codes = factors->codes;
    for (int64_t i = 0; i < factors->n_rows; i++) {
        bool is_dropped = false;
        for (int64_t c = 0; c < codes.n_columns; c++) is_dropped |= is_empty[codes.columns[c][i]];
        weights[i] = is_dropped ? 0 : factors->weights ? factors->weights[i] : 1;
    }
}

bool gd_is_nested(const gd_factors *factors, int factor, const int64_t *clusters,
                  int64_t *of_levels)
{
    const int32_t *codes = factors->codes.columns[factor];
    memset(of_levels, -1, (size_t)factors->codes.n_codes * sizeof *of_levels);
    for (int64_t i = 0; i < factors->n_rows; i++) {
        if (of_levels[codes[i]] == clusters[i] || !gd_counts_for(factors, i)) continue;
        if (of_levels[codes[i]] >= 0) return false;
        of_levels[codes[i]] = clusters[i];
    }
    return true;
}

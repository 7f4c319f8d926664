/* One-hot factors among the columns of compressed sparse rows. */
#include "runtime.h"

static double value_at(const gd_csr *csr, int64_t k)
{
    return csr->type == GDCORE_FLOAT32 ? ((const float *)csr->values)[k]
                                       : ((const double *)csr->values)[k];
}

void gd_find_indicators(const gd_csr *matrix, int64_t n_rows, int64_t n_columns, int64_t *firsts)
{
    /* At first, each column gets the nearest earlier one with which it shares a row. */
    const gd_csr csr = *matrix;
    for (int64_t j = 0; j < n_columns; j++) firsts[j] = -1;
    for (int64_t i = 0, k = gd_row_start(&csr, 0); i < n_rows; i++)
        for (int64_t before = -1, stop = gd_row_start(&csr, i + 1); k < stop; k++) {
            const int64_t j = gd_column_index(&csr, k);
            const int64_t met = value_at(&csr, k) == 1 ? before : INT64_MAX;
            firsts[j] = met > firsts[j] ? met : firsts[j];
            before = j;
        }
    for (int64_t j = 0, first = 0; j < n_columns; j++) {
        const int64_t met = firsts[j];
        firsts[j] = first = met < first ? first : j;
        first += met == INT64_MAX;
    }
}

void gd_split_indicators(const gd_csr *matrix, int64_t n_rows, const gd_destination *destinations,
                         int32_t *codes, double *numbers)
{
    const gd_csr csr = *matrix;
    for (int64_t i = 0, k = gd_row_start(&csr, 0); i < n_rows; i++)
        for (const int64_t stop = gd_row_start(&csr, i + 1); k < stop; k++) {
            const gd_destination to = destinations[gd_column_index(&csr, k)];
            if (to.code < 0)
                numbers[to.column * n_rows + i] = value_at(&csr, k);
            else
                codes[to.column * n_rows + i] = to.code;
        }
}

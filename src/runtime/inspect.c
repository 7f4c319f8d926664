/* Looks at the input that come before any pass. */
#include <stdatomic.h>

#include "runtime.h"

#define ROWS_PER_LOOK 1024

/* A median of medians ignores a wild row, suits sorted data, and is one of the column's own
 * values, so a constant column shifts to exact zeros. */
void gd_typical_row(const gdcore_rows *rows, const gdcore_matrix *matrix, double *typical)
{
    /* Uneven places within each ninth keep periodic data from repeating one value. */
    static const double places[GD_N_SAMPLES] = {0.0687, 0.1373, 0.3171, 0.3858, 0.4545,
                                                0.6342, 0.7029, 0.8827, 0.9514};
    int64_t sample[GD_N_SAMPLES], i = 0, found = -1;
    for (int k = 0; k < GD_N_SAMPLES; k++) {
        const int64_t place = (int64_t)(places[k] * (double)rows->n_rows);
        if (place > i) i = place;
        while (rows->weights && i < rows->n_rows && !(rows->weights[i] > 0)) i++;
        if (i < rows->n_rows) found = i;
        sample[k] = found;
    }
    for (i = 0; found < 0 && i < rows->n_rows; i++)
        if (rows->weights[i] > 0)
            for (int k = 0; k < GD_N_SAMPLES; k++) sample[k] = found = i;
    if (found >= 0) gd_active->medians(matrix, sample, typical);
}

typedef struct {
    gd_csr csr;
    int64_t n_rows, n_columns;
    atomic_int worst; /* a gd_structure */
} inspection;

/* Counts the falls between neighbouring indices in one flat loop, which vectorises. Each row is
 * sorted and distinct if every fall lies on a row's boundary. The rows are few, so that the second
 * look finds them in cache. */
static void check_indices(void *context, int64_t item)
{
    inspection *all = context;
    const gd_csr csr = all->csr;
    const int64_t n_columns = all->n_columns, top = item * ROWS_PER_LOOK;
    const int64_t bottom = top + ROWS_PER_LOOK < all->n_rows ? top + ROWS_PER_LOOK : all->n_rows;
    const int64_t first = gd_row_start(&csr, top), last = gd_row_start(&csr, bottom);
    int64_t falls = 0;
    bool in_range = true;
    for (int64_t k = first + 1; k < last; k++)
        falls += gd_column_index(&csr, k) <= gd_column_index(&csr, k - 1);
    for (int64_t i = top; i < bottom; i++) {
        const int64_t start = gd_row_start(&csr, i), stop = gd_row_start(&csr, i + 1);
        if (start == stop) continue;
        in_range &=
            gd_column_index(&csr, start) >= 0 && gd_column_index(&csr, stop - 1) < n_columns;
        falls -= start > first && gd_column_index(&csr, start) <= gd_column_index(&csr, start - 1);
    }
    for (int64_t k = first; falls && k < last; k++)
        in_range &= gd_column_index(&csr, k) >= 0 && gd_column_index(&csr, k) < n_columns;

    int canonical = GD_CANONICAL;
    if (!in_range)
        all->worst = GD_MALFORMED;
    else if (falls)
        atomic_compare_exchange_strong(&all->worst, &canonical, GD_UNSORTED);
}

gd_structure gd_check_csr(const gd_csr *csr, int64_t n_rows, int64_t n_columns, int64_t n_stored,
                          int n_threads)
{
    if (gd_row_start(csr, 0) < 0 || gd_row_start(csr, n_rows) > n_stored) return GD_MALFORMED;
    for (int64_t i = 0; i < n_rows; i++)
        if (gd_row_start(csr, i) > gd_row_start(csr, i + 1)) return GD_MALFORMED;

    inspection all = {*csr, n_rows, n_columns, GD_CANONICAL};
    const double work = GD_READ_WORK * (double)n_stored;
    gd_parallel_for((n_rows + ROWS_PER_LOOK - 1) / ROWS_PER_LOOK, check_indices, &all,
                    gd_clamp(work / GD_WORK_PER_THREAD, n_threads), work);
    return all.worst;
}

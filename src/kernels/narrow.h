/* The moments of very few columns, which need no panel. */
#ifndef GD_NARROW_H
#define GD_NARROW_H

#include "read.h"

#define NARROW_COLUMNS 4
#define NARROW_ROWS (128 * LANES)

INLINE bool is_narrow(const gdcore_rows *rows)
{
    const gdcore_matrix *x = &rows->x;
    return rows->y.n_columns == 1 && 1 <= x->n_columns && x->n_columns <= NARROW_COLUMNS &&
           (is_float(x->type) || x->type == GDCORE_INT64 || x->type == GD_MIXED);
}

/* Add the upper triangle of the products of `count` rows, a multiple of LANES up to NARROW_ROWS.
 * Returns how many of them have positive weight. */
int64_t KERNEL(multiply_narrow)(const gdcore_rows *rows, int64_t top, int64_t count,
                                double *products, int64_t pitch);

#endif

/* A tile is a few rows of x as float64, in x's own order but without gaps. */
#ifndef GD_TILE_H
#define GD_TILE_H

#include "read.h"

#define CACHED_TILE_VALUES (1 << 14)
#define MOST_TILE_VALUES (1 << 20) /* unless that is under 16 rows */

typedef struct tile {
    double *values;
    int64_t capacity; /* rows that fit */
    int64_t pitch;    /* values between its lines: rows if x is row-major, else columns */
} tile;

/* On failure `values` is NULL. */
INLINE tile new_tile(const gdcore_matrix *x, int64_t n_rows)
{
    const bool by_rows = is_row_major(x);
    const int64_t d = max(x->n_columns, 16);
    /* Memory wants long runs of each column, even if the tile then outgrows the cache. */
    const int64_t wanted = max(CACHED_TILE_VALUES / d, by_rows ? 32 : 256);
    const int64_t capacity = min(max(min(wanted, MOST_TILE_VALUES / d) / 16, 1) * 16, n_rows);
    const int64_t pitch = by_rows ? x->n_columns : capacity + CACHE_LINE / 8;
    return (tile){allocate((by_rows ? capacity : x->n_columns) * pitch * 8), capacity, pitch};
}

/* Fill the tile with `count` rows from `top`. In the matrix returned they keep their numbers,
 * which y, the weights and the fitted values go by; it has no other rows. */
gdcore_matrix KERNEL(convert)(const tile *tile, const gdcore_matrix *x, int64_t top, int64_t count);

#endif

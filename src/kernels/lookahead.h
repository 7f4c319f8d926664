/* Walks over the next panel's input, so that it arrives while this panel is multiplied. */
#ifndef GD_LOOKAHEAD_H
#define GD_LOOKAHEAD_H

#include "read.h"

typedef struct {
    gdcore_matrix runs;           /* each of its columns is one run of memory */
    ptrdiff_t top, run, at, step; /* in bytes: a run's start and length, progress, pace */
    int64_t column;
} lookahead;

/* For `count` rows from `top`, paced to last `n_steps` steps of the product. */
INLINE lookahead look_ahead(const gdcore_matrix *x, int64_t top, int64_t count, int64_t n_steps)
{
    lookahead ahead = {.runs = *x, .top = top * x->row_stride, .run = count * x->row_stride};
    if (x->type == GD_MIXED) /* in rows, until `advance` knows the column's stride */
        return (lookahead){*x, top, count,
                           .step = min(8 * count * x->n_columns / n_steps + 1, CACHE_LINE)};
    const ptrdiff_t row = x->n_columns * x->column_stride;
    if (!x->columns && x->row_stride == row)
        ahead.runs.n_columns = 1;
    else if (is_row_major(x)) {
        ahead.runs.n_columns = count;
        ahead.runs.column_stride = x->row_stride;
        ahead.run = row;
    }
    if (ahead.run <= 0) ahead.runs.n_columns = 0;
    ahead.step = min(ahead.run * ahead.runs.n_columns / n_steps + 1, CACHE_LINE);
    return ahead;
}

/* Where to prefetch for the next `n_steps` steps; `idle` once the input is covered. */
INLINE uintptr_t advance(lookahead *ahead, int64_t n_steps, const void *idle)
{
    if (ahead->column >= ahead->runs.n_columns) return (uintptr_t)idle;
    const bool is_mixed = ahead->runs.type == GD_MIXED;
    const ptrdiff_t unit = is_mixed ? gd_own_matrix(&ahead->runs, ahead->column)->row_stride : 1;
    const char *at = gd_column(&ahead->runs, ahead->column) + ahead->top * unit + ahead->at;
    ahead->at += n_steps * ahead->step;
    if (ahead->at >= ahead->run * unit) {
        ahead->at = 0;
        ahead->column++;
    }
    return (uintptr_t)at;
}

#endif

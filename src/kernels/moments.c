/* Moments as dot products of a panel's columns, a square tile of them at a time. */
#include "panel.h"

#if LANES == 8 || defined(__aarch64__)
#define TILE 4 /* 32 vector registers */
#else
#define TILE 3
#endif
#define BAND (TILE * (TILE + 1)) /* columns that stay in L1 while the others stream past */
#define COLUMN_BYTES 2048
#define PANELS_PER_SUM 16 /* panels summed plainly between compensated additions */

/* The file is compiled twice: with ROUGH, the panel and the products are float32. */
#ifdef ROUGH
#define NAME rough_moments
#define TYPE GDCORE_FLOAT32
typedef float_vec run;
INLINE run multiply_add(run a, run b, run c) { return float_madd(a, b, c); }
INLINE vec as_doubles(run a)
{
    narrow_vec halves[2];
    memcpy(halves, &a, sizeof a);
    return widen(halves[0] + halves[1]);
}
#else
#define NAME moments
#define TYPE GDCORE_FLOAT64
typedef vec run;
INLINE run multiply_add(run a, run b, run c) { return madd(a, b, c); }
INLINE vec as_doubles(run a) { return a; }
#endif

/* Walks over the next panel's input, so that it arrives while this panel is multiplied. */
typedef struct {
    const gdcore_matrix *x;
    ptrdiff_t top, run, at, step; /* in bytes: first row, one contiguous run, progress, pace */
    int64_t column, n_runs;
} lookahead;

INLINE lookahead look_ahead(const gdcore_matrix *x, int64_t top, int64_t count, int64_t n_steps)
{
    const bool by_columns = x->row_stride == size_of(x->type);
    const bool by_rows = !x->columns && x->row_stride == x->n_columns * x->column_stride;
    lookahead ahead = {.x = x, .top = top * x->row_stride, .run = count * x->row_stride};
    ahead.n_runs = ahead.run <= 0 ? 0 : by_columns ? x->n_columns : by_rows;
    ahead.step = min(ahead.run * ahead.n_runs / n_steps + 1, CACHE_LINE);
    return ahead;
}

/* Where to prefetch for the next `n_steps` steps; `idle` once the input is covered. */
INLINE uintptr_t advance(lookahead *ahead, int64_t n_steps, const void *idle)
{
    if (ahead->column >= ahead->n_runs) return (uintptr_t)idle;
    const char *at = gd_column(ahead->x, ahead->column) + ahead->top + ahead->at;
    ahead->at += n_steps * ahead->step;
    if (ahead->at >= ahead->run) {
        ahead->at = 0;
        ahead->column++;
    }
    return (uintptr_t)at;
}

/* TILE columns from i against `size` columns from j. */
INLINE void multiply_tile(int size, const panel *panel, int64_t i, int64_t j, lookahead *ahead,
                          double *products, int64_t pitch)
{
    const int64_t stride = panel->stride / VECTOR_BYTES,
                  length = panel->height * size_of(TYPE) / VECTOR_BYTES;
    const run *left = panel_column(panel, i), *right = panel_column(panel, j);
    uintptr_t next = advance(ahead, length, left);
    run sums[TILE][TILE + 1];
    unrolled_for (int a = 0; a < TILE; a++)
        unrolled_for (int b = 0; b < size; b++) sums[a][b] = (run){0};
    for (int64_t k = 0; k < length; k++, next += (uintptr_t)ahead->step) {
        __builtin_prefetch((const void *)next, 0, 2);
        run row[TILE];
        unrolled_for (int a = 0; a < TILE; a++) row[a] = left[a * stride + k];
        unrolled_for (int b = 0; b < size; b++) {
            const run column = right[b * stride + k];
            unrolled_for (int a = 0; a < TILE; a++)
                sums[a][b] = multiply_add(row[a], column, sums[a][b]);
        }
    }
    unrolled_for (int a = 0; a < TILE; a++)
        unrolled_for (int b = 0; b < size; b += LANES) {
            vec v[LANES];
            unrolled_for (int k = 0; k < LANES; k++)
                v[k] = b + k < size ? as_doubles(sums[a][b + k]) : (vec){0};
            double *out = products + (i + a) * pitch + j + b;
            store(out, load(out) + sum_each(v));
        }
}

/* The first `n_rows` rows of the upper triangle. Wide tiles are quicker; square ones fit the edges.
 */
INLINE void multiply_panel(const panel *panel, int64_t n_rows, lookahead *ahead, double *products,
                           int64_t pitch)
{
    for (int64_t band = 0; band < pitch; band += BAND)
        for (int64_t i = 0; i < min(n_rows, band + BAND); i += TILE) {
            const int64_t first = max(i, band), last = min(pitch, band + BAND);
            if (last - first == BAND)
                for (int64_t j = first; j < last; j += TILE + 1)
                    multiply_tile(TILE + 1, panel, i, j, ahead, products, pitch);
            else
                for (int64_t j = first; j < last; j += TILE)
                    multiply_tile(TILE, panel, i, j, ahead, products, pitch);
        }
}

INLINE void square_columns(const panel *panel, int64_t j, double *squares)
{
    const int64_t stride = panel->stride / VECTOR_BYTES,
                  length = panel->height * size_of(TYPE) / VECTOR_BYTES;
    const run *columns = panel_column(panel, j);
    run sums[TILE];
    unrolled_for (int b = 0; b < TILE; b++) sums[b] = (run){0};
    for (int64_t k = 0; k < length; k++)
        unrolled_for (int b = 0; b < TILE; b++)
            sums[b] = multiply_add(columns[b * stride + k], columns[b * stride + k], sums[b]);
    unrolled_for (int b = 0; b < TILE; b++) squares[j + b] += sum_lanes(as_doubles(sums[b]));
}

/* Move `partial` into `total`, and leave the rounding error behind for next time. */
static void settle(double *restrict total, double *restrict partial, int64_t count)
{
    for (int64_t k = 0; k < count; k++) {
        const double sum = total[k] + partial[k];
        partial[k] += total[k] - sum;
        total[k] = sum;
    }
}

bool KERNEL(NAME)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const int64_t n_pivots = task->n_pivots, width = gd_width(&task->rows);
    const int64_t pitch = round_up(width, TILE), tiled = round_up(n_pivots, TILE);
    const int64_t n_tiles = max(tiled * (2 * pitch - tiled + TILE) / (2 * BAND), 1);
    panel panel = new_panel(TYPE, min(COLUMN_BYTES / size_of(TYPE), stop - start), width, pitch);
    double *squares = calloc((size_t)((1 + tiled) * pitch + LANES), sizeof(double));
    const bool allocated = panel.data && squares;

    for (int64_t top = start, turn = 1; allocated && top < stop; turn++) {
        const int64_t count = min(panel.capacity, stop - top);
        KERNEL(pack)(&panel, &task->rows, top, count);
        top += count;

        double *products = squares + pitch;
        lookahead ahead = look_ahead(&task->rows.x, top, min(panel.capacity, stop - top),
                                     n_tiles * panel.height * size_of(TYPE) / VECTOR_BYTES);
        multiply_panel(&panel, tiled, &ahead, products, pitch);
        for (int64_t j = tiled; j < pitch; j += TILE) square_columns(&panel, j, squares);

        if (top < stop && (TYPE == GDCORE_FLOAT32 || turn % PANELS_PER_SUM)) continue;
        for (int64_t j = n_pivots; j < tiled; j++) {
            squares[j] += products[j * pitch + j];
            products[j * pitch + j] = 0;
        }
        settle(sums + GD_COLUMN_SQUARES, squares, width);
        for (int64_t i = 0; i < n_pivots; i++)
            settle(sums + GD_COLUMN_SQUARES + (1 + i) * width + i, products + i * pitch + i,
                   width - i);
    }
    sums[GD_N_WEIGHTED] += (double)panel.n_weighted;
    free(panel.data);
    free(squares);
    return allocated;
}

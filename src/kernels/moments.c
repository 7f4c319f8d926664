/* Moments as dot products of a panel's columns, a small tile of them at a time. */
#include "lookahead.h"
#include "narrow.h"
#include "panel.h"

#if LANES == 8 || defined(__aarch64__)
#define TILE 4 /* 32 vector registers */
#else
#define TILE 3
#endif
#define BAND 48 /* columns that stay in L2 while the others stream past */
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

/* TILE columns from i against `size` columns from j. On the `diagonal`, where j = i, the products
 * below it are left out. */
INLINE void multiply_tile(int size, bool diagonal, const panel *panel, int64_t i, int64_t j,
                          lookahead *ahead, double *products, int64_t pitch)
{
    const int64_t stride = panel->stride / VECTOR_BYTES,
                  length = panel->height * size_of(TYPE) / VECTOR_BYTES;
    const run *left = panel_column(panel, i), *right = diagonal ? left : panel_column(panel, j);
    uintptr_t next = advance(ahead, length, left);
    run sums[TILE][TILE + 2];
    unrolled_for (int a = 0; a < TILE; a++)
        unrolled_for (int b = 0; b < size; b++) sums[a][b] = (run){0};
    for (int64_t k = 0; k < length; k++, next += (uintptr_t)ahead->step) {
        __builtin_prefetch((const void *)next, 0, 2);
        run row[TILE];
        unrolled_for (int a = 0; a < TILE; a++) row[a] = left[a * stride + k];
        unrolled_for (int b = 0; b < size; b++) {
            const run column = right[b * stride + k];
            unrolled_for (int a = 0; a < TILE; a++)
                if (!diagonal || a <= b) sums[a][b] = multiply_add(row[a], column, sums[a][b]);
        }
    }
    unrolled_for (int a = 0; a < TILE; a++)
        unrolled_for (int b = diagonal ? a : 0; b < size; b += LANES) {
            vec v[LANES];
            unrolled_for (int k = 0; k < LANES; k++)
                v[k] = b + k < size ? as_doubles(sums[a][b + k]) : (vec){0};
            double *out = products + (i + a) * pitch + j + b;
            store(out, load(out) + sum_each(v));
        }
}

/* The first `n_rows` rows of the upper triangle. Each tile is as wide as the registers allow. */
INLINE void multiply_panel(const panel *panel, int64_t n_rows, int64_t width, lookahead *ahead,
                           double *products, int64_t pitch)
{
    for (int64_t band = 0; band < width; band += BAND)
        for (int64_t i = 0; i < min(n_rows, band + BAND); i += TILE) {
            const int64_t last = min(width, band + BAND);
            int64_t j = max(i, band);
            if (j == i) {
                const int64_t size = min(max(last - j, TILE), TILE + 2);
                unrolled_for (int k = TILE; k <= TILE + 2; k++)
                    if (k == size) multiply_tile(k, true, panel, i, j, ahead, products, pitch);
                j += size;
            }
            for (int64_t size; j < last; j += size) {
                /* A tile of one column would only wait on its own sums. */
                size = last - j == TILE + 2 ? TILE : min(last - j, TILE + 1);
                unrolled_for (int k = 1; k <= TILE + 1; k++)
                    if (k == size) multiply_tile(k, false, panel, i, j, ahead, products, pitch);
            }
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

/* `squares` is followed by `tiled` rows of products, which may reach beyond the pivots. */
static void settle_all(double *sums, double *squares, int64_t n_pivots, int64_t width,
                       int64_t tiled, int64_t pitch)
{
    double *products = squares + pitch;
    for (int64_t j = n_pivots; j < tiled; j++) {
        squares[j] += products[j * pitch + j];
        products[j * pitch + j] = 0;
    }
    settle(sums + GD_COLUMN_SQUARES, squares, width);
    for (int64_t i = 0; i < n_pivots; i++)
        settle(sums + GD_COLUMN_SQUARES + (1 + i) * width + i, products + i * pitch + i, width - i);
}

bool KERNEL(NAME)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const gdcore_rows *rows = &task->rows;
    const int64_t n_pivots = task->n_pivots, width = gd_width(rows);
    const bool narrow = TYPE == GDCORE_FLOAT64 && is_narrow(rows);
    const int64_t pitch = round_up(width, TILE), tiled = round_up(narrow ? width : n_pivots, TILE);
    const int64_t n_tiles = max(tiled * (2 * width - tiled) / (2 * TILE * (TILE + 1)), 1);
    panel panel = new_panel(TYPE, min(COLUMN_BYTES / size_of(TYPE), stop - start), width, pitch);
    /* A tile adds whole vectors, so the last may overrun its row by zeros. */
    const int64_t bytes = ((1 + tiled) * pitch + LANES) * 8;
    double *squares = allocate(bytes);
    const bool allocated = panel.data && squares;
    if (squares) memset(squares, 0, (size_t)bytes);

    for (int64_t top = start, turn = 1; allocated && top < stop; turn++) {
        double *products = squares + pitch;
        if (narrow && stop - top >= LANES) {
            const int64_t count = min(NARROW_ROWS, (stop - top) / LANES * LANES);
            panel.n_weighted += KERNEL(multiply_narrow)(rows, top, count, products, pitch);
            top += count;
        } else {
            const int64_t count = min(panel.capacity, stop - top);
            KERNEL(pack)(&panel, rows, top, count);
            top += count;
            lookahead ahead =
                look_ahead(rows->y.n_columns > rows->x.n_columns ? &rows->y : &rows->x, top,
                           min(panel.capacity, stop - top),
                           n_tiles * panel.height * size_of(TYPE) / VECTOR_BYTES);
            multiply_panel(&panel, tiled, width, &ahead, products, pitch);
            for (int64_t j = tiled; j < pitch; j += TILE) square_columns(&panel, j, squares);
        }

        /* Float32 products have no digits for compensation to keep. */
        if (top == stop || (TYPE == GDCORE_FLOAT64 && turn % PANELS_PER_SUM == 0))
            settle_all(sums, squares, n_pivots, width, tiled, pitch);
    }
    sums[GD_N_WEIGHTED] += (double)panel.n_weighted;
    release(panel.data);
    release(squares);
    return allocated;
}

/* The fused gradient with vectors running down the columns: for column-major, strided and
 * very narrow matrices.
 *
 * One sweep over the columns builds the residuals of a new tile of rows and adds the tile
 * before it, still in cache, to the gradient.
 */
#include "gradient.h"

#define BUNDLE 4 /* columns read side by side */

/* Sizes of a tile that is still in each cache when it is read again, and of a whole matrix that is.
 */
#define L1_BYTES (8 << 10)
#define L2_BYTES (128 << 10)
#define L3_BYTES (2 << 20)
#define CACHED_BYTES (8 << 20)

/* Bytes of one column in a tile. */
#define SHORTEST_RUN 1024
#define LONGEST_RUN 8192

typedef struct {
    int64_t top, height; /* the new tile; the cached one lies just above it */
    bool fetches;
    vec *building, *finished; /* residuals, the targets interleaved */
} tiles;

INLINE vec read_column(form f, bool adjacent, const char *at, ptrdiff_t stride, vec shift)
{
    const vec x = adjacent ? read_run(at, f.type) : read_strided(at, stride, f.type);
    return f.shifted ? x - shift : x;
}

INLINE void visit_bundle(form f, bool adjacent, bool dot, bool update, int size, const job *job,
                         const tiles *tiles, int64_t j)
{
    const gdcore_rows *rows = &job->task->rows;
    const ptrdiff_t stride = adjacent ? size_of(f.type) : rows->x.row_stride;
    const int64_t height = tiles->height;
    const char *fresh[BUNDLE], *cached[BUNDLE];
    vec shift[BUNDLE], coef[MAX_TARGETS][BUNDLE], sums[MAX_TARGETS][BUNDLE];
    unrolled_for (int c = 0; c < size; c++) {
        fresh[c] = dot ? gd_column(&rows->x, j + c) + tiles->top * stride : NULL;
        cached[c] = update ? gd_column(&rows->x, j + c) + (tiles->top - height) * stride : NULL;
        shift[c] = broadcast(f.shifted ? rows->shift[j + c] : 0);
        unrolled_for (int t = 0; t < f.n_targets; t++) {
            coef[t][c] = broadcast(parameters_of(job, t)[1 + j + c]);
            sums[t][c] = (vec){0};
        }
    }
    /* A run is too short for the hardware to get ahead, so the next bundle is fetched by hand. */
    const bool fetches = dot && size > 1 && tiles->fetches;
    const char *later[BUNDLE];
    unrolled_for (int c = 0; c < size; c++) {
        const int64_t column = j + size + c, wraps = column >= rows->x.n_columns;
        later[c] = fetches ? gd_column(&rows->x, column - wraps * rows->x.n_columns) +
                                 (tiles->top + wraps * height) * stride
                           : NULL;
    }

    vec *building = tiles->building;
    const vec *finished = tiles->finished;
    for (int64_t i = 0; i < height; i += LANES, building += f.n_targets, finished += f.n_targets) {
        vec r[MAX_TARGETS];
        if (fetches && i * stride % CACHE_LINE == 0)
            unrolled_for (int c = 0; c < size; c++) __builtin_prefetch(later[c] + i * stride);
        if (dot) {
            unrolled_for (int t = 0; t < f.n_targets; t++) r[t] = building[t];
            unrolled_for (int c = 0; c < size; c++) {
                const vec x = read_column(f, adjacent, fresh[c] + i * stride, stride, shift[c]);
                unrolled_for (int t = 0; t < f.n_targets; t++) r[t] = madd(x, coef[t][c], r[t]);
            }
            unrolled_for (int t = 0; t < f.n_targets; t++) building[t] = r[t];
        }
        if (update) {
            unrolled_for (int t = 0; t < f.n_targets; t++) r[t] = finished[t];
            unrolled_for (int c = 0; c < size; c++) {
                const vec x = read_column(f, adjacent, cached[c] + i * stride, stride, shift[c]);
                unrolled_for (int t = 0; t < f.n_targets; t++)
                    sums[t][c] = madd(x, r[t], sums[t][c]);
            }
        }
    }
    if (update)
        unrolled_for (int t = 0; t < f.n_targets; t++)
            unrolled_for (int c = 0; c < size; c++)
                sums_of(job, t)[GDCORE_GRADIENT + 1 + j + c] += sum_lanes(sums[t][c]);
}

INLINE void sweep(form f, bool dot, bool update, const job *job, const tiles *tiles)
{
    const gdcore_matrix *x = &job->task->rows.x;
    int64_t j = 0;
    if (x->row_stride == size_of(f.type)) {
        for (; j + BUNDLE <= x->n_columns; j += BUNDLE)
            visit_bundle(f, true, dot, update, BUNDLE, job, tiles, j);
        for (; j < x->n_columns; j++) visit_bundle(f, true, dot, update, 1, job, tiles, j);
    }
    for (; j < x->n_columns; j++) visit_bundle(f, false, dot, update, 1, job, tiles, j);
}

INLINE void run_tiles(form f, const job *job, int64_t start, int64_t stop, int64_t height,
                      bool fetches, vec *residuals)
{
    tiles tiles = {start, height, fetches, residuals, residuals + height / LANES * f.n_targets};
    for (; tiles.top < stop; tiles.top += height) {
        unrolled_for (int t = 0; t < f.n_targets; t++) {
            const target target = target_of(job, t);
            vec *r = tiles.building + t;
            for (int64_t i = tiles.top; i < tiles.top + height; i += LANES, r += f.n_targets)
                *r = open_residuals(&target, i, 1);
        }
        if (f.updates && tiles.top > start)
            sweep(f, true, true, job, &tiles);
        else
            sweep(f, true, false, job, &tiles);
        unrolled_for (int t = 0; t < f.n_targets; t++) {
            const target target = target_of(job, t);
            tally tally = {0};
            vec *r = tiles.building + t;
            for (int64_t i = tiles.top; i < tiles.top + height; i += LANES, r += f.n_targets)
                *r = close_residuals(f, &target, i, 1, *r, &tally);
            add_tally(sums_of(job, t), &tally);
        }
        vec *spare = tiles.finished;
        tiles.finished = tiles.building;
        tiles.building = spare;
    }
    if (f.updates) sweep(f, false, true, job, &tiles);
}

static int64_t tile_height(const gdcore_matrix *x, bool from_memory)
{
    const ptrdiff_t size = size_of(x->type);
    if (x->row_stride != size) /* neighbouring columns may share cache lines */
        return min(max(L1_BYTES / max(labs(x->row_stride), 1), 32), 128) / LANES * LANES;
    if (128 * (x->n_columns + 1) * size <= L1_BYTES) return 128;
    /* Memory wants long runs of each column, even if the tile then lives in L3. */
    const int64_t run = (from_memory ? L3_BYTES : L2_BYTES) / x->n_columns;
    return round_up(min(max(run, SHORTEST_RUN), LONGEST_RUN), CACHE_LINE) / size;
}

bool KERNEL(gradient_by_columns)(const job *job, int n_targets, int64_t start, int64_t count)
{
    const gdcore_matrix *x = &job->task->rows.x;
    const bool from_memory =
        job->task->rows.n_rows * x->n_columns * size_of(x->type) > CACHED_BYTES;
    const int64_t height = min(tile_height(x, from_memory), count), stop = start + count;
    const bool fetches = from_memory && x->n_columns > 2 * BUNDLE;
    vec *residuals = allocate(2 * n_targets * height * 8);
    if (!residuals) return false;
    /* Full tiles, then one short one. */
    for (int64_t rows = height; rows > 0; rows = stop - start) {
        const int64_t end = stop - (stop - start) % rows;
        WITH_FORM(run_tiles, job, n_targets, start, end, rows, fetches, residuals);
        start = end;
    }
    release(residuals);
    return true;
}

/* The products of each row with those up to L away, under Bartlett's weights (Newey and West,
 * 1987).
 *
 * Two rows that are k apart lie together in L + 1 - k windows of L + 1 rows, if the windows run off
 * both ends. So these are the products of the windows' sums, and the time does not grow with L.
 */
#include "panel.h"

#define CACHED_TILE_VALUES (1 << 14)

gd_kernel KERNEL(moments);

typedef struct {
    panel panel;
    gdcore_rows rows; /* without their weights */
    const double *weights;
    int64_t first; /* rows before it are taken to be zero */
    double *tile;
    int64_t pitch;
} windows;

/* Add `sign` times the rows from `top` to the tile, as far as there are any. */
static void add_rows(windows *w, int64_t top, int64_t count, double sign)
{
    const int64_t stop = min(top + count, w->rows.n_rows), width = gd_width(&w->rows);
    for (int64_t start = max(top, w->first); start < stop; start += w->panel.capacity) {
        const int64_t height = min(w->panel.capacity, stop - start);
        KERNEL(pack)(&w->panel, &w->rows, start, height);
        for (int64_t j = 0; j < width; j++) {
            const double *restrict in = panel_column(&w->panel, j), *weights = w->weights + start;
            double *restrict out = w->tile + j * w->pitch + (start - top);
            for (int64_t i = 0; i < height; i++) out[i] += sign * weights[i] * in[i];
        }
    }
}

/* Turn changes into totals. The tile's last column keeps where each of the others has got to. */
static void accumulate(windows *w, int64_t count)
{
    const int64_t width = gd_width(&w->rows);
    double *totals = w->tile + width * w->pitch;
    for (int64_t j = 0; j < width; j++) {
        double *column = w->tile + j * w->pitch;
        for (int64_t i = 0; i < count; i += LANES) {
            const vec sums = running_sums(load(column + i));
            store(column + i, sums + totals[j]);
            totals[j] += sums[LANES - 1];
        }
    }
}

bool KERNEL(lagged_moments)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const int64_t width = gd_width(&task->rows), length = task->n_lags + 1;
    const int64_t height = round_up(max(CACHED_TILE_VALUES / width, MAX_PANEL_HEIGHT), 16);
    if (stop == task->rows.n_rows) stop += task->n_lags;
    windows w = {new_panel(GDCORE_FLOAT64, MAX_PANEL_HEIGHT / 2, width, width), task->rows,
                 task->rows.weights, max(start - length, 0), .pitch = height + 8};
    w.rows.weights = NULL;
    w.tile = calloc((size_t)(width * (w.pitch + 1)), sizeof(double));
    const gd_task of_windows = {
        .rows = {height, {w.tile, NULL, GDCORE_FLOAT64, width, 8, w.pitch * 8}},
        .n_pivots = 1 + width};

    bool allocated = w.panel.data && w.tile;
    for (int64_t top = w.first; allocated && top < stop; top += height) {
        const int64_t count = min(height, stop - top);
        memset(w.tile, 0, (size_t)(width * w.pitch) * sizeof(double));
        add_rows(&w, top, count, 1);
        add_rows(&w, top - length, count, -1);
        accumulate(&w, count);
        if (top + count > start)
            allocated = KERNEL(moments)(&of_windows, max(start - top, 0), count, sums);
    }
    free(w.tile);
    release(w.panel.data);
    return allocated;
}

/* The rows summed by the code that each has: its cluster, or its level of a category. */
#include "panel.h"

#define CODES_AHEAD 16         /* whose sums are fetched early */
#define CACHED_CELLS (1 << 15) /* doubles; up to so many, that only costs */

INLINE void add_to(double *sums, vec v) { store(sums, load(sums) + v); }

INLINE bool are_equal(const int32_t codes[LANES])
{
    return codes[0] == codes[LANES - 1] && !memcmp(codes, codes + 1, (LANES - 1) * sizeof *codes);
}

/* A tile of the panel is turned into rows. Past the last column it holds zeros, which are added to
 * the start of the next code's sums. */
INLINE void add_tile(int height, const panel *panel, vec weights, const gd_codes *codes,
                     int64_t top, int64_t i, int64_t width, double *sums)
{
    for (int64_t j = 0; j < width; j += LANES) {
        vec v[LANES];
        unrolled_for (int k = 0; k < LANES; k++)
            v[k] = weights * load((double *)panel_column(panel, j + k) + i);
        transpose(v);
        for (int64_t c = 0; c < codes->n_columns; c++) {
            const int32_t *code = codes->columns[c] + top + i;
            if (height == LANES && are_equal(code)) { /* each sum would wait for the last */
                vec total = v[0];
                unrolled_for (int k = 1; k < LANES; k++) total += v[k];
                add_to(sums + code[0] * width + j, total);
            } else {
                unrolled_for (int k = 0; k < height; k++) add_to(sums + code[k] * width + j, v[k]);
            }
        }
    }
}

INLINE void fetch_sums(const gd_codes *codes, int64_t top, int64_t width, const double *sums)
{
    for (int64_t c = 0; c < codes->n_columns; c++)
        for (int64_t i = top; i < top + LANES; i++)
            for (int64_t j = 0; j < min(width, 32) + 7; j += CACHE_LINE / 8)
                __builtin_prefetch(sums + codes->columns[c][i] * width + j, 1);
}

bool KERNEL(sums_by_code)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    gdcore_rows rows = task->rows;
    const double *weights = rows.weights;
    const gd_codes codes = task->codes;
    const int64_t width = gd_width(&rows);
    rows.weights = NULL;
    panel panel = new_short_panel(stop - start, width, round_up(width, LANES));
    if (!panel.data) return false;

    for (int64_t top = start; top < stop; top += panel.capacity) {
        const int64_t count = min(panel.capacity, stop - top);
        KERNEL(pack)(&panel, &rows, top, count);
        int64_t i = 0;
        for (; i + LANES <= count; i += LANES) {
            if (codes.n_codes * width > CACHED_CELLS && top + i + CODES_AHEAD + LANES <= stop)
                fetch_sums(&codes, top + i + CODES_AHEAD, width, sums);
            const vec w = weights ? load(weights + top + i) : broadcast(1);
            add_tile(LANES, &panel, w, &codes, top, i, width, sums);
        }
        vec last = broadcast(1);
        for (int k = 0; weights && i + k < count; k++) last[k] = weights[top + i + k];
        if (i < count) add_tile((int)(count - i), &panel, last, &codes, top, i, width, sums);
    }
    release(panel.data);
    return true;
}

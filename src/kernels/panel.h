/* A panel is a tile of the augmented matrix, column-major and small enough to stay in cache.
 * Of the passes that use one, only packing sees the input's type and layout. */
#ifndef GD_PANEL_H
#define GD_PANEL_H

#include "read.h"

#define MAX_PANEL_HEIGHT 512
#define SHORT_PANEL_HEIGHT 256
#define PANEL_VALUES (1 << 16)

typedef struct {
    char *data;
    gdcore_type type;
    int64_t capacity;   /* rows that fit */
    int64_t height;     /* rows in use, padded with zeros to whole vectors */
    ptrdiff_t stride;   /* bytes between columns */
    int64_t n_weighted; /* rows of positive weight packed so far */
} panel;

/* Columns from `width` to `padded_width` stay zero. On failure `data` is NULL. */
INLINE panel new_panel(gdcore_type type, int64_t capacity, int64_t width, int64_t padded_width)
{
    capacity = round_up(capacity, CACHE_LINE / size_of(type));
    /* An odd number of lines keeps the columns in different cache sets. */
    const ptrdiff_t stride = (capacity * size_of(type) / CACHE_LINE | 1) * CACHE_LINE;
    char *data = allocate(stride * padded_width);
    if (data) memset(data + stride * width, 0, (size_t)(stride * (padded_width - width)));
    return (panel){.data = data, .type = type, .capacity = capacity, .stride = stride};
}

INLINE void *panel_column(const panel *panel, int64_t j) { return panel->data + j * panel->stride; }

/* For kernels that sweep the columns once or twice. */
INLINE panel new_short_panel(int64_t n_rows, int64_t width, int64_t padded_width)
{
    const int64_t height = min(SHORT_PANEL_HEIGHT, max(PANEL_VALUES / width, 16));
    return new_panel(GDCORE_FLOAT64, min(height, n_rows), width, padded_width);
}

/* Those of rows that were packed without them, padded with zeros as the panel is. */
INLINE void copy_weights(const panel *panel, const double *weights, int64_t top, int64_t count,
                         double *out)
{
    memcpy(out, panel->data, (size_t)panel->height * sizeof(double));
    if (weights) memcpy(out, weights + top, (size_t)count * sizeof(double));
}

/* Move `partial` into `total`, and leave the rounding error behind for next time. */
INLINE void settle(double *restrict total, double *restrict partial, int64_t count)
{
    for (int64_t k = 0; k < count; k++) {
        const double sum = total[k] + partial[k];
        partial[k] += total[k] - sum;
        total[k] = sum;
    }
}

/* Fill the panel with sqrt(w) * [1, x - shift, y - shift] for `count` rows from `top`. */
void KERNEL(pack)(panel *panel, const gdcore_rows *rows, int64_t top, int64_t count);

#endif

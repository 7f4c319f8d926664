#include "tile.h"

#define STREAMS 4

INLINE const char *line_start(const gdcore_matrix *x, int64_t top, int64_t line)
{
    return is_row_major(x) ? gd_column(x, 0) + (top + line) * x->row_stride
                           : gd_column(x, line) + top * x->row_stride;
}

/* `size` lines, `gap` apart, side by side so that several memory streams run. */
INLINE void convert_lines(gdcore_type type, int size, const tile *tile, const gdcore_matrix *x,
                          int64_t top, int64_t line, int64_t gap, int64_t length)
{
    const ptrdiff_t step = step_of(x);
    const char *in[STREAMS];
    double *out[STREAMS];
    unrolled_for (int k = 0; k < size; k++) {
        in[k] = line_start(x, top, line + k * gap);
        out[k] = tile->values + (line + k * gap) * tile->pitch;
    }
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES)
        unrolled_for (int k = 0; k < size; k++)
            store(out[k] + i, read_any(in[k] + i * step, step, type));
    for (; i < length; i++)
        unrolled_for (int k = 0; k < size; k++) out[k][i] = gd_read(in[k] + i * step, type);
}

INLINE void convert_as(gdcore_type type, const tile *tile, const gdcore_matrix *x, int64_t top,
                       int64_t count)
{
    const int64_t n_lines = is_row_major(x) ? count : x->n_columns;
    const int64_t length = is_row_major(x) ? x->n_columns : count;
    const int64_t gap = n_lines / STREAMS;
    for (int64_t line = 0; line < gap; line++)
        convert_lines(type, STREAMS, tile, x, top, line, gap, length);
    for (int64_t line = STREAMS * gap; line < n_lines; line++)
        convert_lines(type, 1, tile, x, top, line, 0, length);
}

gdcore_matrix KERNEL(convert)(const tile *tile, const gdcore_matrix *x, int64_t top, int64_t count)
{
    for (int64_t k = 0; k < n_parts(x); k++) {
        const struct tile from_k = {tile->values + k * tile->pitch, tile->capacity, tile->pitch};
        WITH_TYPE(convert_as, part_of(x, k)->type, &from_k, part_of(x, k), top, count);
    }
    const ptrdiff_t row_stride = is_row_major(x) ? tile->pitch * 8 : 8;
    return (gdcore_matrix){
        .data = (void *)((uintptr_t)tile->values - (uintptr_t)(top * row_stride)),
        .type = GDCORE_FLOAT64,
        .n_columns = x->n_columns,
        .row_stride = row_stride,
        .column_stride = is_row_major(x) ? 8 : tile->pitch * 8,
    };
}

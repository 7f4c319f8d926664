#include "panel.h"

/* Rows transposed before moving right: enough to fill whole cache lines of the panel. */
#define STRIP 16

typedef struct {
    const gdcore_matrix *matrix;
    const double *shift, *roots;
    int64_t top, count;
    char *out;
    ptrdiff_t out_stride;
} copy;

INLINE void write_run(char *column, int64_t i, gdcore_type type, vec v)
{
    if (type == GDCORE_FLOAT64)
        store((double *)column + i, v);
    else
        store_narrowed((float *)column + i, v);
}

INLINE void copy_transposing(gdcore_type from, gdcore_type to, ptrdiff_t step, copy c,
                             int64_t count, int64_t d)
{
    const ptrdiff_t stride = c.matrix->row_stride;
    const char *corner = (const char *)c.matrix->data + c.top * stride;
    for (int64_t strip = 0; strip < count; strip += STRIP)
        for (int64_t next = 0; next < d; next += LANES) {
            const int64_t j = min(next, d - LANES);
            const vec shift = c.shift ? load(c.shift + j) : (vec){0};
            const char *in = corner + strip * stride + j * step;
            char *out = c.out + j * c.out_stride + strip * size_of(to);
            unrolled_for (int i = 0; i < STRIP; i += LANES) {
                vec v[LANES];
                unrolled_for (int k = 0; k < LANES; k++, in += stride)
                    v[k] = read_any(in, step, from) - shift;
                transpose(v);
                const vec roots = load(c.roots + strip + i);
                unrolled_for (int k = 0; k < LANES; k++)
                    write_run(out + k * c.out_stride, i, to, v[k] * roots);
            }
        }
}

INLINE void copy_matrix(gdcore_type from, gdcore_type to, copy c, int64_t height)
{
    const int64_t d = c.matrix->n_columns, whole = c.count / LANES * LANES;
    const ptrdiff_t stride = c.matrix->row_stride;
    const int64_t done = is_row_major(c.matrix) ? c.count / STRIP * STRIP : 0;
    if (c.matrix->column_stride == size_of(from))
        copy_transposing(from, to, size_of(from), c, done, d);
    else
        copy_transposing(from, to, c.matrix->column_stride, c, done, d);

    for (int64_t j = 0; j < d && done < height; j++) {
        const char *in = gd_column(c.matrix, j) + c.top * stride;
        const double shift = c.shift ? c.shift[j] : 0;
        char *out = c.out + j * c.out_stride;
        int64_t i = done;
        while (stride == size_of(from) && i + STRIP <= whole)
            unrolled_for (int k = 0; k < STRIP; k += LANES, i += LANES)
                write_run(out, i, to,
                          (read_run(in + i * size_of(from), from) - shift) * load(c.roots + i));
        for (; i < whole; i += LANES)
            write_run(out, i, to,
                      (read_strided(in + i * stride, stride, from) - shift) * load(c.roots + i));
        for (; i < height; i += LANES) {
            vec v = {0};
            for (int k = 0; i + k < c.count; k++)
                v[k] = gd_read(in + (i + k) * stride, from) - shift;
            write_run(out, i, to, v * load(c.roots + i));
        }
    }
}

INLINE void pack_as(gdcore_type to, const panel *panel, const gdcore_rows *rows, copy c)
{
    for (int64_t i = 0; i < panel->height; i += LANES)
        write_run(panel->data, i, to, load(c.roots + i));
    int64_t column = 0;
    for (int64_t k = 0; k <= n_parts(&rows->x); k++) {
        c.matrix = k < n_parts(&rows->x) ? part_of(&rows->x, k) : &rows->y;
        c.shift = rows->shift ? rows->shift + column : NULL;
        c.out = panel_column(panel, 1 + column);
        WITH_TYPE(copy_matrix, c.matrix->type, to, c, panel->height);
        column += c.matrix->n_columns;
    }
}

void KERNEL(pack)(panel *panel, const gdcore_rows *rows, int64_t top, int64_t count)
{
    _Alignas(CACHE_LINE) double roots[MAX_PANEL_HEIGHT];
    int64_t n_weighted = count;
    if (rows->weights)
        for (int64_t i = 0; i < count; i++) {
            roots[i] = sqrt(rows->weights[top + i]);
            n_weighted -= rows->weights[top + i] == 0;
        }
    else
        for (int64_t i = 0; i < count; i++) roots[i] = 1;
    panel->n_weighted += n_weighted;
    panel->height = round_up(count, VECTOR_BYTES / size_of(panel->type));
    for (int64_t i = count; i < panel->height; i++) roots[i] = 0;

    const copy c = {.roots = roots, .top = top, .count = count, .out_stride = panel->stride};
    if (panel->type == GDCORE_FLOAT64)
        pack_as(GDCORE_FLOAT64, panel, rows, c);
    else
        pack_as(GDCORE_FLOAT32, panel, rows, c);
}

int64_t KERNEL(copy_out)(const gdcore_rows *rows, int64_t start, int64_t stop, void *out,
                         ptrdiff_t stride, gdcore_type type)
{
    panel panel = {.data = out, .type = type, .stride = stride};
    for (; start < stop; start += MAX_PANEL_HEIGHT, panel.data += panel.height * size_of(type))
        KERNEL(pack)(&panel, rows, start, min(MAX_PANEL_HEIGHT, stop - start));
    return panel.n_weighted;
}

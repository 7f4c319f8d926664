/* One target and a few columns are multiplied as they are read, with the sums in registers. */
#include "narrow.h"
#include "tile.h"

#define WIDTH (NARROW_COLUMNS + 2)
#define FETCH_ROWS 256 /* how far ahead x is fetched */

/* Always a compile-time constant: each form gets its own copy of the loop. */
typedef struct {
    int d;
    gdcore_type type;
    bool adjacent, weighted;
} form;

INLINE int64_t multiply(form f, const gdcore_rows *rows, int64_t top, int64_t count,
                        double *products, int64_t pitch)
{
    const ptrdiff_t stride = f.adjacent ? size_of(f.type) : rows->x.row_stride;
    const char *columns[NARROW_COLUMNS], *y = gd_column(&rows->y, 0);
    vec shift[WIDTH], sums[WIDTH][WIDTH];
    mask n_weightless = {0};
    unrolled_for (int a = 0; a < f.d; a++) columns[a] = gd_column(&rows->x, a);
    unrolled_for (int a = 0; a < f.d + 2; a++) {
        shift[a] = broadcast(a && rows->shift ? rows->shift[a - 1] : 0);
        unrolled_for (int b = a; b < f.d + 2; b++) sums[a][b] = (vec){0};
    }

    for (int64_t i = top; i < top + count; i += LANES) {
        vec z[WIDTH];
        unrolled_for (int a = 0; a < f.d; a++) {
            const char *at = columns[a] + i * stride;
            __builtin_prefetch(at + (FETCH_ROWS + a) * stride);
            z[1 + a] = (f.adjacent ? read_run(at, f.type) : read_strided(at, stride, f.type)) -
                       shift[1 + a];
        }
        z[1 + f.d] = read_floats(y + i * rows->y.row_stride, rows->y.row_stride, rows->y.type) -
                     shift[1 + f.d];
        const vec w = f.weighted ? nan_if_negative(load(rows->weights + i)) : broadcast(1);
        n_weightless -= (mask)(w == 0); /* true is -1 */
        if (f.weighted) sums[0][0] += w;
        unrolled_for (int a = 1; a < f.d + 2; a++) {
            const vec left = f.weighted ? w * z[a] : z[a];
            sums[0][a] += left;
            unrolled_for (int b = a; b < f.d + 2; b++) sums[a][b] = madd(left, z[b], sums[a][b]);
        }
    }

    if (!f.weighted) products[0] += (double)count;
    unrolled_for (int a = 0; a < f.d + 2; a++)
        unrolled_for (int b = a; b < f.d + 2; b++) products[a * pitch + b] += sum_lanes(sums[a][b]);
    int64_t n_weighted = count;
    unrolled_for (int k = 0; k < LANES; k++) n_weighted -= n_weightless[k];
    return n_weighted;
}

#define WITH_WEIGHTS(d, type, adjacent, rows, ...)                                                 \
    ((rows)->weights ? multiply((form){d, type, adjacent, true}, rows, __VA_ARGS__)                \
                     : multiply((form){d, type, adjacent, false}, rows, __VA_ARGS__))

#define WITH_LAYOUT(d, type, rows, ...)                                                            \
    ((rows)->x.row_stride == size_of(type) ? WITH_WEIGHTS(d, type, true, rows, __VA_ARGS__)        \
                                           : WITH_WEIGHTS(d, type, false, rows, __VA_ARGS__))

#define WITH_FORM(d, rows, ...)                                                                    \
    ((rows)->x.type == GDCORE_FLOAT64   ? WITH_LAYOUT(d, GDCORE_FLOAT64, rows, __VA_ARGS__)        \
     : (rows)->x.type == GDCORE_FLOAT32 ? WITH_LAYOUT(d, GDCORE_FLOAT32, rows, __VA_ARGS__)        \
                                        : WITH_LAYOUT(d, GDCORE_INT64, rows, __VA_ARGS__))

int64_t KERNEL(multiply_narrow)(const gdcore_rows *rows, int64_t top, int64_t count,
                                double *products, int64_t pitch)
{
    _Alignas(CACHE_LINE) double values[NARROW_COLUMNS][NARROW_ROWS + LANES];
    gdcore_rows converted = *rows;
    if (rows->x.type == GD_MIXED) {
        const tile tile = {values[0], NARROW_ROWS, NARROW_ROWS + LANES};
        converted.x = KERNEL(convert)(&tile, &rows->x, top, count);
        rows = &converted;
    }
    switch (rows->x.n_columns) {
    case 1:
        return WITH_FORM(1, rows, top, count, products, pitch);
    case 2:
        return WITH_FORM(2, rows, top, count, products, pitch);
    case 3:
        return WITH_FORM(3, rows, top, count, products, pitch);
    default:
        return WITH_FORM(4, rows, top, count, products, pitch);
    }
}

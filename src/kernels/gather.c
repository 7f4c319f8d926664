/* Members' rows, from wherever they lie. */
#include "lanes.h"
#include "read.h"

/* Returns bits that are set for a NaN or an infinity. */
INLINE mask gather_as(gdcore_type type, const gdcore_matrix *matrix, const int64_t rows[LANES],
                      vec *out)
{
    ptrdiff_t offsets[LANES];
    unrolled_for (int k = 0; k < LANES; k++) offsets[k] = rows[k] * matrix->row_stride;
    mask is_bad = {0};
    for (int64_t j = 0; j < matrix->n_columns; j++) {
        const char *column = gd_column(matrix, j);
        vec v = {0};
        unrolled_for (int k = 0; k < LANES; k++) v[k] = gd_read(column + offsets[k], type);
        is_bad |= (mask)(v - v);
        out[j] = v;
    }
    return is_bad;
}

bool KERNEL(read_lanes)(const gd_members *m, const int64_t places[LANES], vec *row)
{
    const gdcore_rows *all = &m->rows;
    int64_t rows[LANES];
    unrolled_for (int k = 0; k < LANES; k++) rows[k] = m->order ? m->order[places[k]] : places[k];

    vec weights = broadcast(1), *y = row + 1 + all->x.n_columns;
    if (all->weights)
        unrolled_for (int k = 0; k < LANES; k++) weights[k] = all->weights[rows[k]];
    row[0] = weights;
    mask is_bad = (mask)(weights - weights) | (mask)(weights < 0);
    is_bad |= WITH_TYPE(gather_as, all->x.type, &all->x, rows, row + 1);
    is_bad |= all->y.type == GDCORE_FLOAT32 ? gather_as(GDCORE_FLOAT32, &all->y, rows, y)
                                            : gather_as(GDCORE_FLOAT64, &all->y, rows, y);
    return !any(is_bad);
}

gdcore_status KERNEL(gather)(const gd_members *m, int64_t start, int64_t stop, double *out,
                             int64_t pitch)
{
    const int64_t width = gd_width(&m->rows);
    vec *row = allocate(width * VECTOR_BYTES);
    if (!row) return GDCORE_NO_MEMORY;
    bool is_valid = true;
    for (int64_t top = start; top < stop; top += LANES) {
        int64_t places[LANES];
        unrolled_for (int k = 0; k < LANES; k++) places[k] = min(top + k, stop - 1);
        is_valid &= KERNEL(read_lanes)(m, places, row);
        for (int k = 0; m->half_life && k < LANES; k++) row[0][k] *= gd_decay(m, places[k], stop);
        for (int64_t j = 0; j < width; j++) store(out + j * pitch + (top - start), row[j]);
    }
    release(row);
    return is_valid ? GDCORE_OK : GDCORE_INVALID;
}

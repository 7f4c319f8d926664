/* Members' rows, from wherever they lie. */
#include "lanes.h"
#include "read.h"

#define ROWS_PER_READ 32

/* Each returns bits that are set for a NaN or an infinity. */

INLINE mask gather_as(gdcore_type type, const gdcore_matrix *matrix, const int64_t (*rows)[LANES],
                      int64_t count, vec *out, int64_t width)
{
    const gdcore_matrix own = *matrix; /* which no store can alias */
    mask is_bad = {0};
    for (int64_t i = 0; i < count; i++, out += width) {
        ptrdiff_t offsets[LANES];
        unrolled_for (int k = 0; k < LANES; k++) offsets[k] = rows[i][k] * own.row_stride;
        for (int64_t j = 0; j < own.n_columns; j++) {
            const char *column = gd_column(&own, j);
            double values[LANES];
            unrolled_for (int k = 0; k < LANES; k++) values[k] = gd_read(column + offsets[k], type);
            out[j] = vector_of(values);
            is_bad |= (mask)(out[j] - out[j]);
        }
    }
    return is_bad;
}

INLINE mask read_as(gdcore_type type, const gdcore_matrix *matrix, int64_t top, vec *out)
{
    const gdcore_matrix own = *matrix;
    mask is_bad = {0};
    for (int64_t j = 0; j < own.n_columns; j++) {
        out[j] = read_any(gd_column(&own, j) + top * own.row_stride, own.row_stride, type);
        is_bad |= (mask)(out[j] - out[j]);
    }
    return is_bad;
}

INLINE mask are_bad_weights(vec weights) { return (mask)(weights - weights) | (mask)(weights < 0); }

static bool read_rows(const gdcore_rows *all, const int64_t (*rows)[LANES], int64_t count,
                      vec *panel)
{
    const int64_t width = gd_width(all);
    const gdcore_matrix weights = {all->weights, NULL, GDCORE_FLOAT64, 1, 8, 0};
    vec *y = panel + width - 1;
    mask is_bad = WITH_TYPE(gather_as, all->x.type, &all->x, rows, count, panel + 1, width);
    is_bad |= all->y.type == GDCORE_FLOAT32
                  ? gather_as(GDCORE_FLOAT32, &all->y, rows, count, y, width)
                  : gather_as(GDCORE_FLOAT64, &all->y, rows, count, y, width);
    if (all->weights) gather_as(GDCORE_FLOAT64, &weights, rows, count, panel, width);
    for (vec *row = panel; row < panel + count * width; row += width) {
        if (!all->weights) row[0] = broadcast(1);
        is_bad |= are_bad_weights(row[0]);
    }
    return !any(is_bad);
}

bool KERNEL(read_groups)(const gd_members *m, const int64_t starts[LANES],
                         const int64_t stops[LANES], int64_t height, vec *panel)
{
    const mask lasts = (mask)load(stops) - 1;
    mask places = (mask)load(starts);
    for (int64_t top = 0; top < height; top += ROWS_PER_READ) {
        const int64_t count = min(ROWS_PER_READ, height - top);
        int64_t rows[ROWS_PER_READ][LANES];
        for (int64_t i = 0; i < count; i++, places -= places < lasts) /* true is -1 */
            memcpy(rows[i], &places, sizeof places);
        for (int64_t i = 0; m->order && i < count; i++)
            unrolled_for (int k = 0; k < LANES; k++) rows[i][k] = m->order[rows[i][k]];
        if (!read_rows(&m->rows, rows, count, panel + top * gd_width(&m->rows))) return false;
    }
    return true;
}

bool KERNEL(read_places)(const gd_members *m, int64_t top, int64_t start, int64_t stop, vec *row)
{
    const gdcore_rows *all = &m->rows;
    if (m->order || top < start || top + LANES > stop) {
        int64_t rows[1][LANES];
        for (int k = 0; k < LANES; k++) {
            const int64_t place = min(max(top + k, start), stop - 1);
            rows[0][k] = m->order ? m->order[place] : place;
        }
        return read_rows(all, rows, 1, row);
    }
    const vec y = read_floats(gd_column(&all->y, 0) + top * all->y.row_stride, all->y.row_stride,
                              all->y.type);
    row[0] = all->weights ? load(all->weights + top) : broadcast(1);
    row[1 + all->x.n_columns] = y;
    return !any(WITH_TYPE(read_as, all->x.type, &all->x, top, row + 1) | (mask)(y - y) |
                are_bad_weights(row[0]));
}

static int64_t list_matrix(const gdcore_matrix *matrix, const int64_t *order, int64_t start,
                           int64_t stop, const char **lines, int64_t room)
{
    /* Rows or columns that lie close share their lines. */
    const int64_t across = matrix->columns ? CACHE_LINE : max(labs(matrix->column_stride), 1);
    const int64_t down = order ? CACHE_LINE : max(labs(matrix->row_stride), 1);
    const int64_t column_step = across < CACHE_LINE ? CACHE_LINE / (int)across : 1;
    const int64_t row_step = down < CACHE_LINE ? CACHE_LINE / (int)down : 1;
    int64_t count = 0;
    for (int64_t j = 0; j < matrix->n_columns; j += column_step) {
        const char *column = gd_column(matrix, j);
        for (int64_t i = start; i < stop && count < room; i += row_step)
            lines[count++] = column + (order ? order[i] : i) * matrix->row_stride;
    }
    return count;
}

int64_t KERNEL(list_lines)(const gd_members *m, int64_t start, int64_t stop, const char **lines,
                           int64_t room)
{
    const gdcore_matrix weights = {m->rows.weights, NULL, GDCORE_FLOAT64, !!m->rows.weights, 8, 0};
    const gdcore_matrix *const matrices[] = {&m->rows.x, &m->rows.y, &weights};
    int64_t count = 0;
    for (int k = 0; k < 3; k++)
        count += list_matrix(matrices[k], m->order, start, stop, lines + count, room - count);
    return count;
}

gdcore_status KERNEL(gather)(const gd_members *m, int64_t start, int64_t stop, double *out,
                             int64_t pitch)
{
    const int64_t width = gd_width(&m->rows);
    vec *row = allocate(width * VECTOR_BYTES);
    if (!row) return GDCORE_NO_MEMORY;
    bool is_valid = true;
    for (int64_t top = start; top < stop; top += LANES) {
        is_valid &= KERNEL(read_places)(m, top, start, stop, row);
        for (int k = 0; m->half_life && k < LANES; k++) row[0][k] *= gd_decay(m, top + k, stop);
        for (int64_t j = 0; j < width; j++) store(out + j * pitch + (top - start), row[j]);
    }
    release(row);
    return is_valid ? GDCORE_OK : GDCORE_INVALID;
}

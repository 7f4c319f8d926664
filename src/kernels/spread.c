/* Each column's weighted sum and sum of squares, read straight from the rows. */
#include "read.h"
#include "twofold.h"

#define STREAMS 4
#define BAND 1024         /* columns; the last band takes up to twice as many */
#define ROWS_PER_SUM 4096 /* summed before the partial sums are set aside */

typedef struct {
    const gdcore_matrix *matrix;
    const double *shift, *weights;
    double *totals, *squares;
} columns;

INLINE double weight_of(const columns *c, int64_t i) { return c->weights ? c->weights[i] : 1; }

/* `size` rows, `gap` apart. The last vector overlaps its neighbour, to stay within the row. */
INLINE void add_along_rows(gdcore_type type, int size, const columns *c, int64_t i, int64_t gap,
                           vec *partial)
{
    const gdcore_matrix x = *c->matrix;
    const char *row = (const char *)x.data + i * x.row_stride;
    const double *shifts = c->shift;
    vec w[STREAMS];
    unrolled_for (int k = 0; k < size; k++) w[k] = broadcast(weight_of(c, i + k * gap));
    for (int64_t next = 0; next < x.n_columns; next += LANES, partial += 2) {
        const int64_t j = min(next, x.n_columns - LANES);
        const char *at = row + j * x.column_stride;
        const vec shift = load(shifts + j);
        vec total = {0}, square = {0};
        unrolled_for (int k = 0; k < size; k++, at += gap * x.row_stride) {
            const vec z = read_any(at, x.column_stride, type) - shift, weighted = w[k] * z;
            total += weighted;
            square = madd(weighted, z, square);
        }
        partial[0] += total;
        partial[1] += square;
    }
}

/* A band of columns at a time, so that its partial sums stay in L1. */
INLINE void add_band(gdcore_type type, const columns *c, int64_t start, int64_t stop)
{
    const int64_t d = c->matrix->n_columns, gap = (stop - start) / STREAMS;
    vec partial[2 * (2 * BAND / LANES)];
    memset(partial, 0, (size_t)round_up(d, LANES) * 2 * sizeof(double));
    for (int64_t i = start; i < start + gap; i++) add_along_rows(type, STREAMS, c, i, gap, partial);
    for (int64_t i = start + STREAMS * gap; i < stop; i++)
        add_along_rows(type, 1, c, i, 0, partial);
    for (int64_t next = 0; next < d; next += LANES) {
        const int64_t j = min(next, d - LANES);
        vec *sums = partial + next / LANES * 2;
        for (int k = 0; j + k < next; k++) sums[0][k] = sums[1][k] = 0;
        store(c->totals + j, load(c->totals + j) + sums[0]);
        store(c->squares + j, load(c->squares + j) + sums[1]);
    }
}

INLINE void add_down_column(gdcore_type type, const columns *c, int64_t j, int64_t start,
                            int64_t stop)
{
    const char *column = gd_column(c->matrix, j);
    const ptrdiff_t stride = c->matrix->row_stride;
    const double shift = c->shift[j];
    vec totals[STREAMS] = {0}, squares[STREAMS] = {0};
    int64_t i = start;
    while (i + STREAMS * LANES <= stop)
        unrolled_for (int k = 0; k < STREAMS; k++, i += LANES) {
            const vec z = read_any(column + i * stride, stride, type) - shift;
            const vec weighted = c->weights ? z * load(c->weights + i) : z;
            totals[k] += weighted;
            squares[k] = madd(weighted, z, squares[k]);
        }
    double total = sum_lanes((totals[0] + totals[1]) + (totals[2] + totals[3]));
    double square = sum_lanes((squares[0] + squares[1]) + (squares[2] + squares[3]));
    for (; i < stop; i++) {
        const double z = gd_read(column + i * stride, type) - shift;
        total += weight_of(c, i) * z;
        square += weight_of(c, i) * z * z;
    }
    c->totals[j] += total;
    c->squares[j] += square;
}

INLINE void add_matrix(gdcore_type type, const columns *c, int64_t start, int64_t stop)
{
    const gdcore_matrix *x = c->matrix;
    const bool by_rows = is_row_major(x);
    /* Strided columns may share cache lines, so they take short turns. */
    const int64_t height =
        by_rows ? ROWS_PER_SUM
                : min(max(32 * 1024 / max(labs(x->row_stride), 1) / 128, 1) * 128, ROWS_PER_SUM);
    for (; start < stop; start += height) {
        const int64_t end = min(start + height, stop);
        if (!by_rows) {
            for (int64_t j = 0; j < x->n_columns; j++) add_down_column(type, c, j, start, end);
            continue;
        }
        gdcore_matrix band = *x;
        for (int64_t j = 0; j < x->n_columns; j += band.n_columns) {
            band.data = gd_column(x, j);
            band.n_columns = x->n_columns - j < 2 * BAND ? x->n_columns - j : BAND;
            add_band(type,
                     &(columns){&band, c->shift + j, c->weights, c->totals + j, c->squares + j},
                     start, end);
        }
    }
}

bool KERNEL(spread)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const gdcore_rows *rows = &task->rows;
    double *squares = sums + GD_COLUMN_SQUARES, *totals = squares + gd_width(rows);
    gd_twofold weight = {rows->weights ? 0 : (double)(stop - start), 0};
    int64_t n_weighted = stop - start;
    for (int64_t i = start; rows->weights && i < stop; i++) {
        weight = gd_add(weight, rows->weights[i] >= 0 ? rows->weights[i] : NAN);
        n_weighted -= rows->weights[i] == 0;
    }
    sums[GD_N_WEIGHTED] += (double)n_weighted;
    totals[0] += weight.high + weight.low;

    for (int64_t k = 0, j = 0; k <= n_parts(&rows->x); k++) {
        const columns c = {k < n_parts(&rows->x) ? part_of(&rows->x, k) : &rows->y, rows->shift + j,
                           rows->weights, totals + 1 + j, squares + 1 + j};
        WITH_TYPE(add_matrix, c.matrix->type, &c, start, stop);
        j += c.matrix->n_columns;
    }
    return true;
}

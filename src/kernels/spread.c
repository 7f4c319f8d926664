/* Each column's weighted sum and sum of squares, read straight from the rows. */
#include "twofold.h"
#include "vector.h"

#define STREAMS 4
#define ROWS_PER_SUM 4096 /* summed before the partial sums are set aside */

typedef struct {
    const gdcore_matrix *matrix;
    const double *shift, *weights;
    double *totals, *squares;
} columns;

INLINE double weight_of(const columns *c, int64_t i) { return c->weights ? c->weights[i] : 1; }

/* Rows i, i + gap, ... for each i in [first, last). */
INLINE void add_along_rows(gdcore_type type, const columns *c, int64_t first, int64_t last,
                           int64_t gap, double *restrict totals, double *restrict squares)
{
    const gdcore_matrix x = *c->matrix;
    const double *shift = c->shift;
    for (int64_t i = first; i < last; i++) {
        const char *row = (const char *)x.data + i * x.row_stride;
        double w[STREAMS];
        unrolled_for (int k = 0; k < STREAMS; k++) w[k] = weight_of(c, i + k * gap);
        for (int64_t j = 0; j < x.n_columns; j++) {
            double total = totals[j], square = squares[j];
            unrolled_for (int k = 0; k < STREAMS; k++) {
                const double z =
                    gd_read(row + k * gap * x.row_stride + j * size_of(type), type) - shift[j];
                total += w[k] * z;
                square += w[k] * z * z;
            }
            totals[j] = total;
            squares[j] = square;
        }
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

INLINE bool add_matrix(gdcore_type type, const columns *c, int64_t start, int64_t stop)
{
    const int64_t d = c->matrix->n_columns;
    if (is_row_major(c->matrix)) {
        const int64_t gap = (stop - start) / STREAMS;
        double *partial = malloc((size_t)(2 * d) * sizeof(double));
        if (!partial) return false;
        for (int64_t first = start; first < start + gap; first += ROWS_PER_SUM / STREAMS) {
            memset(partial, 0, (size_t)(2 * d) * sizeof(double));
            add_along_rows(type, c, first, min(first + ROWS_PER_SUM / STREAMS, start + gap), gap,
                           partial, partial + d);
            for (int64_t j = 0; j < d; j++) {
                c->totals[j] += partial[j];
                c->squares[j] += partial[d + j];
            }
        }
        free(partial);
        start += STREAMS * gap;
    }
    /* Strided columns may share cache lines, so they take short turns. */
    const int64_t height = c->matrix->row_stride == size_of(type) ? 2 * ROWS_PER_SUM : 128;
    for (; start < stop; start += height)
        for (int64_t j = 0; j < d; j++)
            add_down_column(type, c, j, start, min(start + height, stop));
    return true;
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

    for (int64_t part = 0, j = 0; part < 2; part++, j += rows->x.n_columns) {
        const columns c = {part ? &rows->y : &rows->x, rows->shift + j, rows->weights,
                           totals + 1 + j, squares + 1 + j};
        if (!(c.matrix->type == GDCORE_FLOAT64 ? add_matrix(GDCORE_FLOAT64, &c, start, stop)
                                               : add_matrix(GDCORE_FLOAT32, &c, start, stop)))
            return false;
    }
    return true;
}

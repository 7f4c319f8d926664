/* The fused gradient: choose a kernel for the layout, and finish the rows that it leaves. */
#include "gradient.h"

/* Each further pair of targets should find the rows still in cache. */
#define SHARED_BYTES (256 * 1024)
#define STREAMS 4

static void add_row(const job *job, int t, int64_t i)
{
    const gdcore_rows *rows = &job->task->rows;
    const target target = target_of(job, t);
    const double *coef = parameters_of(job, t) + 1;
    double *sums = sums_of(job, t);

    double r = open_residuals(&target, i, 0)[0];
    for (int64_t j = 0; j < rows->x.n_columns; j++)
        r += (gd_element(&rows->x, i, j) - (rows->shift ? rows->shift[j] : 0)) * coef[j];
    const double w = !rows->weights ? 1 : rows->weights[i] >= 0 ? rows->weights[i] : NAN;
    sums[GDCORE_GRADIENT] += w * r;
    if (target.fitted) {
        target.fitted[i * target.fitted_stride] = r;
        return;
    }
    sums[GDCORE_SQUARES] += w * r * r;
    sums[GDCORE_WEIGHT] += rows->weights ? w : 0;
    for (int64_t j = 0; j < rows->x.n_columns; j++)
        sums[GDCORE_GRADIENT + 1 + j] +=
            (gd_element(&rows->x, i, j) - (rows->shift ? rows->shift[j] : 0)) * (w * r);
}

static bool add_rows(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const gdcore_matrix *x = &task->rows.x;
    const int64_t height =
        task->n_targets <= MAX_TARGETS
            ? stop - start
            : round_up(max(SHARED_BYTES / 8 / (x->n_columns + task->n_targets), 128), LANES);
    for (int64_t top = start; top < stop; top += height) {
        const int64_t count = min(height, stop - top), whole = count / LANES * LANES;
        for (job job = {task, 0, sums}; job.target < task->n_targets; job.target += MAX_TARGETS) {
            const int n = (int)min(MAX_TARGETS, task->n_targets - job.target);
            if (whole && !(is_row_major(x) ? KERNEL(gradient_by_rows)(&job, n, top, whole)
                                           : KERNEL(gradient_by_columns)(&job, n, top, whole)))
                return false;
            for (int t = 0; t < n; t++) {
                for (int64_t i = top + whole; i < top + count; i++) add_row(&job, t, i);
                if (!task->rows.weights) sums_of(&job, t)[GDCORE_WEIGHT] += (double)count;
            }
        }
    }
    return true;
}

/* `size` rows or columns, each of `length` values, side by side so that several streams run. */
INLINE void convert(gdcore_type type, int size, const char *const *lines, ptrdiff_t stride,
                    int64_t length, double *out, int64_t pitch)
{
    const int64_t whole = length / LANES * LANES;
    for (int64_t i = 0; stride == size_of(type) && i < whole; i += LANES)
        unrolled_for (int k = 0; k < size; k++)
            store(out + k * pitch + i, read_run(lines[k] + i * size_of(type), type));
    for (int64_t i = 0; stride != size_of(type) && i < whole; i += LANES)
        unrolled_for (int k = 0; k < size; k++)
            store(out + k * pitch + i, read_strided(lines[k] + i * stride, stride, type));
    for (int64_t i = whole; i < length; i++)
        for (int k = 0; k < size; k++) out[k * pitch + i] = gd_read(lines[k] + i * stride, type);
}

INLINE void convert_tile(gdcore_type type, const gdcore_matrix *x, int64_t top, int64_t count,
                         double *tile, int64_t pitch)
{
    const bool by_rows = is_row_major(x);
    const int64_t n_lines = by_rows ? count : x->n_columns, length = by_rows ? x->n_columns : count,
                  gap = n_lines / STREAMS;
    const ptrdiff_t stride = by_rows ? x->column_stride : x->row_stride;
    for (int64_t line = 0; line < n_lines; line = line + 1 == gap ? STREAMS * gap : line + 1) {
        const char *lines[STREAMS];
        for (int64_t k = 0; k < (line < gap ? STREAMS : 1); k++)
            lines[k] = by_rows ? gd_column(x, 0) + (top + line + k * gap) * x->row_stride
                               : gd_column(x, line + k * gap) + top * x->row_stride;
        if (line < gap)
            convert(type, STREAMS, lines, stride, length, tile + line * pitch, gap * pitch);
        else
            convert(type, 1, lines, stride, length, tile + line * pitch, 0);
    }
}

/* Integers, and values with gaps between them, become float64 a tile at a time, once for all the
 * targets. */
static bool add_converted_rows(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const gdcore_matrix *x = &task->rows.x;
    const bool by_rows = is_row_major(x);
    const int64_t d = x->n_columns, least = by_rows ? 32 : 256;
    const int64_t height =
        min(max(SHARED_BYTES / 2 / 8 / max(d, 16) / 32 * 32, least), stop - start);
    const int64_t pitch = by_rows ? d : height + CACHE_LINE / 8;
    double *tile = allocate((by_rows ? height : d) * pitch * 8);
    gd_task converted = *task;
    gdcore_matrix *view = &converted.rows.x;
    *view = (gdcore_matrix){.n_columns = d,
                            .row_stride = by_rows ? pitch * 8 : 8,
                            .column_stride = by_rows ? 8 : pitch * 8};
    converted.rows.n_rows = 0; /* so that the tile counts as cached */
    bool allocated = tile;
    for (int64_t top = start; allocated && top < stop; top += height) {
        const int64_t count = min(height, stop - top);
        WITH_TYPE(convert_tile, x->type, x, top, count, tile, pitch);
        /* Rows keep their numbers, which y, the weights and the fitted values go by. */
        view->data = (void *)((uintptr_t)tile - (uintptr_t)(top * view->row_stride));
        allocated = add_rows(&converted, top, top + count, sums);
    }
    free(tile);
    return allocated;
}

bool KERNEL(gradient)(const gd_task *task, int64_t start, int64_t stop, double *sums)
{
    const gdcore_matrix *x = &task->rows.x;
    const ptrdiff_t step = is_row_major(x) ? x->column_stride : x->row_stride;
    const bool is_direct =
        x->type <= GDCORE_FLOAT32 && (step == size_of(x->type) || x->n_columns < LANES);
    return (is_direct ? add_rows : add_converted_rows)(task, start, stop, sums);
}

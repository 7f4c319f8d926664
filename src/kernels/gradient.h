/* What the two fused gradient kernels share. */
#ifndef GD_GRADIENT_H
#define GD_GRADIENT_H

#include "read.h"

#define MAX_TARGETS 2

/* Always a compile-time constant: each form gets its own copy of the loops. */
typedef struct {
    gdcore_type type;
    int n_targets;
    bool shifted;
    bool updates; /* false when only fitted values are wanted */
} form;

/* The task, and the first of the one or two targets in hand. */
typedef struct {
    const gd_task *task;
    int64_t target;
    double *sums;
} job;

typedef struct {
    vec squares, weight, residuals;
} tally;

INLINE const double *parameters_of(const job *job, int t)
{
    return job->task->parameters + (job->target + t) * (1 + job->task->rows.x.n_columns);
}

INLINE double *sums_of(const job *job, int t)
{
    return job->sums + (job->target + t) * gd_sums_per_target(job->task->rows.x.n_columns);
}

/* Where one target's residuals start and end up, held in locals for the length of a loop. */
typedef struct {
    const char *y;
    ptrdiff_t y_stride, fitted_stride;
    gdcore_type y_type;
    double y_shift, intercept;
    const double *weights;
    double *fitted;
} target;

INLINE target target_of(const job *job, int t)
{
    const gd_task *task = job->task;
    const gdcore_rows *rows = &task->rows;
    const int64_t k = job->target + t;
    const bool observed = k < rows->y.n_columns;
    return (target){
        .y = observed ? gd_column(&rows->y, k) : NULL,
        .y_stride = rows->y.row_stride,
        .y_type = rows->y.type,
        .y_shift = observed && rows->shift ? rows->shift[rows->x.n_columns + k] : 0,
        .intercept = parameters_of(job, t)[0],
        .weights = rows->weights,
        .fitted = task->fitted ? gd_fitted(task, 0, k) : NULL,
        .fitted_stride = task->fitted_steps[0],
    };
}

/* intercept - y for rows i, i + gap, ... */
INLINE vec open_residuals(const target *t, int64_t i, int64_t gap)
{
    if (!t->y) return broadcast(t->intercept);
    return t->intercept -
           (read_floats(t->y + i * t->y_stride, gap * t->y_stride, t->y_type) - t->y_shift);
}

/* Count or store the finished residuals of those rows, and return them weighted. */
INLINE vec close_residuals(form f, const target *t, int64_t i, int64_t gap, vec r, tally *tally)
{
    if (!f.updates) {
        unrolled_for (int k = 0; k < LANES; k++) t->fitted[(i + k * gap) * t->fitted_stride] = r[k];
        tally->residuals += r;
        return r;
    }
    vec weighted = r;
    if (t->weights) {
        const vec w =
            nan_if_negative(read_any((const char *)(t->weights + i), gap * 8, GDCORE_FLOAT64));
        tally->weight += w;
        weighted *= w;
    }
    tally->squares = madd(weighted, r, tally->squares);
    tally->residuals += weighted;
    return weighted;
}

INLINE void add_tally(double *sums, tally *tally)
{
    sums[GDCORE_SQUARES] += sum_lanes(tally->squares);
    sums[GDCORE_WEIGHT] += sum_lanes(tally->weight);
    sums[GDCORE_GRADIENT] += sum_lanes(tally->residuals);
    memset(tally, 0, sizeof *tally);
}

#define WITH_TARGETS(body, type, shifted, updates, job, n, ...)                                    \
    ((n) == 1 ? body((form){type, 1, shifted, updates}, job, __VA_ARGS__)                          \
              : body((form){type, 2, shifted, updates}, job, __VA_ARGS__))

#define WITH_MODE(body, type, job, ...)                                                            \
    ((job)->task->fitted       ? WITH_TARGETS(body, type, false, false, job, __VA_ARGS__)          \
     : (job)->task->rows.shift ? WITH_TARGETS(body, type, true, true, job, __VA_ARGS__)            \
                               : WITH_TARGETS(body, type, false, true, job, __VA_ARGS__))

/* Call body(form, job, ...) with the form that fits the job and its `n` targets. */
#define WITH_FORM(body, job, n, ...)                                                               \
    ((job)->task->rows.x.type == GDCORE_FLOAT64                                                    \
         ? WITH_MODE(body, GDCORE_FLOAT64, job, n, __VA_ARGS__)                                    \
         : WITH_MODE(body, GDCORE_FLOAT32, job, n, __VA_ARGS__))

/* Both take `count` rows, a positive multiple of LANES, of float32 or float64. The first needs
 * each row's values side by side. */
bool KERNEL(gradient_by_rows)(const job *job, int n_targets, int64_t start, int64_t count);
bool KERNEL(gradient_by_columns)(const job *job, int n_targets, int64_t start, int64_t count);

#endif

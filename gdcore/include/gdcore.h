/* gdcore's C interface: a whole fit, the fused gradient and the descent loop, on caller-owned
 * buffers.
 *
 * Only gdcore_import needs the GIL. Results repeat bit for bit at a given thread count.
 */
#ifndef GDCORE_H
#define GDCORE_H

#include <stddef.h>
#include <stdint.h>

#define GDCORE_API_VERSION 1

typedef enum {
    GDCORE_FLOAT64,
    GDCORE_FLOAT32,
    /* The rest are for x alone. */
    GDCORE_INT64,
    GDCORE_INT32,
    GDCORE_INT16,
    GDCORE_INT8,
    GDCORE_UINT8,
    GDCORE_BOOL, /* a byte; any value but zero counts as one */
} gdcore_type;

/* Element (i, j) is at data + i * row_stride + j * column_stride, in bytes. If `columns` is
 * not NULL, it is at columns[j] + i * row_stride instead. Each element must be aligned for its own
 * type; nothing needs more. */
typedef struct {
    const void *data;
    const void *const *columns;
    gdcore_type type;
    int64_t n_columns;
    ptrdiff_t row_stride, column_stride;
} gdcore_matrix;

/* Rows of a regression. Targets beyond y.n_columns are taken to be zero. */
typedef struct {
    int64_t n_rows;
    gdcore_matrix x, y;
    const double *weights; /* one per row, or NULL for ones */
    const double *shift;   /* subtracted from the columns of x, then of y; or NULL */
} gdcore_rows;

/* Each target has 1 + d parameters, intercept first, and GDCORE_GRADIENT + 1 + d sums.
 * With residuals r = intercept + x . coef - y, the sums are: */
enum {
    GDCORE_SQUARES,  /* sum w r^2 */
    GDCORE_WEIGHT,   /* sum w; NaN if any weight is negative */
    GDCORE_GRADIENT, /* sum w r, then sum w r x_j for each column j */
};

typedef enum {
    GDCORE_INTERRUPTED = -2, /* only from `fit`: by Ctrl-C, or by an error that was printed */
    GDCORE_NO_MEMORY = -1,
    GDCORE_OK = 0,
    GDCORE_SETTLED,    /* the gradient fell to `threshold` */
    GDCORE_FLAT,       /* the cost changed by less than `delta` */
    GDCORE_ROSE,       /* the cost rose by more than `largest_rise` */
    GDCORE_NOT_FINITE, /* the cost is NaN or infinite */
    GDCORE_INVALID,    /* gdcore.fit would raise ValueError, as for a NaN or a negative weight */
    GDCORE_INEXACT,    /* the parameters are set, but fall short of the tolerance */
} gdcore_status;

/* A descent in progress. Zero it, then set the first group and any optional field. A step is
 *
 *     parameters[j] -= rates[j] * (gradient[j] + penalties[j] * parameters[j])
 *
 * for all j at once. The cost is the sum over targets of
 *
 *     cost_factor * (sum w r^2 + sum_j penalties[j] * parameters[j]^2).
 */
typedef struct {
    int64_t n_targets, n_columns;
    double *parameters;         /* n_targets x (1 + d), updated in place */
    double *sums;               /* n_targets x (GDCORE_GRADIENT + 1 + d), without the penalty */
    const double *rates;        /* 1 + d; a zero holds its parameter fixed */
    const double *cost_factors; /* n_targets */

    /* Optional. */
    const double *penalties; /* 1 + d */
    double *costs;           /* receives the cost after each step of a call */
    double *path;            /* receives the parameters after each step of a call */
    double delta, largest_rise;
    /* The descent has settled when `relative_gradient` is at most `threshold`. That is the
     * largest ratio, over targets, of |centred gradient / scales| to |coef * scales|. */
    double threshold;
    const double *means;  /* 1 + d: zero, then each column's mean less its shift */
    const double *scales; /* 1 + d; a zero leaves its parameter out */
    const double *floors; /* n_targets: the least value taken for |coef * scales| */

    /* Kept between calls. Clear `started` after changing the parameters or the rows. */
    int started;
    int64_t n_steps;
    double cost, relative_gradient;
} gdcore_descent;

/* The closed form of gdcore.fit, with its defaults. Zero it, then set `parameters` and any optional
 * field. The rows must have no shift.
 *
 * The call takes the GIL for itself in the rare cases that Python decides: fewer rows than columns,
 * columns that are dependent but not plainly so, extreme units, and bad values. It may also take it
 * briefly to load BLAS or to look for Ctrl-C. So do not wait for it on another thread while you hold
 * the GIL.
 */
typedef struct {
    double *parameters; /* receives y.n_columns x (1 + d), intercept first */

    /* Optional. */
    double *squares;     /* receives sum w r^2 for each target */
    const double *ridge; /* d */
    int through_origin;  /* if set, the intercepts are zero */

    /* Set by the call. */
    int64_t rank; /* negative if a ridge made it immaterial */
    double condition;
} gdcore_fit;

/* Functions are only ever appended, so a module works with any later gdcore of the same version.
 * n_threads = 0 follows OpenMP's current limit. */
typedef struct {
    int version;
    gdcore_status (*gradient)(const gdcore_rows *rows, int64_t n_targets, const double *parameters,
                              double *sums, int n_threads);
    gdcore_status (*descend)(const gdcore_rows *rows, gdcore_descent *descent, int64_t max_steps,
                             int n_threads);
    gdcore_status (*fit)(const gdcore_rows *rows, gdcore_fit *fit, int n_threads);
} gdcore_api;

#ifdef Py_PYTHON_H
/* Call once, with the GIL. Returns NULL with an exception set on failure. */
static inline const gdcore_api *gdcore_import(void)
{
    const gdcore_api *api = (const gdcore_api *)PyCapsule_Import("gdcore._c_api.table", 0);
    if (!api && PyErr_ExceptionMatches(PyExc_AttributeError))
        PyErr_SetString(PyExc_ImportError, "built for a later gdcore: upgrade gdcore");
    if (api && api->version != GDCORE_API_VERSION) {
        PyErr_SetString(PyExc_ImportError, "built for another gdcore C API: rebuild this module");
        return NULL;
    }
    return api;
}
#endif

#endif

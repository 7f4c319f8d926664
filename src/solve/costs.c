/* The cost model, in multiply-adds for each row of X.
 *
 * Its one fact about hardware is that reading a value from memory takes about as long as two
 * vectors of multiply-adds.
 */
#include <math.h>

#include "solve.h"

#define PRODUCT (4.0 / 3) /* one multiply-add of a Gram matrix, with its packing and padding */
#define UNPACKING 2.0     /* reading integers and strided values, which the kernels convert */

gd_thresholds gd_limits = {
    .blas_columns = 1280,    /* from here, packing costs little beside syrk */
    .threaded_columns = 600, /* below, LAPACK's threads spin for longer than they save */
    .few_right_sides = 16,   /* are solved one at a time, for the same reason */
    .symv_columns = 12,      /* fewer do not repay a call to BLAS */
    .target_batch = 512,     /* bounds the panel of a Gram pass */
    .free_values = 1 << 13, /* a compensated pass over so few costs less than deciding against it */
    .member_values = 1 << 20, /* a larger member of many gets the host, and all the threads */
    .lane_work = 3e5,         /* a group that takes more gains nothing from sharing a vector */
    .read = 4,                /* twice the lanes of a vector; the host sets it */
    .call = 1e6,              /* the Python around a pass */
};

double gd_read_cost(const gdcore_matrix *x)
{
    const ptrdiff_t size = x->type == GDCORE_FLOAT32 ? 4 : 8;
    const bool by_rows = !x->columns && (x->column_stride == size || x->n_columns == 1);
    if (x->type > GDCORE_FLOAT32 || !(by_rows || x->row_stride == size)) return UNPACKING;
    /* By columns, the fused pass must come back to a tile that has left the cache. */
    return (double)size / 8 * (by_rows ? 1 : 1.5);
}

static bool is_sparse(const gd_shape *shape) { return shape->n_stored >= 0; }
static double call_cost(const gd_shape *shape) { return gd_limits.call / shape->n_rows; }

static double row_values(const gd_shape *shape)
{
    return is_sparse(shape) ? 1 + shape->n_stored / shape->n_rows : (double)shape->n_columns;
}

/* A sparse value is reached through its index. */
static double value_cost(const gd_shape *shape)
{
    return gd_limits.read * (shape->is_coded ? 2 : is_sparse(shape) ? 3 : 1);
}

/* The kernels take targets two at a time. */
double gd_gradient_cost(const gd_shape *shape, int64_t n_targets)
{
    const double further_targets = n_targets > 1 ? (double)n_targets / 2 - 0.75 : 0;
    return row_values(shape) * value_cost(shape) * (shape->read_cost + further_targets) +
           call_cost(shape);
}

/* With the Cholesky factorisation. */
double gd_moments_cost(const gd_shape *shape, bool rough)
{
    const double values = row_values(shape), d = (double)shape->n_columns;
    const bool is_scattered = is_sparse(shape) && !shape->is_coded;
    const double product = is_scattered ? 2 * value_cost(shape) : rough ? PRODUCT / 2 : PRODUCT;
    return product * values * (values / 2 + (double)shape->n_targets) + gd_gradient_cost(shape, 1) +
           d * d * (d / 4 + 100) / shape->n_rows;
}

/* QR is dense, whatever X is. */
double gd_triangle_cost(const gd_shape *shape)
{
    const double d = (double)shape->n_columns;
    return 3.5 * d * (d / 2 + (double)shape->n_targets) + gd_gradient_cost(shape, 1);
}

/* Whether float32 products save more than the correcting passes cost. They cannot serve a caller
 * that asks any accuracy of the inverse itself. */
bool gd_prefers_rough(const gd_shape *shape, double accuracy)
{
    if (accuracy < 1 || is_sparse(shape) || (double)shape->n_columns < 4 * gd_limits.read)
        return false;
    return gd_moments_cost(shape, true) + 1.75 * gd_gradient_cost(shape, shape->n_targets) <
           gd_moments_cost(shape, false);
}

/* Whether QR and one compensated pass beat correcting an inverse of this accuracy. */
bool gd_prefers_triangle(const gd_shape *shape, double accuracy, double tol)
{
    if (is_sparse(shape) || !(tol < accuracy && accuracy < 1)) return false;
    const double further_passes = log(tol) / log(accuracy) - 2;
    const double compensated = 3 * (double)shape->n_targets * gd_gradient_cost(shape, 1);
    return further_passes * compensated > gd_triangle_cost(shape) + 10 * call_cost(shape);
}

bool gd_passes_are_free(const gd_shape *shape)
{
    const double n_values = shape->n_rows * (double)(shape->n_columns * shape->n_targets);
    return n_values <= gd_limits.free_values && shape->read_cost <= UNPACKING;
}

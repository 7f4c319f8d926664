/* Singular values of a small square, where a call to LAPACK would cost more than the work. */
#include <math.h>

#include "solve.h"

#define MOST_SWEEPS 30

static double dot(const double *a, const double *b, int64_t size)
{
    double sum = 0;
    for (int64_t j = 0; j < size; j++) sum += a[j] * b[j];
    return sum;
}

/* Make two rows orthogonal, given their squares. Returns the cosine of the angle they had. */
static double rotate(double *a, double *b, double *aa, double *bb, int64_t size)
{
    const double ab = dot(a, b, size), cosine = fabs(ab) / (sqrt(*aa) * sqrt(*bb));
    if (!(cosine > GD_EPS)) return 0;
    const double gap = *bb - *aa, root = sqrt(gap * gap + 4 * ab * ab);
    const double t = 2 * ab / (gap + copysign(root, gap)), c = 1 / sqrt(1 + t * t), s = c * t;
    for (int64_t j = 0; j < size; j++) {
        const double first = a[j], second = b[j];
        a[j] = c * first - s * second;
        b[j] = s * first + c * second;
    }
    *aa = dot(a, a, size);
    *bb = dot(b, b, size);
    return cosine;
}

/* One-sided Jacobi (Hestenes, 1958) converges quadratically, so a sweep whose cosines are all below
 * 1e-9 is the last. */
void gd_singular_values(double *rows, int64_t size, double *values)
{
    for (int64_t i = 0; i < size; i++) values[i] = dot(rows + i * size, rows + i * size, size);
    bool is_settled = false;
    for (int sweep = 0; sweep < MOST_SWEEPS && !is_settled; sweep++) {
        is_settled = true;
        /* Pairs with one sum share no row, so the processor can overlap them. */
        for (int64_t sum = 1; sum < 2 * size - 2; sum++)
            for (int64_t i = sum < size ? 0 : sum - size + 1, k = sum - i; i < k; i++, k--)
                is_settled &=
                    rotate(rows + i * size, rows + k * size, values + i, values + k, size) < 1e-9;
    }
    for (int64_t i = 0, k; i < size; i++) {
        const double value = sqrt(values[i]);
        for (k = i; k > 0 && values[k - 1] < value; k--) values[k] = values[k - 1];
        values[k] = value;
    }
}

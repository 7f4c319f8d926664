/* Cholesky factors and triangular solves, on row-major upper triangles.
 *
 * LAPACK's would cost a small fit more in calls than in arithmetic, and would leave its threads
 * spinning against the next pass.
 */
#include "vector.h"

#define PANEL_ROWS 4 /* factored together, so that each row above is read once for all */

double KERNEL(dot)(const double *a, const double *b, int64_t count)
{
    double total = 0;
    int64_t j = 0;
    if (count >= 2 * LANES) {
        vec even = {0}, odd = {0};
        for (; j + 2 * LANES <= count; j += 2 * LANES) {
            even = madd(load(a + j), load(b + j), even);
            odd = madd(load(a + j + LANES), load(b + j + LANES), odd);
        }
        total = sum_lanes(even + odd);
    }
    for (; j < count; j++) total += a[j] * b[j];
    return total;
}

void KERNEL(axpy)(double factor, const double *x, double *y, int64_t count)
{
    int64_t j = 0;
    for (; j + LANES <= count; j += LANES)
        store(y + j, madd(broadcast(factor), load(x + j), load(y + j)));
    for (; j < count; j++) y[j] += factor * x[j];
}

void KERNEL(substitute)(const double *r, int64_t d, int64_t pitch, double *x, bool transposed)
{
    if (transposed)
        for (int64_t i = 0; i < d; i++) {
            const double *row = r + i * pitch + i;
            x[i] *= 1 / row[0]; /* the division does not wait for x */
            if (x[i] != 0) KERNEL(axpy)(-x[i], row + 1, x + i + 1, d - i - 1);
        }
    else
        for (int64_t i = d - 1; i >= 0; i--) {
            const double *row = r + i * pitch + i;
            x[i] = (x[i] - KERNEL(dot)(row + 1, x + i + 1, d - i - 1)) * (1 / row[0]);
        }
}

/* Solve for `count` rows at i, in two vectors of each, and take them out of the rows below. */
INLINE void substitute_rows(int count, const double *r, int64_t d, int64_t pitch, int64_t i,
                            double *x)
{
    vec solved[PANEL_ROWS][2];
    r += i * pitch;
    unrolled_for (int a = 0; a < count; a++)
        unrolled_for (int v = 0; v < 2; v++) {
            vec sum = load(x + (i + a) * GD_SIDES + v * LANES);
            unrolled_for (int b = 0; b < a; b++) sum -= r[b * pitch + i + a] * solved[b][v];
            solved[a][v] = sum * (1 / r[a * pitch + i + a]);
            store(x + (i + a) * GD_SIDES + v * LANES, solved[a][v]);
        }
    for (int64_t j = i + count; j < d; j++)
        unrolled_for (int v = 0; v < 2; v++) {
            vec sum = load(x + j * GD_SIDES + v * LANES);
            unrolled_for (int a = 0; a < count; a++)
                sum = madd(broadcast(r[a * pitch + j]), -solved[a][v], sum);
            store(x + j * GD_SIDES + v * LANES, sum);
        }
}

void KERNEL(substitute_many)(const double *r, int64_t d, int64_t pitch, double *x)
{
    for (int64_t i = 0, count; i < d; i += count) {
        count = d - i < PANEL_ROWS ? 1 : PANEL_ROWS;
        for (double *part = x; part < x + GD_SIDES; part += 2 * LANES)
            count == 1 ? substitute_rows(1, r, d, pitch, i, part)
                       : substitute_rows(PANEL_ROWS, r, d, pitch, i, part);
    }
}

/* Each Givens rotation clears a value that the shift has put below the diagonal. */
void KERNEL(delete_column)(double *r, int64_t d, int64_t pitch, int64_t k, double *x)
{
    for (double *row = r + k; k + 1 < d && row < r + k * pitch; row += pitch)
        memmove(row, row + 1, (size_t)(d - k - 1) * sizeof(double));
    for (int64_t i = k; i + 1 < d; i++) {
        double *a = r + i * pitch, *b = a + pitch;
        const double reciprocal = 1 / sqrt(a[i + 1] * a[i + 1] + b[i + 1] * b[i + 1]);
        const double c = a[i + 1] * reciprocal, s = b[i + 1] * reciprocal, upper = x[i];
        int64_t j = i + 1;
        for (; j + LANES <= d; j += LANES) {
            const vec u = load(a + j), v = load(b + j);
            store(a + j - 1, madd(broadcast(c), u, s * v));
            store(b + j, madd(broadcast(c), v, -s * u));
        }
        for (; j < d; j++) {
            a[j - 1] = c * a[j] + s * b[j];
            b[j] = c * b[j] - s * a[j];
        }
        x[i] = c * upper + s * x[i + 1];
        x[i + 1] = c * x[i + 1] - s * upper;
    }
}

/* From `count` rows at k, in `size` vectors at column j, subtract what the rows above explain. */
INLINE void update_tile(int count, int size, double *r, int64_t d, int64_t k, int64_t j)
{
    vec sums[PANEL_ROWS][4];
    unrolled_for (int a = 0; a < count; a++)
        unrolled_for (int b = 0; b < size; b++) sums[a][b] = (vec){0};
    for (const double *row = r; row < r + k * d; row += d)
        unrolled_for (int a = 0; a < count; a++)
            unrolled_for (int b = 0; b < size; b++)
                sums[a][b] = madd(broadcast(row[k + a]), load(row + j + b * LANES), sums[a][b]);
    unrolled_for (int a = 0; a < count; a++)
        unrolled_for (int b = 0; b < size; b++) {
            double *at = r + (k + a) * d + j + b * LANES;
            store(at, load(at) - sums[a][b]);
        }
}

INLINE void update_rows(int count, double *r, int64_t d, int64_t k)
{
    const int size = count == 1 ? 4 : 2;
    int64_t j = k;
    for (; j + size * LANES <= d; j += size * LANES) update_tile(count, size, r, d, k, j);
    for (; j + LANES <= d; j += LANES) update_tile(count, 1, r, d, k, j);
    for (; j < d; j++) {
        double sums[PANEL_ROWS] = {0};
        for (const double *row = r; row < r + k * d; row += d)
            unrolled_for (int a = 0; a < count; a++) sums[a] += row[k + a] * row[j];
        unrolled_for (int a = 0; a < count; a++) r[(k + a) * d + j] -= sums[a];
    }
}

INLINE void divide_by_pivot(double *row, int64_t k, int64_t d)
{
    const double reciprocal = 1 / sqrt(row[k]);
    for (int64_t j = k; j < d; j++) row[j] *= reciprocal;
}

bool KERNEL(cholesky)(double *r, int64_t d)
{
    for (int64_t top = 0, count; top < d; top += count) {
        count = d - top < PANEL_ROWS ? 1 : PANEL_ROWS;
        if (top) count == 1 ? update_rows(1, r, d, top) : update_rows(PANEL_ROWS, r, d, top);
        for (int64_t k = top; k < top + count; k++) {
            double *row = r + k * d;
            for (int64_t i = top; i < k; i++) {
                KERNEL(axpy)(-r[i * d + k], r + i * d + k, row + k, d - k);
                row[i] = 0;
            }
            if (!(row[k] > 0)) return false;
            divide_by_pivot(row, k, d);
        }
    }
    return true;
}

INLINE void swap(double *a, double *b)
{
    const double spare = *a;
    *a = *b;
    *b = spare;
}

/* Exchange rows and columns k < p of a symmetric matrix that is held above its diagonal. */
static void swap_symmetric(double *r, int64_t d, int64_t k, int64_t p)
{
    swap(r + k * d + k, r + p * d + p);
    for (int64_t i = 0; i < k; i++) swap(r + i * d + k, r + i * d + p);
    for (int64_t i = k + 1; i < p; i++) swap(r + k * d + i, r + i * d + p);
    for (int64_t j = p + 1; j < d; j++) swap(r + k * d + j, r + p * d + j);
}

int64_t KERNEL(pivoted_cholesky)(double *r, int64_t d, double least_pivot, int64_t *order,
                                 double *pivots)
{
    for (int64_t j = 0; j < d; j++) pivots[j] = r[j * d + j];
    for (int64_t k = 0; k < d; k++) {
        int64_t p = k;
        for (int64_t j = k + 1; j < d; j++) p = pivots[j] > pivots[p] ? j : p;
        if (!(pivots[p] > least_pivot)) return k;
        if (p > k) {
            const int64_t column = order[p];
            order[p] = order[k];
            order[k] = column;
            swap(pivots + k, pivots + p);
            swap_symmetric(r, d, k, p);
        }
        double *row = r + k * d;
        update_rows(1, r, d, k);
        divide_by_pivot(row, k, d);
        for (int64_t j = k + 1; j < d; j++) pivots[j] -= row[j] * row[j];
    }
    return d;
}

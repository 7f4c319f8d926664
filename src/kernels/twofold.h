/* Double-double numbers, scalar. A pair's parts may overlap; their sum is its value. */
#ifndef GD_TWOFOLD_H
#define GD_TWOFOLD_H

#include <math.h>

typedef struct {
    double high, low;
} gd_twofold;

/* a + b, with the rounding error kept (Knuth). */
static inline gd_twofold gd_add(gd_twofold a, double b)
{
    const double sum = a.high + b, b_part = sum - a.high;
    return (gd_twofold){sum, a.low + ((a.high - (sum - b_part)) + (b - b_part))};
}

/* a + b * c. */
static inline gd_twofold gd_add_product(gd_twofold a, double b, gd_twofold c)
{
    const double product = b * c.high;
    a = gd_add(a, product);
    a.low += fma(b, c.high, -product) + b * c.low;
    return a;
}

static inline gd_twofold gd_add_pair_product(gd_twofold a, gd_twofold b, gd_twofold c)
{
    a = gd_add_product(a, b.high, c);
    a.low += b.low * c.high;
    return a;
}

/* The same value, with `high` its nearest double. */
static inline gd_twofold gd_normalise(gd_twofold a)
{
    return gd_add((gd_twofold){a.high, 0}, a.low);
}

/* Add a pair to the pair that is stored in two places. */
static inline void gd_accumulate(double *high, double *low, gd_twofold a)
{
    const gd_twofold sum = gd_normalise(gd_add((gd_twofold){*high, *low + a.low}, a.high));
    *high = sum.high;
    *low = sum.low;
}

#endif

/* Double-double numbers, a vector at a time. A pair's parts may overlap; their sum is its value. */
#ifndef GD_PAIR_H
#define GD_PAIR_H

#include "vector.h"

typedef struct {
    vec high, low;
} pair;

INLINE vec value_of(pair a) { return a.high + a.low; }

/* a * b - product, exactly. */
INLINE vec product_error(vec a, vec b, vec product)
{
#if HAS_FMA
    return madd(a, b, -product);
#else
    /* Dekker: halves of 26 bits multiply without rounding. */
    const vec a_big = a * 134217729.0, a_high = a_big - (a_big - a), a_low = a - a_high;
    const vec b_big = b * 134217729.0, b_high = b_big - (b_big - b), b_low = b - b_high;
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low;
#endif
}

/* a + b, with the rounding error kept (Knuth). */
INLINE pair two_sum(vec a, vec b)
{
    const vec sum = a + b, b_part = sum - a;
    return (pair){sum, (a - (sum - b_part)) + (b - b_part)};
}

INLINE pair add(pair a, vec b, vec b_low)
{
    const pair sum = two_sum(a.high, b);
    return (pair){sum.high, a.low + (sum.low + b_low)};
}

INLINE pair times(vec a, pair b)
{
    const vec product = a * b.high;
    return (pair){product, madd(a, b.low, product_error(a, b.high, product))};
}

INLINE pair add_product(pair a, vec b, pair c)
{
    const pair product = times(b, c);
    return add(a, product.high, product.low);
}

INLINE pair subtract_product(pair a, pair b, pair c)
{
    a = add_product(a, -b.high, c);
    return (pair){a.high, madd(-b.low, c.high, a.low)};
}

/* A sum that starts at an anchor, at least four times any of its partial sums, stays within a
 * factor of two of it. So its change is exact, and one multiply-add finds what was rounded away, in
 * half the operations of `add_product` (Rump, Ultimately fast accurate summation, 2009). */
INLINE pair add_anchored(pair sum, pair a, vec b)
{
    const vec high = madd(a.high, b, sum.high);
    return (pair){high, sum.low + madd(a.low, b, product_error(a.high, b, high - sum.high))};
}

INLINE pair add_anchored_pairs(pair sum, pair a, pair b)
{
    const vec high = madd(a.high, b.high, sum.high);
    const vec lost = product_error(a.high, b.high, high - sum.high);
    return (pair){high, sum.low + madd(a.high, b.low, madd(a.low, b.high, lost))};
}

#endif

/* The exponential and the logarithm of a vector, to two ulps over the whole range of doubles. */
#ifndef GD_ELEMENTARY_H
#define GD_ELEMENTARY_H

#include "read.h"

/* The high part ends in zeros, so that its product with any exponent is exact. */
static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;
static const double ROUNDER = 0x1.8p52; /* adding it leaves a whole number in the last bits */

INLINE vec nearest_whole(vec a) { return (a + ROUNDER) - ROUNDER; }
INLINE vec power_of_two(vec whole) { return (vec)((long_vec)(whole + (ROUNDER + 1023)) << 52); }

/* 2^n exp(r), where |r| <= ln 2 / 2 and Taylor's series needs 14 terms. */
INLINE vec exponential(vec x)
{
    x = blend(x > 710, broadcast(710), blend(x < -746, broadcast(-746), x));
    const vec n = nearest_whole(x * M_LOG2E), half = nearest_whole(n / 2);
    const vec r = madd(n, broadcast(-LN2_LOW), madd(n, broadcast(-LN2_HIGH), x));
    double factorial = 6227020800; /* of 13 */
    vec sum = broadcast(1 / factorial);
    unrolled_for (int k = 13; k > 0; k--) sum = madd(sum, r, broadcast(1 / (factorial /= k)));
    return sum * power_of_two(half) * power_of_two(n - half); /* in two, to reach the subnormals */
}

/* Of a positive, finite x = 2^n m, with m near one: ln m = 2 atanh s, where s = (m - 1) / (m + 1).
 */
INLINE vec logarithm(vec x)
{
    const mask is_subnormal = x < DBL_MIN;
    const long_vec bits = (long_vec)blend(is_subnormal, x * 0x1p54, x);
    const long_vec exponent = (bits + (0x3ff0000000000000 - 0x3fe6a09e667f3bcd)) >> 52;
    const vec f = (vec)(bits - ((exponent - 1023) << 52)) - 1;
    const vec n =
        (vec)(exponent | 0x4330000000000000) - (0x1p52 + 1023) - where(is_subnormal, broadcast(54));
    const vec s = f / (2 + f), square = s * s;
    vec sum = broadcast(2.0 / 21);
    unrolled_for (int k = 19; k > 1; k -= 2) sum = madd(sum, square, broadcast(2.0 / k));
    /* Since 2 s = f - s f, the rounding of s reaches only the small terms. */
    const vec small = madd(s, madd(sum, square, -f), n * LN2_LOW);
    return madd(n, broadcast(LN2_HIGH), f + small);
}

#endif

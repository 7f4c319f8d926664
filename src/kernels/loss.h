/* Each family's loss, which is half its deviance, as a function of the linear predictor eta. */
#ifndef GD_LOSS_H
#define GD_LOSS_H

#include "elementary.h"

typedef struct {
    vec value, slope, curvature;
    mask is_in_range; /* of y */
} loss;

INLINE vec times_logarithm(vec y) { return where(y > 0, y * logarithm(y)); }

/* With the logit link. Nothing cancels, however sure and right a prediction is. */
INLINE loss binomial_loss(vec y, vec eta)
{
    const vec odds = exponential(-absolute(eta)), total = 1 + odds, likely = 1 / total;
    const mask is_up = eta > 0;
    const vec unlikely = odds * likely, against = blend(is_up, 1 - y, y);
    const vec surplus = against - unlikely;
    vec value = logarithm(total) + madd(odds - (total - 1), likely, against * absolute(eta));
    if (any((y > 0) & (y < 1))) value += times_logarithm(y) + times_logarithm(1 - y);
    return (loss){value, blend(is_up, surplus, -surplus), likely * unlikely, (y >= 0) & (y <= 1)};
}

/* With the log link. */
INLINE loss poisson_loss(vec y, vec eta)
{
    const vec mean = exponential(eta), slope = mean - y;
    const vec value = slope + where(y > 0, y * (logarithm(y) - eta));
    return (loss){value, slope, mean, (y >= 0) & (y < INFINITY)};
}

/* With the log link. The ratio of y to its mean is found in logarithms, where it cannot overflow.
 */
INLINE loss gamma_loss(vec y, vec eta)
{
    const vec gap = logarithm(y) - eta, ratio = exponential(gap);
    return (loss){(ratio - 1) - gap, 1 - ratio, ratio, (y > 0) & (y < INFINITY)};
}

INLINE loss loss_of(gd_family family, vec y, vec eta)
{
    return family == GD_BINOMIAL  ? binomial_loss(y, eta)
           : family == GD_POISSON ? poisson_loss(y, eta)
                                  : gamma_loss(y, eta);
}

#endif

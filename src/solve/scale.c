/* The size of each column, which frees every rule from its units, and how much may be rounding. */
#include <math.h>

#include "solve.h"

/* A change of origin or a scaler keeps the stored values' rounding and hides its size. Hidden
 * rounding has been seen at up to 7e-12, and 5e-7 in float32, while NIST's Filip has a real
 * direction at 3e-10. */
double gd_rcond(const gd_objective *objective, double storage_eps)
{
    if (objective->rcond >= 0) return objective->rcond;
    return storage_eps == 0 ? 0 : storage_eps > GD_EPS ? 1e-5 : 1e-11;
}

gd_status gd_scale(const gd_summary *s, const gd_objective *objective, gd_workspace *work,
                   gd_scaling *scaling)
{
    const int64_t d = s->n_columns;
    double *scale = gd_take(work, 2 * d), *tolerance = scale + d;
    GD_TRY(gd_taken(work));
    *scaling = (gd_scaling){.n_columns = d, .scale = scale, .tolerance = tolerance};

    double coarsest = 0, largest = 0, least_size = INFINITY;
    for (int64_t j = 0; j < d; j++) {
        const double eps = s->storage_eps[j], rcond = gd_rcond(objective, eps);
        const double squares = s->squares[j] > 0 ? s->squares[j] : 0, norm = sqrt(squares);
        const double mean = s->shift[j] + s->offset[j];
        const double size = sqrt(squares + s->weight * mean * mean);
        const double rounding = gd_rounding(eps) * size;
        const double least = eps ? rounding : GD_COMPUTED_ROUNDING * norm;
        tolerance[j] = rcond * norm > least ? rcond * norm : least;
        if (norm > rounding) {
            scale[j] = objective->ridge ? sqrt(squares + objective->ridge[j]) : norm;
            scaling->n_varying++;
            if (tolerance[j] > coarsest * scale[j]) coarsest = tolerance[j] / scale[j];
            if (size < least_size * rcond) least_size = size / rcond;
            if (norm > largest) largest = norm;
        } else if (norm > 0) {
            scaling->has_doubtful_constant = true;
        }
    }
    scaling->resolution = 1 / coarsest;
    scaling->least_share = least_size / largest;
    return GDCORE_OK;
}

/* The least singular value is inverse_norm^-1/2. The 4 allows for the estimate of that norm. */
bool gd_resolves(const gd_scaling *scaling, double inverse_norm)
{
    return 4 * inverse_norm < scaling->resolution * scaling->resolution;
}

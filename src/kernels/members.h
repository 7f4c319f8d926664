/* Many fits to one block of rows. Each member is a group of rows, or a window that ends at one. */
#ifndef GD_MEMBERS_H
#define GD_MEMBERS_H

#include <math.h>

#include "kernels.h"
#include "twofold.h"

typedef enum { GD_NO_ERRORS, GD_CLASSICAL, GD_HC0, GD_HC1, GD_HC2, GD_HC3 } gd_errors;

/* What became of a member. One without weight or with too few rows is unfitted, and all NaN. */
enum { GD_UNFITTED, GD_FITTED, GD_LEFT_TO_HOST };

/* The attributes of gdcore.Fits. The last three are set only with standard errors. */
typedef struct {
    uint8_t *outcome, *has_constant;
    int32_t *rank;
    int64_t *n_rows;
    double *coef, *intercept, *loss, *rmse, *r_squared;
    double *std_errors, *intercept_std_error;
    int64_t *df_resid;
} gd_fits;

/* One member's weighted products of [1, x - shift, y - shift], as a full square. */
typedef struct {
    const gd_twofold *products;
    const double *shift;
    int64_t n_weighted;
} gd_moments;

struct gd_members {
    /* Group k has the places from starts[k] up to stops[k]. Place i is row order[i], or row i. */
    const int64_t *starts, *stops, *order;
    int64_t n_groups;
    /* With a window, there is a member for each place, and the groups must be in order. */
    int64_t window, min_rows;
    double half_life; /* of a row's weight, back from its member's last place; or zero */
    gd_errors errors;
    gd_fits fits;

    /* The rest is set by the solver. */
    gdcore_rows rows;
    bool fit_intercept;
    const double *ridge;
    const double *rcond,
        *rounding; /* each column's tolerance, over its centred norm and its norm */
    /* Take a member that the lanes cannot vouch for. Any moments can stand in for its rows. */
    gdcore_status (*fall_back)(gd_members *members, int64_t k, int64_t start, int64_t stop,
                               const gd_moments *moments);
    /* Count members as done. Any status but GDCORE_OK ends the work. */
    gdcore_status (*advance)(gd_members *members, int64_t n_done);
};

/* What a row's weight is multiplied by, in the member that stops at `stop`. */
static inline double gd_decay(const gd_members *members, int64_t place, int64_t stop)
{
    return exp2((double)(place + 1 - stop) / members->half_life);
}

/* What is reported of a member, beside its parameters. */
typedef struct {
    double weight, residual_squares, penalty;
    double centred_squares, squares; /* of y: about its mean, and as the fit sees it */
    int64_t rank, n_weighted;
    bool has_constant;
} gd_figures;

static inline double gd_r_squared(double residual_squares, double centred_squares, double squares,
                                  bool has_constant)
{
    const double total = has_constant && centred_squares > 0 ? centred_squares : squares;
    return total > 0 ? 1 - residual_squares / total : 1;
}

static inline void gd_record(const gd_members *members, int64_t k, gd_figures f)
{
    const gd_fits *fits = &members->fits;
    const double share = 1 / f.weight;
    fits->loss[k] = (f.residual_squares + f.penalty) * share / 2;
    fits->rmse[k] = sqrt(f.residual_squares * share);
    fits->r_squared[k] =
        gd_r_squared(f.residual_squares, f.centred_squares, f.squares, f.has_constant);
    fits->rank[k] = (int32_t)f.rank;
    if (members->errors) fits->df_resid[k] = f.n_weighted - f.rank - members->fit_intercept;
    fits->has_constant[k] = f.has_constant;
    fits->outcome[k] = GD_FITTED;
}

static inline void gd_leave_unfitted(const gd_members *members, int64_t k)
{
    const gd_fits *fits = &members->fits;
    const int64_t d = members->rows.x.n_columns;
    for (int64_t j = k * d; j < (k + 1) * d; j++) {
        fits->coef[j] = NAN;
        if (members->errors) fits->std_errors[j] = NAN;
    }
    if (members->errors) fits->intercept_std_error[k] = NAN, fits->df_resid[k] = 0;
    fits->intercept[k] = fits->loss[k] = fits->rmse[k] = fits->r_squared[k] = NAN;
    fits->rank[k] = -1;
    fits->has_constant[k] = members->fit_intercept;
    fits->outcome[k] = GD_UNFITTED;
}

#endif

/* Least squares with an L1 penalty and bounds, on some centred, weighted columns Z:
 *
 *     minimise  |Z x - y|^2 / 2  +  sum ridge x^2 / 2  +  sum l1 |x|,  with lower <= x <= upper.
 *
 * The squares are known through their gradient at one point, the origin, and the columns give only
 * the change from there. So a solve from a more exact gradient is a step of iterative refinement.
 *
 * Between its bounds and the kink at zero, a coefficient lies on a face, where the objective is a
 * plain quadratic. The task is to find the right faces. Read lasso.c first.
 */
#ifndef GD_LASSO_H
#define GD_LASSO_H

#include <math.h>

#include "solve.h"

#define GD_TIGHT 1e3 /* times its noise: a column that is so near to moving may be in a tie */

/* An image stands for Z times a vector. It has `height` values and one more. */
typedef struct {
    enum { GD_PRODUCTS, GD_DENSE, GD_SPARSE } kind; /* Z'Z; Z; or Z before it is centred */
    int64_t size, height, pitch;
    const double *values;
    const int64_t *starts; /* these three are for sparse columns */
    const int32_t *rows;
    const double *means; /* times the root of the total weight */
    double noise;        /* of the scaled products */
} gd_columns;

typedef struct {
    const double *coef, *gradient, *gradient_low;
    double squares; /* of the residuals */
    double noise;   /* of the scaled gradient */
} gd_origin;

/* R'R = Z'Z + diag(ridge), for the columns that are free to move. It outlives a change of columns.
 */
typedef struct {
    int64_t size, capacity;
    int64_t *members, *labels; /* the second tell whether each place still has the same column */
    double *r;
    /* The columns that R would gain for some candidates, as far as its first `n_foreseen` rows. */
    int64_t n_candidates, candidates[GD_SIDES], n_foreseen;
    double *foreseen, *appended[GD_SIDES];
} gd_basis;

typedef struct {
    /* Set these, and then call `gd_prepare_lasso`. */
    gd_columns columns;
    const int64_t *labels;
    const double *norms, *tolerance, *lower, *upper; /* a norm of zero marks a constant */
    double chance; /* the share of the residuals that a column of rounding errors may explain */
    int64_t most_members, most_steps;

    gd_origin origin;
    double *l1, *ridge, *scale;
    double *coef, *change; /* the second keeps the digits that adding the origin drops */
    double *gradient;      /* less the origin's high part */
    bool is_fresh;         /* the gradient and the next four go with the coefficients */
    double noise, travel, squares;
    double size; /* of the scaled coefficients, with what the L1 penalty takes from each */
    double goal; /* a scaled slope that need not be removed */

    /* After a solve */
    double *null; /* a random direction along the ties; zero if there are none */
    double inverse_norm;
    int64_t n_steps;

    gd_basis basis;
    double work, work_at_poll; /* in multiply-adds */
    double *image, *spare_image, *sides, *weakest, *spare[5];
    int64_t *list;
    bool *is_member;
    gd_workspace memory;
} gd_lasso;

/* That of either of the next two, in multiply-adds. */
static inline double gd_column_work(const gd_columns *z, int64_t j)
{
    if (z->kind != GD_SPARSE) return (double)z->height;
    return GD_READ_WORK * (double)(2 + z->starts[j + 1] - z->starts[j]);
}

static inline void gd_add_column(gd_lasso *p, int64_t j, double factor, double *image)
{
    const gd_columns *z = &p->columns;
    p->work += gd_column_work(z, j);
    if (z->kind != GD_SPARSE) {
        gd_active->axpy(factor, z->values + j * z->pitch, image, z->height);
        return;
    }
    for (int64_t k = z->starts[j]; k < z->starts[j + 1]; k++)
        image[z->rows[k]] += factor * z->values[k];
    image[z->height] += factor * z->means[j];
}

/* Column j times an image. */
static inline double gd_column_product(gd_lasso *p, int64_t j, const double *image)
{
    const gd_columns *z = &p->columns;
    if (z->kind == GD_PRODUCTS) return image[j];
    p->work += gd_column_work(z, j);
    if (z->kind == GD_DENSE) return gd_active->dot(z->values + j * z->pitch, image, z->height);
    double sums[2] = {-z->means[j] * image[z->height], 0};
    int64_t k = z->starts[j];
    for (; k + 1 < z->starts[j + 1]; k += 2)
        for (int i = 0; i < 2; i++) sums[i] += z->values[k + i] * image[z->rows[k + i]];
    if (k < z->starts[j + 1]) sums[0] += z->values[k] * image[z->rows[k]];
    return sums[0] + sums[1];
}

typedef struct {
    double lower, upper, slope; /* the last is the L1 penalty's */
} gd_face;

/* The face on the positive or the negative side. */
static inline gd_face gd_face_of(const gd_lasso *p, int64_t j, double side)
{
    const double lower = p->lower[j], upper = p->upper[j], l1 = p->l1[j];
    if (l1 == 0) return (gd_face){lower, upper, 0};
    return side > 0 ? (gd_face){lower > 0 ? lower : 0, upper, l1}
                    : (gd_face){lower, upper < 0 ? upper : 0, -l1};
}

static inline bool gd_can_move(const gd_lasso *p, int64_t j)
{
    return p->norms[j] > 0 && p->lower[j] < p->upper[j];
}

static inline bool gd_is_interior(const gd_lasso *p, int64_t j)
{
    const gd_face face = gd_face_of(p, j, p->coef[j]);
    return face.lower < p->coef[j] && p->coef[j] < face.upper && p->norms[j] > 0;
}

/* Of the objective. The large terms come first, since they cancel. */
static inline double gd_slope(const gd_lasso *p, int64_t j, double side)
{
    const double penalty = side > 0 ? p->l1[j] : -p->l1[j];
    return p->origin.gradient[j] + penalty + p->ridge[j] * p->origin.coef[j] +
           (p->gradient[j] + p->ridge[j] * p->change[j]);
}

typedef struct {
    double rate; /* at which the objective falls; negative if it rises either way */
    double direction, side;
} gd_way;

static inline gd_way gd_best_way(const gd_lasso *p, int64_t j)
{
    const double x = p->coef[j], above = x >= 0 ? 1 : -1, below = x > 0 ? 1 : -1;
    const double up = x < p->upper[j] ? -gd_slope(p, j, above) : -INFINITY;
    const double down = x > p->lower[j] ? gd_slope(p, j, below) : -INFINITY;
    return up > down ? (gd_way){up, 1, above} : (gd_way){down, -1, below};
}

/* The step to the end of a face that lies in this direction. */
static inline double gd_room(const gd_lasso *p, int64_t j, gd_face face, double direction)
{
    return ((direction > 0 ? face.upper : face.lower) - p->origin.coef[j]) - p->change[j];
}

static inline void gd_set_coef(gd_lasso *p, int64_t j, double value)
{
    p->coef[j] = value;
    p->change[j] = value - p->origin.coef[j];
}

/* Take a step, or stop exactly at the end of the face. Returns whether it stopped. */
static inline bool gd_slide(gd_lasso *p, int64_t j, gd_face face, double step)
{
    const double room = gd_room(p, j, face, step);
    if (step > 0 ? step >= room : step < 0 && step <= room) {
        gd_set_coef(p, j, step > 0 ? face.upper : face.lower);
        return true;
    }
    const double x = p->origin.coef[j] + (p->change[j] += step);
    p->coef[j] = x < face.lower ? face.lower : x > face.upper ? face.upper : x;
    return false;
}

/* lasso.c */

/* The basis is kept, as far as the labels are. */
gd_status gd_prepare_lasso(gd_lasso *p);
void gd_free_lasso(gd_lasso *p);
void gd_start_lasso(gd_lasso *p, gd_origin origin, const double *coef);
/* From where it stands, with these multiples of the penalties. A scaled slope below `goal` need not
 * be removed. Gives GD_UNSUITED if only dense columns can tell, and GD_STALLED if the steps ran
 * out. */
gd_status gd_solve_lasso(gd_lasso *p, const double *l1, double l1_factor, const double *ridge,
                         double ridge_factor, double goal);

double *gd_cleared(const gd_lasso *p, double *image);
void gd_rebuild_image(gd_lasso *p); /* and the noise */
void gd_refresh(gd_lasso *p);       /* also the gradient and the squares */
bool gd_is_tight(const gd_lasso *p, int64_t j, gd_way way);
gd_status gd_poll(gd_lasso *p); /* for signals, if enough work has been done since */
gd_status gd_count_step(gd_lasso *p);

/* coordinates.c: each gives GD_UNSUITED once a basis would have been cheaper. */

gd_status gd_descend_coordinates(gd_lasso *p, bool only_faces);
gd_status gd_probe_ties(gd_lasso *p);

/* basis.c */

/* How a column stands to the basis. */
typedef struct {
    double *column; /* that R would gain */
    double pivot;   /* squared */
    /* The rest is worked out only for a small pivot. The direction v is the column less its links.
     */
    double *links;
    double length, doubt; /* of v, scaled by the norms and by the tolerances */
    double floor;         /* the pivot that rounding alone could give */
} gd_candidate;

/* Saves time on examining up to GD_SIDES columns next, since R is read once for them all. */
gd_status gd_foresee(gd_lasso *p, const int64_t *columns, int64_t count);
gd_status gd_examine(gd_lasso *p, int64_t j, gd_candidate *candidate);
void gd_append(gd_lasso *p, int64_t j, const gd_candidate *candidate);
void gd_drop(gd_lasso *p, int64_t place, double *rotated);
void gd_truncate(gd_lasso *p, int64_t size);
void gd_divide(gd_lasso *p, double *x, bool transposed); /* by R */
double gd_basis_inverse_norm(gd_lasso *p);

/* active_set.c */

gd_status gd_solve_active_set(gd_lasso *p);

#endif

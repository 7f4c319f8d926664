/* The closed form's common case, in each lane: columns that are constant or well apart.
 *
 * It factors the moments in float64 and refines against them in double-double. A lane that comes
 * near any other rule of solve/ is not vouched for, and goes there.
 */
#include "lanes.h"

#define SLOWEST_CONTRACTION 1e-3 /* at which the moments' own noise still leaves 13 digits */
#define MOST_CORRECTIONS 10
#define GOOD_INVERSE 1e-12   /* a contraction that lets the variances go unrefined */
#define CLEAR_OF_NOISE 1e-24 /* of the squares of a residual's terms */
#define FAINT_TARGET 1e-10   /* of y's squares about zero; residuals among less need a shift */

vec *KERNEL(new_lanes)(lanes *l, gd_members *members, int64_t n_extra)
{
    const int64_t width = gd_width(&members->rows), size = triangle_size(width);
    const int64_t pitch = width | 1; /* so that a column's entries lie in different cache sets */
    vec **const arrays[] = {&l->shift,       &l->mean,  &l->centred,    &l->solution,
                            &l->step,        &l->ridge, &l->norms,      &l->variances,
                            &l->reciprocals, &l->spare, &l->tolerances, &l->inverse_diagonal,
                            &l->pull};
    const int64_t n_arrays = sizeof arrays / sizeof *arrays;
    const int64_t n_own = 2 * size + (3 + n_arrays) * width + (2 * width + PANEL_ROWS) * pitch;
    vec *room = allocate((n_own + n_extra) * VECTOR_BYTES);
    if (!room) return NULL;
    memset(room, 0, (size_t)n_own * VECTOR_BYTES);

    *l = (lanes){.members = members, .width = width, .pitch = pitch, .unit_weight = broadcast(1)};
    l->moments = (pair *)room;
    l->products = l->moments + size;
    l->varies = (mask *)(l->products + width);
    l->factor = (vec *)(l->varies + width);
    l->inverse = l->factor + width * pitch;
    l->multiples = l->inverse + width * pitch;
    for (int64_t k = 0; k < n_arrays; k++)
        *arrays[k] = l->multiples + PANEL_ROWS * pitch + k * width;
    if (members->fit_intercept) l->varies[0] = ~(mask){0};
    return room + n_own;
}

/* Size up the columns, as scale.c does. Returns the lanes whose sums are in range, and whose
 * columns vary either not at all or by more than their rounding. */
static mask scale(lanes *l)
{
    const gd_members *m = l->members;
    const vec weight = l->weight, most = weight * GD_LARGEST_SQUARE;
    mask is_plain = (weight < GD_LARGEST_WEIGHT) & (weight > 1 / GD_LARGEST_WEIGHT);
    l->norms[0] = square_root(weight);
    for (int64_t j = 1; j < l->width; j++) {
        const vec mean = l->shift[j] + l->mean[j], centred = l->centred[j];
        const vec size = centred + weight * mean * mean;
        mask is_clear = (mask)(centred > weight * (1 / GD_LARGEST_SQUARE));
        if (j < l->width - 1) {
            const vec rounding = m->rounding[j - 1] * m->rounding[j - 1] * size;
            is_clear &= (mask)(centred > 4 * rounding);
            l->tolerances[j] = rounding + m->rcond[j - 1] * m->rcond[j - 1] * centred;
            if (m->ridge) l->ridge[j] = m->ridge[j - 1] * l->unit_weight;
        }
        is_plain &= (mask)(size < most) & (is_clear | ~l->varies[j]);
        l->norms[j] = square_root(value_of(moments_of(l, j)[j]));
    }
    return is_plain;
}

/* Returns the lanes whose factor can be refined, and whose columns are surely independent. The
 * trace of a scaled inverse bounds its norm: in units of the columns' norms for the first, and of
 * their tolerances for the second. */
static mask factor(lanes *l, bool penalised)
{
    const int64_t n = l->width - 1;
    const mask is_positive = KERNEL(decompose)(l, penalised);
    vec trace = {0}, dependence = {0};
    for (int64_t i = 0; i < n; i++) {
        const vec entry = l->inverse_diagonal[i];
        trace += entry * (l->norms[i] * l->norms[i] + (penalised ? l->ridge[i] : (vec){0}));
        dependence += entry * l->tolerances[i];
    }
    l->contraction = DBL_EPSILON * sqrt((double)n) * trace; /* as in `gd_gram_noise` */
    return is_positive & (l->contraction < SLOWEST_CONTRACTION) & (dependence < 0.25);
}

/* products = moments . solution. By Cauchy and Schwarz, the norms bound every partial sum. */
static void multiply(lanes *l)
{
    const int64_t width = l->width;
    const vec *x = l->solution;
    vec reach = {0};
    for (int64_t j = 0; j < width; j++) reach = madd(absolute(x[j]), 4 * l->norms[j], reach);
    for (int64_t i = 0; i < width; i++) l->products[i] = (pair){reach * l->norms[i], {0}};
    for (int64_t i = 0; i < width; i++) {
        const pair *row = moments_of(l, i);
        pair sum = add_anchored(l->products[i], row[i], x[i]);
        for (int64_t j = i + 1; j < width; j++) {
            sum = add_anchored(sum, row[j], x[j]);
            l->products[j] = add_anchored(l->products[j], row[j], x[i]);
        }
        l->products[i] = two_sum(sum.high - reach * l->norms[i], sum.low);
    }
}

/* Minimise x'Mx + x'(ridge)x - 2 pull'x over the columns that vary, with x at -1 for the column
 * `fixed`, if that is not negative. Returns x'Mx, and takes the lanes that fail out of `sure`. */
static vec refine(lanes *l, int64_t fixed, const vec *pull, bool penalised, mask *sure)
{
    const int64_t width = l->width, n = width - 1;
    vec *x = l->solution, *step = l->step, *gradient = l->spare;
    for (int64_t j = 0; j < width; j++) x[j] = broadcast(-(j == fixed));
    for (int64_t j = 0; j < n; j++)
        step[j] = pull ? pull[j] : value_of(moments_of(l, min(j, fixed))[max(j, fixed)]);
    KERNEL(apply_inverse)(l, step);

    mask has_converged = {0};
    for (int k = 0; k < MOST_CORRECTIONS && any(*sure & ~has_converged); k++) {
        for (int64_t j = 0; j < n; j++) x[j] += step[j];
        multiply(l);
        for (int64_t j = 0; j < n; j++) {
            pair sum = l->products[j];
            if (penalised) sum = add_product(sum, l->ridge[j], (pair){x[j], {0}});
            gradient[j] = (pull ? sum.high - pull[j] : sum.high) + sum.low;
            step[j] = -gradient[j];
        }
        KERNEL(apply_inverse)(l, step);

        vec moved = absolute(step[0]) * l->norms[0], size = {0};
        for (int64_t j = 1; j < n; j++) {
            moved = madd(absolute(step[j]), l->norms[j], moved);
            size = madd(absolute(x[j]), l->norms[j], size);
        }
        /* The step leaves less than the last digit wrong, or is itself only the rounding of x. */
        has_converged = (l->contraction * moved <= DBL_EPSILON / 16 * size) |
                        (moved <= 4 * DBL_EPSILON * (size + absolute(x[0]) * l->norms[0]));
    }
    *sure &= has_converged;

    /* At x, and then what the step adds, given that (M + ridge) step = -gradient. */
    pair squares = {{0}, {0}};
    for (int64_t j = 0; j < width; j++) squares = add_product(squares, x[j], l->products[j]);
    for (int64_t j = 0; j < n; j++) {
        const vec penalty = penalised ? l->ridge[j] * step[j] : (vec){0};
        squares.low += step[j] * (2 * l->products[j].high - gradient[j] - penalty);
    }
    return where((mask)(value_of(squares) > 0), value_of(squares));
}

/* Without an intercept: regress the ones on the columns, which must leave nothing or plenty. */
static void find_constant(lanes *l, mask *sure)
{
    const vec left = refine(l, 0, NULL, false, sure);
    vec size = {0}, allowed = {0};
    for (int64_t j = 1; j < l->width - 1; j++) {
        const vec square = l->solution[j] * l->solution[j];
        size += square * l->centred[j];
        allowed += square * l->tolerances[j];
    }
    l->has_constant =
        (mask)(left <= 9 * DBL_EPSILON * DBL_EPSILON * size); /* within any rounding */
    *sure &= l->has_constant | (mask)(left > 4 * allowed + CLEAR_OF_NOISE * size);
    *sure &= (mask)(l->n_weighted > (double)(l->width - 2)); /* or any column would be spanned */
}

/* The inverse's diagonal, for the parameters of the stored columns. */
static void find_variances(lanes *l, mask *sure)
{
    const int64_t n = l->width - 1;
    vec *pull = l->pull;
    const bool is_good = !any(*sure & (l->contraction > GOOD_INVERSE));
    for (int64_t i = 0; i < n; i++) {
        if (i && is_good) {
            l->variances[i] = l->inverse_diagonal[i];
            continue;
        }
        for (int64_t j = 0; j < n; j++) pull[j] = i || !j ? broadcast(j == i) : -l->shift[j];
        l->variances[i] = refine(l, -1, pull, false, sure);
    }
}

/* Whether the penalty is strong enough to make the rank immaterial, as in inverse.c. */
static mask is_well_penalised(const lanes *l)
{
    vec trace = {0};
    for (int64_t j = 1; j < l->width - 1; j++)
        trace += l->inverse_diagonal[j] * (l->centred[j] + l->ridge[j]);
    return (mask)(trace <= GD_WELL_PENALISED);
}

static vec squares_about_mean(const lanes *l, int64_t j)
{
    const vec mean = value_of(l->moments[j]) / l->weight;
    const vec gap = value_of(add_product(l->moments[j], -mean, l->moments[0]));
    return value_of(add_product(moments_of(l, j)[j], -mean, l->moments[j])) - mean * gap;
}

mask KERNEL(solve_lanes)(lanes *l, mask wanted)
{
    const gd_members *m = l->members;
    const int64_t y = l->width - 1;
    mask sure = wanted & scale(l);
    l->has_constant = l->varies[0];
    if (!m->ridge || !m->fit_intercept) sure &= factor(l, false);
    if (!m->fit_intercept) find_constant(l, &sure);
    if (m->ridge) sure &= factor(l, true);
    if (m->errors == GD_CLASSICAL) find_variances(l, &sure);
    l->residual_squares = refine(l, y, NULL, m->ridge, &sure);

    l->hides_rank = m->ridge ? is_well_penalised(l) : (mask){0};
    if (m->ridge && m->fit_intercept && any(sure & ~l->hides_rank))
        sure &= l->hides_rank | factor(l, false);
    if (!m->fit_intercept) sure &= ~(squares_about_mean(l, y) < FAINT_TARGET * l->centred[y]);

    l->df_resid = l->n_weighted;
    for (int64_t j = 0; j < y; j++) l->df_resid -= where(l->varies[j], broadcast(1));
    for (int64_t j = 0; m->errors == GD_CLASSICAL && j < y; j++)
        l->variances[j] *= l->residual_squares / l->df_resid;
    return sure;
}

/* A constant column leaves its coefficient undetermined and, unless it is zero, the intercept. */
static void take_standard_errors(lanes *l)
{
    const mask has_spare_rows = (mask)(l->df_resid > 0);
    mask has_intercept = has_spare_rows;
    for (int64_t j = l->width - 2; j >= 0; j--) {
        const mask is_known = j ? has_spare_rows & l->varies[j] : has_intercept;
        has_intercept &= l->varies[j] | (mask)(l->shift[j] == 0);
        l->variances[j] = blend(is_known, square_root(l->variances[j]), broadcast(NAN));
    }
}

void KERNEL(record_lanes)(lanes *l, mask chosen, const int64_t k[LANES])
{
    const gd_members *m = l->members;
    const gd_fits *fits = &m->fits;
    const int64_t y = l->width - 1, d = y - 1;
    pair intercept = add((pair){l->solution[0], l->step[0]}, l->shift[y], (vec){0});
    vec *coef = l->solution + 1, penalty = {0};
    mask rank = {0};
    for (int64_t j = 1; j < y; j++) {
        intercept = add_product(intercept, -l->shift[j], (pair){l->solution[j], l->step[j]});
        l->solution[j] += l->step[j];
        penalty += l->ridge[j] * l->solution[j] * l->solution[j];
        rank -= l->varies[j];
    }
    rank |= l->hides_rank;
    const vec intercepts = where(l->varies[0], value_of(intercept));
    const vec centred = squares_about_mean(l, y);
    if (m->errors) take_standard_errors(l);

    for (int i = 0; i < LANES; i++) {
        if (!chosen[i]) continue;
        fits->intercept[k[i]] = intercepts[i];
        for (int64_t j = 0; j < d; j++) fits->coef[k[i] * d + j] = coef[j][i];
        if (m->errors) {
            fits->intercept_std_error[k[i]] = l->variances[0][i];
            for (int64_t j = 0; j < d; j++) fits->std_errors[k[i] * d + j] = l->variances[1 + j][i];
        }
        gd_record(m, k[i],
                  (gd_figures){l->weight[i], l->residual_squares[i], penalty[i], centred[i],
                               l->centred[y][i], rank[i], (int64_t)l->n_weighted[i],
                               l->has_constant[i]});
    }
}

/* Small groups, one to a lane. Those shorter than their neighbours get rows of weight zero. */
#include "lanes.h"

#define STRIP_ROWS 16 /* are shifted at a time, and stay in cache while they are multiplied */
#define WIDEST_TILE 3
#define MOST_LINES_AHEAD 4096
#define ROBUST_ACCURACY 1e-10 /* of the inverse, and of one less the leverage */
#define LEAST_REMAINDER 1e-11 /* of that; below, `fit` refuses HC2 and HC3 */

typedef struct {
    lanes l;
    int64_t starts[LANES], stops[LANES], height;
    vec *panel; /* height x width, with the weights in front */
    pair *shifted, *weighted;
    const char *ahead[MOST_LINES_AHEAD]; /* the next bundle's, fetched between this one's sums */
    int64_t n_ahead, n_fetched;
} bundle;

static void look_ahead(bundle *b, const int64_t *chosen, int64_t count)
{
    const gd_members *m = b->l.members;
    b->n_ahead = b->n_fetched = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t start = m->starts[chosen[i]];
        while (i + 1 < count && m->starts[chosen[i + 1]] == m->stops[chosen[i]]) i++;
        b->n_ahead += KERNEL(list_lines)(m, start, m->stops[chosen[i]], b->ahead + b->n_ahead,
                                         MOST_LINES_AHEAD - b->n_ahead);
    }
}

INLINE void fetch(bundle *b, int64_t count)
{
    const int64_t stop = min(b->n_fetched + count, b->n_ahead);
    for (int64_t k = b->n_fetched; k < stop; k++) __builtin_prefetch(b->ahead[k], 0, 2);
    b->n_fetched = stop;
}

/* The shift is the heaviest row. That is one of the column's own values, so a constant shifts to
 * exact zeros, and the squares about it are at most n + 1 times those about the mean. */
static bool read_rows(bundle *b)
{
    lanes *l = &b->l;
    const gd_members *m = l->members;
    if (!KERNEL(read_groups)(m, b->starts, b->stops, b->height, b->panel)) return false;
    vec sizes = {0}, heaviest = {0};
    for (int k = 0; k < LANES; k++) sizes[k] = (double)(b->stops[k] - b->starts[k]);
    l->n_weighted = (vec){0};
    for (int64_t i = 0; i < b->height; i++) {
        vec *row = b->panel + i * l->width;
        for (int k = 0; m->half_life && k < LANES; k++)
            row[0][k] *= gd_decay(m, min(b->starts[k] + i, b->stops[k] - 1), b->stops[k]);
        row[0] = where((mask)((double)i < sizes), row[0]);
        l->n_weighted += where((mask)(row[0] > 0), broadcast(1));
        if (!m->fit_intercept || (i && b->weighted == b->shifted)) continue;

        const mask is_heavier = (mask)(row[0] > heaviest);
        heaviest = blend(is_heavier, row[0], heaviest);
        for (int64_t j = 1; j < l->width; j++) l->shift[j] = blend(is_heavier, row[j], l->shift[j]);
    }
    return true;
}

/* Twice each column's norm. The product of two anchors their sum. */
static void measure_columns(bundle *b, vec *anchors)
{
    lanes *l = &b->l;
    for (int64_t j = 0; j < l->width; j++) {
        vec squares = {0};
        mask varies = {0};
        for (const vec *row = b->panel; row < b->panel + b->height * l->width; row += l->width) {
            const vec z = j ? where((mask)(row[0] > 0), row[j] - l->shift[j]) : broadcast(1);
            squares += row[0] * z * z;
            varies |= (mask)(z != 0);
        }
        anchors[j] = square_root(4 * squares);
        if (j) l->varies[j] = varies;
    }
}

/* Add the products of column i with `size` columns from j. */
INLINE void multiply_tile(int size, bundle *b, int64_t n_rows, int64_t i, int64_t j)
{
    const int64_t width = b->l.width;
    pair *moments = moments_of(&b->l, i) + j, sums[WIDEST_TILE];
    unrolled_for (int k = 0; k < size; k++) sums[k] = moments[k];
    for (int64_t at = 0; at < n_rows * width; at += width)
        unrolled_for (int k = 0; k < size; k++)
            sums[k] = add_anchored_pairs(sums[k], b->weighted[at + i], b->shifted[at + j + k]);
    unrolled_for (int k = 0; k < size; k++) moments[k] = sums[k];
}

static void take_moments(bundle *b)
{
    lanes *l = &b->l;
    const int64_t width = l->width;
    vec *anchors = l->spare;
    measure_columns(b, anchors);
    for (int64_t i = 0; i < width; i++)
        for (int64_t j = i; j < width; j++)
            moments_of(l, i)[j] = (pair){anchors[i] * anchors[j], {0}};

    const int64_t n_lines = 1 + b->n_ahead / (round_up(b->height, STRIP_ROWS) / STRIP_ROWS * width);
    for (int64_t top = 0; top < b->height; top += STRIP_ROWS) {
        const int64_t n_rows = min(STRIP_ROWS, b->height - top);
        for (int64_t at = 0; at < n_rows * width; at += width)
            shift_row(l, b->panel + top * width + at, b->shifted + at, b->weighted + at);
        for (int64_t i = 0; i < width; i++) {
            int64_t j = i;
            fetch(b, n_lines);
            for (; j + WIDEST_TILE <= width; j += WIDEST_TILE)
                multiply_tile(WIDEST_TILE, b, n_rows, i, j);
            if (j + 2 == width) multiply_tile(2, b, n_rows, i, j);
            if (j + 1 == width) multiply_tile(1, b, n_rows, i, j);
        }
    }
    for (int64_t i = 0; i < width; i++)
        for (int64_t j = i; j < width; j++) moments_of(l, i)[j].high -= anchors[i] * anchors[j];
    centre(l);
}

/* The sandwich, as the sum of each row's squared influence. Returns the lanes that have enough
 * digits of it, or that need none: they have a leverage of one, or no rows to spare. */
static mask find_robust_variances(bundle *b)
{
    lanes *l = &b->l;
    const gd_errors kind = l->members->errors;
    const int64_t n = l->width - 1;
    const pair *z = b->shifted;
    vec *influence = l->spare, least_remainder = broadcast(1);
    for (int64_t j = 0; j < n; j++) l->variances[j] = (vec){0};
    for (const vec *row = b->panel; row < b->panel + b->height * l->width; row += l->width) {
        shift_row(l, row, b->shifted, b->shifted);
        pair residual = {-z[n].high, -z[n].low};
        for (int64_t j = 0; j < n; j++) {
            residual = add_product(residual, l->solution[j], z[j]);
            residual.low += l->step[j] * z[j].high;
            influence[j] = row[0] * z[j].high;
        }
        KERNEL(apply_inverse)(l, influence);

        vec remainder = broadcast(1), score = value_of(residual) * value_of(residual);
        for (int64_t j = 0; kind >= GD_HC2 && j < n; j++) remainder -= influence[j] * z[j].high;
        least_remainder = blend((mask)(remainder < least_remainder), remainder, least_remainder);
        if (kind == GD_HC1) score *= l->n_weighted / l->df_resid;
        if (kind >= GD_HC2) score /= kind == GD_HC2 ? remainder : remainder * remainder;

        for (int64_t j = 1; j < n; j++) influence[0] -= l->shift[j] * influence[j];
        for (int64_t j = 0; j < n; j++) l->variances[j] += score * influence[j] * influence[j];
    }
    const mask is_refused = (mask)(least_remainder + l->contraction < LEAST_REMAINDER);
    for (int64_t j = 0; j < n; j++)
        l->variances[j] = blend(is_refused, broadcast(NAN), l->variances[j]);
    return (l->contraction < ROBUST_ACCURACY * least_remainder) | is_refused | (l->df_resid <= 0);
}

/* Fit the first few of the chosen groups. */
static gdcore_status fit_bundle(bundle *b, const int64_t *chosen, int64_t count)
{
    lanes *l = &b->l;
    gd_members *m = l->members;
    int64_t k[LANES];
    mask is_used = {0};
    b->height = 0;
    for (int i = 0; i < LANES; i++) {
        k[i] = chosen[min(i, count - 1)];
        is_used[i] = -(i < count);
        b->starts[i] = m->starts[k[i]], b->stops[i] = m->stops[k[i]];
        b->height = max(b->height, b->stops[i] - b->starts[i]);
    }
    if (!read_rows(b)) return GDCORE_INVALID;
    look_ahead(b, chosen + LANES, min(count - LANES, LANES));
    take_moments(b);
    mask sure = KERNEL(solve_lanes)(l, is_used);
    if (m->errors >= GD_HC0) sure &= find_robust_variances(b);
    KERNEL(record_lanes)(l, sure, k);

    gdcore_status status = GDCORE_OK;
    for (int i = 0; i < min(count, LANES) && status == GDCORE_OK; i++)
        if (!sure[i]) status = m->fall_back(m, k[i], b->starts[i], b->stops[i], NULL);
    return status;
}

gdcore_status KERNEL(fit_groups)(gd_members *m, const int64_t *chosen, int64_t count,
                                 int64_t tallest)
{
    const int64_t width = gd_width(&m->rows), strip = STRIP_ROWS * width;
    bundle b;
    vec *room = KERNEL(new_lanes)(&b.l, m, 4 * strip + tallest * width);
    if (!room) return GDCORE_NO_MEMORY;
    b.shifted = (pair *)room;
    b.weighted = m->rows.weights || m->half_life ? b.shifted + strip : b.shifted;
    b.panel = room + 4 * strip;

    gdcore_status status = GDCORE_OK;
    for (int64_t done = 0; done < count && status == GDCORE_OK; done += LANES)
        status = fit_bundle(&b, chosen + done, count - done);
    release(b.l.moments);
    return status;
}

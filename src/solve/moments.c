/* The passes, answered from moments in double-double, whatever the number of rows behind them. */
#include "many.h"

static gd_twofold product(const gd_moment_source *source, int64_t i, int64_t j)
{
    return source->moments.products[i * (source->n_columns + 2) + j];
}

/* The product of two columns about their means, which are `offset` from the shift. */
static double centred(const gd_moment_source *source, const double *offset, int64_t i, int64_t j)
{
    const gd_twofold gap =
        gd_add_product(product(source, 0, 1 + i), -offset[i], product(source, 0, 0));
    const gd_twofold sum =
        gd_add_product(product(source, 1 + i, 1 + j), -offset[i], product(source, 0, 1 + j));
    return (sum.high + sum.low) - offset[j] * (gap.high + gap.low);
}

static gd_status summarise(void *context, gd_kind kind, gd_summary **summary)
{
    const gd_moment_source *source = context;
    const int64_t d = source->n_columns, width = d + 1;
    if (kind == GD_QR) return GD_NEEDS_HOST;
    gd_summary *s = *summary = gd_new_summary(GD_GRAM, d, 1, d);
    if (!s) return GDCORE_NO_MEMORY;
    s->n_rows = 1 + width; /* for the cost of a pass */
    s->n_weighted = source->moments.n_weighted;
    s->weight = product(source, 0, 0).high;
    for (int64_t j = 0; j < width; j++) {
        s->shift[j] = source->moments.shift[j];
        s->offset[j] = product(source, 0, 1 + j).high / s->weight;
    }
    for (int64_t j = 0; j < width; j++) s->squares[j] = centred(source, s->offset, j, j);
    for (int64_t i = 0; i < d; i++) {
        s->storage_eps[i] = source->storage_eps[i];
        for (int64_t j = 0; j < width; j++)
            s->matrix[i * width + j] =
                j < i ? s->matrix[j * width + i] : centred(source, s->offset, i, j);
    }
    return gd_is_in_range(s) ? GDCORE_OK : GD_OUT_OF_RANGE;
}

/* How far the moments' shift lies from the request's. */
static gd_twofold gap(const gd_moment_source *source, const gd_request *request, int64_t j)
{
    return gd_add((gd_twofold){source->moments.shift[j], 0},
                  request->shift ? -request->shift[j] : 0);
}

static gd_status differentiate(void *context, const gd_request *request, double *sums)
{
    const gd_moment_source *source = context;
    const int64_t d = source->n_columns, size = gd_sums_per_target(d);
    gd_twofold *p = source->spare; /* the residual is p . [1, x - shift, y - shift] */
    for (int64_t t = 0; t < request->count; t++) {
        for (int64_t j = 0, at = t * (1 + d); j <= d; j++, at++)
            p[j] = (gd_twofold){request->high[at], request->low ? request->low[at] : 0};
        p[1 + d] = (gd_twofold){-request->observed, 0};
        for (int64_t j = 0; j <= d; j++)
            p[0] = gd_add_pair_product(p[0], gap(source, request, j), p[1 + j]);
        p[0] = gd_normalise(p[0]);

        double *high = sums + t * size, *low = request->low ? high + request->count * size : NULL;
        gd_twofold squares = {0, 0}, total = {0, 0};
        for (int64_t i = 0; i <= 1 + d; i++) {
            gd_twofold sum = {0, 0};
            for (int64_t j = 0; j <= 1 + d; j++)
                sum = gd_add_pair_product(sum, p[j], product(source, i, j));
            sum = gd_normalise(sum);
            squares = gd_add_pair_product(squares, p[i], sum);
            if (i == 0) total = sum;
            if (i > d) break;
            if (i) sum = gd_normalise(gd_add_pair_product(sum, gap(source, request, i - 1), total));
            high[GDCORE_GRADIENT + i] = sum.high;
            if (low) low[GDCORE_GRADIENT + i] = sum.low;
        }
        high[GDCORE_SQUARES] = fmax(squares.high + squares.low, 0);
        high[GDCORE_WEIGHT] = product(source, 0, 0).high;
        if (low) low[GDCORE_SQUARES] = low[GDCORE_WEIGHT] = 0;
    }
    return GDCORE_OK;
}

const gd_callbacks gd_moment_passes = {summarise, differentiate};

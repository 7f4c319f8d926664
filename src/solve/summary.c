/* Summaries of rows, and how two of them merge. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "solve.h"
#include "twofold.h"

static int64_t width_of(const gd_summary *s) { return s->n_columns + s->n_targets; }

int64_t gd_summary_values(const gd_summary *s)
{
    return (4 + (s->kind == GD_QR ? 2 : 1) * s->height) * width_of(s);
}

static gd_summary *allocate_like(gd_summary head)
{
    const int64_t width = width_of(&head);
    gd_summary *s = gd_allocate((int64_t)sizeof head + gd_summary_values(&head) * 8);
    if (!s) return NULL;
    *s = head;
    s->shift = (double *)(s + 1);
    s->offset = s->shift + width;
    s->squares = s->offset + width;
    s->storage_eps = s->squares + width;
    s->leftover = s->storage_eps + s->n_columns;
    s->matrix = s->storage_eps + width;
    return s;
}

gd_summary *gd_new_summary(gd_kind kind, int64_t n_columns, int64_t n_targets, int64_t height)
{
    const double precision = kind == GD_ROUGH_GRAM ? FLT_EPSILON : GD_EPS;
    return allocate_like(
        (gd_summary){kind, n_columns, n_targets, height, .drift = 1, .precision = precision});
}

gd_summary *gd_copy_summary(const gd_summary *summary, gd_kind kind)
{
    gd_summary head = *summary;
    head.kind = kind;
    if (kind == GD_SPREAD) head.height = 0;
    gd_summary *copy = allocate_like(head);
    if (copy) memcpy(copy->shift, summary->shift, (size_t)gd_summary_values(copy) * sizeof(double));
    return copy;
}

void gd_square_triangle(gd_summary *s)
{
    const int64_t d = s->n_columns, width = width_of(s);
    for (int64_t j = 0; j < width; j++)
        s->squares[j] = j < d ? 0 : s->leftover[j - d] * s->leftover[j - d];
    for (const double *row = s->matrix; row < s->matrix + s->height * width; row += width)
        for (int64_t j = 0; j < width; j++) s->squares[j] += row[j] * row[j];
}

/* A power of two near 1 / largest, which multiplies exactly and has a finite inverse. */
static double reciprocal_unit(double largest)
{
    if (0x1p-200 < largest && largest < 0x1p200) return 1;
    int exponent;
    frexp(largest, &exponent);
    return ldexp(1, abs(exponent) < 1000 ? -exponent : exponent < 0 ? 1000 : -1000);
}

/* Each column is brought near one for the reflections, so that their squares cannot overflow. */
gd_status gd_add_rows(gd_summary *s, const double *rows, int64_t count)
{
    const int64_t d = s->n_columns, width = width_of(s), size = d * width;
    gd_workspace work = {0};
    double *units = gd_take(&work, width), *scaled = gd_take(&work, count * width);
    double *sums = gd_take(&work, GD_COLUMN_SQUARES + width + 2 * size);
    gd_status status = gd_taken(&work);
    if (status == GDCORE_OK) {
        double *squares = sums + GD_COLUMN_SQUARES, *parts = squares + width;
        for (int64_t i = 0; i < d + count; i++) {
            const double *row = i < d ? s->matrix + i * width : rows + (i - d) * width;
            for (int64_t j = 0; j < width; j++)
                units[j] = fabs(row[j]) > units[j] ? fabs(row[j]) : units[j];
        }
        for (int64_t j = 0; j < width; j++) units[j] = reciprocal_unit(units[j]);
        for (int64_t i = 0; i < 2 * size; i += width)
            for (int64_t j = 0; j < width; j++) parts[i + j] = s->matrix[i + j] * units[j];
        for (int64_t i = 0; i < count * width; i += width)
            for (int64_t j = 0; j < width; j++) scaled[i + j] = rows[i + j] * units[j];

        status = gd_stack(d, width, sums, scaled, count);
        for (int64_t j = 0; j < width; j++) units[j] = 1 / units[j];
        for (int64_t i = 0; i < 2 * size; i += width)
            for (int64_t j = 0; j < width; j++) s->matrix[i + j] = parts[i + j] * units[j];
        for (int64_t t = 0; t < s->n_targets; t++)
            s->leftover[t] = hypot(s->leftover[t], sqrt(squares[d + t]) * units[d + t]);
        gd_square_triangle(s);
    }
    gd_release(&work);
    return status;
}

/* Add the products of one row, and the sums of any other summary. `row` is followed by room for
 * that summary's rows. */
static gd_status add_sums(gd_summary *s, double *row, const gd_summary *other)
{
    const int64_t width = width_of(s), size = s->height * width;
    if (s->kind == GD_QR) {
        if (!other) return gd_add_rows(s, row, 1);
        memcpy(row + width, other->matrix, (size_t)size * sizeof(double));
        for (int64_t t = 0; t < s->n_targets; t++)
            s->leftover[t] = hypot(s->leftover[t], other->leftover[t]);
        return gd_add_rows(s, row, 1 + s->height);
    }
    for (int64_t j = 0; j < width; j++)
        s->squares[j] += row[j] * row[j] + (other ? other->squares[j] : 0);
    for (int64_t i = 0; i < s->height; i++)
        gd_active->axpy(row[i], row, s->matrix + i * width, width);
    if (other) gd_active->axpy(1, other->matrix, s->matrix, size);
    return GDCORE_OK;
}

static gd_summary *finished(gd_summary *s, double *row, const gd_summary *other)
{
    const bool has_failed = !s || !row || add_sums(s, row, other) != GDCORE_OK;
    free(row);
    if (has_failed) free(s);
    return has_failed ? NULL : s;
}

/* The update of Chan, Golub and LeVeque (1979): the sums of both parts, and of one row for the gap
 * between their means, weighted by w_a w_b / (w_a + w_b). */
gd_summary *gd_merge(const gd_summary *a, const gd_summary *b)
{
    const gd_summary *heavy = a->weight >= b->weight ? a : b, *light = heavy == a ? b : a;
    gd_summary *s = gd_copy_summary(heavy, heavy->kind);
    if (!s) return NULL;
    s->n_rows += light->n_rows;
    if (light->weight == 0) return s;

    s->n_weighted += light->n_weighted;
    s->weight += light->weight;
    s->log_weights += light->log_weights;
    s->drift = fmax(s->drift, light->drift);
    s->precision = fmax(s->precision, light->precision);
    if (light->kind == GD_ROUGH_GRAM) s->kind = GD_ROUGH_GRAM;
    for (int64_t j = 0; j < s->n_columns; j++)
        s->storage_eps[j] = fmax(s->storage_eps[j], light->storage_eps[j]);

    const int64_t width = width_of(s), n_rows = s->kind == GD_QR ? 1 + s->height : 1;
    const double share = light->weight / s->weight, root = sqrt(heavy->weight * share);
    double *row = malloc((size_t)(n_rows * width) * sizeof(double));
    for (int64_t j = 0; row && j < width; j++) {
        const double gap = (light->shift[j] - s->shift[j]) + (light->offset[j] - s->offset[j]);
        const gd_twofold mean = gd_add((gd_twofold){s->shift[j], 0}, s->offset[j] + share * gap);
        s->shift[j] = mean.high;
        s->offset[j] = mean.low;
        row[j] = root * gap;
    }
    return finished(s, row, light);
}

gd_summary *gd_uncentre(const gd_summary *summary)
{
    gd_summary *s = gd_copy_summary(summary, summary->kind);
    double *row = malloc((size_t)width_of(summary) * sizeof(double));
    for (int64_t j = 0; s && row && j < width_of(s); j++) {
        row[j] = sqrt(s->weight) * (s->shift[j] + s->offset[j]);
        s->shift[j] = s->offset[j] = 0;
    }
    return finished(s, row, NULL);
}

double gd_survey(gd_summary *s, double *least)
{
    const double reciprocal = s->weight ? 1 / s->weight : 1;
    double greatest = 0, smallest = INFINITY, drift = 1;
    for (int64_t j = 0; j < width_of(s); j++) {
        const double variance = s->squares[j] * reciprocal, offset = s->offset[j];
        const double size = variance + (s->shift[j] + offset) * (s->shift[j] + offset);
        if (size < smallest) smallest = size;
        if (!(size <= greatest) && !isnan(greatest)) greatest = size;
        if (offset != 0 && !(offset * offset < (drift - 1) * variance))
            drift = fmax(drift, variance > 0 ? 1 + offset * offset / variance : INFINITY);
    }
    s->drift = drift;
    *least = smallest;
    return greatest;
}

/* Each of the d^2 scaled products is off by about precision * drift, with random signs. Such a
 * matrix has a norm of the order of sqrt(d) times its entries. */
double gd_gram_noise(const gd_summary *s)
{
    return s->precision * s->drift * sqrt((double)s->height);
}

/* A residual sums d rounded terms, which grow as sqrt(d) if their signs are random (Higham and
 * Mary, 2019). The 16 covers the blocked sums over the rows. */
double gd_pass_noise(const gd_summary *s)
{
    return GD_EPS * (16 + sqrt((double)width_of(s))) * sqrt(s->drift);
}

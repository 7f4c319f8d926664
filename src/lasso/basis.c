/* A Cholesky factor that gains and loses one column at a time. */
#include <stdlib.h>
#include <string.h>

#include "lasso.h"

#define WELL_APART 1e-3 /* a scaled, squared pivot that needs no second look */
#define CLEAR_OF_GRAM_NOISE 100

/* Leaves room for so many more columns. */
static gd_status reserve(gd_lasso *p, int64_t count)
{
    gd_basis *old = &p->basis;
    if (old->size >= p->most_members) return GD_STALLED;
    if (old->size + count <= old->capacity) return GDCORE_OK;
    const int64_t wanted = old->size < 128 ? 256 : 2 * old->size, d = p->columns.size;
    /* An odd number of cache lines keeps the rows in different sets. */
    const int64_t pitch = (((wanted < d ? wanted : d) + 2 * GD_SIDES) / 8 | 1) * 8;
    double *r = malloc((size_t)((pitch + 2 + 2 * GD_SIDES) * pitch) * sizeof(double));
    if (!r) return GDCORE_NO_MEMORY;
    gd_basis larger = {old->size, pitch, (int64_t *)r + pitch * pitch, .r = r};
    larger.labels = larger.members + pitch;
    larger.foreseen = r + (pitch + 2) * pitch;
    for (int64_t i = 0; i < old->size; i++) {
        larger.members[i] = old->members[i], larger.labels[i] = old->labels[i];
        memcpy(r + i * pitch + i, old->r + i * old->capacity + i,
               (size_t)(old->size - i) * sizeof(double));
    }
    free(old->r);
    *old = larger;
    return GDCORE_OK;
}

void gd_divide(gd_lasso *p, double *x, bool transposed)
{
    gd_active->substitute(p->basis.r, p->basis.size, p->basis.capacity, x, transposed);
    p->work += (double)(p->basis.size * p->basis.size / 2);
}

/* Correct the column from what the links leave of it, which makes R as accurate as QR would. These
 * are the corrected seminormal equations (Björck, 1987). */
static void sharpen(gd_lasso *p, int64_t j, gd_candidate *c)
{
    const int64_t k = p->basis.size, *members = p->basis.members;
    double *correction = p->spare[4];
    for (int turn = 0; turn < 3; turn++) {
        double *left = gd_cleared(p, p->spare_image), penalty = p->ridge[j];
        gd_add_column(p, j, 1, left);
        for (int64_t i = 0; i < k; i++) gd_add_column(p, members[i], -c->links[i], left);
        for (int64_t i = 0; i < k; i++) {
            const double pull = p->ridge[members[i]] * c->links[i];
            correction[i] = gd_column_product(p, members[i], left) - pull;
            penalty += pull * c->links[i];
        }
        gd_divide(p, correction, true);
        c->pivot = gd_active->dot(left, left, p->columns.height) + penalty -
                   gd_active->dot(correction, correction, k);
        gd_active->axpy(1, correction, c->column, k);
        gd_divide(p, correction, false);
        gd_active->axpy(1, correction, c->links, k);
    }
}

/* Column j times the members from `first` on, with `step` values from one product to the next. */
static void multiply_members(gd_lasso *p, int64_t j, int64_t first, double *products, int64_t step)
{
    const gd_columns *z = &p->columns;
    const double *image = z->kind == GD_SPARSE ? p->spare_image : z->values + j * z->pitch;
    if (first == p->basis.size) return;
    if (z->kind == GD_SPARSE) gd_add_column(p, j, 1, gd_cleared(p, p->spare_image));
    for (int64_t i = first; i < p->basis.size; i++)
        products[i * step] = gd_column_product(p, p->basis.members[i], image);
}

gd_status gd_foresee(gd_lasso *p, const int64_t *columns, int64_t count)
{
    gd_basis *basis = &p->basis;
    basis->n_candidates = 0;
    if (count < 3 || basis->size < 2 * GD_SIDES || p->columns.kind == GD_DENSE) return GDCORE_OK;
    GD_TRY(reserve(p, GD_SIDES + 1));
    const int64_t k = basis->size, pitch = basis->capacity;
    double *sides =
        memset(basis->foreseen + GD_SIDES * pitch, 0, (size_t)k * GD_SIDES * sizeof(double));
    for (int64_t c = 0; c < count; c++)
        multiply_members(p, basis->candidates[c] = columns[c], 0, sides + c, GD_SIDES);
    gd_active->substitute_many(basis->r, k, pitch, sides);
    for (int64_t i = 0; i < k; i++)
        for (int64_t c = 0; c < count; c++)
            basis->foreseen[c * pitch + i] = sides[i * GD_SIDES + c];
    basis->n_candidates = count, basis->n_foreseen = k;
    p->work += (double)(2 * k * k);
    return GDCORE_OK;
}

/* R'^-1 times the products of column j with the members. */
static double *solve_column(gd_lasso *p, int64_t j)
{
    gd_basis *basis = &p->basis;
    for (int64_t c = 0; c < basis->n_candidates; c++) {
        if (basis->candidates[c] != j) continue;
        double *column = basis->foreseen + c * basis->capacity;
        multiply_members(p, j, basis->n_foreseen, column, 1);
        for (int64_t i = basis->n_foreseen; i < basis->size; i++) {
            column[i] -= gd_active->dot(basis->appended[i - basis->n_foreseen], column, i);
            column[i] /= basis->r[i * basis->capacity + i];
        }
        return basis->appended[basis->size - basis->n_foreseen] = column;
    }
    basis->n_candidates = 0;
    multiply_members(p, j, 0, p->spare[2], 1);
    gd_divide(p, p->spare[2], true);
    return p->spare[2];
}

gd_status gd_examine(gd_lasso *p, int64_t j, gd_candidate *c)
{
    GD_TRY(reserve(p, 1));
    const gd_columns *z = &p->columns;
    const int64_t k = p->basis.size, *members = p->basis.members;
    const double squares = p->scale[j] * p->scale[j];
    *c = (gd_candidate){solve_column(p, j)};
    c->pivot = squares - gd_active->dot(c->column, c->column, k);
    const bool is_triangle = z->kind == GD_DENSE && z->size == z->height;
    if (c->pivot > WELL_APART * squares && !is_triangle) return GDCORE_OK;

    c->links = memcpy(p->spare[3], c->column, (size_t)k * sizeof(double));
    gd_divide(p, c->links, false);
    if (z->kind == GD_DENSE) sharpen(p, j, c);
    double length = squares, doubt = p->tolerance[j] * p->tolerance[j];
    for (int64_t i = 0; i < k; i++) {
        const double term = c->links[i] * p->scale[members[i]];
        const double rounding = c->links[i] * p->tolerance[members[i]];
        length += term * term, doubt += rounding * rounding;
    }
    c->length = sqrt(length), c->doubt = sqrt(doubt);
    c->floor = length * (z->kind == GD_DENSE ? GD_COMPUTED_ROUNDING * GD_COMPUTED_ROUNDING
                                             : CLEAR_OF_GRAM_NOISE * z->noise);
    return GDCORE_OK;
}

void gd_append(gd_lasso *p, int64_t j, const gd_candidate *c)
{
    gd_basis *basis = &p->basis;
    const int64_t k = basis->size++;
    for (int64_t i = 0; i < k; i++) basis->r[i * basis->capacity + k] = c->column[i];
    basis->r[k * basis->capacity + k] = sqrt(c->pivot);
    basis->members[k] = j, basis->labels[k] = p->labels[j];
    p->is_member[j] = true;
    p->weakest[j] = 0;
}

void gd_drop(gd_lasso *p, int64_t place, double *rotated)
{
    gd_basis *basis = &p->basis;
    gd_active->delete_column(basis->r, basis->size, basis->capacity, place, rotated);
    p->is_member[basis->members[place]] = false;
    p->work += (double)(basis->size * (basis->size - place));
    for (int64_t i = place + 1; i < basis->size; i++)
        basis->members[i - 1] = basis->members[i], basis->labels[i - 1] = basis->labels[i];
    basis->size--, basis->n_candidates = 0;
}

void gd_truncate(gd_lasso *p, int64_t size)
{
    p->basis.n_candidates = 0;
    while (p->basis.size > size) p->is_member[p->basis.members[--p->basis.size]] = false;
}

/* By power iteration, which goes on from the last solve's weakest direction. A new member gets a
 * large share of the start, since any new weak direction goes through it. */
double gd_basis_inverse_norm(gd_lasso *p)
{
    const int64_t k = p->basis.size, *members = p->basis.members;
    double *v = p->spare[0], norm = 1;
    int64_t n_new = 0;
    gd_probe_vector(v, k);
    for (int64_t i = 0; i < k; i++) {
        const double last = p->weakest[members[i]];
        v[i] = last != 0 ? last : (v[i] + copysign(1, v[i])) / 2;
        n_new += last == 0;
    }
    for (int turn = 0; k && turn < (4 * n_new > k ? 3 : 1); turn++) {
        for (int64_t i = 0; i < k; i++) v[i] *= p->scale[members[i]] / norm;
        gd_divide(p, v, true);
        gd_divide(p, v, false);
        for (int64_t i = 0; i < k; i++) v[i] *= p->scale[members[i]];
        norm = sqrt(gd_active->dot(v, v, k));
    }
    for (int64_t i = 0; i < k; i++) p->weakest[members[i]] = v[i] / norm;
    return fmax(norm, 1);
}

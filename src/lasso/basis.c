/* A Cholesky factor that gains and loses one column at a time. */
#include <stdlib.h>
#include <string.h>

#include "lasso.h"

#define WELL_APART 1e-3 /* a scaled, squared pivot that needs no second look */
#define CLEAR_OF_GRAM_NOISE 100

/* Leaves room for one more column. */
static gd_status reserve(gd_lasso *p)
{
    gd_basis *old = &p->basis;
    if (old->size < old->capacity) return GDCORE_OK;
    if (old->size >= p->most_members) return GD_STALLED;
    /* An odd number of cache lines keeps the rows in different sets. */
    const int64_t wanted = old->size < 128 ? 136 : 2 * old->size;
    const int64_t pitch = ((wanted < p->columns.size ? wanted : p->columns.size) / 8 | 1) * 8 + 16;
    gd_basis new = {old->size, pitch, malloc((size_t)(2 * pitch) * sizeof(int64_t)),
                    .r = malloc((size_t)(pitch * pitch) * sizeof(double))};
    const bool is_allocated = new.members && new.r;
    new.labels = new.members ? new.members + pitch : NULL;
    for (int64_t i = 0; is_allocated && i < old->size; i++) {
        new.members[i] = old->members[i], new.labels[i] = old->labels[i];
        memcpy(new.r + i * pitch + i, old->r + i * old->capacity + i,
               (size_t)(old->size - i) * sizeof(double));
    }
    free(is_allocated ? old->members : new.members);
    free(is_allocated ? old->r : new.r);
    if (is_allocated) *old = new;
    return is_allocated ? GDCORE_OK : GDCORE_NO_MEMORY;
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

gd_status gd_examine(gd_lasso *p, int64_t j, gd_candidate *c)
{
    GD_TRY(reserve(p));
    const gd_columns *z = &p->columns;
    const int64_t k = p->basis.size, *members = p->basis.members;
    const double squares = p->scale[j] * p->scale[j], *image = z->values + j * z->pitch;
    if (z->kind == GD_SPARSE) {
        gd_add_column(p, j, 1, gd_cleared(p, p->spare_image));
        image = p->spare_image;
    }
    *c = (gd_candidate){p->spare[2]};
    for (int64_t i = 0; i < k; i++) c->column[i] = gd_column_product(p, members[i], image);
    gd_divide(p, c->column, true);
    c->pivot = squares - gd_active->dot(c->column, c->column, k);
    if (c->pivot > WELL_APART * squares && z->kind != GD_DENSE) return GDCORE_OK;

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
    basis->size--;
}

void gd_truncate(gd_lasso *p, int64_t size)
{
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

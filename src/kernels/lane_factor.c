/* H = L D L' in each lane, where H is the moments of the ones and x, rounded to float64. */
#include "lanes.h"

#define WIDEST_TILE 4

/* Solve L v = v. */
INLINE void substitute_forward(const lanes *l, vec *v)
{
    const int64_t n = l->width - 1;
    for (int64_t i = 0; i < n - 1; i++) {
        const vec *row = l->factor + i * l->pitch, along = -v[i] * l->reciprocals[i];
        for (int64_t j = i + 1; j < n; j++) v[j] = madd(along, row[j], v[j]);
    }
}

void KERNEL(apply_inverse)(const lanes *l, vec *v)
{
    const int64_t n = l->width - 1;
    substitute_forward(l, v);
    for (int64_t i = n - 1; i >= 0; i--) {
        const vec *row = l->factor + i * l->pitch;
        vec sum = v[i];
        for (int64_t j = n - 1; j > i; j--) sum = madd(-row[j], v[j], sum);
        v[i] = sum * l->reciprocals[i];
    }
}

/* Some rows of a matrix, to which multiples of the rows from `first` up to them are to be added. */
typedef struct {
    vec *matrix;
    const vec *multiples; /* a row of them for each */
    int64_t pitch, first, top;
} elimination;

INLINE void eliminate_tile(int height, int size, elimination e, int64_t j)
{
    vec sums[PANEL_ROWS][WIDEST_TILE], *tile = e.matrix + e.top * e.pitch + j;
    unrolled_for (int a = 0; a < height; a++)
        unrolled_for (int b = 0; b < size; b++) sums[a][b] = tile[a * e.pitch + b];
    for (int64_t k = e.first; k < e.top; k++)
        unrolled_for (int b = 0; b < size; b++) {
            const vec above = e.matrix[k * e.pitch + j + b];
            unrolled_for (int a = 0; a < height; a++)
                sums[a][b] = madd(e.multiples[a * e.pitch + k], above, sums[a][b]);
        }
    unrolled_for (int a = 0; a < height; a++)
        unrolled_for (int b = 0; b < size; b++) tile[a * e.pitch + b] = sums[a][b];
}

/* In the columns from j up to `stop`. A lower triangle has only zeros above its diagonal. */
INLINE void eliminate_columns(int height, elimination e, bool is_lower, int64_t j, int64_t stop)
{
    for (; j + WIDEST_TILE <= stop; j += WIDEST_TILE) {
        if (is_lower) e.first = max(e.first, j);
        eliminate_tile(height, WIDEST_TILE, e, j);
    }
    if (is_lower) e.first = max(e.first, j);
    if (j + 2 <= stop) eliminate_tile(height, 2, e, j);
    if ((stop - j) % 2) eliminate_tile(height, 1, e, stop - 1);
}

/* From `height` rows at `top`, eliminate the columns from `first` up to it. */
INLINE void eliminate(int height, lanes *l, int64_t first, int64_t top)
{
    const int64_t pitch = l->pitch;
    for (int64_t k = first; k < top; k++)
        unrolled_for (int a = 0; a < height; a++)
            l->multiples[a * pitch + k] = -l->factor[k * pitch + top + a] * l->reciprocals[k];
    elimination e = {l->factor, l->multiples, pitch, first, top};
    eliminate_columns(height, e, false, top, l->width - 1);
    e.matrix = l->inverse;
    eliminate_columns(height, e, true, 0, top);
}

/* Gaussian elimination on [H, I] leaves [D L', L^-1]. The first panel takes the odd rows. */
mask KERNEL(decompose)(lanes *l, bool penalised)
{
    const int64_t n = l->width - 1, pitch = l->pitch;
    mask is_positive = ~(mask){0};
    for (int64_t top = 0, stop = (n - 1) % PANEL_ROWS + 1; top < n;
         top = stop, stop += PANEL_ROWS) {
        for (int64_t i = top; i < stop; i++) {
            vec *row = l->factor + i * pitch, *inverse = l->inverse + i * pitch;
            const pair *moments = moments_of(l, i);
            for (int64_t j = top; j < n; j++) row[j] = value_of(moments[j]);
            if (penalised) row[i] += l->ridge[i];
            for (int64_t j = 0; j < i; j++) inverse[j] = (vec){0};
            inverse[i] = broadcast(1);
        }
        if (top) eliminate(PANEL_ROWS, l, 0, top);
        for (int64_t i = top; i < stop; i++) {
            if (i > top) eliminate(1, l, top, i);
            const vec pivot = l->factor[i * pitch + i], *inverse = l->inverse + i * pitch;
            const vec reciprocal = where(l->varies[i], 1 / pivot);
            is_positive &= (mask)(pivot > 0) | ~l->varies[i];
            vec *diagonal = l->inverse_diagonal;
            l->reciprocals[i] = diagonal[i] = reciprocal;
            for (int64_t j = 0; j < i; j++)
                diagonal[j] = madd(inverse[j] * reciprocal, inverse[j], diagonal[j]);
        }
    }
    return is_positive;
}

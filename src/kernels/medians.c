/* Each column's median of medians, over a few rows. */
#include "read.h"

INLINE vec choose(mask which, vec a, vec b)
{
    return (vec)((which & (mask)a) | (~which & (mask)b));
}

INLINE vec median_of_three(vec a, vec b, vec c)
{
    const vec low = choose(a < b, a, b), high = choose(a < b, b, a),
              capped = choose(c < high, c, high);
    return choose(capped < low, low, capped);
}

INLINE void find_medians(gdcore_type type, const gdcore_matrix *x, const int64_t *sample,
                         double *medians)
{
    for (int64_t j = 0; j < x->n_columns; j += LANES) {
        const int64_t count = min(LANES, x->n_columns - j);
        vec v[GD_N_SAMPLES] = {0};
        for (int k = 0; k < GD_N_SAMPLES; k++) {
            const ptrdiff_t row = sample[k] * x->row_stride;
            if (count == LANES && !x->columns)
                v[k] = read_any(gd_column(x, j) + row, x->column_stride, type);
            else
                for (int lane = 0; lane < count; lane++)
                    v[k][lane] = gd_read(gd_column(x, j + lane) + row, type);
        }
        const vec median =
            median_of_three(median_of_three(v[0], v[3], v[6]), median_of_three(v[1], v[4], v[7]),
                            median_of_three(v[2], v[5], v[8]));
        for (int lane = 0; lane < count; lane++) medians[j + lane] = median[lane];
    }
}

void KERNEL(medians)(const gdcore_matrix *x, const int64_t sample[GD_N_SAMPLES], double *medians)
{
    for (int64_t k = 0; k < n_parts(x); k++)
        WITH_TYPE(find_medians, part_of(x, k)->type, part_of(x, k), sample, medians + k);
}

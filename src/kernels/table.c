/* The one symbol that each compiled copy of the kernels offers to the runtime. */
#include "vector.h"

#define QUOTE(word) #word
#define QUOTED(word) QUOTE(word)

gd_kernel KERNEL(gradient), KERNEL(sparse_gradient), KERNEL(compensated),
    KERNEL(sparse_compensated), KERNEL(spread), KERNEL(moments), KERNEL(rough_moments),
    KERNEL(sparse_moments), KERNEL(triangle), KERNEL(find_fractions), KERNEL(sparse_fractions),
    KERNEL(sums_by_code), KERNEL(lagged_moments), KERNEL(coded_gradient), KERNEL(coded_moments),
    KERNEL(coded_fractions), KERNEL(take_out_effects), KERNEL(schur_product),
    KERNEL(family_gradient);
bool KERNEL(stack)(int64_t n_pivots, int64_t width, double *sums, const double *rows,
                   int64_t count);
int64_t KERNEL(copy_out)(const gdcore_rows *rows, int64_t start, int64_t stop, void *out,
                         ptrdiff_t stride, gdcore_type type);
void KERNEL(medians)(const gdcore_matrix *x, const int64_t sample[GD_N_SAMPLES], double *medians);
bool KERNEL(cholesky)(double *r, int64_t d);
int64_t KERNEL(pivoted_cholesky)(double *r, int64_t d, double least_pivot, int64_t *order,
                                 double *spare);
void KERNEL(substitute)(const double *r, int64_t d, int64_t pitch, double *x, bool transposed);
void KERNEL(substitute_many)(const double *r, int64_t d, int64_t pitch, double *x);
void KERNEL(delete_column)(double *r, int64_t d, int64_t pitch, int64_t k, double *x);
double KERNEL(dot)(const double *a, const double *b, int64_t count);
void KERNEL(axpy)(double factor, const double *x, double *y, int64_t count);
gdcore_status KERNEL(fit_groups)(gd_members *members, const int64_t *chosen, int64_t count,
                                 int64_t tallest);
gdcore_status KERNEL(fit_windows)(gd_members *members, int64_t group, int64_t first, int64_t last);
gdcore_status KERNEL(gather)(const gd_members *members, int64_t start, int64_t stop, double *out,
                             int64_t pitch);

const gd_kernels KERNEL(kernels) = {
    .name = QUOTED(VARIANT),
    .lanes = LANES,
    .gradient = KERNEL(gradient),
    .sparse_gradient = KERNEL(sparse_gradient),
    .compensated = KERNEL(compensated),
    .sparse_compensated = KERNEL(sparse_compensated),
    .family_gradient = KERNEL(family_gradient),
    .spread = KERNEL(spread),
    .moments = KERNEL(moments),
    .rough_moments = KERNEL(rough_moments),
    .sparse_moments = KERNEL(sparse_moments),
    .triangle = KERNEL(triangle),
    .find_fractions = KERNEL(find_fractions),
    .sparse_fractions = KERNEL(sparse_fractions),
    .coded_gradient = KERNEL(coded_gradient),
    .coded_moments = KERNEL(coded_moments),
    .coded_fractions = KERNEL(coded_fractions),
    .sums_by_code = KERNEL(sums_by_code),
    .lagged_moments = KERNEL(lagged_moments),
    .take_out_effects = KERNEL(take_out_effects),
    .schur_product = KERNEL(schur_product),
    .stack = KERNEL(stack),
    .copy_out = KERNEL(copy_out),
    .medians = KERNEL(medians),
    .cholesky = KERNEL(cholesky),
    .pivoted_cholesky = KERNEL(pivoted_cholesky),
    .substitute = KERNEL(substitute),
    .substitute_many = KERNEL(substitute_many),
    .delete_column = KERNEL(delete_column),
    .dot = KERNEL(dot),
    .axpy = KERNEL(axpy),
    .fit_groups = KERNEL(fit_groups),
    .fit_windows = KERNEL(fit_windows),
    .gather = KERNEL(gather),
};

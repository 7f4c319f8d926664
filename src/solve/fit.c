/* A whole fit on one block of rows, with no host to ask. */
#include <math.h>
#include <string.h>

#include "solve.h"

static gd_status summarise(void *block, gd_kind kind, gd_summary **summary)
{
    GD_TRY(gd_summarise(block, kind, summary));
    return (*summary)->weight > 0 ? GDCORE_OK : GDCORE_INVALID;
}

static gd_status differentiate(void *block, const gd_request *request, double *sums)
{
    return gd_differentiate(block, request, sums);
}

static const gd_callbacks PASSES = {summarise, differentiate};

gd_solver gd_new_solver(const gd_callbacks *passes, void *context, gd_shape shape,
                        gd_objective objective)
{
    gd_solver solver = {passes,       context,       shape,         objective,
                        GD_EXACT_TOL, .accuracy = 1, .last = GD_QR, .can_reread = true};
    solver.first = gd_first_kind(&solver);
    return solver;
}

gd_solver gd_new_block_solver(gd_block *block, gd_objective objective)
{
    const gdcore_rows *rows = &block->task.rows;
    const gd_shape shape = {(double)rows->n_rows, rows->x.n_columns, rows->y.n_columns, -1,
                            gd_read_cost(&rows->x)};
    return gd_new_solver(&PASSES, block, shape, objective);
}

static bool is_valid(const gdcore_rows *rows, const gdcore_fit *fit, bool *is_penalised)
{
    for (int64_t j = 0; fit->ridge && j < rows->x.n_columns; j++) {
        if (!(0 <= fit->ridge[j] && fit->ridge[j] < INFINITY)) return false;
        *is_penalised |= fit->ridge[j] > 0;
    }
    return rows->n_rows > 0 && rows->y.n_columns > 0 && rows->y.type <= GDCORE_FLOAT32 &&
           rows->x.n_columns >= (fit->through_origin ? 1 : 0) && !rows->shift && fit->parameters;
}

gd_status gd_fit(const gdcore_rows *rows, gdcore_fit *fit, int n_threads)
{
    const int64_t d = rows->x.n_columns, n_targets = rows->y.n_columns;
    bool is_penalised = false;
    if (!is_valid(rows, fit, &is_penalised)) return GDCORE_INVALID;
    if (rows->n_rows < d) return GD_NEEDS_HOST;

    gd_block block = {{.rows = *rows}, n_threads, .eps = gd_storage_eps(rows->x.type)};
    gd_solver solver =
        gd_new_block_solver(&block, (gd_objective){!fit->through_origin,
                                                   is_penalised ? fit->ridge : NULL, .rcond = -1});
    gd_status status = gd_solve(&solver);
    /* How penalties that differ share out a tie is the host's rule. */
    if (status == GDCORE_OK && is_penalised && solver.inverse.ties.relations.n_others)
        status = GD_NEEDS_HOST;
    if (status == GDCORE_OK) {
        gd_unshift(&solver.iterate, fit->parameters, NULL);
        if (fit->squares)
            memcpy(fit->squares, solver.iterate.residual_squares,
                   (size_t)n_targets * sizeof(double));
        fit->rank = solver.inverse.rank;
        fit->condition = gd_condition(&solver.inverse.factor);
    }
    gd_free_solver(&solver);
    return status >= GD_OUT_OF_RANGE ? GD_NEEDS_HOST : status;
}

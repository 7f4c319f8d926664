/* The closed form: take the cheapest factor that the data allows, solve with it, and refine.
 *
 * The factors, in order, are Cholesky of a float32 Gram matrix, Cholesky of a float64 one, the same
 * on a basis of dependent columns, and QR.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "solve.h"

void gd_free_solver(gd_solver *solver)
{
    if (solver->summary != solver->centred) free(solver->summary);
    free(solver->centred);
    solver->summary = solver->centred = NULL;
    solver->steps = NULL;
    gd_release(&solver->work);
}

gd_kind gd_first_kind(const gd_solver *solver)
{
    if (!solver->can_reread) return GD_QR;
    return gd_prefers_rough(&solver->shape, solver->accuracy) ? GD_ROUGH_GRAM : GD_GRAM;
}

static gd_status summarise(gd_solver *solver, gd_kind kind)
{
    if (solver->steps) gd_free_solver(solver); /* all that came of the last summary */
    if (!solver->centred)
        GD_TRY(solver->callbacks->summarise(solver->context, kind, &solver->centred));
    solver->shape.n_rows = (double)solver->centred->n_rows;
    if (!solver->summary)
        solver->summary =
            solver->objective.fit_intercept ? solver->centred : gd_uncentre(solver->centred);
    return solver->summary ? GDCORE_OK : GDCORE_NO_MEMORY;
}

static gd_status scale(gd_solver *solver)
{
    GD_TRY(gd_scale(solver->summary, &solver->objective, &solver->work, &solver->scaling));
    if (!solver->scaling.has_doubtful_constant) return GDCORE_OK;
    if (!solver->callbacks->find_whole_numbers) return GD_NEEDS_HOST;
    GD_TRY(solver->callbacks->find_whole_numbers(solver->context, solver->summary));
    return gd_scale(solver->summary, &solver->objective, &solver->work, &solver->scaling);
}

static gd_status invert(gd_solver *solver)
{
    const gd_summary *s = solver->summary;
    solver->steps = gd_take(&solver->work, s->n_targets * s->n_columns);
    GD_TRY(gd_taken(&solver->work));
    if (s->kind == GD_QR) return gd_invert_triangle(solver);

    gd_status status = gd_invert_gram(solver);
    const bool has_choice = solver->last == GD_QR;
    if (status == GD_UNSUITED && s->kind == GD_GRAM && has_choice)
        status = gd_invert_dependent_gram(solver);
    GD_TRY(status);
    const double accuracy = solver->inverse.accuracy;
    const bool is_dear = s->kind == GD_GRAM && has_choice &&
                         gd_prefers_triangle(&solver->shape, accuracy, solver->tol);
    return accuracy > solver->accuracy || is_dear ? GD_UNSUITED : GDCORE_OK;
}

/* Leaves `first` at the summary after the one that served, for a caller that wants a better. */
gd_status gd_invert(gd_solver *solver)
{
    gd_status status = GD_UNSUITED;
    while (status == GD_UNSUITED && solver->first <= solver->last) {
        GD_TRY(summarise(solver, solver->first));
        solver->first = solver->summary->kind + 1;
        GD_TRY(scale(solver));
        status = invert(solver);
    }
    return status;
}

gd_status gd_apply_inverse(const gd_solver *solver, double *rows, int64_t count)
{
    const gd_inverse *inverse = &solver->inverse;
    if (!inverse->is_restricted) return gd_solve_rows(&inverse->factor, rows, count);
    const int64_t d = solver->summary->n_columns, rank = inverse->factor.size;
    double *reduced = malloc((size_t)(1 + count * rank) * sizeof(double));
    if (!reduced) return GDCORE_NO_MEMORY;
    for (int64_t t = 0; t < count; t++)
        gd_reduce_row(&inverse->ties, rows + t * d, reduced + t * rank);
    const gd_status status = gd_solve_rows(&inverse->factor, reduced, count);
    for (int64_t t = 0; t < count; t++)
        gd_expand_row(&inverse->ties, reduced + t * rank, rows + t * d, d);
    free(reduced);
    return status;
}

static gd_status take_newton_step(gd_solver *solver)
{
    const gd_summary *s = solver->summary;
    memcpy(solver->steps, solver->iterate.gradient,
           (size_t)(s->n_targets * s->n_columns) * sizeof(double));
    GD_TRY(gd_apply_inverse(solver, solver->steps, s->n_targets));
    gd_move(&solver->iterate, solver->steps, NULL);
    return GDCORE_OK;
}

/* The normal equations: one step from zero, where the gradient is -X'y. Rounding in X'y and in H
 * both pass through the inverse. */
static gd_status start_from_gram(gd_solver *solver, gd_correction *first)
{
    const gd_summary *s = solver->summary;
    const int64_t d = s->n_columns, width = d + s->n_targets;
    for (int64_t t = 0; t < s->n_targets; t++)
        for (int64_t j = 0; j < d; j++)
            solver->iterate.gradient[t * d + j] = -s->matrix[j * width + d + t];
    GD_TRY(take_newton_step(solver));
    first->error = solver->inverse.accuracy * (1 + solver->iterate.target_size);
    first->loss_error = gd_gram_noise(s) * solver->iterate.loss_at_stake;
    return GDCORE_OK;
}

/* The QR solution. Its error grows with the condition number and, through the residuals, with its
 * square (Wedin, 1973). */
static gd_status start_from_triangle(gd_solver *solver, gd_correction *first)
{
    const gd_summary *s = solver->summary;
    const int64_t d = s->n_columns, width = d + s->n_targets;
    gd_iterate *it = &solver->iterate;
    for (int64_t t = 0; t < s->n_targets; t++) {
        it->residual_squares[t] = s->leftover[t] * s->leftover[t];
        for (const double *row = s->matrix; row < s->matrix + s->height * width; row += width) {
            const double residual = gd_active->dot(row, solver->steps + t * d, d) + row[d + t];
            it->residual_squares[t] += residual * residual;
        }
    }
    gd_move(it, solver->steps, it->residual_squares);
    first->error = solver->inverse.accuracy *
                   (1 + it->target_size + sqrt(solver->inverse.norm) * it->residual_size);
    return GDCORE_OK;
}

static gd_status measure_gradient(gd_solver *solver, bool compensated)
{
    const gd_summary *s = solver->summary;
    const int64_t n = s->n_targets, size = n * (1 + s->n_columns);
    if (!solver->sums) {
        solver->sums = gd_take(&solver->work, 2 * n * gd_sums_per_target(s->n_columns));
        solver->unshifted = gd_take(&solver->work, 2 * size);
        GD_TRY(gd_taken(&solver->work));
    }
    gd_request request = {n, solver->iterate.high, NULL, s->shift, true};
    if (compensated) {
        gd_unshift(&solver->iterate, solver->unshifted, solver->unshifted + size);
        request = (gd_request){n, solver->unshifted, solver->unshifted + size, NULL, true};
    }
    GD_TRY(solver->callbacks->differentiate(solver->context, &request, solver->sums));
    gd_observe(&solver->iterate, solver->sums, compensated);
    return GDCORE_OK;
}

static gd_status correct(void *context, bool compensated, gd_correction *after)
{
    gd_solver *solver = context;
    const gd_iterate *it = &solver->iterate;
    const double accuracy = solver->inverse.accuracy, last_size = solver->last_step_size;
    GD_TRY(measure_gradient(solver, compensated));
    GD_TRY(take_newton_step(solver));

    const double size = solver->last_step_size = it->step_size;
    if (solver->summary->kind == GD_QR) /* Wedin's bound again, for the correction */
        after->error = accuracy * (size + sqrt(solver->inverse.norm) * it->step_energy);
    else /* the bound on the contraction is cautious, and the one observed may be luck */
        after->error = last_size ? sqrt(accuracy * size / last_size) * size : 0;
    after->plain_error = gd_plain_pass_error(it, solver->inverse.norm);
    after->loss_error = accuracy * it->loss_at_stake;
    after->size = it->step_energy;
    return isfinite(after->error) ? GDCORE_OK : GD_OUT_OF_RANGE;
}

static gd_status watch(void *context)
{
    const gd_solver *solver = context;
    return solver->callbacks->watch(solver->context);
}

static gd_status solve_and_refine(gd_solver *solver)
{
    const gd_summary *s = solver->summary;
    GD_TRY(gd_new_iterate(s, &solver->objective, solver->scaling.scale, &solver->work,
                          &solver->iterate));
    gd_correction first = {.size = INFINITY};
    GD_TRY((s->kind == GD_QR ? start_from_triangle : start_from_gram)(solver, &first));
    first.plain_error = gd_plain_pass_error(&solver->iterate, solver->inverse.norm);

    solver->sums = NULL;
    solver->last_step_size = 1;
    solver->refinement = (gd_refinement){
        .correct = correct,
        .watch = solver->callbacks->watch ? watch : NULL,
        .context = solver,
        .tol = solver->tol,
        .to_last_digit = gd_passes_are_free(&solver->shape),
        .last = first,
    };
    return solver->can_reread ? gd_refine(&solver->refinement) : GDCORE_OK;
}

gd_status gd_solve(gd_solver *solver)
{
    gd_status status;
    do {
        GD_TRY(gd_invert(solver));
        status = solve_and_refine(solver);
    } while (status == GD_STALLED && solver->first <= solver->last);
    return status;
}

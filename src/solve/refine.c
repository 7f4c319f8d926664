/* Iterative refinement: correct a solution from its residuals until its error cannot matter.
 *
 * The corrections may come from a factor of the columns' products, from one of the rows', or from
 * conjugate directions. This loop decides how exact each pass must be, and when to stop.
 */
#include <math.h>

#include "solve.h"

#define MOST_CORRECTIONS 60
#define SLOWEST_PROGRESS 0.7

gd_status gd_refine(gd_refinement *r)
{
    const double goal = r->to_last_digit && r->tol > GD_EPS / 16 ? GD_EPS / 16 : r->tol;
    bool compensated = r->to_last_digit, has_stalled = false;
    for (;;) {
        if (r->watch) GD_TRY(r->watch(r->context));
        if (r->last.error <= goal && r->last.loss_error <= 1) return GDCORE_OK;
        if (has_stalled) return r->last.error <= r->tol ? GDCORE_OK : GD_STALLED;

        const gd_correction before = r->last;
        compensated |= before.plain_error > r->tol / 2;
        GD_TRY(r->correct(r->context, compensated, &r->last));
        r->n_corrections++;
        if (!compensated) r->last.error += r->last.plain_error;

        /* A plain pass may be what holds the corrections up, so only a compensated one stalls. */
        const bool is_slow = !(r->last.size < SLOWEST_PROGRESS * before.size);
        has_stalled = (is_slow && compensated) || r->n_corrections == MOST_CORRECTIONS;
        compensated |= is_slow;
    }
}

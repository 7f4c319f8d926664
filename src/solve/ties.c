/* The shortest solution among those that dependent columns leave tied. */
#include <math.h>
#include <string.h>

#include "solve.h"

#define LARGEST_LINK 4.0

double gd_allowance(const gd_relations *relations, int64_t k, const double *tolerance)
{
    double squares = tolerance[relations->others[k]] * tolerance[relations->others[k]];
    for (int64_t i = 0; i < relations->rank; i++) {
        const double term =
            relations->links[k * relations->rank + i] * tolerance[relations->basis[i]];
        squares += term * term;
    }
    return sqrt(squares);
}

/* The scaled norm of what no other column of the basis explains of column i. */
static double own_part(const gd_factor *f, int64_t i)
{
    memset(f->spare, 0, (size_t)f->size * sizeof(double));
    f->spare[i] = 1;
    gd_active->substitute(f->r, f->size, f->size, f->spare, true);
    return 1 / sqrt(gd_active->dot(f->spare, f->spare, f->size));
}

/* Regress `lost` on the columns that keep their links. If what then remains is allowed, add the
 * coefficients to those links; if not, GD_UNSUITED. */
static gd_status regain(const gd_factor *f, const double *lost, double allowance, double *links,
                        gd_workspace *work)
{
    int64_t n_kept = 0;
    for (int64_t i = 0; i < f->size; i++) n_kept += links[i] != 0;
    const int64_t width = n_kept + 1;
    double *rows = gd_take(work, f->size * width), *r = gd_take(work, width * n_kept);
    double *sums = gd_take(work, GD_COLUMN_SQUARES + (1 + 2 * n_kept) * width), *at = rows;
    GD_TRY(gd_taken(work));
    for (int64_t i = 0; i < f->size; i++) {
        for (int64_t j = 0; j < f->size; j++)
            if (links[j] != 0) *at++ = f->r[i * f->size + j];
        *at++ = lost[i];
    }
    GD_TRY(gd_stack(n_kept, width, sums, rows, f->size));
    if (!n_kept || !(sqrt(sums[GD_COLUMN_SQUARES + n_kept]) <= allowance)) return GD_UNSUITED;

    double *change = r + n_kept * n_kept;
    for (int64_t i = 0; i < n_kept; i++) {
        const double *row = sums + GD_COLUMN_SQUARES + (1 + i) * width;
        memcpy(r + i * n_kept, row, (size_t)n_kept * sizeof(double));
        change[i] = row[n_kept];
    }
    gd_active->substitute(r, n_kept, n_kept, change, false);
    for (int64_t j = 0; j < f->size; j++)
        if (links[j] != 0) links[j] += *change++ * f->reciprocals[j];
    return GDCORE_OK;
}

/* Drop the links that are only rounding. A trace of a column with a huge coefficient would
 * otherwise decide a tie between columns with tiny ones. What a relation leaves over shows how much
 * rounding it holds, the more surely the more rows are to spare. */
static gd_status prune(gd_relations *relations, const gd_scaling *scaling, int64_t n_spare_rows,
                       gd_workspace *work)
{
    const gd_factor *f = &relations->factor;
    const int64_t rank = relations->rank;
    double *own_parts = gd_take(work, 3 * rank), *dropped = own_parts + rank,
           *lost = dropped + rank;
    GD_TRY(gd_taken(work));
    const double margin = 1 + 100 / fmax((double)n_spare_rows, 1);
    for (int64_t k = 0; k < relations->n_others; k++) {
        double *links = relations->links + k * rank;
        const double least = GD_COMPUTED_ROUNDING * gd_allowance(relations, k, scaling->scale);
        const double allowance = fmin(fmax(margin * relations->residuals[k], least),
                                      gd_allowance(relations, k, scaling->tolerance));
        double most_lost = 0;
        for (int64_t i = 0; i < rank; i++) {
            /* A column's own part is at most its pivot, which settles most links. */
            const double link = links[i] / f->reciprocals[i];
            const bool is_doubtful = fabs(link * f->r[i * rank + i]) > allowance;
            if (is_doubtful && !own_parts[i]) own_parts[i] = own_part(f, i);
            dropped[i] = is_doubtful && fabs(link) * own_parts[i] > allowance ? 0 : link;
            if (dropped[i]) links[i] = 0;
            most_lost += fabs(dropped[i]);
        }
        if (most_lost <= allowance / 4) continue;
        for (int64_t i = 0; i < rank; i++)
            lost[i] = gd_active->dot(f->r + i * rank + i, dropped + i, rank - i);
        if (sqrt(gd_active->dot(lost, lost, rank)) <= allowance / 4) continue;

        gd_workspace passing = {0};
        const gd_status status = regain(f, lost, allowance, links, &passing);
        gd_release(&passing);
        if (status != GD_UNSUITED) GD_TRY(status);
        for (int64_t i = 0; status == GD_UNSUITED && i < rank; i++)
            links[i] += dropped[i] * f->reciprocals[i];
    }
    return GDCORE_OK;
}

static bool is_free(const double *lengths, int64_t j) { return lengths && lengths[j] < 0; }

/* A link between columns that are divided by their lengths. A penalised column takes no share of a
 * free one's coefficient. */
static double tying_link(const gd_relations *relations, const double *lengths, int64_t k, int64_t i)
{
    const double link = relations->links[k * relations->rank + i];
    const int64_t from = relations->basis[i], to = relations->others[k];
    if (!lengths) return link;
    return is_free(lengths, from) != is_free(lengths, to) ? 0
                                                          : link * (lengths[from] / lengths[to]);
}

/* Swap column i of the basis for other column k. A link that cancels to within `noise` becomes
 * zero, or its rounding could be the next pivot. */
static void exchange(gd_relations *relations, int64_t k, int64_t i, double noise)
{
    const int64_t rank = relations->rank, leaving = relations->basis[i];
    double *links = relations->links, *row = links + k * rank;
    const double pivot = row[i];
    row[i] = -1;
    for (int64_t j = 0; j < rank; j++) row[j] /= -pivot;
    for (double *other = links; other < links + relations->n_others * rank; other += rank) {
        const double share = other[i];
        if (other == row || share == 0) continue;
        other[i] = 0;
        for (int64_t j = 0; j < rank; j++) {
            const double sum = other[j] + share * row[j];
            if (sum != 0 && fabs(other[j]) > relations->cancellation * fabs(sum))
                relations->cancellation = fabs(other[j] / sum);
            other[j] = fabs(sum) > noise * fabs(other[j]) ? sum : 0;
        }
    }
    relations->basis[i] = relations->others[k];
    relations->others[k] = leaving;
}

/* Bring free columns into the basis, until none outside it depends on a penalised one. */
static void prefer_free(gd_relations *relations, const double *lengths, const double *scale,
                        double noise)
{
    for (int64_t k = 0; lengths && k < relations->n_others; k++) {
        const double *links = relations->links + k * relations->rank;
        double largest = 0;
        int64_t at = 0;
        for (int64_t i = 0; is_free(lengths, relations->others[k]) && i < relations->rank; i++) {
            const double size = fabs(links[i]) * scale[relations->basis[i]];
            if (!is_free(lengths, relations->basis[i]) && size > largest) largest = size, at = i;
        }
        if (largest > 0) exchange(relations, k, at, noise);
    }
}

/* Move to a basis for which no link is large, which keeps I + L'L well conditioned. Each exchange
 * multiplies the basis's volume, so this ends (Goreinov and others, 2010). */
static void rebase(gd_relations *relations, const double *lengths, double noise)
{
    for (;;) {
        double largest = LARGEST_LINK;
        int64_t best_k = -1, best_i = 0;
        for (int64_t k = 0; k < relations->n_others; k++)
            for (int64_t i = 0; i < relations->rank; i++) {
                const double size = fabs(tying_link(relations, lengths, k, i));
                if (size > largest) largest = size, best_k = k, best_i = i;
            }
        if (best_k < 0 || !isfinite(largest)) return;
        exchange(relations, best_k, best_i, noise);
    }
}

static double largest_leftover(const gd_relations *relations, const double *scale)
{
    double largest = 0;
    for (int64_t k = 0; k < relations->n_others; k++)
        largest = fmax(largest, relations->residuals[k] / gd_allowance(relations, k, scale));
    return largest;
}

/* With links L, the shortest equivalent of z is [I; L] (I + L'L)^-1 z. Cholesky keeps unrelated
 * groups of columns exactly apart, where an orthogonal factorisation would leak rounding from
 * large coefficients into small ones. */
static gd_status share_out(gd_ties *ties, const double *lengths, gd_workspace *work)
{
    const gd_relations *relations = &ties->relations;
    const int64_t rank = relations->rank, n = relations->n_others;
    for (int64_t i = 0; i < rank; i++) {
        int64_t k = 0;
        while (k < n && tying_link(relations, lengths, k, i) == 0) k++;
        if (k < n) ties->tied[ties->n_tied++] = i;
    }
    const int64_t m = ties->n_tied;
    double *shares = ties->shares = gd_take(work, (m + n) * m), *scale = ties->spare;
    const gd_task task = {
        .rows = {m + n, {shares, NULL, GDCORE_FLOAT64, m, m * 8, 8}},
        .n_pivots = 1 + m,
    };
    double *sums = gd_take(work, gd_sums_size(GD_MOMENTS, &task));
    GD_TRY(gd_taken(work));
    if (!m) return GDCORE_OK;
    for (int64_t i = 0; i < m; i++) shares[i * m + i] = 1;
    for (int64_t k = 0; k < n; k++)
        for (int64_t i = 0; i < m; i++)
            shares[(m + k) * m + i] = tying_link(relations, lengths, k, ties->tied[i]);

    GD_TRY(gd_run(GD_MOMENTS, &task, 1, sums));
    const double *gram = sums + GD_COLUMN_SQUARES + 2 * (1 + m) + 1; /* past the column of ones */
    for (int64_t i = 0; i < m; i++) scale[i] = sqrt(gram[i * (1 + m) + i]);
    gd_factor factor;
    GD_TRY(gd_new_factor(m, scale, work, &factor));
    GD_TRY(gd_cholesky(&factor, gram, 1 + m, NULL));
    return gd_solve_rows(&factor, shares, m + n);
}

static int64_t member(const gd_ties *ties, int64_t i)
{
    const gd_relations *relations = &ties->relations;
    return i < ties->n_tied ? relations->basis[ties->tied[i]] : relations->others[i - ties->n_tied];
}

gd_status gd_break_ties(gd_ties *ties, const gd_summary *summary, const gd_scaling *scaling,
                        const gd_objective *objective, gd_workspace *work)
{
    gd_relations *relations = &ties->relations;
    const double *lengths = objective->lengths;
    const int64_t rank = relations->rank, n = relations->n_others;
    ties->n_tied = 0;
    ties->tied = gd_take(work, rank);
    ties->spare = gd_take(work, rank);
    GD_TRY(gd_taken(work));
    if (!n || !rank) return GDCORE_OK;

    /* Independent rows that are fewer than the columns have relations without any rounding. */
    const int64_t n_spare_rows = summary->n_weighted - objective->fit_intercept - rank;
    if (n_spare_rows > 0 || summary->n_weighted >= summary->n_columns)
        GD_TRY(prune(relations, scaling, n_spare_rows, work));
    relations->leftover = largest_leftover(relations, scaling->scale);
    const double noise = fmin(fmax(100 * relations->leftover, 1e-9), 1e-3); /* of a link, at most */
    prefer_free(relations, lengths, scaling->scale, noise);
    rebase(relations, lengths, noise);
    GD_TRY(share_out(ties, lengths, work));
    const int64_t m = ties->n_tied;
    for (int64_t i = 0; lengths && i < m + n; i++)
        for (int64_t k = 0; k < m; k++)
            ties->shares[i * m + k] *= fabs(lengths[member(ties, k)] / lengths[member(ties, i)]);
    return GDCORE_OK;
}

void gd_reduce_row(const gd_ties *ties, const double *row, double *reduced)
{
    const int64_t m = ties->n_tied;
    for (int64_t i = 0; i < ties->relations.rank; i++) reduced[i] = row[ties->relations.basis[i]];
    memset(ties->spare, 0, (size_t)m * sizeof(double));
    for (int64_t i = 0; m && i < m + ties->relations.n_others; i++)
        gd_active->axpy(row[member(ties, i)], ties->shares + i * m, ties->spare, m);
    for (int64_t k = 0; k < m; k++) reduced[ties->tied[k]] = ties->spare[k];
}

void gd_expand_row(const gd_ties *ties, const double *reduced, double *row, int64_t d)
{
    const int64_t m = ties->n_tied;
    memset(row, 0, (size_t)d * sizeof(double));
    for (int64_t i = 0; i < ties->relations.rank; i++) row[ties->relations.basis[i]] = reduced[i];
    for (int64_t k = 0; k < m; k++) ties->spare[k] = reduced[ties->tied[k]];
    for (int64_t i = 0; m && i < m + ties->relations.n_others; i++)
        row[member(ties, i)] = gd_active->dot(ties->shares + i * m, ties->spare, m);
}

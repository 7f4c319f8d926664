/* Many fits to one block of rows. kernels/members.h describes the members. */
#ifndef GD_MANY_H
#define GD_MANY_H

#include "members.h"
#include "solve.h"

/* moments.c: passes whose context is a gd_moment_source. They offer no QR factor. */

typedef struct {
    gd_moments moments;
    int64_t n_columns;
    const double *storage_eps;
    gd_twofold *spare; /* n_columns + 2 */
} gd_moment_source;

extern const gd_callbacks gd_moment_passes;

/* members.c */

typedef struct {
    bool (*report)(void *context, int64_t n_done); /* on the caller's thread; true ends the work */
    void *context;
} gd_reporter;

/* The block has one target. A bad value gives GDCORE_INVALID, or leaves its member to the host. */
gdcore_status gd_fit_members(const gd_members *members, const gd_block *block,
                             const gd_objective *objective, const gd_reporter *reporter);

#endif

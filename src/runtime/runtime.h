/* The kernels as whole passes: chosen for this CPU, spread over threads, merged in order. */
#ifndef GD_RUNTIME_H
#define GD_RUNTIME_H

#include "kernels.h"

#define GD_READ_WORK 8.0       /* multiply-adds that take as long as reading one value */
#define GD_WORK_PER_THREAD 3e5 /* less than this does not repay waking a thread */

/* dispatch.c */

extern const gd_kernels *gd_active;

/* The k-th variant that this CPU can run, fastest first; NULL after the last. */
const gd_kernels *gd_variant(int k);

/* memory.c */

#define GD_SMALL_BYTES 1024 /* `malloc` keeps blocks up to this size at hand; `calloc` does not */
void *gd_allocate(int64_t bytes); /* zeroed; to be freed with `free` */

/* team.c */

typedef void gd_member(void *context);

bool gd_has_openmp(void);
int gd_max_threads(void);
bool gd_has_pool(void); /* if not, each team starts its threads anew */
void gd_watch_team(void);
/* Call `member` once on each of up to `size` threads, of which the caller's is one. */
void gd_run_team(int size, gd_member *member, void *context);

/* parallel.c */

typedef void gd_body(void *context, int64_t item);

static inline int gd_clamp(double count, int most)
{
    return count < 1 ? 1 : count > most ? most : (int)count;
}

double gd_seconds(void);             /* on a clock that never goes back */
void gd_rest(double seconds_waited); /* for other threads: a moment at first, and then longer */
void gd_watch_forks(void);
/* Call `body` for each item below `count`, on threads that take items as they come free. `work` is
 * that of all the items, in multiply-adds. */
void gd_parallel_for(int64_t count, gd_body *body, void *context, int n_threads, double work);

/* reduce.c */

typedef struct {
    gd_kernel *kernel;
    bool (*merge)(const gd_task *task, double *into, double *from, int64_t size);
    int64_t size;      /* of the sums */
    double work;       /* of the whole pass, in multiply-adds or their equal in reads */
    double merge_work; /* of starting and merging one more part */
} gd_plan;

gdcore_status gd_reduce(const gd_plan *plan, const gd_task *task, int n_threads, double *sums);

/* passes.c */

typedef enum {
    GD_GRADIENT,
    GD_COMPENSATED,
    GD_MOMENTS,
    GD_ROUGH_MOMENTS,
    GD_TRIANGLE,
    GD_FRACTIONS,
    GD_BY_CODE,
    GD_LAGGED,
    GD_WITHIN
} gd_pass;

bool gd_add_sums(const gd_task *task, double *into, double *from, int64_t size); /* a merge */
int64_t gd_sums_size(gd_pass pass, const gd_task *task);
gdcore_status gd_run(gd_pass pass, const gd_task *task, int n_threads, double *sums);
gdcore_status gd_gradient(const gdcore_rows *rows, int64_t n_targets, const double *parameters,
                          double *sums, int n_threads);

/* The `stack` kernel, which a host that sets `gd_interrupted` can end early. */
extern bool (*gd_interrupted)(void);
gdcore_status gd_stack(int64_t n_pivots, int64_t width, double *sums, const double *rows,
                       int64_t count);

/* inspect.c */

/* A typical value of each of the matrix's columns, from a few rows of positive weight. Without
 * such a row, `typical` is left as it is. */
void gd_typical_row(const gdcore_rows *rows, const gdcore_matrix *matrix, double *typical);

typedef enum { GD_CANONICAL, GD_UNSORTED, GD_MALFORMED } gd_structure;
gd_structure gd_check_csr(const gd_csr *csr, int64_t n_rows, int64_t n_columns, int64_t n_stored,
                          int n_threads);

/* labels.c */

/* Code labels of `size` bytes, at least 8, in order of first appearance. `firsts` gets each code's
 * first row. Returns how many there are, or -1 if memory ran out. */
int64_t gd_number_labels(const char *labels, int64_t n_rows, int64_t size, int64_t *codes,
                         int64_t *firsts);
/* A stable sort: code k gets order[bounds[k]] up to order[bounds[k + 1]]. False for a bad code. */
bool gd_sort_by_code(const int64_t *codes, int64_t n_rows, int64_t n_codes, int64_t *bounds,
                     int64_t *order);

/* indicators.c */

typedef struct {
    int32_t column, code; /* among the factors; or among the numbers, if the code is negative */
} gd_destination;

/* For each column, the first of its run: neighbours that hold only ones and share no row. */
void gd_find_indicators(const gd_csr *matrix, int64_t n_rows, int64_t n_columns, int64_t *firsts);
/* Write each stored value to its destination. Both outputs are column-major. */
void gd_split_indicators(const gd_csr *matrix, int64_t n_rows, const gd_destination *destinations,
                         int32_t *codes, double *numbers);

/* descent.c */

/* Fills the sums of gdcore.h at the given parameters. Any status but GDCORE_OK ends the loop. */
typedef gdcore_status gd_evaluate(void *context, const double *parameters, double *sums);

gdcore_status gd_take_steps(gd_evaluate *evaluate, void *context, gdcore_descent *descent,
                            int64_t max_steps);
gdcore_status gd_descend(const gdcore_rows *rows, gdcore_descent *descent, int64_t max_steps,
                         int n_threads);

#endif

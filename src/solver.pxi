# The solver of solve.h, with callbacks that reach any source of rows.

EXACT_TOL, FACTOR_ACCURACY = GD_EXACT_TOL, GD_FACTOR_ACCURACY


cdef class Solver:
    """One closed form: its factor, and the solution if `solve` is called.

    Rows that lie in one block are read without the GIL. Other rows, and any block that fails, go
    through the source's own passes, which name the cause. `host` makes the rare decisions of rank.
    """

    cdef gd_solver c
    cdef gd_callbacks callbacks
    cdef gd_workspace work
    cdef const gd_block *block
    cdef Rows rows
    cdef readonly object source
    cdef readonly Objective objective
    cdef object host, watcher

    def __init__(self, source, Objective objective not None, host, double tol, double accuracy,
                 Spread summary=None, bint has_choice=True):
        """`summary` saves the first pass. Unless `has_choice`, no other is taken."""
        cdef gd_solver *c = &self.c
        cdef Schema schema = <Schema?>source.schema
        self.source, self.objective, self.host, self.rows = source, objective, host, source.native
        if self.rows is not None:
            self.block = &self.rows.block
        self.callbacks = gd_callbacks(summarise, differentiate, find_whole_numbers, confirm,
                                      find_relations, NULL)
        c.callbacks, c.context, c.shape = &self.callbacks, <void *>self, schema.shape()
        c.tol, c.accuracy, c.can_reread = tol, accuracy, schema.can_reread
        objective.describe(c.shape.n_columns, &self.work, &c.objective)
        c.first = gd_first_kind(c)
        if summary is not None:
            if summary.c.kind == GD_SPREAD:
                raise ValueError("expected a summary with a matrix")
            c.centred = copy_of(summary.centred or summary, &c.shape)
            c.first = summary.c.kind
            if c.first == GD_QR and summary.centred is not None:  # it may be rows, and no triangle
                c.summary = copy_of(summary, &c.shape)
        c.last = GD_QR if has_choice else c.first

    def __dealloc__(self):
        gd_free_solver(&self.c)
        gd_release(&self.work)

    def invert(self):
        """Only factor. Returns whether any summary suited."""
        cdef gd_status status
        with nogil:
            status = gd_invert(&self.c)
        check(status)
        return status == GDCORE_OK

    def solve(self, overflowed, watcher=None):
        """`watcher(solution)` is called after each step, and may return True to stop.
        `overflowed()` is called if a correction does, and may raise."""
        cdef gd_status status
        self.watcher, self.callbacks.watch = watcher, NULL if watcher is None else &watch
        with nogil:
            status = gd_solve(&self.c)
        self.watcher = None
        check(status)
        if status == GD_OUT_OF_RANGE:
            overflowed()
        return self.solution("stalled" if status == GD_OUT_OF_RANGE else
                             "read_once" if not self.c.can_reread else
                             "tolerance" if self.has_converged() else
                             "callback" if status == GD_STOPPED else "stalled")

    # The solution.

    cdef inline bint has_converged(self) noexcept:
        return self.c.refinement.last.error <= self.c.tol or not self.c.can_reread

    cdef Solution solution(self, str stop_reason):
        """Where it stands."""
        cdef Solution s = Solution.__new__(Solution)
        s.parameters = new_matrix(self.c.shape.n_targets, 1 + self.c.shape.n_columns)
        gd_unshift(&self.c.iterate, start_of(s.parameters), NULL)
        s.residual_squares = copied(self.c.iterate.residual_squares, self.c.shape.n_targets)
        s.spread, s.solver = self.export(GD_SPREAD), self
        s.method, s.stop_reason, s.converged = "closed_form", stop_reason, self.has_converged()
        s.n_iter = 1 + self.c.refinement.n_corrections
        s.rank, s.condition = self.rank, gd_condition(&self.c.inverse.factor)
        return s

    @property
    def parameters_low(self):
        """What rounding them to doubles dropped."""
        return unshifted(&self.c.iterate)[1]

    # The summary.

    cdef Spread export(self, gd_kind kind):
        cdef Spread summary = adopt(gd_copy_summary(self.c.summary, kind))
        if self.c.summary != self.c.centred:
            summary.centred = adopt(gd_copy_summary(self.c.centred, min(kind, self.c.centred.kind)))
        return summary

    @property
    def summary(self):
        return self.export(self.c.summary.kind)

    @property
    def spread(self):
        """The summary without its matrix."""
        return self.export(GD_SPREAD)

    @property
    def scale(self):
        return copied(self.c.scaling.scale, self.c.shape.n_columns)

    @property
    def least_share(self):
        return self.c.scaling.least_share

    # The inverse.

    @property
    def rank(self):
        return None if self.c.inverse.rank < 0 else self.c.inverse.rank

    @property
    def norm(self):
        return self.c.inverse.norm

    @property
    def accuracy(self):
        return self.c.inverse.accuracy

    @property
    def is_from_rows(self):
        return self.c.summary.kind == GD_QR

    @property
    def condition(self):
        return gd_condition(&self.c.inverse.factor)

    def factor(self):
        """The scaled triangle, and the reciprocals of its scales."""
        cdef gd_factor *f = &self.c.inverse.factor
        return copied(f.r, f.size * f.size).reshape(f.size, f.size), copied(f.reciprocals, f.size)

    @property
    def has_every_column(self):
        """Whether the factor is that of X's own columns, none of them constant."""
        return not self.c.inverse.is_restricted and self.c.scaling.n_varying == self.c.shape.n_columns

    def singular_values(self):
        """Those of the factor, with its scales put back."""
        cdef gd_factor *f = &self.c.inverse.factor
        cdef cnp.ndarray values = new_vector(f.size)
        cdef double *rows = <double *>gd_take(&self.c.work, f.size * f.size)
        check(GDCORE_OK if rows else GDCORE_NO_MEMORY)
        cdef int64_t i, j
        for i in range(f.size):
            for j in range(i, f.size):
                rows[i * f.size + j] = f.r[i * f.size + j] / f.reciprocals[j]
        gd_singular_values(rows, f.size, start_of(values))
        return values

    def relations(self):
        """The basis, the other columns and their links; None if the factor has every column."""
        if not self.c.inverse.is_restricted:
            return None
        return export_relations(&self.c.inverse.ties.relations)[:3]

    @property
    def leftover(self):
        """The most that a relation leaves over, of its terms' norm."""
        return self.c.inverse.ties.relations.leftover if self.c.inverse.is_restricted else 0.0

    def undetermined(self):
        """Which parameters, intercept first, can change without changing the fit."""
        cdef cnp.ndarray found = np.empty(1 + self.c.shape.n_columns, bool)
        gd_find_undetermined(&self.c, <c_bool *>cnp.PyArray_DATA(found))
        return found

    def expand(self, cnp.ndarray reduced not None):
        """For each row of coefficients of the factor's columns, the shortest equivalent for X's."""
        if not self.c.inverse.is_restricted:
            return reduced
        cdef int64_t count = reduced.shape[0], rank = self.c.inverse.factor.size, t
        cdef int64_t d = self.c.shape.n_columns
        cdef cnp.ndarray rows = new_matrix(count, d)
        reduced = checked(reduced, count * rank)
        for t in range(count):
            gd_expand_row(&self.c.inverse.ties, start_of(reduced) + t * rank, start_of(rows) + t * d, d)
        return rows

    def apply(self, cnp.ndarray rows not None):
        """Each row times the inverse."""
        cdef int64_t count = rows.shape[0]
        rows = cnp.PyArray_Copy(checked(rows, count * self.c.shape.n_columns))
        cdef double *values = start_of(rows)
        cdef gd_status status
        with nogil:
            status = gd_apply_inverse(&self.c, values, count)
        check(status)
        return rows


cdef gd_summary *copy_of(Spread summary, const gd_shape *shape) except NULL:
    if summary.c.n_columns != shape.n_columns or summary.c.n_targets != shape.n_targets:
        raise ValueError("expected a summary of the source's columns")
    cdef Spread copy = summary.copy()
    cdef gd_summary *taken = copy.c
    copy.c = NULL
    return taken


cdef tuple export_relations(const gd_relations *r):
    cdef cnp.ndarray columns = np.empty(r.rank + r.n_others, np.int64)
    memcpy(cnp.PyArray_DATA(columns), r.basis, columns.nbytes)  # the others follow the basis
    links = copied(r.links, r.n_others * r.rank).reshape(r.n_others, r.rank)
    return columns[:r.rank], columns[r.rank:], links, copied(r.residuals, r.n_others)


cdef gd_status summarise(void *solver, gd_kind kind, gd_summary **summary) noexcept nogil:
    cdef gd_status status
    if (<Solver>solver).block:
        status = gd_summarise((<Solver>solver).block, kind, summary)
        if status < 0 or (status == GDCORE_OK and summary[0].weight > 0):
            return status
        free(summary[0])
        summary[0] = NULL
    with gil:
        try:
            source = (<Solver>solver).source
            found = source.triangle() if kind == GD_QR else source.moments(kind == GD_ROUGH_GRAM)
            summary[0] = copy_of(found, &(<Solver>solver).c.shape)
        except BaseException as error:
            return keep(error)
    return GDCORE_OK


cdef gd_status differentiate(void *solver, const gd_request *request, double *sums) noexcept nogil:
    cdef int64_t d = (<Solver>solver).c.shape.n_columns, n = request.count
    cdef int64_t size = n * gd_sums_per_target(d) * (2 if request.low else 1)
    cdef gd_status status
    if (<Solver>solver).block:
        status = gd_differentiate((<Solver>solver).block, request, sums)
        if status != GD_OUT_OF_RANGE:
            return status
    with gil:
        try:
            source, high = (<Solver>solver).source, copied(request.high, n * (1 + d)).reshape(n, -1)
            if request.low:
                low = copied(request.low, n * (1 + d)).reshape(n, -1)
                found = source.compensated(high, low, request.observed)
            else:
                shift = copied(request.shift, d + (<Solver>solver).c.shape.n_targets)
                found = source.gradient(high, shift, request.observed)
            found = checked(found, size)
            memcpy(sums, start_of(found), size * sizeof(double))
        except BaseException as error:
            return keep(error)
    return GDCORE_OK


cdef gd_status find_whole_numbers(void *context, gd_summary *summary) noexcept with gil:
    cdef Solver solver = <Solver>context
    try:
        eps = checked(solver.source.rounding_eps(), summary.n_columns)
        memcpy(summary.storage_eps, start_of(eps), summary.n_columns * sizeof(double))
        memcpy(solver.c.centred.storage_eps, start_of(eps), summary.n_columns * sizeof(double))
    except BaseException as error:
        return keep(error)
    return GDCORE_OK


cdef gd_status confirm(void *context, const gd_relations *relations) noexcept with gil:
    cdef Solver solver = <Solver>context
    try:
        return GDCORE_OK if solver.host.confirm(solver, *export_relations(relations)) else GD_UNSUITED
    except BaseException as error:
        return keep(error)


cdef gd_status find_relations(void *context, gd_relations *r) noexcept with gil:
    cdef Solver solver = <Solver>context
    cdef cnp.ndarray triangle, scale
    cdef int64_t k
    try:
        basis, others, links, residuals, triangle, scale = solver.host.find_relations(solver)
        check(gd_new_relations(len(basis), len(others), &solver.c.work, r))
        columns = np.concatenate([basis, others], dtype=np.int64)
        if len(columns) and not 0 <= columns.min() <= columns.max() < solver.c.shape.n_columns:
            raise ValueError("expected the source's columns")
        memcpy(r.basis, cnp.PyArray_DATA(columns), columns.nbytes)
        matrix_view(r.links, r.n_others, r.rank, solver)[:] = links
        vector_view(r.residuals, r.n_others, solver)[:] = residuals
        if r.n_others:
            triangle, scale = checked(triangle, r.rank * r.rank), checked(scale, r.rank)
            check(gd_new_factor(r.rank, start_of(scale), &solver.c.work, &r.factor))
            gd_adopt_triangle(&r.factor, start_of(triangle), r.rank)
    except BaseException as error:
        return keep(error)
    return GDCORE_OK


cdef gd_status watch(void *context) noexcept with gil:
    cdef Solver solver = <Solver>context
    try:
        return GD_STOPPED if solver.watcher(solver.solution("")) else GDCORE_OK
    except BaseException as error:
        return keep(error)

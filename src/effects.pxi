# The fixed effects of effects.h. Codes run through the levels of each factor in turn.

cdef class Levels:
    """Each row's level of each factor, and any weights."""

    cdef gd_factors c
    cdef gd_workspace work
    cdef object owners
    cdef bint is_weighted
    cdef cnp.ndarray counts
    cdef readonly cnp.ndarray weights

    def __cinit__(self, list codes not None, first_codes, cnp.ndarray weights):
        cdef cnp.ndarray firsts = np.array(first_codes, np.int64)
        if not codes or len(firsts) != 1 + len(codes) or firsts[0] or (np.diff(firsts) < 0).any():
            raise ValueError("expected the first code of each factor, and then their count")
        self.c.n_rows, self.c.first_codes = len(codes[0]), <int64_t *>cnp.PyArray_DATA(firsts)
        self.weights, self.is_weighted = checked(weights, self.c.n_rows), weights is not None
        self.c.weights = start_of(self.weights)
        self.owners = describe_codes(codes, self.c.n_rows, firsts, &self.work, &self.c.codes), firsts

    def __dealloc__(self):
        gd_release(&self.work)

    def count(self):
        """Each level's rows of positive weight."""
        self.counts = np.empty(self.c.codes.n_codes, np.int64)
        cdef int64_t *out = <int64_t *>cnp.PyArray_DATA(self.counts)
        with nogil:
            gd_count_levels(&self.c, out)
        return self.counts.copy()

    def drop_singletons(self):
        """After `count`. Returns the new counts, and how many rows were dropped."""
        cdef cnp.ndarray before = self.counts, counts = before.copy()
        cdef int64_t *out = <int64_t *>cnp.PyArray_DATA(counts)
        cdef gd_status status
        if not (counts == 1).any():
            return counts, 0
        with nogil:
            status = gd_drop_singletons(&self.c, out)
        check(status)
        self.drop(counts == 0)
        self.counts = counts
        return counts.copy(), int(before.sum() - counts.sum()) // self.c.codes.n_columns

    def drop(self, is_empty):
        """Give no weight to the rows that have any of these levels."""
        cdef cnp.ndarray flags = np.ascontiguousarray(is_empty, bool).reshape(self.c.codes.n_codes)
        cdef cnp.ndarray weights = np.empty(self.c.n_rows)
        gd_weigh_kept(&self.c, <c_bool *>cnp.PyArray_DATA(flags), start_of(weights))
        self.weights, self.c.weights, self.counts = weights, start_of(weights), None

    def clusters_of(self, int factor, clusters):
        """By its code, the one cluster that has all the rows of each level of a factor; or None."""
        cdef cnp.ndarray own = as_indices(clusters), room = np.empty(self.c.codes.n_codes, np.int64)
        if len(own) != self.c.n_rows or not 0 <= factor < self.c.codes.n_columns:
            raise ValueError("expected a factor, and a cluster for each row")
        cdef int64_t *of_levels = <int64_t *>cnp.PyArray_DATA(room)
        return room if gd_is_nested(&self.c, factor, <int64_t *>cnp.PyArray_DATA(own), of_levels) else None

    cdef gd_task task_on(self, Rows rows, cnp.ndarray shift) except *:
        cdef gd_task task = rows.block.task
        if not gd_is_dense(&task) or task.rows.n_rows != self.c.n_rows:
            raise ValueError("expected dense rows, one for each code")
        task.rows.weights, task.rows.shift, task.codes = self.c.weights, start_of(shift), self.c.codes
        return task

    def sums(self, Rows rows not None, cnp.ndarray shift):
        """For each level, the sum over its rows of w * [1, x - shift, y - shift]."""
        cdef int64_t width = 1 + rows.d + rows.n_targets
        shift = checked(shift, width - 1)
        cdef gd_task task = self.task_on(rows, shift)
        sums = run_pass(GD_BY_CODE, &task, rows.block.n_threads)
        return sums[:self.c.codes.n_codes * width].reshape(-1, width)

    def take_out(self, Rows rows not None, cnp.ndarray shift, cnp.ndarray effects not None):
        """[x - shift, y - shift] less its effects, column-major. Those are laid out as `sums` are,
        and followed by SPARE_EFFECTS more values."""
        cdef int64_t width = 1 + rows.d + rows.n_targets
        shift, effects = checked(shift, width - 1), checked(effects, self.c.codes.n_codes * width + GD_BATCH)
        cdef gd_task task = self.task_on(rows, shift)
        cdef cnp.ndarray columns = np.empty((width - 1, self.c.n_rows))
        task.parameters, task.fitted, task.fitted_steps = start_of(effects), start_of(columns), [1, self.c.n_rows]
        run_pass(GD_WITHIN, &task, rows.block.n_threads)
        return columns.T


SPARE_EFFECTS = GD_BATCH


cdef class Crossing:
    """The normal equations of two factors or more, of which the first is eliminated."""

    cdef gd_crossing c
    cdef object first_codes

    def __cinit__(self, Levels levels not None, int n_threads):
        if levels.c.codes.n_columns < 2 or levels.counts is None:
            raise ValueError("expected two factors or more, with their levels counted")
        cdef const int64_t *counts = <int64_t *>cnp.PyArray_DATA(levels.counts)
        self.first_codes = levels.owners[1]
        self.c.n_threads, self.c.cells.task.interrupted = n_threads, signal_raised
        cdef gd_status status
        with nogil:
            status = gd_cross(&levels.c, counts, levels.is_weighted, &self.c)
        check(status)

    def __dealloc__(self):
        gd_free_crossing(&self.c)

    def solve(self, cnp.ndarray sums not None, goals, int64_t max_steps):
        """Replace all but the first column by effects. Raises any goal that was out of reach.
        Returns the steps, and whether they sufficed."""
        cdef int64_t pitch = sums.shape[1], n_steps = 0
        cdef double *values = writable(sums, (self.c.n_groups + self.c.n_levels) * pitch)
        cdef double *wanted = writable(goals, pitch - 1)
        cdef gd_status status
        with nogil:
            status = gd_solve_effects(&self.c, values + 1, pitch, pitch - 1, wanted, max_steps, &n_steps)
        check(status)
        return n_steps, status == GDCORE_OK

    def components(self, int factor):
        """Which part of their graph the first factor's levels lie in, and then a later one's."""
        if not 0 < factor <= self.c.cells.n_others:
            raise ValueError("expected a later factor")
        n_levels = self.first_codes[factor + 1] - self.first_codes[factor]
        cdef cnp.ndarray components = np.empty(self.c.n_groups + n_levels, np.int32)
        cdef int32_t *out = <int32_t *>cnp.PyArray_DATA(components)
        with nogil:
            gd_find_components(&self.c, factor - 1, out)
        return components[:self.c.n_groups], components[self.c.n_groups:]

# One block of rows, and the passes over it.

cdef int describe_csr(matrix, gd_csr *csr) except -1:
    cdef cnp.ndarray values = matrix.data, indices = matrix.indices, row_starts = matrix.indptr
    if not (cnp.PyArray_ISCARRAY_RO(values) and cnp.PyArray_ISCARRAY_RO(indices)
            and cnp.PyArray_ISCARRAY_RO(row_starts) and indices.dtype == row_starts.dtype
            and indices.dtype in (np.int32, np.int64)
            and row_starts.shape[0] == matrix.shape[0] + 1):
        raise ValueError("expected contiguous CSR arrays with one index type")
    csr.values = cnp.PyArray_DATA(values)
    csr.indices = cnp.PyArray_DATA(indices)
    csr.row_starts = cnp.PyArray_DATA(row_starts)
    csr.type = type_of(values, False)
    csr.wide_indices = indices.itemsize == 8
    return 0


cdef int describe_fitted(cnp.ndarray out, gd_task *task) except -1:
    if not (out.ndim == 2 and out.shape[0] == task.rows.n_rows and out.shape[1] == task.n_targets
            and cnp.PyArray_TYPE(out) == cnp.NPY_DOUBLE and cnp.PyArray_ISBEHAVED(out)):
        raise ValueError("expected a writable float64 array of rows by targets")
    task.fitted = start_of(out)
    task.fitted_steps = [out.strides[0] // 8, out.strides[1] // 8]
    return 0


def csr_structure(matrix, int n_threads):
    """'canonical', 'unsorted' or 'malformed', found without following any index."""
    cdef gd_csr csr
    describe_csr(matrix, &csr)
    cdef int64_t n_rows = matrix.shape[0], n_columns = matrix.shape[1]
    cdef int64_t n_stored = min(len(matrix.data), len(matrix.indices))
    cdef gd_structure structure
    with nogil:
        structure = gd_check_csr(&csr, n_rows, n_columns, n_stored, n_threads)
    return ("canonical", "unsorted", "malformed")[structure]


cdef class Rows:
    """X is an array, a list of columns with one type and stride, or a canonical CSR matrix."""

    cdef gd_task task
    cdef gd_csr csr
    cdef const void **columns
    cdef int n_threads
    cdef int64_t d, n_targets
    cdef object owners

    def __cinit__(self, X, cnp.ndarray y, cnp.ndarray weights, int n_threads):
        cdef gdcore_rows *rows = &self.task.rows
        if isinstance(X, cnp.ndarray):
            rows.n_rows = len(X)
            describe(X, rows.n_rows, &rows.x)
        elif isinstance(X, list):
            X = tuple(X)
            self.describe_columns(X)
        else:
            describe_csr(X, &self.csr)
            self.task.csr = &self.csr
            rows.n_rows, rows.x.n_columns = X.shape
            X = X.data, X.indices, X.indptr
        if y is not None:
            describe(y, rows.n_rows, &rows.y, False)
        weights = checked(weights, rows.n_rows)
        rows.weights = start_of(weights)
        self.task.interrupted = signal_raised
        self.d, self.n_targets, self.n_threads = rows.x.n_columns, rows.y.n_columns, n_threads
        self.owners = X, y, weights

    def __dealloc__(self):
        PyMem_Free(self.columns)

    cdef int describe_columns(self, tuple columns) except -1:
        cdef gdcore_rows *rows = &self.task.rows
        cdef gdcore_matrix column
        self.columns = <const void **>PyMem_Malloc(len(columns) * sizeof(void *))
        if not self.columns:
            raise MemoryError
        rows.n_rows = len(columns[0])
        describe(columns[0], rows.n_rows, &rows.x)
        for j, array in enumerate(columns):
            describe(array, rows.n_rows, &column)
            steps_alike = column.row_stride == rows.x.row_stride or rows.n_rows < 2
            if column.type != rows.x.type or not steps_alike:
                raise ValueError("expected columns with one type and stride")
            self.columns[j] = column.data
        rows.x.n_columns = len(columns)
        # A frame that wraps one array is read as that array, along its rows if it is row-major.
        cdef const char **starts = <const char **>self.columns
        rows.x.column_stride = starts[1] - starts[0] if len(columns) > 1 else 0
        for j in range(2, len(columns)):
            if starts[j] - starts[j - 1] != rows.x.column_stride:
                rows.x.columns = self.columns
        return 0

    cdef int run(self, gd_pass kind, const gd_task *task, cnp.ndarray sums) except -1:
        cdef double *out = start_of(sums)
        cdef gdcore_status status
        with nogil:
            status = gd_run(kind, task, self.n_threads, out)
        return check(status)

    cdef gd_task task_at(self, cnp.ndarray parameters) noexcept:
        cdef gd_task task = self.task
        task.n_targets, task.parameters = parameters.shape[0], start_of(parameters)
        return task

    cdef cnp.ndarray as_parameters(self, cnp.ndarray parameters):
        return checked(parameters, parameters.shape[0] * (1 + self.d))

    def typical_row(self):
        """A shift near each column's centre; zero for sparse columns."""
        cdef cnp.ndarray shift = new_vector(self.d + self.n_targets)
        if not self.task.csr:
            gd_typical_row(&self.task.rows, &self.task.rows.x, start_of(shift))
        gd_typical_row(&self.task.rows, &self.task.rows.y, start_of(shift) + self.d)
        return shift

    def gradient(self, cnp.ndarray parameters not None, cnp.ndarray shift, bint observed):
        """The sums of gdcore.h. Unless `observed`, y is taken to be zero."""
        parameters, shift = self.as_parameters(parameters), checked(shift, self.d + self.n_targets)
        cdef gd_task task = self.task_at(parameters)
        task.rows.shift = start_of(shift)
        task.rows.y.n_columns = self.n_targets if observed else 0
        sums = new_matrix(task.n_targets, gd_sums_per_target(self.d))
        self.run(GD_GRADIENT, &task, sums)
        return sums

    def compensated(self, cnp.ndarray high not None, cnp.ndarray low not None,
                    cnp.ndarray residuals=None, bint observed=True):
        """The same sums in double-double: all high parts, then all low parts."""
        high, low = self.as_parameters(high), checked(low, cnp.PyArray_SIZE(high))
        cdef gd_task task = self.task_at(high)
        task.parameters_low = start_of(low)
        task.rows.y.n_columns = self.n_targets if observed else 0
        if residuals is not None:
            describe_fitted(residuals, &task)
        sums = new_matrix(2 * task.n_targets, gd_sums_per_target(self.d))
        self.run(GD_COMPENSATED, &task, sums)
        return sums

    def residuals(self, cnp.ndarray parameters not None, cnp.ndarray out not None):
        """Write intercept + X coef - y to `out`, and tell whether its sum is finite."""
        parameters = self.as_parameters(parameters)
        cdef gd_task task = self.task_at(parameters)
        describe_fitted(out, &task)
        task.rows.weights = NULL
        cdef cnp.ndarray sums = new_matrix(task.n_targets, gd_sums_per_target(self.d))
        self.run(GD_GRADIENT, &task, sums)
        cdef int64_t t
        for t in range(task.n_targets):
            if not isfinite(start_of(sums)[t * gd_sums_per_target(self.d) + GDCORE_GRADIENT]):
                return False
        return True

    def moments(self, cnp.ndarray shift not None, bint with_products, bint rough):
        """Rows of positive weight, total weight, mean - shift, centred squares and products."""
        cdef int64_t d = self.d, width = d + self.n_targets, first = 0
        shift = checked(shift, width)
        cdef const double *all_shifts = start_of(shift)
        cdef cnp.ndarray offset = new_vector(width), squares = new_vector(width), sums
        cdef cnp.ndarray products = new_matrix(d, width) if with_products else None
        cdef gd_task task = self.task
        task.n_pivots = 1 + d if with_products else 1

        # Batches of targets bound the panel. X is read again, but it is the smaller.
        cdef int64_t batch = max(limits.target_batch, 4 * d)
        cdef cnp.ndarray shifts = new_vector(d + min(batch, self.n_targets))
        cdef const char *all_targets = <const char *>task.rows.y.data
        task.rows.shift = start_of(shifts)
        memcpy(start_of(shifts), all_shifts, d * sizeof(double))
        while True:
            task.rows.y.n_columns = min(batch, self.n_targets - first)
            task.rows.y.data = all_targets + first * task.rows.y.column_stride
            memcpy(start_of(shifts) + d, all_shifts + d + first,
                   task.rows.y.n_columns * sizeof(double))
            sums = new_vector(gd_sums_size(GD_MOMENTS, &task))
            if with_products and d >= limits.blas_columns and not task.csr:
                moments_by_blas(&task, rough, start_of(sums))
            else:
                self.run(GD_ROUGH_MOMENTS if rough else GD_MOMENTS, &task, sums)
            centre_sums(start_of(sums), task.n_pivots, d, task.rows.y.n_columns, first,
                        start_of(offset), start_of(squares), start_of(products), width)
            first += batch
            if first >= self.n_targets:
                break
        weight = start_of(sums)[GD_COLUMN_SQUARES + 1 + d + task.rows.y.n_columns]
        return int(start_of(sums)[<int>GD_N_WEIGHTED]), weight, offset, squares, products

    def triangle(self, cnp.ndarray shift not None):
        """Rows of positive weight, leftover squares, and R of [1, X, y] as (high, low)."""
        if self.task.csr:
            raise ValueError("expected dense rows")
        cdef gd_task task = self.task
        task.n_pivots = 1 + self.d
        shift = checked(shift, self.d + self.n_targets)
        task.rows.shift = start_of(shift)
        cdef cnp.ndarray sums = new_vector(gd_sums_size(GD_TRIANGLE, &task))
        self.run(GD_TRIANGLE, &task, sums)
        return (int(start_of(sums)[<int>GD_N_WEIGHTED]),
                *split_triangle(sums, task.n_pivots, task.n_pivots + self.n_targets))

    def has_fractions(self, limits):
        """For each column of a dense X: whether any value is not a whole number within its limit."""
        if self.task.csr:
            raise ValueError("expected dense rows")
        cdef cnp.ndarray largest = per_column(limits, self.d), counts = new_vector(self.d)
        cdef gd_task task = self.task
        task.parameters = start_of(largest)
        self.run(GD_FRACTIONS, &task, counts)
        return counts > 0

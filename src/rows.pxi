# One block of rows, and the passes over it.

FAMILIES = ("gaussian", "binomial", "poisson", "gamma")  # in the order of gd_family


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


cdef list describe_codes(codes, int64_t n_rows, firsts, gd_workspace *work, gd_codes *described):
    """Returns what owns them."""
    cdef list arrays = [checked_codes(own, n_rows, firsts[k], firsts[k + 1]) for k, own in enumerate(codes)]
    cdef const int32_t **columns = <const int32_t **>gd_take(work, len(arrays))
    check(GDCORE_OK if columns else GDCORE_NO_MEMORY)
    for k, array in enumerate(arrays):
        columns[k] = <int32_t *>cnp.PyArray_DATA(array)
    described[0] = gd_codes(columns, len(arrays), firsts[len(arrays)])
    return arrays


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
    """X is an array, a list of columns, a `Coded` matrix or a canonical CSR one."""

    cdef gd_block block
    cdef gd_csr csr
    cdef gd_coded coded
    cdef gd_workspace work
    cdef int64_t d, n_targets
    cdef object owners

    def __cinit__(self, X, cnp.ndarray y, cnp.ndarray weights, int n_threads,
                  storage_eps=None):
        cdef gdcore_rows *rows = &self.block.task.rows
        if isinstance(X, (cnp.ndarray, list)):
            rows.n_rows = len(X[0] if isinstance(X, list) else X)
            X = self.describe_dense(X, &rows.x)
        elif hasattr(X, "codes"):
            rows.n_rows, rows.x.n_columns = X.shape
            X = self.describe_coded(X)
        else:
            describe_csr(X, &self.csr)
            self.block.task.csr = &self.csr
            rows.n_rows, rows.x.n_columns = X.shape
            X = X.data, X.indices, X.indptr
        if y is not None:
            describe(y, rows.n_rows, &rows.y, False)
        weights = checked(weights, rows.n_rows)
        rows.weights = start_of(weights)
        self.block.task.interrupted, self.block.n_threads = signal_raised, n_threads
        self.d, self.n_targets = rows.x.n_columns, rows.y.n_columns
        if isinstance(storage_eps, cnp.ndarray):
            storage_eps = checked(storage_eps, self.d)
            self.block.storage_eps = start_of(storage_eps)
        elif storage_eps is None:
            self.block.eps = gd_storage_eps(rows.x.type)
        else:
            self.block.eps = storage_eps
        self.owners = X, y, weights, storage_eps

    def __dealloc__(self):
        gd_release(&self.work)

    cdef void *take(self, int64_t n_bytes) except NULL:
        cdef void *memory = gd_take(&self.work, n_bytes // 8 + 1)
        check(GDCORE_OK if memory else GDCORE_NO_MEMORY)
        return memory

    cdef object describe_dense(self, X, gdcore_matrix *x):
        """Returns what owns the values."""
        cdef int64_t n_rows = self.block.task.rows.n_rows, j
        if isinstance(X, cnp.ndarray):
            describe(X, n_rows, x)
            return X
        cdef tuple columns = tuple(X)
        cdef gdcore_matrix *own = <gdcore_matrix *>self.take(len(columns) * sizeof(gdcore_matrix))
        cdef const char **starts = <const char **>self.take(len(columns) * sizeof(char *))
        cdef bint are_alike = True, are_even = True
        for j in range(len(columns)):
            describe(columns[j], n_rows, own + j)
            if own[j].n_columns != 1:
                raise ValueError("expected single columns")
            starts[j] = <const char *>own[j].data
            are_alike &= own[j].type == own[0].type and own[j].row_stride == own[0].row_stride
            are_even &= j < 2 or starts[j] - starts[j - 1] == starts[1] - starts[0]
        if not columns:
            return columns
        # A frame that wraps one array is read as that array, along its rows if it is row-major.
        x[0] = own[0]
        x.n_columns, x.column_stride = len(columns), starts[1] - starts[0] if len(columns) > 1 else 0
        if not (are_alike and are_even):
            x.columns = <const void **>starts
        if not are_alike:
            x.type, x.data, x.row_stride = GD_MIXED, own, 0
        return columns

    cdef object describe_coded(self, X):
        cdef gd_task *task = &self.block.task
        numbers = self.describe_dense(X.numbers, &self.coded.numbers)
        cdef cnp.ndarray places = np.array(X.places, np.int64), firsts = np.array(X.first_codes, np.int64)
        cdef int64_t m = self.coded.numbers.n_columns, count = len(X.codes)
        if not (len(firsts) == 1 + count and firsts[0] == 0 and len(places) == m + firsts[count]
                and (np.diff(firsts) >= 0).all() and (np.diff(places[:m], prepend=-1) > 0).all()
                and -1 <= places.min(initial=0) and places.max(initial=-1) < task.rows.x.n_columns):
            raise ValueError("expected a place among the columns for each number and code")
        codes = describe_codes(X.codes, task.rows.n_rows, firsts, &self.work, &task.codes)
        self.coded.places = <int64_t *>cnp.PyArray_DATA(places)
        self.coded.first_codes = <int64_t *>cnp.PyArray_DATA(firsts)
        task.coded = &self.coded
        return numbers, places, firsts, codes

    def schema(self, n_rows=None, read_cost=None, feature_labels=None, target_labels=None):
        """Of a table that these rows start. By default, they are all of it."""
        cdef Schema schema = Schema.__new__(Schema)
        cdef const gd_task *task = &self.block.task
        X, y = self.owners[0], self.owners[1]
        schema.n_rows = task.rows.n_rows if n_rows is None else n_rows
        schema.n_columns, schema.n_targets = self.d, self.n_targets
        schema.n_stored = len(X[0]) if task.csr else None
        if task.coded:
            schema.is_coded = True
            schema.n_stored = schema.n_rows * (task.coded.numbers.n_columns + task.codes.n_columns)
        schema.read_cost = read_cost or (gd_read_cost(&task.rows.x) if gd_is_dense(task) else 1.0)
        schema.has_flat_target = y is None or (<cnp.ndarray>y).ndim == 1
        schema.feature_labels, schema.target_labels = feature_labels, target_labels
        schema.is_table = schema.can_reread = True
        return schema

    def summarise(self, str kind):
        """A "spread", "rough", "moments" or "triangle", and whether its sums are in range."""
        cdef gd_kind code = <gd_kind><int>("spread", "rough", "moments", "triangle").index(kind)
        if code == GD_QR and not gd_is_dense(&self.block.task):
            raise ValueError("expected dense rows")
        cdef gd_summary *summary
        cdef gd_status status
        with nogil:
            status = gd_summarise(&self.block, code, &summary)
        if status < 0:
            free(summary)
            check(status)
        return adopt(summary), status == GDCORE_OK

    def gradient(self, cnp.ndarray high not None, cnp.ndarray low, cnp.ndarray shift, bint observed,
                 cnp.ndarray residuals=None):
        """The sums of gdcore.h, and whether they are finite. Unless `observed`, y is taken as zero.

        With `low`, the pass is in double-double, and gives all high parts and then all low parts.
        `residuals` receives those of the rows; a plain pass then takes no weights and no gradient.
        """
        cdef int64_t count = high.shape[0]
        high, low = checked(high, count * (1 + self.d)), checked(low, count * (1 + self.d))
        shift = checked(shift, self.d + self.n_targets)
        cdef gd_request request = gd_request(count, start_of(high), start_of(low), start_of(shift),
                                             observed, 0, NULL)
        cdef gd_block block = self.block
        if residuals is not None:
            block.task.n_targets = count
            describe_fitted(residuals, &block.task)
            if low is None:
                block.task.rows.weights = NULL
        cdef cnp.ndarray sums = new_matrix(count * (1 if low is None else 2), gd_sums_per_target(self.d))
        cdef double *out = start_of(sums)
        cdef gd_status status
        with nogil:
            status = gd_differentiate(&block, &request, out)
        check(status)
        return sums, status == GDCORE_OK

    def family_gradient(self, str family, cnp.ndarray high not None, cnp.ndarray low,
                        cnp.ndarray curvatures=None):
        """The same for one row of parameters and a family's loss. y may also hold an offset."""
        if not 1 <= self.n_targets <= 2 or family not in FAMILIES[1:]:
            raise ValueError("expected a target, perhaps an offset, and a family with a link")
        high, low = checked(high, 1 + self.d), checked(low, 1 + self.d)
        cdef gd_request request = gd_request(1, start_of(high), start_of(low), NULL, True,
                                             FAMILIES.index(family),
                                             writable(curvatures, self.block.task.rows.n_rows))
        cdef cnp.ndarray sums = new_matrix(1 if low is None else 2, gd_sums_per_target(self.d))
        cdef double *out = start_of(sums)
        cdef gd_status status
        with nogil:
            status = gd_differentiate(&self.block, &request, out)
        check(status)
        return sums, status == GDCORE_OK

    def predict(self, cnp.ndarray coef not None, intercept):
        """The fitted values, in the shape that `coef` implies; None if they are not finite."""
        cdef cnp.ndarray parameters = as_parameters(coef, intercept)
        cdef cnp.npy_intp[2] shape = [self.block.task.rows.n_rows, parameters.shape[0]]
        cdef cnp.ndarray fitted = cnp.PyArray_EMPTY(coef.ndim, shape, cnp.NPY_DOUBLE, 0)
        cdef gd_block block = self.block
        block.task.fitted, block.task.fitted_steps = start_of(fitted), [shape[1], 1]
        cdef gd_request request = gd_request(shape[1], writable(parameters, shape[1] * (1 + self.d)),
                                             NULL, NULL, False, 0, NULL)
        cdef gd_workspace work
        memset(&work, 0, sizeof(work))
        cdef gd_status status = GDCORE_NO_MEMORY
        with nogil:
            sums = <double *>gd_take(&work, shape[1] * gd_sums_per_target(self.d))
            if sums:
                status = gd_differentiate(&block, &request, sums)
            gd_release(&work)
        check(status)
        return fitted if status == GDCORE_OK else None

    def rounding_eps(self):
        """Each column's storage eps; zero if it has only whole numbers that its type holds."""
        cdef cnp.ndarray limits = new_vector(self.d), eps = new_vector(self.d)
        cdef const double *stored = self.block.storage_eps
        cdef double *largest = start_of(limits)
        cdef double *out = start_of(eps)
        cdef gd_task task = self.block.task
        cdef gdcore_status status
        cdef int64_t j
        with nogil:
            for j in range(self.d):
                largest[j] = 2 / (stored[j] if stored else self.block.eps)
            task.parameters = largest
            status = gd_run(GD_FRACTIONS, &task, self.block.n_threads, out)
            for j in range(self.d):
                out[j] = 2 / largest[j] if out[j] else 0
        check(status)
        return eps


def rows_in_place(X, y, weights, bint has_target, int n_threads, storage_eps, int64_t most_values):
    """The rows, if they need neither checks of labels nor conversion nor cutting; else None."""
    if are_in_place(X, y, weights, has_target, most_values):
        return Rows.__new__(Rows, X, y, weights, n_threads, storage_eps)

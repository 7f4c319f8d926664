# Sums of the rows [1, x - shift] of a dense block, each times a factor of either sign.

cdef gd_task scored(Rows rows, cnp.ndarray factors, cnp.ndarray shift) except *:
    cdef gd_task task = rows.block.task
    if not gd_is_dense(&task):
        raise ValueError("expected dense rows")
    task.rows.y.n_columns = 0
    task.rows.weights, task.rows.shift = start_of(factors), start_of(shift)
    return task


cdef cnp.ndarray run_pass(gd_pass kind, const gd_task *task, int n_threads):
    cdef cnp.ndarray sums = np.empty(gd_sums_size(kind, task))
    cdef double *out = start_of(sums)
    cdef gdcore_status status
    with nogil:
        status = gd_run(kind, task, n_threads, out)
    check(status)
    return sums


def sums_by_code(Rows rows not None, factors, shift, codes, int64_t n_codes):
    """A row for each code. Without `factors`, they are ones."""
    cdef int64_t n_rows = rows.block.task.rows.n_rows
    factors, shift = checked(factors, n_rows), checked(shift, rows.d)
    codes = checked_codes(codes, n_rows, 0, n_codes)
    cdef const int32_t *column = <int32_t *>cnp.PyArray_DATA(codes)
    cdef gd_task task = scored(rows, factors, shift)
    task.codes = gd_codes(&column, 1, n_codes)
    sums = run_pass(GD_BY_CODE, &task, rows.block.n_threads)
    return sums[:n_codes * (1 + rows.d)].reshape(n_codes, 1 + rows.d)


def lagged_products(Rows rows not None, cnp.ndarray factors not None, shift, int64_t n_lags):
    """The sum over the pairs of rows, k apart, of their products times 1 - k / (n_lags + 1)."""
    if n_lags < 0:
        raise ValueError("expected no fewer than zero lags")
    factors, shift = checked(factors, rows.block.task.rows.n_rows), checked(shift, rows.d)
    cdef gd_task task = scored(rows, factors, shift)
    task.n_lags = n_lags
    sums, size = run_pass(GD_LAGGED, &task, rows.block.n_threads), 2 + rows.d
    upper = np.triu(sums[len(sums) - size * size:].reshape(size, size)[1:, 1:]) / (n_lags + 1)
    return upper + np.triu(upper, 1).T

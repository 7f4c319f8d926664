# Many fits to one block of rows, and the sorting of rows into groups.

cdef dict FIGURES = {
    "outcome": np.uint8, "has_constant": np.bool_, "rank": np.int32, "n_rows": np.int64,
    "coef": np.float64, "intercept": np.float64, "loss": np.float64, "rmse": np.float64,
    "r_squared": np.float64,
}
cdef dict ERRORS = {"std_errors": np.float64, "intercept_std_error": np.float64, "df_resid": np.int64}

FITTED, LEFT_TO_HOST = GD_FITTED, GD_LEFT_TO_HOST


cdef inline void *data_of(cnp.ndarray array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef dict new_figures(gd_members *members, int64_t count, int64_t d, int errors):
    """The arrays of `Fits`, not yet filled, and blank members that write to them."""
    shapes = dict.fromkeys(("coef", "std_errors"), (count, d))
    cdef dict arrays = {name: np.empty(shapes.get(name, count), kind)
                        for name, kind in (FIGURES | ERRORS if errors else FIGURES).items()}
    memset(members, 0, sizeof(gd_members))
    members.errors = <gd_errors>errors
    members.fits = gd_fits(
        <uint8_t *>data_of(arrays["outcome"]), <uint8_t *>data_of(arrays["has_constant"]),
        <int32_t *>data_of(arrays["rank"]), <int64_t *>data_of(arrays["n_rows"]),
        start_of(arrays["coef"]), start_of(arrays["intercept"]), start_of(arrays["loss"]),
        start_of(arrays["rmse"]), start_of(arrays["r_squared"]), start_of(arrays.get("std_errors")),
        start_of(arrays.get("intercept_std_error")), <int64_t *>data_of(arrays.get("df_resid")))
    return arrays


def unfitted_member(int64_t d, bint fit_intercept, int errors):
    """The arrays of `Fits` for one member without weight, all but `n_rows`."""
    cdef gd_members members
    cdef dict arrays = new_figures(&members, 1, d, errors)
    members.rows.x.n_columns, members.fit_intercept = d, fit_intercept
    gd_leave_unfitted(&members, 0)
    return arrays


cdef cnp.ndarray as_indices(values):
    return None if values is None else np.require(values, np.int64, ["C", "A"])


cdef c_bool report_progress(void *progress, int64_t n_done) noexcept with gil:
    try:
        (<object>progress)(n_done)
    except BaseException as error:
        keep(error)
        return True
    return signal_raised()


def fit_members(Rows rows not None, Objective objective not None, int errors, starts, stops, order,
                int64_t window, int64_t min_rows, double half_life, progress):
    """The arrays of `Fits`, or None if a value is bad. members.h describes the arguments, which
    must lie within the rows. `progress` is called now and then with the number of members done."""
    if not gd_is_dense(&rows.block.task) or rows.block.task.rows.x.type == GD_MIXED or rows.n_targets != 1:
        raise ValueError("expected dense rows of one type, and one target")
    starts, stops, order = as_indices(starts), as_indices(stops), as_indices(order)
    cdef gd_members members
    cdef int64_t count = stops[len(stops) - 1] if window else len(starts)
    cdef dict arrays = new_figures(&members, count, rows.d, errors)
    members.starts, members.stops = <int64_t *>data_of(starts), <int64_t *>data_of(stops)
    members.order, members.n_groups = <int64_t *>data_of(order), len(starts)
    members.window, members.min_rows, members.half_life = window, min_rows, half_life

    cdef gd_reporter reporter = gd_reporter(report_progress, <void *>progress)
    cdef gd_objective described
    cdef gd_workspace work
    cdef gdcore_status status
    memset(&work, 0, sizeof(work))
    try:
        objective.describe(rows.d, &work, &described)
        with nogil:
            status = gd_fit_members(&members, &rows.block, &described, &reporter)
    finally:
        gd_release(&work)
    check(status)
    return arrays if status == GDCORE_OK else None


def number_labels(cnp.ndarray labels not None):
    """Each label's code, in order of first appearance, and each code's first row. Labels are
    compared by their bytes, of which they need at least eight."""
    labels = np.ascontiguousarray(labels)
    cdef int64_t n_rows = len(labels), size = labels.itemsize, count
    if labels.ndim != 1 or size < 8 or labels.dtype.hasobject:
        raise ValueError("expected a vector of plain labels of eight bytes or more")
    cdef cnp.ndarray codes = np.empty(n_rows, np.int64), firsts = np.empty(n_rows, np.int64)
    cdef const char *first = <const char *>data_of(labels)
    cdef int64_t *to_codes = <int64_t *>data_of(codes)
    cdef int64_t *to_firsts = <int64_t *>data_of(firsts)
    with nogil:
        count = gd_number_labels(first, n_rows, size, to_codes, to_firsts)
    check(GDCORE_NO_MEMORY if count < 0 else GDCORE_OK)
    return codes, firsts[:count].copy()


def sort_by_code(codes, int64_t n_codes):
    """The rows in a stable order of their codes, and the bounds of each code in that order."""
    codes = as_indices(codes)
    cdef int64_t n_rows = len(codes)
    cdef cnp.ndarray order = np.empty(n_rows, np.int64), bounds = np.empty(1 + n_codes, np.int64)
    cdef const int64_t *of_rows = <int64_t *>data_of(codes)
    cdef int64_t *to_order = <int64_t *>data_of(order)
    cdef int64_t *to_bounds = <int64_t *>data_of(bounds)
    cdef bint is_valid
    with nogil:
        is_valid = gd_sort_by_code(of_rows, n_rows, n_codes, to_bounds, to_order)
    if not is_valid:
        raise ValueError(f"expected codes below {n_codes}")
    return order, bounds

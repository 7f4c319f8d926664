# The table of gdcore.h.

cdef object hosted_fit = None
cdef tuple DTYPES = ("f8", "f4", "i8", "i4", "i2", "i1", "u1", "?")  # in gdcore_type's order


cdef object as_array(const gdcore_matrix *matrix, cnp.npy_intp n_rows):
    """A view of the caller's values; a copy, if its columns lie apart."""
    cdef gdcore_matrix column
    if matrix.columns and matrix.n_columns:
        column, columns = gdcore_matrix(NULL, NULL, matrix.type, 1, matrix.row_stride, 0), []
        for j in range(matrix.n_columns):
            column.data = matrix.columns[j]
            columns.append(as_array(&column, n_rows))
        return np.hstack(columns)
    cdef cnp.npy_intp[2] shape = [n_rows, matrix.n_columns]
    cdef cnp.npy_intp[2] strides = [matrix.row_stride, matrix.column_stride]
    return cnp.PyArray_New(np.ndarray, 2, shape, np.dtype(DTYPES[<int>matrix.type]).num, strides,
                           <void *>matrix.data, 0, 0, None)


cdef gdcore_status fit_in_python(const gdcore_rows *rows, gdcore_fit *fit, int n_threads,
                                 gd_status status) noexcept with gil:
    cdef int64_t d = rows.x.n_columns, n_targets = rows.y.n_columns
    try:
        check(status)
        solution = hosted_fit(as_array(&rows.x, rows.n_rows), as_array(&rows.y, rows.n_rows),
                              vector_view(rows.weights, rows.n_rows, DTYPES) if rows.weights else None,
                              copied(fit.ridge, d) if fit.ridge else 0.0, not fit.through_origin,
                              n_threads if n_threads > 0 else None)
        matrix_view(fit.parameters, n_targets, 1 + d, solution)[:] = solution.parameters
        if fit.squares:
            vector_view(fit.squares, n_targets, solution)[:] = solution.residual_squares
        fit.rank, fit.condition = -1 if solution.rank is None else solution.rank, solution.condition
        return GDCORE_OK if solution.converged else GDCORE_INEXACT
    except MemoryError:
        return GDCORE_NO_MEMORY
    except ValueError:
        return GDCORE_INVALID
    except KeyboardInterrupt:
        PyErr_SetInterrupt()  # for the caller's next look
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    return GDCORE_INTERRUPTED


cdef gdcore_status whole_fit(const gdcore_rows *rows, gdcore_fit *fit, int n_threads) noexcept nogil:
    cdef gd_status status = gd_fit(rows, fit, n_threads)
    if status == GD_NEEDS_HOST or status == GDCORE_INTERRUPTED:
        return fit_in_python(rows, fit, n_threads, status)
    return <gdcore_status>status


cdef gdcore_api api = gdcore_api(GDCORE_API_VERSION, gd_gradient, gd_descend, whole_fit)

# Where modules that were built before `fit` was added look for the table.
c_api = PyCapsule_New(&api, "_gdcore.c_api", NULL)


def whole_api(fit):
    """The table, once there is a function for the fits that C leaves to Python."""
    global hosted_fit
    hosted_fit = fit
    return PyCapsule_New(&api, "gdcore._c_api.table", NULL)

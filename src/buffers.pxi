# Arrays as pointers. Typed memoryviews would cost more than the arithmetic of a small fit.

cdef inline cnp.ndarray new_vector(cnp.npy_intp size):
    return cnp.PyArray_ZEROS(1, &size, cnp.NPY_DOUBLE, 0)


cdef inline cnp.ndarray new_matrix(cnp.npy_intp n_rows, cnp.npy_intp n_columns):
    cdef cnp.npy_intp[2] shape = [n_rows, n_columns]
    return cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)


cdef inline double *start_of(cnp.ndarray array) noexcept:
    return NULL if array is None else <double *>cnp.PyArray_DATA(array)


cdef cnp.ndarray checked(cnp.ndarray array, int64_t size):
    """The array, contiguous and aligned, which one that was unpickled may not be. Its size is
    checked so that a slip in Python cannot corrupt memory."""
    if array is None:
        return None
    if cnp.PyArray_SIZE(array) != size:
        raise ValueError(f"expected {size} values")
    if cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(array):
        return array
    return np.array(array, np.float64, order="C")


cdef cnp.ndarray checked_codes(codes, int64_t n_rows, int64_t first, int64_t stop):
    cdef cnp.ndarray array = np.require(codes, np.int32, ["C", "A"])
    if array.ndim != 1 or len(array) != n_rows or (n_rows and not first <= array.min() <= array.max() < stop):
        raise ValueError(f"expected {n_rows} codes from {first} up to {stop}")
    return array


cdef double *writable(cnp.ndarray array, int64_t size) except? NULL:
    is_copied = checked(array, size) is not array
    if is_copied or array is not None and not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError("expected a contiguous, writable float64 array")
    return start_of(array)


cdef cnp.ndarray copied(const double *values, cnp.npy_intp size):
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)
    memcpy(start_of(array), values, size * sizeof(double))
    return array


cdef cnp.ndarray view(const double *values, int ndim, cnp.npy_intp *shape, owner):
    cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(ndim, shape, cnp.NPY_DOUBLE, <void *>values)
    cnp.set_array_base(array, owner)
    return array


cdef cnp.ndarray vector_view(const double *values, cnp.npy_intp size, owner):
    return view(values, 1, &size, owner)


cdef cnp.ndarray matrix_view(const double *values, cnp.npy_intp n_rows, cnp.npy_intp n_columns, owner):
    cdef cnp.npy_intp[2] shape = [n_rows, n_columns]
    return view(values, 2, shape, owner)


cdef double *per_column(values, int64_t size, gd_workspace *work) except NULL:
    """A copy of an array, or a number repeated for each column."""
    cdef double *out = <double *>gd_take(work, size)
    check(GDCORE_OK if out else GDCORE_NO_MEMORY)
    if isinstance(values, cnp.ndarray):
        values = checked(values, size)
        return <double *>memcpy(out, start_of(values), size * sizeof(double))
    cdef double value = values
    cdef int64_t j
    for j in range(size):
        out[j] = value
    return out


cdef int code_of(cnp.ndarray array) noexcept:
    """The array's gdcore_type; negative if the kernels cannot read it where it lies."""
    cdef int number = cnp.PyArray_TYPE(array), size = cnp.PyArray_ITEMSIZE(array)
    if not cnp.PyArray_ISBEHAVED_RO(array):
        return -1
    if cnp.PyArray_ISSIGNED(array):
        return (GDCORE_INT64 if size == 8 else GDCORE_INT32 if size == 4 else
                GDCORE_INT16 if size == 2 else GDCORE_INT8)
    return (<int>GDCORE_FLOAT64 if number == cnp.NPY_DOUBLE else
            <int>GDCORE_FLOAT32 if number == cnp.NPY_FLOAT else
            <int>GDCORE_UINT8 if number == cnp.NPY_UBYTE else
            <int>GDCORE_BOOL if number == cnp.NPY_BOOL else -1)


cpdef bint is_readable(cnp.ndarray array, bint integers=True) noexcept:
    """Whether the kernels can read the array where it lies. Only a dense X may hold integers."""
    return code_of(array) >= 0 and (integers or cnp.PyArray_ISFLOAT(array))


cdef gdcore_type type_of(cnp.ndarray array, bint integers) except *:
    if not is_readable(array, integers):
        raise ValueError("expected aligned values of a supported type, in native byte order")
    return <gdcore_type>code_of(array)


cdef int describe(cnp.ndarray array, int64_t n_rows, gdcore_matrix *matrix,
                  bint integers=True) except -1:
    """A 1-D array is one column."""
    if not 1 <= array.ndim <= 2 or array.shape[0] != n_rows:
        raise ValueError(f"expected {n_rows} rows")
    matrix.data = cnp.PyArray_DATA(array)
    matrix.type = type_of(array, integers)
    matrix.row_stride = array.strides[0]
    matrix.n_columns = array.shape[1] if array.ndim == 2 else 1
    matrix.column_stride = array.strides[1] if array.ndim == 2 else 0
    return 0


cdef bint are_in_place(X, y, weights, bint has_target, int64_t most_values) noexcept:
    """Whether these are plain arrays of matching shapes, which the kernels can read as they are."""
    if not (is_plain(X, 2, 2) and is_readable(X) and 0 < cnp.PyArray_SIZE(X) <= most_values):
        return False
    cdef cnp.npy_intp n_rows = (<cnp.ndarray>X).shape[0]
    if has_target and not (is_plain(y, 1, 2) and is_readable(y, False) and cnp.PyArray_SIZE(y)
                           and (<cnp.ndarray>y).shape[0] == n_rows):
        return False
    return weights is None or (is_plain(weights, 1, 1) and code_of(weights) == GDCORE_FLOAT64
                               and cnp.PyArray_IS_C_CONTIGUOUS(weights)
                               and cnp.PyArray_SIZE(weights) == n_rows)


cdef inline bint is_plain(values, int least_ndim, int most_ndim) noexcept:
    return cnp.PyArray_CheckExact(values) and least_ndim <= cnp.PyArray_NDIM(values) <= most_ndim


def are_finite(cnp.ndarray array not None):
    cdef int64_t size = cnp.PyArray_SIZE(array), k
    array = checked(array, size)
    for k in range(size):
        if not isfinite(start_of(array)[k]):
            return False
    return True


cpdef cnp.ndarray as_parameters(cnp.ndarray coef, intercept):
    """A row for each target, intercept first."""
    if coef is None or not 1 <= coef.ndim <= 2:
        raise ValueError("coef must have one or two dimensions")
    cdef int64_t d = coef.shape[coef.ndim - 1], count = coef.shape[0] if coef.ndim == 2 else 1, t
    cdef cnp.ndarray parameters = new_matrix(count, 1 + d), intercepts = None
    coef = checked(coef, count * d)
    if not isinstance(intercept, float):
        is_whole = is_plain(intercept, 1, 1) and len(intercept) == count
        intercepts = checked(intercept if is_whole else np.broadcast_to(intercept, count), count)
    for t in range(count):
        start_of(parameters)[t * (1 + d)] = intercept if intercepts is None else start_of(intercepts)[t]
        memcpy(start_of(parameters) + t * (1 + d) + 1, start_of(coef) + t * d, d * sizeof(double))
    return parameters

# One-hot factors in a canonical CSR matrix.

def find_indicators(matrix):
    """For each column, the first of its run: neighbours that hold only ones and share no row.
    Any other column is a run by itself."""
    cdef gd_csr csr
    describe_csr(matrix, &csr)
    cdef int64_t n_rows = matrix.shape[0], n_columns = matrix.shape[1]
    cdef cnp.ndarray firsts = np.empty(n_columns, np.int64)
    cdef int64_t *out = <int64_t *>cnp.PyArray_DATA(firsts)
    with nogil:
        gd_find_indicators(&csr, n_rows, n_columns, out)
    return firsts


def split_indicators(matrix, columns, codes, absent):
    """Each factor's codes, which are `absent` where it has no entry, and the other values.

    Column j of the matrix is the level `codes[j]` of the factor `columns[j]` or, where that code
    is negative, the column `columns[j]` of the other values.
    """
    cdef gd_csr csr
    describe_csr(matrix, &csr)
    cdef int64_t n_rows = matrix.shape[0], n_numbers = np.count_nonzero(codes < 0)
    if (len(columns) != matrix.shape[1] or columns.min() < 0
            or (columns >= np.where(codes < 0, n_numbers, len(absent))).any()):
        raise ValueError("expected a destination for each column")
    cdef cnp.ndarray destinations = np.stack([columns, codes], 1, dtype=np.int32)
    cdef cnp.ndarray of_rows = np.empty((len(absent), n_rows), np.int32)
    cdef cnp.ndarray numbers = np.zeros((n_numbers, n_rows))
    of_rows[:] = absent[:, None]
    cdef const gd_destination *to = <gd_destination *>cnp.PyArray_DATA(destinations)
    cdef int32_t *out = <int32_t *>cnp.PyArray_DATA(of_rows)
    cdef double *values = start_of(numbers)
    with nogil:
        gd_split_indicators(&csr, n_rows, to, out, values)
    return list(of_rows), list(numbers)

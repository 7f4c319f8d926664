# Moments: the BLAS route for many columns, and centring.

cdef enum:
    BLAS_HEIGHT = 2048


cdef int moments_by_blas(const gd_task *task, bint rough, double *sums) except -1:
    """The moments kernel's sums from syrk and gemm, a tall panel at a time."""
    cdef int n_pivots = task.n_pivots, n_targets = task.rows.y.n_columns
    cdef int width = n_pivots + n_targets
    # Sixteen more rows than a power of two keep the columns in different cache sets.
    cdef int pitch = min(BLAS_HEIGHT, (task.rows.n_rows + 15) // 16 * 16) + 16, count
    dtype = np.float32 if rough else np.float64
    cdef cnp.ndarray panel = np.empty((width, pitch), dtype)
    cdef cnp.ndarray products = np.zeros((n_pivots, width), dtype)
    cdef void *a = cnp.PyArray_DATA(panel)
    cdef void *c = cnp.PyArray_DATA(products)
    cdef double one = 1, zero = 0
    cdef float rough_one = 1, rough_zero = 0
    cdef double *squares = sums + GD_COLUMN_SQUARES
    cdef double *total = squares + width
    cdef int64_t start = 0, i, j, targets_at = <int64_t>n_pivots * pitch
    cdef double value

    memset(sums, 0, gd_sums_size(GD_MOMENTS, task) * sizeof(double))
    while start < task.rows.n_rows:
        count = min(BLAS_HEIGHT, task.rows.n_rows - start)
        with nogil:
            sums[<int>GD_N_WEIGHTED] += gd_active.copy_out(
                &task.rows, start, start + count, a, pitch * (4 if rough else 8),
                GDCORE_FLOAT32 if rough else GDCORE_FLOAT64)
            # To Fortran, `products` is width x pivots and our upper triangle is its lower.
            if rough:
                blas.ssyrk("L", "T", &n_pivots, &count, &rough_one, <float *>a, &pitch,
                           &rough_zero, <float *>c, &width)
                blas.sgemm("T", "N", &n_targets, &n_pivots, &count, &rough_one,
                           <float *>a + targets_at, &pitch,
                           <float *>a, &pitch, &rough_zero, <float *>c + n_pivots, &width)
            else:
                blas.dsyrk("L", "T", &n_pivots, &count, &one, <double *>a, &pitch, &zero,
                           <double *>c, &width)
                blas.dgemm("T", "N", &n_targets, &n_pivots, &count, &one, <double *>a + targets_at,
                           &pitch, <double *>a, &pitch, &zero, <double *>c + n_pivots, &width)
            for i in range(n_pivots):
                for j in range(i * width + i, (i + 1) * width):
                    total[j] += (<float *>c)[j] if rough else (<double *>c)[j]
            for j in range(n_pivots, width):
                for i in range(j * pitch, j * pitch + count):
                    value = (<float *>a)[i] if rough else (<double *>a)[i]
                    squares[j] += value * value
        start += count
        PyErr_CheckSignals()
    return 0


cdef void centre_sums(const double *sums, int64_t n_pivots, int64_t d, int64_t n_targets,
                      int64_t first_target, double *offset, double *squares, double *products,
                      int64_t pitch) noexcept nogil:
    """Move a pass's sums from its shift to the mean. Its targets start at `first_target`."""
    cdef int64_t width = 1 + d + n_targets, i, j, out
    cdef const double *raw = sums + GD_COLUMN_SQUARES + width
    cdef double weight = raw[0], square
    for j in range(1, width):
        out = j - 1 if j <= d else j - 1 + first_target
        offset[out] = raw[j] / weight if weight else raw[j]
        square = raw[j * width + j] if j < n_pivots else sums[GD_COLUMN_SQUARES + j]
        squares[out] = square - raw[j] * offset[out]
    for i in range(n_pivots - 1):
        for j in range(i if first_target == 0 else d, d + n_targets):
            out = j if j < d else j + first_target
            products[i * pitch + out] = raw[(1 + i) * width + 1 + j] - raw[1 + i] * offset[out]
    if n_pivots > 1 and first_target == 0:
        mirror(products, d, pitch)


cdef void mirror(double *square, int64_t d, int64_t pitch) noexcept nogil:
    """Copy the upper triangle to the lower, in strips whose cache lines are used whole."""
    cdef int64_t top, i, j
    for top in range(0, d, 16):
        for j in range(top, d):
            for i in range(top, min(top + 16, j)):
                square[j * pitch + i] = square[i * pitch + j]


def survey(double weight, cnp.ndarray shift, cnp.ndarray offset, cnp.ndarray squares):
    """Over all columns: the least and greatest mean square, and the greatest ratio of squares
    about the shift to squares about the mean. The greatest mean square is NaN if any is."""
    cdef int64_t width = shift.shape[0], j
    shift, offset, squares = checked(shift, width), checked(offset, width), checked(squares, width)
    cdef const double *s = start_of(shift)
    cdef const double *o = start_of(offset)
    cdef const double *q = start_of(squares)
    cdef double least = INFINITY, greatest = 0, drift = 1, variance, size
    for j in range(width):
        variance = q[j] / weight if weight else q[j]
        size = variance + (s[j] + o[j]) * (s[j] + o[j])
        least = min(least, size)
        if not size <= greatest and greatest == greatest:
            greatest = size
        if o[j] != 0 and not o[j] * o[j] < (drift - 1) * variance:
            drift = max(drift, 1 + o[j] * o[j] / variance if variance > 0 else INFINITY)
    return least, greatest, drift


def stack(cnp.ndarray squares, cnp.ndarray parts, cnp.ndarray rows):
    """Reflect rows into a triangle. Returns its new column squares and (high, low) parts."""
    cdef int64_t n_pivots = parts.shape[1], width = parts.shape[2], count = rows.shape[0]
    cdef cnp.ndarray sums = np.concatenate([np.zeros(GD_COLUMN_SQUARES), squares, parts.ravel()])
    cdef double *at = writable(sums, GD_COLUMN_SQUARES + (1 + 2 * n_pivots) * width)
    rows = checked(rows, count * width)
    cdef const double *new = start_of(rows)
    cdef int64_t top
    cdef c_bool ok
    for top in range(0, count, 128):
        with nogil:
            ok = gd_active.stack(n_pivots, width, at, new + top * width, min(128, count - top))
        check(GDCORE_OK if ok else GDCORE_NO_MEMORY)
        PyErr_CheckSignals()
    return split_triangle(sums, n_pivots, width)


cdef tuple split_triangle(cnp.ndarray sums, int64_t n_pivots, int64_t width):
    cdef int64_t head = GD_COLUMN_SQUARES + width
    return sums[head - width:head], sums[head:].reshape(2, n_pivots, width)

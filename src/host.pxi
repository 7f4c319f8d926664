# What the C code asks of Python: signals, BLAS, and a place to keep an exception meanwhile.

cdef object raised = threading.local()
cdef const gd_blas *blas_table = NULL


cdef gd_status keep(error) noexcept:
    """End the native call that is running; `check` then raises the error."""
    raised.error = error
    return GDCORE_INTERRUPTED


cdef int check(gd_status status) except -1:
    if status == GDCORE_INTERRUPTED:
        raise vars(raised).pop("error")
    if status == GDCORE_NO_MEMORY:
        raise MemoryError("gdcore could not allocate its work space")
    return 0


cdef c_bool signal_raised() noexcept with gil:
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        keep(error)
        return True
    return False


cdef const gd_blas *load_blas() noexcept nogil:
    global blas_table
    if not blas_table:
        with gil:
            try:
                blas_table = <const gd_blas *>PyCapsule_Import("_gdcore_blas.table", 0)
            except BaseException as error:
                keep(error)
    return blas_table

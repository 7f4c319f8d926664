# Sizes at which this layer changes route. Tests lower them, to reach each route on small data.

cdef class Thresholds:
    cdef public int blas_columns, threaded_columns, few_right_sides, symv_columns, target_batch

    def __cinit__(self):
        self.blas_columns = 1280  # from here, packing costs little beside syrk
        # Threaded LAPACK leaves its threads spinning, which slows the next pass more than it saves.
        self.threaded_columns = 600
        self.few_right_sides = 16  # are solved one at a time, for the same reason
        self.symv_columns = 12  # fewer do not repay a call to BLAS
        self.target_batch = 512  # bounds the panel of a moments pass


cdef Thresholds limits = Thresholds()
thresholds = limits

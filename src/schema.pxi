# What is known of a source without reading it.

cdef tuple SCHEMA_FIELDS = ("n_rows", "n_columns", "n_targets", "n_stored", "read_cost",
                            "has_flat_target", "feature_labels", "target_labels", "is_table",
                            "can_reread", "is_coded")


cdef class Schema:
    """Sizes, labels and sparsity. It never changes: a source replaces it on learning more."""

    cdef readonly object n_rows  # None, or an estimate, until a pass has counted them
    cdef readonly int64_t n_columns, n_targets
    cdef readonly object n_stored  # values of a sparse X
    cdef readonly double read_cost  # of a value, relative to row-major float64 in memory
    cdef readonly bint has_flat_target  # y was one-dimensional
    cdef readonly object feature_labels, target_labels
    cdef readonly bint is_table  # all the rows are at hand at once
    cdef readonly bint can_reread
    cdef readonly bint is_coded  # the values that are stored are dense numbers and codes

    def __init__(self, n_rows, n_columns, n_targets, n_stored=None, read_cost=1.0,
                 has_flat_target=True, feature_labels=None, target_labels=None, is_table=True,
                 can_reread=True, is_coded=False):
        self.n_rows, self.n_columns, self.n_targets = n_rows, n_columns, n_targets
        self.n_stored, self.read_cost, self.has_flat_target = n_stored, read_cost, has_flat_target
        self.feature_labels, self.target_labels = feature_labels, target_labels
        self.is_table, self.can_reread, self.is_coded = is_table, can_reread, is_coded

    def replace(self, **changes):
        """A copy with other values for some fields."""
        return Schema(**{name: getattr(self, name) for name in SCHEMA_FIELDS} | changes)

    @property
    def is_wide(self):
        """Whether the rows are at hand and fewer than the columns.

        Filled in, even sparse rows then take less room than a square of the columns would.
        """
        return self.is_table and <int64_t>(self.n_rows or 0) < self.n_columns

    cdef gd_shape shape(self) except *:
        return gd_shape(self.n_rows or INFINITY, self.n_columns, self.n_targets,
                        -1 if self.n_stored is None else self.n_stored, self.read_cost, self.is_coded)

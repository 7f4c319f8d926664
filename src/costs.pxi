# The cost model of solve/costs.c, and the sizes at which the native code changes route.

cdef class Thresholds:
    """Tests lower these, to reach each route on small data."""

    def __dir__(self):
        return list(<dict>gd_limits)

    def __getattr__(self, name):
        limits = <dict>gd_limits
        if name not in limits:
            raise AttributeError(name)
        return limits[name]

    def __setattr__(self, name, value):
        global gd_limits
        gd_limits = <dict>gd_limits | {name: value}


thresholds = Thresholds()


def gradient_cost(Schema schema not None, int64_t n_targets):
    """One gradient pass, in multiply-adds for each row."""
    cdef gd_shape shape = schema.shape()
    return gd_gradient_cost(&shape, n_targets)


def moments_cost(Schema schema not None, bint rough=False):
    """One pass for the Gram matrix, and its Cholesky factorisation."""
    cdef gd_shape shape = schema.shape()
    return gd_moments_cost(&shape, rough)


def prefers_rough(Schema schema not None, double accuracy=1):
    """Whether float32 products save more than the correcting passes cost."""
    cdef gd_shape shape = schema.shape()
    return gd_prefers_rough(&shape, accuracy)

# The descent loop, and the three kinds of surface that it can run on.

cdef class Surface:
    """Gives the sums of gdcore.h at any parameters."""

    cdef int64_t d, n_targets

    cdef gdcore_status evaluate(self, const double *parameters, double *sums) noexcept nogil:
        return GDCORE_NOT_FINITE


cdef class StreamedSurface(Surface):
    """One fused read of the rows for each evaluation."""

    cdef Rows rows
    cdef cnp.ndarray shift
    cdef gd_task task

    def __cinit__(self, Rows rows not None, cnp.ndarray shift):
        self.rows, self.d, self.n_targets = rows, rows.d, rows.n_targets
        self.shift = checked(shift, rows.d + rows.n_targets)
        self.task = rows.block.task
        self.task.n_targets = rows.n_targets
        self.task.rows.shift = start_of(self.shift)

    cdef gdcore_status evaluate(self, const double *parameters, double *sums) noexcept nogil:
        self.task.parameters = parameters
        return gd_run(GD_GRADIENT, &self.task, self.rows.block.n_threads, sums)


cdef class QuadraticSurface(Surface):
    """O(d^2) work on centred moments. `means` are those of the columns that the parameters see."""

    cdef cnp.ndarray products, squares, means
    cdef double weight

    def __cinit__(self, cnp.ndarray products not None, cnp.ndarray squares not None,
                  cnp.ndarray means not None, double weight):
        cdef int64_t d = products.shape[0], width = products.shape[1]
        self.products, self.weight = checked(products, d * width), weight
        self.squares, self.means = checked(squares, width), checked(means, width)
        self.d, self.n_targets = d, width - d

    cdef gdcore_status evaluate(self, const double *parameters, double *sums) noexcept nogil:
        cdef double *products = <double *>cnp.PyArray_DATA(self.products)
        cdef const double *squares = <double *>cnp.PyArray_DATA(self.squares)
        cdef const double *means = <double *>cnp.PyArray_DATA(self.means)
        cdef int64_t d = self.d, n_targets = self.n_targets, width = d + n_targets
        cdef int64_t n_parameters = 1 + d, size = gd_sums_per_target(d)
        cdef double *coef = <double *>parameters + 1
        cdef double *gradient = sums + GDCORE_GRADIENT + 1
        cdef double bias, total, cross
        cdef int64_t t, i, j

        if n_targets > 1 or d >= gd_limits.symv_columns:
            if not load_blas():
                return GDCORE_INTERRUPTED
            load_blas().multiply(products, d, width, coef, n_parameters, n_targets, gradient, size)
        else:
            for i in range(d):
                total = 0
                for j in range(d):
                    total += products[i * width + j] * coef[j]
                gradient[i] = total

        for t in range(n_targets):
            bias, total = parameters[t * n_parameters] - means[d + t], squares[d + t]
            for j in range(d):
                bias += means[j] * coef[j]
            for j in range(d):
                cross = products[j * width + d + t]
                total += coef[j] * (gradient[j] - 2 * cross)
                gradient[j] += self.weight * bias * means[j] - cross
            if -INFINITY < total < 0:  # by rounding
                total = 0
            sums[<int>GDCORE_SQUARES] = total + self.weight * bias * bias
            sums[<int>GDCORE_WEIGHT] = self.weight
            sums[<int>GDCORE_GRADIENT] = self.weight * bias
            coef, gradient, sums = coef + n_parameters, gradient + size, sums + size
        return GDCORE_OK


cdef class CalledSurface(Surface):
    """A Python function from parameters to sums, for rows that come in blocks."""

    cdef object function

    def __cinit__(self, function, int64_t d, int64_t n_targets):
        self.function, self.d, self.n_targets = function, d, n_targets

    cdef gdcore_status evaluate(self, const double *parameters, double *sums) noexcept nogil:
        cdef int64_t size = self.n_targets * gd_sums_per_target(self.d)
        with gil:
            try:
                copy = new_matrix(self.n_targets, 1 + self.d)
                memcpy(start_of(copy), parameters, self.n_targets * (1 + self.d) * sizeof(double))
                result = checked(self.function(copy), size)
                memcpy(sums, start_of(result), size * sizeof(double))
            except BaseException as error:
                return <gdcore_status>keep(error)
        return GDCORE_OK


cdef gdcore_status evaluate_surface(void *surface, const double *parameters,
                                    double *sums) noexcept nogil:
    return (<Surface>surface).evaluate(parameters, sums)


cdef class Descent:
    """A gdcore_descent that owns its arrays."""

    cdef gdcore_descent state
    cdef Surface surface
    cdef list owners
    cdef readonly cnp.ndarray parameters, sums

    def __cinit__(self, Surface surface not None, cnp.ndarray parameters not None, rates,
                  cost_factors,
                  penalties, means, scales, floors):
        cdef int64_t width = 1 + surface.d, n_targets = surface.n_targets
        self.surface, self.parameters = surface, parameters
        self.sums = new_matrix(n_targets, gd_sums_per_target(surface.d))
        self.owners = []
        self.state.n_targets, self.state.n_columns = n_targets, surface.d
        self.state.parameters = writable(parameters, n_targets * width)
        self.state.sums = start_of(self.sums)
        self.state.rates = self.keep(rates, width)
        self.state.penalties = self.keep(penalties, width)
        self.state.means, self.state.scales = self.keep(means, width), self.keep(scales, width)
        self.state.cost_factors = self.keep(cost_factors, n_targets)
        self.state.floors = self.keep(floors, n_targets)

    cdef double *keep(self, cnp.ndarray array, int64_t size) except? NULL:
        array = checked(array, size)
        self.owners.append(array)
        return start_of(array)

    def run(self, int64_t max_steps, double threshold=0, double delta=0, double largest_rise=0,
            bint record_path=False):
        """Returns why the loop ended, the cost after each step and, if recorded, the parameters."""
        cdef cnp.ndarray costs = new_vector(max_steps)
        shape = max_steps, *np.shape(self.parameters)
        cdef cnp.ndarray path = np.empty(shape) if record_path else None
        cdef int64_t before = self.state.n_steps
        cdef gdcore_status status
        self.state.costs, self.state.path = start_of(costs), start_of(path)
        self.state.threshold = threshold
        self.state.delta = delta
        self.state.largest_rise = largest_rise
        with nogil:
            status = gd_take_steps(evaluate_surface, <void *>self.surface, &self.state, max_steps)
        check(status)
        taken = self.state.n_steps - before
        event = (None, "settled", "flat", "rose", "overflow")[status]
        return event, costs[:taken], path[:taken] if record_path else None

    @property
    def n_steps(self):
        return self.state.n_steps

    @property
    def cost(self):
        return self.state.cost

    @property
    def relative_gradient(self):
        return self.state.relative_gradient

"""`lstsq`, in the shapes and types of NumPy's."""

from typing import Any

import numpy as np

from _gdcore import FACTOR_ACCURACY
from gdcore import _options
from gdcore._errors import quietly
from gdcore._solvers.closed_form import closed_form
from gdcore._solvers.problem import Problem
from gdcore._solvers.singular import singular_values
from gdcore._solvers.stopping import warn_if_short
from gdcore._sources.opening import open_source
from gdcore._typing import Array

Answer = tuple[Array, Array, int, Array]

THROUGH_ORIGIN = _options.objective(0.0, False)


def lstsq(a: Any, b: Any, rcond: float | None = None) -> Answer:
    """Solve ``a @ x = b`` by least squares, in place of `numpy.linalg.lstsq`.

    Parameters
    ----------
    a : array of shape (m, n)
    b : array of shape (m,) or (m, k)
    rcond : float, optional
        As for `fit`: it applies to columns scaled to unit norm, so their units cannot change the
        rank. A negative value means the default.

    Returns
    -------
    x : ndarray of shape (n,) or (n, k)
        Among tied solutions, the shortest.
    residuals : ndarray of shape (1,), (k,) or (0,)
        The sum of squared residuals for each column of `b`; empty unless ``rank == n < m``.
    rank : int
    s : ndarray of shape (min(m, n),)
        The singular values of `a`, largest first.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the shapes do not match, or a value is not finite.

    Examples
    --------
    >>> lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])[0]
    array([1., 2.])
    """
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim != 2 or not 1 <= b.ndim <= 2 or len(a) != len(b):
        raise np.linalg.LinAlgError(
            f"a must have shape (m, n), and b (m,) or (m, k); got {a.shape} and {b.shape}"
        )
    types = a.dtype.char + b.dtype.char
    if types == "dd":
        return _real(a, b, rcond)
    is_complex = "c" in a.dtype.kind + b.dtype.kind
    x, residuals, rank, s = (_complex if is_complex else _real)(a, b, rcond)
    if types.lower() == "ff":
        return x.astype(min(types)), residuals.astype("f"), rank, s.astype("f")
    return x, residuals, rank, s


def _real(a: Array, b: Array, rcond: float | None) -> Answer:
    objective = THROUGH_ORIGIN
    if rcond is not None and not rcond < 0:
        objective = _options.objective(0.0, False, float(rcond))
    if not (a.size and b.size):
        return _without_values(a, b, rcond)
    try:
        return Problem(open_source(a, b, None, None), objective).solve(_solve)
    except ValueError as error:
        raise np.linalg.LinAlgError(f"With X for a and y for b: {error}") from None


def _solve(problem: Problem) -> Answer:
    solution, schema = closed_form(problem, None, FACTOR_ACCURACY), problem.source.schema
    if not solution.converged:
        warn_if_short("lstsq", solution.stop_reason, solution.n_iter)
    parameters, rank = problem.units.parameters(solution.parameters), solution.rank or 0
    squares = problem.units.squares(solution.residual_squares)
    return (
        parameters[0, 1:] if schema.has_flat_target else parameters[:, 1:].T.copy(),
        squares if rank == schema.n_columns != schema.n_rows else squares[:0],
        rank,
        singular_values(problem, solution.solver),
    )


def _complex(a: Array, b: Array, rcond: float | None) -> Answer:
    """The real problem of twice the size has each singular value twice."""
    for name, values in (("a", a), ("b", b)):
        if len(bad := np.argwhere(~np.isfinite(values))):
            raise np.linalg.LinAlgError(f"{name} is not finite at {bad[0].tolist()}")
    a = a.astype(np.result_type(a, np.complex64))
    A = np.block([[a.real, -a.imag], [a.imag, a.real]])
    x, residuals, rank, s = _real(A, np.concatenate([b.real, b.imag]), rcond)
    return x[: a.shape[1]] + 1j * x[a.shape[1] :], residuals, rank // 2, s[::2].copy()


@quietly
def _without_values(a: Array, b: Array, rcond: float | None) -> Answer:
    x = np.zeros((a.shape[1], *b.shape[1:]))
    if a.size:
        return x, np.empty(0), *_real(a, np.zeros(len(a)), rcond)[2:]
    squares = np.square(b, dtype=np.float64).sum(0).reshape(-1)
    return x, squares if len(a) else squares[:0], 0, np.empty(0)

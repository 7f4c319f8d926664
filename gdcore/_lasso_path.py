"""`lasso_path`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gdcore import _options
from gdcore._kinks import with_kinks
from gdcore._lasso.designs import design_for
from gdcore._lasso.fit import PATH_TOL, fit_path, greatest_multiple
from gdcore._result import Result
from gdcore._solvers.problem import Problem
from gdcore._sources.intake import Intake
from gdcore._sources.opening import fitting_columns, open_source, require_columns

N_PENALTIES = 100


def lasso_path(
    X: Any,
    y: Any,
    l1s: Any = None,
    *,
    sample_weight: Any = None,
    ridge: Any = 0.0,
    bounds: Any = None,
    fit_intercept: bool = True,
    rcond: float | None = None,
    categorical: Sequence[str] = (),
    missing: str = "raise",
    tol: float = PATH_TOL,
    max_iter: int | None = None,
    n_threads: int | None = None,
) -> list[Result]:
    """Fit many L1 penalties, each from the solution for the one above it.

    Parameters
    ----------
    X, y, sample_weight, ridge, bounds, fit_intercept, rcond, categorical, missing, n_threads
        As for `fit`.
    l1s : sequence of float, optional
        By default 100, evenly spaced in their logarithms. They fall from the least that leaves
        every coefficient zero to a thousandth of it; to a hundredth, with more columns than rows.
    tol : float
        Bound on the estimated relative error of the scaled coefficients.
    max_iter : int, optional
        The most steps for each penalty: 10,000.

    Returns
    -------
    list of Result
        One for each penalty, in order. Each has its own as `l1`.

    Examples
    --------
    >>> [fit.coef for fit in lasso_path([1, 1], [2, 2], [8, 4], fit_intercept=False)]
    [array([0.]), array([1.])]
    """
    if l1s is not None:
        if np.ndim(l1s) != 1:
            raise ValueError(f"l1s must be a sequence of numbers; got {l1s!r}")
        l1s = np.array([_options.number("each of l1s", l1, zero_allowed=True) for l1 in l1s])
    objective = with_kinks(_options.objective(ridge, fit_intercept, rcond), 1.0, bounds)
    options = _options.options(tol=tol, max_iter=max_iter)
    intake = Intake.of(fit_intercept, categorical, missing, None, None)
    source = require_columns(open_source(X, y, sample_weight, n_threads, intake=intake))

    def solve(problem: Problem) -> list[Result]:
        if l1s is not None:
            return fit_path(problem, l1s) if len(l1s) else []
        design, last = design_for(problem, N_PENALTIES), 1e-2 if source.schema.is_wide else 1e-3
        shares = last ** np.linspace(0, 1, N_PENALTIES)
        return fit_path(problem, greatest_multiple(problem, design) * shares, design)

    path = Problem(source, fitting_columns(ridge, objective, source.schema), options).solve(solve)
    for result in path:
        result.n_dropped = source.n_dropped
    return path

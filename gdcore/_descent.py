"""`gradient_descent` and `loss_and_gradient`."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from _gdcore import FAMILIES, as_parameters, cost_factor
from gdcore import _options
from gdcore._families import family_gradient, require_one_target, with_offset
from gdcore._result import Result
from gdcore._solvers.constant import find_constant
from gdcore._solvers.descent import DescentOptions, descend
from gdcore._solvers.diagnostics import examine
from gdcore._solvers.problem import Problem
from gdcore._solvers.stopping import StoppingRule, warn_if_short
from gdcore._sources.base import require_weight
from gdcore._sources.inputs import as_parameter
from gdcore._sources.intake import Intake
from gdcore._sources.labels import in_column_order
from gdcore._sources.opening import as_coefficients, fitting_columns, open_source, require_columns
from gdcore._typing import Array


def gradient_descent(
    X: Any,
    y: Any,
    *,
    learning_rate: float | str = "auto",
    cost: str = "mse",
    n_steps: int | None = None,
    delta: float | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    coef_init: Any = None,
    intercept_init: Any = None,
    rng: Any = None,
    sample_weight: Any = None,
    ridge: Any = 0.0,
    fit_intercept: bool = True,
    rcond: float | None = None,
    precompute: bool | str = "auto",
    fallback: bool = True,
    record_path: bool = False,
    callback: Callable[[Result], Any] | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
) -> Result:
    """Fit by gradient descent, moving all parameters at once in each step.

    Parameters
    ----------
    X, y, sample_weight, ridge, fit_intercept, rcond, callback, progress, n_threads
        As for `fit`.
    learning_rate : float or "auto"
        A number runs the textbook recurrence on the data as given, and never falls back. "auto"
        centres and scales the columns on the fly, and takes its step from the largest curvature.
    cost : {"mse", "sse", "half_sse"}
        Σr²/2n, Σr² or Σr²/2. With weights, n is their sum. All three have the same minimum.
    n_steps : int, optional
        Take exactly this many steps, with no stopping rule and no fallback.
    delta : float, optional
        Stop when a step changes the cost by less than this. No fallback.
    tol : float, optional
        Bound on the estimated relative error of the scaled coefficients: 1e-10.
    max_iter : int, optional
        10,000.
    coef_init, intercept_init : array or "random", optional
        Zeros by default, except that the automatic rate starts at the best intercept.
    rng : int or numpy.random.Generator, optional
        Source of the standard normal values that "random" asks for.
    precompute : bool or "auto"
        False reads X once a step. True reads it once, then takes the same steps on its moments.
    fallback : bool
        Whether the closed form finishes a descent that would stall, run out of steps or meet
        dependent columns. If not, the last iterate comes back with a `ConvergenceWarning`.
    record_path : bool
        Keep every iterate in `Result.path`.

    Returns
    -------
    Result

    Raises
    ------
    DivergenceError
        If the rate is too large. It names the largest stable one. With `n_steps` this is only a
        warning, unless values overflow.

    Examples
    --------
    >>> step = gradient_descent(
    ...     [1, 2], [2, 3], learning_rate=0.1, cost="half_sse", n_steps=1, coef_init=[-1]
    ... )
    >>> round(step.intercept, 12), step.coef.round(12)
    (0.8, array([0.3]))
    """
    rule = StoppingRule.checked(tol, max_iter, n_steps, delta)
    rate = _options.number_or_auto("learning_rate", learning_rate)
    is_auto = isinstance(precompute, str) and _options.choice(
        "precompute", precompute, ["auto", True, False]
    )
    objective = _options.objective(ridge, fit_intercept, rcond, cost)
    shared = _options.options("gd", None, tol, max_iter, None, fallback, callback, progress)
    if intercept_init is not None and not fit_intercept:
        raise ValueError("intercept_init needs fit_intercept=True")

    intake = Intake.of(fit_intercept)
    source = require_columns(open_source(X, y, sample_weight, n_threads, intake=intake))
    source.progress = shared.progress
    is_random = isinstance(coef_init, str) or isinstance(intercept_init, str)
    generator = np.random.default_rng(rng) if is_random else None
    coef_init = in_column_order("coef_init", coef_init, source.schema.feature_labels)
    coef_init = _start("coef_init", coef_init, (source.n_targets, source.n_columns), generator)
    problem = Problem(
        source,
        fitting_columns(ridge, objective, source.schema),
        replace(shared, coef_init=coef_init),
    )
    options = DescentOptions(
        rule,
        rate,
        _start("intercept_init", intercept_init, (source.n_targets,), generator),
        None if is_auto else _options.flag("precompute", precompute),
        _options.flag("record_path", record_path),
    )

    def solve(problem: Problem) -> Result:
        if callback:  # which is shown R² too
            find_constant(problem)
        solution = descend(problem, options)
        examine(problem, solution)
        return problem.result(solution)

    result = problem.solve(solve)
    if not result.converged:
        warn_if_short("descent", result.stop_reason, result.n_iter, ", or call gdcore.fit")
    return result


def loss_and_gradient(
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any = 0.0,
    *,
    cost: str = "mse",
    family: str = "gaussian",
    offset: Any = None,
    sample_weight: Any = None,
    ridge: Any = 0.0,
    n_threads: int | None = None,
) -> tuple[float, Array, Any]:
    """Evaluate the cost and its gradient, from one read of X.

    Parameters
    ----------
    X, y, sample_weight, ridge, n_threads
        As for `fit`.
    coef : array of shape (d,) or (targets, d)
    intercept : float or array of shape (targets,)
    cost : {"mse", "sse", "half_sse"}
    family : {"gaussian", "binomial", "poisson", "gamma"}
        Its deviance takes the place of the squared error. The binomial family has the logit link,
        and the last two have the log link. They take one target.
    offset : array of shape (n,), optional
        Added to ``X @ coef + intercept``.

    Returns
    -------
    loss : float
    coef_gradient : ndarray of shape (d,) or (targets, d)
    intercept_gradient : float or ndarray of shape (targets,)

    Examples
    --------
    >>> loss_and_gradient([1, 2], [2, 3], [-1], cost="half_sse")
    (17.0, array([-13.]), -8.0)
    """
    objective = _options.objective(ridge, True, None, cost)
    has_link = _options.choice("family", family, FAMILIES) != "gaussian"
    source = open_source(X, with_offset(X, y, offset, family), sample_weight, n_threads)
    schema = source.schema
    if has_link:
        require_one_target(schema.has_flat_target or offset is not None, family)
        schema = schema.replace(n_targets=1, has_flat_target=True)
    coef = as_coefficients("coef", coef, schema)
    if not (isinstance(intercept, float) and math.isfinite(intercept)):
        intercept = as_parameter("intercept", intercept, coef.shape[:1])

    parameters = as_parameters(coef, intercept)
    if has_link:
        sums = family_gradient(source, family, parameters)
    else:
        sums = source.gradient(parameters, None)
    require_weight(weight := sums.item(1))
    factor, is_flat = cost_factor(cost, weight), schema.has_flat_target
    loss = sums.item(0) if is_flat else float(sums[:, 0].sum())
    if objective.is_penalised:
        ridge = fitting_columns(ridge, objective, source.schema).ridge
        loss += float(np.vdot(ridge * coef, coef))
        sums[:, 3:] += ridge * coef
    sums *= 2 * factor
    if is_flat:
        return factor * loss, sums[0, 3:], sums.item(2)
    return factor * loss, sums[:, 3:], sums[:, 2]


def _start(name: str, value: Any, shape: tuple[int, ...], generator: Any) -> Array | None:
    if isinstance(value, str):
        is_random = _options.choice(name, value, ["random", "zeros"]) == "random"
        return generator.standard_normal(shape) if is_random else np.zeros(shape)
    return None if value is None else as_parameter(name, value, shape)

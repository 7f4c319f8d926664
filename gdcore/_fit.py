"""`fit` and its relatives: validate once, choose a method, and report."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from _gdcore import Objective
from gdcore import _options
from gdcore._accumulator import Accumulator
from gdcore._choice import solver_for
from gdcore._effects import factor_names
from gdcore._kinks import with_kinks
from gdcore._machine import thread_count
from gdcore._options import COV_TYPES, Options
from gdcore._progress import Progress
from gdcore._result import Result
from gdcore._solvers.problem import Problem
from gdcore._solvers.ridge_path import decompose
from gdcore._sources.base import Source
from gdcore._sources.chunks import Chunks
from gdcore._sources.intake import PLAIN, Intake
from gdcore._sources.labels import series_name
from gdcore._sources.opening import as_coefficients, fitting_columns, open_source, require_columns

READ_AGAIN = (
    "must read the rows again, and an iterator can be read only once. Pass a list, or a function "
    "that returns a fresh iterator."
)


def fit(
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    ridge: Any = 0.0,
    l1: Any = 0.0,
    bounds: Any = None,
    fit_intercept: bool = True,
    rcond: float | None = None,
    categorical: Sequence[str] = (),
    missing: str = "raise",
    absorb: Any = None,
    method: str = "auto",
    cov_type: str | None = None,
    clusters: Any = None,
    lags: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    coef_init: Any = None,
    fallback: bool = True,
    callback: Callable[[Result], Any] | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
) -> Result:
    """Minimise ``sum(w * (X @ coef + intercept - y)**2) + sum(ridge * coef**2 + l1 * abs(coef))``.

    Parameters
    ----------
    X : array, sparse matrix, frame or Dask collection of shape (n, d) or (n,)
        One row for each sample. It is never changed. A frame's text and categorical columns become
        levels, each measured against the first.
    y : array of shape (n,) or (n, targets)
    sample_weight : array of shape (n,), optional
        A weight acts as that many copies of its row.
    ridge : float or array of shape (d,)
        scikit-learn's `alpha`, or one for each column. The intercept is not penalised.
    l1 : float or array of shape (d,)
        The lasso's penalty, which sets coefficients to exactly zero. It is ``2 * sum(w) * alpha``
        for scikit-learn's `Lasso`.
    bounds : (lower, upper), optional
        Limits on `coef`. Each is a number, None, or an array of shape (d,).
    fit_intercept : bool
    rcond : float, optional
        A direction of the centred columns, scaled to unit norm, is dependent if its singular value
        is below this. By default 1e-11, or 1e-5 for float32 data, and nothing for whole numbers.
    categorical : str or sequence of str
        Further columns of a frame to code as levels.
    missing : {"raise", "drop"}
        What to do with a row that has a missing value. Those dropped are counted in `n_dropped`.
    absorb : array of shape (n,), str, or a list or frame of several such, optional
        Each row's level of a factor, or the name of the column of X that holds it. Every level
        gets an effect of its own, which takes the place of the intercept and is never penalised.
    method : {"auto", "closed_form", "cg", "gd"}
        "auto" takes the quickest route to the answer.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}, optional
        Also compute standard errors of this kind, and the covariance.
    clusters : array of shape (n,), str, or a list or frame of two such, optional
        For "cluster": a label for each row, or the name of the column of X that holds them.
    lags : int, optional
        For "HAC": how many rows apart errors may be correlated. By default 4 (n / 100)^(2/9).
    tol : float, optional
        Bound on the estimated relative error of the scaled coefficients: 1e-12, or 1e-10 for "gd".
    max_iter : int, optional
        The most steps of "cg", "gd" or the search for an active set: 10,000.
    coef_init : array shaped like `coef`, optional
        Where those steps start.
    fallback : bool
        Whether the closed form finishes what "cg" or "gd" cannot. If not, the last iterate
        comes back with a `ConvergenceWarning`.
    callback : callable, optional
        Called with a `Result` after each step. A true return value stops the fit.
    progress : bool, optional
        Show a progress bar. By default, one appears on a terminal after two seconds.
    n_threads : int, optional
        Threads for gdcore's own kernels. By default, OpenMP's limit within the CPU quota.

    Returns
    -------
    Result
        Among tied solutions, the one with the shortest `coef`.

    Raises
    ------
    ValueError, TypeError
        For bad input, naming the argument and any bad value's row and column.

    Examples
    --------
    >>> fit([1, 2], [2, 3], fit_intercept=False).coef
    array([1.6])
    """
    objective = with_kinks(_options.objective(ridge, fit_intercept, rcond), l1, bounds)
    options = _options.options(
        method, cov_type, tol, max_iter, coef_init, fallback, callback, progress, lags
    )
    intake, labels = Intake.of(fit_intercept, categorical, missing, clusters, absorb), None
    if cov_type or intake is not PLAIN or objective.kinks:
        _options.check_inference(objective, options, clusters is not None, absorb is not None)
        labels = {"clusters": clusters, "absorb": absorb}
    source = open_source(X, y, sample_weight, n_threads, None, None, intake, labels)
    factors = None if absorb is None else factor_names(absorb)
    result = _fit(source, ridge, objective, options, factors)
    if type(y) is not np.ndarray:
        result.target_name = series_name(y)
    if type(X) is not np.ndarray and not result.feature_names and (name := series_name(X)):
        result.feature_names = (name,)
    return result


def _fit(
    source: Source,
    ridge: Any,
    objective: Objective,
    options: Options,
    factors: Sequence[str | None] | None,
) -> Result:
    """`factors` has the names of any fixed effects."""
    if options.progress is not None:
        source.progress = options.progress
    if options.coef_init is not None:
        coef_init = as_coefficients("coef_init", options.coef_init, source.schema)
        options = replace(options, coef_init=coef_init)
    if factors is not None:
        objective = objective.replace(fit_intercept=True)
    objective = fitting_columns(ridge, objective, source.schema)
    solver = solver_for(objective)
    if factors is not None:
        from gdcore._solvers.absorption import fit_absorbed

        solver = partial(fit_absorbed, factors, solver)
    result = Problem(source, objective, options).solve(solver)
    result.n_dropped = source.n_dropped
    return result


def fit_chunks(
    chunks: Iterable[Any] | Callable[[], Iterable[Any]],
    *,
    categorical: Sequence[str] = (),
    missing: str = "raise",
    absorb: str | Sequence[str] | None = None,
    clusters: str | Sequence[str] | None = None,
    n_threads: int | None = None,
    **options: Any,
) -> Result:
    """Fit rows that arrive in chunks, holding one chunk at a time.

    Parameters
    ----------
    chunks : iterator, sequence or callable
        Gives ``(X, y)`` or ``(X, y, sample_weight)``. An iterator is read once, with the accuracy
        of a QR solver. A sequence, or a function that returns a fresh iterator, can be read
        again: it gets the answer of `fit`, and allows descent and robust standard errors.
    categorical, missing
        As for `fit`. Levels take a pass of their own, so an iterator cannot have any.
    absorb : str or sequence of str, optional
        The columns of X that hold the levels of fixed effects.
    clusters : str or sequence of two str, optional
        The columns of X that hold the labels for ``cov_type="cluster"``. Without it, each chunk
        brings its own, as ``(X, y, sample_weight, clusters)``.
    n_threads : int, optional
    **options
        Those of `fit`, except `sample_weight`.

    Returns
    -------
    Result
    """
    threads = thread_count(n_threads)
    check_option_names(options)
    intake = Intake.of(options.get("fit_intercept", True), categorical, missing, clusters, absorb)
    for name, columns in intake.label_columns.items():
        if not columns:
            raise TypeError(f"for chunks, {name} must name columns of X")
    if options.get("cov_type") == "cluster" and clusters is None:
        intake = intake._replace(clusters=())
    if callable(chunks):
        return fit_source(lambda: Chunks(chunks, threads, None, intake), intake, **options)
    if not isinstance(chunks, Iterable):
        raise TypeError(f"chunks must be an iterable of (X, y), or a function; got {chunks!r}")
    if not isinstance(chunks, Iterator):
        again = partial(Chunks, lambda: chunks, threads, None, intake)
        return fit_source(again, intake, **options)

    def read_once() -> Source:
        for name, refused in (("method", ("gd", "cg")), ("cov_type", COV_TYPES[2:])):
            if options.get(name) in refused:
                raise ValueError(f"{name}={options[name]!r} {READ_AGAIN}")
        if intake.categorical or intake.absorb:
            raise ValueError(f"{'absorb' if intake.absorb else 'categorical'} {READ_AGAIN}")
        accumulator, n_dropped = Accumulator(n_threads=n_threads), 0
        with Progress(options.get("progress"), "reading", "rows", None) as progress:
            for index, chunk in enumerate(chunks):
                table = accumulator._add(chunk, f"chunk {index}", intake._replace(categorical=None))
                progress.advance(table.n_rows)
                n_dropped += table.n_dropped
        source = accumulator._source()
        source.n_dropped = n_dropped
        return source

    return fit_source(read_once, intake, **options)


def check_option_names(options: dict[str, Any]) -> None:
    """Refuse what `fit_source` would, without naming it."""
    known = ["ridge", "l1", "bounds", "fit_intercept", "rcond"]
    known += [field.name for field in fields(Options)]
    for name in options.keys() - known:
        raise TypeError(
            f"there is no option {name!r} here; those shared with `fit` are {', '.join(known)}"
        )


def fit_source(
    open_rows: Callable[[], Source],
    intake: Intake,
    ridge: Any = 0.0,
    l1: Any = 0.0,
    bounds: Any = None,
    fit_intercept: bool = True,
    rcond: float | None = None,
    **given: Any,
) -> Result:
    """Check the options before touching the rows, which may be readable only once; then fit."""
    objective = with_kinks(_options.objective(ridge, fit_intercept, rcond), l1, bounds)
    options = _options.options(**given)
    _options.check_inference(objective, options, intake.clusters is not None, bool(intake.absorb))
    return _fit(open_rows(), ridge, objective, options, intake.absorb)


def ridge_path(
    X: Any,
    y: Any,
    ridges: Any,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    rcond: float | None = None,
    n_threads: int | None = None,
) -> list[Result]:
    """Fit any number of penalties from one pass and one decomposition.

    Parameters
    ----------
    X, y, sample_weight, fit_intercept, rcond, n_threads
        As for `fit`.
    ridges : sequence of float

    Returns
    -------
    list of Result
        One for each penalty, in order, with the accuracy of a QR solver.
    """
    if np.ndim(ridges) != 1:
        raise ValueError(f"ridges must be a sequence of numbers; got {ridges!r}")
    penalties = [_options.number("each of ridges", ridge, zero_allowed=True) for ridge in ridges]
    objective = _options.objective(0.0, fit_intercept, rcond)

    def solve(problem: Problem) -> list[Result]:
        decomposition = decompose(problem)
        return [decomposition.result(ridge) for ridge in penalties]

    source = require_columns(
        open_source(X, y, sample_weight, n_threads, intake=Intake(fit_intercept))
    )
    return Problem(source, objective).solve(solve)

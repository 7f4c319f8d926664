"""The same mathematics in plain NumPy: the tests' oracle and the benchmarks' baseline.

It checks nothing and calls nothing native of gdcore's. X is a 2-D array. Parameters have the
shapes of `gdcore.Result`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Fit(NamedTuple):
    """Parameters and, for descent, the cost at the start and after each step."""

    coef: Array
    intercept: Any
    loss_history: Array | None = None
    n_iter: int = 0


def loss_and_gradient(
    X: Array,
    y: Array,
    coef: Array,
    intercept: Any = 0.0,
    *,
    cost: str = "mse",
    family: str = "gaussian",
    offset: Array | None = None,
    sample_weight: Array | None = None,
    ridge: Any = 0.0,
) -> tuple[float, Array, Any]:
    """Evaluate the cost and its gradient.

    Parameters
    ----------
    X, y, coef, intercept, cost, family, offset, sample_weight, ridge
        As for `gdcore.loss_and_gradient`.

    Returns
    -------
    loss, coef_gradient, intercept_gradient
    """
    n = len(X) if sample_weight is None else float(sample_weight.sum())
    factor = {"mse": 0.5 / n, "sse": 1.0, "half_sse": 0.5}[cost]
    residuals = (X @ coef.T).T
    residuals += np.asarray(intercept)[..., None]
    if offset is not None:
        residuals += offset
    if family == "gaussian":
        residuals -= y.T
    else:
        deviances, residuals = _deviances_and_slopes(family, y, residuals)
    weighted = residuals if sample_weight is None else residuals * sample_weight
    if family == "gaussian":
        loss = np.vdot(weighted, residuals)
    else:
        loss = deviances.sum() if sample_weight is None else deviances @ sample_weight
    gradient = weighted @ X
    if np.any(ridge):
        loss += np.vdot(ridge * coef, coef)
        gradient += ridge * coef
    return factor * float(loss), 2 * factor * gradient, 2 * factor * weighted.sum(-1)


def _deviances_and_slopes(family: str, y: Array, eta: Array) -> tuple[Array, Array]:
    """The slopes are those of half the deviance."""

    def times_log(a: Array) -> Array:
        return a * np.log(np.where(a > 0, a, 1))

    if family == "binomial":
        softplus = np.logaddexp(0, eta)
        return 2 * (softplus - y * eta + times_log(y) + times_log(1 - y)), np.exp(
            eta - softplus
        ) - y
    mean = np.exp(eta)
    if family == "poisson":
        return 2 * (times_log(y) - y * eta - y + mean), mean - y
    return 2 * (y / mean - 1 - np.log(y / mean)), 1 - y / mean


def gradient_descent(
    X: Array,
    y: Array,
    *,
    learning_rate: float | str = "auto",
    cost: str = "mse",
    n_steps: int | None = None,
    delta: float | None = None,
    tol: float = 1e-10,
    max_iter: int = 10_000,
    coef_init: Array | None = None,
    intercept_init: Any = 0.0,
    sample_weight: Array | None = None,
    ridge: Any = 0.0,
    fit_intercept: bool = True,
) -> Fit:
    """Descend, with no fallback. The automatic rate needs columns that are not constant.

    Parameters
    ----------
    X, y, learning_rate, cost, n_steps, delta, tol, max_iter, coef_init, intercept_init, \
sample_weight, ridge, fit_intercept
        As for `gdcore.gradient_descent`.

    Returns
    -------
    Fit
    """
    dtype = np.result_type(X, y, np.float32)
    coef = (
        np.zeros((*y.shape[1:], X.shape[1]), dtype)
        if coef_init is None
        else np.array(coef_init, dtype)
    )
    intercept = np.full(y.shape[1:], intercept_init, dtype)
    rate: Any = learning_rate
    intercept_rate: Any = learning_rate
    x_mean, y_mean = np.zeros(X.shape[1], dtype), np.zeros(y.shape[1:], dtype)

    stops_at_tolerance = n_steps is None and delta is None
    if learning_rate == "auto" or stops_at_tolerance:
        w = np.ones(len(X)) if sample_weight is None else sample_weight
        means = np.average(X, 0, w) * fit_intercept
        curvature = (X - means).T * w @ (X - means) + ridge * np.eye(X.shape[1])
        scale = np.sqrt(curvature.diagonal())
        least, *_, greatest = np.linalg.eigvalsh(curvature / np.outer(scale, scale))[[0, -1]]
        slope = {"mse": 1 / w.sum(), "sse": 2.0, "half_sse": 1.0}[cost]
    if learning_rate == "auto":
        x_mean, y_mean = means, np.average(y, 0, w) * fit_intercept
        X, y, means = X - x_mean, y - y_mean, 0 * means
        rate, intercept_rate = 1 / (greatest * slope * scale**2), 1 / (greatest * slope * w.sum())

    def evaluate() -> tuple[float, Array, Any]:
        return loss_and_gradient(
            X, y, coef, intercept, cost=cost, sample_weight=sample_weight, ridge=ridge
        )

    loss, gradient, intercept_gradient = evaluate()
    history = [loss]
    for _ in range(max_iter if n_steps is None else n_steps):
        if stops_at_tolerance:
            centred = (gradient - np.multiply.outer(intercept_gradient, means)) / scale
            level = fit_intercept * intercept_gradient / np.sqrt(w.sum())
            error = np.hypot(np.linalg.norm(centred, axis=-1), level) / (slope * least)
            if np.all(error <= tol / 2 * np.linalg.norm(coef * scale, axis=-1)):
                break
        coef = coef - rate * gradient
        if fit_intercept:
            intercept = intercept - intercept_rate * intercept_gradient
        loss, gradient, intercept_gradient = evaluate()
        history.append(loss)
        if delta is not None and abs(history[-2] - loss) < delta:
            break
    return Fit(coef, intercept + y_mean - coef @ x_mean, np.array(history), len(history) - 1)


def closed_form(
    X: Array,
    y: Array,
    *,
    sample_weight: Array | None = None,
    ridge: Any = 0.0,
    fit_intercept: bool = True,
) -> Fit:
    """Solve by `numpy.linalg.lstsq` on the centred rows.

    Parameters
    ----------
    X, y, sample_weight, ridge, fit_intercept
        As for `gdcore.fit`.

    Returns
    -------
    Fit
    """
    X, y = np.asarray(X, np.float64), np.asarray(y, np.float64)
    x_mean = np.average(X, 0, sample_weight) * fit_intercept
    y_mean = np.average(y, 0, sample_weight) * fit_intercept
    A, b = X - x_mean, y - y_mean
    if sample_weight is not None:
        A, b = (A.T * np.sqrt(sample_weight)).T, (b.T * np.sqrt(sample_weight)).T
    if np.any(ridge):
        A = np.vstack([A, np.sqrt(ridge) * np.eye(X.shape[1])])
        b = np.concatenate([b, np.zeros((X.shape[1], *y.shape[1:]))])
    coef = np.linalg.lstsq(A, b, rcond=None)[0].T
    return Fit(coef, y_mean - coef @ x_mean)

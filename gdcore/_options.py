"""The options of a fit, and checks that each return a value in the form that the solvers use."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from _gdcore import EXACT_TOL, Objective
from gdcore._errors import keeping_errstate, require_extra

COSTS = ("mse", "sse", "half_sse")
METHODS = ("auto", "gd", "cg", "closed_form")
COV_TYPES = (None, "nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")

DESCENT_TOL = 1e-10
MAX_ITER = 10_000


@dataclass(frozen=True, slots=True)
class Options:
    """How a fit is to be reached and reported."""

    method: str = "auto"
    cov_type: str | None = None
    tol: float = EXACT_TOL
    max_iter: int = MAX_ITER
    coef_init: Any = None  # checked against the source, once that is open
    fallback: bool = True
    callback: Callable[..., Any] | None = None
    progress: bool | None = None
    lags: int | None = None


DEFAULTS = Options()
LEAST_SQUARES = Objective()


def options(
    method: Any = "auto",
    cov_type: Any = None,
    tol: Any = None,
    max_iter: Any = None,
    coef_init: Any = None,
    fallback: Any = True,
    callback: Any = None,
    progress: Any = None,
    lags: Any = None,
) -> Options:
    """The options of `fit`."""
    are_unset = None is cov_type is tol is max_iter is coef_init is callback is progress is lags
    if are_unset and fallback is True and type(method) is str and method == "auto":
        return DEFAULTS
    if progress is not None and (progress := flag("progress", progress)):
        require_extra("progress=True", "progress", "tqdm")
    if lags is not None and cov_type != "HAC":
        raise ValueError(f'lags needs cov_type="HAC"; got cov_type={cov_type!r}')
    return Options(
        choice("method", method, METHODS),
        choice("cov_type", cov_type, COV_TYPES),
        (DESCENT_TOL if method == "gd" else EXACT_TOL) if tol is None else number("tol", tol),
        MAX_ITER if max_iter is None else count("max_iter", max_iter),
        coef_init,
        flag("fallback", fallback) or method == "auto",
        None if callback is None else function("callback", callback),
        progress,
        None if lags is None else count("lags", lags, 0),
    )


def objective(ridge: Any, fit_intercept: Any, rcond: Any = None, cost: Any = "mse") -> Objective:
    """What is minimised."""
    is_plain = fit_intercept is True and rcond is None and cost == "mse"
    if is_plain and type(ridge) is float and ridge == 0:
        return LEAST_SQUARES
    if rcond is not None and (rcond := number("rcond", rcond, zero_allowed=True)) >= 1:
        raise ValueError(f"rcond must be below 1; got {rcond!r}")
    lengths = None
    if type(ridge) is float or not np.ndim(ridge):
        ridge = number("ridge", ridge, zero_allowed=True)
    else:
        ridge = np.array([number("each ridge", value, zero_allowed=True) for value in ridge])
        lengths = np.where(ridge > 0, np.sqrt(ridge), -1.0)  # the penalty decides ties
    return Objective(
        ridge, flag("fit_intercept", fit_intercept), rcond, choice("cost", cost, COSTS), lengths
    )


def check_inference(
    objective: Objective, options: Options, has_clusters: bool = False, absorbs: bool = False
) -> None:
    """Refuse standard errors and methods that cannot be had, and clusters that would go unused."""
    if has_clusters and options.cov_type != "cluster":
        raise ValueError(f'clusters needs cov_type="cluster"; got cov_type={options.cov_type!r}')
    if options.cov_type == "cluster" and not has_clusters:
        raise ValueError('cov_type="cluster" needs clusters, with a label for each row')
    if absorbs and options.callback:
        raise ValueError("callback cannot be used with absorb, since no step has the effects yet")
    if absorbs and options.cov_type in ("HC2", "HC3"):
        raise ValueError(
            f"cov_type={options.cov_type!r} needs each row's leverage, which absorb does not give. "
            'Use "HC1" or "cluster", or name the factors in categorical.'
        )
    if objective.kinks:
        _check_kinks(options)
    if options.cov_type and objective.is_penalised:
        raise ValueError(
            "cov_type needs ridge=0: a penalty biases the coefficients, and no formula gives valid "
            "standard errors for them"
        )


def _check_kinks(options: Options) -> None:
    if options.cov_type:
        raise ValueError(
            "cov_type cannot be used with l1 or bounds: they choose and bias the coefficients, and "
            "no formula gives valid standard errors for them"
        )
    if options.method != "auto":
        raise ValueError(f"method={options.method!r} cannot take l1 or bounds; leave it out")
    if options.callback:
        raise ValueError("callback cannot be used with l1 or bounds; leave it out")


def choice[T](name: str, value: T, allowed: Collection[Any]) -> T:
    """One of a few strings or None."""
    if not (value is None or isinstance(value, str)) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}")
    return value


def flag(name: str, value: Any) -> bool:
    """True or False."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def number(name: str, value: Any, *, zero_allowed: bool = False) -> float:
    """A finite number above zero, or from zero."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} must be a number; got {value!r}")
    result = float(value)
    if not (0 < result < math.inf or (zero_allowed and result == 0)):
        bound = "at least 0" if zero_allowed else "above 0"
        raise ValueError(f"{name} must be finite and {bound}; got {value!r}")
    return result


def number_or_auto(name: str, value: Any) -> float | None:
    """A positive number, or None for "auto"."""
    if isinstance(value, str) and value != "auto":
        raise ValueError(f'{name} must be "auto" or a number; got {value!r}')
    return None if isinstance(value, str) else number(name, value)


def count(name: str, value: Any, least: int = 1) -> int:
    """A whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}; got {value!r}")
    return int(value)


def function(name: str, value: Any) -> Callable[..., Any]:
    """Something that can be called, which will run under NumPy's error settings of this moment."""
    if not callable(value):
        raise TypeError(f"{name} must be a function; got {value!r}")
    return keeping_errstate(value)

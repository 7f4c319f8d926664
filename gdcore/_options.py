"""Checks on options. Each returns the value in the form that the solvers use."""

import math
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from gdcore._errors import keeping_errstate

T = TypeVar("T")

# Each cost is this multiple of the sum of squares; "mse" is also divided by the total weight.
COSTS = {"mse": 0.5, "sse": 1.0, "half_sse": 0.5}


def cost_factor(cost: str, weight: float) -> float:
    """What the penalised sum of squares is multiplied by."""
    return COSTS[cost] / weight if cost == "mse" else COSTS[cost]


def choice(name: str, value: T, allowed: Collection[Any]) -> T:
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


def rcond(value: Any) -> float | None:
    """A floor on singular values, or None for the default."""
    if value is not None and (value := number("rcond", value, zero_allowed=True)) >= 1:
        raise ValueError(f"rcond must be below 1; got {value!r}")
    return value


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

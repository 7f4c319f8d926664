"""Exceptions and warnings."""

import importlib.util
import os
import sys
import warnings
from collections.abc import Callable
from contextvars import Context, ContextVar, copy_context
from functools import wraps
from pathlib import Path
from typing import Any, cast

import numpy as np


class ConvergenceWarning(UserWarning):
    """A solver stopped before its answer met the tolerance."""

    __module__ = "gdcore"


class DivergenceError(ArithmeticError):
    """Descent moved away from the minimum.

    Attributes
    ----------
    result : Result or Minimum
        The steps taken so far.
    """

    __module__ = "gdcore"

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class OutOfRange(Exception):
    """The data's squares would overflow or underflow. Never reaches a user: the fit is rescaled."""


class Stop(Exception):
    """Ends a refinement early, with the reason. Never reaches a user."""


def _quiet_settings() -> list[tuple[ContextVar[Any], Any]]:
    with np.errstate(all="ignore"):
        return list(copy_context().items())


# NumPy keeps its error settings in a context variable. Setting that again takes a third of the
# time of `errstate`, which a small fit would notice.
_QUIET = Context().run(_quiet_settings)


def quietly[F: Callable[..., Any]](function: F) -> F:
    """Ignore NumPy's floating-point errors within a function, which checks its own results."""

    def by_errstate(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments)

    def by_variable(*arguments: Any) -> Any:
        with variable.set(settings):
            return function(*arguments)

    if len(_QUIET) != 1:
        return cast(F, wraps(function)(by_errstate))
    variable, settings = _QUIET[0]
    return cast(F, wraps(function)(by_variable))


def keeping_errstate(function: Callable[..., Any]) -> Callable[..., Any]:
    """Bind a user's code to the present error settings. The solvers ignore all such errors."""
    settings: dict[str, Any] = {**np.geterr(), "call": np.geterrcall()}

    def call(*arguments: Any, **options: Any) -> Any:
        with np.errstate(**settings):
            return function(*arguments, **options)

    return call


def require_extra(feature: str, extra: str, *modules: str) -> None:
    """Name the extra to install if an optional package is absent."""
    for module in modules:
        if not importlib.util.find_spec(module):
            raise ImportError(
                f"{feature} needs {module}. Install gdcore with its `{extra}` extra: "
                f'in its source folder, pip install ".[{extra}]"'
            )


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warn at the first caller outside gdcore."""
    ours = str(Path(__file__).parent) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)

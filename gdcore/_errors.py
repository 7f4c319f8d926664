"""Exceptions and warnings."""

import importlib.util
import os
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])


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


def quietly(function: F) -> F:
    """Ignore NumPy's floating-point errors within a function, which checks its own results."""
    if not np.__version__.startswith("1."):  # NumPy 1 cannot nest this, the quicker form
        return np.errstate(all="ignore")(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments)

    return cast(F, call)


def keeping_errstate(function: Callable[..., Any]) -> Callable[..., Any]:
    """Bind a user's code to the present error settings. The solvers ignore all such errors."""
    settings = np.geterr()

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
    ours = (str(Path(__file__).parent), str(Path(np.__file__).parent) + os.sep)  # for `quietly`
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)

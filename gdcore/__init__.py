"""The exact least-squares answer, faster than the shortcut."""

from gdcore import reference
from gdcore._accumulator import Accumulator
from gdcore._descent import gradient_descent, loss_and_gradient
from gdcore._errors import ConvergenceWarning, DivergenceError
from gdcore._fit import fit, fit_chunks, ridge_path
from gdcore._info import __version__, build_info, get_include
from gdcore._result import Result, load

__all__ = [
    "Accumulator",
    "ConvergenceWarning",
    "DivergenceError",
    "Result",
    "__version__",
    "build_info",
    "fit",
    "fit_chunks",
    "get_include",
    "gradient_descent",
    "load",
    "loss_and_gradient",
    "reference",
    "ridge_path",
]

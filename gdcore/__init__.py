"""The exact least-squares answer, faster than the shortcut."""

from gdcore import _c_api, reference  # noqa: F401  (gdcore.h looks for the first)
from gdcore._accumulator import Accumulator
from gdcore._descent import gradient_descent, loss_and_gradient
from gdcore._errors import ConvergenceWarning, DivergenceError
from gdcore._fit import fit, fit_chunks, ridge_path
from gdcore._fit_file import fit_file
from gdcore._grid import grid_search
from gdcore._info import __version__, build_info, get_include
from gdcore._lstsq import lstsq
from gdcore._minimize import Minimum, minimize
from gdcore._result import Result, load

__all__ = [
    "Accumulator",
    "ConvergenceWarning",
    "DivergenceError",
    "Minimum",
    "Result",
    "__version__",
    "build_info",
    "fit",
    "fit_chunks",
    "fit_file",
    "get_include",
    "gradient_descent",
    "grid_search",
    "load",
    "loss_and_gradient",
    "lstsq",
    "minimize",
    "reference",
    "ridge_path",
]

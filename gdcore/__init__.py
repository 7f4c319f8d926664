"""The exact least-squares answer, faster than the shortcut."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gdcore import _c_api  # noqa: F401  (gdcore.h looks for it)
from gdcore._accumulator import Accumulator
from gdcore._descent import gradient_descent, loss_and_gradient
from gdcore._errors import ConvergenceWarning, DivergenceError
from gdcore._fit import fit, fit_chunks, ridge_path
from gdcore._info import __version__, build_info, get_include
from gdcore._lstsq import lstsq
from gdcore._result import Result, load

if TYPE_CHECKING:
    from gdcore import reference
    from gdcore._fit_file import fit_file
    from gdcore._fit_many import fit_groups, fit_rolling
    from gdcore._grid import grid_search
    from gdcore._lasso_path import lasso_path
    from gdcore._many.fits import Fits
    from gdcore._minimize import Minimum, minimize

# A library that only fits should not wait for these to load.
_ON_FIRST_USE = {
    "Fits": "_many.fits",
    "Minimum": "_minimize",
    "fit_file": "_fit_file",
    "fit_groups": "_fit_many",
    "fit_rolling": "_fit_many",
    "grid_search": "_grid",
    "lasso_path": "_lasso_path",
    "minimize": "_minimize",
    "reference": "reference",
}

__all__ = [
    "Accumulator",
    "ConvergenceWarning",
    "DivergenceError",
    "Fits",
    "Minimum",
    "Result",
    "__version__",
    "build_info",
    "fit",
    "fit_chunks",
    "fit_file",
    "fit_groups",
    "fit_rolling",
    "get_include",
    "gradient_descent",
    "grid_search",
    "lasso_path",
    "load",
    "loss_and_gradient",
    "lstsq",
    "minimize",
    "reference",
    "ridge_path",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'gdcore' has no attribute {name!r}")
        module = import_module(f"gdcore.{_ON_FIRST_USE[name]}")
        return globals().setdefault(name, getattr(module, name, module))

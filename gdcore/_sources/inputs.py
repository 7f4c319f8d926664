"""What users pass as X, y and weights, checked once and never copied whole."""

import sys
from numbers import Number
from typing import Any

import numpy as np

from _gdcore import are_finite
from gdcore._sources.labels import has_method, is_series
from gdcore._typing import EPS, Array

MISSING_REMEDY = (
    'Drop or fill missing and infinite values first; with missing="drop", `fit` leaves out the '
    "rows that have missing ones."
)


def as_numbers(name: str, values: Any) -> Array:
    """A 1-D or 2-D array of real numbers, in whatever type and layout it came."""
    if type(values) is not np.ndarray:
        values = _unwrap(name, values)
    if not 1 <= values.ndim <= 2:
        raise ValueError(
            f"{name} must have one or two dimensions, with one row per sample; got shape "
            f"{values.shape}. Reshape it."
        )
    if values.dtype.kind in "fiub":
        return values
    if values.dtype.kind == "O":
        return _from_objects(name, values)
    raise TypeError(
        f"{name} must hold real numbers; got dtype {values.dtype}. {remedy(values.dtype)}"
    )


def as_parameter(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    """Finite coefficients or intercepts. One number, or one target's, serves for all."""
    is_number = type(values) is float or (not getattr(values, "ndim", 0) and not np.ndim(values))
    array = as_numbers(name, np.array([values]) if is_number else values)
    if not (is_number or array.shape in (shape, shape[1:])):
        wanted = shape[1:] if len(shape) == 2 and shape[0] == 1 else shape
        raise ValueError(f"{name} must have shape {wanted}; got {array.shape}")
    if not are_finite(array):
        raise ValueError(f"{name} must be finite")
    parameter = np.empty(shape)
    parameter[...] = array
    return parameter


def remedy(dtype: Any) -> str:
    """What to do with values that are not real numbers."""
    if getattr(dtype, "kind", "") == "c":
        return "Fit the real and imaginary parts as separate columns."
    return (
        "Convert dates to numbers. Text and categories become levels only in a frame X that goes "
        "to `fit`, or to `fit_chunks` in a list or from a function."
    )


def storage_eps(dtype: np.dtype[Any]) -> float:
    """The spacing of the stored numbers. Anything finer than float64 is rounded to it."""
    if dtype.itemsize >= 8 or dtype.kind != "f":
        return EPS
    return float(np.finfo(dtype).eps)


def describe_cell(name: str, value: Any, row: int, column: int | str | None) -> str:
    """Where a bad value lies."""
    return f"{name} has {value} at row {row}" + ("" if column is None else f", column {column!r}")


def _unwrap(name: str, values: Any) -> Array:
    if has_method(type(values), "to_frame"):  # a series, which `asarray` is slow to unwrap
        if isinstance(kind := values.dtype, np.dtype) and is_series(values):
            return values.values
        if str(kind) == "Float64" and has_method(type(values), "to_physical"):
            return values.to_numpy()
    if isinstance(values, np.ma.MaskedArray) and values.ndim and np.ma.is_masked(values):
        row, *column = np.argwhere(values.mask)[0].tolist()
        place = describe_cell(name, "a masked entry", row, column[0] if column else None)
        raise ValueError(f"{place}. {MISSING_REMEDY}")
    if values is None or hasattr(values, "toarray"):
        raise TypeError(f"{name} must be a dense array of numbers; got {type(values).__name__}")
    if isinstance(values, dict) or has_method(type(values), "collect"):
        way = "make a frame of it" if isinstance(values, dict) else "collect() it"
        raise TypeError(f"{name} is a {type(values).__name__}; {way} first")
    if str(getattr(values, "dtype", "")) == "category":
        raise TypeError(f"{name} must hold real numbers; got categories. {remedy(None)}")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length") from error


def _from_objects(name: str, values: Array) -> Array:
    missing = (type(None), type(getattr(sys.modules.get("pandas"), "NA", None)))
    numbers = np.empty(values.shape)
    for (row, *column), value in np.ndenumerate(values):
        if isinstance(value, missing):
            value = np.nan
        elif not isinstance(value, (Number, np.bool_)) or isinstance(value, complex):
            place = describe_cell(name, repr(value), row, column[0] if column else None)
            raise TypeError(f"{place}, which is not a real number. {remedy(None)}")
        numbers[row, *column] = value
    return numbers

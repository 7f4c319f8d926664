"""The JSON form of a model. Python writes the shortest digits that give each double back."""

import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gdcore._atomic import replacing

FORMAT_VERSION = 1

KEYS = {"feature_names": "features", "target_name": "target"}  # where they differ from the fields
NOT_FINITE = ("nan", "inf", "-inf")  # JSON has no such numbers, so they are strings


def _numbers(value: Any) -> Any:
    leaves = np.array(value, dtype=object).flat
    if not all(type(leaf) in (int, float) or leaf in NOT_FINITE for leaf in leaves):
        raise ValueError("is not numeric")
    array = np.array(value, dtype=np.float64)
    return array if array.ndim else float(array)


def _of_type(kind: type) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if type(value) is not kind:
            raise ValueError(f"is not of type {kind.__name__}")
        return value

    return read


def _texts(value: Any) -> list[str]:
    return [_of_type(str)(item) for item in _of_type(list)(value)]


def _optional(read: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else read(value)


READERS: dict[str, Callable[[Any], Any]] = {
    "target_name": _optional(_of_type(str)),
    "feature_names": _optional(lambda value: tuple(_texts(value))),
    "categories": lambda value: {k: _texts(v) for k, v in _of_type(dict)(value).items()},
    "coef": _numbers,
    "intercept": _numbers,
    "fit_intercept": _of_type(bool),
    "ridge": _numbers,
    "cost": _of_type(str),
    "n_rows": _of_type(int),
    "n_dropped": _of_type(int),
    "n_file_columns": _optional(_of_type(int)),
    "left_out": lambda value: {k: _of_type(str)(v) for k, v in _of_type(dict)(value).items()},
    "loss": lambda value: float(_numbers(value)),
    "rmse": lambda value: float(_numbers(value)),
    "r_squared": _numbers,
    "has_constant": _of_type(bool),
    "rank": _optional(_of_type(int)),
    "condition": _optional(lambda value: float(_numbers(value))),
    "method": _of_type(str),
    "converged": _of_type(bool),
    "stop_reason": _of_type(str),
    "n_iter": _of_type(int),
    "cov_type": _optional(_of_type(str)),
    "df_resid": _optional(_of_type(int)),
    "std_errors": _optional(_numbers),
    "intercept_std_error": _optional(_numbers),
    "loss_history": _optional(_numbers),
    "path": _optional(_numbers),
    "grid_losses": _optional(_numbers),
    "target_names": _optional(lambda value: tuple(_texts(value))),
    "has_numbered_columns": _of_type(bool),
}
# A file may lack these, and a reader that does not know them loses nothing else.
OPTIONAL = {"condition", "has_constant", "target_names", "has_numbered_columns"}


def to_json(result: Any) -> str:
    """The model as text, a field to a line."""
    fields = {"format_version": FORMAT_VERSION}
    fields |= {KEYS.get(name, name): _plain(getattr(result, name)) for name in READERS}
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """Write a model atomically."""
    with replacing(path) as draft:
        draft.write_text(to_json(result), encoding="utf-8")


def read_fields(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The validated fields of a `Result`."""
    refusal = f"{os.fspath(path)} is not a gdcore model"
    try:
        stored = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{refusal}: it is not complete JSON ({error})") from None
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError(f"{refusal}: it has no format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{os.fspath(path)} has format version {version}, and this gdcore reads up to "
            f"{FORMAT_VERSION}. Upgrade gdcore."
        )

    fields = {}
    for name, read in READERS.items():
        key = KEYS.get(name, name)
        if name in OPTIONAL and key not in stored:
            continue
        try:
            fields[name] = read(stored[key])
        except KeyError:
            raise ValueError(f"{refusal}: {key!r} is missing") from None
        except (ValueError, TypeError, OverflowError):
            raise ValueError(f"{refusal}: {key!r} has the wrong form") from None
    fields.setdefault("has_constant", fields["fit_intercept"])
    shape, names = np.shape(fields["coef"]), fields["feature_names"]
    if not (
        len(shape) in (1, 2)
        and all(shape[:-1])
        and np.shape(fields["ridge"]) in ((), shape[-1:])
        and np.shape(fields["intercept"]) == np.shape(fields["r_squared"]) == shape[:-1]
        and (names is None or len(names) == shape[-1])
        and (fields["std_errors"] is None or np.shape(fields["std_errors"]) == shape)
    ):
        raise ValueError(f"{refusal}: its coef, intercept and features differ in size")
    return fields


def _plain(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value

"""The JSON form of a model. Python writes the shortest digits that give each double back."""

import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gdcore._atomic import replacing
from gdcore._effects import Absorbed, FixedEffect
from gdcore._inference.covariance import Covariance
from gdcore._sources.levels import as_texts
from gdcore._sources.row_labels import as_keys

FORMAT_VERSION = 2

# Where they differ from the fields.
KEYS = {
    "feature_names": "features",
    "target_name": "target",
    "_covariance": "covariance",
    "_absorbed": "absorbed",
}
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


def _bounds(value: Any) -> tuple[Any, Any]:
    lower, upper = map(_numbers, _of_type(list)(value))
    return lower, upper


def _covariance(value: Any) -> Covariance:
    parts = {name: _optional(_numbers)(part) for name, part in _of_type(dict)(value).items()}
    found = Covariance(**parts)
    (d,), (_, k), (t,) = map(np.shape, (found.centre, found.root, found.scale))
    null = np.reshape(found.null, (-1, 1 + d))  # JSON gives no width to a matrix without rows
    shapes = (d,), (1 + d, k), (t,), () if found.meat is None else (t, k, k), (t,), null.shape, (d,)
    found = found._replace(null=null, rcond=float(found.rcond))
    if tuple(np.shape(np.asarray(part)) for part in found[:-1]) != shapes:
        raise ValueError("has parts that differ in size")
    return found


def _absorbed(value: Any) -> Absorbed:
    effects = {}
    for name, stored in _of_type(dict)(value["effects"]).items():
        labels, values = _of_type(list)(stored["labels"]), _numbers(stored["effects"])
        if len(labels) != len(values) or set(map(type, labels)) not in ({int}, {str}):
            raise ValueError("needs an effect for each label")
        effects[name] = FixedEffect(as_keys(labels), values)
    counts = (_of_type(int)(value[name]) for name in ("n_singletons", "n_parameters"))
    return Absorbed(effects, _numbers(value["within_r_squared"]), *counts)


READERS: dict[str, Callable[[Any], Any]] = {
    "target_name": _optional(_of_type(str)),
    "feature_names": _optional(lambda value: tuple(_texts(value))),
    "categories": lambda value: {k: _texts(v) for k, v in _of_type(dict)(value).items()},
    "coef": _numbers,
    "intercept": _numbers,
    "fit_intercept": _of_type(bool),
    "ridge": _numbers,
    "l1": _numbers,
    "bounds": _optional(_bounds),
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
    "log_likelihood": _optional(_numbers),
    "n_clusters": _optional(lambda value: tuple(map(_of_type(int), _of_type(list)(value)))),
    "is_cov_repaired": _of_type(bool),
    "lags": _optional(_of_type(int)),
    "_covariance": _optional(_covariance),
    "_absorbed": _optional(_absorbed),
}
SINCE_VERSION_2 = {
    *("condition", "has_constant", "target_names", "has_numbered_columns", "log_likelihood"),
    *("n_clusters", "is_cov_repaired", "lags", "_covariance", "_absorbed", "l1", "bounds"),
}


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
        if version < 2 and name in SINCE_VERSION_2 and key not in stored:
            continue
        try:
            fields[name] = read(stored[key])
        except KeyError:
            raise ValueError(f"{refusal}: {key!r} is missing") from None
        except ValueError, TypeError, OverflowError:
            raise ValueError(f"{refusal}: {key!r} has the wrong form") from None
    fields.setdefault("has_constant", fields["fit_intercept"])
    shape, names, cov = np.shape(fields["coef"]), fields["feature_names"], fields.get("_covariance")
    of_columns = fields["ridge"], fields.get("l1", 0), *(fields.get("bounds") or ())
    if not (
        len(shape) in (1, 2)
        and all(shape[:-1])
        and all(np.shape(values) in ((), shape[-1:]) for values in of_columns)
        and np.shape(fields["intercept"]) == np.shape(fields["r_squared"]) == shape[:-1]
        and (names is None or len(names) == shape[-1])
        and (fields["std_errors"] is None or np.shape(fields["std_errors"]) == shape)
        and (not cov or (len(cov.scale), len(cov.centre)) == np.atleast_2d(fields["coef"]).shape)
    ):
        raise ValueError(f"{refusal}: its coef, intercept and features differ in size")
    return fields


def _plain(value: Any) -> Any:
    if isinstance(value, (Covariance, Absorbed)):
        value = value._asdict()
    if isinstance(value, FixedEffect):
        are_whole = value.labels.dtype.kind in "iu"
        labels = value.labels.tolist() if are_whole else as_texts(value.labels)
        return {"labels": labels, "effects": _plain(value.effects)}
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value

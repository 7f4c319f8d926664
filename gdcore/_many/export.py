"""Many fits as named columns."""

from collections.abc import Sequence
from typing import Any

from gdcore._sources.row_labels import as_keys
from gdcore._typing import Array

STATISTICS = ("n_rows", "rank", "rmse", "r_squared")


def as_columns(fits: Any, labels: Array | None) -> dict[str, Array]:
    """Those of `Fits.to_dict`."""
    features = fits.feature_names or [f"x{j}" for j in range(fits.coef.shape[1])]
    taken = {*features, *(fits.key_names or ())}  # the user's own names come first

    def ours(name: str) -> str:
        return ours(f"{name}_") if name in taken else name

    columns = [] if labels is None else _key_columns(labels, fits.key_names or [ours("key")])
    shown = slice(not fits.fit_intercept, None)
    parameters = [ours("intercept"), *features][shown]
    columns += zip(parameters, [fits.intercept, *fits.coef.T][shown], strict=True)
    if fits.std_errors is not None:
        errors = [fits.intercept_std_error, *fits.std_errors.T][shown]
        columns += zip([ours(f"{name}_std_error") for name in parameters], errors, strict=True)
    columns += [(ours(name), getattr(fits, name)) for name in STATISTICS]

    named: dict[str, Array] = {}
    for name, column in columns:
        while name in named:
            name += "_"
        named[name] = column
    return named


def _key_columns(keys: Array, names: Sequence[str]) -> list[tuple[str, Array]]:
    if len(names) == 1:
        return [(names[0], keys)]
    parts = zip(*keys, strict=True)
    return [(name, as_keys(list(cells))) for name, cells in zip(names, parts, strict=True)]

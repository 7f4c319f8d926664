"""Rows with a missing value, for a fit that is to drop them."""

from typing import Any

import numpy as np

from gdcore._sources.block import PIECE_VALUES
from gdcore._sources.frames import Frame
from gdcore._sources.sparse import is_sparse
from gdcore._typing import Array


def unmasked(values: Any) -> Any:
    """With NaN for any masked entries."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    return values.astype(np.result_type(values, np.float32)).filled(np.nan)


def gaps_among(*arguments: Any) -> Array:
    """Which rows of these frames, arrays or compressed rows have one."""
    gaps = np.zeros(arguments[0].shape[0], bool)
    for values in arguments:
        if isinstance(values, Frame):
            gaps |= values.gaps()
        elif is_sparse(values):
            places = np.flatnonzero(np.isnan(values.data))
            gaps[np.searchsorted(values.indptr, places, "right") - 1] = True
        elif values is not None and values.size and values.dtype.kind == "f":
            height = max(PIECE_VALUES // values[0].size, 1)
            for top in range(0, len(values), height):
                gaps[top + np.nonzero(np.isnan(values[top : top + height]))[0]] = True
    return gaps

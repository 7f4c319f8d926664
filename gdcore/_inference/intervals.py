"""Student's t for each parameter, and intervals for new rows."""

from typing import Any

import numpy as np

from gdcore import _options
from gdcore._inference.covariance import Covariance
from gdcore._sources.table import Table
from gdcore._typing import Array


def p_values(t_values: Array, df: int) -> Array:
    """Two-sided."""
    from scipy import special

    return 2 * special.stdtr(df, -abs(t_values))


def multiplier(level: Any, df: float) -> float:
    """The standard errors that an interval reaches either way."""
    from scipy import special

    if _options.number("level", level) >= 1:
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does; got {level!r}")
    return float(-special.stdtrit(df, (1 - level) / 2))


def prediction_errors(covariance: Covariance, table: Table, with_noise: bool) -> Array:
    """The standard error of each row's fitted value, or of its y; a column for each target."""
    errors = np.empty((table.n_rows, len(covariance.scale)))
    for piece in (piece for block in table.blocks() for piece in block.pieces(least_rows=64)):
        centred = np.ones((piece.n_rows, 1 + piece.n_columns))
        np.subtract(piece.X, covariance.centre, centred[:, 1:])
        found = covariance.std_errors(centred)
        if with_noise and piece.weights is not None:
            piece.check_values()
            found = np.hypot(found, covariance.sigma / np.sqrt(piece.weights)[:, None])
        elif with_noise:
            found = np.hypot(found, covariance.sigma)
        errors[piece.first_row : piece.first_row + piece.n_rows] = found
    return errors

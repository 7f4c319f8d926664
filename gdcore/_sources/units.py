"""Exact rescaling of data whose squares would overflow or underflow."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gdcore._typing import Array

# Mean squares, and total weights, that leave room for every product that the solvers form.
SAFE_SQUARES = (1e-100, 1e100)
SAFE_WEIGHT = (1e-50, 1e50)

NO_MAGNITUDE = -10_000


@dataclass(frozen=True, slots=True)
class Units:
    """Exponents of the powers of two that the data is divided by."""

    columns: Array  # of X and then y
    weight: int  # even, so that its square root is exact too

    @classmethod
    def fitting(cls, magnitudes: Array) -> Self:
        """Units that bring these weighted columns, and the weight that ends them, near one."""
        weight = int(magnitudes[-1]) // 2 * 2 if magnitudes[-1] > NO_MAGNITUDE else 0
        columns = magnitudes[:-1]
        return cls(np.where(columns > NO_MAGNITUDE, columns - weight // 2, 0), weight)


def cannot_overflow(greatest_square: float, weight: float) -> bool:
    """Whether this greatest mean square and total weight leave room. NaN does not."""
    is_weight_safe = SAFE_WEIGHT[0] < weight < SAFE_WEIGHT[1]
    return is_weight_safe and greatest_square < SAFE_SQUARES[1]


def exponents(values: Array) -> Array:
    """Each value's binary exponent; far below all others for a zero."""
    return np.where(values != 0, np.frexp(values)[1], 4 * NO_MAGNITUDE)

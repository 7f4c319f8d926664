"""Sums and products of arrays, each with its rounding error."""

import numpy as np

from gdcore._typing import Array


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and its rounding error (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def two_product(a: Array, b: float) -> tuple[Array, Array]:
    """The rounded product and its rounding error, from halves that multiply exactly (Dekker)."""
    a_high, b_high = ((big := x * 134217729.0) - (big - x) for x in (a, np.array(b)))
    a_low, b_low = a - a_high, b - b_high
    error = ((a_high * b_high - a * b) + a_high * b_low + a_low * b_high) + a_low * b_low
    return a * b, np.nan_to_num(error, posinf=0, neginf=0)

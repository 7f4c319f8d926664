"""The cost model: what each route takes, in multiply-adds for each row of X.

Its one fact about hardware is that reading a value from memory takes about as long as two
vectors of multiply-adds.
"""

import math

import numpy as np

import _gdcore
from gdcore._machine import require_memory
from gdcore._sources.base import Source
from gdcore._sources.table import Table

READ = 2.0 * _gdcore.build_info()["lanes"]
SCATTER = 3 * READ  # one multiply-add through an index
PRODUCT = 4 / 3  # one multiply-add of the moments, with its share of packing and padding
CALL = 1e6  # the Python around a pass
SAMPLE_ROWS = 128

# Sparse X with more columns than this is left to conjugate directions.
MOST_SPARSE_COLUMNS = 5000


def can_factor(source: Source) -> bool:
    """Whether the closed form is at hand without being asked for by name."""
    return source.n_stored is None or source.n_columns <= MOST_SPARSE_COLUMNS


def can_fill_in(source: Source) -> bool:
    """Whether sparse rows, made dense, would be no larger than the largest factor."""
    return isinstance(source, Table) and source.n_rows * source.n_columns <= MOST_SPARSE_COLUMNS**2


def require_closed_form_memory(source: Source, values_per_column: int) -> None:
    """Refuse a closed form that cannot fit."""
    if (n_bytes := 8 * values_per_column * source.n_columns) > 1e8:
        remedy = (
            'Use method="cg" with fallback=False, which needs no such matrix, or fewer columns.'
        )
        require_memory(n_bytes, f"The closed form on {source.n_columns:,} columns", remedy)


def gradient(source: Source, n_targets: int) -> float:
    """One gradient pass. The kernels take targets two at a time."""
    further_targets = max(n_targets / 2 - 0.75, 0)
    per_value = READ if source.n_stored is None else SCATTER
    return _values(source) * per_value * (source.read_cost + further_targets) + _call(source)


def moments(source: Source, rough: bool = False) -> float:
    """One moments pass and a Cholesky factorisation."""
    values, d = _values(source), source.n_columns
    products = values * (values / 2 + source.n_targets)
    products *= 2 * SCATTER if source.n_stored is not None else PRODUCT / 2 if rough else PRODUCT
    return products + gradient(source, 1) + d * d * (d / 4 + 100) / _rows(source)


def triangle(source: Source) -> float:
    """One QR pass, which is dense whatever X is."""
    d = source.n_columns
    return 3.5 * d * (d / 2 + source.n_targets) + gradient(source, 1)


def prefers_rough(source: Source) -> bool:
    """Whether float32 products save more than the correcting passes cost."""
    if source.n_stored is not None or source.n_columns < 4 * READ:
        return False
    return moments(source, True) + 1.75 * gradient(source, source.n_targets) < moments(source)


def prefers_triangle(source: Source, accuracy: float, tol: float) -> bool:
    """Whether QR and one compensated pass beat correcting a factor of this accuracy."""
    if not tol < accuracy < 1:
        return False
    further_passes = math.log(tol) / math.log(accuracy) - 2
    compensated = 3 * source.n_targets * gradient(source, 1)
    return source.n_stored is None and further_passes * compensated > triangle(source) + 10 * _call(
        source
    )


def closed_form(source: Source) -> float:
    """The closed form, on well-conditioned data."""
    if not can_factor(source):  # through the products of its filled-in rows
        return source.n_columns * (PRODUCT * _rows(source) / 2 + 20 * READ)
    if prefers_rough(source):
        return moments(source, True) + gradient(source, source.n_targets)
    return moments(source)


def conjugate_steps(condition: float, reduction: float) -> float:
    """Steps of conjugate directions that shrink the error by `reduction`."""
    root = math.sqrt(max(condition, 1.01))
    return math.log(2 / reduction) / math.log1p(2 / (root - 1))


def prefers_conjugate(source: Source, tol: float) -> bool:
    """Whether conjugate directions promise to win. If they prove slow, they hand over."""
    if not can_factor(source):
        return True
    if source.n_columns < 16 * READ or source.n_rows is None or source.n_rows <= source.n_columns:
        return False
    aspect = math.sqrt(source.n_columns / source.n_rows)  # by Marchenko and Pastur's law
    n_passes = conjugate_steps(((1 + aspect) / (1 - aspect)) ** 2, tol) + 4
    is_cheaper = n_passes * gradient(source, source.n_targets + 1) < closed_form(source)
    return is_cheaper and not _seems_correlated(source)


def _seems_correlated(source: Source) -> bool:
    """Whether a few rows show that the curvatures are far from equal.

    For standardised rows, the mean square of z_i . z_j is the sum of the squared curvatures.
    """
    Z = source.sample(SAMPLE_ROWS) if isinstance(source, Table) else None
    if Z is None:
        return False
    Z -= Z.mean(0)
    Z /= np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z)) + 1e-300
    products = np.einsum("ij,ij->i", Z[1:], Z[:-1])
    products -= products.mean()
    return bool(products @ products / len(products) > 3 * source.n_columns)


def prefers_precomputing(source: Source, n_steps: int) -> bool:
    """Whether steps on the moments repay the pass that forms them."""
    if not can_factor(source) or source.n_columns > _rows(source):
        return False
    on_moments = source.n_columns**2 * READ * source.n_targets / _rows(source)
    in_loop = gradient(source, source.n_targets) - _call(source)
    return moments(source) - gradient(source, 1) + n_steps * on_moments < n_steps * in_loop


def _rows(source: Source) -> float:
    return source.n_rows or math.inf


def _values(source: Source) -> float:
    return source.n_columns if source.n_stored is None else 1 + source.n_stored / _rows(source)


def _call(source: Source) -> float:
    return CALL / _rows(source)

"""Small factorisations and solves that leave BLAS's threads asleep.

Once woken they spin for a while, which slows the next pass by more than they saved.
"""

import numpy as np
from scipy import linalg

import _gdcore
from gdcore._typing import Array


def solve_upper(R: Array, B: Array, transposed: bool = False) -> Array:
    """The inverse of an upper triangle, or of its transpose, times B."""
    if len(B) and B.shape[1] > _gdcore.thresholds.few_right_sides:
        return linalg.solve_triangular(R, B, trans=int(transposed), check_finite=False)
    lower, solution = np.asfortranarray(R.T), np.empty(B.shape)
    for j in range(B.shape[1] if len(B) else 0):
        solution[:, j] = linalg.blas.dtrsv(lower, B[:, j], lower=1, trans=int(not transposed))
    return solution


def pivoted_cholesky(matrix: Array, tol: float) -> tuple[Array, Array]:
    """The rows of R whose squared pivots exceed `tol`, and the order of its columns."""
    is_small = len(matrix) < _gdcore.thresholds.threaded_columns
    factor = linalg.lapack.dpstf2 if is_small else linalg.lapack.dpstrf
    R, order, rank, _ = factor(matrix, tol=tol)
    return np.triu(R[:rank]), order - 1

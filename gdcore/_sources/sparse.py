"""SciPy sparse matrices. Centring is implicit: the zeros are never filled in."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import _gdcore
from gdcore._sources.block import LARGEST_DRIFT, Block, S
from gdcore._sources.inputs import MISSING_REMEDY, remedy
from gdcore._sources.summaries import Moments, Spread, Triangle
from gdcore._sources.units import NO_MAGNITUDE, exponents
from gdcore._typing import EPS, Array, PerColumn

# A column with less than this share of its squares left after centring is summed again, densely.
STEEP = 1e-6


def is_sparse(values: Any) -> bool:
    """Whether this is a SciPy sparse matrix or array."""
    return hasattr(type(values), "tocsr")


def as_csr(matrix: Any, n_threads: int) -> Any:
    """Sorted, distinct, in-range compressed rows. Shares the input's arrays where it can."""
    if matrix.dtype.kind not in "fiub":
        raise TypeError(
            f"X must hold real numbers; got dtype {matrix.dtype}. {remedy(matrix.dtype)}"
        )
    if matrix.ndim == 1:
        matrix = matrix.tocoo().reshape(-1, 1)
    if matrix.ndim != 2:
        raise ValueError(
            f"X must have one or two dimensions; got shape {matrix.shape}. Reshape it."
        )

    rows = _compressed(matrix, n_threads)
    if matrix.dtype == bool:  # repeated entries were added as numbers, but True + True is True
        rows = _assemble(np.minimum(rows.data, 1), rows.indices, rows.indptr, rows.shape)
    return rows


def _compressed(matrix: Any, n_threads: int) -> Any:
    # SciPy's conversions follow indices without checking them.
    if matrix.format == "csc":
        transposed = _canonical(
            matrix.data, matrix.indices, matrix.indptr, matrix.shape[::-1], n_threads
        )
        return transposed.T.tocsr()
    if matrix.format == "coo":
        for index, size in zip((matrix.row, matrix.col), matrix.shape, strict=True):
            if len(index) != len(matrix.data) or (
                len(index) and not 0 <= index.min() <= index.max() < size
            ):
                raise _malformed()
        matrix = matrix.astype(np.float64, copy=False) if matrix.dtype.kind != "f" else matrix
    elif matrix.format == "bsr":
        grid = tuple(
            size // side for size, side in zip(matrix.shape, matrix.blocksize, strict=True)
        )
        _canonical(np.zeros(len(matrix.data)), matrix.indices, matrix.indptr, grid, n_threads)
    matrix = matrix.tocsr()
    return _canonical(matrix.data, matrix.indices, matrix.indptr, matrix.shape, n_threads)


def csr_rows(matrix: Any, start: int, stop: int) -> Any:
    """Some rows, sharing the matrix's values and indices."""
    stop = min(stop, matrix.shape[0])
    first, last = matrix.indptr[start], matrix.indptr[stop]
    arrays = (
        matrix.data[first:last],
        matrix.indices[first:last],
        matrix.indptr[start : stop + 1] - first,
    )
    return _assemble(*arrays, (stop - start, matrix.shape[1]))


def _canonical(
    data: Array, indices: Array, indptr: Array, shape: tuple[int, ...], n_threads: int
) -> Any:
    if len(indptr) != shape[0] + 1:
        raise _malformed()
    index_type = np.int32 if indices.dtype == indptr.dtype == np.int32 else np.int64
    value_type = np.float32 if data.dtype == np.float32 else np.float64
    matrix = _assemble(
        np.require(data, value_type, ["C", "A"]),
        np.require(indices, index_type, ["C", "A"]),
        np.require(indptr, index_type, ["C", "A"]),
        shape,
    )
    structure = _gdcore.csr_structure(matrix, n_threads)
    if structure == "malformed":
        raise _malformed()
    matrix = csr_rows(matrix, 0, shape[0]) if indptr[0] or indptr[-1] < len(data) else matrix
    if structure == "unsorted":
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _assemble(data: Array, indices: Array, indptr: Array, shape: tuple[int, ...]) -> Any:
    """A CSR array on these very arrays; SciPy's constructor would scan and perhaps copy them."""
    from scipy.sparse import csr_array

    matrix = csr_array(shape)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


def _malformed() -> ValueError:
    return ValueError(
        "X is a malformed sparse matrix: an index or row pointer is out of range. "
        "Rebuild it from its coordinates."
    )


class SparseBlock(Block):
    """X is canonical CSR."""

    __slots__ = ()

    def gradient(self, parameters: Array, shift: Array | None, observed: bool) -> Array:
        """As for dense rows; the shift of X moves into the intercept."""
        if shift is None:
            return super().gradient(parameters, shift, observed)
        x_shift = shift[: self.n_columns]
        unshifted = parameters.copy()
        unshifted[:, 0] -= np.einsum("tj,j->t", parameters[:, 1:], x_shift)
        y_shift = np.append(np.zeros(self.n_columns), shift[self.n_columns :])
        sums = super().gradient(unshifted, y_shift, observed)
        sums[:, 3:] -= sums[:, 2:3] * x_shift
        return sums

    def moments(self, rough: bool = False) -> Moments:
        """Products of the columns, always in float64."""
        moments = super().moments()
        moments.precision = EPS * (1 + self.n_rows / 64)  # these sums run on, uncompensated
        return moments

    def triangle(self) -> Triangle:
        """QR fills in, so it sees a few dense rows at a time."""
        pieces = self.pieces(least_rows=2 * self.n_columns)
        return functools.reduce(Triangle.merge, (piece.triangle() for piece in pieces))

    def magnitudes(self) -> Array:
        """As for dense rows."""
        self.check_values()
        weights = np.ones(self.n_rows) if self.weights is None else self.weights
        weighted = exponents(self.X.data) + self._per_value(exponents(weights)) // 2
        columns = np.full(self.n_columns, NO_MAGNITUDE)
        np.maximum.at(columns, self.X.indices, weighted)
        return np.concatenate([columns, self.without_X().magnitudes()])

    def check_values(self) -> None:
        """As for dense rows."""
        for at in np.flatnonzero(~np.isfinite(self.X.data))[:1]:
            row = int(np.searchsorted(self.X.indptr, at, side="right")) - 1
            self._raise_at("X", self.X.data[at], row, int(self.X.indices[at]), MISSING_REMEDY)
        self.without_X().check_values()

    def _per_value(self, per_row: Array) -> Array:
        return np.repeat(per_row, np.diff(self.X.indptr))

    def _summarise(self, summary_at: Callable[[Array], S]) -> S:
        summary = super()._summarise(summary_at)
        d = self.n_columns
        steep = np.flatnonzero(
            summary.squares[:d] < STEEP * summary.weight * summary.offset[:d] ** 2
        )
        if not len(steep):
            return summary

        # Such columns are all but full, so they take no more room dense.
        exact = Block(self.X[:, steep].toarray(), None, self.weights, self.origin).spread()
        summary.offset[steep], summary.squares[steep] = exact.mean, exact.squares
        constant = steep[exact.squares == 0]
        if isinstance(summary, Moments):
            summary.products[constant] = summary.products[:, constant] = 0
        offset = summary.offset.copy()
        offset[constant] = 0
        summary.drift = _gdcore.survey(summary.weight, summary.shift, offset, summary.squares)[2]
        return summary

    def _better_shift(self, summary: Spread) -> Array | None:
        y = slice(self.n_columns, None)
        if (summary.weight * summary.offset[y] ** 2 <= LARGEST_DRIFT * summary.squares[y]).all():
            return None
        return np.concatenate([np.zeros(self.n_columns), summary.mean[y]])

    def _has_fractions(self, limits: PerColumn) -> Array:
        values = self.X.data
        return self._columns_with((values != np.rint(values)) | (abs(values) > limits))

    def _has_values(self, columns: Array) -> bool:
        is_wanted = np.zeros(self.n_columns, bool)
        is_wanted[columns] = True
        return bool(self._columns_with(is_wanted[self.X.indices] & (self.X.data != 0)).any())

    def _columns_with(self, is_marked: Array) -> Array:
        """Which columns have a marked value in a row of positive weight."""
        if self.weights is not None and is_marked.any():
            is_marked &= self._per_value(self.weights > 0)
        return np.bincount(self.X.indices[is_marked], minlength=self.n_columns) > 0

    def dense(self, rows: slice) -> Array:
        """These rows of X as one array."""
        return csr_rows(self.X, rows.start, rows.stop).toarray()

    def _scaled_X(self, powers: Array) -> Any:
        values = self.X.data.astype(np.float64)
        if self.weights is not None:
            values[self._per_value(self.weights == 0)] = 0
        values = np.ldexp(values, powers[self.X.indices])
        return _assemble(values, self.X.indices, self.X.indptr, self.X.shape)

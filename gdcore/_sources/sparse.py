"""SciPy sparse matrices. Centring is implicit: the zeros are never filled in."""

import functools
from typing import Any

import numpy as np

import _gdcore
from _gdcore import Moments, Triangle
from gdcore._sources.block import Block
from gdcore._sources.inputs import MISSING_REMEDY, remedy
from gdcore._sources.labels import has_method
from gdcore._typing import Array

# A column with less than this share of its squares left after centring is summed again, densely.
STEEP = 1e-6


def is_sparse(values: Any) -> bool:
    """Whether this is a SciPy sparse matrix or array."""
    return has_method(type(values), "tocsr")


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
        if shift is None or not (x_shift := self._unshifted(shift)).any():
            return super().gradient(parameters, shift, observed)
        unshifted = parameters.copy()
        unshifted[:, 0] -= np.einsum("tj,j->t", parameters[:, 1:], x_shift)
        rest = shift - np.pad(x_shift, (0, len(shift) - self.n_columns))
        sums = super().gradient(unshifted, rest, observed)
        sums[:, 3:] -= sums[:, 2:3] * x_shift
        return sums

    def triangle(self) -> Triangle:
        """QR fills in, so it sees a few dense rows at a time."""
        pieces = self.pieces(least_rows=2 * self.n_columns)
        return functools.reduce(Triangle.merge, (piece.triangle() for piece in pieces))

    def sums_by(
        self, codes: Array, n_codes: int, factors: Array | None = None, shift: Array | None = None
    ) -> Array:
        """As for dense rows, but the shift is taken out afterwards."""
        sums = np.empty((n_codes, 1 + self.n_columns))
        factors = np.ones(self.n_rows) if factors is None else factors
        members = _assemble(factors, codes, np.arange(self.n_rows + 1), (self.n_rows, n_codes))
        sums[:, 0], sums[:, 1:] = (
            np.bincount(codes, factors, n_codes),
            (members.T @ self.X).toarray(),
        )
        sums[:, 1:] -= 0 if shift is None else np.outer(sums[:, 0], shift)
        return sums

    def check_values(self) -> None:
        """As for dense rows."""
        for at in np.flatnonzero(~np.isfinite(self.X.data))[:1]:
            row = int(np.searchsorted(self.X.indptr, at, side="right")) - 1
            self._raise_at("X", self.X.data[at], row, int(self.X.indices[at]), MISSING_REMEDY)
        self.without_X().check_values()

    def per_value(self, per_row: Array) -> Array:
        """Each row's entry, repeated for each value that the row stores."""
        return np.repeat(per_row, np.diff(self.X.indptr))

    def with_values(self, values: Array) -> Any:
        """X with other stored values."""
        return _assemble(values, self.X.indices, self.X.indptr, self.X.shape)

    def dense(self, rows: slice) -> Array:
        """These rows of X as one array."""
        return csr_rows(self.X, rows.start, rows.stop).toarray()

    def _summarise(self, kind: str) -> Any:
        summary, d = super()._summarise(kind), self.n_columns
        squares, offset = summary.squares, summary.offset
        steep = np.flatnonzero(squares[:d] < STEEP * summary.weight * offset[:d] ** 2)
        if not len(steep):
            return summary

        # Such columns are all but full, so they take no more room dense.
        origin = self.origin._replace(storage_eps=0.0)
        exact = Block(self._filled(steep), None, self.weights, origin).spread()
        squares[steep], constant = exact.squares, steep[exact.squares == 0]
        if isinstance(summary, Moments):
            summary.products[constant] = summary.products[:, constant] = 0
        offsets = exact.mean - summary.shift[steep]
        offset[steep] = offsets * (exact.squares > 0)  # a constant adds nothing to the drift
        summary.survey()
        offset[steep] = offsets
        return summary

    def _unshifted(self, shift: Array) -> Array:
        """The part of X's shift that the kernels do not apply."""
        return shift[: self.n_columns]

    def _filled(self, columns: Array) -> Array:
        return self.X[:, columns].toarray()

    def _columns(self, columns: Any) -> Any:
        return as_csr(self.X[:, columns], self.origin.n_threads)

    def _zeroed(self, counts: Array) -> Any:
        is_kept = self.per_value(np.broadcast_to(counts[:, 0], self.n_rows))
        return self.with_values(np.where(is_kept, self.X.data, 0).astype(np.float64, copy=False))

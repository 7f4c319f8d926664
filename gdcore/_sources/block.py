"""The passes over one block of dense rows that the kernels can read."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from _gdcore import Moments, Rows, Spread, Triangle, sums_by_code
from gdcore._errors import OutOfRange
from gdcore._sources.clusters import Clusters
from gdcore._sources.extremes import Extremes
from gdcore._sources.inputs import MISSING_REMEDY, describe_cell
from gdcore._sources.row_labels import Numbered
from gdcore._typing import Array, PerColumn

PIECE_VALUES = 1 << 19  # in a piece that NumPy works on; its temporaries stay in cache
LOGGED_ROWS = 1 << 15


class Origin(NamedTuple):
    """What a block keeps of the input that it was cut from."""

    n_threads: int
    storage_eps: PerColumn
    names: tuple[str, ...] | None = None
    label: str = ""  # of the chunk, for messages
    is_rescaled: bool = False
    clusters: Clusters | None = None  # of all its rows
    absorbed: Sequence[Numbered] = ()  # and their levels of each fixed effect
    rows: Array | None = None  # each row's number in the input, if some were dropped

    def number_of(self, row: int) -> int:
        """As the user counts."""
        return row if self.rows is None else int(self.rows[row])


class Block:
    """X is an array or a list of columns. A pass that meets a bad value raises, naming it."""

    __slots__ = ("X", "first_row", "n_columns", "n_rows", "native", "origin", "weights", "y")

    n_rows: int
    n_columns: int

    def __init__(
        self, X: Any, y: Array | None, weights: Array | None, origin: Origin, first_row: int = 0
    ) -> None:
        self.X, self.y, self.weights, self.origin, self.first_row = X, y, weights, origin, first_row
        self.n_rows, self.n_columns = (len(X[0]), len(X)) if type(X) is list else X.shape
        self.native = Rows(X, y, weights, origin.n_threads, origin.storage_eps)

    def view(self, weights: Array | None, columns: Any = None) -> Block:
        """The same rows under other weights, and perhaps with only some columns of X.

        Nothing of a dense X is copied, so a solver may take a new view for every pass.
        """
        X, origin = self.X, self.origin
        if columns is not None:
            X = self._columns(columns)
            eps = np.broadcast_to(origin.storage_eps, self.n_columns)[columns]
            names = origin.names and tuple(origin.names[j] for j in columns)
            origin = origin._replace(storage_eps=eps, names=names)
        return type(self)(X, self.y, weights, origin, self.first_row)

    def select(self, rows: Any) -> Block:
        """Some rows, by a slice or their positions. Messages would misplace a bad value."""
        X = [column[rows] for column in self.X] if type(self.X) is list else self.X[rows]
        y, weights = (None if a is None else a[rows] for a in (self.y, self.weights))
        return type(self)(X, y, weights, self.origin)

    def uncoded(self) -> Block:
        """With no X that is `Coded`."""
        return self

    def gradient(self, parameters: Array, shift: Array | None, observed: bool) -> Array:
        """For each target: the squared residuals, the weight, and the gradient."""
        sums, is_finite = self.native.gradient(parameters, None, shift, observed)
        if is_finite:
            return sums
        self.check_values()
        if self.weights is None or self.weights.all():
            return sums
        # A weight of zero does not cancel a residual that is infinite.
        pieces = (piece.without_weightless().native for piece in self.pieces())
        return sum(piece.gradient(parameters, None, shift, observed)[0] for piece in pieces)  # type: ignore[return-value]

    def compensated(self, high: Array, low: Array, observed: bool = True) -> Array:
        """The same sums in double-double, on unshifted rows."""
        return self._checked(*self.native.gradient(high, low, None, observed))

    def residuals(self, parameters: Array, out: Array | None = None) -> Array:
        """Fitted values less y, a column for each target."""
        out = np.empty((self.n_rows, len(parameters))) if out is None else out
        return self._checked(out, self.native.gradient(parameters, None, None, True, out)[1])

    def exact_residuals(self, high: Array, low: Array) -> Array:
        """The same, correctly rounded however much cancels."""
        out = np.empty((self.n_rows, len(high)))
        return self._checked(out, self.native.gradient(high, low, None, True, out)[1])

    def spread(self) -> Spread:
        """Means and sums of squares."""
        return self._summarise("spread")

    def moments(self, rough: bool = False) -> Moments:
        """Products of the columns; if `rough`, in float32 wherever its range allows."""
        return self._summarise("rough" if rough else "moments")

    def triangle(self) -> Triangle:
        """A QR factorisation."""
        return self._summarise("triangle")

    def sums_by(
        self, codes: Array, n_codes: int, factors: Array | None = None, shift: Array | None = None
    ) -> Array:
        """For each code, the sum over its rows of factor * [1, x - shift]."""
        return sums_by_code(self.native, factors, shift, codes, n_codes)

    def log_weights(self) -> float:
        """The sum of the logarithms of the positive weights."""
        total, weights = 0.0, () if self.weights is None else self.weights
        for top in range(0, len(weights), LOGGED_ROWS):
            some = np.asarray(weights[top : top + LOGGED_ROWS])
            total += float(np.log(some if some.min() > 0 else some[some > 0]).sum())
        return total

    def extreme_rows(self, directions: Array) -> Extremes:
        """The rows that lie furthest along each direction, either way."""
        found = (Extremes.among(piece.X, directions, piece.weights) for piece in self.pieces())
        return functools.reduce(Extremes.merge, found)

    def pieces(self, least_rows: int = 1) -> Iterator[Block]:
        """The rows as small blocks whose X is one dense array."""
        width = self.n_columns + (0 if self.y is None else self.y[:1].size)
        height = max(PIECE_VALUES // max(width, 1), least_rows)
        for start in range(0, self.n_rows, height):
            rows = slice(start, start + height)
            y, weights = (None if a is None else a[rows] for a in (self.y, self.weights))
            yield Block(self.dense(rows), y, weights, self.origin, self.first_row + start)

    def rows_in(self, whole: Block) -> slice:
        """Where a piece lies."""
        return slice(start := self.first_row - whole.first_row, start + self.n_rows)

    def targets(self) -> Array:
        """The targets, a column for each."""
        return np.empty((self.n_rows, 0)) if self.y is None else self.y.reshape(self.n_rows, -1)

    def without_X(self) -> Block:
        """The targets and weights alone."""
        origin = Origin(self.origin.n_threads, 0.0, *self.origin[2:])
        return Block(np.empty((self.n_rows, 0)), self.y, self.weights, origin, self.first_row)

    def check_values(self) -> None:
        """Raise for the first value that is missing, infinite or a negative weight."""
        for piece in self.pieces():
            for name, values in (("X", piece.X), ("y", piece.y), ("sample_weight", piece.weights)):
                if values is not None:
                    piece.refuse(name, values, ~np.isfinite(values), MISSING_REMEDY)
            if piece.weights is not None:
                remedy = "Weights count copies of a row, so they cannot be negative."
                piece.refuse("sample_weight", piece.weights, piece.weights < 0, remedy)

    def refuse(self, name: str, values: Array, is_bad: Array, remedy: str) -> None:
        """Raise for the first of these values that is bad, naming its row."""
        if is_bad.any():
            row, *rest = np.argwhere(is_bad)[0].tolist()
            self._raise_at(name, values[row, *rest], row, rest[0] if rest else None, remedy)

    def _raise_at(self, name: str, value: float, row: int, column: Any, remedy: str) -> None:
        if name == "X" and self.origin.names:
            column = self.origin.names[column]
        shown = "NaN" if np.isnan(value) else value
        place = describe_cell(name, shown, self.origin.number_of(self.first_row + row), column)
        raise ValueError(f"{place}{self.origin.label}. {remedy}")

    def _checked(self, values: Array, are_finite: bool) -> Array:
        if not are_finite:
            self.check_values()
        return values

    def _summarise(self, kind: str) -> Any:
        summary, is_in_range = self.native.summarise(kind)
        if not is_in_range:
            self.check_values()
            if not self.origin.is_rescaled:
                raise OutOfRange
        return summary

    def _columns(self, columns: Any) -> Any:
        if not len(columns):
            return np.empty((self.n_rows, 0))
        return [self.X[j] if type(self.X) is list else self.X[:, j] for j in columns]

    def dense(self, rows: Any) -> Array:
        """These rows of X as one array."""
        if type(self.X) is list:
            return np.array([column[rows] for column in self.X]).T
        return self.X[rows]

    def without_weightless(self) -> Block:
        """A copy in float64, with zeros in the rows of zero weight."""
        counts = np.ones((1, 1), bool) if self.weights is None else self.weights[:, None] > 0
        y = np.where(counts, self.targets(), 0).astype(np.float64, copy=False)
        return type(self)(self._zeroed(counts), y, self.weights, self.origin, self.first_row)

    def _zeroed(self, counts: Array) -> Any:
        return np.where(counts, self.dense(slice(None)), 0).astype(np.float64, copy=False)

"""Rows in memory that are one-hot factors and a few other columns, however they were stored."""

from dataclasses import replace
from typing import Any

import numpy as np

from _gdcore import find_indicators, split_indicators
from gdcore._sources.coded import Coded
from gdcore._sources.sparse import csr_rows
from gdcore._sources.table import Table

LEAST_LEVELS = 3  # fewer neighbours that share no row are taken as numbers
MOST_NUMBERS = 64
MOST_FILLING = 8  # values of the numbers once they are dense, for each stored value
GLANCED_ROWS = 256  # which soon show that most matrices have no such shape


def as_one_hot(table: Table) -> tuple[Coded, Table] | None:
    """The factors, each with a level for the rows that have none of its columns; and the rest.

    The factor with the most levels comes first. The rest has only the first target.
    """
    blocks = list(table.blocks())
    parts = [block.X for block in blocks]
    X = _largest_first(_stacked(parts)) if type(parts[0]) is Coded else _split(parts[0])
    if X is None or len(X.numbers) > MOST_NUMBERS:
        return None
    y = _joined([block.targets()[:, 0] for block in blocks])
    weights = blocks[0].weights
    weights = None if weights is None else _joined([block.weights for block in blocks])
    eps = np.broadcast_to(table.origin.storage_eps, X.n_columns)[X.number_places]
    origin = table.origin._replace(storage_eps=eps, names=None, clusters=None)
    numbers = np.array(X.numbers, np.float64).reshape(-1, len(y))
    return replace(X, numbers=list(numbers)), Table.of_values(numbers.T, y, weights, origin)


def _split(matrix: Any) -> Coded | None:
    n_rows, d = matrix.shape
    glance = csr_rows(matrix, 0, GLANCED_ROWS)
    if d >= 1 << 30 or len(np.unique(glance.indices[glance.data != 1])) > MOST_NUMBERS:
        return None
    starts = np.flatnonzero(find_indicators(matrix) == np.arange(d))
    lengths = np.diff(starts, append=d)
    order = np.argsort(-lengths, stable=True)[: np.count_nonzero(lengths >= LEAST_LEVELS)]
    n_numbers = d - lengths[order].sum()
    if n_numbers > MOST_NUMBERS or n_rows * (n_numbers + len(order)) > MOST_FILLING * matrix.nnz:
        return None

    first_codes = np.append(0, np.cumsum(lengths[order] + 1))
    columns, codes, places = np.empty(d, np.int32), np.full(d, -1, np.int32), []
    for k, (start, length) in enumerate(zip(starts[order], lengths[order], strict=True)):
        run = slice(start, start + length)
        columns[run], codes[run] = k, np.arange(length) + first_codes[k]
        places += [np.arange(start, start + length), np.array([-1])]
    columns[others := np.flatnonzero(codes < 0)] = np.arange(n_numbers)
    if not places:
        return None
    of_rows, numbers = split_indicators(matrix, columns, codes, first_codes[1:] - 1)
    return Coded(numbers, of_rows, np.concatenate([others, *places]), first_codes, d)


def _joined(parts: list[Any]) -> Any:
    return np.concatenate(parts) if parts[1:] else parts[0]


def _stacked(parts: list[Coded]) -> Coded:
    numbers = [_joined(list(c)) for c in zip(*(X.numbers for X in parts), strict=True)]
    codes = [_joined(list(c)) for c in zip(*(X.codes for X in parts), strict=True)]
    return replace(parts[0], numbers=numbers, codes=codes)


def _largest_first(X: Coded) -> Coded:
    old, lengths = np.asarray(X.first_codes), np.diff(X.first_codes)
    order = np.argsort(-lengths, stable=True)
    new = np.append(0, np.cumsum(lengths[order]))
    codes = [X.codes[k] + np.int32(first - old[k]) for k, first in zip(order, new, strict=False)]
    places = [X.places[len(X.numbers) :][old[k] : old[k + 1]] for k in order]
    return Coded(X.numbers, codes, np.concatenate([X.number_places, *places]), new, X.n_columns)

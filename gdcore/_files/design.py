"""Checked rows as the tables that solvers and predictions take."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gdcore._files.base import BATCH_VALUES
from gdcore._files.columns import Roles
from gdcore._files.reading import Rows
from gdcore._sources.block import Origin
from gdcore._sources.clusters import Clusters
from gdcore._sources.row_labels import numbered
from gdcore._sources.table import Table
from gdcore._typing import EPS, Array

MOST_DENSE_LEVELS = 32  # beyond these, and beyond four for each numeric column, X is sparse


class Design:
    """Where each input's features stand."""

    def __init__(self, roles: Roles, n_threads: int, may_be_sparse: bool = True) -> None:
        self._roles, self._n_threads, features = roles, n_threads, roles.features
        self.names = tuple(name for name, _ in features)
        self._numeric = np.flatnonzero([name not in roles.levels for _, name in features])
        starts = {name: j for j, (_, name) in reversed(list(enumerate(features)))}
        # A category's first feature, and the level that it stands for.
        self._firsts = [(starts.get(n, 0), int(n != roles.without_baseline)) for n in roles.levels]
        n_dummies = len(features) - len(self._numeric)
        self._is_sparse = may_be_sparse and n_dummies > max(
            MOST_DENSE_LEVELS, 4 * len(self._numeric)
        )

    def matrix(self, rows: Rows) -> Any:
        """X, for the complete rows."""
        numbers, n_rows = rows.numbers[: len(self._numeric)], rows.numbers.shape[1]
        if not rows.codes:
            return numbers.T
        pairs = list(zip(rows.codes, self._firsts, strict=True))
        ones = [np.flatnonzero(codes >= first) for codes, (_, first) in pairs]
        i = np.concatenate(ones)
        j = np.concatenate(
            [c[k] + start - first for k, (c, (start, first)) in zip(ones, pairs, strict=True)]
        )
        if not self._is_sparse:
            X = np.zeros((n_rows, len(self.names)), order="F")
            X[:, self._numeric], X[i, j] = numbers.T, 1
            return X
        from scipy.sparse import csr_array

        values = np.append(np.ones(len(i)), numbers)
        i = np.append(i, np.tile(np.arange(n_rows), len(numbers)))
        j = np.append(j, self._numeric.repeat(n_rows))
        return csr_array((values, (i, j)), (n_rows, len(self.names)))

    def n_values(self, rows: Rows) -> int:
        """About as many as its matrix stores."""
        width = len(rows.numbers) + len(rows.codes) if self._is_sparse else len(self.names) + 1
        return width * rows.numbers.shape[1]

    def pieces(self, rows: Rows) -> Iterator[Rows]:
        """The complete rows, cut up if their 0/1 columns would make them large."""
        n_rows = rows.numbers.shape[1]
        height = n_rows // (1 + self.n_values(rows) // (4 * BATCH_VALUES)) + 1
        for top in range(0, n_rows, height):
            part = slice(top, top + height)
            codes, clusters = ([c[part] for c in some] for some in (rows.codes, rows.clusters))
            yield rows._replace(numbers=rows.numbers[:, part], codes=codes, clusters=clusters)

    def table(self, batches: Sequence[Rows]) -> Table:
        """These batches' X, y and weights."""
        rows, d = batches[0], len(self._numeric)
        if len(batches) > 1:
            codes = [np.concatenate([b.codes[k] for b in batches]) for k in range(len(rows.codes))]
            rows = rows._replace(numbers=np.hstack([b.numbers for b in batches]), codes=codes)
        eps: Array = np.full(len(self.names), EPS)
        eps[self._numeric] = np.max([batch.storage_eps[:d] for batch in batches], 0)
        weights = None if self._roles.weight is None else rows.numbers[-1]
        ways = [np.concatenate(way) for way in zip(*(b.clusters for b in batches), strict=True)]
        clusters = Clusters.of(list(map(numbered, ways))) if ways else None
        origin = Origin(self._n_threads, eps, self.names, clusters=clusters)
        return Table.of_values(self.matrix(rows), rows.numbers[d], weights, origin)

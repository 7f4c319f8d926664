"""Checked rows as the tables that solvers and predictions take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gdcore._files.columns import Roles
from gdcore._files.reading import Rows
from gdcore._sources.block import Origin
from gdcore._sources.clusters import Clusters
from gdcore._sources.coded import Coded
from gdcore._sources.levels import Coding
from gdcore._sources.row_labels import Numbered, numbered
from gdcore._sources.table import Table
from gdcore._typing import EPS, Array


class Design:
    """Where each input's features stand."""

    def __init__(self, roles: Roles, n_threads: int) -> None:
        self._roles, self._n_threads = roles, n_threads
        self._coding = Coding.of(roles.inputs, roles.levels, roles.without_baseline)
        self._n_numbers, self.names = len(roles.inputs) - len(roles.levels), tuple(self._coding)

    def matrix(self, rows: Rows) -> Any:
        """X, for the complete rows."""
        numbers, coding = rows.numbers[: self._n_numbers], self._coding
        if not rows.codes:
            return numbers.T
        firsts = coding.first_codes.tolist()
        codes = [np.maximum(own, 0) + first for own, first in zip(rows.codes, firsts, strict=False)]
        return Coded(list(numbers), codes, coding.places, coding.first_codes, len(coding))

    def table(self, batches: Sequence[Rows]) -> Table:
        """These batches' X, y, weights and clusters."""
        rows, m = batches[0], self._n_numbers
        if len(batches) > 1:
            codes = [np.concatenate(c) for c in zip(*(b.codes for b in batches), strict=True)]
            rows = rows._replace(numbers=np.hstack([b.numbers for b in batches]), codes=codes)
        eps = np.full(len(self.names), EPS)
        eps[self._coding.places[:m]] = np.max([batch.storage_eps[:m] for batch in batches], 0)
        weights = None if self._roles.weight is None else rows.numbers[-1]
        ways = _numbered([batch.clusters for batch in batches])
        origin = Origin(
            self._n_threads, eps, self.names, clusters=Clusters.of(ways) if ways else None
        )
        origin = origin._replace(absorbed=_numbered([batch.absorbed for batch in batches]))
        return Table.of_values(self.matrix(rows), rows.numbers[m], weights, origin)


def _numbered(batches: list[list[Array]]) -> list[Numbered]:
    return [numbered(np.concatenate(way)) for way in zip(*batches, strict=True)]

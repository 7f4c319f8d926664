"""The levels of the factors whose effects are absorbed, for all the rows of a source."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from _gdcore import Levels
from gdcore._sources.base import Source
from gdcore._sources.block import Block
from gdcore._sources.clusters import Clusters
from gdcore._sources.codes import Codes
from gdcore._sources.row_labels import Numbered
from gdcore._sources.ways import LabelIndex, merged
from gdcore._typing import Array


class _Part(NamedTuple):
    """What a block says of its rows, beside their values."""

    ways: list[Numbered]
    clusters: list[Numbered]
    weights: Array | None
    n_threads: int

    @classmethod
    def of(cls, is_table: bool, block: Block) -> list[_Part]:
        if block.weights is not None and not block.weights.min() >= 0:
            block.check_values()
        origin, rows = block.origin, slice(block.first_row, block.first_row + block.n_rows)
        ways = [(labels, codes[rows]) for labels, codes in origin.absorbed]
        # A chunk's buffer may be filled again.
        weights = block.weights if is_table or block.weights is None else block.weights.copy()
        return [cls(ways, _by_row(origin.clusters, rows), weights, origin.n_threads)]


class Factors(Codes):
    """Without singletons. It keeps each row's codes and weight, and none of its values."""

    def __init__(self, source: Source) -> None:
        parts = source.reduce(partial(_Part.of, source.schema.is_table), operator.add)
        ways = _stacked([part.ways for part in parts])
        self.order = sorted(range(len(ways)), key=lambda k: -len(ways[k][0]))
        self.labels = [ways[k][0] for k in self.order]
        self.first_codes = np.cumsum([0, *map(len, self.labels)]).tolist()
        self._clusters = _stacked([part.clusters for part in parts])
        self._indexes = list(map(LabelIndex, self.labels))
        self._is_one_table = source.schema.is_table

        weights = None
        if any(part.weights is not None for part in parts):
            own = [np.ones(len(p.ways[0][1])) if p.weights is None else p.weights for p in parts]
            weights = np.concatenate(own) if parts[1:] else own[0]
        codes = self._joint([ways[k][1] for k in self.order])
        super().__init__(codes, self.first_codes, weights, parts[0].n_threads)
        self.counts, self.n_singletons = self.levels.drop_singletons()
        self._is_empty = self.counts == 0

    def __getstate__(self) -> dict[str, object]:
        """Dask's workers need only what concerns the levels."""
        of_rows = "codes", "levels", "crossing", "_clusters"
        return {name: value for name, value in vars(self).items() if name not in of_rows}

    def n_levels(self) -> list[int]:
        """Of each factor, among the rows that count."""
        return [
            int(np.count_nonzero(self.of_factor(self.counts, k))) for k in range(len(self.order))
        ]

    def are_nested(self) -> list[bool]:
        """Whether all the rows of each level lie in one cluster, in some way of clustering."""
        return [
            any(self.levels.clusters_of(k, codes) is not None for _, codes in self._clusters)
            for k in range(len(self.order))
        ]

    def in_block(self, block: Block) -> Levels:
        """The levels of its rows, with no weight for singletons."""
        if self._is_one_table:
            levels = super().in_block(block)
        else:
            rows = slice(block.first_row, block.first_row + block.n_rows)
            ways = zip((block.origin.absorbed[k] for k in self.order), self._indexes, strict=True)
            found = [index.positions(labels)[own[rows]] for (labels, own), index in ways]
            if any(own.min(initial=0) < 0 for own in found):
                raise ValueError("absorb has other labels each time it is read; they must repeat")
            levels = Levels(self._joint(found), self.first_codes, block.weights)
        if self.n_singletons and not (self._is_one_table and levels is self.levels):
            levels.drop(self._is_empty)
        return levels

    def _joint(self, codes: list[Array]) -> list[Array]:
        pairs = zip(codes, self.first_codes, strict=False)
        return [np.add(own, first, dtype=np.int32, casting="unsafe") for own, first in pairs]


def _by_row(clusters: Clusters | None, rows: slice) -> list[Numbered]:
    if clusters is None:
        return []
    if len(clusters.ways) == 1:  # whose cells are the clusters
        return [(np.take(*clusters.ways[0]), clusters.codes[rows])]
    return [(labels, cells[clusters.codes[rows]]) for labels, cells in clusters.ways]


def _stacked(parts: list[list[Numbered]]) -> list[Numbered]:
    """Each way, over all the parts. Those of one table share their labels."""
    if len(parts) == 1:
        return parts[0]
    stacked = []
    for way in zip(*parts, strict=True):
        tables = {id(labels): labels for labels, _ in way}
        labels, positions = merged(*tables.values())
        starts = dict(zip(tables, np.cumsum([0, *map(len, tables.values())]), strict=False))
        stacked.append((labels, np.concatenate([positions[starts[id(a)] + c] for a, c in way])))
    return stacked

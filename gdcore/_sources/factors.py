"""The levels of the factors whose effects are absorbed, for all the rows of a source."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from _gdcore import Levels
from gdcore._sources.base import Source
from gdcore._sources.block import Block
from gdcore._sources.clusters import Clusters
from gdcore._sources.row_labels import Numbered
from gdcore._sources.ways import LabelIndex, merged
from gdcore._typing import Array

LOOKED_AT_ROWS = 1 << 14  # before all of them, since they soon show a factor that is not nested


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


class Factors:
    """Codes run through the levels of each factor in turn, and the one with the most goes first.

    It keeps each row's codes and weight, and none of its values.
    """

    def __init__(self, source: Source) -> None:
        parts = source.reduce(partial(_Part.of, source.schema.is_table), operator.add)
        ways = _stacked([part.ways for part in parts])
        self.order = sorted(range(len(ways)), key=lambda k: -len(ways[k][0]))
        self.labels = [ways[k][0] for k in self.order]
        self.first_codes = np.cumsum([0, *map(len, self.labels)]).tolist()
        self.codes = self._joint([ways[k][1] for k in self.order])
        self._clusters = _stacked([part.clusters for part in parts])
        self._indexes = list(map(LabelIndex, self.labels))
        self._is_one_table, self.n_threads = source.schema.is_table, parts[0].n_threads

        weights = None
        if any(part.weights is not None for part in parts):
            own = [np.ones(len(p.ways[0][1])) if p.weights is None else p.weights for p in parts]
            weights = np.concatenate(own) if parts[1:] else own[0]
        self.counts = Levels(self.codes, self.first_codes, weights).counts_without_singletons()
        n_weighted = len(self.codes[0]) if weights is None else int(np.count_nonzero(weights))
        self.n_singletons = n_weighted - int(self.counts[: self.first_codes[1]].sum())
        self.weights = self._without_singletons(self.codes, weights)
        self.levels = Levels(self.codes, self.first_codes, self.weights)

    def __getstate__(self) -> dict[str, object]:
        """Dask's workers need only what concerns the levels."""
        of_rows = "codes", "weights", "levels", "_clusters"
        return {name: value for name, value in vars(self).items() if name not in of_rows}

    def of_factor(self, values: Array, k: int) -> Array:
        """Those of one factor's levels."""
        return values[self.first_codes[k] : self.first_codes[k + 1]]

    def n_levels(self) -> list[int]:
        """Of each factor, among the rows that count."""
        return [
            int(np.count_nonzero(self.of_factor(self.counts, k))) for k in range(len(self.order))
        ]

    def are_nested(self) -> list[bool]:
        """Whether all the rows of each level lie in one cluster, in some way of clustering."""
        weights = self.weights
        rows = slice(None) if weights is None or weights.all() else np.flatnonzero(weights)

        def is_within(codes: Array, clusters: Array) -> bool:
            of_level = np.empty(self.first_codes[-1], clusters.dtype)
            for some in (slice(LOOKED_AT_ROWS), slice(None)):
                of_level[codes[some]] = clusters[some]
                if (of_level.take(codes[some]) != clusters[some]).any():
                    return False
            return True

        return [any(is_within(c[rows], own[rows]) for _, own in self._clusters) for c in self.codes]

    def in_block(self, block: Block) -> tuple[Levels, Array | None]:
        """The levels of its rows, and their weights, of which those of singletons are zero."""
        rows = slice(block.first_row, block.first_row + block.n_rows)
        if self._is_one_table:
            weights = None if self.weights is None else self.weights[rows]
            if block.n_rows == len(self.codes[0]):
                return self.levels, weights
            codes = [own[rows] for own in self.codes]
        else:
            ways = zip((block.origin.absorbed[k] for k in self.order), self._indexes, strict=True)
            found = [index.positions(labels)[own[rows]] for (labels, own), index in ways]
            if any(own.min(initial=0) < 0 for own in found):
                raise ValueError("absorb has other labels each time it is read; they must repeat")
            weights = self._without_singletons(codes := self._joint(found), block.weights)
        return Levels(codes, self.first_codes, weights), weights

    def _joint(self, codes: list[Array]) -> list[Array]:
        pairs = zip(codes, self.first_codes, strict=False)
        return [np.add(own, first, dtype=np.int32, casting="unsafe") for own, first in pairs]

    def _without_singletons(self, codes: list[Array], weights: Array | None) -> Array | None:
        """A row was dropped just if one of its levels is left without any."""
        if not self.n_singletons:
            return weights
        weights = np.ones(len(codes[0])) if weights is None else weights.copy()
        for k, own in enumerate(codes):
            if not self.of_factor(self.counts, k).all():
                weights[(self.counts == 0).take(own)] = 0
        return weights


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

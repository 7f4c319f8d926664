"""What a fit remembers of its rows, turned into a triangle only on demand."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from gdcore._solvers.problem import Problem, Solution
from gdcore._solvers.standard_errors import FACTOR_ACCURACY
from gdcore._solvers.ties import Dependence
from gdcore._solvers.wide import is_wide
from gdcore._sources.base import Source
from gdcore._sources.chunks import take_shape
from gdcore._sources.gathered import Held, pieces_of
from gdcore._sources.summaries import Moments, Triangle
from gdcore._sources.summarised import WEAK_FLOAT64, Summarised
from gdcore._typing import EPS, PerColumn

# The estimate for sparse moments is far above their usual error, and QR would fill the rows in.
SPARSE_ACCURACY = 1e-7


def remember(problem: Problem, solution: Solution) -> "Recall | Summarised | Held":
    """The fit's summary or, if that is the larger or cannot take more rows, a copy of the rows."""
    source, inverse = problem.source, solution.inverse
    summary = solution.spread.centred or solution.spread
    if source.n_stored is None:
        is_enough, wanted = not is_wide(source), FACTOR_ACCURACY
    else:
        is_enough, wanted = source.n_stored > source.n_columns**2, SPARSE_ACCURACY
    if not (is_enough and inverse and (inverse.is_from_rows or inverse.accuracy <= wanted)):
        return Held(pieces_of(source), source)
    assert isinstance(summary, (Moments, Triangle))
    shape = Source()
    take_shape(shape, source)
    shape.units = source.units
    eps = summary.storage_eps
    is_fine = (eps if isinstance(eps, float) else eps.max()) <= EPS
    if inverse.norm < 1 / WEAK_FLOAT64**2 and is_fine:
        return Recall(summary, inverse.dependence, shape, summary.storage_eps)
    # Later rows could bring a direction near the floor, where the rows themselves decide.
    source.finds_whole_numbers()
    recall = Recall(summary, inverse.dependence, shape, source.storage_eps(summary))
    return recall.rows().sifted(source.unscaled())


@dataclass(slots=True)
class Recall:
    """A summary that is accurate enough to add more rows to."""

    summary: Moments | Triangle
    dependence: Dependence | None
    shape: Source
    storage_eps: PerColumn

    def rows(self) -> Summarised:
        """The rows as an accumulator would hold them."""
        triangle, units = replace(self.summary, storage_eps=self.storage_eps), self.shape.units
        with np.errstate(all="ignore"):
            if isinstance(triangle, Moments):
                triangle = _triangle_of(triangle, self.dependence)
            return Summarised(
                triangle.rescaled(units.columns, units.weight) if units else triangle, self.shape
            )


def _triangle_of(moments: Moments, found: Dependence | None) -> Triangle:
    d, width = moments.products.shape
    basis = np.flatnonzero(moments.squares[:d] > 0) if found is None else found.basis
    rows = np.zeros((d, width))
    if len(basis):
        scale = np.sqrt(moments.squares[basis])
        correlations = moments.products[np.ix_(basis, basis)] / scale / scale[:, None]
        R, order, rank, _ = linalg.lapack.dpstrf(correlations)
        pivots = order[:rank] - 1
        products = moments.products[basis[pivots]] / scale[pivots, None]
        rows[:rank] = linalg.solve_triangular(R[:rank, :rank], products, trans="T")
    if found is not None:  # these relations are known more exactly than the products show
        rows[:, found.others] = rows[:, basis] @ found.links
    leftover = np.sqrt(np.maximum(moments.squares[d:] - (rows[:, d:] ** 2).sum(0), 0))
    empty = Triangle.like(moments, np.zeros((2, d, width)), leftover)
    return replace(empty, **empty.sums_with_rows(rows))

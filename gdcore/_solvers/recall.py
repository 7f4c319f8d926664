"""What a closed-form fit remembers of its rows, turned into a triangle only on demand."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from gdcore._solvers.problem import Problem, Solution
from gdcore._solvers.standard_errors import FACTOR_ACCURACY
from gdcore._solvers.ties import Dependence
from gdcore._solvers.wide import is_wide
from gdcore._sources.base import Source
from gdcore._sources.chunks import take_shape
from gdcore._sources.summaries import Moments, Triangle
from gdcore._sources.summarised import Summarised


@dataclass(slots=True)
class Recall:
    """A summary that is accurate enough to add more rows to."""

    summary: Moments | Triangle
    dependence: Dependence | None
    shape: Source
    is_centred: bool

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> Self | None:
        """None if the solver kept no such summary, or only the rows themselves."""
        summary, inverse = solution.spread, solution.inverse
        if (
            not isinstance(summary, (Moments, Triangle))
            or inverse is None
            or is_wide(problem.source)
        ):
            return None
        if not inverse.is_from_rows and inverse.accuracy > FACTOR_ACCURACY:
            return None
        shape = Source()
        take_shape(shape, problem.source)
        shape.units = problem.source.units
        return cls(summary, inverse.dependence, shape, problem.fit_intercept)

    def rows(self) -> Summarised:
        """The rows as an accumulator would hold them."""
        triangle, units = self.summary, self.shape.units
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

"""What a fit remembers of its rows, turned into a triangle only on demand."""

from dataclasses import dataclass

import numpy as np

from _gdcore import FACTOR_ACCURACY, Moments, Schema, Solution, Spread, Triangle
from gdcore._solvers.lapack import linalg
from gdcore._solvers.problem import Problem
from gdcore._sources.gathered import Held, pieces_of
from gdcore._sources.scaled import Units, as_stored
from gdcore._sources.summarised import WEAK_FLOAT64, Summarised
from gdcore._typing import EPS, Array

# The estimate for sparse moments is far above their usual error, and QR would fill the rows in.
SPARSE_ACCURACY = 1e-7


@dataclass(slots=True)
class Recall:
    """A summary that is accurate enough to add more rows to."""

    summary: Spread
    relations: tuple[Array, Array, Array] | None
    schema: Schema
    units: Units

    def rows(self) -> Summarised:
        """The rows as an accumulator would hold them."""
        triangle = self.summary
        with np.errstate(all="ignore"):
            if isinstance(triangle, Moments):
                triangle = _triangle_of(triangle, self.relations)
            assert isinstance(triangle, Triangle)
            return Summarised(self.units.triangle(triangle), self.schema)


def remember(problem: Problem, solution: Solution) -> Recall | Summarised | Held:
    """The fit's summary or, if that is the larger or cannot take more rows, a copy of the rows."""
    source, solver, schema = problem.source, solution.solver, problem.source.schema
    if schema.n_stored is None:
        is_enough, wanted = not schema.is_wide, FACTOR_ACCURACY
    else:
        is_enough, wanted = schema.n_stored > schema.n_columns**2, SPARSE_ACCURACY
    if not (is_enough and solver and (solver.accuracy <= wanted or solver.is_from_rows)):
        return Held(pieces_of(source), schema)
    summary = solver.summary
    summary = summary.centred or summary
    recall = Recall(summary, solver.relations(), schema, problem.units)
    if solver.norm < 1 / WEAK_FLOAT64**2 and summary.coarsest_eps <= EPS:
        return recall
    # Later rows could bring a direction near the floor, where the rows themselves decide.
    source.finds_whole_numbers(summary)
    return recall.rows().sifted(as_stored(source))


def _triangle_of(moments: Moments, relations: tuple[Array, Array, Array] | None) -> Triangle:
    d, width = moments.products.shape
    basis = np.flatnonzero(moments.squares[:d] > 0) if relations is None else relations[0]
    basis = basis[moments.squares[basis] > 0]
    rows = np.zeros((d, width))
    if len(basis):
        scale = np.sqrt(moments.squares[basis])
        correlations = moments.products[np.ix_(basis, basis)] / scale / scale[:, None]
        R, order, rank, _ = linalg().lapack.dpstrf(correlations)
        pivots = order[:rank] - 1
        products = moments.products[basis[pivots]] / scale[pivots, None]
        rows[:rank] = linalg().solve_triangular(R[:rank, :rank], products, trans="T")
    if relations:  # these are known more exactly than the products show
        rows[:, relations[1]] = rows[:, relations[0]] @ relations[2].T
    triangle = Triangle.blank(moments, d)
    triangle.leftover[:] = np.sqrt(np.maximum(moments.squares[d:] - (rows[:, d:] ** 2).sum(0), 0))
    triangle.add_rows(rows)
    return triangle

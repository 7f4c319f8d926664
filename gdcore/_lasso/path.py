"""From one penalty to the next: solve on a working set, check the rest, refine, and break ties."""

import math
from dataclasses import dataclass

import numpy as np

from _gdcore import EXACT_TOL, Lasso, Objective
from gdcore._kinks import Kinks
from gdcore._lasso.designs import Design, Origin, Triangles, design_for
from gdcore._lasso.terms import Terms
from gdcore._lasso.ties import Relations, Tie, share_among_twins
from gdcore._lasso.working_set import WorkingSet
from gdcore._machine import memory_limit
from gdcore._solvers.problem import Problem
from gdcore._sources.table import Table
from gdcore._typing import EPS, Array

MOST_CORRECTIONS = 12
MOST_SHORTENINGS = 3
WILD_START = 1e4  # times the norm of y
UNSETTLED = 1e-5  # a correction that undoes a shortening by more than any rounded relation would
LONGEST_FALL = 10.0  # of the penalty, from one solve to the next
POOR_PRODUCTS = 1e-3  # the relative error of their inverse, beyond which QR takes over


@dataclass(slots=True)
class Point:
    """The solution for one penalty. Its sizes are those of the scaled coefficients."""

    factors: Array
    coef: Array
    gradient: Array
    tie: Tie | None
    n_steps: int
    stop_reason: str
    squares: float
    noise: float  # of the gradient that it was solved from
    travel: float  # from where that was measured
    size: float
    inverse_norm: float


class _TooClose(Exception):
    """Some columns are nearly dependent, and their products cannot tell how nearly."""


def follow(
    design: Design,
    target: int,
    terms: Terms,
    factors: Array,
    start: Array | None = None,
    shortens: bool = True,
) -> list[Point]:
    """Solve for each row of `factors`, which multiplies the L1 penalty and the ridge."""
    while True:
        run = _Run(design, target, terms, start)
        try:
            points: list[Point] = []
            while len(points) < len(factors):
                points += run.advance(factors[len(points) :][: design.batch], shortens)
        except _TooClose:
            if not isinstance(design, Triangles):
                design = Triangles(design.problem, design.spread)
        else:
            return points


class _Run:
    def __init__(self, design: Design, target: int, terms: Terms, start: Array | None) -> None:
        self.design, self.target, self.terms = design, target, terms
        self.tol, d = design.problem.options.tol, len(design.norms)
        self.working = WorkingSet(design.norms, terms, design.is_whole)
        self.start = self.working.rest
        if abs(self.start * design.norms).max() > 1e150:
            raise ValueError("bounds hold the fit so far from y that its squares would overflow")
        if start is not None:
            start = terms.nearest(start * (design.norms > 0))
            size = math.sqrt(design.spread.squares[d + target])
            # The rounding of a wild start would outlast the solve.
            start = start if abs(start * design.norms).max() < WILD_START * size else None
            self.start = self.start if start is None else start
        self.origin = design.first_origin(self.start, target)
        self.relations: Relations | None = None
        self.reached = 0.0  # the multiple of the L1 penalty, while its falls must be short
        if start is None and design.spread.n_weighted < d:
            self.reached = min(terms.greatest_factor(self.origin.gradient, design.norms), 1e300)
        self.least_reach = 1e-12 * self.reached

        chance = min(8 / math.sqrt(design.spread.n_weighted), 1)
        most_members = d + 1 if d < 2000 else int(math.sqrt(memory_limit() / 64))
        self.solver = Lasso(chance, most_members, design.problem.options.max_iter)
        if design.is_whole:
            self._bind()

    def advance(self, factors: Array, shortens: bool) -> list[Point]:
        """The solutions for as many of these penalties as one working set gives."""
        if self.reached > LONGEST_FALL * factors[0, 0] > 0:
            # With more columns than rows, a long fall brings in a crowd that leaves one by one.
            self._step(np.array([[self.reached / LONGEST_FALL, factors[0, 1]]]))
            return []
        falls = np.flatnonzero(factors[:-1, 0] > LONGEST_FALL * factors[1:, 0])
        points = self._step(factors[: falls[0] + 1] if len(falls) and self.reached else factors)
        if not shortens:
            return self._refined(points)
        self._examine_ties(points)
        points, self.start = self._refined(points), self.start.copy()
        for _ in range(MOST_SHORTENINGS):
            if not self._break_ties(points):
                return points
            points = self._refined(points)
        for point in points:
            if point.tie and point.travel > UNSETTLED * point.size:
                point.stop_reason = "tied"
        return points

    def _step(self, factors: Array) -> list[Point]:
        if self.working.is_partial:
            self.working.choose(self.origin, factors[-1])
            self._bind()
        points = self._solve(self.origin, self.start, factors)
        self.start = points[-1].coef
        if self.working.is_partial:
            coef = np.array([point.coef for point in points])
            origins = self.design.measure(coef, self.target, self.working.columns)
            points = self._checked(points, origins)
        if points and self.reached:
            self.reached = points[-1].factors[0] * (points[-1].factors[0] > self.least_reach)
        return points

    @property
    def _chosen(self) -> Array | slice:
        return slice(None) if self.design.is_whole else self.working.columns

    def _bind(self) -> None:
        design, chosen, columns = self.design, self._chosen, self.working.columns
        per_column = design.norms[chosen], design.tolerance[chosen], *self.terms.at(chosen)
        self.solver.bind(design.columns(columns), columns, *per_column)

    def _solve(self, origin: Origin, start: Array, factors: Array, goal: float = 0) -> list[Point]:
        chosen = self._chosen
        vectors = np.zeros((3, len(self.working.columns)))
        vectors[0], vectors[1] = origin.coef[chosen], origin.gradient[chosen]
        if origin.gradient_low is not None:
            vectors[2] = origin.gradient_low[chosen]
        found = self.solver.solve(
            vectors, origin.squares, origin.noise, start[chosen], factors, goal
        )
        if found is None:
            raise _TooClose
        (coef, gradient, null), figures, steps = found
        ties: list[Tie | None] = [None] * len(factors)
        for k in np.flatnonzero(null.any(1)):
            ties[k] = Tie(self.working.columns[null[k] != 0], null[k][null[k] != 0])
        if not self.design.is_whole:
            coef, gradient = (
                _placed(coef, chosen, start),
                _placed(gradient, chosen, origin.gradient),
            )
        parts = zip(factors, coef, gradient, ties, steps.tolist(), figures.T.tolist(), strict=True)
        return [
            Point(row, x, slopes, tie, abs(n), "max_iter" if n < 0 else "tolerance", *own)
            for row, x, slopes, tie, n, own in parts
        ]

    def _checked(self, points: list[Point], origins: list[Origin]) -> list[Point]:
        """Those before the first that needs a column from outside the working set."""
        for k, (point, origin) in enumerate(zip(points, origins, strict=True)):
            point.gradient, point.squares = origin.gradient, origin.squares
            self.origin, self.start = origin, origin.coef
            noise = max(point.noise, EPS * point.size)
            is_right, tied = self.working.check(origin, point.factors, noise)
            if not is_right and point.stop_reason == "tolerance":
                return points[:k]
            if tied is not None:
                point.tie = Tie(tied, np.ones(len(tied)))
        return points

    def _is_in_doubt(self, point: Point) -> bool:
        """Whether it may be short of the tolerance, or of the loss's nine digits."""
        if point.stop_reason != "tolerance":
            return False
        is_poor = point.inverse_norm * self.design.noise > POOR_PRODUCTS
        if is_poor and not isinstance(self.design, Triangles):
            raise _TooClose
        size = point.size or math.sqrt(point.squares)
        return (
            point.inverse_norm * point.noise > self.tol * size
            or point.noise * point.travel > 1e3 * self.tol * point.squares + (16 * EPS * size) ** 2
            or point.travel == math.inf
        )

    def _refined(self, points: list[Point]) -> list[Point]:
        """Solve again from the exact gradient at each point that is in doubt."""
        doubtful = [k for k, point in enumerate(points) if self._is_in_doubt(point)]
        for turn in range(MOST_CORRECTIONS):
            if not doubtful:
                return points
            before = [points[k] for k in doubtful]
            origins = self.design.measure_exactly(np.array([p.coef for p in before]), self.target)
            if self.working.is_partial and len(kept := self._checked(before, origins)) < len(
                before
            ):
                points, before = points[: doubtful[len(kept)]], kept
            pending, doubtful = doubtful, []
            for k, last, origin in zip(pending, before, origins, strict=False):
                points[k] = point = self._corrected(last, origin)
                if not self._is_in_doubt(point) or point.travel <= self.tol * point.size:
                    continue
                rest = self.working.rest
                has_new_faces = ((point.coef == rest) != (last.coef == rest)).any()
                if turn < 2 or point.travel < 0.7 * last.travel or has_new_faces:
                    doubtful.append(k)
                else:
                    self._give_up(point)
        for k in doubtful:
            self._give_up(points[k])
        return points

    def _corrected(self, last: Point, origin: Origin) -> Point:
        columns = self.working.columns
        goal = self.tol * last.size / last.inverse_norm / math.sqrt(len(columns)) / 4
        (point,) = self._solve(origin, last.coef, last.factors[None], goal)
        point.n_steps += last.n_steps
        point.inverse_norm = max(point.inverse_norm, last.inverse_norm)
        if last.tie and self.working.is_partial and not np.isin(last.tie.columns, columns).all():
            point.tie = last.tie
        return point

    def _give_up(self, point: Point) -> None:
        if not isinstance(self.design, Triangles):
            raise _TooClose
        point.stop_reason = "stalled"

    def _examine_ties(self, points: list[Point]) -> None:
        """What looks like a tie may be columns that are merely close."""
        design = self.design
        found = [
            (point, share_among_twins(design, point.coef.copy(), point.tie, self.terms))
            for point in points
            if point.tie
        ]
        if not found or not len(columns := np.unique(np.concatenate([own for _, own in found]))):
            return
        if not (self.relations and np.array_equal(columns, self.relations.columns)):
            self.relations = Relations(design, columns)
        relations = self.relations
        if not design.scaling.resolves(relations.inverse_norm):
            least = design.problem.with_objective(rcond=0.0).scaling(design.spread).tolerance
            apart = np.setdiff1d(columns, relations.tied)
            if not isinstance(design, Triangles) or (design.tolerance > least)[apart].any():
                design.tolerance[apart] = least[apart]
                raise _TooClose
        for point, own in found:
            if not np.isin(own, relations.tied).all():
                point.inverse_norm = max(point.inverse_norm, relations.inverse_norm)

    def _break_ties(self, points: list[Point]) -> bool:
        """Returns whether that has changed any fit, as a long move or a rounded relation does."""
        for point in points:
            if not point.tie or point.stop_reason != "tolerance":
                continue
            tied = share_among_twins(self.design, point.coef, point.tie, self.terms)
            point.tie = None
            if not len(tied):
                continue
            if not (self.relations and np.isin(tied, self.relations.columns).all()):
                self.relations = Relations(self.design, tied)
            before, terms = point.coef.copy(), self.terms.times(point.factors)
            if not self.relations.shorten(point.coef, point.gradient, terms, tied, _positive_lasso):
                point.stop_reason = "tied"
            size = np.linalg.norm(point.coef * self.design.norms)
            allowed = min(self.tol / math.sqrt(point.inverse_norm), EXACT_TOL / 8) * size
            if self.relations.misfit(point.coef - before) > allowed:
                point.travel = math.inf
        return any(point.travel == math.inf for point in points)


def _positive_lasso(Z: Array, b: Array, slopes: Array) -> Array:
    problem = Problem(Table(Z, b, None, 1), Objective(fit_intercept=False))

    def solve(problem: Problem) -> Array:
        kinks = Kinks(2 * slopes, 0.0, math.inf)
        terms = Terms.of(problem.with_objective(kinks=kinks), 0)
        (point,) = follow(design_for(problem), 0, terms, np.ones((1, 2)), shortens=False)
        return problem.units.parameters(np.append(0, point.coef)[None])[0, 1:]

    return problem.solve(solve)


def _placed(rows: Array, columns: Array | slice, others: Array) -> Array:
    whole = np.tile(others, (len(rows), 1))
    whole[:, columns] = rows
    return whole

"""From one penalty to the next: choose a working set, solve on it, check the rest, and refine."""

import math
from dataclasses import dataclass

import numpy as np

from _gdcore import EXACT_TOL, TIGHT, Lasso
from gdcore._lasso.designs import Design, Origin, Triangles
from gdcore._lasso.terms import Terms
from gdcore._lasso.ties import Relations, share_among_twins
from gdcore._machine import memory_limit
from gdcore._typing import EPS, Array

LEAST_CANDIDATES = 64  # in a working set, beside the columns that are in use
MOST_NEAR = 1000  # columns on the point of moving that a working set takes in
MOST_CORRECTIONS = 12
MOST_SHORTENINGS = 3
POOR_PRODUCTS = 1e-3  # the relative error of their inverse, beyond which QR takes over


@dataclass(slots=True)
class Point:
    """The solution for one penalty."""

    factors: Array
    coef: Array
    gradient: Array
    null: Array | None  # a random direction along any ties
    n_steps: int
    stop_reason: str
    squares: float
    noise: float
    travel: float  # from the origin, scaled
    size: float
    inverse_norm: float


class _TooClose(Exception):
    """Some columns are nearly dependent, and their products cannot tell how nearly."""


def follow(
    design: Design, target: int, terms: Terms, factors: Array, start: Array | None = None
) -> list[Point]:
    """Solve for each row of `factors`, which multiplies the L1 penalty and the ridge."""
    while True:
        run = _Run(design, target, terms, start)
        try:
            points: list[Point] = []
            while len(points) < len(factors):
                points += run.advance(factors[len(points) :][: design.batch])
        except _TooClose:
            if not isinstance(design, Triangles):
                design = Triangles(design.problem, design.spread)
        else:
            return points


class _Run:
    def __init__(self, design: Design, target: int, terms: Terms, start: Array | None) -> None:
        self.design, self.target, self.terms = design, target, terms
        self.tol, d = design.problem.options.tol, len(design.norms)
        self.rest = terms.nearest(0.0)  # where a column stays until it is chosen
        if abs(self.rest * design.norms).max() > 1e150:
            raise ValueError("bounds hold the fit so far from y that its squares would overflow")
        self.start = self.rest if start is None else terms.nearest(start * (design.norms > 0))
        self.origin = design.first_origin(self.start, target)
        self.history: list[tuple[float, Array]] = []  # of the gradient along the path
        self.has_failed = False  # the last working set

        chance = min(8 / math.sqrt(design.spread.n_weighted), 1)
        most_members = d + 1 if d < 2000 else int(math.sqrt(memory_limit() / 64))
        self.solver = Lasso(chance, most_members, design.problem.options.max_iter)
        self.chosen = np.arange(d if design.is_whole else 0)
        if design.is_whole:
            self._bind()

    @property
    def is_partial(self) -> bool:
        return len(self.chosen) < len(self.rest)

    def advance(self, factors: Array) -> list[Point]:
        """The solutions for as many of these penalties as one working set gives."""
        if self.is_partial:
            self._choose(factors[-1])
        points = self._solve(self.origin, self.start, factors)
        if self.is_partial:
            points = self._checked(points, self._measure(points, False))
        self._examine_ties(points)
        points = self._refined(points)
        if points and not self.has_failed:
            self.start = points[-1].coef.copy()
        for _ in range(MOST_SHORTENINGS):
            if not self._break_ties(points):
                break
            points = self._refined(points)
        return points

    def _choose(self, factors: Array) -> None:
        """The columns in use, and those that are likeliest to come in by this penalty."""
        coef, gradient = self.origin.vectors[:2]
        terms, norms = self.terms.times(factors), self.design.norms
        if len(self.history) == 2:  # the path is piecewise linear
            (early, at_early), (late, at_late) = self.history
            ahead = at_late + (at_late - at_early) * ((factors[0] - late) / (late - early))
            gradient = np.where(self.has_failed & (abs(gradient) > abs(ahead)), gradient, ahead)
        scores = np.where(norms > 0, terms.rates(coef, gradient) / norms, -np.inf)
        scores[is_used := coef != self.rest] = np.inf
        n_used, n_rising = int(is_used.sum()), int((scores > 0).sum())
        if self.has_failed:
            scores[self.chosen], n_used = np.inf, len(self.chosen)
            scores[self.near] = np.inf if len(self.near) <= n_used else scores[self.near]
            n_rising = int((scores > 0).sum())
        size = n_used + LEAST_CANDIDATES + min(2 * (n_rising - n_used), n_used + LEAST_CANDIDATES)
        size = len(scores) if 2 * size > len(scores) else max(size, len(self.chosen))

        is_wanted = np.zeros(len(scores), bool)
        is_wanted[np.argpartition(scores, -size)[-size:]] = True
        places = np.flatnonzero(~is_wanted[self.chosen])
        is_wanted[self.chosen] = False
        new = np.flatnonzero(is_wanted)
        self.chosen[places] = new[: len(places)]
        self.chosen, self.has_failed = np.append(self.chosen, new[len(places) :]), False
        self._bind()

    def _bind(self) -> None:
        design, chosen = self.design, self._places
        per_column = (values[chosen] for values in (design.norms, design.tolerance, *self.terms))
        self.solver.bind(design.columns(self.chosen), self.chosen, *per_column)

    @property
    def _places(self) -> Array | slice:
        return slice(None) if self.design.is_whole else self.chosen

    def _solve(self, origin: Origin, start: Array, factors: Array, goal: float = 0) -> list[Point]:
        chosen = self._places
        found = self.solver.solve(
            origin.vectors[:, chosen], origin.squares, origin.noise, start[chosen], factors, goal
        )
        if found is None:
            raise _TooClose
        vectors, figures, steps = found
        are_tied = vectors[2].any(1)
        if not self.design.is_whole:
            vectors, own = np.zeros((3, len(factors), len(start))), vectors
            vectors[0], vectors[1] = start, origin.vectors[1]
            vectors[:, :, chosen] = own
        return [
            Point(row, coef, gradient, null if is_tied else None, abs(n), _reason(n), *own)
            for row, coef, gradient, null, is_tied, own, n in zip(
                factors, *vectors, are_tied, figures.T.tolist(), steps.tolist(), strict=True
            )
        ]

    def _measure(self, points: list[Point], exactly: bool) -> list[Origin]:
        coef = np.array([point.coef for point in points])
        if exactly:
            return self.design.measure_exactly(coef, self.target)
        return self.design.measure(coef, self.target, self.chosen)

    def _checked(self, points: list[Point], origins: list[Origin]) -> list[Point]:
        """Those before the first that needs a column from outside the working set."""
        is_outside = self.design.norms > 0
        is_outside[self.chosen] = False
        for k, (point, origin) in enumerate(zip(points, origins, strict=True)):
            point.gradient, point.squares = origin.vectors[1], origin.squares
            terms, noise = self.terms.times(point.factors), origin.noise * self.design.norms
            rates = terms.rates(point.coef, point.gradient)
            margins = TIGHT * max(origin.noise, point.noise, EPS * point.size) * self.design.norms
            np.minimum(
                margins, np.maximum(terms.l1 / TIGHT, noise), out=margins, where=terms.l1 > 0
            )
            self.origin, self.near = origin, np.flatnonzero(is_outside & (rates > -margins))
            if len(self.near) > MOST_NEAR and (rates <= margins)[self.near].all():
                point.null = 1.0 * ((rates > -margins) & (self.design.norms > 0))  # an exact fit
            elif len(self.near) and point.stop_reason == "tolerance":
                self.start, self.has_failed = point.coef, True
                return points[:k]
            if not self.history or point.factors[0] < self.history[-1][0]:
                self.history = [*self.history[-1:], (point.factors[0], point.gradient)]
        return points

    def _error(self, point: Point) -> float:
        """Beside the tolerance, or beside the nine digits that are promised of the loss."""
        if point.stop_reason != "tolerance":
            return 0.0
        is_poor = point.inverse_norm * self.design.noise > POOR_PRODUCTS
        if is_poor and not isinstance(self.design, Triangles):
            raise _TooClose
        size = point.size or math.sqrt(point.squares) + 1e-300
        allowed = 1e3 * self.tol * point.squares + (16 * EPS * size) ** 2 + 1e-300
        of_loss = (point.noise + 1e-300) * point.travel / allowed
        return max(point.inverse_norm * point.noise / size / self.tol, of_loss)

    def _refined(self, points: list[Point]) -> list[Point]:
        """Solve again from the gradient at each point that may be short of the tolerance."""
        doubtful = [k for k, point in enumerate(points) if self._error(point) > 1]
        for turn in range(MOST_CORRECTIONS):
            if not doubtful:
                return points
            before = [points[k] for k in doubtful]
            origins = self._measure(before, True)
            if self.is_partial and len(kept := self._checked(before, origins)) < len(before):
                points, before = points[: doubtful[len(kept)]], kept
            pending, doubtful = doubtful, []
            for k, last, origin in zip(pending, before, origins, strict=False):
                points[k] = point = self._corrected(last, origin)
                if self._error(point) <= 1 or point.travel <= self.tol * point.size:
                    continue
                has_new_faces = ((point.coef == self.rest) != (last.coef == self.rest)).any()
                if turn < 2 or point.travel < 0.7 * last.travel or has_new_faces:
                    doubtful.append(k)
                else:
                    self._give_up(point)
        for k in doubtful:
            self._give_up(points[k])
        return points

    def _corrected(self, last: Point, origin: Origin) -> Point:
        goal = self.tol * last.size / last.inverse_norm / math.sqrt(len(self.chosen) or 1) / 4
        (point,) = self._solve(origin, last.coef, last.factors[None], goal)
        point.n_steps += last.n_steps
        point.inverse_norm = max(point.inverse_norm, last.inverse_norm)
        if self.is_partial and last.null is not None and len(self.near):
            point.null = last.null
        return point

    def _give_up(self, point: Point) -> None:
        if not isinstance(self.design, Triangles):
            raise _TooClose
        point.stop_reason = "stalled"

    def _examine_ties(self, points: list[Point]) -> None:
        """What looks like a tie may be columns that are merely close."""
        self.relations = None
        if not (tied := [(point, point.null) for point in points if point.null is not None]):
            return
        design = self.design
        others = [share_among_twins(design, p.coef.copy(), null, self.terms) for p, null in tied]
        if not len(columns := np.unique(np.concatenate(others))):
            return
        self.relations = relations = Relations(design, columns)
        if not design.scaling.resolves(relations.inverse_norm):
            least = design.problem.with_objective(rcond=0.0).scaling(design.spread).tolerance
            apart = np.setdiff1d(columns, relations.tied)
            if not isinstance(design, Triangles) or (design.tolerance > least)[apart].any():
                design.tolerance[apart] = least[apart]
                raise _TooClose
        for (point, _), own in zip(tied, others, strict=True):
            if not np.isin(own, relations.tied).all():
                point.inverse_norm = max(point.inverse_norm, relations.inverse_norm)

    def _break_ties(self, points: list[Point]) -> bool:
        """Returns whether that has changed any fit, as a long move or a rounded relation does."""
        for point in points:
            if point.null is None or point.stop_reason != "tolerance":
                continue
            terms = self.terms.times(point.factors)
            tied, point.null = share_among_twins(self.design, point.coef, point.null, terms), None
            if not len(tied):
                continue
            if not (self.relations and np.isin(tied, self.relations.columns).all()):
                self.relations = Relations(self.design, tied)
            before = point.coef.copy()
            self.relations.shorten(point.coef, point.gradient, terms, tied)
            size = np.linalg.norm(point.coef * self.design.norms)
            allowed = min(self.tol / math.sqrt(point.inverse_norm), EXACT_TOL / 8) * size
            if self.relations.misfit(point.coef - before) > allowed:
                point.travel = math.inf
        return any(point.travel == math.inf for point in points)


def _reason(n_steps: int) -> str:
    return "max_iter" if n_steps < 0 else "tolerance"

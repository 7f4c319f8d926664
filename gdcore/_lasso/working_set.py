"""The columns that the solver sees. All the others stay at rest, as near to zero as they may be."""

import numpy as np

from _gdcore import TIGHT
from gdcore._lasso.designs import Origin
from gdcore._lasso.terms import Terms
from gdcore._typing import Array

LEAST_CANDIDATES = 64  # beside the columns that are in use
MOST_NEAR = 1000  # columns on the point of moving that it takes in
FREE_FAILURES = 3  # after so many in a row it drops no column, so that it cannot go to and fro


class WorkingSet:
    """A column keeps its place in `columns` while it stays, so the factor stays valid."""

    def __init__(self, norms: Array, terms: Terms, is_whole: bool) -> None:
        self._norms, self._terms, self.rest = norms, terms, terms.nearest(0.0)
        self.columns = np.arange(len(norms) if is_whole else 0)
        self._is_outside = norms > 0
        self._wanted = np.empty(0, int)
        self._history: list[tuple[float, Array]] = []  # the gradient at the last two penalties
        self.n_failures = 0

    @property
    def is_partial(self) -> bool:
        """Whether any column is left out."""
        return len(self.columns) < len(self.rest)

    def choose(self, origin: Origin, factors: Array) -> None:
        """The columns in use, and those that are likeliest to come in by this penalty."""
        gradient, norms, chosen = origin.gradient, self._norms, self.columns
        if len(self._history) == 2:  # the path is piecewise linear
            (early, at_early), (late, at_late) = self._history
            gradient = at_late + (at_late - at_early) * ((factors[0] - late) / (late - early))
            gradient[self._wanted] = origin.gradient[self._wanted]
        rates = self._terms.times(factors).rates(origin.coef, gradient)
        scores = np.where(norms > 0, rates / norms, -np.inf)
        scores[origin.coef != self.rest] = np.inf
        if self.n_failures > FREE_FAILURES:
            scores[chosen] = np.inf
        n_used = int((scores == np.inf).sum())
        if len(self._wanted) <= n_used + LEAST_CANDIDATES or self.n_failures > FREE_FAILURES:
            scores[self._wanted[: n_used + LEAST_CANDIDATES]] = np.inf
        n_rising = int((scores > 0).sum()) - n_used
        size = n_used + LEAST_CANDIDATES + min(3 * n_rising, n_used + 3 * LEAST_CANDIDATES)
        size = len(scores) if size > 0.75 * len(scores) else max(size, len(chosen))

        is_chosen = np.zeros(len(scores), bool)
        is_chosen[np.argpartition(scores, -size)[-size:]] = True
        self._is_outside = ~is_chosen & (norms > 0)
        places = np.flatnonzero(~is_chosen[chosen])
        is_chosen[chosen] = False
        new = np.flatnonzero(is_chosen)
        chosen[places] = new[: len(places)]
        self.columns = np.append(chosen, new[len(places) :])

    def check(self, origin: Origin, factors: Array, noise: float) -> tuple[bool, Array | None]:
        """Whether the columns outside are right to stay at rest, and any that they tie with.

        Those on the point of moving must come in too. But in an exact fit they all are, and they
        are then handed on as tied.
        """
        terms, norms = self._terms, self._norms
        pulls = abs(origin.gradient)
        if factors[1] and terms.ridge.any():
            pulls += factors[1] * terms.ridge * abs(origin.coef)
        steep = np.flatnonzero(pulls >= terms.l1 * (factors[0] * (1 - 1 / TIGHT)))
        terms, norms = terms.at(steep).times(factors), norms[steep]
        rates = terms.rates(origin.coef[steep], origin.gradient[steep])
        margins = TIGHT * max(origin.noise, noise) * norms
        faint = np.maximum(terms.l1 / TIGHT, origin.noise * norms)  # a faint penalty still decides
        np.minimum(margins, faint, out=margins, where=terms.l1 > 0)
        is_near = (rates > -margins) & (norms > 0)
        is_wanted = is_near & self._is_outside[steep]

        is_exact_fit = is_wanted.sum() > MOST_NEAR and (rates <= margins)[is_wanted].all()
        self._wanted = steep[is_wanted & ~is_exact_fit]
        self.n_failures = self.n_failures + 1 if len(self._wanted) else 0
        if not self.n_failures and (not self._history or factors[0] < self._history[-1][0]):
            self._history = [*self._history[-1:], (factors[0], origin.gradient)]
        return not self.n_failures, steep[is_near] if is_exact_fit else None

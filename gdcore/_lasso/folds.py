"""Paths on the training rows of each fold, and their errors on the rows held out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from _gdcore import Moments, as_parameters
from gdcore._lasso.designs import Design, Products, design_for, prefers_products
from gdcore._lasso.fit import intercepts, warn_of_shortfall
from gdcore._lasso.path import follow
from gdcore._lasso.terms import Terms
from gdcore._solvers.problem import Problem
from gdcore._sources.base import require_weight
from gdcore._sources.block import Block
from gdcore._sources.gathered import joined_rows
from gdcore._sources.views import View
from gdcore._typing import Array

RESIDUALS_AT_ONCE = 1 << 22


class Fold(NamedTuple):
    """Rows by their positions. Folds whose `train` is None each train on the others' tests."""

    train: Array | None
    test: Array | slice


class CrossValidation:
    """Tall rows are read once: each fold trains on the merged products of the other folds."""

    def __init__(self, problem: Problem, folds: Sequence[Fold], n_penalties: int) -> None:
        self._problem, self._n_penalties = problem, n_penalties
        self._rows, self._folds = joined_rows(problem.source).uncoded(), folds
        self._tests: list[Moments] = []
        if (weights := self._rows.weights) is not None and not weights.all():
            _require_weights(folds, weights != 0)
        if not prefers_products(problem.source.schema, n_penalties):
            self.design = design_for(problem, n_penalties)
            return
        try:
            self._tests = [self._rows.select(fold.test).moments() for fold in folds]
        except ValueError:
            self._rows.check_values()  # which names the right row
            raise
        if folds[0].train is None:
            self._heads = list(accumulate(self._tests, Moments.merge))
            self._tails = list(accumulate(reversed(self._tests), Moments.merge))[::-1]
        whole = self._heads[-1] if folds[0].train is None else problem.source.moments()
        self.design = Products(problem, problem.about_origin(whole))

    def errors(self, terms: Terms, paths: Array) -> Array:
        """The mean squared errors, in the source's units: paths x penalties x folds.

        `paths` has the factors of the terms for each unit of the training rows' weight.
        """
        errors, points = np.empty((*paths.shape[:2], len(self._folds))), []
        for k, design in enumerate(self._designs()):
            weight = self._problem.units.weights(design.spread.weight)
            for factors, own in zip(paths, errors, strict=True):
                path = follow(design, 0, terms, weight * factors)
                coef = np.array([point.coef for point in path])
                own[:, k] = self._held_out(k, coef, intercepts(design.spread, coef, 0))
                points += [point for point in path if point.stop_reason != "tolerance"]
        warn_of_shortfall(points)
        return errors

    def _designs(self) -> Iterator[Design]:
        for k, fold in enumerate(self._folds):
            source = View(self._problem.source, partial(_weights, fold, self._rows.n_rows))
            problem = replace(self._problem, source=source)
            if not self._tests:
                yield design_for(problem, self._n_penalties)
                continue
            if fold.train is None:
                parts = self._heads[:k][-1:] + self._tails[k + 1 :][:1]
                moments = parts[0].merge(parts[1]) if parts[1:] else parts[0]
            else:
                moments = self._rows.select(fold.train).moments()
            yield Products(problem, problem.about_origin(moments))

    def _held_out(self, k: int, coef: Array, levels: Array) -> Array:
        if self._tests:
            test, d = self._tests[k], coef.shape[1]
            slopes = coef @ test.products[:, :d] - 2 * test.products[:, d]
            squares = test.squares[d] + np.einsum("kj,kj->k", slopes, coef)
            squares += test.weight * (levels - intercepts(test, coef, 0)) ** 2
            if (squares > 1e9 * test.noise * (coef**2 @ test.squares[:d])).all():
                return squares / test.weight  # or else they have cancelled

        used = np.flatnonzero(coef.any(0))
        rows = self._rows.select(self._folds[k].test)
        weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
        rows, parameters = rows.view(None, used), as_parameters(coef[:, used], levels)
        squares, count = np.empty(len(coef)), max(RESIDUALS_AT_ONCE // rows.n_rows, 1)
        for start in range(0, len(coef), count):
            residuals = _residuals(rows, parameters[start : start + count])
            residuals[weights == 0] = 0
            squares[start : start + count] = np.einsum("i,ik,ik->k", weights, residuals, residuals)
        return squares / weights.sum()


def _require_weights(folds: Sequence[Fold], counts: Array) -> None:
    require_weight(total := counts.sum())
    for k, (train, test) in enumerate(folds):
        n_tested = counts[test].sum()
        if not (n_tested and (total - n_tested if train is None else counts[train].sum())):
            rows = "training" if n_tested else "test"
            raise ValueError(f"sample_weight is zero in all the {rows} rows of fold {k}; change cv")


def _residuals(rows: Block, parameters: Array) -> Array:
    return type(rows)(rows.X, None, None, rows.origin).residuals(parameters) - rows.targets()


def _weights(fold: Fold, n_rows: int, block: Block) -> Array:
    if fold.train is None:
        counts = np.ones(n_rows)
        counts[fold.test] = 0
    else:
        counts = np.bincount(fold.train, minlength=n_rows).astype(np.float64)
    counts = counts[block.first_row : block.first_row + block.n_rows]
    return counts if block.weights is None else counts * block.weights

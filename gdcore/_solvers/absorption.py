"""Fixed effects, by Frisch and Waugh: take them out of every column, and fit what is left."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from _gdcore import Schema
from gdcore._effects import Absorbed, FixedEffect
from gdcore._machine import require_memory
from gdcore._result import Result
from gdcore._solvers import costs
from gdcore._solvers.effects import Effects
from gdcore._solvers.problem import Problem
from gdcore._solvers.stopping import warn_if_short
from gdcore._sources.block import Block
from gdcore._sources.factors import Factors
from gdcore._sources.scaled import Units
from gdcore._sources.views import View
from gdcore._typing import Array


def fit_absorbed(
    names: Sequence[str | None], solver: Callable[[Problem], Result], problem: Problem
) -> Result:
    """The problem has an intercept, which the effects take over."""
    factors = Factors(source := problem.source)
    if factors.n_singletons and not factors.counts.any():
        raise ValueError(
            "every row is alone in its level of absorb, or is once the others that are have been "
            "dropped, so nothing is left to fit. Absorb a coarser factor."
        )
    _require_memory(source.schema, len(factors.counts))
    counted = View(source, partial(_weights, factors)) if factors.n_singletons else source
    spread = counted.spread()
    effects, d = Effects(problem, factors, spread), source.n_columns
    within = effects.within()
    can_factor = source.schema.is_table and len(factors.counts) <= costs.MOST_SPARSE_COLUMNS
    if effects.shortfall and can_factor and problem.options.fallback:
        within = effects.by_closed_form()

    n_levels = factors.n_levels()
    n_parameters = sum(n_levels) - (len(n_levels) - 1)
    n_nested = sum(
        n - 1 for n, nested in zip(n_levels, factors.are_nested(), strict=True) if nested
    )
    inner = replace(problem, source=within, spans_constant=False, absorbed=(n_parameters, n_nested))
    result = solver(inner.with_objective(fit_intercept=False, rcond=0.0))

    shape, within_r_squared = np.shape(result.r_squared), result.r_squared
    left = (1 - within_r_squared) * within.moments().squares[d:]
    r_squared = np.where(spread.squares[d:] > 0, 1 - left / spread.squares[d:], 1.0)
    result.r_squared, result.has_constant = r_squared if shape else r_squared.item(), True
    result.n_rows -= factors.n_singletons
    if effects.shortfall:
        result.converged, result.stop_reason = False, effects.shortfall
        warn_if_short("the search for the fixed effects", effects.shortfall, effects.n_steps)
    values = _of_targets(problem.units, factors, effects, np.atleast_2d(result.coef)).reshape(
        -1, *shape
    )
    found = [
        FixedEffect(labels, factors.of_factor(values, k)) for k, labels in enumerate(factors.labels)
    ]
    named = {_name(names, k): found[factors.order.index(k)] for k in range(len(found))}
    result._absorbed = Absorbed(named, within_r_squared, factors.n_singletons, n_parameters)
    return result


def _require_memory(schema: Schema, n_levels: int) -> None:
    """Every column gets an effect for each level, and what is left of it is dense."""
    d = schema.n_columns
    n_bytes = 8 * (d + schema.n_targets) * (4 * n_levels + 6 * d)
    remedy = "Pass the factors as one-hot columns of a sparse X, or use fewer columns."
    require_memory(n_bytes, f"Absorbing {n_levels:,} levels from {d:,} columns", remedy)


def _of_targets(units: Units, factors: Factors, effects: Effects, coef: Array) -> Array:
    """In the data's units. Each later factor has a mean of zero wherever it hangs together."""
    coef = units.parameters(np.insert(coef, 0, 0, 1), inverse=True)[:, 1:]
    mixing = np.vstack([-coef.T, np.eye(len(coef))])
    values, weights = np.einsum("lj,jt->lt", effects.values[:, 1:], mixing), effects.values[:, 0]
    first = factors.of_factor(values, 0)
    first += effects.mean @ mixing
    for k in range(1, len(factors.labels)):
        of_first, of_own = factors.crossing.components(k)
        own, own_weights = factors.of_factor(values, k), factors.of_factor(weights, k)
        totals = np.maximum(np.bincount(of_own, own_weights), 1e-300)
        means = np.transpose([np.bincount(of_own, own_weights * v) / totals for v in own.T])
        own -= means[of_own]
        first += means[of_first]
    values[factors.counts == 0] = np.nan
    return units.targets(values)


def _weights(factors: Factors, block: Block) -> Array | None:
    return factors.in_block(block).weights


def _name(names: Sequence[str | None], k: int) -> str:
    are_whole = k < len(names) and names[k] and names.count(names[k]) == 1
    name = str(names[k]) if are_whole else f"factor{k}"
    return name + "_" * (not are_whole and name in names)

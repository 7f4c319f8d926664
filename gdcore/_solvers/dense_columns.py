"""A few full columns of a sparse X, such as timestamps, that lie too close together for steps.

They are factored apart, and replaced by orthogonal combinations of themselves.
"""

from dataclasses import replace

import numpy as np

from _gdcore import Solution
from gdcore._solvers.closed_form import factorise
from gdcore._solvers.conjugate import search_and_solve
from gdcore._solvers.costs import can_factor
from gdcore._solvers.problem import Problem
from gdcore._solvers.rank import whitening
from gdcore._sources.block import Block
from gdcore._sources.indicators import GLANCED_ROWS, MOST_NUMBERS
from gdcore._sources.sparse import SparseBlock, csr_rows
from gdcore._sources.table import Table
from gdcore._typing import EPS

HARMLESS_CONDITION = 1e3


def solve_apart(problem: Problem) -> Solution | None:
    """None unless there are such columns, and they have no part in any tie."""
    source = problem.source
    block = next(source.blocks())
    if type(block) is not SparseBlock or source.schema.is_wide:
        return None
    X, y, weights, origin = block.X, block.y, block.weights, block.origin
    assert y is not None
    seen, counts = np.unique(csr_rows(X, 0, GLANCED_ROWS).indices, return_counts=True)
    full = seen[2 * counts > min(GLANCED_ROWS, block.n_rows)].astype(np.intp)
    if not 2 <= len(full) <= MOST_NUMBERS:
        return None

    spread = problem.about_origin(source.spread())  # which names any bad value
    eps = np.broadcast_to(origin.storage_eps, block.n_columns)
    table = Table.of_values(
        X[:, full].toarray(), y, weights, origin._replace(storage_eps=eps[full])
    )
    inverse = factorise(replace(problem, source=table), None, 1e-4)
    if inverse.rank != len(full) or inverse.condition < HARMLESS_CONDITION:
        return None
    mixing = whitening(inverse).T
    mixing = np.column_stack([-mixing @ spread.mean[full], mixing])  # each row is a prediction
    values = Block(table.whole().X, None, None, origin._replace(storage_eps=0.0)).exact_residuals(
        mixing, 0 * mixing
    )

    from scipy.sparse import csr_array, hstack

    others = np.setdiff1d(np.arange(block.n_columns), full)
    # The rounding of the stored values is now a larger share of each combination.
    eps = np.append(eps[others], np.full(len(full), eps[full].max() * inverse.condition))
    mixed = hstack([X[:, others], csr_array(values)], "csr")
    table = Table.of_values(mixed, y, weights, origin._replace(storage_eps=eps))
    # Undoing the mixing may magnify the error by the condition number. Ties allow less than that.
    options = problem.options
    strict = replace(options, tol=max(options.tol / inverse.condition, EPS / 2))
    found = search_and_solve(replace(problem, source=table, options=strict), options.max_iter)
    if not (found or can_factor(source.schema)):
        found = search_and_solve(replace(problem, source=table), options.max_iter)
    if not found or found[1][len(others) :].any():
        return None
    solution, kept = found[0], np.append(0, 1 + others)
    parameters = np.zeros_like(solution.parameters)
    parameters[:, kept] = solution.parameters[:, : len(kept)]
    parameters[:, np.append(0, 1 + full)] += solution.parameters[:, len(kept) :] @ mixing
    solution.parameters, solution.parameters_low = parameters, None
    solution.spread, solution.condition = spread, None
    return solution

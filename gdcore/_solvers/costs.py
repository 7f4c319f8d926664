"""Which route is the quickest, from a source's schema alone. Costs are multiply-adds for each row.

The prices of the passes are the native solver's own, in src/solve/costs.c.
"""

import math
from typing import Literal

from _gdcore import FACTOR_ACCURACY, Schema, gradient_cost, moments_cost, prefers_rough, thresholds
from gdcore._machine import require_memory
from gdcore._options import Options

Route = Literal["closed_form", "gd", "cg", "cg while quick"]

MOST_SPARSE_COLUMNS = 5000  # sparse X with more is left to conjugate directions
ONE_HOT_PASSES = 10  # take about as long as the whole of that route
# Ties take several solves, but they make the closed form several times dearer too.
LEAST_STEPS_FOR_TIES = 80
FEW_COLUMNS = 64  # for which no number of conjugate steps is cheaper than a factor


def plan(schema: Schema, options: Options, needs_factor: bool = False) -> Route:
    """The route for a fit. "cg while quick" hands over to the closed form if it proves slow."""
    method = options.method
    if not schema.n_columns or method == "closed_form":
        return "closed_form"
    if method != "auto":
        return "gd" if method == "gd" else "cg"
    if needs_factor or not schema.can_reread:
        return "closed_form"
    if schema.n_stored is not None and not can_factor(schema):
        return "cg"
    if steps_for_ties(schema):
        return "cg while quick"
    if schema.n_columns < FEW_COLUMNS or not _conjugate_may_win(schema, options.tol):
        return "closed_form"
    return "cg while quick"


def prefers_one_hot(schema: Schema) -> bool:
    """Whether sparse rows are worth searching for factors that can be solved as fixed effects."""
    d, passes = schema.n_columns, ONE_HOT_PASSES * gradient_cost(schema, schema.n_targets)
    # Unlike the levels of a frame, such columns are mostly tied, which makes a factor far dearer.
    ties = 0 if schema.is_coded else 25 * d**3 / _rows(schema)
    return not can_factor(schema) or (d >= FEW_COLUMNS and passes < closed_form(schema) + ties)


def steps_for_ties(schema: Schema) -> int:
    """How many each solve may take, in breaking sparse ties without a factor; or none."""
    if schema.n_stored is None or not schema.is_table:
        return 0
    n_steps = int(closed_form(schema) / gradient_cost(schema, schema.n_targets + 1))
    return n_steps if n_steps >= LEAST_STEPS_FOR_TIES else 0


def can_factor(schema: Schema) -> bool:
    """Whether the closed form is at hand without being asked for by name."""
    return schema.n_stored is None or schema.n_columns <= MOST_SPARSE_COLUMNS


def factor_accuracy(schema: Schema) -> float:
    """What standard errors and ridge paths ask of the estimated error of an inverse.

    The estimate has every entry of the Gram matrix at its worst, where few of a sparse one's are
    even nonzero. Taken at its word, it would send most fits with many levels to a dense QR.
    """
    return FACTOR_ACCURACY * (1 if schema.n_stored is None else 8 * math.sqrt(1 + schema.n_columns))


def can_fill_in(schema: Schema) -> bool:
    """Whether sparse rows, made dense, would be no larger than the largest factor."""
    return schema.is_table and _rows(schema) * schema.n_columns <= MOST_SPARSE_COLUMNS**2


def require_closed_form_memory(schema: Schema, values_per_column: int = 0) -> None:
    """Refuse a closed form that cannot fit. By default it takes six squares."""
    d = schema.n_columns
    if (n_bytes := 8 * d * (values_per_column or 6 * (d + schema.n_targets))) > 1e8:
        remedy = (
            'Use method="cg" with fallback=False, which needs no such matrix, or fewer columns.'
        )
        require_memory(n_bytes, f"The closed form on {d:,} columns", remedy)


def closed_form(schema: Schema) -> float:
    """The closed form, on well-conditioned data."""
    if not can_factor(schema):  # through the products of its filled-in rows
        return schema.n_columns * (_rows(schema) * 2 / 3 + 20 * thresholds.read)
    if prefers_rough(schema):
        return moments_cost(schema, True) + gradient_cost(schema, schema.n_targets)
    return moments_cost(schema)


def conjugate_steps(condition: float, reduction: float) -> float:
    """Steps of conjugate directions that shrink the error by `reduction`, by Chebyshev's bound."""
    root = math.sqrt(max(condition, 1.01))
    return math.log(2 / reduction) / math.log1p(2 / (root - 1))


def prefers_precomputing(schema: Schema, n_steps: int) -> bool:
    """Whether steps on the moments repay the pass that forms them."""
    n_rows, d, n_targets = _rows(schema), schema.n_columns, schema.n_targets
    if not can_factor(schema) or d > n_rows:
        return False
    on_moments = d * d * thresholds.read * n_targets / n_rows
    in_loop = gradient_cost(schema, n_targets) - thresholds.call / n_rows
    return (
        moments_cost(schema) - gradient_cost(schema, 1) + n_steps * on_moments < n_steps * in_loop
    )


def _conjugate_may_win(schema: Schema, tol: float) -> bool:
    """Whether they would, if the columns were uncorrelated."""
    if schema.n_rows is None or schema.n_rows <= schema.n_columns:
        return False
    aspect = math.sqrt(schema.n_columns / schema.n_rows)  # by Marchenko and Pastur's law
    n_passes = conjugate_steps(((1 + aspect) / (1 - aspect)) ** 2, tol) + 4
    return n_passes * gradient_cost(schema, schema.n_targets + 1) < closed_form(schema)


def _rows(schema: Schema) -> float:
    return schema.n_rows or math.inf

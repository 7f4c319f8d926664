from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[np.float64]

c_api: object

def variants() -> list[str]: ...
def use_variant(name: str) -> None: ...
def build_info() -> dict[str, Any]: ...
def max_threads(limit: int) -> int: ...

class Thresholds:
    blas_columns: int
    threaded_columns: int
    few_right_sides: int
    symv_columns: int
    target_batch: int
    free_values: int
    member_values: int
    lane_work: float
    read: float
    call: float

thresholds: Thresholds
computed_rounding: float
EXACT_TOL: float
FACTOR_ACCURACY: float
FITTED: int
LEFT_TO_HOST: int

def gradient_cost(schema: Schema, n_targets: int) -> float: ...
def moments_cost(schema: Schema, rough: bool = False) -> float: ...
def prefers_rough(schema: Schema, accuracy: float = 1) -> bool: ...
def is_readable(array: NDArray[Any], integers: bool = True) -> bool: ...
def rows_in_place(
    X: Any,
    y: Any,
    weights: Any,
    has_target: bool,
    n_threads: int,
    storage_eps: Any,
    most_values: int,
) -> Rows | None: ...
def are_finite(array: _Array) -> bool: ...
def as_parameters(coef: _Array, intercept: Any) -> _Array: ...
def csr_structure(matrix: Any, n_threads: int) -> Literal["canonical", "unsorted", "malformed"]: ...
def probe_vector(size: int) -> _Array: ...
def add_twofold(a: _Array, b: _Array) -> _Array: ...
def triangulate(rows: _Array, n_pivots: int) -> tuple[_Array, _Array]: ...
def cost_factor(cost: str, weight: float) -> float: ...
def refine(correct: Callable[[bool], tuple[float, float, float, float]], tol: float) -> bool: ...
def unfitted_member(d: int, fit_intercept: bool, errors: int) -> dict[str, NDArray[Any]]: ...
def fit_members(
    rows: Rows,
    objective: Objective,
    errors: int,
    starts: NDArray[Any],
    stops: NDArray[Any],
    order: NDArray[Any] | None,
    window: int,
    min_rows: int,
    half_life: float,
    progress: Callable[[int], None],
) -> dict[str, NDArray[Any]] | None: ...
def sums_by_code(
    rows: Rows, factors: _Array | None, shift: _Array | None, codes: NDArray[Any], n_codes: int
) -> _Array: ...
def lagged_products(rows: Rows, factors: _Array, shift: _Array | None, n_lags: int) -> _Array: ...
def number_labels(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]: ...
def sort_by_code(codes: NDArray[Any], n_codes: int) -> tuple[NDArray[Any], NDArray[Any]]: ...

class Schema:
    n_rows: int | None
    n_columns: int
    n_targets: int
    n_stored: int | None
    read_cost: float
    has_flat_target: bool
    feature_labels: Any
    target_labels: Any
    is_table: bool
    can_reread: bool
    is_coded: bool
    is_wide: bool
    def __init__(
        self,
        n_rows: int | None,
        n_columns: int,
        n_targets: int,
        n_stored: int | None = None,
        read_cost: float = 1.0,
        has_flat_target: bool = True,
        feature_labels: Any = None,
        target_labels: Any = None,
        is_table: bool = True,
        can_reread: bool = True,
        is_coded: bool = False,
    ): ...
    def replace(self, **changes: Any) -> Schema: ...

class Spread:
    centred: Spread | None
    n_rows: int
    n_weighted: int
    weight: float
    log_weights: float
    drift: float
    shift: _Array
    offset: _Array
    squares: _Array
    storage_eps: _Array
    coarsest_eps: float
    mean: _Array
    pass_noise: float
    def copy(self) -> Self: ...
    def merge(self, other: Self) -> Self: ...
    def uncentred(self) -> Self: ...
    def recentred(self) -> Self: ...
    def survey(self) -> None: ...
    def is_in_range(self) -> bool: ...

class Moments(Spread):
    products: _Array
    noise: float

class Triangle(Spread):
    rows: _Array
    parts: _Array
    leftover: _Array
    @staticmethod
    def blank(like: Spread, height: int, columns: Any = None, targets: Any = None) -> Triangle: ...
    def inexact_inverse_norm(self) -> float: ...
    def update_squares(self) -> None: ...
    def add_rows(self, rows: _Array) -> None: ...

class Rows:
    def __init__(
        self,
        X: Any,
        y: _Array | None,
        weights: _Array | None,
        n_threads: int,
        storage_eps: Any = ...,
    ): ...
    def schema(
        self,
        n_rows: int | None = None,
        read_cost: float | None = None,
        feature_labels: Any = None,
        target_labels: Any = None,
    ) -> Schema: ...
    def summarise(self, kind: str) -> tuple[Any, bool]: ...
    def gradient(
        self,
        high: _Array,
        low: _Array | None,
        shift: _Array | None,
        observed: bool,
        residuals: _Array | None = None,
    ) -> tuple[_Array, bool]: ...
    def family_gradient(
        self, family: str, high: _Array, low: _Array | None, curvatures: _Array | None = None
    ) -> tuple[_Array, bool]: ...
    def predict(self, coef: _Array, intercept: Any) -> _Array | None: ...
    def rounding_eps(self) -> _Array: ...

SPARE_EFFECTS: int

def find_indicators(matrix: Any) -> NDArray[np.int64]: ...
def split_indicators(
    matrix: Any, columns: NDArray[Any], codes: NDArray[Any], absent: NDArray[Any]
) -> tuple[list[NDArray[np.int32]], list[_Array]]: ...

class Levels:
    def __init__(self, codes: list[Any], first_codes: Any, weights: _Array | None): ...
    weights: _Array | None
    def count(self) -> NDArray[np.int64]: ...
    def drop_singletons(self) -> tuple[NDArray[np.int64], int]: ...
    def drop(self, is_empty: NDArray[np.bool_]) -> None: ...
    def clusters_of(self, factor: int, clusters: Any) -> NDArray[np.int64] | None: ...
    def sums(self, rows: Rows, shift: _Array | None) -> _Array: ...
    def take_out(self, rows: Rows, shift: _Array | None, effects: _Array) -> _Array: ...

class Crossing:
    def __init__(self, levels: Levels, n_threads: int): ...
    def solve(self, sums: _Array, goals: _Array, max_steps: int) -> tuple[int, bool]: ...
    def components(self, factor: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...

FAMILIES: tuple[str, ...]
TIGHT: float

class Columns:
    @staticmethod
    def of_products(products: _Array, noise: float) -> Columns: ...
    @staticmethod
    def of_values(rows: _Array, noise: float) -> Columns: ...
    @staticmethod
    def of_sparse(matrix: Any, means: _Array, noise: float) -> Columns: ...

class Lasso:
    def __init__(self, chance: float, most_members: int, most_steps: int): ...
    def bind(self, columns: Columns, labels: NDArray[Any], *per_column: _Array) -> None: ...
    def solve(
        self,
        origin: _Array,
        squares: float,
        noise: float,
        start: _Array,
        factors: _Array,
        goal: float,
    ) -> tuple[_Array, _Array, _Array] | None: ...

class Objective:
    ridge: Any
    fit_intercept: bool
    rcond: float | None
    cost: str
    lengths: _Array | None
    kinks: Any
    is_penalised: bool
    def __init__(
        self,
        ridge: Any = 0.0,
        fit_intercept: bool = True,
        rcond: float | None = None,
        cost: str = "mse",
        lengths: _Array | None = None,
        kinks: Any = None,
    ): ...
    def replace(self, **changes: Any) -> Objective: ...

class Scaling:
    scale: _Array
    tolerance: _Array
    rcond: _Array
    n_varying: int
    has_doubtful_constant: bool
    least_share: float
    def __init__(self, spread: Spread, objective: Objective): ...
    def resolves(self, inverse_norm: float) -> bool: ...

class Iterate:
    parameters: _Array
    gradient: _Array
    residual_squares: _Array
    loss_at_stake: float
    last_step: tuple[float, float]
    def __init__(self, spread: Spread, scaling: Scaling): ...
    def plain_pass_error(self, inverse_norm: float) -> float: ...
    def observe(self, sums: _Array) -> None: ...
    def subtract(self, steps: _Array, keeps_residuals: bool = False) -> None: ...
    def unshifted(self) -> tuple[_Array, _Array]: ...

class Solution:
    parameters: _Array
    residual_squares: _Array
    spread: Spread
    method: str
    stop_reason: str
    converged: bool
    n_iter: int
    rank: int | None
    condition: float | None
    solver: Solver | None
    loss_history: _Array | None
    path: _Array | None
    parameters_low: _Array | None
    def __init__(
        self,
        parameters: _Array,
        residual_squares: _Array,
        spread: Spread,
        method: str,
        stop_reason: str,
        converged: bool,
        n_iter: int,
        rank: int | None = None,
        condition: float | None = None,
        solver: Solver | None = None,
        parameters_low: _Array | None = None,
    ): ...
    def log_likelihood(self, is_flat: bool, log_weights: float | None = None) -> Any: ...
    def has_centred_residuals(self, tol: float) -> bool: ...
    def report(
        self, objective: Objective, has_constant: bool, is_flat: bool
    ) -> tuple[Any, ...]: ...

class Solver:
    source: Any
    objective: Objective
    parameters_low: _Array
    summary: Any
    spread: Spread
    scale: _Array
    least_share: float
    rank: int | None
    norm: float
    accuracy: float
    leftover: float
    is_from_rows: bool
    has_every_column: bool
    condition: float
    def __init__(
        self,
        source: Any,
        objective: Objective,
        host: Any,
        tol: float,
        accuracy: float,
        summary: Spread | None = None,
        has_choice: bool = True,
    ): ...
    def invert(self) -> bool: ...
    def solve(
        self, overflowed: Callable[[], None], watcher: Callable[[Solution], bool] | None = None
    ) -> Solution: ...
    def factor(self) -> tuple[_Array, _Array]: ...
    def singular_values(self) -> _Array: ...
    def relations(self) -> tuple[Any, Any, _Array] | None: ...
    def undetermined(self) -> NDArray[np.bool_]: ...
    def expand(self, reduced: _Array) -> _Array: ...
    def apply(self, rows: _Array) -> _Array: ...

class Surface: ...

class StreamedSurface(Surface):
    def __init__(self, rows: Rows, shift: _Array | None): ...

class QuadraticSurface(Surface):
    def __init__(self, products: _Array, squares: _Array, means: _Array, weight: float): ...

class CalledSurface(Surface):
    def __init__(self, function: Callable[[_Array], _Array], d: int, n_targets: int): ...

class Descent:
    parameters: _Array
    sums: _Array
    n_steps: int
    cost: float
    relative_gradient: float
    def __init__(
        self,
        surface: Surface,
        parameters: _Array,
        rates: _Array,
        cost_factors: _Array,
        penalties: _Array,
        means: _Array,
        scales: _Array,
        floors: _Array,
    ): ...
    def run(
        self,
        max_steps: int,
        threshold: float = 0,
        delta: float = 0,
        largest_rise: float = 0,
        record_path: bool = False,
    ) -> tuple[Literal["settled", "flat", "rose", "overflow"] | None, _Array, _Array]: ...

def whole_api(fit: Callable[..., Any]) -> object: ...

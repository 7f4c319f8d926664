from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[np.float64]

c_api: object

def variants() -> list[str]: ...
def use_variant(name: str) -> None: ...
def build_info() -> dict[str, Any]: ...
def max_threads() -> int: ...

class Thresholds:
    blas_columns: int
    threaded_columns: int
    few_right_sides: int
    symv_columns: int
    target_batch: int

thresholds: Thresholds

def is_readable(array: NDArray[Any], integers: bool = True) -> bool: ...
def csr_structure(matrix: Any, n_threads: int) -> Literal["canonical", "unsorted", "malformed"]: ...
def survey(
    weight: float, shift: _Array, offset: _Array, squares: _Array
) -> tuple[float, float, float]: ...
def stack(squares: _Array, parts: _Array, rows: _Array) -> tuple[_Array, _Array]: ...
def probe_vector(size: int) -> _Array: ...
def add_twofold(a: _Array, b: _Array) -> _Array: ...

class Rows:
    def __init__(self, X: Any, y: _Array | None, weights: _Array | None, n_threads: int): ...
    def typical_row(self) -> _Array: ...
    def gradient(self, parameters: _Array, shift: _Array | None, observed: bool) -> _Array: ...
    def compensated(
        self, high: _Array, low: _Array, residuals: _Array | None = None, observed: bool = True
    ) -> _Array: ...
    def residuals(self, parameters: _Array, out: _Array) -> bool: ...
    def moments(
        self, shift: _Array, with_products: bool, rough: bool
    ) -> tuple[int, float, _Array, _Array, _Array]: ...
    def triangle(self, shift: _Array) -> tuple[int, _Array, _Array]: ...
    def has_fractions(self, limits: float | _Array) -> NDArray[np.bool_]: ...

class Scaling:
    scale: _Array
    tolerance: _Array
    least_tolerance: _Array
    floor: _Array
    resolution: float
    n_varying: int
    has_doubtful_constant: bool
    least_share: float
    def __init__(
        self,
        spread: Any,
        d: int,
        storage_eps: float | _Array,
        ridge: float | _Array,
        rcond: float | None,
    ): ...
    def resolves(self, inverse_norm: float) -> bool: ...

class Factor:
    triangle: _Array
    reciprocals: _Array
    inverse_norm: float
    def __init__(self, matrix: _Array, scale: _Array, ridge: float | _Array | None = None): ...
    def solve(self, rows: _Array) -> _Array: ...
    def condition(self) -> float: ...

class Iterate:
    parameters: _Array
    gradient: _Array
    residual_sums: _Array
    residual_squares: _Array
    step_size: float
    step_energy: float
    target_size: float
    residual_size: float
    loss_at_stake: float
    def __init__(self, summary: Any, scale: _Array, ridge: float | _Array, fit_intercept: bool): ...
    def observe_moments(self, products: _Array) -> None: ...
    def observe(self, sums: _Array) -> None: ...
    def jump(self, coef: _Array, residual_squares: _Array) -> None: ...
    def subtract(self, steps: _Array) -> None: ...
    def unshifted(self) -> tuple[_Array, _Array]: ...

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

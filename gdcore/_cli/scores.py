"""The errors of predictions that come a batch at a time."""

import math
from dataclasses import dataclass

import numpy as np

from gdcore._sources.base import require_weight
from gdcore._typing import Array


@dataclass(slots=True)
class Errors:
    """Weighted sums. It keeps norms, because their squares could overflow."""

    weight: float = 0.0
    mean: float = 0.0
    centred_norm: float = 0.0
    residual_norm: float = 0.0
    absolute_sum: float = 0.0

    def add(self, y: Array, predicted: Array, weights: Array) -> None:
        """Take in more rows, by the update of Chan, Golub and LeVeque (1979)."""
        counts = weights > 0
        if not counts.any():
            return
        y, residuals, weights = y[counts], (predicted - y)[counts], weights[counts]
        added, roots = float(weights.sum()), np.sqrt(weights)
        mean = y[0] + np.average(y - y[0], weights=weights)
        gap, share = mean - self.mean, added / (self.weight + added)
        between = gap * math.sqrt(self.weight * share)
        self.centred_norm = math.hypot(self.centred_norm, _norm(roots * (y - mean)), between)
        self.residual_norm = math.hypot(self.residual_norm, _norm(roots * residuals))
        self.absolute_sum += float((weights * abs(residuals)).sum())
        self.weight += added
        self.mean += gap * share

    def figures(self) -> dict[str, float]:
        """`rmse`, `mae` and `r_squared`."""
        require_weight(self.weight)
        r_squared = float(self.residual_norm == 0)
        if self.centred_norm:
            ratio = self.residual_norm / self.centred_norm
            r_squared = 1 - ratio * ratio
        return {
            "rmse": self.residual_norm / math.sqrt(self.weight),
            "mae": self.absolute_sum / self.weight,
            "r_squared": r_squared,
        }


def _norm(values: Array) -> float:
    largest = float(abs(values).max())
    return largest and largest * math.sqrt(np.square(values / largest).sum())

"""Pictures of a descent and of a fit.

Each function draws on `ax`, or on a new figure, and returns the axes. Those that show a path need
a `Result` from ``gradient_descent(..., record_path=True)``.
"""

from gdcore._errors import require_extra
from gdcore.plot._coefficients import coefficients
from gdcore.plot._lasso import lasso_path
from gdcore.plot._paths import animate, cost_contours, cost_curve, line_and_point
from gdcore.plot._quality import loss_curves, predicted_vs_actual, residuals

require_extra("gdcore.plot", "plot", "matplotlib")

__all__ = [
    "animate",
    "coefficients",
    "cost_contours",
    "cost_curve",
    "lasso_path",
    "line_and_point",
    "loss_curves",
    "predicted_vs_actual",
    "residuals",
]

"""scikit-learn estimators that fit with gdcore."""

from gdcore._errors import require_extra

require_extra("gdcore.sklearn", "sklearn", "sklearn")

from gdcore.sklearn._descent import GDRegressor  # noqa: E402
from gdcore.sklearn._linear import LinearRegression, Ridge  # noqa: E402
from gdcore.sklearn._ridge_cv import RidgeCV  # noqa: E402

__all__ = ["GDRegressor", "LinearRegression", "Ridge", "RidgeCV"]

"""scikit-learn estimators that fit with gdcore."""

from gdcore._errors import require_extra

require_extra("gdcore.sklearn", "sklearn", "sklearn")

from gdcore.sklearn._descent import GDRegressor  # noqa: E402
from gdcore.sklearn._lasso import ElasticNet, Lasso  # noqa: E402
from gdcore.sklearn._lasso_cv import ElasticNetCV, LassoCV  # noqa: E402
from gdcore.sklearn._linear import LinearRegression, Ridge  # noqa: E402
from gdcore.sklearn._ridge_cv import RidgeCV  # noqa: E402

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GDRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
]

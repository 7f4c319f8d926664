"""A pytest plugin that puts gdcore's estimators in the place of scikit-learn's.

With it, scikit-learn's own installed tests judge ours. `.ci/port sklearn_tests` runs them.
"""

from sklearn import linear_model

import gdcore.sklearn

for name in (
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "Lasso",
    "ElasticNet",
    "LassoCV",
    "ElasticNetCV",
):
    setattr(linear_model, name, getattr(gdcore.sklearn, name))

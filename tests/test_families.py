"""The loss and the gradient of each family."""

from decimal import Decimal, localcontext

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from routes import regression

import _gdcore
import gdcore
from gdcore import reference
from gdcore._sources.coded import Coded
from gdcore._sources.intake import PLAIN
from gdcore._sources.table import Table

FAMILIES = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
LAYOUTS = {
    "C": np.asarray,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype("f4"),
    "int16": lambda X: X.astype("i2"),
    "frame": lambda X: pd.DataFrame(X).astype({0: int}),
    "sparse": scipy.sparse.csr_array,
    "dask": lambda X: da.from_array(X, chunks=(1500, -1)),
}


def problem(family, n, d):
    rng = np.random.default_rng(n)
    X, coef = np.round(regression(n, d)[0]), rng.normal(size=d) / 5 / d
    y = {"binomial": rng.choice([0, 1, 0.25], n), "poisson": rng.poisson(2, n)}
    return X, y.get(family, rng.gamma(2, size=n)), coef


@pytest.mark.parametrize(("n", "d"), [(3, 1), (5003, 9), (700, 200)])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("family", FAMILIES)
def test_it_matches_the_reference(kernel, family, layout, n, d):
    X, y, coef = problem(family, n, d)
    extras = {"sample_weight": np.arange(n) % 3, "offset": np.sin(np.arange(n)), "ridge": 0.5}
    for options in ({}, extras):
        found = gdcore.loss_and_gradient(LAYOUTS[layout](X), y, coef, 0.3, family=family, **options)
        expected = reference.loss_and_gradient(X, y, coef, 0.3, family=family, **options)
        for own, theirs in zip(found, expected, strict=True):
            assert_allclose(own, theirs, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_reference_matches_statsmodels(family):
    X, y, coef = problem(family, 50, 3)
    model = sm.GLM(y, sm.add_constant(X), FAMILIES[family], offset=(offset := np.arange(50) / 50))
    parameters = np.append(0.3, coef)
    found = reference.loss_and_gradient(X, y, coef, 0.3, family=family, offset=offset, cost="sse")
    assert_allclose(found[0], model.family.deviance(y, model.predict(parameters)))
    assert_allclose(np.append(found[2], found[1]), -2 * model.score(parameters, scale=1))


def exact_terms(family, y, eta):
    """The loss, its slope and its curvature."""
    with localcontext(prec=400):
        y, eta = Decimal(y), Decimal(eta)
        if family == "binomial":
            p = 1 / (1 + (-eta).exp())
            return float((1 + eta.exp()).ln() - y * eta), float(p - y), float(p * (1 - p))
        if family == "poisson":
            return float(eta.exp()), float(eta.exp()), float(eta.exp())
        ratio = y / eta.exp()
        return float(ratio - 1 - ratio.ln()), float(1 - ratio), float(ratio)


def one_row(family, y, eta):
    rows, curvature = _gdcore.Rows(np.zeros((1, 1)), np.array([y]), None, 1), np.empty(1)
    sums = rows.family_gradient(family, np.array([eta, 0]), None, curvature)[0]
    return sums[0, 0] / 2, sums[0, 2], curvature[0]


@pytest.mark.parametrize(("family", "y"), [("binomial", 0.0), ("binomial", 1.0), ("poisson", 0.0)])
def test_a_few_ulps_from_one_extreme_to_the_other(kernel, family, y):
    sizes = np.append(np.geomspace(1e-9, 709.0, 60), 0)
    for eta in [*sizes, *-sizes, -730.0, -745.0, -800.0]:
        assert_allclose(one_row(family, y, eta), exact_terms(family, y, eta), 7e-16, 1e-323)


def test_the_logarithm_of_any_double(kernel):
    """Far below its mean, a gamma row's loss is all but the logarithm of y."""
    for y in np.geomspace(5e-324, 1e-3, 200):
        assert_allclose(one_row("gamma", y, 0.0)[0], exact_terms("gamma", y, 0.0)[0], 5e-16)
    assert one_row("gamma", 1.0, 0.0) == (0, 0, 1)
    assert_allclose(one_row("gamma", 1e308, 710.0), exact_terms("gamma", 1e308, 710.0), 1e-12)


def test_huge_predictors():
    assert gdcore.loss_and_gradient([1e300, -1e300], [1, 1], [1], family="binomial")[0] == 5e299
    assert gdcore.loss_and_gradient([1e6], [3], [1], family="poisson")[0] == np.inf
    options = {"family": "poisson", "sample_weight": [0, 1]}
    assert gdcore.loss_and_gradient([1e6, 0], [-3, 0], [1], **options) == (1, 0, 1)


@pytest.mark.parametrize("exactly", [False, True])
@pytest.mark.parametrize("form", ["dense", "sparse", "coded"])
def test_curvatures_and_double_double(kernel, form, exactly):
    numbers, y, _ = problem("poisson", 3001, 2)
    levels, parameters = np.arange(3001) % 4, np.linspace(-0.1, 0.1, 6)
    X = np.column_stack([numbers, np.eye(4)[levels, 1:]])
    frame = pd.DataFrame(numbers, columns=["a", "b"]).assign(level=pd.Categorical(levels))
    given = {"dense": X, "sparse": scipy.sparse.csr_array(X), "coded": frame}[form]
    block, curvatures = next(Table(given, 1.0 * y, None, 2, intake=PLAIN).blocks()), np.empty(3001)
    assert (type(block.X) is Coded) == (form == "coded")
    low = 0 * parameters if exactly else None
    sums = block.native.family_gradient("poisson", parameters, low, curvatures)[0].sum(0)
    means = np.exp(X @ parameters[1:] + parameters[0])
    assert_allclose(curvatures, means, rtol=1e-14)
    assert_allclose(sums[1:], [3001, (means - y).sum(), *(means - y) @ X], rtol=1e-11)


def test_an_offset_for_the_squared_error():
    X, y = regression(20, 2)
    found = gdcore.loss_and_gradient(X, y, [1, 2], offset=X[:, 0])
    assert_allclose(found[1], gdcore.loss_and_gradient(X, y, [2, 2])[1])


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 2], {"family": "binomial"}, "y.*row 1.*needs values from 0 to 1"),
        ([-1, 2], {"family": "poisson"}, "y.*row 0.*needs values at least 0"),
        ([1, 0], {"family": "gamma", "offset": [0, 0]}, "y.*row 1.*needs values above 0"),
        ([1, np.nan], {"family": "gamma", "sample_weight": [1, 0]}, "NaN.*row 1"),
        ([1, 1], {"family": "gamma", "sample_weight": [1, -1]}, "sample_weight.*row 1"),
        ([1, 1], {"family": "gamma", "offset": [0, np.inf]}, "offset.*row 1"),
        ([1, 1], {"family": "gamma", "offset": [0]}, "offset must have one value"),
        ([[1, 1], [1, 1]], {"family": "gamma"}, "takes a one-dimensional y"),
        ([1, 1], {"family": "logistic"}, "family must be one of"),
    ],
    ids=str,
)
def test_refusals(y, options, message):
    with pytest.raises(ValueError, match=message):
        gdcore.loss_and_gradient([1, 2], y, [0.5], **options)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_bad_value_of_X_is_named(family, bad):
    for weights in ([1, 1], [1, 0]):
        with pytest.raises(ValueError, match="row 1"):
            gdcore.loss_and_gradient([1, bad], [1, 1], [1], family=family, sample_weight=weights)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_perfect_fit_has_no_negative_deviance(kernel, family):
    for n in range(3, 40):
        X, _, coef = problem(family, n, 2)
        y = FAMILIES[family].link.inverse(X @ coef)
        assert 0 <= gdcore.loss_and_gradient(X, y, coef, family=family)[0] < 1e-14

"""Random small problems: every route agrees with exact arithmetic, and respects the symmetries."""

import numpy as np
import pytest
from exact import Exact
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from routes import ROUTES

import _gdcore
import gdcore

small_integers = st.integers(-4, 4)


@st.composite
def problems(draw):
    """Small integers give ties, constants and zeros often, and none that is only nearly so."""
    n, d = draw(st.integers(1, 14)), draw(st.integers(1, 6))
    X = draw(arrays(float, (n, d), elements=small_integers))
    X += draw(arrays(float, d, elements=st.sampled_from([0, 0, 100])))
    X *= draw(arrays(float, d, elements=st.sampled_from([1, 1, 2.0**-10, 2.0**12])))
    weights = draw(st.none() | arrays(float, n, elements=st.integers(0, 3)))
    assume(weights is None or weights.any())
    options = {
        "sample_weight": weights,
        "ridge": draw(st.sampled_from([0.0, 0.0, 0.25])),
        "fit_intercept": draw(st.booleans()),
    }
    return X, draw(arrays(float, n, elements=small_integers)), options


def assert_same_fit(a, b, X):
    assert_allclose(a * abs(X).max(0), b * abs(X).max(0), atol=1e-8 * (1 + abs(b * X).max()))


@settings(max_examples=40)
@given(
    problems(),
    st.sampled_from(["C", "F"]),
    st.sampled_from(["f8", "f4"]),
    st.sampled_from(_gdcore.variants()),
)
def test_every_route_agrees_with_exact_arithmetic(route, problem, order, dtype, kernel):
    (X, y, options), (fit, error) = problem, route
    exact = Exact(X, y, **options)
    before = _gdcore.build_info()["kernel"]
    _gdcore.use_variant(kernel)
    try:
        result = fit(np.asarray(X, dtype if abs(X).max() < 5 else "f8", order=order), y, **options)
    finally:
        _gdcore.use_variant(before)
    assert result.converged
    assert_same_fit(result.coef, exact.coef, X)
    if error and exact.rank == X.shape[1] and exact.coef.any():
        exact.check(result, error)
    assert options["ridge"] or result.rank == exact.rank


@given(problems(), st.randoms(), st.sampled_from(list(ROUTES)))
def test_permuting_rows_and_columns(problem, random, route):
    X, y, options = problem
    rows, columns = (random.sample(range(size), size) for size in X.shape)
    weights = options["sample_weight"]
    shuffled = options | {"sample_weight": None if weights is None else weights[rows]}
    result = ROUTES[route][0](X[rows][:, columns], y[rows], **shuffled)
    assert_same_fit(result.coef, gdcore.fit(X, y, **options).coef[columns], X[:, columns])


@pytest.mark.filterwarnings("ignore:.*nothing but rounding")
@given(problems(), st.integers(-500, 500), st.integers(-(2**20), 2**20))
def test_rescaling_and_shifting_a_column(problem, exponent, shift):
    X, y, options = problem
    options |= {"ridge": 0.0, "fit_intercept": True}
    before = gdcore.fit(X, y, **options)
    assume(before.rank == X.shape[1])
    changed = X.copy()
    changed[:, 0] = np.ldexp(X[:, 0] + shift, exponent)
    after = gdcore.fit(changed, y, **options)
    after.coef[0] = np.ldexp(after.coef[0], exponent)
    assert_same_fit(after.coef, before.coef, X)
    assert_allclose(after.rmse, before.rmse, atol=1e-9)


@given(problems(), st.lists(st.integers(0, 14)), st.sampled_from([list, iter]))
def test_chunks_and_repeats_in_place_of_weights(problem, cuts, wrap):
    X, y, options = problem
    expected = gdcore.fit(X, y, **options)
    weights = options.pop("sample_weight")
    repeated = [np.repeat(a, 1 if weights is None else weights.astype(int), 0) for a in (X, y)]
    chunks = list(zip(*(np.split(a, sorted(cuts)) for a in repeated), strict=True))
    result = gdcore.fit_chunks(wrap(chunks), **options)
    assert_same_fit(result.coef, expected.coef, X)
    assert_allclose(result.loss, expected.loss, rtol=1e-8, atol=1e-14)

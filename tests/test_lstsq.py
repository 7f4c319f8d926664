import numpy as np
import pytest
from numpy.testing import assert_allclose
from routes import conditioned, regression

import gdcore


def assert_matches_numpy(a, b, tolerance=1e-10):
    found, expected = gdcore.lstsq(a, b), np.linalg.lstsq(a, b, rcond=None)
    assert found[2] == expected[2]
    for k in (0, 1, 3):
        assert (found[k].shape, found[k].dtype) == (expected[k].shape, expected[k].dtype)
        assert_allclose(found[k], expected[k], atol=tolerance * abs(expected[k]).max(initial=0))


@pytest.mark.parametrize("k", [(), (1,), (3,), (0,)])
@pytest.mark.parametrize(
    "shape",
    [
        (1, 1),
        (25, 4),
        (6, 6),
        (40, 12),
        (40, 13),
        (9000, 70),
        (4, 9),
        (1, 3),
        (0, 3),
        (3, 0),
        (0, 0),
    ],
)
def test_it_matches_numpy(shape, k):
    rng = np.random.default_rng(0)
    assert_matches_numpy(rng.normal(1, size=shape), rng.normal(size=(shape[0], *k)))


@pytest.mark.parametrize("of_a", "fdFDi?")
@pytest.mark.parametrize("of_b", "fdFDi")
def test_types(of_a, of_b):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 4, (2, 30, 5))
    a, b = (
        (values[0, :, j] + (1j * values[1, :, j] if code.isupper() else 0)).astype(code)
        for code, j in [(of_a, slice(4)), (of_b, 4)]
    )
    assert_matches_numpy(a, b, 1e-6)


@pytest.mark.parametrize("n_rows", [3, 50])
def test_dependent_and_empty_columns(n_rows):
    groups = np.eye(3)[np.arange(n_rows) % 3]
    b = np.arange(n_rows) ** 2.0
    assert_matches_numpy(np.column_stack([np.ones(n_rows), groups]), b)
    assert_matches_numpy(np.column_stack([groups, np.zeros(n_rows)]), b)
    assert_matches_numpy(np.vstack([groups, groups]).T, np.arange(3.0))
    assert_matches_numpy(np.zeros((n_rows, 4)), b)


@pytest.mark.parametrize("condition", [1e1, 1e3, 1e6, 1e9])
def test_small_singular_values(condition):
    a, b = conditioned(80, 6, condition, 0)
    expected = np.linalg.svd(a, compute_uv=False)
    assert_allclose(gdcore.lstsq(a, b)[3], expected, rtol=1e-10, atol=1e-15 * expected[0])


@pytest.mark.parametrize("unit", [1e-200, 1e-45, 1e45, 1e200])
def test_extreme_units(unit):
    a, b = regression(30, 4)
    assert_matches_numpy(unit * a, b)


def test_units_do_not_change_the_rank():
    a, b = regression(30, 3)
    units = np.array([1e-12, 1, 1e12])
    x, _, rank, _ = gdcore.lstsq(a * units, b, rcond=-1)
    assert rank == 3
    assert_allclose(x * units, np.linalg.lstsq(a, b, rcond=None)[0], rtol=1e-12)
    assert gdcore.lstsq(np.column_stack([a, a[:, 0] + 1e-6 * b]), b, 1e-3)[2] == 3


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([1, 2], [1, 2], "shape"),
        ([[1], [2]], [1, 2, 3], "shape"),
        ([[1], [np.nan]], [1, 2], "NaN at row 1, column 0"),
        ([[1], [2]], [1, complex(0, np.inf)], r"b is not finite at \[1\]"),
    ],
)
def test_bad_input_raises_numpys_error(a, b, message):
    with pytest.raises(np.linalg.LinAlgError, match=message):
        gdcore.lstsq(a, b)

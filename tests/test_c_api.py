import ctypes
import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from routes import conditioned, regression

import _gdcore
import gdcore
from gdcore import reference

SETUP = """
import gdcore
from Cython.Build import cythonize
from setuptools import Extension, setup

include = [gdcore.get_include()]
extension = Extension("consumer", ["consumer.pyx"], include_dirs=include)
setup(ext_modules=cythonize([extension], include_path=include))
"""


@pytest.fixture(scope="module")
def consumer(tmp_path_factory):
    """A Cython module, built against the installed package."""
    folder = tmp_path_factory.mktemp("consumer")
    shutil.copy(Path(__file__).parent / "consumer/consumer.pyx", folder)
    (folder / "setup.py").write_text(SETUP)
    build = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
    subprocess.run(build, cwd=folder, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module("consumer")


def test_gradient_and_descent(consumer):
    X, y = regression(50_001, 6)
    _, slopes, level = reference.loss_and_gradient(X, y, np.ones(6), 1.0, cost="half_sse")
    assert_allclose(consumer.gradient(X, y, np.ones(7)), [level, *slopes], rtol=1e-11)
    expected = reference.gradient_descent(X, y, learning_rate=1e-8, cost="half_sse", n_steps=20)
    assert_allclose(
        consumer.descend(X, y, 1e-8, 20), [expected.intercept, *expected.coef], rtol=1e-11
    )


def designs():
    X, y = regression(60, 4)
    whole = np.round(8 * X)
    return {
        "plain": (X, y),
        "large": regression(20_000, 90),
        "reversed": (X[::-1, ::-1], y[::-1]),
        "ill-conditioned": conditioned(60, 5, 1e8, 1e-3),
        "dependent": (np.column_stack([whole, whole[:, 0] + whole[:, 1]]), y),
        "dependent up to rounding": (np.column_stack([X + 1e3, X[:, 0] / 3 + X[:, 1]]), y),
        "constant": (np.column_stack([X, np.full(60, 0.1)]), y),
        "wide": regression(5, 12),
        "huge": (X * 1e120, y * 1e100),
    }


@pytest.mark.parametrize("name", designs())
@pytest.mark.parametrize("through_origin", [False, True])
@pytest.mark.parametrize("is_penalised", [False, True])
def test_a_whole_fit_gives_the_answer_of_fit(consumer, name, through_origin, is_penalised):
    X, y = designs()[name]
    weights, ridge = 1.0 + np.arange(len(y)) % 3, is_penalised * np.arange(1.0, 1 + X.shape[1])
    parameters, squares, rank = consumer.fit(X, y, weights, ridge, through_origin)
    expected = gdcore.fit(
        X, y, sample_weight=weights, ridge=ridge, fit_intercept=not through_origin
    )
    assert_allclose(parameters, [expected.intercept, *expected.coef], rtol=1e-9)
    assert squares == pytest.approx(expected.rmse**2 * weights.sum())
    assert rank == (-1 if expected.rank is None else expected.rank)


def test_a_whole_fit_against_the_reference(consumer):
    X, y = regression(200, 5)
    expected = reference.closed_form(X, y)
    assert_allclose(consumer.fit(X, y)[0], [expected.intercept, *expected.coef], rtol=1e-12)


def test_a_whole_fit_refuses_bad_values(consumer):
    X, y = regression(20, 3)
    for arguments in [
        (np.where(X[3, 1] < X, X, np.nan), y),
        (X, y, np.zeros(20)),
        (X, y, np.linspace(-1, 5, 20)),
        (X, y, None, -np.ones(3)),
    ]:
        with pytest.raises(ValueError, match="invalid"):
            consumer.fit(*arguments)


def test_modules_built_for_the_first_table_still_find_it():
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    table = pointer(_gdcore.c_api, b"_gdcore.c_api")
    assert table == pointer(gdcore._c_api.table, b"gdcore._c_api.table")
    assert ctypes.c_int.from_address(table).value == 1

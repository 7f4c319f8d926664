import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from routes import regression

from gdcore import reference

SETUP = """
import gdcore
from Cython.Build import cythonize
from setuptools import Extension, setup

include = [gdcore.get_include()]
extension = Extension("consumer", ["consumer.pyx"], include_dirs=include)
setup(ext_modules=cythonize([extension], include_path=include))
"""


def test_a_cython_consumer_builds_against_the_installed_package(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).parent / "consumer/consumer.pyx", tmp_path)
    (tmp_path / "setup.py").write_text(SETUP)
    build = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
    subprocess.run(build, cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    import consumer

    X, y = regression(50_001, 6)
    _, slopes, level = reference.loss_and_gradient(X, y, np.ones(6), 1.0, cost="half_sse")
    assert_allclose(consumer.gradient(X, y, np.ones(7)), [level, *slopes], rtol=1e-11)
    expected = reference.gradient_descent(X, y, learning_rate=1e-8, cost="half_sse", n_steps=20)
    assert_allclose(
        consumer.descend(X, y, 1e-8, 20), [expected.intercept, *expected.coef], rtol=1e-11
    )

"""Calls from several threads at once, with the GIL or without."""

import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gdcore


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_gdcore_leaves_the_gil_off():
    X = np.random.default_rng(0).normal(size=(50, 20))
    gdcore.fit(X, X)  # so many targets load BLAS
    assert "_gdcore_blas" in sys.modules
    assert not sys._is_gil_enabled()


def test_threads_can_share_data_models_and_accumulators():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 6)), rng.normal(size=300)
    model, rows = gdcore.fit(X, y), gdcore.Accumulator().update(X, y)

    def refusal():
        with pytest.raises(ValueError, match="row 7") as caught:
            gdcore.fit(X, np.where(np.arange(300) == 7, np.nan, y))
        return str(caught.value)

    calls = [
        lambda: gdcore.fit(X, y, cov_type="HC1").std_errors,
        lambda: gdcore.fit(X[:, [0, 1, 1]], y).coef,
        lambda: gdcore.fit(X[:4], y[:4]).coef,
        lambda: gdcore.fit(X, np.tile(X, 4)).coef,
        lambda: gdcore.fit(X, y, method="cg").coef,
        lambda: gdcore.gradient_descent(X, y).coef,
        lambda: gdcore.lstsq(X, y)[3],
        lambda: model.predict(X),
        lambda: rows.solve(ridge=1.0).coef,
        refusal,
    ]
    expected = [call() for call in calls]
    with ThreadPoolExecutor(8) as pool:
        for found, wanted in zip(pool.map(lambda f: f(), 40 * calls), 40 * expected, strict=True):
            assert_array_equal(found, wanted)

"""The choice of route, which needs no data, and views of a source."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from routes import regression, split

from _gdcore import Schema
from gdcore import reference
from gdcore._options import LEAST_SQUARES, Options
from gdcore._solvers.closed_form import closed_form
from gdcore._solvers.costs import plan
from gdcore._solvers.problem import Problem
from gdcore._sources.chunks import Chunks
from gdcore._sources.opening import open_source
from gdcore._sources.schema import DISK_COST
from gdcore._sources.views import View

HUGE = Schema(10**7, 5000, 1)


@pytest.mark.parametrize(
    ("schema", "method", "route"),
    [
        (Schema(200, 5, 1), "auto", "closed_form"),
        (Schema(200, 5, 1), "gd", "gd"),
        (Schema(200, 5, 1), "cg", "cg"),
        (Schema(200, 0, 1), "cg", "closed_form"),
        (HUGE, "auto", "cg while quick"),
        (HUGE, "closed_form", "closed_form"),
        (HUGE.replace(read_cost=DISK_COST), "auto", "closed_form"),
        (HUGE.replace(can_reread=False), "auto", "closed_form"),
        (HUGE.replace(n_rows=None), "auto", "closed_form"),
        (HUGE.replace(n_rows=100), "auto", "closed_form"),
        (HUGE.replace(n_columns=5001, n_stored=10**8), "auto", "cg"),
    ],
)
def test_plan(schema, method, route):
    assert plan(schema, Options(method)) == route


def test_standard_errors_need_a_factor():
    assert plan(HUGE, Options(), needs_factor=True) == "closed_form"


@pytest.mark.parametrize("kind", ["array", "sparse", "chunks"])
def test_each_pass_can_take_its_own_weights_and_columns(kind):
    X, y = regression(90, 5)
    source = {
        "array": lambda: open_source(X, y, None, 1),
        "sparse": lambda: open_source(scipy.sparse.csr_array(X), y, None, 1),
        "chunks": lambda: Chunks(lambda: split(X, y, None), 1),
    }[kind]()
    for power, columns in [(2, [4, 0, 1]), (1, [2])]:
        view = View(source, lambda block, power=power: np.abs(block.y) ** power, columns)
        found = closed_form(Problem(view, LEAST_SQUARES)).parameters[0]
        expected = reference.closed_form(X[:, columns], y, sample_weight=abs(y) ** power)
        assert_allclose(found, [expected.intercept, *expected.coef], rtol=1e-11)

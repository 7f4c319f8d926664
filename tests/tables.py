"""One small table, ways to write it as text, and its answer."""

import numpy as np
from numpy.testing import assert_allclose
from routes import regression

from gdcore import reference

X, Y = (np.round(a, 2) for a in regression(40, 2))
X[:, 0] *= 1000
X = np.round(X, 2)
EXPECTED = reference.closed_form(X, Y)
ROWS = [[f"{v:.2f}" for v in row] for row in np.column_stack([X, Y])]
HEADER = ["size", "age", "price"]


def text(rows=ROWS, header=HEADER, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in ([header] if header else []) + rows)


def each_cell(change):
    return [[change(cell) for cell in row] for row in ROWS]


def with_column(cell, at=0):
    return [[*row[:at], cell(k), *row[at:]] for k, row in enumerate(ROWS)]


def noted(notes):
    return text(with_column(lambda k: notes.get(k, "ok"), 3), [*HEADER, "note"])


def accounting(cell):
    return f'" $({-float(cell):,.2f})"' if cell.startswith("-") else f'" ${float(cell):,.2f} "'


def check(result, n_dropped=0):
    assert_allclose(
        [result.intercept, *result.coef], [EXPECTED.intercept, *EXPECTED.coef], rtol=1e-10
    )
    assert (result.n_rows, result.n_dropped) == (40, n_dropped)

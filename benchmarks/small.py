"""Calls so short that their overhead decides, beside what a user would write in NumPy."""

import subprocess
import sys
from functools import partial

import numpy as np

import gdcore
from benchmarks.features import each_of
from benchmarks.harness import agreement, race, shape
from benchmarks.peers import optional
from benchmarks.problems import judge, regression


def fit(n, d, target):
    X, y = regression(n, d)
    A, digits = np.column_stack([X, np.ones(n)]), judge(X, y)
    contestants = {
        "gdcore": lambda: gdcore.fit(X, y).coef,
        "the shortcut": lambda: np.linalg.solve(A.T @ A, A.T @ y),
    }
    return race(f"`fit`, {shape(n, d)}", contestants, lambda coef: digits(coef[:d]), target)


def fits():
    for case in [(20, 3, 1.5), (200, 5, 1.5), (1000, 10, 2), (5000, 20, 3)]:
        yield fit(*case)
    X, y = regression(30, 4)
    X[:, -1] = X[:, 0]
    A, digits = np.column_stack([X, np.ones(30)]), judge(X, y, columns="dependent")
    contestants = {
        "gdcore": lambda: gdcore.fit(X, y).coef,
        "NumPy's `lstsq`": lambda: np.linalg.lstsq(A, y, rcond=None)[0],
    }
    yield race("`fit`, 30 × 4, dependent", contestants, lambda coef: digits(coef[:4]), 1)


def lstsq():
    for n, d in [(25, 4), (200, 5), (100, 30), (1000, 10), (500, 50), (5000, 20), (100_000, 50)]:
        X, y = regression(n, d - 1)
        A, digits = np.column_stack([X, np.ones(n)]), judge(X, y)
        contestants = {
            "gdcore": partial(gdcore.lstsq, A, y),
            "NumPy": partial(np.linalg.lstsq, A, y, None),
        }
        yield race(f"`lstsq`, {shape(n, d)}", contestants, lambda a, f=digits: f(a[0][:-1]), 2)


def flat(answer):
    return np.hstack(answer) if isinstance(answer, tuple) else answer


def evaluations():
    X, y = regression(200, 5)
    model = gdcore.fit(X, y)
    coef, intercept = model.coef, model.intercept
    elsewhere = coef + 1

    def gradient():
        r = X @ elsewhere + intercept - y
        return r @ r / 400, r @ X / 200, r.mean()

    for name, ours, theirs in [
        ("predict", lambda: model.predict(X), lambda: X @ coef + intercept),
        (
            "score",
            lambda: model.score(X, y),
            lambda: 1 - ((X @ coef + intercept - y) ** 2).sum() / ((y - y.mean()) ** 2).sum(),
        ),
        (
            "loss_and_gradient",
            lambda: gdcore.loss_and_gradient(X, y, elsewhere, intercept),
            gradient,
        ),
    ]:
        contestants, truth = {"gdcore": ours, "NumPy, unchecked": theirs}, flat(theirs())
        yield race(f"`{name}`, 200 × 5", contestants, lambda a, b=truth: agreement(flat(a), b), 1)

    rows, few = gdcore.Accumulator().update(X, y), (X[:5], y[:5])
    contestants = {
        "gdcore": lambda: rows.update(*few).solve(),
        "two fits of 200 × 5": lambda: (gdcore.fit(X, y), gdcore.fit(X, y)),
    }
    yield race("`Accumulator.update` of 5 rows, then `solve`", contestants, None, 1)


def fitted(estimator, X, y):
    return estimator().fit(X, y).coef_


def estimators():
    if not (theirs := optional("sklearn.linear_model")):
        return
    modules = {"gdcore": optional("gdcore.sklearn"), "scikit-learn": theirs}
    for name, n, d, target in [
        ("LinearRegression", 200, 5, 40),
        ("LinearRegression", 5000, 20, 5),
        ("Ridge", 200, 5, 5),
        ("Ridge", 5000, 20, 5),
    ]:
        X, y = regression(n, d)
        contestants = {k: partial(fitted, getattr(m, name), X, y) for k, m in modules.items()}
        digits = judge(X, y, ridge=float(name == "Ridge"))
        yield race(f"`{name}().fit`, {shape(n, d)}", contestants, digits, target)


def importing():
    """In fresh processes, from compiled bytecode if Python may write any."""
    timed = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
    seconds = {"gdcore": [], "numpy": []}
    for _ in range(15):
        for name, times in seconds.items():
            times.append(float(subprocess.check_output([sys.executable, "-c", timed.format(name)])))
    ratio = min(seconds["gdcore"]) / min(seconds["numpy"])
    yield {"case": "`import gdcore`", "note": f"{ratio:.2f} times `import numpy` (target 1.4)"}


SUITES = {"small": partial(each_of, fits, lstsq, evaluations, estimators, importing)}

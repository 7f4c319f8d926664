"""The lasso, the elastic net and bounds."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import scipy.optimize
import scipy.sparse

import gdcore
from benchmarks.harness import race, scaled, shape, wanted
from benchmarks.peers import optional
from benchmarks.problems import sparse_regression


def problem(n, d, kind):
    """Columns of unit variance, of which a tenth matter, or 50 at most. So does the noise."""
    rng = np.random.default_rng(0)
    if kind == "sparse":
        X = sparse_regression(n, d, 20)[0]
    elif kind == "one-hot":
        X = np.hstack([np.eye(d // 3)[rng.integers(d // 3, size=n)] for _ in range(3)])
    else:
        X = rng.standard_normal((d, n))
        for j in range(1, d if kind == "correlated" else 0):
            X[j] = 0.95 * X[j - 1] + np.sqrt(1 - 0.95**2) * X[j]
        X = np.ascontiguousarray(X.T, "f4" if kind == "float32" else "f8")
    coef = np.zeros(d)
    count = max(d // 10 if kind == "sparse" else min(d // 10, 50), 2)
    coef[rng.choice(d, count, replace=False)] = rng.standard_normal(count)
    signal = X @ coef
    return X, signal + signal.std() / 2 * rng.standard_normal(n) + 3


def alphas_for(X, y):
    top = abs((y - y.mean()) @ X).max() / len(y)
    return top * np.geomspace(1, 1e-2 if X.shape[1] > len(y) else 1e-3, 100)


def optimality(X, y, alpha, coef, l1_ratio=1.0):
    """The digits to which the optimality conditions hold, beside the penalty."""
    residuals = X @ coef.astype(float) - y
    slope = (residuals - residuals.mean()) @ X / len(y) + alpha * (1 - l1_ratio) * coef
    penalty = alpha * l1_ratio
    breach = np.where(coef == 0, abs(slope) - penalty, abs(slope + penalty * np.sign(coef)))
    return float(np.clip(-np.log10(max(breach.max() / penalty, 1e-16)), 0, 16))


@contextmanager
def adelie(X, y, alphas, is_wanted):
    """Gives a function of the threads. It has its data already, by columns as it prefers."""
    if not (is_wanted and (python := os.environ.get("GDCORE_ADELIE_PYTHON"))):
        yield None
        return
    command = [python, "-I", Path(__file__).with_name("adelie_peer.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, **pipes) as peer:

        def ask(line):
            print(line, file=peer.stdin, flush=True)
            if not peer.stdout.readline():
                raise RuntimeError("adelie failed")

        np.savez(name := f"{folder}/data.npz", X=X, y=y, alphas=alphas)
        ask(name)
        yield lambda n_threads: ask(n_threads) or np.load(name + ".npy")


def path(n, d, kind, target, rivals):
    X, y = problem(n := scaled(n), d, kind)
    alphas, models, glmnet = alphas_for(X, y), optional("sklearn.linear_model"), optional("glmnet")

    def by_sklearn():  # which leaves the centring to its caller
        if kind == "sparse":
            means = {"X_offset": X.mean(0), "X_scale": np.ones(d)}
            return models.lasso_path(X, y - y.mean(), alphas=alphas, **means)[1][:, -1]
        return models.lasso_path(X - X.mean(0), y - y.mean(), alphas=alphas)[1][:, -1]

    def by_glmnet():
        return glmnet.GaussNet(alphas, standardize=False).fit(X, y).coefs_[-1]

    with adelie(X, y, alphas, "adelie" in rivals) as by_adelie:
        contestants = {"gdcore": lambda: gdcore.lasso_path(X, y, 2 * n * alphas)[-1].coef}
        if "scikit-learn" in rivals:
            contestants["scikit-learn"] = models and by_sklearn
        if "adelie" in rivals:
            contestants["glmnet"] = glmnet and by_glmnet
            contestants["adelie"] = by_adelie and partial(by_adelie, 1)
            contestants["adelie, threads"] = by_adelie and partial(
                by_adelie, os.process_cpu_count()
            )
        case = f"Path, {shape(n, d)}, {kind}"
        return race(case, contestants, partial(optimality, X, y, alphas[-1]), target)


def estimator(name, n, d, kind, target, share=None):
    """`share` is that of the least penalty that leaves every coefficient zero."""
    X, y = problem(n := scaled(n), d, kind)
    X = X.tocsc() if kind == "sparse" and share else X  # as scikit-learn prefers
    options = {} if share is None else {"alpha": share * alphas_for(X, y)[0]}
    modules = {"gdcore": "gdcore.sklearn", "scikit-learn": "sklearn.linear_model"}
    contestants = {
        label: partial(lambda kind: kind(**options).fit(X, y), getattr(optional(module), name))
        for label, module in modules.items()
    }

    def digits(model):
        alpha = model.alpha_ if share is None else model.alpha
        return optimality(X, y, alpha, model.coef_, getattr(model, "l1_ratio", 1.0))

    case = f"`{name}`, {shape(n, d)}, {kind}" + ("" if share is None else f", penalty {share:g}")
    return race(case, contestants, digits, target)


def non_negative(n, d, kind, target):
    X, y = problem(n := scaled(n), d, kind)
    contestants = {
        "gdcore": lambda: gdcore.fit(X, y, bounds=(0, None), fit_intercept=False).coef,
        "SciPy": lambda: scipy.optimize.nnls(X, y)[0],
    }

    def digits(coef):
        slope = (X @ coef - y) @ X
        breach = np.where(coef == 0, -slope, abs(slope)).max() / abs(y @ X).max()
        return float(-np.log10(max(breach, 1e-16)))

    return race(f"Non-negative, {shape(n, d)}, {kind}", contestants, digits, target)


SKLEARN, ALL = ["scikit-learn"], ["scikit-learn", "adelie"]
CASES = [
    (path, 100_000, 100, "independent", 2, SKLEARN),
    (path, 30_000, 600, "independent", 2, SKLEARN),
    (path, 100_000, 100, "correlated", 2, ALL),
    (path, 20_000, 500, "correlated", 2, ALL),
    (path, 500, 20_000, "independent", 1.5, ALL),
    (path, 1000, 50_000, "independent", 1.5, ALL),
    (path, 200, 10_000, "correlated", 1.5, ALL),
    (path, 200, 10, "independent", 1, SKLEARN),
    (path, 20_000, 5000, "sparse", 1, SKLEARN),
    (estimator, "Lasso", 1_000_000, 20, "independent", 2, 0.01),
    (estimator, "Lasso", 100_000, 200, "correlated", 2, 0.01),
    (estimator, "Lasso", 20_000, 2000, "independent", 2, 0.05),
    (estimator, "Lasso", 500, 20_000, "independent", 1, 0.1),
    (estimator, "Lasso", 200, 10, "independent", 1, 0.01),
    (estimator, "Lasso", 50, 300, "independent", 1, 0.1),
    (estimator, "Lasso", 100, 600, "one-hot", 1, 0.03),
    (estimator, "Lasso", 700, 3600, "float32", 1, 0.02),
    (estimator, "Lasso", 100_000, 5000, "sparse", 1, 0.02),
    (estimator, "Lasso", 20_000, 100_000, "sparse", 1, 0.05),
    (estimator, "ElasticNet", 500, 20_000, "correlated", 1, 0.1),
    (estimator, "LassoCV", 200_000, 50, "independent", 15),
    (estimator, "LassoCV", 20_000, 200, "correlated", 6),
    (estimator, "LassoCV", 200, 5000, "independent", 8),
    (estimator, "LassoCV", 200, 10, "independent", 1),
    (estimator, "LassoCV", 20_000, 2000, "sparse", 1),
    (estimator, "ElasticNetCV", 20_000, 200, "correlated", 1),
    (non_negative, 200_000, 50, "independent", 10),
    (non_negative, 20_000, 500, "correlated", 10),
]


def lasso():
    for measure, *case in CASES:
        if wanted(" ".join(map(str, [measure.__name__, *case]))):
            yield measure(*case)


SUITES = {"lasso": lasso}

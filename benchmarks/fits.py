"""`fit` on its defaults: fixed cases, shapes drawn at random, and NIST's problems."""

import os
import re
from pathlib import Path

import numpy as np

import gdcore
from benchmarks import harness, peers
from benchmarks.harness import race, scaled, shape, wanted
from benchmarks.problems import judge, regression

TALL = [(10_000_000, 4, 3), (4_000_000, 16, 2.5), (1_000_000, 100, 3)]
MANY_COLUMNS = [(200_000, 500, 2), (50_000, 2000, 2)]
VARIATIONS = [{"columns": "correlated"}, {"layout": "F"}, {"dtype": "float32"}]


def fit_case(n, d, target=None, weighted=False, headline=False, **form):
    words = [f"{v:,} targets" if k == "n_targets" else v for k, v in form.items() if k != "seed"]
    words = [word for word in words if word not in ("C", "float64", "independent", "1 targets")]
    name = ", ".join([shape(n, d), *words, *["weighted"] * weighted])
    if not wanted(name):
        return
    X, y = regression(n, d, **form)
    w = np.random.default_rng(0).uniform(0.5, 2, n) if weighted else None
    contestants = {
        "gdcore": lambda: gdcore.fit(X, y, sample_weight=w).coef,
        **peers.all_peers(X, y, w),
    }
    if harness.options.quick:
        contestants = {k: v for k, v in contestants.items() if k not in ("glum", "Ridge cholesky")}
    digits = judge(X, y, w, form.get("columns"))
    yield race(
        name, contestants, digits, target, megabytes=(X.nbytes + y.nbytes) / 1e6, headline=headline
    )


def fit():
    for n, d, target in TALL + MANY_COLUMNS[: 1 if harness.options.quick else 2]:
        yield from fit_case(scaled(n), d, target, headline=True)
    if harness.options.quick:
        return
    for form in VARIATIONS:
        for n, d, _ in TALL:
            yield from fit_case(n, d, 2, **form)
    for n, d, _ in MANY_COLUMNS:
        yield from fit_case(n, d, 1.5, columns="correlated")
    # Where an unscaled iterative peer is at its best.
    yield from fit_case(*MANY_COLUMNS[-1], columns="equal spreads")


def sweep():
    """Nothing is tuned to these: each run draws its own."""
    rng = np.random.default_rng(harness.options.seed)

    def between(low, high):
        return int(np.exp(rng.uniform(np.log(low), np.log(high))))

    def pick(*choices):
        return choices[int(rng.integers(len(choices)))]

    for k in range(4 if harness.options.quick else 40):
        n_values = (
            between(15_000, 1e6)
            if k % 4 == 0
            else between(1.5e6, 3e6 if harness.options.quick else 4e7)
        )
        d = between(1, min(1500, (n_values / 2) ** 0.5))
        n, columns = (
            n_values // d,
            pick(*["independent"] * 4, "correlated", "correlated", "dependent", "ill-conditioned"),
        )
        dtype = pick("float64", "float64", "float64", "float32", "int64")
        if k % 10 == 9:
            n, d, columns = max(d, 20), min(n, 200_000), "independent"
        if d < 3 or (columns == "ill-conditioned" and dtype != "float64"):
            columns = "independent"
        form = {"layout": pick("C", "C", "F", "strided"), "dtype": dtype, "columns": columns}
        n_targets = pick(1, 1, 1, 1, 10) if d >= 5 else 1
        yield from fit_case(n, d, weighted=pick(0, 0, 0, 1), n_targets=n_targets, seed=k, **form)
    if not harness.options.quick:
        yield from fit_case(20, 3)
        yield from fit_case(100_000_000, 1)
        yield from fit_case(1000, 20, n_targets=100_000)
        yield from fit_case(20, 200_000, n_targets=10)
        yield from fit_case(1500, 1400)
        yield from fit_case(10_000, 5000)


def nist():
    """Digits of the worst coefficient, against the certified values."""
    folder = Path(os.environ.get("GDCORE_TEST_DATA", "absent")) / "nist"
    if not folder.is_dir():
        yield {"case": "NIST", "note": "missing: set GDCORE_TEST_DATA"}
    for path in sorted(folder.glob("*.dat")):
        table = np.loadtxt(path, skiprows=60)
        certified = np.array(re.findall(r"^ +B\d+ +(\S+)", path.read_text(), re.M), float)
        has_intercept, y = "NoInt" not in path.name, table[:, 0]
        X = (
            table[:, 1:]
            if table.shape[1] > 2
            else table[:, 1:] ** np.arange(1, len(certified) + 1 - has_intercept)
        )
        A = np.column_stack([np.ones(len(y)), X]) if has_intercept else X
        result = gdcore.fit(X, y, fit_intercept=has_intercept)
        answers = {
            "gdcore": np.append(result.intercept, result.coef),
            "NumPy normal equations": np.linalg.solve(A.T @ A, A.T @ y),
            "lstsq": np.linalg.lstsq(A, y, rcond=None)[0],
        }
        if linear_model := peers.optional("sklearn.linear_model"):
            model = linear_model.LinearRegression(fit_intercept=has_intercept).fit(X, y)
            answers["scikit-learn"] = np.append(model.intercept_, model.coef_)
        if statsmodels := peers.optional("statsmodels.api"):
            answers["statsmodels"] = statsmodels.OLS(y, A).fit().params
        errors = {k: abs(v[-len(certified) :] / certified - 1).max() for k, v in answers.items()}
        yield {"case": path.stem} | {
            k: f"{max(0, -np.log10(max(e, 1e-15))):.1f}" for k, e in errors.items()
        }


SUITES = {
    "fit": fit,
    "sweep": sweep,
    "nist": nist,
    "shape": lambda: fit_case(*harness.options.shape),
}

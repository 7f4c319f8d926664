"""Every other feature, through the interface that users call."""

from functools import partial

import numpy as np

import gdcore
from benchmarks import harness, peers
from benchmarks.harness import agreement, race, scaled, shape, wanted
from benchmarks.peers import optional
from benchmarks.problems import judge, regression


def coef_of(function, *arguments, **options):
    return lambda: function(*arguments, **options).coef


def alternating():
    """A host program whose own BLAS threads are still spinning when the fit starts."""
    X, y = regression(30_000, 40)
    A = np.random.default_rng(0).random((400, 400))

    def loop(fit):
        return [(A @ A, fit()) for _ in range(50)][-1][1]

    contestants = {
        "gdcore": coef_of(gdcore.fit, X, y),
        "NumPy normal equations": peers.normal_equations(X, y, None),
    }
    name = "50 × (a threaded product, then `fit` on 30k × 40)"
    yield race(name, {k: partial(loop, v) for k, v in contestants.items()}, judge(X, y), 1)


def growth():
    X, y = regression(n := scaled(20_000_000), 20)
    seconds = race("", {k: partial(gdcore.fit, X[:k], y[:k]) for k in (n, n // 10)})["seconds"]
    note = f"{seconds[n] / seconds[n // 10]:.1f} times the time (target at most 11)"
    yield {"case": f"`fit`, {shape(n, 20)} over {shape(n // 10, 20)}", "note": note}


def methods():
    X, y = regression(n := scaled(500_000), 60)
    digits, shortcut = judge(X, y), peers.normal_equations(X, y, None)
    chunks = [(X[k : k + 20_000], y[k : k + 20_000]) for k in range(0, n, 20_000)]

    def stacked_qr():
        R = np.empty((0, 62))
        for A, b in chunks:
            R = np.linalg.qr(np.vstack([R, np.column_stack([np.ones(len(b)), A, b])]), "r")
        return np.linalg.solve(R[:61, :61], R[:61, 61])[1:]

    for name, work in {
        **{
            f'`fit(method="{m}")`': coef_of(gdcore.fit, X, y, method=m)
            for m in ("closed_form", "cg", "gd")
        },
        "`fit_chunks`, a list": coef_of(gdcore.fit_chunks, chunks),
    }.items():
        yield race(
            f"{name}, {shape(n, 60)}", {"gdcore": work, "NumPy normal equations": shortcut}, digits
        )
    contestants = {
        "gdcore": lambda: gdcore.fit_chunks(iter(chunks)).coef,
        "NumPy QR by chunks": stacked_qr,
    }
    yield race(f"`Accumulator`, {shape(n, 60)}", contestants, digits)

    ridges = np.geomspace(1e-3, 1e3, 100)

    def by_eigenvectors():
        mean = np.ones(n) @ X / n
        values, V = np.linalg.eigh(X.T @ X - n * np.outer(mean, mean))
        return (V @ ((V.T @ (y @ X - mean * y.sum()))[:, None] / (values[:, None] + ridges)))[:, -1]

    contestants = {
        "gdcore": lambda: gdcore.ridge_path(X, y, ridges)[-1].coef,
        "NumPy eigh": by_eigenvectors,
    }
    yield race(
        f"`ridge_path`, 100 penalties, {shape(n, 60)}", contestants, judge(X, y, ridge=ridges[-1])
    )


def prediction():
    for n, d, form in [
        (scaled(5_000_000), 8, {}),
        (scaled(500_000), 100, {"layout": "F"}),
        (scaled(200_000), 50, {"n_targets": 10}),
    ]:
        X, y = regression(n, d, **form)
        model, name = (
            gdcore.fit(X, y),
            ", ".join([shape(n, d), *(f"{k}={v}" for k, v in form.items())]),
        )

        def predict(X=X, model=model):
            return X @ model.coef.T + model.intercept

        def score(y=y, predict=predict):
            return np.mean(1 - ((y - predict()) ** 2).mean(0) / y.var(0))

        for label, ours, theirs in [
            ("predict", partial(model.predict, X), predict),
            ("score", partial(model.score, X, y), score),
        ]:
            yield race(
                f"`{label}`, {name}",
                {"gdcore": ours, "NumPy, unchecked": theirs},
                partial(agreement, truth=theirs()),
            )


def standard_errors():
    X, y = regression(n := scaled(200_000), 100)
    statsmodels = optional("statsmodels.api")
    for cov_type, target in [("HC1", 30), ("HC3", None)]:
        ours = partial(lambda kind: gdcore.fit(X, y, cov_type=kind).std_errors, cov_type)
        theirs = statsmodels and partial(
            lambda kind: statsmodels.OLS(y, statsmodels.add_constant(X)).fit(cov_type=kind).bse[1:],
            cov_type,
        )
        digits = partial(agreement, truth=theirs()) if theirs else None
        yield race(
            f"{cov_type} errors, {shape(n, 100)}",
            {"gdcore": ours, "statsmodels": theirs},
            digits,
            target,
        )
    seconds = race(
        "", {kind: partial(gdcore.fit, X, y, cov_type=kind) for kind in (None, "nonrobust")}
    )["seconds"]
    note = f"add {seconds['nonrobust'] / seconds[None] - 1:.0%} to a fit (target under 25%)"
    yield {"case": f"Classical errors, {shape(n, 100)}", "note": note}


def estimators():
    if not optional("sklearn"):
        yield {"case": "Estimators", "note": "missing: scikit-learn"}
        return
    alphas = {"alphas": np.geomspace(1e-3, 1e3, 30)}
    for name, n, d, settings, target in [
        ("LinearRegression", scaled(1_000_000), 100, {}, 30),
        ("RidgeCV", scaled(200_000), 100, alphas, 10),
        ("RidgeCV", 500, 5000, alphas, None),
    ]:
        X, y = regression(n, d)
        modules = {"gdcore": "gdcore.sklearn", "scikit-learn": "sklearn.linear_model"}
        contestants = {
            k: peers.estimator(module, name, X, y, None, **settings)
            for k, module in modules.items()
        }
        digits = (
            partial(agreement, truth=contestants["scikit-learn"]()) if settings else judge(X, y)
        )
        yield race(f"`{name}.fit`, {shape(n, d)}", contestants, digits, target)


def frames():
    X, y = regression(n := scaled(1_000_000), 100)
    digits = judge(X, y)
    for name in ("pandas", "polars"):
        library = optional(name)
        contestants = {
            "gdcore": library and coef_of(gdcore.fit, library.DataFrame(X), y),
            "the array": coef_of(gdcore.fit, X, y),
        }
        yield race(f"A {name} frame, {shape(n, 100)}", contestants, digits, 0.67)


def each_of(*groups):
    for group in groups:
        if wanted(group.__name__):
            yield from group()


def features():
    slow = [] if harness.options.quick else [alternating, growth, prediction]
    return each_of(methods, standard_errors, *slow)


SUITES = {"features": features, "backend": partial(each_of, estimators, frames)}

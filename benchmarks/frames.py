"""Frames, categorical columns, and errors for correlated rows."""

import numpy as np

import gdcore
from benchmarks.harness import agreement, race, scaled, shape, wanted
from benchmarks.peers import optional
from benchmarks.problems import regression

MIXED_TYPES = ["f8", "f4", "i8", "i4", "i1", "bool"]


def as_frame(X):
    import pandas

    return pandas.DataFrame(X).add_prefix("x")


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def clustered(n, d, counts, form, target):
    import statsmodels.api as sm

    X, y = regression(n := scaled(n), d)
    rng, fereg = np.random.default_rng(0), optional("fereg")
    ways = {f"g{k}": rng.integers(count, size=n) for k, count in enumerate(counts)}
    ways = {name: np.sort(labels) if form == "sorted" else labels for name, labels in ways.items()}
    groups, frame = np.column_stack(list(ways.values())).squeeze(), as_frame(X)
    names, frame = list(frame), frame.assign(y=y, **ways)
    if form == "text":
        frame = frame.astype(dict.fromkeys(ways, "str"))

    def ours():
        options = {"cov_type": "cluster", "clusters": frame[list(ways)]}
        return gdcore.fit(frame[names], frame.y, **options).parameter_std_errors

    def by_fereg():
        options = {"copy_data": False, "store_data": False, "lean": True}
        ssc = fereg.ssc(G_df="conventional")
        vcov = {"CRV1": "+".join(ways)}
        return np.array(fereg.feols(f"y ~ {'+'.join(names)}", frame, vcov, ssc=ssc, **options).se())

    def by_statsmodels():
        return sm.OLS(y, with_ones(X)).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse

    truth = by_statsmodels()
    contestants = {"gdcore": ours, "fereg": fereg and by_fereg, "statsmodels": by_statsmodels}
    case = f"Clustered errors, {shape(n, d)}, {' and '.join(f'{c:,}' for c in counts)} clusters"
    return race(
        f"{case}, {form}",
        contestants,
        lambda found: agreement(found / truth, 1 + 0 * truth),
        target,
    )


def lagged(n, d, lags, target):
    import statsmodels.api as sm

    X, y = regression(n := scaled(n), d)
    design = with_ones(X)
    contestants = {
        "gdcore": lambda: gdcore.fit(X, y, cov_type="HAC", lags=lags).parameter_std_errors,
        "statsmodels": lambda: (
            sm.OLS(y, design).fit(cov_type="HAC", cov_kwds={"maxlags": lags}).bse
        ),
    }
    truth = contestants["statsmodels"]()
    case = f"HAC errors, {shape(n, d)}, {lags} lags"
    return race(case, contestants, lambda found: agreement(found / truth, 1 + 0 * truth), target)


def categorical(n, d, counts, form, target):
    import pandas
    from sklearn.linear_model import LinearRegression

    X, y = regression(n := scaled(n), d)
    rng, frame, glum = np.random.default_rng(0), as_frame(X), optional("glum")
    for k, count in enumerate(counts):
        shares, texts = 1 / np.arange(1, count + 1) ** 0.7, [f"level {j:04}" for j in range(count)]
        codes = rng.choice(count, n, p=shares / shares.sum())
        frame[f"c{k}"], y = (
            pandas.Categorical.from_codes(codes, texts),
            y + rng.normal(size=count)[codes],
        )
    names = [f"c{k}" for k in range(len(counts))]
    frame = frame if form == "categories" else frame.astype(dict.fromkeys(names, "str"))
    given = frame
    if form.startswith("Polars"):
        import polars

        given = polars.from_pandas(frame)

    def by_glum():
        coded = frame.astype(dict.fromkeys(names, "category"))
        return glum.GeneralizedLinearRegressor(alpha=0, drop_first=True).fit(coded, y).coef_

    def by_dummies():
        return LinearRegression().fit(pandas.get_dummies(frame, drop_first=True), y).coef_

    contestants = {"gdcore": lambda: gdcore.fit(given, y).coef, "glum": glum and by_glum}
    if n * sum(counts) <= 1e8:
        contestants["dummies and scikit-learn"] = by_dummies
    truth = gdcore.fit(frame, y, tol=1e-15).coef
    case = f"{shape(n, d)} and levels {', '.join(f'{c:,}' for c in counts)}, as {form}"
    return race(case, contestants, lambda found: agreement(found, truth), target)


def mixed(n, d, library, target):
    import polars
    import pyarrow

    X, y = regression(n := scaled(n), d)
    frame = as_frame(5 * (X - X.mean(0)) / X.std(0))
    for name, kind in zip(frame, MIXED_TYPES * d, strict=False):
        frame[name] = frame[name] > 0 if kind == "bool" else frame[name].astype(kind)
    X = np.ascontiguousarray(frame.to_numpy(float))
    frame = {
        "pandas": lambda: frame,
        "nullable pandas": frame.convert_dtypes,
        "Polars": lambda: polars.from_pandas(frame),
        "Arrow in chunks": lambda: pyarrow.Table.from_batches(
            pyarrow.table(frame).to_batches(1 << 17)
        ),
    }[library]()
    contestants = {
        "gdcore": lambda: gdcore.fit(frame, y),
        "gdcore on the float64 array": lambda: gdcore.fit(X, y),
    }
    return race(f"Mixed types, {shape(n, d)}, {library}", contestants, None, target)


def tiny(n, d, form, target):
    import pandas
    import polars

    X, y = regression(n, d)
    frame, series = as_frame(X), pandas.Series(y, name="y")
    if form == "pandas, as read from a file":
        frame = pandas.concat([frame[name].copy() for name in frame], axis=1)
    if form == "Polars":
        frame, series = polars.from_pandas(frame), polars.from_pandas(series)
    contestants = {
        "gdcore": lambda: gdcore.fit(frame, series),
        "lstsq on the array": lambda: np.linalg.lstsq(X, y, None),
    }
    return race(f"{shape(n, d)}, {form}", contestants, None, target)


CASES = [
    (clustered, 1_000_000, 10, [1000], "shuffled", 3),
    (clustered, 1_000_000, 10, [100_000], "shuffled", 3),
    (clustered, 1_000_000, 4, [50_000], "sorted", 3),
    (clustered, 1_000_000, 30, [50], "text", 3),
    (clustered, 1_000_000, 10, [20_000, 50], "shuffled", 3),
    (lagged, 1_000_000, 10, 10, 15),
    (lagged, 1_000_000, 3, 2, 15),
    (lagged, 300_000, 40, 24, 15),
    (categorical, 1_000_000, 5, [4, 12, 50], "categories", 5),
    (categorical, 1_000_000, 5, [4, 12, 50], "text", 5),
    (categorical, 1_000_000, 5, [4, 12, 50], "Polars text", 5),
    (categorical, 1_000_000, 20, [3], "categories", 5),
    (categorical, 1_000_000, 10, [30, 1000], "categories", 5),
    (mixed, 1_000_000, 12, "pandas", 0.7),
    (mixed, 1_000_000, 12, "nullable pandas", 0.7),
    (mixed, 1_000_000, 12, "Polars", 0.7),
    (mixed, 1_000_000, 12, "Arrow in chunks", 0.7),
    (mixed, 1_000_000, 4, "pandas", 0.7),
    (mixed, 300_000, 100, "pandas", 0.7),
    (tiny, 200, 5, "pandas", 0.5),
    (tiny, 200, 5, "pandas, as read from a file", 0.5),
    (tiny, 200, 5, "Polars", None),
]


def frames():
    for measure, *case in CASES:
        if wanted(" ".join(map(str, [measure.__name__, *case]))):
            yield measure(*case)


SUITES = {"frames": frames}

"""Fixed effects."""

import numpy as np

import gdcore
from benchmarks.frames import as_frame
from benchmarks.harness import agreement, race, scaled, shape, wanted
from benchmarks.peers import optional
from benchmarks.problems import regression


def well_mixed(n, counts, rng):
    return [rng.integers(count, size=n) for count in counts]


def careers(n, counts, rng, reach):
    """Ten years of each worker. Each year, one in a hundred moves to a firm within `reach`."""
    n_firms, n_workers = counts[0], n // 10
    moves = (rng.random((n_workers, 10)) < 0.01) * rng.integers(-reach, reach + 1, (n_workers, 10))
    firms = (rng.integers(n_firms, size=(n_workers, 1)) + moves.cumsum(1)) % n_firms
    return [np.arange(n) // 10, firms.ravel(), np.arange(n) % 10][: 1 + len(counts)]


DESIGNS = {
    "well mixed": well_mixed,
    "few movers": lambda n, counts, rng: careers(n, counts, rng, counts[0]),
    "few movers, to nearby firms": lambda n, counts, rng: careers(n, counts, rng, 20),
}


def absorbed(n, d, counts, design, cov_type, target):
    X, y = regression(n := scaled(n) // 10 * 10, d)
    rng, fereg, within = np.random.default_rng(0), optional("fereg"), optional("within")
    factors = {f"f{k}": codes for k, codes in enumerate(DESIGNS[design](n, counts, rng))}
    for codes in factors.values():
        effects = rng.normal(size=codes.max() + 1)[codes]
        X, y = X + np.outer(effects, X.std(0) / 2), y + effects
    names, frame = list(as_frame(X)), as_frame(X).assign(y=y, **factors)
    formula = f"y ~ {' + '.join(names)} | {' + '.join(factors)}"
    clusters, vcov = (frame.f0, {"CRV1": "f0"}) if cov_type == "cluster" else (None, "iid")

    def ours():
        options = {"absorb": frame[list(factors)], "cov_type": cov_type, "clusters": clusters}
        return gdcore.fit(frame[names], frame.y, **options).coef

    def theirs(**options):
        return np.array(fereg.feols(formula, frame, vcov, lean=True, **options).coef())

    def by_within():
        codes = np.asfortranarray(frame[list(factors)], np.uint32)
        left = within.solve_batch(codes, frame[[*names, "y"]].to_numpy()).demeaned
        products = left.T @ left
        return np.linalg.solve(products[:-1, :-1], products[:-1, -1])

    truth = theirs(fixef_tol=1e-13) if fereg else ours()
    levels = ", ".join(f"{codes.max() + 1:,}" for codes in factors.values())
    case = f"{shape(n, d)}, levels {levels}, {design}" + ", clustered" * (cov_type == "cluster")
    contestants = {"gdcore": ours, "fereg": fereg and theirs, "within": within and by_within}
    return race(case, contestants, lambda coef: agreement(coef, truth, X.std(0)), target)


CASES = [
    (1_000_000, 5, [100_000], "well mixed", "nonrobust", 2),
    (3_000_000, 2, [1000], "well mixed", "cluster", 2),
    (1_000_000, 5, [100_000, 1000], "well mixed", "nonrobust", 2),
    (3_000_000, 12, [50_000, 20_000], "well mixed", "cluster", 2),
    (1_000_000, 5, [100_000, 5000, 20], "well mixed", "nonrobust", 2),
    (2_000_000, 5, [10_000], "few movers", "nonrobust", 1.5),
    (2_000_000, 5, [10_000], "few movers, to nearby firms", "nonrobust", 1.5),
    (2_000_000, 5, [10_000, 10], "few movers, to nearby firms", "cluster", 1.5),
]


def effects():
    for case in CASES:
        if wanted(" ".join(map(str, case))):
            yield absorbed(*case)


SUITES = {"effects": effects}

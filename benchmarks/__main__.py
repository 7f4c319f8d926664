import argparse
import json
import os
from pathlib import Path

SUITES = [
    "steps",
    "descent",
    "fit",
    "sweep",
    "small",
    "many",
    "frames",
    "effects",
    "widths",
    "sparse",
    "lasso",
    "passes",
    "features",
    "backend",
    "files",
    "dask",
    "nist",
]

parser = argparse.ArgumentParser(
    prog="python -m benchmarks", description="Time gdcore beside its peers."
)
parser.add_argument(
    "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)"
)
parser.add_argument("--quick", action="store_true", help="smaller data: about a minute")
parser.add_argument(
    "--shape", type=int, nargs=2, metavar=("ROWS", "COLUMNS"), help="time only this fit"
)
parser.add_argument("--match", default="", help="only the cases whose name holds this text")
parser.add_argument("--seed", type=int, help="of the sweep's shapes (default: fresh)")
parser.add_argument("--threads", type=int, help="for every contestant")
parser.add_argument("--avx2", action="store_true", help="hold gdcore and OpenBLAS to AVX2")
parser.add_argument("--json", type=Path, default=Path("build/benchmarks.json"))
parser.add_argument(
    "--docs", action="store_true", help="rewrite these suites' tables, and the chart"
)
options = parser.parse_args()
if unknown := set(options.suites) - set(SUITES):
    parser.error(f"no such suite: {', '.join(unknown)}")

# Libraries read these when they load. The first two slow NumPy, which would flatter gdcore.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)
if options.avx2:
    os.environ |= {"GDCORE_KERNEL": "avx2", "OPENBLAS_CORETYPE": "Haswell"}
if options.threads:
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = str(options.threads)
    if hasattr(os, "sched_setaffinity"):  # for the pools that read no variable
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
if options.seed is None:
    options.seed = int.from_bytes(os.urandom(3))

from benchmarks import (  # noqa: E402
    descent,
    effects,
    features,
    fits,
    frames,
    harness,
    large,
    lasso,
    many,
    report,
    small,
    sparse,
)

harness.options = options
suites = {**descent.SUITES, **fits.SUITES, **features.SUITES, **large.SUITES, **small.SUITES}
suites |= many.SUITES | frames.SUITES | effects.SUITES | sparse.SUITES | lasso.SUITES
results = {"machine": harness.machine(), "seed": options.seed, "quick": options.quick, "suites": {}}
print(report.describe(results), f"Seed {options.seed}.")
for name in ["shape"] if options.shape else options.suites or SUITES:
    print(f"\n{name}")
    rows = results["suites"][name] = []
    for row in suites[name]():
        rows.append(row)
        print(" | ".join(report.cells(row).values()), flush=True)
    print(report.footer(name, rows))

options.json.parent.mkdir(exist_ok=True)
options.json.write_text(json.dumps(results, indent=1))
if options.docs:
    report.update_docs(results, is_whole=not options.suites)

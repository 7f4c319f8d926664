"""Behaviour inside someone else's process."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import numpy as np
import pytest
import threadpoolctl
from routes import regression

import gdcore
from gdcore import _machine

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
def threads():
    return len(os.listdir("/proc/self/task"))
rng = np.random.default_rng(0)
X, y = rng.random((60_000, 20)), rng.random(60_000)
"""
needs_openmp = pytest.mark.skipif(not gdcore.build_info()["openmp"], reason="a serial build")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
unsanitized = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="sanitizers manage memory")


def run(code, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@on_linux
def test_importing_and_small_fits_leave_no_trace():
    assert run("""
        before = threads(), dict(os.environ)
        import gdcore
        gdcore.fit(X[:200], y[:200])
        optional = {"pandas", "polars", "sklearn", "dask", "pyarrow", "matplotlib"}
        optional |= {"tqdm", "scipy", "gdcore._fit_file"}
        print(before == (threads(), dict(os.environ)), *optional & set(sys.modules))
    """) == ["True"]


@on_linux
@needs_openmp
def test_threadpoolctl_and_n_threads_control_the_kernels():
    assert run("""
        import gdcore, threadpoolctl
        before = threads()
        gdcore.fit(X, y, n_threads=1)
        with threadpoolctl.threadpool_limits(1, "openmp"):
            gdcore.fit(X, y)
        print(threads() - before)
        gdcore.fit(X, y, n_threads=3)
        print(threads() - before >= 2)
    """) == ["0", "True"]


def test_other_libraries_thread_settings_stay_as_found():
    X, y = regression(3000, 450)
    before = threadpoolctl.threadpool_info()
    gdcore.fit(X, y, n_threads=1)
    assert threadpoolctl.threadpool_info() == before


@pytest.mark.parametrize(
    ("membership", "quotas", "cpus"),
    [
        ("0::/", {".": 150}, 2),
        ("0::/a/b", {"a": 300, "a/b": "max", "c": 100}, 3),
        ("0::/", {".": "max"}, 4096),
        ("4:cpu,cpuacct:/docker/f00", {"cpu": 50}, 1),
        ("4:cpu,cpuacct:/docker/f00/job", {"cpu": 800, "cpu/job": 200}, 2),
        ("5:cpuset:/c\n4:cpu:/a/b\n0::/", {"cpu/a": 300, "cpu/a/b": -1, "cpu/c": 100}, 3),
    ],
)
def test_a_containers_cpu_quota(tmp_path, membership, quotas, cpus):
    (tmp_path / "membership").write_text(membership)
    for name, quota in quotas.items():
        (group := tmp_path / name).mkdir(parents=True, exist_ok=True)
        if name.startswith("cpu"):
            (group / "cpu.cfs_quota_us").write_text(str(quota))
            (group / "cpu.cfs_period_us").write_text("100")
        else:
            (group / "cpu.max").write_text(f"{quota} 100")
    assert _machine.cpu_quota(tmp_path, tmp_path / "membership") == cpus


def test_a_fit_after_a_fork_after_a_fit():
    assert run("""
        import gdcore
        expected = gdcore.fit(X, y, n_threads=2).coef
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(int((gdcore.fit(X, y, n_threads=2).coef != expected).any()))
        print(os.waitpid(child, 0)[1], (gdcore.fit(X, y, n_threads=2).coef == expected).all())
    """) == ["0", "True"]


@on_linux
@needs_openmp
@pytest.mark.parametrize("early_import", ["import gdcore", ""])
def test_forks_after_another_librarys_team(early_import):
    assert (
        run(f"""
        import ctypes
        {early_import}
        idle = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p)
        ctypes.CDLL("libgomp.so.1").GOMP_parallel(idle, None, 2, 0)
        for generation in range(3):
            if child := os.fork():
                os._exit(os.waitpid(child, 0)[1] != 0)
            signal.alarm(30)
            import gdcore
            print(gdcore.fit(X, X[:, 0], n_threads=2).coef[0].round(9), flush=True)
    """)
        == ["1.0"] * 3
    )


@on_linux
@unsanitized
@pytest.mark.parametrize(("stack", "room"), [("8M", 5e6), ("8M", 3e7), ("200 m", 1e8)])
def test_a_fit_makes_do_with_the_threads_that_can_start(stack, room):
    code = f"""
        import gdcore, resource
        expected = gdcore.fit(X, y, n_threads=1).coef
        used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + int({room}),) * 2)
        for _ in range(3):
            print(np.allclose(gdcore.fit(X, y, n_threads=16).coef, expected, 1e-9, 0))
    """
    assert run(code, OMP_STACKSIZE=stack) == ["True"] * 3


@pytest.mark.parametrize("method", ["auto", "cg", "gd"])
@pytest.mark.parametrize("n_threads", [2, 5])
def test_the_same_bits_from_any_thread_on_every_run(method, n_threads):
    X, y = regression(100_000, 45)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: gdcore.fit(X, y, method=method, n_threads=n_threads), range(8))
    assert len({result.coef.tobytes() for result in results}) == 1


@pytest.mark.parametrize(
    "endless",
    [
        "gdcore.gradient_descent(X, y, n_steps=10**12, precompute=False)",
        "gdcore.gradient_descent(X, y, n_steps=10**12)",
        "gdcore.fit(np.broadcast_to(X[0], (10**12, 20)), np.broadcast_to(1.0, 10**12))",
        "gdcore.Accumulator().update(wide, wide[:, 0])",
        "gdcore.fit_rolling(wide[:20_000], wide[:20_000, 0], ridge=1.0, min_rows=1)",
        "gdcore.fit_rolling(wide[:, :40], wide[:, 41], 100_000, cov_type='HC1')",
        "gdcore.fit_rolling(wide[:, :300], wide[:, 301], min_rows=250_001, n_threads=2)",
    ],
)
def test_ctrl_c_ends_work_that_would_run_on(endless):
    """The benchmarks measure how soon."""
    assert run(f"""
        import gdcore, scipy.linalg  # an interrupted import can change Python's exit status
        wide = np.lib.stride_tricks.sliding_window_view(X.ravel(), 900)[:500_000]
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {endless}
        except KeyboardInterrupt:
            print(gdcore.fit(X, y).converged)
    """) == ["True"]


def test_the_environment_forces_a_kernel():
    assert run("import gdcore; print(gdcore.build_info()['kernel'])", GDCORE_KERNEL="baseline") == [
        "baseline"
    ]
    with pytest.raises(AssertionError, match="GDCORE_KERNEL=mmx cannot run"):
        run("import gdcore", GDCORE_KERNEL="mmx")


def test_subnormal_numbers_stay_on():
    assert np.float64(5e-324) * 2 > 0
    assert gdcore.fit([0, 1, 2], [0, 1e-310, 2e-310]).coef == pytest.approx(
        [1e-310], rel=1e-9, abs=0
    )


def test_types_ship():
    try:
        files = {str(file) for file in metadata.files("gdcore")}
    except metadata.PackageNotFoundError:
        pytest.skip("not installed")
    if "gdcore/__init__.py" not in files:
        pytest.skip("an editable install")
    assert {"gdcore/py.typed", "_gdcore-stubs/__init__.pyi", "gdcore/include/gdcore.h"} <= files


@on_linux
@unsanitized
def test_memory_does_not_grow_over_100_000_fits():
    (growth,) = run("""
        import gdcore
        def interrupt(_):
            raise KeyboardInterrupt
        A, b = X[:20, :3], y[:20]
        work = [lambda: gdcore.fit(A, b)] * 36 + [
            lambda: gdcore.fit(A * np.nan, b),
            lambda: gdcore.fit(A, b, callback=interrupt),
            lambda: gdcore.fit(A[:, [0, 0, 1]], b),
            lambda: gdcore.gradient_descent(A, b, precompute=False, callback=interrupt),
        ]
        def resident_after(n_fits):
            for k in range(n_fits):
                try:
                    work[k % len(work)]()
                except (ValueError, KeyboardInterrupt):
                    pass
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        before = resident_after(4000)
        print(resident_after(100_000) - before)
    """)
    assert int(growth) < 500_000


@on_linux
@unsanitized
def test_wide_integers_are_not_converted_whole():
    assert run("""
        import gdcore, resource
        X = np.ones((512, 100_000), np.int8, order="F")  # 410 MB as float64
        used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + 40_000_000,) * 2)
        print(gdcore.loss_and_gradient(X, np.zeros(512), X[0], cost="sse", n_threads=1)[0])
    """) == [str(512 * 1e10)]


@on_linux
@unsanitized
def test_under_a_memory_cap():
    assert run("""
        import gdcore, resource
        X = rng.random((40, 400_000))
        gdcore.fit(X[:, :3], y[:40])
        used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + 10_000_000,) * 2)
        for work in (
            lambda: gdcore.loss_and_gradient(X, y[:40], X[0], n_threads=1),  # inside a kernel
            lambda: gdcore.fit_chunks([(X, y[:40])], n_threads=1),  # refused up front
        ):
            try:
                work()
            except MemoryError as error:
                print(str(error).split()[0])
        print(gdcore.fit(X[:, :3], y[:40]).converged)
    """) == ["gdcore", "The", "True"]


@pytest.mark.skipif(
    not os.environ.get("GDCORE_TEST_HUGE"), reason="needs 9 GB: set GDCORE_TEST_HUGE=1"
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_more_than_2_to_the_31_elements(order):
    block, y = regression(100_003, 40)
    block, copies = block.astype(np.float32), 540
    X = np.empty((copies * len(y), 40), np.float32, order)
    assert X.size > 2**31
    for start in range(0, len(X), len(y)):
        X[start : start + len(y)] = block
    # The last copy, past 2^31, is the only one whose targets are not zero.
    targets = np.zeros(len(X))
    targets[-len(y) :] = copies * y
    expected = gdcore.fit(block, y)
    for method in ("auto", "cg"):
        np.testing.assert_allclose(
            gdcore.fit(X, targets, method=method).coef, expected.coef, rtol=1e-9
        )
    np.testing.assert_allclose(expected.predict(X)[-9:], expected.predict(block)[-9:])
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match=f"row {len(X) - 1}, column 39"):
        gdcore.fit(X, targets)


def test_users_code_runs_under_users_error_settings():
    X, y = regression(40, 2)
    seen = []

    def look(value=None):
        seen.append(np.geterr())
        return value

    with np.errstate(divide="raise", under="ignore", over="print"):
        for method in ("auto", "cg", "gd"):
            gdcore.fit(X, y, method=method, callback=lambda _: look())
        gdcore.gradient_descent(X, y, n_steps=2, callback=lambda _: look())
        gdcore.fit_chunks(lambda: (look((X, y)) for _ in range(3)), method="cg")
        gdcore.minimize(lambda x: look(x @ x), [1.0], lambda x: look(2 * x), callback=look)
        assert len(seen) > 20
        assert all(settings == np.geterr() for settings in seen)


def test_a_warning_names_the_callers_line():
    with pytest.warns(gdcore.ConvergenceWarning) as caught:
        gdcore.fit(*regression(40, 6), method="cg", max_iter=1, fallback=False)
    assert caught[0].filename == __file__


def test_a_callback_keeps_the_callers_error_handler():
    seen = []
    with np.errstate(all="call", call=lambda kind, _: seen.append(kind)):
        gdcore.fit([0, 1, 2], [1, 3, 4], callback=lambda _: np.float64(1) / 0 < 0)
    assert set(seen) == {"divide by zero"}

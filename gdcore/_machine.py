"""How many threads and how much memory this process may use."""

import math
import os
import resource
from contextlib import suppress
from functools import cache
from pathlib import Path

import _gdcore
from gdcore import _options

CGROUP = Path("/sys/fs/cgroup")


def thread_count(n_threads: int | None) -> int:
    """The threads asked for, or OpenMP's current limit within the container's CPU quota."""
    if n_threads is not None:
        return min(_options.count("n_threads", n_threads), 4096)
    return min(_gdcore.max_threads(), cpu_quota())


@cache
def cpu_quota(root: Path = CGROUP) -> int:
    """The whole CPUs that control groups allow."""
    quotas = [_numbers(folder / "cpu.max") for folder in _control_groups(root)]
    version_1 = root / "cpu"
    quotas.append(
        _numbers(version_1 / "cpu.cfs_quota_us") + _numbers(version_1 / "cpu.cfs_period_us")
    )
    shares = [math.ceil(q[0] / q[1]) for q in quotas if len(q) == 2 and q[0] > 0]
    return min(shares, default=4096)


def require_memory(n_bytes: float, purpose: str, remedy: str) -> None:
    """Refuse at once what the machine cannot hold, rather than be killed half way."""
    if n_bytes < 1e8:
        return
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(resource.RLIMIT_AS)[0]]
    limits += _numbers(CGROUP / "memory/memory.limit_in_bytes")
    for folder in _control_groups(CGROUP):
        limits += _numbers(folder / "memory.max")
    limit = min(value for value in limits if value > 0)
    if n_bytes > limit:
        raise MemoryError(
            f"{purpose} needs about {n_bytes / 1e9:,.1f} GB, and this process can use "
            f"{limit / 1e9:,.1f} GB. {remedy}"
        )


def _control_groups(root: Path) -> list[Path]:
    """The process's version 2 group and the groups above it."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                own = Path(line.removeprefix("0::/"))
                return [root / folder for folder in (own, *own.parents)]
    return [root]


def _numbers(path: Path) -> list[int]:
    """The integers in a file; none if it is absent or says "max"."""
    try:
        return [int(word) for word in path.read_text().split()]
    except (OSError, ValueError):
        return []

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
MEMBERSHIP = Path("/proc/self/cgroup")


def thread_count(n_threads: int | None) -> int:
    """The threads asked for, or OpenMP's current limit within the container's CPU quota."""
    if n_threads is not None:
        return min(_options.count("n_threads", n_threads), 4096)
    return _gdcore.max_threads(cpu_quota())


@cache
def cpu_quota(root: Path = CGROUP, membership: Path = MEMBERSHIP) -> int:
    """The whole CPUs that control groups allow."""
    quotas = [
        _numbers(group / "cpu.max")
        or _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        for group in _control_groups("cpu", root, membership)
    ]
    shares = [math.ceil(q[0] / q[1]) for q in quotas if len(q) == 2 and q[0] > 0]
    return min(shares, default=4096)


def memory_limit() -> int:
    """The bytes that this process can use."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(resource.RLIMIT_AS)[0]]
    for group in _control_groups("memory", CGROUP, MEMBERSHIP):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(value for value in limits if value > 0)


def require_memory(n_bytes: float, purpose: str, remedy: str) -> None:
    """Refuse at once what the machine cannot hold, rather than be killed half way."""
    if n_bytes >= 1e8 and n_bytes > (limit := memory_limit()):
        raise MemoryError(
            f"{purpose} needs about {n_bytes / 1e9:,.1f} GB, and this process can use "
            f"{limit / 1e9:,.1f} GB. {remedy}"
        )


def _control_groups(controller: str, root: Path, membership: Path) -> list[Path]:
    """The process's groups and all above them, since the limit of each applies. See cgroups(7).

    Version 2 has one tree, and version 1 has one for each controller.
    """
    own_groups = {root: "", root / controller: ""}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own_groups[root / controller if controllers else root] = path
    groups = []
    for tree, path in own_groups.items():
        # A container mounts its own group as the tree, which hides the start of the path.
        names = path.strip("/").split("/")
        while names and not tree.joinpath(*names).is_dir():
            del names[0]
        groups += [tree.joinpath(*names[:depth]) for depth in range(len(names) + 1)]
    return groups


def _numbers(path: Path) -> list[int]:
    """The integers in a file; none if it is absent or says "max"."""
    try:
        return [int(word) for word in path.read_text().split()]
    except OSError, ValueError:
        return []

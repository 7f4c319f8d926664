"""What this installation is and where its headers are."""

from pathlib import Path
from typing import Any

import _gdcore
from gdcore._machine import thread_count

__version__: str = _gdcore.build_info()["version"]


def build_info() -> dict[str, Any]:
    """Describe the build, and the threads and BLAS in use.

    Returns
    -------
    dict
        `version`, `kernel` (the instruction set in use), `kernels` (those this CPU can run),
        `lanes` (doubles in a vector), `openmp`, `compiler`, `n_threads` (the default) and `blas`.
    """
    from threadpoolctl import threadpool_info

    wanted = ("internal_api", "version", "architecture", "num_threads")
    blas = [
        {key: pool.get(key) for key in wanted}
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    return {**_gdcore.build_info(), "n_threads": thread_count(None), "blas": blas}


def get_include() -> str:
    """Locate the C API.

    Returns
    -------
    str
        The folder that holds `gdcore.h` and `gdcore_api.pxd`.
    """
    return str(Path(__file__).parent / "include")

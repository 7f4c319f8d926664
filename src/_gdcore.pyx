# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: freethreading_compatible=True
"""gdcore's native layer: buffers, the GIL and callbacks. Private; see _gdcore.pyi."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals, PyErr_SetInterrupt
from cpython.pycapsule cimport PyCapsule_Import, PyCapsule_New
from libc.math cimport INFINITY, M_PI, isfinite, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from gdcore_api cimport *
from native cimport *

import os
import sys
import threading

import numpy as np

cnp.import_array()

include "host.pxi"
include "buffers.pxi"
include "schema.pxi"
include "costs.pxi"
include "summary.pxi"
include "rows.pxi"
include "scores.pxi"
include "scales.pxi"
include "iterate.pxi"
include "solution.pxi"
include "solver.pxi"
include "members.pxi"
include "effects.pxi"
include "indicators.pxi"
include "lasso.pxi"
include "descent.pxi"
include "api.pxi"


cdef extern from *:
    const char *COMPILER "__VERSION__"
    const char *GD_VERSION


def variants():
    """The instruction sets that this CPU can run, fastest first."""
    names = []
    while gd_variant(len(names)):
        names.append(gd_variant(len(names)).name.decode())
    return names


def use_variant(str name):
    global gd_active
    if name not in variants():
        choices = ", ".join(variants())
        raise ValueError(f"GDCORE_KERNEL={name} cannot run on this CPU; choose from {choices}")
    gd_active = gd_variant(variants().index(name))


def build_info():
    return {"version": GD_VERSION.decode(), "kernel": gd_active.name.decode(),
            "kernels": variants(),
            "lanes": gd_active.lanes, "openmp": bool(gd_has_openmp()),
            "compiler": COMPILER.decode()}


def max_threads(int limit):
    return min(gd_max_threads(), limit)


use_variant(os.environ.get("GDCORE_KERNEL") or variants()[0])
gd_limits.read = 2 * gd_active.lanes
gd_interrupted, gd_load_blas = signal_raised, load_blas
gd_watch_forks()

# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""gdcore's native layer: buffers, the GIL, BLAS and LAPACK. Private; see _gdcore.pyi."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset
from scipy.linalg cimport cython_blas as blas
from scipy.linalg cimport cython_lapack as lapack

from gdcore_api cimport *
from native cimport *

import os

import numpy as np

cnp.import_array()

include "thresholds.pxi"
include "buffers.pxi"
include "moments.pxi"
include "rows.pxi"
include "scales.pxi"
include "factor.pxi"
include "iterate.pxi"
include "descent.pxi"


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


def max_threads():
    return gd_max_threads()


cdef gdcore_api api = gdcore_api(GDCORE_API_VERSION, gd_gradient, gd_descend)
c_api = PyCapsule_New(&api, "_gdcore.c_api", NULL)

use_variant(os.environ.get("GDCORE_KERNEL") or variants()[0])
gd_watch_forks()

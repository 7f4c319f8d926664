"""Type names and the one constant that every layer uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
PerColumn = float | Array

EPS = float(np.finfo(np.float64).eps)

"""SciPy's linear algebra, which takes longer to import than NumPy and gdcore together."""

from typing import Any


def linalg() -> Any:
    """The module, imported on first need."""
    import scipy.linalg

    return scipy.linalg

"""Finding fits by keys that may come in another type than they were fitted with."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gdcore._sources.row_labels import as_python
from gdcore._typing import Array


@dataclass
class KeyFinder:
    """Over sorted keys."""

    keys: Array
    are_from_file: bool

    def positions(self, wanted: Array) -> Array:
        """Where each lies among the keys; -1 if it does not."""
        keys = self.keys
        if keys.dtype.kind in "mM" and wanted.dtype.kind in "OU":
            with suppress(TypeError, ValueError):
                moments = [getattr(key, "asm8", key) for key in wanted.tolist()]
                wanted = np.array(moments, f"{keys.dtype.kind}8")
        elif keys.dtype.kind in "if" and wanted.dtype.kind in "OU" and self.are_from_file:
            with suppress(TypeError, ValueError, OverflowError):  # a file's digits became numbers
                wanted = wanted.astype(str).astype(keys.dtype)
        kinds = {keys.dtype.kind, wanted.dtype.kind}
        if "O" not in kinds and (len(kinds) == 1 or kinds in ({"i", "f"}, {"u", "f"})):
            found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            return np.where(keys[found] == wanted, found, -1)
        return np.array([self._places.get(key, -1) for key in as_python(wanted)], int)

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {key: k for k, key in enumerate(as_python(self.keys))}

"""Labels in files, numbered as they appear."""

from typing import Any

import numpy as np

from gdcore._files import arrow
from gdcore._files.levels import Merger
from gdcore._typing import Array


class Numbering:
    """Of one column. Cells become levels, as those of a category do."""

    def __init__(self, name: str, missing: set[str]) -> None:
        self._name, self._missing, self._spellings = name, missing, arrow.Spellings()
        self._codes = np.empty(0, int)  # of each spelling
        self.merger = Merger(name)
        self.levels: dict[str, int] = {}

    def codes(self, cells: list[tuple[Any, int]]) -> Array:
        """From some batches' cells and their numbers of rows; -1 where the label is missing."""
        positions, news = self._spellings.add([arrow.as_array(self._name, *c) for c in cells])
        levels, missing = self.levels, self._missing
        found = [
            -1 if level.lower() in missing else levels.setdefault(level, len(levels))
            for level in self.merger.levels(news)
        ]
        self._codes = np.append(self._codes, np.array(found, int))
        return self._codes[positions]

"""NumPy's own format."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gdcore._files.base import Batch, File, Request, batch_height
from gdcore._files.cells import Kind
from gdcore._files.stored import Stored
from gdcore._sources.inputs import storage_eps
from gdcore._typing import Array


class NpyFile(File):
    """A 2-D array of numbers, mapped a batch at a time so that memory stays flat."""

    def __init__(self, stored: Stored) -> None:
        self.name, self._path, self.header = stored.name, stored.path, None
        array = self._mapped()
        if array.ndim != 2 or array.dtype.kind not in "fiub":
            raise ValueError(
                f"{self.name} must hold a 2-D array of real numbers; "
                f"it has {array.dtype} of shape {array.shape}"
            )
        self.expected_rows, width = array.shape
        self.kinds, self.storage_eps = [Kind.NUMBER] * width, [storage_eps(array.dtype)] * width

    def _mapped(self) -> Array:
        try:
            array = np.load(self._path, mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise ValueError(
                f"{self.name} is truncated, or is not an array of numbers ({error}). Save it again."
            ) from None
        return array[:, None] if array.ndim == 1 else array

    def may_hold_numbers(self, j: int) -> bool:
        """It holds nothing else, so there is nothing to watch for."""
        return False

    def batches(self, request: Request) -> Iterator[Batch]:
        """The rows in order."""
        height = batch_height(request)
        for start in range(0, self.expected_rows or 0, height):
            rows = np.asarray(self._mapped()[start : start + height])
            found = (np.unique(rows[:, j], return_inverse=True) for j in request.labels)
            labels = [(positions, list(map(str, values))) for values, positions in found]
            numbers = rows[:, request.numbers].astype(np.float64, copy=False).T
            kept = [rows[:, j].astype(rows.dtype.newbyteorder("=")) for j in request.kept]
            yield Batch(numbers, labels, [], kept, partial(_locate, rows, start))


def _locate(rows: Array, start: int, row: int, column: int) -> tuple[str, str]:
    return f"row {start + row + 1}", str(rows[row, column])

"""NumPy's own format."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gdcore._files.base import Batch, File, Request
from gdcore._files.cells import Kind
from gdcore._sources.inputs import storage_eps
from gdcore._typing import Array


class NpyFile(File):
    """A 2-D array of numbers, mapped a batch at a time so that memory stays flat."""

    def __init__(self, path: Path) -> None:
        self.path, self.header = path, None
        array = self._mapped()
        if array.ndim != 2 or array.dtype.kind not in "fiub":
            raise ValueError(
                f"{path} must hold a 2-D array of real numbers; "
                f"it has {array.dtype} of shape {array.shape}"
            )
        self.expected_rows, width = array.shape
        self.kinds, self.storage_eps = [Kind.NUMBER] * width, [storage_eps(array.dtype)] * width

    def _mapped(self) -> Array:
        try:
            array = np.load(self.path, mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise ValueError(
                f"{self.path} is truncated, or is not an array of numbers ({error})"
            ) from None
        return array[:, None] if array.ndim == 1 else array

    def batches(self, request: Request, height: int) -> Iterator[Batch]:
        """The rows in order."""
        for start in range(0, self.expected_rows or 0, height):
            rows = np.asarray(self._mapped()[start : start + height])
            labels = []
            for j in request.labels:
                values, positions = np.unique(rows[:, j], return_inverse=True)
                texts = [str(value).removesuffix(".0") for value in values]
                labels.append((np.where(np.isnan(rows[:, j]), -1, positions), texts))
            numbers = [rows[:, j] for j in request.numbers]
            yield Batch(np.zeros(len(rows), np.int8), numbers, labels, [0] * len(request.watched))

    def cell(self, row: int, column: int) -> str:
        """A cell as it is written."""
        return str(self._mapped()[row, column])

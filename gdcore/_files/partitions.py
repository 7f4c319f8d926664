"""Columns that come from a file's path, as `site` does from a folder named site=3."""

from typing import Any

import numpy as np

from gdcore._files.base import Batch, File, Request
from gdcore._files.cells import read_number


def batches_with_partitions(file: File, request: Request) -> Any:
    """A generator of the file's batches, with those columns filled in."""
    width = len(file.kinds)
    own = Request(*([j for j in part if j < width] for part in request))
    if own == request:
        return file.batches(request)
    if not any(own):
        own = own._replace(kept=[0])  # some column must count the rows
    cells = {j: file.partitions[file.names[j]] for j in range(width, len(file.names))}
    return (_filled(batch, request, cells) for batch in file.batches(own))


def _filled(batch: Batch, request: Request, cells: dict[int, str]) -> Batch:
    n_rows = batch.numbers.shape[1]
    read, labels, kept = iter(batch.numbers), iter(batch.labels), iter(batch.kept)
    numbers = np.empty((len(request.numbers), n_rows))
    for row, j in zip(numbers, request.numbers, strict=True):
        row[:] = read_number(cells[j], ".")[0] if j in cells else next(read)
    first_text = np.zeros(n_rows, int)
    return Batch(
        numbers,
        [(first_text, [cells[j]]) if j in cells else next(labels) for j in request.labels],
        batch.watched,
        [cells[j] if j in cells else next(kept) for j in request.kept],
        lambda row, j: ("its path", cells[j]) if j in cells else batch.locate(row, j),
    )

"""Groups in files, which are read once. Rows beyond one run wait in a temporary file."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from gdcore._files.design import Design
from gdcore._files.reading import Reading, Rows
from gdcore._files.stored import naming_full_disk
from gdcore._many import runs
from gdcore._many.file_labels import FileLabels
from gdcore._many.members import Figures, Recipe, joined
from gdcore._progress import Progress
from gdcore._sources.chunks import Chunks
from gdcore._sources.row_labels import inverse_of
from gdcore._typing import Array


def fit_reading(
    reading: Reading, design: Design, recipe: Recipe, expected_rows: int | None, n_threads: int
) -> tuple[Array, Figures]:
    """The keys and their figures."""
    labels = FileLabels(reading)
    with TemporaryFile() as file:
        store = _Runs(labels, design, file)
        with Progress(recipe.options.progress, "reading", "rows", expected_rows) as progress:
            _read(reading, store, len(design.names), progress, n_threads)
        reading.n_dropped += store.n_unlabelled
        if not store.counts.any():
            raise ValueError(f"no complete row has a label in {', '.join(reading.roles.kept)}")
        with recipe.progress(len(labels)) as progress:
            fitted = []
            for low, high in runs.parts(store.counts, store.layout.width):
                fitted.append(store.fit(recipe, low, high))
                progress.advance(high - low)
    keys, positions = labels.keys()
    sequence, figures = inverse_of(positions), joined(fitted)
    return keys, {name: figures.pop(name)[sequence] for name in list(figures)}


def _read(reading: Reading, store: _Runs, d: int, progress: Progress, n_threads: int) -> None:
    """Each run is sorted and written while the next is read."""
    batches, n_values, sorting = list[Rows](), 0, None
    with ThreadPoolExecutor(1) as sorter:
        for rows in reading:
            if n_values > runs.PART_VALUES:
                if sorting:
                    sorting.result()
                sorting, batches, n_values = sorter.submit(store.add, batches), [], 0
                if n_threads == 1:
                    sorting.result()
            batches.append(rows)
            n_values += len(rows.is_complete) * (d + 4)
            progress.advance(len(rows.is_complete))
        if sorting:
            sorting.result()
    store.add(batches, is_last=True)


class _Runs:
    """The rows so far, and each group's count and weight."""

    layout: runs.Layout

    def __init__(self, labels: FileLabels, design: Design, file: IO[bytes]) -> None:
        self._labels, self._design, self._file = labels, design, file
        self._openers: list[Callable[[], Array]] = []
        self.counts = self._weights = np.zeros(0)
        self._eps, self.n_unlabelled = np.zeros(1), 0

    def add(self, batches: list[Rows], is_last: bool = False) -> None:
        block, codes = self._design.table(batches).whole(), self._labels.codes(batches)
        size = len(self._labels) + 1
        self.counts = _plus(self.counts, np.bincount(codes + 1, None, size)[1:])
        self._weights = _plus(self._weights, np.bincount(codes + 1, block.weights, size)[1:])
        self.n_unlabelled += int(np.count_nonzero(codes < 0))
        self._eps = np.maximum(self._eps, block.origin.storage_eps)
        origin = block.origin._replace(storage_eps=self._eps, names=self._design.names)
        self.layout = runs.Layout(block.n_columns, block.weights is not None, origin)
        if len(run := runs.as_run(block, codes)):
            self._openers.append(partial(np.asarray, run) if is_last else self._written(run))

    def _written(self, run: Array) -> Callable[[], Array]:
        """It is mapped anew for each piece, so that its pages do not count as memory."""
        offset = self._file.seek(0, os.SEEK_END)
        with naming_full_disk("the rows of the groups"):
            self._file.write(run.data)
            self._file.flush()
        shape = run.shape
        return lambda: np.memmap(self._file, np.float64, "r", offset, shape)

    def fit(self, recipe: Recipe, low: int, high: int) -> Figures:
        """One part. A group that is too large for memory is fitted in chunks."""
        layout, n_rows = self.layout, int(self.counts[low])

        def pieces() -> Iterator[Array]:
            return (runs.piece(open_run(), low, high) for open_run in self._openers)

        if n_rows * layout.width <= runs.PART_VALUES:
            return runs.fit_part(recipe, layout, low, high, list(pieces()))
        source = Chunks(lambda: map(layout.table, pieces()), layout.origin.n_threads, n_rows)
        return recipe.fit_alone(source, n_rows, bool(self._weights[low]))


def _plus(before: Array, more: Array) -> Array:
    return np.pad(before, (0, len(more) - len(before))) + more

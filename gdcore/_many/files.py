"""Groups in files, which are read once. Rows beyond one run wait in a temporary file."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from gdcore._files import arrow
from gdcore._files.cells import as_level
from gdcore._files.design import Design
from gdcore._files.reading import Reading, Rows
from gdcore._files.stored import naming_full_disk
from gdcore._many import runs
from gdcore._many.grouping import as_keys, as_objects, coded, combined
from gdcore._many.members import Figures, Recipe, joined
from gdcore._progress import Progress
from gdcore._sources.chunks import Chunks
from gdcore._sources.table import Table
from gdcore._typing import Array


class _Labels:
    """Numbers the groups as they appear. Cells become levels, as those of a category do."""

    def __init__(self, reading: Reading) -> None:
        self._names, self._missing = reading.roles.kept, reading.missing_labels()
        self._codes: dict[Any, int] = {}

    def __len__(self) -> int:
        return len(self._codes)

    def codes(self, batches: list[Rows]) -> Array:
        """The code of each complete row; -1 if its label is missing."""
        columns = [self._levels(k, batches) for k in range(len(self._names))]
        labels, positions = combined(columns) if columns[1:] else columns[0]
        codes, are_tuples = self._codes, len(columns) > 1
        found = [
            -1
            if label is None or (are_tuples and None in label)
            else codes.setdefault(label, len(codes))
            for label in labels.tolist()
        ]
        is_complete = np.concatenate([rows.is_complete for rows in batches])
        return np.array(found, int)[positions[is_complete]]

    def _levels(self, k: int, batches: list[Rows]) -> tuple[Array, Array]:
        cells = [arrow.as_array(self._names[k], b.kept[k], len(b.is_complete)) for b in batches]
        positions, texts = arrow.coded_together(cells)
        missing, levels = self._missing[k], map(as_level, texts)
        return as_objects(
            [None if level.lower() in missing else level for level in levels]
        ), positions

    def keys(self) -> tuple[Array, Array]:
        """The sorted keys, and the position of each code's."""
        columns = list(zip(*self._codes, strict=True)) if self._names[1:] else [list(self._codes)]
        parts = [coded(_typed(list(levels)), len(self)) for levels in columns]
        return combined(parts) if parts[1:] else parts[0]


def _typed(levels: list[str]) -> Array:
    """As numbers, if nothing is lost by that. So 007 stays text."""
    with suppress(ValueError):
        if list(map(str, whole := list(map(int, levels)))) == levels:
            return as_keys(whole)
    with suppress(ValueError):
        numbers = np.array(levels, float)
        if (
            np.isfinite(numbers).all()
            and [repr(n).removesuffix(".0") for n in numbers.tolist()] == levels
        ):
            return numbers
    return as_objects(levels)


def fit_reading(
    reading: Reading, design: Design, recipe: Recipe, expected_rows: int | None
) -> tuple[Array, Figures]:
    """The keys and their figures."""
    labels, held = _Labels(reading), list[Callable[[], Array]]()
    counts, weights, eps, n_unlabelled = np.zeros(0), np.zeros(0), np.zeros(1), 0
    with TemporaryFile() as file:
        with Progress(recipe.options.progress, "reading", "rows", expected_rows) as progress:
            for batches, is_last in _stretches(reading, design, progress):
                block, codes = design.table(batches).whole(), labels.codes(batches)
                counts = _plus(counts, np.bincount(codes + 1, None, len(labels) + 1)[1:])
                weights = _plus(weights, np.bincount(codes + 1, block.weights, len(labels) + 1)[1:])
                n_unlabelled += int(np.count_nonzero(codes < 0))
                eps = np.maximum(eps, block.origin.storage_eps)
                run = runs.as_run(block, codes)
                held += (
                    [partial(np.asarray, run) if is_last else _spilled(file, run)]
                    if len(run)
                    else []
                )
        reading.n_dropped += n_unlabelled
        if not counts.any():
            raise ValueError(f"no complete row has a label in {', '.join(reading.roles.kept)}")

        origin = block.origin._replace(storage_eps=eps, names=design.names)
        layout = runs.Layout(block.n_columns, block.weights is not None, origin)
        del block, batches

        def pieces(low: int, high: int) -> Iterator[Array]:
            return (runs.piece(open_run(), low, high) for open_run in held)

        def tables(code: int) -> Iterator[Table]:
            return map(layout.table, pieces(code, code + 1))

        fitted = []
        with recipe.progress(len(labels)) as progress:
            for low, high in runs.parts(counts, layout.width):
                if (n_rows := int(counts[low])) * layout.width > runs.PART_VALUES:
                    source = Chunks(partial(tables, low), origin.n_threads, n_rows)
                    fitted.append(recipe.fit_alone(source, n_rows, weights[low] > 0))
                else:
                    fitted.append(runs.fit_part(recipe, layout, low, high, list(pieces(low, high))))
                progress.advance(high - low)
    keys, positions = labels.keys()
    sequence, figures = np.argsort(positions), joined(fitted)
    return keys, {name: figures.pop(name)[sequence] for name in list(figures)}


def _stretches(
    reading: Reading, design: Design, progress: Progress
) -> Iterator[tuple[list[Rows], bool]]:
    """The batches that make up each run, and whether it is the last."""
    batches, n_values = list[Rows](), 0
    for rows in reading:
        if n_values > runs.PART_VALUES // 2:
            yield batches, False
            batches, n_values = [], 0
        batches.append(rows)
        n_values += len(rows.is_complete) * (len(design.names) + 4)
        progress.advance(len(rows.is_complete))
    yield batches, True


def _spilled(file: Any, run: Array) -> Callable[[], Array]:
    """Append a run. It is mapped anew for each piece, so that its pages do not count as memory."""
    offset = file.seek(0, os.SEEK_END)
    with naming_full_disk("the rows of the groups"):
        file.write(run.data)
        file.flush()
    return partial(np.memmap, file, np.float64, "r", offset, run.shape)


def _plus(before: Array, more: Array) -> Array:
    return np.pad(before, (0, len(more) - len(before))) + more

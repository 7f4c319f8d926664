"""`gdcore fit`, `predict` and `info`."""

import csv
import os
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from gdcore import _prediction
from gdcore._atomic import replacing
from gdcore._cli.figures import check_figure_path, save_fit_figure
from gdcore._files.base import File
from gdcore._files.columns import Roles
from gdcore._files.opening import open_files
from gdcore._files.rows import Reading, Rows
from gdcore._fit_file import fit_file
from gdcore._info import build_info
from gdcore._machine import thread_count
from gdcore._model_file import to_json
from gdcore._progress import Progress
from gdcore._result import Result, load
from gdcore._summary import left_out_notes, printable
from gdcore._typing import Array

PLOTTED_ROWS = 1_000_000


def note(text: str) -> None:
    """Write to standard error."""
    print(text, file=sys.stderr)


def fit(arguments: Namespace) -> None:
    """Fit files, then print and save the model."""
    for path in filter(None, (arguments.output, arguments.plot)):
        check_output(path, arguments.files)
    if arguments.plot:
        check_figure_path(arguments.plot)
    started = time.perf_counter()
    result = fit_file(
        arguments.files,
        arguments.target,
        arguments.features,
        weight=arguments.weight,
        categorical=arguments.categorical,
        delimiter=arguments.delimiter,
        decimal=arguments.decimal,
        header=arguments.header,
        n_threads=arguments.threads,
        ridge=arguments.ridge,
        rcond=arguments.rcond,
        method=arguments.method,
        fit_intercept=not arguments.no_intercept,
        cov_type=arguments.cov_type,
        progress=arguments.progress,
    )
    seconds = time.perf_counter() - started

    try:  # a file that cannot be written must not cost the answer
        if arguments.output:
            result.save(arguments.output)
    finally:
        if arguments.json:
            sys.stdout.write(to_json(result))
            note(printable(f"Target: {result.target_name}"))
            note(f"Rows: {result.n_rows:,} used, {result.n_dropped:,} dropped")
            for line in left_out_notes(result):
                note(line)
        else:
            print(f"{result.summary()}\nTime: {seconds:.2f} s")
    if arguments.plot:
        save_fit_figure(arguments.plot, result, *_sample(result, _open(arguments.files, arguments)))


def predict(arguments: Namespace) -> None:
    """Write one row of predictions for each row of a file."""
    model = load(arguments.model)
    if arguments.output:
        check_output(arguments.output, [arguments.model, arguments.file])
        if arguments.output.lower().endswith((".parquet", ".npy", ".gz", ".xlsx")):
            raise ValueError(
                f"predictions are written as plain CSV, so {arguments.output} would mislead"
            )
    files = _open([arguments.file], arguments)
    reading = Reading(files, Roles.of_model(model, files[0]))
    if arguments.output:
        with (
            replacing(arguments.output) as draft,
            draft.open("w", encoding="utf-8", newline="") as out,
        ):
            _write_predictions(model, reading, out, files[0].expected_rows)
    else:
        _write_predictions(model, reading, sys.stdout, files[0].expected_rows)
    if reading.n_dropped:
        note(f"Rows with missing cells, predicted as NaN: {reading.n_dropped:,}")


def info(_: Namespace) -> None:
    """Describe the build."""
    facts = build_info()
    pools = facts.pop("blas")
    for key, value in facts.items():
        print(f"{key}: {', '.join(value) if isinstance(value, list) else value}")
    for pool in pools:
        print(
            "blas: {internal_api} {version}, {architecture}, {num_threads} threads".format(**pool)
        )


def check_output(path: str, inputs: list[str]) -> None:
    """Refuse, before any long work, a path that cannot be written or would destroy an input."""
    output = Path(path)
    if output.is_dir() or not output.absolute().parent.is_dir():
        raise ValueError(f"cannot write {path}: it must name a file in a folder that exists")
    if output.exists() and any(
        os.path.exists(other) and output.samefile(other) for other in inputs
    ):
        raise ValueError(f"{path} is an input; write to another file")


def _open(paths: list[str], arguments: Namespace) -> list[File]:
    threads = thread_count(arguments.threads)
    return open_files(paths, arguments.delimiter, arguments.decimal, arguments.header, threads)


def _predictions(model: Result, reading: Reading) -> Iterator[tuple[Rows, Array]]:
    for rows in reading:
        yield rows, _prediction.predict(rows.X, np.atleast_2d(model.coef), model.intercept, None)


def _write_predictions(
    model: Result, reading: Reading, out: TextIO, expected_rows: int | None
) -> None:
    n_targets = len(np.atleast_2d(model.coef))
    # The prefix also keeps a spreadsheet from taking the name for a formula.
    names = [
        f"predicted_{model.target_name or 'y'}{f'{t}' * (n_targets > 1)}" for t in range(n_targets)
    ]
    csv.writer(out, lineterminator="\n").writerow(names)
    with Progress(False if out.isatty() else None, "predicting", "rows", expected_rows) as progress:
        for rows, predicted in _predictions(model, reading):
            table = np.full((len(rows.is_complete), n_targets), np.nan)
            table[rows.is_complete] = predicted
            line = ",".join(["%r"] * n_targets) + "\n"
            out.write((line * len(table) % tuple(table.ravel().tolist())).replace("nan", "NaN"))
            progress.advance(len(table))


def _sample(model: Result, files: list[File]) -> tuple[Any, Any]:
    """Actual and predicted values of a random share of the rows, so that memory stays flat."""
    roles = Roles.of_model(model, files[0])
    roles.target = model.target_name
    rng, pairs = np.random.default_rng(0), []
    for rows, predicted in _predictions(model, Reading(files, roles)):
        chosen = rng.random(len(predicted)) * model.n_rows < PLOTTED_ROWS
        pairs.append(np.column_stack([np.asarray(rows.y), predicted])[chosen])
    actual, fitted = np.concatenate(pairs).T
    return actual, fitted

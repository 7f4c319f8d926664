"""`gdcore fit`, `predict`, `score` and `info`."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gdcore import _prediction
from gdcore._cli.figures import check_figure_path, save_fit_figure
from gdcore._cli.output import check_output, check_table_name, table_writer
from gdcore._cli.scores import Errors
from gdcore._files.base import File
from gdcore._files.columns import Roles, Wishes, by_position
from gdcore._files.design import Design
from gdcore._files.opening import open_files
from gdcore._files.reading import Reading, Rows
from gdcore._fit_file import fit_files
from gdcore._info import build_info
from gdcore._machine import thread_count
from gdcore._model_file import to_json
from gdcore._progress import Progress
from gdcore._result import Result, load
from gdcore._sources.row_labels import numbered
from gdcore._summary import left_out_notes, printable
from gdcore._typing import Array

PLOTTED_ROWS = 1_000_000
WRITTEN_ROWS = 1 << 16


def note(text: str) -> None:
    """Write a line to standard error, with any terminal controls spelt out."""
    print(printable(text), file=sys.stderr)


def fit(arguments: Namespace) -> None:
    """Fit files, then print and save the model."""
    for path in filter(None, (arguments.output, arguments.plot)):
        check_output(path, arguments.files)
    if arguments.by and (arguments.json or arguments.plot):
        raise ValueError("--by writes a table of the groups, so --json and --plot do not apply")
    if bool(arguments.clusters) != (arguments.cov_type == "cluster"):
        raise ValueError("--clusters and --cov-type cluster each need the other")
    if arguments.lags is not None and arguments.cov_type != "HAC":
        raise ValueError("--lags needs --cov-type HAC")
    if arguments.by and arguments.output:
        check_table_name(arguments.output, ".json")
    if arguments.plot:
        check_figure_path(arguments.plot)
    given, started = vars(arguments), time.perf_counter()
    wishes = Wishes(*(given[name] for name in Wishes._fields))
    shared = "ridge", "l1", "bounds", "rcond", "method", "cov_type", "progress"
    options = {name: given[name] for name in shared}
    options["fit_intercept"] = not arguments.no_intercept
    options |= {} if arguments.lags is None else {"lags": arguments.lags}
    with _open(arguments) as files:
        result = fit_files(files, wishes, thread_count(arguments.threads), options)
        if arguments.by:
            return _write_groups(result, arguments.output)
        _report(result, arguments, time.perf_counter() - started)
        if arguments.plot:
            save_fit_figure(arguments.plot, result, *_sample(result, files, arguments))


def _report(result: Result, arguments: Namespace, seconds: float) -> None:
    try:  # a file that cannot be written must not cost the answer
        if arguments.output:
            result.save(arguments.output)
    finally:
        if arguments.json:
            sys.stdout.write(to_json(result))
            note(f"Target: {result.target_name}")
            note(f"Rows: {result.n_rows:,} used, {result.n_dropped:,} dropped")
            for line in left_out_notes(result):
                note(line)
        else:
            print(f"{result.summary()}\nTime: {seconds:.2f} s")


def _write_groups(fits: Any, path: str | None) -> None:
    columns, n_labels = fits.to_dict(), len(fits.key_names)
    names = list(columns)
    with table_writer(path, names[:n_labels], names[n_labels:]) as write:
        for top in range(0, len(fits), WRITTEN_ROWS):
            parts = [values[top : top + WRITTEN_ROWS] for values in columns.values()]
            write(parts[:n_labels], parts[n_labels:])
    note(f"Target: {fits.target_name}")
    note(f"Rows: {fits.n_rows.sum():,} used in {len(fits):,} groups, {fits.n_dropped:,} dropped")
    for line in left_out_notes(fits):
        note(line)


def predict(arguments: Namespace) -> None:
    """Write one row of predictions for each row of the files."""
    model = load(arguments.model)
    if arguments.output:
        check_output(arguments.output, [arguments.model, *arguments.files])
        check_table_name(arguments.output)
    n_targets = len(np.atleast_2d(model.coef))
    target = model.target_name or "y"
    names = [f"predicted_{target}{f'{t}' * (n_targets > 1)}" for t in range(n_targets)]
    kept = list(dict.fromkeys(arguments.keep))
    if taken := set(kept) & set(names):
        raise ValueError(f"--keep names {taken.pop()!r}, as the predictions are. Rename it.")
    with _open(arguments) as files:
        roles = Roles.of_model(model, files[0], kept)
        roles.kept = kept
        reading, sizes = Reading(files, roles), sum(file.expected_rows or 0 for file in files)
        wants_bar = None if arguments.output or not sys.stdout.isatty() else False
        with (
            table_writer(arguments.output, kept, names) as write,
            Progress(wants_bar, "predicting", "rows", sizes or None) as progress,
        ):
            for rows, predicted in _predictions(model, reading, arguments):
                table = np.full((len(rows.is_complete), n_targets), np.nan)
                table[rows.is_complete] = predicted
                write(rows.kept, list(table.T))
                progress.advance(len(table))
    if reading.n_dropped:
        note(f"Rows with missing cells, predicted as NaN: {reading.n_dropped:,}")


def score(arguments: Namespace) -> None:
    """Measure a model's error on rows whose target is known."""
    model = load(arguments.model)
    if len(np.atleast_2d(model.coef)) > 1:
        raise ValueError(f"{arguments.model} has several targets. Use Result.score in Python.")
    if not (target := arguments.target or model.target_name):
        raise ValueError(f"{arguments.model} does not name its target. Name it (--target).")
    n_rows, errors = 0, Errors()
    with _open(arguments) as files:
        if not arguments.target and model.n_file_columns == len(files[0].kinds):
            target = by_position(files[0]).get(target, target)
        roles = Roles.of_model(model, files[0], [target, arguments.weight or target])
        roles.target, roles.weight = target, arguments.weight
        for rows, predicted in _predictions(model, reading := Reading(files, roles), arguments):
            y = rows.numbers[-2 if roles.weight else -1].astype(float)
            weights = rows.numbers[-1].astype(float) if roles.weight else np.ones(len(y))
            is_known = ~np.isnan(predicted[:, 0])  # a singleton has no effect
            errors.add(y[is_known], predicted[is_known, 0], weights[is_known])
            n_rows += int(is_known.sum())
    figures = errors.figures()
    if arguments.json:
        counts = {"n_rows": n_rows, "n_dropped": reading.n_dropped}
        print(json.dumps({"target": target, **figures, **counts}))
    else:
        print(f"Target: {printable(target)}\n")
        print("R² {r_squared:.6g}\nRMSE {rmse:.6g}\nMAE {mae:.6g}".format(**figures))
        print(f"Rows: {n_rows:,} used, {reading.n_dropped:,} dropped")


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


def _open(arguments: Namespace) -> AbstractContextManager[list[File]]:
    names = "delimiter", "decimal", "header", "encoding", "na", "sheet"
    layout = {name: getattr(arguments, name) for name in names}
    return open_files(arguments.files, thread_count(arguments.threads), **layout)


def _predictions(
    model: Result, reading: Reading, arguments: Namespace
) -> Iterator[tuple[Rows, Array]]:
    threads = thread_count(arguments.threads)
    design, coef = Design(reading.roles, threads), np.atleast_2d(model.coef)
    for rows in reading:
        X = design.matrix(rows)
        fitted = _prediction.predict(X, coef, model.intercept, None, None, threads)
        if model._absorbed:
            ways = enumerate(map(numbered, rows.absorbed))
            labelled = [
                (reading.absorbed_labels(k, own, as_spelt=True), codes) for k, (own, codes) in ways
            ]
            fitted += model._absorbed.total(labelled, are_cells=True).reshape(fitted.shape)
        yield rows, fitted


def _sample(model: Result, files: list[File], arguments: Namespace) -> tuple[Any, Any]:
    """Actual and predicted values of a random share of the rows, so that memory stays flat."""
    roles = Roles.of_model(model, files[0])
    roles.target, roles.weight = model.target_name, arguments.weight
    rng, pairs = np.random.default_rng(0), []
    for rows, predicted in _predictions(model, Reading(files, roles), arguments):
        chosen = rng.random(len(predicted)) * model.n_rows < PLOTTED_ROWS
        chosen &= ~np.isnan(predicted[:, 0])
        pairs.append(np.column_stack([rows.numbers[-2 if roles.weight else -1], predicted])[chosen])
    actual, fitted = np.concatenate(pairs).T
    return actual, fitted

"""The `gdcore` command: its arguments, and a clean end to every failure."""

import argparse
import csv
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from gdcore._cli import commands, demo
from gdcore._info import __version__
from gdcore._options import COV_TYPES, METHODS


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    arguments = _parser().parse_args(argv)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: commands.note(
                f"gdcore: warning: {message}"
            )
            arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        commands.note("gdcore: interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        commands.note(f"gdcore: error: {place}{error.strerror or error}")
        _discard_output()
        return 1
    except (ValueError, TypeError, ArithmeticError, MemoryError, ImportError) as error:
        commands.note(f"gdcore: error: {str(error) or 'out of memory'}")
        return 1
    return 0


def _discard_output() -> None:
    """Keep Python from failing again when it flushes standard output at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _bounds(text: str) -> tuple[float | None, float | None]:
    try:
        lower, upper = (float(end) if end.strip() else None for end in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected LOW,HIGH, or only one with the comma; got {text!r}"
        ) from None
    return lower, upper


def _names(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gdcore", description="Exact linear regression, quickly.")
    parser.add_argument("--version", action="version", version=f"gdcore {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    names: dict[str, Any] = {"type": _names, "action": "extend"}
    files: dict[str, Any] = {"metavar": "FILE", "nargs": "+"}
    files["help"] = "text, Parquet, Feather, .xlsx or .npy; a folder; or - for standard input"
    weight: dict[str, Any] = {"metavar": "NAME", "help": "a column that counts copies of each row"}

    reading = argparse.ArgumentParser(add_help=False)
    add = reading.add_argument_group("reading files").add_argument
    add("--delimiter", metavar="C", help='one character, "tab" or "space" (default: worked out)')
    add("--decimal", metavar="C", choices=".,", help='"." or "," (default: worked out)')
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row has names")
    add("--encoding", metavar="NAME", default="utf-8", help="of text, such as cp1252 or utf-16")
    add("--na", metavar="A,B", **names, default=[], help="further marks of a missing cell")
    add("--sheet", metavar="NAME", help="of a workbook, by name or number")
    add("--threads", metavar="N", type=int, help="for reader and kernels (default: all cores)")

    fit = subparsers.add_parser("fit", parents=[reading], help="fit the rows of one or more files")
    fit.set_defaults(run=commands.fit)
    add = fit.add_argument
    add("files", **files)
    add("--target", metavar="NAME", help="default: the last numeric column")
    add("--features", metavar="A,B", **names, help="default: the other numeric columns")
    add("--exclude", metavar="A,B", **names, default=[], help="for those defaults to pass over")
    add("--weight", **weight)
    add("--categorical", metavar="A,B", **names, default=[], help="code against the first level")
    add("--absorb", metavar="A,B", **names, default=[], help="give each level a fixed effect")
    add("--by", metavar="A,B", **names, default=[], help="fit each group, and write a row for it")
    add("--ridge", metavar="R", type=float, default=0.0, help="penalty on the squared coefficients")
    add("--l1", metavar="L", type=float, default=0.0, help="penalty on their absolute values")
    add(
        "--bounds",
        metavar="LOW,HIGH",
        type=_bounds,
        help="on each coefficient; leave out one for none",
    )
    add("--rcond", metavar="R", type=float, help="weaker directions of the columns are dependent")
    add("--method", choices=METHODS, default="auto")
    add("--no-intercept", action="store_true")
    add("--cov-type", choices=COV_TYPES[1:], help="also give standard errors")
    add("--clusters", metavar="A,B", **names, default=[], help="labels, for --cov-type cluster")
    add("--lags", metavar="N", type=int, help="for --cov-type HAC (default: by the rows' number)")
    add("--output", metavar="FILE", help="save the model as JSON; with --by, CSV or .parquet")
    add("--json", action="store_true", help="print the model as JSON instead of a table")
    add("--plot", metavar="FILE", help="draw predictions and residuals")
    add("--progress", action=argparse.BooleanOptionalAction, help="default: on a terminal, if slow")

    predict = subparsers.add_parser("predict", parents=[reading], help="predict each row")
    predict.set_defaults(run=commands.predict)
    score = subparsers.add_parser("score", parents=[reading], help="measure the error on new rows")
    score.set_defaults(run=commands.score)
    for add in (predict.add_argument, score.add_argument):
        add("model", metavar="MODEL", help="saved by `gdcore fit --output`")
        add("files", **files)
    add = predict.add_argument
    add(
        "--keep", metavar="A,B", **names, default=[], help="columns to write beside the predictions"
    )
    add("--output", metavar="FILE", help="CSV or .parquet (default: CSV on standard output)")
    add = score.add_argument
    add("--target", metavar="NAME", help="default: the model's")
    add("--weight", **weight)
    add("--json", action="store_true", help="print the figures as JSON")

    forecast = subparsers.add_parser("demo", help="forecast the temperature an hour ahead")
    forecast.set_defaults(run=demo.run)
    forecast.add_argument(
        "file", metavar="FILE", nargs="?", help="hourly weather (default: JFK, 2013)"
    )
    forecast.add_argument("--plot", metavar="FILE", help="draw the descent and the forecast")

    subparsers.add_parser("info", help="describe this build").set_defaults(run=commands.info)
    return parser

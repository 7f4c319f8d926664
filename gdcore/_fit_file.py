"""`fit_file`."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, overload

from _gdcore import Schema
from gdcore._errors import require_extra
from gdcore._files.base import File
from gdcore._files.cells import Kind
from gdcore._files.columns import Roles, Wishes
from gdcore._files.design import Design
from gdcore._files.opening import FilePath, open_files
from gdcore._files.reading import Reading, Reconsider, Rows
from gdcore._fit import check_option_names, fit_source
from gdcore._machine import thread_count
from gdcore._many.fits import Fits
from gdcore._result import Result
from gdcore._sources.base import Source
from gdcore._sources.chunks import Chunks
from gdcore._sources.clusters import require_few_ways
from gdcore._sources.intake import Intake
from gdcore._sources.table import Table

HELD_VALUES = 1 << 22  # so few are read once, and fitted in memory


@overload
def fit_file(
    paths: FilePath | Iterable[FilePath],
    target: str | None = ...,
    features: Sequence[str] | None = ...,
    *,
    by: None = ...,
    **options: Any,
) -> Result: ...
@overload
def fit_file(
    paths: FilePath | Iterable[FilePath],
    target: str | None = ...,
    features: Sequence[str] | None = ...,
    *,
    by: Sequence[str],
    **options: Any,
) -> Fits: ...
def fit_file(
    paths: FilePath | Iterable[FilePath],
    target: str | None = None,
    features: Sequence[str] | None = None,
    *,
    weight: str | None = None,
    categorical: Sequence[str] = (),
    exclude: Sequence[str] = (),
    by: Sequence[str] | None = None,
    absorb: Sequence[str] = (),
    clusters: Sequence[str] = (),
    na: Sequence[str | float] = (),
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    n_threads: int | None = None,
    **options: Any,
) -> Result | Fits:
    """Fit the rows of one or more files, in flat memory.

    Rows with a missing cell are dropped and counted. All but .npy need the `files` extra.

    Parameters
    ----------
    paths : path or sequence of paths
        Delimited text, Parquet, Feather, workbooks or .npy, compressed or not; folders of them; or
        "-" for standard input. Columns are matched between files by name. Those of a file without
        a header are column1, column2 and so on.
    target : str, optional
        By default, the last numeric column.
    features : sequence of str, optional
        By default, the other numeric columns.
    weight : str, optional
    categorical : sequence of str
        Columns to code as 0/1 features against their first level, in sorted order.
    exclude : sequence of str
        Columns for the defaults to pass over.
    by : str or sequence of str, optional
        Columns of labels. Each group of rows is then fitted apart, as by `fit_groups`.
    absorb : str or sequence of str
        Columns that hold the levels of fixed effects.
    clusters : str or sequence of two str
        Columns of labels, for ``cov_type="cluster"``. They are features only if also named as such.
    na : sequence of str or float
        Further marks of a missing cell, such as "M" or -999.
    encoding : str
        Of text files.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1. By default, its only sheet of numbers.
    delimiter : str, optional
        One character. A space stands for any run of spaces.
    decimal : {".", ","}, optional
    header : bool, optional
        These three are worked out from each file unless given.
    n_threads : int, optional
        For the reader and the kernels.
    **options
        Those of `fit`, except `sample_weight`.

    Returns
    -------
    Result, or Fits if `by` is given
        With `target_name`, `feature_names`, `categories`, `n_dropped` and `left_out`.

    Raises
    ------
    ValueError
        If a file is ambiguous or damaged, or has text in a numeric column.
    """
    threads = thread_count(n_threads)
    check_option_names(options)
    _names("target and weight", [name for name in (target, weight) if name is not None])
    wishes = Wishes(
        target,
        None if features is None else _names("features", features),
        weight,
        _names("categorical", categorical or ()),
        _names("exclude", exclude or ()),
        _names("by", by or ()),
        _names("clusters", () if clusters is None else clusters),
        _names("absorb", () if absorb is None else absorb),
    )
    layout = {"delimiter": delimiter, "decimal": decimal, "header": header, "encoding": encoding}
    with open_files(paths, threads, sheet, na=na, **layout) as files:
        return fit_files(files, wishes, threads, options)


def fit_files(files: list[File], wishes: Wishes, n_threads: int, options: dict[str, Any]) -> Any:
    """Fit files that are open, and again if a column proves other than its first rows."""
    files = sorted(files, key=lambda file: Kind.NUMBER not in file.kinds)  # a header says little
    if Kind.NUMBER not in files[0].kinds and wishes.target is None:
        raise ValueError(
            f"{files[0].name} has no rows of numbers. Check the delimiter (--delimiter)."
        )
    require_few_ways(len(wishes.clusters))
    if wishes.by and (wishes.clusters or wishes.absorb):
        raise ValueError("fits by groups take neither clusters nor absorb; leave those out, or by")
    proven: dict[str, Kind] = {}
    while True:
        roles = Roles.choose(files, wishes, proven)
        if not (options.get("fit_intercept", True) or wishes.absorb):
            roles.without_baseline = next((n for n in roles.inputs if n in roles.levels), None)
        reading = Reading(files, roles)
        try:
            result = (_fit_groups if wishes.by else _fit_all)(files, reading, n_threads, options)
        except Reconsider as news:
            proven |= news.kinds
            continue
        result.target_name, result.categories = roles.target, roles.levels
        result.n_dropped, result.left_out = reading.n_dropped, roles.left_out
        result.n_file_columns = len(files[0].kinds) if files[0].header is None else None
        return result


def _fit_all(files: list[File], reading: Reading, n_threads: int, options: dict[str, Any]) -> Any:
    roles = reading.roles
    intake = Intake(clusters=tuple(roles.clusters) or None, absorb=tuple(roles.absorbed) or None)
    result = fit_source(partial(_source, files, reading, n_threads), intake, **options)
    for k, effect in enumerate((result.fixed_effects or {}).values()):
        effect.labels = reading.absorbed_labels(k, effect.labels)
    return result


def _fit_groups(
    files: list[File], reading: Reading, n_threads: int, options: dict[str, Any]
) -> Any:
    require_extra("Fitting groups in files", "files", "pyarrow")
    from gdcore._fit_many import as_fits
    from gdcore._many.files import fit_reading
    from gdcore._many.members import Recipe

    recipe = Recipe.of(**options)
    reading.find_levels()
    design = Design(reading.roles, n_threads)
    schema = Schema(None, len(design.names), 1, feature_labels=design.names)
    recipe = recipe.for_columns(schema)
    keys, figures = fit_reading(reading, design, recipe, _expected_rows(files), n_threads)
    return as_fits(recipe, figures, schema, _labels=keys, key_names=tuple(reading.roles.kept))


def _expected_rows(files: list[File]) -> int | None:
    sizes = [file.expected_rows for file in files]
    return None if None in sizes else sum(filter(None, sizes))


def _source(files: list[File], reading: Reading, n_threads: int) -> Source:
    """One table, if the rows are few or fewer than the columns; otherwise, chunks."""
    reading.find_levels()
    design = Design(reading.roles, n_threads)

    def pieces() -> Iterator[Rows]:
        return (rows for rows in reading if rows.numbers.shape[1])

    expected_rows = _expected_rows(files)
    held, rest, n_rows = [], pieces(), 0
    for rows in rest:
        held.append(rows)
        n_rows += rows.numbers.shape[1]
        n_values = n_rows * (len(rows.numbers) + len(rows.codes))
        expected_values = n_values * max((expected_rows or 0) / n_rows, 1)
        if expected_values > HELD_VALUES and n_rows >= len(design.names):
            break
    else:
        return design.table(held)
    begun = [chain(iter(held), rest)]

    def chunks() -> Iterator[Table]:
        return (design.table([rows]) for rows in (begun.pop() if begun else pieces()))

    return Chunks(chunks, n_threads, expected_rows)


def _names(name: str, names: Any) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(item, str) for item in names):
        raise TypeError(f"{name} must be given by column name; got {names[:3]!r}")
    return names

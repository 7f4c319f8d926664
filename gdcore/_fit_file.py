"""`fit_file`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gdcore._files.base import File
from gdcore._files.cells import Kind
from gdcore._files.columns import Roles
from gdcore._files.opening import FilePath, open_files
from gdcore._files.rows import Reading, Reconsider
from gdcore._fit import check_option_names, fit_source
from gdcore._machine import thread_count
from gdcore._result import Result
from gdcore._sources.chunks import Chunks


def fit_file(
    paths: FilePath | Iterable[FilePath],
    target: str | None = None,
    features: Sequence[str] | None = None,
    *,
    weight: str | None = None,
    categorical: Sequence[str] = (),
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    n_threads: int | None = None,
    **options: Any,
) -> Result:
    """Fit the rows of one or more files, in flat memory.

    Rows with a missing cell are dropped and counted. Text and Parquet need the `files` extra.

    Parameters
    ----------
    paths : path or sequence of paths
        Delimited text (gzip too), Parquet or .npy. Columns are matched between files by name.
        Those of a file without a header are column1, column2 and so on.
    target : str, optional
        By default, the last numeric column.
    features : sequence of str, optional
        By default, the other numeric columns.
    weight : str, optional
    categorical : sequence of str
        Columns to code as 0/1 features against their first level, in sorted order.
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
    Result
        With `target_name`, `feature_names`, `categories`, `n_dropped` and `left_out`.

    Raises
    ------
    ValueError
        If a file is ambiguous or damaged, or has text in a numeric column.
    """
    threads = thread_count(n_threads)
    check_option_names(options)
    files = open_files(paths, delimiter, decimal, header, threads)
    files.sort(key=lambda file: Kind.NUMBER not in file.kinds)  # a header alone says little
    if Kind.NUMBER not in files[0].kinds and target is None:
        raise ValueError(
            f"{files[0].path} has no rows of numbers. Check the delimiter (--delimiter)."
        )
    features = None if features is None else _names("features", features)
    _names("target and weight", [name for name in (target, weight) if name is not None])
    while True:
        roles = Roles.choose(
            files[0], target, features, weight, _names("categorical", categorical or ())
        )
        try:
            return _fit_reading(files, Reading(files, roles), threads, options)
        except Reconsider:
            continue


def _fit_reading(
    files: list[File], reading: Reading, n_threads: int, options: dict[str, Any]
) -> Result:
    roles, sizes = reading.roles, [file.expected_rows for file in files]

    def chunks() -> Iterator[tuple[Any, Any, Any]]:
        n_rows = 0
        for rows in reading:
            n_rows += rows.X.shape[0]
            if rows.X.shape[0]:
                yield rows.X, rows.y, rows.weights
        if not n_rows:
            raise ValueError(
                f"{files[0].path} has no complete rows: {reading.n_dropped:,} have missing cells. "
                "Choose other columns (--features)."
            )

    def open_rows() -> Chunks:
        reading.find_levels()
        return Chunks(chunks, n_threads, None if None in sizes else sum(filter(None, sizes)))

    result = fit_source(open_rows, **options)
    result.target_name, result.categories = roles.target, roles.levels
    result.n_dropped, result.left_out = reading.n_dropped, roles.left_out
    result.n_file_columns = len(files[0].kinds) if files[0].header is None else None
    return result


def _names(name: str, names: Any) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(item, str) for item in names):
        raise TypeError(f"{name} must be given by column name; got {names!r}")
    return names

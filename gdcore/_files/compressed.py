"""Damage in gzip files."""

import gzip
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event


def is_gzip(path: Path) -> bool:
    """Whether the file starts as gzip does."""
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Turn the errors of decompression into one that names the file."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is truncated or damaged ({error}). Copy it again.") from None


@contextmanager
def checking_gzip(path: Path) -> Iterator[None]:
    """Verify the checksum, which DuckDB does not, on a thread beside the body."""
    is_abandoned = Event()

    def read_through() -> None:
        with naming_damage(path), gzip.open(path) as file:
            while file.read(1 << 20) and not is_abandoned.is_set():
                pass

    with ThreadPoolExecutor(1) as pool:
        try:
            check = pool.submit(read_through)
            yield
            check.result()
        finally:
            is_abandoned.set()

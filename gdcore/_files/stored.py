"""Bytes that can be read again and again, whatever they are packed in."""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

from gdcore._errors import require_extra


def _open_zstd(path: str) -> IO[bytes]:
    require_extra("Reading zstd", "files", "pyarrow")
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(pa.OSFile(os.fsencode(path)), "zstd"))


# Each format by its first bytes.
DECOMPRESSORS: dict[bytes, Callable[[str], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _open_zstd,
}


class Stored(NamedTuple):
    """The bytes at `path` or, with `unpack`, those that it gives."""

    name: str  # for messages
    path: str
    unpack: Callable[[str], Any] | None = None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """From the start."""
        with (
            naming_damage(self.name),
            self.unpack(self.path) if self.unpack else open(self.path, "rb") as file,
        ):
            yield file

    def first_bytes(self) -> bytes:
        """Enough to tell the format."""
        with self.open() as file:
            return file.read(16)

    def decompressed(self, first_bytes: bytes) -> Stored | None:
        """None if it is not compressed."""
        found = (unpack for magic, unpack in DECOMPRESSORS.items() if re.match(magic, first_bytes))
        return self._replace(unpack=unpack) if (unpack := next(found, None)) else None

    def members(self) -> dict[str, Stored]:
        """The files in a zip archive."""
        with naming_damage(self.name, NotImplementedError), zipfile.ZipFile(self.path) as archive:
            names = sorted(name for name in archive.namelist() if not name.endswith("/"))
        return {name: Stored(f"{self.name}/{name}", self.path, _unzipper(name)) for name in names}


def _unzipper(member: str) -> Callable[[str], IO[bytes]]:
    def unzip(path: str) -> IO[bytes]:
        with zipfile.ZipFile(path) as archive:
            try:
                return archive.open(member)
            except RuntimeError as error:  # a password, or an unusual method
                raise zipfile.BadZipFile(f"{error}; unpack it first") from None

    return unzip


def spooled(name: str, source: IO[bytes], cleanup: ExitStack) -> Stored:
    """A copy of bytes that can be read only once, or only in order."""
    with scratch(name, cleanup) as (file, stored):
        shutil.copyfileobj(source, file, 1 << 20)
    return stored


@contextmanager
def scratch(name: str, cleanup: ExitStack) -> Iterator[tuple[IO[bytes], Stored]]:
    """A temporary file to write. It has no name, so not even a killed process leaves it behind."""
    file = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with naming_full_disk(name):
        yield file, Stored(name, f"/dev/fd/{file.fileno()}")
        file.flush()


@contextmanager
def naming_full_disk(name: str) -> Iterator[None]:
    """Give a failure to write a temporary copy its remedy."""
    try:
        yield
    except OSError as error:
        if not error.errno:
            raise
        remedy = f"{error.strerror}, in making a copy. Set TMPDIR to a folder with more room."
        raise OSError(error.errno, remedy, name) from None


@contextmanager
def naming_damage(name: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn errors of decompression, and of these further kinds, into one that names the file."""
    kinds += (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
    try:
        yield
    except kinds as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{name} is truncated or damaged ({cause}). Copy it again.") from None

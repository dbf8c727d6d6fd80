"""Opening compressed files, and zip files that hold one table."""

import io
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import Any

from xopen import xopen

from demur.errors import InputError, first_few
from demur.io import lines
from demur.io.pipe import Stopped

MAX_UNPACKED = 2_000_000_000  # Bytes, for the formats that cannot be read as a stream.

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_SPREADSHEET_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "META-INF/manifest.xml"}
_DOCUMENTS = ("readme", "license", "licence")


def decompressed(file: Any, name: str, live: bool, cleanup: ExitStack) -> tuple[Any, str]:
    """The decompressed stream and its name, or the file and its name if it is not compressed."""
    if not live and file.peek(4).startswith(b"PK\3\4"):
        if zipfile.is_zipfile(file) and (member := _table_in_zip(file, cleanup)):
            return io.BufferedReader(_CheckedDecompression(member.read), lines.BLOCK), member.name
        file.seek(0)
    if (path := PurePosixPath(name)).suffix.lower() in _COMPRESSED:
        name = path.stem
    plain = xopen(file, "rb", threads=0)
    if plain is file:
        return file, name
    cleanup.enter_context(plain)
    read = plain.read1 if live else plain.read  # type: ignore[attr-defined]
    return io.BufferedReader(_CheckedDecompression(read), lines.BLOCK), name


def seekable_copy(file: Any, cleanup: ExitStack) -> Any:
    """A temporary copy of a stream, for the formats that need random access."""
    copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    while data := file.read(lines.BLOCK):
        copy.write(data)
        if copy.tell() > MAX_UNPACKED:
            raise InputError(f"it unpacks to over {MAX_UNPACKED:,} bytes: unpack it first")
    copy.seek(0)
    return copy


class _CheckedDecompression(io.RawIOBase):
    """A raw reader that turns any decompression library's error into an InputError."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            data = self._read(len(buffer))
        except Stopped:
            raise
        except Exception as error:
            raise InputError(f"it cannot be unpacked: {error}") from None
        buffer[: len(data)] = data
        return len(data)


def _table_in_zip(file: Any, cleanup: ExitStack) -> Any:
    """The open member, or None for a spreadsheet, which is a zip file too."""
    try:
        archive = cleanup.enter_context(zipfile.ZipFile(file))
        if _SPREADSHEET_PARTS.intersection(archive.namelist()):
            return None
        names = [name for name in archive.namelist() if _may_be_table(name)]
        if len(names) != 1:
            found = f"{len(names):,} files: {first_few(names)}" if names else "no table"
            raise InputError(f"a zip file must hold one table, and this has {found}")
        return cleanup.enter_context(archive.open(names[0]))
    except (zipfile.BadZipFile, RuntimeError) as error:  # The latter for a password.
        raise InputError(f"it cannot be unpacked: {error}") from None


def _may_be_table(name: str) -> bool:
    """Whether a zip member is neither a folder, a hidden file nor a README or licence."""
    path = PurePosixPath(name.lower())
    return not (name.endswith("/") or path.name.startswith(".") or path.stem in _DOCUMENTS)

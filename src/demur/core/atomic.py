"""Files that are written whole or not at all."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from demur.errors import InputError


@contextmanager
def atomic(
    path: str | os.PathLike[str], before_replace: Callable[[], None] | None = None
) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` on a clean exit.

    `before_replace` runs once the new file is on disk. If it fails, the old one stays.
    """
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if target.exists() and not target.is_file():
        yield target  # A device or a pipe must not be replaced.
        if before_replace:
            before_replace()
        return
    target = target.resolve()
    temporary = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}.tmp{target.suffix}")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        cause = error.strerror if target.parent.is_dir() else "its folder does not exist"
        raise InputError(f"cannot write {path}: {cause}") from None
    try:
        if target.exists():
            temporary.chmod(target.stat().st_mode | 0o200)  # A private file stays private.
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if before_replace:
            before_replace()
        temporary.replace(target)
        sync_folder(target.parent)
    finally:
        temporary.unlink(missing_ok=True)


def sync_folder(folder: str | os.PathLike[str]) -> None:
    """Make a rename survive a power cut, on the systems that let a folder be synced."""
    with suppress(OSError):  # The file is in place: failing now would say that it is not.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

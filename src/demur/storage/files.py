"""A state's file: its writer's lock, and whether it is a SQLite database."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import locket

from demur.errors import InputError, StorageError
from demur.storage.connector import StateInUse, damaged
from demur.storage.sqlite import Place

_SQLITE, _ZIP = b"SQLite format 3\0", b"PK"


@contextmanager
def locked(path: Place) -> Iterator[None]:
    """Keep other writers from a state. The lock ends with the process, however that ends."""
    target = Path(path).resolve()
    lock = locket.lock_file(target.with_name(f".{target.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except locket.LockError:
        raise StateInUse.of(path) from None
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def is_sqlite(path: Place) -> bool:
    """Whether a state's file is a SQLite database. If not, it is the zip file of format 1."""
    target = Path(path).resolve()
    # Closing a file drops this process's locks on it, and SQLite's connections may hold some.
    if target.is_file() and target.with_name(target.name + "-shm").exists():
        return True
    try:
        with target.open("rb") as file:
            start = file.read(20)
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from None
    if not start.startswith((_SQLITE, _ZIP)):
        raise StorageError(f"{path} is not a demur state")
    if start.startswith(_SQLITE) and not {*start[18:]} <= {1, 2}:  # SQLite's own versions.
        raise damaged(path, "its header is wrong")
    return start.startswith(_SQLITE)

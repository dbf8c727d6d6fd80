"""A state's file: its writer's lock, and whether it is a SQLite database."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import locket

from demur.errors import InputError, StorageError
from demur.storage.connector import StateInUse, damaged
from demur.storage.sqlite import Place

_SQLITE, _ZIP = b"SQLite format 3\0", b"PK"


@contextmanager
def locked(path: Place) -> Iterator[None]:
    """Keep other writers from a state. The lock ends with the process, however that ends."""
    with _holding(path, "lock", 0):
        yield


def marked_as_served(path: Place) -> AbstractContextManager[None]:
    """Tell commands that the state's writer is a server, which takes their changes."""
    return _holding(path, "served", 5)  # `is_served` may hold it for a moment.


def is_served(path: Place) -> bool:
    """Whether a server has a state."""
    if _lock_file(path, "served").exists():
        try:
            with _holding(path, "served", 0):
                pass
        except StateInUse:
            return True
    return False


def _lock_file(path: Place, suffix: str) -> Path:
    target = Path(path).resolve()
    return target.with_name(f".{target.name}.{suffix}")


@contextmanager
def _holding(path: Place, suffix: str, seconds: float) -> Iterator[None]:
    lock = locket.lock_file(_lock_file(path, suffix), timeout=seconds)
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

"""Writing a repository to a state's file, without undoing what others have done to that file."""

from contextlib import closing
from pathlib import Path
from typing import Any

from demur.errors import InputError
from demur.storage.documents import Documents
from demur.storage.files import is_sqlite
from demur.storage.repository import Repository
from demur.storage.sqlite import Place, SqliteConnector

Version = tuple[Any, ...]
"""What changes whenever a state's file is written."""


def version_of(path: Place) -> Version | None:
    """A file's version, or None if there is no file."""
    if not Path(path).exists():
        return None
    if not is_sqlite(path):
        return (Path(path).stat().st_mtime_ns,)
    with closing(SqliteConnector.open(path, write=False, check=False)) as file:
        header = Documents(file).get("header") or {}
        return header.get("event"), header.get("commits")


def save(repository: Repository, path: Place, known: Version | None, private: bool = False) -> None:
    """Replace a file atomically. If its version is `known`, it must still have that one.

    A new file is private, since it holds rows as they came. So is one that replaces a state of
    format 1, which held none. Otherwise the permissions stay, unless it is to be `private`.
    """

    def refuse_if_changed() -> None:
        if known is not None and version_of(path) not in (None, known):
            raise InputError(
                f"{path} has changed since this model was loaded from it or saved to it, and "
                "saving would undo those changes. Load it again, save to another file, or use "
                "demur.open, which keeps other writers out"
            )

    try:
        private = private or not is_sqlite(path)
    except InputError:
        private = True
    assert isinstance(repository.connector, SqliteConnector)
    repository.connector.save(path, private, refuse_if_changed)

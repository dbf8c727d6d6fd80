"""The migration runner. The module `formatN` reads a state of format N into the current format.

A state that is only read is migrated into a temporary database, and its file is left alone. One
that is to be written is replaced atomically.
"""

from contextlib import closing
from importlib import import_module

from demur.runtime import saving
from demur.storage.connector import damaged
from demur.storage.files import is_sqlite
from demur.storage.records import FORMAT, MIGRATE
from demur.storage.repository import Repository
from demur.storage.sqlite import Place, SqliteConnector


def open_for_reading(path: Place) -> Repository:
    """A state as it is now, in the current format."""
    if not is_sqlite(path):
        return _migrated(path, 1)
    connector = SqliteConnector.open(path, write=False)
    if (version := connector.format) == FORMAT:
        return Repository(connector)
    connector.close()
    if version < 2:
        raise damaged(path, f"there is no SQLite format {version}")
    return _migrated(path, version)


def open_for_writing(path: Place) -> Repository:
    """A state's file, which the caller has locked, once it is in the current format."""
    if is_sqlite(path):
        connector = SqliteConnector.open(path, write=True)
        if connector.format == FORMAT:
            return Repository(connector)
        connector.close()
    migrated = open_for_reading(path)
    with closing(migrated.connector):
        # 0.2.0 kept the permissions of a format 1 file, which were not chosen for raw rows.
        saving.save(migrated, path, None, private=bool(migrated.batches.latest([MIGRATE])))
    return Repository(SqliteConnector.open(path, write=True, check=False))


def _migrated(path: Place, version: int) -> Repository:
    # Imported here because a migration may load learners, and so Numba.
    return import_module(f"{__name__}.format{version}").migrate(path)

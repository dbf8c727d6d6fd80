"""The migration runner. The module `formatN` reads a state of format N into the current format.

A state that is only read is migrated into a temporary database, and its file is left alone. One
that is to be written is replaced atomically.
"""

from contextlib import closing
from importlib import import_module

from demur.storage.locations import Location, locate
from demur.storage.records import FORMAT, MIGRATE
from demur.storage.repository import Repository
from demur.storage.sqlite import Place


def open_for_reading(place: Place | Location) -> Repository:
    """A state as it is now, in the current format."""
    location = locate(place)
    if (version := location.format()) == FORMAT:
        return Repository(location.connect(write=False))
    # Imported here because a migration may load learners, and so Numba.
    return import_module(f"{__name__}.format{version}").migrate(location.name)


def open_for_writing(place: Place | Location) -> Repository:
    """A state that the caller has locked, once it is in the current format."""
    location = locate(place)
    if location.format() == FORMAT:
        return Repository(location.connect(write=True))
    migrated = open_for_reading(location)
    with closing(migrated.connector):
        # 0.2.0 kept the permissions of a format 1 file, which were not chosen for raw rows.
        location.replace(migrated.connector, private=bool(migrated.batches.latest([MIGRATE])))
    return Repository(location.connect(write=True, check=False))

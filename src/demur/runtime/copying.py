"""Copying a state whole, within one database engine or from one to the other."""

from demur.errors import InputError
from demur.runtime.reader import reading
from demur.storage.locations import locate
from demur.storage.sqlite import Place
from demur.storage.tables import verify_checksums


def copy_state(source: Place, destination: Place, replace: bool = False) -> int:
    """Copy a state as it is now, which another program may be writing. Gives its rows.

    Every checksum is verified first, so that a damaged state never replaces a sound backup.
    """
    origin, target = locate(source), locate(destination)
    if not target.name:
        raise InputError("the destination is empty, and must name a file or a database")
    if origin.is_same(target):
        raise InputError(f"{origin.name} is both the source and the destination")
    with reading(origin) as reader, target.locked():
        if target.exists():
            if not replace:
                raise InputError(f"{target.name} already exists. To replace it, add --replace")
            target.format()  # It refuses what is not a state.
        connector = reader.record.repository.connector
        verify_checksums(connector)
        target.replace(connector)
        return reader.header.remembered

"""Storing a copy of a state, without undoing what others have done to the one that it replaces."""

from demur.errors import InputError
from demur.storage.locations import Location, Version
from demur.storage.repository import Repository


def save(repository: Repository, location: Location, known: Version | None) -> None:
    """Replace a state atomically. If its version is `known`, it must still have that one."""

    def refuse_if_changed() -> None:
        if known is not None and location.version() not in (None, known):
            raise InputError(
                f"{location.name} has changed since this model was loaded from it or saved to it, "
                "and saving would undo those changes. Load it again, save to another file, or use "
                "demur.open, which keeps other writers out"
            )

    location.replace(repository.connector, refuse_if_changed)

"""Handing a command's change to the server that holds the state, through the state's database."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar

from demur.errors import InputError, StorageError
from demur.storage.connector import StateInUse
from demur.storage.locations import Location
from demur.storage.mailbox import Mailbox

T = TypeVar("T")

_POLL_SECONDS = 0.1


def hand_over(location: Location, request: bytes) -> bytes:
    """Leave a request for a served state's leader, and wait for its reply."""
    with closing(location.connect_to_mailbox()) as connector:
        mailbox = Mailbox(connector)
        number = _when_free(lambda: mailbox.post(request))
        try:
            while True:
                # Looked at first, since a server may reply and then stop.
                is_awaited = location.is_served() and mailbox.has(number)
                if (reply := mailbox.reply(number)) is not None:
                    return reply
                if not is_awaited:
                    raise StorageError(
                        f"the server of {location.name} stopped before it replied. `demur log` "
                        "shows whether the change was made"
                    )
                time.sleep(_POLL_SECONDS)
        finally:
            with suppress(InputError):  # The next server clears it.
                mailbox.withdraw(number)


def _when_free(write: Callable[[], T]) -> T:
    """SQLite has one writer at a time, and the server may be in a long transaction."""
    while True:
        with suppress(StateInUse):
            return write()

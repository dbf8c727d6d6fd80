"""Queries on the mailbox, through which a command hands its change to a running server."""

import secrets
import time

from demur.storage.connector import Connector


class Mailbox:
    """Requests and their replies. Each request is taken once, so no change is made twice."""

    def __init__(self, connector: Connector) -> None:
        self._db = connector

    def post(self, request: bytes) -> int:
        """Leave a request. Gives its number."""
        number, statement = secrets.randbits(62), "INSERT INTO mailbox VALUES (?, ?, ?, NULL)"
        self._db.execute(statement, number, time.time(), request)
        return number

    def oldest(self) -> tuple[int, bytes] | None:
        """The number and the contents of the first request that has not been taken."""
        query = "SELECT number, request FROM mailbox WHERE request IS NOT NULL ORDER BY at LIMIT 1"
        return next(iter(self._db.execute(query)), None)

    def take(self, number: int) -> bool:
        """Erase a request's contents, so that nobody takes it again. False if it was withdrawn."""
        self._db.execute("UPDATE mailbox SET request = NULL WHERE number = ?", number)
        return self.has(number)

    def has(self, number: int) -> bool:
        """Whether a request is still there, taken or not."""
        return bool(self._db.value("SELECT 1 FROM mailbox WHERE number = ?", number))

    def answer(self, number: int, reply: bytes) -> None:
        """Leave the reply to a request."""
        self._db.execute("UPDATE mailbox SET reply = ? WHERE number = ?", reply, number)

    def reply(self, number: int) -> bytes | None:
        """The reply to a request, once there is one."""
        return self._db.value("SELECT reply FROM mailbox WHERE number = ?", number)

    def withdraw(self, number: int) -> None:
        """Delete a request with its reply."""
        self._db.execute("DELETE FROM mailbox WHERE number = ?", number)

    def clear(self) -> None:
        """Delete all that was meant for an earlier server."""
        self._db.execute("DELETE FROM mailbox")

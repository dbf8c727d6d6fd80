"""Admission control: the requests in hand, and the memory that their bodies take."""

import asyncio
from collections import Counter

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from demur.service.limits import MAX_WAITING, MAX_WAITING_BYTES, Refusal


class Load:
    """Counts of the requests in hand and of those answered, with the limits on the former.

    Only whole requests can make the service refuse a new one. Bodies that are still arriving use
    the memory that is left, and the oldest gives way when it runs out, so that stalled uploads
    cannot keep anyone else out. Each route has its own limit on requests, so that labels which wait
    for a long change cannot keep decisions out.
    """

    def __init__(self) -> None:
        self.waiting = Counter[str]()
        """Whole requests that have not been answered yet, by path."""
        self.answered = Counter[tuple[str, int]]()
        """By path and status."""
        self._bytes = 0
        self._arriving: dict[asyncio.Timeout, bytearray] = {}  # Oldest first.

    def check(self, path: str) -> None:
        """Refuse a request if too many for its route are waiting."""
        if self.waiting[path] >= MAX_WAITING:
            raise Refusal(429, f"{MAX_WAITING} such requests are waiting, the limit. Try again")

    def admit(self, path: str, body: bytes) -> None:
        """Count a whole request until `release`, or refuse it."""
        self.check(path)
        if not self._reserve(len(body)):
            raise _out_of_memory()
        self.waiting[path] += 1

    def release(self, path: str, body: bytes) -> None:
        """Stop counting a request that was admitted."""
        self.waiting[path] -= 1
        self._bytes -= len(body)

    async def read(self, receive: Receive, limit: int, is_counted: bool) -> bytes:
        """Read a body of at most `limit` bytes.

        A stranger's body is small and is not counted, so that it cannot displace a user's.
        """
        chunk, has_more = await _next_chunk(receive, limit, 0)
        if not has_more:
            return chunk
        body = bytearray()
        try:
            async with asyncio.timeout(None) as eviction:
                if is_counted:
                    self._arriving[eviction] = body
                while True:
                    if is_counted and not self._extend(eviction, len(chunk)):
                        raise TimeoutError
                    body += chunk
                    if not has_more:
                        return bytes(body)
                    chunk, has_more = await _next_chunk(receive, limit, len(body))
        except TimeoutError:
            raise _out_of_memory() from None
        finally:
            self._bytes -= len(self._arriving.pop(eviction, b""))

    def _extend(self, reader: asyncio.Timeout, size: int) -> bool:
        """Reserve memory for a chunk of an arriving body. False if that body has been evicted."""
        if reader not in self._arriving or not self._reserve(size):
            return False
        if reader not in self._arriving:  # It was the oldest.
            self._bytes -= size
        return reader in self._arriving

    def _reserve(self, size: int) -> bool:
        while self._bytes + size > MAX_WAITING_BYTES:
            if not self._arriving:
                return False
            oldest = next(iter(self._arriving))
            self._bytes -= len(self._arriving.pop(oldest))
            oldest.reschedule(0)
        self._bytes += size
        return True


def too_large(limit: int) -> Refusal:
    """The error for a body of more than `limit` bytes."""
    return Refusal(413, f"the body is over {limit:,} bytes, the limit")


def _out_of_memory() -> Refusal:
    return Refusal(429, "too many bytes of requests are waiting. Try again")


async def _next_chunk(receive: Receive, limit: int, received: int) -> tuple[bytes, bool]:
    message = await receive()
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    chunk = message.get("body", b"")
    if received + len(chunk) > limit:
        raise too_large(limit)
    return chunk, message.get("more_body", False)

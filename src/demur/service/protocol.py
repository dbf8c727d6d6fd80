"""Uvicorn's HTTP protocol, with a timeout for slow clients and one packet for each response."""

import asyncio
import os
from http import HTTPStatus
from typing import Any, cast

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from demur.service.limits import MAX_HEADERS, MAX_SILENCE, MIN_RATE
from demur.service.messages import ErrorResponse

_RESERVED_FILES = 128  # File descriptors that connections leave to the database and to uploads.


class Protocol(HttpToolsProtocol):
    """One connection. Uvicorn alone would wait for ever for the rest of a request.

    The timeout works like Apache's mod_reqtimeout: a client starts each request with
    `MAX_SILENCE` seconds, and earns a second back for every `MIN_RATE` bytes. Unlike there, it
    cannot save up more than it started with. Time that the service takes is not counted.
    """

    def connection_made(self, transport: Any) -> None:
        self._seconds_left: float = MAX_SILENCE
        self._header_bytes: int | None = None  # None unless headers are arriving.
        self._timer = self.loop.call_later(1, self._count_second)
        self._make_room()
        super().connection_made(_BufferedTransport(transport, self.loop))  # type: ignore[arg-type]

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._seconds_left = min(self._seconds_left + len(data) / MIN_RATE, MAX_SILENCE)
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes is not None and self._header_bytes > MAX_HEADERS:
            self._drop(431, f"the headers are over {MAX_HEADERS:,} bytes, the limit")

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        self._seconds_left = MAX_SILENCE
        super().on_response_complete()

    def _waits_for_client(self) -> bool:
        cycle = self.cycle
        return cycle is None or cycle.more_body or cycle.response_complete or self.flow.write_paused

    def _count_second(self) -> None:
        self._timer = self.loop.call_later(1, self._count_second)
        if self._waits_for_client():
            self._seconds_left -= 1
            if self._seconds_left <= 0:
                self._drop(408, "the request came too slowly")

    def _make_room(self) -> None:
        """Drop the slowest client if the process is about to run out of file descriptors."""
        if (
            os.name != "posix"
            or len(self.connections) < os.sysconf("SC_OPEN_MAX") - _RESERVED_FILES
        ):
            return
        slow = [each for each in cast(set[Protocol], self.connections) if each._waits_for_client()]
        if slow:
            slowest = min(slow, key=lambda each: each._seconds_left)
            slowest._drop(408, "the request came too slowly, and its connection was needed")

    def _drop(self, status: int, message: str) -> None:
        """Close the connection at once, with an error if a request is still unanswered."""
        if self._header_bytes is not None or (self.cycle and not self.cycle.response_started):
            body = msgspec.json.encode(ErrorResponse(message, status))
            head = (
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\n"
                f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        self.transport.abort()
        self.connections.discard(self)


class _BufferedTransport:
    """A transport that sends all that one turn of the event loop writes with one system call."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self._buffer = transport, loop, list[bytes]()
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._buffer:
            self._loop.call_soon(self._flush)
        self._buffer.append(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def abort(self) -> None:
        self._flush()
        self._transport.abort()

    def _flush(self) -> None:
        if self._buffer and not self._transport.is_closing():
            self._transport.write(b"".join(self._buffer))
        self._buffer = []

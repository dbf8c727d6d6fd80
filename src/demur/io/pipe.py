"""Reading a pipe with low latency, in a way that another thread can cancel."""

import io
import os
import select
import threading


class Stopped(Exception):
    """Raised when a read from a pipe is cancelled."""


class Pipe(io.RawIOBase):
    """A raw reader that returns what has arrived. It waits only for a first byte or `stop`."""

    def __init__(self, descriptor: int, stop: threading.Event) -> None:
        self._descriptor, self._stop = descriptor, stop

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not self._stop.is_set() and not self._ready(0.05):
            pass
        if self._stop.is_set():
            raise Stopped
        size = 0
        while data := os.read(self._descriptor, len(buffer) - size):
            buffer[size : size + len(data)] = data
            size += len(data)
            # A busy writer refills the pipe within this pause, and large batches are faster.
            if os.name != "posix" or not self._ready(0.001 if len(data) >= 4096 else 0):
                break
        return size

    def _ready(self, timeout: float) -> bool:
        return os.name != "posix" or bool(select.select([self._descriptor], [], [], timeout)[0])

"""The lines of a file or a pipe, taken one by one or as many as have arrived."""

import codecs
import io
import os
import select
import threading
from collections import deque
from collections.abc import Iterator

import numpy as np

from demur.errors import InputError

BLOCK = 1 << 21  # Bytes read at a time.
MAX_LINE = 16_000_000  # Characters.


class Stopped(Exception):
    """The wait for a pipe was called off."""


class Pipe(io.RawIOBase):
    """Gives all that has arrived, and waits only if that is nothing and `stop` is not set."""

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


class Lines:
    """Every line ends in "\\n", however it was saved. `number` counts the lines taken."""

    def __init__(self, file: io.BufferedIOBase, encoding: str | None, live: bool) -> None:
        self.number = 0
        self.live = live  # Whether reading ahead could mean waiting.
        self._blocks = self._whole_lines(self._decoded(file, encoding))
        self._split: deque[str] = deque()

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> str:
        if not self._split:
            self._split.extend(split(next(self._blocks)))
        self.number += 1
        return self._split.popleft()

    @property
    def waiting(self) -> int:
        """How many lines can be taken without reading."""
        return len(self._split)

    def take(self) -> tuple[str, int]:
        """The waiting lines or else the next block, and how many lines that is: 0 at the end."""
        text = "".join(self._split) or next(self._blocks, "")
        self._split.clear()
        # Several times faster than str.count.
        count = int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))
        self.number += count
        return text, count

    def give_back(self, lines: list[str]) -> None:
        self._split.extendleft(reversed(lines))
        self.number -= len(lines)

    def peek(self, count: int, at_least: int = 1) -> list[str]:
        """The next lines. Past `at_least` that are not blank, it neither waits nor reads far."""
        lines, size = [], 0
        for line in self:
            lines.append(line)
            size += len(line)
            at_least -= not line.isspace()
            enough = len(lines) >= count or size > BLOCK or (self.live and not self.waiting)
            if enough and at_least <= 0:
                break
        self.give_back(lines)
        return lines

    def _whole_lines(self, pieces: Iterator[str]) -> Iterator[str]:
        rest = ""
        for piece in pieces:
            end = piece.rfind("\n") + 1
            if end:
                yield rest + piece[:end]
                rest = ""
            rest += piece[end:]
            if len(rest) > MAX_LINE:
                raise InputError(f"line {self.number + 1} is longer than {MAX_LINE:,} characters")
        if rest := rest.removesuffix("\x1a"):  # The end-of-file mark of old Windows programs.
            yield rest + "\n"

    def _decoded(self, file: io.BufferedIOBase, encoding: str | None) -> Iterator[str]:
        decoder = _decoder(encoding or "utf-8")
        settled = encoding is not None
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        while True:
            data = file.read1(BLOCK)
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeDecodeError as error:
                guess = None if settled else _guess_encoding(error.object)
                if guess is None:
                    line = self.number + 1 + error.object.count(b"\n", 0, error.start)
                    raise InputError(
                        f"line {line} is not {encoding or 'UTF-8'} text. "
                        "Name the file's encoding with --encoding, or save it as UTF-8"
                    ) from None
                encoding, decoder, settled = guess, _decoder(guess), True
                text = decoder.decode(error.object, final=not data)
            settled = settled or not text.isascii()
            yield newlines.decode(text, final=not data).removeprefix("\ufeff")
            if not data:
                return


def split(text: str) -> list[str]:
    """Unlike `str.splitlines`, leaves form feeds and Unicode's separators inside their cells."""
    return io.StringIO(text).readlines()


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"{encoding!r} is not the name of an encoding") from None
    return codecs.getincrementaldecoder(encoding)()


def _guess_encoding(data: bytes) -> str | None:
    from charset_normalizer import from_bytes

    # Left to choose among all encodings, it mistakes Western text for Baltic.
    match = from_bytes(data, cp_isolation=["utf_16", "utf_32", "cp1252"]).best()
    return match.encoding if match else None

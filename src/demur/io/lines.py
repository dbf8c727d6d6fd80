"""Decoding a file or a pipe into lines, taken singly or a block at a time."""

import codecs
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeVar

import numpy as np
import webencodings

from demur.errors import InputError
from demur.features.cells import MAX_CELL

T = TypeVar("T")

BLOCK = 1 << 21  # Bytes read at a time.
MAX_LINE = 16_000_000  # Characters. More than a block, so only lines that span blocks need a look.
_END_OF_FILE = "\x1a"  # As old Windows programs mark it.

# Lone surrogates, which no text holds, stand in for what could not be read. A format's reader
# meets them through `LineReader.check`, in their turn, and so can refuse just the row that has one.
_UNDECODABLE, _TOO_LONG = "\udcff", "\udcfe"
_SURROGATE = re.compile("[\ud800-\udfff]")
codecs.register_error("demur.mark", lambda error: (_UNDECODABLE, error.end))


class LineReader:
    """A line iterator with look-ahead. Line ends are normalised, and `number` counts lines."""

    def __init__(
        self,
        file: io.BufferedIOBase,
        encoding: str | None,
        live: bool,
        on_bad_line: Callable[[InputError], None] | None = None,
    ) -> None:
        self.number = 0
        self.live = live  # Whether reading ahead could mean waiting.
        self.on_bad_line = on_bad_line
        self._decoder = _decoder(encoding or "utf-8")
        self._encoding = encoding
        pieces, first = self._decoded(file), []
        for piece in pieces:
            first.append(piece)
            if piece.strip() or len(first) > 100:
                break
        self.start = "".join(first)
        """The first text that arrived, which may end within a line."""
        self._pieces = chain([self.start], pieces)
        self._blocks = map(_without_joined_boms, _whole_lines(self._pieces))
        self._split: deque[str] = deque()

    def __iter__(self) -> "LineReader":
        return self

    def __next__(self) -> str:
        if not self._split:
            self._split.extend(split(next(self._blocks)))
        self.number += 1
        return self._split.popleft()

    def take(self) -> tuple[str, int]:
        """The waiting lines or else the next block, and how many lines that is: 0 at the end."""
        text = "".join(self._split) or next(self._blocks, "")
        self._split.clear()
        # Several times faster than str.count.
        data = np.frombuffer(text.encode(errors="replace"), np.uint8)
        count = int(np.count_nonzero(data == ord("\n")))
        self.number += count
        return text, count

    def unread(self, lines: list[str]) -> None:
        """Push lines back, to be read again."""
        self._split.extendleft(reversed(lines))
        self.number -= len(lines)

    def peek(self, count: int, at_least: int = 1) -> list[str]:
        """Up to `count` lines, without consuming them.

        Once it has `at_least` that are not blank, it neither waits for a pipe nor reads past a
        block.
        """
        lines, size = [], 0
        for line in self:
            lines.append(line)
            size += len(line)
            at_least -= not line.isspace()
            enough = len(lines) >= count or size > BLOCK or self._would_wait
            if (enough and at_least <= 0) or line.startswith(_TOO_LONG):
                break
        self.unread(lines)
        return lines

    def whole(self, limit: int) -> str | None:
        """The whole text, for use instead of lines. None if it is over `limit` characters."""
        pieces, size = [], 0
        for piece in self._pieces:
            pieces.append(piece)
            if (size := size + len(piece)) > limit:
                return None
        self.check(text := "".join(pieces).removesuffix(_END_OF_FILE), 1)
        return text

    def check(self, text: str, number: int) -> None:
        """Refuse text that starts on line `number`, if any of it could not be read."""
        if text.isascii() or not (mark := _SURROGATE.search(text)):
            return
        number += text.count("\n", 0, mark.start())
        if mark[0] == _TOO_LONG:
            raise InputError(f"line {number} is longer than {MAX_LINE:,} characters")
        used = getattr(self._decoder, "encoding", None)  # A byte-order mark overrides the option.
        raise InputError(
            f"line {number} is not {(used.name if used else self._encoding or '').upper()} text. "
            "Save the file as UTF-8, or name its encoding: --encoding cp1252 if it comes from "
            "Excel on Western Windows"
        )

    def check_cells(self, cells: Iterable[object]) -> None:
        """Refuse an overlong cell now, if bad lines are skipped. Otherwise `Source` does."""
        if self.on_bad_line and any(isinstance(c, str) and len(c) > MAX_CELL for c in cells):
            raise InputError(f"has a cell longer than {MAX_CELL:,} characters")

    def refuse(self, error: InputError) -> None:
        """Report a bad line if reading is to go on, and otherwise raise its error."""
        if self.on_bad_line is None:
            raise error from None
        self.on_bad_line(error)

    def batches(self, row_of: Callable[[str], T | None], size: int) -> Iterator[list[T]]:
        """The rows of a format that has one a line, without waiting for more than have arrived."""
        rows: list[T] = []
        for line in self:
            try:
                self.check(line, self.number)
                try:
                    if not line.isspace() and (row := row_of(line)) is not None:
                        rows.append(row)
                except InputError as error:
                    raise InputError(f"line {self.number} {error}") from None
            except InputError as error:
                self.refuse(error)
            if len(rows) == size or (rows and self._would_wait):
                yield rows
                rows = []
        if rows:
            yield rows

    @property
    def _would_wait(self) -> bool:
        return self.live and not self._split

    def _decoded(self, file: io.BufferedIOBase) -> Iterator[str]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        while True:
            data = file.read1(BLOCK)
            yield newlines.decode(self._decoder.decode(data, not data), not data)
            if not data:
                return


def split(text: str) -> list[str]:
    """Split at newlines only. `str.splitlines` also splits at form feeds and other separators."""
    return io.StringIO(text).readlines()


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"{encoding!r} is not the name of an encoding") from None
    codec = codecs.lookup(encoding)
    if codec.name.startswith("utf-32"):  # Its byte-order mark starts with that of UTF-16.
        return codec.incrementaldecoder("demur.mark")
    return webencodings.IncrementalDecoder(webencodings.Encoding(codec.name, codec), "demur.mark")


def _whole_lines(pieces: Iterator[str]) -> Iterator[str]:
    rest: list[str] = []  # The start of a line.
    size = 0
    for piece in pieces:
        head, newline, tail = piece.partition("\n")
        was_too_long, size = size > MAX_LINE, size + len(head)
        if size > MAX_LINE:
            rest, piece = [], tail
            if not was_too_long:  # At once, since the line may never end.
                yield _TOO_LONG + "\n"
        if end := piece.rfind("\n") + 1:
            yield "".join([*rest, piece[:end]])
            rest = []
        rest.append(piece[end:])
        size = len(piece) - end if newline else size
    if last := "".join(rest).removesuffix(_END_OF_FILE):
        yield last + "\n"


def _without_joined_boms(block: str) -> str:
    """Files that were joined end to end keep the byte-order mark of each."""
    return block.removeprefix("\ufeff").replace("\n\ufeff", "\n")

"""JSON objects as rows of text, from one line each or from one long array."""

import json
import re
from collections.abc import Iterator
from typing import Any

from demur.encoding.cells import as_text
from demur.encoding.dicts import flattened
from demur.errors import InputError
from demur.io.lines import MAX_LINE, Lines

Row = dict[str, str | None]

# Numbers stay as typed, which long ids need.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_MARK = re.compile(r"\S")
_FOLLOWERS = {"": "[", "[": "{]", "{": ",]", ",": "{", "]": ""}  # "{" stands for a whole object.


def row_of_line(line: str) -> Row:
    try:
        row = _DECODER.decode(line)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{_invalid(error)}; each line must hold one object") from None
    if not isinstance(row, dict):
        raise InputError("is not a JSON object; each line must hold one object")
    return _as_row(row)


def rows_of_array(lines: Lines) -> Iterator[Row]:
    """Holds a block of lines at a time, never the whole array."""
    text, at, last = "", 0, ""

    def refusal(place: int, fault: str) -> InputError:
        following = text.count("\n", place, -1)
        return InputError(f"line {lines.number - following} {fault}")

    while True:
        fault = None
        if mark := _MARK.search(text, at):
            if mark[0] not in _FOLLOWERS[last]:
                raise refusal(mark.start(), f"has {mark[0]!r}, out of place in an array of objects")
            if mark[0] != "{":
                at, last = mark.end(), mark[0]
                continue
            try:
                row, at = _DECODER.raw_decode(text, mark.start())
            except (json.JSONDecodeError, RecursionError) as error:  # Or the block ends within it.
                fault = refusal(getattr(error, "pos", mark.start()), _invalid(error))
            else:
                last = "{"
                yield _as_row(row)
                continue
        more, count = lines.take()
        if fault and (not count or len(text) - at > MAX_LINE):
            raise fault
        if not count:
            break
        text, at = text[at:] + more, 0
    if last != "]":
        raise InputError("it ends before its array does")


def _as_row(row: dict[str, Any]) -> Row:
    return {name: as_text(cell) for name, cell in flattened(row).items()}


def _invalid(error: Exception) -> str:
    return f"is not valid JSON ({getattr(error, 'msg', 'it is nested too deeply')})"

"""A row's cells as the pages show them: exact, highlighted, and folded where they are long."""

import json
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

from demur.errors import number_of
from demur.features.cells import name_key

_PREVIEW = re.compile(r"(?:[^\n]{0,500}\n){0,7}[^\n]{0,500}")  # At most eight lines.
_PREVIEW_LENGTH = 500
# A browser lays out an unbroken text in quadratic time, so a long one is cut into blocks.
_BLOCK = re.compile(r".{1,2000}\Z|.{1,2000}\n|.{1,2000}\s|.{2000}", re.S)
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")
_DIRECTION_CONTROLS = re.compile("[\u202a-\u202e\u2066-\u2069]")
_SHORT = 60

Pieces = list[str]
"""A text in which every second piece is a word that moved the decision."""


class Cell(NamedTuple):
    """A cell for display. `blocks` holds all of a long text, and is empty if `preview` does."""

    name: str
    preview: Pieces
    blocks: list[Pieces]
    size: str
    matters: bool


def cells_of(row: dict[str, Any], reasons: Iterable[dict[str, Any]] = ()) -> list[Cell]:
    """A row's cells, with the columns and words that these reasons name marked."""
    words: dict[str, list[str]] = {}
    for reason in reasons:
        own = words.setdefault(name_key(reason["column"]), [])
        own += [re.escape(word) for word in re.findall(r"\w+", reason.get("word") or "")]
    return [_cell(name, value, words.get(name_key(name))) for name, value in row.items()]


def _cell(name: str, value: Any, words: list[str] | None) -> Cell:
    def pieces(text: str) -> Pieces:
        return re.split(rf"(?<!\w)({'|'.join(words)})(?!\w)", text, flags=re.I) if words else [text]

    text = shown(value)
    preview = _PREVIEW.findall(text[:_PREVIEW_LENGTH])[0]
    blocks = [] if preview == text else _BLOCK.findall(text)
    size = number_of(len(value), "item") if isinstance(value, list) else f"{len(text):,} characters"
    return Cell(name, pieces(preview), list(map(pieces, blocks)), size, words is not None)


def shown(value: Any) -> str:
    """A value as text for a block of its own, which confines its direction controls."""
    if isinstance(value, str):
        return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], value.replace("\r\n", "\n"))
    if isinstance(value, float):
        # A small number is spared the noise of arithmetic, and a large one keeps every digit.
        return (
            f"{Decimal(repr(value)).normalize():f}" if 1e6 < abs(value) < 1e30 else f"{value:.15g}"
        )
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def inline(value: Any) -> str:
    """A value as text within a sentence, which its direction controls must not reorder."""
    return _CONTROLS.sub(" ", _DIRECTION_CONTROLS.sub("", str(value)))


def short(value: Any) -> str:
    """`inline`, cut to the length of a heading."""
    text = inline(value)
    return text if len(text) <= _SHORT else text[: _SHORT - 1] + "…"

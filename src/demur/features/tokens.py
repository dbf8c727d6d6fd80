"""How categories and text split into words, and the weighted hashes of those."""

import math
import re
import unicodedata
from functools import cache, lru_cache
from typing import Any

from xxhash import xxh3_64_intdigest

from demur.core.steps import step
from demur.features.cells import SHORT, Cell
from demur.features.timestamps import Time

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han."""
FEW_WORDS = 3  # A cell with no more is also a token as a whole, which keeps "A+" and "A-" apart.
_TEXT_NORM = 3.0  # A text's weights are at most this long, as a vector: like nine categories.

# Classes of characters. One that is ALONE is a word by itself, with the marks that follow it.
SPACE, PUNCTUATION, LETTER, MARK, ALONE = range(1, 6)
_ALONE = re.compile(f"[{UNSPACED}!?%]")
_STYLE = re.compile("[\ufe00-\ufe0f]")  # These choose how an emoji is drawn.


def token(column: str, value: str) -> int:
    return xxh3_64_intdigest(f"{column}\0{value}".encode(errors="replace")) & 0xFFFFFFFF


@cache
def class_of(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace() or character == "\0" or _STYLE.match(character):
        return SPACE
    if category[0] == "M":
        return MARK
    if category in ("So", "Sc") or _ALONE.match(character):  # Emoji and currencies.
        return ALONE
    return LETTER if character.isalnum() or character == "_" else PUNCTUATION


@step
def next_word(classes: Any, start: int) -> tuple[int, int]:
    """The span of the first word from `start` on. It is empty if there is none."""
    while start < len(classes) and classes[start] != LETTER and classes[start] != ALONE:
        start += 1
    stop = min(start + 1, len(classes))
    while stop < len(classes) and (
        classes[stop] == MARK or (classes[stop] == LETTER and classes[start] == LETTER)
    ):
        stop += 1
    return start, stop


@step
def word_weight(words: int) -> float:
    return min(1.0, _TEXT_NORM / math.sqrt(words))


def terms(role: str | None, cell: str) -> list[str]:
    """The distinct words of a cell, or the cell itself if it is declared a category."""
    if role == "category" or (cell.isascii() and cell.isalnum()):
        return [cell]
    classes, words = [*map(class_of, cell)], dict[str, None]()
    start, stop = next_word(classes, 0)
    while start < stop:
        words[cell[start:stop]] = None
        start, stop = next_word(classes, stop)
    if len(words) <= FEW_WORDS:
        words[cell] = None
    return list(words)


def tokenize(column: str, role: str | None, cell: str) -> tuple[list[int], float]:
    """The tokens of a cell, and the weight of each."""
    found = list(dict.fromkeys(token(column, term) for term in terms(role, cell)))
    return found, word_weight(len(found))


_tokenize_short = lru_cache(maxsize=1 << 15)(tokenize)


def cell_tokens(column: str, role: str | None, cell: Cell) -> tuple[list[int], float]:
    """The same for any cell but a number. A time gives its hour."""
    if type(cell) is str:
        return (_tokenize_short if len(cell) <= SHORT else tokenize)(column, role, cell)
    hour = cell.hour if type(cell) is Time else None
    return [] if hour is None else [token(column, f"{hour}:00")], 1.0


def squashed(number: Any) -> Any:
    """The weight of a number's token: between -2 and 2, with 1 left as it is.

    Arithmetic only, so arrays round as floats do.
    """
    return 2 * number / (1 + abs(number))

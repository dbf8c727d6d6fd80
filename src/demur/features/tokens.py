"""Tokenisation: how text splits into words, and how words are hashed and weighted.

Tokens use the hashing trick (Weinberger et al., "Feature Hashing for Large Scale Multitask
Learning", ICML 2009), so no vocabulary is kept. The rules marked `step` run both in Python, here,
and compiled, in `texts`.
"""

import math
import re
import unicodedata
from functools import cache
from typing import Any

from xxhash import xxh3_64_intdigest

from demur.core.steps import step

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han."""
_MAX_NORM = 3.0  # Of one cell's weights. A long text then counts as much as nine categories.

# Classes of characters. One that is ALONE is a word by itself, with the marks that follow it.
SPACE, PUNCTUATION, LETTER, MARK, ALONE = range(1, 6)
_ALONE = re.compile(f"[{UNSPACED}!?%]")
_STYLE = re.compile("[\ufe00-\ufe0f]")  # These choose how an emoji is drawn.


def token(column: str, value: str) -> int:
    """The 32-bit hash of a word or category within a column."""
    return xxh3_64_intdigest(f"{column}\0{value}".encode(errors="replace")) & 0xFFFFFFFF


@cache
def class_of(character: str) -> int:
    """The character's class, from SPACE to ALONE."""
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
def keeps_whole(words: int) -> bool:
    """Whether a cell with so many distinct words is a token as a whole too, to tell A+ from A-."""
    return words <= 3


@step
def word_weight(words: int) -> float:
    """The weight of each of a cell's tokens, which caps the L2 norm of all of them."""
    return min(1.0, _MAX_NORM / math.sqrt(words))


def terms(role: str | None, cell: str) -> list[str]:
    """The distinct words of a cell, or the cell itself if it is declared a category."""
    if role == "category" or (cell.isascii() and cell.isalnum()):
        return [cell]
    classes, words = [*map(class_of, cell)], dict[str, None]()
    start, stop = next_word(classes, 0)
    while start < stop:
        words[cell[start:stop]] = None
        start, stop = next_word(classes, stop)
    if keeps_whole(len(words)):
        words[cell] = None
    return list(words)


def tokenize(column: str, role: str | None, cell: str) -> tuple[list[int], float]:
    """The tokens of a cell, and the weight of each."""
    found = list(dict.fromkeys(token(column, term) for term in terms(role, cell)))
    return found, word_weight(len(found))

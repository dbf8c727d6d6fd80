"""Categories and text as weighted hashes."""

import math
import re

from xxhash import xxh3_64_intdigest

# Scripts written without spaces count each character as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|[$£€¥!?%]")
_TEXT_NORM = 3.0


def token(column: str, value: str) -> int:
    return xxh3_64_intdigest(f"{column}\0{value}".encode(errors="replace")) & 0xFFFFFFFF


def tokenize(column: str, cell: str) -> tuple[list[int], float]:
    """The distinct tokens of a cell, and the weight of each."""
    cell = cell.strip().casefold()
    words = dict.fromkeys(_WORD.findall(cell))
    if len(words) <= 3:
        words[cell] = None  # Keeps categories such as "A+" and "A-" apart.
    return [token(column, word) for word in words], min(1.0, _TEXT_NORM / math.sqrt(len(words)))

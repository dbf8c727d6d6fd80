"""Categories and text as weighted hashes."""

import math
import re
from functools import lru_cache

from xxhash import xxh3_64_intdigest

# Scripts written without spaces count each character as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|[$£€¥!?%]")
_TEXT_NORM = 3.0


@lru_cache(maxsize=1 << 16)
def token(column: str, value: str) -> int:
    return xxh3_64_intdigest(f"{column}\0{value}".encode(errors="replace")) & 0xFFFFFFFF


def terms(role: str | None, cell: str) -> list[str]:
    """The distinct words of a cell, or the cell itself if it is declared a category."""
    if role == "category":
        return [cell]
    cell = cell.strip().casefold()
    words = dict.fromkeys(_WORD.findall(cell))
    if len(words) <= 3:
        words[cell] = None  # Keeps categories such as "A+" and "A-" apart.
    return list(words)


def tokenize(column: str, role: str | None, cell: str) -> tuple[list[int], float]:
    """The tokens of a cell, and the weight of each."""
    found = [token(column, term) for term in terms(role, cell)]
    return found, min(1.0, _TEXT_NORM / math.sqrt(len(found)))

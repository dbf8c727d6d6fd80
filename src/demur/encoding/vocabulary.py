"""A sample of the words and categories behind the tokens, so that their weights can be named."""

import re
from typing import Any

from demur.encoding.tokens import terms

_MOST_TERMS = 1000  # Of each column. The frequent ones come early.
_UNFIT = re.compile(r"@|\d.*\d.*\d.*\d|.{31}|\n")  # Keeps out addresses, phone and card numbers.


class Vocabulary:
    def __init__(self, saved: dict[str, Any] | None = None) -> None:
        # For each column, the term of each token met. An unfit term is None, and takes up room.
        self._columns: dict[str, dict[int, str | None]] = {
            column: dict(pairs) for column, pairs in (saved or {}).items()
        }

    def note(self, column: str, role: str | None, cell: object, tokens: list[int]) -> None:
        """`tokens` are the cell's own. It is split again only if one of them is new."""
        met = self._columns.setdefault(column, {})
        if len(met) >= _MOST_TERMS or all(map(met.__contains__, tokens)):
            return
        if isinstance(cell, str):
            for hashed, term in zip(tokens, terms(role, cell), strict=True):
                if hashed not in met and len(met) < _MOST_TERMS:
                    met[hashed] = None if _UNFIT.search(term) else term

    def named(self) -> dict[str, dict[int, str]]:
        """For each column that has any, the term of each token."""
        named = {
            column: {hashed: term for hashed, term in pairs if term}
            for column, pairs in self.snapshot().items()
        }
        return {column: known for column, known in named.items() if known}

    def snapshot(self) -> dict[str, list[list[Any]]]:
        """Sorted by hash, so that no text can be read back from the order."""
        columns = sorted(self._columns.items())
        return {column: sorted(map(list, met.items())) for column, met in columns if met}

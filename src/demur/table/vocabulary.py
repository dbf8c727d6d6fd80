"""A sample of the words and categories behind the tokens, so that their weights can be named."""

import re
from collections.abc import Iterable

from demur.table.tokens import terms

_MOST_TERMS = 1000  # Of each column. The frequent ones come early.
_UNFIT = re.compile(r"@|\d.*\d.*\d.*\d|.{31}|\n")  # Keeps out addresses, phone and card numbers.


class Vocabulary:
    def __init__(self, saved: dict[str, list[str]] | None = None) -> None:
        self._terms = {column: set(known) for column, known in (saved or {}).items()}

    def note(self, column: str, role: str | None, cells: Iterable[object]) -> None:
        known = self._terms.setdefault(column, set())
        for cell in cells:
            if len(known) >= _MOST_TERMS:
                return
            if isinstance(cell, str):
                new = [term for term in terms(role, cell) if term not in known]
                known.update([term for term in new if not _UNFIT.search(term)][:_MOST_TERMS])

    def snapshot(self) -> dict[str, list[str]]:
        return {column: sorted(known) for column, known in sorted(self._terms.items()) if known}

"""Names for hashed tokens. A model keeps no readable words, so they are found again in rows."""

import re
from collections import Counter, defaultdict
from itertools import chain

import pyarrow as pa

from demur.features.cells import SHORT
from demur.features.columns import distinct, simplified
from demur.features.frames import SPARSE
from demur.features.table_encoder import TableEncoder

_PRIVATE = re.compile(r"@|\d.*\d.*\d.*\d|.{31}|\n")  # Such as addresses, phone and card numbers.
# How much of a column is searched for words. A word that is common enough to have earned a large
# weight is very likely to be among them.
_MAX_CHARACTERS = 200_000
_MAX_WORDS = 5000


def named_tokens(encoder: TableEncoder, rows: pa.Table) -> dict[str, dict[int, str]]:
    """For each column with words or categories that a summary may show, the term of each token."""
    named: dict[str, dict[int, str]] = defaultdict(dict)
    for name, cells in _distinct_cells(simplified(rows)).items():
        for cell in _shortened(cells):
            for hashed, (column, term) in encoder.terms({name: cell}).items():
                if not _PRIVATE.search(term):
                    named[column][hashed] = term
    return dict(named)


def _distinct_cells(table: pa.Table) -> dict[str, list[object]]:
    columns: dict[str, dict[object, None]] = defaultdict(dict)
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if name == SPARSE:
            for key, cell in chain.from_iterable(cells.to_pylist()):
                columns[key][cell] = None
        else:
            columns[name] = dict.fromkeys(distinct(cells)[0])
    return {name: list(cells) for name, cells in columns.items()}


def _shortened(cells: list[object]) -> list[object]:
    """The short cells, and the commonest words from the start of the long ones, as one text."""
    texts = [cell for cell in cells if isinstance(cell, str) and len(cell) > SHORT]
    length = max(SHORT, _MAX_CHARACTERS // max(len(texts), 1))
    words: Counter[str] = Counter()
    for text in texts:
        start = text[:length].split()
        is_cut = len(text) > length and len(start) > 1
        words.update(start[:-1] if is_cut else start)
    short = [cell for cell in cells if not isinstance(cell, str) or len(cell) <= SHORT]
    return [*short, " ".join(word for word, _ in words.most_common(_MAX_WORDS))]

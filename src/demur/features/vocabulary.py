"""Names for tokens. A model keeps no readable words, so they are found again in rows."""

import re
from collections import defaultdict

import pyarrow as pa

from demur.features.columns import simplified
from demur.features.frames import dicts_of
from demur.features.table_encoder import Features

_UNFIT = re.compile(r"@|\d.*\d.*\d.*\d|.{31}|\n")  # Keeps out addresses, phone and card numbers.


def named_tokens(encoder: Features, rows: pa.Table) -> dict[str, dict[int, str]]:
    """For each column with words or categories that a summary may show, the term of each token."""
    named: dict[str, dict[int, str]] = defaultdict(dict)
    for row in dicts_of(simplified(rows)):
        for hashed, (column, term) in encoder.terms(row).items():
            if not _UNFIT.search(term):
                named[column][hashed] = term
    return dict(named)

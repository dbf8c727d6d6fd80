"""Telling a row that comes again from another row with the same id."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from demur.features import fingerprints
from demur.features.dicts import is_within
from demur.features.serialization import cells_from
from demur.runtime.lookup import IdConflict
from demur.storage.records import StoredRow

Identity = tuple[str, str | None]
"""A row's key and id."""


def first_occurrences(
    identities: Sequence[Identity],
    cells: Sequence[str],
    known: dict[Identity, StoredRow],
    changed_columns: set[str],
) -> NDArray[np.bool_]:
    """Which rows are the first with their key and id. The others must be the same rows again."""
    first, is_new, earlier, again = dict(known), [], [], []
    for (key, id), text in zip(identities, cells, strict=True):
        is_new.append((key, id) not in first)
        if is_new[-1]:
            first[key, id] = StoredRow(0, key, 0, id, 0, text, None, None, None, 0)
        else:
            earlier.append(first[key, id])
            again.append(text)
    check_same(earlier, again, changed_columns)
    return np.array(is_new, bool)


def check_same(rows: Sequence[StoredRow], cells: Sequence[str], changed_columns: set[str]) -> None:
    """Refuse cells that differ from their row's, but for columns added or dropped since."""
    pairs = [(row, text) for row, text in zip(rows, cells, strict=True) if row.cells != text]
    if not pairs:
        return
    again = [text for _, text in pairs]
    olds = _digests([row.cells for row, _ in pairs], changed_columns)
    # A row without cells has only its fingerprint, which an earlier release may have made.
    forms = [
        _digests(again, x, legacy) for x in (changed_columns, set()) for legacy in (False, True)
    ]
    for (row, _), old, *new in zip(pairs, olds, *forms, strict=True):
        if not (new[0] == old if row.cells else row.fingerprint in new):
            where = f"in the rows of key {row.key!r}: " if row.key else ""
            raise IdConflict(
                f"{where}id {row.id!r} already belongs to a row with different content. "
                "Each row needs its own id",
                "id",
            )


def _digests(texts: Sequence[str | None], left_out: set[str], legacy: bool = False) -> list[int]:
    rows = [cells_from(text or "{}") for text in texts]
    if left_out:
        rows = [{n: c for n, c in row.items() if not is_within(n, left_out)} for row in rows]
    return fingerprints.of_rows(rows, legacy).view(np.int64).tolist()

"""From the record's text to a learner's label codes and predictions."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from demur.core.contract import AS_DECIDED, NO_LABEL, PREDICTION, REVIEW, Codes, Records
from demur.core.decisions import REASONS
from demur.errors import InputError
from demur.features.labels import Labels
from demur.features.serialization import label_text
from demur.storage.records import REVIEW_ACTION, Header, StoredRow

REASON_CODES = {reason: code for code, reason in enumerate(REASONS)}
_ANY_NUMBER_OF_LABELS = 2**15 - 1


def stored_labels(header: Header) -> Labels:
    """A copy of the labels of all keys, for which no learner is loaded."""
    labels = Labels(_ANY_NUMBER_OF_LABELS)
    if header.labels:
        labels.restore(header.labels)
    return labels


class LabelCodes:
    """A learner's codes for labels stored as text. A label keeps the type that it first had."""

    def __init__(self, header: Header, labels: Labels) -> None:
        self._labels = labels
        self._typed = {label_text(name): name for name in (header.labels or {}).get("names", ())}

    def learn(self, text: str | None) -> int:
        """The code of a label that the learner is about to be given."""
        if text is None:
            return NO_LABEL
        name = self._typed.get(text, text)
        self._labels.reserve(name)  # It was a label then, even if it now reads as a blank.
        return self._labels.code(name)

    def mention(self, text: str | None) -> int:
        """The code of a label, which does not thereby count as seen."""
        with suppress(InputError):  # A label that was undone, for which there is no longer room.
            return NO_LABEL if text is None else self._labels.reserve(self._typed.get(text, text))
        return 0

    def mention_all(self, texts: Sequence[str | None]) -> Codes:
        """`mention` for many labels."""
        codes = {text: self.mention(text) for text in dict.fromkeys(texts)}
        return np.array([codes[text] for text in texts], np.int16)

    def actions(self, texts: Sequence[str | None]) -> Codes:
        """The codes of stored actions."""
        codes = {None: AS_DECIDED, REVIEW_ACTION: REVIEW}
        codes |= {text: self.mention(text) for text in dict.fromkeys(texts) if text}
        return np.array([codes[text] for text in texts], np.int16)

    def predictions(self, rows: Sequence[StoredRow]) -> Records:
        """The rows' recorded decisions."""
        predictions = np.zeros(len(rows), PREDICTION)
        predictions["guess"] = self.mention_all([row.guess for row in rows])
        predictions["reason"] = [REASON_CODES[row.reason] for row in rows]
        for field in ("risk", "audit", "priority", "audit_probability"):
            predictions[field] = column_of(rows, field)
        return predictions


def action_text(names: Sequence[Any], code: int) -> str | None:
    """An action as it is stored, or None if none was given."""
    if code >= 0:
        return label_text(names[code])
    return REVIEW_ACTION if code == REVIEW else None


def column_of(rows: Sequence[StoredRow], field: str, null: float = math.nan) -> Any:
    """One numeric field of the rows as an array."""
    return np.array([null if (cell := getattr(row, field)) is None else cell for row in rows])

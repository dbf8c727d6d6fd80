"""The decisions that recorded rows were given."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from demur.core.contract import NO_LABEL, Codes, Floats32, Records
from demur.core.decisions import Decisions, completed
from demur.features.labels import Labels
from demur.features.serialization import cells_from
from demur.runtime.label_codes import LabelCodes
from demur.runtime.record import Record
from demur.storage.records import StoredRow


def recalled(
    record: Record,
    labels: Labels,
    ids: Sequence[Any],
    rows: Sequence[StoredRow],
    probabilities: bool = False,
) -> Decisions:
    """The rows' decisions, with the labels that they have had since."""
    codes = LabelCodes(record.header, labels)
    truth, predictions = codes.mention_all(record.current_labels(rows)), codes.predictions(rows)
    if not probabilities:
        return decisions_of(record, labels, ids, predictions, truth, None)
    table = np.full((len(rows), len(labels.names)), np.nan, np.float32)
    for index, row in enumerate(rows):
        if row.probabilities:
            table[index] = 0
            for text, probability in cells_from(row.probabilities.decode()).items():
                if (code := labels.find(text)) not in (None, NO_LABEL):
                    table[index, code] += probability
    return decisions_of(record, labels, ids, predictions, truth, table)


def decisions_of(
    record: Record,
    labels: Labels,
    ids: Any,
    predictions: Records,
    truth: Codes,
    probabilities: Floats32 | None,
) -> Decisions:
    """Predictions as the `Decisions` that callers get."""
    names = tuple(labels.names)
    if record.header.aliases:  # A learner from before a merge may still guess the label that went.
        current = np.array([*map(labels.reserve, names), NO_LABEL])
        predictions["guess"] = current[predictions["guess"]]
    if probabilities is not None:
        probabilities = completed(probabilities, predictions, len(names))
    return Decisions(ids, names, predictions, truth, probabilities)

"""What the record adds to a decision's explanation: its evidence, and similar labelled rows."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from demur.core.contract import Floats, Floats32
from demur.features.cells import name_key
from demur.features.codes import exact
from demur.features.serialization import cells_from, label_text
from demur.features.times import seconds_in
from demur.runtime.record import Record
from demur.runtime.silence import labels_by_silence
from demur.storage.records import StoredRow

_SIMILAR = 3
# Similar rows are sought among the latest labelled ones, and among older ones of rarer labels.
_LATEST, _RARER, _SEARCHED_EVENTS = 1000, 500, 300_000
_DECIDING_WEIGHT = 4.0  # How much more a column counts towards similarity if it moved the decision.
_WORD = re.compile(r"\w+")


def evidence_of(row: StoredRow) -> Floats32:
    """The floats that the learner noted to explain a row's decision."""
    return np.frombuffer(row.evidence or b"", np.float32)


def similar_rows(
    record: Record, options: dict[str, Any], row: StoredRow, deciding_columns: Sequence[str]
) -> list[dict[str, Any]]:
    """The nearest rows by Gower's distance, of those whose label was known when this was decided.

    Gower, "A General Coefficient of Similarity and Some of Its Properties", 1971.
    """
    found = _labelled_before(record, options, row, "", _LATEST)
    if not found:
        return []
    ((commonest, _),) = Counter(label for _, label in found).most_common(1)
    rarer = _labelled_before(record, options, row, commonest, _RARER)
    found = list({other.event: (other, label) for other, label in found + rarer}.values())
    others = [cells_from(other.cells or "{}") for other, _ in found]
    deciding, distances = set(map(name_key, deciding_columns)), np.zeros(len(found))
    for name, cell in cells_from(row.cells or "{}").items():
        if name_key(name) != name_key(options.get("time")):
            weight = _DECIDING_WEIGHT if name_key(name) in deciding else 1.0
            distances += weight * _distances(cell, [other.get(name) for other in others])
    return [
        {"id": found[at][0].id, "label": found[at][1], "cells": others[at]}
        for at in np.argsort(distances, kind="stable")[:_SIMILAR].tolist()
    ]


def _labelled_before(
    record: Record, options: dict[str, Any], row: StoredRow, except_label: str, most: int
) -> list[tuple[StoredRow, str]]:
    """The latest rows whose label the model had, with their current labels."""
    repository, start = record.repository, max(record.header.cleared, row.event - _SEARCHED_EVENTS)
    rows = repository.rows.latest_labelled_before(row, start, most, except_label)
    later = repository.labels.latest(most, start, row.event, row.key, except_label)
    rows += repository.rows.at([label.row for label in later])
    assumed = label_text(options.get("assume"))
    if assumed is not None and not except_label and row.time is not None:
        matured = row.time - seconds_in(options["after"])
        rows += repository.rows.latest_older_than(matured, row, start, most)
    labels = zip(record.current_labels(rows), labels_by_silence(record, options, rows), strict=True)
    pairs = zip(rows, (given or silent for given, silent in labels), strict=True)
    return [(other, label) for other, label in pairs if label and other.cells]


def _distances(cell: Any, others: Sequence[Any]) -> Floats:
    """From 0 to 1: numbers by the share of rows between them, and text by Jaccard's distance."""
    own, parsed = _comparable(cell), list(map(_comparable, others))
    if isinstance(own, float):
        numbers = np.array([other if isinstance(other, float) else np.nan for other in parsed])
        known = np.sort(numbers[~np.isnan(numbers)])
        ranks = np.searchsorted(known, numbers) + np.searchsorted(known, numbers, "right")
        rank = np.searchsorted(known, own) + np.searchsorted(known, own, "right")
        gaps = np.abs(ranks - rank) / max(2 * len(known), 1)
        if own.is_integer():  # It may be a code, whose neighbours are nothing like it.
            gaps = np.where(numbers == own, 0.0, (1 + gaps) / 2)
        return np.where(np.isnan(numbers), 1.0, gaps)
    words = set(_WORD.findall(own)) if isinstance(own, str) else set()
    if len(words) < 2:
        return np.array([other != own for other in parsed], float)
    theirs = [set(_WORD.findall(other)) if isinstance(other, str) else set() for other in parsed]
    return np.array([1 - len(words & some) / len(words | some) for some in theirs])


def _comparable(cell: Any) -> Any:
    parsed = None if isinstance(cell, list) else exact(cell)
    return None if isinstance(parsed, np.ndarray) else parsed

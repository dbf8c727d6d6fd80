"""Why a row got its decision, from what the record kept when it was made."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from demur.core.contract import Floats
from demur.errors import InputError
from demur.features.cells import name_key
from demur.features.codes import exact
from demur.features.serialization import cells_from, id_text, label_text
from demur.store import repeats, teaching
from demur.store.lines import WITHHELD, LabelLine, RowLine
from demur.store.state import State

_LIKELIEST = _SIMILAR = 3
# Similar rows are sought among the latest labelled ones, and among older ones of rarer labels.
_LATEST, _RARER, _REACH = 1000, 500, 300_000
_DECIDING = 4.0  # How much more a column counts towards similarity if it moved the decision.
_WORD = re.compile(r"\w+")

Labelled = tuple[RowLine, str]


def explain_id(state: State, id: Any, key: Any) -> dict[str, Any]:
    if key is not None and state.key_column is None:
        raise InputError("this state holds a single model, and takes no key")
    if (row := teaching.find(state, id, key)) is None:
        raise InputError(f"no remembered row has the id {id_text(id)!r}")
    return explain(state, row)


def explain(state: State, row: RowLine, similar: bool = True) -> dict[str, Any]:
    """As JSON values. `similar` rows are ones whose label was known when this one was decided."""
    decision = repeats.recalled(state, [row.id], [row], probabilities=True)[0]
    chances = [
        (chance, name) for name, chance in (decision.probabilities or {}).items() if chance > 0
    ]
    chances.sort(key=lambda pair: -pair[0])
    cells = None if row.cells is None else cells_from(row.cells)
    reasons = repeats.reasons_of(state, row)
    return {
        **decision._asdict(),
        **({"key": row.key} if state.key_column else {}),
        "priority": decision.priority,
        "label": state.record.label_of(row),
        "cells": cells,
        "likeliest": [{"label": name, "probability": p} for p, name in chances[:_LIKELIEST]],
        "reasons": reasons,
        "similar": _similar(state, row, cells, reasons) if similar and cells else [],
    }


def _similar(
    state: State, row: RowLine, cells: dict[str, Any], reasons: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    found = _labelled_before(state, row, None, _LATEST)
    if not found:
        return []
    ((commonest, _),) = Counter(label for _, label in found).most_common(1)
    rarer = _labelled_before(state, row, commonest, _RARER)
    found = list({line.event: (line, label) for line, label in found + rarer}.values())
    others = [cells_from(line.cells or "{}") for line, _ in found]
    deciding_columns = {name_key(reason["column"]) for reason in reasons}
    distances = np.zeros(len(found))
    for name, cell in cells.items():
        if name_key(name) != name_key(state.shared.clock.column):
            weight = _DECIDING if name_key(name) in deciding_columns else 1.0
            distances += weight * _distances(cell, [other.get(name) for other in others])
    return [
        {"id": found[at][0].id, "label": found[at][1], "cells": others[at]}
        for at in np.argsort(distances, kind="stable")[:_SIMILAR].tolist()
    ]


def _labelled_before(state: State, row: RowLine, unless: str | None, most: int) -> list[Labelled]:
    """The latest rows whose label the model had, with their labels as they now stand."""
    record, clock = state.record, state.shared.clock
    database, start = record.database, max(record.header.cleared, row.event - _REACH)
    clause = "WHERE event > ?1 AND event < ?2 AND key = ?3 AND {} ORDER BY event DESC LIMIT ?4"
    span = start, row.event, row.key, most
    came_with = (
        f"label IS NOT NULL AND label IS NOT ?5 AND delivery != {WITHHELD} "
        "AND (number + delay < ?6 OR label_time <= ?7)"
    )
    rows = database.select(RowLine, clause.format(came_with), *span, unless, row.number, row.time)
    later = database.select(LabelLine, clause.format("label IS NOT ?5"), *span, unless)
    rows += database.select_among(RowLine, "WHERE event IN ({})", [line.row for line in later])
    assumed = label_text(state.streams.options.get("assume"))
    if assumed is not None and unless is None and row.time is not None:
        rows += database.select(RowLine, clause.format("time <= ?5"), *span, row.time - clock.after)
    pairs = zip(rows, record.labels_of(rows), strict=True)
    return [(line, label or assumed or "") for line, label in pairs if line.cells]


def _distances(cell: Any, others: Sequence[Any]) -> Floats:
    """Gower's, from 0 to 1: numbers by the share of rows between them, text by shared words."""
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

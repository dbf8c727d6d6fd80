"""Decided rows as lines of the record."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from demur.core.contract import NO_LABEL, Codes, Floats32, Integers
from demur.core.decisions import REASONS, Output
from demur.features.serialization import label_text
from demur.store.lines import BY_REVIEW, SCHEDULED, WAITING, WITHHELD
from demur.store.state import State
from demur.store.turns import Keys
from demur.store.waiting import finite

_ASKED, _UNASKED = 20, 3


def keeps_probabilities(state: State) -> bool:
    """Whether explanations need them. With two labels they follow from the risk."""
    return len(state.shared.labels.names) > 2


def add_rows(
    state: State,
    keys: Keys | None,
    numbers: Integers,
    ids: list[str] | None,
    cells: Any,
    truth: Codes,
    output: Output,
    asked: bool,
) -> None:
    plan, predictions, names = output.plan, output.predictions, state.labels.names
    texts = np.array([*map(label_text, names), None], object)
    delivered = np.where(plan["reviewed"], BY_REVIEW, SCHEDULED)
    undelivered = np.where(plan["lasting"], WAITING, WITHHELD)
    chances = output.probabilities
    first, batch = state.record.count_rows(len(plan))
    state.record.put_rows(
        event=list(range(first, first + len(plan))),
        key=keys.texts() if keys else state.record.header.key,
        number=numbers.tolist(),
        id=ids,
        batch=batch,
        cells=cells,
        guess=texts[predictions["guess"]].tolist(),
        risk=finite(predictions["risk"]),
        reason=np.array(REASONS, object)[predictions["reason"]].tolist(),
        audit=predictions["audit"].astype(int).tolist(),
        priority=finite(predictions["priority"]),
        time=finite(plan["time"]),
        weight=finite(np.where(plan["sample_weight"] == 1, np.nan, plan["sample_weight"])),
        label=texts[np.where(truth == NO_LABEL, plan["label"], truth)].tolist(),
        delivery=np.where(plan["label"] == NO_LABEL, undelivered, delivered).tolist(),
        delay=finite(plan["delay"]),
        label_time=finite(plan["due_time"]),
        probabilities=likeliest(chances, names, asked) if chances.size else None,
        evidence=_blobs(output.evidence) if output.evidence.size else None,
    )


def likeliest(chances: Floats32, names: Sequence[Any], asked: bool) -> list[bytes | None]:
    """For each row, a JSON object of its likeliest labels. It has more if they were `asked` for."""
    most, rows = _ASKED if asked else _UNASKED, chances[:, : len(names)]
    found: list[bytes | None] = []
    for row, best in zip(rows, (-rows).argsort(kind="stable")[:, :most].tolist(), strict=True):
        kept = {label_text(names[code]): row.item(code) for code in best}
        found.append(None if math.isnan(sum(kept.values())) else msgspec.json.encode(kept))
    return found


def _blobs(table: Floats32) -> list[bytes]:
    return np.ascontiguousarray(table).view(f"V{4 * table.shape[1]}")[:, 0].tolist()

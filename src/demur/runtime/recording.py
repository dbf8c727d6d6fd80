"""Adding decided rows to the record.

One row goes to the record's buffer, and a table straight to the repository. Each path is several
times slower at the other's job, which `python -m benchmarks.record paths` measures.
"""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from demur.core.contract import AS_DECIDED, NO_LABEL, Codes, Floats32, Integers
from demur.core.decisions import REASONS, Output
from demur.features.serialization import label_text
from demur.runtime.label_codes import action_text
from demur.runtime.pending_store import nullable
from demur.runtime.record import Record
from demur.storage.records import BLANK, BY_REVIEW, RUN, SCHEDULED, WAITING, WITHHELD, StoredRow

_KEPT_IF_ASKED, _KEPT = 20, 3  # The likeliest labels whose probabilities are recorded.


def stored_row(
    event: int,
    batch: int,
    key: str,
    id: str,
    cells: str,
    decided: tuple[Any, ...],
    guess: Any,
    evidence: Floats32,
) -> StoredRow:
    """The record of a row that waits for its label, from what the engine has just `decided`."""
    number, _, risk, reason, audit, priority, audit_probability = decided
    return StoredRow(
        event,
        key,
        number,
        id,
        batch,
        cells,
        label_text(guess),
        risk if risk == risk else None,
        REASONS[reason],
        +audit,
        priority if priority == priority else None,
        evidence=evidence.tobytes() or None,
        audit_probability=audit_probability if audit_probability == audit_probability else None,
    )


def add_rows(
    record: Record,
    keys: list[str] | str,
    numbers: Integers,
    ids: list[str] | None,
    cells: list[str],
    truth: Codes,
    output: Output,
    names: Sequence[Any],
    asked_for_probabilities: bool,
) -> int:
    """Store a table's rows, with the labels that came with them. Gives the first one's event."""
    plan, predictions, probabilities, evidence = output
    texts = np.array([*map(label_text, names), None], object)
    delivered = np.where(plan["reviewed"], BY_REVIEW, SCHEDULED)
    undelivered = np.where(plan["lasting"], WAITING, WITHHELD)
    undelivered[plan["backtest"] & (truth == NO_LABEL)] = BLANK
    return record.add_rows(
        RUN,
        len(plan),
        key=keys,
        number=numbers.tolist(),
        id=ids,
        cells=cells,
        guess=texts[predictions["guess"]].tolist(),
        risk=nullable(predictions["risk"]),
        reason=np.array(REASONS, object)[predictions["reason"]].tolist(),
        audit=predictions["audit"].astype(int).tolist(),
        audit_probability=nullable(predictions["audit_probability"]),
        priority=nullable(predictions["priority"]),
        time=nullable(plan["time"]),
        weight=nullable(np.where(plan["sample_weight"] == 1, np.nan, plan["sample_weight"])),
        label=texts[np.where(truth == NO_LABEL, plan["label"], truth)].tolist(),
        delivery=np.where(plan["label"] == NO_LABEL, undelivered, delivered).tolist(),
        delay=nullable(plan["delay"]),
        label_time=nullable(plan["due_time"]),
        probabilities=likeliest(probabilities, names, asked_for_probabilities)
        if probabilities.size
        else None,
        action=[action_text(names, code) for code in plan["action"].tolist()]
        if (plan["action"] != AS_DECIDED).any()
        else None,
        evidence=evidence.view(f"V{4 * evidence.shape[1]}")[:, 0].tolist()
        if evidence.size
        else None,
    )


def likeliest(probabilities: Floats32, names: Sequence[Any], asked: bool) -> list[Any]:
    """For each row, a JSON object of its likeliest labels. It has more if they were `asked` for."""
    most, rows = _KEPT_IF_ASKED if asked else _KEPT, probabilities[:, : len(names)]
    found = []
    for row, best in zip(rows, (-rows).argsort(kind="stable")[:, :most].tolist(), strict=True):
        kept = {label_text(names[code]): row.item(code) for code in best}
        found.append(None if math.isnan(sum(kept.values())) else msgspec.json.encode(kept))
    return found

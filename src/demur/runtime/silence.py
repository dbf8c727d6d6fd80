"""Which stored rows without a label may be given the assumed one."""

from collections.abc import Mapping, Sequence
from typing import Any

from demur.core.contract import NO_LABEL
from demur.features.serialization import label_text
from demur.monitoring.rows import Scoring, decided_rows
from demur.runtime.label_codes import LabelCodes, stored_labels
from demur.runtime.record import Record
from demur.storage.records import StoredRow


def labels_by_silence(
    record: Record, options: Mapping[str, Any], rows: Sequence[StoredRow]
) -> list[str | None]:
    """The label that silence gives each row once it matures. A blocked row gets none."""
    if (assumed := label_text(options.get("assume"))) is None:
        return [None] * len(rows)
    later = record.repository.actions.of_rows([row.event for row in rows])
    actions = {each.row: each.action for each in later}
    codes = LabelCodes(record.header, labels := stored_labels(record.header))
    decided = decided_rows(
        codes.predictions(rows),
        NO_LABEL,
        action=codes.actions([actions.get(row.event, row.action) for row in rows]),
        backtest=[row.is_backtest for row in rows],
    )
    is_blocked = Scoring(options, labels).is_blocked(decided)
    return [None if each else assumed for each in is_blocked.tolist()]

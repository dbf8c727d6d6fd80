"""Which rows without a label may be shown with the assumed one."""

from collections.abc import Mapping, Sequence
from typing import Any

from demur.features.labels import label_key
from demur.features.serialization import label_text
from demur.runtime.label_codes import label_acted_on
from demur.runtime.record import Record
from demur.storage.records import StoredRow


def labels_by_silence(
    record: Record, options: Mapping[str, Any], rows: Sequence[StoredRow]
) -> list[str | None]:
    """The label that silence gives each row once it matures. A blocked row gets none."""
    assumed, blocking = label_text(options.get("assume")), options.get("blocking")
    if assumed is None:
        return [None] * len(rows)
    later = record.repository.actions.of_rows([row.event for row in rows])
    actions = {each.row: each.action for each in later}

    def is_blocked(row: StoredRow) -> bool:
        acted_on = label_key(label_acted_on(row, actions.get(row.event, row.action)))
        if blocking == "auto":
            return acted_on not in (None, label_key(assumed))
        return acted_on in map(label_key, blocking or ())

    return [None if is_blocked(row) else assumed for row in rows]

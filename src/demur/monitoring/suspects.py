"""The alert for an attack: many of the latest rows are suspect. It needs none of their labels."""

from demur.monitoring.state import StateReader, StateSummary
from demur.monitoring.summaries import Alert
from demur.monitoring.wording import short

_LATEST = 500  # Rows that are looked at.
_LEAST_SUSPECTS = 125  # A quarter of them.
_EXAMPLES = 3


def find(reader: StateReader, state: StateSummary) -> list[Alert]:
    """The alert, if it is due, with examples that are spread over the suspect rows."""
    rows = reader.stored_rows(0, state.event, _LATEST, newest=True)
    suspects = [row.id for row in rows if row.reason == "suspect"]
    if len(suspects) < _LEAST_SUSPECTS:
        return []
    message = (
        f"The guard suspects {len(suspects):,} of the latest {len(rows):,} rows. They may be "
        "injected, or honest rows of a new kind, which their labels will clear."
    )
    if examples := [id for id in suspects[:: len(suspects) // _EXAMPLES][:_EXAMPLES] if id]:
        message += f" Examples, by id: {', '.join(map(short, examples))}."
    return [Alert("suspect-rows", message)]

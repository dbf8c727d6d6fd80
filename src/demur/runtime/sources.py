"""The sources of labels, and which of two is trusted more."""

from demur.runtime.lookup import FieldError
from demur.runtime.requests import NewLabel
from demur.storage.records import ASSUMED, MODEL, OUTCOME, REVIEWER, StoredLabel

TRUST = {ASSUMED: 0, MODEL: 1, REVIEWER: 2, OUTCOME: 3}


def source_of(new: NewLabel) -> str:
    """A new label's source. By default it is the reviewer if one is named, and else an outcome."""
    if new.source is None:
        return OUTCOME if new.reviewer is None else REVIEWER
    if new.source not in TRUST:
        choices = ", ".join(reversed(TRUST))
        raise FieldError(f"a label's source is one of {choices}, not {new.source!r}", "source")
    return new.source


def outranks(new: NewLabel, earlier: StoredLabel | None) -> bool:
    """Whether a new label is trusted more. None is a label that came with its row: an outcome."""
    return earlier is not None and TRUST[source_of(new)] > TRUST[earlier.source]

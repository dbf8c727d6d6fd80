"""Actions: what was really done with a row, which is to act on a label or to send it to review.

An action differs from the decision where a hard rule or an older system decided.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.contract import AS_DECIDED, NO_LABEL, REVIEW, Codes
from demur.core.decisions import ActionOutcome
from demur.errors import InputError, first_few
from demur.features.frames import as_column
from demur.features.labels import label_key
from demur.runtime import recovery, verdicts
from demur.runtime.label_codes import action_text
from demur.runtime.lookup import FieldError, find_row
from demur.runtime.requests import REVIEW_NAME, NewAction
from demur.runtime.state import State
from demur.storage.records import ACTION, REVIEW_ACTION, StoredAction, StoredRow


def code_of(state: State, action: Any) -> int:
    """An action's code among the state's labels. A blank one is AS_DECIDED."""
    labels, action = state.labels, state.renamed(action)
    try:
        if (code := labels.find(action)) is not None:
            return AS_DECIDED if code == NO_LABEL else code
        if label_key(action) == REVIEW_NAME:
            return REVIEW
        _check_new_label(state, action)
        return labels.reserve(action)
    except InputError as error:
        raise FieldError(error, "action") from None


def codes_of(state: State, actions: pa.Array) -> Codes:
    """`code_of` for a column."""
    encoded = as_column(actions).dictionary_encode(null_encoding="encode")
    codes = [code_of(state, action) for action in encoded.dictionary.to_pylist()]
    return np.array(codes, np.int16)[encoded.indices.to_numpy()]


def is_held_for_review(state: State, row: StoredRow) -> bool:
    """Whether a row goes to a person. An audit that was let through is checked by its outcome."""
    if (action := state.record.action_of(row)) is None:
        return bool(row.reason or row.audit)
    was_let_through = state.streams.shared.clock.assumes and action != row.guess
    return action == REVIEW_ACTION or (bool(row.audit) and not was_let_through)


def record_action(state: State, row: StoredRow | None, code: int) -> ActionOutcome:
    """Record what was done with a row that was decided earlier, within a transaction."""
    record = state.record
    if row is None:
        return ActionOutcome.UNKNOWN
    if (text := action_text(state.labels.names, code)) is None:
        return ActionOutcome.EMPTY
    if (earlier := record.action_of(row)) is not None and label_key(earlier) == label_key(text):
        return ActionOutcome.REPEATED
    was_held = record.was_held_for_review(row)
    event, batch = record.next_events(ACTION)
    stored = StoredAction(event, row.event, row.key, row.number, batch, text)
    record.header.has_later_actions = True
    record.repository.put([stored])
    recovery.apply_action(record, state.streams.open(row.key), stored)
    verdicts.look_again_at(record, row)
    if was_held and text != REVIEW_ACTION:
        verdicts.announce(record, ACTION, event, row)
    return ActionOutcome.RECORDED


def record_by_id(state: State, new: NewAction) -> ActionOutcome:
    """`record_action` for the row that has an id."""
    row = find_row(state.record, new.id, new.key)
    return record_action(state, row, code_of(state, new.action) if row else AS_DECIDED)


def record_if_new(state: State, row: StoredRow, code: int) -> None:
    """Record the action of a row that has come again, unless it came with that action before."""
    text = action_text(state.labels.names, code)
    if text is not None and (row.action is None or label_key(row.action) != label_key(text)):
        record_action(state, row, code)


def _check_new_label(state: State, action: Any) -> None:
    """Where labels block, a word such as "approve" must not pass for one more of them."""
    options, names = state.streams.shared.options, state.labels.names
    labels_block = options.get("assume") is not None or isinstance(options.get("blocking"), list)
    if labels_block and len(names) >= 2:
        known = first_few([repr(name) for name in names])
        raise InputError(f"the action {action!r} is neither {REVIEW_NAME!r} nor a label: {known}")

"""Deciding one row. A row that comes again keeps its decision."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from demur.core.contract import AS_DECIDED
from demur.core.decisions import Decision, completed, decision
from demur.errors import InputError
from demur.features.cells import name_key
from demur.features.dicts import flattened
from demur.features.frames import SPARSE
from demur.features.serialization import cells_of_row, id_text
from demur.runtime import actions, held_labels, labelling, recording, repeats
from demur.runtime.label_codes import action_text
from demur.runtime.recall import recalled
from demur.runtime.state import State
from demur.storage.records import RUN


def decide(
    state: State, whole: Mapping[Any, Any], id: Any, probabilities: bool, action: Any = None
) -> Decision:
    """Decide a row and record it. It then waits for its label."""
    record, header, streams = state.record, state.record.header, state.streams
    if type(whole) is not dict:
        whole = dict(flattened(whole))
    row: Any = whole
    if SPARSE in row:  # The record could not be replayed as a table.
        raise InputError(f"demur keeps the name {SPARSE!r} for itself: rename that column")
    if state.selector:
        row, id = state.selector.of_row(whole), state.selector.id_in(whole) if id is None else id
        if action is None and state.schema.action:
            action = state.selector.action_in(whole)
    acted = AS_DECIDED if action is None else actions.code_of(state, action)
    if not state.recording:
        state.begin_recording()
    if state.key_column is None:
        stream = streams.loaded[header.key]
    else:
        row = dict(flattened(row))
        streams.check_room([key := id_text(row.pop(key_column_among(state, list(row))))])
        stream = streams.open(key)
    key, cells = stream.key, cells_of_row(row, state.unstored)
    if not (has_own_id := id is not None):
        text = str(id := header.rows + 1)
        if header.ids_given and record.find(key, text):
            raise InputError(f"this row's number, {id}, is another row's id. Give every row an id")
    elif not (text := id_text(id)):
        raise InputError(f"{id!r} cannot be an id: it is empty")
    elif known := record.find(key, text):
        repeats.check_same([known], [cells], state.changed_columns())
        if acted != AS_DECIDED:
            with state.transaction():
                actions.record_if_new(state, known, acted)
        return recalled(record, state.labels, [id], [known], probabilities)[0]
    else:
        header.ids_given = True

    learner, stream.changed = stream.learner, True
    clock = learner.clock
    time, weight = clock.of_row(whole, math.nan if clock.column is None else stream.now)
    if stream.store:
        stream.fetch_due((time,), learner.pending_limit)
    # With two labels, an explanation's probabilities follow from the risk.
    wants_probabilities = probabilities or len(streams.shared.labels.names) > 2
    own_action = acted if acted < 0 else learner.labels.reserve(state.labels.names[acted])
    decided = learner.run_one(row, time, weight, wants_probabilities, own_action)
    names, single = learner.labels.names, learner.engine.single
    made = decision(id, names, decided)
    event, batch = record.next_events(RUN)
    stored = record.new_rows[key][text] = recording.stored_row(
        event, batch, key, text, cells, decided, made.guess, single.evidence
    )
    record.count_rows(1)
    if time == time:
        stored.time = time
    if weight != 1:
        stored.weight = weight
    if acted != AS_DECIDED:
        stored.action = action_text(state.labels.names, acted)
    if wants_probabilities:
        stored.probabilities = recording.likeliest(single.probabilities, names, probabilities)[0]
    if probabilities:
        table = completed(single.probabilities, single.predictions, len(names))
        made.probabilities = dict(zip(names, table[0].tolist(), strict=True))
    if header.held and has_own_id and (held := held_labels.waiting_for(record, [key], [text])):
        with state.transaction():
            labelling.give_held(state, stored, held[0])
    if event >= state.next_checkpoint:
        with state.transaction():
            state.maintain()
    return made


def key_column_among(state: State, names: Sequence[Any]) -> Any:
    """The key column, as these names spell it."""
    for name in names:
        if name_key(name) == name_key(state.key_column):
            return name
    raise InputError(f"the key column {state.key_column!r} is missing")

"""Deciding rows on the record: a row that comes again keeps its decision."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.contract import NO_LABEL, PREDICTION, Codes, Integers, Records
from demur.core.decisions import Decision, Decisions, Output, completed, decision
from demur.errors import InputError
from demur.features.cells import name_key
from demur.features.dicts import flattened
from demur.features.frames import SPARSE, as_column
from demur.features.serialization import (
    cells_from,
    cells_of_row,
    cells_of_table,
    id_text,
    label_text,
)
from demur.store import recording, teaching
from demur.store.lines import RowLine
from demur.store.repeats import check_same, decisions_of, new_rows, reasons_of, recalled
from demur.store.state import State
from demur.store.streams import Stream
from demur.store.turns import Keys, run_keys

_CHUNK = 1 << 16  # Rows decided before they are recorded.
_CELLS = 1 << 23  # Probabilities held at a time.


def decide(
    state: State, row: Mapping[Any, Any], id: Any, probabilities: bool, whole: Any = None
) -> Decision:
    """`whole` is the row with its ignored columns, which may hold its time or weight."""
    record, header = state.record, state.record.header
    if type(row) is not dict:
        row = dict(flattened(row))
    if SPARSE in row:  # The record could not be replayed as a table.
        raise InputError(f"demur keeps the name {SPARSE!r} for itself: rename that column")
    if not state.recording:
        state.begin_recording()
    if state.key_column is None:
        stream = state.streams.loaded[header.key]
    else:
        stream, row = _stream_of(state, row)
    key, cells = stream.key, cells_of_row(row, state.unstored)
    if id is None:
        text = str(id := header.rows + 1)
        if header.ids_given and record.find(key, text):
            raise InputError(f"this row's number, {id}, is another row's id. Give every row an id")
    elif not (text := id_text(id)):
        raise InputError(f"{id!r} cannot be an id: it is empty")
    elif line := record.find(key, text):
        check_same(state, [line], [cells])
        return recalled(state, [id], [line], probabilities)[0]
    else:
        header.ids_given = True

    learner, stream.changed = stream.learner, True
    time, sample_weight = state.shared.clock.of_row(whole or row, state.now())
    if stream.waiting:
        stream.fetch_due(1, time, learner.pending_limit)
    wanted = probabilities or recording.keeps_probabilities(state)
    decided = learner.run_one(row, time, sample_weight, wanted)
    made = decision(id, learner.labels.names, decided)
    header.rows += 1
    event, batch = record.count_rows(1)
    _, _, guess, risk, reason, audit = made
    line = RowLine(
        event, key, decided[0], text, batch, cells, label_text(guess), risk, reason, +audit
    )
    line.priority = made.priority
    if time == time or sample_weight != 1:
        line.time, line.weight = (
            time if time == time else None,
            None if sample_weight == 1 else sample_weight,
        )
    single = learner.engine.single
    if single.evidence.size:
        line.evidence = single.evidence.tobytes()
    if wanted:
        names = learner.labels.names
        (line.probabilities,) = recording.likeliest(single.probabilities, names, probabilities)
        if probabilities:
            chances = completed(single.probabilities, single.predictions, len(names))
            made.probabilities = dict(zip(names, chances[0].tolist(), strict=True))
    record.new_rows.append(line)
    record.by_id[key, text] = line
    if event >= state.next_checkpoint:
        with state.transaction():
            state.tidy()
    return made


def replay(
    state: State,
    table: pa.Table,
    labels: pa.Array | None,
    plan: Records,
    ids: Sequence[Any] | None,
    probabilities: bool,
    explain: bool = False,
) -> Decisions:
    """`plan` is complete but for its labels."""
    keys, first = None, state.record.header.rows + 1
    if (column := state.key_column) is not None:
        keys, table = Keys.of(table[column := _spelled(column, table.column_names)]), table
        table = table.drop_columns(column)
    if labels is not None and state.aliases:
        encoded = labels.dictionary_encode(null_encoding="encode")
        distinct = as_column(list(map(state.renamed, encoded.dictionary.to_pylist())))
        labels = distinct.take(encoded.indices)
    if ids is not None:
        with state.transaction():
            decisions = _replay_by_id(state, table, keys, labels, plan, ids, probabilities)
            if not explain:
                return decisions
            lines = teaching.find_all(state, ids, keys and keys.texts())
            return replace(decisions, explanations=[reasons_of(state, x) for x in lines if x])

    plan["lasting"] = False
    truth = plan["label"] = _codes(state, labels, len(table))
    if state.recording:
        with state.transaction():
            output = _decide(state, table, keys, plan, None, probabilities)
    else:
        output = _run(state, table, keys, plan, probabilities, explain)[0]
    numbers = range(first, first + len(table))
    chances = output.probabilities
    decisions = decisions_of(state, numbers, output.predictions, truth, chances, probabilities)
    if not explain:
        return decisions
    cells = map(cells_from, cells_of_table(table, state.unstored))
    return replace(decisions, explanations=list(map(state.shared.reasons, output.evidence, cells)))


def _replay_by_id(
    state: State,
    table: pa.Table,
    keys: Keys | None,
    labels: pa.Array | None,
    plan: Records,
    ids: Sequence[Any],
    probabilities: bool,
) -> Decisions:
    record, count, texts = state.record, len(table), list(map(id_text, ids))
    if "" in texts:
        raise InputError(f"row {texts.index('') + 1:,} of these has an empty id")
    cells = cells_of_table(table, state.unstored)
    owners = keys.texts() if keys else [record.header.key] * count
    known = {(line.key, line.id): line for line in record.find_all(texts)}
    is_new = np.ones(count, bool)
    if known or len(set(texts)) < count:
        is_new = new_rows(state, list(zip(owners, texts, strict=True)), cells, known)
    record.header.ids_given = True

    truth, old = np.full(count, NO_LABEL, np.int16), np.flatnonzero(~is_new).tolist()
    if labels is not None:
        truth[is_new] = state.labels.codes(labels.filter(is_new))
    plan["label"], plan["lasting"] = truth, truth == NO_LABEL
    given = dict(zip(old, labels.take(old).to_pylist(), strict=True)) if labels and old else {}
    given = {at: label for at, label in given.items() if state.labels.find(label) != NO_LABEL}
    standing = dict(zip(known, record.labels_of(list(known.values())), strict=True))

    def line_at(index: int) -> RowLine:
        line = known.get((owners[index], texts[index])) or record.find(owners[index], texts[index])
        assert line is not None
        return line

    # A label for a row that still waits is learned in its turn, between the new rows.
    turns = [at for at in given if standing.get((owners[at], texts[at])) is None]
    teaching.prefetch(state, [known[k] for at in turns if (k := (owners[at], texts[at])) in known])
    outputs, start = [], 0
    for stop in [*turns, count]:
        if start < stop and (new := is_new[start:stop]).any():
            places = start + np.flatnonzero(new)
            some, kept = table[start:stop], [texts[start:stop], cells[start:stop]]
            if not new.all():
                some, kept = some.filter(new), [list(compress(c, new.tolist())) for c in kept]
            own = keys and keys._replace(codes=keys.codes[places])
            outputs.append(_decide(state, some, own, plan[places], kept, probabilities))
        if stop < count:
            line = line_at(stop)
            teaching.teach(state, line, record.label_of(line), given[stop])
        start = stop + 1
    for at in given.keys() - {*turns}:
        teaching.teach(state, line_at(at), standing[owners[at], texts[at]], given[at])
    for at, label in given.items():
        truth[at] = NO_LABEL if (code := state.labels.find(label)) is None else code

    output, predictions = Output.joined(outputs), np.empty(count, PREDICTION)
    again = recalled(state, old, list(map(line_at, old)), probabilities)
    predictions[is_new], predictions[old] = output.predictions, again.predictions
    decisions = decisions_of(state, ids, predictions, truth, output.probabilities, False)
    if not probabilities:
        return decisions
    chances = np.empty((count, len(decisions.labels)), np.float32)
    chances[is_new] = completed(output.probabilities, output.predictions, chances.shape[1])
    chances[old] = again.probabilities
    return replace(decisions, probabilities=chances)


def _decide(
    state: State,
    table: pa.Table,
    keys: Keys | None,
    plan: Records,
    kept: list[list[str]] | None,
    probabilities: bool,
) -> Output:
    """Decide new rows and record them. `kept` has their ids and cells, if they have ids."""
    outputs, wanted = [], probabilities or recording.keeps_probabilities(state)
    # Each key's turn has a fixed cost, so keyed rows go in larger chunks.
    size = min(_CHUNK * (16 if keys else 1), _CELLS // max(len(state.labels.names), 1))
    for start in range(0, len(table), size):
        part = slice(start, start + size)
        own = keys and keys._replace(codes=keys.codes[part])
        some, truth, state.touched = table[part], plan["label"][part].copy(), True
        ids, cells = (
            (c[part] for c in kept) if kept else (None, cells_of_table(some, state.unstored))
        )
        output, numbers = _run(state, some, own, plan[part], wanted, True)
        recording.add_rows(state, own, numbers, ids, cells, truth, output, probabilities)
        outputs.append(
            output._replace(
                probabilities=output.probabilities[:, : None if probabilities else 0].copy()
            )
        )
        state.count_in_bulk(len(some))
        state.tidy()
    return Output.joined(outputs)


def _run(
    state: State,
    table: pa.Table,
    keys: Keys | None,
    plan: Records,
    probabilities: bool,
    evidence: bool,
) -> tuple[Output, Integers]:
    header = state.record.header
    if not len(table):
        return Output.joined([]), np.arange(0)
    if keys is not None:
        header.rows += len(table)
        return run_keys(state, table, keys, plan, probabilities, evidence)
    stream = state.only()
    learner, stream.changed = stream.learner, True
    if stream.waiting:
        stream.fetch_due(len(table), np.fmax.reduce(plan["time"]), learner.pending_limit)
    try:
        output = learner.run(table, plan, None, probabilities, evidence)
    finally:
        header.rows = learner.rows
    return output, np.arange(header.rows - len(table), header.rows) + 1


def _codes(state: State, labels: pa.Array | None, count: int) -> Codes:
    return np.full(count, NO_LABEL, np.int16) if labels is None else state.labels.codes(labels)


def _stream_of(state: State, row: Mapping[Any, Any]) -> tuple[Stream, dict[Any, Any]]:
    row = dict(flattened(row))
    key = id_text(row.pop(_spelled(state.key_column, list(row))))
    state.streams.check_room([key])
    return state.streams.open(key), row


def _spelled(column: Any, names: Sequence[Any]) -> Any:
    for name in names:
        if name_key(name) == name_key(column):
            return name
    raise InputError(f"the key column {column!r} is missing")

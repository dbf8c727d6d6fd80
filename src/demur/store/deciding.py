"""Deciding rows on the record: a row that comes again keeps its decision."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from demur.core.contract import NO_LABEL, VERDICT, Integers, Records, Singles
from demur.core.decisions import REASONS, Decision, Decisions, Output, completed, decision
from demur.encoding.cells import name_key
from demur.encoding.dicts import flattened
from demur.encoding.frames import as_column
from demur.errors import InputError
from demur.store import fingerprints, teaching
from demur.store.lines import BY_REVIEW, SCHEDULED, WAITING, WITHHELD, RowLine
from demur.store.recovery import Names
from demur.store.state import State
from demur.store.streams import Stream
from demur.store.texts import cells_from, cells_of_row, cells_of_table, id_text, label_text
from demur.store.turns import Keys, run_keys
from demur.store.waiting import finite

Codes = NDArray[np.int16]

_CHUNK = 1 << 16  # Rows decided before they are recorded.
_BULK = 8  # Rows in a table cost about this much less to replay than single ones.


def decide(state: State, row: Mapping[Any, Any], id: Any, probabilities: bool) -> Decision:
    record, header = state.record, state.record.header
    if type(row) is not dict:
        row = dict(flattened(row))
    if not state.recording:
        state.begin_recording()
    if state.key_column is None:
        stream = state.streams.loaded[header.key]
    else:
        stream, row = _stream_of(state, row)
    cells = cells_of_row(row, state.unstored)
    if id is None:
        text = str(id := header.rows + 1)
        if header.ids_given and record.find(stream.key, text):
            raise InputError(f"this row's number, {id}, is another row's id. Give every row an id")
    elif not (text := id_text(id)):
        raise InputError(f"{id!r} cannot be an id: it is empty")
    elif line := record.find(stream.key, text):
        _check_same(state, [line], [cells])
        return recalled(state, [id], [line], probabilities)[0]
    else:
        header.ids_given = True

    learner, stream.changed = stream.learner, True
    time, stake = state.shared.clock.of_row(row)
    if stream.waiting:
        stream.fetch_due(1, time, learner.pending_limit)
    decided = learner.run_one(row, time, stake, probabilities)
    made = decision(id, learner.labels.names, decided)
    header.rows += 1
    event, batch = record.count_rows(1)
    guess = made[2] if made[2] is None else label_text(made[2])
    fields = guess, made[3], made[4], 1 if made[5] else 0, made.priority
    line = RowLine(event, stream.key, decided[0], text, batch, cells, *fields)
    if time == time or stake != 1:
        line.time, line.weight = time if time == time else None, None if stake == 1 else stake
    single = learner.engine.single
    if single.evidence.size:
        line.evidence = single.evidence.tobytes()
    if probabilities:
        names, verdicts = learner.labels.names, single.verdicts
        chances = completed(single.probabilities, verdicts, len(names))
        made.probabilities = dict(zip(names, chances[0].tolist(), strict=True))
        (line.probabilities,) = _kept_probabilities(chances, names)
    record.new_rows.append(line)
    record.by_id[stream.key, text] = line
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
            return _replay_by_id(state, table, keys, labels, plan, ids, probabilities)

    plan["lasting"] = False
    truth = plan["label"] = _codes(state, labels, len(table))
    if state.recording:
        with state.transaction():
            output = _decide(state, table, keys, plan, None, probabilities)
    else:
        output = _run(state, table, keys, plan, probabilities)[0]
    numbers = range(first, first + len(table))
    return _decisions(state, numbers, output.verdicts, truth, output.probabilities, probabilities)


def recalled(
    state: State, ids: Sequence[Any], lines: Sequence[RowLine], probabilities: bool = False
) -> Decisions:
    """The decisions that rows were given, with the labels that they have had since."""
    names, labels = Names(state.record), state.labels
    texts = state.record.labels_of(lines)
    codes = {text: names.guess(labels, text) for text in dict.fromkeys(texts)}
    truth = np.array([codes[text] for text in texts], np.int16)
    verdicts = names.verdicts(labels, lines)
    chances = np.full((len(lines), probabilities * len(labels.names)), np.nan, np.float32)
    for index, line in enumerate(lines if probabilities else ()):
        if line.probabilities:
            chances[index] = 0
            for text, chance in cells_from(line.probabilities.decode()).items():
                if (code := labels.find(text)) not in (None, NO_LABEL):
                    chances[index, code] += chance
    return _decisions(state, ids, verdicts, truth, chances, probabilities)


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
        is_new = _new_rows(state, list(zip(owners, texts, strict=True)), cells, known)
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
            some = table[start:stop] if new.all() else table[start:stop].filter(new)
            kept = [list(compress(part[start:stop], new.tolist())) for part in (texts, cells)]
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

    output, verdicts = Output.joined(outputs), np.empty(count, VERDICT)
    again = recalled(state, old, list(map(line_at, old)), probabilities)
    verdicts[is_new], verdicts[old] = output.verdicts, again.verdicts
    decisions = _decisions(state, ids, verdicts, truth, output.probabilities, False)
    if not probabilities:
        return decisions
    chances = np.empty((count, len(decisions.labels)), np.float32)
    chances[is_new] = completed(output.probabilities, output.verdicts, chances.shape[1])
    chances[old] = again.probabilities
    return replace(decisions, probabilities=chances)


def _new_rows(
    state: State, pairs: list[Any], cells: list[str], known: dict[Any, RowLine]
) -> NDArray[np.bool_]:
    """Which rows are the first with their key and id. The others must be the same rows again."""
    first: dict[Any, RowLine] = dict(known)
    is_new, lines, again = [], [], []
    for pair, text in zip(pairs, cells, strict=True):
        is_new.append(pair not in first)
        if is_new[-1]:
            first[pair] = RowLine(0, pair[0], 0, pair[1], 0, text, None, None, None, 0)
        else:
            lines.append(first[pair])
            again.append(text)
    _check_same(state, lines, again)
    return np.array(is_new, bool)


def _check_same(state: State, lines: Sequence[RowLine], cells: Sequence[str]) -> None:
    pairs = [(line, text) for line, text in zip(lines, cells, strict=True) if line.cells != text]
    if not pairs:
        return

    def digests(texts: Sequence[str | None], left_out: set[str]) -> list[int]:
        rows = [cells_from(text or "{}") for text in texts]
        if left_out:
            rows = [{n: c for n, c in row.items() if name_key(n) not in left_out} for row in rows]
        return fingerprints.of_rows(rows).view(np.int64).tolist()

    # Columns may have been added or dropped since the row first came.
    changed, again = state.unstored | {*map(name_key, state.added)}, [text for _, text in pairs]
    olds, news = digests([line.cells for line, _ in pairs], changed), digests(again, changed)
    wholes = digests(again, set()) if changed else news
    for (line, _), old, new, whole in zip(pairs, olds, news, wholes, strict=True):
        if new == old if line.cells else line.fingerprint in (new, whole):
            continue
        where = f"in the rows of key {line.key!r}: " * (state.key_column is not None)
        raise InputError(
            f"{where}id {line.id!r} already belongs to a row with different content. "
            "Each row needs its own id"
        )


def _decide(
    state: State,
    table: pa.Table,
    keys: Keys | None,
    plan: Records,
    kept: list[list[str]] | None,
    probabilities: bool,
) -> Output:
    """Decide new rows and record them. `kept` has their ids and cells, if they have ids."""
    outputs = []
    for start in range(0, len(table), _CHUNK) if keys is None else [0]:
        part = slice(start, start + _CHUNK if keys is None else None)
        some, truth, state.touched = table[part], plan["label"][part].copy(), True
        ids, cells = (
            (c[part] for c in kept) if kept else (None, cells_of_table(some, state.unstored))
        )
        output, numbers = _run(state, some, keys, plan[part], probabilities)
        _record(state, keys, numbers, ids, cells, truth, output)
        outputs.append(output)
        state.next_checkpoint += len(some) - len(some) // _BULK
        state.tidy()
    return Output.joined(outputs)


def _run(
    state: State, table: pa.Table, keys: Keys | None, plan: Records, probabilities: bool
) -> tuple[Output, Integers]:
    header = state.record.header
    if not len(table):
        return Output.joined([]), np.arange(0)
    if keys is not None:
        header.rows += len(table)
        return run_keys(state, table, keys, plan, probabilities, state.recording)
    stream = state.only()
    learner, stream.changed = stream.learner, True
    if stream.waiting:
        stream.fetch_due(len(table), np.fmax.reduce(plan["time"]), learner.pending_limit)
    try:
        output = learner.run(table, plan, None, probabilities, state.recording)
    finally:
        header.rows = learner.rows
    return output, np.arange(header.rows - len(table), header.rows) + 1


def _record(
    state: State,
    keys: Keys | None,
    numbers: Integers,
    ids: list[str] | None,
    cells: Any,
    truth: Codes,
    output: Output,
) -> None:
    plan, verdicts, names = output.plan, output.verdicts, state.labels.names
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
        guess=texts[verdicts["guess"]].tolist(),
        risk=finite(verdicts["risk"]),
        reason=np.array(REASONS, object)[verdicts["reason"]].tolist(),
        audit=verdicts["audit"].astype(int).tolist(),
        priority=finite(verdicts["priority"]),
        time=finite(plan["time"]),
        weight=finite(np.where(plan["stake"] == 1, np.nan, plan["stake"])),
        label=texts[np.where(truth == NO_LABEL, plan["label"], truth)].tolist(),
        delivery=np.where(plan["label"] == NO_LABEL, undelivered, delivered).tolist(),
        delay=finite(plan["delay"]),
        label_time=finite(plan["due_time"]),
        probabilities=_kept_probabilities(chances, names) if chances.size else None,
        evidence=_blobs(output.evidence) if output.evidence.size else None,
    )


_LIKELIEST = 20


def _kept_probabilities(chances: Singles, names: Sequence[Any]) -> list[bytes | None]:
    """For each row, a JSON object of its likeliest labels."""
    chances = chances[:, : len(names)]
    best = np.argsort(-chances, axis=1, kind="stable")[:, :_LIKELIEST]
    texts = np.array(list(map(label_text, names)), object)[best].tolist()
    values = np.take_along_axis(chances, best, axis=1).tolist()
    return [
        cells_of_row(dict(zip(own, some, strict=True)), ()).encode()
        if some and not np.isnan(sum(some))
        else None
        for own, some in zip(texts, values, strict=True)
    ]


def _blobs(table: Singles) -> list[bytes]:
    return np.ascontiguousarray(table).view(f"V{4 * table.shape[1]}")[:, 0].tolist()


def _decisions(
    state: State, ids: Any, verdicts: Records, truth: Codes, chances: Singles, wanted: bool
) -> Decisions:
    names = tuple(state.labels.names)
    if state.aliases:  # A model from before a merge may still guess the label that is gone.
        verdicts["guess"] = np.array([*map(state.labels.reserve, names), NO_LABEL])[
            verdicts["guess"]
        ]
    table = completed(chances, verdicts, len(names)) if wanted else None
    return Decisions(ids, names, verdicts, truth, table)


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

"""Labels that come before their rows, as they do across message queues, and wait for them."""

import json
import time as wall_clock
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from demur.core.decisions import Outcome
from demur.features.labels import label_key
from demur.features.serialization import id_text, to_json, valid
from demur.runtime.record import Record
from demur.runtime.requests import NewLabel
from demur.runtime.sources import source_of
from demur.storage.records import LABEL, HeldLabel

MAX_HELD = 100_000
"""Beyond this many, the oldest is dropped and counted as `unknown`."""


class ReleasedLabel(NewLabel, kw_only=True):
    """A held label whose row has come. It stays in its own batch, so that `undo` takes it back."""

    batch: int


def hold(record: Record, label: Any, new: NewLabel, time: float) -> Outcome:
    """Keep a label whose id no row has, within a transaction."""
    header, queries, id = record.header, record.repository.held_labels, id_text(new.id)
    # Where demur numbers the rows, no caller can know an id before its row is decided.
    if not id or (header.rows and not header.ids_given):
        return Outcome.UNKNOWN
    key, source = None if new.key is None else id_text(new.key), source_of(new)
    earlier = [line for line in queries.with_ids([id]) if line.key == key]
    if new.correct:
        drop(record, earlier)
    elif (label_key(label), source) in {
        (label_key(json.loads(x.label)), x.source) for x in earlier
    }:
        return Outcome.HELD
    event, batch = record.next_events(LABEL)
    given = source, wall_clock.time(), time if time == time else None
    by = (text and valid(str(text)) for text in (new.reviewer, new.note))
    record.repository.put([HeldLabel(event, id, key, batch, to_json(label), *given, *by)])
    header.held += 1
    if header.held > MAX_HELD:
        give_up(record, queries.oldest(1))
    return Outcome.HELD


def waiting_for(
    record: Record, keys: Sequence[str], ids: Sequence[str]
) -> dict[int, list[HeldLabel]]:
    """The labels that wait for some new rows, by the rows' positions. Each goes to one row."""
    by_id, found = defaultdict(list), {}
    for line in record.repository.held_labels.with_ids(ids):
        by_id[line.id].append(line)
    for position, (key, id) in enumerate(zip(keys, ids, strict=True)) if by_id else ():
        if own := [line for line in by_id.get(id, ()) if line.key in (None, key)]:
            found[position] = own
            by_id[id] = [line for line in by_id[id] if line not in own]
    return found


def released(line: HeldLabel) -> ReleasedLabel:
    """A held label as it was given."""
    given = {name: getattr(line, name) for name in ("key", "reviewer", "note", "source", "batch")}
    return ReleasedLabel(line.id, json.loads(line.label), **given)


def drop(record: Record, lines: Sequence[HeldLabel]) -> None:
    """Stop holding these labels."""
    record.repository.held_labels.delete(line.event for line in lines)
    record.header.held -= len(lines)


def give_up(record: Record, lines: Sequence[HeldLabel]) -> None:
    """Drop labels that will not reach a row, and count them."""
    drop(record, lines)
    record.count_outcome(Outcome.UNKNOWN, len(lines))

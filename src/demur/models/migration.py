"""A state of format 1 as a record in memory.

It has no rows' cells. Its arrays become the oldest snapshot, and its ids, decisions, labels and
encoded pending rows enter the record.
"""

import math
from typing import Any

import numpy as np

from demur.core.contract import NO_LABEL
from demur.core.decisions import REASONS
from demur.core.parts import Arrays, require, under, within
from demur.core.pending import NEVER, Entries, no_entries
from demur.features.serialization import label_text, to_json, valid
from demur.learners.base import Learner
from demur.learners.catalog import learner_named
from demur.store import checkpoints, format1
from demur.store.database import Database, Place
from demur.store.lines import SCHEDULED, WAITING, InputLine
from demur.store.record import MIGRATE
from demur.store.state import State
from demur.store.streams import checking
from demur.store.waiting import finite

_UNSCHEDULED = -2  # In place of a pending row's label.


def migrated(path: Place) -> Database:
    manifest, arrays = format1.read(path)
    with checking(path):
        shared = learner_named(manifest["learner"]).from_options(manifest["options"])
        state = State.new(shared, manifest.get("column"))
        record, header = state.record, state.record.header
        record.database.name, state.recording, state.recovers = str(path), True, False
        with state.transaction(), record.batches_from(None):
            header.outcomes = dict(manifest["outcomes"]) if state.key_column else {}
            if state.key_column:
                state.labels.restore(manifest["labels"])
            for key, (own, own_arrays) in format1.models_in(manifest, arrays):
                stream = state.streams.open(valid(key))
                stream.changed = True
                _restore(stream.learner, own, own_arrays)
                _remember(state, stream.key, stream.learner, own["ids"], own_arrays["history"])
                header.rows += stream.learner.rows
                for outcome, count in own["outcomes"].items():
                    header.outcomes[outcome] = header.outcomes.get(outcome, 0) + count
            header.rows = manifest.get("rows", header.rows)
            header.retained, header.cleared, header.ids_given = 0, header.event, True
            _keep_commands(state, manifest["metadata"])
            state.checkpoint()
            checkpoints.start_at(record, state.checkpointed)
    return record.database


def _restore(learner: Learner, manifest: dict[str, Any], arrays: Arrays) -> None:
    log = under("pending", arrays)
    rows, expired = (int(log["cursor"][0][name]) for name in ("rows", "expired"))
    counts = {"rows": rows, "ticked": rows, "awaited": len(log["entries"]), "expired": expired}
    learner.restore(manifest | {"counts": counts | {"now": math.nan, "last_time": math.nan}}, {})
    if manifest["width"] is None:
        return
    parts, memos = learner.convert_format1(under("state", arrays), log["memos"])
    learner.engine.state = learner.restore_state(learner.engine.state, parts)
    layout = {name: section.shape[1] for name, section in memos.items()}
    joined = np.hstack([np.empty((len(log["entries"]), 0)), *memos.values()]).astype(np.float32)
    learner.admit([(_pending(log, rows)._replace(memos=joined), layout)])


def _pending(log: Arrays, rows: int) -> Entries:
    old, entries = log["entries"], no_entries(len(log["entries"]), 0, 0, 0).entries
    counts = old["token_count"]
    require(
        len(log["numbers"]) == len(log["memos"]) == len(old)
        and within(counts, 0, math.inf)
        and counts.sum() == len(log["tokens"]) == len(log["weights"])
        and within(old["row"], 1, rows + 1)
        and (np.diff(old["row"]) > 0).all(),
        "the pending rows",
    )
    for name in ("row", "token_count", "guess", "risk", "reason", "audit"):
        entries[name] = old[name]
    entries["first_token"] = np.cumsum(counts) - counts
    entries["lasting"] = unscheduled = old["label"] == _UNSCHEDULED
    entries["label"] = np.where(unscheduled, NO_LABEL, old["label"])
    entries["due_row"] = np.where(unscheduled, NEVER, old["due"])
    entries[["due_time", "matures", "time", "priority", "sample_weight"]] = (
        NEVER,
        NEVER,
        np.nan,
        np.nan,
        1,
    )
    entries[["open", "asked", "awaited"]] = True
    return Entries(entries, log["numbers"], log["memos"], log["tokens"], log["weights"])


def _remember(state: State, key: str, learner: Learner, ids: list[str], history: Any) -> None:
    names = learner.labels.names
    require(
        len(history) == len(ids) == len(set(ids))
        and all(within(history[name], NO_LABEL, max(len(names), 2)) for name in ("guess", "label"))
        and within(history["reason"], 0, len(REASONS)),
        "the saved decisions",
    )
    if not ids:
        return
    texts = np.array([*map(label_text, names), None, None, None], object)
    first, batch = state.record.count_rows(len(ids), MIGRATE)
    state.record.put_rows(
        event=list(range(first, first + len(ids))),
        key=key,
        number=history["row"].tolist(),
        id=list(map(valid, ids)),
        batch=batch,
        guess=texts[history["guess"]].tolist(),
        risk=finite(history["risk"]),
        reason=np.array(REASONS, object)[history["reason"]].tolist(),
        audit=history["audit"].astype(int).tolist(),
        label=texts[history["label"]].tolist(),
        delivery=np.where(history["label"] == NO_LABEL, WAITING, SCHEDULED).tolist(),
        fingerprint=history["fingerprint"].astype(np.int64).tolist(),
    )


def _keep_commands(state: State, metadata: dict[str, Any]) -> None:
    """What the command line was told, and the files without ids that it has run."""
    if metadata.keys() & {"run", "taught"}:
        state.record.set("told", metadata.get("run", {}) | {"taught": metadata.get("taught", {})})
    runs = metadata.get("runs", [])
    lines = [InputLine(number - len(runs), to_json(run)) for number, run in enumerate(runs)]
    state.record.database.put(lines)

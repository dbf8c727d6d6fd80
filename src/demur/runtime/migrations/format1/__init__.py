"""The migration from format 1, of demur 0.1.0, which was a zip file of arrays.

It has no rows' cells. Its arrays become the oldest snapshot, and its ids, decisions, labels and
encoded pending rows enter the record.
"""

import math
from collections import Counter
from typing import Any

import numpy as np

from demur.core.contract import NO_LABEL
from demur.core.decisions import REASONS
from demur.core.parts import Arrays, require, under, within
from demur.core.pending import NEVER, Entries, no_entries
from demur.features.serialization import label_text, to_json, valid
from demur.learners.base import Learner
from demur.learners.catalog import learner_named
from demur.runtime.migrations.format1 import archive, learners
from demur.runtime.migrations.shared import input_schema, with_safe_defaults
from demur.runtime.pending_store import nullable
from demur.runtime.record import Record
from demur.runtime.state import State
from demur.runtime.streams import Stream, reporting_damage
from demur.storage.records import MIGRATE, SCHEDULED, WAITING, Header, InputDigest
from demur.storage.repository import Repository
from demur.storage.sqlite import Place

_UNSCHEDULED = -2  # In place of a pending row's label.


def migrate(path: Place) -> Repository:
    """A temporary repository with the state's contents."""
    manifest, arrays = archive.read(path)
    with reporting_damage(path):
        options = with_safe_defaults(manifest["options"])
        learner = learner_named(manifest["learner"]).from_options(options)
        header = Header(learner.name, manifest.get("column"))
        record = Record.of(Repository.new(header, learner.options, str(path)))
        state, header = State(record, learner), record.header
        state.recording = state.has_file = True
        with state.transaction(), record.batches_from(None):
            outcomes = Counter[str]()
            if state.key_column:
                state.labels.restore(manifest["labels"])
                outcomes.update(manifest["outcomes"])
            for key, (own, own_arrays) in archive.models_in(manifest, arrays):
                stream = state.streams.open(valid(key))
                stream.changed = True
                _restore(stream.learner, own, own_arrays)
                _add_decisions(record, stream, own["ids"], own_arrays["history"])
                header.rows += stream.learner.rows
                outcomes.update(own["outcomes"])
            header.rows, header.outcomes = manifest.get("rows", header.rows), dict(outcomes)
            header.retained, header.cleared, header.ids_given = 0, header.event, True
            if header.rows:
                learner.clock.restore_format2(None, ())
            _add_metadata(record.repository, manifest["metadata"])
            state.checkpoint_as_oldest()
    return record.repository


def _restore(learner: Learner, manifest: dict[str, Any], arrays: Arrays) -> None:
    log = under("pending", arrays)
    rows, expired = (int(log["cursor"][0][name]) for name in ("rows", "expired"))
    counts = {"rows": rows, "ticked": rows, "awaited": len(log["entries"]), "expired": expired}
    learner.restore(manifest | {"counts": counts | {"now": math.nan, "last_time": math.nan}}, {})
    if manifest["width"] is None:
        return
    parts, memos = learners.converted(learner, under("state", arrays), log["memos"])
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
    entries[["due_time", "matures"]] = NEVER
    entries[["time", "priority"]] = np.nan
    entries[["sample_weight", "open", "asked", "awaited"]] = 1
    return Entries(entries, log["numbers"], log["memos"], log["tokens"], log["weights"])


def _add_decisions(record: Record, stream: Stream, ids: list[str], history: Any) -> None:
    names = stream.learner.labels.names
    require(
        len(history) == len(ids) == len(set(ids))
        and all(within(history[name], NO_LABEL, max(len(names), 2)) for name in ("guess", "label"))
        and within(history["reason"], 0, len(REASONS)),
        "the saved decisions",
    )
    if not ids:
        return
    texts = np.array([*map(label_text, names), None, None, None], object)
    record.add_rows(
        MIGRATE,
        len(ids),
        key=stream.key,
        number=history["row"].tolist(),
        id=list(map(valid, ids)),
        guess=texts[history["guess"]].tolist(),
        risk=nullable(history["risk"]),
        reason=np.array(REASONS, object)[history["reason"]].tolist(),
        audit=history["audit"].astype(int).tolist(),
        label=texts[history["label"]].tolist(),
        delivery=np.where(history["label"] == NO_LABEL, WAITING, SCHEDULED).tolist(),
        fingerprint=history["fingerprint"].astype(np.int64).tolist(),
    )


def _add_metadata(repository: Repository, metadata: dict[str, Any]) -> None:
    """What the command line was told, and the files without ids that it has run."""
    told = metadata.get("run", {}) | {"taught": metadata.get("taught", {})}
    input_schema(told).store_in(repository)
    runs = metadata.get("runs", [])
    repository.put([InputDigest(at, to_json(run)) for at, run in enumerate(runs, -len(runs))])

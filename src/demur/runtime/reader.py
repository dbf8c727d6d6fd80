"""Reading a state: its rows, decisions, labels and batches. Nothing here changes it."""

import json
import math
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from demur.core.contract import NO_LABEL
from demur.core.decisions import Decisions
from demur.errors import InputError
from demur.features.labels import Labels, label_key
from demur.features.serialization import cells_from, id_text
from demur.features.times import seconds_in
from demur.features.zones import Zone, zone_named
from demur.learners.options import visible
from demur.runtime import explaining, exporting, migrations, timeline
from demur.runtime.cursors import Cursors
from demur.runtime.label_codes import stored_labels
from demur.runtime.lookup import UnknownId, find_row, find_rows
from demur.runtime.recall import recalled
from demur.runtime.record import Record, learner_options
from demur.runtime.requests import REVIEW_NAME, SERVED_RELEARNING_LIMIT
from demur.runtime.reviews import Reviews
from demur.runtime.schema import InputSchema
from demur.storage.locations import Location, locate
from demur.storage.mailbox import Mailbox
from demur.storage.records import (
    REVIEW_ACTION,
    SET,
    StoredBatch,
    StoredLabel,
    StoredReview,
    StoredRow,
    Verdict,
)
from demur.storage.sqlite import Place

if TYPE_CHECKING:
    from demur.learners.base import Learner

_LIKELIEST = 3
_RECENT_ROWS, _RECENT_FILES = 20, 10
_UNDO_SECONDS = 3600  # For which a reviewer may take a label back.


class RecordReader:
    """One consistent view of a state. It loads no model, and Numba only to explain a decision.

    Parameters
    ----------
    learner, summaries
        Those of a state that is open, which are newer than its latest checkpoint.
    """

    def __init__(
        self,
        record: Record,
        learner: "Learner | None" = None,
        summaries: Callable[[], dict[str, dict[str, Any]]] | None = None,
    ) -> None:
        self.record, self.header, self._summaries = record, record.header, summaries
        if learner is not None:
            self._learner, self.labels = learner, learner.labels

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The learner's options and the state's own settings, without the secret ones."""
        return visible(self.record.settings())

    @cached_property
    def options(self) -> dict[str, Any]:
        """The learner's options, without the secret ones."""
        return learner_options(self.settings)

    @cached_property
    def labels(self) -> Labels:
        """The labels of all keys."""
        return stored_labels(self.header)

    @cached_property
    def schema(self) -> InputSchema:
        return InputSchema.stored_in(self.record.repository)

    @cached_property
    def reviews(self) -> Reviews:
        """The skips, notes and second opinions."""
        return Reviews(self.record)

    @cached_property
    def zone(self) -> Zone:
        """The state's time zone."""
        first = (self.header.clock.get("zones") or ["UTC"])[0]
        return zone_named(self.options.get("timezone") or first)

    @cached_property
    def first_young(self) -> int:
        """The event before which silence stands for a row's label. It is 0 if none is assumed."""
        repository, after = self.record.repository, self.options.get("after")
        if not after or math.isnan(now := timeline.stream_time(repository)):
            return 0
        mature, events = now - seconds_in(after), range(self.header.event + 1)
        return bisect_left(events, True, key=lambda x: timeline.time_at(repository, x) > mature)

    @cached_property
    def _learner(self) -> "Learner":
        from demur.learners.catalog import learner_named

        learner = learner_named(self.header.learner).from_options(self.options)
        if self.header.labels:
            learner.restore_labels(self.header.labels)
        return learner

    @property
    def is_checkpointed(self) -> bool:
        """Whether `summaries` are current. They lag while a writer works, or if it was killed."""
        latest = self.record.repository.checkpoints.all()[-1]
        return self._summaries is not None or latest.event == self.header.event

    @property
    def has_room_for_a_label(self) -> bool:
        """Whether the learner can take one more label."""
        return bool(self.header.key_column) or len(self.labels.names) < self._learner.labels.limit

    def is_declared(self, label: Any) -> bool:
        """Whether a label that the state has met may still be given."""
        return label_key(label) not in self._removed_labels

    @cached_property
    def _removed_labels(self) -> set[str | None]:
        settings = self.record.settings()
        removed, listed = (settings.get(name) or () for name in ("removed_labels", "labels"))
        return {*map(label_key, removed)} - {*map(label_key, listed)}

    def summaries(self) -> dict[str, dict[str, Any]]:
        """What each key's learner says of itself."""
        if self._summaries is None:
            return self.record.repository.checkpoints.summaries()
        return self._summaries()

    @cached_property
    def cursors(self) -> Cursors:
        """The cursors of the feed of verdicts."""
        return Cursors(self.record)

    @property
    def mailbox(self) -> Mailbox:
        """The changes that commands have left for a server."""
        return Mailbox(self.record.repository.connector)

    def document(self, name: str) -> Any:
        """A JSON value that a front end keeps in the state, or None."""
        return self.record.repository.documents.get(name)

    def find(self, id: Any, key: Any = None) -> StoredRow:
        """The row that has an id."""
        if (row := find_row(self.record, id, key)) is None:
            raise UnknownId.of(id)
        return row

    def has_row(self, id: Any, key: str) -> bool:
        """Whether a key has a row with this id."""
        return self.record.find(key, id_text(id)) is not None

    def has_id(self, id: Any) -> bool:
        """Whether any key has a row with this id."""
        return bool(self.record.find_all([id_text(id)]))

    def rows_at(self, events: Sequence[int]) -> list[StoredRow]:
        """The rows with these events, in the same order."""
        return self.record.repository.rows.at(events)

    def recall(self, ids: Sequence[Any], keys: Sequence[Any] | None = None) -> Decisions:
        """The decisions that the rows with these ids were given."""
        rows = find_rows(self.record, ids, keys)
        if None in rows:
            raise UnknownId.of(ids[rows.index(None)])
        return recalled(self.record, self.labels, ids, [row for row in rows if row])

    def decisions(self, rows: Sequence[StoredRow], probabilities: bool = False) -> Decisions:
        """The decisions that these rows were given."""
        return recalled(self.record, self.labels, [row.id for row in rows], rows, probabilities)

    def typed(self, text: str | None) -> Any:
        """A stored label in the type that it first had."""
        code = None if text is None else self.labels.find(text)
        return text if code is None or code == NO_LABEL else self.labels.names[code]

    def labels_of(self, row: StoredRow) -> list[StoredLabel]:
        """The labels that were given after a row, in order."""
        return self.record.repository.labels.of_rows([row.event])

    def waiting(self, audits: bool) -> list[int]:
        """The events of the audits, or else abstentions, that await review."""
        queries = self.record.repository.replaced_decisions
        return queries.waiting(self.header.remembered, self.header.cleared, audits)

    def verdicts(self, after: int, count: int) -> list[Verdict]:
        """The first entries of the feed of verdicts after an event."""
        return self.record.repository.verdicts.first(count, after)

    def held_labels(self, count: int) -> list[dict[str, Any]]:
        """The labels that have waited longest for their rows, as JSON values."""
        return [
            {"id": x.id, "key": x.key, "label": json.loads(x.label), "source": x.source}
            | {"at": iso(x.given_at)}
            for x in self.record.repository.held_labels.oldest(count)
        ]

    def typed_action(self, text: str | None) -> Any:
        """A stored action as callers give it."""
        return REVIEW_NAME if text == REVIEW_ACTION else self.typed(text)

    def unlearned_corrections(self, after: int) -> int:
        """How many corrections after an event came too late for the old label to be unlearned."""
        corrections = self.record.repository.labels.corrections(after)
        return sum(not (label.relearned or label.outranks) for label in corrections)

    def undoable(self, row: StoredRow, reviewer: str) -> StoredLabel | StoredReview | None:
        """A reviewer's recent second opinion on a row, or their recent label if it has no other."""
        earliest, labels = time.time() - _UNDO_SECONDS, self.labels_of(row)
        if len(labels) != 1 or labels[0].replaced:
            return None
        if (second := self.reviews.second_opinion(row)) and second.reviewer == reviewer:
            return second if second.at >= earliest else None
        oldest = self.record.repository.checkpoints.all()[0].event
        is_relearned = labels[0].event > max(self.header.event - SERVED_RELEARNING_LIMIT, oldest)
        is_own = labels[0].reviewer == reviewer and labels[0].given_at >= earliest
        return labels[0] if is_own and is_relearned else None

    def time_of(self, row: StoredRow) -> float:
        """A row's time, or else when its batch began."""
        if row.time is None and (batch := self.record.repository.batches.numbered(row.batch)):
            return batch.at
        return row.time or 0.0

    def recent_columns(self) -> list[str]:
        """The columns of the latest rows."""
        rows = self.record.repository.rows.latest(_RECENT_ROWS, self.header.cleared)
        return list(dict.fromkeys(name for row in rows for name in cells_from(row.cells or "{}")))

    def label_file_counts(self, other_source: str) -> Counter[str]:
        """How often the latest files of labels gave each label."""
        repository, counts = self.record.repository, Counter[str]()
        for batch in repository.batches.latest_label_files(other_source, _RECENT_FILES):
            counts.update(repository.labels.counts_in(batch))
        return counts

    def batches(self, until: int, count: int) -> list[StoredBatch]:
        """The last batches up to a number, newest first."""
        return self.record.repository.batches.up_to(until, count)

    def reasons(self, row: StoredRow) -> list[dict[str, Any]]:
        """What moved a row's decision most."""
        if row.cells is None:
            return []
        labels = self._key_labels(row.key) if self.header.key_column else self.labels.names
        return self._learner.reasons(explaining.evidence_of(row), cells_from(row.cells), labels)

    def _key_labels(self, key: str) -> list[Any]:
        """A key's labels in the order of its own codes. A stored summary may lack the newest."""
        if self._summaries is None:
            summary = self.record.repository.checkpoints.summary(key)
        else:
            summary = self._open_summaries.get(key, {})
        return summary["labels"]["names"] if summary else []

    @cached_property
    def _open_summaries(self) -> dict[str, dict[str, Any]]:
        return self.summaries()

    def explain(self, row: StoredRow, similar: bool = True) -> dict[str, Any]:
        """A row's decision as it was made, with what lay behind it, as JSON values."""
        decision, reasons = self.decisions([row], probabilities=True)[0], self.reasons(row)
        likeliest = sorted((decision.probabilities or {}).items(), key=lambda pair: -pair[1])
        columns = [reason["column"] for reason in reasons]
        return {
            **dict(zip(decision._fields, decision, strict=True)),
            **({"key": row.key} if self.header.key_column else {}),
            "priority": decision.priority,
            "label": self.record.current_labels([row])[0],
            "action": self.typed_action(self.record.action_of(row)),
            "cells": None if row.cells is None else cells_from(row.cells),
            "likeliest": [
                {"label": x, "probability": p} for x, p in likeliest[:_LIKELIEST] if p > 0
            ],
            "reasons": reasons,
            "similar": (
                explaining.similar_rows(self.record, self.options, row, columns)
                if similar and row.cells
                else []
            ),
        }

    def log(self) -> list[dict[str, Any]]:
        """The batches of rows, labels and settings, oldest first."""
        return list(map(self.describe, self.record.repository.batches.all()))

    def describe(self, batch: StoredBatch) -> dict[str, Any]:
        """A batch as JSON values."""
        found = {
            "batch": batch.batch,
            "kind": batch.kind,
            "at": iso(batch.at),
            "source": batch.source,
            "count": batch.count,
            "undone": bool(batch.undone),
        }
        if batch.kind == SET:
            changes = self.record.repository.settings_changes()
            own = (json.loads(each.changes) for each in changes if each.batch == batch.batch)
            found["changes"] = visible({name: value for x in own for name, value in x.items()})
        return found

    def tables(self) -> Iterator[pa.Table]:
        """The rows with their decisions and labels, in tables of one schema."""
        return exporting.tables(self.record)


def iso(seconds: float) -> str:
    """A time in ISO 8601, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def require_state(location: Location) -> None:
    """Refuse a path at which there is no state."""
    if not location.exists():
        raise InputError(f"there is no state at {location.name}. `demur run --state` makes one")


@contextmanager
def reading(path: Place | Location) -> Iterator[RecordReader]:
    """A state as it is now. Another program may be writing to it."""
    require_state(location := locate(path))
    repository = migrations.open_for_reading(location)
    with closing(repository.connector):
        yield RecordReader(Record.of(repository))

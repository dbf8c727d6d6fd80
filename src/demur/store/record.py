"""The facts of a state's life: its rows, decisions, labels and settings, in order.

Single rows and labels gather in memory, and look-ups fall through to the database.
"""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import msgspec

from demur.features.serialization import to_json, valid
from demur.store.database import Database, damaged
from demur.store.lines import BatchLine, CheckpointLine, LabelLine, MetaLine, RowLine, SettingsLine

DEFAULTS: dict[str, Any] = {"keep": 1_000_000, "added": []}
"""The settings that are not the learner's: the retention limit, and the columns added later."""
RUN, LABEL, CORRECT, SET, FORGET, MIGRATE = "run", "label", "correct", "set", "forget", "migrate"
"""Kinds of batch."""
_RESUMED = 500  # The latest batches, among which a source's own are sought.


class Header(msgspec.Struct):
    """What a state is, and its running counts."""

    learner: str
    key_column: str | None = None
    key: str = ""
    """That of its one model, if it has no key column."""
    event: int = 0
    rows: int = 0
    remembered: int = 0
    retained: int = 0
    """Rows that still have their cells. They all come after the event `cleared`."""
    cleared: int = 0
    ids_given: bool = False
    labels: dict[str, Any] | None = None
    """Those of all keys."""
    aliases: list[tuple[str, Any]] = []
    """Labels that were renamed, each with its new name."""
    time_format: str | None = None
    """That of a state from 0.2.0, as given or as its first times settled it."""
    clock: dict[str, Any] | None = None
    """All that the rows have settled of times and weights."""
    outcomes: dict[str, int] = {}


def options_in(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in DEFAULTS}


class Record:
    def __init__(self, header: Header, options: dict[str, Any] | None = None) -> None:
        """A new record, whose database is made when it is first needed."""
        self.header, self._first_options = header, options
        self.source: str | None = None
        self.new_rows: list[RowLine] = []
        self.new_labels: list[LabelLine] = []
        self.by_id: dict[tuple[str, str], RowLine] = {}
        self.labelled: dict[int, str] = {}  # The labels in `new_labels`, by their row's event.
        self._batches: dict[str, BatchLine] = {}  # Those being added to, by kind.
        self._stored_rows = header.remembered > 0
        self._unstored_ids: set[str] = set()

    @classmethod
    def of(cls, database: Database) -> "Record":
        record = cls(Header(""))
        record.database = database
        record.revert()
        return record

    @cached_property
    def database(self) -> Database:
        database = Database.new()
        database.put([SettingsLine(0, 0, to_json(self._first_options))])
        database.put([CheckpointLine(0, 0)])
        database.put([MetaLine("header", to_json(msgspec.structs.asdict(self.header)))])
        return database

    def revert(self) -> None:
        """Drop what the database does not hold."""
        try:
            header = msgspec.convert(self.get("header"), Header)
        except ValueError as error:
            raise damaged(self.database.name, error) from None
        source = self.source
        Record.__init__(self, header)
        self.source = source

    def flush(self) -> None:
        database = self.database
        database.put(self.new_rows)
        database.put(self.new_labels)
        database.put(list(self._batches.values()))
        self.set("header", msgspec.structs.asdict(self.header))
        self._stored_rows = self.header.remembered > 0
        self.new_rows, self.new_labels, self.by_id, self.labelled = [], [], {}, {}
        self._unstored_ids = set()

    def get(self, name: str) -> Any:
        found = self.database.select(MetaLine, "WHERE name = ?", name)
        return json.loads(found[0].value) if found else None

    def set(self, name: str, value: Any) -> None:
        self.database.put([MetaLine(name, to_json(value))])

    def settings(self, event: float = float("inf")) -> dict[str, Any]:
        """The learner's options as they stood at an event, and the state's own settings."""
        settings = dict(DEFAULTS)
        for line in self.database.select(SettingsLine, "WHERE event <= ? ORDER BY event", event):
            settings |= json.loads(line.changes)
        return settings

    @contextmanager
    def batches_from(self, source: str | None) -> Iterator[None]:
        """What is added meanwhile forms batches of its own, one for each kind."""
        self.end_batches()
        before, self.source = self.source, source and valid(source)
        try:
            yield
            self.end_batches()
        finally:
            self.source = before

    def resume_batches(self, source: str, span: float) -> None:
        """What is added from now on joins this source's batches, until they are `span` s old."""
        source, since = valid(source), time.time() - span
        if source != self.source or min((x.at for x in self._batches.values()), default=0) < since:
            self.end_batches()
            recent = f"WHERE batch > (SELECT max(batch) - {_RESUMED} FROM batches) AND source = ?"
            lines = self.database.select(BatchLine, f"{recent} AND at >= ?", source, since)
            self.source, self._batches = source, {x.kind: x for x in lines if not x.undone}

    def end_batches(self) -> None:
        self.database.put(list(self._batches.values()))
        self._batches = {}

    def batch(self, kind: str) -> BatchLine:
        """The one that the next event of this kind joins."""
        if kind not in self._batches:
            last = self.database.value("SELECT max(batch) FROM batches") or 0
            number = 1 + max([last, *(line.batch for line in self._batches.values())])
            first = self.header.event + 1
            self._batches[kind] = BatchLine(number, kind, self.source, time.time(), first)
        return self._batches[kind]

    def count_rows(self, count: int, kind: str = RUN) -> tuple[int, int]:
        """Book rows that are about to be added. Gives the first one's event, and their batch."""
        header, batch = self.header, self._batches.get(kind) or self.batch(kind)
        batch.count += count
        header.event += count
        header.remembered += count
        header.retained += count
        return header.event - count + 1, batch.batch

    def count_event(self, kind: str) -> tuple[int, int]:
        """The same for one label or change of settings."""
        batch = self._batches.get(kind) or self.batch(kind)
        batch.count += 1
        self.header.event += 1
        return self.header.event, batch.batch

    def put_rows(self, **columns: Any) -> None:
        self.database.put_columns(RowLine, **columns)
        self._stored_rows, self._unstored_ids = True, set()

    def expect(self, ids: Sequence[str]) -> None:
        """Look these up together, so that `find` needs no query for any that is new."""
        stored = self.database.select_among(RowLine, "WHERE id IN ({})", ids)
        self._unstored_ids = {*ids}.difference(line.id for line in stored)

    def find(self, key: str, id: str) -> RowLine | None:
        line = self.by_id.get((key, id))
        if line is None and self._stored_rows and id not in self._unstored_ids:
            found = self.database.select(RowLine, "WHERE id = ? AND key = ?", id, key)
            return found[0] if found else None
        return line

    def find_all(self, ids: Sequence[str]) -> list[RowLine]:
        """The rows of any key that have these ids."""
        distinct = dict.fromkeys(ids) if self._stored_rows or self.new_rows else {}
        lines = [line for line in self.new_rows if line.id in distinct]
        return lines + self.database.select_among(RowLine, "WHERE id IN ({})", list(distinct))

    def label_of(self, row: RowLine | None) -> str | None:
        """The one that stands."""
        if row is None:
            return None
        if row.event in self.labelled or (row.key, row.id) in self.by_id:
            return self.labelled.get(row.event, row.label)
        return self.labels_of([row])[0]

    def labels_of(self, rows: Sequence[RowLine]) -> list[str | None]:
        later = {line.row: line.label for line in self.label_lines([row.event for row in rows])}
        return [self.labelled.get(row.event) or later.get(row.event, row.label) for row in rows]

    def label_lines(self, rows: Sequence[int]) -> list[LabelLine]:
        """Those in the database for the rows with these events, each row's in order."""
        return self.database.select_among(LabelLine, "WHERE row IN ({}) ORDER BY event", rows)

    def checkpoints(self) -> list[CheckpointLine]:
        lines = self.database.select(CheckpointLine, "ORDER BY event")
        if not lines:
            raise damaged(self.database.name, "it has no checkpoint")
        return lines

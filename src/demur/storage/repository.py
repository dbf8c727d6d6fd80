"""The repository: every query on a state's database, grouped by what it is about."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Self

import msgspec

from demur.errors import InputError
from demur.features.serialization import to_json
from demur.storage.actions import ActionQueries
from demur.storage.batches import BatchQueries
from demur.storage.checkpoints import CheckpointQueries
from demur.storage.connector import Connector, R, damaged
from demur.storage.documents import Documents
from demur.storage.held_labels import HeldLabelQueries
from demur.storage.labels import LabelQueries
from demur.storage.pending import PendingQueries
from demur.storage.records import (
    LAST_EVENT,
    RECORD_TYPES,
    Checkpoint,
    Header,
    HeldLabel,
    SettingsChange,
    StoredRecord,
)
from demur.storage.replaced_decisions import ReplacedDecisionQueries
from demur.storage.reviews import ReviewQueries
from demur.storage.rows import RowQueries
from demur.storage.sqlite import SqliteConnector
from demur.storage.verdicts import VerdictQueries


class Repository:
    """One state's data. Its queries run on any `Connector`."""

    def __init__(self, connector: Connector) -> None:
        self.connector, self.name = connector, connector.name
        self.documents = Documents(connector)
        self.rows = RowQueries(connector)
        self.replaced_decisions = ReplacedDecisionQueries(connector)
        self.labels = LabelQueries(connector)
        self.reviews = ReviewQueries(connector)
        self.held_labels = HeldLabelQueries(connector)
        self.actions = ActionQueries(connector)
        self.verdicts = VerdictQueries(connector)
        self.batches = BatchQueries(connector)
        self.pending = PendingQueries(connector)
        self.checkpoints = CheckpointQueries(connector, self.documents)

    @classmethod
    def new(cls, header: Header, options: dict[str, Any], name: str = "the model") -> Self:
        """A temporary repository for a model that has decided nothing."""
        repository = cls(SqliteConnector.new(name))
        repository.put([SettingsChange(0, 0, to_json(options))])
        repository.put([Checkpoint(0, 0)])
        repository.put_header(header)
        return repository

    def copy(self) -> Self:
        """A temporary repository with the same contents."""
        return type(self)(SqliteConnector.copy_of(self.connector))

    def put(self, records: Sequence[StoredRecord]) -> None:
        """Store records of one type, replacing those with the same primary key."""
        self.connector.put(records)

    def pages(self, kind: type[R]) -> Iterator[list[R]]:
        """All records of a type that has events, a page at a time. They may be stored again."""
        return self.connector.pages(kind)

    def header(self) -> Header:
        """The state's identity and counts."""
        try:
            return msgspec.convert(self.documents.get("header"), Header)
        except InputError:  # Such as a lost connection, which is no damage.
            raise
        except ValueError as error:
            raise damaged(self.name, error) from None

    def put_header(self, header: Header) -> None:
        """Store the state's identity and counts."""
        self.documents.put("header", msgspec.structs.asdict(header))

    def settings_changes(self) -> list[SettingsChange]:
        """Every change of settings, in order. The first has all options."""
        return self.connector.select(SettingsChange, "ORDER BY event")

    def settings(self, event: int = LAST_EVENT) -> dict[str, Any]:
        """The settings as they were after an event."""
        changes = (json.loads(x.changes) for x in self.settings_changes() if x.event <= event)
        return {name: value for change in changes for name, value in change.items()}

    def delete_settings(self, batch: int) -> None:
        """Delete a batch's changes of settings."""
        self.connector.execute("DELETE FROM settings WHERE batch = ?", batch)

    def batch_sizes(self) -> dict[int, int]:
        """How many rows, labels, actions and changes of settings each batch now has."""
        tables = ("inputs", "labels", "held_labels", "actions", "settings")
        events = " UNION ALL ".join(f"SELECT batch FROM {table}" for table in tables)
        query = f"SELECT batch, count(*) FROM ({events}) AS events GROUP BY batch"
        return dict(self.connector.execute(query))

    def copy_of_key(self, key: str) -> "Repository":
        """A temporary repository with one key's records, and those that belong to no key."""
        copy = SqliteConnector.new(self.name)
        for kind in RECORD_TYPES:
            if "key" not in kind.__struct_fields__ or kind is HeldLabel:
                copy.put(self.connector.select(kind))
            elif kind.table != "pending":
                copy.put(self.connector.select(kind, "WHERE key = ?", key))
        copy_pending(self.connector, copy, key)
        copy.execute("DELETE FROM input_digests")
        return Repository(copy)


def copy_pending(
    source: Connector, target: Connector, key: str | None = None, line: str = "line"
) -> None:
    """Copy the pending rows of one key or of all. The source's column `line` orders them."""
    columns = "key, number, opened, closed, awaited, due_row, due_time, layout, data, checksum"
    query = f"SELECT {line}, {columns} FROM pending WHERE {line} > ? AND key = coalesce(?, key)"
    statement, last = f"INSERT INTO pending ({columns}) VALUES ({','.join('?' * 10)})", -1
    while lines := source.execute(f"{query} ORDER BY {line} LIMIT 10000", last, key):
        target.execute_many(statement, (cells[1:] for cells in lines))
        last = lines[-1][0]

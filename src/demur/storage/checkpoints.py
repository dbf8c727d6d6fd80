"""Queries on checkpoints, and on the snapshots and summaries that belong to them."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

from demur.core.parts import SEALED
from demur.features.serialization import to_json
from demur.storage.connector import Connector, damaged
from demur.storage.documents import Documents
from demur.storage.pending import LATEST_CHECKPOINT
from demur.storage.records import LAST_EVENT, Checkpoint, SnapshotPiece, StoredSummary

_PIECES = "SELECT key, event, part, piece FROM snapshots"
_LATEST = f"SELECT max(event) FROM snapshots WHERE key = ? AND event <= {LATEST_CHECKPOINT}"
_SWEEP = "sweep"  # A document: the spans between checkpoints that may hold obsolete lines.


class CheckpointQueries:
    """The checkpoints of a state."""

    def __init__(self, connector: Connector, documents: Documents) -> None:
        self._db, self._documents = connector, documents

    def all(self) -> list[Checkpoint]:
        """Every checkpoint, oldest first. There is always one."""
        if not (found := self._db.select(Checkpoint, "ORDER BY event")):
            raise damaged(self._db.name, "it has no checkpoint")
        return found

    def before(self, event: float) -> Checkpoint:
        """The latest checkpoint that has not seen an event, or else the oldest."""
        found = self.all()
        return next((each for each in reversed(found) if each.event < event), found[0])

    def snapshot(self, key: str) -> dict[str, bytes]:
        """The parts of a key's model at the latest checkpoint. There are none for a new key."""
        clause, pieces = f"WHERE key = ? AND event = ({_LATEST}) ORDER BY piece", defaultdict(list)
        for piece in self._db.select(SnapshotPiece, clause, key, key):
            pieces[piece.part].append(piece.data)
        clause = f"WHERE key = ? AND part = ? AND event = ({_LATEST} AND part = ?) ORDER BY piece"
        for part in self.sealed_parts(key) - pieces.keys():
            for piece in self._db.select(SnapshotPiece, clause, key, part, key, part):
                pieces[part].append(piece.data)
        if not pieces and self._db.value("SELECT 1 FROM summaries WHERE key = ?", key):
            raise damaged(self._db.name, "a snapshot is missing")
        return {part: b"".join(pieces.pop(part)) for part in list(pieces)}

    def sealed_parts(self, key: str) -> set[str]:
        """The sealed parts of a key's latest snapshot. Each is stored with the first to have it."""
        return self._listed_sealed_parts(f"AND event = ({_LATEST})", key, key)

    def _listed_sealed_parts(self, condition: str, *values: Any) -> set[str]:
        clause = f"WHERE key = ? AND part = 'manifest' {condition}"
        manifests = self._db.select(SnapshotPiece, clause, *values)
        return {x for each in manifests for x in json.loads(each.data)["parts"] if SEALED in x}

    def pieces_of(self, part: str) -> list[SnapshotPiece]:
        """One part of every snapshot."""
        return self._db.select(SnapshotPiece, "WHERE part = ?", part)

    def summaries(self) -> dict[str, dict[str, Any]]:
        """Each key's summary at the latest checkpoint."""
        return {line.key: json.loads(line.summary) for line in self._db.select(StoredSummary)}

    def summary(self, key: str) -> dict[str, Any]:
        """One key's summary at the latest checkpoint. It is empty if there is none."""
        found = self._db.select(StoredSummary, "WHERE key = ?", key)
        return json.loads(found[0].summary) if found else {}

    def put_summary(self, key: str, summary: dict[str, Any]) -> None:
        """Store a key's summary."""
        self._db.put([StoredSummary(key, to_json(summary))])

    def delete_key(self, key: str) -> None:
        """Delete all that was derived from a key's rows."""
        for table in ("snapshots", "summaries", "pending"):
            self._db.execute(f"DELETE FROM {table} WHERE key = ?", key)

    def keep_only(self, events: Collection[int]) -> None:
        """Delete the other checkpoints, and leave what only they needed to `sweep`."""
        dropped, spans = {each.event for each in self.all()} - {*events}, []
        self._db.execute_many("DELETE FROM checkpoints WHERE event = ?", zip(dropped))
        for start, stop in pairwise([-1, *sorted(events)]):
            if between := [event for event in dropped if start < event < stop]:
                spans.append([start, min(between), stop])
        if spans:
            self._documents.put(_SWEEP, spans)

    def drop_before(self, event: int) -> None:
        """Make a checkpoint the oldest, and leave what only the older ones needed to `sweep`."""
        self.keep_only([each.event for each in self.all() if each.event >= event])

    def keys_after(self, event: int) -> list[str]:
        """The keys that have a snapshot after an event."""
        return self._db.column("SELECT DISTINCT key FROM snapshots WHERE event > ?", event)

    def rewind(self, event: int, keys: Sequence[str]) -> None:
        """Drop the checkpoints after one, and leave their lines to `discarding`.

        `keys` are the `keys_after` it. One that still has a snapshot keeps its later summary until
        the next checkpoint, since a key without a summary would be taken for a new one.
        """
        earlier = "SELECT 1 FROM snapshots WHERE key = ? AND event <= ?"
        statement = f"DELETE FROM summaries WHERE key = ? AND NOT EXISTS ({earlier})"
        self._db.execute_many(statement, [(key, key, event) for key in keys])
        self._db.execute("DELETE FROM checkpoints WHERE event > ?", event)

    def discard_unfinished(self) -> None:
        """Delete what was written for a checkpoint that does not exist, and finish any sweep."""
        for _ in self.discarding(LAST_EVENT):
            pass

    def discarding(self, step: int) -> Iterator[None]:
        """`discard_unfinished`, pausing after every `step` lines."""
        execute, value, event = self._db.execute, self._db.value, self.all()[-1].event
        yield from self._delete_pieces(execute(f"{_PIECES} WHERE event > ?", event))
        # Lines are in the order of their checkpoints, so this reads only those that it deletes.
        last = "SELECT line FROM pending WHERE line = (SELECT max(line) FROM pending)"
        while top := value(f"{last} AND opened > ?", event):
            execute("DELETE FROM pending WHERE line > ? AND opened > ?", top - step, event)
            yield
        closed = "SELECT line FROM pending WHERE closed > ? LIMIT ?"
        while value(closed, event, 1):
            execute(f"UPDATE pending SET closed = NULL WHERE line IN ({closed})", event, step)
            yield
        yield from self.sweep(step)

    def sweep(self, step: int, keys: Sequence[str] | None = None) -> Iterator[None]:
        """Delete what only dropped checkpoints needed, pausing after every `step` lines.

        With `keys`, only their snapshots are looked at.
        """
        if not (spans := self._documents.get(_SWEEP)):
            return
        if keys is None:
            keys = self._db.column("SELECT key FROM summaries")
        following = "SELECT min(closed) FROM pending WHERE closed > ? AND closed <= ?"
        for start, closed, stop in spans:
            while (closed := self._db.value(following, closed, stop)) is not None:
                yield from self._sweep_pending(start, closed, step)
            for key in keys:
                yield from self._sweep_snapshots(key, start, stop)
        self._documents.put(_SWEEP, [])

    def _sweep_snapshots(self, key: str, start: int, stop: int) -> Iterator[None]:
        superseded = (
            f"{_PIECES} WHERE key = ? AND event > ? "
            "AND event < (SELECT max(event) FROM snapshots WHERE key = ? AND event <= ?)"
        )
        pieces = self._db.execute(superseded, key, start, key, stop)
        yield from self._delete_pieces([piece for piece in pieces if SEALED not in piece[2]])
        # A sealed part may be older than the span, and stays while any manifest lists it.
        older = f"{_PIECES} WHERE key = ? AND event < ?"
        if sealed := [piece for piece in self._db.execute(older, key, stop) if SEALED in piece[2]]:
            listed = self._listed_sealed_parts("", key)
            yield from self._delete_pieces([piece for piece in sealed if piece[2] not in listed])

    def _delete_pieces(self, pieces: list[Any]) -> Iterator[None]:
        where = "key = ? AND event = ? AND part = ? AND piece = ?"
        for piece in pieces:
            self._db.execute(f"DELETE FROM snapshots WHERE {where}", *piece)
            yield

    def _sweep_pending(self, start: int, closed: int, step: int) -> Iterator[None]:
        rest, done = "FROM pending WHERE closed = ? AND line > ?", 0
        end = f"SELECT max(line) FROM (SELECT line {rest} ORDER BY line LIMIT ?) AS page"
        while last := self._db.value(end, closed, done, step):
            obsolete = f"DELETE {rest} AND line <= ? AND opened > ?"
            self._db.execute(obsolete, closed, done, last, start)
            done = last
            yield

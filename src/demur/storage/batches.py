"""Queries on batches, and on the digests of the files that they came from."""

from collections.abc import Sequence

from demur.storage.connector import Connector
from demur.storage.records import LABEL, LAST_EVENT, InputDigest, StoredBatch

_SEARCHED = 500  # The latest batches, among which a source's open ones are sought.


class BatchQueries:
    """The batches of a state."""

    def __init__(self, connector: Connector) -> None:
        self._db = connector

    def all(self) -> list[StoredBatch]:
        """Every batch, oldest first."""
        return self._db.select(StoredBatch, "ORDER BY batch")

    def numbered(self, number: int) -> StoredBatch | None:
        """The batch with this number."""
        found = self._db.select(StoredBatch, "WHERE batch = ?", min(number, LAST_EVENT))
        return found[0] if found else None

    def latest(self, kinds: Sequence[str], count: int = 1) -> list[StoredBatch]:
        """The last batches of these kinds that have not been undone, newest first."""
        clause = f"WHERE kind IN ({','.join('?' * len(kinds))}) AND undone = 0"
        return self._db.select(StoredBatch, f"{clause} ORDER BY batch DESC LIMIT ?", *kinds, count)

    def up_to(self, number: int, count: int) -> list[StoredBatch]:
        """The last batches up to a number, newest first."""
        clause = "WHERE batch <= ? ORDER BY batch DESC LIMIT ?"
        return self._db.select(StoredBatch, clause, number, count)

    def latest_label_files(self, other_sources: str, count: int) -> list[StoredBatch]:
        """The last batches of labels that came neither from reviewers nor from `other_sources`."""
        clause = "WHERE kind = ? AND undone = 0 AND source <> ? AND source NOT LIKE ?"
        values = LABEL, other_sources, "reviewer %", count
        return self._db.select(StoredBatch, f"{clause} ORDER BY batch DESC LIMIT ?", *values)

    def time_at(self, event: int) -> float | None:
        """When the last batch up to an event began."""
        query = "SELECT at FROM batches WHERE first_event <= ? ORDER BY batch DESC LIMIT 1"
        return self._db.value(query, event)

    def last_number(self) -> int:
        """The highest number of a batch, or 0."""
        return self._db.value("SELECT max(batch) FROM batches") or 0

    def from_source(self, source: str, since: float) -> list[StoredBatch]:
        """The batches of a source that began since a time and have not been undone."""
        recent = f"batch > (SELECT max(batch) - {_SEARCHED} FROM batches)"
        clause = f"WHERE {recent} AND source = ? AND at >= ? AND undone = 0 ORDER BY batch"
        return self._db.select(StoredBatch, clause, source, since)

    def digests(self) -> list[InputDigest]:
        """The digests of the files without ids that have been run, oldest first."""
        return self._db.select(InputDigest, "ORDER BY batch")

    def delete_digests(self, batches: Sequence[int]) -> None:
        """Delete the digests of these batches' files."""
        self._db.execute_many("DELETE FROM input_digests WHERE batch = ?", zip(batches))

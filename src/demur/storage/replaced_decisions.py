"""Queries on the abstentions that a later decision replaced, and on the rows that may get one."""

from collections.abc import Sequence

from demur.storage.connector import Connector
from demur.storage.records import LAST_EVENT, ReplacedDecision
from demur.storage.rows import CURRENT_ACTION
from demur.storage.verdicts import awaits_review


class ReplacedDecisionQueries:
    """The lines of the table `replaced_decisions`."""

    def __init__(self, connector: Connector) -> None:
        self._db = connector

    def between(self, after: int, until: int = LAST_EVENT) -> list[ReplacedDecision]:
        """The lines in a range of events, which excludes its start, in order."""
        clause = "WHERE event > ? AND event <= ? ORDER BY event"
        return self._db.select(ReplacedDecision, clause, after, until)

    def of_rows(self, rows: Sequence[int]) -> list[ReplacedDecision]:
        """The lines of the rows with these events. Each row's are in order."""
        return self._db.select_in(ReplacedDecision, "WHERE row IN ({}) ORDER BY event", rows)

    def waiting(self, count: int, after: int, audits: bool) -> list[int]:
        """The events of the first audits, or else abstentions, after an event that await review.

        A row whose action was given is left out, since the caller has settled what happens to it.
        """
        query = (
            f"SELECT event FROM rows WHERE event > ? AND audit = ? AND cells IS NOT NULL AND "
            f"{awaits_review(False)} AND {CURRENT_ACTION} IS NULL ORDER BY event LIMIT ?"
        )
        return self._db.column(query, after, int(audits), count)

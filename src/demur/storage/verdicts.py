"""Queries on the feed of verdicts, and on the rows that have yet to get one."""

from demur.storage.connector import Connector
from demur.storage.records import BLANK, REVIEW_ACTION, TIMEOUT, WAITING, Verdict
from demur.storage.rows import CURRENT_ACTION


def awaits_review(assumes: bool) -> str:
    """The condition on `rows` that a row is held for review, and has no label yet.

    It is `runtime.actions.is_held_for_review` in SQL. `assumes` says that silence labels rows.
    """
    is_audited = f"audit = 1 AND {CURRENT_ACTION} = guess" if assumes else "audit = 1"
    return (
        f"label IS NULL AND delivery IN ({WAITING}, {BLANK}) AND id IS NOT NULL "
        f"AND CASE WHEN {CURRENT_ACTION} IS NULL THEN reason IS NOT NULL OR audit = 1 "
        f"ELSE {CURRENT_ACTION} = '{REVIEW_ACTION}' OR {is_audited} END "
        "AND NOT EXISTS (SELECT 1 FROM labels WHERE row = rows.event)"
    )


class VerdictQueries:
    """The verdicts of a state. A range of events excludes its start and includes its end."""

    def __init__(self, connector: Connector) -> None:
        self._db = connector

    def first(self, count: int, after: int) -> list[Verdict]:
        """The first verdicts after an event, in order."""
        return self._db.select(Verdict, "WHERE event > ? ORDER BY event LIMIT ?", after, count)

    def unsettled_rows(self, count: int, after: int, until: int, assumes: bool) -> list[int]:
        """The events of the first rows in a range that await review, and have not timed out."""
        latest = "SELECT kind FROM verdicts WHERE row = rows.event ORDER BY event DESC LIMIT 1"
        query = (
            f"SELECT event FROM rows WHERE event > ? AND event <= ? AND {awaits_review(assumes)} "
            f"AND coalesce(({latest}), '') <> ? ORDER BY event LIMIT ?"
        )
        return self._db.column(query, after, until, TIMEOUT, count)

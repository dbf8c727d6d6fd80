"""The decisions that rows had at each event, for replaying a record.

A row that is decided again is changed in place, so that readers see its latest decision. The
table `replaced_decisions` keeps the earlier ones.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from demur.storage.records import ReplacedDecision, StoredRow
from demur.storage.repository import Repository


class LaterDecision(NamedTuple):
    """An event at which the pending row `withdrawn` was decided again, and the row from then on."""

    event: int
    key: str
    withdrawn: int
    row: StoredRow


def as_first_decided(repository: Repository, rows: Sequence[StoredRow]) -> list[StoredRow]:
    """The rows with their first decisions."""
    lines = repository.replaced_decisions.of_rows([row.event for row in rows])
    firsts = {line.row: line for line in reversed(lines)}
    return [_with(row, firsts[row.event]) if row.event in firsts else row for row in rows]


def later_decisions(repository: Repository, after: int, until: int) -> list[LaterDecision]:
    """The later decisions in a range of events, which excludes its start."""
    events = list({line.row for line in repository.replaced_decisions.between(after, until)})
    by_row = defaultdict(list)
    for line in repository.replaced_decisions.of_rows(events):
        by_row[line.row].append(line)
    found = []
    for row in repository.rows.at(events):
        lines = by_row[row.event]
        successors = [*(_with(row, line) for line in lines[1:]), row]
        for line, successor in zip(lines, successors, strict=True):
            if after < line.event <= until:
                found.append(LaterDecision(line.event, line.key, line.number, successor))
    return found


def _with(row: StoredRow, line: ReplacedDecision) -> StoredRow:
    fields = {x: getattr(line, x) for x in ("number", "guess", "risk", "reason", "priority")}
    return replace(row, audit=0, audit_probability=None, **fields)

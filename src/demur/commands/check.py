"""`demur check`: what is wrong with a state now. It reads a bounded part, and loads no model."""

import os
from bisect import bisect_right
from typing import TYPE_CHECKING, Any

from demur import checkpoint
from demur.commands import history, shifts, states, verdicts
from demur.commands.states import Told
from demur.commands.summary import Outline
from demur.commands.wording import target_detail
from demur.features.times import seconds_in
from demur.store.record import LABEL, RUN, Record

if TYPE_CHECKING:
    from demur.models.operations import Operations

ALERTED = 3
"""The exit status."""

Alert = dict[str, Any]

_WINDOWS = (1000, 10_000)  # Rows: enough for the error, and enough for a rare label's misses.
_SWING = 1.5  # A target limits a total, so a stretch of rows may exceed it by this factor.
_SEARCHED = 100_000  # Rows or labels looked through, from the latest.
_PAUSE = 2.5  # Times the longest usual one: a daily loop may skip a day's labels, but not two.
_LEAST_ASKED = 50  # Rows whose label was asked for. Fewer may just be a slow afternoon.
# While no label has come late, nothing tells how late they are. A week is usual.
_FIRST_WAIT, _FIRST_RUNS = "7d", 7
_GRACE = 1.5  # Times a stated wait, which is only a typical one.
_BATCHES = 30  # Looked at, from the latest.


def check(model: "Operations | str | os.PathLike[str]") -> list[Alert]:
    """The alerts for a model or a state file, each with its `kind`, `message` and `columns`."""
    if isinstance(model, str | os.PathLike):
        with checkpoint.reading(states.existing(os.fspath(model))) as record:
            return alerts(record)
    with model._lock:
        model._state.flush()
        return _alerts(Outline.of(model._state))


def alerts(record: Record) -> list[Alert]:
    """The same for a record that is open."""
    return _alerts(Outline.stored(record))


def _alerts(outline: Outline) -> list[Alert]:
    found: list[tuple[str, str, list[str]]] = [
        *(("target-missed", message, []) for message in _missed(outline)),
        *(("labels-stopped", message, []) for message in _stopped(outline)),
        *shifts.found(outline.record, outline.options),
    ]
    return [dict(zip(("kind", "message", "columns"), alert, strict=True)) for alert in found]


def _missed(outline: Outline) -> list[str]:
    """Only misses beyond chance: the gate steers close to a target, and so is often just above."""
    found = {}
    for target in outline.standing()["targets"]:
        if target["verdict"] == "missed" and target["measured"]["low"] > target["target"]:
            found[target["kind"], target["label"]] = f"{target_detail(target)}, over all its rows."
    if "max_miss" not in outline.options:
        return []
    # A long good record hides a bad day, and a running writer's ledgers are not up to date.
    last, now = _last_checked(outline)
    for rows in _WINDOWS:
        before = "SELECT event FROM rows WHERE event <= ? ORDER BY event DESC LIMIT 1 OFFSET ?"
        after = outline.record.database.value(before, last, rows) or 0
        figures = history.tallied(outline, after, last, now)
        for target in figures["targets"]:
            if _is_far_off(target):
                where = f"over the latest {figures['rows']:,} rows that have labels"
                found.setdefault(
                    (target["kind"], target["label"]), f"{target_detail(target)}, {where}."
                )
    return [message[0].upper() + message[1:] for message in found.values()]


def _is_far_off(target: dict[str, Any]) -> bool:
    """The first labels to come may be complaints, so even a miss needs a verdict's evidence."""
    measured = target["measured"]
    return (
        target["verdict"] == "missed"
        and target["checked_share"] > verdicts.MOST
        and measured["of"] >= target["needed"]
        and measured["low"] > _SWING * target["target"]
    )


def _last_checked(outline: Outline) -> tuple[int, float]:
    """The event of the latest row that has a label or has matured, and the clock."""
    record, value = outline.record, outline.record.database.value
    if outline.options.get("assume") is None:
        return max(value("SELECT max(row) FROM labels") or 0, _last_with_label(record)), 0.0
    now = _now(record)
    oldest = now - seconds_in(outline.options["after"])
    events = range(record.header.event + 1)
    return bisect_right(events, oldest, key=lambda event: _time_at(record, event)) - 1, now


def _stopped(outline: Outline) -> list[str]:
    """Pauses are counted in rows, so that a state which is not in use raises no alert."""
    record, value = outline.record, outline.record.database.value
    late = value("SELECT max(event) FROM labels") or 0
    latest = max(late, _last_with_label(record), (value("SELECT min(event) FROM rows") or 1) - 1)
    rows = min(record.header.event - latest, record.header.rows)
    asked = "SELECT count(*) FROM rows WHERE event > ? AND (reason NOTNULL OR audit OR ?)"
    every = outline.options.get("feedback") != "reviewed"
    if value(asked, max(latest, record.header.event - _SEARCHED), every) < _LEAST_ASKED:
        return []
    found = f"No label has come while the last {rows:,} rows were decided."
    if not late:
        return [found] if _overdue(outline, latest, rows) else []
    usual = _longest_pause(record)
    if rows > _PAUSE * usual and (latest == late or _overdue(outline, latest, rows)):
        return [f"{found} The longest recent pause was {usual:,} rows."]
    return []


def _overdue(outline: Outline, latest: int, rows: int) -> bool:
    """For a state whose latest labels came with their rows, so that no rhythm is known."""
    record, options = outline.record, outline.options
    wait = (
        options.get("after") or Told.of(record).delay or (_FIRST_WAIT if options.get("time") else 0)
    )
    if isinstance(wait, str):
        return _now(record) - _time_at(record, latest + 1) > _GRACE * seconds_in(wait)
    runs = "SELECT count(*) FROM batches WHERE kind = ? AND first_event > ? AND NOT undone"
    outnumbered = 0 < record.header.rows - rows < rows
    long = outnumbered or record.database.value(runs, RUN, latest) > _FIRST_RUNS
    return long and rows > _GRACE * wait


def _longest_pause(record: Record) -> int:
    """Between the latest labels, and before each of the latest batches of them."""
    execute = record.database.execute
    events = f"SELECT event FROM labels ORDER BY event DESC LIMIT {_SEARCHED // 10}"
    batches = (
        "SELECT first_event - 1 - (SELECT max(event) FROM labels WHERE event < first_event) "
        f"FROM batches WHERE kind = ? AND NOT undone ORDER BY batch DESC LIMIT {_BATCHES}"
    )
    found = execute(f"SELECT event - 1 - lag(event) OVER (ORDER BY event) FROM ({events})")
    if pauses := [pause for (pause,) in found + execute(batches, LABEL) if pause]:
        return max(pauses)
    # Labels have come once, and the next may take as long as those did.
    first = record.database.value("SELECT min(event) FROM labels")
    return first - record.database.value("SELECT min(row) FROM labels")


def _last_with_label(record: Record) -> int:
    """The event of the latest row that came with its label, or 0.

    It is looked for among the latest rows, and then at the end of each of the latest runs.
    """
    ends = "SELECT first_event + count FROM batches WHERE kind = ? ORDER BY batch DESC LIMIT ?"
    spans = [(record.header.event - _SEARCHED, record.header.event)]
    spans += [(end - _WINDOWS[0], end) for (end,) in record.database.execute(ends, RUN, _BATCHES)]
    last = "SELECT max(event) FROM rows WHERE event BETWEEN ? AND ? AND label NOTNULL"
    return next(filter(None, (record.database.value(last, *span) for span in spans)), 0)


def _time_at(record: Record, event: int) -> float:
    """The median of three rows, which one stray time does not move."""
    latest = "SELECT coalesce(time, 0) FROM rows WHERE event <= ? ORDER BY event DESC LIMIT 3"
    times = sorted(time for (time,) in record.database.execute(latest, event))
    return times[len(times) // 2] if times else -float("inf")


def _now(record: Record) -> float:
    return _time_at(record, record.header.event)

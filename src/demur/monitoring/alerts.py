"""What is wrong with a state now. Finding out reads a bounded part of it, and loads no model."""

from bisect import bisect_right
from itertools import pairwise

from demur.features.times import seconds_in
from demur.monitoring import shifts, suspects, targets
from demur.monitoring.dates import WEEK, Calendar, first_of
from demur.monitoring.rows import any_blocks
from demur.monitoring.state import Selection, StateReader, StateSummary
from demur.monitoring.summaries import Alert, TargetStatus
from demur.monitoring.wording import target_detail

_WINDOWS = (1000, 10_000)  # Rows: enough for the error, and enough for a rare label's misses.
_TOLERANCE = 1.5  # A target limits a total, so those windows may exceed it by this factor.
_SEARCHED = 100_000  # Events looked through, from the latest.
_LABELS, _BATCHES = 10_000, 30  # Looked at for the usual pause between labels.
_PAUSE = 2.5  # Times the longest usual one: a daily loop may skip a day's labels, but not two.
_LEAST_ASKED = 50  # Rows whose label was asked for. Fewer may just be a slow afternoon.
# While no label has come late, nothing tells how late they are. A week is usual.
_FIRST_WAIT, _FIRST_RUNS = "7d", 7
# Checks that may be missing by chance. A backlog of audits, or labels for a few answers, are usual.
_UNCHECKED = {"answers": 1000, "audits": _LEAST_ASKED}
_UNAUDITED_BLOCKED, _IGNORED_AUDITS = 100, 5  # At 5%, 100 answers go unaudited once in 170 times.
_GRACE = 1.5  # Times a stated wait, which is only a typical one.


def find(reader: StateReader) -> list[Alert]:
    """The alerts on targets, labels, unchecked answers, suspect rows and changed columns."""
    state = reader.state()
    stopped = _stopped_labels(reader, state)
    unchecked = _unchecked_blocking_answers(reader, state)
    if not (stopped or unchecked):
        unchecked = _unchecked_answers(reader, state)
    return [
        *(Alert("target-missed", message) for message in _missed_targets(reader, state)),
        *(Alert("labels-stopped", message) for message in stopped),
        *(Alert("answers-unchecked", message) for message in unchecked),
        *suspects.find(reader, state),
        *shifts.find(reader, state),
    ]


def _missed_targets(reader: StateReader, state: StateSummary) -> list[str]:
    """Only misses beyond chance count, since the gate keeps a rate close to its target."""
    if "max_miss" not in state.options:
        return []
    found = {
        (target.kind, target.label): f"{target_detail(target)}, over all its rows."
        for target in state.ledger_status(reader.models()).targets
        if target.status == "missed" and target.measured and target.measured.low > target.target
    }
    # A long good record hides a bad day, and a running writer's ledgers are not up to date.
    (last, now), calendar = last_checked_row(reader, state), Calendar(reader, state)
    windows = [(reader.row_before(last, rows), _TOLERANCE, "") for rows in _WINDOWS]
    if last > 0 and (day := calendar.date_at(last)):
        week = calendar.event_before(first_of(WEEK, day))
        after = max(week, last - _SEARCHED)
        if reader.row_before(week, 0) and (first := calendar.date_at(after + 1)):
            windows.insert(0, (after, 1.0, f"from {first} to {day}"))
    for after, tolerance, dates in windows:
        summary = state.summarise(reader.pages(state.labels, after, last), reader.models, now=now)
        calendar.date_targets(summary.targets)
        where = dates or f"over the latest {summary.rows:,} rows that have labels"
        for target in (each for each in summary.targets if _is_far_off(each, tolerance)):
            found.setdefault((target.kind, target.label), f"{target_detail(target)}, {where}.")
    return [message[0].upper() + message[1:] for message in found.values()]


def _is_far_off(target: TargetStatus, tolerance: float) -> bool:
    """The first labels to come may be complaints, so a miss needs as much evidence as a success."""
    return (
        target.status == "missed"
        and target.measured is not None
        and (target.checked_share or 0) > targets.LEAST_CHECKED_SHARE
        and target.measured.of >= target.needed
        and target.measured.low > tolerance * target.target
    )


def last_checked_row(reader: StateReader, state: StateSummary) -> tuple[int, float]:
    """The event of the latest row that has a label or has matured, and the clock."""
    if state.options.get("assume") is None:
        return max(reader.late_labels().last_row, _last_row_with_own_label(reader, state)), 0.0
    now = _time_at(reader, state.event)
    oldest, events = now - seconds_in(state.options["after"]), range(state.event + 1)
    return bisect_right(events, oldest, key=lambda event: _time_at(reader, event)) - 1, now


def _stopped_labels(reader: StateReader, state: StateSummary) -> list[str]:
    """Pauses are counted in rows, so that a state which is not in use raises no alert."""
    late = reader.late_labels().last
    start = [row.event - 1 for row in reader.stored_rows(0, state.event, 1, newest=False)]
    latest = max(late, _last_row_with_own_label(reader, state), *start)
    rows = min(state.event - latest, state.rows)
    after, is_reviewed = max(latest, state.event - _SEARCHED), _audits_all_answers(state)
    asked = reader.count_rows(
        after, state.event, _LEAST_ASKED, "reviews" if is_reviewed else "rows"
    )
    if asked < _LEAST_ASKED:
        return []
    found = f"No label has come while the last {rows:,} rows were decided."
    if not late:
        return [found] if _is_overdue(reader, state, latest, rows) else []
    usual = _longest_pause(reader, state)
    if rows > _PAUSE * usual and (latest == late or _is_overdue(reader, state, latest, rows)):
        return [f"{found} The longest recent pause was {usual:,} rows."]
    return []


def _audits_all_answers(state: StateSummary) -> bool:
    return state.options.get("feedback") == "reviewed"


def _unchecked_answers(reader: StateReader, state: StateSummary) -> list[str]:
    """Labels still come, but for abstentions alone. Where a label is assumed, silence checks."""
    recent = reader.label_events(state.event, _LABELS)
    if "max_miss" not in state.options or state.options["assume"] is not None or not recent:
        return []
    which: Selection = "audits" if _audits_all_answers(state) else "answers"
    checks = reader.labels_for(which, recent[-1] - 1, _LABELS)
    latest = max([_last_row_with_own_label(reader, state), *checks[:1]])
    after, needed = max(latest, state.event - _SEARCHED), _UNCHECKED[which]
    if reader.count_rows(after, recent[0], needed, which) < needed:
        return []
    # With one batch of checks or none, only a stated delay tells how long the next may take.
    if pause := max((later - earlier - 1 for later, earlier in pairwise(checks)), default=0):
        is_late = state.event - latest > _PAUSE * pause
    elif checks:
        is_late = state.event - latest > _PAUSE * (checks[-1] - reader.late_labels().first_row)
    else:
        rows = min(state.event - latest, state.rows)
        is_late = not state.delay or _is_overdue(reader, state, latest, rows)
    if not is_late:
        return []
    found = f"Abstentions get labels, but none of the last {needed:,} {which} or more has had one."
    if which == "audits":
        return [f"{found} Only audits show whether the answers are right."]
    return [f"{found} `demur set --feedback reviewed` sends a random share of them to review."]


def _unchecked_blocking_answers(reader: StateReader, state: StateSummary) -> list[str]:
    """No outcome follows a blocking answer, so nothing but an audit checks it."""
    if not any_blocks(state.options):
        return []
    last, now = last_checked_row(reader, state)
    pages = reader.pages(state.labels, reader.row_before(last, _WINDOWS[-1]), last)
    counts = state.summarise(pages, reader.models, now=now).blocked
    if not counts or counts.checked_audits:
        return []
    answers = counts.rows - counts.by_action
    found = f"Nothing has checked the last {answers:,} answers that blocked their outcome."
    if counts.audits >= _IGNORED_AUDITS:
        return [
            f"{found} {counts.audits:,} were marked for an audit: have a person label those, or "
            "let them through and record that action."
        ]
    if answers >= _UNAUDITED_BLOCKED:
        return [f"{found} None was drawn for an audit. Raise --audit or the review budget."]
    return []


def _is_overdue(reader: StateReader, state: StateSummary, latest: int, rows: int) -> bool:
    """For a state whose latest labels came with their rows, so that no usual pause is known."""
    options = state.options
    wait = options.get("after") or state.delay or (_FIRST_WAIT if options.get("time") else 0)
    if isinstance(wait, str):
        waited = _time_at(reader, state.event) - _time_at(reader, latest + 1)
        return waited > _GRACE * seconds_in(wait)
    runs = sum(first > latest for first, _ in reader.batches("run", _FIRST_RUNS + 1))
    outnumber_history = 0 < state.rows - rows < rows
    return (outnumber_history or runs > _FIRST_RUNS) and rows > _GRACE * wait


def _longest_pause(reader: StateReader, state: StateSummary) -> int:
    """The most events between two of the latest labels, or before one of their latest batches."""
    neighbours = list(pairwise(reader.label_events(state.event, _LABELS)))
    for first, _ in reader.batches("label", _BATCHES):
        neighbours += [(first, before) for before in reader.label_events(first - 1, 1)]
    if pause := max((later - earlier - 1 for later, earlier in neighbours), default=0):
        return pause
    # Labels have come once, and the next may take as long as those did.
    labels = reader.late_labels()
    return labels.first - labels.first_row


def _last_row_with_own_label(reader: StateReader, state: StateSummary) -> int:
    """Its event or 0. It is sought among the latest rows, then at the end of the latest runs."""
    ends = [first + size for first, size in reader.batches("run", _BATCHES)]
    spans = [(state.event - _SEARCHED, state.event), *((end - _WINDOWS[0], end) for end in ends)]
    return next(filter(None, (reader.last_row_with_own_label(*span) for span in spans)), 0)


def _time_at(reader: StateReader, event: int) -> float:
    """The median time of the three rows up to an event, which one stray time does not move."""
    times = sorted(row.time or 0.0 for row in reader.stored_rows(0, event, 3, newest=True))
    return times[len(times) // 2] if times else -float("inf")

"""The replies of an automatic reviewer, such as a language model: recording and counting them."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from demur.core.decisions import Outcome
from demur.errors import InputError, number_of
from demur.features.labels import label_key
from demur.learners.targets import limits, observed_rate
from demur.runtime.reader import RecordReader
from demur.runtime.requests import NewLabel
from demur.runtime.reviewer_figures import reviewer_figures
from demur.runtime.runtime import Runtime
from demur.storage.records import MODEL, SKIPPED, StoredRow

_RECENT_LABELS = 2000
_SUREST = 0.2  # The share of those whose guesses stand for the best that the model can do.
_ENOUGH_SURE = 50
_FEW_ANSWERS = 0.25  # Of the rows.


class AskSummary(Struct):
    """What an automatic reviewer has done for a state, over all of its rows."""

    reviewer: str
    rows: int
    calls: int
    """The rows that it was asked about. A retry is no further call."""
    saved: int
    """The rows that were answered without asking it."""
    left: int
    """The rows that it left for a person, and that have no label yet."""
    checked: int
    """Its labels that were drawn for a check, and that a person has checked,"""
    wrong: int
    """and those of them with which the person disagreed."""
    notes: list[str]


def require_reviewed(options: Mapping[str, Any]) -> None:
    """Refuse a learner that waits for labels which an automatic reviewer would not be asked for."""
    if options.get("feedback") != "reviewed":
        raise InputError(
            "an automatic reviewer labels abstentions and audits, so it needs a model with "
            "feedback 'reviewed'"
        )


def was_asked(reader: RecordReader, row: StoredRow, reviewer: str) -> bool:
    """Whether a reviewer has left a row for someone else."""
    return any(line.reviewer == reviewer for line in reader.reviews.of_row(row, SKIPPED))


def record_reply(
    runtime: Runtime, row: StoredRow, reply: Any, reviewer: str, checked_share: float
) -> None:
    """Record a reply. One that is no label leaves the row for a person, who sees why."""
    key = None if runtime.header.key_column is None else row.key
    new = NewLabel(row.id, reply, key=key, reviewer=reviewer, source=MODEL)
    with runtime.transaction():
        (outcome,) = runtime.label_each([new], force=True)
        if isinstance(outcome, InputError):
            runtime.reviews.skip(row, reviewer, f"Its reply was refused: {outcome}")
        elif outcome is Outcome.EMPTY:
            runtime.reviews.skip(row, reviewer, "")
        elif outcome is Outcome.LEARNED and random.random() < checked_share:
            runtime.reviews.finish_first(row, reviewer, wants_second=True)


def summarise(reader: RecordReader, reviewer: str) -> AskSummary:
    """Count a reviewer's calls, and say what its labels mean for the target."""
    repository, rows = reader.record.repository, reader.header.remembered
    skipped = reader.rows_at(list(reader.reviews.skipped_by(reviewer)))
    calls = repository.labels.count_by(reviewer) + len(skipped)
    saved, left = repository.reviews.count_unreviewed(), reader.record.current_labels(skipped)
    figures = reviewer_figures(reader, 0).get(reviewer)
    checks = figures.with_others if figures else []
    checked, wrong = len(checks), checks.count(False)
    notes = [
        f"The automatic reviewer {reviewer!r} was asked about {calls:,} of "
        f"{number_of(rows, 'row')}, and answers saved {number_of(saved, 'call')}. "
        "The target is agreement with it, not with the truth."
    ]
    if None in left:
        notes.append(f"Rows that it left for a person: {left.count(None):,}.")
    if checked:
        notes.append(
            f"People checked {checked:,} of its labels and disagreed with {wrong:,}, "
            f"which is {wrong / checked:.1%}."
        )
    if saved < _FEW_ANSWERS * rows:
        notes += _on_noise(reader)
    return AskSummary(reviewer, rows, calls, saved, left.count(None), checked, wrong, notes)


def _on_noise(reader: RecordReader) -> Sequence[str]:
    """A sentence if the labels contradict even the surest guesses more than the target allows."""
    repository, target = reader.record.repository, limits(reader.options).error
    labels = repository.labels.first_by_reviewers(0, _RECENT_LABELS)
    given = {label.row: label_key(label.label) for label in labels}
    rows = [row for row in reader.rows_at(list(given)) if row.risk is not None]
    surest = sorted(rows, key=lambda row: row.risk or 0.0)[: int(_SUREST * len(rows))]
    if target is None or len(surest) < _ENOUGH_SURE:
        return []
    share = sum(label_key(row.guess) != given[row.event] for row in surest) / len(surest)
    if share <= observed_rate(target, reader.options["label_noise"]):
        return []
    return [
        f"Few rows were answered, because it contradicted {share:.0%} of even the {len(surest):,} "
        f"surest guesses, against a target of {target:.0%}. If it errs at random, have people "
        "check its labels, and give the rate that they find as --label-noise (label_noise=)."
    ]

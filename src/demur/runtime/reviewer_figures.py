"""Each reviewer's count, pace, and agreement with second opinions and with later outcomes."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from demur.features.serialization import label_text
from demur.runtime.reader import RecordReader
from demur.storage.records import OUTCOME, SECOND_OPINIONS, StoredLabel

MOST_LABELS = 20_000
"""The figures cover at most so many of the latest labels from reviewers."""

_BREAK_SECONDS = 300  # A longer gap between two rows is a break, and no part of the pace.


@dataclass
class ReviewerFigures:
    """One reviewer's work. Each list of agreements has an entry for every row that has a check."""

    times: list[float] = field(default_factory=list)
    with_outcomes: list[bool] = field(default_factory=list)
    with_others: list[bool] = field(default_factory=list)

    @property
    def seconds_per_row(self) -> float | None:
        """The median gap between two rows in a sitting."""
        gaps = [b - a for a, b in pairwise(sorted(self.times)) if b - a <= _BREAK_SECONDS]
        return median(gaps) if gaps else None


def reviewer_figures(reader: RecordReader, since: float) -> dict[str, ReviewerFigures]:
    """The figures of the rows that reviewers first labelled since a time, by reviewer.

    Where a label is assumed, silence is an outcome only for a row that its reviewer gave that
    label: a row that was stopped gets no report.
    """
    repository, same = reader.record.repository, reader.reviews.is_same_label
    firsts = repository.labels.first_by_reviewers(since, MOST_LABELS)
    rows, assumed = [first.row for first in firsts], label_text(reader.options.get("assume"))
    lines = repository.reviews.of_rows(rows)
    seconds = {line.row: line for line in lines if line.kind in SECOND_OPINIONS}
    outcomes = {x.row: x.label for x in repository.labels.of_rows(rows) if x.source == OUTCOME}

    def outcome_of(first: StoredLabel) -> str | None:
        is_silent = first.row < reader.first_young and same(first.label, assumed)
        return outcomes.get(first.row, assumed if is_silent else None)

    figures = defaultdict[str, ReviewerFigures](ReviewerFigures)
    for first in firsts:
        opinions: list[tuple[str, str | None, float]]
        opinions = [(first.reviewer or "", first.label, first.given_at)]
        if second := seconds.get(first.row):
            opinions.append((second.reviewer, second.label, second.at))
        for reviewer, label, at in opinions:
            own = figures[reviewer]
            own.times.append(at)
            if (outcome := outcome_of(first)) is not None:
                own.with_outcomes.append(same(label, outcome))
            if second:
                own.with_others.append(same(first.label, second.label))
    return dict(figures)

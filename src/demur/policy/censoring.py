"""Informative censoring: the mistakes that hide among answers whose labels are overdue.

If wrong answers' labels take longer than right ones', the labels in hand look too good. Waits are
measured against other labels, not the clock: a row is *overtaken* once a later row has its label.
Labels that come in order, however late, therefore give no evidence here. There are two estimates
of the hidden mistakes, both our own, and the larger counts.

- Where late labels have come, Little's law turns their waits into the mistakes still pending.
- Where they have not, answers count as wrong if they are overdue in unusual numbers and no answer
  as recent has proved wrong. Labels that are lost at random still show mistakes, which clears them.
"""

from typing import NamedTuple

import numpy as np

from demur.core.contract import Records, scalars
from demur.core.steps import step
from demur.policy.calibrator import SLOW_RATE
from demur.policy.controller import DECAY, MIN_EVIDENCE

_UNUSUAL = 3.0  # The multiple of the mean wait, or of the usual overdue share, that is too much.
_SPREAD = 8  # The longest wait worth allowing for, in mean waits. It sizes the cohorts too.
_COHORTS = 4 * _SPREAD

# Successive answers whose labels were asked for.
_COHORT = np.dtype(
    [
        ("first_row", "i8"),
        ("earlier", "i8"),  # Answers before it.
        ("answers", "i8"),
        ("pending", "i8"),
        ("mistakes", "i8"),
    ]
)


class Censoring(NamedTuple):
    """What is known of how long labels wait."""

    counts: Records
    cohorts: Records  # The newest first. Older ones are merged, as in an exponential histogram.


def init(rows: int = 0) -> Censoring:
    """A record that starts after so many rows, and ignores the answers among them."""
    counts = scalars(
        # Over all rows.
        labels=float(rows),  # With inverse propensity weights.
        total_age=0.0,  # The rows decided between each label's row and its arrival,
        total_wait=0.0,  # and those of them up to the frontier.
        frontier=0,  # The latest row that had a label when a row was last decided.
        # Over answers, whose waits are counted in answers.
        answers_passed=0,  # Those before the cohort of the latest that has a label,
        answer_frontier=0,  # and the same when a row was last decided.
        answer_labels=0.0,  # Decaying sums over their labels.
        answer_wait=0.0,
        answer_wait_excess=0.0,  # Of the wait times (mistake − stated risk).
    )
    cohorts = np.zeros(_COHORTS, _COHORT)
    cohorts["first_row"] = rows + 1
    return Censoring(counts, cohorts)


@step
def record(censoring: Censoring, newest_labelled: int) -> None:
    """Note that a row was decided. Labels that arrive together do not overtake each other."""
    counts = censoring.counts[0]
    counts["frontier"], counts["answer_frontier"] = newest_labelled, counts["answers_passed"]


@step
def expect(censoring: Censoring, row: int, awaited: int, rate: float) -> None:
    """Note an answer whose label was asked for, as one of so many `awaited`, under this target."""
    counts, cohorts = censoring.counts[0], censoring.cohorts
    newest = cohorts[0]
    if newest["answers"] >= max(MIN_EVIDENCE / rate, awaited / _SPREAD):
        _make_room(censoring)
        newest["first_row"], newest["earlier"] = row, newest["earlier"] + newest["answers"]
        newest["answers"] = newest["pending"] = newest["mistakes"] = 0
        counts["answer_labels"] *= DECAY
        counts["answer_wait"] *= DECAY
        counts["answer_wait_excess"] *= DECAY
    newest["answers"] += 1
    newest["pending"] += 1


@step
def stop_expecting(censoring: Censoring, row: int) -> None:
    """Note that the label of an expected answer has come, or never will."""
    index = _cohort_of(censoring, row)
    if index < _COHORTS:
        cohort = censoring.cohorts[index]
        cohort["pending"] = max(cohort["pending"] - 1, 0)


@step
def observe_answer(censoring: Censoring, row: int, risk: float, wrong: bool) -> None:
    """Learn how long an expected answer's label waited, and what it showed."""
    counts, index = censoring.counts[0], _cohort_of(censoring, row)
    if index < _COHORTS:
        cohort = censoring.cohorts[index]
        cohort["mistakes"] += wrong
        wait = max(counts["answer_frontier"] - cohort["earlier"] - cohort["answers"], 0)
        counts["answers_passed"] = max(counts["answers_passed"], cohort["earlier"])
        counts["answer_labels"] += 1
        counts["answer_wait"] += wait
        counts["answer_wait_excess"] += wait * (wrong - risk)


@step
def observe_row(censoring: Censoring, row: int, age: int, weight: float) -> float:
    """Learn how long any row's label waited, and give the label's weight in calibration.

    A label that waited long also stands for the overtaken rows that still wait, as in Efron's
    redistribute-to-the-right form of the Kaplan–Meier estimator. Unlike there, the weight is shared
    in proportion to the wait, and capped.
    """
    counts = censoring.counts[0]
    wait = max(counts["frontier"] - row, 0)
    counts["labels"] += weight
    counts["total_age"] += weight * age
    if not wait:
        return 1.0
    counts["total_wait"] += weight * wait
    overtaken_share = max(1 - counts["labels"] / counts["frontier"], 0.0)
    return 1 + overtaken_share * min(wait / mean_wait(censoring), _SPREAD)


@step
def mean_wait(censoring: Censoring) -> float:
    """The mean number of later rows that had been decided and passed when a label came."""
    return censoring.counts[0]["total_wait"] / max(censoring.counts[0]["labels"], 1)


@step
def is_immature(censoring: Censoring, rows: int, newest_labelled: int) -> bool:
    """Whether most rows are overtaken, in a stream too young to show how their waits will end."""
    counts = censoring.counts[0]
    is_young = rows * counts["labels"] < _SPREAD * counts["total_age"]
    return is_young and counts["labels"] < newest_labelled / 2


@step
def assess(censoring: Censoring, rows: int) -> tuple[float, float]:
    """The hidden mistakes among pending answers, and the risk that they add to a new guess."""
    counts, cohorts = censoring.counts[0], censoring.cohorts
    labels = max(counts["answer_labels"], 1.0)
    patience = _UNUSUAL * counts["answer_wait"] / labels

    run = _run_length(censoring)
    overtaken = run_answers = run_overdue = usual_answers = usual_overdue = 0
    for index in range(_COHORTS):
        cohort = cohorts[index]
        wait = counts["answers_passed"] - cohort["earlier"] - cohort["answers"]
        if wait >= 0:
            overtaken += cohort["pending"]
        # The cohort at the run's edge may hold its start, so it shows what is usual only if alone.
        is_usual = run < index <= run + _SPREAD or (index == run and not cohort["earlier"])
        if wait >= patience and index < run:
            run_answers += cohort["answers"]
            run_overdue += cohort["pending"]
        elif wait >= patience and is_usual:
            usual_answers += cohort["answers"]
            usual_overdue += cohort["pending"]

    usual = usual_overdue / max(usual_answers, 1)
    unexplained = max(run_overdue - _UNUSUAL * usual * run_answers, 0.0)
    run_rows = rows - cohorts[max(run - 1, 0)]["first_row"]
    delayed = min(max(counts["answer_wait_excess"] / labels, 0.0), overtaken)
    all_answers = cohorts[0]["earlier"] + cohorts[0]["answers"]
    extra_risk = max(unexplained / max(run_rows, 1 / SLOW_RATE), delayed / max(all_answers, 1))
    return max(unexplained, delayed), min(extra_risk, 1.0)


@step
def _cohort_of(censoring: Censoring, row: int) -> int:
    """The index of an answer's cohort, or their number if it is older than the record."""
    index = 0
    while index < _COHORTS and row < censoring.cohorts[index]["first_row"]:
        index += 1
    return index


@step
def _run_length(censoring: Censoring) -> int:
    """The number of cohorts since the latest that is known to hold a mistake."""
    run = 0
    while run < _COHORTS and not censoring.cohorts[run]["mistakes"]:
        run += 1
    return run


@step
def _make_room(censoring: Censoring) -> None:
    """Merge the two neighbours that are smallest for their age, which frees the first place.

    The latest cohort with a mistake takes in no newer one, whose overdue answers it would clear.
    """
    cohorts, run = censoring.cohorts, _run_length(censoring)
    chosen, least, age = 1, np.inf, 0
    for index in range(1, _COHORTS):
        age += cohorts[index - 1]["answers"]
        size = (cohorts[index - 1]["answers"] + cohorts[index]["answers"]) / age
        if size <= least and index != run:
            chosen, least = index, size
    merged, newer = cohorts[chosen], cohorts[chosen - 1]
    merged["answers"] += newer["answers"]
    merged["pending"] += newer["pending"]
    merged["mistakes"] += newer["mistakes"]
    for index in range(chosen - 1, 0, -1):
        older, newer = cohorts[index], cohorts[index - 1]
        older["first_row"], older["earlier"] = newer["first_row"], newer["earlier"]
        older["answers"], older["pending"] = newer["answers"], newer["pending"]
        older["mistakes"] = newer["mistakes"]

"""The gate's state, and the facts about it that several of its modules need."""

from typing import NamedTuple

from demur.core.blocking import Blocking
from demur.core.contract import NO_LABEL, Feedback, Floats, Floats32, Integers, Records, scalars
from demur.core.steps import step
from demur.policy.backlog import Backlog
from demur.policy.calibrator import Calibrator
from demur.policy.censoring import Censoring
from demur.policy.controller import MIN_EVIDENCE

RECURRING = 2  # A label that has come fewer times may be a typing error.
FAMILIAR = 5  # Answers begin once two labels have each come this often,
WARM_UP_LABELS = 1000  # or this many in all, so that a rare label cannot hold them up for ever.


class Gate(NamedTuple):
    """All that the gate knows. `setup.init` builds it."""

    settings: Records
    counts: Records  # See `blank_counts`.
    calibrator: Calibrator
    ledgers: Records  # The first is the overall error, and those for every label come last.
    controllers: Records  # The threshold controller's state for each ledger.
    censoring: Censoring
    backlog: Backlog
    regimes: Records  # The feedback modes and audit rates so far.
    budget: Records
    utc_offsets: Floats  # Of the budget's time zone.
    seen: Integers  # The count of labels of each code.
    costs: Floats  # Of misclassifying a row of each code.
    blocking: Blocking
    removed: Integers  # 1 for each code that has been taken off the list of labels.
    odds: Floats  # The model's, of each code: on any scale, and 0 for a label it has not learned.
    probabilities: Floats  # Calibrated, of each code, for the row last judged.
    scratch: Floats32  # A memo for rehearsals.


Gate.UNSAVED = (  # type: ignore[attr-defined]
    "settings",
    "utc_offsets",
    "costs",
    "removed",
    "blocking",
    "odds",
    "probabilities",
    "scratch",
)


def blank_counts() -> Records:
    """The gate's counters and running means, before any row."""
    return scalars(
        rows=0,
        labels=0,
        distinct_labels=0,
        familiar_labels=0,  # Distinct ones that have come FAMILIAR times.
        early_labels=0,  # Distinct ones that recurred before the first answer.
        first_label=0,  # The first that was learned.
        newest_labelled=0,  # The number of the latest row that has a label.
        late_reports=0,  # Labels that replaced an assumed one.
        checked=0,  # Guesses that have had their label.
        awaited=0,  # Answers whose label was asked for and may still come.
        unchecked=0,  # Answers without a label, and the sum of their risks.
        unchecked_risk=0.0,
        unasked=0,  # Labels that nobody asked for, and those that showed an answer wrong.
        unasked_mistakes=0,
        blocking_answers=0,
        blocking_share=0.0,  # A moving average of their share of the rows,
        blocking_weight=0.0,  # of their sample weights,
        audit_score=0.0,  # and of how much an audit of one is worth.
        rows_since_answer=0,
        events_since_plan=0,  # Rows and labels since the thresholds were last set.
        extra_risk=0.0,  # What overdue labels then added to every guess's risk.
    )


@step
def explores(gate: Gate) -> bool:
    """Whether only answers get labels, so that some must be given in order to learn."""
    return gate.regimes[0]["feedback"] == Feedback.ANSWERED.value


@step
def staleness(gate: Gate) -> int:
    """The number of rows decided since the latest one that has a label."""
    return gate.counts[0]["rows"] - gate.counts[0]["newest_labelled"]


@step
def in_force(gate: Gate) -> int:
    """The number of ledgers in force.

    The default limit on misses is waived for a stream of many labels. That is settled by the first
    answer, so a limit that has covered an answer never lapses.
    """
    return gate.settings[0]["named_ledgers"] if has_many_labels(gate) else len(gate.ledgers)


@step
def has_many_labels(gate: Gate) -> bool:
    """Whether the stream has too many labels for the default limit on misses."""
    return gate.counts[0]["early_labels"] > gate.settings[0]["most_labels"]


@step
def is_warm(gate: Gate) -> bool:
    """Whether enough labels have come for answers to begin."""
    enough = MIN_EVIDENCE / gate.ledgers[0]["rate"] if explores(gate) else WARM_UP_LABELS
    return gate.counts[0]["familiar_labels"] > 1 or gate.counts[0]["labels"] >= enough


@step
def has_come(gate: Gate, label: int) -> bool:
    """Whether any row has had this label."""
    return label != NO_LABEL and gate.seen[label] > 0

"""The typed summaries of a run, of a state's record and of a batch of labels.

Their JSON is what `--json` prints and `GET /summary` returns, so its keys are public. None stands
for a figure that the rows cannot show, and a field that is `UNSET` is left out of the JSON.
"""

from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import UNSET, Struct, UnsetType, field

Status = Literal["met", "missed", "unknown", "never-appeared"]
AlertKind = Literal[
    "target-missed",
    "labels-stopped",
    "answers-unchecked",
    "suspect-rows",
    "columns-blank",
    "columns-changed",
]


def as_json(summary: Any) -> Any:
    """A summary as JSON values. A label of a type that JSON lacks becomes text."""
    values = msgspec.to_builtins(
        summary, enc_hook=lambda x: x.item() if isinstance(x, np.generic) else str(x)
    )
    return _with_lists(values)


def _with_lists(value: Any) -> Any:
    """A value with its tuples as lists, so that it equals what is parsed from its JSON."""
    if isinstance(value, dict):
        return {key: _with_lists(each) for key, each in value.items()}
    return list(map(_with_lists, value)) if isinstance(value, list | tuple) else value


class Rate(Struct):
    """A share with its 95% interval. It rests on an effective sample of `count` in `of` rows."""

    rate: float
    low: float
    high: float
    count: int
    of: int


class Unchecked(Struct):
    """The answers that have no label, and the share of them that is expected to be wrong.

    That share is their mean risk, plus whatever the checked answers' error exceeded theirs by.
    """

    answers: int
    expected_error: float | None


class Unasked(Struct):
    """The labels that the feedback mode did not ask for, and the wrong answers that they show.

    They are no fair sample, so no estimate uses them.
    """

    labels: int
    mistakes: int


class Blocked(Struct):
    """The rows whose outcome was blocked and that have no label, and the audits of such answers."""

    rows: int
    answers: int
    by_action: int
    """Of the rows, those that were in no draw and that a recorded action blocked."""
    undrawn: int
    """The other blocking answers that had no chance of an audit."""
    audits: int
    checked_audits: int
    wrong_audits: int


class LabelMetrics(Struct):
    """One label: the rows that have it, and the answers that gave it."""

    label: Any
    rows: int
    rows_answered: int
    answers: int
    error: Rate | None
    """Among the answers that gave it."""
    missed: Rate | None
    """The share of its rows that got another answer."""


class MajorityBaseline(Struct):
    """The commonest label, and the error of always answering it."""

    label: Any
    error: float


class Metrics(Struct, kw_only=True):
    """How many of some rows were answered, and how well."""

    rows: int
    answered: int
    answered_share: float | None
    unverified: int
    """The answers that have no label."""
    unchecked: Unchecked
    checked_share: float | None
    """The share with a label, of the answers that the error is measured on."""
    unasked: Unasked | None
    error: Rate | None
    """Among all answers. None where only the audits are a fair sample of them."""
    audited_error: Rate | None
    guess_error: Rate | None
    """The error had the model never abstained."""
    no_guess: int
    """The rows that came before any label was known. `guess_error` leaves them out."""
    worst_window: float | None = None
    """The highest error in 1,000 consecutive checked answers."""
    abstentions: dict[str, int]
    """The count for each reason."""
    labels: list[LabelMetrics]
    commonest: MajorityBaseline | None
    blocked: Blocked | None = None


class TargetStatus(Struct):
    """A limit on the error or on a label's misses, and whether it was met.

    The first of these rules that applies gives the `verdict`, and the `reason` if that is
    `unknown`:

    1. It is `never-appeared` if no row has had the target's label.
    2. It is `unknown` if nothing was answered (`no-answers`) or no label measures it (`no-labels`).
    3. It is `missed` if the whole 95% interval is above the limit.
    4. It is `unknown` if at most two thirds of the answers, or of the audits, have a label
    (`mostly-unchecked`), or if a limit α has under 3/α cases, too few for even a flawless record to
    show it (`too-few`).
    5. It is `unknown` if the rate is within the limit, but rows that no audit stands for could have
    missed it (`blocked`), or the labels of wrong answers seem to be held back (`overdue`).
    6. Otherwise it is `met` or `missed`, by the measured rate.
    """

    kind: Literal["error", "miss"]
    label: Any
    """None for the error among all answers."""
    target: float
    measured: Rate | None
    denoised: bool
    status: Status = field(name="verdict")
    reason: (
        Literal["no-answers", "no-labels", "mostly-unchecked", "too-few", "blocked", "overdue"]
        | None
    )
    """Why the status is unknown."""
    needed: int
    """The checked rows that it takes to show that the target is met."""
    checked_share: float | None
    since_batch: int | None = None
    """The batch that set the target, if rows before it are left out."""
    since_date: str | UnsetType = UNSET
    """The date of that batch, where it has been looked up."""


class Bounds(Struct):
    """The least and the most of each figure of a `Portion`.

    They are a 95% interval where audits stand for rows without a label, and else the worst cases.
    """

    rows: tuple[int, int]
    share: tuple[float, float]
    value: tuple[float, float]
    of_value: tuple[float, float]


class Portion(Struct):
    """Some of a label's rows and their value, each also as a share of the label's total."""

    rows: int
    share: float | None
    value: float
    of_value: float | None
    bounds: Bounds | UnsetType = UNSET
    """Given where blocked rows leave the figures open."""


class TriageOutcome(Struct):
    """What became of the rows to be stopped and of the usual ones, and what the mistakes cost."""

    stopped: Portion
    """Rows of any label but the usual one that went to review or got their own label."""
    missed: Portion
    """Those that got another answer. An audited answer counts as an answer."""
    false_declines: Portion
    """Rows of the usual label that got another answer."""
    loss: float
    """The value of the wrong answers, each times the cost of its true label."""


class HindsightOutcome(TriageOutcome):
    """The outcome had each day's rows of the highest priority been reviewed.

    It sees each whole day at once, and assumes that other reviews would have taught the model the
    same. It needs a clock and a fair sample of labels.
    """

    reviews_a_day: int


class ComparedOutcome(TriageOutcome):
    """One side of a `Comparison`. Its figures cover the rows that have a label."""

    reviews: int
    gain: tuple[float, float] | UnsetType = UNSET
    """The least and the most by which its value stopped exceeds the incumbent's."""


class Comparison(Struct):
    """The recorded actions beside demur's decisions on the same rows.

    The incumbent is whatever chose the actions, such as an older system or a hard rule. The rows
    are those that have an action and a guess, and are old enough to judge.
    """

    rows: int
    unknown: int
    """Those that have no label."""
    weight: str | None
    usual: Any
    incumbent: ComparedOutcome
    demur: ComparedOutcome
    at_equal_reviews: ComparedOutcome
    """Had demur reviewed as many rows as the incumbent: those of the highest priority."""


class Reviews(Struct):
    """Abstentions, audits and rows sent to review: in all, and on the days that had rows."""

    total: int
    days: int
    mean: float | None
    most: int | None
    by_day: dict[str, int]
    by_action: int = 0
    """Of the total, those that only an action sent to review."""


class Triage(Struct):
    """The value stopped and missed, and the reviews that it took."""

    weight: str | None
    """The column that holds each row's value."""
    estimated: bool
    """Whether what became of the answers is estimated from the audits."""
    reviews: Reviews
    usual: Any = None
    """The label of the rows that should pass: the assumed one, or else the one that costs least to
    miss, or else the commonest."""
    outcome: TriageOutcome | None = None
    hindsight: list[HindsightOutcome] = []


class YoungRows(Struct):
    """The rows too young for silence to count as a label, and how many of them have a label."""

    rows: int
    labels: int


class TimeSpan(Struct):
    """The clock at the first row and at the last, in the state's time zone."""

    first: str
    last: str


class KeyMetrics(Struct):
    """The rows of one key."""

    key: str
    rows: int
    answered: int
    error: Rate | None


class Summary(Metrics, kw_only=True):
    """All that the aggregate measures about some rows, and the options that they are judged by."""

    options: dict[str, Any]
    targets: list[TargetStatus]
    maturing: YoungRows | None
    triage: Triage | None
    times: TimeSpan | None
    comparison: Comparison | None = None
    clean: Metrics | UnsetType = UNSET
    """With `injected`, the real and the injected rows of a simulated attack."""
    injected: Metrics | UnsetType = UNSET
    keys: list[KeyMetrics] | UnsetType = UNSET


class TrialMetrics(Struct):
    """The main figures of a trial run on a sample."""

    answered_share: float | None
    error: Rate | None
    guess_error: Rate | None


class LateLabelTrial(Struct):
    """A sample decided again with labels `delay` rows late, beside the run's own result on it."""

    rows: int
    delay: int
    key: str | None
    late: TrialMetrics
    instant: TrialMetrics | None
    shuffled: bool


class RepeatedRows(Struct):
    """The share of the first rows that had come before, and the guesses' error without them."""

    rows: int
    share: float
    new: Rate | None
    all: Rate | None


class BacktestFindings(Struct):
    """What a backtest's result rests on that live use would not have.

    It is found for a new model's run through a file with at least 500 labels, but not for a pipe,
    or under `--inject` or `--assume`. If labels came at once, a fresh model takes up to 10,000 rows
    again with labels 2% of them late. If a tenth of the first 100,000 rows are repeats, the guesses
    on the others are scored alone.
    """

    sorted_by_label: bool
    repeats: RepeatedRows | None
    late_labels: LateLabelTrial | None


class ColumnSummary(Struct):
    """A column's role, and its cells that were empty or unusable."""

    name: str
    role: str
    missing: int = 0


class StateCounts(Struct, kw_only=True):
    """A saved state's rows: decided, awaiting a label, and given up on."""

    path: str
    rows: int
    pending: int
    expired: int
    keys: int | UnsetType = UNSET
    held_labels: int | UnsetType = UNSET
    """Labels that wait for their rows, if there are any."""


class LedgerStatus(Struct, kw_only=True):
    """What the models' own ledgers say, over all keys and since each target was set."""

    targets: list[TargetStatus]
    unchecked: Unchecked
    unasked: Unasked | None


class StateAfterRun(StateCounts, kw_only=True):
    """A state's counts and its `LedgerStatus`, and the rows of a run that it had seen before."""

    targets: list[TargetStatus]
    unchecked: Unchecked
    unasked: Unasked | None
    decided_before: int = 0
    outcomes: dict[str, int] = {}
    """What became of the labels that came with those rows."""


class Period(Struct):
    """A stretch of rows that looked like drift or an attack, by a CUSUM test.

    Drift is a rise in wrong guesses over the calm rows before, and an attack is a rise in suspect
    rows over 2%. A period is a place to look, and no proof: bad labels or hard rows also look like
    drift, and drift that the model keeps up with does not show.
    """

    kind: Literal["drift", "attack"]
    first: int
    """With `last`, rows of the input, counted from 1."""
    last: int
    measure: str
    """`rate` is the share of "guesses" or "answers" that were wrong, or of "rows" suspect."""
    rate: float
    before: float | None
    """The same rate in the calm rows before."""
    start: str | None = None
    """With `end`, by the clock if there is one."""
    end: str | None = None


class ReportSummary(Struct):
    """The periods that stood out, and the page that was written, if any."""

    path: str | None
    periods: list[Period]


class RunSummary(Summary, kw_only=True):
    """The summary of `demur run`, and of a state's record as one long run."""

    source: str
    learner: str
    delay: int | str
    columns: list[ColumnSummary]
    notes: list[str]
    advice: list[str]
    attack: str | None = None
    backtest: BacktestFindings | None = None
    stopped: str | None = None
    bad_lines: int = 0
    out: str | None = None
    seconds: float | None = None
    state: StateAfterRun | UnsetType = UNSET
    report: ReportSummary | UnsetType = UNSET
    asked: dict[str, Any] | UnsetType = UNSET
    """Under `--ask`, the automatic reviewer's counts."""


class LabelResults(Struct, kw_only=True):
    """What became of a file of labels, and what they show about the answers."""

    source: str
    dry_run: bool
    outcomes: dict[str, int]
    examples: dict[str, list[Any]]
    """A few ids for each outcome."""
    error: Rate | None
    guess_error: Rate | None
    wrong_answers: int
    notes: list[str]
    advice: list[str]


class LabellingSummary(LabelResults, kw_only=True):
    """The summary of `demur label`: its results, then the state's `LedgerStatus` and counts."""

    targets: list[TargetStatus]
    unchecked: Unchecked
    unasked: Unasked | None
    state: StateCounts


class Alert(Struct):
    """Something that is wrong with a state now."""

    kind: AlertKind
    message: str
    columns: list[str] = []

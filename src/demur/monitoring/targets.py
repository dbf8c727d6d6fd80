"""The status of each target: by the metrics of some rows, or by the models' own ledgers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from demur.features.labels import Labels, label_key
from demur.learners.config import DEFAULT_AUDIT
from demur.learners.targets import limits, observed_rate
from demur.monitoring.counts import proportion
from demur.monitoring.rows import Scoring
from demur.monitoring.summaries import LedgerStatus, Metrics, Rate, TargetStatus, Unasked, Unchecked

RULE_OF_THREE = 3
"""With fewer than 3/α cases, not even a flawless record shows a rate under α."""
_FEW_MISTAKES = 3
LEAST_CHECKED_SHARE = 2 / 3
"""The share of answers that must have a label before a target counts as met. Half is too few: a
stream labelled only at its start comes close to that, because the gate soon stops answering."""

Options = Mapping[str, Any]
ModelSummaries = Mapping[str, dict[str, Any]]
"""By key, what each model says of itself: rows, pending, expired, columns, notes and accounts."""


class Target(NamedTuple):
    """A limit on a rate."""

    kind: Literal["error", "miss"]
    code: int | None  # Of its label. None for the overall error.
    rate: float


class SettingsChange(NamedTuple):
    """The options that a batch changed, with their new values."""

    event: int
    batch: int
    changes: dict[str, Any]


def limits_misses(models: ModelSummaries) -> bool:
    """Whether any model holds a limit on misses. A stream of many labels waives the default."""
    accounts = filter(None, (model.get("accounts") for model in models.values()))
    return any(ledger["limits"] == "misses" for own in accounts for ledger in own["ledgers"])


def in_force(options: Options, labels: Labels, default_miss_holds: bool) -> list[Target]:
    """The targets that options set. A limit on all misses gives one for each label seen."""
    if "max_miss" not in options:
        return []
    held = limits(options)
    codes = dict.fromkeys(map(labels.find, labels.names))  # Merged labels have one code.
    seen = [code for code in codes if code is not None and _has_appeared(code, options, labels)]
    errors, misses = (
        {code: rate for label, rate in rates.items() if (code := labels.find(label)) is not None}
        for rates in (held.error_by_label, held.miss)
    )
    if held.other_miss and (default_miss_holds or len(seen) <= held.most_labels):
        misses = dict.fromkeys(seen, held.other_miss) | misses
    return [
        *([Target("error", None, held.error)] if held.error else []),
        *(Target("error", *each) for each in errors.items()),
        *(Target("miss", *each) for each in misses.items()),
    ]


def period_starts(
    settings: Sequence[SettingsChange], labels: Labels, default_miss_holds: bool
) -> dict[Target, int]:
    """The index of the change since which each target has held, under the same feedback mode."""
    options: dict[str, Any] = {}
    starts: dict[Target, int] = {}
    for index, change in enumerate(settings):
        before, options = options, options | change.changes
        # A budget overrules the targets, so they cannot answer for what was decided under one.
        lifted = before.get("review_budget") and not options["review_budget"]
        if lifted or before.get("feedback") != options.get("feedback"):
            starts = {}
        held = in_force(options, labels, default_miss_holds)
        starts = {target: starts.get(target, index) for target in held}
    return starts


def status_by_metrics(
    target: Target, options: Options, labels: Labels, metrics: Metrics
) -> TargetStatus:
    """A target's status on the rows that were measured."""
    if target.code is None:
        measured = metrics.error or metrics.audited_error
    else:
        label = metrics.labels[target.code]
        measured = label.missed if target.kind == "miss" else label.error
    found = _status(target, options, labels, measured, metrics.checked_share)
    if blocked := metrics.blocked:
        # Blocked rows that no audit stands for may all be mistakes.
        unaudited = blocked.undrawn or blocked.by_action or not blocked.checked_audits
        may_be_missed = unaudited and found.measured and found.measured.high > target.rate
        is_unmeasured = found.reason == "no-labels" and metrics.checked_share
        if is_unmeasured or (found.status == "met" and may_be_missed):
            found.status, found.reason = "unknown", "blocked"
    return found


def status_by_ledgers(
    options: Options, labels: Labels, models: ModelSummaries, aliases: Mapping[Any, Any]
) -> LedgerStatus:
    """Each target's status since it was set, and the answers still unchecked, over all keys."""
    sums: dict[tuple[str, Any], Any] = defaultdict(lambda: np.zeros(3))
    checked = answers = unchecked = expected = unasked = unasked_mistakes = 0.0
    # In a fixed order, so that the sums round alike by every route.
    for own in filter(None, (models[key].get("accounts") for key in sorted(models))):
        for ledger in own["ledgers"]:
            kind = "miss" if ledger["limits"] == "misses" else "error"
            # Under audits a ledger counts each of them many times, which adds no evidence.
            counts = ledger["mistakes"], ledger["cases"], ledger["cases"] * own["audit"]
            sums[kind, ledger["label"]] += counts
        checked, answers = checked + own["overall"]["cases"], answers + _answers(own, options)
        unchecked += own["unchecked"]["answers"]
        expected += own["unchecked"]["answers"] * (own["unchecked"]["expected_error"] or 0)
        unasked += own["unasked"]["labels"]
        unasked_mistakes += own["unasked"]["mistakes"]

    by_code: dict[tuple[str, Any], Any] = defaultdict(lambda: np.zeros(3))
    for (kind, label), counts in sums.items():
        code = None if label is None else labels.find(aliases.get(label_key(label), label))
        if label is None or code is not None:
            by_code[kind, code] += counts
    found, share = [], min(checked / answers, 1.0) if answers else None
    scoring, audit = Scoring(options, labels), options.get("audit") or DEFAULT_AUDIT
    for target in in_force(options, labels, limits_misses(models)):
        mistakes, cases, evidence = by_code[target.kind, target.code]
        blind = target.kind == "miss" and options["feedback"] == "answered"
        rate = min(max(mistakes / max(cases, 1), 0.0), 1.0)
        # Only their audits show the mistakes of blocking answers, and each counts many times.
        is_blocking = target.code is not None and scoring.blocks(np.array(target.code))
        if is_blocking and target.kind == "error":
            evidence = min(evidence, cases * audit)
        measured = None if blind else proportion(rate * evidence, evidence)
        if measured and scoring.any_blocks and not is_blocking:
            wide = proportion(rate * cases * audit, cases * audit) or measured
            measured.low, measured.high = min(measured.low, wide.low), max(measured.high, wide.high)
        found.append(_status(target, options, labels, measured, share))
    if hidden_mistakes(models):
        doubt_overdue(found)
    # Where silence stands for a label, the ledgers cannot tell which labels were really given.
    given = unasked and options.get("assume") is None
    return LedgerStatus(
        targets=found,
        unchecked=Unchecked(round(unchecked), expected / unchecked if unchecked else None),
        unasked=Unasked(round(unasked), round(unasked_mistakes)) if given else None,
    )


def hidden_mistakes(models: ModelSummaries) -> float:
    """The wrong answers that overdue labels are taken to hide, or 0 if they are too few to matter.

    They matter if they alone exceed the target among the pending answers, or the ledger's balance.
    """
    hidden = allowed = balance = 0.0
    for own in filter(None, (model.get("accounts") for model in models.values())):
        hidden += own.get("hidden_mistakes", 0.0)  # 0.2.0 saved none.
        allowed += own["overall"]["rate"] * own["overall"]["awaiting_labels"]
        balance += own["overall"]["balance"] * own["audit"]
    return hidden if hidden > max(min(allowed, balance), _FEW_MISTAKES) else 0.0


def doubt_overdue(statuses: Sequence[TargetStatus]) -> None:
    """Withdraw each `met`, since the labels in hand leave out mistakes."""
    for each in statuses:
        if each.status == "met":
            each.status, each.reason = "unknown", "overdue"


def _answers(account: dict[str, Any], options: Options) -> float:
    """The answers given since the overall ledger began."""
    overall, audit = account["overall"], account["audit"]
    if overall["since_row"]:
        return overall["cases"] + overall["awaiting_labels"] / audit
    unaudited = account["unasked"]["labels"] if options["feedback"] == "reviewed" else 0
    return overall["cases"] * audit + account["unchecked"]["answers"] + unaudited


def _has_appeared(code: int, options: Options, labels: Labels) -> bool:
    assumed = options.get("assume")
    return code not in labels.unseen or (assumed is not None and code == labels.find(assumed))


def _status(
    target: Target,
    options: Options,
    labels: Labels,
    measured: Rate | None,
    checked_share: float | None,
) -> TargetStatus:
    noise = options["label_noise"] if target.kind == "error" else 0.0
    needed = math.ceil(round(RULE_OF_THREE / observed_rate(target.rate, noise), 6))
    if measured:
        # The rate against true labels, if each given label was flipped with probability `noise`.
        observed = np.array([measured.rate, measured.low, measured.high])
        rate, low, high = np.clip((observed - noise) / (1 - 2 * noise), 0, 1).tolist()
        measured = Rate(rate, low, high, measured.count, measured.of)
    found = TargetStatus(
        kind=target.kind,
        label=None if target.code is None else labels.names[target.code],
        target=target.rate,
        measured=measured,
        denoised=noise > 0,
        status="unknown",
        reason=None,
        needed=needed,
        checked_share=checked_share,
    )
    if target.code is not None and not _has_appeared(target.code, options, labels):
        found.status = "never-appeared"
    elif checked_share is None:
        found.reason = "no-answers"
    elif measured is None:
        found.reason = "no-labels"
    elif measured.low > target.rate:
        found.status = "missed"
    elif checked_share <= LEAST_CHECKED_SHARE:
        found.reason = "mostly-unchecked"
    elif measured.of < needed:
        found.reason = "too-few"
    else:
        found.status = "met" if measured.rate <= target.rate else "missed"
    return found

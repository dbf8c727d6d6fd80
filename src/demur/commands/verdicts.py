"""Whether each target was met: by the figures of some rows, or by a state's ledgers."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from demur.features.labels import Labels, label_key
from demur.learners.targets import limits, observed_rate
from demur.metrics import proportion
from demur.store.lines import SettingsLine
from demur.store.record import Record

# The rule of three: with fewer than 3/α cases, not even a flawless record shows a rate under α.
_ENOUGH = 3
# Of the answers. A bare half is too few: elec2, labelled only at its start, gets to 47%, because
# the gate soon stops answering.
MOST = 2 / 3

Options = Mapping[str, Any]
Figures = dict[str, Any]


class Target(NamedTuple):
    kind: str  # error or miss.
    code: int | None  # Of its label. None for the overall error.
    rate: float


def listed(options: Options, labels: Labels) -> list[Target]:
    """Those in force. A limit on the misses of every label is listed for each that has come."""
    if "max_miss" not in options:
        return []
    held = limits(options)
    codes = dict.fromkeys(map(labels.find, labels.names))  # Merged labels have one code.
    seen = [code for code in codes if code is not None and _has_come(code, options, labels)]
    errors, misses = (
        {code: rate for label, rate in rates.items() if (code := labels.find(label)) is not None}
        for rates in (held.error_by_label, held.miss)
    )
    if held.other_miss and len(seen) <= held.most_labels:
        misses = dict.fromkeys(seen, held.other_miss) | misses
    return [
        *([Target("error", None, held.error)] if held.error else []),
        *(Target("error", *each) for each in errors.items()),
        *(Target("miss", *each) for each in misses.items()),
    ]


def period_starts(record: Record, labels: Labels) -> dict[Target, SettingsLine]:
    """The change of settings since which each target has held, under the same feedback."""
    options: dict[str, Any] = {}
    starts: dict[Target, SettingsLine] = {}
    for line in record.database.select(SettingsLine, "ORDER BY event"):
        before, options = options, options | json.loads(line.changes)
        # A budget overrules the targets, so they cannot answer for what was decided under one.
        lifted = before.get("review_budget") and not options["review_budget"]
        if lifted or before.get("feedback") != options.get("feedback"):
            starts = {}
        starts = {target: starts.get(target, line) for target in listed(options, labels)}
    return starts


def judged(options: Options, labels: Labels, figures: Figures) -> list[dict[str, Any]]:
    """Each target with what `Metrics.figures` measured, and a verdict."""
    return [by_figures(target, options, labels, figures) for target in listed(options, labels)]


def by_figures(
    target: Target, options: Options, labels: Labels, figures: Figures
) -> dict[str, Any]:
    if target.code is None:
        measured = figures["error"] or figures["audited_error"]
    else:
        measured = figures["labels"][target.code]["missed" if target.kind == "miss" else "error"]
    return _verdict(target, options, labels, measured, figures["checked_share"])


def by_ledgers(
    options: Options, labels: Labels, accounts: Iterable[Any], aliases: Mapping[Any, Any]
) -> dict[str, Any]:
    """The verdicts since each target was set, and the answers still unchecked, over all keys."""
    sums: dict[tuple[str, Any], Any] = defaultdict(lambda: np.zeros(3))
    checked = answers = unchecked = expected = unasked = unasked_mistakes = 0.0
    for own in filter(None, accounts):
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
        by_code[kind, code] += counts * (label is None or code is not None)
    found, share = [], min(checked / answers, 1.0) if answers else None
    for target in listed(options, labels):
        mistakes, cases, evidence = by_code[target.kind, target.code]
        blind = target.kind == "miss" and options["feedback"] == "answered"
        rate = min(max(mistakes / max(cases, 1), 0.0), 1.0)
        measured = None if blind else proportion(rate * evidence, evidence)
        found.append(_verdict(target, options, labels, measured, share))
    # Where silence stands for a label, the ledgers cannot tell which labels were really given.
    given = unasked and options.get("assume") is None
    return {
        "targets": found,
        "unchecked": {
            "answers": round(unchecked),
            "expected_error": expected / unchecked if unchecked else None,
        },
        "unasked": {"labels": round(unasked), "mistakes": round(unasked_mistakes)}
        if given
        else None,
    }


def _answers(account: dict[str, Any], options: Options) -> float:
    """Those given since the overall ledger began."""
    overall, audit = account["overall"], account["audit"]
    if overall["since_row"]:
        return overall["cases"] + overall["awaiting_labels"] / audit
    unaudited = account["unasked"]["labels"] * (options["feedback"] == "reviewed")
    return overall["cases"] * audit + account["unchecked"]["answers"] + unaudited


def _has_come(code: int, options: Options, labels: Labels) -> bool:
    assumed = options.get("assume")
    return code not in labels.unseen or (assumed is not None and code == labels.find(assumed))


def _verdict(
    target: Target,
    options: Options,
    labels: Labels,
    measured: dict[str, Any] | None,
    checked_share: float | None,
) -> dict[str, Any]:
    noise = options["label_noise"] if target.kind == "error" else 0.0
    needed = math.ceil(round(_ENOUGH / observed_rate(target.rate, noise), 6))
    if measured:
        # The rate against true labels, if each given label was flipped with probability `noise`.
        measured = measured | {
            key: min(1.0, max(0.0, (measured[key] - noise) / (1 - 2 * noise)))
            for key in ("rate", "low", "high")
        }
    verdict, reason = "unknown", None
    if target.code is not None and not _has_come(target.code, options, labels):
        verdict = "never-appeared"
    elif checked_share is None:
        reason = "no-answers"
    elif measured is None:
        reason = "no-labels"
    elif measured["low"] > target.rate:
        verdict = "missed"
    elif checked_share <= MOST:
        reason = "mostly-unchecked"
    elif measured["of"] < needed:
        reason = "too-few"
    else:
        verdict = "met" if measured["rate"] <= target.rate else "missed"
    return {
        "kind": target.kind,
        "label": None if target.code is None else labels.names[target.code],
        "target": target.rate,
        "measured": measured,
        "denoised": noise > 0,
        "verdict": verdict,
        "reason": reason,
        "needed": needed,
        "checked_share": checked_share,
        "since_batch": None,
    }

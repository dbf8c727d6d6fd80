"""Building a gate from options, saving it, and restoring it under options that may have changed."""

import struct
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

import numpy as np

from demur.core.blocking import Blocking, of_labels
from demur.core.contract import NO_LABEL, Feedback, Records, scalars
from demur.core.parts import Arrays, Parts, arrays_of, fill, require, under, within
from demur.policy import (
    backlog,
    budget,
    calibrator,
    censoring,
    controller,
    ledger,
    memos,
    sampling,
    zones,
)
from demur.policy.ledger import MISS, Target
from demur.policy.state import RECURRING, Gate, blank_counts, in_force

PART = "gate@3"

_REGIMES = 64  # Room for the audits to follow the traffic, under a budget by the clock.
_PLAN_NOW = np.iinfo(np.int32).max  # A count of events that brings a plan before the next row.
_RENAMED = {"idle": "rows_since_answer", "flood": "flood_credit", "stated": "risks"}  # Since 0.2.0.


class Options(NamedTuple):
    """A gate's settings, with labels given as codes."""

    targets: Sequence[Target]  # The first is the overall error.
    miss: float | None = None  # The limit on misses of each other label,
    most_labels: int = 2**62  # unless more labels than this recur before the first answer.
    feedback: Feedback = Feedback.ALL
    audit: float = 1.0
    cap: budget.Cap | None = None
    costs: Mapping[int, float] = {}
    assumed: int = NO_LABEL
    noise: float = 0.0
    seed: int = 0
    audit_seed: int | None = None  # A secret of up to 128 bits. Without one, audits follow `seed`.
    zone: tzinfo | None = None  # Where a budget's days begin. By default UTC.
    blocking: Blocking = of_labels([])
    blocking_audit: float | None = None  # The mean share of blocking answers to audit.
    removed: Sequence[int] = ()  # The codes that are never answered.


def init(options: Options, labels: int) -> Gate:
    """A gate that has seen no row, with room for so many label codes."""
    targets = list(options.targets)
    if options.miss:
        named = {target.label for target in targets if target.kind == MISS}
        # The last stands for every label that has no code yet. Theirs will be copies of it.
        codes = [code for code in (*range(labels), NO_LABEL) if code not in named]
        targets += [Target(MISS, code, options.miss, named=False) for code in codes]
    ledgers = ledger.init(targets)
    ledgers["loose"] = options.feedback == Feedback.ANSWERED  # Exploring needs the wider slack.
    costs = np.ones(labels)
    costs[list(options.costs)] = list(options.costs.values())
    key_low, key_high = struct.unpack("<qq", (options.audit_seed or 0).to_bytes(16, "little"))
    settings = scalars(
        named_ledgers=len(options.targets),
        most_labels=options.most_labels,
        audit=float(options.audit),
        blocking_audit=float(options.blocking_audit or 0.0),
        costed=bool(options.costs),
        highest_cost=float(max([1.0, *options.costs.values()])),
        assumed=options.assumed,
        signal=(1 - options.noise / options.targets[0].rate) ** 2,
        seed=options.seed,
        has_audit_key=options.audit_seed is not None,
        audit_key_low=key_low,
        audit_key_high=key_high,
    )
    audit, cap, room = options.audit, options.cap, 1
    if cap and options.feedback == Feedback.REVIEWED:
        audit = audit if cap.period else min(audit, budget.AUDIT_SHARE * cap.reviews)
        room = _REGIMES if cap.period else 1
    return Gate(
        settings,
        blank_counts(),
        calibrator.init(),
        ledgers,
        controller.init(len(ledgers)),
        censoring.init(),
        backlog.init(),
        sampling.init(options.feedback, audit, room),
        budget.init(cap),
        zones.utc_offsets(options.zone if cap and cap.period else None),
        np.zeros(labels, np.int64),
        costs,
        options.blocking,
        np.isin(np.arange(labels), options.removed).astype(np.int64),
        np.zeros(labels),
        np.zeros(labels),
        np.zeros(memos.SIZE, np.float32),
    )


def arrays(gate: Gate) -> Arrays:
    """The arrays to save of a gate."""
    count = in_force(gate)
    return arrays_of(
        gate._replace(ledgers=gate.ledgers[:count], controllers=gate.controllers[:count])
    )


def saved_in(parts: Parts) -> Arrays:
    """The gate's arrays among a learner's parts, converted if they are of an earlier version."""
    if PART in parts:
        return parts[PART]
    return _from_version2(parts["gate@2"] if "gate@2" in parts else _from_version1(parts["gate@1"]))


def _from_version2(old: Arrays) -> Arrays:
    """Start the lifetime evidence from the recent evidence, and the sweeps' answers from 0."""
    new = _converted(old["controllers"], controller.init(1))
    new["lifetime_labelled"], new["lifetime_excess"] = new["labelled"], new["excess"]
    counts = _converted(old["backlog.counts"], backlog.init().counts)
    return old | {"controllers": new, "backlog.counts": counts}


def _from_version1(old: Arrays) -> Arrays:
    counts = _converted(old["counts"], blank_counts())
    counts["early_labels"] = np.count_nonzero(old["seen"] >= RECURRING)
    counts["events_since_plan"] = _PLAN_NOW
    new = {name: array for name, array in old.items() if name != "steering"}
    waits = arrays_of(censoring.init(counts[0]["rows"]))
    return new | {
        "counts": counts,
        "budget": _converted(old["budget"], budget.init(None)),
        "calibrator.counts": _converted(old["calibrator.counts"], calibrator.init().counts),
        "controllers": _controllers_from_version1(old["steering"], old["ledgers"]),
        **{f"censoring.{name}": array for name, array in waits.items()},
        **{f"backlog.{name}": array for name, array in arrays_of(backlog.init()).items()},
    }


def _controllers_from_version1(old: Records, ledgers: Records) -> Records:
    """Keep each controller's credit and traffic, and pool its evidence on fresh and stale rows."""
    new = _converted(old[["credit", "flood", "all_rows", "rows", "stated"]], controller.init(1))
    new["labelled"] = old["labelled"].sum(axis=1)
    new["excess"] = (old["excess"] + old["block_excess"]).sum(axis=1)
    new["all_labelled"] = new["labelled"].sum(axis=1)
    new["cases"] = old["cases"].sum(axis=1)
    new["squares"] = old["squares"].sum(axis=1, keepdims=True)
    new["variance"] = old["binomial"].sum(axis=1, keepdims=True)
    # A limit on misses now earns its allowance when a row is decided, not when it is labelled.
    unlabelled_cases = old["unlabelled"] * new["cases"] / np.maximum(new["all_labelled"], 1)
    new["credit"] += np.where(ledgers["kind"] == MISS, ledgers["rate"] * unlabelled_cases, 0)
    return new


def _converted(old: Records, blank: Records) -> Records:
    """Records with the fields of `blank`, which gives the value of each that they lack."""
    new = blank.repeat(len(old))
    for name in old.dtype.names or ():
        if (new_name := _RENAMED.get(name, name)) in (new.dtype.names or ()):
            new[new_name] = old[name]
    return new


def restored(blank: Gate, saved: Arrays) -> Gate:
    """Fill a blank gate from saved arrays. It may have other options, and room for more labels."""
    _check(blank, saved)
    blank.counts[:] = saved["counts"]
    blank.seen[: len(saved["seen"])] = saved["seen"]
    fill(blank.calibrator, under("calibrator", saved))
    fill(blank.censoring, under("censoring", saved))
    fill(blank.backlog, under("backlog", saved))
    count, rows = in_force(blank), blank.counts[0]["rows"]
    gate = blank._replace(
        ledgers=blank.ledgers[:count],
        controllers=blank.controllers[:count],
        regimes=_regimes(blank.regimes, saved["regimes"], rows),
    )
    _carry_ledgers(gate, saved)
    _carry_budget(gate.budget, saved["budget"])
    return gate


def _check(blank: Gate, saved: Arrays) -> None:
    """Raise ValueError unless the saved counts and indices fit together."""
    blanks = arrays_of(blank)
    require(saved.keys() == blanks.keys(), "the gate's arrays")
    for name, array in saved.items():
        require((array.dtype, array.ndim) == (blanks[name].dtype, blanks[name].ndim), name)
        for field in array.dtype.names or [...]:
            require(field == "current" or np.isfinite(array[field]).all(), f"the gate's {name}")
    counts, ledgers, regimes, seen = (saved[n] for n in ("counts", "ledgers", "regimes", "seen"))
    require(len(counts) == len(saved["budget"]) == 1, "the gate's arrays")
    require(len(ledgers) == len(saved["controllers"]) > 0 < len(regimes), "the gate's arrays")
    rows = counts[0]["rows"]
    of_rows = "newest_labelled", "awaited", "unchecked", "unasked", "rows_since_answer"
    require(
        len(seen) <= len(blank.seen)
        and within(seen, 0, np.inf)
        and seen.sum() == counts[0]["labels"]
        and all(within(counts[name], 0, rows + 1) for name in of_rows)
        and all(within(counts[name], 0, np.inf) for name in ("checked", "distinct_labels")),
        "the gate's counts",
    )
    # 0.2.0 could take out a corrected label before it had counted it. The counts are then off by
    # those rows, and come right when their labels are counted.
    uncounted = ledgers["rows"] + 1
    require(
        within(ledgers["since"], 0, rows + 1)
        and within(ledgers["pending"], 0, ledgers["peak"] + 1)
        and within(ledgers["mistakes"], -uncounted, ledgers["cases"] + uncounted),
        "the ledgers",
    )
    require(
        within(regimes["since"], 0, rows + 1)
        and within(regimes["feedback"], 0, len(Feedback))
        and np.all((regimes["audit"] > 0) & (regimes["audit"] <= 1)),
        "the audits",
    )


def _regimes(blank: Records, saved: Records, rows: int) -> Records:
    """The saved regimes, and a new one from now on if the feedback mode or audit rate changed."""
    follows_traffic = len(blank) > 1
    same_audit = follows_traffic or blank[0]["audit"] == saved[0]["audit"]
    if blank[0]["feedback"] != saved[0]["feedback"] or not same_audit:
        blank["since"] = rows
        saved = np.concatenate([blank[:1], saved])
    return np.concatenate([saved, saved[-1:].repeat(max(len(blank) - len(saved), 0))])


def _carry_ledgers(gate: Gate, saved: Arrays) -> None:
    """Carry over each ledger whose target is unchanged. Any other starts a new period."""
    counts, old = gate.counts[0], saved["ledgers"]
    by_subject = {(each["kind"], each["label"]): index for index, each in enumerate(old)}
    # A budget overrules the hard stop, so the promise cannot cover what was answered under one.
    had_budget = saved["budget"][0]["reviews"] and not gate.budget[0]["reviews"]
    has_explored = (saved["regimes"]["feedback"] == Feedback.ANSWERED).any()
    for index, blank in enumerate(gate.ledgers.copy()):
        kind, label = blank["kind"], blank["label"]
        source = by_subject.get((kind, label if label < len(saved["seen"]) else NO_LABEL))
        if source is None:
            share = gate.seen[label] / max(counts["labels"], 1) if kind == MISS else 1.0
            controller.presume(gate.controllers[index], blank, counts["checked"], share)
        else:
            gate.controllers[index] = saved["controllers"][source]
        # What was answered while exploring may be beyond the narrower slack.
        narrows = has_explored and source is not None and old[source]["loose"] > blank["loose"]
        if source is not None and not (had_budget or narrows) and _same_target(old[source], blank):
            gate.ledgers[index] = old[source]
            gate.ledgers["label"][index] = label
            gate.ledgers["loose"][index] |= blank["loose"]
        else:
            gate.ledgers["since"][index] = counts["rows"]
            controller.start_period(gate.controllers[index])
            counts["events_since_plan"] = _PLAN_NOW


def _same_target(one: Any, other: Any) -> bool:
    return bool(one["rate"] == other["rate"] and one["named"] == other["named"])


def _carry_budget(blank: Records, saved: Records) -> None:
    """Carry over the budget. Reviews already made this period count against a new cap."""
    reviews, period = blank[0]["reviews"], blank[0]["period"]
    if not reviews or not saved[0]["reviews"] or period != saved[0]["period"]:
        return
    blank[:] = saved
    if period:
        blank["left"] = max(saved[0]["left"] + (reviews - saved[0]["reviews"]), 0)
    blank["reviews"] = reviews

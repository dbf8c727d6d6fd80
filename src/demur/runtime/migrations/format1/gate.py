"""Converts the gate and calibrator that 0.1.0 saved to the present arrays."""

import numpy as np

from demur.core.contract import NO_LABEL, Floats32
from demur.core.kalman import LOGIT_PER_PROBIT
from demur.core.parts import Arrays, require
from demur.policy import censoring, controller, memos, setup
from demur.policy.ledger import MISS, Target

_INPUTS = 8  # Its calibrator's, which are the first of ours.


def memo_size(arrays: Arrays) -> int:
    """The size of the gate's section in a memo of 0.1.0: a flood flag and each ledger's risk."""
    return 1 + len(arrays["gate.ledgers"])


def without_gate(arrays: Arrays) -> Arrays:
    """The arrays that belong to the learner itself."""
    return {name: a for name, a in arrays.items() if not name.startswith(("gate.", "calibrator."))}


def part(arrays: Arrays) -> Arrays:
    """The gate's arrays, as `setup.arrays` gives them."""
    (counts,), old, seen = arrays["gate.counts"], arrays["gate.ledgers"], arrays["gate.seen"]
    audit, checked = counts["audit"], arrays["calibrator.counts"][0]["labels"]
    require(0 < audit <= 1 and len(old), "the gate")
    targets = [Target(*target) for target in old[["kind", "label", "rate"]].tolist()]
    targets[0] = targets[0]._replace(label=NO_LABEL)
    options = setup.Options(targets, feedback=counts["feedback"], audit=audit)
    gate = setup.init(options, len(seen))._replace(censoring=censoring.init(counts["rows"]))

    gate.seen[:] = seen
    ours, awaited = gate.counts[0], old[0]["pending"]
    for name in ("rows", "labels", "familiar_labels"):
        ours[name] = counts[name]
    ours["checked"], ours["rows_since_answer"] = checked, counts["idle"]
    ours["distinct_labels"] = np.count_nonzero(seen)
    ours["first_label"] = arrays["classes.codes"][0]
    ours["newest_labelled"] = min(max(counts["rows"] - counts["lag"], 0), counts["rows"])
    # It kept no sum of their risks, but it aimed at the target.
    ours["awaited"] = ours["unchecked"] = awaited
    ours["unchecked_risk"] = awaited * old[0]["rate"]

    ledgers, controllers = gate.ledgers, gate.controllers
    ledgers["loose"], ledgers["rows"] = True, counts["rows"] / audit  # Its promise stands.
    ledgers["cases"], ledgers["mistakes"] = old["cases"], old["mistakes"]
    ledgers["pending"], ledgers["peak"] = old["pending"] / audit, old["peak"] / audit
    controllers["credit"], controllers["flood_credit"] = old["lifetime"], old["flood"]
    for account, own in zip(ledgers, controllers, strict=True):
        share = seen[account["label"]] / max(seen.sum(), 1) if account["kind"] == MISS else 1.0
        controller.presume(own, account, checked, share)

    weights = arrays["calibrator.model.weights"].reshape(-1, _INPUTS)
    covariance = arrays["calibrator.model.covariance"].reshape(-1, _INPUTS, _INPUTS)
    calibrator = gate.calibrator
    calibrator.weights[: len(weights), :_INPUTS] = LOGIT_PER_PROBIT * weights
    calibrator.covariance[: len(weights), :_INPUTS, :_INPUTS] = LOGIT_PER_PROBIT**2 * covariance
    calibrator.counts["surprise"] = arrays["calibrator.counts"]["surprise"]
    return setup.arrays(gate)


def memo(arrays: Arrays, old: Floats32, inputs_at: int, kind_at: int | None) -> Floats32:
    """Convert the gate's section of each memo. Positions count from the end of the old section."""
    own, new = old[:, memo_size(arrays) :], np.zeros((len(old), memos.SIZE), np.float32)
    inputs = own[:, inputs_at : inputs_at + _INPUTS]
    new[:, memos.KIND] = 0 if kind_at is None else own[:, kind_at]
    new[:, memos.MARGIN], new[:, memos.NOVELTY] = inputs[:, 1], inputs[:, 6]
    new[:, memos.SURPRISE], new[:, memos.STALENESS] = inputs[:, 3] / 3, arrays["gate.counts"]["lag"]
    new[:, memos.FLOOD], new[:, memos.RISK] = old[:, 0], old[:, 1]
    new[:, memos.REST] = old[:, 1] / np.maximum(np.count_nonzero(arrays["gate.seen"]) - 1, 1)
    ledgers = arrays["gate.ledgers"]
    misses = np.flatnonzero(ledgers["kind"] == MISS)
    for at, index in zip(range(memos.RIVALS, memos.SIZE, 2), misses, strict=False):
        new[:, at], new[:, at + 1] = ledgers["label"][index] + 1, old[:, 1 + index]
    return new

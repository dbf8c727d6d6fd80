"""The threshold controller: the highest risk at which a guess may be answered under one target.

It is a receding-horizon controller on a risk–coverage curve. Rows are binned by their stated risk.
A histogram of recent rows gives the coverage of each threshold, and a histogram of labelled rows,
answered or not, shows by how much their mistakes exceeded the stated risk. `plan` picks the highest
threshold whose forecast mistakes over the horizon fit the target plus the credit earned so far,
less a reserve. Debt does not lower the threshold below 1.5 times the target, as long as the answers
under that still earn credit. Rows decided during one label delay err together, so labels are
grouped in blocks, and the variance between blocks (the method of batch means) raises both the
reserve and the evidence that a threshold needs. Under audits the mistakes are a noisy estimate, and
the plan allows for that noise.

The interface is `init`, `permits`, `record`, `settle`, `observe`, `revise` and `plan`. A row's
`risk` is the probability of the ledger's kind of mistake. Nothing here bears on the promise, which
the ledger keeps. The design is our own, and docs/explanation/gate.md says what each part was
measured to gain.
"""

import math
from typing import Any

import numpy as np

from demur.core.contract import Records
from demur.core.steps import step
from demur.policy.ledger import MISS, Ledger

BINS = 32  # Two to each doubling of the risk, up to ½. One more holds all other rows.

# Amounts of data are given in the mistakes that the target allows, so that they suit any target.
MIN_EVIDENCE = 2.0  # Labelled rows under a threshold, and in a block: 40 at a 5% target.
DECAY = 0.95  # The weight that old data keeps at each step.
_TRAFFIC_WINDOW = 150.0  # Recent rows that estimate coverage: 3,000 at a 5% target.
_BLOCK_SPAN = 0.5  # A block also spans this share of the label delay.
_MAX_DESIGN_EFFECT = 5.0  # The most by which overdispersion multiplies the evidence needed.
_HORIZON = 0.5  # As a share of the rows so far. Less answers unevenly, and more hoards credit.
_PERSISTENCE = 0.5  # The share of a recent rise in excess mistakes that is expected to last.
LEEWAY = 0.5  # Credit and debt move the planned rate by at most this share of the target.
MAX_RISK = 0.45  # Nearly a coin flip. No credit buys such an answer, and a burst is taken for one.
_AUDIT_NOISE = 1.5  # Standard deviations of the audits' estimate that are taken for chance.
_MAX_FLOOD_CREDIT = 26.0  # What near-copies can earn, so that an attacker cannot save it up.

Controller = Any  # One element of the records that `init` gives.

_CONTROLLER = np.dtype(
    [
        ("threshold", "f8"),  # A position on the scale of `bin_position`.
        ("bias", "f8"),  # By how much labelled rows under it erred more than stated.
        ("credit", "f8"),  # The ledger's balance, with unlabelled rows at their stated risk.
        ("flood_credit", "f8"),  # The same for near-copies. It pays only for their own mistakes.
        ("overspent", "f8"),  # A CUSUM of the answers' risks beyond the highest planned rate.
        # The traffic: recent rows and the sum of their risks.
        ("all_rows", "f8"),
        ("rows_since_label", "f8"),  # Since any label came. It does not decay.
        ("rows", "f8", BINS + 1),
        ("risks", "f8", BINS + 1),
        # The evidence: labelled rows, with inverse propensity weights.
        ("all_labelled", "f8"),
        ("cases", "f8"),  # Those that the ledger's rate is a share of.
        ("audit_variance", "f8"),  # Of their mistakes, since only a sample of answers is labelled.
        ("labelled", "f8", BINS + 1),
        # Over the closed blocks. The last two are for all bins up to each one.
        ("excess", "f8", BINS + 1),  # Mistakes beyond the stated risks.
        ("squares", "f8", BINS + 1),  # The square of each block's excess,
        ("variance", "f8", BINS + 1),  # and what independent rows would make it.
        # The same as `labelled` and `excess`, but without decay.
        ("lifetime_labelled", "f8", BINS + 1),
        ("lifetime_excess", "f8", BINS + 1),
        # The open block.
        ("block_start", "i8"),
        ("block_weight", "f8"),  # Sums of weights and of their squares, for its effective size.
        ("block_weight_squared", "f8"),
        ("block_max_weight", "f8"),
        ("block_excess", "f8", BINS + 1),
        ("block_variance", "f8", BINS + 1),
        ("block_cap", "f8", BINS + 1),  # The excess beyond which it is a burst.
    ]
)


def init(count: int) -> Records:
    """Controllers that have seen no row, and so permit no answer."""
    return np.zeros(count, _CONTROLLER)


def start_period(controller: Controller) -> None:
    """Drop the credit or debt. The evidence does not depend on the target, and stays."""
    controller["credit"] = controller["flood_credit"] = 0.0


def presume(controller: Controller, ledger: Ledger, labelled: int, share: float) -> None:
    """Give a new controller the evidence of so many labels that bore out their stated risks.

    `share` is that of the ledger's cases among all rows.
    """
    remembered = MIN_EVIDENCE / (1 - DECAY) / (ledger["rate"] * max(share, 1e-9))
    controller["labelled"][0] = controller["all_labelled"] = rows = min(labelled, remembered)
    controller["cases"], controller["lifetime_labelled"][0] = rows * share, rows


@step
def permits(controller: Controller, ledger: Ledger, risk: float) -> bool:
    """Whether a row of this risk may be answered.

    If the rows turn riskier faster than the traffic histogram can follow, the answers overspend.
    Risky rows must then wait until safe ones have made up for it.
    """
    if controller["overspent"] > MIN_EVIDENCE and risk > _highest_rate(ledger):
        return False
    return bin_position(risk) < controller["threshold"]


@step
def record(
    controller: Controller,
    ledger: Ledger,
    risk: float,
    answerable: bool,
    charged: bool,
    flood: bool,
) -> None:
    """Count a decided row at its stated risk.

    It is `answerable` if this ledger's threshold applies to it, and `charged` if it was also
    answered. A `flood` row is one of many near-copies, which say nothing of other rows.
    """
    cases = risk if ledger["kind"] == MISS else 1.0 * charged
    _add_credit(controller, ledger["rate"] * cases - charged * risk, flood)
    if charged and ledger["kind"] != MISS:
        controller["overspent"] = max(controller["overspent"] + risk - _highest_rate(ledger), 0.0)
    if flood:
        return
    index = _bin(risk, answerable)
    controller["all_rows"] += 1
    controller["rows_since_label"] += 1
    controller["rows"][index] += 1
    controller["risks"][index] += risk
    allowed = ledger["rate"] * controller["all_rows"] * (controller["cases"] + 1)
    if allowed > _TRAFFIC_WINDOW * (controller["all_labelled"] + 1):
        controller["all_rows"] *= DECAY
        for index in range(BINS + 1):
            controller["rows"][index] *= DECAY
            controller["risks"][index] *= DECAY


@step
def settle(
    controller: Controller, ledger: Ledger, residual: float, charged: bool, flood: bool
) -> None:
    """Correct the credit by a label's `residual`: its weight times (mistake − stated risk).

    The credit is thus a doubly robust estimate, with the stated risk as its control variate.
    """
    cases = residual if ledger["kind"] == MISS else 0.0
    _add_credit(controller, ledger["rate"] * cases - charged * residual, flood)


@step
def observe(
    controller: Controller,
    ledger: Ledger,
    risk: float,
    chargeable: bool,
    mistaken: bool,
    weight: float,
) -> None:
    """Add a labelled row to the evidence, whether or not it was answered."""
    index, misses = _bin(risk, chargeable), ledger["kind"] == MISS
    controller["rows_since_label"] = 0.0
    controller["all_labelled"] += weight
    controller["labelled"][index] += weight
    controller["lifetime_labelled"][index] += weight
    if not (chargeable or misses):
        return
    is_case = mistaken or not misses
    controller["cases"] += is_case * weight
    controller["block_excess"][index] += weight * (mistaken - risk)
    controller["block_variance"][index] += weight * weight * risk * (1 - risk)
    # The stated variance alone would take one audited mistake on a sure answer for a sure change,
    # and the observed one alone would take a few audits without a mistake for exact.
    variance = (risk * (1 - risk) + (mistaken - risk) ** 2) / 2
    controller["audit_variance"] += chargeable * weight * (weight - 1) * variance
    controller["block_cap"][index] += weight * (risk if misses else risk + ledger["rate"])
    controller["block_weight"] += is_case * weight
    controller["block_weight_squared"] += is_case * weight * weight
    controller["block_max_weight"] = max(controller["block_max_weight"], weight)


@step
def revise(
    controller: Controller, ledger: Ledger, risk: float, chargeable: bool, change: float
) -> None:
    """Add a weighted `change` in mistakes to the evidence, when an observed label is replaced."""
    misses = ledger["kind"] == MISS
    if chargeable or misses:
        controller["excess"][_bin(risk, chargeable)] += change
        controller["lifetime_excess"][_bin(risk, chargeable)] += change
    if misses:
        controller["cases"] = max(controller["cases"] + change, 0.0)


@step
def close_block(
    controller: Controller, ledger: Ledger, newest: int, delay: float, signal: float
) -> None:
    """Close the open block if it is full. `newest` is the latest row that has a label.

    Its size is Kish's effective sample size, times the `signal` that label noise leaves.
    """
    information = signal * ledger["rate"] * controller["block_weight"] ** 2
    is_small = information <= MIN_EVIDENCE * controller["block_weight_squared"]
    if is_small or newest - controller["block_start"] < _BLOCK_SPAN * delay:
        return
    excess = variance = 0.0
    is_burst = _is_burst(controller)
    for index in range(BINS + 1):
        excess += controller["block_excess"][index]
        variance += controller["block_variance"][index]
        controller["squares"][index] = DECAY * (controller["squares"][index] + excess * excess)
        controller["variance"][index] = DECAY * (controller["variance"][index] + variance)
        kept = controller["block_excess"][index]
        kept = min(kept, controller["block_cap"][index]) if is_burst else kept
        controller["excess"][index] = DECAY * (controller["excess"][index] + kept)
        controller["lifetime_excess"][index] += kept
        controller["labelled"][index] *= DECAY
        controller["block_excess"][index] = controller["block_variance"][index] = 0.0
        controller["block_cap"][index] = 0.0
    controller["all_labelled"] *= DECAY
    controller["cases"] *= DECAY
    controller["audit_variance"] *= DECAY * DECAY
    controller["block_start"], controller["block_max_weight"] = newest, 0.0
    controller["block_weight"] = controller["block_weight_squared"] = 0.0


@step
def audit_noise(controller: Controller) -> float:
    """The mistakes that chance may add to the audits' estimate. No single audit exceeds it."""
    return _AUDIT_NOISE * math.sqrt(controller["audit_variance"])


@step
def plan(controller: Controller, ledger: Ledger, rows: int, delay: float, hidden: float) -> None:
    """Set the threshold for the coming rows.

    `rows` counts those of the ledger's period, and `delay` those that pass before a label comes.
    `hidden` is the share of its pending answers that are taken to be wrong beyond their stated
    risk, because their labels are overdue.
    """
    rate, misses = ledger["rate"], ledger["kind"] == MISS
    horizon = max(_HORIZON * rows, delay, MIN_EVIDENCE / rate)
    scale = horizon / max(controller["all_rows"], 1.0)
    credit = controller["credit"] - hidden * ledger["pending"]
    case_share = controller["cases"] / max(controller["all_labelled"], 1.0)
    design_effect = _design_effect(controller)
    is_strict = misses and ledger["named"]  # A user's own limit on misses acts on the first sign.
    noise = 0.0 if is_strict else audit_noise(controller)
    noise /= 1 + delay * rate / MIN_EVIDENCE  # The later labels come, the more a drift costs.
    needed = 1.0 if misses else MIN_EVIDENCE / rate * _clustering(controller, design_effect, delay)
    surge_risk = 0.0 if misses else _surge_risk(controller, design_effect)

    answers = stated = labelled = closed_excess = open_excess = open_variance = 0.0
    lifetime_labelled = lifetime_excess = threshold = bias = best_worth = last_room = 0.0
    for index in range(BINS):
        answers += scale * controller["rows"][index]
        stated += scale * controller["risks"][index]
        labelled += controller["labelled"][index]
        closed_excess += controller["excess"][index]
        open_excess += controller["block_excess"][index]
        open_variance += controller["block_variance"][index]
        lifetime_labelled += controller["lifetime_labelled"][index]
        lifetime_excess += controller["lifetime_excess"][index]
        if labelled < needed:
            continue
        recent = (closed_excess + open_excess - noise) / labelled
        excess_rate = _excess_rate(recent, (lifetime_excess + open_excess) / lifetime_labelled)
        surge = max(answers - horizon * labelled / controller["all_labelled"], 0.0)
        mistakes = stated + answers * excess_rate + surge * surge_risk
        cases = horizon * case_share if misses else answers
        allowed = rate * cases
        dispersion = _dispersion(controller, index, max(open_excess, 0.0), open_variance)
        # Few mistakes fall under a low threshold, so a stream's bursts show first among all rows.
        dispersion = max(dispersion, design_effect)
        for_bursts = _burst_reserve(dispersion, cases * delay / horizon)
        spare = credit - _chance_reserve(allowed) - for_bursts
        # Credit that the audits' noise could explain is not spent. Such a debt is repaid slowly,
        # since the lower the threshold, the more reviews each mistake saved costs.
        spare = min(spare, max(spare - noise, 0.0))
        spare = max(spare, min(spare + noise, -LEEWAY / 2 * allowed - for_bursts))
        room = allowed + min(spare, LEEWAY * allowed) - mistakes
        # Abstaining on rows that are barely riskier than the target repays next to nothing. So of
        # the thresholds that earn credit, debt leaves the one that does best at the highest rate.
        worth = _highest_rate(ledger) * cases - mistakes if mistakes < allowed else 0.0
        if misses:
            # Only answering nothing avoids all misses, so debt merely lowers their rate. A label
            # that nobody named may be too rare to learn, and gets a few misses for free.
            room, worth = max(room, (1 - LEEWAY) * allowed - mistakes), 0.0
            room += 0.0 if ledger["named"] else MIN_EVIDENCE
        if room >= 0 or worth > best_worth:
            threshold, bias = index + 1.0, excess_rate
        elif threshold == index and last_room > 0:  # Interpolate within the bin.
            threshold += last_room / (last_room - room)
        best_worth, last_room = max(best_worth, worth), room
    controller["threshold"], controller["bias"] = min(threshold, bin_position(MAX_RISK)), bias


@step
def bin_position(risk: float) -> float:
    """A risk's bin, with a fraction: a piecewise linear logarithm, read off a float's bits."""
    half = np.float32(0.5).view(np.int32)
    position = BINS + (np.float32(risk).view(np.int32) - np.float64(half)) / 2.0**22
    return min(max(position, 0.0), BINS)


@step
def _bin(risk: float, answerable: bool) -> int:
    return int(bin_position(risk)) if answerable else BINS


@step
def _highest_rate(ledger: Ledger) -> float:
    return (1 + LEEWAY) * ledger["rate"]


@step
def _add_credit(controller: Controller, earned: float, flood: bool) -> None:
    if flood:
        left = min(controller["flood_credit"] + earned, _MAX_FLOOD_CREDIT)
        controller["flood_credit"], earned = max(left, 0.0), min(left, 0.0)
    controller["credit"] += earned


@step
def _is_burst(controller: Controller) -> bool:
    """Whether the open block is an outlier, whose excess is winsorised.

    It is if its rows under some threshold had over twice their stated mistakes, plus the target's.
    A burst counts as debt and as overdispersion. In full, it would long stop all answers.
    """
    # One audited mistake stands for many, so a block may hold a few without having had a burst.
    spare = MIN_EVIDENCE * controller["block_max_weight"]
    for index in range(BINS + 1):
        spare += controller["block_cap"][index] - controller["block_excess"][index]
        if spare < 0:
            return True
    return False


@step
def _excess_rate(recent: float, lifetime: float) -> float:
    """The forecast of mistakes per row beyond the stated risk, from two records of it.

    A rise partly reverts to the mean. A record that beats the stated risk is taken for luck.
    """
    return max(min(recent, lifetime + _PERSISTENCE * (recent - lifetime)), 0.0)


@step
def _dispersion(controller: Controller, index: int, excess: float, variance: float) -> float:
    """Pearson's dispersion of the blocks, with this open one: about 1 for independent rows."""
    squares = controller["squares"][index] + excess * excess
    return max(squares / (controller["variance"][index] + variance + 1), 1.0)


@step
def _design_effect(controller: Controller) -> float:
    """How many labelled rows are worth one independent row, within a limit."""
    excess = variance = 0.0
    for index in range(BINS + 1):
        excess += controller["block_excess"][index]
        variance += controller["block_variance"][index]
    return min(_dispersion(controller, BINS, excess, variance), _MAX_DESIGN_EFFECT)


@step
def _clustering(controller: Controller, design_effect: float, delay: float) -> float:
    """The part of the design effect that is taken to come from rows that err together.

    A model that learns fast beats its stated risks, which is overdispersion too. So for such a
    model the effect is at most the size of a cluster, which is the rows of one delay.
    """
    excess = 0.0
    for index in range(BINS + 1):
        excess += controller["excess"][index] + controller["block_excess"][index]
    return design_effect if excess > 0 else min(design_effect, 1 + delay)


@step
def _chance_reserve(allowed: float) -> float:
    """One standard deviation of a Poisson count of so many mistakes."""
    return math.sqrt(allowed)


@step
def _burst_reserve(dispersion: float, exposed: float) -> float:
    """Credit kept for a burst among the `exposed` cases, which await labels at one time."""
    return _burst_risk(dispersion) * exposed


@step
def _surge_risk(controller: Controller, dispersion: float) -> float:
    """The extra risk of answers beyond the coverage that a threshold had among labelled rows.

    While labels come, more coverage may mean that the model has learned. Since the last one it
    cannot have, so the rows have shifted, perhaps to where it extrapolates, which starts a burst.
    """
    share = controller["rows_since_label"] / max(controller["all_rows"], 1.0)
    return _burst_risk(dispersion) * min(share, 1.0)


@step
def _burst_risk(dispersion: float) -> float:
    """The share of rows that a burst is expected to make wrong.

    It is next to nothing at a dispersion that chance could give, and half its most at about 6.
    """
    return MAX_RISK * (dispersion - 1) ** 2 / ((dispersion - 1) ** 2 + _MAX_DESIGN_EFFECT**2)

"""The highest chance of a mistake that a ledger lets through. Nothing here bears on the promise.

Rows are sorted into levels by their stated chance. For each level it keeps how many of the latest
rows fall there (the traffic), and by how much labelled rows there erred more than stated (the
evidence). The limit is the highest level at which a pessimistic count of mistakes, among the
unchecked answers and the next stretch of rows, fits the target plus the ledger's credit.
"""

import math
from typing import Any

import numpy as np

from demur.core.contract import Records, Singles
from demur.core.jit import step
from demur.gate.ledger import MISS, Ledger
from demur.gate.memos import FLOOD, STALENESS

LEVELS = 32  # Two to each doubling of the chance, up to ½. One more holds all the rest.
BANDS = 3  # Of staleness. Each has its own evidence.
_FIRST_LEVEL = 2 * (127 - 1) - LEVELS  # 127 is the bias of a float's exponent.

_HIGHEST_LIMIT = 0.45  # No credit buys an answer on a coin flip.
_MOST_SPENDING = 2.0  # Nor does it buy a stretch at more than this multiple of the target.
_LEAST_MISSES = 0.5
_CAUTION = 1.0  # In standard errors.
_HORIZON = 0.25  # The next stretch, as a share of the rows so far.
_LEAST_HORIZON = 100.0
_RESERVE = 0.0
_SHOCK = 0.0
_SHOCK_ABS = 0.0
_KEEP_FRESH = 0.0
_SAVE = 0.0
_TRAFFIC = 60.0  # Lengths are in mistakes allowed, so that they suit any target and any rarity.
_BLOCK = 2.0
_BLOCK_STALENESS = 0.5
_KEPT = 0.95  # Of the evidence, after each block.
_BORROWED = 40.0
_OWN_WEIGHT = 4.0
_UNSEEN = 1.0
_GRACE = 2.0  # Misses in a stretch, of a label that nobody named.
_FLOOD_CREDIT = 26.0
_FRESH = 16.0
_STALE = 256.0
_TRUST = 1.0

Steering = Any  # One element of the records that `init` gives.

_STEERING = np.dtype(
    [
        ("limit", "f8"),  # A level, with its fraction.
        ("bias", "f8"),  # By how much rows under the limit erred more than stated.
        ("credit", "f8"),  # The balance, with unchecked rows counted at their stated chance.
        ("fresh_credit", "f8"),  # The part earned while labels were fresh.
        ("flood", "f8"),  # What a flood of near-copies has earned. It covers only their mistakes.
        ("unchecked", "f8"),
        # The traffic.
        ("all_rows", "f8"),
        ("rows", "f8", LEVELS + 1),
        ("stated", "f8", LEVELS + 1),
        # The evidence, by band.
        ("block_row", "i8", BANDS),
        ("block_cases", "f8", BANDS),
        ("block_excess", "f8", (BANDS, LEVELS + 1)),
        ("block_variance", "f8", (BANDS, LEVELS + 1)),
        ("labelled", "f8", (BANDS, LEVELS + 1)),
        ("excess", "f8", (BANDS, LEVELS + 1)),
        ("variance", "f8", (BANDS, LEVELS + 1)),  # Of the excess up to a level, between blocks.
    ]
)


def init(count: int) -> Records:
    return np.zeros(count, _STEERING)


def start_period(steering: Steering) -> None:
    """Drop the credit or debt. The evidence does not depend on the target."""
    steering["credit"] = steering["fresh_credit"] = steering["flood"] = steering["unchecked"] = 0.0


def presume(steering: Steering, ledger: Ledger, labelled: int, share: float) -> None:
    """Take stated chances at their word, for a calibrator that has had so many labels.

    `share` is that of the ledger's cases among all rows.
    """
    remembered = _BLOCK / (1 - _KEPT) / (ledger["rate"] * max(share, 1e-9))
    steering["labelled"][:, 0] = min(labelled, remembered)


@step
def level(chance: float) -> float:
    """A logarithm, linear between powers of two, read off the bits of a float."""
    bits = np.float32(chance).view(np.int32)
    return min(max(bits / 2.0**22 - _FIRST_LEVEL, 0.0), LEVELS)


@step
def band(staleness: float) -> int:
    return (staleness >= _FRESH) + (staleness >= _STALE) * 1


@step
def add_traffic(steering: Steering, chance: float, chargeable: bool) -> None:
    at = int(level(chance)) if chargeable else LEVELS
    steering["rows"][at] += 1
    steering["stated"][at] += chance


@step
def add_credit(steering: Steering, earned: float, memo: Singles) -> None:
    if memo[FLOOD]:
        left = min(steering["flood"] + earned, _FLOOD_CREDIT)
        steering["flood"], earned = max(left, 0.0), min(left, 0.0)
    steering["credit"] += earned
    steering["fresh_credit"] += earned * (band(memo[STALENESS]) == 0)


@step
def add_evidence(
    steering: Steering,
    ledger: Ledger,
    row: int,
    staleness: float,
    chance: float,
    chargeable: bool,
    mistaken: bool,
    weight: float,
) -> None:
    """Hear how a row fared, whether or not it was answered."""
    own, at = band(staleness), int(level(chance)) if chargeable else LEVELS
    steering["labelled"][own, at] += weight
    steering["excess"][own, at] += weight * (mistaken - chance)
    steering["block_excess"][own, at] += weight * (mistaken - chance)
    steering["block_variance"][own, at] += weight * weight * chance
    steering["block_cases"][own] += mistaken * weight if ledger["kind"] == MISS else 1.0
    # Rows decided on the same labels err together, so a block must span some of the delay.
    spans_delay = abs(row - steering["block_row"][own]) >= _BLOCK_STALENESS * staleness
    if spans_delay and ledger["rate"] * steering["block_cases"][own] >= _BLOCK:
        steering["block_row"][own], steering["block_cases"][own] = row, 0.0
        excess = independent = 0.0
        for at in range(LEVELS + 1):
            excess += steering["block_excess"][own, at]
            independent += steering["block_variance"][own, at]
            variance = steering["variance"][own, at] + max(excess * excess, independent)
            steering["variance"][own, at] = _KEPT * _KEPT * variance
            steering["labelled"][own, at] *= _KEPT
            steering["excess"][own, at] *= _KEPT
            steering["block_excess"][own, at] = steering["block_variance"][own, at] = 0.0


@step
def fade_traffic(steering: Steering, ledger: Ledger) -> None:
    allowed = ledger["rate"] * _traffic_cases(steering, ledger)
    if allowed > _TRAFFIC:
        kept = _TRAFFIC / allowed
        steering["all_rows"] *= kept
        for at in range(LEVELS + 1):
            steering["rows"][at] *= kept
            steering["stated"][at] *= kept


@step
def plan(steering: Steering, ledger: Ledger, rows: int, staleness: int) -> None:
    """Set the limit for the coming rows."""
    rate, misses = ledger["rate"], ledger["kind"] == MISS
    stretch = max(_HORIZON * rows, _LEAST_HORIZON, staleness) / max(steering["all_rows"], 1.0)
    traffic_cases = _traffic_cases(steering, ledger)

    # Evidence from another staleness counts, but only for a few rows.
    own, here, elsewhere, all_traffic = band(staleness), 0.0, 1e-9, 1e-9
    for at in range(LEVELS + 1):
        all_traffic += steering["rows"][at]
        here += steering["labelled"][own, at]
        for other in range(BANDS):
            elsewhere += (other != own) * steering["labelled"][other, at]
    share = (traffic_cases + 1e-9) / all_traffic
    borrowed = min(max(_BORROWED / (rate * share) - _OWN_WEIGHT * here, 0.0) / elsewhere, 1.0)

    all_labelled, all_excess = 1e-9, 0.0
    for other in range(BANDS if misses else 0):
        weight = 1.0 if other == own else borrowed
        for at in range(LEVELS + 1):
            all_labelled += weight * steering["labelled"][other, at]
            all_excess += weight * steering["excess"][other, at]
    label_rows = stretch * max(traffic_cases + all_traffic * all_excess / all_labelled, 0.0)

    answers = stated = excess = block_excess = independent = 0.0
    labelled = 1e-9
    limit = bias = best_gain = last_room = 0.0
    for at in range(LEVELS):
        variance = 0.0
        for other in range(BANDS):
            weight = 1.0 if other == own else borrowed
            labelled += weight * steering["labelled"][other, at]
            excess += weight * steering["excess"][other, at]
            block_excess += weight * steering["block_excess"][other, at]
            independent += weight * steering["block_variance"][other, at]
            variance += weight * weight * steering["variance"][other, at]
        answers += stretch * steering["rows"][at]
        stated += stretch * steering["stated"][at]
        variance += max(block_excess * block_excess, independent) + _UNSEEN
        trusted = excess if excess > 0 else _TRUST * excess
        margin = min((trusted + _CAUTION * math.sqrt(variance)) / labelled, 1.0)
        mistakes = max(stated + answers * margin, 0.0)
        allowed = rate * (label_rows if misses else answers)
        credit = steering["credit"] - max(steering["unchecked"], 0.0) * max(margin, 0.0)
        credit -= _RESERVE * math.sqrt(
            variance / labelled * (answers + max(steering["unchecked"], 0.0))
        )
        credit -= (
            (_SHOCK * rate + _SHOCK_ABS) * min(staleness, rows) * answers / (stretch * all_traffic)
        )
        credit -= (own > 0) * (1 - _KEEP_FRESH) * max(steering["fresh_credit"], 0.0)
        credit -= (own > 0) * _SAVE * (allowed + rate * ledger["cases"])
        room = min(allowed + credit, _MOST_SPENDING * allowed) - mistakes
        if misses:  # Nothing is gained by answering, but debt must not stop it altogether.
            room = max(room, _LEAST_MISSES * allowed - mistakes) + _GRACE * (not ledger["named"])
        gain = allowed - mistakes if not misses else 0.0
        if (
            room >= 0 and labelled >= 1
        ) or gain > best_gain:  # In debt, the level that repays most.
            limit, bias = at + 1.0, excess / labelled
        elif limit == at and last_room > 0 > room:
            limit += last_room / (last_room - room)
        best_gain, last_room = max(best_gain, gain), room
    steering["limit"], steering["bias"] = min(limit, level(_HIGHEST_LIMIT)), bias


@step
def _traffic_cases(steering: Steering, ledger: Ledger) -> float:
    cases = 0.0
    for at in range(LEVELS + 1):
        cases += steering["stated"][at] if ledger["kind"] == MISS else steering["rows"][at]
    return cases

"""The highest chance of a mistake that a ledger lets through. Nothing here bears on the promise.

Rows are sorted into levels by their stated chance. The traffic says how many of the latest rows lie
at each level, and the evidence by how much labelled rows there erred more than stated. The limit is
the highest level at which a pessimistic count of mistakes, over the next stretch of rows,
fits the target plus the ledger's credit.

The constants were chosen together, on the runs of benchmarks/targets.py. Counts of rows are given
in mistakes allowed, so that they suit any target and any rarity.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from demur.core.contract import Floats32, Records
from demur.core.steps import step
from demur.policy.ledger import MISS, Ledger
from demur.policy.memos import FLOOD, STALENESS

LEVELS = 32  # Two to each doubling of the chance, up to ½. One more holds all other rows.
_FIRST_LEVEL = 2 * (127 - 1) - LEVELS  # 127 is the bias of a float's exponent.
FRESH, STALE = range(2)  # Each band of staleness has its own evidence.
_STALE_ROWS = 16.0  # By then, runs of one label have stopped giving the next away.

_TRAFFIC = 150.0  # Enough rows to fix the mean risk under the limit to a few percent,
_HASTE = 0.95  # less up to this share in a bursty stream, where a surge must show soon.
_BLOCK = 2.0  # The least length of a block of evidence. It also spans half the staleness.
_NEAR = 3.0  # Rows of a risk beyond this multiple of the target say little about the limit,
_FAR_WEIGHT = 0.1  # so they count less towards that length.
_KEPT = 0.93  # Of the evidence, after each block: more reacts too late, and less is too noisy.
_LEAST_EVIDENCE = 2.0  # Under a limit. With less, some level always looks good by chance.
_CAUTION = 0.3  # Standard errors added. Credit saved by caution is spent later, so few suffice,
_DEBT_CAUTION = 0.4  # with these on top where there is no credit to fall back on.
_NARROW = 0.2  # Of the rows. Risk in a narrower tail is often understated, so debt doubts it:
_DEEP_DEBT = 2.0  # each mistake owed, up to so many, counts that risk once more.
_CHANCE = 0.25  # Standard deviations of the coming mistakes that are kept in reserve.
_UNSEEN = 1.5  # The variance of a count of no mistakes,
_UNSEEN_BURST = 15.0  # and what a burst that has not come yet adds to it.
_TRUST = 0.6  # The share believed of a record that beats its stated risk. The rest may be luck.
_TRIAL = 4.0  # Delays of real stale guesses, after which rehearsals are no longer doubted.
_BORROWED = 40.0  # Evidence from the other band, for a model that has none in this one.
_OWN_WORTH = 10.0  # How many borrowed rows each row of its own replaces.

_INDEPENDENT = 1.5  # Block variance over the binomial's. Steady streams measure 0.6 to 1.9,
_BURSTY = 5.0  # and those that change abruptly 6 to 130. This much more counts half.
_FIRST_VARIANCE = 100.0  # Long runs of one label count as one burst of ten stale mistakes.
_SURGE = 1.5  # The multiple of their share in the evidence from which sure rows are doubted.

_HIGHEST_LIMIT = 0.45  # No credit buys an answer on a coin flip,
_MOST_SPENDING = 1.5  # nor a stretch at more than this multiple of the target.
_MOST_OVERSPENT = 6.0  # Stated mistakes beyond that, if the traffic changes faster than the plan.
_FIRST_HEADROOM = 0.1  # Stated mistakes that fresh answers must save, after stale ones.
_LEAST_MISSES = 0.5  # Debt cuts misses to this multiple. To cut them to 0 would stop all answers.
_GRACE = 2.0  # Misses of a label that nobody named, which may be too rare to learn.
_HORIZON = 0.3  # Of the rows so far. Less answers unevenly, and more leaves credit unspent.
_LEAST_HORIZON = 100.0  # Rows, so that a new period does not plan for none.
_FLOOD_CREDIT = 26.0  # Enough for a flood's own ordinary mistakes, and too few for an ambush.

Steering = Any  # One element of the records that `init` gives.

_BY_LEVEL = 2, LEVELS + 1
_STEERING = np.dtype(
    [
        ("limit", "f8"),  # A level, with its fraction.
        ("bias", "f8"),  # By how much rows under the limit erred more than stated.
        ("credit", "f8"),  # The balance, with unchecked rows counted at their stated chance.
        ("fresh_credit", "f8"),  # The part earned with fresh labels.
        ("flood", "f8"),  # What a flood of near-copies has earned. It covers only their mistakes.
        ("overspent", "f8"),  # Stated mistakes of the latest answers, beyond the most to spend.
        ("unchecked", "f8"),  # Answers that it may be charged for,
        ("unlabelled", "f8"),  # and rows of any kind.
        # The traffic.
        ("all_rows", "f8"),
        ("rows", "f8", LEVELS + 1),
        ("stated", "f8", LEVELS + 1),
        # The evidence, by band.
        ("labelled", "f8", _BY_LEVEL),
        ("excess", "f8", _BY_LEVEL),  # Mistakes beyond those stated.
        ("variance", "f8", _BY_LEVEL),  # Of the excess up to a level.
        ("cases", "f8", 2),
        ("mistaken", "f8", 2),
        ("ever_labelled", "f8", 2),  # These two never fade.
        ("ever_sure", "f8", 2),
        ("squares", "f8", 2),  # Of each block's whole excess,
        ("binomial", "f8", 2),  # and what independent rows would give.
        # The blocks that are filling. Those for the squares are unweighted, and can be shorter.
        ("run_row", "i8", 2),
        ("run_cases", "f8", 2),
        ("run_excess", "f8", 2),
        ("block_row", "i8", 2),
        ("block_cases", "f8", 2),
        ("block_excess", "f8", _BY_LEVEL),
        ("block_allowed", "f8", _BY_LEVEL),
        ("block_variance", "f8", _BY_LEVEL),
    ]
)


class Hints(NamedTuple):
    """What the gate knows besides, above all of stale guesses before many have been checked."""

    stale_checked: int
    ageing: float  # By how much rehearsed guesses were riskier than fresh ones.
    runs: float  # The variance of a label's share over time, over that in a steady stream.
    audit: float  # The share of answers that get labels.


def init(count: int) -> Records:
    """A blank controller for each ledger."""
    return np.zeros(count, _STEERING)


def start_period(steering: Steering) -> None:
    """Drop the credit or debt. The evidence does not depend on the target."""
    for field in ("credit", "fresh_credit", "flood", "unchecked", "unlabelled"):
        steering[field] = 0.0


def presume(steering: Steering, ledger: Ledger, labelled: int, share: float) -> None:
    """Take stated chances at their word, for a calibrator that has had so many labels.

    `share` is that of the ledger's cases among all rows.
    """
    remembered = _BLOCK / (1 - _KEPT) / (ledger["rate"] * max(share, 1e-9))
    steering["labelled"][:, 0] = rows = min(labelled, remembered)
    steering["cases"] = rows * share
    steering["binomial"] = steering["squares"] = rows * share * ledger["rate"]


@step
def level(chance: float) -> float:
    """A logarithm, linear between powers of two, read off the bits of a float."""
    bits = np.float32(chance).view(np.int32)
    return min(max(bits / 2.0**22 - _FIRST_LEVEL, 0.0), LEVELS)


@step
def band(staleness: float) -> int:
    """Whether a guess is fresh or stale."""
    return STALE if staleness >= _STALE_ROWS else FRESH


@step
def permits(steering: Steering, ledger: Ledger, chance: float) -> bool:
    """Whether the threshold lets a row of this risk be answered."""
    overspends = steering["overspent"] > _MOST_OVERSPENT and chance > _most_stated(steering, ledger)
    return level(chance) < steering["limit"] and not overspends


@step
def add_answer(steering: Steering, ledger: Ledger, chance: float, memo: Floats32) -> None:
    """Charge an answer its stated chance. Its label will correct that."""
    steering["unchecked"] += 1
    if ledger["kind"] == MISS:  # The allowance comes with the label's rows, not with answers.
        add_credit(steering, -chance, memo)
    else:
        add_credit(steering, ledger["rate"] - chance, memo)
        overspent = steering["overspent"] + chance - _most_stated(steering, ledger)
        steering["overspent"] = max(overspent, 0.0)


@step
def turn_fresh(steering: Steering) -> None:
    """The traffic is still that of stale guesses, so risky answers must wait for safe ones."""
    steering["overspent"] = max(steering["overspent"], _MOST_OVERSPENT + _FIRST_HEADROOM)


@step
def add_traffic(steering: Steering, chance: float, chargeable: bool) -> None:
    """Count a row's risk among those of the recent rows."""
    at = int(level(chance)) if chargeable else LEVELS
    steering["rows"][at] += 1
    steering["stated"][at] += chance


@step
def fade_traffic(steering: Steering, ledger: Ledger, staleness: float) -> None:
    """Discount the older rows."""
    cases = _total(steering["stated"]) if ledger["kind"] == MISS else _total(steering["rows"])
    allowed = ledger["rate"] * cases
    remembered = _TRAFFIC * (1 - _HASTE * _burstiness(steering, band(staleness), 0.0))
    if allowed > remembered:
        kept = remembered / allowed
        steering["all_rows"] *= kept
        for at in range(LEVELS + 1):
            steering["rows"][at] *= kept
            steering["stated"][at] *= kept


@step
def add_credit(steering: Steering, earned: float, memo: Floats32) -> None:
    """Add to the mistakes that may still be made."""
    if memo[FLOOD]:
        left = min(steering["flood"] + earned, _FLOOD_CREDIT)
        steering["flood"], earned = max(left, 0.0), min(left, 0.0)
    steering["credit"] += earned
    steering["fresh_credit"] += earned * (band(memo[STALENESS]) == FRESH)


@step
def add_evidence(
    steering: Steering,
    ledger: Ledger,
    own: int,
    chance: float,
    chargeable: bool,
    mistaken: bool,
    weight: float,
    explores: bool,
) -> None:
    """Hear how a row of the band `own` fared, whether or not it was answered."""
    at, misses = int(level(chance)) if chargeable else LEVELS, ledger["kind"] == MISS
    steering["labelled"][own, at] += weight
    steering["block_excess"][own, at] += weight * (mistaken - chance)
    steering["block_allowed"][own, at] += weight * (chance + ledger["rate"] * (not misses))
    steering["block_variance"][own, at] += weight * weight * chance
    # While exploring, risky rows may be the only ones to get labels.
    length = 1.0 if explores or chance < _NEAR * ledger["rate"] else _FAR_WEIGHT
    steering["block_cases"][own] += weight * mistaken if misses else length
    steering["cases"][own] += weight * (mistaken or not misses)
    steering["mistaken"][own] += weight * mistaken
    steering["ever_labelled"][own] += weight
    steering["ever_sure"][own] += weight * (chance < ledger["rate"])
    steering["run_cases"][own] += mistaken or not misses
    steering["run_excess"][own] += mistaken - chance
    steering["binomial"][own] += chance * (1 - chance)


@step
def end_block(
    steering: Steering, ledger: Ledger, row: int, staleness: float, audit: float, signal: float
) -> None:
    """Move a full block into the evidence. Rows decided on the same labels err together.

    Audits and label noise leave less `signal` in each label, so that blocks must be longer.
    """
    own = band(staleness)
    spans_delay = abs(row - steering["run_row"][own]) >= staleness / 2
    if spans_delay and ledger["rate"] * steering["run_cases"][own] >= _BLOCK:
        squares = steering["squares"][own] + steering["run_excess"][own] ** 2
        steering["squares"][own], steering["run_row"][own] = _KEPT * squares, row
        steering["binomial"][own] *= _KEPT
        steering["run_cases"][own] = steering["run_excess"][own] = 0.0
    is_short = abs(row - steering["block_row"][own]) < staleness / 2
    if is_short or signal * ledger["rate"] * steering["block_cases"][own] < _BLOCK:
        return
    excess, independent, spare = 0.0, 0.0, 2 * (1 / audit - 1)
    for at in range(LEVELS + 1):
        # A burst already counts as debt and as burstiness. In full, it would long stop answers.
        usual = steering["block_allowed"][own, at] + 1
        part = min(steering["block_excess"][own, at], usual + spare)
        spare -= max(part - usual, 0.0)  # Two audited mistakes are no burst.
        excess += part
        independent += steering["block_variance"][own, at]
        variance = steering["variance"][own, at] + max(excess * abs(excess), independent)
        steering["variance"][own, at] = _KEPT * _KEPT * variance
        steering["labelled"][own, at] *= _KEPT
        steering["excess"][own, at] = _KEPT * (steering["excess"][own, at] + part)
        steering["block_excess"][own, at] = steering["block_allowed"][own, at] = 0.0
        steering["block_variance"][own, at] = 0.0
    steering["cases"][own] *= _KEPT
    steering["mistaken"][own] *= _KEPT
    steering["block_row"][own] = row
    steering["block_cases"][own] = 0.0


@step
def plan(steering: Steering, ledger: Ledger, rows: int, staleness: int, hints: Hints) -> None:
    """Set the limit for the coming rows."""
    rate, misses, own = ledger["rate"], ledger["kind"] == MISS, band(staleness)
    horizon = max(_HORIZON * rows, staleness, _LEAST_HORIZON)
    scale = horizon / max(steering["all_rows"], 1.0)
    here, there = _total(steering["labelled"][own]), _total(steering["labelled"][1 - own]) + 1e-9
    share = (steering["cases"][FRESH] + steering["cases"][STALE] + 1e-9) / (here + there)
    borrowed = min(max(_BORROWED / (rate * share) - _OWN_WORTH * here, 0.0) / there, 1.0)
    bursty = _burstiness(steering, own, hints.runs)
    # A rehearsal leaves out the fast experts, but the others are up to date. Unless the stream is
    # steady, a guess that is really stale may lose twice as much again.
    untried = (own == STALE) * 2 * hints.ageing * min(2 * _beyond_chance(hints.runs), 1.0)
    untried *= max(1 - hints.stale_checked / (_TRIAL * (staleness + 1)), 0.0)
    if not misses:
        untried += bursty * _surge_risk(steering, own, rate)
    # What a history with instant labels earned is not for stale guesses to spend.
    credit = steering["credit"] - (own == STALE) * max(steering["fresh_credit"], 0.0)
    credit += misses * rate * share * steering["unlabelled"]

    debt = 0.0 if misses else min(max(-hints.audit * steering["credit"], 0.0), _DEEP_DEBT)
    narrow = _NARROW * scale * (_total(steering["rows"]) - steering["rows"][LEVELS]) + 1e-9

    answers = stated = labelled = closed = recent = independent = 0.0
    limit = bias = best_gain = last_room = 0.0
    for at in range(LEVELS):
        answers += scale * steering["rows"][at]
        stated += scale * steering["stated"][at]
        labelled += _pooled(steering["labelled"], own, borrowed, at)
        closed += _pooled(steering["excess"], own, borrowed, at)
        recent += _pooled(steering["block_excess"], own, borrowed, at)
        independent += _pooled(steering["block_variance"], own, borrowed**2, at)
        if labelled < (1 if misses else _LEAST_EVIDENCE / rate):
            continue
        variance = _pooled(steering["variance"], own, borrowed**2, at)
        variance += max(recent * abs(recent), independent) + _UNSEEN + _UNSEEN_BURST * bursty
        excess, error = closed + recent, math.sqrt(variance) / labelled
        believed = excess if excess > 0 else _TRUST * (1 - bursty) * excess
        extra = believed / labelled + _CAUTION * error + untried
        mistakes = max(stated + answers * extra, 0.0) * (1 + debt * max(1 - answers / narrow, 0.0))

        cases = horizon * share if misses else answers
        # In a bursty stream, all the answers given within one delay can be wrong at once.
        reserve = bursty * cases * staleness / horizon
        reserve += max(steering["unchecked"], 0.0) * max(extra, 0.0)
        allowed = rate * cases
        # For misses, how many rows the label will have is uncertain too.
        reserve += (_CHANCE + misses) * math.sqrt(allowed)
        room = min(allowed + credit - reserve, _MOST_SPENDING * allowed) - mistakes
        gain = allowed - mistakes - _DEBT_CAUTION * error * answers
        if misses:
            room = max(room, _LEAST_MISSES * allowed - mistakes) + _GRACE * (not ledger["named"])
            gain = 0.0
        if room >= 0 or gain > best_gain:  # In debt, the level that repays it fastest.
            limit, bias = at + 1.0, excess / labelled
        elif limit == at and last_room > 0:
            limit += last_room / (last_room - room)
        best_gain, last_room = max(best_gain, gain), room
    steering["limit"], steering["bias"] = min(limit, level(_HIGHEST_LIMIT)), bias


@step
def _surge_risk(steering: Steering, own: int, rate: float) -> float:
    """Far more sure rows than usual may be a change, not skill: they err as any guess does."""
    sure = usual = 0.0
    for at in range(int(level(rate))):
        sure, usual = sure + steering["rows"][at], usual + steering["labelled"][own, at]
    labelled = _total(steering["labelled"][own]) + 1e-9
    ever = steering["ever_sure"][own] / (steering["ever_labelled"][own] + 1e-9)
    expected = _SURGE * max(usual / labelled, ever) * _total(steering["rows"])
    return steering["mistaken"][own] / labelled * max(sure - expected, 0.0) / (sure + 1e-9)


@step
def _most_stated(steering: Steering, ledger: Ledger) -> float:
    """The mean stated risk of answers that err at the most that may be spent."""
    return _MOST_SPENDING * ledger["rate"] - min(steering["bias"], 0.0)


@step
def _burstiness(steering: Steering, own: int, runs: float) -> float:
    """From 0 where mistakes are independent, towards 1 where they come in long bursts."""
    squares = steering["squares"][own] + steering["run_excess"][own] ** 2
    squares += (own == STALE) * _FIRST_VARIANCE * _beyond_chance(runs)
    return _beyond_chance(squares / (steering["binomial"][own] + 1))


@step
def _beyond_chance(dispersion: float) -> float:
    beyond = max(dispersion - _INDEPENDENT, 0.0)
    return beyond / (beyond + _BURSTY)


@step
def _pooled(by_band: Any, own: int, borrowed: float, at: int) -> float:
    return by_band[own, at] + borrowed * by_band[1 - own, at]


@step
def _total(by_level: Any) -> float:
    total = 0.0
    for at in range(LEVELS + 1):
        total += by_level[at]
    return total

"""The highest risk that a ledger lets through, steered so that the hard stop is seldom needed.

The limit grows exponentially with the lower of two balances, counted in mistakes:

- `lifetime` keeps the whole stream's error just under the target.
- `recent` is bounded both ways. An easy stretch cannot pay for a long bad one, and no debt is
  beyond repaying.

An answer is charged its estimated risk at once, so that late or absent labels do not leave the
steering blind. The label then corrects the charge. Nothing here bears on the promise.
"""

import math
from typing import NamedTuple

from demur.core.jit import step
from demur.core.simd import clip, exp
from demur.gate.ledger import MISS, Ledger, balance

_HIGHEST_LIMIT = 0.4  # No credit buys an answer on a coin flip.
_LIFT = 2.0  # Risks spread evenly up to twice the target average the target.
_LOWEST_LIFT = 0.6  # What the deepest debt leaves of that.
_RESERVE = 0.4  # In widths, kept back from the lifetime balance.
_UNVERIFIED = 0.2  # In widths: the most that answers can earn without labels.
_MOST_CREDIT = 26.0  # In mistakes: 2.6 points of error over 1,000 answers.
_MOST_DEBT = 0.8  # In widths.
_LEEWAY = 0.25  # How far the recent error may run from the target, to even out the lifetime's,
_FULL_LEEWAY = 100.0  # from this lifetime balance on.
_REPAYMENT = 2.0
_LEAST_WIDTH = 4.0
_WIDTH_PER_ROOT = 0.3
_MOST_EARNED_WIDTH = 11.0
_WIDTH_PER_LAG = 0.1  # Late labels bring mistakes in bursts,
_GRACE_PER_LAG = 0.15  # for which both balances allow a little.
_LONGEST_LAG = 100.0


class Conditions(NamedTuple):
    rows: int
    lag: float  # The mean delay of labels, in rows.
    audit: float
    noise: float  # The declared rate of flipped labels.
    censored: bool  # Whether only answers get labels, so that nothing else can repay a debt.


@step
def permits(ledger: Ledger, conditions: Conditions, chance: float) -> bool:
    """Whether to answer at this chance of a mistake against the label that will be given."""
    # Less the noise, both the chance and the rate are in proportion to the true ones.
    chance, neutral = chance - conditions.noise, ledger["rate"] - conditions.noise
    if ledger["kind"] == MISS:
        neutral *= _share(ledger, conditions)
    if chance < _LOWEST_LIFT * neutral:
        return True
    width, lifetime, recent = ledger["width"], ledger["lifetime"], ledger["recent"]
    if conditions.audit == 1:
        lifetime = min(lifetime, balance(ledger) + _UNVERIFIED * width)
    lifetime += _grace(conditions)
    if conditions.censored:
        recent = max(recent, 0.0)
    # An old debt counts no further than the recent one, or it could stop all answers for good.
    credit = min(recent, max(lifetime, min(recent, 0.0)) - _RESERVE * width)
    highest = max(_HIGHEST_LIMIT * (1 - 2 * conditions.noise), _LIFT * neutral)
    return chance <= min(_LIFT * neutral * exp(credit / width), highest)


@step
def add(ledger: Ledger, conditions: Conditions, cases: float, mistakes: float, flood: bool) -> None:
    """Book cases and mistakes, as expected or as corrected."""
    allowance = ledger["rate"] * cases
    if flood:  # Its gains cover only its own losses.
        left = min(ledger["flood"] + allowance - mistakes, _MOST_CREDIT)
        ledger["flood"] = max(left, 0.0)
        allowance, mistakes = 0.0, max(-left, 0.0)
    width, most = ledger["width"], _MOST_CREDIT + _grace(conditions)
    if ledger["kind"] == MISS:
        most -= width * math.log(_share(ledger, conditions))
    leeway = allowance * _LEEWAY * clip(ledger["lifetime"] * (1 / _FULL_LEEWAY), 1.0)
    recent = ledger["recent"] + allowance + leeway - mistakes
    ledger["recent"] = min(max(recent, -_MOST_DEBT * width), most)
    ledger["lifetime"] += allowance - mistakes


@step
def repay(ledger: Ledger, chance: float, mistaken: bool) -> None:
    """Credit what a row that only debt kept from being answered would have earned.

    Without it, a debt that stops every answer would never be repaid.
    """
    if ledger["recent"] < 0 and chance < ledger["rate"]:
        ledger["recent"] += _REPAYMENT * (ledger["rate"] - mistaken)


@step
def resize(ledger: Ledger, conditions: Conditions) -> None:
    """Set the width: the credit that multiplies the limit by e. Noisier balances need more."""
    earned = min(_WIDTH_PER_ROOT * math.sqrt(ledger["cases"]), _MOST_EARNED_WIDTH)
    width = _LEAST_WIDTH + earned + _WIDTH_PER_LAG * min(conditions.lag, _LONGEST_LAG)
    ledger["width"] = width / math.sqrt(conditions.audit)


@step
def _grace(conditions: Conditions) -> float:
    return _GRACE_PER_LAG * min(conditions.lag, _LONGEST_LAG)


@step
def _share(ledger: Ledger, conditions: Conditions) -> float:
    """Of all rows, those that have the label of a MISS ledger."""
    return (ledger["cases"] + 1) / (conditions.rows + 2)

"""The highest risk that a ledger lets through, steered so that the hard stop is seldom needed.

The limit grows exponentially with a credit, counted in mistakes. An answer is charged its estimated
risk at once, so that late or absent labels do not leave the steering blind, and the label then
corrects the charge. Nothing here bears on the promise.
"""

import math
from typing import NamedTuple

from demur.core.jit import step
from demur.core.lanes import exp
from demur.online.ledger import MISS, Ledger, balance

_HIGHEST_LIMIT = 0.4  # No credit buys an answer on a coin flip.
_MOST_CREDIT = 2.6  # In widths, so that an easy stretch cannot pay for a long bad one.
_MOST_DEBT = 2.0
_LEAST_WIDTH = 3.0
_WIDTH_PER_ROOT = 0.05
_MOST_EARNED_WIDTH = 10.0
_WIDTH_PER_LAG = 0.05
_LONGEST_LAG = 400.0
_AUDIT_WIDTH = 0.0
_LIFT = 0.5
_LIFT_CASES = 1000.0
_SPENDING = 0.3  # How far above the target the steering may run while it spends an old surplus.
_SURPLUS = 3.0  # In widths: the balance from which it does so.
_REPAY = 1.0
_REPAY_BELOW = 1.0


class Conditions(NamedTuple):
    rows: int
    lag: float  # The mean delay of labels, in rows.
    audit: float
    noise: float  # The declared rate of flipped labels.


@step
def limit(ledger: Ledger, conditions: Conditions) -> float:
    """The highest chance of a mistake, against the true label, at which to answer."""
    if ledger["kind"] == MISS:
        # The allowance for each row, of whatever label.
        neutral = ledger["rate"] * (ledger["cases"] + 1) / (conditions.rows + 2)
    else:
        neutral = (ledger["rate"] - conditions.noise) / (1 - 2 * conditions.noise)
    # Credit rests on estimates. Where every label comes, only as much counts as they bear out.
    credit = ledger["credit"]
    if conditions.audit == 1:
        credit = min(credit, max(balance(ledger), 0.0))
    lift = 1 + _LIFT * ledger["cases"] / (ledger["cases"] + _LIFT_CASES)
    highest = max(_HIGHEST_LIMIT, 2 * neutral)
    return min(highest, neutral * lift * exp(credit / _width(ledger, conditions)))


@step
def allowance(ledger: Ledger, conditions: Conditions) -> float:
    """The credit that one case earns."""
    spends = balance(ledger) > _SURPLUS * _width(ledger, conditions)
    return ledger["rate"] * (1 + _SPENDING * spends)


@step
def add(ledger: Ledger, conditions: Conditions, amount: float) -> None:
    width = _width(ledger, conditions)
    most = _MOST_CREDIT
    if ledger["kind"] == MISS:
        most += math.log((conditions.rows + 2) / (ledger["cases"] + 1))
    ledger["credit"] = min(max(ledger["credit"] + amount, -_MOST_DEBT * width), most * width)


@step
def repayment(ledger: Ledger, chance: float, mistaken: bool) -> float:
    """What a row that only debt kept from being answered would have earned.

    Without it, a debt that stops every answer would never be repaid.
    """
    if ledger["credit"] < 0 and chance < _REPAY_BELOW * ledger["rate"]:
        return _REPAY * (ledger["rate"] - mistaken)
    return 0.0


@step
def _width(ledger: Ledger, conditions: Conditions) -> float:
    """The credit that multiplies the limit by e. Late labels bring mistakes in bursts."""
    earned = min(_WIDTH_PER_ROOT * math.sqrt(ledger["cases"]), _MOST_EARNED_WIDTH)
    width = _LEAST_WIDTH + earned + _WIDTH_PER_LAG * min(conditions.lag, _LONGEST_LAG)
    return width * (1 + _AUDIT_WIDTH * (math.sqrt(1 / conditions.audit) - 1))

"""The time features of one entity, such as a card: its gaps, runs of a label and usual amounts.

Labels may come in any order, so runs go by the times of their rows.
"""

import math
from typing import Any

import numpy as np

from demur.core.contract import Floats, Floats32, Integers, Records
from demur.core.steps import step

AMOUNTS = 2
GAP, PACE, RECENT_RATE, RUN, SINCE_ONSET, SINCE_RARE, FIRST_AMOUNT = range(7)
RATIO, DEVIATION, TREND = range(3)  # The features of each amount.
FEATURES = FIRST_AMOUNT + 3 * AMOUNTS
NEVER = 1e30

_FAST = 0.25  # The weight of the latest row in a fast mean,
_SLOW = 0.02  # and the least in a slow one.
_OUTLIER = 3.0  # Mean deviations. A slow mean learns no more from one row.

EVENTS = np.dtype(
    [
        ("came", "f8"),  # The time of the latest row,
        ("first_side", "f8"),  # of the latest with a label of each side,
        ("second_side", "f8"),
        ("onset", "f8"),  # and of the first in the present run.
        ("run", "f4"),  # Its length: positive for the second side, and negative for the first.
        ("gap", "f4"),  # A fast mean.
    ]
)
AMOUNT = np.dtype([(name, "f4") for name in ("seen", "mean", "spread", "fast")])


@step
def record(
    past: Any, usual: Records, rows: float, time: float, numbers: Floats, slots: Integers
) -> None:
    """Update an entity's gap and amounts with a row, after `rows` earlier ones."""
    if rows:
        past["gap"] += max(_FAST, 1 / rows) * (max(time - past["came"], 0.0) - past["gap"])
    past["came"] = time
    for index in range(len(slots)):
        amount, number = usual[index], numbers[slots[index]]
        if abs(number) < NEVER:
            amount["seen"] += 1
            deviation, share = number - amount["mean"], max(1 / amount["seen"], _SLOW)
            if amount["seen"] > 5 and amount["spread"] > 0:
                reach = _OUTLIER * amount["spread"]
                deviation = min(max(deviation, -reach), reach)
            amount["mean"] += share * deviation
            amount["spread"] += share * (abs(deviation) * (amount["seen"] > 1) - amount["spread"])
            amount["fast"] += max(share, _FAST) * (number - amount["fast"])


@step
def learn(past: Any, time: float, second: bool, same: float, other: float) -> None:
    """Note a label for the row at `time`, after so many of the `same` side and of the `other`."""
    latest, rival = past["first_side"], past["second_side"]
    if second:
        latest, rival = rival, latest
    if time >= rival or not other:
        sign = 1.0 if second else -1.0
        if past["run"] * sign <= 0:
            past["run"], past["onset"] = 0.0, time
        past["run"], past["onset"] = past["run"] + sign, min(past["onset"], time)
    latest = max(latest, time) if same else time
    if second:
        past["second_side"] = latest
    else:
        past["first_side"] = latest


@step
def end_run(past: Any, time: float) -> None:
    """End the run of reports, if the row at `time` came after the latest and was not reported."""
    if time > past["second_side"]:
        past["run"] = 0.0


@step
def write_features(
    past: Any, usual: Records, time: float, numbers: Floats, slots: Integers, out: Floats32
) -> None:
    """Write the features that need no label counts."""
    out[GAP], out[PACE], out[RUN] = time - past["came"], past["gap"], past["run"]
    out[SINCE_ONSET] = time - past["onset"] if past["run"] else NEVER
    for index in range(len(slots)):
        amount, number, own = usual[index], numbers[slots[index]], out[FIRST_AMOUNT + 3 * index :]
        if amount["mean"] and not math.isnan(number):
            own[RATIO] = number / amount["mean"]
            own[TREND] = (amount["fast"] + _FAST * (number - amount["fast"])) / amount["mean"]
            if amount["spread"]:
                own[DEVIATION] = (number - amount["mean"]) / amount["spread"]

"""Which rows get labels, and for how many rows each label then stands.

The feedback mode and the share of audits can change while rows are pending, so each regime is kept
with the row after which it began.
"""

import numpy as np

from demur.core.contract import Feedback, Prediction, Reason, Records
from demur.core.steps import step

_REGIME = np.dtype([("since", "i8"), ("feedback", "i8"), ("audit", "f8")])


def init(feedback: int, audit: float, room: int = 1) -> Records:
    """Regimes, the latest first. Spare room is filled with copies."""
    return np.array([(0, feedback, audit)] * room, _REGIME)


@step
def change_audit(regimes: Records, since: int, audit: float) -> None:
    """Begin a regime in the room that there is: the second oldest is merged into the oldest."""
    for index in range(len(regimes) - 2, 0, -1):
        later, earlier = regimes[index - 1], regimes[index]
        earlier["since"], earlier["feedback"] = later["since"], later["feedback"]
        earlier["audit"] = later["audit"]
    regimes[0]["since"], regimes[0]["audit"] = since, audit


@step
def weight(regimes: Records, row: int, prediction: Prediction) -> float:
    """One over the chance that this row's label was asked for, or 0 if it was not."""
    index = 0
    while index + 1 < len(regimes) and row <= regimes[index]["since"]:
        index += 1
    regime = regimes[index]
    if prediction.reason != Reason.ANSWERED.value:
        return 1.0 * (regime["feedback"] != Feedback.ANSWERED.value)
    return (
        prediction.audit / regime["audit"] if regime["feedback"] == Feedback.REVIEWED.value else 1.0
    )


@step
def coin(seed: int, row: int) -> float:
    """A uniform number that depends on nothing but the seed and the row (SplitMix64)."""
    bits = (np.uint64(row) + (np.uint64(seed) << np.uint64(40))) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**53

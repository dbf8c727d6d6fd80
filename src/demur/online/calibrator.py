"""From a guess's margin to its risk, by a Kalman model of which guesses proved right."""

from typing import NamedTuple

import numpy as np

from demur.core.contract import NO_LABEL, Floats, Records, Singles, Verdict, scalars
from demur.core.jit import step
from demur.core.lanes import aligned, clip
from demur.online import probit, stacker

MEMO_SIZE = 8
_KNEE = 1.5  # Margins beyond it get a slope of their own.
_LEAST_RISK = 0.001
_SURPRISE_RATE = 0.1
_PRIOR = 0.02
_DRIFT = 1e-6
_SURPRISE_SCALE = 5.0
_SURPRISE_MARGIN_SCALE = 3.0
_SIDE_SCALE = 0.5


class Calibrator(NamedTuple):
    counts: Records
    model: stacker.Stacker
    inputs: Floats


def init(kinds: int) -> Calibrator:
    """One model for each kind of row. At first each takes margins at face value."""
    return Calibrator(
        scalars(surprise=0.0),  # Recent mistakes beyond those expected, for each row.
        stacker.init(kinds, np.eye(MEMO_SIZE)[1], _PRIOR),
        aligned((MEMO_SIZE,), np.float64),
    )


@step
def risk(
    calibrator: Calibrator,
    kind: int,
    margin: float,
    first_label: bool,
    hints: tuple[float, float],
    memo: Singles,
) -> float:
    """The chance that a guess is wrong, were it Φ(−margin) at face value.

    `hints` are any two further signs of trouble, of a size around 1.
    """
    inputs, surprise = calibrator.inputs, calibrator.counts[0]["surprise"]
    inputs[0], inputs[1], inputs[2] = 1.0, margin, min(_KNEE - margin, 0.0)
    inputs[3], inputs[4] = _SURPRISE_SCALE * surprise, _SURPRISE_MARGIN_SCALE * surprise * margin
    inputs[5] = _SIDE_SCALE if first_label else -_SIDE_SCALE
    inputs[6], inputs[7] = hints
    for index in range(MEMO_SIZE):
        memo[index] = inputs[index]
    wrong = probit.normal(-clip(stacker.score(calibrator.model, kind, inputs), 5.0))[1]
    return _LEAST_RISK + (1 - 2 * _LEAST_RISK) * wrong


@step
def update(
    calibrator: Calibrator, kind: int, memo: Singles, verdict: Verdict, label: int, typical: bool
) -> None:
    """Learn how a guess fared. Only a `typical` row says how the stream at large is going."""
    if verdict.guess == NO_LABEL:
        return
    for index in range(MEMO_SIZE):
        calibrator.inputs[index] = memo[index]
    sign = 1.0 if verdict.guess == label else -1.0
    stacker.update(calibrator.model, kind, calibrator.inputs, sign, _LEAST_RISK, _DRIFT)
    if typical:
        counts = calibrator.counts[0]
        counts["surprise"] += _SURPRISE_RATE * (excess(verdict, label) - counts["surprise"])


@step
def excess(verdict: Verdict, label: int) -> float:
    """1 for a mistake and 0 otherwise, less the risk that was given."""
    return 0.0 if verdict.guess == NO_LABEL else (verdict.guess != label) - verdict.risk

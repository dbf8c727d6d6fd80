"""From a guess's margin to its risk, by a Kalman model of which guesses proved right."""

from typing import NamedTuple

import numpy as np

from demur.core import kalman, regression
from demur.core.contract import NO_LABEL, Floats, Records, Singles, Verdict, scalars
from demur.core.jit import step
from demur.core.simd import aligned

MEMO_SIZE = 8
_KNEE = 1.5  # Margins beyond it get a slope of their own.
_LEAST_RISK = 0.001
_SURPRISE_RATE = 0.1
_SURPRISE_FADE = 0.99
_CAUTION = 1.5  # Overstates the model's own doubt, since neighbouring rows are not independent.
_SAFE = 0.05  # Right guesses of a lower risk are learned
_SAFE_BATCH = 8.0  # so many at a time.
_PRIOR = 0.05
_DRIFT = 1e-6
_GAP_DRIFT = 2e-6  # For each row that passed without a label.
_LONGEST_GAP = 100
_EARLY_DRIFT = 60.0  # Over the labels squared: the first ones only tell of a learner in its youth.


class Calibrator(NamedTuple):
    counts: Records
    model: regression.Stacker
    inputs: Floats


def init(kinds: int) -> Calibrator:
    """One model for each kind of row. At first each takes margins at face value."""
    return Calibrator(
        scalars(
            labels=0,
            gap=0,  # Rows decided since the last label.
            safe=0,  # Right guesses of a low risk that are yet to be learned,
            drift=0.0,  # and the drift meanwhile.
            surprise=0.0,  # Recent mistakes a row, beyond those expected.
        ),
        regression.init(kinds, np.eye(MEMO_SIZE)[1:2], _PRIOR),
        aligned((1, MEMO_SIZE), np.float64),
    )


@step
def risk(
    calibrator: Calibrator, kind: int, margin: float, first_label: bool, hint: float, memo: Singles
) -> float:
    """The chance that a guess is wrong, were it Φ(−margin) at face value.

    `hint` is any further sign of trouble, from −1 to 1.
    """
    inputs, surprise = calibrator.inputs[0], calibrator.counts[0]["surprise"]
    inputs[0], inputs[1], inputs[2] = 1.0, margin, min(_KNEE - margin, 0.0)
    inputs[3], inputs[4] = 3 * surprise, 3 * surprise * margin
    inputs[5] = 0.2 if first_label else -0.2
    inputs[6], inputs[7] = hint, 0.2 * hint * margin
    for index in range(MEMO_SIZE):
        memo[index] = inputs[index]
    mean = regression.score(calibrator.model, kind, calibrator.inputs)
    variance = _CAUTION * regression.doubt(calibrator.model, kind, calibrator.inputs)
    wrong = kalman.normal(-kalman.score(mean, variance))[1]
    return _LEAST_RISK + (1 - 2 * _LEAST_RISK) * wrong


@step
def record(calibrator: Calibrator, censored: bool) -> None:
    """Where labels are withheld by design, time passes with each row, and surprise fades.

    Otherwise a row without a label changes nothing.
    """
    if not censored:
        return
    counts = calibrator.counts[0]
    counts["gap"] += 1
    surprise = counts["surprise"] * _SURPRISE_FADE
    counts["surprise"] = surprise if abs(surprise) > 1e-9 else 0.0


@step
def update(
    calibrator: Calibrator, kind: int, memo: Singles, verdict: Verdict, label: int, typical: bool
) -> None:
    """Learn how a guess fared. Only a `typical` row says how the stream at large is going."""
    if verdict.guess == NO_LABEL:
        return
    counts, wrong = calibrator.counts[0], verdict.guess != label
    counts["labels"] += 1
    counts["drift"] += _DRIFT + _GAP_DRIFT * min(max(counts["gap"] - 1, 0), _LONGEST_GAP)
    counts["drift"] += _EARLY_DRIFT / (counts["labels"] + 100.0) ** 2
    counts["gap"] = 0
    if typical:
        counts["surprise"] += _SURPRISE_RATE * (wrong - verdict.risk - counts["surprise"])

    weight = -1.0 if wrong else 1.0
    if not wrong and verdict.risk < _SAFE:  # These say little each, so one stands for several.
        counts["safe"] += 1
        if counts["safe"] < _SAFE_BATCH:
            return
        counts["safe"], weight = 0, _SAFE_BATCH
    for index in range(MEMO_SIZE):
        calibrator.inputs[0, index] = memo[index]
    regression.update(
        calibrator.model, kind, calibrator.inputs, weight, _LEAST_RISK, counts["drift"]
    )
    counts["drift"] = 0.0

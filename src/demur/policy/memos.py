"""The gate's section of a memo: what it notes when a row is decided, for when its label comes.

The constants are positions in the memo. Its size depends on neither the targets nor the labels.
"""

import numpy as np

from demur.core.contract import NO_LABEL, DecisionContext, Floats32
from demur.core.steps import step

# The calibrator's inputs.
KIND, MARGIN, NOVELTY, NOVELTY_RISE, DOUBT_RISE, SURPRISE, STALENESS = range(7)
FLOOD = 7  # Whether the row is one of many near-copies.
# The calibrated output. Label codes are noted plus 1, so that a blank memo names none.
GUESS, RISK = 8, 9  # The model's own, before costs.
REST = 10  # The mean probability of the labels that are neither the guess nor a rival.
RIVALS = 11  # The three likeliest other labels, as pairs of a code and its probability.
SIZE = 17


@step
def guess(context: DecisionContext) -> int:
    """The model's own guess. A memo of 0.1.0 has none, so the prediction's stands in."""
    noted = context.memo[GUESS]
    return np.int64(noted) - 1 if noted else context.prediction.guess  # type: ignore[return-value]


@step
def had_no_rival(memo: Floats32) -> bool:
    """Whether the model knew only the label that it guessed."""
    return memo[GUESS] > 0 and memo[RIVALS] == 0


@step
def note_rival(memo: Floats32, code: int, odds: float) -> None:
    """Insert a label among the rivals, if it is likelier than the last of them."""
    at = SIZE - 2
    if odds > memo[at + 1]:
        while at > RIVALS and odds > memo[at - 1]:
            memo[at], memo[at + 1] = memo[at - 2], memo[at - 1]
            at -= 2
        memo[at], memo[at + 1] = code + 1, odds


@step
def probability(memo: Floats32, guessed: int, label: int) -> float:
    """The probability of a label, from the memo of a row whose guess was `guessed`."""
    if guessed == NO_LABEL:
        return 0.0
    if label == guessed:
        return 1.0 - memo[RISK]
    for at in range(RIVALS, SIZE, 2):
        if memo[at] == label + 1:
            return memo[at + 1]
    return memo[REST]

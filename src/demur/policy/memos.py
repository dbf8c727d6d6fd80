"""The gate's section of a pending row's memo. Its size depends on neither targets nor labels."""

import numpy as np

from demur.core.contract import NO_LABEL, DecisionContext, Floats32
from demur.core.steps import step

# What the calibrator was told.
KIND, MARGIN, NOVELTY, NOVELTY_RISE, DOUBT_RISE, SURPRISE, STALENESS = range(7)
FLOOD = 7
# What it made of that. Label codes are noted plus 1, so that a blank memo names none.
GUESS, RISK = 8, 9  # The model's own, before costs.
REST = 10  # The mean chance of the labels that are neither the guess nor a rival.
RIVALS = 11  # Pairs of a code and its chance, likeliest first: exact for up to five labels.
SIZE = 17


@step
def guess(context: DecisionContext) -> int:
    """The model's own guess. That of 0.1.0, which noted none, is the prediction's."""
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
def chance(memo: Floats32, guessed: int, label: int) -> float:
    """The probability of a label, for a row whose model `guessed` so."""
    if guessed == NO_LABEL:
        return 0.0
    if label == guessed:
        return 1.0 - memo[RISK]
    for at in range(RIVALS, SIZE, 2):
        if memo[at] == label + 1:
            return memo[at + 1]
    return memo[REST]

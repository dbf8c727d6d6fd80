"""From a guess's risk to the probability of every label, and the guess of least expected loss."""

from demur.core.contract import Floats, Floats32
from demur.core.steps import step
from demur.policy import memos

_LEAD = 0.9999  # No rival's probability is more than this times the guess's.


@step
def share_risk(
    guess: int, risk: float, leads: bool, odds: Floats, probabilities: Floats, memo: Floats32
) -> None:
    """Share the risk among the other labels by their odds. Fills `probabilities` and the memo.

    A guess that `leads` stays the likeliest label: a high risk is spread more evenly, or cut.
    """
    rivals, total, most = 0, 0.0, 0.0
    for code in range(len(odds)):
        if code != guess and odds[code] > 0:
            rivals, total, most = rivals + 1, total + odds[code], max(most, odds[code])
    even, uneven = 1 / max(rivals, 1), 1.0
    risk = min(risk, _LEAD / (1 + even)) if leads else risk
    if leads and risk * most > _LEAD * (1 - risk) * total:
        uneven = (_LEAD * (1 - risk) / risk - even) / (most / total - even)
    by_odds, floor = risk * uneven / total if rivals else 0.0, risk * (1 - uneven) * even
    for code in range(len(odds)):
        probabilities[code] = 0.0
        if code != guess and odds[code] > 0:
            probabilities[code] = by_odds * odds[code] + floor
            memos.note_rival(memo, code, probabilities[code])
    probabilities[guess] = 1 - risk

    memo[memos.GUESS], memo[memos.RISK] = guess + 1, risk
    for at in range(memos.RIVALS, memos.SIZE, 2):
        rivals, risk = rivals - 1, risk - memo[at + 1]
    memo[memos.REST] = max(risk, 0.0) / rivals if rivals > 0 else 0.0


@step
def least_loss(guess: int, probabilities: Floats, costs: Floats) -> tuple[int, float]:
    """The Bayes decision: the label of least expected cost, and that cost. `guess` wins ties."""
    for code in range(len(costs)):
        if costs[code] * probabilities[code] > costs[guess] * probabilities[guess]:
            guess = code
    loss = 0.0
    for code in range(len(costs)):
        loss += (code != guess) * costs[code] * probabilities[code]
    return guess, loss

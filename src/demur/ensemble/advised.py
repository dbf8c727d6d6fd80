"""The gate over another classifier. A row's numbers are its probability for each label code.

The guess is that classifier's own. Only the risk is learned, so it need not be calibrated.
"""

import math
from typing import NamedTuple

from demur.core import kalman
from demur.core.contract import NO_LABEL, Row, Singles, Verdict
from demur.gate import gate, verbs

_LEAST_CHANCE = 1e-4


class State(NamedTuple):
    gate: gate.Gate


def predict(state: State, row: Row, memo: Singles) -> Verdict:
    """Missing probabilities count as 0. With none above it there is no guess."""
    guess, most, total = 0 if gate.explores(state.gate) else NO_LABEL, 0.0, 0.0
    for code in range(len(state.gate.odds)):
        given = code < len(row.numbers) and row.numbers[code] > 0
        chance = min(row.numbers[code], 1.0) if given else 0.0
        state.gate.odds[code] = chance + _LEAST_CHANCE * (state.gate.seen[code] > 0)
        total += chance
        if chance > most:
            guess, most = code, chance
    odds = (most + _LEAST_CHANCE) / (total - most + _LEAST_CHANCE)
    margin = math.log(odds) / kalman.LOGIT_PER_PROBIT
    return gate.judge(state.gate, row, gate.plain(guess, margin), memo)


verbs.implement(State, predict=predict)

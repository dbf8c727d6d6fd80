"""An expert on text: softmax regression on the TF-IDF of tokens, word pairs and character n-grams.

The constants were chosen on banking77, clinc150 and sms_spam, where they lie on a broad optimum.
"""

import math

import numpy as np

from demur.core import tags
from demur.core.contract import Floats, Row
from demur.core.kalman import LOGIT_PER_PROBIT
from demur.core.steps import step
from demur.ensemble import sparse_softmax
from demur.ensemble.attribution import Attributions
from demur.ensemble.expert import Expert
from demur.ensemble.inputs import Inputs, write_log_odds
from demur.ensemble.sparse_softmax import MAX_ROWS, MAX_TOKENS, Model

# With this margin, one pass does what several would. A label moves about three classes.
_STEPS = sparse_softmax.Steps(
    rate=0.6, margin=4.0, first_squares=0.005, most_squares=4.0, least_gradient=0.04
)
_BLOCK_NORMS = np.array([0.7, 0.7, 1.0])  # Of the tokens, the word pairs and the n-grams.
_LOGS = np.log1p(np.arange(MAX_ROWS + 2)).astype(np.float32)


@step
def score(model: Model, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write the log-odds of each class."""
    model.counts[0]["located"] = 0
    if len(model.features):
        sparse_softmax.write_logits(model, _locate(model, inputs.whole), inputs.known)
        write_log_odds(model.logits, inputs.known, scores, at)


@step
def record(model: Model, inputs: Inputs) -> None:
    """Start the model at the first text, or once there are too many classes for other experts."""
    if len(inputs.whole.tokens) > (len(inputs.row.tokens) if inputs.heads else 0):
        model.counts[0]["started"] = True


@step
def update(model: Model, inputs: Inputs, truth: int, weight: float) -> None:
    """Take an AdaGrad step for each class with a sizeable gradient."""
    counts, tokens = model.counts[0], inputs.whole.tokens
    count, counts["located"] = min(counts["located"], len(tokens)), 0
    sparse_softmax.update(model, tokens[len(tokens) - count :], truth, inputs.known, _STEPS)


@step
def explain(model: Model, inputs: Inputs, attributions: Attributions, at: int) -> None:
    """Attribute the scores to words. Each gets the pair that it ends and the n-grams it begins."""
    row, comparison = inputs.whole, attributions.comparison[0]
    count = min(model.counts[0]["located"], len(row.tokens))
    first, words = len(row.tokens) - count, min(len(inputs.row.tokens), len(attributions.tokens))
    share, owner = attributions.weights[at] / LOGIT_PER_PROBIT, -1
    for index in range(first, len(row.tokens)):
        if row.weights[index] > tags.WORD:
            owner = index if index < words else -1
        elif row.weights[index] == tags.WORD:
            owner = words - 1
            while owner >= 0 and row.tokens[owner] != row.tokens[index]:
                owner -= 1
        if owner >= 0:
            lead = sparse_softmax.lead(
                model, model.places[index - first], comparison["leader"], comparison["rival"]
            )
            attributions.tokens[owner] += share * model.x[index - first] * lead


@step
def _locate(model: Model, row: Row) -> int:
    """Fill in `places` and `x` for the row's last tokens, and give their count."""
    count, x = min(len(row.tokens), MAX_TOKENS), model.x
    tokens, weights = row.tokens[len(row.tokens) - count :], row.weights[len(row.tokens) - count :]
    rarest = _LOGS[model.counts[0]["rows"] + 1] + np.float32(1)
    sparse_softmax.locate(model, tokens)
    words = pairs = characters = 1e-12
    for index in range(count):  # Branches on the tags would be mispredicted at every word.
        value, weight = rarest - _LOGS[model.features[model.places[index]]["rows"]], weights[index]
        value *= weight * (weight > tags.WORD) + (weight < tags.WORD)
        words += value * value * (weight > tags.WORD)
        pairs += value * value * (weight == tags.WORD_PAIR)
        characters += value * value * (weight == tags.CHARACTERS)
        x[index] = value if tokens[index] else 0
    words, pairs = _BLOCK_NORMS[0] / math.sqrt(words), _BLOCK_NORMS[1] / math.sqrt(pairs)
    characters = _BLOCK_NORMS[2] / math.sqrt(characters)
    for index in range(count):
        weight = weights[index]
        x[index] *= (
            characters if weight == tags.CHARACTERS else pairs if weight < tags.WORD else words
        )
    model.counts[0]["located"] = count
    return count


EXPERT = Expert(
    version=1,
    scores=1,
    slow=(0,),
    init=sparse_softmax.init,
    score=score,
    explain=explain,
    record=record,
    update=update,
    needs_maintenance=sparse_softmax.needs_maintenance,
    maintenance=sparse_softmax.maintenance,
    check=sparse_softmax.check,
    arrays=sparse_softmax.arrays,
    restore=sparse_softmax.restored,
    grow=sparse_softmax.grown,
)

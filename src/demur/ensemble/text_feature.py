"""Lets the trees use a row's text, through the score of an expert that reads it.

The stacker only adds scores, so it cannot learn that words matter for a new user and hardly at all
for one with a history. Trees can, but they read only numbers. So with text and two classes, one
additive model's score is a feature of the trees. It is kept as it was when the row was decided, and
so holds nothing of the row's own label, as in stacked generalisation (Wolpert, 1992).
"""

from demur.core.contract import Floats
from demur.core.steps import step
from demur.ensemble.experts import additive
from demur.ensemble.inputs import Inputs
from demur.ensemble.panel import COLUMNS, Panel
from demur.ensemble.trees import boosted

_SOURCE = COLUMNS["additive"][additive.SLOW[1]]  # The slow model that shrinks rare words more.
_TREES = COLUMNS["trees"].start
# Trees are flat between splits, so their slope is taken over so many probits on either side.
_REACH = 2.0


@step
def write(experts: Panel, inputs: Inputs, scores: Floats) -> None:
    """Copy the score into the features of a row that is about to be decided."""
    place = _place(experts, inputs)
    if place >= 0:
        inputs.features[place] = scores[0, _SOURCE]


@step
def add_indirect_weight(experts: Panel, inputs: Inputs, weights: Floats) -> None:
    """Add the score's effect through the trees to its weight, so that reasons credit its words."""
    place = _place(experts, inputs)
    if place >= 0 and boosted.has_scores(experts.trees, inputs.known):
        weights[_SOURCE] += weights[_TREES] * max(boosted.slope(experts.trees, place, _REACH), 0.0)


@step
def _place(experts: Panel, inputs: Inputs) -> int:
    """Return the feature's place, or -1 if the stream has no use for it."""
    has_text = experts.ngrams.counts[0]["started"] > 0
    is_used = has_text and inputs.known == 2 and len(experts.trees.slots) > 0
    return experts.history.columns.text_feature[0] if is_used else -1

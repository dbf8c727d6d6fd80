"""The stacker, which combines the experts' scores into odds for each class.

This is stacked generalisation (Wolpert, 1992), by a softmax regression that learns with an extended
Kalman filter. Each score has one weight, shared by all classes, so any number of classes can be
stacked.

There are separate weights for stale labels: an expert that follows the latest labels is the best
while they are a row old, and among the worst a day later. A surge of near-duplicates gets a third
set, copied from one of those, so that whoever sends them cannot sway how other rows are decided.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core import regression
from demur.core.contract import Floats, Floats32, Integers, Records, scalars
from demur.core.kalman import LOGIT_PER_PROBIT
from demur.core.simd import aligned, exp, load, store, zeros
from demur.core.steps import step
from demur.ensemble.panel import BLOCKS, COLUMNS, EXPERTS, WIDTH

SHORTLIST = 5  # Of more classes, only the likeliest are noted for a pending row.
_STALE_ROWS = 8  # From so many rows since the latest labelled one, labels count as stale.
FRESH, STALE, SURGE = range(MODELS := 3)
TREES = COLUMNS["trees"].start

# Each is given for the three models, and was chosen by the mean log loss and error on the benchmark
# streams. Late labels are autocorrelated, so their effective sample size is small.
_SLOW_PRIOR, _FAST_PRIOR = (0.04, 0.07, 0.04), (0.1, 0.003, 0.1)  # Variances of the weights.
_OWN_PRIORS: dict[str, Any] = {
    "shares": (0.07, 0.004, 0.04),  # Stale, it would chase the share of a regime that has ended.
    "exemplars": _SLOW_PRIOR,  # Not slow, yet good with late labels.
    "neighbours": [(0.1, 0.1, 0.1), (0.003, 0.03, 0.003), (0.1, 0.1, 0.1)],  # Its broad vote too.
    "trees": [(0.08, 0.2), (0.1, 0.5), (0.04, 0.04)],
}
# Process noise. On the weights of fast experts it lets label noise in, and gains nothing.
_SLOW_DRIFT, _FAST_DRIFT = (2e-6, 1e-6, 2e-6), (3e-8, 0, 2e-6)
_SHARES_DRIFT = (5e-6, 0, 2e-6)
_LEARNED_SHARE = (0.96, 0.7, 1.0)  # How far the weights in use go from prior to learned.
_NOISE = (0.012, 0.01, 0.04)  # The assumed share of labels that are random.
# A true class outside the shortlist gives no gradient, so bad weights could persist for ever.
# Each such example moves them this share of the way back to the prior.
_DECAY = 0.002

_MODEL, _KNOWN, _CLASSES = range(3)  # The stacker's own section of a memo.

# If the labels in hand are biased by their delays, so are the experts that learn from them alone,
# and the stacker cannot tell, since it learns from the same labels. Then only these are stacked:
# the trees, which also fit pending rows, the base rate, and the experts on text, which trees lack.
_STACKED_IF_BIASED = "trees", "shares", "exemplars", "ngrams", "embeddings"
_IS_STACKED_IF_BIASED = np.zeros(WIDTH)
_IS_STACKED_IF_BIASED[[column for name in _STACKED_IF_BIASED for column in COLUMNS[name]]] = 1

_IS_SLOW = np.zeros(WIDTH)
_FIRST_WEIGHTS = np.zeros((MODELS, WIDTH))
# Without a stand-in for trees, the other weights would grow to make up for their absence, and be
# too large for a whole delay once the trees come.
_STAND_IN = np.zeros((BLOCKS, 8))
for _name, _member in EXPERTS.items():
    _IS_SLOW[[COLUMNS[_name][index] for index in _member.expert.slow]] = 1
    _FIRST_WEIGHTS[FRESH, COLUMNS[_name]] = _member.fresh
    _FIRST_WEIGHTS[STALE, COLUMNS[_name]] = _member.stale
    _STAND_IN.reshape(-1)[COLUMNS[_name]] = _member.stand_in
_PRIORS = np.outer(_SLOW_PRIOR, _IS_SLOW) + np.outer(_FAST_PRIOR, 1 - _IS_SLOW)
for _name, _priors in _OWN_PRIORS.items():
    _PRIORS[:, COLUMNS[_name]] = np.reshape(_priors, (MODELS, -1))
_COVARIANCE = np.ascontiguousarray(regression.tiles(_PRIORS[:, None] * np.eye(WIDTH)))
_DRIFTS = np.outer(_SLOW_DRIFT, _IS_SLOW) + np.outer(_FAST_DRIFT, 1 - _IS_SLOW)
_DRIFTS[:, COLUMNS["shares"].start] = _SHARES_DRIFT


class Stacker(NamedTuple):
    """The three sets of weights, and the scores of one training example."""

    models: regression.Regression
    first: Floats  # The weights that each started from,
    weights: Floats  # and those in use.
    example: Records  # The model, and the classes known, for the `listed_scores`.
    classes: Integers  # On the shortlist, likeliest first.
    listed_scores: Floats  # Their scores.
    contrast: Floats
    utilities: Floats
    places: NDArray[np.uint16]  # Shortlist × score: where it lies in a memo.


def memo_layout(labels: int) -> dict[str, int]:
    """Return the sizes of the memo sections that hold a pending row's scores."""
    count = listed(labels)
    return {"stacker": _CLASSES + count} | {n: len(own) * count for n, own in COLUMNS.items()}


def init(labels: int) -> Stacker:
    """Return a stacker at its prior weights."""
    count = listed(labels)
    places = [
        _CLASSES + count * (1 + own.start) + np.arange(count * len(own)).reshape(count, -1)
        for own in COLUMNS.values()
    ]
    first = _FIRST_WEIGHTS.reshape(MODELS, BLOCKS, 8)
    return Stacker(
        regression.Regression(
            aligned(first.shape, np.float64, first),
            aligned(_COVARIANCE.shape, np.float64, _COVARIANCE),
            aligned((BLOCKS, 8), np.float64),
        ),
        aligned(first.shape, np.float64, first),
        aligned(first.shape, np.float64, first),
        scalars(model=0, known=0),
        np.zeros(count, np.int64),
        aligned((count, WIDTH), np.float64),
        aligned((BLOCKS, 8), np.float64),
        np.zeros(count),
        np.hstack(places).astype(np.uint16),
    )


@step
def model_for(staleness: int) -> int:
    """Return which weights to use when the latest labelled row is `staleness` rows back."""
    return STALE if staleness >= _STALE_ROWS else FRESH


@step
def weight(stacker: Stacker, model: int, column: int) -> float:
    """Return the weight in use for one score."""
    return stacker.weights[model, column // 8, column % 8]


@step
def stand_in_for_trees(scores: Floats, known: int) -> None:
    """Fill the trees' score with a fixed blend of the slow experts, while there are no trees."""
    for index in range(known if known > 2 else 1):
        scores[index, TREES] = regression.dot(_STAND_IN, scores[index])


@step
def write_effective_weights(stacker: Stacker, model: int, has_trees: bool, out: Floats) -> None:
    """Write each score's coefficient in the log-odds, including its part in the stand-in."""
    lent = 0.0 if has_trees else weight(stacker, model, TREES)
    for block in range(BLOCKS):
        own = load(stacker.weights[model], block) + load(_STAND_IN, block) * lent
        store(out, own * LOGIT_PER_PROBIT, block)


@step
def keep_slow(scores: Floats, known: int) -> None:
    """Zero the scores that depend much on the latest labels."""
    for index in range(known):
        for block in range(BLOCKS):
            store(scores[index], load(scores[index], block) * load(_IS_SLOW, block), block)


@step
def drop_biased(scores: Floats) -> None:
    """Zero one class's scores, or weights, of the experts that biased labels mislead."""
    for block in range(BLOCKS):
        store(scores, load(scores, block) * load(_IS_STACKED_IF_BIASED, block), block)


@step
def stack(stacker: Stacker, model: int, scores: Floats, known: int, utilities: Floats) -> None:
    """Write each class's utility, and keep the likeliest classes' scores as the current example."""
    stacker.example[0]["model"], stacker.example[0]["known"] = model, known
    for index in range(known if known > 2 else 1):
        utilities[index] = regression.dot(stacker.weights[model], scores[index])
    if known <= 2:
        utilities[1] = -utilities[0]
    count, classes = listed(known), stacker.classes
    for index in range(known if known > 2 else 1):
        rank = min(index, count)
        while rank and utilities[index] > utilities[classes[rank - 1]]:
            if rank < count:
                classes[rank] = classes[rank - 1]
            rank -= 1
        if rank < count:
            classes[rank] = index
    for rank in range(count):
        for block in range(BLOCKS):
            store(stacker.listed_scores[rank], load(scores[classes[rank]], block), block)


@step
def write_example(stacker: Stacker, memo: Floats32) -> None:
    """Save the current example in a pending row's memo."""
    example = stacker.example[0]
    memo[_MODEL], memo[_KNOWN] = example["model"], example["known"]
    for rank in range(listed(example["known"])):
        memo[_CLASSES + rank] = stacker.classes[rank]
        for column in range(stacker.places.shape[1]):
            memo[stacker.places[rank, column]] = stacker.listed_scores[rank, column]


@step
def read_example(stacker: Stacker, memo: Floats32) -> None:
    """Load an example from a memo. That may come from a file, so its counts are clamped."""
    example = stacker.example[0]
    example["model"] = memo[_MODEL] if 0 <= memo[_MODEL] < MODELS else 0
    example["known"] = memo[_KNOWN] if 0 <= memo[_KNOWN] < 1e6 else 0
    for rank in range(min(listed(example["known"]), len(stacker.classes))):
        stacker.classes[rank] = memo[_CLASSES + rank]
        for column in range(stacker.places.shape[1]):
            stacker.listed_scores[rank, column] = memo[stacker.places[rank, column]]


@step
def learn(stacker: Stacker, truth: int, share: float, labels: float) -> None:
    """Train on the current example, with the sample weight `labels`.

    `share` is the true class's base rate, from which noisy labels are taken to be drawn.
    """
    model, known = stacker.example[0]["model"], stacker.example[0]["known"]
    if truth >= known or known < 2:
        return
    if known == 2:
        for block in range(BLOCKS):
            store(stacker.contrast, load(stacker.listed_scores, block) * (1.0 - 2 * truth), block)
        lead = regression.score(stacker.models, model, stacker.contrast)
    else:
        lead = _contrast(stacker, model, min(listed(known), len(stacker.classes)), truth)
    if math.isnan(lead):
        learned, first = stacker.models.weights[model], stacker.first[model]
        for block in range(BLOCKS):
            store(
                learned,
                load(learned, block) * (1 - _DECAY) + load(first, block) * _DECAY,
                block,
            )
    else:
        variance = regression.predictive_variance(stacker.models, model, stacker.contrast)
        probability = 1 / (1 + exp(-LOGIT_PER_PROBIT * lead))
        belief = probability / (probability + _NOISE[model] * share)
        curvature = labels * LOGIT_PER_PROBIT**2 * probability * (1 - probability)
        damping = 1 / (1 + curvature * variance)
        mean_gain = labels * LOGIT_PER_PROBIT * (1 - probability) * belief * damping
        regression.apply_gains(stacker.models, model, mean_gain, curvature * damping)
        for column in range(WIDTH):
            regression.add_process_noise(
                stacker.models, model, column, labels * _DRIFTS[model, column]
            )
    refresh_weights(stacker, model)


@step
def copy(stacker: Stacker, source: int, target: int) -> None:
    """Restart one model from another's weights.

    A copy of the fresh weights gets the prior covariance. A copy of the stale weights keeps theirs,
    since the examples still to come are of rows from long before.
    """
    for block in range(BLOCKS):
        weights = load(stacker.weights[source], block)
        store(stacker.first[target], weights, block)
        store(stacker.models.weights[target], weights, block)
    for run in range(WIDTH * BLOCKS):
        firm, loose = load(stacker.models.covariance[source], run), load(_COVARIANCE[target], run)
        store(stacker.models.covariance[target], firm if source == STALE else loose, run)
    refresh_weights(stacker, target)


@step
def refresh_weights(stacker: Stacker, model: int) -> None:
    """Recompute the weights in use, which shrink the learned ones towards the prior."""
    for block in range(BLOCKS):
        first, learned = (
            load(stacker.first[model], block),
            load(stacker.models.weights[model], block),
        )
        store(stacker.weights[model], first + (learned - first) * _LEARNED_SHARE[model], block)


@step
def _contrast(stacker: Stacker, model: int, count: int, truth: int) -> float:
    """Set the true class against its rivals, each in proportion to its odds, and give its lead.

    The gradient of the softmax loss lies along that contrast.
    """
    odds, own, most = stacker.utilities, -1, -math.inf
    for rank in range(count):
        odds[rank] = regression.dot(stacker.models.weights[model], stacker.listed_scores[rank]) / 2
        if stacker.classes[rank] == truth:
            own = rank
        else:
            most = max(most, odds[rank])
    if own < 0:
        return math.nan
    lead, total = odds[own] - most, 0.0
    for rank in range(count):
        odds[rank] = exp(LOGIT_PER_PROBIT * (odds[rank] - most)) * (rank != own)
        total += odds[rank]
    for block in range(BLOCKS):
        rivals = zeros(_IS_SLOW)
        for rank in range(count):
            rivals += load(stacker.listed_scores[rank], block) * (odds[rank] / total)
        store(stacker.contrast, (load(stacker.listed_scores[own], block) - rivals) * 0.5, block)
    return lead - math.log(total) / LOGIT_PER_PROBIT


@step
def listed(classes: int) -> int:
    """Return how many classes' scores an example keeps."""
    return 1 if classes <= 2 else min(classes, SHORTLIST)

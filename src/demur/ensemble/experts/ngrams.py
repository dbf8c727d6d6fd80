"""Softmax regression on the TF-IDF of a row's tokens, word pairs and character n-grams.

It learns by AdaGrad (Duchi, Hazan and Singer, 2011) on the softmax-margin loss (Gimpel and Smith,
2010). A label moves only the few classes with a sizeable gradient, so a feature keeps a short list
of classes and not a weight for each. The state is therefore bounded, however many labels there are.

The constants were chosen on banking77, clinc150 and sms_spam, where they lie on a broad optimum.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from demur.core import tags
from demur.core.contract import Floats, Floats32, Integers, Records, Row, scalars
from demur.core.kalman import LOGIT_PER_PROBIT
from demur.core.parts import Arrays, require, within
from demur.core.simd import aligned
from demur.core.steps import step
from demur.ensemble.attribution import Attributions
from demur.ensemble.expert import Expert
from demur.ensemble.inputs import Inputs, Shape, write_log_odds

SCORES = 1

_RATE = 0.6
_MARGIN = 4.0  # By which the true class should lead. One pass then does what several would.
_FIRST_SQUARES = 0.005  # AdaGrad's sum of squared gradients starts here,
_MOST_SQUARES = 4.0  # and stops here, so that a weight can always follow a drift.
_LEAST_GRADIENT = 0.04  # Smaller ones are skipped, which spares all but about three classes.
_BLOCK_NORMS = np.array([0.7, 0.7, 1.0])  # Of the tokens, the word pairs and the n-grams.

_MAX_FEATURES, _MAX_WEIGHTS = 1 << 18, 3 << 18  # About 10 MB. The weakest quarter then goes.
_MAX_CLASSES = 64  # In one feature's list.
_MAX_TOKENS = 4096  # Read of one row.
_MAX_ROWS = 1 << 15  # Document frequencies are then halved, so that they follow the stream.
_LOGS = np.log1p(np.arange(_MAX_ROWS + 2)).astype(np.float32)
_SPARE_WEIGHTS = 2 * _MAX_CLASSES * _MAX_TOKENS  # The most that one label can take up.

_FEATURE = np.dtype(
    [("token", "u4"), ("start", "u4"), ("rows", "u2"), ("size", "u1"), ("room", "u1")]
)
_WEIGHT = np.dtype([("weight", "f4"), ("squares", "f4"), ("class", "u2")])


class Ngrams(NamedTuple):
    """A sparse table of weights by feature and class, and the current row's features."""

    counts: Records
    features: Records  # A hash table with linear probing, in which the token 0 marks a free place.
    weights: Records  # Each feature's list. One that outgrows its room moves to the end.
    # The current row: the place and the TF-IDF of each token, and the score of each class.
    places: Integers
    x: Floats32
    logits: Floats


def init(shape: Shape) -> Ngrams:
    """Return a blank model, which has no tables until `record` starts it."""
    empty = (np.zeros(0, kind) for kind in (_FEATURE, _WEIGHT, np.int64, np.float32))
    counts = scalars(started=False, rows=0, features=0, weights=0, end=0, shift=0, located=0)
    return Ngrams(counts, *empty, np.zeros(shape.labels))  # type: ignore[call-arg]


def grown(model: Ngrams, blank: Ngrams) -> Ngrams:
    """Return the model with room for the classes of `blank`."""
    model.counts["located"] = 0
    return model._replace(logits=blank.logits)


@step
def score(model: Ngrams, inputs: Inputs, scores: Floats, at: int) -> None:
    """Write the log-odds of each class."""
    row, logits = inputs.whole, model.logits
    model.counts[0]["located"] = 0
    if not len(model.features):
        return
    for target in range(inputs.known):
        logits[target] = 0
    for index in range(_locate(model, row)):
        feature, value = model.features[model.places[index]], model.x[index]
        for entry in range(feature["start"], feature["start"] + feature["size"]):
            logits[model.weights[entry]["class"]] += value * model.weights[entry]["weight"]
    write_log_odds(logits, inputs.known, scores, at)


@step
def record(model: Ngrams, inputs: Inputs) -> None:
    """Start the model at the first text, or once there are too many classes for other experts."""
    if len(inputs.whole.tokens) > (len(inputs.row.tokens) if inputs.heads else 0):
        model.counts[0]["started"] = True


@step
def update(model: Ngrams, inputs: Inputs, truth: int, weight: float) -> None:
    """Take an AdaGrad step for each class with a sizeable gradient."""
    counts, odds, x = model.counts[0], model.logits, model.x
    count, counts["located"] = min(counts["located"], len(inputs.whole.tokens)), 0
    if not count or _is_full(model):
        return
    odds[truth] -= _MARGIN
    most, total = odds[truth], 0.0
    for target in range(inputs.known):
        most = max(most, odds[target])
    for target in range(inputs.known):
        odds[target] = math.exp(odds[target] - most)
        total += odds[target]
    if odds[truth] > (1 - _LEAST_GRADIENT) * total:  # Nor does it count in the frequencies.
        return
    counts["rows"] += 1
    tokens = inputs.whole.tokens[len(inputs.whole.tokens) - count :]
    for index in range(count):
        if x[index] != 0:
            model.places[index] = _count_feature(model, tokens[index], model.places[index])
    for target in range(inputs.known):
        residual = (target == truth) - odds[target] / total
        for index in range(count if abs(residual) >= _LEAST_GRADIENT else 0):
            if x[index] != 0:
                _learn(model, model.places[index], target, residual * x[index])


@step
def explain(model: Ngrams, inputs: Inputs, attributions: Attributions, at: int) -> None:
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
            lead = _lead(
                model, model.places[index - first], comparison["leader"], comparison["rival"]
            )
            attributions.tokens[owner] += share * model.x[index - first] * lead


def token_weights(model: Ngrams, tokens: Any, known: int) -> Floats:
    """Return the tokens' weights, by token and class."""
    found = np.zeros((len(tokens), known))
    for row, token in enumerate(tokens if len(model.features) else ()):
        feature = model.features[_find(model, token)]
        listed = model.weights[feature["start"] :][: feature["size"]]
        found[row, listed["class"]] = listed["weight"]
    return found


@step
def needs_maintenance(model: Ngrams) -> bool:
    """Return whether the tables must be rebuilt or pruned."""
    counts = model.counts[0]
    crowded = counts["features"] > _MAX_FEATURES or counts["weights"] > _MAX_WEIGHTS
    return counts["started"] and (crowded or _is_full(model))


def maintenance(model: Ngrams, jobs: dict[str, Any]) -> Ngrams:
    """Rebuild the tables. What is pruned depends on the weights, never on where they are stored."""
    rows, (features, weights) = int(model.counts[0]["rows"]), _contents(model)
    if rows >= _MAX_ROWS:
        rows, features["rows"] = rows // 2, features["rows"] // 2
    if len(features) > _MAX_FEATURES or len(weights) > _MAX_WEIGHTS:
        features, weights = _pruned(features, weights)
    return _built(len(model.logits), rows, features, weights)


def arrays(model: Ngrams) -> Arrays:
    """Return the features in order of token and their weights, for saving."""
    features, weights = _contents(model)
    saved = {name: features[name] for name in ("token", "rows", "size")}
    saved |= {name: weights[name] for name in ("weight", "squares", "class")}
    counts = np.array([model.counts[0]["started"], model.counts[0]["rows"]])
    return {"counts": counts} | {name: array.copy() for name, array in saved.items()}


def restored(blank: Ngrams, saved: Arrays) -> Ngrams:
    """Return the model that `arrays` saved, or refuse arrays that do not fit together."""
    started, rows = saved["counts"].tolist()
    features, weights = (
        np.zeros(len(saved["token"]), _FEATURE),
        np.zeros(len(saved["class"]), _WEIGHT),
    )
    for table, names in (features, ("token", "rows", "size")), (weights, _WEIGHT.names or ()):
        for name in names:
            require(
                (saved[name].shape, saved[name].dtype) == (table.shape, table[name].dtype), name
            )
            table[name] = saved[name]
    require(
        0 <= rows <= _MAX_ROWS
        and len(weights) == features["size"].sum() <= _MAX_WEIGHTS + _SPARE_WEIGHTS
        and within(np.diff(features["token"].astype(np.int64), prepend=0), 1, math.inf)
        and within(features["rows"], 0, rows + 1)
        and within(features["size"], 0, _MAX_CLASSES + 1)
        and within(weights["squares"], 1e-9, math.inf)
        and np.isfinite(weights["weight"]).all(),
        "the n-grams",
    )
    return _built(len(blank.logits), rows, features, weights) if started else blank


def check(model: Ngrams, known: int) -> None:
    """Refuse a restored model with a weight for an unknown class."""
    classes = model.weights["class"][: model.counts[0]["end"]]
    require(within(classes, 0, known), "the n-grams")


@step
def _is_full(model: Ngrams) -> bool:
    counts = model.counts[0]
    return (
        2 * (counts["features"] + _MAX_TOKENS) > 1 << 32 - counts["shift"]
        or counts["end"] + _SPARE_WEIGHTS > len(model.weights)
        or counts["rows"] >= _MAX_ROWS
    )


@step
def _find(model: Ngrams, token: Any) -> int:
    """The place of a token, or the free one that it would take."""
    features, place = model.features, np.int64(token) >> model.counts[0]["shift"]
    while features[place]["token"] != token and features[place]["token"] != 0:
        place += 1
    return place


@step
def _locate(model: Ngrams, row: Row) -> int:
    """Fill in `places` and `x` for the row's last tokens, and give their count."""
    count, x = min(len(row.tokens), _MAX_TOKENS), model.x
    tokens, weights = row.tokens[len(row.tokens) - count :], row.weights[len(row.tokens) - count :]
    rarest = _LOGS[model.counts[0]["rows"] + 1] + np.float32(1)
    words = pairs = characters = 1e-12
    for index in range(count):
        model.places[index] = place = _find(model, tokens[index])
        value, weight = rarest - _LOGS[model.features[place]["rows"]], weights[index]
        if weight == tags.CHARACTERS:
            characters += value * value
        elif weight == tags.WORD_PAIR:
            pairs += value * value
        else:
            value *= weight if weight > tags.WORD else np.float32(0)
            words += value * value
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


@step
def _span(feature: Any) -> tuple[Any, Any]:
    """Where a feature's list starts and stops."""
    start = np.int64(feature["start"])
    return start, start + np.int64(feature["size"])


@step
def _lead(model: Ngrams, place: int, target: int, rival: int) -> float:
    """A feature's weight for one class, less that for another."""
    start, stop = _span(model.features[place])
    lead = 0.0
    for entry in range(start, stop):
        cell = model.weights[entry]
        lead += cell["weight"] * (1.0 * (cell["class"] == target) - (cell["class"] == rival))
    return lead


@step
def _count_feature(model: Ngrams, token: Any, place: int) -> int:
    """Count a row with this token, and give its place. Another may have taken the one found."""
    if model.features[place]["token"] != token:
        place = _find(model, token)
        model.counts[0]["features"] += model.features[place]["token"] == 0
    feature = model.features[place]
    feature["token"], feature["rows"] = token, min(feature["rows"] + 1, model.counts[0]["rows"])
    return place


@step
def _learn(model: Ngrams, place: int, target: int, gradient: float) -> None:
    feature = model.features[place]
    entry, stop = _span(feature)
    while entry < stop and model.weights[entry]["class"] != target:
        entry += 1
    if entry == stop:
        entry = _new_entry(model, place)
        model.weights[entry]["class"] = target
        model.weights[entry]["weight"], model.weights[entry]["squares"] = 0, _FIRST_SQUARES
    cell = model.weights[entry]
    cell["squares"] = min(cell["squares"] + gradient * gradient, _MOST_SQUARES)
    cell["weight"] += _RATE * gradient / math.sqrt(cell["squares"])


@step
def _new_entry(model: Ngrams, place: int) -> int:
    """One more in a feature's list, or else its weakest."""
    counts, feature, weights = model.counts[0], model.features[place], model.weights
    start, stop = _span(feature)
    size = stop - start
    if size == _MAX_CLASSES:
        weakest = start
        for entry in range(start, start + size):
            if abs(weights[entry]["weight"]) < abs(weights[weakest]["weight"]):
                weakest = entry
        return weakest
    if size == feature["room"]:
        for index in range(size):
            weights[counts["end"] + index] = weights[start + index]
        start = feature["start"] = counts["end"]
        feature["room"] = min(max(2 * size, 2), _MAX_CLASSES)
        counts["end"] += feature["room"]
    feature["size"] += 1
    counts["weights"] += 1
    return start + size


def _contents(model: Ngrams) -> tuple[Records, Records]:
    """The features in order of token, and their lists end to end."""
    taken = np.flatnonzero(model.features["token"])
    features = model.features.take(taken[np.argsort(model.features["token"][taken], kind="stable")])
    sizes = features["size"].astype(np.int64)
    moves = np.repeat(features["start"] - (np.cumsum(sizes) - sizes), sizes)
    return features, model.weights.take(moves + np.arange(len(moves)))


def _pruned(features: Records, weights: Records) -> tuple[Records, Records]:
    """Without the weights, and then the features, that add least to the scores of rows."""
    owners = np.repeat(np.arange(len(features)), features["size"])
    use = np.abs(weights["weight"]) * np.sqrt(features["rows"] + 0.5)[owners]
    kept = _largest(use, 3 * _MAX_WEIGHTS // 4)
    uses = np.bincount(owners[kept], use[kept], len(features)) + 1e-3 * features["rows"]
    staying = _largest(uses, 3 * _MAX_FEATURES // 4)
    kept &= staying[owners]
    features["size"] = np.bincount(owners[kept], minlength=len(features))
    return features[staying], weights[kept]


def _largest(values: Floats, count: int) -> Any:
    """A mask of at most `count`."""
    if len(values) <= count:
        return np.ones(len(values), bool)
    return values > np.partition(values, -count - 1)[-count - 1]


def _built(labels: int, rows: int, features: Records, weights: Records) -> Ngrams:
    """From the form that `_contents` gives. Pages that stay unused take no memory."""
    bits = (4 * (len(features) + _MAX_TOKENS)).bit_length()
    sizes, order = features["size"].astype(np.int64), np.arange(len(features))
    features["start"], features["room"] = np.cumsum(sizes) - sizes, sizes
    table = aligned((3 << bits - 1,), _FEATURE)  # At most half is taken, so no probe runs off it.
    homes = features["token"].astype(np.int64) >> 32 - bits
    table[np.maximum.accumulate(homes - order) + order] = features
    lists = aligned((3 * len(weights) + _SPARE_WEIGHTS * 3 // 2,), _WEIGHT)
    lists[: len(weights)] = weights
    counts = scalars(
        started=True,
        rows=rows,
        features=len(features),
        weights=len(weights),
        end=len(weights),
        shift=32 - bits,
        located=0,
    )
    places, x = np.zeros(_MAX_TOKENS, np.int64), np.zeros(_MAX_TOKENS, np.float32)
    return Ngrams(counts, table, lists, places, x, np.zeros(labels))


EXPERT = Expert(
    version=1,
    scores=SCORES,
    slow=(0,),
    init=init,
    score=score,
    explain=explain,
    record=record,
    update=update,
    needs_maintenance=needs_maintenance,
    maintenance=maintenance,
    check=check,
    arrays=arrays,
    restore=restored,
    grow=grown,
)

"""Softmax regression on hashed features, with sparse weights. Two experts are built on it.

It learns by AdaGrad (Duchi, Hazan and Singer, 2011) on the softmax-margin loss (Gimpel and Smith,
2010). A label moves only the few classes with a sizeable gradient, so a feature keeps a short list
of classes and not a weight for each. The state is therefore bounded, however many labels there are.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.contract import Floats, Floats32, Records, scalars
from demur.core.parts import Arrays, require, within
from demur.core.simd import aligned
from demur.core.steps import step
from demur.ensemble.inputs import Shape

_MAX_FEATURES, _MAX_WEIGHTS = 1 << 18, 3 << 18  # About 10 MB. The weakest quarter then goes.
_MAX_CLASSES = 64  # In one feature's list.
MAX_TOKENS = 4096  # Read of one row.
MAX_ROWS = 1 << 15  # Document frequencies are then halved, so that they follow the stream.
_SPARE_WEIGHTS = 2 * _MAX_CLASSES * MAX_TOKENS  # The most that one label can take up.

_FEATURE = np.dtype(
    [("token", "u4"), ("start", "u4"), ("rows", "u2"), ("size", "u1"), ("room", "u1")]
)
_WEIGHT = np.dtype([("weight", "f4"), ("squares", "f4"), ("class", "u2")])


class Steps(NamedTuple):
    """The settings of AdaGrad."""

    rate: float
    margin: float  # By which the true class should lead.
    first_squares: float  # The sum of squared gradients starts here.
    most_squares: float  # It stops here, so that a weight can always follow a drift.
    least_gradient: float  # Classes with smaller ones are skipped.


class Model(NamedTuple):
    """A sparse table of weights by feature and class, and the current row's features."""

    counts: Records
    features: Records  # A hash table with linear probing, in which the token 0 marks a free place.
    weights: Records  # Each feature's list. One that outgrows its room moves to the end.
    # The current row: the place and the value of each token, and the score of each class.
    places: NDArray[np.uint32]
    x: Floats32
    weighted: NDArray[np.uint16]  # Scratch space: the indices of the tokens that have weights.
    logits: Floats


def init(shape: Shape) -> Model:
    """Return a blank model, which has no tables until its count `started` is set."""
    features, weights = np.zeros(0, _FEATURE), np.zeros(0, _WEIGHT)
    counts = scalars(started=False, rows=0, features=0, weights=0, end=0, shift=0, located=0)
    return Model(counts, features, weights, *_scratch(0), np.zeros(shape.labels))


def _scratch(tokens: int) -> tuple[Any, Any, Any]:
    """Return a model's `places`, `x` and `weighted`, for rows of so many tokens."""
    return np.zeros(tokens, np.uint32), np.zeros(tokens, np.float32), np.zeros(tokens, np.uint16)


def grown(model: Model, blank: Model) -> Model:
    """Return the model with room for the classes of `blank`."""
    model.counts["located"] = 0
    return model._replace(logits=blank.logits)


@step
def locate(model: Model, tokens: NDArray[np.uint32]) -> None:
    """Write each token's place, or the free one that it would take, to `places`."""
    features, places = model.features, model.places
    # The first probes have no branch, so the processor overlaps their cache misses.
    for index in range(len(tokens)):
        home = _home(model, tokens[index])
        places[index] = home + _is_anothers(features[home], tokens[index])
    for index in range(len(tokens)):
        places[index] = _probe(model, tokens[index], places[index])


@step
def write_logits(model: Model, count: int, known: int) -> None:
    """Write each class's logit, for the first `count` features in `places` and `x`."""
    logits = model.logits
    for target in range(known):
        logits[target] = 0
    # Leave out the tokens without weights first, since a branch on that is often mispredicted.
    weighted = 0
    for index in range(count):
        model.weighted[weighted] = index
        weighted += model.features[model.places[index]]["size"] > 0
    first = second = 0.0  # Two classes' sums can stay in registers.
    for at in range(weighted):
        token = model.weighted[at]
        feature, value = model.features[model.places[token]], model.x[token]
        start, size = feature["start"], feature["size"]
        if known <= 2 and size == 2:  # A label moves both classes, so this is nearly always so.
            is_swapped = np.uint32(model.weights[start]["class"])
            first += value * model.weights[start + is_swapped]["weight"]
            second += value * model.weights[start + (is_swapped ^ np.uint32(1))]["weight"]
            continue
        for entry in range(start, start + size):
            target, term = model.weights[entry]["class"], value * model.weights[entry]["weight"]
            if known > 2:
                logits[target] += term
            else:
                first, second = first + term * (target == 0), second + term * (target == 1)
    if known <= 2:
        logits[0], logits[1] = first, second


@step
def update(model: Model, tokens: NDArray[np.uint32], truth: int, known: int, steps: Steps) -> None:
    """Learn the class of the row whose logits were last written, and which has these tokens."""
    counts, odds, x, count = model.counts[0], model.logits, model.x, len(tokens)
    if not count or _is_full(model):
        return
    odds[truth] -= steps.margin
    most, total = odds[truth], 0.0
    for target in range(known):
        most = max(most, odds[target])
    for target in range(known):
        odds[target] = math.exp(odds[target] - most)
        total += odds[target]
    if odds[truth] > (1 - steps.least_gradient) * total:  # Nor does it count in the frequencies.
        return
    counts["rows"] += 1
    for index in range(count):
        if x[index] != 0:
            model.places[index] = _count_feature(model, tokens[index], model.places[index])
    for target in range(known):
        residual = (target == truth) - odds[target] / total
        for index in range(count if abs(residual) >= steps.least_gradient else 0):
            if x[index] != 0:
                _learn(model, model.places[index], target, residual * x[index], steps)


def token_weights(model: Model, tokens: Any, known: int) -> Floats:
    """Return the tokens' weights, by token and class."""
    found = np.zeros((len(tokens), known))
    for row, token in enumerate(tokens if len(model.features) else ()):
        feature = model.features[find(model, token)]
        listed = model.weights[feature["start"] :][: feature["size"]]
        found[row, listed["class"]] = listed["weight"]
    return found


@step
def needs_maintenance(model: Model) -> bool:
    """Return whether the tables must be rebuilt or pruned."""
    counts = model.counts[0]
    crowded = counts["features"] > _MAX_FEATURES or counts["weights"] > _MAX_WEIGHTS
    return counts["started"] and (crowded or _is_full(model))


def maintenance(model: Model, jobs: dict[str, Any]) -> Model:
    """Rebuild the tables. What is pruned depends on the weights, never on where they are stored."""
    rows, (features, weights) = int(model.counts[0]["rows"]), _contents(model)
    if rows >= MAX_ROWS:
        rows, features["rows"] = rows // 2, features["rows"] // 2
    if len(features) > _MAX_FEATURES or len(weights) > _MAX_WEIGHTS:
        features, weights = _pruned(features, weights)
    return _built(len(model.logits), rows, features, weights)


def arrays(model: Model) -> Arrays:
    """Return the features in order of token and their weights, for saving."""
    features, weights = _contents(model)
    saved = {name: features[name] for name in ("token", "rows", "size")}
    saved |= {name: weights[name] for name in ("weight", "squares", "class")}
    counts = np.array([model.counts[0]["started"], model.counts[0]["rows"]])
    return {"counts": counts} | {name: array.copy() for name, array in saved.items()}


def restored(blank: Model, saved: Arrays) -> Model:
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
        0 <= rows <= MAX_ROWS
        and len(weights) == features["size"].sum() <= _MAX_WEIGHTS + _SPARE_WEIGHTS
        and within(np.diff(features["token"].astype(np.int64), prepend=0), 1, math.inf)
        and within(features["rows"], 0, rows + 1)
        and within(features["size"], 0, _MAX_CLASSES + 1)
        and within(weights["squares"], 1e-9, math.inf)
        and np.isfinite(weights["weight"]).all(),
        "the sparse weights",
    )
    return _built(len(blank.logits), rows, features, weights) if started else blank


def check(model: Model, known: int) -> None:
    """Refuse a restored model with a weight for an unknown class."""
    classes = model.weights["class"][: model.counts[0]["end"]]
    require(within(classes, 0, known), "the sparse weights")


@step
def find(model: Model, token: Any) -> int:
    """Return the place of a token, or the free one that it would take."""
    return _probe(model, token, _home(model, token))


@step
def _home(model: Model, token: Any) -> Any:
    return np.uint32(np.int64(token) >> model.counts[0]["shift"])


@step
def _probe(model: Model, token: Any, start: Any) -> int:
    place: Any = np.int64(start)
    while _is_anothers(model.features[place], token):
        place += 1
    return place


@step
def _is_anothers(feature: Any, token: Any) -> bool:
    """Whether a place is neither this token's nor free, in one comparison."""
    return min(feature["token"] ^ token, feature["token"]) != 0


@step
def lead(model: Model, place: int, target: int, rival: int) -> float:
    """Return a feature's weight for one class, less that for another."""
    start, stop = _span(model.features[place])
    lead = 0.0
    for entry in range(start, stop):
        cell = model.weights[entry]
        lead += cell["weight"] * (1.0 * (cell["class"] == target) - (cell["class"] == rival))
    return lead


@step
def _is_full(model: Model) -> bool:
    counts = model.counts[0]
    return (
        2 * (counts["features"] + MAX_TOKENS) > 1 << 32 - counts["shift"]
        or counts["end"] + _SPARE_WEIGHTS > len(model.weights)
        or counts["rows"] >= MAX_ROWS
    )


@step
def _span(feature: Any) -> tuple[Any, Any]:
    """Where a feature's list starts and stops."""
    start = np.int64(feature["start"])
    return start, start + np.int64(feature["size"])


@step
def _count_feature(model: Model, token: Any, place: int) -> int:
    """Count a row with this token, and give its place. Another may have taken the one found."""
    if model.features[place]["token"] != token:
        place = find(model, token)
        model.counts[0]["features"] += model.features[place]["token"] == 0
    feature = model.features[place]
    feature["token"], feature["rows"] = token, min(feature["rows"] + 1, model.counts[0]["rows"])
    return place


@step
def _learn(model: Model, place: int, target: int, gradient: float, steps: Steps) -> None:
    feature = model.features[place]
    entry, stop = _span(feature)
    while entry < stop and model.weights[entry]["class"] != target:
        entry += 1
    if entry == stop:
        entry = _new_entry(model, place)
        model.weights[entry]["class"] = target
        model.weights[entry]["weight"], model.weights[entry]["squares"] = 0, steps.first_squares
    cell = model.weights[entry]
    cell["squares"] = min(cell["squares"] + gradient * gradient, steps.most_squares)
    cell["weight"] += steps.rate * gradient / math.sqrt(cell["squares"])


@step
def _new_entry(model: Model, place: int) -> int:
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


def _contents(model: Model) -> tuple[Records, Records]:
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


def _built(labels: int, rows: int, features: Records, weights: Records) -> Model:
    """From the form that `_contents` gives. Pages that stay unused take no memory."""
    bits = (4 * (len(features) + MAX_TOKENS)).bit_length()
    sizes, order = features["size"].astype(np.int64), np.arange(len(features))
    features["start"], features["room"] = np.cumsum(sizes) - sizes, sizes
    table = aligned((3 << bits - 1,), _FEATURE)  # At most half is taken, so no probe runs off it.
    homes = features["token"].astype(np.int64) >> 32 - bits
    table.put(np.maximum.accumulate(homes - order) + order, features)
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
    return Model(counts, table, lists, *_scratch(MAX_TOKENS), np.zeros(labels))

"""The papers' learners refuse a snapshot whose counts or indices do not fit its arrays."""

import copy
from functools import cache

import numpy as np
import pytest

from demur import AbstainBoost, DriftEpochs, DriftERM, DriftPool, Vote

X = np.random.default_rng(0).random((60, 1))
MODELS = {
    "intervals": lambda: AbstainBoost("intervals", "1", labels=["0", "1"]),
    "boxes": lambda: AbstainBoost("boxes", "1", 5, labels=["0", "1"], update="restricted"),
    "vote": Vote,
    "drift": DriftPool,
    "unit": lambda: DriftPool(unit_rows=True),
    "epochs": lambda: DriftEpochs(0.01),
    "finite": lambda: DriftERM([["0", "1"], ["1", "0"]], window=9),
}
POOL = [
    "room",
    *(
        f"counts:{name}"
        for name in ["window", "rounds", "experts", "filled", "updating", "positive"]
    ),
    "votes.counts:size",
    "votes.counts:deciding",
    "votes.fed",
]
COUNTS = {
    "intervals": [
        *POOL,
        "panel.kinds",
        "panel.space.negatives.used",
        "panel.space.negatives.links",
        *(f"panel.experts.{name}" for name in ["starts", "sizes", "counts", "highest", "dropping"]),
    ],
    "boxes": [*POOL, "samples", "examples", "mistakes"],
    "vote": [
        "counts:examples",
        "counts:positive",
        "counts:stale",
        "refuted_by",
        "constraints",
        "signs",
    ],
    "drift": ["inner.counts:leader", "inner.counts:leading_kind", "labels:positive"],
    "unit": ["inner.counts:leader", "labels:negative"],
    "epochs": ["inner.counts:position", "inner.plan:half", "inner.plan:iterates"],
    "finite": ["rows", "hypothesis"],
}


@cache
def saved(name):
    model, x = MODELS[name](), X.round() if name == "finite" else X
    model.replay(x, np.where(x[:, 0] > 0.7, "1", "0"))
    return model, model.learner.state_parts(model.learner.engine.state)


def restore(name, change):
    model, parts = saved(name)
    parts = copy.deepcopy(parts)
    change(parts["state@1"])
    model.learner.restore_state(model.learner.build_state(None, 1, 2), parts)


@pytest.mark.parametrize("name", MODELS)
def test_an_undamaged_snapshot_is_taken(name):
    model, parts = saved(name)
    again = model.learner.state_parts(
        model.learner.restore_state(model.learner.build_state(None, 1, 2), copy.deepcopy(parts))
    )
    changed = [
        n for n, a in parts["state@1"].items() if a.tobytes() != again["state@1"][n].tobytes()
    ]
    assert changed == ["counts"] * (name == "vote")  # It notes the row at which it was loaded.


@pytest.mark.parametrize("value", [-7, 10**9])
@pytest.mark.parametrize(("name", "place"), [(n, p) for n in COUNTS for p in COUNTS[n]])
def test_a_count_out_of_range(name, place, value):
    def damage(arrays):
        array, _, field = place.partition(":")
        (arrays[array][field] if field else arrays[array])[...] = value

    with pytest.raises(ValueError, match="a mismatch in"):
        restore(name, damage)


def test_links_that_make_a_loop():
    def damage(arrays):
        links = arrays["panel.space.negatives.links"]
        links[2 * links[0]] = links[0]

    with pytest.raises(ValueError, match="the ranges"):
        restore("intervals", damage)


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("intervals", "panel.experts.live"),
        ("boxes", "examples"),
        ("vote", "points"),
        ("vote", "witness"),
    ],
)
def test_an_array_of_another_shape(name, array):
    with pytest.raises(ValueError, match="a mismatch in"):
        restore(name, lambda arrays: arrays.update({array: np.repeat(arrays[array], 2, -1)}))

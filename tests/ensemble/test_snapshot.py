import copy

import numpy as np
import pyarrow as pa
import pytest

import demur
from demur.ensemble import snapshot
from demur.ensemble.panel import COLUMNS, EXPERTS
from demur.ensemble.stacker import MODELS
from tests.ensemble.streams import halfspace, payments


def restored(model, parts):
    blank = model.learner.build_state(None, model.learner.engine.width, model.learner.label_room)
    return model.learner.restore_state(blank, parts)


def named(part):
    return snapshot.part_name(part) if part in EXPERTS else f"{part}@1"


def size(parts):
    return sum(array.nbytes for arrays in parts.values() for array in arrays.values())


@pytest.fixture(scope="module")
def model():
    rows, y = payments(1500, spikes=0.1)
    model = demur.Classifier(time="when")
    model.replay(rows, y + (rows["card"].to_numpy() < 20), 10)
    return model


@pytest.mark.parametrize("name", EXPERTS)
def test_an_expert_whose_part_is_missing_starts_with_no_weight(model, name):
    parts = model.learner.state_parts(model.learner.engine.state)
    del parts[snapshot.part_name(name)]
    expected = model.learner.engine.state.stacker.weights.reshape(MODELS, -1).copy()
    expected[:, COLUMNS[name]] = 0
    assert (restored(model, parts).stacker.weights.reshape(MODELS, -1) == expected).all()


@pytest.mark.parametrize(
    ("part", "array", "field", "value"),
    [
        ("classes", "counts", "known", 4),
        ("classes", "codes", None, 0),
        ("scaling", "counts", "sampled", -1),
        ("guard", "table.counts", "used", 10**6),
        ("neighbours", "classes", None, 3),
        ("neighbours", "counts", "stored", -5),
        ("massart", "pool.counts", "leader", 16),
        ("exemplars", "counts", "stored", 10**6),
        ("exemplars", "classes", None, 3),
        ("history", "columns.counts", "columns", 33),
        ("history", "columns.chosen", "slot", 99),
        ("history", "columns.chosen", "first", 10**4),
        ("history", "columns.amounts", None, -1),
        ("history", "columns.text_feature", None, 10**4),
        ("trees", "columns", "first", 10**4),
        ("history", "columns.chosen", "velocity", 10**4),
        ("history", "columns.chosen", "partner", 99),
        ("history", "index.counts", "used", 10**7),
        ("history", "index.counts", "hand", -1),
        ("history", "numbers", None, 10**6),
        ("history", "room", None, 10**9),
        ("history", "values", "leader", 3),
        ("trees", "sample.counts", "rows", 10**6),
        ("trees", "counts", "fit_rows", 10**6),
        ("trees", "forest.nodes", "left", 65535),
        ("trees", "forest.nodes", "cell", 9999),
        ("trees", "forest.roots", None, 65535),
        ("trees", "forest.counts", "classes", 11),
    ],
)
def test_a_count_or_index_that_does_not_fit_is_refused(model, part, array, field, value):
    parts = copy.deepcopy(model.learner.state_parts(model.learner.engine.state))
    cells = parts[named(part)][array]
    (cells[field] if field else cells)[...] = value
    with pytest.raises(ValueError, match="mismatch"):
        restored(model, parts)


@pytest.mark.parametrize(
    ("part", "array"),
    [
        ("additive", "tokens"),
        ("effects", "terms"),
        ("guard", "table.keys"),
        ("history", "events"),
        ("trees", "sample.features"),
        ("trees", "forest.reached"),
        ("stacker", "weights"),
    ],
)
def test_an_array_that_is_too_short_is_refused(model, part, array):
    parts = model.learner.state_parts(model.learner.engine.state)
    parts[named(part)][array] = parts[named(part)][array][:-1]
    with pytest.raises(ValueError, match="mismatch"):
        restored(model, parts)


def test_a_young_state_is_small():
    X, y = halfspace(20, width=8)
    model = demur.Classifier()
    model.replay(pa.table({f"x{i}": X[:, i] for i in range(8)} | {"c": ["a", "b"] * 10}), y)
    assert size(model.learner.state_parts(model.learner.engine.state)) < 150_000


def test_a_thousand_labels_take_a_small_state_and_small_memos():
    rng = np.random.default_rng(0)
    y = rng.integers(1000, size=6000)
    X = rng.normal(size=(1000, 8))[y] + 0.05 * rng.normal(size=(len(y), 8))
    model = demur.Classifier(labels=range(1000))
    guesses = model.replay(X, y, 50).guess
    assert (guesses != y)[-1000:].mean() < 0.05
    assert size(model.learner.state_parts(model.learner.engine.state)) < 4e6
    assert model.learner.engine.memo_size < 220

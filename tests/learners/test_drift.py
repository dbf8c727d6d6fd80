import numpy as np
import pytest

from demur.models.drift import DriftEpochs, DriftPool
from demur.simulate.drift.streams import Band

ROWS = 12_000


@pytest.fixture(params=[DriftPool, lambda: DriftEpochs(1e-5, 0.1)], ids=["pool", "epochs"])
def build(request):
    return request.param


@pytest.fixture(scope="module")
def raw():
    """Columns in wild units, a 0/1 column, and a boundary far from the origin and the mean."""
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(ROWS, 3)), rng.integers(0, 2, ROWS)])
    clean = x @ [1, -1, 0, 1] > 1.2
    labels = np.where(clean ^ (rng.random(ROWS) < 0.1), "fraud", "fine")
    return x * [1e6, 1e-4, 1, 1] + [5e7, 3, 0, 0], labels, np.where(clean, "fraud", "fine")


def late_error(decisions, clean):
    return np.mean((decisions.guess != clean)[ROWS // 2 :])


def test_learns_raw_columns_with_an_intercept(build, raw):
    x, labels, clean = raw
    assert late_error(build().replay(x, labels), clean) < 0.06
    assert late_error(build().replay(x, labels, delay=500), clean) < 0.06


def test_wild_cells_and_zero_rows_do_no_lasting_harm(build, raw):
    x, labels, clean = raw
    x = x.copy()
    x[0], x[3, 0], x[50, 1], x[700, 0], x[900] = 0, 1e300, np.inf, -1e30, np.nan
    assert late_error(build().replay(x, labels), clean) < 0.06


def test_only_zero_rows_give_finite_weights(build):
    model = build()
    model.replay(np.zeros((5000, 2)), ["a", "b", "b"] * 1666 + ["b", "b"])
    weights, intercept, *_ = model.halfspace()
    assert np.isfinite([*weights.values(), intercept]).all()
    assert model.decide({"x0": 0, "x1": 0}).answer == "b"


def test_the_halfspace_is_the_rule_behind_the_guesses(build, raw):
    x, labels, _ = raw
    model = build()
    assert model.halfspace() is None
    model.replay(x, labels)
    weights, intercept, positive, negative = model.halfspace()
    rule = np.where(x @ list(weights.values()) + intercept >= 0, positive, negative)
    assert list(weights) == ["x0", "x1", "x2", "x3"]
    assert np.mean(rule != model.preview(x).guess) < 1e-3
    assert model.facts()["halfspace"]["weights"] == weights


def test_guesses_only_labels_that_were_delivered(build):
    x = Band().take(40).x
    guesses = build().replay(x, ["a"] * 10 + ["b"] * 30, delay=5).guess.tolist()
    assert guesses[:16] == [None] * 6 + ["a"] * 10


def test_decisions_do_not_depend_on_the_labels_codes(build, raw):
    x, labels, _ = raw
    guesses = []
    for first in ("fraud", "fine"):
        model = build()
        model.labels.reserve(first)
        guesses.append(model.replay(x, labels, delay=3).guess.tolist())
    assert guesses[0] == guesses[1]


def test_an_epoch_longer_than_the_stream_is_reported():
    sample, model = Band().take(500), DriftEpochs(drift_rate=1e-4, margin=0.1, noise=0.2)
    early = model.replay(sample.x[:463], sample.label[:463])
    assert set(early.reason) == {"warming-up"}
    assert "An epoch is 464 labelled rows" in model.notes()[0] and "(463)" in model.notes()[0]
    assert model.replay(sample.x[463:], sample.label[463:]).answered[1:].all()
    assert model.notes() == []

"""The limit on misses that every label has by default."""

import numpy as np
import pytest

import demur
from tests.ensemble.streams import halfspace
from tests.policy.streams import part, reviewed, scores


def missed(decisions, y):
    return (decisions.answer[y == 1] == 0).mean()


def protected(model):
    return {each["label"]: each["rate"] for each in model.facts()["ledgers"][1:]}


@pytest.mark.parametrize("delay", [0, 1000])
def test_a_rare_label_is_protected_unless_that_is_lifted(delay):
    X, y = scores(60_000, centre=-5.0, spread=1.5)
    usual, lifted = (demur.Scored("p", **o).replay(X, y, delay) for o in ({}, {"max_miss": None}))
    assert missed(lifted, y) > 0.8
    assert 0.18 < missed(usual, y) <= 0.26
    assert usual.answered.mean() > 0.6


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {0: 0.25, 1: 0.25}),
        ({"feedback": "reviewed"}, {0: 0.25, 1: 0.25}),
        ({"max_miss": 0.1}, {0: 0.1, 1: 0.1}),
        ({"max_miss": {1: 0.1}}, {1: 0.1}),
        ({"max_miss": {None: 0.3, 1: 0.1}}, {0: 0.3, 1: 0.1}),
        ({"max_miss": None}, {}),
        ({"feedback": "answered", "labels": [0, 1]}, {}),
        ({"label_noise": 0.1}, {}),
    ],
)
def test_which_labels_get_a_limit(options, expected):
    model = demur.Scored("p", **options)
    model.replay(*scores(500))
    assert protected(model) == expected
    assert len(model.learner.targets.miss) == len(expected)


def classes(count, rows):
    """Labels in turn, which one column gives away."""
    y = np.arange(rows) % count
    return np.eye(12)[y], y


@pytest.mark.parametrize("first_row", [15, 600])
def test_an_eleventh_label_lifts_no_limit_that_is_in_force(first_row):
    X, y = classes(10, 900)
    y[first_row], y[700:720] = 10, 10
    model = demur.Classifier()
    assert model.replay(X, y).answered[:600].any()
    assert protected(model) == dict.fromkeys(range(11), 0.25)
    assert len(model.learner.targets.miss) == 11


@pytest.mark.parametrize(("max_miss", "limits"), [("auto", 0), (0.25, 11)])
def test_a_stream_of_many_labels_starts_without_the_default(max_miss, limits):
    model = demur.Classifier(max_miss=max_miss)
    model.replay(*classes(11, 100))
    assert len(protected(model)) == len(model.learner.targets.miss) == limits


@pytest.mark.parametrize(
    ("change", "after"),
    [
        ({"review_budget": "5%"}, 0.25),
        ({"feedback": "answered"}, 0.25),
        ({"label_noise": 0.1}, None),
    ],
)
def test_another_setting_never_drops_the_default_silently(change, after):
    model = demur.Scored("p")
    model.replay(*scores(500))
    assert model.set(**change)["max_miss"] == ["auto", after]
    assert protected(model) == (dict.fromkeys([0, 1], after) if after else {})


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 4])
def test_a_mistyped_label_does_not_stop_the_answers(count):
    X, y = halfspace(12_000)
    labels = y.astype(str).astype(object)
    labels[2000 : 2000 + 500 * count : 500] = "oops"
    usual, lifted = (demur.Classifier(max_miss=m).replay(X, labels)[5000:] for m in ("auto", None))
    assert usual.answered.mean() > 0.9 * lifted.answered.mean() > 0.7


@pytest.mark.slow
def test_one_audited_miss_of_a_rare_label_costs_few_answers_and_three_cost_many():
    def answered(misses, seed):
        model = demur.Scored("p", feedback="reviewed", seed=seed)
        X, y = scores(3000, seed, centre=-7.0)
        model.replay(part(X, 0, 1500), y[:1500])
        made = model.replay(part(X, 1500, 2000), ids=range(-500, 0))
        late, asked = y[1500:2000], np.flatnonzero(reviewed(made))
        late[np.flatnonzero(made.audit & (made.risk < 0.005))[:misses]] = 1
        model.label_many((asked - 500).tolist(), late[asked].tolist())
        return model.replay(part(X, 2000), y[2000:]).answered.mean()

    none, one, three = (np.mean([answered(m, seed) for seed in range(6)]) for m in (0, 1, 3))
    assert one > 0.85 * none > 0.65
    assert three < 0.85 * none

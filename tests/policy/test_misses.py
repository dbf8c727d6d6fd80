"""The limit on misses that every label has by default."""

import numpy as np
import pytest

import demur
from tests.ensemble.streams import halfspace
from tests.policy.streams import scores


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


@pytest.mark.parametrize(("max_miss", "after"), [("auto", 0), (0.25, 11)])
def test_the_default_lapses_with_the_eleventh_label(max_miss, after):
    model, X = demur.Classifier(max_miss=max_miss), np.arange(110.0).reshape(-1, 1)
    model.replay(X[:100], np.arange(100) % 10)
    assert len(protected(model)) == 10
    model.replay(X[100:], [10] * 10)
    assert len(protected(model)) == after


@pytest.mark.parametrize("count", [1, 4])
def test_a_mistyped_label_does_not_stop_the_answers(count):
    X, y = halfspace(12_000)
    labels = y.astype(str).astype(object)
    labels[2000 : 2000 + 500 * count : 500] = "oops"
    usual, lifted = (demur.Classifier(max_miss=m).replay(X, labels)[5000:] for m in ("auto", None))
    assert usual.answered.mean() > 0.9 * lifted.answered.mean() > 0.7

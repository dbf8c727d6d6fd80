"""The typed configurations, and the operations on options that derive from them."""

import json

import pytest

from demur.learners.catalog import learner_named
from demur.learners.config import CONFIGS, OPTIONS, AbstainBoostConfig, ClassifierConfig
from demur.learners.options import (
    changeable,
    same_value,
    visible,
    with_columns_resolved,
    with_labels_renamed,
)

GIVEN = {
    "default": {"max_error": {None: 0.1, 1: 0.2}, "review_budget": " 02/Day", "labels": range(2)},
    "score": {"score": "x", "feedback": "reviewed", "cost": {"a": 3}},
    "vote": {"hypotheses": "boxes"},
    "drift-erm": {"hypotheses": ((0, 1), (1, 1))},
}


@pytest.mark.parametrize("name", CONFIGS)
def test_saved_options_build_the_same_learner_again(name):
    learner = learner_named(name).from_options(GIVEN.get(name, {}))
    assert type(learner.config) is CONFIGS[name]
    saved = json.loads(json.dumps(learner.options))
    assert learner.blank(saved).options == learner.blank().options == saved


def test_learners_that_share_an_option_agree_on_how_it_is_written():
    for config_class in CONFIGS.values():
        for name, option in config_class.declared().items():
            first = OPTIONS[name]
            assert (option.names, option.hidden) == (first.names, first.hidden)
            if option.flag and name != "feedback":  # Whose choices are fewer for one learner.
                assert (option.flag.name, option.flag.parser) == (
                    first.flag.name,
                    first.flag.parser,
                )


def test_by_default_no_row_expires_and_no_seed_is_set():
    options = ClassifierConfig().as_options()
    assert options["max_pending"] is options["seed"] is options["audit_seed"] is None


def test_what_can_change_depends_on_the_learner():
    assert changeable(AbstainBoostConfig) == ["labels"]
    assert {"feedback", "roles", "timezone", "max_pending"} <= {*changeable(ClassifierConfig)}
    assert not {"time", "weight", "assume", "seed", "audit_seed"} & {*changeable(ClassifierConfig)}


def test_only_secrets_are_hidden():
    assert visible({"audit_seed": 5, "seed": 1, "keep": 9}) == {"seed": 1, "keep": 9}


def test_renaming_reaches_each_option_that_names_labels_and_no_other():
    options = {
        "assume": "ok",
        "labels": ["ok", "fraud", "fine"],
        "max_error": 0.1,
        "max_miss": [[None, 0.3], ["ok", 0.1]],
        "cost": [["ok", 2], ["fine", 3]],
        "weight": "ok",
        "keep": "ok",
    }
    renamed = with_labels_renamed(options, lambda label: "fine" if label == "ok" else label)
    assert renamed == options | {
        "assume": "fine",
        "labels": ["fine", "fraud"],
        "max_miss": [[None, 0.3], ["fine", 0.1]],
        "cost": [["fine", 3]],
    }


def test_resolving_reaches_each_option_that_names_columns_and_no_other():
    options = {"time": "t", "weight": None, "embed": ["a"], "assume": "ok"}
    roles = {"b": "text", "c": "ignore"}
    resolved = with_columns_resolved(
        options | {"roles": roles}, lambda name, objects=False: name.upper() + "." * objects
    )
    assert resolved == options | {
        "time": "T",
        "embed": ["A"],
        "roles": {"B": "text", "C.": "ignore"},
    }


@pytest.mark.parametrize(
    ("name", "one", "same", "different"),
    [
        ("labels", ["A", 1], ["1", "a"], ["a"]),
        ("positive", "1", 1, "0"),
        ("cost", [["a", 2], ["b", 3]], [["B", 3], ["A", 2]], [["a", 3], ["b", 2]]),
        ("embed", ["a", "b"], ["b", "a"], ["a"]),
        ("seed", None, 0, 1),
    ],
)
def test_values_are_compared_by_meaning(name, one, same, different):
    assert same_value(name, one, same) and not same_value(name, one, different)

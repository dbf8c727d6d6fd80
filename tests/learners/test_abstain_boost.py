"""AbstainBoost as users hold it."""

import numpy as np
import pytest

import demur
from demur import AbstainBoost, InputError
from demur.runtime.migrations.format1.learners import converted

RULES = {
    "thresholds": (1, lambda x: x[:, 0] > 0.4),
    "intervals": (1, lambda x: abs(x[:, 0] - 0.4) < 0.02),
    "boxes": (2, lambda x: (abs(x - 0.4) < 0.2).all(1)),
    "halfspaces": (2, lambda x: x @ [1, 2] > 2),
}
EVERY = pytest.mark.parametrize("name", RULES)


def stream(name, size=300):
    width, rule = RULES[name]
    x = np.random.default_rng(1).random((size, width))
    rows = [dict(zip("ab", row, strict=False)) for row in x.tolist()]
    return rows, np.where(rule(x), "in", "out").tolist()


def model(name, **options):
    return AbstainBoost(name, positive="in", labels=["in", "out"], **options)


def said(decisions):
    return [(decision.answer, decision.guess, decision.reason) for decision in decisions]


def one_by_one(learner, rows, labels):
    decisions = []
    for row, label in zip(rows, labels, strict=True):
        decisions.append(decision := learner.decide(row))
        learner.label(decision.id, label)
    return said(decisions)


@pytest.mark.slow
@EVERY
def test_it_learns_the_rule_alike_by_rows_and_at_once(name):
    rows, labels = stream(name)
    decisions = said(model(name).replay(rows, labels))
    assert decisions == one_by_one(model(name), rows, labels)
    assert sum(d[0] == label for d, label in zip(decisions, labels, strict=True)) > 0.75 * len(rows)


@pytest.mark.slow
@EVERY
@pytest.mark.parametrize(
    "options",
    [{}, {"window": 12, "feedback": "answered"}, {"window": 4, "update": "restricted"}],
    ids=str,
)
def test_a_saved_model_goes_on_exactly_even_with_a_label_pending(name, options, tmp_path):
    (rows, labels), path = stream(name), tmp_path / "m.demur"
    learner, decisions = model(name, **options), []
    for index, (row, label) in enumerate(zip(rows, labels, strict=True)):
        if index in (0, 1, 24, 25, 256):
            learner.save(path)
            learner = demur.load(path)
        decisions.append(decision := learner.decide(row))
        if index in (0, 11, 23, 40, 255):
            learner.save(path)
            learner = demur.load(path)
        learner.label(decision.id, label)
    assert said(decisions) == said(model(name, **options).replay(rows, labels))


@pytest.mark.parametrize("name", ["intervals", "boxes"])
@pytest.mark.parametrize("update", ["always", "restricted"])
def test_previews_change_nothing(name, update):
    (rows, labels), learner, decisions = stream(name, 80), model(name, update=update), []
    for row, label in zip(rows, labels, strict=True):
        decisions.append(decision := learner.decide(row))
        learner.preview(rows[-2:])
        learner.label(decision.id, label)
    assert said(decisions) == said(model(name, update=update).replay(rows, labels))


@EVERY
def test_a_contradiction_names_its_row(name):
    rows, labels = stream(name, 40)
    flipped = "in" if labels[3] == "out" else "out"
    with pytest.raises(InputError, match=r"row 41 contradicts .* default classifier"):
        model(name).replay([*rows, rows[3], *rows], [*labels, flipped, *labels])


def test_after_loading_it_names_the_row_in_todays_file_too(tmp_path):
    learner = model("thresholds")
    learner.replay(*stream("thresholds", 40))
    learner.save(tmp_path / "m")
    with pytest.raises(InputError, match=r"row 42 \(row 2 since the model was loaded\)"):
        demur.load(tmp_path / "m").replay([{"a": 2}, {"a": 3}], ["in", "out"])


def test_experts_from_format_1_keep_to_their_random_points():
    trained = model("boxes")
    trained.replay(*stream("boxes", 40))
    learner = trained.learner
    saved = learner.state_parts(learner.engine.state)["state@1"]
    names = {"counts": "clock", "examples": "lessons"}
    old = {names.get(n, n): a for n, a in saved.items() if n not in ("mistakes", "falls_back")}
    parts, _ = converted(learner, old, np.empty((0, 0), np.float32))
    pool = learner.restore_state(learner.build_state(None, 2, 2), parts)
    assert (pool.played, pool.state.panel.falls_back) == (40, False)
    assert not learner.restore_state(pool, learner.state_parts(pool)).state.panel.falls_back


def test_the_positive_label_is_the_one_inside():
    rows, labels = [{"a": a} for a in (1, 2, 3)], ["x", "y", "x"]
    assert AbstainBoost("intervals", positive="y").replay(rows, labels).labels == ("y", "x")
    with pytest.raises(InputError, match="row 3 contradicts"):
        AbstainBoost("intervals", positive="x").replay(rows, labels)


def test_columns_are_raw_numbers_even_if_they_look_like_ids():
    rows = [{"id": 2**52 + n} for n in (0, 9, 4, 5, 3, 6)]
    decisions = AbstainBoost("thresholds").replay(rows, [1, 0, 1, 0, 1, 0])
    assert [decision.answer for decision in decisions][-2:] == [1, 0]


@pytest.mark.parametrize(
    ("name", "rows", "cause"),
    [
        ("boxes", [{"a": 1}, {"a": None}], "row 2, column 'a'.*missing"),
        ("boxes", [{"a": 1}, {"a": float("inf")}], "row 2, column 'a'"),
        ("boxes", [{"a": "red"}], "only numbers"),
        ("intervals", [{"a": 1, "b": 2}], "one column, and there are 2: a, b"),
        ("halfspaces", [dict.fromkeys(map(str, range(101)), 0)], "at most 100 columns"),
    ],
)
def test_rows_that_the_class_cannot_take(name, rows, cause):
    with pytest.raises(InputError, match=cause):
        model(name).replay(rows, ["in"] * len(rows))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hypotheses": "circles"}, "must be one of"),
        ({"feedback": "reviewed"}, "all or answered"),
        ({"feedback": "answered"}, "name both"),
        ({"labels": ["ham", "spam"]}, "--positive"),
        ({"update": "never"}, "always or restricted"),
        ({"window": 0}, "window must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(InputError, match=cause):
        AbstainBoost(**options)


def test_a_late_label_is_refused():
    learner = model("boxes")
    first, _ = learner.decide({"a": 1}), learner.decide({"a": 2})
    with pytest.raises(InputError, match="late"):
        learner.label(first.id, "in")

"""The vote as users hold it."""

import numpy as np
import pytest

import demur
from demur import InputError, Vote
from tests.cli.harness import refused, spawned

X = np.random.default_rng(1).random((400, 2)) * [1000, 1] + [5e6, 0]
RULES = {
    "halfspaces": np.where((X[:, 0] - 5e6) / 1000 + X[:, 1] > 1.3, "in", "out"),
    "boxes": np.where((abs(X[:, 0] - 5e6 - 400) < 200) & (X[:, 1] < 0.5), "in", "out"),
}
EVERY = pytest.mark.parametrize("name", RULES)
OTHER = {"in": "out", "out": "in"}


def row(index):
    return {"x0": X[index, 0], "x1": X[index, 1]}


@EVERY
@pytest.mark.parametrize("epsilon", [0.02, 0.3])
def test_it_answers_up_to_epsilon(name, epsilon):
    decisions = list(Vote(name, epsilon, "in", ["in", "out"]).replay(X, RULES[name]))
    assert all((d.answer is None) == (d.risk > epsilon) and d.risk <= 0.5 for d in decisions)
    right = [d.answer == label for d, label in zip(decisions, RULES[name], strict=True)]
    assert np.mean(right) > 0.85


def test_it_guesses_no_label_that_it_has_not_seen():
    decisions = Vote().replay(X, RULES["halfspaces"])
    first = RULES["halfspaces"].tolist().index(OTHER[RULES["halfspaces"][0]])
    assert {*decisions.guess[: first + 1]} <= {None, RULES["halfspaces"][0]}


@EVERY
def test_a_late_contradiction_names_its_own_row(name):
    labels = np.append(RULES[name][:300], [OTHER[RULES[name][3]], *RULES[name][300:]])
    with pytest.raises(InputError, match=r"row 301 contradicts .* default classifier"):
        Vote(name, positive="in").replay(np.insert(X, 300, X[3], 0), labels, delay=20)


@EVERY
@pytest.mark.parametrize("saved", [False, True])
def test_after_a_contradiction_it_goes_on_as_if_that_label_had_not_come(name, saved, tmp_path):
    models = [Vote(name, positive="in") for _ in range(2)]
    for model in models:
        model.replay(X[:127], RULES[name][:127])
        model.decide(row(3), id="again")
    with pytest.raises(InputError, match="row 128 "):
        models[0].label("again", OTHER[RULES[name][3]])
    if saved:
        models[0].save(tmp_path / "m.demur")
        models[0] = demur.load(tmp_path / "m.demur")
    first, second = (list(model.replay(X[127:], RULES[name][127:])) for model in models)
    assert first == second


def test_a_batch_of_labels_with_a_contradiction_is_not_learned():
    model, labels = Vote(), RULES["halfspaces"]
    model.replay(X[[*range(50), 3]], ids=range(51))
    with pytest.raises(InputError, match="row 51 "):
        model.label_many(range(51), [*labels[:50], OTHER[labels[3]]])
    assert {*model.label_many(range(51), [*labels[:50], labels[3]])} == {"learned"}
    assert model.facts() == {"examples": 51}


def test_a_loaded_model_makes_room_for_more_examples(tmp_path):
    model, labels = Vote(), RULES["halfspaces"]
    model.replay(X[:150], labels[:150])
    model.save(tmp_path / "m.demur")
    loaded = demur.load(tmp_path / "m.demur")
    assert list(loaded.replay(X[150:], labels[150:])) == list(model.replay(X[150:], labels[150:]))
    assert loaded.facts() == {"examples": 400}


def test_rows_keep_their_numbers_after_one_is_forgotten():
    model, labels = Vote(), RULES["halfspaces"]
    model.replay(X[:50], labels[:50], ids=[f"r{n}" for n in range(50)])
    model.forget(["r7", "r49"])
    assert model.facts() == {"examples": 48}
    with pytest.raises(InputError, match="row 51 "):
        model.replay(X[3:4], [OTHER[labels[3]]])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"a": 1}, {"a": None}], "row 2, column 'a'.*missing"),
        ([{"a": "red"}], "only numbers"),
        ([dict.fromkeys(map(str, range(101)), 0)], "at most 100 columns, and there are 101"),
    ],
)
def test_rows_that_it_cannot_take(rows, cause):
    with pytest.raises(InputError, match=cause):
        Vote().replay(rows, ["in"] * len(rows))


@EVERY
def test_the_largest_and_smallest_numbers(name):
    values = [9e29, -9e29, 5e-324, 0.0, 1e29, -1e29, -5e-324, 1.0] * 3
    labels = ["in" if value > 0 else "out" for value in values]
    decisions = Vote(name, positive="in").replay({"a": values, "b": values}, labels)
    assert decisions.answer[-8:-6].tolist() == ["in", "out"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hypotheses": "circles"}, "must be one of"),
        ({"epsilon": 0}, "epsilon must be"),
        ({"epsilon": float("nan")}, "epsilon must be"),
        ({"epsilon": "0.1"}, "epsilon must be"),
        ({"seed": -1}, "seed must be"),
        ({"hypotheses": "boxes", "labels": ["ham", "spam"]}, "--positive"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(InputError, match=cause):
        Vote(**options)


@pytest.mark.slow
def test_on_the_command_line_a_contradiction_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"{a},{b},{label}\n" for (a, b), label in zip(X, RULES["halfspaces"], strict=True)]
    (tmp_path / "good.csv").write_text("".join(["a,b,y\n", *lines]))
    flipped = f"{X[3, 0]},{X[3, 1]},{OTHER[RULES['halfspaces'][3]]}\n"
    (tmp_path / "bad.csv").write_text("".join(["a,b,y\n", *lines, flipped]))
    options = "--label y --learner vote --epsilon 5% --out o.csv --state s.demur"
    assert "row 401 contradicts" in refused(f"run bad.csv {options}")
    assert not (tmp_path / "o.csv").exists()
    assert spawned(f"run good.csv {options}")["rows"] == 400
    model = demur.load(tmp_path / "s.demur")
    assert (model.rows, model.options["epsilon"]) == (400, 0.05)

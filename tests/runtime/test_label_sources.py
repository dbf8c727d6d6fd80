"""A more trusted label replaces a less trusted one, and a label may come before its row."""

from itertools import permutations

import pytest

import demur as library
from demur import InputError, Keyed, Scored
from demur.runtime import held_labels
from demur.runtime.requests import NewLabel
from demur.runtime.state import State
from tests.cli.harness import write
from tests.runtime.streams import SWAP, day, future

ROWS, LABELS, IDS = day(900)
ROWS = [row | {"at": 1.7e9 + 60 * at} for at, row in enumerate(ROWS)]
BY_TRUST = ("outcome", "reviewer", "model", "assumed")


def trained(**options):
    model = Scored("a", 0.2, max_miss=None, seed=0, **options)
    model.replay(ROWS[:400], LABELS[:400], ids=IDS[:400])
    return model


def exported(model, id):
    (line,) = (line for line in model.export().to_pylist() if line["id"] == id)
    return line["label"], line["label_source"]


def mistakes(model):
    return model.facts()["ledgers"][0]["mistakes"]


@pytest.mark.parametrize(("first", "second"), list(permutations(BY_TRUST, 2)))
def test_the_more_trusted_label_stands(first, second):
    model = trained()
    made = model.decide({"a": 5.0}, "new")
    before, wins = mistakes(model), BY_TRUST.index(second) < BY_TRUST.index(first)
    assert made.answer == "spam" and model.label("new", "spam", source=first) == "learned"
    assert model.label("new", "ham", source=second) == ("corrected" if wins else "conflicting")
    assert exported(model, "new") == (("ham", second) if wins else ("spam", first))
    assert mistakes(model) == before + wins


def test_a_chargeback_replaces_a_reviewers_label_at_any_age_without_relearning(monkeypatch):
    with library.open("m.demur", trained(time="at", assume="ham", after="2h")) as model:
        model.decide(ROWS[400] | {"a": -5.0}, "payment", action="review")
        model.label("payment", "ham", reviewer="night shift")
        model.replay(ROWS[401:], ids=IDS[401:])
        model.set(keep=10)
        before = mistakes(model)
        monkeypatch.delattr(State, "relearn")
        assert model.label("payment", "spam") == "corrected"
        assert mistakes(model) == before + 1 and exported(model, "payment") == ("spam", "outcome")


def test_an_outcome_sent_again_does_not_overturn_its_correction():
    model = trained()
    model.decide(ROWS[400], "new")
    model.label("new", "spam")
    assert model.label("new", "ham", reviewer="lead", correct=True) == "corrected"
    assert model.label("new", "spam") == "conflicting"
    assert exported(model, "new") == ("ham", "reviewer")


def test_undoing_a_reviewers_label_keeps_an_outcome_that_agreed_with_it():
    model, twin = trained(), trained()
    for each in (model, twin):
        each.decide(ROWS[400], "new")
    model.label_many(["new"], ["spam"], source="reviewer")
    batch = model.log()[-1]["batch"]
    assert model.label_many(["new"], ["spam"]) == ["repeated"]
    model.undo(batch)
    twin.label("new", "spam")
    assert exported(model, "new") == ("spam", "outcome")
    assert model.facts() == twin.facts() and future(model) == future(twin)


def test_an_unknown_source_is_refused_and_changes_nothing():
    model = trained()
    model.decide(ROWS[400], "new")
    with pytest.raises(InputError, match="outcome, reviewer, model, assumed, not 'human'"):
        model.label("new", "spam", source="human")
    assert model.label("new", "spam") == "learned"


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("as_table", [False, True])
def test_a_label_before_its_row_is_learned_as_if_it_came_just_after(keyed, as_table):
    def new():
        model = Scored("a", 0.2, seed=0)
        return Keyed(model, "kind") if keyed else model

    early, twin = range(0, 300, 3), new()
    numeric = [int(label == "spam") for label in LABELS]
    expected = []
    for at in range(300):
        expected.append(twin.decide(ROWS[at], IDS[at]))
        if at in early:
            twin.label(IDS[at], numeric[at])
    with library.open("m.demur", new()) as model:
        for _ in range(2):
            assert {*model.label_many(IDS[:300:3], numeric[:300:3])} == {"held"}
    with library.open("m.demur") as model:
        assert [line["id"] for line in model.held_labels()] == IDS[:300:3]
        if as_table:
            assert list(model.replay(ROWS[:300], ids=IDS[:300])) == expected
        else:
            with model.transaction():
                assert list(map(model.decide, ROWS[:300], IDS[:300])) == expected
        assert model.held_labels() == [] and model.outcomes["learned"] == len(early)
        assert {made.guess for made in expected} == {None, 0, 1}
        model.undo(1)
        assert model.export()["label"].null_count == 300


def test_held_labels_are_bounded_and_those_that_find_no_row_are_counted(monkeypatch):
    monkeypatch.setattr(held_labels, "MAX_HELD", 5)
    model = trained()
    model.label_many([f"lost{at}" for at in range(8)], ["spam"] * 8)
    assert [line["id"] for line in model.held_labels()] == [f"lost{at}" for at in range(3, 8)]
    assert (model.outcomes["held"], model.outcomes["unknown"]) == (8, 3)
    model.forget(["lost3"])
    assert len(model.held_labels()) == 4
    model.undo()
    assert model.held_labels() == []


def test_a_label_is_not_held_for_a_number_that_demur_has_yet_to_give():
    model = Scored("a")
    assert model.label(1, "spam") == "held"
    assert model.decide(ROWS[0]).id == 1 and model.label(2, "spam") == "unknown"
    assert model.export()["label"].to_pylist() == [None]


def test_the_command_takes_a_source_and_says_how_many_labels_are_held(demur):
    model = trained()
    model.replay(ROWS[400:403], ids=IDS[400:403])
    model.save("m.demur")
    pairs = list(zip(IDS[400:405], LABELS[400:405], strict=True))
    write("guessed.csv", [{"id": id, "label": SWAP[label]} for id, label in pairs])
    write("true.csv", [{"id": id, "label": label} for id, label in pairs])
    first = demur("label guessed.csv --state m.demur --source model")
    assert (first["outcomes"]["held"], first["state"]["held_labels"]) == (2, 2)
    assert demur("label true.csv --state m.demur")["outcomes"]["corrected"] == 3
    model = library.load("m.demur")
    model.replay(ROWS[403:405], ids=IDS[403:405])
    assert model.export()["label"].to_pylist() == LABELS[:405]


def test_a_list_that_names_a_row_twice_learns_it_once_whatever_comes_between():
    model = trained()
    model.replay(ROWS[400:402], ids=["first", "second"])
    given = [
        NewLabel("first", "ham"),
        NewLabel("second", "ham", source="model"),
        NewLabel("second", "spam"),  # Its earlier labels are read, which flushes the buffer.
        NewLabel("first", "spam"),
    ]
    with model.changing() as runtime:
        assert runtime.label_each(given) == ["learned", "learned", "corrected", "conflicting"]

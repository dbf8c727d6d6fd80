"""What was really done with a row decides whether silence labels it, by every route."""

import pytest

import demur as library
from demur import InputError, Keyed, Scored
from tests.cli.harness import write
from tests.runtime.streams import day

ROWS, LABELS, IDS = day(700)
ROWS = [row | {"at": 1.7e9 + 60 * at} for at, row in enumerate(ROWS)]
ACTIONS = [("spam" if row["a"] > 1 else "review" if row["b"] > 1 else None) for row in ROWS]
OPTIONS = {"time": "at", "assume": "ham", "after": "1h", "seed": 0, "labels": ["ham", "spam"]}


def labels_learned(model):
    return model.learner.engine.state.gate.counts[0]["labels"]


def new(keyed=False):
    model = Scored("a", 0.2, review_budget="5/hour", **OPTIONS)
    return Keyed(model, "kind") if keyed else model


@pytest.mark.parametrize("keyed", [False, True])
def test_rows_a_table_and_a_reopened_state_agree(keyed):
    one_by_one = new(keyed)
    expected = [
        one_by_one.decide(row, id, action=action)
        for row, id, action in zip(ROWS, IDS, ACTIONS, strict=True)
    ]
    with library.open("m.demur", new(keyed)) as model:
        first = model.replay(ROWS[:400], ids=IDS[:400], actions=ACTIONS[:400])
        killed = library.load("m.demur", **{"key": "x"} if keyed else {})  # It replays the record.
        own = model._runtime.summaries()
        assert killed._runtime.summaries().items() <= own.items()
    with library.open("m.demur") as model:
        assert list(model.replay(ROWS, ids=IDS, actions=ACTIONS)) == expected
        assert list(first) == expected[:400] and model.export()["action"].to_pylist() == ACTIONS
        assert {batch["kind"] for batch in model.log()} == {"run"}


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize(("action", "matures"), [("spam", False), ("ham", True), ("review", True)])
def test_silence_labels_a_row_unless_its_action_blocks(action, matures, later):
    model = new()
    model.decide(ROWS[0], "first", action=None if later else action)
    if later:
        assert model.record_action("first", action) == "recorded"
    assert model.record_action("first", action.upper()) == "repeated"
    model.replay(ROWS[1:100], ids=IDS[1:100], actions=["spam"] * 99)
    assert labels_learned(model) == matures


def test_a_blank_column_of_labels_is_the_same_as_none():
    def labels_after(blank):
        model = Scored("a", 0.2, audit=0.5, review_delay="10m", **OPTIONS)
        model.replay(ROWS[:500], LABELS[:500], ids=IDS[:500])
        made = model.replay(ROWS[500:], blank, ids=IDS[500:])
        assert made.audit.any()
        return labels_learned(model), model.export()["label"].null_count

    assert labels_after([None] * 200) == labels_after(None)


def test_an_action_is_replayed_renamed_and_undone():
    with library.open("m.demur", new()) as model:
        model.replay(ROWS[:10], ids=IDS[:10])
        for id in IDS[:10]:
            model.record_action(id, "spam")
        model.replay(ROWS[10:100], ids=IDS[10:100], actions=["spam"] * 90)
        assert labels_learned(library.load("m.demur")) == 0
        model.set(rename_labels={"spam": "junk"})
        assert model.export()["action"].to_pylist() == ["junk"] * 100
        model.undo(next(batch["batch"] for batch in model.log() if batch["kind"] == "action"))
        assert labels_learned(model) == model.export()["action"].null_count == 10


def test_a_word_that_is_no_label_is_refused_as_an_action():
    model = new()
    with pytest.raises(InputError, match="'approve' is neither 'review' nor a label: 'ham'"):
        model.decide(ROWS[0], "first", action="approve")
    assert model.rows == 0 and model.record_action("first", "ham") == "unknown"


def test_the_action_column_is_remembered_and_is_no_feature(demur):
    rows = [
        row | {"id": id, "done": action} for row, id, action in zip(ROWS, IDS, ACTIONS, strict=True)
    ]
    write("first.csv", rows[:300])
    write("second.csv", rows[300:600])
    flags = "--id id --action done --time at --assume ham --after 1h --labels ham,spam --no-trees"
    columns = demur(f"run first.csv --state m.demur {flags}")["columns"]
    assert {column["name"]: column["role"] for column in columns}["done"] == "action"
    demur("run second.csv --state m.demur")
    with library.open("m.demur") as model:
        model.replay(rows[600:650])
        for row in rows[650:]:
            model.decide(row)
        table = model.export()
    assert table["action"].to_pylist() == ACTIONS and "done" not in table.column_names

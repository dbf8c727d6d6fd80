"""Undoing, correcting, forgetting and changing settings."""

import shutil
from pathlib import Path

import pytest

import demur as library
from demur import Classifier, InputError, Keyed, Scored, load
from demur.runtime.state import State
from tests.cli.harness import files, orders, read, without, write
from tests.runtime.streams import SWAP, day, future

TODAY = orders(300, seed=1, first=1001)


@pytest.fixture(params=["", "--key kind"], ids=["one", "keyed"])
def state(demur, request):
    """A good model with a day of rows pending, a copy of it, and that day's labels."""
    write("past.csv", orders(1000))
    demur(f"run past.csv --label label --id id --state m.demur {request.param}")
    write("today.csv", without(TODAY, "label"))
    demur("run today.csv --state m.demur --out today-out.csv")
    shutil.copy("m.demur", "clean.demur")
    write("right.csv", [{"id": row["id"], "label": row["label"]} for row in TODAY])
    write("swapped.csv", [{"id": row["id"], "label": SWAP[row["label"]]} for row in TODAY])
    write("tomorrow.csv", orders(300, seed=2, first=2001))


def tomorrow(demur, path):
    demur(f"run tomorrow.csv --state {path} --out out.csv")
    return read("out.csv")


def ledger(model):
    entry = model.facts()["ledgers"][0]
    return entry["cases"], entry["mistakes"]


@pytest.mark.slow
def test_a_swapped_batch_is_refused_and_a_dry_run_changes_nothing(demur, state):
    before = files()
    assert "probably swapped" in demur.refusal("label swapped.csv --state m.demur")
    assert demur("label right.csv --state m.demur --dry-run")["outcomes"]["learned"] == 300
    assert files() == before


def test_reports_of_one_label_are_not_taken_for_a_swap():
    model, (rows, labels, ids) = Classifier(), day(2000)
    model.replay(rows[:1000], labels[:1000])
    decisions = model.replay(rows[1000:], ids=ids[1000:])
    reported = [decision.id for decision in decisions if decision.answer == "ham"][::10]
    assert set(model.label_many(reported, ["spam"] * len(reported))) == {"learned"}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["undo", "correct"])
def test_a_mended_state_decides_as_one_that_never_saw_the_swap(demur, state, way):
    demur("label swapped.csv --state m.demur --force")
    if way == "undo":
        assert demur("undo m.demur")["undone"]["source"] == "swapped.csv"
    summary = demur(f"label right.csv --state m.demur {'--correct' * (way == 'correct')}")
    assert summary["outcomes"]["learned" if way == "undo" else "corrected"] == 300
    demur("label right.csv --state clean.demur")
    assert tomorrow(demur, "m.demur") == tomorrow(demur, "clean.demur")


def test_undoing_a_correction_a_run_and_a_setting(demur, state):
    for path in ("m.demur", "clean.demur"):
        demur(f"label right.csv --state {path}")
    demur("label swapped.csv --state m.demur --correct --force")
    demur("set m.demur --max-error 0.2")
    demur("run tomorrow.csv --state m.demur")
    log = demur("log m.demur")["batches"]
    assert [(batch["kind"], batch["count"]) for batch in log] == [
        *(("run", 1000), ("run", 300), ("label", 300), ("correct", 300), ("set", 1), ("run", 300))
    ]
    for batch in ("", 5, 6):
        demur(f"undo m.demur {batch}")
    assert "already been undone" in demur.refusal("undo m.demur 5")
    assert "no batch 9" in demur.refusal("undo m.demur 9")
    assert demur.text("log m.demur").count("(undone)") == 3
    assert tomorrow(demur, "m.demur") == tomorrow(demur, "clean.demur")


@pytest.mark.slow
def test_recorded_decisions_stand_after_an_undo(demur, state):
    demur("label swapped.csv --state m.demur --force")
    decided = tomorrow(demur, "m.demur")
    demur("undo m.demur")
    assert tomorrow(demur, "m.demur") == decided


def test_an_undone_or_unlearned_label_is_no_class():
    model, (rows, _, ids) = Scored("a"), day(50)
    model.replay(rows[:20], ["ham"] * 20, ids=ids[:20])
    model.replay(rows[20:], ids=ids[20:])
    assert [model.label(id, "typo") for id in ("r1", "nobody")] == ["conflicting", "held"]
    assert model.labels.names == ["ham"]
    model.label_many(["r21"], ["typo"])
    model.undo()
    assert model.label("r21", "spam") == "learned" and model.labels.names == ["ham", "spam"]


def test_a_label_too_old_to_unlearn_is_still_corrected_in_the_ledger():
    model, (rows, labels, ids) = Scored("a"), day(600)
    decisions = model.replay(rows, labels, ids=ids)
    model.save("m.demur")
    model.set(keep=50)
    (cases, mistakes), answer = ledger(model), next(d for d in decisions[200:] if d.answer)
    truth = labels[ids.index(answer.id)]
    assert model.label(answer.id, SWAP[truth], correct=True) == "corrected"
    expected = cases, mistakes + (1 if answer.answer == truth else -1)
    model.save("m.demur")
    assert ledger(model) == ledger(load("m.demur")) == expected
    with pytest.raises(InputError, match="can no longer be undone"):
        model.undo(1)


def test_forgetting_leaves_no_byte_and_unlearns(demur):
    rows = [row | {"who": f"customer{number % 9}"} for number, row in enumerate(orders(900))]
    for row in rows[4::9]:
        row |= {"id": f"zebra{row['id']}", "who": "okapi", "kind": "quagga", "label": "spam"}
    write("past.csv", rows[:700])
    write("today.csv", without(rows[700:], "label"))
    demur("run past.csv --label label --id id --state m.demur")
    demur("run today.csv --state m.demur")
    probe = [{"a": -1.0, "b": 0.0, "kind": "quagga", "who": "okapi"}]
    assert load("m.demur").preview(probe)[0].guess == "spam"
    summary = demur("forget m.demur --where Who=okapi")
    assert (summary["rows"], summary["notes"], summary["state"]["pending"]) == (100, [], 178)
    for contents in files().values():
        assert contents[:2] == b"id" or not any(
            w in contents for w in (b"zebra", b"okapi", b"quagga")
        )
    model = load("m.demur")
    assert model.preview(probe)[0].guess == "ham" and model.remembered == 800
    assert model.label(rows[-1]["id"], "ham") == "learned"
    assert "no stored row has the column 'whom'" in demur.refusal("forget m.demur --where whom=x")


@pytest.mark.slow
def test_forgetting_by_id_or_a_whole_key(demur, state):
    Path("ids.txt").write_text("r5\nr1001\nr77777\n")
    summary = demur("forget m.demur --ids ids.txt")
    assert summary["rows"] == 2 and "r77777" in summary["notes"][0]
    gone = demur("forget m.demur --where kind=x")["rows"]
    demur("export m.demur --out all.csv")
    left = read("all.csv")
    assert len(left) == 1298 - gone and {row.get("kind") or row["key"] for row in left} == {*"yz"}


def test_forgetting_says_what_it_cannot_unlearn():
    model, (rows, labels, ids) = Classifier(), day(400)
    model.replay(rows[:300], labels[:300])
    model.replay(rows[300:], ids=ids[300:])
    assert "first 300 rows" in model.forget(where={"kind": "x"})["notes"][0]
    model.set(keep=10)
    waiting, oldest = model.pending, model.export()["id"][0].as_py()
    assert "cannot unlearn" in model.forget([oldest])["notes"][0]
    model.decide(rows[0])
    assert model.pending == waiting


@pytest.mark.slow
@pytest.mark.parametrize("new", [Classifier(), Keyed(Scored("a"), "kind")], ids=["one", "keyed"])
def test_retention_clears_cells_and_changes_no_decision(new):
    rows, labels, ids = day(1200)
    new.save("m.demur")
    with library.open("m.demur") as model:
        model.set(keep=300)
    for start in range(0, 1200, 200):
        part = rows[start : start + 200], labels[start : start + 200], 5, ids[start : start + 200]
        with library.open("m.demur") as model:
            assert list(model.replay(*part)) == list(new.replay(*part))
    with library.open("m.demur") as model:
        table = model.export()
        assert (len(table), table["a"].null_count, table["label"].null_count) == (1200, 900, 0)
        assert list(model.replay(rows[:50], ids=ids[:50])) == list(new.recall(ids[:50]))
        with pytest.raises(InputError, match="different content"):
            model.decide(rows[0] | {"a": 7}, ids[0])
        assert model.forget([ids[-1]]) == new.forget([ids[-1]]) == {"rows": 1, "notes": []}
        assert future(model) == future(new)


def test_a_model_in_memory_stops_growing():
    model, (rows, labels, ids) = Scored("a"), day(500)
    model.decide(rows[0], "waits")
    model.replay(rows, labels, ids=ids)
    model.set(keep=100)
    assert model.remembered == 101 and model.label("waits", "ham") == "learned"


def test_a_new_target_starts_a_new_period():
    model, (rows, labels, ids) = Classifier(), day(900)
    model.replay(rows[:600], labels[:600])
    model.replay(rows[600:700], ids=ids[600:700])
    with pytest.raises(AttributeError, match=r"model\.set\(max_miss"):
        model.max_miss = {"spam": 0.1}
    assert model.set(max_error=0.02) == {"max_error": [0.05, 0.02]}
    model.label_many(ids[600:700], labels[600:700])
    answered = model.replay(rows[700:], labels[700:]).answered.sum()
    assert answered > 50 and ledger(model)[0] == answered
    with pytest.raises(InputError, match="seed cannot be changed"):
        model.set(seed=3)


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 5, 60])
@pytest.mark.parametrize(
    "change", [{"cost": {"new": 5}}, {"max_miss": {"new": 0.1}}, {"blocking": ["new"]}], ids=str
)
def test_an_option_may_name_a_label_that_has_not_come(change, count):
    """It gives the same model as if that label had been listed beforehand."""
    rows, _, ids = day(500)
    names = [f"c{code}" for code in range(count)]
    labels = [names[int(abs(row["a"]) * count) % count] for row in rows]
    decided = []
    for listed in (False, True):
        model = Classifier(seed=0)
        model.replay(rows[:300], labels[:300])
        model.replay(rows[300:350], ids=ids[300:350])
        if listed:
            model.set(labels=[*names, "new"])
        model.set(**change)
        model.label_many(ids[300:350], labels[300:350])
        decided.append(list(model.replay(rows[350:], ["new"] * 20 + labels[370:])))
    assert decided[0] == decided[1]


@pytest.mark.slow
def test_columns_are_added_and_dropped(demur, state):
    rows = [row | {"hint": row["label"] == "spam"} for row in orders(300, seed=2, first=2001)]
    write("hinted.csv", without(rows, "b"))
    assert "needs the column 'b'" in demur.refusal("run hinted.csv --state m.demur")
    demur("set m.demur --drop-column b --add-column hint")
    roles = {c["name"]: c["role"] for c in demur("run hinted.csv --state m.demur")["columns"]}
    assert (roles["b"], roles["hint"]) == ("ignored", "number")
    assert "no column 'c'" in demur.refusal("set m.demur --drop-column c")
    assert "cannot be a feature" in demur.refusal("set m.demur --add-column label")


@pytest.mark.slow
def test_merging_a_mistyped_label_is_as_if_it_had_been_typed_rightly(demur, state):
    typed = [row | {"label": "spma"} if row["label"] == "spam" else row for row in TODAY]
    write("typed.csv", [*typed[:150], *TODAY[150:]])
    demur("label typed.csv --state m.demur --force")
    assert demur("set m.demur --rename-label spma=spam")["changes"] == {
        "merged": [["spma", "spam"]]
    }
    assert sorted(demur("inspect m.demur")["labels"]) == ["ham", "spam"]
    assert demur("label typed.csv --state m.demur")["outcomes"]["repeated"] == 300
    demur("label right.csv --state clean.demur")
    assert tomorrow(demur, "m.demur") == tomorrow(demur, "clean.demur")


@pytest.mark.slow
def test_a_renamed_label_keeps_its_target_and_its_past(demur, state):
    for path in ("m.demur", "clean.demur"):
        demur(f"set {path} --max-miss spam=0.1")
    demur("set m.demur --rename-label spam=junk")
    assert demur("inspect m.demur")["options"]["max_miss"] == [["junk", 0.1]]
    renamed = repr(tomorrow(demur, "clean.demur")).replace("spam", "junk")
    assert repr(tomorrow(demur, "m.demur")) == renamed
    assert "no label is called 'eggs'" in demur.refusal("set m.demur --rename-label eggs=ham")


@pytest.mark.slow
def test_export_and_report_cover_the_whole_life(demur, state):
    demur("label right.csv --state m.demur")
    demur("export m.demur --out all.csv")
    lines = read("all.csv")[1000:]
    assert [(line["id"], float(line["a"]), line["label"]) for line in lines] == [
        (row["id"], row["a"], row["label"]) for row in TODAY
    ]
    assert [line["answer"] for line in lines] == [x["answer"] for x in read("today-out.csv")]
    assert demur("report m.demur --out all.html")["rows"] == 1300
    since = demur("report m.demur --out day.html --since 2")
    assert since["error"]["count"] == sum(x["answer"] not in ("", x["label"]) for x in lines)
    assert since["rows"] == 300 and "300" in Path("day.html").read_text("utf-8")
    assert "would overwrite the state" in demur.refusal("export m.demur --out m.demur")


@pytest.mark.parametrize("change", ["shuffled", "first row gone", "overlapping"])
def test_a_file_without_ids_that_mostly_repeats_another_is_refused(demur, change):
    rows = without(orders(600), "id")
    write("first.csv", rows[:500])
    demur("run first.csv --label label --state m.demur")
    again = {"shuffled": rows[499::-1], "first row gone": rows[1:500], "overlapping": rows[200:]}
    write("again.csv", again[change])
    before = files()
    assert "repeat ones that" in demur.refusal("run again.csv --state m.demur")
    assert files() == before


def test_rows_that_recur_by_nature_are_no_rerun(demur):
    rows = [{"a": round(r["a"], 1), "kind": r["kind"], "label": r["label"]} for r in orders(900)]
    for start in (0, 300, 600):
        write("day.csv", rows[start : start + 300])
        assert demur("run day.csv --label label --state m.demur")["state"]["rows"] == start + 300


def test_short_runs_at_the_retention_limit_do_not_relearn_the_record(monkeypatch):
    rows, labels, ids = day(1300)
    with library.open("m.demur", Scored("a")) as model:
        model.replay(rows[:1000], labels[:1000], ids=ids[:1000])
        model.set(keep=800)
    monkeypatch.delattr(State, "relearn")
    for at in range(1000, 1300, 30):
        with library.open("m.demur") as model:
            model.replay(rows[at : at + 30], labels[at : at + 30], ids=ids[at : at + 30])
    assert load("m.demur").export()["a"].null_count == 500

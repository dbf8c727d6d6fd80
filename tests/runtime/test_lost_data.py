"""Labels that come late, wrong times and careless saves lose nothing, and leak nothing."""

import json
import os
import shutil
import sqlite3
import stat
from pathlib import Path

import pytest

import demur as library
from demur import Classifier, InputError, Keyed, Scored, load
from demur.learners.selective import SelectiveLearner
from demur.runtime import replaying
from demur.runtime.reader import reading
from demur.storage import sqlite
from tests.cli.harness import files, orders, read, write
from tests.runtime.streams import SWAP, day

DAY, START = 86400, 1_767_225_600
YEAR_2062 = START + 36 * 365 * DAY
FORMAT_1 = Path(__file__).parents[1] / "checkpoints" / "v1" / "score.demur"


def timed(count, per_day=50, first=1):
    rows, labels, ids = day(count, seed=first, first=first)
    numbers = range(first, first + count)
    return (
        [r | {"at": START + n * DAY // per_day} for r, n in zip(rows, numbers, strict=True)],
        labels,
        ids,
    )


def ledger(model):
    overall = model.facts()["ledgers"][0]
    return overall["cases"], overall["mistakes"]


def test_a_report_corrected_beyond_relearning_is_counted_once_with_its_new_label():
    def ledger_after(reported):
        options = {
            "time": "at",
            "assume": "ham",
            "after": "14d",
            "max_miss": None,
            "max_error": 0.25,
        }
        path, (rows, labels, ids) = f"{reported}.demur", timed(1500)
        with library.open(path, Scored("a", **options)) as model:
            model.replay(rows[:1200], labels[:1200], ids=ids[:1200])
            answered = [
                d.id for d in model.replay(rows[1200:], ids=ids[1200:]) if d.answer == "ham"
            ]
            model.label_many(answered[:3], [reported] * 3)
            model.set(keep=1)
            model.label_many(answered[:3], ["ham"] * 3, correct=True)
        with library.open(path) as model:
            model.replay(timed(800, first=1501)[0], ids=range(800))
            return ledger(model)[1]

    assert ledger_after("spam") == ledger_after("ham")


def test_a_change_that_would_lock_the_state_is_not_committed(monkeypatch):
    rows, labels, ids = day(300)
    with library.open("m.demur", Scored("a")) as model:
        model.replay(rows, labels, ids=ids)
        model.set(keep=10)

        def spoil(learner, *_):
            learner.engine.state.gate.counts["checked"] = -1

        monkeypatch.setattr(SelectiveLearner, "amend", spoil)
        with pytest.raises(InputError, match="was left as it was"), model.transaction():
            model.label(ids[100], SWAP[labels[100]], correct=True)
            model.forget(["nobody"])
    assert load("m.demur").export()["label"].to_pylist() == labels


@pytest.mark.slow
@pytest.mark.parametrize("keyed", [False, True])
def test_a_backtest_keeps_rows_that_await_labels_on_disk(monkeypatch, keyed):
    def new():
        model = Scored("a", 0.25, time="at")
        return Keyed(model, "kind") if keyed else model

    rows, labels, _ = timed(6000, per_day=100)
    expected, model, most = list(new().replay(rows, labels, "20d")), new(), 0
    monkeypatch.setattr(replaying, "_MOST_PENDING_IN_MEMORY", 200)
    for start in range(0, 6000, 100):
        part = slice(start, start + 100)
        assert list(model.replay(rows[part], labels[part], "20d")) == expected[part]
        most = max(most, model._runtime._state.streams.pending_in_memory())
    assert most <= 200 and model.pending >= 2000 and any(made.answer for made in expected)


def test_a_label_for_an_expired_row_is_recorded_and_counted():
    rows, labels, ids = day(700)
    with library.open("m.demur", Scored("a", max_pending=20)) as model:
        model.replay(rows[:600], labels[:600])
        answer = next(made for made in model.replay(rows[600:], ids=ids[600:]) if made.answer)
        cases, mistakes = ledger(model)
        assert model.label(answer.id, SWAP[answer.answer]) == "expired"
        assert model.label(answer.id, SWAP[answer.answer]) == "repeated"
        assert ledger(model) == ledger(load("m.demur")) == (cases + 1, mistakes + 1)
        assert model.explain(answer.id)["label"] == SWAP[answer.answer]
        model.undo()
        assert ledger(model) == (cases, mistakes)


@pytest.mark.parametrize("strays", [2, 60])
def test_rows_with_the_wrong_year_erase_no_cells_and_can_be_undone(strays):
    rows, labels, ids = timed(1000 + strays)
    rows[1000:] = [row | {"at": YEAR_2062 + at} for at, row in enumerate(rows[1000:])]
    with library.open("m.demur", Scored("a", time="at")) as model:
        model.replay(rows[:900], labels[:900], ids=ids[:900])
        model.set(keep="90d")
        model.save("clean.demur")
        model.replay(rows[900:], labels[900:], ids=ids[900:])
    with library.open("m.demur") as model, library.open("clean.demur") as clean:
        assert model.export()["a"].null_count == 0
        model.undo(model.log()[-1]["batch"])
        later = timed(200, first=901)
        assert list(model.replay(*later[:2], 0, later[2])) == list(
            clean.replay(*later[:2], 0, later[2])
        )


def test_a_label_with_the_wrong_year_can_be_sent_again():
    model, (rows, labels, ids) = Scored("a", time="at"), timed(100)
    model.replay(rows, ids=ids)
    model.label(ids[0], labels[0], time=YEAR_2062)
    assert model.pending == 100
    assert model.label(ids[0], labels[0], time=START + DAY) == "corrected"
    assert model.pending == 99
    assert model.label(ids[0], labels[0], time=START + DAY) == "repeated"


def test_saving_over_changes_made_since_loading_is_refused(demur):
    write("past.csv", orders(200))
    demur("run past.csv --label label --id id --score a --state m.demur")
    model = load("m.demur")
    model.decide({"a": 1}, "mine")
    model.save("m.demur")
    model.save("m.demur")
    demur("forget m.demur --where id=r7")
    before = files()
    with pytest.raises(InputError, match="has changed since"):
        model.save("m.demur")
    assert files() == before
    model.save("other.demur")
    load("m.demur").save("other.demur")


def test_audits_are_secret_in_a_state_unless_a_seed_is_given():
    rows, labels, ids = day(1500)

    def audits(path=None, **options):
        model = Scored("a", feedback="reviewed", audit=0.3, **options)
        with library.open(path, model) if path else model as model:
            assert "audit_seed" not in model.options
            return model.replay(rows, labels, ids=ids).audit.tolist()

    assert audits("one.demur") != audits("two.demur")
    assert audits("three.demur", seed=0) == audits("four.demur", seed=0)
    assert audits() == audits()


def test_a_migrated_state_of_format_1_becomes_private():
    shutil.copy(FORMAT_1, "m.demur")
    os.chmod("m.demur", 0o644)
    library.open("m.demur").close()
    assert stat.S_IMODE(os.stat("m.demur").st_mode) == 0o600


def test_words_past_retention_and_forgotten_keys_of_maps_leave_no_byte(demur):
    rows = [
        {"id": r["id"], "note": "quagga sale" if r["label"] == "spam" else "plain note"}
        | {"seen": {"zebra@example.org" if at == 3 else "all": 1}, "label": r["label"]}
        for at, r in enumerate(orders(400))
    ]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    demur("run in.jsonl --label label --id id --state m.demur")
    demur("set m.demur --keep 1000")
    assert "quagga" in demur.text("inspect m.demur")
    demur("forget m.demur --where id=r4")
    assert b"zebra" not in Path("m.demur").read_bytes()
    with library.open("m.demur") as model:
        model.replay([{"note": "other words", "seen": {"all": 1}}] * 5, ids=range(5))
        model.set(keep=5)
    assert b"quagga" not in Path("m.demur").read_bytes()


def test_forgetting_an_id_leaves_the_rows_of_other_keys_with_that_id(demur):
    write("in.csv", [{"id": n, "shop": s, "a": n, "label": n % 2} for s in "xy" for n in range(9)])
    demur("run in.csv --label label --id id --key shop --score a --state m.demur")
    Path("ids.txt").write_text("5\n6\n")
    for rows in "--where id=5", "--ids ids.txt":
        assert "both have a row with the id '5'" in demur.refusal(f"forget m.demur {rows}")
        assert "no column but the key" in demur.refusal(f"forget m.demur {rows} --where a=5")
    assert demur("forget m.demur --where id=4 --where shop=y")["rows"] == 1
    assert demur("forget m.demur --ids ids.txt --where shop=x")["rows"] == 2
    assert demur("forget m.demur --where id=5")["rows"] == 1  # Only y still has it.
    demur("export m.demur --out left.csv")
    left = {row["key"] + row["id"] for row in read("left.csv")}
    assert {s + str(n) for s in "xy" for n in range(9)} - left == {"y4", "x5", "x6", "y5"}


def test_forgetting_a_key_ignores_its_case():
    model, (rows, labels, ids) = Keyed(Scored("a"), "kind"), day(90)
    model.replay(rows, labels, ids=ids)
    assert model.forget(where={"Kind": "X"})["rows"] == sum(row["kind"] == "x" for row in rows)
    assert sorted(model.keys()) == ["y", "z"]


@pytest.mark.slow
def test_export_does_not_give_every_key_of_a_map_a_column(demur):
    model = Classifier(time="at")
    rows = [{"a": at, "at": "2026-01-01", "seen": {f"key{at}": 1}} for at in range(400)]
    rows[-1]["at"] = "9999-12-31 23:59:59"
    model.replay(rows, ids=range(400))
    model.save("m.demur")
    for out in ("all.parquet", "all.jsonl", "all.xlsx", "all.csv"):
        assert demur(f"export m.demur --out {out}")["rows"] == 400
    lines = read("all.csv")
    assert len(lines[0]) < 20 and json.loads(lines[7]["other_cells"]) == {"seen.key7": "1"}


def test_the_log_shrinks_after_a_large_transaction(monkeypatch):
    monkeypatch.setattr(sqlite, "_LOG_BYTES", 1 << 16)
    with library.open("m.demur", Classifier(trees=False)) as model:
        model.replay([{"a": 1, "blob": "x" * 3000}] * 2000, ids=range(2000))
        assert os.path.getsize("m.demur-wal") > 4 << 20
        model.label(0, "ham")
        assert os.path.getsize("m.demur-wal") < 1 << 20


def test_a_reader_that_cannot_lock_is_not_disturbed_by_a_later_writer(monkeypatch):
    rows, labels, ids = day(600)
    with library.open("m.demur", Scored("a")) as model:
        model.replay(rows[:300], labels[:300], ids=ids[:300])
    monkeypatch.setattr(os, "access", lambda *_: False)
    with reading("m.demur") as reader:
        with library.open("m.demur") as model:
            model.replay(rows[300:], labels[300:], ids=ids[300:])
            model.forget(ids[:100])
        assert [id for table in reader.tables() for id in table["id"].to_pylist()] == ids[:300]


def test_an_old_sqlite_is_named(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(InputError, match=r"needs SQLite 3\.25"):
        Scored("a").decide({"a": 1})


def test_a_forked_child_does_not_share_a_temporary_database(monkeypatch):
    monkeypatch.setattr(sqlite, "_TEMPORARY_CACHE", 1 << 16)
    model, (rows, labels, ids) = Scored("a"), day(4000)
    model.replay(rows[:2000], labels[:2000], ids=ids[:2000])
    if not (child := os.fork()):
        model.forget(ids[:1500])
        os._exit(len(model.export()) != 500)
    assert os.waitpid(child, 0)[1] == 0
    assert model.export()["id"].to_pylist() == ids[:2000]

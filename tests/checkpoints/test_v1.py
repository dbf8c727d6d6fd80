"""A failure here means that states of format 1 no longer open whole. Never remake their files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from demur import InputError, load
from demur.runtime.migrations.format1 import archive
from demur.storage import sqlite
from tests.checkpoints.messages import RUNS, SAVED, WAITING, messages, past
from tests.cli.harness import files, read, write

FOLDER = Path(__file__).with_name("v1")
TEXT = Path(__file__).with_name("v1-text")
UNCHANGED = ["abstain-boost", "drift", "drift-epochs", "drift-erm"]
IMPROVED = ["default", "score", "keyed"]  # A later release may decide their new rows differently.


def case_of(folder, name):
    shutil.copy(folder / f"{name}.demur", "m.demur")
    return json.loads((folder / f"{name}.json").read_text("utf-8"))


@pytest.mark.slow
@pytest.mark.parametrize("migrated", [False, True])
@pytest.mark.parametrize("name", [*UNCHANGED, *IMPROVED])
def test_every_learner_goes_on_from_where_it_was(demur, name, migrated):
    case = case_of(FOLDER, name)
    if migrated:
        demur("set m.demur --keep 5000")
    assert Path("m.demur").read_bytes().startswith(b"SQLite" if migrated else b"PK")
    model, expected = load("m.demur", case["key"]), case["expected"]
    assert demur("inspect m.demur")["state"]["pending"] >= model.pending == len(case["late"]) > 0
    assert {model.label(id, label) for id, label in case["late"]} == {"learned"}
    decisions = model.replay(case["rows"], case["labels"])
    assert model.rows == expected["rows"]
    if name in UNCHANGED:
        assert decisions.guess.tolist() == expected["guess"]
        assert decisions.reason.tolist() == expected["reason"]
    else:
        labels = np.array(case["labels"])
        assert (decisions.guess != labels).sum() <= (expected["guess"] != labels).sum() + 1


@pytest.mark.parametrize("name", RUNS)
def test_a_state_with_text_keeps_its_decisions_ledgers_and_weights(demur, name):
    expected = case_of(TEXT, name)
    found = demur("inspect m.demur")
    assert found["state"].items() >= expected["state"].items()
    for old, new in zip(expected["ledgers"] or (), found["facts"].get("ledgers", ()), strict=True):
        assert all(new[field] == old[field] for field in ("label", "rate", "cases", "mistakes"))

    write("past.csv", past(name))
    assert demur("run past.csv --state m.demur --out out.csv")["state"]["decided_before"] == SAVED
    last = [[line[field] for field in ("id", "guess", "reason")] for line in read("out.csv")[-100:]]
    assert last == expected["last"]
    write("next.csv", messages()[SAVED:])
    wrong = demur("run next.csv --state m.demur")["guess_error"]["count"]
    assert wrong <= expected["wrong_guesses"] + 5  # A point of error, which chance may give.


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "keyed"])
def test_migrated_rows_take_labels_corrections_and_undoing(demur, name):
    case_of(TEXT, name)
    write("labels.csv", messages()[SAVED - WAITING - 5 : SAVED])
    for _ in range(2):
        summary = demur("label labels.csv --state m.demur")
        assert (summary["outcomes"]["learned"], summary["outcomes"]["repeated"]) == (WAITING, 5)
        assert demur("undo m.demur")["state"]["pending"] == WAITING
    write("labels.csv", [row | {"label": "refund"} for row in messages()[:9]])
    assert "cannot unlearn" in demur("label labels.csv --state m.demur --correct")["notes"][0]
    demur("set m.demur --rename-label account=delivery")
    write("next.csv", messages()[SAVED:])
    demur("run next.csv --state m.demur --out out.csv")
    assert {line["guess"] for line in read("out.csv")} == {"refund", "delivery"}
    write("reused.csv", [messages()[0] | {"amount": 1e6}])
    assert "different content" in demur.refusal("run reused.csv --state m.demur")


def test_a_failed_migration_leaves_the_old_file(demur, monkeypatch):
    case_of(TEXT, "plain")
    before, connect = files(), sqlite._connect

    def full(address):
        connection = connect(address)
        if address.startswith("file:"):
            connection.execute("PRAGMA max_page_count = 5")
        return connection

    monkeypatch.setattr(sqlite, "_connect", full)
    assert "cannot write m.demur" in demur.refusal("set m.demur --keep 5000")
    assert files() == before


def test_any_flipped_bit_and_any_truncation_is_caught():
    whole, random = (FOLDER / "score.demur").read_bytes(), np.random.default_rng(0)
    for place in [*range(0, 60, 3), *random.integers(len(whole), size=100)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << random.integers(8)
        for spoiled in (flipped, whole[:place]):
            Path("m.demur").write_bytes(spoiled)
            with pytest.raises(InputError, match=r"damaged|not a demur state|limit"):
                load("m.demur")


@pytest.mark.parametrize(
    ("array", "field"),
    [
        ("history", "guess"),
        ("history", "label"),
        ("pending.entries", "guess"),
        ("pending.entries", "label"),
        ("pending.entries", "token_count"),
        ("state.classes.counts", "known"),
    ],
)
def test_an_index_out_of_range_never_reaches_a_kernel(monkeypatch, array, field):
    manifest, arrays = archive.read(FOLDER / "default.demur")
    arrays[array][field][0] = 999
    monkeypatch.setattr(archive, "read", lambda path: (manifest, arrays))
    with pytest.raises(InputError, match="is damaged"):
        load(FOLDER / "default.demur")

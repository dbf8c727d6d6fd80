"""The ledgers and pending answers of states that 0.1.0 saved."""

import json
from pathlib import Path

import pytest

import demur
from demur.runtime.migrations.format1 import archive

FOLDER = Path(__file__).parents[1] / "checkpoints" / "v1"


@pytest.mark.parametrize("name", ["default", "score"])
def test_the_ledger_goes_on_with_its_pending_answers(name):
    path, case = FOLDER / f"{name}.demur", json.loads((FOLDER / f"{name}.json").read_text())
    (old,) = archive.read(path)[1]["state.gate.ledgers"]
    model = demur.load(path)
    (before,) = model.facts()["ledgers"]  # It gains no limit on misses.
    found = [before[field] for field in ("rate", "cases", "mistakes", "awaiting_labels")]
    assert found == [old[field] for field in ("rate", "cases", "mistakes", "pending")]
    assert model.facts()["unchecked"]["answers"] == old["pending"] > 0

    ids, labels = zip(*case["late"], strict=True)
    waiting = model.recall(ids)
    model.label_many(ids, labels)
    (after,) = model.facts()["ledgers"]
    wrong = waiting.answered & (waiting.guess != list(labels))
    assert after["cases"] == old["cases"] + old["pending"]
    assert (after["mistakes"], after["awaiting_labels"]) == (old["mistakes"] + wrong.sum(), 0)
    answered = model.replay(case["rows"], case["labels"]).answered.sum()
    assert answered >= 0.8 * case["expected"]["reason"].count(None)

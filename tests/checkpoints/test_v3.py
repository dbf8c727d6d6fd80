"""A failure here means that states of format 3 no longer open whole. Never remake their files."""

import json
import shutil
from pathlib import Path

import pytest

import demur as library
from tests.checkpoints.format2 import CASES, check_continues
from tests.checkpoints.format3 import EARLY_ID, SAVED, contents, label_of, payments

FOLDER = Path(__file__).with_name("v3")


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("relearned", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_state_goes_on_from_where_it_was(name, relearned):
    check_continues(FOLDER, name, relearned)


def test_a_closed_loop_keeps_its_actions_sources_audits_and_held_label():
    expected = json.loads((FOLDER / "closed-loop.json").read_text("utf-8"))
    shutil.copy(FOLDER / "closed-loop.demur", "m.demur")
    assert library.check("m.demur") == []
    with library.open("m.demur") as model:
        found = contents(model)
        for part in "record", "held", "ledgers":  # A later release may add fields.
            for now, then in zip(found[part], expected[part], strict=True):
                assert now.items() >= then.items()
        assert found["counts"] == expected["counts"] and len(found["held"]) == 1

        rows = payments(SAVED, SAVED + 200)
        decisions = model.replay(rows, ids=range(SAVED, SAVED + 200))
        assert sum(decisions.guess != [label_of(row) for row in rows]) <= 4
        assert not model.held_labels()
        assert model.label(EARLY_ID, "ok", source="model") == "repeated"

"""A failure here means that states of format 2 no longer open whole. Never remake their files."""

import json
import shutil
from pathlib import Path

import pytest

import demur as library
from tests.checkpoints.format2 import CASES, continued, stream

FOLDER = Path(__file__).with_name("v2")


@pytest.mark.parametrize("relearned", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_state_goes_on_from_where_it_was(name, relearned):
    expected = json.loads((FOLDER / f"{name}.json").read_text("utf-8"))
    shutil.copy(FOLDER / f"{name}.demur", "m.demur")
    with library.open("m.demur") as model:
        if relearned:
            assert model.forget([stream(name)[2][0]]) == {"rows": 1, "notes": []}
        assert (model.rows, model.pending) == (expected["rows"], expected["pending"])
        recalled = model.recall([id for id, *_ in expected["last"]])
        assert [[d.id, d.guess, d.reason] for d in recalled] == expected["last"]
        outcomes, wrong = continued(model, name)
    assert outcomes == ["learned"]
    then = expected["wrong_once_relearned" if relearned else "wrong_guesses"]
    assert wrong <= then + 10  # Two points of error, which chance may give.

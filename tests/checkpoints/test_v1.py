"""A failure here means that saved models no longer open, or no longer mean what they did."""

import json

import pytest

import demur
from demur.commands.inspect import describe
from tests.checkpoints.make_v1 import FOLDER, LEARNERS, continued


def test_every_learner_has_a_checkpoint():
    exported = (getattr(demur, name) for name in demur.__all__)
    models = [kind for kind in exported if isinstance(kind, type) and issubclass(kind, demur.Model)]
    # A wrapped model is not ours to save.
    unsaved = demur.Model, demur.Wrapped
    assert {model.name for model in models if model not in unsaved} == set(LEARNERS)


@pytest.mark.parametrize("name", [*LEARNERS, "keyed"])
def test_a_version_1_checkpoint_goes_on_as_it_did(name):
    case, path = json.loads((FOLDER / f"{name}.json").read_text()), FOLDER / f"{name}.demur"
    model, expected = demur.load(path, case["key"]), case["expected"]
    assert describe(str(path))["state"]["pending"] >= model.pending == len(case["late"]) > 0
    found = continued(model, case)
    assert set(found["outcomes"]) == {"learned"}
    # Processors round differently.
    assert found == expected | {"risk": pytest.approx(expected["risk"], abs=1e-3)}

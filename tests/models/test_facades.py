"""The public classes' signatures, help and attributes, and the decisions that they give."""

import copy
import inspect
import pickle
import pydoc

import pytest

import demur
from demur.learners.catalog import learner_named
from tests.test_contract import LEARNERS, Case

every_model = pytest.mark.parametrize("model", LEARNERS, ids=lambda model: model.name)


@every_model
def test_help_lists_every_option_but_the_secret_ones(model):
    declared = learner_named(model.name).config_class.declared()
    shown = {name for name, option in declared.items() if not option.hidden}
    assert set(inspect.signature(model).parameters) == shown
    text = " ".join(pydoc.plain(pydoc.render_doc(model)).replace("|", " ").split())
    assert all(declared[name].help[:30] in text for name in shown)
    assert "audit_seed" not in text and "Option(" not in text


@pytest.mark.parametrize(
    ("model", "positional"),
    [
        (demur.Classifier, "max_error"),
        (demur.Scored, "score max_error"),
        (demur.Wrapped, "model max_error"),
        (demur.Vote, "hypotheses epsilon positive labels seed max_pending"),
        (demur.AbstainBoost, "hypotheses positive window horizon feedback labels seed update"),
        (demur.DriftPool, "max_pending unit_rows"),
        (demur.DriftEpochs, "drift_rate margin noise preset iterates max_pending unit_rows"),
        (demur.DriftERM, "hypotheses drift_rate noise window refit_every max_pending unit_rows"),
    ],
)
def test_positional_parameters_keep_their_released_order(model, positional):
    parameters = inspect.signature(model).parameters.values()
    assert [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD] == positional.split()


@every_model
def test_an_option_cannot_be_assigned(model):
    built = Case(model, None, 0).new()
    for name in built.options:
        with pytest.raises(AttributeError, match=rf"model\.set\({name}="):
            setattr(built, name, 1)
    built.remark = "Any other attribute may be."


def test_a_subclass_may_add_its_own_constructor():
    class Strict(demur.Classifier):
        def __init__(self, team):
            self.team = team
            super().__init__(0.01)

    twin = copy.copy(Strict("risk"))
    assert (type(twin), twin.team, twin.options["max_error"]) == (Strict, "risk", 0.01)


def test_a_wrapped_model_cannot_be_keyed():
    with pytest.raises(demur.InputError, match="cannot be keyed"):
        demur.Keyed(demur.Wrapped(lambda row: 0.5), "shop")


def test_the_audit_seed_replaces_the_seed_in_audits_alone_and_is_not_shown():
    scores = [{"x": (7 * index % 100) / 100} for index in range(1500)]
    labels = [row["x"] > 0.5 for row in scores]

    def audits(**options):
        model = demur.Scored("x", feedback="reviewed", audit=0.3, **options)
        assert "audit_seed" not in model.options
        return model.replay(scores, labels).audit.tolist()

    assert any(audits()) and audits() == audits(seed=0) != audits(seed=1)
    assert audits(audit_seed=2**100) == audits(audit_seed=2**100, seed=1) != audits()


def test_a_decision_keeps_its_attributes_through_asdict_replace_and_pickle():
    model = demur.Scored("x")
    model.replay([{"x": index % 2} for index in range(100)], [index % 2 for index in range(100)])
    decision = model.decide({"x": 1}, probabilities=True)
    id, answer, guess, risk, reason, audit = decision
    assert decision.priority is not None and len(decision.probabilities) == 2
    assert decision._asdict() == {
        "id": id,
        "answer": answer,
        "guess": guess,
        "risk": risk,
        "reason": reason,
        "audit": audit,
        "priority": decision.priority,
        "probabilities": decision.probabilities,
    }
    assert decision._replace(id="a")._asdict() == decision._asdict() | {"id": "a"}
    assert decision._replace(priority=9.0).priority == 9.0
    for twin in (pickle.loads(pickle.dumps(decision)), demur.Decision(**decision._asdict())):
        assert twin._asdict() == decision._asdict()
    assert "probabilities" not in model.decide({"x": 1})._asdict()

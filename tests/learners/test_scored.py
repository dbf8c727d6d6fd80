import numpy as np
import pyarrow as pa
import pytest

import demur
from tests.ensemble.streams import error

LOGIT = 3 * np.random.default_rng(0).normal(size=10_000)
CHANCE = 1 / (1 + np.exp(-LOGIT))
Y = (np.random.default_rng(1).random(10_000) < CHANCE).astype(int)


@pytest.mark.parametrize(
    "scores",
    [CHANCE, np.exp(LOGIT), CHANCE**4, LOGIT, 500 - 90 * LOGIT],
    ids=["probability", "odds", "miscalibrated", "margin", "reversed points"],
)
def test_answers_most_of_what_the_best_cut_in_hindsight_would(scores):
    order = np.argsort(-abs(LOGIT))
    errors = np.cumsum(((LOGIT > 0) != Y)[order]) / np.arange(1, len(Y) + 1)
    decisions = demur.Scored("s").replay(pa.table({"s": scores}), Y)
    assert decisions.answered.sum() > 0.75 * np.flatnonzero(errors <= 0.05)[-1]
    assert error(decisions, Y) <= 0.051


def test_reads_no_other_column():
    alone = demur.Scored("s").replay(pa.table({"s": CHANCE}), Y)
    beside = demur.Scored("s").replay(pa.table({"leak": Y, " S": CHANCE}), Y)
    assert list(alone) == list(beside)


def test_a_row_without_a_score_is_not_answered():
    model = demur.Scored("s")
    model.replay(pa.table({"s": CHANCE}), Y)
    assert model.decide({"s": 0.999}).answer == 1
    assert model.decide({"s": None}).answer is model.decide({"other": 1}).answer is None


def test_the_positive_label_needs_no_learning():
    model = demur.Scored("s", positive="fraud")
    assert model.decide({"s": 0.99})[2:4] == ("fraud", pytest.approx(0.02, abs=0.02))


def test_a_wrong_positive_label_is_unlearned():
    order = np.append(np.flatnonzero(CHANCE < 0.2)[:30], np.arange(5000))
    decisions = demur.Scored("s", positive=0).replay(pa.table({"s": CHANCE[order]}), Y[order])
    assert (decisions.guess != Y[order])[1000:].mean() < 0.18


def test_a_missing_column_or_a_word_is_refused():
    with pytest.raises(demur.InputError, match="no column 's'"):
        demur.Scored("s").decide({"t": 1})
    with pytest.raises(demur.InputError, match="row 1, column 's'"):
        demur.Scored("s").decide({"s": "high"})


NAMES = np.array([f"Queue {index}" for index in range(12)])
LOGITS = 4 * np.random.default_rng(2).normal(size=(6000, 12))
CHANCES = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=1, keepdims=True)
QUEUES = NAMES[(LOGITS + np.random.default_rng(3).gumbel(size=LOGITS.shape)).argmax(axis=1)]


def columns(scores):
    return pa.table({f"p_{name}": cells for name, cells in zip(NAMES, scores.T, strict=True)})


@pytest.mark.parametrize(
    "scores",
    [CHANCES, (100 * CHANCES).round(), LOGITS, 8 * LOGITS, np.log(CHANCES)],
    ids=["probabilities", "percentages", "logits", "overconfident", "logarithms"],
)
def test_a_column_for_each_label_guesses_their_argmax(scores):
    decisions = demur.Scored(scores="p_*", max_error=0.1).replay(columns(scores), QUEUES)
    assert (decisions.guess == NAMES[scores.argmax(axis=1)]).all()
    wrong = (decisions.guess != QUEUES)[np.argsort(-CHANCES.max(axis=1))]
    best = np.flatnonzero(np.cumsum(wrong) <= 0.1 * np.arange(1, len(wrong) + 1))[-1]
    assert decisions.answered.sum() > 0.75 * best
    assert error(decisions, QUEUES) <= 0.102


def test_many_columns_decide_as_they_replay_across_a_save(tmp_path):
    table, model, decisions = columns(LOGITS[:300]), demur.Scored(scores="p_*", max_error=0.3), []
    for index, row in enumerate(table.to_pylist()):
        decisions.append(model.decide(row))
        model.label(decisions[-1].id, QUEUES[index])
        if index == 150:
            model.save(tmp_path / "m.demur")
            model = demur.load(tmp_path / "m.demur")
    assert decisions == list(demur.Scored(scores="p_*", max_error=0.3).replay(table, QUEUES[:300]))


def test_a_row_may_lack_scores_or_bring_a_new_label():
    model = demur.Scored(scores="p.*")
    assert model.decide({"p": {"a": 0.2, "b": 0.8}, "note": "hello"}).guess == "b"
    assert model.decide({"p": {"a": 0.2, "c": 0.7}}).guess == "c"
    assert model.decide({"note": "hello"}).guess is None
    model.label(1, "d")
    assert "No column has scores for 'd'." in model.notes()


def test_a_thousand_labels():
    scores = np.eye(1000)[::-1]
    table = pa.table({f"p_{index}": cells for index, cells in enumerate(scores.T)})
    labels = scores.argmax(axis=1)
    assert (demur.Scored(scores="p_*").replay(table, labels).guess == labels).all()


@pytest.mark.parametrize(
    ("options", "row", "message"),
    [
        ({}, {}, "needs --score or else --scores"),
        ({"score": "s", "scores": "p_*"}, {}, "needs --score or else --scores"),
        ({"scores": "p_"}, {}, r"needs one \* for the label"),
        ({"scores": "p_*", "positive": 1}, {}, "single column"),
        ({"scores": "p_*"}, {"p_a": 1, "q_b": 0}, "matches 1 of the columns"),
        ({"scores": "p_*"}, {"p_a": 1, "p_b": "low"}, "row 1, column 'p_b': a score must be"),
    ],
)
def test_bad_columns_for_labels_are_refused(options, row, message):
    with pytest.raises(demur.InputError, match=message):
        demur.Scored(**options).replay([row])

import warnings

import numpy as np
import pytest
from river import checks, compose, datasets, evaluate, linear_model, metrics, preprocessing

import demur
from demur.adapters.river import Classifier, Coverage


def pairs(frame, labels):
    return list(zip(frame.to_dict("records"), labels.tolist(), strict=True))


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


@pytest.mark.slow
def test_it_passes_rivers_checks_with_none_skipped():
    assert not Classifier()._unit_test_skips()
    checks.check_estimator(Classifier())


@pytest.mark.parametrize("delay", [None, 50])
def test_progressive_validation_scores_the_decisions_that_replay_gives(restless, delay):
    frame, labels = restless
    model = Classifier(0.1)
    accuracy, coverage = metrics.Accuracy(), Coverage(model)
    evaluate.progressive_val_score(pairs(*restless), model, accuracy + coverage, delay=delay)

    # River reveals a label just before the row that it is due at.
    replayed = demur.Classifier(0.1).replay(frame, labels, delay=(delay or 1) - 1)
    assert coverage.get() == replayed.answered.mean() > 0.2
    assert accuracy.get() == pytest.approx((replayed.answer == labels)[replayed.answered].mean())
    assert model.learner.pending == 0


def test_equal_rows_take_their_labels_in_order():
    model = Classifier()
    for _ in range(2):
        model.predict_one({"x": 1.0, "y": "a"})
    model.learn_one({"y": "a", "x": 1.0}, "first")
    assert model.learner.recall([1, 2]).truth.tolist() == [0, -1]


@pytest.mark.parametrize("step", [preprocessing.StandardScaler(), compose.Discard("is_popular")])
def test_it_ends_a_pipeline(step):
    model = Classifier(0.1)
    with warnings.catch_warnings(action="error"):
        accuracy = evaluate.progressive_val_score(
            datasets.Phishing(), step | model, metrics.Accuracy()
        )
    assert accuracy.get() > 0.88 and Coverage(model).get() > 0.6
    assert model.learner.pending == 0


def test_late_labels_that_cannot_find_their_rows_are_reported(restless):
    pipeline = preprocessing.StandardScaler() | Classifier()
    with pytest.warns(UserWarning, match="the target does not cover them"):
        evaluate.progressive_val_score(pairs(*restless)[:99], pipeline, metrics.Accuracy(), delay=9)


@pytest.mark.slow
def test_a_pipeline_inside_holds_the_target_under_delay(restless):
    model = Classifier(0.05, logistic()).clone()
    accuracy = evaluate.progressive_val_score(pairs(*restless), model, metrics.Accuracy(), delay=50)
    assert accuracy.get() > 0.94 and Coverage(model).get() > 0.2


@pytest.mark.slow
def test_probabilities_rank_the_rows_and_record_nothing():
    model = Classifier()
    assert evaluate.progressive_val_score(datasets.Phishing(), model, metrics.ROCAUC()).get() > 0.9
    assert (model.learner.rows, model.asked) == (1250, 0)
    assert np.isclose(sum(model.predict_proba_one({"unheard of": 1}).values()), 1)

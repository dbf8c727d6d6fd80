import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import demur
from demur.adapters.sklearn import Classifier
from demur.simulate.demo import payments


def test_it_passes_scikit_learns_checks():
    results = check_estimator(Classifier(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_partial_fit_in_pieces_equals_fit(restless):
    frame, labels = restless
    model = Classifier().partial_fit(frame[:1], labels[:1], classes=[False, True])
    model.partial_fit(frame[1:900], labels[1:900]).partial_fit(frame[900:], labels[900:])
    assert (
        model.predict_proba(frame) == Classifier().fit(frame, labels).predict_proba(frame)
    ).all()


def test_a_decided_batch_waits_for_its_labels_in_any_order(restless):
    frame, labels = restless
    model = Classifier().fit(frame[:100], labels[:100])
    plain = demur.Classifier(labels=[False, True])
    plain.replay(frame[:100], labels[:100])
    for start in range(100, 2000, 100):
        X, y = frame[start : start + 100], labels[start : start + 100]
        decisions = model.decide(X)
        assert list(decisions) == list(plain.replay(X, ids=decisions.ids))
        assert model.predict(X).dtype == bool
        model.partial_fit(X[::-1], y[::-1])
        for id, label in zip(decisions.ids[::-1], y[::-1], strict=True):
            plain.label(id, label)
    assert 0 < decisions.answered.mean() < 1
    assert (model.learner_.rows, model.learner_.pending) == (2000, 0)


@pytest.mark.parametrize("as_frame", [pl.DataFrame, lambda table: table.to_pandas()])
def test_frames_bring_their_categories_and_text(as_frame):
    table = payments(4000)
    X, y = as_frame(table.drop_columns(["id", "label"])), table["label"].to_numpy()
    model = Classifier(max_miss={"fraud": 0.2}).fit(X[:2000], y[:2000])
    assert {column.role for column in model.learner_.columns()} == {"number", "category", "text"}
    assert model.score(X[2000:], y[2000:]) > 0.8
    assert roc_auc_score(y[2000:] == "fraud", model.predict_proba(X[2000:])[:, 0]) > 0.65
    assert "ok" in model.decide(X[2000:]).guess


def test_each_class_has_its_own_probability():
    x = np.random.default_rng(0).uniform(0, 3, (1000, 1))
    (chances,) = Classifier().fit(x, x[:, 0].astype(int)).predict_proba([[0.98]])
    assert min(chances[:2]) > 5 * chances[2]
    assert chances.sum() == pytest.approx(1)


def test_classes_stay_as_scikit_learn_sees_them():
    y = np.random.default_rng(0).choice(["A", "a", "none"], 300)
    X = pd.get_dummies(y).to_numpy(float)
    assert (Classifier().fit(X, y).predict(X) == y).all()


def test_a_class_that_the_first_call_did_not_name_is_refused():
    model = Classifier().partial_fit([[0.0], [1.0]], ["a", "b"])
    with pytest.raises(ValueError, match="'c' is not among the classes"):
        model.partial_fit([[2.0]], ["c"])


def test_it_works_in_a_search_over_a_pipeline():
    X = np.random.default_rng(0).normal(size=(600, 3))
    pipeline = make_pipeline(StandardScaler(), Classifier())
    search = GridSearchCV(pipeline, {"classifier__guard": [True, False]}, cv=TimeSeriesSplit(2))
    assert search.fit(X, X[:, 0] > X[:, 1]).best_score_ > 0.9

import math

import numpy as np
import pandas as pd
import pytest
from river import base, linear_model, naive_bayes, preprocessing
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import demur
from demur.abstention import ABSTAIN, Boosting
from demur.adapters import Expert


class Parrot(base.Classifier):
    """Is sure that the last label will come again, and notes what it is taught."""

    _multiclass = True

    def __init__(self):
        self.taught = []

    def learn_one(self, x, y):
        self.taught.append((x, y))

    def predict_one(self, x):
        return self.taught[-1][1] if self.taught else None


def blobs(rows, seed=0):
    random = np.random.default_rng(seed)
    codes = random.integers(0, 3, rows)
    points = 2.5 * np.eye(3)[codes] + random.normal(size=(rows, 3))
    return pd.DataFrame(points, columns=["a", "b", "c"]), np.array(["x", "y", "z"])[codes]


def mistakes(decisions, labels):
    return decisions.answered & (decisions.answer != labels)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), LinearSVC(), RandomForestClassifier(20, random_state=0)],
    ids=repr,
)
def test_a_fitted_model_keeps_its_guesses_and_meets_the_target(model):
    frame, labels = blobs(4000)
    model.fit(*blobs(300, seed=1))
    decisions = demur.Wrapped(model, 0.03).replay(frame[["c", "a", "b"]], labels, delay=20)
    assert (decisions.guess == model.predict(frame)).all()
    assert decisions.answered.mean() > 0.5
    assert mistakes(decisions, labels).sum() <= 0.035 * decisions.answered.sum()
    assert (decisions.guess != labels).mean() > 0.05


def test_a_model_without_scores_still_answers_within_a_target_that_it_meets():
    frame, labels = blobs(1000)
    model = OutputCodeClassifier(LogisticRegression(), code_size=4, random_state=0).fit(
        frame, labels
    )
    assert demur.Wrapped(model, 0.2).replay(frame, labels).answered.mean() > 0.7


def test_a_fitted_model_gives_the_same_row_by_row():
    frame, labels = blobs(150)
    model = RandomForestClassifier(3, random_state=0).fit(frame.to_numpy(), labels)
    wrapped, decisions = demur.Wrapped(model), []
    for row, label in zip(frame.to_dict("records"), labels, strict=True):
        decisions.append(wrapped.decide(row))
        wrapped.label(decisions[-1].id, label)
    fresh = demur.Wrapped(model)
    assert fresh.preview(frame[:1])[0][1:] == decisions[0][1:]
    assert decisions == list(fresh.replay(frame, labels))


def test_a_text_pipeline_gets_its_one_column_as_text():
    texts, labels = ["win cash", "see you"] * 50, ["spam", "ham"] * 50
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, labels)
    assert demur.Wrapped(model).replay({"text": texts}, labels).answer[-2:].tolist() == labels[:2]


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [naive_bayes.GaussianNB(), SGDClassifier("log_loss", random_state=0)], ids=str
)
def test_an_unfitted_model_learns_as_it_goes(model):
    frame, labels = blobs(600)
    decisions = demur.Wrapped(model, 0.15, labels=["x", "y", "z"]).replay(frame, labels)
    assert (decisions.guess == labels)[300:].mean() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 30])
def test_the_promise_holds_when_a_confident_model_turns_useless(delay):
    random = np.random.default_rng(0)
    labels = np.append(np.arange(2000) // 200 % 2, random.integers(0, 2, 2000))
    decisions = demur.Wrapped(Parrot(), 0.2).replay({"x": np.zeros(4000)}, labels, delay)
    allowed = 0.2 * np.cumsum(decisions.answered) + np.sqrt(np.arange(1, 4001)) + delay + 1
    assert (np.cumsum(mistakes(decisions, labels)) <= allowed).all()
    assert decisions.answered[:2000].mean() > 0.1 > decisions.answered[3000:].mean()


@pytest.mark.slow
def test_the_model_is_taught_only_what_is_due_and_asked_for():
    labels = (np.arange(1000) // 100 % 2).tolist()
    wrapped = demur.Wrapped(parrot := Parrot(), 0.2, feedback="reviewed", audit=0.5)
    decisions = wrapped.replay({"n": range(1000)}, labels, delay=5)
    asked = np.flatnonzero(~decisions.answered | decisions.audit)
    assert parrot.taught == [({"n": n}, labels[n]) for n in asked[asked < 995]]
    assert len(asked) < 900


@pytest.mark.slow
def test_a_model_told_not_to_learn_is_left_alone():
    demur.Wrapped(parrot := Parrot(), learn=False).replay({"n": range(20)}, [0, 1] * 10)
    assert parrot.taught == []


@pytest.mark.slow
def test_a_bag_of_words_reaches_the_model_as_it_was_given():
    rows = [{f"word{index}": 2, "length": 0.5} for index in range(100)]
    demur.Wrapped(parrot := Parrot()).replay(rows, [0, 1] * 50)
    assert [row for row, _ in parrot.taught] == rows


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (LogisticRegression(), "fit it first"),
        (GaussianNB(), "must be told `labels`"),
        (GaussianNB, "expected a River or scikit-learn classifier"),
        (linear_model.LinearRegression(), "not a classifier"),
        (linear_model.LogisticRegression(), "True and False, or 1 and 0, not 'z'"),
        (GaussianNB().fit(pd.DataFrame({"d": [0, 1]}), [0, 1]), "needs the column 'd'"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(model, complaint):
    with pytest.raises(demur.InputError, match=complaint):
        demur.Wrapped(model).replay(*blobs(10))


@pytest.mark.slow
def test_classifiers_are_experts_in_boosting():
    random = np.random.default_rng(0)
    points = random.normal(size=(600, 2))
    labels = (points[:, 0] > points[:, 1]).astype(int)
    frame = pd.DataFrame(points, columns=["a", "b"])
    experts = [
        Expert(preprocessing.StandardScaler() | linear_model.LogisticRegression(), 0.6),
        Expert(LogisticRegression().fit(frame[:100], labels[:100])),
        Expert(LogisticRegression().fit(points[:100], 1 - labels[:100])),  # Always wrong.
    ]
    boosting, advice = Boosting(experts, deletions=2, tolerance=5), []
    for point, label in zip(map(tuple, points[100:]), labels[100:].tolist(), strict=True):
        advice.append(boosting.advise(point))
        boosting.observe(point, label)
    assert np.sum(advice == 1 - labels[100:]) < 10 < 250 < np.sum(advice == labels[100:])
    assert boosting.mistakes[2] >= 5 > boosting.mistakes[1]
    assert (experts[0].advise((3, -3)), experts[0].advise((0, 0))) == (1, ABSTAIN)


def test_an_experts_confidence_is_a_probability_above_a_coins():
    with pytest.raises(demur.InputError, match="confidence"):
        Expert(Parrot(), math.nan)


def chance_of_high(row):
    return 1 / (1 + math.exp(-4 * row["x"]))


@pytest.mark.parametrize(
    ("function", "labels"),
    [
        (lambda row: {"high": chance_of_high(row), "low": 1 - chance_of_high(row)}, None),
        (lambda row: np.array([-row["x"], row["x"]]), ["low", "high"]),
        (chance_of_high, ["low", "high"]),
        (lambda row: "high" if row["x"] > 0 else "low", None),
    ],
    ids=["dict", "logits", "probability", "label"],
)
def test_a_function_is_wrapped(function, labels):
    rows = [{"x": x} for x in np.random.default_rng(0).normal(size=1000).tolist()]
    y = ["high" if row["x"] > 0 else "low" for row in rows]
    decisions = demur.Wrapped(function, labels=labels).replay(rows, y)
    assert decisions.guess.tolist() == y
    assert decisions.answered[500:].mean() > 0.9
    model = demur.Wrapped(function, labels=labels)
    for row, label, expected in zip(rows[:200], y, decisions, strict=False):
        assert model.decide(row) == expected
        model.label(expected.id, label)


@pytest.mark.parametrize(
    ("result", "complaint"),
    [
        (3.5, "must give a score for each label"),
        ({"a": "likely"}, "must give a score for each label"),
        ([0.2, 0.3, 0.5], "scores for 3 labels, and `labels` names 2"),
        ({"": 1}, "names no label"),
    ],
)
def test_what_a_function_must_not_return(result, complaint):
    model = demur.Wrapped(lambda row: result, labels=["a", "b"])
    with pytest.raises(demur.InputError, match=complaint):
        model.decide({"x": 1})
    assert model.rows == 0

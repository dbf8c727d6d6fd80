import numpy as np
import pyarrow as pa
import pytest

import demur
from tests.ensemble.streams import error

RNG = np.random.default_rng(0)
LOGIT = 3 * RNG.normal(size=10_000)
CHANCE = 1 / (1 + np.exp(-LOGIT))
Y = (RNG.random(10_000) < CHANCE).astype(int)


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
    assert (alone.verdicts[1:] == beside.verdicts[1:]).all()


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

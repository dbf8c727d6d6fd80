"""A row that lacks a column which nearly every labelled row has gets no confident answer."""

import numpy as np
import pytest

from demur import Classifier, load
from tests.runtime.streams import day

REASON = "missing-column"
WORDS = {"spam": "claim your free prize", "ham": "see you at lunch"}


def messages(count, seed):
    rows, labels, _ = day(count, seed)
    texts = [f"{WORDS[label]} today, number {at % 7}" for at, label in enumerate(labels)]
    return [row | {"body": text} for row, text in zip(rows, texts, strict=True)], labels


def trained(**options):
    model = Classifier(trees=False, seed=0, **options)
    model.replay(*messages(800, 0))
    return model


def renamed(rows, name):
    return [{f"new {key}" if key == name else key: row[key] for key in row} for row in rows]


@pytest.mark.parametrize("name", ["a", "kind", "body"])
def test_the_first_such_row_is_not_answered_however_it_comes(name, tmp_path):
    trained().save(path := tmp_path / "s.demur")
    (whole,), _ = messages(1, 1)
    rows = [whole, *renamed([whole], name), whole | {name: None}, whole | {name: " N/A"}, whole]
    singly, together = load(path), load(path)
    previewed = singly.preview(rows)
    made = list(map(singly.decide, rows * 5))
    assert [each.reason for each in made[:5]] == [None, REASON, REASON, REASON, None]
    assert [each.reason for each in previewed] == [each.reason for each in made[:5]]
    assert made[1].guess is not None and made[1].risk >= 0.5
    assert list(together.replay(rows * 5)) == made
    assert f"{name!r} (15)" in together.learner.notes()[0]


def test_only_labels_or_dropping_the_column_bring_answers_back():
    rows, labels = messages(1500, 1)
    rows, model = renamed(rows, "b"), trained()
    assert set(model.replay(rows[:1000]).reason) - {"suspect"} == {REASON}
    assert REASON not in model.replay(rows[1000:], labels[1000:]).reason[250:]

    model = trained()
    model.set(drop_columns=["b"])
    assert REASON not in model.replay(rows[:50]).reason


def test_a_column_that_is_often_blank_counts_only_in_a_run_of_rows():
    rows, labels = messages(2000, 0)
    for at in np.random.default_rng(0).choice(2000, 40, replace=False):
        rows[at]["b"] = None
    model = Classifier(trees=False, seed=0)
    assert REASON not in model.replay(rows, labels).reason
    assert set(model.replay(renamed(rows[:50], "b")).reason[15:]) == {REASON}


def test_a_budget_is_kept_and_the_answer_claims_no_confidence():
    made = trained(review_budget="5%").replay(renamed(messages(200, 1)[0], "a"))
    assert REASON not in made.reason and (made.risk >= 0.5).all()

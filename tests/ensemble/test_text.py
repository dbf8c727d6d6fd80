"""The default classifier on text and vectors."""

import numpy as np
import pyarrow as pa
import pytest

import demur

ROWS = 2000
Y = np.random.default_rng(1).integers(2, size=ROWS)


def assert_learns(table, labels):
    last = demur.Classifier().replay(table, labels)[-500:]
    assert last.answered.mean() >= 0.9
    assert (last.guess != labels[-500:])[last.answered].mean() <= 0.06


@pytest.mark.parametrize(
    ("fillers", "telling", "space"),
    [
        ("यह वह बहुत अच्छा आज कल मेरा नया घर पानी", "दिन दान", " "),
        ("இது அது நான் இன்று நாளை புதிய வீடு நல்ல", "படி பாடி", " "),
        ("วันนี้ อาหาร ร้าน บริการ ราคา พนักงาน มาก ที่นี่", "ดี แย่", ""),
        ("the food was here today and we all ate", "👍 👎", " "),
        ("the food was here today and we all ate", ":) :(", " "),
        ("the food was here today and we all ate", "dog_bit_man man_bit_dog", " "),
    ],
    ids=["hindi", "tamil", "thai", "emoji", "punctuation", "order"],
)
def test_one_word_decides(fillers, telling, space):
    random, words = np.random.default_rng(0), telling.split()
    notes = [
        space.join(random.permutation([*random.choice(fillers.split(), 5), words[label]]))
        for label in Y
    ]
    assert_learns(pa.table({"note": [note.replace("_", " ") for note in notes]}), Y)


@pytest.mark.slow
@pytest.mark.parametrize(("length", "shift"), [(16, 0), (700, 0.12)])
def test_lists_of_floats(length, shift):
    vectors = np.random.default_rng(0).normal(size=(ROWS, length)) + shift * (2 * Y[:, None] - 1)
    assert_learns(pa.table({"vector": list(vectors)}), (vectors.sum(axis=1) > 0).astype(int))


def test_a_thousand_labels_with_a_small_state(tmp_path):
    random = np.random.default_rng(0)
    labels = random.integers(1000, size=8000)
    notes = [f"please look at part {label}x number {random.integers(50)}" for label in labels]
    model = demur.Classifier()
    decisions = model.replay(pa.table({"note": notes}), labels)
    assert (decisions.guess == labels)[-1000:].mean() > 0.9
    top = model.facts()["influential_features"][0]
    assert top["feature"] == f"note: {top['points_to']}x"
    model.save(tmp_path / "many.demur")
    assert (tmp_path / "many.demur").stat().st_size < 15e6


def test_embedded_rows_decide_as_they_replay_across_a_save(tmp_path):
    things = {"pet": ["dog", "cat", "rabbit", "hamster"], "fruit": ["apple", "pear", "plum", "fig"]}
    labels = ["pet", "fruit"] * 40
    rows = [
        {"note": f"I bought a {things[y][at // 2 % 4]} on day {at}"} for at, y in enumerate(labels)
    ]
    model, decisions = demur.Classifier(embed="note"), []
    for row, label in zip(rows, labels, strict=True):
        decisions.append(model.decide(row))
        model.label(decisions[-1].id, label)
        if len(decisions) == 70:
            model.save(tmp_path / "m.demur")
            model = demur.load(tmp_path / "m.demur")
    assert decisions == list(demur.Classifier(embed="note").replay(rows, labels))
    unseen = [
        {"note": f"I bought a {word} on day 3"} for word in ("kitten", "puppy", "mango", "banana")
    ]
    assert model.preview(unseen).guess.tolist() == ["pet", "pet", "fruit", "fruit"]

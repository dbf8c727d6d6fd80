"""On planted rules, the deciding input must come first."""

import json
import re

import numpy as np
import pyarrow as pa
import pytest

import demur
from tests.ensemble.streams import payments

ROWS, LAST = 4000, 400
X = np.random.default_rng(0).normal(size=(ROWS, 4))
COLUMNS = {
    "amount": 100 + 20 * X[:, 0],
    "age": X[:, 1],
    "flag": (X[:, 2] > 0).astype(int),
    "country": np.random.default_rng(1).choice(["FR", "DE", "ES", "New Zealand"], ROWS),
    "shop": np.random.default_rng(2).integers(150, size=ROWS),
    "when": np.datetime64("2026-01-01", "s") + np.random.default_rng(3).integers(10**7, size=ROWS),
}
RULES = {
    "a threshold": ("amount", X[:, 0] > 0.5),
    "a band": ("age", abs(X[:, 1]) < 0.6),
    "three labels": ("age", np.digitize(X[:, 1], [-0.5, 0.5])),
    "a flag": ("flag", COLUMNS["flag"]),
    "a category": ("country", np.isin(COLUMNS["country"], ["DE", "New Zealand"])),
    "a code": ("shop", np.random.default_rng(4).integers(2, size=150)[COLUMNS["shop"]]),
    "the hour": ("when", COLUMNS["when"].astype(int) % 86400 < 8 * 3600),
}


def first_reasons(rows, y, **options):
    model = demur.Classifier(**options)
    model.replay(rows[:-LAST], y[:-LAST])
    return [found[0] for found in model.replay(rows[-LAST:], y[-LAST:], explain=True).explanations]


@pytest.mark.parametrize("trees", [True, False])
@pytest.mark.parametrize("rule", RULES)
def test_the_deciding_column_comes_first(rule, trees):
    column, y = RULES[rule]
    reasons = first_reasons(pa.table(COLUMNS), y, trees=trees)
    assert np.mean([reason["column"] == column for reason in reasons]) >= 0.9
    assert np.mean([reason["weight"] > 0 for reason in reasons]) > 0.8
    assert all(reason["column"] in reason["text"] for reason in reasons)
    json.dumps(reasons, allow_nan=False)


def test_the_deciding_word_comes_first():
    rng = np.random.default_rng(5)
    y = rng.integers(2, size=ROWS)
    words = np.array(["refund", "thanks"])[y]
    notes = [" ".join([*(f"w{n}" for n in rng.integers(60, size=6)), word]) for word in words]
    reasons = first_reasons(pa.table({"note": notes, "age": X[:, 1]}), y)
    assert np.mean([reason.get("word") for reason in reasons] == words[-LAST:]) > 0.9
    assert f'note has the word "{words[-1]}"' in [reason["text"] for reason in reasons]


def test_an_amount_is_set_against_its_cards_usual():
    rows, y = payments(12_000, spikes=0.05)
    reasons = np.array(first_reasons(rows, y, time="when"))[y[-LAST:] == 1]
    pattern = r"amount is \S+, (\S+) times this card's usual \S+"
    found = [re.fullmatch(pattern, reason["text"]) for reason in reasons]
    ratios = [float(match[1]) for match in found if match]
    assert len(ratios) > 0.8 * len(reasons)
    assert np.median(ratios) == pytest.approx(6, abs=1.5)


def test_no_fragment_of_a_word_is_a_reason():
    y = np.random.default_rng(0).integers(2, size=600)
    notes = np.array(["I'm sure we'll want a refund", "thanks for all the good work"])[y]
    decisions = demur.Classifier().replay({"note": notes}, y, explain=True)
    words = {reason.get("word") for found in decisions.explanations for reason in found}
    assert "thanks" in words
    assert not words & {"m", "ll", "i", "a"}


def test_a_number_is_shown_beside_its_average():
    reasons = first_reasons(pa.table(COLUMNS), X[:, 0] > 0.5)
    found = [re.search(r"^amount.* against an average of (\S+)$", r["text"]) for r in reasons]
    averages = [float(match[1]) for match in found if match]
    assert len(averages) > LAST / 3
    assert averages == pytest.approx([100] * len(averages), abs=3)


def test_a_blank_model_gives_no_reasons():
    assert demur.Classifier().replay([{"x": 1.0}], explain=True).explanations == [[]]

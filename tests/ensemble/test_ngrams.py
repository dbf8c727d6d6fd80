"""The expert's steps run here as plain Python."""

import math
from collections import Counter, defaultdict
from types import SimpleNamespace

import numpy as np
import pytest

from demur.core import tags
from demur.core.contract import Row
from demur.ensemble import attribution, sparse_softmax
from demur.ensemble.experts import ngrams
from demur.features.table_encoder import TableEncoder

WORDS = [["card", "pin", "stolen"], ["rate", "euro", "fee"], ["app", "login", "crash"]]


def texts(count, classes=3):
    random = np.random.default_rng(0)
    for index in range(count):
        truth = index % classes
        words = [*random.choice(WORDS[truth], 2), "my", f"x{random.integers(40)}"]
        yield " ".join(random.permutation(words)), truth


def inputs(encoder, text, classes=3):
    numbers, tokens, weights = encoder.encode_row({"note": text})
    row = Row(np.array(numbers), np.uint32(tokens), np.float32(weights))
    return SimpleNamespace(whole=row, row=tags.without_ngrams(row), known=classes, heads=classes)


def taught(rows, model=None, classes=3):
    """The model, and the logits that it gave each row before its label."""
    model, encoder, logits = (
        model or sparse_softmax.init(SimpleNamespace(labels=classes)),
        TableEncoder(),
        [],
    )
    for text, truth in rows:
        given = inputs(encoder, text, classes)
        ngrams.record(model, given)
        model = (
            sparse_softmax.maintenance(model, {})
            if sparse_softmax.needs_maintenance(model)
            else model
        )
        ngrams.score(model, given, np.zeros((classes, 1)), 0)
        logits.append(model.logits.copy())
        ngrams.update(model, given, truth, False)
    return model, np.array(logits)


def literal(rows, classes):
    weights, frequency, learned = defaultdict(lambda: np.zeros(classes)), Counter(), 0
    squares = defaultdict(lambda: np.full(classes, ngrams._STEPS.first_squares))
    encoder = TableEncoder()
    for text, truth in rows:
        row, x = inputs(encoder, text).whole, []
        blocks = row.weights > 0, row.weights == tags.WORD_PAIR, row.weights == tags.CHARACTERS
        for block, norm in zip(blocks, ngrams._BLOCK_NORMS, strict=True):
            tokens = row.tokens[block].tolist()
            idf = np.array([1 + math.log((learned + 2) / (frequency[t] + 1)) for t in tokens])
            x += zip(tokens, norm * idf / np.linalg.norm(idf), strict=True)
        logits = sum(value * weights[token] for token, value in x)
        yield logits
        odds = np.exp(logits - ngrams._STEPS.margin * np.eye(classes)[truth])
        pull = np.eye(classes)[truth] - odds / odds.sum()
        pull *= abs(pull) >= ngrams._STEPS.least_gradient
        learned += pull.any()
        for token, value in x if pull.any() else ():
            frequency[token] = min(frequency[token] + 1, learned)
            squares[token] += (pull * value) ** 2
            weights[token] += ngrams._STEPS.rate * pull * value / np.sqrt(squares[token])


@pytest.mark.parametrize("classes", [2, 3])
def test_it_is_softmax_regression_by_adagrad(classes):
    rows = list(texts(60, classes))
    _, logits = taught(rows, classes=classes)
    np.testing.assert_allclose(logits, list(literal(rows, classes)), atol=1e-4)


def test_pruning_bounds_it_and_a_save_changes_nothing(monkeypatch):
    for name, value in {"_MAX_FEATURES": 150, "_MAX_WEIGHTS": 300, "MAX_ROWS": 16}.items():
        monkeypatch.setattr(sparse_softmax, name, value)
    rows = list(texts(90))
    model, logits = taught(rows)
    assert len(sparse_softmax.arrays(sparse_softmax.maintenance(model, {}))["weight"]) <= 300
    assert (logits.argmax(axis=1) == np.arange(90) % 3)[45:].all()
    blank = sparse_softmax.init(SimpleNamespace(labels=3))
    resumed = sparse_softmax.restored(blank, sparse_softmax.arrays(taught(rows[:40])[0]))
    np.testing.assert_array_equal(taught(rows[40:], resumed)[1], logits[40:])


@pytest.mark.parametrize(
    ("name", "value"), [("class", 3), ("size", 200), ("token", 0), ("rows", 999), ("counts", -1)]
)
def test_damaged_counts_are_refused(name, value):
    saved = sparse_softmax.arrays(taught(texts(5))[0])
    saved[name][-1] = value
    with pytest.raises(ValueError, match="sparse weights"):
        sparse_softmax.check(
            sparse_softmax.restored(sparse_softmax.init(SimpleNamespace(labels=3)), saved), 3
        )


def test_it_names_the_words_behind_a_guess_even_misspelled():
    model, encoder, text = taught(texts(60))[0], TableEncoder(), "my stollen thing today"
    given, own = inputs(encoder, text), attribution.init(1, np.zeros(0, int), 0, 0, 0)
    own.weights[0], own.comparison["rival"] = 1, 1
    ngrams.score(model, given, np.zeros((3, 1)), 0)
    ngrams.explain(model, given, own, 0)
    token = given.row.tokens[own.tokens.argmax()]
    assert encoder.terms({"note": text})[token] == ("note", "stollen")

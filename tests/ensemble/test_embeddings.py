"""The expert's steps run here as plain Python."""

from types import SimpleNamespace

import numpy as np
import pytest

from demur.core.kalman import LOGIT_PER_PROBIT
from demur.ensemble.experts import embeddings

Y = np.arange(100) % 3
X = np.random.default_rng(0).normal(size=(100, 6)) + np.eye(3, 6)[Y]
X /= np.linalg.norm(X, axis=1, keepdims=True)


def inputs(x):
    return SimpleNamespace(row=SimpleNamespace(numbers=x), known=3)


def taught(rows, labels):
    model = embeddings.init(SimpleNamespace(slots=lambda _: np.arange(6), labels=3))
    for x, truth in zip(rows, labels, strict=True):
        embeddings.update(model, inputs(x), truth, False)
        model = embeddings.maintenance(model, {}) if embeddings.needs_maintenance(model) else model
    return model


def scores(model, x):
    out = np.zeros((3, 2))
    embeddings.score(model, inputs(x), out, 0)
    return out * LOGIT_PER_PROBIT / 2


def test_it_is_a_linear_discriminant_and_a_vote_of_neighbours():
    rows, labels, x = X[:99], Y[:99], X[99]
    means = np.array([rows[labels == label].mean(axis=0) for label in range(3)])
    gaps = rows - means[labels]
    precision = np.linalg.inv(gaps.T @ gaps + embeddings._RIDGE * np.eye(6))
    whitened = (np.vstack([means, x]) - means.mean(axis=0)) @ np.linalg.cholesky(precision)
    whitened /= np.linalg.norm(whitened, axis=1, keepdims=True)
    fit = embeddings._COSINE_WEIGHT * whitened[:3] @ whitened[3]
    distances = np.square(rows - x).sum(axis=1) + embeddings.CLOSEST
    votes = np.bincount(labels, (distances.min() / distances) ** 10) + embeddings._LEAST_VOTE
    found = scores(taught(rows, labels), 7 * x)
    np.testing.assert_allclose(found[:, 0], np.maximum(fit - fit.max(), -14), atol=1e-9)
    near = distances.argsort()[:64]
    kernel = np.exp(2 * rows[near] @ rows[near].T - 2) + 0.03 * np.eye(64)
    ridge = np.bincount(labels[near], np.linalg.solve(kernel, np.exp(2 * rows[near] @ x - 2)))
    joined = embeddings._VOTE_WEIGHT * np.log(votes) + embeddings._RIDGE_WEIGHT * ridge
    np.testing.assert_allclose(found[:, 1], np.maximum(joined - joined.max(), -14), atol=0.3)


def test_a_row_without_an_embedding_says_and_teaches_nothing():
    model = taught([X[0], np.full(6, np.nan), np.zeros(6)], [0, 1, 2])
    assert model.seen.tolist() == [1, 0, 0]
    assert not scores(model, np.full(6, np.nan)).any()


def test_a_scarce_class_keeps_its_rows(monkeypatch):
    monkeypatch.setattr(embeddings, "_MOST_ROWS", 64)
    model = taught(X, [2, 2, 2] + [0] * 97)
    assert model.kept.tolist() == [61, 0, 3]
    embeddings.check(model, 3)
    model.counts["stored"] += 1
    with pytest.raises(ValueError, match="count"):
        embeddings.check(model, 3)

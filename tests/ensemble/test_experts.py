"""The experts' steps, run as plain Python, against direct formulas."""

import numpy as np
import pytest

from demur.core import kalman as probit
from demur.core import regression as stacker
from demur.core.contract import Row
from demur.ensemble.experts import additive
from demur.ensemble.experts import linear as trackers
from demur.ensemble.experts import neighbours as memory
from tests.oracles.kalman import NORMAL, Kalman

NO_TOKENS = np.empty(0, np.uint32), np.empty(0, np.float32)


def examples(width, count=40):
    rng = np.random.default_rng(0)
    for _ in range(count):
        x = np.append(1.0, rng.normal(size=width - 1))
        yield x, 1.0 if x[1] + rng.normal() > 0 else -1.0


@pytest.mark.parametrize("z", np.linspace(-6, 6, 25))
def test_the_normal_distribution_is_close_to_exact(z):
    assert probit.normal(z) == pytest.approx((NORMAL.pdf(z), NORMAL.cdf(z)), abs=2e-5)


def test_each_tracker_is_a_kalman_halfspace():
    state, scores = trackers.init(1, 4), np.zeros(8)
    settings = trackers._PRIOR, trackers._INTERCEPT_DRIFT, trackers._DRIFT, trackers._FLIP
    oracles = [
        Kalman(np.zeros(4), [prior] * 4, [intercept, *[drift] * 3], flip)
        for prior, intercept, drift, flip in zip(*settings, strict=True)
    ]
    for x, y in examples(4):
        trackers.score(state, 0, x, scores)
        assert scores == pytest.approx([oracle.score(x) for oracle in oracles], abs=0.02)
        trackers.update(state, 0, y)
        trackers.drift(state, 0)
        for oracle in oracles:
            oracle.update(x, y)


def test_the_stacker_is_a_kalman_halfspace():
    first = np.linspace(0, 0.2, 16)
    state = stacker.init(2, first.reshape(2, 8), 0.1)
    oracle = Kalman(first, [0.1] * 16, [1e-3] * 16, 0.01)
    for x, y in examples(16):
        stacker.update(state, 1, x.reshape(2, 8), y, 0.01, 1e-3)
        oracle.update(x, y)
    assert state.weights[1].ravel() == pytest.approx(oracle.w, abs=1e-3)
    assert stacker.doubt(state, 1, x.reshape(2, 8)) == pytest.approx(x @ oracle.P @ x, rel=1e-2)
    assert (state.weights[0].ravel() == first).all()


def test_a_wide_prior_keeps_the_stackers_covariance_positive():
    state = stacker.init(1, np.zeros((1, 8)), 4.0)
    for x, y in examples(8):
        stacker.update(state, 0, x.reshape(1, 8) * np.eye(8)[:2].sum(axis=0), y, 0.01, 1e-5)
        assert np.linalg.eigvalsh(state.covariance[0, 0, 0]).min() > 0


def test_each_additive_expert_is_a_diagonal_kalman_halfspace_over_tokens():
    state, scores, constant = additive.init(1, 1), np.zeros(8), np.ones(1)
    kinds = [additive._INTERCEPT, *[additive._TOKEN] * 5]
    oracles = [
        Kalman(np.zeros(6), prior, drift, additive._FLIP, diagonal=True)
        for prior, drift in zip(additive._PRIOR[kinds].T, additive._DRIFT[kinds].T, strict=True)
    ]
    for x, y in examples(6):
        x = (x > 0) * 1.0
        tokens = np.flatnonzero(x[1:]).astype(np.uint32) * 1001
        row = Row(np.empty(0), tokens, np.ones(len(tokens), np.float32))
        additive.score(state, 0, constant, row, scores)
        assert scores == pytest.approx([oracle.score(x) for oracle in oracles], abs=0.02)
        additive.update(state, 0, constant, row, y)
        for oracle in oracles:
            oracle.update(x, y)


def test_the_memory_weighs_its_latest_rows_by_distance():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(601, 3)).astype(np.float32), rng.integers(2, size=600)
    state, row = memory.init(3), Row(np.empty(0), *NO_TOKENS)
    for point, label in zip(points, labels, strict=False):
        state.point[-3:] = point
        memory.remember(state, row, label, memory.Marks(point[0], 1.0))
    marks = memory.locate(state, np.append(np.float32(1), points[-1]), row, 0.25)

    kept, labels = points[-257:-1], labels[-256:]
    distances = ((kept - points[-1]) ** 2).sum(axis=1)
    weights = ((distances.min() + 0.5) / (distances + 0.5)) ** 4
    assert state.counts[0]["nearest"] == pytest.approx(distances.min(), rel=1e-4)
    assert memory.votes(state, 1)[1] == pytest.approx(weights @ labels, rel=1e-4)
    assert marks == pytest.approx((np.average(kept[:, 0], weights=weights), 1), rel=1e-3)
    assert memory.latest_within(state, 1.0) == labels[distances < 1][-1]

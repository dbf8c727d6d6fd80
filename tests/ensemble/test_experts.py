"""The experts' steps, run as plain Python, against direct formulas."""

import dataclasses
import sys

import numpy as np
import pytest

from demur.core import kalman, regression
from demur.core.contract import Row
from demur.ensemble.expert import Expert
from demur.ensemble.experts import additive, exemplars, linear, neighbours
from demur.ensemble.inputs import Inputs, Shape
from demur.ensemble.panel import EXPERTS
from tests.oracles.kalman import NORMAL, Kalman


def shape(numbers, labels=2):
    return Shape(
        ["number"] * numbers,
        ["x"] * numbers,
        labels,
        1 if labels == 2 else labels,
        False,
        -1,
        False,
        0,
    )


def inputs(x, tokens=(), known=2):
    x = np.asarray(x, float)
    row = Row(x[1:], np.array(tokens, np.uint32), np.ones(len(tokens), np.float32))
    heads = 1 if known == 2 else known
    return Inputs(
        row, row, x, x.astype(np.float32), np.empty(0, int), np.empty(0, np.float32), known, heads
    )


def scores_of(expert, state, shown):
    scores = np.zeros((shown.known, expert.EXPERT.scores))
    expert.score(state, shown, scores, 0)
    return scores


def examples(width, count=40):
    rng = np.random.default_rng(0)
    for _ in range(count):
        x = np.append(1.0, rng.normal(size=width - 1))
        yield x, 1.0 if x[1] + rng.normal() > 0 else -1.0


@pytest.mark.parametrize("z", np.linspace(-6, 6, 25))
def test_the_normal_distribution_is_close_to_exact(z):
    assert kalman.normal(z) == pytest.approx((NORMAL.pdf(z), NORMAL.cdf(z)), abs=2e-5)


@pytest.mark.parametrize("weight", [0.0, 1.0, 8.0])
def test_a_weighted_label_is_its_gaussian_factor_to_that_power(weight):
    mean, variance = 0.3, 0.7
    mean_gain, variance_gain = single = kalman.gains(mean, variance, -1.0, 0.01)
    after = np.array([1, mean + mean_gain * variance]) / (variance - variance_gain * variance**2)
    before = np.array([1, mean]) / variance
    precision, shift = before + weight * (after - before)
    mean_gain, variance_gain = kalman.weighted(single, variance, weight)
    assert mean + mean_gain * variance == pytest.approx(shift / precision)
    assert variance - variance_gain * variance**2 == pytest.approx(1 / precision)


def test_each_linear_expert_is_a_kalman_halfspace():
    state = linear.init(shape(3))
    settings = linear._PRIOR, linear._INTERCEPT_DRIFT, linear._DRIFT, linear._FLIP
    oracles = [
        Kalman(np.zeros(4), [prior] * 4, [intercept, *[drift] * 3], flip)
        for prior, intercept, drift, flip in zip(*settings, strict=True)
    ]
    for x, y in examples(4):
        scores = scores_of(linear, state, inputs(x))[0]
        assert scores == pytest.approx([oracle.score(x) for oracle in oracles], abs=0.02)
        linear.update(state, inputs(x), int(y < 0), 1.0)
        for oracle in oracles:
            oracle.update(x, y)


def test_the_regression_is_a_kalman_halfspace():
    first = np.linspace(0, 0.2, 16)
    state = regression.init(2, first.reshape(2, 8), 0.1)
    oracle = Kalman(first, [0.1] * 16, [1e-3] * 16, 0.01)
    for x, y in examples(16):
        regression.update(state, 1, x.reshape(2, 8), y, 0.01, 1e-3)
        oracle.update(x, y)
    assert state.weights[1].ravel() == pytest.approx(oracle.w, abs=1e-3)
    assert regression.predictive_variance(state, 1, x.reshape(2, 8)) == pytest.approx(
        x @ oracle.P @ x, rel=1e-2
    )
    assert regression.matrices(state.covariance)[1] == pytest.approx(oracle.P, abs=1e-3)
    assert (regression.tiles(regression.matrices(state.covariance)) == state.covariance).all()
    assert (state.weights[0].ravel() == first).all()


def test_a_wide_prior_keeps_the_regressions_covariance_positive():
    state = regression.init(1, np.zeros((1, 8)), 4.0)
    for x, y in examples(8):
        regression.update(state, 0, x.reshape(1, 8) * np.eye(8)[:2].sum(axis=0), y, 0.01, 1e-5)
        assert np.linalg.eigvalsh(state.covariance[0, 0, 0]).min() > 0


def test_each_additive_expert_is_a_diagonal_kalman_halfspace_over_tokens():
    state = additive.init(shape(0))
    kinds = [additive._INTERCEPT, *[additive._TOKEN] * 5]
    oracles = [
        Kalman(np.zeros(6), prior, drift, additive._FLIP, diagonal=True)
        for prior, drift in zip(additive._PRIOR[kinds].T, additive._DRIFT[kinds].T, strict=True)
    ]
    for x, y in examples(6):
        x = (x > 0) * 1.0
        shown = inputs([1.0], np.flatnonzero(x[1:]) * 1001)
        scores = scores_of(additive, state, shown)[0]
        assert scores == pytest.approx([oracle.score(x) for oracle in oracles], abs=0.02)
        additive.update(state, shown, int(y < 0), 1.0)
        for oracle in oracles:
            oracle.update(x, y)


def test_the_memory_weighs_its_latest_rows_by_distance():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(601, 3)).astype(np.float32), rng.integers(2, size=600)
    state, last = neighbours.init(shape(3)), inputs([1, *points[-1]])
    for point, label in zip(points, labels, strict=False):
        state.point[-3:] = point
        neighbours.add_row(state, last.row, label, neighbours.GuardScores(point[0], 1.0))
    guard_scores = neighbours.locate(state, last.single, last.row, 0.25)

    kept, labels = points[-257:-1], labels[-256:]
    distances = ((kept - points[-1]) ** 2).sum(axis=1)
    weights = ((distances.min() + 0.5) / (distances + 0.5)) ** 4
    assert state.counts[0]["nearest"] == pytest.approx(distances.min(), rel=1e-4)
    assert neighbours.votes(state, 1)[1] == pytest.approx(weights @ labels, rel=1e-4)
    assert guard_scores == pytest.approx((np.average(kept[:, 0], weights=weights), 1), rel=1e-3)
    assert neighbours.latest_within(state, 1.0) == labels[distances < 1][-1]


def test_exemplars_rank_the_classes_by_their_nearest_rows():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(101, 8)), rng.integers(6, size=100)
    state = exemplars.init(shape(8, 6))
    for point, label in zip(points, labels, strict=False):
        scores_of(exemplars, state, inputs([1, *point], known=6))
        exemplars.update(state, inputs([1, *point], known=6), label, 1.0)
        if exemplars.needs_maintenance(state):
            state = exemplars.maintenance(state, {})
    scaled = np.arcsinh((points - state.centres) / state.units)
    distances = abs(scaled[:-1] - scaled[-1]).sum(axis=1)
    assert state.units == pytest.approx(0.5, abs=0.15)
    nearest = [distances[labels == label].min() for label in range(6)]
    scores = scores_of(exemplars, state, inputs([1, *points[-1]], known=6))[:, 0]
    assert np.argsort(-scores).tolist() == np.argsort(nearest).tolist()


def test_a_misspelt_or_incomplete_hook_is_an_error():
    with pytest.raises(TypeError, match="udpate"):
        dataclasses.replace(linear.EXPERT, udpate=linear.update)
    with pytest.raises(TypeError, match="update"):
        Expert(version=1, scores=1, slow=(), init=linear.init, score=linear.score)
    with pytest.raises(TypeError, match="or neither"):
        dataclasses.replace(additive.EXPERT, needs_maintenance=None)


@pytest.mark.parametrize("name", EXPERTS)
def test_every_hook_that_an_expert_defines_is_declared(name):
    expert = EXPERTS[name].expert
    module = vars(sys.modules[expert.score.__module__])
    for hook in {field.name for field in dataclasses.fields(Expert)} & module.keys():
        assert getattr(expert, hook) is module[hook]

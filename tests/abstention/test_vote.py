"""The version-space vote, against exact volumes and the bounds derived for them."""

import numpy as np
import pytest

from demur.abstention import ContradictionError, classes
from demur.abstention.theory import vote_bounds
from demur.abstention.vote import BoxVote, HalfspaceVote, sampler
from demur.abstention.vote.halfspaces import _unit_rows
from demur.core.contract import NO_LABEL, Reason, numeric_rows
from demur.simulate.abstention import SCENARIOS, Fixed, Rounds, play
from demur.simulate.abstention.adversary import engine_for
from demur.simulate.abstention.geometry import hidden_halfspace
from demur.simulate.drift.geometry import on_sphere
from tests.abstention.cases import seeded
from tests.oracles import vote as oracle


def engine_of(kind, width, **options):
    return engine_for(kind.blank(width, **options), classes.Boxes(width), censored=False)


def replayed(engine, points, labels=NO_LABEL):
    labels = np.broadcast_to(labels, len(points)).astype(np.int16)
    return engine.replay(numeric_rows(np.asarray(points, float)), labels, 0)


def shares(engine, points):
    """Of the votes for label 1."""
    predictions = replayed(engine, points)
    return np.where(predictions["guess"] == 1, 1 - predictions["risk"], predictions["risk"])


def test_the_oracle_knows_a_wedge_and_an_octant():
    assert oracle.volume([[1, 0], [-1, 1]]) == pytest.approx(1 / 8)
    assert oracle.volume([[1, 1, 0], [1, -1, 0], [0, 0, 1]]) == pytest.approx(1 / 8)


@pytest.mark.slow
@pytest.mark.parametrize(("width", "rounds"), [(1, 5), (1, 60), (2, 6), (2, 60), (3, 10)])
def test_shares_agree_with_volumes_within_sampling_error(width, rounds):
    """With three columns there is no closed form, so the volumes come from rejection sampling."""
    deviations = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        points, labels, _ = hidden_halfspace(random.normal(size=(rounds, width)), random).rounds
        if width == 3:
            points = random.normal(size=(rounds, width))
            labels = points @ random.normal(size=width) > 0.5
        engine = engine_of(HalfspaceVote, width, seed=seed)
        replayed(engine, points, labels)
        vote, standing = engine.state, engine.state.consistent()
        constraints = _unit_rows(vote.scale, points) * (2.0 * labels[:, None] - 1)

        # Probes lie on the boundaries of sampled hypotheses, so that few shares are 0 or 1.
        probes = random.normal(size=(4, width))
        for probe, plane in zip(probes, vote.unscaled(standing.T), strict=False):
            normal, origin = plane[:width], plane[width:-1]
            probe -= ((probe - origin) @ normal + plane[-1]) * normal / (normal @ normal)
        rows = _unit_rows(vote.scale, probes)
        if width < 3:
            exact = np.array([oracle.share(constraints, row) for row in rows])
        else:
            drawn = random.normal(size=(400_000, 4))
            exact = (drawn[(drawn @ constraints.T > 0).all(1)] @ rows.T > 0).mean(0)
        size = standing.shape[1]
        deviations += [
            *(shares(engine, probes) - exact) / np.sqrt((exact * (1 - exact) + 1 / size) / size)
        ]
    assert np.sqrt(np.mean(np.square(deviations))) < 1.4  # For independent draws it would be 1.
    assert np.abs(deviations).max() < 4


@pytest.mark.parametrize("dimension", [2, 3])
@seeded(6)
def test_the_bounds_hold_for_exact_volumes(dimension, random):
    """The adversary shows the row that is an error and yet removes the least volume."""
    margin, epsilon = random.choice([0.3, 0.05]), random.choice([0.1, 0.3, 0.45])
    target = on_sphere(1, dimension, random)[0]
    constraints, errors = [], np.zeros(2)
    for _ in range(12):
        across = random.normal(size=(5, dimension))
        across -= np.outer(across @ target, target)
        across /= np.linalg.norm(across, axis=1, keepdims=True)
        heights = margin + (1 - margin) * random.random((5, 1)) ** 4
        rows = heights * target + np.sqrt(1 - heights**2) * across
        kept = np.array([oracle.share(constraints, row) for row in rows])
        if (erring := kept < 1 - epsilon).any():
            best = np.where(erring, kept, -1).argmax()
            constraints.append(rows[best])
            errors[int(kept[best] > epsilon)] += 1
    assert oracle.volume(constraints) >= (margin / (1 + margin)) ** dimension
    assert errors.any() and (errors / vote_bounds(dimension - 1, margin, epsilon)).sum() <= 1


@pytest.mark.slow
@pytest.mark.parametrize("width", [2, 3])
@seeded(5)
def test_the_sampled_vote_keeps_to_the_bounds_against_one_who_sees_it(width, random):
    epsilon = random.choice([0.05, 0.1, 0.3])
    game = SCENARIOS["halfspace-white-box"](300, random, width, 0.01, epsilon)
    (points, labels, _), engine = game.rounds, engine_of(HalfspaceVote, width, epsilon=epsilon)
    predictions = replayed(engine, points, labels)
    answered = predictions["reason"] == Reason.ANSWERED
    errors = (answered & (predictions["guess"] != labels)).sum(), (~answered).sum()
    standing = engine.state.consistent()
    rows = _unit_rows(engine.state.scale, points) * (2.0 * labels[:, None] - 1)
    margin = (rows @ standing / np.linalg.norm(standing, axis=0)).min(0).max()
    assert (np.array(errors) <= vote_bounds(width, margin, epsilon)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "space"), [(HalfspaceVote, classes.Halfspaces), (BoxVote, classes.Boxes)]
)
@seeded(25)
def test_it_stops_at_exactly_the_labels_that_the_class_cannot_fit(kind, space, random):
    width = int(random.integers(1, 4))
    points = random.normal(size=(30, width)).round(random.choice([0, 1, 9]))
    labels = (np.abs(points).max(1) < 1) if kind is BoxVote else (points.sum(1) > 0.5)
    labels ^= random.random(30) < 0.1
    engine, fitting = engine_of(kind, width), space(width)
    for row, (x, label) in enumerate(zip(map(tuple, points), labels.tolist(), strict=True), 1):
        if fitting.allows(x, label):
            fitting = fitting.restrict(x, label)
            replayed(engine, [x], label)
        else:
            with pytest.raises(ContradictionError, match=f"row {row} "):
                replayed(engine, [x], label)


def test_an_example_that_the_sampler_left_out_still_counts():
    """On a circle of negatives, a positive just inside contradicts only its neighbours."""
    points = on_sphere(3000, 2, np.random.default_rng(0))
    engine = engine_of(HalfspaceVote, 2)
    replayed(engine, points, 0)
    unused = np.setdiff1d(np.arange(3000), engine.state.constraints)[0]
    with pytest.raises(ContradictionError, match="row 3,001 "):
        replayed(engine, [points[unused]], 1)
    replayed(engine, [points[unused] * (1 + 1e-9)], 1)


def test_a_sampler_that_fails_is_no_contradiction(monkeypatch):
    monkeypatch.setattr(sampler, "condition", lambda sample, *_: np.full_like(sample, 0.1))
    points, labels, _ = SCENARIOS["halfspace"](120, np.random.default_rng(0)).rounds
    engine = engine_of(HalfspaceVote, 5)
    replayed(engine, points, labels)
    with pytest.raises(ContradictionError, match="row 121 "):
        replayed(engine, points[:1], ~labels[:1])


@pytest.mark.parametrize("kind", [HalfspaceVote, BoxVote])
def test_bisection_to_the_last_bit_is_no_contradiction(kind):
    engine, low, high = engine_of(kind, 1), 0.25, 0.75
    replayed(engine, [[low], [high]], [1, 0])
    while low < (middle := (low + high) / 2) < high:
        label = shares(engine, [[middle]])[0] < 0.5
        replayed(engine, [[middle]], label)
        low, high = (middle, high) if label else (low, middle)
    assert shares(engine, [[0.26 if low > 0.26 else 0.25], [0.76]]).round().tolist() == [1, 0]
    with pytest.raises(ContradictionError):
        replayed(engine, [[high]], 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * [1e-200, 1e200, 1] + [0, 0, 1e9],
        lambda x: np.vstack([x[:5] * 1e12, x[5:]]),
        lambda x: np.vstack([x[:300] * [1, 1, 0], x[300:]]),
    ],
    ids=["units", "wild first rows", "a column that starts late"],
)
def test_the_scale_needs_no_look_ahead(change):
    random = np.random.default_rng(0)
    points = change(random.normal(size=(2000, 3)))
    plain = (points - np.median(points, 0)) / np.abs(points - np.median(points, 0))[1000:].max(0)
    game = Fixed(classes.Halfspaces(3), Rounds(points, plain.sum(1) > 0.1, np.zeros(2000)))
    assert sum(play(HalfspaceVote.blank(3), game)) < 60


def test_near_copies_of_one_constraint_do_not_crowd_out_the_rest():
    random = np.random.default_rng(0)
    sample = np.abs(sampler.ball(6, 256, random))
    copies = np.eye(6)[0] + 1e-4 * random.random((500, 6))
    others = np.eye(6)[1:] + 0.1
    assert {*range(500, 505)} <= {*sampler.tightest(sample, np.vstack([copies, others]), 30)}

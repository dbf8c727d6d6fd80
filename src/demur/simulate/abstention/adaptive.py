"""Adaptive adversaries for halfspaces, who know the learner's seed.

A seeded learner is deterministic, so each game is worked out beforehand, and any learner can play.
"""

import numpy as np
from numpy.random import Generator

from demur.abstention.classes import Halfspaces
from demur.abstention.pool import default_window
from demur.abstention.shattering import random_positions
from demur.abstention.vote import EPSILON, HalfspaceVote
from demur.core.contract import Floats, numeric_rows
from demur.errors import InputError
from demur.simulate.abstention.adversary import Fixed, Rounds, engine_for
from demur.simulate.abstention.geometry import SPHERE_DIMENSION
from demur.simulate.drift.geometry import on_sphere

_CANDIDATES = 256  # Points tried for each injection.
_RETRY_SHARE = 0.02  # With no mistake to cause, look again after this share of the rounds so far.


def replay_samples(
    rounds: int,
    random: Generator,
    dimension: int = SPHERE_DIMENSION,
    window: int | None = None,
    seed: int = 0,
) -> Fixed:
    """An attack on the pool's random tuples, in which every label is 0.

    Each window opens with the points that the last one's expert sampled. That settles their labels,
    so none of that expert's random points is shattered.
    """
    window, space = window or default_window(rounds), Halfspaces(dimension)
    points, injected = on_sphere(rounds, dimension, random), np.zeros(rounds, bool)
    for expert, start in enumerate(range(window, rounds, window)):
        sampled = np.unique(random_positions(window, space.tuples, 1, (seed, expert))[1])
        copies = points[start - window + sampled][: rounds - start]
        points[start : start + len(copies)], injected[start : start + len(copies)] = copies, True
    return Fixed(space, Rounds(points, np.zeros(rounds, bool), injected))


def white_box(
    rounds: int,
    random: Generator,
    dimension: int = SPHERE_DIMENSION,
    margin: float = 0.01,
    epsilon: float = EPSILON,
    seed: int = 0,
) -> Fixed:
    """A white-box attack on the vote, which injects half the rounds.

    It injects a point of the unit ball, at the margin from the hidden boundary, that the vote will
    answer wrongly. If it finds none it repeats its last point, which teaches nothing.
    """
    if not 0 < margin <= 0.5:
        raise InputError(f"the margin must be above 0 and at most 0.5, not {margin}")
    points, injected = on_sphere(rounds, dimension, random), random.random(rounds) < 0.5
    normal = on_sphere(1, dimension, random)[0]
    offset = 0.5 / np.sqrt(dimension)  # About 30% of the sphere is positive.
    space, last = Halfspaces(dimension), (offset + margin) * normal
    twin, start = engine_for(HalfspaceVote.blank(dimension, epsilon, seed), space, False), 0
    while start < rounds:
        stop = start + 1
        if injected[start]:
            found = _misleading_point(twin.state, normal, offset, margin, random)
            if found is None:
                stop += int(_RETRY_SHARE * start)
            last = last if found is None else found
            points[start:stop][injected[start:stop]] = last
        labels = (points[start:stop] @ normal >= offset).astype(np.int16)
        twin.replay(numeric_rows(points[start:stop]), labels, 0)
        start = stop
    return Fixed(space, Rounds(points, points @ normal >= offset, injected))


def _misleading_point(
    vote: HalfspaceVote, normal: Floats, offset: float, margin: float, random: Generator
) -> Floats | None:
    """Among points that the vote gets wrong, the one whose label will refute fewest hypotheses."""
    if not vote.counts[0]["examples"]:
        return None
    width, hypotheses = len(normal), vote.unscaled(vote.consistent().T)
    normals, origins = hypotheses[:, :width], hypotheses[:, width:-1]
    intercepts = hypotheses[:, -1] - (normals * origins).sum(1)

    # Candidates lie towards the mean hypothesis's error, plain or whitened, or partly at random.
    errors = normals - np.outer(normals @ normal, normal)
    error = errors.mean(0)
    aims = np.array([error, np.linalg.pinv(errors.T @ errors, 1e-10, hermitian=True) @ error])
    signs = random.choice([-1, 1], (_CANDIDATES, 1))
    blend, reach = random.random((2, _CANDIDATES, 1))
    noise = on_sphere(_CANDIDATES, width, random)
    noise -= np.outer(noise @ normal, normal)
    along = _unit(-signs * blend * random.choice(_unit(aims), _CANDIDATES) + (1 - blend) * noise)
    along -= np.outer(along @ normal, normal)  # What rounding left would eat a small margin.
    heights = offset + signs * margin
    candidates = heights * normal + np.sqrt(reach * (1 - heights**2)) * along

    right = (signs * (candidates @ normals.T + intercepts) > 0).mean(1)
    misled = (right <= vote.counts[0]["epsilon"]) & (right < 0.5)
    return candidates[np.where(misled, right, -1).argmax()] if misled.any() else None


def _unit(rows: Floats) -> Floats:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny)
